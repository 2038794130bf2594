"""Every private name of torch's that we use, so that one file says what a new release can break.

Each is looked up with what takes its place once it has gone: a slower way, the cautious answer, or
an error for the one feature that needs it.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache
from types import CodeType
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..._errors import UnsupportedError
from ..._rules.layout import Layout

F = TypeVar("F", bound=Callable[..., Any])

# Whether this torch has each name that has been looked up.
FOUND: dict[str, bool] = {}


def _find(path: str, otherwise: Any = None) -> Any:
    found: Any = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    FOUND[path] = found is not None
    return otherwise if found is None else found


def _gone(path: str, feature: str) -> UnsupportedError:
    return UnsupportedError(f"{feature} needs torch.{path}, which torch {torch.__version__} lacks")


def _needed(path: str, feature: str) -> Any:
    """The function, or one that raises."""

    def refuse(*args: Any) -> NoReturn:
        raise _gone(path, feature)

    return _find(path, refuse)


def _yes(*args: Any) -> bool:
    return True


def _no(*args: Any) -> bool:
    return False


def _empty_strided(shape: Any, strides: Any, dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")


def _only_outside_transforms() -> Any:
    if is_transforming():
        raise _gone(_SINGLE_LEVEL, "a gradient under torch.func")
    return nullcontext()


_PLAIN_DISPATCH = Tensor.__torch_dispatch__

# A tracer that went unseen would record none of our work, so when in doubt we assume one.
is_jit_tracing = _find("_C._is_tracing", torch.jit.is_tracing)
_mode_count = _find("_C._len_torch_dispatch_stack", _yes)
_mode_of = _find("_C._get_dispatch_mode")
_exporting_mode_of = _find("_ops._get_dispatch_mode_pre_dispatch")
_PROXY = _find("_C._TorchDispatchModeKey.PROXY")
_FUNCTIONAL = _find("_C._TorchDispatchModeKey.FUNCTIONAL")
_FAKE = _find("_C._TorchDispatchModeKey.FAKE")
_KNOWS_FORWARD_MODE = _find("autograd.forward_ad._current_level") is not None
is_profiling = _find("_C._autograd._profiler_enabled", _no)

# A tensor that these would miss has no memory, and is refused when it is borrowed.
is_transforming = _find("_C._are_functorch_transforms_active", _no)
is_transformed = _find("_C._functorch.is_functorch_wrapped_tensor", _no)
_is_legacy_batched = _find("_C._functorch.is_legacy_batchedtensor", _no)
is_known_zero = _find("Tensor._is_zerotensor", _no)  # which is how autograd passes zeros
_FAKE_TENSOR = "_subclasses.fake_tensor.FakeTensor"
_FakeTensor = _find(_FAKE_TENSOR, ())

# Within these, a registered op's autograd kernel runs the op, and adds its node to the graph.
below_autograd = _needed("_C._AutoDispatchBelowAutograd", "a call under a tracer or transform")
_SINGLE_LEVEL = "_functorch.utils.enable_single_level_autograd_function"
at_this_transforms_level = _find(_SINGLE_LEVEL, _only_outside_transforms)
# Unlike its subclass `Function`, this class adds a node only to the current transform's graph.
SingleLevelFunction = _find("autograd.function._SingleLevelFunction", torch.autograd.Function)
DispatchMode = _find("utils._python_dispatch.TorchDispatchMode")
current_function_mode = _needed(
    "overrides._get_current_function_mode", "explaining attention in eval mode"
)
_detect_fake_mode = _find("_guards.detect_fake_mode", _no)

# Takes a shape, strides and a dtype, in half the time that `torch.empty` does.
empty_on_cpu = _find("_C._dynamo.guards._empty_strided_cpu", _empty_strided)

assert_in_graph = _find("_assert_async", _no)
negated_view = _needed("_neg_view", "writing to a lazily negated tensor")

is_view = _find("Tensor._is_view", _yes)
_VIEW_IN_PLACE = "the gradient of an in-place change to a view"
_base = _needed("Tensor._base.__get__", _VIEW_IN_PLACE)
_creation_meta = _needed("_C._autograd._get_creation_meta", _VIEW_IN_PLACE)
_PLAIN_VIEW = _find("_C._autograd.CreationMeta.DEFAULT")

# The two storages must be of one size, or one of them empty.
swap_memory = _find("UntypedStorage._swap_data_ptr_")
_use_count = _find("_C._storage_Use_Count")
_address_of = _find("UntypedStorage._cdata.__get__")
CAN_SWAP_MEMORY = None not in (swap_memory, _use_count, _address_of)

_register_node = _find("utils._pytree.register_pytree_node")
_SequenceKey = _find("utils._pytree.SequenceKey")
_without_transforms = _find("_C._DisableFuncTorch", nullcontext)

_set_strategy = _find("_C._dynamo.eval_frame.set_code_exec_strategy")
_Strategy = _find("_C._dynamo.eval_frame._FrameExecStrategy")
_SKIP = _find("_C._dynamo.eval_frame._FrameAction.SKIP")

# Without any of these, `accelerate` runs the model as it is.
FOR_ACCELERATE = (
    "_C._disabled_torch_function_impl",
    "_C.DisableTorchFunction",
    "_C._DisableTorchDispatch",
    "_C._swap_tensor_impl",
    "Tensor._make_subclass",
    "Tensor._make_wrapper_subclass",
    "Tensor._use_count",
    "_C._dispatch_has_kernel_for_dispatch_key",
    "_C.DispatchKey.CompositeImplicitAutograd",
    "ops.aten.alias.default._op_dk",
    "utils._pytree.tree_map_only",
)
(
    no_torch_function,
    without_torch_function,
    without_dispatch,
    _swap_implementations,
    _make_subclass,
    _make_wrapper_subclass,
    _tensor_use_count,
    _has_kernel,
    _COMPOSITE,
    _,
    map_only,
) = map(_find, FOR_ACCELERATE)
MISSING_FOR_ACCELERATE = next((path for path in FOR_ACCELERATE if not FOUND[path]), "")
_refuse_data_pointer = _find("_C._set_throw_on_mutable_data_ptr", _no)
_graph_task = _find("_C._current_graph_task_id", lambda: -1)
_fix_weakref = _find("Tensor._fix_weakref", _no)
_without_modes = _find("utils._python_dispatch._disable_current_modes", nullcontext)


# Private ATen ops and methods. We only take these over, so one that has gone is not missed.
RESHAPE_ALIAS, INDEX_PUT_IN_PLACE = "_reshape_alias", "_index_put_impl_"
UNSAFE_VIEW, TO_COPY, TYPED_STORAGE = "_unsafe_view", "_to_copy", "_typed_storage"
SPARSE_MM, SPARSE_ADDMM = "_sparse_mm", "_sparse_addmm"
# `Parameter(tensor)` sets this attribute last, on a tensor of a subclass.
IS_PARAMETER = "_is_param"
# The modules that call ATen ops for Python.
CALLERS_OF_OPS = ("torch._ops", "torch._tensor", "torch.utils._device")


def coordinates(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and values of a COO tensor. The public methods would have it coalesced first."""
    return matrix._indices(), matrix._values()


def stored_entries(matrix: Tensor) -> int:
    return matrix._nnz()


def buffers_of(module: torch.nn.Module) -> dict[str, Any]:
    """The module's own dict of buffers, not a copy, so that a replaced buffer shows in it."""
    return vars(module).get("_buffers", {})


def checkpoint_options(graph: Any) -> dict[str, Any]:
    """The options that the compiler has noted on the body of a checkpoint."""
    context = graph.meta.get("_checkpoint_context_fn")
    return {"context_fn": context} if context else {}


def library_path() -> str:
    """The path of a shared library through which all of torch's C functions can be looked up."""
    return str(torch._C.__file__)


def _in_mode(key: Any) -> bool:
    return in_dispatch_mode() if _mode_of is None or key is None else _mode_of(key) is not None


def _is_exporting() -> bool:
    if _exporting_mode_of is None or _PROXY is None:
        return bool(torch.compiler.is_compiling())
    return _exporting_mode_of(_PROXY) is not None


def is_recording_graph() -> bool:
    return is_jit_tracing() or _is_exporting() or _in_mode(_PROXY) or _in_mode(_FUNCTIONAL)


def is_faking() -> bool:
    return _in_mode(_FAKE)


def in_forward_mode() -> bool:
    return not _KNOWS_FORWARD_MODE or forward_ad._current_level >= 0


def in_dispatch_mode() -> bool:
    return bool(_mode_count())


# Each says whether a kind of tracer, mode, transform or profiler is at work.
INTERCEPTORS = (is_jit_tracing, _mode_count, is_transforming, in_forward_mode, is_profiling)


def is_fake(value: Any) -> bool:
    return isinstance(value, _FakeTensor)


def hides_values(tensor: Tensor) -> bool:
    """Whether the tensor has no values, or a tracer or transform would miss our reading them."""
    return (
        is_transforming()
        or is_fake(tensor)
        or _is_legacy_batched(tensor)
        or (in_dispatch_mode() and (is_faking() or is_recording_graph()))
    )


def allow_unreturned_sizes() -> None:
    """The compiler expects each size that a call reads from the data to show in its result."""
    sizes = getattr(_detect_fake_mode(), "shape_env", None)
    ignorable = getattr(sizes, "ignorable_fresh_unbacked_symbols", [])
    ignorable.extend(getattr(sizes, "pending_fresh_unbacked_symbols", ()))


def has_own_dispatch(tensor: Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH


def is_unused(storage: torch.UntypedStorage) -> bool:
    """Whether nothing but this Python object refers to the storage."""
    return bool(_use_count(_address_of(storage)) == 1)


def base_of(tensor: Tensor) -> Tensor:
    base = _base(tensor) if is_view(tensor) else None
    return tensor if base is None else base


def is_unwritable_view(tensor: Tensor) -> bool:
    """Whether it is a view whose history autograd cannot rewrite."""
    return base_of(tensor) is not tensor and _creation_meta(tensor) != _PLAIN_VIEW


def in_backward() -> bool:
    return bool(_graph_task() >= 0)


def is_intercepted() -> bool:
    """Whether a tracer, a transform or a dispatch mode is at work."""
    return bool(is_jit_tracing() or _mode_count() or is_transforming() or in_forward_mode())


@contextmanager
def unobserved() -> Iterator[None]:
    """Within this, no mode or transform sees an op."""
    without_modes = _without_modes if in_dispatch_mode() else nullcontext
    with without_torch_function(), _without_transforms(), without_modes():
        yield


@cache
def is_composite(op: Any) -> bool:
    """Whether the op is written in terms of other ops."""
    return op.namespace == "aten" and bool(_has_kernel(op.name(), _COMPOSITE))


def decomposed(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Run an op by its C++ kernel. `op.decompose` may use a Python one, whose errors differ."""
    return op._op_dk(_COMPOSITE, *args, **kwargs)


def tensor_without_memory(kind: type, layout: Layout, dtype: torch.dtype) -> Tensor:
    """A tensor on the CPU. C++ code that asks for its device or its strides calls the
    subclass's `__torch_dispatch__`, and code that asks for its data pointer gets an error."""
    tensor = _make_wrapper_subclass(
        kind,
        layout.shape,
        strides=layout.strides,
        storage_offset=layout.offset,
        dtype=dtype,
        device="cpu",
        dispatch_device=True,
        dispatch_sizes_strides_policy="strides",
    )
    _refuse_data_pointer(tensor)
    return tensor


def retyped(kind: type, tensor: Tensor) -> Tensor:
    """A detached tensor of a subclass, over the same memory."""
    return _make_subclass(kind, tensor)


def swap_tensors(wrapper: Tensor, plain: Tensor) -> None:
    """As `torch.utils.swap_tensors`, which would refuse a tensor that autograd has saved.

    It changes nothing if C++ code refers weakly to either tensor, as a profiler does to the inputs
    whose shapes it records. Torch refuses to swap such a tensor.
    """
    attributes = vars(plain)
    # In this order, neither object is ever a plain tensor that torch dispatches to Python.
    plain.__class__, plain.__dict__ = type(wrapper), vars(wrapper)
    swapped = wrapper
    try:
        _swap_implementations(wrapper, plain)
    except RuntimeError:
        swapped = plain
    swapped.__class__, swapped.__dict__ = Tensor, attributes


def is_shared(tensor: Tensor) -> bool:
    """Whether torch's C++ code refers to the tensor, as a view and an autograd graph do."""
    return bool(_tensor_use_count(tensor) > 1)


def _references(tensors: list[Tensor]) -> list[int]:
    for tensor in tensors:
        _fix_weakref(tensor)
    return [sys.getrefcount(tensors[place]) for place in range(len(tensors))]


def held_by_python(weakly_held: Mapping[int, Tensor]) -> list[Tensor]:
    """The tensors that some Python object refers to, and not only torch's C++ code."""
    with without_torch_function():
        # In some releases the C++ side holds a reference too. Two probes show what is usual.
        viewed = torch.empty(0, device="cpu")
        view = viewed.view(0)
        tensors = [view.clone(), viewed, *weakly_held.values(), view]
        del viewed
        alone, shared, *counts = _references(tensors)
        return [
            tensor
            for tensor, count in zip(tensors[2:-1], counts, strict=False)
            if count > (shared if is_shared(tensor) else alone)
        ]


def run_while_compiling(function: F) -> F:
    """As `torch.compiler.assume_constant_result`, which would import the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def skipping_frame(reason: str) -> Exception:
    """What a backend raises to have the compiler run the captured function as it is."""
    error: Exception = torch._dynamo.exc.SkipFrame(reason)
    return error


def register_container(
    kind: type, flatten: Callable[..., Any], rebuild: Callable[..., Any]
) -> None:
    """`torch.export` then takes such an argument for the tensors that it holds."""
    if _register_node is None or _SequenceKey is None:
        return

    def outside_transforms(value: Any) -> Any:
        with _without_transforms():  # which wrap their arguments themselves
            return flatten(value)

    def with_keys(value: Any) -> Any:
        leaves, options = outside_transforms(value)
        return [(_SequenceKey(at), leaf) for at, leaf in enumerate(leaves)], options

    name = f"{kind.__module__}.{kind.__name__}"
    _register_node(
        kind, outside_transforms, rebuild, serialized_type_name=name, flatten_with_keys_fn=with_keys
    )


def never_compile(*codes: CodeType) -> None:
    """Have the compiler pass over these functions' frames, and over all that they call."""
    if None not in (_set_strategy, _Strategy, _SKIP):
        for code in codes:
            _set_strategy(code, _Strategy(_SKIP, _SKIP))


def bare_apply(function: Any) -> Any:
    """The `apply` of a subclass of `SingleLevelFunction`, or of what takes its place, without the
    preparations for `torch.func`, which are a third of its cost."""
    if issubclass(function, torch.autograd.Function):
        return super(torch.autograd.Function, function).apply
    return function.apply

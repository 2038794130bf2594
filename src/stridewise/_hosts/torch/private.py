"""Every private name of torch's that we use, so that one file says what a new release can break."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses.fake_tensor import FakeTensor
from torch.autograd import forward_ad
from torch.utils import _pytree

_COMPILERS_LOG = logging.getLogger("torch._dynamo.convert_frame")
_MODES = torch._C._TorchDispatchModeKey
_PLAIN_DISPATCH = Tensor.__torch_dispatch__
is_jit_tracing = torch._C._is_tracing
_mode_count = torch._C._len_torch_dispatch_stack
is_transforming = torch._C._are_functorch_transforms_active
is_profiling = torch._C._autograd._profiler_enabled

# Within these, a registered op's autograd kernel runs the op, and adds its node to the graph.
below_autograd = torch._C._AutoDispatchBelowAutograd
at_this_transforms_level = enable_single_level_autograd_function

# Takes a shape, strides and a dtype, in half the time that `torch.empty` does.
empty_on_cpu = torch._C._dynamo.guards._empty_strided_cpu


def library_path() -> str:
    """Of a shared library through which all of torch's C functions can be looked up."""
    return str(torch._C.__file__)


def is_recording_graph() -> bool:
    modes = (_MODES.PROXY, _MODES.FUNCTIONAL)
    exporting = torch._ops._get_dispatch_mode_pre_dispatch(_MODES.PROXY)
    return bool(is_jit_tracing() or exporting or any(map(torch._C._get_dispatch_mode, modes)))


def is_faking() -> bool:
    return torch._C._get_dispatch_mode(_MODES.FAKE) is not None


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0  # type: ignore[no-any-return]


def in_dispatch_mode() -> bool:
    return bool(_mode_count())


# Each says whether a kind of tracer, mode, transform or profiler is at work.
INTERCEPTORS = (is_jit_tracing, _mode_count, is_transforming, in_forward_mode, is_profiling)


def is_fake(value: Any) -> bool:
    return isinstance(value, FakeTensor)


def hides_values(tensor: Tensor) -> bool:
    """Whether the tensor has no values, or a tracer or transform would miss our reading them."""
    return (
        is_transforming()
        or is_fake(tensor)
        or torch._C._functorch.is_legacy_batchedtensor(tensor)
        or (in_dispatch_mode() and (is_faking() or is_recording_graph()))
    )


def allow_unreturned_sizes() -> None:
    """The compiler expects each size that a call reads from the data to show in its result."""
    sizes = getattr(torch._guards.detect_fake_mode(), "shape_env", None)
    if sizes is not None:
        sizes.ignorable_fresh_unbacked_symbols.extend(sizes.pending_fresh_unbacked_symbols)


def is_transformed(tensor: Tensor) -> bool:
    return bool(torch._C._functorch.is_functorch_wrapped_tensor(tensor))


def has_own_dispatch(tensor: Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH


def is_known_zero(tensor: Tensor) -> bool:
    """How autograd passes zeros: with no memory at all."""
    return bool(tensor._is_zerotensor())


def negated_view(tensor: Tensor) -> Tensor:
    return torch._neg_view(tensor)


def is_unused(storage: torch.UntypedStorage) -> bool:
    """Whether nothing but this Python object refers to the storage."""
    return bool(torch._C._storage_Use_Count(storage._cdata) == 1)


CAN_SWAP_MEMORY = hasattr(torch.UntypedStorage, "_swap_data_ptr_")


def swap_memory(a: torch.UntypedStorage, b: torch.UntypedStorage) -> None:
    """They must be of one size, or one of them empty."""
    a._swap_data_ptr_(b)


def base_of(tensor: Tensor) -> Tensor:
    return tensor._base if tensor._is_view() else tensor


def is_unwritable_view(tensor: Tensor) -> bool:
    """Whether it is a view whose history autograd cannot rewrite."""
    autograd = torch._C._autograd
    return bool(
        tensor._is_view() and autograd._get_creation_meta(tensor) != autograd.CreationMeta.DEFAULT
    )


@contextmanager
def tracing_faithfully() -> Iterator[None]:
    """Within this, a hook that is added later still runs, and a function that cannot be traced runs
    as it is, so that a mistake in it raises its own error."""
    _COMPILERS_LOG.addFilter(_without_tracebacks)
    try:
        with torch._dynamo.config.patch(suppress_errors=True, skip_nnmodule_hook_guards=False):
            yield
    finally:
        _COMPILERS_LOG.removeFilter(_without_tracebacks)


def _without_tracebacks(record: logging.LogRecord) -> bool:
    """The warning that a function cannot be traced would run to hundreds of lines."""
    if record.exc_info:
        record.msg, record.args, record.exc_info = record.getMessage().splitlines()[0], (), None
    return True


def skipping_frame(reason: str) -> Exception:
    """What a backend raises to have the compiler run the captured function as it is."""
    error: Exception = torch._dynamo.exc.SkipFrame(reason)
    return error


def has_saved_tensor_hooks() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(True) is not None


def reshaped_copy(copy: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A new tensor in another shape, as `reshape` gives it: autograd does not count it a view."""
    return torch.ops.aten._unsafe_view(copy, shape)


def register_container(
    kind: type, flatten: Callable[..., Any], rebuild: Callable[..., Any]
) -> None:
    """`torch.export` then takes such an argument for the tensors that it holds."""

    def outside_transforms(value: Any) -> Any:
        with torch._C._DisableFuncTorch():  # which wrap their arguments themselves
            return flatten(value)

    def with_keys(value: Any) -> Any:
        leaves, options = outside_transforms(value)
        return [(_pytree.SequenceKey(at), leaf) for at, leaf in enumerate(leaves)], options

    name = f"{kind.__module__}.{kind.__name__}"
    _pytree.register_pytree_node(
        kind, outside_transforms, rebuild, serialized_type_name=name, flatten_with_keys_fn=with_keys
    )


def never_compile(*codes: CodeType) -> None:
    """Have the compiler pass over these functions' frames, and over all that they call."""
    frames = torch._C._dynamo.eval_frame
    for code in codes if hasattr(frames, "set_code_exec_strategy") else ():
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


def bare_apply(function: Any) -> Callable[..., Any]:
    """A `Function`'s `apply` without its preparations for `torch.func`, a third of its cost."""
    apply: Callable[..., Any] = super(torch.autograd.Function, function).apply
    return apply

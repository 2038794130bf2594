"""The `TorchFunctionMode` that an accelerated call runs under.

All that it does to a large gather or scatter is to wrap the index. The op then passes through
autocast and autograd as usual, and reaches us below them.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .._frameworks.torch import private
from .._frameworks.torch.tensors import wraps_an_index
from . import attention, dispatch, escapes, sorts  # noqa: F401 (dispatch completes the subclasses)
from .expression import WIDEST_MULTIPLIED
from .fallback import OTHER_ARGUMENTS, SMALL, TRACED, Fallback, require
from .report import Report
from .sparse import is_adjacency
from .tensors import (
    NEED_MEMORY,
    Call,
    Rows,
    Watch,
    Watched,
    Wrapper,
    check_ordinary,
    guarded,
    watched,
    write_out_all,
)

# With fewer elements than this, our cost a call is more than we save. That cost is highest in a
# model, where each batch has new sizes and our code has left the caches since its last call.
LEAST_ELEMENTS = 400_000

_is_compiling = torch.compiler.is_dynamo_compiling
# The report lists these, though only torch runs them.
_OTHER_INDEXING = re.compile(r"index_|scatter|take|put_?$|masked_s|embedding_bag|segment_|bincount")

Function = Callable[..., Any]


class Mode(TorchFunctionMode):
    """For one call, or one block."""

    def __init__(self, report: Report | None) -> None:
        super().__init__()
        self.report = report
        self.largest = 0  # the elements of the largest op that we could have run
        self.call = Call()
        self.attention = attention.FastPath()
        self._left_a_subclass = False

    def __enter__(self) -> "Mode":
        sorts.count_call()
        return super().__enter__()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self.attention.resume()
        super().__exit__(kind, error, traceback)
        # A traceback holds the variables of every frame, and none of those has really escaped.
        if error is None and self.call.rows:
            self._make_escaped_rows_plain()
        if self.report:
            self.report.print_new_lines()

    def __torch_function__(
        self, function: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not _is_compiling():
            name = getattr(function, "__name__", "")
            if name in _HANDLERS:
                return _HANDLERS[name](self, function, args, kwargs or {})
            if self.report and _OTHER_INDEXING.match(name):
                self.note_other(name)
        return function(*args, **kwargs) if kwargs else function(*args)

    def note_other(self, name: str) -> None:
        if self.report:
            self.report.add_line().left_to_torch(OTHER_ARGUMENTS, name)

    def _make_escaped_rows_plain(self) -> None:
        """Those that the call returns or keeps. Those that only autograd holds stay deferred."""
        escaped = [x for x in private.held_by_python(self.call.rows) if isinstance(x, Rows)]
        write_out_all(escaped, "its result is returned or kept")
        with private.without_torch_function():
            escapes.make_all_plain(escaped)
        self._left_a_subclass = any(isinstance(x, Rows) for x in escaped)

    def plain(self, result: Any) -> Any:
        """The call's result, with a twin for any rows that could not become plain in place."""
        return private.map_only(Rows, escapes.twin, result) if self._left_a_subclass else result

    def watch(self, name: str, elements: Any, operands: list[Any], defers: bool) -> Watch | None:
        """For a call that we should see below autograd. Otherwise the report says why not."""
        if any(isinstance(x, Watched) for x in operands):  # by an accelerated call within this one
            return None
        line = self.report.add_line() if self.report else None
        try:
            require(not private.is_intercepted(), TRACED)
            is_large = elements >= LEAST_ELEMENTS or any(isinstance(x, Rows) for x in operands)
            self.largest = max(self.largest, elements)
            require(is_large or line, SMALL)
            check_ordinary(x for x in operands if isinstance(x, Tensor) and not wraps_an_index(x))
            require(is_large, SMALL)
        except Fallback as fallback:
            if line:
                line.left_to_torch(fallback.reason, name)
            return None
        if line:  # unless it reaches one of our kernels
            line.left_to_torch(OTHER_ARGUMENTS, name)
        return Watch(self.call, line, defers)


def _wrapped(watch: Watch, value: Any) -> Any:
    """An index, or the indices in a key."""
    if type(value) in (tuple, list):
        return type(value)(_wrapped(watch, item) for item in value)
    if not _is_index(value):
        return value
    if wraps_an_index(value):  # such as PyG's `Index`
        value = torch.empty(value.shape, dtype=value.dtype, device="cpu").copy_(value)
    return watched(value, watch)


def _is_index(value: Any) -> bool:
    return isinstance(value, Tensor) and value.ndim > 0 and not isinstance(value, Wrapper)


def _run_watched(
    watch: Watch | None, function: Function, args: Any, kwargs: Any, place: int, keyword: str
) -> Any:
    """The index is the argument at `place`, or else the one named `keyword`."""
    if watch is None:
        return function(*args, **kwargs)
    if place < len(args):
        args = (*args[:place], _wrapped(watch, args[place]), *args[place + 1 :])
    else:
        kwargs = kwargs | {keyword: _wrapped(watch, kwargs[keyword])}
    result = function(*args, **kwargs)
    watch.start_backward()
    return result


def _argument(args: Any, kwargs: Any, place: int, *keywords: str) -> Any:
    if place < len(args):
        return args[place]
    return next((kwargs[keyword] for keyword in keywords if keyword in kwargs), None)


def _by_index(
    mode: Mode, function: Function, args: Any, kwargs: Any, *, by_row: bool, gathers: bool
) -> Any:
    """For a function of an input, a dim, an index and perhaps a source."""
    table, index = _argument(args, kwargs, 0, "input"), _argument(args, kwargs, 2, "index")
    if not isinstance(table, Tensor) or not isinstance(index, Tensor):
        return function(*args, **kwargs)
    elements = index.numel()
    if by_row:
        with suppress(IndexError, TypeError, ZeroDivisionError):  # torch reports a bad dim
            elements *= table.numel() // table.shape[_argument(args, kwargs, 1, "dim")]
    source = None if gathers else _argument(args, kwargs, 3, "source", "src")
    watch = mode.watch(function.__name__, elements, [table, index, source], defers=gathers)
    return _run_watched(watch, function, args, kwargs, 2, "index")


def _by_key(mode: Mode, function: Function, args: Any, kwargs: Any, *, gathers: bool) -> Any:
    """For `x[key]` and `index_put`."""
    table, key = _argument(args, kwargs, 0, "input"), _argument(args, kwargs, 1, "indices")
    items = key if type(key) in (tuple, list) else (key,)
    indices = [item for item in items if isinstance(item, Tensor) and item.ndim]
    if not indices or not isinstance(table, Tensor) or table.is_nested:
        return function(*args, **kwargs)
    values = None if gathers else _argument(args, kwargs, 2, "values")
    name = "x[key]" if gathers else function.__name__
    watch = mode.watch(name, _key_elements(table, items), [table, *indices, values], defers=gathers)
    return _run_watched(watch, function, args, kwargs, 1, "indices")


def _embedding(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    """For `F.embedding`, which takes the index first, and for `torch.embedding`."""
    if len(args) < 2 or not all(isinstance(x, Tensor) and x.ndim for x in args[:2]):
        return function(*args, **kwargs)
    place = int(args[0].is_floating_point())
    index, table = args[place], args[1 - place]
    if kwargs.get("sparse") or any(args[4:5] if place else args[6:7]):  # its gradient is sparse
        return function(*args, **kwargs)
    watch = mode.watch("embedding", index.numel() * table.shape[-1], [table, index], defers=True)
    return _run_watched(watch, function, args, kwargs, place, "")


def _matmul(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    """For a sparse matrix times a dense one. The dense one is wrapped, and later the gradient."""
    if len(args) != 2 or kwargs or not is_adjacency(args[0]) or not _is_ordinary(args[1]):
        return function(*args, **kwargs)
    elements = private.stored_entries(args[0]) * math.prod(args[1].shape[1:])
    watch = mode.watch(function.__name__, elements, [args[1]], defers=False)
    result = _run_watched(watch, function, args, kwargs, 1, "")
    if watch and result.grad_fn:
        result.grad_fn.register_prehook(partial(_wrapped, watch))
    return result


def _key_elements(table: Tensor, items: Any) -> int:
    """About how many elements a key names: its largest index, times a row of the table."""
    indices = [item for item in items if isinstance(item, Tensor)]
    if len(items) == 1 and indices[0].dtype is not torch.bool:
        row = list(table.shape[1:])
    else:  # the smallest row that the key may leave
        used = sum(index.ndim if index.dtype is torch.bool else 1 for index in indices)
        row = sorted(table.shape)[: max(0, table.ndim - used)]
    return math.prod(row) * int(max(index.numel() for index in indices))


def _set_item(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    if mode.report and any(map(_is_index, args[1] if type(args[1]) is tuple else args[1:2])):
        mode.note_other("x[key] = values")
    return function(*args, **kwargs)


def _may_copy(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    """For `contiguous`, `reshape` and `flatten`. Here it is the input that is wrapped."""
    tensor: Any = args[0] if args else None
    if (
        type(tensor) is not Tensor
        or private.is_intercepted()
        or tensor.numel() < LEAST_ELEMENTS
        or tensor.layout != torch.strided
        or tensor.is_nested
        or tensor.is_contiguous()
        or not _copies(function, tensor, args[1:], kwargs)
    ):
        return function(*args, **kwargs)
    watch = mode.watch(function.__name__, tensor.numel(), [tensor], defers=False)
    return _run_watched(watch, function, args, kwargs, 0, "input")


def _copies(function: Function, tensor: Tensor, args: Any, kwargs: Any) -> bool:
    if function.__name__ == "contiguous":
        return not args and not kwargs
    try:
        shape = function(torch.empty((), device="cpu").expand(tensor.shape), *args, **kwargs).shape
    except (RuntimeError, IndexError, TypeError):
        return False
    try:
        tensor.detach().view(shape)
    except RuntimeError:
        return True
    return False


def _is_deferred(value: Any) -> bool:
    return isinstance(value, Rows) and not isinstance(value._stridewise.contents, Tensor)


def _with_rows(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    """For an op that may join deferred rows with an ordinary tensor that has as many rows."""
    if mode.call.counts and args and "out" not in kwargs:
        is_list = type(args[0]) in (list, tuple)
        operands = args[0] if is_list else args
        if (
            any(map(_is_deferred, operands))
            and torch.is_grad_enabled()
            and not private.is_intercepted()
        ):
            name = function.__name__
            written = (
                1 if name.endswith("_") != name.endswith("__") or name.startswith("__i") else 0
            )
            operands = (*operands[:written], *(_guarded(mode, x) for x in operands[written:]))
            args = (operands, *args[1:]) if is_list else operands
    return function(*args, **kwargs)


def _is_ordinary(value: Any) -> bool:
    is_plain = type(value) in (Tensor, torch.nn.Parameter, Rows) and not _is_deferred(value)
    return is_plain and value.is_cpu and value.layout == torch.strided and not value.is_nested


def _guarded(mode: Mode, value: Any) -> Any:
    if _is_ordinary(value) and value.requires_grad and not mode.call.counts.isdisjoint(value.shape):
        return guarded(value, Watch(mode.call, None, defers=False, guards=True))
    return value


def _linear(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    """A layer that widens a few features of each edge is deferred, as a gather would be."""
    if mode.call.counts and len(args) > 1 and _is_ordinary(args[0]) and _is_ordinary(args[1]):
        features, weight = args[:2]
        if (
            features.ndim == weight.ndim == 2
            and len(features) in mode.call.counts
            and 0 < features.shape[1] <= min(WIDEST_MULTIPLIED, len(weight) // 2)
            and not private.is_intercepted()
        ):
            watch = Watch(mode.call, None, defers=True, guards=True)
            result = function(guarded(features, watch), *args[1:], **kwargs)
            watch.start_backward()
            return result
    return function(*args, **kwargs)


def _needs_memory(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    """A call such as `Tensor.numpy(rows)` would pass by the subclass's own method."""
    if args and isinstance(args[0], Wrapper):
        return getattr(args[0], function.__name__)(*args[1:], **kwargs)
    return function(*args, **kwargs)


def _set_attribute(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    """`tensor.data = rows` takes the memory without calling an op, and a `.grad` must be plain."""
    if isinstance(args[-1], Rows):
        args[-1].write_out("its result becomes another tensor's data or gradient")
        args = (*args[:-1], escapes.twin(args[-1]))
    return function(*args, **kwargs)


def _ones_like(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    """These are deferred for torch's gradient of a mean, but the program's may be a leaf."""
    result = function(*args, **kwargs)
    if isinstance(result, Rows) and result.requires_grad:
        result.write_out("")
        escapes.make_plain(result)
    return result


def _dim(mode: Mode, function: Function, args: Any, kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    mode.attention.step_aside_if_needed()
    return result


def _named(names: str, handler: Function) -> dict[str, Function]:
    return dict.fromkeys(names.split(), handler)


_JOINING = """
    add add_ sub sub_ subtract rsub mul mul_ multiply div div_ divide true_divide __rsub__ __rdiv__
    __rtruediv__ __iadd__ __isub__ __imul__ __idiv__ where maximum minimum max min masked_fill
    cat concat concatenate stack
"""
# By name, since a function and its method share one, and other libraries replace some of torch's.
_HANDLERS = {
    **_named("index_select", partial(_by_index, by_row=True, gathers=True)),
    **_named("gather", partial(_by_index, by_row=False, gathers=True)),
    **_named(
        "index_add index_add_ index_reduce index_reduce_",
        partial(_by_index, by_row=True, gathers=False),
    ),
    **_named(
        "scatter_add scatter_add_ scatter_reduce scatter_reduce_",
        partial(_by_index, by_row=False, gathers=False),
    ),
    **_named("__getitem__", partial(_by_key, gathers=True)),
    **_named("index_put index_put_", partial(_by_key, gathers=False)),
    **_named("__setitem__", _set_item),
    **_named("contiguous reshape flatten", _may_copy),
    **_named(NEED_MEMORY, _needs_memory),
    **_named("__set__", _set_attribute),
    **_named("ones_like", _ones_like),
    **_named("dim", _dim),
    **_named("linear", _linear),
    **_named("embedding", _embedding),
    **_named(f"mm matmul spmm {private.SPARSE_MM}", _matmul),
    **_named(_JOINING, _with_rows),
}

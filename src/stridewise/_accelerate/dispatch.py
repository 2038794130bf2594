"""What becomes of an op that reaches one of our tensor subclasses, below autograd.

An op in the table of row-wise ops extends the deferred rows, or reduces them. A gather or a scatter
goes to our kernels. For any other op the rows are written out once, and torch runs it.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._errors import StridewiseError
from .._frameworks.torch import private
from .escapes import PLAIN_VIEW
from .expression import Expression
from .fallback import REFUSED, Fallback
from .indexing import INDEXING_OPS
from .report import FUSED, REPLACED
from .row_ops import CREATIONS, IN_PLACE, LIKES, ROW_OPS, SUMS, VIEWS, aten, has_full_operand
from .tensors import (
    DATA,
    Memory,
    Rows,
    Watch,
    Watched,
    Wrapper,
    check_ordinary,
    new_rows,
    rewrapped,
    unwrapped,
    write_out_all,
)

# While one of these modules is the caller, it is torch's own code that asks for a tensor's device
# or strides, and any op that follows will reach us. Other C++ code asks just before it reads the
# memory directly, as DLPack's and an extension's do.
_CALLERS_OF_OPS = (
    "stridewise._accelerate.",
    "stridewise._frameworks.torch.private",
    *private.CALLERS_OF_OPS,
    "torch.autograd.graph",
    "torch.functional",
    "torch.nn.functional",
    "torch.utils.checkpoint",
)
_ABOUT_STRIDES = """
    stride sym_stride is_contiguous sym_is_contiguous is_strides_like_format
    is_non_overlapping_and_dense
"""
# None asks torch to answer from the tensor's own sizes and strides.
_ANSWERS: dict[Any, Any] = {torch.ops.prim.device.default: torch.device("cpu")} | {
    getattr(op, variant): None
    for op in (getattr(aten, name) for name in _ABOUT_STRIDES.split() if hasattr(aten, name))
    for variant in op.overloads()
}


def dispatch(cls: type, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """The `__torch_dispatch__` of both subclasses."""
    if op in _ANSWERS:
        if not str(sys._getframe(1).f_globals.get("__name__")).startswith(_CALLERS_OF_OPS):
            args[0].write_out("its result is handed to code outside torch's ops")
        return _ANSWERS[op]
    with private.without_torch_function():
        if op in CREATIONS:
            return op(torch.empty(0, dtype=args[0].dtype, device="cpu"), *args[1:], **kwargs or {})
        # With autograd off, as in inference mode, an op such as `expand_as` arrives whole.
        if op not in ROW_OPS and private.is_composite(op):
            return private.decomposed(op, *args, **kwargs or {})
        return _run(op, args, kwargs or {})


Wrapper.__torch_dispatch__ = classmethod(dispatch)  # type: ignore[assignment]
private.never_compile(dispatch.__code__)


def _tensors(args: Iterable[Any]) -> Iterator[Tensor]:
    for arg in args:
        if isinstance(arg, Tensor):
            yield arg
        elif isinstance(arg, list | tuple):
            yield from _tensors(arg)


def _mapped(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)([_mapped(function, x) for x in value])
    return function(value) if isinstance(value, Tensor) else value


def _run(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = op.__name__.partition(".")[0]
    tensors = list(_tensors([*args, *kwargs.values()]))
    watch = next((x._stridewise for x in tensors if isinstance(x, Watched)), None)
    expressions = {
        id(x): found for x in tensors if isinstance(x, Rows) and (found := x.expression())
    }
    deferred = [x for x in tensors if isinstance(x, Rows) and id(x) in expressions]
    if deferred and (op in ROW_OPS or op in INDEXING_OPS):
        with suppress(Fallback, StridewiseError):
            check_ordinary(tensors)
            operands = _mapped(lambda x: expressions.get(id(x)) or unwrapped(x), args)
            memories = [rows._stridewise for rows in deferred]
            if op in ROW_OPS:
                return _row_op(op, name, memories, args[0], operands, kwargs)
            return _indexing_op(op, watch, memories, args[0], operands, kwargs)
    write_out_all(deferred, f"{name} needs its result")
    if op in INDEXING_OPS and (watch or deferred):
        try:
            check_ordinary(tensors)
            return _indexing_op(op, watch, [], args[0], _mapped(unwrapped, args), kwargs)
        except (Fallback, StridewiseError) as error:
            if watch and watch.line:
                watch.line.left_to_torch(getattr(error, "reason", REFUSED), name)
    return _by_torch(op, args, kwargs)


def _note_reduced(memories: list[Memory]) -> None:
    for memory in memories:
        for line in memory.lines:
            line.reduced = True


def _row_op(
    op: Any, name: str, memories: list[Memory], first: Tensor, operands: Any, kwargs: Any
) -> Any:
    result = ROW_OPS[op](op, *operands, **kwargs)
    lines = tuple(dict.fromkeys(line for memory in memories for line in memory.lines))
    if op in SUMS:
        _note_reduced(memories)
    if op in SUMS or op in LIKES:
        return result
    if not isinstance(result, Expression):
        why = f"{name} needs its result"
        if has_full_operand(operands, tuple(result.shape)):
            why = f"{name} has another operand as large as the rows"
            for memory in memories:
                memory.eager |= any(x.requires_grad for x in _tensors(operands))
        for line in lines:
            if not line.reduced:
                line.not_fused(why)
        return result
    if op in VIEWS:
        return new_rows(memories[0], result, base=first)
    if op in IN_PLACE:
        memories[0].contents, memories[0].lines = result, lines
        return first
    if any(memory.eager for memory in memories):
        return result.evaluate()
    return new_rows(Memory(result, memories[0].made, lines), result)


def _indexing_op(
    op: Any, watch: Watch | None, memories: list[Memory], first: Tensor, operands: Any, kwargs: Any
) -> Any:
    result = INDEXING_OPS[op](bool(watch and watch.defers), *operands, **kwargs)
    _note_reduced(memories)
    if watch is not None:
        watch.fused = bool(memories)
        if watch.line:
            watch.line.outcome = FUSED if memories or isinstance(result, Expression) else REPLACED
        if isinstance(result, Expression):
            return new_rows(Memory(result, watch.made, (watch.line,) if watch.line else ()), result)
    return first if result is operands[0] else result


def _by_torch(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Torch's own op, on ordinary tensors over the same memory."""
    wrappers = {id(x): x for x in _tensors([*args, *kwargs.values()]) if isinstance(x, Wrapper)}
    plain = {key: unwrapped(wrapper) for key, wrapper in wrappers.items()}

    def unwrap(value: Any) -> Any:
        return _mapped(lambda x: plain.get(id(x), x), value)

    result = op(*unwrap(args), **{name: unwrap(value) for name, value in kwargs.items()})
    if op._schema.is_mutable:
        for key, wrapper in wrappers.items():
            # An op such as `t_` or `resize_` has changed only the ordinary tensor's layout.
            if not unwrapped(wrapper).is_set_to(plain[key]):
                DATA.__set__(wrapper, plain[key])
        owners = {id(plain[key]): wrapper for key, wrapper in wrappers.items()}
        return _mapped(lambda x: owners.get(id(x), x), result)
    # Torch requires `detach` to keep the type.
    if op is aten.detach.default or (
        op.is_view and op is not PLAIN_VIEW and isinstance(args[0], Rows)
    ):
        return _mapped(partial(rewrapped, args[0]), result)
    return result

"""What becomes of an op that reaches one of our tensor subclasses, below autograd.

An op in the table of row-wise ops extends the deferred rows, or reduces them. A gather or a scatter
goes to our kernels. For any other op the rows are written out once, and torch runs it.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from .._errors import StridewiseError
from .._frameworks.torch import private
from . import kernels
from .expression import Dense, Expression
from .fallback import REFUSED, Fallback, require
from .indexing import INDEXING_OPS
from .ops import aten
from .report import FUSED, REPLACED
from .row_ops import CREATIONS, IN_PLACE, PRODUCTS, REDUCTIONS, ROW_OPS
from .sparse import SPARSE_OPS
from .tensors import (
    DATA,
    Call,
    Memory,
    Rows,
    Watch,
    Watched,
    Wrapper,
    check_ordinary,
    new_rows,
    rewrapped,
    unwrapped,
    view_of,
    write_out_all,
)
from .views import VIEWS, viewed

# Each use of deferred rows computes them again, so an expression with more nodes is stored.
MOST_NODES = 64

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
        if op not in ROW_OPS and op not in VIEWS and private.is_composite(op):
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
    if watch and op in SPARSE_OPS and any(x.layout != torch.strided for x in tensors):
        with suppress(Fallback, StridewiseError):
            result = SPARSE_OPS[op](*_mapped(unwrapped, args), **kwargs)
            if watch.line:
                watch.line.outcome = FUSED
            return result
    if watch and watch.defers and op in PRODUCTS and isinstance(left := args[-2], Watched):
        expressions[id(left)] = Dense(kernels.copy(unwrapped(left)), 0)
    if expressions and (op in ROW_OPS or op in VIEWS or op in INDEXING_OPS):
        with suppress(Fallback, StridewiseError):
            if op in VIEWS:
                layout = args[0]._stridewise_view[0]
                return view_of(
                    args[0], *viewed(op, expressions[id(args[0])], layout, *args[1:], **kwargs)
                )
            check_ordinary(tensors)
            # Torch lays the result of most ops out as their operands are.
            require(op in PRODUCTS or all(map(_is_in_order, deferred)))
            operands = _mapped(lambda x: expressions.get(id(x)) or unwrapped(x), args)
            memories = [rows._stridewise for rows in deferred]
            if op not in ROW_OPS:
                return _indexing_op(op, watch, memories, args[0], operands, kwargs)
            call = memories[0].call if memories else cast(Watch, watch).call
            count = next(iter(expressions.values())).count
            is_exposed = any(_is_unguarded(x, count) for x in tensors if id(x) not in expressions)
            return _row_op(op, name, call, is_exposed, deferred, operands, kwargs)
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


def _is_in_order(rows: Rows) -> bool:
    """Whether its dims lie in memory in their own order, as all but a transpose's do."""
    shape, strides, _ = rows._stridewise_view[0]
    steps = [step for size, step in zip(shape, strides, strict=True) if size > 1 and step]
    return steps == sorted(steps, reverse=True)


def _is_unguarded(operand: Tensor, count: int) -> bool:
    """Whether a deferred gradient could reach it, with no hook to make that plain."""
    if not operand.requires_grad or count not in operand.shape:
        return False
    is_guarded = isinstance(operand, Watched) and operand._stridewise.guards
    return not is_guarded and (torch.is_grad_enabled() or not private.in_backward())


def _row_op(
    op: Any,
    name: str,
    call: Call,
    is_exposed: bool,
    deferred: list[Rows],
    operands: Any,
    kwargs: Any,
) -> Any:
    memories = [rows._stridewise for rows in deferred]
    if op in IN_PLACE:  # only a view of all the rows can take the place of its base
        layout, contents = deferred[0]._stridewise_view[0], memories[0].contents
        require(
            not is_exposed
            and layout.is_contiguous()
            and layout.numel() == math.prod(contents.shape)
        )
    result = ROW_OPS[op](op, *operands, **kwargs)
    if isinstance(result, Expression) and len(result.nodes()) > MOST_NODES:
        result.stored()
    lines = tuple(dict.fromkeys(line for memory in memories for line in memory.lines))
    if is_exposed and result.dtype is not torch.bool:
        for each in (call, *(memory.call for memory in memories)):
            each.eager = True
    if op in REDUCTIONS or op in PRODUCTS:
        _note_reduced(memories)
    if op in REDUCTIONS:  # whatever becomes of the result, the gathers have been fused
        lines = ()
    if op in IN_PLACE:
        old = cast(Expression, contents)
        memories[0].contents, memories[0].lines = (
            cast(Expression, result).reshaped(old.shape, old.dim),
            lines,
        )
        return deferred[0]
    if isinstance(result, Expression) and not any(memory.call.eager for memory in memories):
        return new_rows(result, call, lines)
    if isinstance(result, Expression) or op is aten.clone.default:
        for line in (line for line in lines if not line.reduced):
            line.not_fused(f"{name} needs its result")
    return result.evaluate() if isinstance(result, Expression) else result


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
            return new_rows(result, watch.call, (watch.line,) if watch.line else ())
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
    if op is aten.detach.default or (op.is_view and _passes_to_views(args[0])):
        return _mapped(partial(rewrapped, args[0]), result)
    return result


def _passes_to_views(tensor: Tensor) -> bool:
    return isinstance(tensor, Rows) or (isinstance(tensor, Watched) and tensor._stridewise.guards)

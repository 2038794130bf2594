"""The table of the ops that deferred rows go through without being written out.

Each function takes an ATen op and its arguments, with an `Expression` for any deferred rows. It
gives an expression, or a tensor if the result has no rows, or raises `Fallback`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from .._frameworks.torch import private
from .._rules.shapes import Shape, broadcast_shape, replaced, wrap_dim
from . import kernels, linear
from .expression import (
    WIDEST_STORED,
    Alias,
    Apply,
    Concat,
    Constant,
    Dense,
    Expression,
    Gather,
    broadcast,
    precision_of,
)
from .fallback import FLOATS, Fallback, require
from .formulas import COMPARISONS, FORMULAS, Value
from .ops import Handler, aten, in_c_order, miniature, or_fallback, overload
from .reductions import sum_over

_DTYPES = (*FLOATS, torch.bool)
# These read only the shape and the dtype.
_LIKES = "zeros_like full_like empty_like"
# And these only the dtype.
_CREATIONS = "new_zeros new_ones new_full new_empty new_empty_strided"


def _without_repeats(tensor: Tensor) -> Tensor:
    """What an expanded tensor was expanded from."""
    shape = [size if step else 1 for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    return tensor.as_strided(shape, tensor.stride())


class _Leaves:
    """Makes expressions of an op's ordinary tensors, for a result of this shape.

    A tensor is copied, unless it is about as large as the result. Then the result is computed at
    once instead, which costs as much.
    """

    def __init__(self, shape: Shape, dim: int) -> None:
        self.shape, self.dim, self.borrows = shape, dim, False

    def of(self, operand: Expression | Tensor, dtype: torch.dtype) -> Expression:
        """In the operand's own shape, but with a row for each of the result's."""
        if isinstance(operand, Expression):
            return operand
        padded = (1,) * (len(self.shape) - operand.ndim) + tuple(operand.shape)
        values = _without_repeats(operand.view(padded) if padded != operand.shape else operand)
        if values.dtype not in (dtype, torch.bool):
            values = values.to(dtype)
        elif values.numel() > WIDEST_STORED * self.shape[
            self.dim
        ] and 2 * values.numel() > math.prod(self.shape):
            self.borrows = True
        else:
            values = kernels.copy(values)
        full = replaced(padded, self.dim, self.shape[self.dim])
        narrow = replaced(tuple(values.shape), self.dim, self.shape[self.dim])
        # One row that stands for all is as cheap to read at its full width.
        is_repeated = values.shape[self.dim] == 1
        return broadcast(Dense(values.expand(full if is_repeated else narrow), self.dim), full)

    def finish(self, result: Expression) -> Expression:
        return Dense(result.evaluate(), result.dim) if self.borrows else result


def _rows_dim(shape: Shape, operands: Any) -> int:
    """Where the rows lie in a result of this shape. Broadcasting lines dims up from the last."""
    places = {(x.dim - len(x.shape), x.count) for x in operands if isinstance(x, Expression)}
    require(len(places) == 1 and math.prod(shape))
    ((from_end, count),) = places
    require(shape[from_end] == count)
    return len(shape) + from_end


def converted(rows: Expression, dtype: torch.dtype) -> Expression:
    if rows.dtype == dtype:
        return rows
    if dtype is torch.bool:
        rows = Apply("ne", precision_of(rows.dtype), rows, Constant(rows, 0))
    elif dtype in (torch.float16, torch.bfloat16) and rows.dtype is not torch.bool:
        return Apply(str(dtype).removeprefix("torch."), dtype, rows)
    elif rows.dtype is torch.float64:
        return Apply("scale", dtype, rows, scalar=1)
    return Alias(rows.shape, dtype, rows.dim, rows)


def _on_nodes(op: Any, args: tuple[Any, ...], kwargs: Any, shape: Shape, dim: int) -> Gather | None:
    """If all that varies by row is gathered by one index, the op has fewer rows to compute in the
    tables, and its result is again a plain gather."""
    rows = [x for x in args if isinstance(x, Expression)]
    gathers = [x for x in rows if isinstance(x, Gather)]
    if len(gathers) < len(rows) or len({(id(x.index), x.source.shape[x.dim]) for x in gathers}) > 1:
        return None
    from_end = dim - len(shape)
    if any(isinstance(x, Tensor) and x.ndim >= -from_end and x.shape[from_end] > 1 for x in args):
        return None
    return gathers[0].of(op(*(x.source if isinstance(x, Gather) else x for x in args), **kwargs))


def _pointwise(
    formula: Callable[..., Value], op: Any, _: Any, *args: Any, **kwargs: Any
) -> Expression:
    tensors = [x for x in args if isinstance(x, Expression | Tensor)]
    shape = broadcast_shape([tuple(x.shape) for x in tensors])
    if shape is None:
        raise Fallback
    dim, miniatures = _rows_dim(shape, args), list(map(miniature, args))
    trial = or_fallback(op, *miniatures, **kwargs)
    require(trial.is_cpu and trial.dtype in _DTYPES and in_c_order(trial))
    if (gathered := _on_nodes(op, args, kwargs, shape, dim)) is not None:
        return gathered
    name, dtype = op.__name__.partition(".")[0], trial.dtype
    if name in COMPARISONS:
        dtype = torch.result_type(*miniatures)
        if not isinstance(args[1], Expression | Tensor) and dtype in FLOATS:
            args = args[0], torch.tensor(args[1], dtype=dtype, device="cpu").item()
    elif name.startswith("logical_"):
        dtype = torch.float64 if any(x.dtype is torch.float64 for x in tensors) else torch.float32
    require(dtype in FLOATS and not any(isinstance(x, complex) for x in args))
    require(isinstance(args[0], Expression | Tensor) or name in ("add", "sub", "mul", "div"))
    leaves, precision = _Leaves(shape, dim), precision_of(dtype)

    def value(operand: Any) -> Any:
        if not isinstance(operand, Expression | Tensor):
            return operand
        # Torch reads a number beside half precision as a float32, and so one that it has wrapped.
        is_number = not operand.shape and name not in COMPARISONS
        return Value(
            broadcast(leaves.of(operand, precision if is_number else dtype), shape), precision
        )

    result = formula(*map(value, args), **kwargs).node
    if trial.dtype is torch.bool:
        return leaves.finish(Alias(shape, torch.bool, dim, result))
    return leaves.finish(linear.simplified(converted(result, dtype)))


def _in_place(handler: Handler, _: Any, target: Any, *args: Any, **kwargs: Any) -> Expression:
    """The target's new value."""
    require(isinstance(target, Expression))
    result = handler(None, target, *args, **kwargs)
    if not isinstance(result, Expression):
        raise Fallback
    require((result.shape, result.dtype) == (target.shape, target.dtype))
    return result


def scaled(rows: Expression, factor: float) -> Expression | Tensor:
    return ROW_OPS[aten.mul.Tensor](None, rows, factor)


def _to_copy(op: Any, rows: Expression, **kwargs: Any) -> Expression:
    trial = or_fallback(op, miniature(rows), **kwargs)
    require(trial.is_cpu and trial.dtype in _DTYPES and in_c_order(trial))
    return _on_nodes(op, (rows,), kwargs, rows.shape, rows.dim) or converted(rows, trial.dtype)


def _cat(op: Any, parts: list[Any], dim: int = 0) -> Expression:
    trial = or_fallback(op, miniature(parts), dim)
    like = next(part for part in parts if isinstance(part, Expression))
    require(trial.dtype in FLOATS and in_c_order(trial) and all(math.prod(x.shape) for x in parts))
    axis = wrap_dim(dim, trial.ndim)
    if op is aten.stack.default:
        require(all(tuple(part.shape) == like.shape for part in parts))
        parts = [_unsqueezed(part, axis) for part in parts]
        like = _unsqueezed(like, axis)
    require(all(replaced(tuple(x.shape), axis, 1) == replaced(like.shape, axis, 1) for x in parts))
    shape = replaced(like.shape, axis, sum(part.shape[axis] for part in parts))
    require(_rows_dim(shape, parts) != axis)
    # A copy costs less than the `cat` would, and lets a matrix product go through it.
    leaves = _Leaves(replaced(shape, axis, 2 * shape[axis]), like.dim)
    rows = [converted(leaves.of(part, trial.dtype), trial.dtype) for part in parts]
    return rows[0] if len(rows) == 1 else Concat(rows, axis)


def _unsqueezed(part: Any, axis: int) -> Any:
    if isinstance(part, Tensor):
        return part.unsqueeze(axis)
    return part.reshaped((*part.shape[:axis], 1, *part.shape[axis:]), part.dim + (axis <= part.dim))


def _slice_backward(
    op: Any, grad: Expression, sizes: list[int], dim: int, start: int, end: int, step: int
) -> Expression:
    """The gradient among zeros."""
    axis = wrap_dim(dim, len(sizes))
    kept = range(sizes[axis])[start:end:step]
    require(grad.shape == replaced(tuple(sizes), axis, len(kept)) and step == 1)
    if len(kept) == sizes[axis]:
        return grad
    require(axis != grad.dim)

    def zeros(length: int) -> list[Expression]:
        like = Expression(replaced(grad.shape, axis, length), grad.dtype, grad.dim)
        return [Constant(like, 0)] if length else []

    return Concat([*zeros(kept.start), grad, *zeros(sizes[axis] - kept.stop)], axis)


def _select_backward(
    op: Any, grad: Expression, sizes: list[int], dim: int, index: int
) -> Expression:
    axis = wrap_dim(dim, len(sizes))
    first = index % sizes[axis]
    return _slice_backward(op, _unsqueezed(grad, axis), sizes, axis, first, first + 1, 1)


def _mm(op: Any, left: Any, right: Any, bias: Any = None) -> Expression | Tensor:
    require(len(left.shape) == len(right.shape) == 2 and left.shape[1] == right.shape[0])
    require(left.dtype == right.dtype and left.dtype in FLOATS and left.shape[0] and right.shape[1])
    if isinstance(left, Expression) and left.dim == 0:
        require(isinstance(right, Tensor))
        result, bias = linear.product(left, right.clone(), bias)
        return result if bias is None else ROW_OPS[aten.add.Tensor](None, result, bias)
    require(bias is None and (isinstance(right, Tensor) or right.dim == 0))
    left = Dense(left, 1) if isinstance(left, Tensor) else left
    total = linear.outer_sum(left, Dense(right, 0) if isinstance(right, Tensor) else right)
    return total.clone(memory_format=torch.contiguous_format)


def _addmm(
    op: Any, bias: Any, left: Any, right: Any, beta: Any = 1, alpha: Any = 1
) -> Expression | Tensor:
    require(isinstance(bias, Tensor) and beta == alpha == 1 and bias.dtype == left.dtype)
    require(bias.shape == right.shape[1:])
    return _mm(op, left, right, bias)


def _without_values(rows: Expression) -> Tensor:
    return torch.empty_strided(rows.shape, (0,) * len(rows.shape), dtype=rows.dtype, device="cpu")


def _like(op: Any, rows: Expression, *args: Any, **kwargs: Any) -> Tensor:
    if kwargs.get("memory_format") in (None, torch.preserve_format):
        kwargs = kwargs | {"memory_format": torch.contiguous_format}
    return or_fallback(op, _without_values(rows), *args, **kwargs)


def _ones_like(op: Any, rows: Expression, **kwargs: Any) -> Expression:
    """The gradient of a mean counts the entries by scattering these."""
    trial = or_fallback(op, miniature(rows), **kwargs)
    require(trial.is_cpu and trial.dtype in FLOATS and in_c_order(trial))
    return Dense(trial.new_ones(replaced(rows.shape, rows.dim, 1)).expand(rows.shape), rows.dim)


def _clone(op: Any, rows: Expression, memory_format: Any = None) -> Tensor:
    """It is never deferred, since autograd makes a `.grad` by cloning."""
    require(memory_format in (None, torch.preserve_format, torch.contiguous_format))
    return rows.evaluate()


def _reduced_dims(rows: Expression, dims: Any) -> list[int]:
    require(rows.dtype in FLOATS)
    or_fallback(aten.sum.dim_IntList, miniature(rows), dims)
    return sorted(dim % len(rows.shape) for dim in dims or range(len(rows.shape)))


def _squeezed(result: Expression | Tensor, dims: list[int], keepdim: bool) -> Expression | Tensor:
    shape = tuple(size for dim, size in enumerate(result.shape) if keepdim or dim not in dims)
    if isinstance(result, Tensor):
        return result.view(shape)
    return result.reshaped(
        shape, result.dim - (0 if keepdim else sum(d < result.dim for d in dims))
    )


def _sum(
    op: Any, rows: Expression, dims: Any = None, keepdim: bool = False, dtype: Any = None
) -> Expression | Tensor:
    require(dtype in (None, rows.dtype))
    dims = _reduced_dims(rows, dims)
    return _squeezed(sum_over(rows, dims), dims, keepdim)


def _of_wide_sum(rows: Expression, dims: Any, keepdim: bool, before: Any, after: Any) -> Expression:
    """`after(sum(before(rows)), terms)` over features, rounded to half precision only once."""
    dims, precision = _reduced_dims(rows, dims), precision_of(rows.dtype)
    require(rows.dim not in dims)
    total: Any = sum_over(before(Value(converted(rows, precision), precision)).node, dims)
    result = converted(after(Value(total, precision), rows.width // total.width).node, rows.dtype)
    return cast(Expression, _squeezed(result, dims, keepdim))


def _mean(
    op: Any, rows: Expression, dims: Any, keepdim: bool = False, dtype: Any = None
) -> Expression:
    require(dtype in (None, rows.dtype))
    return _of_wide_sum(rows, dims, keepdim, lambda x: x, lambda total, terms: total / terms)


def _norm(
    op: Any,
    rows: Expression,
    ord: Any = 2,
    dims: Any = None,
    keepdim: bool = False,
    dtype: Any = None,
) -> Expression:
    require(ord in (1, 2) and dtype is None)
    if ord == 1:
        return _of_wide_sum(rows, dims, keepdim, FORMULAS["abs"], lambda total, _: total)
    return _of_wide_sum(rows, dims, keepdim, lambda x: x * x, lambda total, _: total.apply("sqrt"))


CREATIONS = frozenset(map(overload, _CREATIONS.split()))
PRODUCTS = (aten.mm.default, aten.addmm.default)
REDUCTIONS: dict[Any, Handler] = {
    aten.sum.default: _sum,
    aten.sum.dim_IntList: _sum,
    aten.mean.dim: _mean,
    aten.linalg_vector_norm.default: _norm,
}
LIKES = frozenset(map(overload, _LIKES.split()))
IN_PLACE: set[Any] = set()
ROW_OPS: dict[Any, Handler] = {
    **REDUCTIONS,
    **dict.fromkeys(LIKES, _like),
    aten.ones_like.default: _ones_like,
    aten.clone.default: _clone,
    overload(private.TO_COPY): _to_copy,
    aten.cat.default: _cat,
    aten.stack.default: _cat,
    aten.slice_backward.default: _slice_backward,
    aten.select_backward.default: _select_backward,
    aten.mm.default: _mm,
    aten.addmm.default: _addmm,
}
for _names, _formula in FORMULAS.items():
    for _name in {_names.replace("*", kind) for kind in ("Tensor", "Scalar")}:
        _op = overload(_name)
        ROW_OPS[_op] = partial(_pointwise, _formula, _op)
        if (_variant := overload(_name, "_")) is not None:
            ROW_OPS[_variant] = partial(_in_place, ROW_OPS[_op])
            IN_PLACE.add(_variant)

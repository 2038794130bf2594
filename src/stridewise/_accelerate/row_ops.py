"""The table of the ops that deferred rows go through without being written out.

Each function takes an ATen op and its arguments, with an `Expression` for any deferred rows. It
gives an expression, or a tensor if the result is computed at once, or raises `Fallback`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._frameworks.torch import private
from .._rules.layout import row_major
from .._rules.shapes import Shape, broadcast_shape, replaced
from . import kernels
from .expression import Apply, Dense, Expression, Gather, RowOp
from .fallback import FLOATS, Fallback, require
from .reductions import sum_over

aten = torch.ops.aten

Handler: TypeAlias = Callable[..., Expression | Tensor]

# A longer expression is computed at once, since each use of deferred rows computes them again.
MOST_OPS = 8

_EXACT = f"""
    add.Tensor add.Scalar sub.Tensor sub.Scalar rsub.Scalar mul.Tensor mul.Scalar div.Tensor
    div.Scalar neg abs sgn maximum minimum clamp clamp_min clamp_max where.self
    {private.TO_COPY}
    eq.Tensor ne.Tensor lt.Tensor le.Tensor gt.Tensor ge.Tensor
    eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar
    relu threshold_backward leaky_relu leaky_relu_backward
"""
# Torch's vector loops and scalar loops may round these differently.
_INEXACT = """
    exp log sqrt rsqrt reciprocal pow.Tensor_Scalar
    sigmoid sigmoid_backward tanh tanh_backward silu silu_backward gelu gelu_backward
    elu elu_backward softplus softplus_backward
"""
_VIEWS = f"""
    view unsqueeze squeeze.dim expand slice.Tensor detach
    {private.UNSAFE_VIEW} {private.RESHAPE_ALIAS}
"""
# These read only the shape and the dtype.
_LIKES = "zeros_like full_like empty_like"
# And these only the dtype.
_CREATIONS = "new_zeros new_ones new_full new_empty new_empty_strided"


def overload(name: str, suffix: str = "") -> Any:
    """`aten.add_.Tensor` for "add.Tensor" and "_", or None if there is no such op."""
    op, _, variant = name.partition(".")
    return getattr(getattr(aten, op + suffix, None), variant or "default", None)


def miniature(operand: Any) -> Any:
    """At most two elements along each dim. Torch's own op, run on these, checks a call at little
    cost, and shows the dtype and the layout of its result."""
    if not isinstance(operand, Expression | Tensor):
        return operand
    shape = [min(size, 2) for size in operand.shape]
    if isinstance(operand, Expression):
        return torch.ones(shape, dtype=operand.dtype, device="cpu")
    return operand.as_strided(shape, operand.stride())


def or_fallback(op: Any, *args: Any, **kwargs: Any) -> Tensor:
    try:
        return op(*args, **kwargs)
    except (RuntimeError, IndexError, TypeError, ValueError):
        raise Fallback from None


def in_c_order(tensor: Tensor) -> bool:
    """Unlike `is_contiguous`, this looks at the strides of the dims of size 1 too."""
    return bool(tensor.stride() == row_major(tuple(tensor.shape)))


def _without_repeats(tensor: Tensor) -> Tensor:
    """What an expanded tensor was expanded from."""
    shape = [size if step else 1 for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    return tensor.as_strided(shape, tensor.stride())


def has_full_operand(args: tuple[Any, ...], shape: Shape) -> bool:
    """Whether a tensor among these is as large as the result. A copy of it would cost as much as
    the op does, and its gradient would be left deferred."""
    tensors = (x if x.requires_grad else _without_repeats(x) for x in args if isinstance(x, Tensor))
    return any(x.numel() == math.prod(shape) for x in tensors)


def _pointwise(op: RowOp, _: Any, *args: Any, **kwargs: Any) -> Expression | Tensor:
    deferred = [x for x in args if isinstance(x, Expression)]
    shape = broadcast_shape([tuple(x.shape) for x in args if isinstance(x, Expression | Tensor)])
    if shape is None or not math.prod(shape):
        raise Fallback
    # Broadcasting lines up the dims from the last.
    from_end, count = deferred[0].dim - len(deferred[0].shape), deferred[0].count
    require(shape[from_end] == count)
    require(all((x.dim - len(x.shape), x.count) == (from_end, count) for x in deferred))
    trial = or_fallback(op.function, *map(miniature, args), **kwargs)
    require(trial.is_cpu and trial.dtype in (*FLOATS, torch.bool) and in_c_order(trial))
    if kwargs.get("alpha", 1) != 1:  # which may be fused into the addition
        op = op._replace(exact=False)

    def varies(x: Any) -> bool:
        return isinstance(x, Tensor) and x.ndim >= -from_end and x.shape[from_end] > 1

    dim = len(shape) + from_end
    if not any(map(varies, args)) and _gather_alike(deferred) and not has_full_operand(args, shape):
        # The op has fewer rows to compute in the tables, and the result is again a plain gather.
        tables = (x.table if isinstance(x, Gather) else x for x in args)
        table = op.function(*tables, **kwargs)
        return Gather(shape, trial.dtype, dim, table, deferred[0].index)  # type: ignore[attr-defined]

    at_once = has_full_operand(args, shape) or sum(x.size for x in deferred) >= MOST_OPS

    def operand(x: Any) -> Any:
        if isinstance(x, Tensor) and not at_once:
            x = kernels.copy(_without_repeats(x)).expand(x.shape)
        return Dense(tuple(x.shape), x.dtype, x.ndim + from_end, x) if varies(x) else x

    result = Apply(shape, trial.dtype, dim, op, tuple(map(operand, args)), kwargs)
    return result.evaluate() if at_once else result


def _gather_alike(operands: list[Expression]) -> bool:
    """Whether all are gathers of the same rows, from tables of the same length."""
    gathers = [x for x in operands if isinstance(x, Gather)]
    kinds = {(id(x.index), x.table.shape[x.dim]) for x in gathers}
    return len(gathers) == len(operands) and len(kinds) == 1


def _in_place(op: RowOp, in_place: Any, target: Any, *args: Any, **kwargs: Any) -> Expression:
    """The target's new value."""
    require(isinstance(target, Expression) and not has_full_operand(args, target.shape))
    result = _pointwise(op, None, target, *args, **kwargs)
    if not isinstance(result, Expression):
        raise Fallback
    require((result.shape, result.dtype) == (target.shape, target.dtype))
    return result


def scaled(rows: Expression, factor: float) -> Expression | Tensor:
    return ROW_OPS[aten.mul.Tensor](None, rows, factor)


def _without_values(rows: Expression) -> Tensor:
    return torch.empty_strided(rows.shape, (0,) * len(rows.shape), dtype=rows.dtype, device="cpu")


def _view(op: Any, rows: Expression, *args: Any) -> Expression:
    """Only a view of all the elements, in the same order and with the same rows."""
    if op is overload(private.RESHAPE_ALIAS):
        shape = tuple(args[0])
        require(tuple(args[1]) == row_major(shape))
    else:
        shape = tuple(or_fallback(op, _without_values(rows), *args).shape)
    require(math.prod(shape) == math.prod(rows.shape))
    require(shape[: rows.dim + 1] == rows.shape[: rows.dim + 1])
    # These two give a dim of size 1 a stride of their own.
    require(op is not aten.slice.Tensor or args[3:] in ((), (1,)))
    require(op is not aten.expand.default or shape == rows.shape)
    return rows.reshaped(shape)


def _like(op: Any, rows: Expression, *args: Any, **kwargs: Any) -> Tensor:
    if kwargs.get("memory_format") in (None, torch.preserve_format):
        kwargs = kwargs | {"memory_format": torch.contiguous_format}
    return or_fallback(op, _without_values(rows), *args, **kwargs)


def _ones_like(op: Any, rows: Expression, **kwargs: Any) -> Expression:
    """The gradient of a mean counts the entries by scattering these."""
    trial = or_fallback(op, miniature(rows), **kwargs)
    require(trial.is_cpu and trial.dtype in FLOATS and in_c_order(trial))
    ones = trial.new_ones(replaced(rows.shape, rows.dim, 1)).expand(rows.shape)
    return Dense(rows.shape, trial.dtype, rows.dim, ones)


def _clone(op: Any, rows: Expression, memory_format: Any = None) -> Tensor:
    require(memory_format in (None, torch.preserve_format, torch.contiguous_format))
    return rows.evaluate()


def _sum(
    op: Any, rows: Expression, dims: Any = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    require(rows.dtype in FLOATS and dtype in (None, rows.dtype))
    or_fallback(aten.sum.dim_IntList, miniature(rows), dims)
    summed = sorted(dim % len(rows.shape) for dim in dims or range(len(rows.shape)))
    result = sum_over(rows, summed)
    kept = [size for dim, size in enumerate(rows.shape) if dim not in summed]
    return result if keepdim else result.view(kept)


VIEWS = frozenset(map(overload, _VIEWS.split()))
CREATIONS = frozenset(map(overload, _CREATIONS.split()))
SUMS = (aten.sum.default, aten.sum.dim_IntList)
LIKES = frozenset(map(overload, _LIKES.split()))
IN_PLACE: set[Any] = set()
ROW_OPS: dict[Any, Handler] = {
    **dict.fromkeys(VIEWS, _view),
    **dict.fromkeys(LIKES, _like),
    **dict.fromkeys(SUMS, _sum),
    aten.ones_like.default: _ones_like,
    aten.clone.default: _clone,
}
for _name in (_EXACT + _INEXACT).split():
    _op = RowOp(overload(_name), exact=_name in _EXACT.split())
    ROW_OPS[_op.function] = partial(_pointwise, _op)
    if (_variant := overload(_name, "_")) is not None:
        ROW_OPS[_variant] = partial(_in_place, _op)
        IN_PLACE.add(_variant)

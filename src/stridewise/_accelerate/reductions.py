"""Reducing deferred rows, by group or over some dims, without writing them out.

The commonest expressions have a kernel of their own. Any other is reduced a tile at a time.
"""

import math
from functools import partial

import torch
from torch import Tensor

from .._backends.sorted_index import SortedIndex, unsorted
from .._frameworks.torch.autograd import widen
from .._rules.dtypes import Array
from .._rules.reducers import SUM, Reducer
from .._rules.shapes import Shape, replaced
from . import kernels
from .expression import WIDEST_STORED, Apply, Expression, Gather, Reshape, part


def _factors(rows: Expression) -> list[Expression]:
    """The two operands, with any gather as wide as the result first, if `rows` is their product."""
    if not isinstance(rows, Apply) or rows.op.function is not torch.ops.aten.mul.Tensor:
        return []
    factors = [x for x in rows.args if isinstance(x, Expression)]
    factors.sort(key=lambda x: not (isinstance(x, Gather) and x.shape == rows.shape))
    return factors if len(factors) == 2 and factors[0].shape == rows.shape else []


def _weight(rows: Expression, factor: Expression) -> Tensor | None:
    """The factor as the kernel takes it, if it is narrow and varies along no earlier dim."""
    is_narrow = factor.width < rows.width or factor.width <= WIDEST_STORED
    if not is_narrow or math.prod(factor.shape[: factor.dim]) != 1:
        return None
    shape = (1,) * rows.dim + factor.shape[factor.dim :]
    return factor.stored().reshape(shape).to(rows.dtype)


def scatter_into(
    target: Tensor,
    start: Tensor | None,
    groups: Array | SortedIndex,
    reducer: Reducer,
    rows: Expression,
) -> None:
    """By sum, max or min. The target starts from `start`, or with none from its own values."""
    dim = rows.dim
    if isinstance(rows, Reshape) and target.is_contiguous():
        shape = replaced(rows.source.shape, dim, target.shape[dim])
        start = None if start is None else start.reshape(shape)
        return scatter_into(target.view(shape), start, groups, reducer, rows.source)
    reduce = partial(kernels.reduce, target, start, dim, groups, reducer)
    if isinstance(rows, Gather):
        return reduce(rows.table, rows.index)
    match _factors(rows):
        case [Gather() as gathered, factor] if (weight := _weight(rows, factor)) is not None:
            return reduce(gathered.table.to(rows.dtype), gathered.index, weight)
    # The gradient of a max finds the winners by comparing, so it must meet the very same values.
    if rows.is_worth_storing() or (reducer is not SUM and not rows.exact):
        return reduce(rows.stored())
    result = widen(target if start is None else start).clone(memory_format=torch.contiguous_format)
    for entries, tile in rows.tiles():
        kernels.reduce(result, None, dim, unsorted(groups)[entries], reducer, widen(tile))
    target.copy_(result)


def sum_over(rows: Expression, dims: list[int]) -> Tensor:
    """As `sum` with `keepdim`."""
    shape: Shape = tuple(1 if dim in dims else size for dim, size in enumerate(rows.shape))
    match _factors(rows):
        case [Gather() as left, Gather() as right] if (
            right.shape == rows.shape and rows.dim not in dims and math.prod(shape[: rows.dim]) == 1
        ):
            return kernels.row_dot(
                left.table.to(rows.dtype),
                left.index,
                right.table.to(rows.dtype),
                right.index,
                rows.dim,
                shape[rows.dim :],
            ).view(shape)
    if rows.is_small():
        return rows.stored().sum(dims, keepdim=True)
    if rows.dim in dims:
        sums = [widen(tile).sum(dims, keepdim=True) for _, tile in rows.tiles()]
        return torch.stack(sums).sum(0).to(rows.dtype)
    result = kernels.empty(shape, rows.dtype)
    for entries, tile in rows.tiles():
        part(result, rows.dim, entries).copy_(tile.sum(dims, keepdim=True))
    return result

"""Reducing deferred rows, by group or over some dims, without writing them out.

The commonest expressions have a kernel of their own, and the evaluator takes any other.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from .._backends.sorted_index import SortedIndex, sort_index
from .._frameworks.torch.tensors import FRAMEWORK
from .._rules.reducers import SUM, Reducer
from .._rules.shapes import Shape, replaced
from . import kernels
from .expression import (
    WIDEST_STORED,
    Apply,
    Broadcast,
    Concat,
    Dense,
    Expression,
    Gather,
    Linear,
    Sum,
    as_table,
    from_table,
    precision_of,
    unaliased,
)
from .program import Index, Program

# A total is summed in blocks of this many rows, and then over the blocks, which keeps it accurate.
_BLOCK = 1024
# Among an expression's sums by group, the key of that with all the rows in one group.
TOTAL = "total"


def is_finite(tensor: Tensor) -> bool:
    return bool(tensor.sum().isfinite())


def counts_of(groups: Index, size: int) -> Tensor:
    """The entries of each group."""
    if isinstance(groups, SortedIndex):
        return torch.from_numpy(np.diff(groups.offsets))
    counts = torch.zeros(size, dtype=torch.int64, device="cpu")
    kernels.reduce(counts, None, 0, groups, SUM, counts.new_ones(()).expand(len(groups)))
    return counts


def _factors(rows: Expression) -> tuple[Expression, ...]:
    """The two operands, with any gather first, if `rows` is their product in their own dtype."""
    is_product = isinstance(rows, Apply) and rows.name == "mul"
    factors = (
        rows.operands if is_product and all(x.dtype == rows.dtype for x in rows.operands) else ()
    )
    return tuple(sorted(factors, key=lambda x: not isinstance(x, Gather)))


def _by_kernel(
    target: Tensor, start: Tensor | None, groups: Index, reducer: Reducer, rows: Expression
) -> bool:
    """Whether a kernel has served: for rows in memory, a gather, or a gather times a weight."""
    table, take, weight = rows.values, None, None
    match _factors(rows):
        case [Gather() as gathered, factor] if math.prod(rows.shape[: rows.dim]) == 1:
            narrow = (factor.operands or (factor,))[0] if isinstance(factor, Broadcast) else factor
            if narrow.width <= WIDEST_STORED or narrow.values is not None:
                table, take, weight = gathered.source, gathered.index, narrow.stored()
    if isinstance(rows, Gather):
        table, take = rows.source, rows.index
    elif table is None and rows.width <= WIDEST_STORED:
        table = rows.stored()
    if table is not None:
        kernels.reduce(target, start, rows.dim, groups, reducer, table, take, weight)
    return table is not None


def _sorted(groups: Index, size: int) -> SortedIndex:
    with FRAMEWORK.threads():
        return groups if isinstance(groups, SortedIndex) else sort_index(groups, size)


def _by_evaluator(
    target: Tensor, start: Tensor | None, groups: Index, reducer: Reducer, rows: Expression
) -> None:
    dtype, shape = precision_of(rows.dtype), tuple(target.shape)
    is_direct = (
        target.dtype == dtype and target.is_contiguous() and math.prod(shape[: rows.dim]) == 1
    )
    if not is_direct:
        table = kernels.copy(as_table(target if start is None else start, rows.dim).to(dtype))
    else:
        table = as_table(target if start is None else target.copy_(start), rows.dim)
    program = Program(dtype, range(rows.count), _sorted(groups, shape[rows.dim]))
    program.run(program.value(rows), table, reducer)
    if not is_direct:
        target.copy_(from_table(table, shape, rows.dim))


def scatter_into(
    target: Tensor, start: Tensor | None, groups: Index, reducer: Reducer, rows: Expression
) -> None:
    """By sum, max or min. The target starts from `start`, or with none from its own values."""
    shape, inner = tuple(target.shape), unaliased(rows)
    if reducer is SUM and (groups_key(groups) in inner.sums or _has_product(inner)):
        sums = from_table(sum_by_group(inner, groups, shape[rows.dim]), shape, rows.dim)
        torch.add(target if start is None else start, sums, out=target)
        return
    leading = math.prod(rows.shape[: rows.dim]), math.prod(inner.shape[: inner.dim])
    if inner is not rows and target.is_contiguous() and leading[0] == leading[1]:
        shape = replaced(inner.shape, inner.dim, shape[rows.dim])
        target, start, rows = (
            target.view(shape),
            start if start is None else start.reshape(shape),
            inner,
        )
    if not _by_kernel(target, start, groups, reducer, rows):
        _by_evaluator(target, start, groups, reducer, rows)


def groups_key(groups: Index) -> object:
    """Only a sort is known again by its identity."""
    return groups if isinstance(groups, SortedIndex) else None


def _has_product(rows: Expression) -> bool:
    """Whether a sum should come before a matrix product that is a term or a part of these rows."""
    return any(
        isinstance(x, Linear) and x.operands and x.dtype is x.precision and is_finite(x.matrix)
        for x in rows.nodes(_terms_or_parts)
    )


def _terms_or_parts(rows: Expression) -> Iterable[Expression]:
    is_sum = isinstance(rows, Apply) and rows.name in ("add", "sub")
    operands = rows.operands if is_sum or isinstance(rows, Concat) else ()
    return map(unaliased, operands) if all(x.dtype == rows.dtype for x in operands) else ()


def _from_sums(rows: Expression, operands: tuple[Expression, ...], sums: list[Tensor]) -> Tensor:
    """The sums by group of a product, `cat`, sum or difference, from those of its operands."""
    if isinstance(rows, Linear):
        return sums[0] @ rows.matrix
    if isinstance(rows, Concat):
        parts = [
            from_table(table, replaced(part.shape, part.dim, len(table)), part.dim)
            for part, table in zip(operands, sums, strict=True)
        ]
        return as_table(torch.cat(parts, rows.axis), rows.dim)
    is_sum = isinstance(rows, Apply) and rows.name == "add"
    return sums[0] + sums[1] if is_sum else sums[0] - sums[1]


def sum_by_group(rows: Expression, groups: Index, size: int) -> Tensor:
    """As a 2-D tensor, which must not be written to."""
    found: dict[Expression, Tensor] = {}  # so that a term that is used twice is summed once
    return _sum_once(rows, groups, size, found)


def _sum_once(
    rows: Expression, groups: Index, size: int, found: dict[Expression, Tensor]
) -> Tensor:
    rows, key = unaliased(rows), groups_key(groups)
    if rows in found:
        return found[rows]
    if key in rows.sums:
        return rows.sums[key]
    operands, repeated = rows.operands, _repeated_row(rows)
    if repeated is not None and is_finite(repeated):
        sums = counts_of(groups, size).to(rows.dtype)[:, None] * repeated
    elif operands and _has_product(rows):
        key = None  # its terms keep theirs
        sums = _from_sums(rows, operands, [_sum_once(x, groups, size, found) for x in operands])
    else:
        target = kernels.empty(replaced(rows.shape, rows.dim, size), rows.dtype)
        scatter_into(target, target.new_zeros(()).expand(target.shape), groups, SUM, rows)
        sums = as_table(target, rows.dim)
    if key is not None:
        rows.sums[key] = sums
    found[rows] = sums
    return sums


def _repeated_row(rows: Expression) -> Tensor | None:
    """As 2-D, if all the rows are the same one, as those of a bias are."""
    values = rows.values
    return (
        None
        if values is None or values.stride(rows.dim)
        else as_table(values.narrow(rows.dim, 0, 1), rows.dim)
    )


def _total(rows: Expression) -> Tensor:
    """The sum of all the rows, as a vector in the dtype that they are computed in."""
    rows, dtype = unaliased(rows), precision_of(rows.dtype)
    if rows.dtype is dtype:
        for sums in list(rows.sums.values()):
            return sums.sum(0)
        if isinstance(rows, Gather) and is_finite(table := as_table(rows.source, rows.dim)):
            return (counts_of(rows.index, len(table)).to(dtype)[:, None] * table).sum(0)
    blocks = np.append(np.arange(0, rows.count, _BLOCK), rows.count)
    sums = torch.zeros(len(blocks) - 1, rows.width, dtype=dtype, device="cpu")
    program = Program(dtype, range(rows.count), offsets=blocks)
    program.run(program.value(rows), sums, SUM)
    return sums.sum(0)


def sum_over(rows: Expression, dims: list[int]) -> Expression | Tensor:
    """As `sum` with `keepdim`. It is an expression if it still has the rows."""
    shape: Shape = tuple(1 if dim in dims else size for dim, size in enumerate(rows.shape))
    if rows.dim in dims:
        total = _total(rows).view(replaced(rows.shape, rows.dim, 1))
        return total.sum(dims, keepdim=True).to(rows.dtype)
    if isinstance(rows, Gather):
        return rows.of(rows.source.sum(dims, keepdim=True))
    match _factors(rows):
        case [Gather() as left, Gather() as right] if math.prod(shape[: rows.dim]) == 1:
            operands = left.source, left.index, right.source, right.index
            return Dense(
                kernels.row_dot(*operands, rows.dim, shape[rows.dim :]).view(shape), rows.dim
            )
    # Stored, a narrow sum spares each later use the wide rows under it.
    result = Sum(shape, rows)
    if result.width <= WIDEST_STORED or rows.dtype is not result.precision:
        result.stored()
    return result

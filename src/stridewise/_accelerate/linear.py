"""Products of deferred rows with a matrix, moved off the edges wherever that is less work.

A product goes through a gather, a `cat`, a sum or a difference, to be done on the nodes. What is
left stays deferred, so that a sum by group can still come before it (see reductions.py).
"""

import torch
from torch import Tensor

from .._native import reuse
from .expression import (
    WIDEST_MULTIPLIED,
    Apply,
    Concat,
    Dense,
    Expression,
    Gather,
    Linear,
    Slice,
    as_table,
    precision_of,
    tiles,
    unaliased,
)
from .reductions import TOTAL, is_finite, sum_by_group

# Writing rows out and reading them again costs about as much as this many simple ops do.
MOST_RECOMPUTED = 12

# Each term of a sum takes a product of its own on the nodes, so a longer sum stays on the edges.
_MOST_TERMS = 8

_OPERATORS = {"add": torch.add, "sub": torch.sub}


def _parts(rows: Expression) -> tuple[Expression, ...]:
    """Of a `cat` that puts whole rows end to end."""
    if isinstance(rows, Concat) and all(
        size == 1 for d, size in enumerate(rows.shape[: rows.axis]) if d != rows.dim
    ):
        return rows.operands
    return ()


def _terms(rows: Expression) -> tuple[str, tuple[Expression, ...]]:
    """Of a sum or difference of gathers, which may be nested.

    Narrow ones are left alone: they cost little, and are often positions, whose differences would
    be lost to rounding if each were multiplied first.
    """
    if not isinstance(rows, Apply) or rows.width <= WIDEST_MULTIPLIED:
        return "", ()
    waiting: list[Expression] = [rows]
    for _ in range(2 * _MOST_TERMS - 1):  # the gathers, and the sums that join them
        term = unaliased(waiting.pop())
        is_sum = isinstance(term, Apply) and term.name in _OPERATORS and term.operands
        if term.dtype != rows.dtype or not (is_sum or isinstance(term, Gather)):
            break
        waiting += term.operands
        if not waiting:
            return rows.name, tuple(map(unaliased, rows.operands))
    return "", ()


def _combined(name: str, left: Expression, right: Expression) -> Expression | None:
    """A sum or difference as one gather or one product, if the two have an index or a source in
    common."""
    operator = _OPERATORS[name]
    if isinstance(left, Gather) and isinstance(right, Gather):
        is_alike = left.index is right.index and left.source.shape == right.source.shape
        return left.of(operator(left.source, right.source)) if is_alike else None
    sources = left.operands
    if (
        isinstance(left, Linear)
        and isinstance(right, Linear)
        and sources
        and sources == right.operands
    ):
        return Linear(sources[0], operator(left.matrix, right.matrix))
    return None


def simplified(rows: Expression) -> Expression:
    """With a sum, a difference or a negation taken into the products that it is made of."""
    if not isinstance(rows, Apply) or not (operands := rows.operands):
        return rows
    if rows.name in _OPERATORS:
        return _combined(rows.name, *operands) or rows
    inner = operands[0]
    is_negation = rows.name == "scale" and rows.scalar == -1 and inner.dtype == rows.dtype
    if is_negation and isinstance(inner, Linear) and (sources := inner.operands):
        return Linear(sources[0], -inner.matrix)
    return rows


def _add_terms(rows: Expression, matrix: Tensor, found: list[Expression]) -> None:
    """Add the terms of `rows @ matrix` to those that have been found."""
    rows = unaliased(rows)
    name, terms = _terms(rows)
    if parts := _parts(rows):
        for part, block in zip(parts, matrix.split([x.width for x in parts]), strict=True):
            _add_terms(part, block, found)
    elif terms:
        _add_terms(terms[0], matrix, found)
        _add_terms(terms[1], matrix if name == "add" else -matrix, found)
    elif isinstance(rows, Gather):
        product = Gather(as_table(rows.source, rows.dim) @ matrix, 0, rows.index)
        for place, term in enumerate(found):
            if (both := _combined("add", term, product)) is not None:
                found[place] = both
                return
        found.append(product)
    else:
        found.append(Linear(rows, matrix))


def product(
    rows: Expression, matrix: Tensor, bias: Tensor | None = None
) -> tuple[Expression, Tensor | None]:
    """`rows @ matrix + bias`, and the bias again if it is still to be added. The matrix must be a
    copy of our own."""
    if rows.dtype is not precision_of(rows.dtype):  # half precision would round each term
        return Linear(rows, matrix), bias
    terms: list[Expression] = []
    _add_terms(rows, matrix, terms)
    result, *others = sorted(terms, key=lambda term: not isinstance(term, Gather))
    if bias is not None and isinstance(result, Gather):
        result.source += bias
        bias = None
    for term in others:
        result = Apply("add", rows.dtype, result, term)
    return result, bias


def sliced(rows: Expression, axis: int, start: int, length: int) -> Expression:
    """Some columns, computed without the others where that is possible."""
    if length == rows.shape[axis]:
        return rows
    if isinstance(rows, Gather):
        return rows.of(rows.source.narrow(axis, start, length))
    operands, inner = rows.operands, unaliased(rows)
    if isinstance(inner, Linear) and (sources := inner.operands) and rows.shape[axis] == rows.width:
        narrower = Linear(sources[0], inner.matrix[:, start : start + length])
        return narrower.reshaped(Slice(rows, axis, start, length).shape, rows.dim)
    if isinstance(rows, Apply) and operands:
        parts = (sliced(x, axis, start, length) for x in operands)
        if rows.name in _OPERATORS and any(isinstance(unaliased(x), Linear) for x in operands):
            return Apply(rows.name, rows.dtype, *parts)
    return Slice(rows, axis, start, length)


def outer_sum(left: Expression, right: Expression) -> Tensor:
    """`left.T @ right`, the sum of each row's outer product, as in the gradient of a weight."""
    left, right = unaliased(left), unaliased(right)
    dtype = precision_of(left.dtype)
    if left.dtype is dtype:
        for moved, other in ((right, left), (left, right)):
            if (result := _on_nodes(other, moved)) is not None:
                return result if moved is right else result.t()
    total, sums = (torch.zeros(n, left.width, dtype=dtype, device="cpu") for n in (right.width, 1))
    for rows in tiles(left, right):
        tile = left.tile(rows).to(dtype)
        total.addmm_(right.tile(rows).t().to(dtype), tile)
        if left.values is None:  # the gradient of the bias comes next
            sums += tile.sum(0)
    if left.values is None:
        left.sums[TOTAL] = sums
    return total.t().to(left.dtype)


def _for_several_passes(rows: Expression) -> Expression:
    """Costly rows are written out for as long as the result is held, unless they are very large."""
    nbytes = rows.count * rows.width * rows.dtype.itemsize
    if rows.cost() <= MOST_RECOMPUTED or nbytes > reuse.LIMIT // 4:
        return rows
    written = Dense(rows.evaluate(), rows.dim)
    written.sums = rows.sums
    return written


def _on_nodes(left: Expression, right: Expression) -> Tensor | None:
    name, terms = _terms(right)
    if parts := _parts(right):
        left = _for_several_passes(left)
        return torch.cat([outer_sum(left, part) for part in parts], 1)
    if terms:
        return _OPERATORS[name](*(outer_sum(left, term) for term in terms))
    # A node with no edges meets a sum of 0, which would make NaN of an infinity in its row.
    if isinstance(right, Gather) and is_finite(table := as_table(right.source, right.dim)):
        return sum_by_group(left, right.index, len(table)).t() @ table
    return None

"""A variance whose deviations are weighted, as by `np.cov(aweights=)`:

    sum(w * (x - mean) ** 2) / (sum(w) - correction * sum(w ** 2) / sum(w))

It is written once, in sums, gathers and the arrays' own arithmetic. So it runs on every backend,
and the frameworks differentiate it themselves. It makes a few arrays with a row for each entry.
"""

import math
from typing import Any

import numpy as np

from .._backends.sorted_index import SortedIndex
from .._dispatch import run
from .._errors import UnsupportedError
from .._frameworks import FRAMEWORKS, NUMPY, Framework
from .._frameworks.framework import Operands
from .._primitives.aggregate import AGGREGATE, Aggregate
from .._primitives.copy import COPY
from .._primitives.gather import GATHER
from .._primitives.primitive import Plan, Spec, check_out
from .._rules.dtypes import FLOAT64, INT64, differences
from .._rules.index_rule import BY_ROW
from .._rules.literals import LITERALS
from .._rules.reducers import COUNT, FIRST, STD
from .._rules.shapes import lying_along


def weighted_variance(op: Aggregate, operands: Operands, out: Any) -> Any:
    src, groups, take, weight, fill, mask = operands
    framework = next(
        (FRAMEWORKS[type(x)] for x in operands if FRAMEWORKS[type(x)].lazy), FRAMEWORKS[type(src)]
    )
    src_dtype = FLOAT64 if isinstance(src, LITERALS) else _spec(src).dtype
    src, weight, fill = (
        op.fitted(name, x, src_dtype) if isinstance(x, LITERALS) else x
        for name, x in [("src", src), ("weight", weight), ("fill", fill)]
    )
    plan = op.plan(*map(_spec, (src, groups, take, weight, fill, mask)))  # for its checks
    if out is not None:
        check_out(_spec(out), plan.results[0])
    # Counting first checks the indices and the labels, under the names that the user knows.
    given: Operands = src, groups, take, weight
    terms = (x.detach() if FRAMEWORKS[type(x)].has_autograd else x for x in given)
    counts = run(
        op.along(op.dim, reducer=COUNT, dtype=op.term_dtype(plan.operands["src"].dtype)),
        (*terms, None, mask),
    )
    arithmetic = framework if framework.has_autograd or framework.lazy else NUMPY
    values = [_adopted(arithmetic, x, src) for x in (src, weight, fill, mask, counts)]
    with np.errstate(all="ignore"):
        result = _variance(plan, arithmetic, groups, take, values)
    if out is None and arithmetic is framework:
        return result
    return run(COPY, (result,), framework.allocator(plan.results[0])()[0] if out is None else out)


def _adopted(framework: Framework, array: Any, like: Any) -> Any:
    if array is None:
        return None
    owner = FRAMEWORKS[type(array)]
    if owner is not framework and owner.tracked((array,)):
        raise UnsupportedError(
            f"an operand needs a gradient, which a {framework.name} result would drop; detach it"
        )
    return framework.adopt(
        array if owner is framework and owner is not NUMPY else owner.borrow(array), like
    )


def _spec(array: Any) -> Any:
    if array is None:
        return None
    framework = FRAMEWORKS[type(array)]
    if not (framework.has_autograd or framework.lazy or isinstance(array, SortedIndex)):
        array = framework.borrow(array)
    # A length that Dask does not know yet is checked when the chunks meet.
    shape = tuple(1 if framework.lazy and math.isnan(n) else n for n in array.shape)
    return Spec(shape, framework.dtype_of(array))


def _variance(plan: Plan, xp: Framework, groups: Any, take: Any, values: list[Any]) -> Any:
    src, weight, fill, mask, counts = values
    op, shape = plan.primitive, plan.results[0].shape
    dim, wide = op.dim, xp.widest_float(src)
    by_group = AGGREGATE.along(dim, size=op.size, ignored_group=op.ignored_group)

    def gathered(table: Any, index: Any, ignored: int | None) -> Any:
        """An ignored entry gets 0."""
        if index is None:
            return table
        zero = () if ignored is None else (0,)

        def gather(table: Any, index: Any) -> Any:
            return run(GATHER.along(dim, rule=BY_ROW.ignoring(ignored)), (table, index, *zero))

        if xp.lazy and math.isnan(index.shape[0]):
            from .._backends.dask.unknown_sizes import gathered_by_chunk

            return gathered_by_chunk(gather, table, index, dim)
        return gather(table, index)

    def per_entry(table: Any) -> Any:
        return gathered(table, groups, op.ignored_group)

    def summed(values: Any) -> Any:
        return run(by_group, (values, groups, None, None, None, None))

    def takes_part(index: Any, size: int, ignored: int | None) -> Any:
        ones = xp.ones(lying_along(dim, len(shape), size), src)
        return gathered(ones, index, ignored) > 0

    rows, dtype = gathered(src, take, op.ignored_take), plan.operands["src"].dtype
    if dtype.kind in "iu" and dtype.itemsize == 8:  # a float cannot hold these exactly
        first = op.along(dim, reducer=FIRST, dtype=None)
        pivots = per_entry(run(first, (src, groups, take, None, 0, mask)))
        rows = differences(rows, pivots, lambda x: xp.astype(xp.astype(x, INT64), wide))
    rows = xp.astype(rows, wide)
    padding = len(shape) - dim - weight.ndim
    weight = xp.astype(weight, wide)[(*[None] * dim, ..., *[None] * padding)]

    # A term that takes no part gets a weight of 0, and spreads no NaN to the gradients.
    present = (rows == rows) & (weight == weight)
    used = takes_part(groups, op.size, op.ignored_group) & (
        present if op.skipna else present | ~present
    )
    if take is not None:
        used = used & takes_part(take, plan.shape("src")[dim], op.ignored_take)
    if mask is not None:
        used = used & ~gathered(mask, take, op.ignored_take)
    rows, weight = xp.where(used, rows, 0.0), xp.where(used, weight, 0.0)

    totals = summed(weight)
    divisors = xp.where(totals == 0, 1.0, totals)
    for _ in range(2):  # the second time takes away what the first mean lost to rounding
        rows = rows - per_entry(summed(weight * rows) / divisors)
    freedom = totals - op.correction * summed(weight * weight) / divisors
    # With one weight that is not 0, rounding may leave a trace of what should cancel.
    is_defined = (freedom > 0) & (summed(xp.astype(weight != 0, wide)) > min(op.correction, 1))
    result = summed(weight * rows * rows) / xp.where(is_defined, freedom, 1.0)
    if op.reducer is STD:  # the root's derivative at 0 is infinite
        result = xp.where(result == 0, 0.0, xp.where(result == 0, 1.0, result) ** 0.5)
    result = xp.astype(xp.where(is_defined, result, math.nan), plan.results[0].dtype)
    if fill is None:
        return result
    return xp.where(counts > 0, result, xp.astype(fill, plan.results[0].dtype))

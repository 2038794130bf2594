"""Means that the native reduction would get wrong, since it sums in the target's own precision.

A slot is crowded if it has more than `MOST_UNCROWDED` entries. Its single-precision sum may then
have lost much to rounding, so it is summed again in double precision. Other slots keep their bits.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _native as native
from ..._native import reuse
from ..._primitives.gather import GATHER
from ..._primitives.primitive import Plan
from ..._primitives.scatter import Scatter
from ..._primitives.statistics import as_statistics
from ..._rules.dtypes import INT32, INT64, Array, DType, widened
from ..._rules.index_rule import BY_ROW, NOWHERE
from ..._rules.reducers import MEAN, MOST_UNCROWDED, Reducer
from ..._rules.shapes import replaced
from ..sorted_index import SortedIndex, unsorted
from .results import Compute, Kernel

_COUNT, _MEAN = (native.module.statistics[name] for name in ("count", "mean"))


def may_overflow(reducer: Reducer, dtype: DType) -> bool:
    return reducer is MEAN and dtype.kind in "iu" and dtype.itemsize == 8


def may_round_badly(reducer: Reducer, dtype: DType, entries: int) -> bool:
    single = widened(dtype) in (np.float32, np.complex64)
    return single and reducer is MEAN and entries > MOST_UNCROWDED


def _counts(index: Array, dim: int, size: int, ignored: int | None) -> Array:
    """The entries in each slot. Lines that share their index are counted once."""
    if index.ndim == 1:
        dim = 0
    shared = (d != dim and step == 0 for d, step in enumerate(index.strides))
    index = index[tuple(slice(1 if is_shared else None) for is_shared in shared)]
    counts = reuse.empty(replaced(index.shape, dim, size), INT64)
    native.module.summarise([(_COUNT, counts)], dim, index, index, index, ignored=ignored)
    return counts


def crowded_means(
    plan: Plan, compute: Compute, arrays: Sequence[Any]
) -> tuple[Array, Array] | None:
    """An aggregate's crowded groups and their means, if it has any."""
    op, (src, groups, take, weight, fill) = as_statistics(plan).primitive, arrays
    if isinstance(groups, SortedIndex):
        crowded = groups.crowded
    else:
        crowded = np.flatnonzero(_counts(groups, 0, op.size, op.ignored_group) > MOST_UNCROWDED)
    if not len(crowded):
        return None
    places = np.full(op.size, NOWHERE, INT32)
    places[crowded] = np.arange(len(crowded))
    pick = GATHER.along(0, rule=BY_ROW.ignoring(op.ignored_group))
    nowhere = () if op.ignored_group is None else (np.array(NOWHERE, INT32),)
    among_crowded = compute(pick, places, unsorted(groups), *nowhere)
    # Padding in `take` may leave nothing of a group.
    fills = compute(
        GATHER.along(op.dim, rule=BY_ROW), np.broadcast_to(fill, plan.results[0].shape), crowded
    )
    again = op.along(op.dim, size=len(crowded), ignored_group=NOWHERE)
    return crowded, compute(again, src, among_crowded, take, weight, fills, None)


def with_accurate_means(plan: Plan, reduce: Callable[[Array, Sequence[Any]], bool]) -> Kernel:
    """A scatter's kernel, from one that says whether it met a crowded slot."""
    op: Scatter = plan.primitive
    dim, dtype, ignored = op.dim, plan.results[0].dtype, op.rule.ignored

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        input, index, source, _ = arrays
        entries = index.shape[dim if index.ndim > 1 else 0]
        if not may_overflow(MEAN, dtype):
            if not may_round_badly(MEAN, dtype, entries):
                reduce(result, arrays)
                return
            if input is not result:
                if not reduce(result, arrays):
                    return
            elif _counts(index, dim, result.shape[dim], ignored).max(initial=0) <= MOST_UNCROWDED:
                reduce(result, arrays)  # in place, there would be no second try
                return
        work = reuse.empty(result.shape, result.dtype)
        native.module.copy(work, input)
        source = np.broadcast_to(source, replaced(result.shape, dim, entries))
        start = input if op.include_self else None
        native.module.summarise(
            [(_MEAN, work)], dim, work, source, index, start=start, ignored=ignored
        )
        native.module.copy(result, work)

    return kernel

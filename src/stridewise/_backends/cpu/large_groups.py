"""Sums and means that the native reduction would get wrong, since it adds in the target's own
precision. Those of large groups are done again in double precision."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _native as native
from ..._errors import IndexRangeError
from ..._native import reuse
from ..._primitives.gather import GATHER
from ..._primitives.primitive import Plan
from ..._primitives.scatter import Scatter
from ..._rules.dtypes import INT32, INT64, Array, DType, widened
from ..._rules.index_rule import BY_ROW, NOWHERE
from ..._rules.reducers import MEAN, MOST_IN_SERIAL_MEAN, MOST_IN_SINGLE_PRECISION, Reducer
from ..._rules.shapes import replaced
from ..sorted_index import SortedIndex, unsorted
from .results import Compute, Kernel

_COUNT, _MEAN = (native.module.statistics[name] for name in ("count", "mean"))


def mean_may_overflow(reducer: Reducer, dtype: DType) -> bool:
    return reducer is MEAN and dtype.kind in "iu" and dtype.itemsize == 8


def mean_may_round_badly(reducer: Reducer, dtype: DType, entries: int) -> bool:
    single = widened(dtype) in (np.float32, np.complex64)
    return single and reducer is MEAN and entries > MOST_IN_SERIAL_MEAN


def _counts(index: Array, dim: int, size: int, ignored: int | None) -> Array:
    """The entries in each slot. Lines that share their index are counted once."""
    if index.ndim == 1:
        dim = 0
    shared = (d != dim and step == 0 for d, step in enumerate(index.strides))
    index = index[tuple(slice(1 if is_shared else None) for is_shared in shared)]
    counts = reuse.empty(replaced(index.shape, dim, size), INT64)
    native.module.summarise([(_COUNT, counts)], dim, index, index, like=index, ignored=ignored)
    return counts


def in_double_precision(
    plan: Plan, compute: Compute, src: Array, groups: Any, take: Any, weight: Any, fill: Array
) -> tuple[Array, Array] | None:
    """An aggregate's large groups and their results, if it has any."""
    op = plan.primitive
    if isinstance(groups, SortedIndex) and groups.size <= op.size:
        large, entries, places = groups.large_groups
    else:
        index = unsorted(groups)
        counts = _counts(index, 0, op.size, op.ignored_group)
        if counts.max(initial=0) <= MOST_IN_SINGLE_PRECISION:
            return None
        large = np.flatnonzero(counts > MOST_IN_SINGLE_PRECISION)
        numbers = np.full(op.size, NOWHERE, INT32)
        numbers[large] = np.arange(len(large))
        nowhere = () if op.ignored_group is None else (np.array(NOWHERE, INT32),)
        gather = GATHER.along(0, rule=BY_ROW.ignoring(op.ignored_group))
        places = compute(gather, numbers, index, *nowhere)
        entries = np.flatnonzero(places != NOWHERE)
        places = places[entries]
    if not len(large):
        return None
    # Padding in `take` may leave nothing of a group.
    fills = compute(
        GATHER.along(op.dim, rule=BY_ROW), np.broadcast_to(fill, plan.results[0].shape), large
    )
    ignored_take = None if take is None else op.ignored_take
    # These groups are so large that the call goes to the statistics kernel.
    again = op.along(op.dim, size=len(large), ignored_group=None, ignored_take=ignored_take)
    rows = entries if take is None else unsorted(take)[entries]
    weight = None if weight is None else weight[entries]
    try:
        return large, compute(again, src, places, rows, weight, fills, None)
    except IndexRangeError:  # the caller writes the message, in terms of the whole call
        raise IndexError from None


def with_accurate_means(plan: Plan, reduce: Callable[[Array, Sequence[Any]], bool]) -> Kernel:
    """A scatter's kernel that redoes a mean in wider sums where needed. `reduce` returns whether it
    met a large group."""
    op: Scatter = plan.primitive
    dim, dtype, ignored = op.dim, plan.results[0].dtype, op.rule.ignored

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        input, index, source, _ = arrays
        entries = index.shape[dim if index.ndim > 1 else 0]
        if not mean_may_overflow(MEAN, dtype):
            if not mean_may_round_badly(MEAN, dtype, entries):
                reduce(result, arrays)
                return
            if input is not result:
                if not reduce(result, arrays):
                    return
            elif (
                _counts(index, dim, result.shape[dim], ignored).max(initial=0)
                <= MOST_IN_SERIAL_MEAN
            ):
                reduce(result, arrays)  # in place, there would be no second try
                return
        work = reuse.empty(result.shape, result.dtype)
        native.module.copy(work, input)
        source = np.broadcast_to(source, replaced(result.shape, dim, entries))
        start = input if op.include_self else None
        native.module.summarise(
            [(_MEAN, work)],
            dim,
            index,
            source,
            like=work,
            start=start,
            ignored=ignored,
            most_serial=MOST_IN_SERIAL_MEAN,
        )
        native.module.copy(result, work)

    return kernel

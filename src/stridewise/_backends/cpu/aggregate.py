"""Chooses the kernel for an aggregate, and adds the checks for overflow and for empty groups.

The native reduction accumulates in the result itself, and is used where it is accurate and faster.
The statistics kernel keeps a *record* of running values for each group, which may be wider.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _native as native
from ..._native.threads import get_num_threads
from ..._primitives.aggregate import Aggregate, is_scatter, may_overflow, may_round_badly
from ..._primitives.entries import lined_up_weight
from ..._primitives.primitive import Plan
from ..._primitives.scatter import SCATTER
from ..._rules.dtypes import FLOAT64, Array, is_number, is_plain_zero, native_dtype
from ..._rules.index_rule import BY_ROW
from ..._rules.reducers import (
    COUNT,
    MAX,
    MEAN,
    MIN,
    MOST_IN_SINGLE_PRECISION,
    SUM,
    TOTAL,
    Reducer,
    as_floats,
    overflowed,
)
from ..._rules.shapes import distinct, replaced
from ..sorted_index import SortedIndex, SortOptions, unsorted
from . import large_groups
from .reductions import in_native_order, reducer_code
from .results import Compute, Kernel, written_last
from .statistics import fill_for, statistics

# On one column, the statistics kernel keeps only this many threads busy. The reduction can use them
# all, unless its result is so small that it stays in one core's cache.
_MOST_OWNERS, _SMALL_RESULT = 4, 512 << 10
# With fewer entries than this, the reduction wins by its lower cost per call.
_FEWEST_FOR_RECORDS = 4096
# From this many entries, and this many a group, the statistics kernel sums on several threads.
_FEWEST_SHARED, _SHARED_ENTRIES_A_GROUP = 1 << 18, 64


def aggregate(plan: Plan, compute: Compute, into_target: bool = False) -> Kernel:
    op: Aggregate = plan.primitive
    by_records = statistics(plan, compute)
    if _needs_records(plan):
        kernel = by_records
    elif not _gains_from_records(plan):
        kernel = _by_reduction(plan, compute)
    elif plan.results[0].nbytes <= _SMALL_RESULT:
        kernel = by_records
    else:
        kernel = _by_thread_count(by_records, _by_reduction(plan, compute))
    is_direct = not _needs_records(plan) and not _gains_from_records(plan)

    for place, (reducer, spec) in enumerate(zip(op.reducers, plan.results, strict=False)):
        if may_overflow(plan, reducer):
            kernel, is_direct = _checked(kernel, place, _refuse_overflow, plan, compute), False
        if "fill" not in plan.operands and reducer.empty_value(spec.dtype) is None:
            kernel, is_direct = _checked(kernel, place, _refuse_empty, plan, compute), False
    needs_copy = into_target or not plan.results[0].dtype.isnative
    return written_last(kernel) if needs_copy and not is_direct else kernel


def _needs_records(plan: Plan) -> bool:
    """Whether only the statistics kernel can compute this call correctly."""
    op, dtype, (count,) = plan.primitive, plan.results[0].dtype, plan.shape("groups")
    if not is_scatter(plan) or op.reducer is TOTAL:
        return True
    if not dtype.isnative and not op.return_arg:  # the statistics kernel swaps bytes as it reads
        return True
    if may_round_badly(plan, op.reducer):
        # For one column, finding the large groups would cost as much as the sum itself.
        return count > MOST_IN_SINGLE_PRECISION * op.size or _is_one_unsorted_column(plan)
    # Products of 32-bit integers take 64 bits.
    is_wide = dtype.itemsize == 8 or (dtype.itemsize == 4 and "weight" in plan.operands)
    return op.reducer is MEAN and dtype.kind in "iu" and is_wide


def _is_one_unsorted_column(plan: Plan) -> bool:
    """Whether each group's result is one element, and the groups do not come sorted."""
    width = math.prod(replaced(plan.results[0].shape, plan.primitive.dim, 1))
    return width == 1 and not plan.operands["groups"].presorted


def _gains_from_records(plan: Plan) -> bool:
    """Whether the statistics kernel is faster: it counts as it goes, so it needs no second pass to
    find the empty groups, and its threads can share the entries of a few groups."""
    op, (count,) = plan.primitive, plan.shape("groups")
    if op.reducer is SUM:
        is_shared = count >= max(_FEWEST_SHARED, _SHARED_ENTRIES_A_GROUP * op.size)
        is_small = plan.results[0].nbytes <= _SMALL_RESULT
        is_real = plan.results[0].dtype.kind in "iuf"
        return is_shared and is_small and is_real and _is_one_unsorted_column(plan)
    is_long = count > max(2 * op.size, _FEWEST_FOR_RECORDS)
    return (
        op.reducer in (MEAN, MAX, MIN)
        and not op.return_arg
        and is_long
        and _is_one_unsorted_column(plan)
    )


def _by_thread_count(by_records: Kernel, by_reduction: Kernel) -> Kernel:
    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        (by_records if get_num_threads() <= _MOST_OWNERS else by_reduction)(result, arrays)

    return kernel


def _can_use_sort(op: Aggregate, groups: Any, take: Any) -> bool:
    """Whether `groups` comes with a sort that fits `op` and leaves out every ignored entry."""
    if not isinstance(groups, SortedIndex) or groups.size > op.size:
        return False
    if take is None or op.ignored_take is None:
        return True
    return isinstance(take, SortedIndex) and groups.leaves_out_all_that(take)


def _sort_options(plan: Plan, groups: Any, take: Any, weight: Any) -> SortOptions:
    op: Aggregate = plan.primitive
    if not _can_use_sort(op, groups, take):
        return {}
    rows, sorted_take = plan.shape("src")[op.dim], isinstance(take, SortedIndex)
    if take is not None and groups.left_out.size and not (sorted_take and take.size <= rows):
        # The kernel never reads `take` for the entries that the sort left out, so check those here.
        native.module.check_index(unsorted(take)[groups.left_out], rows, ignored=op.ignored_take)
    options: SortOptions = groups.kernel_options(take, weight)
    if extra := op.size - groups.size:
        options["offsets"] = np.pad(groups.offsets, (0, extra), "edge")
    return options


def _changes_nothing(fill: Array, reducer: Reducer) -> bool:
    """Whether `fill` is the identity of a sum or max, so that the reduction can start from it."""
    if reducer is SUM:
        return is_plain_zero(fill)
    return reducer is MAX and fill.size == 1 and fill.item() == -np.inf


def _by_reduction(plan: Plan, compute: Compute) -> Kernel:
    op, (shape, dtype, _) = plan.primitive, plan.results[0]
    code, own_fill = reducer_code(op.reducer, dtype), fill_for(op.reducer, native_dtype(dtype))
    weight_shape = lined_up_weight(plan) if "weight" in plan.operands else ()
    has_large_groups = may_round_badly(plan, op.reducer)

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        src, groups, take, weight, fill = arrays[:5]
        fill = own_fill if fill is None else fill
        # `out` must not be left half written, so the step that needs more memory runs first.
        accurate = None
        if has_large_groups:
            accurate = large_groups.in_double_precision(
                plan, compute, src, groups, take, weight, fill
            )
        arg = arrays[-1] if op.return_arg else None
        if arg is not None:
            native.module.copy(arg, np.broadcast_to(np.array(-1, arg.dtype), shape))
        native.module.reduce(
            result,
            op.dim,
            unsorted(groups),
            src,
            reducer=code,
            include_self=_changes_nothing(fill, op.reducer),  # then no empty group need be found
            start=fill[(None,) * (len(shape) - fill.ndim)],
            weight=None if weight is None else weight.reshape(weight_shape),
            ignored=op.ignored_group,
            ignored_take=None if take is None else op.ignored_take,
            take=unsorted(take),
            arg=arg,
            **_sort_options(plan, groups, take, weight),
        )
        if accurate is not None:
            compute(SCATTER.along(op.dim, rule=BY_ROW), result, *accurate, None, out=result)

    return in_native_order(plan, kernel)


def _checked(kernel: Kernel, place: int, check: Any, plan: Plan, compute: Compute) -> Kernel:
    """Wrap `kernel` to run `check` on the result of the reducer at `place`."""
    op: Aggregate = plan.primitive
    alone = op.along(op.dim, reducer=op.reducers[place], others=(), return_arg=False, strict=False)

    def checked(first: Array, arrays: Sequence[Any]) -> None:
        kernel(first, arrays)
        check(alone, compute, [first, *arrays[6:]][place], *arrays[:4], arrays[5])

    return checked


def _refuse_empty(
    op: Aggregate, compute: Compute, result: Array, src: Array, *operands: Any
) -> None:
    """Raise if a group is empty. To spare a count, first look for the fill value in the result."""
    if is_number(result.dtype) and not (result == fill_for(op.reducer, result.dtype)).any():
        return
    groups, take, weight, mask = operands
    count = op.along(op.dim, reducer=COUNT)
    if not compute(count, src, groups, take, weight, None, mask).all():
        raise op.reducer.no_empty_value(result.dtype)


def _largest(array: Array | None) -> int:
    """The largest magnitude."""
    if array is None or not array.size:
        return 1
    numbers = distinct(array)
    numbers = numbers.astype(np.int64) if numbers.dtype.kind == "m" else numbers
    return max(int(numbers.max()), -int(numbers.min()))


def _refuse_overflow(
    op: Aggregate, compute: Compute, result: Array, src: Array, *operands: Any
) -> None:
    groups, take, weight, mask = operands
    if op.reducer is SUM and _largest(src) * _largest(weight) * groups.shape[0] < 2**63:
        return
    in_floats, nan = op.along(op.dim, dtype=FLOAT64), np.array(np.nan)
    src = as_floats(src) if src.dtype.kind == "m" else src
    if overflowed(result, compute(in_floats, src, groups, take, weight, nan, mask)).any():
        raise op.reducer.overflow(result.dtype)

"""The kernel of a plain aggregate: the native reduction, wherever that is right and quickest."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _native as native
from ..._native.threads import get_num_threads
from ..._primitives.aggregate import Aggregate
from ..._primitives.entries import lined_up_weight
from ..._primitives.primitive import Plan
from ..._primitives.scatter import SCATTER
from ..._primitives.statistics import as_statistics
from ..._rules.dtypes import INT64, Array, is_plain_zero
from ..._rules.index_rule import BY_ROW
from ..._rules.reducers import MAX, MEAN, MIN, MOST_UNCROWDED, SUM, TOTAL, Reducer
from ..._rules.shapes import replaced
from ..sorted_index import SortedIndex, unsorted
from . import crowds
from .reductions import in_native_order, reducer_code
from .results import Compute, Kernel, written_last
from .statistics import statistics

# Records of single elements keep only so many threads busy. The reduction can use them all, unless
# its result is so small that it stays in one core's cache.
_MOST_OWNERS, _SMALL_RESULT = 4, 512 << 10


def _can_use_sort(op: Aggregate, groups: Any, take: Any) -> bool:
    """A sort serves only if it has left out every ignored entry."""
    if not isinstance(groups, SortedIndex) or groups.size > op.size:
        return False
    if take is None or op.ignored_take is None:
        return True
    return isinstance(take, SortedIndex) and groups.leaves_out_all_that(take)


def _sort_options(plan: Plan, groups: Any, take: Any, weight: Any) -> dict[str, Array | None]:
    op: Aggregate = plan.primitive
    if not _can_use_sort(op, groups, take):
        return {}
    rows, sorted_take = plan.shape("src")[op.dim], isinstance(take, SortedIndex)
    if take is not None and groups.left_out.size and not (sorted_take and take.size <= rows):
        # The kernel will not meet the takes of the entries that were left out.
        native.module.check_index(unsorted(take)[groups.left_out], rows, False, op.ignored_take)
    options: dict[str, Array | None] = groups.kernel_options(take, weight)
    if extra := op.size - groups.size:
        options["offsets"] = np.pad(groups.offsets, (0, extra), "edge")
    return options


def _changes_nothing(fill: Array, reducer: Reducer) -> bool:
    """Whether a reduction that starts from `fill` gives what one that starts afresh does."""
    if reducer is SUM:
        return is_plain_zero(fill)
    return reducer is MAX and fill.size == 1 and fill.item() == -np.inf


def _needs_records(plan: Plan) -> bool:
    """Whether only the kernel for statistics, whose running values may be wider, will do."""
    op, dtype, (count,) = plan.primitive, plan.results[0].dtype, plan.shape("groups")
    # Products of 32-bit integers take 64 bits.
    is_wide = dtype.kind in "iu" and dtype.itemsize == 4 and "weight" in plan.operands
    surely_crowded = count > MOST_UNCROWDED * op.size
    return bool(
        op.reducer is TOTAL
        or not (dtype.isnative or op.return_arg)  # it converts as it reads
        or (op.warns and op.reducer.may_mislead(dtype))
        or crowds.may_overflow(op.reducer, INT64 if is_wide else dtype)
        or (surely_crowded and crowds.may_round_badly(op.reducer, dtype, count))
    )


def _gains_from_records(plan: Plan) -> bool:
    """A count beside each running value spares single elements a pass to find the empty groups."""
    op, (count,) = plan.primitive, plan.shape("groups")
    return bool(
        op.reducer in (MEAN, MAX, MIN)
        and not op.return_arg
        and not plan.operands["groups"].presorted
        and math.prod(replaced(plan.results[0].shape, op.dim, 1)) == 1
        and count > max(2 * op.size, MOST_UNCROWDED)
    )


def aggregate(plan: Plan, compute: Compute, into_target: bool = False) -> Kernel:
    if _needs_records(plan):
        return _by_records(plan, compute, into_target)
    plain = _by_reduction(plan, compute, into_target)
    if not _gains_from_records(plan):
        return plain
    by_records = _by_records(plan, compute, into_target)
    if plan.results[0].nbytes <= _SMALL_RESULT:
        return by_records

    def by_thread_count(result: Array, arrays: Sequence[Any]) -> None:
        (by_records if get_num_threads() <= _MOST_OWNERS else plain)(result, arrays)

    return by_thread_count


def _by_records(plan: Plan, compute: Compute, into_target: bool) -> Kernel:
    with_mask = statistics(as_statistics(plan), compute)

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        with_mask(result, [*arrays[:5], None, *arrays[5:]])

    return written_last(kernel) if into_target or not plan.results[0].dtype.isnative else kernel


def _by_reduction(plan: Plan, compute: Compute, into_target: bool) -> Kernel:
    op, (shape, dtype, _) = plan.primitive, plan.results[0]
    code = reducer_code(op.reducer, dtype)
    weight_shape = lined_up_weight(plan) if "weight" in plan.operands else ()
    leading = (None,) * (len(shape) - len(plan.shape("fill")))
    may_round_badly = crowds.may_round_badly(op.reducer, dtype, *plan.shape("groups"))

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        src, groups, take, weight, fill = arrays[:5]
        arg = arrays[-1] if op.return_arg else None
        if arg is not None:
            native.module.copy(arg, np.broadcast_to(np.array(-1, arg.dtype), shape))
        sort_options = _sort_options(plan, groups, take, weight)
        # Nothing may fail once the user's array is written, so then the crowds cannot wait.
        crowds_first = may_round_badly and into_target
        means = crowds.crowded_means(plan, compute, arrays) if crowds_first else None
        met_crowd = native.module.reduce(
            code,
            op.dim,
            _changes_nothing(fill, op.reducer),  # then empty groups need not be told apart
            result,
            src,
            unsorted(groups),
            fill[leading],
            None if weight is None else weight.reshape(weight_shape),
            op.ignored_group,
            None if take is None else op.ignored_take,
            unsorted(take),
            arg=arg,
            **sort_options,
        )
        if may_round_badly and met_crowd and not crowds_first:
            means = crowds.crowded_means(plan, compute, arrays)
        if means is not None:
            compute(SCATTER.along(op.dim, rule=BY_ROW), result, *means, None, out=result)

    return in_native_order(plan, kernel)

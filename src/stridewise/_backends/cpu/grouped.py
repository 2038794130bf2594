"""The kernel of a plain aggregate: the native reduction, wherever that is right and quickest."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _native as native
from ..._primitives.aggregate import Aggregate
from ..._primitives.entries import lined_up_weight
from ..._primitives.primitive import Plan
from ..._primitives.scatter import SCATTER
from ..._primitives.statistics import as_statistics
from ..._rules.dtypes import Array, is_plain_zero
from ..._rules.index_rule import BY_ROW
from ..._rules.reducers import MAX, MEAN, MIN, MOST_UNCROWDED, SUM, TOTAL, Reducer
from ..._rules.shapes import replaced
from ..sorted_index import SortedIndex, unsorted
from . import crowds
from .reductions import in_native_order, reducer_code
from .results import Compute, Kernel, written_last
from .statistics import statistics


def _can_use_sort(op: Aggregate, groups: Any, take: Any) -> bool:
    """A sort serves only if it has left out every ignored entry."""
    if not isinstance(groups, SortedIndex) or groups.size > op.size:
        return False
    if take is None or op.ignored_take is None:
        return True
    return isinstance(take, SortedIndex) and groups.leaves_out_all_that(take)


def _sorted_parts(plan: Plan, groups: Any, take: Any, weight: Any) -> tuple[Array | None, ...]:
    """The offsets and the order, and the take and the weight in that order, as far as sorted
    indices have them."""
    op: Aggregate = plan.primitive
    if not _can_use_sort(op, groups, take):
        return None, None, None, None
    rows, sorted_take = plan.shape("src")[op.dim], isinstance(take, SortedIndex)
    if take is not None and groups.left_out.size and not (sorted_take and take.size <= rows):
        # The kernel will not meet the takes of the entries that were left out.
        native.module.check_index(unsorted(take)[groups.left_out], rows, False, op.ignored_take)
    extra = op.size - groups.size
    offsets = np.pad(groups.offsets, (0, extra), "edge") if extra else groups.offsets
    order = None if groups.in_order else groups.order
    if not sorted_take:
        return offsets, order, None, None
    # With the weight sorted too, the kernel need not read the order at all.
    one_an_entry = weight is not None and weight.size == len(weight) and weight.flags.c_contiguous
    sorted_weight = groups.reorder_weight(weight.reshape(-1)) if one_an_entry else None
    return offsets, order, groups.reorder(take), sorted_weight


def _changes_nothing(fill: Array, reducer: Reducer) -> bool:
    """Whether a reduction that starts from `fill` gives what one that starts afresh does."""
    if reducer is SUM:
        return is_plain_zero(fill)
    return reducer is MAX and fill.size == 1 and fill.item() == -np.inf


def _needs_records(plan: Plan) -> bool:
    """Whether the kernel for statistics, whose running values may be wider, should do it all."""
    op, (shape, dtype, _) = plan.primitive, plan.results[0]
    (count,) = plan.shape("groups")
    if op.reducer is TOTAL or not (dtype.isnative or op.return_arg):  # it converts as it reads
        return True
    if (op.warns and op.reducer.may_mislead(dtype)) or crowds.may_overflow(op.reducer, dtype):
        return True
    if (
        op.reducer is MEAN
        and dtype.kind in "iu"
        and dtype.itemsize == 4
        and "weight" in plan.operands
    ):
        return True  # its products take 64 bits
    if crowds.may_round_badly(op.reducer, dtype, count) and count > MOST_UNCROWDED * op.size:
        return True  # some group is surely crowded
    # A count beside each running value spares single elements a pass to find the empty groups.
    single = math.prod(replaced(shape, op.dim, 1)) == 1 and not plan.operands["groups"].presorted
    return (
        single
        and op.reducer in (MEAN, MAX, MIN)
        and not op.return_arg
        and count > max(op.size, MOST_UNCROWDED)
    )


def aggregate(plan: Plan, compute: Compute, into_target: bool = False) -> Kernel:
    op, (shape, dtype, _) = plan.primitive, plan.results[0]
    if _needs_records(plan):
        with_mask = statistics(as_statistics(plan), compute)

        def by_records(result: Array, arrays: Sequence[Any]) -> None:
            with_mask(result, [*arrays[:5], None, *arrays[5:]])

        return written_last(by_records) if into_target or not dtype.isnative else by_records
    code = reducer_code(op.reducer, dtype)
    weight_shape = lined_up_weight(plan) if "weight" in plan.operands else ()
    leading = (None,) * (len(shape) - len(plan.shape("fill")))
    may_round_badly = crowds.may_round_badly(op.reducer, dtype, *plan.shape("groups"))

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        src, groups, take, weight, fill = arrays[:5]
        arg = arrays[-1] if op.return_arg else None
        if arg is not None:
            native.module.copy(arg, np.broadcast_to(np.array(-1, arg.dtype), shape))
        offsets, order, sorted_take, sorted_weight = _sorted_parts(plan, groups, take, weight)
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
            offsets,
            order,
            sorted_take,
            arg,
            sorted_weight,
        )
        if may_round_badly and met_crowd and not crowds_first:
            means = crowds.crowded_means(plan, compute, arrays)
        if means is not None:
            compute(SCATTER.along(op.dim, rule=BY_ROW), result, *means, None, out=result)

    return in_native_order(plan, kernel)

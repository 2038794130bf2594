"""The kernels that compute: scatter and aggregate, which are one native reduction, and row_dot."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _native as native
from ..._native import reuse
from ..._primitives.aggregate import Aggregate
from ..._primitives.entries import lined_up_weight
from ..._primitives.gather import GATHER
from ..._primitives.primitive import Plan
from ..._primitives.scatter import Scatter
from ..._rules.dtypes import Array, DType, native_dtype, native_order
from ..._rules.index_rule import BY_ROW, NOWHERE
from ..._rules.reducers import ASSIGN, MAX, SUM, Reducer
from ..._rules.shapes import Shape, corner, replaced
from ..sorted_index import SortedIndex, unsorted
from .results import Compute, Kernel


def reducer_code(reducer: Reducer, dtype: DType) -> int:
    code: int = native.module.reducers[(dtype.kind == "b" and reducer.on_bools) or reducer.name]
    return code


def _in_native_order(plan: Plan, kernel: Kernel) -> Kernel:
    """Arithmetic needs native byte order, so a swapped result is written last, from a copy."""

    def converting(result: Array, arrays: Sequence[Any]) -> None:
        dtype = native_dtype(result.dtype)
        work = result if dtype == result.dtype else reuse.empty(result.shape, dtype)
        converted = [native_order(x) if isinstance(x, np.ndarray) else x for x in arrays]
        kernel(work, converted)
        if work is not result:
            result[...] = work

    swapped = any(spec.dtype != native_dtype(spec.dtype) for spec in plan.operands.values())
    return converting if swapped else kernel


def scatter(plan: Plan, compute: Compute) -> Kernel:
    op: Scatter = plan.primitive
    dim, include_self, dtype = op.dim, op.include_self, plan.results[0].dtype
    code, ignored = reducer_code(op.reducer, dtype), op.rule.ignored
    table, index_shape = plan.shape("input") or (1,), plan.shape("index")
    entries = op.rule.entries_shape(table, dim, index_shape)
    # By element, a smaller index reaches only the leading corner of the input.
    reach = (0,) if 0 in index_shape else replaced(entries, dim, table[dim])

    def usual(result: Array, arrays: Sequence[Any]) -> None:
        input, index, source, alpha = arrays
        start = None if input is result else input
        native.module.reduce(code, dim, include_self, result, source, index, start, alpha, ignored)

    def any_shapes(result: Array, arrays: Sequence[Any]) -> None:
        input, index, source, alpha = arrays
        in_place = input is result
        result, input, index = np.atleast_1d(result, input, unsorted(index))
        if index.size:
            reached = result[corner(reach)]
            start = reached if in_place else input[corner(reach)]
            used = source[corner(entries)] if source.ndim else source
            usual(reached, (start, index, used, alpha))
        if not in_place:  # this comes last, since the reduction may still run out of memory
            _copy_outside(reach, result, input)

    fits = reach == plan.shape("input") and plan.shape("source") in (entries, ())
    plain_index = index_shape and not plan.operands["index"].presorted
    kernel = usual if fits and plain_index and 0 not in index_shape else any_shapes
    if dtype != native_dtype(dtype) and 0 < math.prod(index_shape) < table[dim]:
        return _on_named_slices(plan, compute, _in_native_order(plan, kernel))
    return _in_native_order(plan, kernel)


def named_slots(index: Array, ignored: int | None) -> tuple[Array, Array]:
    """The distinct values that are not ignored, and each entry's place among them or NOWHERE."""
    used = np.full(index.shape, True) if ignored is None else index != ignored
    places = np.full(index.shape, NOWHERE)
    slots, places[used] = np.unique(index[used], return_inverse=True)
    return slots, places


def _on_named_slices(plan: Plan, compute: Compute, whole: Kernel) -> Kernel:
    """In place, a table of the other byte order has only the slices that are named converted."""
    op: Scatter = plan.primitive
    select = GATHER.along(op.dim, rule=BY_ROW)
    on_places = op.along(op.dim, rule=op.rule.ignoring(NOWHERE))

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        input, index, source, alpha = arrays
        if input is not result:
            return whole(result, arrays)
        slots, places = named_slots(unsorted(index), op.rule.ignored)
        named = native_order(compute(select, input, slots))
        reduced = compute(on_places, named, places, source, alpha)
        swapped = reduced.astype(input.dtype)
        native.module.reduce(
            reducer_code(ASSIGN, input.dtype), op.dim, True, input, swapped, slots, None, None
        )

    return kernel


def _copy_outside(reach: Shape, result: Array, input: Array) -> None:
    for dim, size in enumerate(reach):
        if size < result.shape[dim]:
            rest = (*corner(reach[:dim]), slice(size, None))
            native.module.copy(result[rest], input[rest])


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
    if fill.size != 1:
        return False
    if reducer is SUM:
        return not any(fill.tobytes())  # -0.0 would differ
    return reducer is MAX and fill.item() == -np.inf


def aggregate(plan: Plan) -> Kernel:
    op, (shape, dtype, _) = plan.primitive, plan.results[0]
    code = reducer_code(op.reducer, dtype)
    weight_shape = lined_up_weight(plan) if "weight" in plan.operands else ()
    leading = (None,) * (len(shape) - len(plan.shape("fill")))

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        src, groups, take, weight, fill = arrays[:5]
        arg = arrays[-1] if op.return_arg else None
        if arg is not None:
            native.module.copy(arg, np.broadcast_to(np.array(-1, arg.dtype), shape))
        offsets, order, sorted_take, sorted_weight = _sorted_parts(plan, groups, take, weight)
        native.module.reduce(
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

    return _in_native_order(plan, kernel)


def row_dot(plan: Plan) -> Kernel:
    op = plan.primitive

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        left, lefts, right, rights = arrays
        if left.size == 0 or right.size == 0:
            result[...] = 0
            return
        padded = result.reshape(op.padded_shape(left.ndim))
        native.module.row_dot(
            padded,
            op.dim,
            left,
            unsorted(lefts),
            right,
            unsorted(rights),
            op.ignored_left,
            op.ignored_right,
        )

    return kernel

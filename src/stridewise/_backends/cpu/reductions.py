"""The kernels that compute: scatter, which is the native reduction, and row_dot."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _native as native
from ..._native import reuse
from ..._primitives.gather import GATHER
from ..._primitives.primitive import Plan
from ..._primitives.scatter import Scatter
from ..._rules.dtypes import Array, DType, native_dtype, native_order
from ..._rules.index_rule import BY_ROW, NOWHERE
from ..._rules.reducers import ASSIGN, Reducer
from ..._rules.shapes import Shape, corner, replaced
from ..sorted_index import unsorted
from . import large_groups
from .results import Compute, Kernel

# Per entry, finding the slots that the index names costs as much as processing this many slots.
_SLOTS_PER_SORTED_ENTRY = 8


def reducer_code(reducer: Reducer, dtype: DType) -> int:
    return native.module.reducers[reducer.kernel_name(dtype)]


def in_native_order(plan: Plan, kernel: Kernel) -> Kernel:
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

    def reduce(result: Array, arrays: Sequence[Any]) -> bool:
        input, index, source, alpha = arrays
        start = None if input is result else input
        return native.module.reduce(
            result,
            dim,
            index,
            source,
            reducer=code,
            include_self=include_self,
            start=start,
            weight=alpha,
            ignored=ignored,
        )

    usual = large_groups.with_accurate_means(plan, reduce) if op.reducer.averages else reduce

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
    if _is_sparse_and_needs_copy(op, dtype, math.prod(index_shape), table[dim]):
        return _on_named_slices(plan, compute, in_native_order(plan, kernel))
    return in_native_order(plan, kernel)


def _is_sparse_and_needs_copy(op: Scatter, dtype: DType, entries: int, slots: int) -> bool:
    if dtype != native_dtype(dtype):
        return 0 < entries < slots
    wider = large_groups.mean_may_overflow(op.reducer, dtype) or large_groups.mean_may_round_badly(
        op.reducer, dtype, entries
    )
    return wider and 0 < entries < slots // _SLOTS_PER_SORTED_ENTRY


def named_slots(index: Array, ignored: int | None) -> tuple[Array, Array]:
    """The distinct values that are not ignored, and each entry's place among them or NOWHERE."""
    used = np.full(index.shape, True) if ignored is None else index != ignored
    places = np.full(index.shape, NOWHERE)
    slots, places[used] = np.unique(index[used], return_inverse=True)
    return slots, places


def _on_named_slices(plan: Plan, compute: Compute, whole: Kernel) -> Kernel:
    """In place, only the slices that are named are copied, to be converted or to get wider sums."""
    op: Scatter = plan.primitive
    select = GATHER.along(op.dim, rule=BY_ROW)
    on_places = op.along(op.dim, rule=op.rule.ignoring(NOWHERE))

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        input, index, source, alpha = arrays
        if input is not result:
            whole(result, arrays)
            return
        slots, places = named_slots(unsorted(index), op.rule.ignored)
        named = native_order(compute(select, input, slots))
        reduced = compute(on_places, named, places, source, alpha)
        stored = reduced.astype(input.dtype, copy=False)
        native.module.reduce(
            input, op.dim, slots, stored, reducer=reducer_code(ASSIGN, input.dtype)
        )

    return kernel


def _copy_outside(reach: Shape, result: Array, input: Array) -> None:
    for dim, size in enumerate(reach):
        if size < result.shape[dim]:
            rest = (*corner(reach[:dim]), slice(size, None))
            native.module.copy(result[rest], input[rest])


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
            left_ignored=op.ignored_left,
            right_ignored=op.ignored_right,
        )

    return kernel

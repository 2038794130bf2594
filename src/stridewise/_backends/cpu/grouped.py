"""The kernels for quantiles, distinct values, top k and running sums by group."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _native as native
from ..._native import reuse
from ..._primitives.cumsum import GroupCumsum
from ..._primitives.entries import left_out_needs_fill
from ..._primitives.grouped import OnGroups
from ..._primitives.primitive import Plan
from ..._primitives.quantile import GroupQuantile
from ..._primitives.topk import GroupTopk
from ..._rules.dtypes import (
    FLOAT64,
    INT64,
    Array,
    DType,
    is_float,
    missing_value,
    native_order,
    widened,
)
from ..._rules.index_rule import NOWHERE
from ..._rules.shapes import Shape, replaced
from ..sorted_index import SortedIndex, sorted_order, unsorted
from .encoding import encode_array
from .results import Kernel

# Up to this k, one pass that keeps each group's best values beats sorting the entries.
_MOST_STREAMED = 16


class Grouped(NamedTuple):
    """What these kernels read: `GroupedValues` in csrc/groups/by_group.h."""

    values: Array
    mask: Array | None
    is_time: bool
    skipna: bool
    groups: Array
    ignored: int | None
    offsets: Array | None = None
    order: Array | None = None


def _three_dims(shape: Shape, dim: int) -> Shape:
    return math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])


def _as_numbers(array: Array) -> Array:
    return array.view(INT64) if array.dtype.kind in "mM" else array


def _grouped(op: OnGroups, src: Array, groups: Any, mask: Array | None, sorts: bool) -> Grouped:
    shape = _three_dims(src.shape, op.dim)
    values = _as_numbers(native_order(src)).reshape(shape)
    mask = None if mask is None else np.broadcast_to(mask, src.shape).reshape(shape)
    grouped = Grouped(values, mask, src.dtype.kind in "mM", op.skipna, unsorted(groups), op.ignored)
    if not sorts:
        return grouped
    if isinstance(groups, SortedIndex) and groups.size == op.size:
        return grouped._replace(offsets=groups.offsets, order=groups.order)
    offsets, order = sorted_order(grouped.groups, op.size, op.ignored)
    return grouped._replace(offsets=offsets, order=order)


def _scalar_fill(fill: Array | None, dtype: DType) -> Array:
    """Where there is neither a fill nor a NaN, the caller raises if the value is used."""
    fill = missing_value(dtype) if fill is None else fill
    return np.zeros((), dtype) if fill is None else fill.astype(dtype)


def quantile(plan: Plan) -> Kernel:
    op: GroupQuantile = plan.primitive
    shape, dtype, _ = plan.results[0]

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        src, groups, fill, mask, *for_gradient = arrays
        arg, shares = for_gradient or (None, None)
        wide = result if widened(dtype) == dtype else np.empty(shape, widened(dtype))
        counts = None if fill is None else reuse.empty(op.fill_shape(shape), INT64)
        grouped = _grouped(op, src, groups, mask, sorts=True)
        native.module.quantiles(
            _as_numbers(wide), grouped, op.qs, counts=counts, arg=arg, shares=shares
        )
        if wide is not result:
            result[...] = wide
        if counts is not None:
            np.copyto(result, fill, "unsafe", counts == 0)

    return kernel


def nunique(plan: Plan) -> Kernel:
    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        src, groups, _, mask = arrays
        if src.dtype.kind in "SU":
            src = encode_array(src.reshape(-1)).codes.reshape(src.shape)
        native.module.count_distinct(result, _grouped(plan.primitive, src, groups, mask, True))

    return kernel


def topk(plan: Plan) -> Kernel:
    op: GroupTopk = plan.primitive
    dtype, (outer, count, inner) = plan.results[0].dtype, _three_dims(plan.shape("src"), op.dim)
    streams = outer * inner == 1 and op.k <= _MOST_STREAMED and op.size * op.k <= count
    places = replaced(plan.shape("src"), op.dim, op.size * op.k)
    needs_fill = "fill" not in plan.operands and missing_value(dtype) is None

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        src, groups, fill, mask, entries = arrays
        if not result.size:
            native.module.check_index(unsorted(groups), op.size, ignored=op.ignored)
            return
        grouped = _grouped(op, src, groups, mask, sorts=not streams)
        by_place = entries.reshape(outer, op.size, op.k, inner)
        native.module.top_entries(by_place, grouped, largest=op.largest)
        if needs_fill and entries.min() < 0:
            raise op.no_fill(dtype)
        native.module.gather(
            result.reshape(places),
            native_order(src),
            op.dim,
            entries.reshape(places),
            ignored=NOWHERE,
            fill=_scalar_fill(fill, dtype),
        )

    return kernel


def first_totals(op: GroupCumsum, src: Shape, dtype: DType) -> Array:
    """Each group's sum before any entry, for a result of this dtype."""
    shape = _three_dims(replaced(src, op.dim, op.size), op.dim)
    return np.zeros(shape, FLOAT64 if is_float(dtype) else INT64 if dtype.kind == "m" else dtype)


def add_up(op: GroupCumsum, result: Array, totals: Array, arrays: Sequence[Any]) -> None:
    """Write the running sums, which go on from `totals` and update them."""
    src, groups, fill, mask = arrays
    grouped = _grouped(op, src, groups, mask, sorts=False)
    sums = _as_numbers(result).reshape(grouped.values.shape)
    if op.backwards:
        sums, mask = sums[:, ::-1], None if grouped.mask is None else grouped.mask[:, ::-1]
        grouped = grouped._replace(
            values=grouped.values[:, ::-1], mask=mask, groups=grouped.groups[::-1]
        )
    left_out, overflowed = native.module.cumulative_sums(
        sums, grouped, totals=totals, fill=_as_numbers(_scalar_fill(fill, result.dtype))
    )
    if overflowed:
        raise op.overflow(result.dtype)
    if left_out and fill is None and missing_value(result.dtype) is None:
        raise left_out_needs_fill(result.dtype)


def cumsum(plan: Plan) -> Kernel:
    op, (shape, dtype, _) = plan.primitive, plan.results[0]
    return lambda result, arrays: add_up(op, result, first_totals(op, shape, dtype), arrays)

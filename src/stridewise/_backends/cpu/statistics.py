"""The kernel for statistics: one native pass that keeps a record of running values a group."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _native as native
from ..._native import reuse
from ..._primitives.entries import lined_up_weight
from ..._primitives.gather import GATHER
from ..._primitives.primitive import Plan
from ..._primitives.statistics import Statistics
from ..._rules.dtypes import (
    INT64,
    Array,
    DType,
    is_number,
    is_plain_zero,
    native_dtype,
    native_order,
    widened,
)
from ..._rules.index_rule import BY_ROW, NOWHERE
from ..._rules.reducers import Reducer, Slope, warn_of_narrow
from ..._rules.shapes import lying_along, replaced
from ..sorted_index import unsorted
from .results import Compute, Kernel

_NAT = np.iinfo(np.int64).min
# The native statistics that write to every group, empty or not.
_NEED_NO_FILL = ("count", "arg_max", "arg_min")

# A native statistic's name, and the array for it.
Outputs = list[tuple[str, Array]]


def _as_numbers(array: Array) -> Array:
    """The same bytes, as the kernel reads them: it knows neither times nor byte orders."""
    if array.dtype.kind in "mM":
        return array.view(INT64)
    return array if array.dtype.isnative else array.view(native_dtype(array.dtype))


def _fill(result: Array, fill: Array) -> None:
    with np.errstate(all="ignore"):
        converted = fill.astype(result.dtype, copy=False)
    native.module.copy(result, np.broadcast_to(converted, result.shape))


class _Call(NamedTuple):
    op: Statistics
    dtype: DType  # of the terms
    src: Array
    groups: Array
    take: Array | None
    weight: Array | None
    fill: Array
    mask: Array | None

    @property
    def holes(self) -> str:
        if not self.op.skipna or self.dtype.kind in "biu":
            return "none"
        return "nat" if self.dtype.kind in "mM" else "nan" if is_number(self.dtype) else "none"

    def summarise(self, outputs: Outputs) -> bool:
        """Returns whether a narrow sum wrapped."""
        return bool(outputs) and native.module.summarise(
            [(native.module.statistics[name], _as_numbers(x)) for name, x in outputs],
            self.op.dim,
            like=_as_numbers(np.empty(0, self.dtype)),
            source=_as_numbers(self.src),
            source_is_swapped=not self.src.dtype.isnative,
            index=self.groups,
            take=self.take,
            weight=self.weight,
            mask=self.mask,
            ignored=self.op.ignored_group,
            ignored_take=self.op.ignored_take,
            holes=native.module.holes[self.holes],
            correction=self.op.correction,
            fills_with_zero=is_plain_zero(self.fill),
        )


def statistics(plan: Plan, compute: Compute) -> Kernel:
    """Its result must be packed and in native byte order, and is spoiled if it fails."""
    op: Statistics = plan.primitive
    dtype = op.term_dtype(plan.operands["src"].dtype)
    weight_shape = lined_up_weight(plan) if "weight" in plan.operands else ()
    # The kernel cannot read these floats, such as longdouble and float8, to find their NaNs.
    masks_nan = (
        op.skipna and dtype.kind in "fcV" and dtype.type is not np.void and not is_number(dtype)
    )
    may_warn = op.warns and any(reducer.may_mislead(dtype) for reducer in op.reducers)

    def kernel(first: Array, arrays: Sequence[Any]) -> None:
        src, groups, take, weight, fill, mask, *others = map(unsorted, arrays)
        weight = None if weight is None else native_order(weight).reshape(weight_shape)
        if masks_nan:
            mask = np.isnan(src) if mask is None else np.isnan(src) | mask
        arg = others.pop() if op.return_arg else None
        call = _Call(op, dtype, src, groups, take, weight, fill, mask)
        wrapped = _write_results(
            call, compute, list(zip(op.reducers, [first, *others], strict=True)), arg
        )
        if may_warn and (wrapped or dtype.kind == "b"):
            warn_of_narrow(dtype)

    return kernel


def _write_results(
    call: _Call, compute: Compute, results: list[tuple[Reducer, Array]], arg: Array | None
) -> bool:
    """Returns whether a narrow sum wrapped."""
    ends = [(by.name, x) for by, x in results if by.slope is Slope.END]
    outputs = [(by.kernel_name(call.dtype), x) for by, x in results if by.slope is not Slope.END]
    if arg is not None and not ends:
        outputs.append((f"arg_{call.op.reducer.name}", arg))
    for name, result in outputs:
        if name not in _NEED_NO_FILL and not is_plain_zero(call.fill):
            _fill(result, call.fill)
    # NumPy's sum, mean or max of times is NaT if any is, which only the minimum shows by itself.
    timed = [x for _, x in outputs if x.dtype.kind in "mM" and not call.op.skipna]
    if timed:
        outputs.append(("min", least := np.zeros(timed[0].shape, INT64)))
    entries = _entries_at_ends(call, ends, outputs)

    wrapped = call.summarise(outputs)

    for (_, result), (_, entry) in zip(ends, entries, strict=True):
        _take_terms(call, compute, result, entry)
        if arg is not None:
            arg[...] = entry
    for result in timed:
        _as_numbers(result)[least == _NAT] = _NAT
    if timed and arg is not None:
        call.summarise([("arg_min", earliest := np.empty_like(arg))])
        np.copyto(arg, earliest, where=least == _NAT)
    return wrapped


def _entries_at_ends(call: _Call, ends: Outputs, outputs: Outputs) -> Outputs:
    """Arrays for the first and last entries' numbers: either filled now, or added to `outputs`."""
    src, dim = call.src, call.op.dim
    if call.holes != "none" or call.mask is not None or src.size <= src.shape[dim]:
        entries = [(name, reuse.empty(result.shape, INT64)) for name, result in ends]
        outputs += entries
        return entries
    # Without holes, one column's serve for all.
    entries = [
        (name, reuse.empty(lying_along(dim, src.ndim, call.op.size), INT64)) for name, _ in ends
    ]
    column = src[replaced((slice(1),) * src.ndim, dim, slice(None))]
    call._replace(src=column, weight=None).summarise(entries)
    return entries


def _take_terms(call: _Call, compute: Compute, result: Array, entries: Array) -> None:
    """Each element of the result is the term of its entry, or `fill` where that is NOWHERE."""
    dim, src, take, weight, fill = call.op.dim, call.src, call.take, call.weight, call.fill

    def picked(table: Array, rows: Array, otherwise: Array, out: Array | None = None) -> Any:
        if rows.size == rows.shape[dim]:
            pick, rows = GATHER.along(dim, rule=BY_ROW.ignoring(NOWHERE)), rows.reshape(-1)
        else:
            pick = GATHER.along(dim, rule=GATHER.rule.ignoring(NOWHERE))
        return compute(pick, table, rows, otherwise, out=out)

    rows = entries
    if take is not None:
        pick = GATHER.along(0, rule=BY_ROW.ignoring(NOWHERE))
        rows = compute(pick, take, entries.reshape(-1), np.array(NOWHERE, take.dtype))
        rows = rows.reshape(entries.shape)
    if weight is None and not fill.ndim and fill.dtype == src.dtype == result.dtype:
        picked(src, rows, fill, result)
        return
    with np.errstate(all="ignore"):
        terms = picked(src, rows, np.zeros((), src.dtype)).astype(result.dtype, copy=False)
        if weight is not None:
            by_entry = np.broadcast_to(weight, replaced(src.shape, dim, weight.shape[dim]))
            factors = picked(by_entry, entries, np.zeros((), weight.dtype)).astype(result.dtype)
            terms = factors.astype(widened(terms.dtype)) * terms
        _fill(result, fill)
        np.copyto(result, terms, "unsafe", entries != NOWHERE)

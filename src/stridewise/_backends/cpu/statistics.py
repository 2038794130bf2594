"""The kernel for statistics: one native pass that keeps a record of running values a group."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _native as native
from ..._native import reuse
from ..._primitives.aggregate import Aggregate, may_round_badly
from ..._primitives.entries import lined_up_weight
from ..._primitives.gather import GATHER
from ..._primitives.primitive import Plan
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
from ..._rules.reducers import COUNT, SUM, TOTAL, Reducer, Vjp
from ..._rules.shapes import lying_along, replaced
from ..sorted_index import unsorted
from .results import Compute, Kernel

_NAT = np.iinfo(np.int64).min

# A native statistic's name, and the array for it.
Outputs = list[tuple[str, Array]]


def _as_numbers(array: Array) -> Array:
    """The same bytes, as the kernel reads them: it knows neither times nor byte orders."""
    if array.dtype.kind in "mM":
        return array.view(INT64)
    return array if array.dtype.isnative else array.view(native_dtype(array.dtype))


def fill_for(reducer: Reducer, dtype: DType) -> Array:
    """An empty group's value, if the call gives none. If the reducer has none either, the call must
    raise, and this is some rare value that shows where a group may be empty."""
    value = reducer.empty_value(dtype)
    if value is not None:
        return value
    is_integer = dtype.kind in "iu"
    return np.array(np.iinfo(dtype).max // 3, dtype) if is_integer else np.zeros((), dtype)


def _fill(result: Array, fill: Array) -> None:
    with np.errstate(all="ignore"):
        converted = fill.astype(result.dtype, copy=False)
    native.module.copy(result, np.broadcast_to(converted, result.shape))


class _Call(NamedTuple):
    op: Aggregate
    dtype: DType  # of the terms
    src: Array
    groups: Array
    take: Array | None
    weight: Array | None
    fills_with_zero: bool
    mask: Array | None

    @property
    def missing(self) -> str:
        if not self.op.skipna or self.dtype.kind in "biu":
            return "none"
        return "nat" if self.dtype.kind in "mM" else "nan" if is_number(self.dtype) else "none"

    def summarise(self, outputs: Outputs) -> None:
        if not outputs:
            return
        native.module.summarise(
            [(native.module.statistics[name], _as_numbers(x)) for name, x in outputs],
            self.op.dim,
            self.groups,
            _as_numbers(self.src),
            like=_as_numbers(np.empty(0, self.dtype)),
            source_is_swapped=not self.src.dtype.isnative,
            take=self.take,
            weight=self.weight,
            mask=self.mask,
            ignored=self.op.ignored_group,
            ignored_take=self.op.ignored_take,
            missing=native.module.missing[self.missing],
            correction=self.op.correction,
            fills_with_zero=self.fills_with_zero,
        )


def statistics(plan: Plan, compute: Compute) -> Kernel:
    """The result must be contiguous and in native byte order. A failure spoils it."""
    op: Aggregate = plan.primitive
    dtype = _term_dtype(plan)
    weight_shape = lined_up_weight(plan) if "weight" in plan.operands else ()
    # The kernel cannot read these floats, such as longdouble and float8, to find their NaNs.
    masks_nan = (
        op.skipna and dtype.kind in "fcV" and dtype.type is not np.void and not is_number(dtype)
    )
    own_fills = [
        fill_for(reducer, native_dtype(spec.dtype))
        for reducer, spec in zip(op.reducers, plan.results, strict=False)
    ]
    reducers = [TOTAL if x is SUM and may_round_badly(plan, x) else x for x in op.reducers]

    def kernel(first: Array, arrays: Sequence[Any]) -> None:
        src, groups, take, weight, fill, mask, *others = map(unsorted, arrays)
        weight = None if weight is None else native_order(weight).reshape(weight_shape)
        if masks_nan:
            mask = np.isnan(src) if mask is None else np.isnan(src) | mask
        arg = others.pop() if op.return_arg else None
        fills = own_fills if fill is None else [fill] * len(reducers)
        zeros = all(
            is_plain_zero(x) for by, x in zip(reducers, fills, strict=True) if by is not COUNT
        )
        call = _Call(op, dtype, src, groups, take, weight, zeros, mask)
        _write_results(
            call, compute, list(zip(reducers, [first, *others], fills, strict=True)), arg
        )

    return kernel


def _term_dtype(plan: Plan) -> DType:
    """The variance of 64-bit integers is found from their differences, which a float could lose."""
    op, src = plan.primitive, native_dtype(plan.operands["src"].dtype)
    is_exact = src.kind in "iu" and src.itemsize == 8 and "weight" not in plan.operands
    dtype: DType = op.term_dtype(src)
    are_floats = dtype.kind == "f" and all(
        x.gives_floats or x.dtype is not None for x in op.reducers
    )
    return src if is_exact and are_floats else dtype


def _write_results(
    call: _Call, compute: Compute, results: list[tuple[Reducer, Array, Array]], arg: Array | None
) -> None:
    """`results` has each reducer, the array for it, and its fill."""
    ends = [(by.name, x) for by, x, _ in results if by.vjp is Vjp.END]
    end_fills = [fill for by, _, fill in results if by.vjp is Vjp.END]
    outputs: Outputs = []
    for reducer, result, fill in results:
        if reducer.vjp is not Vjp.END:
            outputs.append((reducer.kernel_name(call.dtype), result))
            if reducer is not COUNT and not call.fills_with_zero:
                _fill(result, fill)
    if arg is not None and not ends:
        outputs.append((f"arg_{call.op.reducer.name}", arg))
    # NumPy's sum, mean or max of times is NaT if any is, which only the minimum shows by itself.
    timed = [x for _, x in outputs if x.dtype.kind in "mM" and not call.op.skipna]
    if timed:
        outputs.append(("min", least := np.zeros(timed[0].shape, INT64)))
    entries = _entries_at_ends(call, ends, outputs)

    call.summarise(outputs)

    for (_, result), (_, entry), fill in zip(ends, entries, end_fills, strict=True):
        _take_terms(call, compute, result, entry, fill)
        if arg is not None:
            arg[...] = entry
    for result in timed:
        _as_numbers(result)[least == _NAT] = _NAT
    if timed and arg is not None:
        call.summarise([("arg_min", earliest := np.empty_like(arg))])
        np.copyto(arg, earliest, where=least == _NAT)


def _entries_at_ends(call: _Call, ends: Outputs, outputs: Outputs) -> Outputs:
    """Arrays for the first and last entries' numbers: either filled now, or added to `outputs`."""
    src, dim = call.src, call.op.dim
    if call.missing != "none" or call.mask is not None or src.size <= src.shape[dim]:
        entries = [(name, reuse.empty(result.shape, INT64)) for name, result in ends]
        outputs += entries
        return entries
    # With nothing missing, every column has the same first and last entries.
    entries = [
        (name, reuse.empty(lying_along(dim, src.ndim, call.op.size), INT64)) for name, _ in ends
    ]
    column = src[replaced((slice(1),) * src.ndim, dim, slice(None))]
    call._replace(src=column, weight=None).summarise(entries)
    return entries


def _take_terms(call: _Call, compute: Compute, result: Array, entries: Array, fill: Array) -> None:
    """Each element of the result is the term of its entry, or `fill` where that is NOWHERE."""
    dim, src, take, weight = call.op.dim, call.src, call.take, call.weight

    def gathered(table: Array, rows: Array, otherwise: Array, out: Array | None = None) -> Any:
        if rows.size == rows.shape[dim]:
            gather, rows = GATHER.along(dim, rule=BY_ROW.ignoring(NOWHERE)), rows.reshape(-1)
        else:
            gather = GATHER.along(dim, rule=GATHER.rule.ignoring(NOWHERE))
        return compute(gather, table, rows, otherwise, out=out)

    rows = entries
    if take is not None:
        gather = GATHER.along(0, rule=BY_ROW.ignoring(NOWHERE))
        rows = compute(gather, take, entries.reshape(-1), np.array(NOWHERE, take.dtype))
        rows = rows.reshape(entries.shape)
    if weight is None and not fill.ndim and fill.dtype == src.dtype == result.dtype:
        gathered(src, rows, fill, result)
        return
    with np.errstate(all="ignore"):
        terms = gathered(src, rows, np.zeros((), src.dtype)).astype(result.dtype, copy=False)
        if weight is not None:
            by_entry = np.broadcast_to(weight, replaced(src.shape, dim, weight.shape[dim]))
            factors = gathered(by_entry, entries, np.zeros((), weight.dtype)).astype(result.dtype)
            terms = factors.astype(widened(terms.dtype)) * terms
        _fill(result, fill)
        np.copyto(result, terms, "unsafe", entries != NOWHERE)

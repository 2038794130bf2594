"""The statistics of groups, each from a few of torch's scatters."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..._errors import StridewiseError
from ..._hosts.torch import private
from ..._hosts.torch.autograd import widen
from ..._hosts.torch.tensors import torch_dtype
from ..._primitives.aggregate import Aggregate, is_scatter, may_overflow, may_round_badly
from ..._primitives.entries import lined_up_weight
from ..._primitives.primitive import Plan
from ..._rules.dtypes import differences
from ..._rules.index_rule import BY_ROW
from ..._rules.reducers import (
    COUNT,
    FIRST,
    MEAN,
    MOST_ESTIMATE_ERROR,
    PROD,
    STD,
    TOTAL,
    Reducer,
    Slope,
)
from ..._rules.shapes import replaced
from ..sorted_index import SortedIndex
from .by_group import in_double, skipped_entries
from .indices import expanded, picked, to_spare


def is_one_scatter(plan: Plan, groups: Any) -> bool:
    """Whether torch's own scatter gives an aggregate's result, with nothing to check after it."""
    reducer, dtype = plan.primitive.reducer, plan.results[0].dtype
    if not is_scatter(plan) or reducer is TOTAL or may_overflow(plan, reducer):
        return False
    if dtype.kind in "biu":
        return reducer is not MEAN and ("fill" in plan.operands or reducer.identity is not None)
    if isinstance(groups, SortedIndex) and not len(groups.large_groups[0]):
        return True
    return not may_round_badly(plan, reducer)


class _Slots:
    """Each term's slot. A table has a spare slot at its end, for the terms that take no part."""

    def __init__(
        self, plan: Plan, src: Tensor, groups: Tensor, take: Tensor | None, weight: Tensor | None
    ) -> None:
        op: Aggregate = plan.primitive
        self.plan, self.op, self.dim, self.count = plan, op, op.dim, groups.shape[0]
        self.dtype = torch_dtype(op.term_dtype(plan.operands["src"].dtype))
        if take is not None:
            src = picked(src, op.dim, take, BY_ROW.ignoring(op.ignored_take), src.new_zeros(()))
        self.rows = src
        self.weight = None if weight is None else weight.reshape(lined_up_weight(plan))
        self.skipped = skipped_entries((groups, op.ignored_group), (take, op.ignored_take))
        if self.skipped is not None:
            self.skipped = expanded(self.skipped, op.dim, src.shape)
        if op.skipna:
            holes = self.terms(self.dtype).isnan()
            self.skipped = holes if self.skipped is None else holes | self.skipped
        if self.skipped is None:
            self.index = expanded(groups + (groups == op.size), op.dim, src.shape)
        else:
            self.index = to_spare(expanded(groups, op.dim, src.shape), self.skipped, op.size)

    def used(self, values: Tensor) -> Tensor:
        """A hole may be NaN, which torch's own gradients would spread."""
        return values if self.skipped is None else values.where(~self.skipped, values.new_zeros(()))

    def terms(self, dtype: torch.dtype) -> Tensor:
        rows = widen(self.used(self.rows).to(dtype))
        if self.weight is None:
            return rows
        rows = rows if rows.is_floating_point() or rows.is_complex() else rows.long()
        return rows * self.used(self.weight).to(dtype)

    @cached_property
    def wide_dtype(self) -> torch.dtype:
        widest = torch.float32 if self.rows.device.type == "mps" else torch.float64
        return torch.promote_types(self.dtype, widest)

    def reduced(self, terms: Tensor, spelling: str = "sum", start: float = 0) -> Tensor:
        table = terms.new_full(replaced(tuple(self.index.shape), self.dim, self.op.size + 1), start)
        terms = terms.expand(self.index.shape)
        return table.scatter_reduce(self.dim, self.index, terms, spelling, include_self=False)

    def to_entries(self, table: Tensor) -> Tensor:
        return table.gather(self.dim, self.index)

    @cached_property
    def counts(self) -> Tensor:
        return self.reduced(self.index.new_ones(()))

    @cached_property
    def divisors(self) -> Tensor:
        return self.counts.clamp(min=1)

    def entries(self, spelling: str, among: Tensor | None = None) -> Tensor:
        """The least or greatest number among each slot's entries, or -1."""
        # Apple's GPUs have no minimum of int64.
        dtype = torch.int32 if self.count < 2**31 else torch.int64
        numbers = torch.arange(self.count, dtype=dtype, device=self.index.device)
        numbers = expanded(numbers, self.dim, self.index.shape)
        numbers = numbers if among is None else numbers.where(among, self.count)
        return self.reduced(numbers, spelling, -1).long()


def _linear(slots: _Slots, reducer: Reducer) -> Tensor:
    terms = slots.terms(slots.dtype)
    if not (terms.is_floating_point() or terms.is_complex()):
        return _integer_mean(slots, terms) if reducer is MEAN else slots.reduced(terms.long())
    is_long = reducer is TOTAL or may_round_badly(slots.plan, reducer)
    sums = slots.reduced(in_double(terms) if is_long else terms)
    return sums / slots.divisors if reducer is MEAN else sums


def _integer_mean(slots: _Slots, terms: Tensor) -> Tensor:
    """The high and the low 32 bits are summed apart, so that nothing overflows."""
    terms, divisors = terms.long(), slots.divisors
    high, low = slots.reduced(terms >> 32), slots.reduced(terms & 0xFFFFFFFF)
    return ((high // divisors) << 32) + (((high % divisors) << 32) + low) // divisors


def _product(slots: _Slots, reducer: Reducer) -> Tensor:
    return slots.reduced(slots.terms(slots.dtype), "prod")


def _weighted(slots: _Slots, reducer: Reducer) -> Tensor:
    sums = slots.reduced(slots.terms(slots.wide_dtype))
    if slots.weight is None:
        return sums / slots.divisors
    weights = slots.reduced(slots.used(slots.weight).to(sums.dtype))
    return sums / weights.where(slots.counts > 0, 1)


def _variance(slots: _Slots, reducer: Reducer) -> Tensor:
    terms = slots.terms(slots.wide_dtype)
    if slots.rows.dtype is torch.int64 and slots.weight is None and slots.count:
        # A float cannot hold such integers, but it can their distances from one of them.
        entries = slots.entries("amin").clamp(min=0)
        pivots = slots.to_entries(slots.rows.gather(slots.dim, entries))
        terms = differences(slots.rows, pivots, lambda x: x.to(slots.wide_dtype))
    for _ in range(2):  # the second time takes away what the first mean lost to rounding
        terms = terms - slots.to_entries(slots.reduced(terms) / slots.divisors)
    freedom = slots.counts.to(terms.dtype) - slots.op.correction
    result = slots.reduced(terms.square()) / freedom.where(freedom > 0, 1)
    if reducer is STD:  # the root's slope at 0 is infinite
        result = result.where(result != 0, 1).sqrt().where(result != 0, 0)
    return result.where(freedom > 0, math.nan)


def _softmax(slots: _Slots, reducer: Reducer) -> Tensor:
    terms = slots.terms(slots.wide_dtype)
    peaks = slots.reduced(terms.detach(), "amax")
    shifts = peaks.where(peaks.isfinite(), 0)
    sums = slots.reduced((terms - slots.to_entries(shifts)).exp())
    return (sums.where(sums != 0, 1).log() + shifts).where(sums != 0, -math.inf)


def _chosen(slots: _Slots, reducer: Reducer) -> tuple[Tensor, Tensor]:
    """The term of one entry of each slot, and that entry's number."""
    terms = slots.terms(slots.dtype)
    if reducer.slope is Slope.END:
        entries = slots.entries("amin" if reducer is FIRST else "amax")
    else:
        if not terms.is_floating_point():
            terms = terms.to(slots.dtype)  # a product wraps before it is compared
        best = slots.reduced(terms.detach(), reducer.spellings[0])
        entries = slots.entries("amin", (terms == slots.to_entries(best)) | terms.isnan())
    if not slots.count:
        return terms.new_zeros(entries.shape), entries
    return terms.gather(slots.dim, entries.clamp(min=0, max=slots.count - 1)), entries


_SPELLINGS: dict[Slope, Callable[[_Slots, Reducer], Tensor]] = {
    Slope.NONE: lambda slots, _: slots.counts,
    Slope.LINEAR: _linear,
    Slope.PRODUCT: _product,
    Slope.WEIGHTED: _weighted,
    Slope.SPREAD: _variance,
    Slope.SOFTMAX: _softmax,
}


def _refuse_if(wrong: Tensor, error: StridewiseError) -> None:
    if wrong.is_meta or private.hides_values(wrong):
        private.assert_in_graph(~wrong.any(), str(error))
    elif wrong.any():
        raise error


def statistics(
    plan: Plan, src: Tensor, index: Tensor, take: Any, weight: Any, fill: Any, mask: None
) -> list[Tensor]:
    op: Aggregate = plan.primitive
    slots, results = _Slots(plan, src, index, take, weight), []

    def trimmed(table: Tensor) -> Tensor:
        return table.narrow(op.dim, 0, op.size)

    for reducer, spec in zip(op.reducers, plan.results, strict=False):
        if reducer.slope in (Slope.WINNER, Slope.END):
            table, entries = _chosen(slots, reducer)
        else:
            table = _SPELLINGS[reducer.slope](slots, reducer)
        result = trimmed(table).to(torch_dtype(spec.dtype))
        if may_overflow(plan, reducer):
            spelling = "prod" if reducer is PROD else "sum"
            estimates = slots.reduced(slots.terms(slots.wide_dtype), spelling)
            _refuse_if(
                trimmed(estimates - table).abs() >= MOST_ESTIMATE_ERROR,
                reducer.overflow(spec.dtype),
            )
        is_empty, own = trimmed(slots.counts) == 0, reducer.empty_value(spec.dtype)
        if fill is not None and reducer is not COUNT:
            result = result.where(~is_empty, fill.to(result.dtype))
        elif own is not None:
            result = result.where(~is_empty, result.new_full((), own.item()))
        else:
            _refuse_if(is_empty, reducer.no_empty_value(spec.dtype))
        results.append(result.clone(memory_format=torch.contiguous_format))
    if op.return_arg:
        results.append(trimmed(entries).to(torch_dtype(plan.results[-1].dtype)).contiguous())
    return results

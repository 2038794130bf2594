"""An aggregate in torch's own ops: each partial of its reducers comes from a few scatters."""

import math
from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import Tensor

from ..._errors import StridewiseError
from ..._frameworks.torch import private
from ..._frameworks.torch.autograd import widen
from ..._frameworks.torch.tensors import torch_dtype
from ..._primitives.aggregate import Aggregate, is_scatter, may_overflow, may_round_badly
from ..._primitives.entries import lined_up_weight
from ..._primitives.primitive import Plan
from ..._rules.dtypes import DType, differences, double, whole
from ..._rules.index_rule import BY_ROW
from ..._rules.reducers import (
    BY_NAME,
    COUNT,
    COUNTS,
    MEAN,
    MOST_ESTIMATE_ERROR,
    SQUARES,
    TOTAL,
    WEIGHTS,
    Partial,
)
from ..._rules.shapes import replaced
from ..sorted_index import SortedIndex
from .by_group import in_double, skipped_entries
from .indices import expanded, gathered, to_spare
from .reduce import scatter_reduced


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

    chosen: Tensor  # for each slot, the entry that the latest max, min, first or last took

    def __init__(
        self, plan: Plan, src: Tensor, groups: Tensor, take: Tensor | None, weight: Tensor | None
    ) -> None:
        op: Aggregate = plan.primitive
        self.op, self.dim, self.count = op, op.dim, groups.shape[0]
        self.has_long_sums = any(may_round_badly(plan, each) for each in op.reducers)
        self.term_dtype: DType = op.term_dtype(plan.operands["src"].dtype)
        self.dtype = torch_dtype(self.term_dtype)
        if take is not None:
            src = gathered(src, op.dim, take, BY_ROW.ignoring(op.ignored_take), src.new_zeros(()))
        self.rows = src
        self.weight = None if weight is None else weight.reshape(lined_up_weight(plan))
        self.skipped = skipped_entries((groups, op.ignored_group), (take, op.ignored_take))
        if self.skipped is not None:
            self.skipped = expanded(self.skipped, op.dim, src.shape)
        if op.skipna:
            missing = self.terms(self.dtype).isnan()
            self.skipped = missing if self.skipped is None else missing | self.skipped
        if self.skipped is None:
            self.index = expanded(groups + (groups == op.size), op.dim, src.shape)
        else:
            self.index = to_spare(expanded(groups, op.dim, src.shape), self.skipped, op.size)

    def used(self, values: Tensor) -> Tensor:
        """Zero the skipped terms: they may be NaN, which torch's gradients would spread."""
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
        return scatter_reduced(table, self.dim, self.index, terms, spelling, include_self=False)

    def to_entries(self, table: Tensor) -> Tensor:
        return table.gather(self.dim, self.index)

    @cached_property
    def counts(self) -> Tensor:
        return self.reduced(self.index.new_ones(()))

    def entries(self, spelling: str, among: Tensor | None = None) -> Tensor:
        """The least or greatest number among each slot's entries, or -1."""
        # Apple's GPUs have no minimum of int64.
        dtype = torch.int32 if self.count < 2**31 else torch.int64
        numbers = torch.arange(self.count, dtype=dtype, device=self.index.device)
        numbers = expanded(numbers, self.dim, self.index.shape)
        numbers = numbers if among is None else numbers.where(among, self.count)
        return self.reduced(numbers, spelling, -1).long()


def _squares(slots: _Slots) -> Tensor:
    terms = slots.terms(slots.wide_dtype)
    if slots.rows.dtype is torch.int64 and slots.weight is None and slots.count:
        # A float cannot hold every int64, so use the distances from one term of each slot.
        entries = slots.entries("amin").clamp(min=0)
        pivots = slots.to_entries(slots.rows.gather(slots.dim, entries))
        terms = differences(slots.rows, pivots, lambda x: x.to(slots.wide_dtype))
    for _ in range(2):  # the second time takes away what the first mean lost to rounding
        terms = terms - slots.to_entries(slots.reduced(terms) / slots.counts.clamp(min=1))
    return slots.reduced(terms.square())


def _logsumexp(slots: _Slots, terms: Tensor) -> Tensor:
    peaks = slots.reduced(terms.detach(), "amax")
    shifts = peaks.where(peaks.isfinite(), 0)
    sums = slots.reduced((terms - slots.to_entries(shifts)).exp())
    return (sums.where(sums != 0, 1).log() + shifts).where(sums != 0, -math.inf)


def _chosen(slots: _Slots, terms: Tensor, by: str) -> Tensor:
    """The term of one entry of each slot. Torch's own max would share its gradient among ties."""
    if by in ("first", "last"):
        slots.chosen = slots.entries("amin" if by == "first" else "amax")
    else:
        best = slots.reduced(terms.detach(), BY_NAME[by].spellings[0])
        slots.chosen = slots.entries("amin", (terms == slots.to_entries(best)) | terms.isnan())
    if not slots.count:
        return terms.new_zeros(slots.chosen.shape)
    return terms.gather(slots.dim, slots.chosen.clamp(min=0, max=slots.count - 1))


def _found(slots: _Slots, wanted: Partial) -> Tensor:
    if wanted is COUNTS or (wanted is WEIGHTS and slots.weight is None):
        return slots.counts
    if wanted is WEIGHTS and slots.weight is not None:
        return slots.reduced(slots.used(slots.weight).to(slots.wide_dtype))
    if wanted is SQUARES:
        return _squares(slots)
    terms = slots.terms(slots.wide_dtype if wanted.dtype is double else slots.dtype)
    is_exact = not (terms.is_floating_point() or terms.is_complex())
    if is_exact:  # a product with a weight wraps, unless the partial reads wider integers
        terms = terms.long() if wanted.dtype is whole else terms.to(slots.dtype)
    terms = terms if wanted.of is None else wanted.of(terms)
    if wanted.by == "logsumexp":
        return _logsumexp(slots, terms)
    if wanted.by == "sum":
        long_terms = in_double(terms) if slots.has_long_sums else terms
        return slots.reduced(terms.long() if is_exact else long_terms)
    return slots.reduced(terms, "prod") if wanted.by == "prod" else _chosen(slots, terms, wanted.by)


def refuse_if(wrong: Tensor, error: StridewiseError) -> None:
    if wrong.is_meta or private.hides_values(wrong):
        private.assert_in_graph(~wrong.any(), str(error))
    elif wrong.any():
        raise error


def statistics(
    plan: Plan, src: Tensor, index: Tensor, take: Any, weight: Any, fill: Any, mask: None
) -> list[Tensor]:
    op: Aggregate = plan.primitive
    slots, results = _Slots(plan, src, index, take, weight), []
    found = cache(partial(_found, slots))

    def trimmed(table: Tensor) -> Tensor:
        return table.narrow(op.dim, 0, op.size)

    for reducer, spec in zip(op.reducers, plan.results, strict=False):
        formula = reducer.formula_for(slots.term_dtype)
        table = formula.finalize(torch, op.correction, *map(found, formula.partials))
        result = trimmed(table).to(torch_dtype(spec.dtype))
        if may_overflow(plan, reducer):
            errors = trimmed(found(reducer.estimate) - table).abs()
            refuse_if(errors >= MOST_ESTIMATE_ERROR, reducer.overflow(spec.dtype))
        is_empty, own = trimmed(slots.counts) == 0, reducer.empty_value(spec.dtype)
        if fill is not None and reducer is not COUNT:
            result = result.where(~is_empty, fill.to(result.dtype))
        elif own is not None:
            result = result.where(~is_empty, result.new_full((), own.item()))
        else:
            refuse_if(is_empty, reducer.no_empty_value(spec.dtype))
        results.append(result.clone(memory_format=torch.contiguous_format))
    if op.return_arg:
        results.append(trimmed(slots.chosen).to(torch_dtype(plan.results[-1].dtype)).contiguous())
    return results

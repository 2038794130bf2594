"""Quantiles, distinct values, top k and running sums by group, in torch's sorts and gathers."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._frameworks.torch.tensors import torch_dtype
from ..._primitives.cumsum import GroupCumsum
from ..._primitives.entries import left_out_needs_fill
from ..._primitives.grouped import OnGroups
from ..._primitives.primitive import Plan
from ..._primitives.quantile import GroupQuantile
from ..._primitives.topk import GroupTopk
from ..._rules.reducers import MOST_ESTIMATE_ERROR
from ..._rules.shapes import lying_along, replaced
from .by_group import in_double
from .indices import expanded, to_spare, with_spare
from .statistics import refuse_if


def _skipped(op: OnGroups, src: Tensor, groups: Tensor, mask: Tensor | None) -> Tensor:
    skipped = src.isnan() if op.skipna else torch.zeros_like(src, dtype=torch.bool)
    if op.ignored is not None:
        skipped = skipped | expanded(groups == op.ignored, op.dim, src.shape)
    return skipped if mask is None else skipped | mask


class _Sorted(NamedTuple):
    """Each column's entries by group, and by value within a group. Those left out come last."""

    order: Tensor
    slots: Tensor  # their groups, with one more for those left out
    starts: Tensor  # by group
    counts: Tensor


def _sorted(op: OnGroups, src: Tensor, groups: Tensor, mask: Any, order: Tensor) -> _Sorted:
    """`order` is a stable sort by value."""
    slots = to_spare(expanded(groups, op.dim, src.shape), _skipped(op, src, groups, mask), op.size)
    counts = slots.new_zeros(replaced(tuple(src.shape), op.dim, op.size + 1))
    counts = counts.scatter_add(op.dim, slots, torch.ones_like(slots)).narrow(op.dim, 0, op.size)
    slots, by_slot = slots.gather(op.dim, order).sort(dim=op.dim, stable=True)
    return _Sorted(order.gather(op.dim, by_slot), slots, counts.cumsum(op.dim) - counts, counts)


def _sortable(src: Tensor) -> Tensor:
    """Some devices sort no bools, or put -0.0 before 0.0."""
    return src.detach() + (0.0 if src.is_floating_point() else 0)


def _entries_at(found: _Sorted, dim: int, ranks: Tensor, exists: Tensor) -> Tensor:
    """The entry of each rank within its group, or -1. The ranks have one more dim, in front."""
    order = with_spare(found.order, dim)
    order = order.expand(len(ranks), *order.shape)
    return order.gather(dim + 1, (found.starts + ranks).where(exists, 0)).where(exists, -1)


def _values_at(src: Tensor, dim: int, entries: Tensor) -> Tensor:
    """Entry -1 gives 0. The entries have one more dim, in front."""
    padded = with_spare(src, dim)
    padded = padded.expand(len(entries), *padded.shape)
    return padded.gather(dim + 1, entries.where(entries >= 0, src.shape[dim]))


def quantile(plan: Plan, src: Tensor, groups: Tensor, fill: Any, mask: Any) -> list[Tensor]:
    op: GroupQuantile = plan.primitive
    dim, values = op.dim, in_double(src if src.is_floating_point() else src.long())
    values = values if values.is_floating_point() else values.float()
    found = _sorted(op, src, groups, mask, _sortable(src).argsort(dim=dim, stable=True))
    last, exists = (found.counts - 1)[None], (found.counts > 0)[None]
    # A NaN sorts last, and spreads to every quantile.
    has_nan = _values_at(values, dim, _entries_at(found, dim, last, exists)).isnan()
    # Copying the list from the CPU's memory would wait for the device.
    qs = torch.cat([values.new_empty(0), *(values.new_full((1,), q) for q in op.qs)])
    qs = qs.reshape(len(op.qs), *[1] * src.ndim)
    exact = last.clamp(min=0) * torch.where(has_nan, 1, qs)
    ranks = exact.long().minimum(last.clamp(min=0))
    share = exact - ranks
    lower = _entries_at(found, dim, ranks, exists.expand(ranks.shape))
    upper = _entries_at(found, dim, ranks + 1, share > 0)
    low, high = _values_at(values, dim, lower), _values_at(values, dim, upper)
    result = torch.where(
        (high - low).isfinite(), low.lerp(high, share), low * (1 - share) + high * share
    )
    dtype = torch_dtype(plan.results[0].dtype)
    results = [result.to(dtype).where(exists, math.nan if fill is None else fill.to(dtype))]
    if op.return_arg:
        flat = torch.arange(src.numel(), device=src.device).reshape(src.shape)
        positions = [_values_at(flat, dim, each).where(each >= 0, -1) for each in (lower, upper)]
        results += [torch.stack(positions), torch.stack([1 - share, share])]
    return [
        each.reshape(spec.shape).to(torch_dtype(spec.dtype)).contiguous()
        for each, spec in zip(results, plan.results, strict=True)
    ]


def nunique(plan: Plan, src: Tensor, groups: Tensor, fill: None, mask: Any) -> list[Tensor]:
    op: OnGroups = plan.primitive
    dim, values = op.dim, _sortable(src)
    found = _sorted(op, src, groups, mask, values.argsort(dim=dim, stable=True))
    values, slots = values.gather(dim, found.order), found.slots
    before = values.roll(1, dim)
    is_first = expanded(torch.arange(src.shape[dim], device=src.device) == 0, dim, src.shape)
    is_new = is_first | (slots != slots.roll(1, dim)) | ((values != before) & ~before.isnan())
    counts = with_spare(torch.zeros_like(found.counts), dim).scatter_add(dim, slots, is_new.long())
    return [counts.narrow(dim, 0, op.size).contiguous()]


def topk(plan: Plan, src: Tensor, groups: Tensor, fill: Any, mask: Any) -> list[Tensor]:
    op: GroupTopk = plan.primitive
    dim, keys = op.dim, _sortable(src)
    if src.is_floating_point() and not op.largest:  # a descending sort puts NaN first
        keys = 0.0 - keys
    descending = op.largest or src.is_floating_point()
    order = keys.argsort(dim=dim, descending=descending, stable=True)
    found = _sorted(op, src, groups, mask, order)
    ranks = torch.arange(op.k, device=src.device).reshape(lying_along(0, src.ndim + 1, op.k))
    entries = _entries_at(found, dim, ranks, ranks < found.counts)
    if fill is None and not src.is_floating_point():
        refuse_if(entries < 0, op.no_fill(plan.results[0].dtype))
    values = _values_at(src, dim, entries).where(entries >= 0, _fill(fill, src))
    return [each.movedim(0, dim + 1).contiguous() for each in (values, entries)]


def _fill(fill: Tensor | None, like: Tensor) -> Tensor:
    if fill is not None:
        return fill.to(like.dtype)
    return like.new_full((), math.nan if like.is_floating_point() else 0)


def _scanned(terms: Tensor, dim: int, groups: Tensor) -> Tensor:
    """The running sums of terms that are sorted by group, by doubling. Differences of one long
    running sum would lose a small group's digits to a large one, and spread its NaN."""
    count, step = terms.shape[dim], 1
    numbers = torch.arange(count, device=terms.device)
    while step < count:
        reaches = (numbers >= step) & (groups == groups.roll(step))
        terms = terms + terms.roll(step, dim).where(expanded(reaches, dim, terms.shape), 0)
        step *= 2
    return terms


def cumsum(plan: Plan, src: Tensor, groups: Tensor, fill: Any, mask: Any) -> list[Tensor]:
    op: GroupCumsum = plan.primitive
    dim, dtype, skipped = op.dim, plan.results[0].dtype, _skipped(op, src, groups, mask)
    is_ignored = torch.zeros_like(groups, dtype=torch.bool)
    if op.ignored is not None:
        is_ignored = groups == op.ignored
    # Looking the groups up is what checks their range.
    numbers = torch.arange(op.size + 1, device=src.device)
    slots = numbers.index_select(0, to_spare(groups, is_ignored, op.size))
    slots, order = slots.sort(stable=True)
    if op.backwards:
        slots, order = slots.flip(0), order.flip(0)
    terms = (in_double(src) if src.is_floating_point() else src.long()).where(~skipped, 0)
    terms = terms.index_select(dim, order)
    sums = _scanned(terms, dim, slots)
    if not src.is_floating_point():
        if src.element_size() == 8 and src.device.type != "mps":
            errors = (_scanned(terms.double(), dim, slots) - sums).abs()
            refuse_if(errors >= MOST_ESTIMATE_ERROR, op.overflow(dtype))
        if fill is None and (op.ignored is not None or mask is not None):
            refuse_if(skipped, left_out_needs_fill(dtype))
    sums = sums.index_select(dim, order.argsort()).to(torch_dtype(dtype))
    return [sums.where(~skipped, _fill(fill, sums)).contiguous()]

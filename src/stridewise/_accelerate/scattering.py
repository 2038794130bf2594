"""What a scatter does at run time."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import _api as ops
from .._dispatch import run
from .._hosts.torch.tensors import HOST
from .._primitives.aggregate import AGGREGATE
from .._primitives.scatter import SCATTER
from .._rules.index_rule import IndexRule
from .._rules.reducers import SUM, Slope
from .._rules.shapes import lying_along, replaced
from . import declining, picking
from .declining import LAYOUT, NOT_PLAIN, SMALL, Declined, are_plain, plain_index
from .deferred import Messages, row_index
from .extremes import extreme
from .sorts import Recent, sort_of
from .spellings import ScatterCall

# An aggregate touches every row of its result, so it loses if the entries are this much fewer.
_MOST_ROWS_AN_ENTRY = 4


class Known(NamedTuple):
    """The one number that fills each of these, if it is new."""

    base: float | None
    source: float | None


def scatter(
    form: ScatterCall,
    known: Known,
    base: Tensor,
    index: Any,
    source: Any,
    alpha: Any,
    recent: Recent,
) -> Tensor | Declined:
    deferred = type(source) is Messages
    if form.dim is None:
        return _by_key(form, base, index, source.values if deferred else source)
    if not deferred:
        count = source.numel() if form.by_row else index.numel()
        if declining.is_small(count) or not base.ndim:
            return SMALL
    index = plain_index(index)
    if not are_plain(base, index, source) or isinstance(alpha, Tensor):
        return NOT_PLAIN
    if not form.in_place and not base.is_contiguous():
        return LAYOUT
    if source.dtype != base.dtype or len(source.shape) != base.ndim:
        return declining.REFUSED
    if form.in_place and any(_share_storage(base, x) for x in (index, source)):
        return Declined("its target shares memory with an operand")

    dim = form.dim % base.ndim
    groups = _groups(form, base, dim, index, source.shape)
    if groups is not None and base.dtype in picking.FLOATS:
        result = _aggregated(form, known, base, dim, groups, source, alpha, recent)
        if result is not None:
            return result
    source = source.values if deferred else source
    if form.reducer.slope is not Slope.LINEAR and HOST.tracked((base, source)):
        return Declined("our gradient for it would differ from torch's")
    rule = IndexRule(by_row=form.by_row or groups is not None)
    index = index if groups is None else groups
    if HOST.tracked((base, source)) == (True, False):
        index = index.clone()  # we save it, where torch lets the program go on to change it
    primitive = SCATTER.along(
        dim, rule=rule, reducer=form.reducer, include_self=form.include_self, in_place=form.in_place
    )
    return run(
        primitive,
        (base, index, source, None if alpha == 1 else alpha),
    )


def _share_storage(base: Tensor, other: Any) -> bool:
    """Torch refuses some such calls, where we would copy."""
    return isinstance(other, Tensor) and other.untyped_storage() is base.untyped_storage()


def _groups(
    form: ScatterCall, base: Tensor, dim: int, index: Tensor, entries: Any
) -> Tensor | None:
    """The 1-D index, if each entry is a whole row of the source, and lands on one of the base."""
    if replaced(base.shape, dim, entries[dim]) != tuple(entries):
        return None
    if form.by_row:
        return index if index.shape == (entries[dim],) else None
    return row_index(index, dim, entries)


def _aggregated(
    form: ScatterCall,
    known: Known,
    base: Tensor,
    dim: int,
    groups: Tensor,
    source: Any,
    alpha: Any,
    recent: Recent,
) -> Tensor | None:
    """The result by one aggregate, or None if that would not pay."""
    size, slope = base.shape[dim], form.reducer.slope
    is_new = known.base is not None and base.is_contiguous()
    if not is_new and size > _MOST_ROWS_AN_ENTRY * len(groups):
        return None
    if type(source) is not Messages:
        whole = Messages(source, dim, None, tuple(source.shape), source.dtype)
        if slope is Slope.WINNER and HOST.tracked((base, source)):
            return _delivered(form, is_new, base, extreme(form, base, groups, groups, whole))
        counts_ones = known.source == 1 and known.base == 0 and form.reducer is SUM and alpha == 1
        if counts_ones and is_new and base.ndim == 1 and (sort := sort_of(groups, size, recent)):
            return torch.from_numpy(np.diff(sort.offsets)).to(base.dtype, copy=True)
        return None

    if alpha != 1:
        source = picking.scale(False, base.dtype, source, alpha)
    usable = slope is Slope.LINEAR or (slope is Slope.WINNER and source.exact)
    if type(source) is not Messages or not usable or source.dim != dim:
        return None
    messages = _ready(source, reads_values=slope is Slope.WINNER, base=base)
    if messages is None:
        return None
    sorted_groups = sort_of(groups, size, recent) or groups
    if slope is Slope.WINNER:
        return _delivered(form, is_new, base, extreme(form, base, groups, sorted_groups, messages))
    return _linear(form, is_new and known.base == 0, base, sorted_groups, messages)


def _ready(messages: Messages, reads_values: bool, base: Tensor) -> Messages | None:
    """In the result's dtype, and with a copy of whatever our gradient reads and torch's does not.
    The program is free to change those before its backward pass."""
    table, take, weight = messages.table, messages.take, messages.weight
    assert take is not None
    tracked = HOST.tracked((table, weight, base if reads_values else None))
    saves_table = bool(tracked) and (reads_values or tracked[1])
    if saves_table or table.dtype != messages.dtype:
        if table.numel() > math.prod(messages.shape):
            return None
        table = table.to(messages.dtype, copy=True)
    if tracked and not tracked[0]:
        take = take if messages.sorted_take and not reads_values else take.clone()
        weight = weight.clone() if reads_values and weight is not None else weight
    return replace(messages, table=table, take=take, weight=weight)


def _linear(
    form: ScatterCall, on_zeros: bool, base: Tensor, groups: Any, messages: Messages
) -> Tensor:
    """A sum or a mean."""
    dim, size = messages.dim, base.shape[messages.dim]
    if not form.include_self or (on_zeros and form.reducer is SUM):
        kept = None if on_zeros else base  # by the rows that get nothing
        result = messages.aggregate(form.reducer, groups, size, kept)
        return _delivered(form, on_zeros, base, result)
    sums = messages.aggregate(SUM, groups, size)
    if form.reducer is SUM:
        return base.add_(sums) if form.in_place else base + sums
    ones = torch.ones((), dtype=torch.int64, device="cpu").expand(messages.shape[dim])
    counts = run(AGGREGATE.along(0, size=size), (ones, groups, None, None, 0))
    result = (base + sums) / (counts + 1).view(lying_along(dim, base.ndim, size))
    return _delivered(form, on_zeros, base, result)


def _delivered(form: ScatterCall, is_new: bool, base: Tensor, result: Tensor) -> Tensor:
    """Nothing else knows of a new base, so the result can simply take its place."""
    return base.copy_(result) if form.in_place and not is_new else result


def _by_key(
    form: ScatterCall, base: Tensor, key: tuple[Any, ...], values: Tensor
) -> Tensor | Declined:
    if declining.is_small(picking.key_size(base, key)):
        return SMALL
    key = tuple(map(plain_index, key))
    if not are_plain(base, values, *key):
        return NOT_PLAIN
    if values.dtype != base.dtype or any(_share_storage(base, x) for x in (values, *key)):
        return declining.REFUSED
    if form.in_place:
        return ops.at(base)[key].add_(values)
    return ops.at(base)[key].add(values) if base.is_contiguous() else LAYOUT

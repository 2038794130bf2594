"""A gather and a scatter by a whole key."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._primitives.keyed import Keyed, KeyedScatter, trimmed
from ..._primitives.primitive import Plan
from ..._rules.keys import Key, Span, length_of
from ..._rules.reducers import ASSIGN
from ..._rules.symbols import surely
from .indices import expanded, last_along, masked, with_spare
from .reduce import scatter_reduced


def _forwards(positions: range | Span) -> slice:
    length, step = length_of(positions), positions.step
    if surely(length == 0):
        return slice(0, 0)
    lowest = positions.start + (length - 1) * min(step, 0)
    return slice(lowest, lowest + (length - 1) * abs(step) + 1, abs(step))


def keyed_view(key: Key, input: Tensor) -> tuple[Tensor, list[int]]:
    """The key's view with its indexed dims side by side, and the dims of it that run backwards.
    Torch has no negative strides, so those are taken forwards."""
    forwards = [_forwards(x) if isinstance(x, range | Span) else x for x in key.view]
    slices = [key.kept[dim] for dim in key.order]
    backwards = [dim for dim, x in enumerate(slices) if x is not None and x.step < 0]
    return input[(*forwards, ...)].permute(key.order), backwards


def _without_ignored(
    op: Keyed, indices: Sequence[Tensor]
) -> tuple[tuple[Tensor, ...], Tensor | None]:
    """The index arrays with 0 for the ignored value, and the entries that had one."""
    safe, skipped = [], None
    for index, ignored in zip(indices, op.ignored_each, strict=True):
        if ignored is not None:
            own = index == ignored
            index, skipped = index.masked_fill(own, 0), own if skipped is None else skipped | own
        safe.append(index)
    return tuple(safe), skipped


def gather(plan: Plan, input: Tensor, *indices_and_fill: Tensor) -> list[Tensor]:
    op: Keyed = plan.primitive
    indices, skipped = _without_ignored(op, indices_and_fill[: len(op.indices)])
    view, backwards = keyed_view(op.key, input)
    shape, count = plan.results[0].shape, len(indices)
    if not plan.bounds and indices:
        return [input.new_empty(shape)]
    if skipped is not None and 0 in op.key.indexed_sizes:
        return [indices_and_fill[-1].expand(shape).clone()]
    key: Any = (*[slice(None)] * op.key.place, *indices)
    named = view[key]
    added = named.ndim - view.ndim
    if skipped is not None:
        after = (1,) * (view.ndim - op.key.place - count)
        named = torch.where(skipped.reshape((*skipped.shape, *after)), indices_and_fill[-1], named)
    flipped = [dim if dim < op.key.place else dim + added for dim in backwards]
    result = named.flip(flipped) if flipped or not count else named  # a flip always copies
    return [result.contiguous()]


def scatter(plan: Plan, input: Tensor, values: Tensor, *indices: Tensor) -> list[Tensor]:
    op: KeyedScatter = plan.primitive
    result = input if op.in_place else input.clone(memory_format=torch.contiguous_format)
    key, index_shape = op.key, op.index_shape(plan)
    indices, skipped = _without_ignored(op, indices)
    if 0 in index_shape or (skipped is not None and 0 in key.indexed_sizes):
        return [result]
    (view, backwards), slots = keyed_view(op.key, result), math.prod(key.indexed_sizes)
    # Gathering the slots' numbers has torch check each index array against its own dim.
    numbers = torch.arange(slots, device=input.device).view(key.indexed_sizes)
    index = numbers[indices].reshape(-1)
    named, dim = key.around(index_shape), key.place
    source = values.reshape(trimmed(plan.shape("values"), len(named))).to(input.dtype, copy=True)
    source = source.expand(named).reshape(key.around((len(index),)))
    source = source.flip([d if d < dim else d + 1 - len(indices) for d in backwards])
    table = view.reshape(key.around((slots,)))
    if skipped is None:
        table = table.clone()
    else:
        skipped = skipped.expand(index_shape).reshape(-1)
        table, index = with_spare(table, dim), index.masked_fill(skipped, slots)
        source = masked(source, dim, skipped, source.new_zeros(()))
    if op.reducer is ASSIGN:
        table.index_copy_(dim, index, source.index_select(dim, last_along(0, index)))
    else:
        index = expanded(index, dim, source.shape)
        scatter_reduced(table, dim, index, source, op.reducer.spellings[0], in_place=True)
    view.copy_(table.narrow(dim, 0, slots).reshape(view.shape))
    return [result]

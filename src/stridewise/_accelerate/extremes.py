"""A max or min of messages, with torch's gradient: the entries that tie share it.

`aggregate` gives it all to the first of them, so here the backward pass finds the ties itself.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .. import _api as ops
from .._hosts.torch.autograd import widen
from .._hosts.torch.tensors import HOST
from .._rules.reducers import MAX
from .._rules.shapes import replaced
from .deferred import Messages
from .spellings import ScatterCall

# The messages are made again this many elements at a time, so that they stay in the cache.
_SLAB = 1 << 18


def extreme(
    form: ScatterCall, base: Tensor, groups: Tensor, sorted_groups: Any, messages: Messages
) -> Tensor:
    if form.in_place and HOST.tracked((base, messages.table, messages.weight)):
        base = base.clone()  # the gradient reads the old values
    return _Extreme.apply(
        base, messages.table, messages.weight, groups, sorted_groups, form, messages
    )


class _Extreme(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any,
        base: Tensor,
        table: Tensor,
        weight: Tensor | None,
        groups: Tensor,
        sorted_groups: Any,
        form: ScatterCall,
        messages: Messages,
    ) -> Tensor:
        result = messages.aggregate(form.reducer, sorted_groups, base.shape[messages.dim], base)
        if form.include_self:
            (torch.maximum if form.reducer is MAX else torch.minimum)(result, base, out=result)
        ctx.save_for_backward(base, table, weight, groups, messages.take, result)
        ctx.dim, ctx.include_self = messages.dim, form.include_self
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        base, table, weight, groups, take, result = ctx.saved_tensors
        dim, count = ctx.dim, len(groups)
        step = max(1, _SLAB // math.prod(replaced(base.shape, dim, 1)))
        slabs = [slice(start, start + step) for start in range(0, count, step)]

        def part(values: Tensor, slab: slice) -> Tensor:
            return values[(*[slice(None)] * dim, slab)]

        def rows(slab: slice) -> Tensor:
            return part(table, slab) if take is None else ops.index_select(table, dim, take[slab])

        with torch.no_grad():
            base_won = base == result  # even if it was left out, as torch counts it
            ties, won = widen(base_won.to(grad.dtype)), []
            for slab in slabs:
                values = rows(slab) if weight is None else rows(slab) * part(weight, slab)
                won.append(values == ops.index_select(result, dim, groups[slab]))
                ops.index_add_(ties, dim, groups[slab], won[-1].to(ties.dtype))
        shares = grad / ties

        to_base = to_table = None
        if ctx.needs_input_grad[0]:
            to_base = base_won * shares
            to_base = to_base if ctx.include_self else ops.index_fill(to_base, dim, groups, 0)
        if ctx.needs_input_grad[1]:
            to_table = shares.new_zeros(table.shape)
        to_weights = []
        for slab, winners in zip(slabs, won, strict=True):
            to_values = ops.index_select(shares, dim, groups[slab]) * winners
            if ctx.needs_input_grad[2]:
                to_weights.append((to_values * rows(slab)).sum_to_size(part(weight, slab).shape))
            if to_table is not None and take is None:
                part(to_table, slab).copy_(to_values)
            elif to_table is not None:
                to_rows = to_values if weight is None else to_values * part(weight, slab)
                ops.index_add_(to_table, dim, take[slab], to_rows)
        to_weight = torch.cat(to_weights, dim) if to_weights else None
        return to_base, to_table, to_weight, None, None, None, None

"""The copy, and the gather and scatter families."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..._frameworks.torch.autograd import widen
from ..._primitives.last_entry import LastEntry
from ..._primitives.primitive import Plan
from ..._primitives.scatter import Scatter
from ..._rules.dtypes import Array
from ..._rules.index_rule import NOWHERE
from ..._rules.reducers import ASSIGN, SUM
from ..._rules.shapes import corner
from .indices import expanded, gathered, last_along, masked, to_spare, with_spare
from .reduce import scatter_reduced


def copy(plan: Plan, input: Tensor) -> list[Tensor]:
    return [input.clone(memory_format=torch.contiguous_format)]


def gather(plan: Plan, input: Tensor, index: Tensor, *fill: Tensor) -> list[Tensor]:
    return [gathered(input, plan.primitive.dim, index, plan.primitive.rule, *fill)]


def last_entry(plan: Plan, index: Tensor) -> list[Tensor]:
    op: LastEntry = plan.primitive
    last = last_along(op.dim, index)
    return [last if op.ignored is None else last.masked_fill(index == op.ignored, NOWHERE)]


def scatter(
    plan: Plan, input: Tensor, index: Tensor, source: Tensor, alpha: Array | None
) -> list[Tensor]:
    op: Scatter = plan.primitive
    if not index.numel():
        return [input] if op.in_place else copy(plan, input)
    table, index = (x if x.ndim else x.unsqueeze(0) for x in (input, index))
    dim, by_row = op.dim, op.rule.by_row
    entries = op.rule.entries_shape(tuple(table.shape), dim, tuple(index.shape))
    if source.shape != entries:
        source = source[corner(entries)] if source.ndim else source.expand(entries)
    size, ignores = table.shape[dim], op.rule.ignored is not None
    if op.rule.ignored is not None:
        skipped = index == op.rule.ignored
        table, index = with_spare(table, dim), to_spare(index, skipped, size)
        source = masked(source, dim, skipped, source.new_zeros(()))
    if op.in_order and not op.scalar_source:  # all writes to a slot carry the last one's value
        last = last_along(0 if by_row else dim, index)
        source = (source.index_select if by_row else source.gather)(dim, last)

    def method(name: str) -> Callable[..., Tensor]:
        found: Callable[..., Tensor] = getattr(table, f"{name}_" if op.in_place else name)
        return found

    if op.reducer is ASSIGN:
        result = method("index_copy" if by_row else "scatter")(dim, index, source)
    elif op.reducer is SUM and by_row and op.include_self:
        scale, wide = 1 if alpha is None else alpha.item(), widen(table)
        if wide is table:
            result = method("index_add")(dim, index, source, alpha=scale)
        else:
            result = wide.index_add(dim, index, widen(source), alpha=scale)
            result = table.copy_(result) if op.in_place else result.to(table.dtype)
    else:
        index = expanded(index, dim, entries) if by_row else index
        reduce = op.reducer.spellings[0]
        result = scatter_reduced(table, dim, index, source, reduce, op.include_self, op.in_place)
    result = result.narrow(dim, 0, size) if ignores else result
    if op.in_place:
        return [input.copy_(result.reshape(input.shape)) if ignores else input]
    return [result.contiguous() if input.ndim else result.reshape(()).clone()]

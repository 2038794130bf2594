"""Helpers for reading and writing, in torch's ops, through an index with ignored entries."""

import torch
from torch import Tensor

from ..._rules.index_rule import IndexRule
from ..._rules.shapes import Shape, lying_along, replaced


def expanded(index: Tensor, dim: int, shape: Shape) -> Tensor:
    """A 1-D index laid along `dim`, and repeated over the other dims."""
    return index.reshape(lying_along(dim, len(shape), shape[dim])).expand(shape)


def last_along(dim: int, index: Tensor) -> Tensor:
    lines = index.movedim(dim, -1).contiguous()
    slots, order = lines.sort(stable=True)
    return order.gather(-1, torch.searchsorted(slots, lines, right=True) - 1).movedim(-1, dim)


def masked(values: Tensor, dim: int, skipped: Tensor, fill: Tensor | float) -> Tensor:
    """`values` with `fill` for the skipped entries. A 1-D mask lies along `dim`."""
    if skipped.ndim < values.ndim:
        skipped = skipped.reshape(lying_along(dim, values.ndim, len(skipped)))
    return torch.where(skipped, fill, values)


def with_spare(table: Tensor, dim: int) -> Tensor:
    """A copy with one more slice, which the ignored entries are sent to. Dropping those entries
    instead would make a shape depend on the data, and so wait for the device."""
    return torch.cat([table, table.new_zeros(replaced(tuple(table.shape), dim, 1))], dim)


def to_spare(index: Tensor, skipped: Tensor, size: int) -> Tensor:
    """Send skipped entries to the spare slice. A bad index equal to `size` stays out of range."""
    return (index + (index == size)).masked_fill(skipped, size)


def gathered(
    table: Tensor, dim: int, index: Tensor, rule: IndexRule, fill: Tensor | float = 0
) -> Tensor:
    gather = Tensor.index_select if rule.by_row else Tensor.gather
    if rule.ignored is None:
        return gather(table, dim, index)
    skipped = index == rule.ignored
    if table.ndim and not table.shape[dim]:
        table, index = with_spare(table, dim), to_spare(index, skipped, 0)
    values = gather(table, dim, index.masked_fill(skipped, 0))
    return masked(values, dim, skipped.reshape(-1) if rule.by_row else skipped, fill).reshape(
        values.shape
    )

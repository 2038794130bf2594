"""The reductions under torch_scatter's rules: `out` is the starting value, and `arg` has no -1."""

import torch
from torch import Tensor

from ... import _api as ops
from ..._errors import DTypeError
from ..._rules.reducers import MOST_IN_SERIAL_MEAN
from ..._rules.symbols import surely
from ._entries import Entries, widened


def reduced(entries: Entries, reduce: str, rounding: str = "floor") -> Tensor:
    """`rounding` says how an integer mean is rounded."""
    src, start = entries.src, entries.start
    if reduce in ("sum", "add"):
        if start is not None and not entries.folded:
            return entries.run(ops.index_add_, start, entries.axis, entries.groups, src)
        table = entries.totals(src, start)
    elif reduce == "mean":
        table = _mean(entries, rounding)
    elif reduce == "mul" and start is not None:
        # The gradient reads the old values, which are about to be overwritten.
        table = entries.run(
            ops.index_reduce, start.clone(), entries.axis, entries.groups, src, "prod"
        )
    elif reduce == "mul":
        table = entries.aggregate(src, "prod", fill=1)
    else:
        table = entries.aggregate(src, reduce) if start is None else _winners(entries, reduce)[0]
    return entries.deliver(table)


def reduced_with_arg(entries: Entries, reduce: str) -> tuple[Tensor, Tensor]:
    table, arg = _winners(entries, reduce)
    places = arg % max(entries.length, 1) if entries.folded else arg
    arg = entries.unfold(places.masked_fill(arg < 0, entries.length), entries.size)
    return entries.deliver(table), arg


def _winners(entries: Entries, reduce: str) -> tuple[Tensor, Tensor]:
    """Each group's min or max, and its entry or -1. `out` comes first, so it wins a tie."""
    table, arg = entries.aggregate(entries.src, reduce, return_arg=True)
    if (start := entries.start) is None:
        return table, arg
    as_good = start >= table if reduce == "max" else start <= table
    kept = as_good | start.isnan() | (arg < 0)
    return start.where(kept, table), arg.masked_fill(kept, -1)


def _mean(entries: Entries, rounding: str) -> Tensor:
    src, start = entries.src, entries.start
    if src.dtype == torch.bool:
        raise DTypeError(f"a mean has no meaning for {src.dtype}")
    if not (src.is_floating_point() or src.is_complex()):
        return _integer_mean(entries, rounding)
    if start is None:
        return entries.aggregate(src, "mean")
    counts = entries.counts().clamp(min=1)
    means = entries.totals(widened(src), widened(start)) / counts
    if surely(entries.length <= MOST_IN_SERIAL_MEAN):
        return means
    accurate = entries.aggregate(widened(src), "mean") + widened(start) / counts
    return accurate.where(counts > MOST_IN_SERIAL_MEAN, means)


def _integer_mean(entries: Entries, rounding: str) -> Tensor:
    """The sum may wrap, but `sum - mean * count` still gives the floored mean's remainder."""
    src, counts = entries.src.long(), entries.counts().clamp(min=1)
    means = entries.aggregate(src, "mean")
    left = entries.aggregate(src, "sum") - means * counts
    if (start := entries.start) is not None:
        left = left + start.long() % counts
        means, left = means + start.long() // counts + left // counts, left % counts
    return means + ((means < 0) & (left > 0)) if rounding == "trunc" else means

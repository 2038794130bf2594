"""Inside a task: reducing entries to one value a slot, merging such results, and finishing them.

Partial results are always merged in the order of their entries. So the last write and the first of
a tie win just as they do in one serial loop, whichever worker finishes first.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._kernels import Array, is_half
from .._kernels.checks import along
from .slots import Addressing, Located, Shape, locate, overwritten, select, within


class Partial(NamedTuple):
    """What some entries reduce to, for only the slots that they name, in the accumulator's dtype.
    Being a tuple, its size is known to Dask."""

    slots: Array
    values: Array
    counts: Array | None  # entries in each slot, for a mean
    winners: Array | None  # the winning entry of each value, for return_arg


def accumulator(dtype: np.dtype[Any], reducer: str) -> np.dtype[Any]:
    dtype = dtype.newbyteorder("=")
    if reducer != "assign" and is_half(dtype):
        return np.dtype(np.float32)
    if reducer == "mean" and dtype.kind in "biu":
        return np.dtype(np.int64 if dtype.kind == "i" else np.uint64)
    return dtype


def _mean(sums: Array, counts: Array) -> Array:
    if sums.dtype.kind == "c":  # a complex division would round more, and spread an infinity
        means = np.empty_like(sums)
        means.real, means.imag = _mean(sums.real, counts), _mean(sums.imag, counts)
        return means
    divide = np.floor_divide if sums.dtype.kind in "iu" else np.divide
    quotients: Array = divide(sums, counts.astype(sums.dtype))
    return quotients


@dataclass(frozen=True)
class Reduction:
    """One call's options. Its methods are the tasks."""

    target: Addressing
    reducer: str
    include_self: bool = False
    alpha: Any = 1
    with_arg: bool = False

    def _fold(
        self, located: Located, values: Array, take: Array | None, weight: Array | None
    ) -> tuple[Array, Array | None]:
        """One value for each slot and, for return_arg, the place of its winner."""
        axis, (slots, places) = self.target.axis, located
        shape = along(values.shape, axis, len(slots))
        if self.reducer == "assign":
            blank = np.broadcast_to(np.zeros((), values.dtype), shape)
            return overwritten(blank, axis, places, values), None
        winners = np.empty(shape, np.int64) if self.with_arg else None
        reducer = "sum" if self.reducer == "mean" else self.reducer
        folded = _kernels.aggregate(
            *(self.target.op, np.empty, values, places, reducer),
            dim=axis,
            size=len(slots),
            take=take,
            weight=weight,
            arg_destination=winners,
        )
        return folded, winners

    def reduce(
        self,
        located: Located,
        source: Array,
        first_entry: int = 0,
        take: Array | None = None,
        weight: Array | None = None,
    ) -> Partial:
        """Reduce one chunk of entries."""
        wide, axis = accumulator(source.dtype, self.reducer), self.target.axis
        if weight is not None:
            weight = weight.reshape(weight.shape[axis:]).astype(wide, copy=False)
        elif self.alpha != 1:
            weight = np.broadcast_to(np.array(self.alpha, wide), located.places.shape)
        values = self.target.flat(source).astype(wide, copy=False)
        values, winners = self._fold(located, values, take, weight)
        counts = np.bincount(located.places) if self.reducer == "mean" else None
        return Partial(
            located.slots, values, counts, None if winners is None else winners + first_entry
        )

    def merge(self, *parts: Partial) -> Partial:
        """Merge the results of consecutive runs of entries."""
        filled = [part for part in parts if len(part.slots)]
        if len(filled) < 2:
            return (filled or parts)[0]
        op, axis = self.target.op, self.target.axis
        slots, values, counts, winners = zip(*filled, strict=True)
        located = locate(np.concatenate(slots))
        merged, places = self._fold(located, np.concatenate(values, axis), None, None)
        total = won = None
        if self.reducer == "mean":
            total = _kernels.aggregate(
                op, np.empty, np.concatenate(counts), located.places, "sum", dim=0, size=None
            )
        if places is not None:
            won = _kernels.gather(op, np.empty, np.concatenate(winners, axis), axis, places)
        return Partial(located.slots, merged, total, won)

    def split(self, part: Partial, runs: Array) -> Partial:
        """The part that is bound for some of the target's chunks."""
        places, axis = within(part.slots, runs), self.target.axis
        return Partial(
            part.slots[places],
            select(part.values, axis, places),
            None if part.counts is None else part.counts[places],
            None if part.winners is None else select(part.winners, axis, places),
        )

    def finish(self, part: Partial, start: Array, shape: Shape, first_slot: int) -> Array:
        """A chunk of the result: `start`, the input or the fill, with the reached slots changed."""
        axis, places = self.target.axis, part.slots - first_slot
        start = self.target.flat(np.broadcast_to(start, shape))
        if self.include_self and self.reducer != "assign":
            own = select(start, axis, places).astype(part.values.dtype, copy=False)
            part = self.merge(Partial(part.slots, own, np.ones_like(places), None), part)
        values = part.values
        with np.errstate(all="ignore"):  # the kernels overflow to infinity silently too
            if self.reducer == "mean" and part.counts is not None:
                lying = along((1,) * values.ndim, axis, len(places))
                values = _mean(values, part.counts.reshape(lying))
            values = values.astype(start.dtype, copy=False)
        return self.target.unflat(overwritten(start, axis, places, values), shape)

    def finish_arg(self, part: Partial, shape: Shape, first_slot: int) -> Array:
        assert part.winners is not None
        nobody = np.broadcast_to(np.int64(-1), shape)
        return overwritten(nobody, self.target.axis, part.slots - first_slot, part.winners)

    def whole(self, input: Array, index: Array, source: Array) -> Array:
        """Scatter a column that is one chunk long, just as in memory."""
        out = np.empty(input.shape, input.dtype)
        _kernels.scatter(
            *(self.target.op, out, input, self.target.dim, index, source),
            by_row=self.target.by_row,
            reducer=self.reducer,
            include_self=self.include_self,
            alpha=self.alpha,
        )
        return out

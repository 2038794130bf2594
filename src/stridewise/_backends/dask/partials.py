"""Inside a task: reducing entries to one value a slot, merging such results, and finishing them.

Partial results are always merged in the order of their entries. So the last write and the first of
a tie win just as they do in one serial loop, whichever worker finishes first.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._primitives.aggregate import AGGREGATE
from ..._primitives.gather import GATHER
from ..._primitives.scatter import SCATTER
from ..._rules.dtypes import Array
from ..._rules.index_rule import NOWHERE
from ..._rules.reducers import ASSIGN, SUM, Reducer
from ..._rules.shapes import Shape, lying_along, replaced
from ..cpu import CPU
from .slots import Addressing, Located, locate, overwritten, select, within


class Partial(NamedTuple):
    """What some entries reduce to, for only the slots that they name, in the accumulator's dtype.
    Being a tuple, its size is known to Dask."""

    slots: Array
    values: Array
    counts: Array | None  # entries in each slot, for a mean
    winners: Array | None  # the winning entry of each value, for return_arg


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
    reducer: Reducer
    include_self: bool = False
    alpha: Any = None  # a Python number
    with_arg: bool = False
    ignores_takes: bool = False

    @property
    def _ignored(self) -> int | None:
        """Among the places and the takes."""
        return NOWHERE if self.ignores_takes else self.target.checked_rule.ignored

    def _fold(
        self, located: Located, values: Array, take: Array | None, weight: Array | None
    ) -> tuple[Array, Array | None]:
        """One value for each slot and, for return_arg, the place of its winner."""
        axis, (slots, places) = self.target.axis, located
        shape = replaced(values.shape, axis, len(slots))
        if self.reducer is ASSIGN:
            blank = np.broadcast_to(np.zeros((), values.dtype), shape)
            return overwritten(blank, axis, places, values, self._ignored), None
        reducer = SUM if self.reducer.averages else self.reducer
        fold = AGGREGATE.along(
            axis,
            reducer=reducer,
            size=len(slots),
            return_arg=self.with_arg,
            ignored_group=self._ignored,
            ignored_take=self._ignored,
        )
        folded = CPU.compute(fold, values, places, take, weight, np.zeros((), values.dtype))
        return folded if self.with_arg else (folded, None)

    def _counts(self, places: Array) -> Array:
        return np.bincount(places if self._ignored is None else places[places >= 0])

    def reduce(
        self,
        located: Located,
        source: Array,
        first_entry: int = 0,
        take: Array | None = None,
        weight: Array | None = None,
    ) -> Partial:
        """Reduce one chunk of entries."""
        wide, axis = self.reducer.accumulator(source.dtype), self.target.axis
        if take is not None and self.ignores_takes:  # a slot may then be left with no entries
            kept = locate(np.where(take < 0, NOWHERE, located.places))
            located = Located(located.slots[kept.slots], kept.places)
        if weight is not None:
            weight = weight.reshape(weight.shape[axis:]).astype(wide, copy=False)
        elif self.alpha is not None:
            weight = np.broadcast_to(np.array(self.alpha, wide), located.places.shape)
        values = self.target.flat(source).astype(wide, copy=False)
        values, winners = self._fold(located, values, take, weight)
        counts = self._counts(located.places) if self.reducer.averages else None
        return Partial(
            located.slots, values, counts, None if winners is None else winners + first_entry
        )

    def merge(self, *parts: Partial) -> Partial:
        """Merge the results of consecutive runs of entries."""
        filled = [part for part in parts if len(part.slots)]
        if len(filled) < 2:
            return (filled or parts)[0]
        axis = self.target.axis
        slots, values, counts, winners = zip(*filled, strict=True)
        located = locate(np.concatenate(slots))
        merged, places = self._fold(located, np.concatenate(values, axis), None, None)
        total = won = None
        if self.reducer.averages:
            add, zero = AGGREGATE.along(0, size=len(located.slots)), np.zeros((), np.int64)
            total = CPU.compute(add, np.concatenate(counts), located.places, None, None, zero)
        if places is not None:
            won = CPU.compute(GATHER.along(axis), np.concatenate(winners, axis), places)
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
        if self.include_self and self.reducer is not ASSIGN:
            own = select(start, axis, places).astype(part.values.dtype, copy=False)
            part = self.merge(Partial(part.slots, own, np.ones_like(places), None), part)
        values = part.values
        with np.errstate(all="ignore"):  # the kernels overflow to infinity silently too
            if self.reducer.averages and part.counts is not None:
                lying = lying_along(axis, values.ndim, len(places))
                values = _mean(values, part.counts.reshape(lying))
            values = values.astype(start.dtype, copy=False)
        return self.target.unflat(overwritten(start, axis, places, values), shape)

    def finish_arg(self, part: Partial, shape: Shape, first_slot: int) -> Array:
        assert part.winners is not None
        nobody = np.broadcast_to(np.int64(-1), shape)
        return overwritten(nobody, self.target.axis, part.slots - first_slot, part.winners)

    def whole(self, input: Array, index: Array, source: Array) -> Array:
        """Scatter a column that is one chunk long, just as in memory."""
        scatter = SCATTER.along(
            self.target.dim,
            rule=self.target.checked_rule,
            reducer=self.reducer,
            include_self=self.include_self,
        )
        wide = self.reducer.accumulator(input.dtype)
        alpha = None if self.alpha is None else np.array(self.alpha, wide)
        result: Array = CPU.compute(scatter, input, index, source, alpha)
        return result

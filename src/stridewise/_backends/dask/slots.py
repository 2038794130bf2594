"""Inside a task: checking a chunk of an index, and finding the slots that it names.

By row, a slot is a slice along `dim`. By element, a column is flattened with `dim` outermost and a
slot is one element of that. Either way a chunk owns one run of slots, and the rest is the same.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ... import _native as native
from ..._errors import IndexRangeError
from ..._primitives.gather import GATHER
from ..._primitives.primitive import Bounds
from ..._primitives.scatter import SCATTER
from ..._rules.dtypes import Array
from ..._rules.index_rule import BY_ROW, NOWHERE, IndexRule, nowhere_if
from ..._rules.shapes import Shape, replaced
from ..cpu import CPU
from ..index_values import out_of_range, readable


class Located(NamedTuple):
    """Entry `e` names `slots[places[e]]`, or has the place NOWHERE if it is ignored.
    The slots are sorted and distinct, or None if they are simply all that there are."""

    slots: Array | None
    places: Array


def locate(named: Array) -> Located:
    """Negative values are ignored."""
    low, high = (int(named.min()), int(named.max())) if len(named) else (0, -1)
    if low < 0:
        used, places = named >= 0, np.full(len(named), NOWHERE)
        slots, places[used] = locate(named[used])
        return Located(slots, places)
    if high - low >= 2 * len(named):  # too sparse for a table, so sort
        return Located(*np.unique(named, return_inverse=True))
    places = named - low
    present = np.zeros(high - low + 1, bool)
    present[places] = True
    slots = np.flatnonzero(present) + low
    if len(slots) < len(present):
        places = select(np.cumsum(present) - 1, 0, places)
    return Located(slots, places)


def select(table: Array, axis: int, places: Array, *fill: Array) -> Array:
    """Given a `fill`, a place may be NOWHERE."""
    rule = BY_ROW.ignoring(NOWHERE if fill else None)
    selected: Array = CPU.compute(GATHER.along(axis, rule=rule), table, places, *fill)
    return selected


def overwritten(
    start: Array, axis: int, places: Array, values: Array, ignored: int | None = None
) -> Array:
    """A copy of `start` with slices replaced. Of several for one place, the last wins."""
    scatter = SCATTER.along(axis, rule=BY_ROW.ignoring(ignored))
    result: Array = CPU.compute(scatter, start, places, values, None)
    return result


def within(slots: Array, runs: Array) -> Array:
    """The places of the sorted slots that lie in any of the runs, given as rows of start, stop."""
    starts, stops = np.searchsorted(slots, runs).T
    lengths = stops - starts
    places: Array = np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
    return places


@dataclass(frozen=True)
class Addressing:
    """How one of an op's indices points into a table."""

    op: str
    bounds: Bounds
    rule: IndexRule

    @property
    def dim(self) -> int:
        return self.bounds.dim

    @property
    def size(self) -> int:
        return self.bounds.size

    @property
    def by_row(self) -> bool:
        return self.rule.by_row

    @property
    def checked_rule(self) -> IndexRule:
        """The rule for a chunk that has been through `checked`."""
        return self.rule.ignoring(nowhere_if(self.bounds.ignored))

    @property
    def axis(self) -> int:
        """The axis that slots lie along, in a block that has been through `flat`."""
        return self.dim if self.by_row else 0

    def slots_per_slice(self, block: Shape) -> int:
        return 1 if self.by_row else math.prod(replaced(block, self.dim, 1))

    def flat(self, block: Array) -> Array:
        return block if self.by_row else np.moveaxis(block, self.dim, 0).reshape(-1)

    def unflat(self, values: Array, shape: Shape) -> Array:
        if self.by_row:
            return values
        others = (*shape[: self.dim], *shape[self.dim + 1 :])
        return np.moveaxis(values.reshape(shape[self.dim], *others), 0, self.dim)

    def checked(self, chunk: Array, origin: Sequence[int]) -> Array:
        """A chunk of the index as the kernels take it, with NOWHERE for the ignored value.
        It starts at `origin` in the whole index."""
        ignored = self.bounds.ignored
        index = chunk.reshape(-1) if self.by_row else chunk
        try:
            native.module.check_index(readable(index), self.size, ignored=ignored)
        except IndexError:
            problem = out_of_range([(self.bounds, index)]).problem
            position = tuple(start + k for start, k in zip(origin, problem.position, strict=False))
            raise IndexRangeError(replace(problem, position=position), op=self.op) from None
        if ignored is None or ignored == NOWHERE:
            return index
        return np.where(index == ignored, NOWHERE, readable(index))

    def located(self, index: Array, slots_per_entry: int = 0) -> Located:
        """The slots of a checked chunk, or all if there are at most `slots_per_entry` per entry."""
        if 0 < self.size <= slots_per_entry * index.size:
            return Located(None, index)
        named = self.flat(index).astype(np.int64, copy=False)
        width = self.slots_per_slice(index.shape)
        if width > 1:
            named = (named.reshape(-1, width) * width + np.arange(width)).reshape(-1)
        return locate(named)

"""Which entries of a scatter land on a given result cell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._rules.dtypes import Array
from ..._rules.shapes import replaced
from .call import Source
from .lookup import Lookup
from .positions import Position, broadcast_position, inside, ravel, unravel
from .snapshot import KEPT_INDEX, Window, positions


@dataclass(frozen=True)
class Arrivals:
    """The entries that land on one cell, in order, and the source coordinate that each reads."""

    entries: Array
    reads: Array

    def where(self, wanted: Array) -> "Arrivals":
        return Arrivals(self.entries[wanted], self.reads[wanted])


NOTHING = Arrivals(np.empty(0, np.int64), np.empty(0, np.int64))


def _entries_by_target(line: Array, targets: Sequence[int]) -> dict[int, Array]:
    """One scan of a long line serves all of the targets."""
    near = np.flatnonzero((line >= min(targets)) & (line <= max(targets)))
    landed = line[near]
    near = near.astype(np.min_scalar_type(line.size))
    return {target: near[landed == target] for target in targets}


@dataclass(frozen=True)
class DimRoute:
    """An index along one dim."""

    dim: int
    index: Array
    by_element: bool  # Else the index has one dim, and moves whole slices.
    role: str = "index"
    take: Array | None = None

    def kept(self) -> "DimRoute | None":
        """A copy that owns its memory, if that is small."""
        if self.index.size > KEPT_INDEX:
            return None
        take = None if self.take is None else self.take.copy()
        return replace(self, index=self.index.copy(), take=take)

    def first_target(self, rank: int) -> Position | None:
        if not self.index.size:
            return None
        return replaced((0,) * rank, self.dim, max(self.index.item(0), 0))

    def choosing(self, at: Position, entry: int) -> tuple[Source, ...]:
        """The cells of the user's index arrays that send `entry` to `at`."""
        place = replaced(at, self.dim, entry) if self.by_element else (entry,)
        return ((self.role, place),) + (("take", place),) * (self.take is not None)

    def arrivals(self, window: Window) -> dict[Position, Arrivals]:
        """Cells that share a line of the index share one scan of it, and its outcome."""
        lines: dict[int, dict[int, Arrivals]] = {}
        found = {}
        for at in positions(window):
            line = self._line(at)
            if line is None:
                found[at] = NOTHING
                continue
            if (address := line.ctypes.data) not in lines:
                lines[address] = {
                    target: Arrivals(hits, hits if self.take is None else self.take[hits])
                    for target, hits in _entries_by_target(line, window[self.dim]).items()
                }
            found[at] = lines[address][at[self.dim]]
        return found

    def _line(self, at: Position) -> Array | None:
        if not self.by_element:
            return self.index
        if not self.index.size or not inside(replaced(at, self.dim, 0), self.index.shape):
            return None
        return self.index[replaced(at, self.dim, slice(None))]


@dataclass(frozen=True)
class SegmentRoute(DimRoute):
    """An index that was worked out from offsets. The user sees only those."""

    offset_rows: tuple[int, ...] = ()  # The offsets' shape, without its last dim.

    def choosing(self, at: Position, entry: int) -> tuple[Source, ...]:
        row = broadcast_position(at[: self.dim], self.offset_rows)
        return ((self.role, (*row, at[self.dim])),)


@dataclass(frozen=True)
class KeyRoute:
    lookup: Lookup

    def kept(self) -> "KeyRoute | None":
        lookup = self.lookup.kept()
        return None if lookup is None else KeyRoute(lookup)

    def first_target(self, rank: int) -> Position | None:
        shape = self.lookup.addressing.shape
        return None if 0 in shape else self.lookup.cell((0,) * len(shape))

    def choosing(self, at: Position, entry: int) -> tuple[Source, ...]:
        addressing = self.lookup.addressing
        held = unravel(self.lookup.slots.item(entry), addressing.sizes)
        return addressing.choosing(unravel(entry, addressing.entries), held)

    def arrivals(self, window: Window) -> dict[Position, Arrivals]:
        addressing = self.lookup.addressing
        found = dict.fromkeys(positions(window), NOTHING)
        slots = {
            at: ravel(located[1], addressing.sizes)
            for at in found
            if (located := addressing.locate(at)) is not None
        }
        if slots:
            hits = _entries_by_target(self.lookup.slots, [*set(slots.values())])
            found |= {at: Arrivals(hits[slot], hits[slot]) for at, slot in slots.items()}
        return found


Route = DimRoute | KeyRoute

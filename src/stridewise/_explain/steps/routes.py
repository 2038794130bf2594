"""Which entries of a scatter's index land on a given result cell."""

from dataclasses import dataclass, replace

import numpy as np

from ..._rules.dtypes import Array
from ..._rules.shapes import replaced
from .positions import Position, inside
from .snapshot import KEPT_INDEX, Window, positions


@dataclass(frozen=True)
class Arrivals:
    """The entries that land on one cell, in order, and the source coordinate that each reads."""

    entries: Array
    reads: Array


NOTHING = Arrivals(np.empty(0, np.int64), np.empty(0, np.int64))


@dataclass(frozen=True)
class Route:
    dim: int
    index: Array
    by_element: bool  # Else the index has one dim, and moves whole slices.
    take: Array | None = None

    def kept(self) -> "Route | None":
        """A copy that owns its memory, if that is small."""
        if self.index.size > KEPT_INDEX:
            return None
        take = None if self.take is None else self.take.copy()
        return replace(self, index=self.index.copy(), take=take)

    def arrivals(self, window: Window) -> dict[Position, Arrivals]:
        """Cells that share a line of the index share one scan of it, and its outcome."""
        lines: dict[int, dict[int, Arrivals]] = {}
        found = {}
        for at in positions(window):
            line = self._line(at)
            if line is None:
                found[at] = NOTHING
                continue
            if line.ctypes.data not in lines:
                lines[line.ctypes.data] = self._scan(line, window[self.dim])
            found[at] = lines[line.ctypes.data][at[self.dim]]
        return found

    def _line(self, at: Position) -> Array | None:
        if not self.by_element:
            return self.index
        if not self.index.size or not inside(replaced(at, self.dim, 0), self.index.shape):
            return None
        return self.index[replaced(at, self.dim, slice(None))]

    def _scan(self, line: Array, targets: tuple[int, ...]) -> dict[int, Arrivals]:
        near = np.flatnonzero((line >= targets[0]) & (line <= targets[-1]))
        landed = line[near]
        near = near.astype(np.min_scalar_type(line.size))
        entries = {target: near[landed == target] for target in targets}
        return {
            target: Arrivals(hits, hits if self.take is None else self.take[hits])
            for target, hits in entries.items()
        }

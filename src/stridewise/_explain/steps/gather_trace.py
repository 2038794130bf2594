"""gather and index_select: each result cell is one input cell."""

from dataclasses import dataclass, replace
from typing import Any

from ..._rules.dtypes import Array
from ..._rules.shapes import replaced
from .call import Call, Disagreement, Source
from .index_reading import borrow_index, borrow_row, dim_of, scalar_roles
from .positions import Position
from .snapshot import KEPT_INDEX, Snapshot, focus_in, positions, same_value, window_around


@dataclass(frozen=True)
class Gathered:
    dim: int
    by_element: bool  # gather has an index cell per result cell; index_select, per slice.
    input: Snapshot
    index: Snapshot
    out: Snapshot
    picks: dict[Position, Position]  # From a result cell to its input cell.
    focus: Position | None
    kept_index: Array | None
    scalars: frozenset[str]

    @classmethod
    def trace(cls, call: Call, focus: Position | None) -> "Gathered":
        """Runs before the op, since `out=` may overwrite the input or the index."""
        source, index = borrow_row(call.arguments["input"]), borrow_index(call.arguments["index"])
        dim = dim_of(call, source.ndim)
        by_element = call.by_element
        shape = index.shape if by_element else replaced(source.shape, dim, index.size)
        focus = focus_in(shape, focus)
        window = window_around(shape, focus)
        cells = sorted(positions(window), key=lambda at: at != focus)
        picks = {at: replaced(at, dim, index.item(at if by_element else at[dim])) for at in cells}
        return cls(
            dim,
            by_element,
            Snapshot.near(source, list(picks.values())),
            Snapshot.of(index, window if by_element else (window[dim],)),
            Snapshot(shape, window, {at: source.item(pick) for at, pick in picks.items()}),
            picks,
            focus,
            index.copy() if index.size <= KEPT_INDEX else None,
            scalar_roles(call),
        )

    def checked(self, result: Any) -> "Gathered":
        real = Snapshot.of(borrow_row(result), self.out.window)
        if real.shape != self.out.shape or not all(
            same_value(real.values[at], value) for at, value in self.out.values.items()
        ):
            raise Disagreement
        return replace(self, out=real)

    def index_position(self, at: Position) -> Position:
        return at if self.by_element else (at[self.dim],)

    def sources(self, at: Position) -> list[Source] | None:
        at = at or (0,)
        pick = self.picks.get(at)
        if pick is None:
            if self.kept_index is None:
                return None
            pick = replaced(at, self.dim, self.kept_index.item(self.index_position(at)))
        return [("input", () if "input" in self.scalars else pick)]

"""Layout ops: a result that lies on its input's storage, or on a copy."""

from dataclasses import dataclass, replace
from typing import Any

from ..._rules.dtypes import Array
from ..._rules.layout import Layout
from .call import Disagreement, Source
from .inspection import storage_of, values_of
from .placement import Placement, position_at
from .positions import Position, ravel, unravel
from .snapshot import (
    WHOLE_CELLS,
    Snapshot,
    Window,
    focus_in,
    positions,
    same_value,
    value_at,
    window_around,
    window_on,
)

# Of a storage too long to draw whole.
STRIP_CELLS = 12


@dataclass(frozen=True)
class Stretch:
    """The kept cells of a storage, by address."""

    size: int
    values: dict[int, Any]

    @classmethod
    def of(cls, storage: Array | None, size: int, wanted: list[int]) -> "Stretch":
        kept = range(size) if size <= WHOLE_CELLS else list(dict.fromkeys(wanted))[:STRIP_CELLS]
        return cls(
            size, {at: None if storage is None else value_at(storage, at) for at in sorted(kept)}
        )


@dataclass(frozen=True)
class Laid:
    """One array on its storage."""

    placement: Placement
    grid: Snapshot
    stretch: Stretch

    @property
    def layout(self) -> Layout:
        return self.placement.layout

    @classmethod
    def of(cls, array: Any, placement: Placement, window: Window, first: list[Position]) -> "Laid":
        """Read through the storage, since `array` may have taken another layout in place."""
        layout, storage = placement.layout, storage_of(array, placement)
        values = {
            at: None if storage is None else value_at(storage, layout.address(at))
            for at in positions(window)
        }
        wanted = [layout.address(at) for at in first or values]
        stretch = Stretch.of(storage, placement.storage_size, wanted)
        return cls(placement, Snapshot(layout.shape, window, values), stretch)

    @classmethod
    def around(cls, array: Any, placement: Placement, focus: Position | None) -> "Laid":
        """The array as it is now, checked against its own values."""
        window = window_around(placement.layout.shape, focus)
        laid = cls.of(array, placement, window, reading_from(window, focus))
        real = values_of(array)
        if real is not None and not all(
            same_value(value_at(real, at), value) for at, value in laid.grid.values.items()
        ):
            raise Disagreement
        return laid


def reading_from(window: Window, focus: Position | None) -> list[Position]:
    """The window's cells in reading order, starting at the focus's row."""
    cells = list(positions(window))
    start = next((n for n, at in enumerate(cells) if focus and at[:-1] == focus[:-1]), 0)
    return cells[start:] + cells[:start]


@dataclass(frozen=True)
class Shown:
    """An array that was handed to `explain` by itself."""

    out: Laid
    focus: Position | None

    def sources(self, at: Position) -> list[Source]:
        return [("storage", (self.out.layout.address(at),))]


def trace_back(at: Position, old: Layout, new: Layout, in_order: bool) -> Source:
    if in_order:
        return "input", unravel(ravel(at, new.shape), old.shape)
    address = new.address(at)
    found = position_at(old, address)
    # as_strided and resize_ can reach elements that the input does not show.
    return ("storage", (address,)) if found is None else ("input", found)


@dataclass(frozen=True)
class Viewed:
    input: Laid
    out: Laid
    in_order: bool  # Cells keep their row-major order, not (or not only) their addresses.
    focus: Position | None

    @classmethod
    def trace(
        cls,
        array: Any,
        old: Placement,
        result: Any,
        new: Placement,
        in_order: bool,
        focus: Position | None,
    ) -> "Viewed":
        focus = focus_in(new.layout.shape, focus)
        out = Laid.around(result, new, focus)
        cells = reading_from(out.grid.window, focus)
        traced = {at: trace_back(at, old.layout, new.layout, in_order) for at in cells}
        read = {at: position for at, (role, position) in traced.items() if role == "input"}
        storage = storage_of(array, old)
        if storage is not None and not all(
            same_value(value_at(storage, old.layout.address(position)), out.grid.values[at])
            for at, position in read.items()
        ):
            raise Disagreement
        wanted = list(read.values())
        first = [read[focus]] if focus in read else []
        source = Laid.of(array, old, window_on(old.layout.shape, first + wanted), wanted)
        return cls(source, out, in_order, focus)

    @property
    def copied(self) -> bool:
        return self.input.placement.storage_id != self.out.placement.storage_id

    def sources(self, at: Position) -> list[Source]:
        return [trace_back(at, self.input.layout, self.out.layout, self.in_order)]


@dataclass(frozen=True)
class Resized:
    input: Laid
    out: Laid
    zeroed: bool  # We clear new elements; PyTorch leaves whatever the memory held.
    focus: Position | None

    @classmethod
    def trace(
        cls, before: Laid, array: Any, new: Placement, zeroed: bool, focus: Position | None
    ) -> "Resized":
        focus = focus_in(new.layout.shape, focus)
        out = Laid.around(array, new, focus)
        old, storage = before.stretch, storage_of(array, new)
        if storage is not None and not all(
            same_value(value_at(storage, at), value) for at, value in old.values.items()
        ):
            raise Disagreement
        if new.storage_size > WHOLE_CELLS:
            # The places worth seeing on a long storage: where the array and the old storage end.
            ends = {new.layout.offset + new.layout.numel(), old.size}
            wanted = [at for end in ends for at in range(end - 2, end + 2)]
            wanted += [new.layout.address(at) for at in reading_from(out.grid.window, focus)]
            wanted = [at for at in wanted if 0 <= at < new.storage_size]
            out = replace(out, stretch=Stretch.of(storage, new.storage_size, wanted))
        return cls(before, out, zeroed, focus)

    @property
    def moved(self) -> bool:
        return self.out.placement.storage_size > self.input.placement.storage_size

    def sources(self, at: Position) -> list[Source]:
        if self.out.layout.address(at) >= self.input.placement.storage_size:
            return []
        return [trace_back(at, self.input.layout, self.out.layout, in_order=False)]

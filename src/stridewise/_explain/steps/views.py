"""Layout ops: a result that lies on its input's storage, or on a copy."""

from dataclasses import dataclass, replace
from typing import Any

from .call import Disagreement, Source
from .layout import Layout, Position, ravel, unravel
from .reading import Array, storage_of, values_of
from .snapshot import (
    WHOLE_CELLS,
    Snapshot,
    Window,
    focus_in,
    positions,
    same_value,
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
        return cls(size, {at: None if storage is None else storage.item(at) for at in sorted(kept)})


@dataclass(frozen=True)
class Laid:
    """One array on its storage."""

    layout: Layout
    grid: Snapshot
    stretch: Stretch

    @classmethod
    def of(cls, array: Any, layout: Layout, window: Window, first: list[Position]) -> "Laid":
        """Read through the storage, since `array` may have taken another layout in place."""
        storage = storage_of(array, layout)
        values = {
            at: None if storage is None else storage.item(layout.address(at))
            for at in positions(window)
        }
        wanted = [layout.address(at) for at in first or values]
        stretch = Stretch.of(storage, layout.storage_size, wanted)
        return cls(layout, Snapshot(layout.shape, window, values), stretch)

    @classmethod
    def around(cls, array: Any, layout: Layout, focus: Position | None) -> "Laid":
        """The array as it is now, checked against its own values."""
        window = window_around(layout.shape, focus)
        laid = cls.of(array, layout, window, reading_from(window, focus))
        real = values_of(array)
        if real is not None and not all(
            same_value(real.item(at), value) for at, value in laid.grid.values.items()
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
    found = old.position(address)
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
        old: Layout,
        result: Any,
        new: Layout,
        in_order: bool,
        focus: Position | None,
    ) -> "Viewed":
        focus = focus_in(new.shape, focus)
        out = Laid.around(result, new, focus)
        cells = reading_from(out.grid.window, focus)
        traced = {at: trace_back(at, old, new, in_order) for at in cells}
        read = {at: position for at, (role, position) in traced.items() if role == "input"}
        storage = storage_of(array, old)
        if storage is not None and not all(
            same_value(storage.item(old.address(position)), out.grid.values[at])
            for at, position in read.items()
        ):
            raise Disagreement
        wanted = list(read.values())
        first = [read[focus]] if focus in read else []
        source = Laid.of(array, old, window_on(old.shape, first + wanted), wanted)
        return cls(source, out, in_order, focus)

    @property
    def copied(self) -> bool:
        return self.input.layout.storage_id != self.out.layout.storage_id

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
        cls, before: Laid, array: Any, new: Layout, zeroed: bool, focus: Position | None
    ) -> "Resized":
        focus = focus_in(new.shape, focus)
        out = Laid.around(array, new, focus)
        old, storage = before.stretch, storage_of(array, new)
        if storage is not None and not all(
            same_value(storage.item(at), value) for at, value in old.values.items()
        ):
            raise Disagreement
        if new.storage_size > WHOLE_CELLS:
            # The places worth seeing on a long storage: where the array and the old storage end.
            ends = {new.offset + new.numel, old.size}
            wanted = [at for end in ends for at in range(end - 2, end + 2)]
            wanted += [new.address(at) for at in reading_from(out.grid.window, focus)]
            wanted = [at for at in wanted if 0 <= at < new.storage_size]
            out = replace(out, stretch=Stretch.of(storage, new.storage_size, wanted))
        return cls(before, out, zeroed, focus)

    @property
    def moved(self) -> bool:
        return self.out.layout.storage_size > self.input.layout.storage_size

    def sources(self, at: Position) -> list[Source]:
        if self.out.layout.address(at) >= self.input.layout.storage_size:
            return []
        return [trace_back(at, self.input.layout, self.out.layout, in_order=False)]

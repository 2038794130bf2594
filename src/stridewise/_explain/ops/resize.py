"""resize_: which cells are kept, hidden, shown again and new."""

from dataclasses import dataclass, replace
from typing import Any

from ..arrays import Placement, placement_of, position_at, storage_of
from ..render.grids import key
from ..render.scene import Drawing, Keyed, Look, Note, Paint
from ..render.words import counted, number, ref
from ..snapshot import WHOLE_CELLS, Position, Source, focus_in, same_value, value_at
from ..step import Disagreement, Facts, Site, draw
from .advice import Advice
from .call import Call
from .views import Laid, Stretch, asked_sizes, laid_grid, reading_from, strip, trace_back


@dataclass(frozen=True)
class Resized(Facts):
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

    @property
    def is_whole(self) -> bool:
        return self.out.grid.whole


def ignored_strides(call: Call) -> Advice | None:
    placement, sizes = placement_of(call.arguments["input"]), asked_sizes(call)
    if placement is None or (old := placement.layout).is_contiguous() or old.shape == sizes:
        return None
    return Advice(
        f"resize_ of a non-contiguous tensor ignores its strides {old.strides}: it reads the "
        f"storage in order from offset {old.offset}, not the elements that the tensor showed."
    )


_MEANINGS = {
    Look.LIT: "kept",
    Look.HIDDEN: "hidden, still in storage",
    Look.BACK: "hidden before, shown now",
    Look.NEW: "new",
}


@draw.register
def _draw(facts: Resized, site: Site) -> Drawing:
    names = site.names
    old, new = facts.input.layout, facts.out.layout
    after = (
        facts.out if facts.zeroed else _unknown_past(facts.out, facts.input.placement.storage_size)
    )
    focused = None if facts.focus is None else new.address(facts.focus)

    def stored(address: int) -> Paint:
        was, now = position_at(old, address) is not None, position_at(new, address) is not None
        if address >= facts.input.placement.storage_size:
            look = Look.NEW
        elif now:
            look = Look.LIT if was else Look.BACK
        else:
            look = Look.HIDDEN
        return Paint(look, focus=address == focused)

    def shown(position: Position) -> Paint:
        address = new.address(position)
        sources = [("storage", (address,)), *facts.sources(position)]
        stages = dict.fromkeys(ref(*source) for source in [("out", position), *sources])
        formula = " = ".join([*stages, number(after.grid.values[position])])
        keys = tuple(key(*source) for source in sources)
        return replace(stored(address), sources=keys, formula=formula)

    names = {**names, "out": names.get("input", "")}
    before = laid_grid("input", names, facts.input, lambda p: stored(old.address(p)))
    drawing = Drawing(
        sentence="The new shape is laid over the storage in order, whatever the old one showed.",
        grids=[
            replace(before, title="before"),
            replace(laid_grid("out", names, after, shown), title="after"),
        ],
        notes=[Note("note", _storage_note(facts))],
    )
    title = "new storage" if facts.moved else "same storage"
    drawing.strips.append(strip("storage", title, after.stretch, stored))
    looks = {stored(address).look for address in after.stretch.values}
    drawing.legend = [Keyed(text, Paint(look)) for look, text in _MEANINGS.items() if look in looks]
    if facts.focus is not None:
        drawing.formulas = [Keyed(shown(facts.focus).formula, shown(facts.focus))]
    return drawing


def _unknown_past(laid: Laid, size: int) -> Laid:
    """Uninitialised memory differs from run to run, and its values mean nothing."""
    cells = {p: "?" if laid.layout.address(p) >= size else v for p, v in laid.grid.values.items()}
    stored = {address: "?" if address >= size else v for address, v in laid.stretch.values.items()}
    return Laid(
        laid.placement, replace(laid.grid, values=cells), replace(laid.stretch, values=stored)
    )


def _storage_note(facts: Resized) -> str:
    old, new = facts.input.placement.storage_size, facts.out.placement.storage_size
    if not facts.moved:
        return f"The storage did not move, and still holds {counted(new, 'element')}."
    fresh = "zero" if facts.zeroed else "uninitialised (?)"
    return (
        f"The storage moved: it grew from {old:,} to {counted(new, 'element')}, and every view of "
        f"it follows. New elements are {fresh}."
    )

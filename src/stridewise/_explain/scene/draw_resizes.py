"""resize_: which cells are kept, hidden, shown again and new."""

from dataclasses import replace

from ..steps.placement import position_at
from ..steps.positions import Position
from ..steps.view_trace import Laid, Resized
from .grids import Names, key, laid_grid, strip
from .model import Drawing, Keyed, Look, Note, Paint
from .words import at, counted, number

_MEANINGS = {
    Look.LIT: "kept",
    Look.HIDDEN: "hidden, still in storage",
    Look.BACK: "hidden before, shown now",
    Look.NEW: "new",
}


def draw(facts: Resized, names: Names) -> Drawing:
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
        stages = dict.fromkeys(at(*source) for source in [("out", position), *sources])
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

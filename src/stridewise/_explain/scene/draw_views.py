"""Layout ops: grids above their storage. A colour is a row, followed down into the storage."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..._rules.layout import Layout
from ..steps.placement import seam_against
from ..steps.positions import Position, ravel
from ..steps.site import Origin
from ..steps.view_trace import Laid, Shown, Viewed
from .grids import DIM, PLAIN, Names, key, laid_grid, legend_for, strip
from .model import Drawing, Keyed, Look, Note, Paint
from .words import at, history, letters, number, operand


def draw_array(role: str, laid: Laid, marked: Sequence[Position], names: Names) -> Drawing:
    layout = laid.layout
    addresses = {position: layout.address(position) for position in laid.grid.values}
    tones = _tones(addresses, {position: position[:-1] for position in addresses})
    cells = {
        position: Paint(
            Look.LIT,
            tones[address],
            (key("storage", (address,)),),
            _addressed(role, position, laid),
            position in marked,
        )
        for position, address in addresses.items()
    }
    stored = _Stored(tones, [layout.address(position) for position in marked], laid.grid.whole)
    order = _reading_order(addresses, layout)
    worked = next((p for p in marked if p in cells), None) or _worth_working(laid, {})
    if worked is not None:
        cells[worked] = replace(cells[worked], focus=True)
    return Drawing(
        sentence="The strides say how far a step along each dim moves in the storage.",
        colours=_colours(role, layout),
        rule=_rule(role, layout),
        grids=[laid_grid(role, names, laid, cells.__getitem__)],
        strips=[strip("storage", "storage", laid.stretch, stored.paint, layout, order)],
        formulas=[] if worked is None else [Keyed(cells[worked].formula, cells[worked])],
    )


def draw_shown(facts: Shown, names: Names) -> Drawing:
    return draw_array("array", facts.out, [] if facts.focus is None else [facts.focus], names)


def draw_view(facts: Viewed, names: Names, origins: tuple[Origin, ...], op: str) -> Drawing:
    old, new = facts.input.layout, facts.out.layout
    traced = {position: facts.sources(position)[0] for position in facts.out.grid.values}
    addresses = {
        position: old.address(place) if role == "input" else place[0]
        for position, (role, place) in traced.items()
    }
    # A flat result has one row, so there the input's rows tell more.
    rows = {p: p[:-1] if len(p) > 1 else place[:-1] for p, (_, place) in traced.items()}
    tones = _tones(addresses, rows)
    places = {position: place for position, (_, place) in traced.items()}
    worked = _worth_working(facts.out, places) if facts.focus is None else facts.focus
    out = {}
    for position, (role, place) in traced.items():
        sources = [key(role, place), key("storage", (addresses[position],))]
        formula = _addressed("out", position, facts.out, at(role, place) if role == "input" else "")
        if facts.copied:
            sources.append(key("copy", (new.address(position),)))
            value = number(facts.out.grid.values[position])
            origin = f"{at(role, place)} = {at('storage', [addresses[position]])}"
            formula = f"{at('out', position)} = {origin} = {value}"
            formula += f", copied to address {new.address(position)}"
        tone = tones[addresses[position]]
        out[position] = Paint(Look.LIT, tone, tuple(sources), formula, position == worked)

    stored = _Stored(
        tones, [] if facts.focus is None else [addresses[facts.focus]], facts.out.grid.whole
    )

    def given(position: Position) -> Paint:
        is_worked = worked is not None and traced[worked] == ("input", position)
        return replace(stored.paint(old.address(position)), focus=is_worked)

    grids = [
        laid_grid("input", names, facts.input, given),
        laid_grid("out", names, facts.out, out.__getitem__),
    ]
    drawing = Drawing(
        sentence=_sentence(facts),
        colours=_colours("out", new) if len(new.shape) > 1 else _colours("input", old),
        grids=grids,
        legend=legend_for(grids, {Look.DIM: "not in the result"}),
        formulas=[] if worked is None else [Keyed(out[worked].formula, out[worked])],
    )
    order, stretch = _reading_order(addresses, new), facts.input.stretch
    if not facts.copied:
        drawing.rule = _rule("out", new)
        drawing.strips = [
            strip("storage", "shared storage", facts.out.stretch, stored.paint, new, order)
        ]
        return drawing
    copies = {new.address(p): replace(paint, sources=(), formula="") for p, paint in out.items()}
    drawing.strips = [
        strip("storage", "input's storage", stretch, stored.paint, old, order),
        strip("copy", "out's new storage", facts.out.stretch, lambda a: copies.get(a, PLAIN), new),
    ]
    drawing.notes = _why_copied(op, old, new, origins)
    return drawing


def _sentence(facts: Viewed) -> str:
    old, new = facts.input.layout, facts.out.layout
    if facts.copied:
        return "The elements are copied into a new storage, and keep their reading order."
    if old == new:
        return "Nothing changes: out has the input's storage, shape and strides."
    if facts.in_order:
        return "No data moves: the same elements, in the same order, are cut into a new shape."
    if any(size > 1 and not step for size, step in zip(new.shape, new.strides, strict=True)):
        return "No data moves: a stride of 0 shows the same elements again and again."
    if new.numel() < old.numel():
        return "No data moves: out is a window on part of the same storage."
    return "No data moves: out reads the same storage with other strides."


def _colours(role: str, layout: Layout) -> str:
    if len(layout.shape) < 2:
        return "The coloured cells are those that are shown."
    outer = zip(layout.shape[:-1], layout.strides, strict=False)
    shared = any(size > 1 and not step for size, step in outer)
    repeats = ", with the rows that repeat it" if shared else ""
    return f"A colour is one row of {role}{repeats}."


class _Stored:
    """Paints a storage address by the row that reads it."""

    def __init__(self, tones: Mapping[int, int], marked: list[int], complete: bool) -> None:
        self._tones, self._marked = tones, marked
        self._unread = DIM if complete else PLAIN

    def paint(self, address: int) -> Paint:
        if address not in self._tones:
            return self._unread
        return Paint(Look.LIT, self._tones[address], focus=address in self._marked)


def _tones(addresses: Mapping[Position, int], rows: Mapping[Position, Position]) -> dict[int, int]:
    """By address. Where rows overlap, as after expand, the first to read a cell colours it."""
    of_row: dict[Position, int] = {}
    tones: dict[int, int] = {}
    for position, address in addresses.items():
        if address not in tones:
            tones[address] = of_row.setdefault(rows[position], len(of_row))
    return tones


def _reading_order(addresses: Mapping[Position, int], layout: Layout) -> dict[int, str]:
    reads: dict[int, list[int]] = {}
    for position, address in addresses.items():
        reads.setdefault(address, []).append(ravel(position, layout.shape))
    return {
        address: ",".join(map(str, turns[:3])) + (",.." if len(turns) > 3 else "")
        for address, turns in reads.items()
    }


def _sum(layout: Layout, coordinates: Iterable[int | str]) -> str:
    steps = (f"{c}*{operand(step)}" for c, step in zip(coordinates, layout.strides, strict=True))
    return " + ".join([str(layout.offset), *steps])


def _rule(role: str, layout: Layout) -> str:
    axes = letters(len(layout.shape))
    return f"{at(role, axes)} = storage[{_sum(layout, axes)}]"


def _addressed(role: str, position: Position, laid: Laid, also: str = "") -> str:
    value = laid.grid.values[position]
    stages = [
        at(role, position),
        f"storage[{_sum(laid.layout, position)}]",
        at("storage", [laid.layout.address(position)]),
        also,
        "" if value is None else number(value),
    ]
    return " = ".join(dict.fromkeys(filter(None, stages)))


def _worth_working(laid: Laid, came_from: Mapping[Position, Position]) -> Position | None:
    """A cell to work through: one that moves, and in which every stride plays a part."""

    def dullness(position: Position) -> tuple[bool, int, int]:
        return came_from.get(position) == position, position.count(0), -len(set(position))

    on_strip = (p for p in laid.grid.values if laid.layout.address(p) in laid.stretch.values)
    return min(on_strip, key=dullness, default=None)


def seam_text(layout: Layout, seam: tuple[int, int]) -> str:
    outer, inner = seam
    size, stride = layout.shape[inner], layout.strides[inner]
    return (
        f"dims {outer} and {inner} cannot merge. One stride can walk both only if "
        f"stride[{outer}] = size[{inner}] * stride[{inner}] = {size} * {stride} = {size * stride}, "
        f"but it is {layout.strides[outer]}."
    )


def _why_copied(op: str, old: Layout, new: Layout, origins: tuple[Origin, ...]) -> list[Note]:
    if seam := seam_against(old, new.shape):
        why = f"No view has this shape: the input's {seam_text(old, seam)}"
    elif op == "contiguous" and not old.is_contiguous():
        why = "The input is not contiguous: reading it row by row jumps about in its storage."
    else:
        return []
    return [Note("why", why), *([Note("cause", history(origins))] if origins else [])]

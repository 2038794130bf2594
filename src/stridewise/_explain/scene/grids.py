"""Lays a snapshot out as labelled slices, and a storage as a strip."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import product

from ..._rules.layout import Layout
from ..._rules.shapes import replaced
from ..steps.positions import Position
from ..steps.snapshot import Snapshot
from ..steps.view_trace import Laid, Stretch
from .model import Cell, Grid, Keyed, Look, Paint, Sheet, Slot, Strip
from .words import counted, number, visible

ALL_FORMULAS = 9
SOME_FORMULAS = 4

PLAIN, DIM = Paint(), Paint(Look.DIM)

Names = Mapping[str, str]


def key(role: str, position: Position) -> str:
    return "-".join([role, *map(str, position)])


def with_gaps(kept: Iterable[int], size: int) -> tuple[int | None, ...]:
    marked: list[int | None] = []
    expected = 0
    for coordinate in kept:
        marked += [coordinate] if coordinate == expected else [None, coordinate]
        expected = coordinate + 1
    return tuple(marked if expected >= size else [*marked, None])


def _axis(kept: tuple[int, ...], size: int) -> tuple[int | None, ...]:
    """Where the coordinates are scattered, their labels say so better than a gap after each."""
    marked = with_gaps(kept, size)
    inner = marked[1:-1]
    if inner.count(None) <= 1:
        return marked
    return (marked[0], *(one for one in inner if one is not None), marked[-1])


def grid(
    role: str,
    names: Names,
    snapshot: Snapshot,
    paint: Callable[[Position], Paint] = lambda position: PLAIN,
    upright: bool = False,
) -> Grid:
    """`upright` stands a 1-D array on end, to line up with the rows that it indexes."""
    shape, window = snapshot.shape, snapshot.window
    rank = len(shape)
    upright = upright and rank == 1
    rows = _axis(window[-1], shape[-1]) if upright else (0,)
    columns = _axis(window[-1], shape[-1]) if rank and not upright else (0,)
    if rank > 1:
        rows = _axis(window[-2], shape[-2])

    sheets = []
    for lead in product(*window[:-2]) if snapshot.values else ():
        cells = {}
        for tail in product(*window[-2:]):
            position = (*lead, *tail)
            row, column = (*tail, 0) if upright else (0, 0, *tail)[-2:]
            text = number(snapshot.values[position])
            cells[row, column] = Cell(key(role, position), text, paint(position))
        sheets.append(Sheet(f"[{', '.join([*map(str, lead), ':', ':'])}]" if lead else "", cells))

    if not snapshot.values:
        caption = f"{shape}, empty"
    else:
        caption = str(shape) if snapshot.whole else f"window on {shape}"
    name = visible(names.get(role, ""))
    return Grid(
        role,
        "" if name == role else name,
        (caption if rank else "scalar",),
        rows,
        columns,
        label_rows=rank > 1 or upright,
        label_columns=rank > 0 and not upright,
        sheets=tuple(sheets),
        is_result=role == "out",
    )


def laid_grid(role: str, names: Names, laid: Laid, paint: Callable[[Position], Paint]) -> Grid:
    layout = laid.layout
    plain = grid(role, names, laid.grid, paint)
    shape = f"shape {layout.shape}" if laid.grid.whole else plain.captions[0]
    order = "contiguous" if layout.is_contiguous() else "not contiguous"
    return replace(
        plain, captions=(shape, f"strides {layout.strides}", f"offset {layout.offset}, {order}")
    )


def strip(
    role: str,
    title: str,
    stretch: Stretch,
    paint: Callable[[int], Paint],
    layout: Layout | None = None,
    order: Mapping[int, str] | None = None,
) -> Strip:
    """With a `layout`, its strides are marked as hops from its first element."""
    slots = tuple(
        None
        if address is None
        else Slot(
            address,
            Cell(key(role, (address,)), number(stretch.values[address]), paint(address)),
            (order or {}).get(address, ""),
        )
        for address in with_gaps(stretch.values, stretch.size)
    )
    hops = set()
    if layout is not None and layout.numel():
        steps = zip(layout.shape, layout.strides, strict=True)
        hops = {(layout.offset, layout.offset + step) for size, step in steps if size > 1 and step}
    caption = counted(stretch.size, "element")
    if len(stretch.values) < stretch.size:
        caption = f"window on {caption}"
    return Strip(title, caption, slots, tuple(sorted(hops, key=lambda h: (abs(h[1] - h[0]), h))))


def tones_of(values: Iterable[int]) -> dict[int, int]:
    return {value: tone for tone, value in enumerate(sorted(set(values)))}


def chosen_formulas(
    cells: Mapping[Position, Paint], dim: int, by_element: bool, focus: Position | None
) -> list[Keyed]:
    """All of a few. Of many: the focus, then one of each colour, in the order given."""
    paints = list(cells.values())
    if cells and not by_element:
        # Whole slices move alike, so one line through them along `dim` tells all.
        line = replaced(focus or next(iter(cells)), dim, 0)
        paints = [paint for at, paint in cells.items() if replaced(at, dim, 0) == line]
    if len(paints) > ALL_FORMULAS:
        one_of_each = {(paint.look, paint.tone): paint for paint in reversed(paints)}
        samples = [paint for paint in paints if paint in one_of_each.values()]
        focused = [paint for paint in paints if paint.focus]
        paints = list(dict.fromkeys([*focused, *samples, *paints]))[:SOME_FORMULAS]
    return [Keyed(paint.formula, paint) for paint in paints]


def legend_for(grids: Iterable[Grid], meanings: Mapping[Look, str]) -> list[Keyed]:
    used = {cell.paint.look for one in grids for s in one.sheets for cell in s.cells.values()}
    return [Keyed(text, Paint(look)) for look, text in meanings.items() if look in used]

"""Lays a snapshot out as labelled slices, and chooses their colours and formulas."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product

from ..snapshot import Position, Snapshot
from .scene import Cell, Grid, Keyed, Look, Mark, Paint, Sheet
from .words import number, visible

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
    marked: Sequence[int] = (),
) -> Grid:
    """`upright` stands a 1-D array on end, to line up with the rows that it indexes.

    `marked` holds the dims that the op works along. If there is just one, it is marked.
    """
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
        mark=_mark(marked[0], rank) if len(marked) == 1 and rank > 1 else None,
    )


def _mark(dim: int, rank: int) -> Mark:
    return Mark(dim, {rank - 1: "across", rank - 2: "down"}.get(dim, "from slice to slice"))


def line_of(position: Position, dims: Sequence[int]) -> Position:
    return tuple(position[dim] for dim in dims)


def looks_in(grids: Iterable[Grid]) -> set[Look]:
    return {cell.paint.look for one in grids for s in one.sheets for cell in s.cells.values()}


def legend_for(grids: Iterable[Grid], meanings: Mapping[Look, str]) -> list[Keyed]:
    used = looks_in(grids)
    return [Keyed(text, Paint(look)) for look, text in meanings.items() if look in used]

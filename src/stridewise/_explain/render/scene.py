"""What a picture holds, with no sizes and no colours. All text here is printable, and unescaped."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import product
from typing import NamedTuple

from ..._rules.layout import Layout
from ..positions import Position
from ..snapshot import Snapshot
from .words import counted, number, visible

Names = Mapping[str, str]


class Look(Enum):
    PLAIN = "plain"
    LIT = "lit"  # Takes part, and is coloured by its tone.
    DIM = "dim"  # Takes no part.
    # Is there, and the result does not show it. Notebooks give the class "hidden" no display.
    HIDDEN = "unseen"
    BACK = "back"  # Was hidden, and is shown again.
    NEW = "new"
    BAD = "bad"


@dataclass(frozen=True)
class Paint:
    look: Look = Look.PLAIN
    tone: int = 0  # Cells that belong together share one.
    sources: tuple[str, ...] = ()  # The keys of the cells that this one came from.
    formula: str = ""
    focus: bool = False  # It is outlined: the user's focus, or the cell that is worked through.
    origin: str = ""  # Where it was read from, to be written in the cell.

    def fill(self, count: int) -> int | None:
        """Which of `count` colours fills the cell, if any does."""
        return {Look.LIT: self.tone % count, Look.BACK: 2, Look.NEW: 1}.get(self.look)


PLAIN, DIM = Paint(), Paint(Look.DIM)


class Cell(NamedTuple):
    key: str
    text: str
    paint: Paint


class Sheet(NamedTuple):
    """One 2-D slice."""

    label: str
    cells: dict[tuple[int, int], Cell]


class Mark(NamedTuple):
    """The dim along which an op works."""

    dim: int
    direction: str  # "down", "across" or "from slice to slice"


@dataclass(frozen=True)
class Grid:
    title: str
    name: str  # The user's own.
    captions: tuple[str, ...]
    rows: tuple[int | None, ...]  # None marks rows that are left out.
    columns: tuple[int | None, ...]
    label_rows: bool
    label_columns: bool
    sheets: tuple[Sheet, ...]
    is_result: bool = False
    mark: Mark | None = None

    @property
    def cells(self) -> list[Cell]:
        return [cell for sheet in self.sheets for cell in sheet.cells.values()]


class Slot(NamedTuple):
    address: int
    cell: Cell
    order: str = ""  # When the result reads it.


@dataclass(frozen=True)
class Strip:
    """A storage, in address order."""

    title: str
    caption: str
    slots: tuple[Slot | None, ...]  # None marks addresses that are left out.
    hops: tuple[tuple[int, int], ...] = ()  # One step along each dim, from address to address.


class Keyed(NamedTuple):
    """A line of text beside a sample of the cells that it speaks of."""

    text: str
    paint: Paint


class Note(NamedTuple):
    label: str  # "error", "warning", "why", "cause", "fix" or "note"
    text: str


@dataclass
class Drawing:
    sentence: str = ""  # What the op does, in plain words.
    colours: str = ""  # What a colour means.
    rule: str = ""
    grids: list[Grid] = field(default_factory=list)
    strips: list[Strip] = field(default_factory=list)
    legend: list[Keyed] = field(default_factory=list)
    formulas: list[Keyed] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class Panel:
    title: str
    verdict: str
    mood: str  # "free", "costly" or "failed"
    where: str
    code: tuple[str, ...]
    drawing: Drawing
    brief: str = ""  # If set, this one line stands for the panel, or folds it away.


class SummaryRow(NamedTuple):
    amount: str
    share: float  # Of the largest row.
    where: str
    what: str
    code: str


class Summary(NamedTuple):
    title: str
    rows: tuple[SummaryRow, ...]
    closing: str
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Scene:
    panels: tuple[Panel, ...]
    summary: Summary | None
    alerts: tuple[Note, ...] = ()  # Warnings and failures, which come before all else.
    is_long: bool = False  # Then the summary comes before the panels.

    def parts(self) -> list[Summary | Panel]:
        """In the order of drawing."""
        alerts = [Summary("Warnings and failures", (), "", self.alerts)] if self.alerts else []
        summary = [self.summary] if self.summary else []
        before, after = (summary, []) if self.is_long else ([], summary)
        return [*alerts, *before, *self.panels, *after]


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

    caption = str(shape) if snapshot.whole else f"window on {shape}"
    caption = caption if snapshot.values else f"{shape}, empty"
    directions = {rank - 1: "across", rank - 2: "down"}
    marks = [Mark(dim, directions.get(dim, "from slice to slice")) for dim in marked]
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
        mark=marks[0] if len(marks) == 1 and rank > 1 else None,
    )


def strip(
    role: str,
    title: str,
    storage: Snapshot,
    paint: Callable[[int], Paint],
    layout: Layout | None = None,
    order: Mapping[int, str] = {},
) -> Strip:
    """With a `layout`, its strides are marked as hops from its first element."""
    kept = {
        at: Slot(at, Cell(key(role, (at,)), number(value), paint(at)), order.get(at, ""))
        for (at,), value in storage.values.items()
    }
    slots = tuple(None if at is None else kept[at] for at in with_gaps(kept, storage.shape[0]))
    hops = set()
    if layout is not None and layout.numel():
        steps = zip(layout.shape, layout.strides, strict=True)
        hops = {(layout.offset, layout.offset + step) for size, step in steps if size > 1 and step}
    caption = "window on " * (not storage.whole) + counted(storage.shape[0], "element")
    return Strip(title, caption, slots, tuple(sorted(hops, key=lambda h: (abs(h[1] - h[0]), h))))


def line_of(position: Position, dims: Sequence[int]) -> Position:
    return tuple(position[dim] for dim in dims)


def legend_for(grids: Iterable[Grid], meanings: Mapping[Look, str]) -> list[Keyed]:
    used = {cell.paint.look for one in grids for cell in one.cells}
    return [Keyed(text, Paint(look)) for look, text in meanings.items() if look in used]

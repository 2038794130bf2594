"""What a picture holds, with no sizes and no colours. All text here is printable, and unescaped."""

from dataclasses import dataclass, field
from enum import Enum

ALERTS_TITLE = "Warnings and failures"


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


@dataclass(frozen=True)
class Cell:
    key: str
    text: str
    paint: Paint


@dataclass(frozen=True)
class Sheet:
    """One 2-D slice."""

    label: str
    cells: dict[tuple[int, int], Cell]


@dataclass(frozen=True)
class Mark:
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


@dataclass(frozen=True)
class Slot:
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

    @property
    def has_order(self) -> bool:
        return any(slot and slot.order for slot in self.slots)


@dataclass(frozen=True)
class Keyed:
    """A line of text beside a sample of the cells that it speaks of."""

    text: str
    paint: Paint


@dataclass(frozen=True)
class Note:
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


@dataclass(frozen=True)
class SummaryRow:
    amount: str
    share: float  # Of the largest row.
    where: str
    what: str
    code: str


@dataclass(frozen=True)
class Summary:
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

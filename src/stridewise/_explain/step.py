"""The record of one op: where it was called, and what was traced of it."""

import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import singledispatch
from operator import index as as_integer
from os.path import basename
from typing import NamedTuple

from .._errors import DTypeError, IndexRangeError, UnsupportedError
from .._rules.shapes import Shape
from .positions import Position, Source, inside
from .render.scene import Drawing, Note
from .render.words import visible

NEW_ARRAY = "new array"  # The effect of an op that computes its result, and so copies nothing.


class SourceLine(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        # A notebook's cell lies in a temporary file, and its shell knows it as In[3].
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        cell = shell and shell.compile.format_code_name(self.file)
        return f"{cell[1] if cell else basename(self.file)}:{self.number}"


@dataclass(frozen=True)
class Site:
    """Where a step was called, and what the user calls its operands."""

    line: SourceLine
    code: tuple[str, ...] = ()
    names: dict[str, str] = field(default_factory=dict)  # By parameter; "out" is the result.
    is_update: bool = False  # The step is the read or the write of `x[key] += v`, or its like.
    operator: str = ""  # Such as "+=", if it is that write.
    origins: tuple["Origin", ...] = ()  # Of the input's layout, oldest first.


@dataclass(eq=False)
class Spot:
    """One op at one place in the code. The steps of a loop share it."""

    library: str = ""  # The package that ran it, if the user's line only called into that.
    siblings: list["Spot"] = field(default_factory=list)  # All that this call into it ran.
    is_minor: bool = False  # Its op is one that models are full of, such as cat or sum.
    in_model: bool = False  # It is in a method named forward.
    calls: Counter[str] = field(default_factory=Counter)  # By effect.


class Origin(NamedTuple):
    """An op that made or passed on a non-contiguous layout."""

    op: str
    line: SourceLine


@dataclass
class LineTotal:
    text: str
    calls: int = 0
    bytes_copied: int = 0
    ops: dict[str, None] = field(default_factory=dict)  # Those that copied, in order.


@dataclass
class Tally:
    steps: int = 0
    dropped: int = 0  # Those of them that were not kept.
    step_bytes: int = 0  # The part of the lines' bytes that steps copied.
    lines: dict[SourceLine, LineTotal] = field(default_factory=dict)
    undrawn: Counter[str] = field(default_factory=Counter)  # The ops that were seen, by name.
    notes: dict[str, str] = field(default_factory=dict)  # About the run as a whole, by subject.


class Disagreement(Exception):
    """What was traced is not what the op returned, so it must not be drawn."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What a step keeps of its op, which is all that its picture needs. It holds no array."""

    along: int | None = None  # The dim that its heading names.
    is_trivial: bool = False  # One line of text says all that a picture would.
    is_whole: bool = False  # Its arrays are small enough to be drawn whole.

    def sources(self, at: Position) -> list[Source] | None:
        """None if it kept too little to tell."""
        raise NotImplementedError


@singledispatch
def draw(facts: Facts, site: Site) -> Drawing:
    """Each family registers the picture of its own facts."""
    raise NotImplementedError


@dataclass(frozen=True)
class Undrawn(Facts):
    reason: str


@draw.register
def _draw_undrawn(facts: Undrawn, site: Site) -> Drawing:
    return Drawing(notes=[Note("note", visible(f"It is not drawn: {facts.reason}."))])


@dataclass(frozen=True)
class Record:
    """All that a picture needs."""

    site: Site
    facts: Facts
    effect: str  # "view", "copy", "in place", ...
    shape: Shape | None = None  # Of the result.
    via: str = ""  # The op that ran, where the step has another name, as a compat function has.
    spot: Spot = field(default_factory=Spot)
    notes: tuple[Note, ...] = ()
    gradients: dict[str, Facts] = field(default_factory=dict)  # By operand.


class Step:
    """One op that `explain` recorded.

    >>> step = sw.explain(sw.gather, [[1, 2], [3, 4]], 1, [[1], [0]]).steps[0]
    >>> step.op, step.bytes_copied, step.error
    ('gather', 16, None)

    Attributes:
        op: The op's name as called, such as `"gather"`, `"add.at"` or `"at.max"`. Brackets are
            `"__getitem__"` and `"__setitem__"`. Arithmetic on arrays of different shapes is
            `"broadcast"`.
        bytes_copied: For a copy, the size of the result, or of all results for several reducers.
            For a `resize_` that moved the storage, the old storage's size. It is 0 for a view, for
            work in place, and for a result that is computed, as a sum is.
        warnings: What was legal but suspicious about the call, as a list of strings.
        error: The exception if the step failed, else None.
    """

    __module__ = "stridewise"

    def __init__(
        self,
        op: str,
        record: Record,
        bytes_copied: int = 0,
        warnings: Iterable[str] = (),
        error: Exception | None = None,
    ) -> None:
        self.op = op
        self.bytes_copied = bytes_copied
        self.warnings = list(warnings)
        self.error = error
        self._record = record

    def sources(self, position: int | Iterable[int]) -> list[tuple[str, tuple[int, ...]]]:
        """The cells that the result's cell at `position` came from, as (parameter, position).

        >>> step = sw.explain(sw.index_add, [0, 0], 0, [1, 0, 1], [5, 6, 7]).steps[0]
        >>> step.sources((1,))
        [('input', (1,)), ('source', (0,)), ('source', (2,))]
        """
        facts, shape = self._record.facts, self._record.shape
        if isinstance(facts, Undrawn):
            raise UnsupportedError(f"sources: this {self.op} was not traced: {facts.reason}")
        if shape is None:
            raise UnsupportedError(f"sources: this {self.op} failed, so it has no result")
        at = as_position(position, "sources: position")
        if not inside(at, shape):
            raise IndexRangeError(f"sources: {at} is not a position in a result of shape {shape}")
        found = facts.sources(at)
        if found is None:
            raise IndexRangeError(
                f"sources: {at} is outside the window that this {self.op} kept of its large "
                f"operands. Run explain again with focus={at}."
            )
        return found

    def __repr__(self) -> str:
        outcome = "failed" if self.error else f"{self._record.effect}, {self.bytes_copied} bytes"
        return f"<Step {self.op} at {self._record.site.line}: {outcome}>"


def trouble_of(warnings: Iterable[str], error: Exception | None = None) -> str:
    """What went wrong, without its numbers: in a loop those change while the mistake stays."""
    text = " ".join(warnings) if error is None else f"failed: {error}"
    return text and re.sub(r"[-\d]+", "", text)


def as_position(position: int | Iterable[int], what: str) -> Position:
    try:
        return tuple(map(as_integer, position if isinstance(position, Iterable) else (position,)))
    except TypeError:
        raise DTypeError(f"{what} must be a tuple of integers, not {position!r}") from None

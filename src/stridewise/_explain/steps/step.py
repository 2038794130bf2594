"""The public record of one op."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import index as as_integer

from ..._errors import DTypeError, IndexRangeError, UnsupportedError
from ..._rules.shapes import Shape
from .diagnosis import Failure
from .gather_trace import Gathered
from .gradient_trace import Gradient
from .positions import Position, inside
from .scatter_trace import Scattered
from .site import Origin, Site, Spot
from .softmax_trace import Normalised
from .view_trace import Resized, Shown, Viewed

Traced = Gathered | Scattered | Normalised | Viewed | Resized | Shown


@dataclass(frozen=True)
class Undrawn:
    reason: str


@dataclass(frozen=True)
class Record:
    """All that a picture needs."""

    site: Site
    facts: Traced | Failure | Undrawn
    effect: str  # "view", "copy", "in place", ...
    shape: Shape | None = None  # Of the result.
    origins: tuple[Origin, ...] = ()  # Of the input's layout, oldest first.
    via: str = ""  # The op that ran, where a compat function of another name called it.
    spot: Spot = field(default_factory=Spot)
    notes: tuple[str, ...] = ()  # In these, {input} and the like stand for the user's names.
    gradients: dict[str, Gradient | Undrawn] = field(default_factory=dict)  # By operand.


class Step:
    """One layout or index op that `explain` recorded.

    >>> step = sw.explain(sw.gather, [[1, 2], [3, 4]], 1, [[1], [0]]).steps[0]
    >>> step.op, step.bytes_copied, step.error
    ('gather', 16, None)

    Attributes:
        op: The op's name as called. Brackets are "__getitem__" and "__setitem__".
        bytes_copied: The size of the copy that it made: 0 for a view, or for work in place.
        warnings: What was legal but suspicious about the call.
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
        if not isinstance(facts, Traced) or shape is None:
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

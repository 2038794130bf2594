"""Places in the user's code."""

from collections import Counter
from dataclasses import dataclass, field
from os.path import basename
from typing import NamedTuple


class SourceLine(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{basename(self.file)}:{self.number}"


@dataclass(frozen=True)
class Site:
    """Where a step was called, and what the user calls its operands."""

    line: SourceLine
    code: tuple[str, ...] = ()
    names: dict[str, str] = field(default_factory=dict)  # By parameter; "out" is the result.
    operator: str = ""  # Such as "+=", if the step is part of such a statement.


@dataclass(eq=False)
class Spot:
    """One op at one place in the code. The steps of a loop share it."""

    library: str = ""  # The package that ran it, if the user's line only called into that.
    siblings: list["Spot"] = field(default_factory=list)  # All that this call into it ran.
    calls: Counter[str] = field(default_factory=Counter)  # By effect.


class Origin(NamedTuple):
    """An op that made or passed on a non-contiguous layout."""

    op: str
    line: SourceLine

"""Places in the user's code."""

from dataclasses import dataclass, field
from os.path import basename


@dataclass(frozen=True)
class SourceLine:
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


@dataclass(frozen=True)
class Origin:
    """An op that made or passed on a non-contiguous layout."""

    op: str
    line: SourceLine

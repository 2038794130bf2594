"""Bytes copied by line, over every step, kept or not."""

from dataclasses import dataclass, field

from ..steps.site import SourceLine


@dataclass
class LineTotal:
    text: str
    calls: int = 0
    bytes_copied: int = 0
    ops: dict[str, None] = field(default_factory=dict)  # Those that copied, in order.


@dataclass
class Tally:
    steps: int = 0
    dropped: int = 0  # Those of them that came too late to be kept.
    lines: dict[SourceLine, LineTotal] = field(default_factory=dict)

"""What is counted over a whole run, whether or not its steps are kept."""

from collections import Counter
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
    dropped: int = 0  # Those of them that were not kept.
    step_bytes: int = 0  # The part of the lines' bytes that steps copied.
    lines: dict[SourceLine, LineTotal] = field(default_factory=dict)
    undrawn: Counter[str] = field(default_factory=Counter)  # The ops that were seen, by name.
    notes: dict[str, None] = field(default_factory=dict)  # About the run as a whole, in order.

"""What `report=True` prints: each indexing line of the model, and what became of it."""

import linecache
import sys
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

FUSED, REPLACED = "fused", "replaced"
# A block may hold a whole training run, so its lines cannot all wait for its end.
_MOST_PENDING = 10_000


@dataclass(eq=False)
class Line:
    """One run of an indexing op. A gather's outcome may change until the call ends."""

    file: str
    number: int
    outcome: str = ""
    reduced: bool = False  # a fused scatter or sum has read the rows that it gathers

    def left_to_torch(self, reason: str, op: str) -> None:
        self.outcome = f"left to torch: {reason.format(op)}"

    def not_fused(self, why: str) -> None:
        self.outcome = f"{REPLACED}, but not fused: {why}"

    def place(self) -> str:
        code = linecache.getline(self.file, self.number).strip()
        text = f"{Path(*Path(self.file).parts[-2:])}:{self.number}  {code}".rstrip()
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Report:
    """One model's, or one block's. A line is printed once for each outcome that it has."""

    def __init__(self) -> None:
        self._pending: list[Line] = []
        self._printed: set[tuple[str, int, str]] = set()

    def add_line(self) -> Line:
        """For the op that is being called."""
        if len(self._pending) >= _MOST_PENDING:
            self.print_new_lines()
        frame = sys._getframe()
        while frame.f_back and _is_plumbing(frame):
            frame = frame.f_back
        self._pending.append(line := Line(frame.f_code.co_filename, frame.f_lineno))
        return line

    def print_new_lines(self) -> None:
        lines, self._pending = self._pending, []
        for line in lines:
            key = line.file, line.number, line.outcome
            if line.outcome and key not in self._printed:
                self._printed.add(key)
                print(f"{line.place()}\n    {line.outcome}")


def _is_plumbing(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    # PyG puts a function of its own in the place of `torch.index_select`.
    return package in ("torch", "stridewise") or frame.f_code.co_name == "patched_index_select"

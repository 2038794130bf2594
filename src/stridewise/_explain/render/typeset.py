"""What the renderers share: the colours, and measuring, wrapping and packing."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")

# Paul Tol's "light" scheme, made for labelled cells and for colour-blind readers. A cell brings
# its own dark ink, so it reads the same on a light page and on a dark one.
TONES = ("#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#bbcc33", "#aaaa00")
INK = "#14181d"
ALARM = "#c0271c"


def width(text: str) -> int:
    """In terminal columns."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def widest(texts: Iterable[str | int | None]) -> int:
    return max((width(str(text)) for text in texts if text is not None), default=1)


def pack(
    items: Iterable[T], size: Callable[[T], float], room: float, gap: float = 0
) -> list[list[T]]:
    """Split into runs that each fit `room`. A run has at least one item."""
    runs: list[list[T]] = []
    used = 0.0
    for item in items:
        if runs and used + gap + size(item) <= room:
            runs[-1].append(item)
            used += gap + size(item)
        else:
            runs.append([item])
            used = size(item)
    return runs


def pack_evenly(items: Sequence[T], size: Callable[[T], int], room: int) -> list[list[T]]:
    """As few runs as `pack` makes, of about one length: 12 and 12, not 21 and 3."""
    fewest = pack(items, size, room)
    rooms = range(room if len(fewest) > 1 else 0)
    tightest = bisect_left(rooms, True, key=lambda r: len(pack(items, size, r)) <= len(fewest))
    return pack(items, size, tightest) if rooms else fewest


def wrap(text: str, room: int) -> list[str]:
    """Break at spaces, or within a word that is too long. textwrap miscounts wide characters."""
    words = re.findall(r" *(?:\d, (?=-?\d)|[^ ])+", text)  # A shape such as (4, 3) is one word.
    pieces = ["".join(run) for word in words for run in pack(word, width, room)]
    lines = ["".join(run) for run in pack(pieces, width, room)]
    return [*lines[:1], *(line.lstrip(" ") for line in lines[1:])]


def wrap_formula(text: str, room: int) -> list[str]:
    """Break before an equals sign where possible, and indent what follows."""
    if width(text) <= room:
        return [text] if text else []
    stages = ["".join(run).strip() for run in pack(re.split("(?= = )", text), width, room - 3)]
    first, *rest = (line for stage in stages for line in wrap(stage, room - 3))
    return [first, *("   " + line for line in rest)]

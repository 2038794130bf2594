"""How numbers, positions and the user's own text are written in a picture."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from ..steps.site import Origin

LONGEST_VALUE = 20


def visible(text: str) -> str:
    """Spell out control characters, so that a terminal or a page shows them and obeys none."""
    return "".join(
        char
        if char.isprintable() or unicodedata.category(char) == "Zs"
        else char.encode("unicode_escape").decode()
        for char in text.expandtabs(4)
    )


def number(value: Any) -> str:
    if value is None:
        return "."
    if isinstance(value, complex):
        return f"{number(value.real)}{'' if value.imag < 0 else '+'}{number(value.imag)}j"
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e7:
            return str(int(value))
        if not 0.1 <= abs(value) < 1000:
            return f"{value:.2g}" if abs(value) < 1 else f"{value:.4g}"
        # 0.5 is exact, while 0.50 was rounded.
        return f"{value:.1f}" if abs(value - round(value, 1)) < 1e-6 else f"{value:.2f}"
    text = visible(str(value))
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 3] + "..."


def operand(value: Any) -> str:
    """A number that can stand after an operator."""
    text = number(value)
    return f"({text})" if text.startswith("-") or isinstance(value, complex) else text


def at(role: str, position: Iterable[int | str], separator: str = ",") -> str:
    subscript = separator.join(map(str, position))
    return f"{role}[{subscript}]" if subscript else role


def letters(rank: int) -> list[str]:
    return list("ijklmn"[:rank]) if rank <= 6 else [f"i{dim}" for dim in range(rank)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_in_bytes(count: int) -> str:
    text = counted(count, "byte")
    for unit, size in (("GiB", 2**30), ("MiB", 2**20)):
        if count >= size:
            return f"{text} ({count / size:.1f} {unit})"
    return text


def op_name(op: str) -> str:
    if op == "__getitem__":
        return "indexing"
    return visible(op.strip("_") if op.startswith("__") else op)


def history(origins: Sequence[Origin]) -> str:
    steps = (f"{op_name(origin.op)} at {visible(str(origin.line))}" for origin in origins)
    return f"Its strides come from {', then '.join(steps)}."

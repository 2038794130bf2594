"""How numbers, positions and the user's own text are written in a picture."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from ..._rules.reducers import Reducer, Vjp

LONGEST_VALUE = 20
LONGEST_CODE_LINE = 240
MOST_TERMS = 6


def visible(text: str) -> str:
    """Spell out control characters, so that a terminal or a page shows them and obeys none."""
    return "".join(
        char
        if char.isprintable() or unicodedata.category(char) == "Zs"
        else char.encode("unicode_escape").decode()
        for char in text.expandtabs(4)
    )


def code_line(line: str) -> str:
    return visible(line if len(line) <= LONGEST_CODE_LINE else line[:LONGEST_CODE_LINE] + " ...")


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


def ref(role: str, position: Iterable[int | str], separator: str = ",") -> str:
    """A reference to one cell, such as `input[0,1]`."""
    subscript = separator.join(map(str, position))
    return f"{role}[{subscript}]" if subscript else role


def letters(rank: int) -> list[str]:
    return list("ijklmn"[:rank]) if rank <= 6 else [f"i{dim}" for dim in range(rank)]


def slice_noun(dims: Sequence[int], rank: int) -> str:
    """What one position along each of these dims selects."""
    if len(dims) in (0, rank):
        return "cell"
    if rank == 2:
        return ("row", "column")[dims[0]]
    return f"slice along {dims_named(dims)}"


def dims_named(dims: Sequence[int]) -> str:
    return f"{'dims' if len(dims) > 1 else 'dim'} {listed([*map(str, dims)])}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def sample(count: int) -> list[int]:
    """The places of the terms that `abridged` needs."""
    return [*range(count - 1)[:MOST_TERMS], count - 1]


def abridged(terms: Sequence[str], count: int) -> Sequence[str]:
    """`terms` holds at least the first few of `count` terms, and ends with the last."""
    return terms if count <= MOST_TERMS else [*terms[:3], "...", terms[-1]]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_in_bytes(count: int) -> str:
    text = counted(count, "byte")
    for unit, size in (("GiB", 2**30), ("MiB", 2**20)):
        if count >= size:
            return f"{text} ({count / size:.1f} {unit})"
    return text


def op_name(op: str) -> str:
    brackets = {"__getitem__": "indexing", "__setitem__": "assignment"}
    return brackets.get(op) or visible(op.strip("_") if op.startswith("__") else op)


def folded(reducer: Reducer, terms: Sequence[str], count: int) -> str:
    terms = abridged(terms, count)
    if count == 1 and reducer.vjp not in (Vjp.SPREAD, Vjp.NONE):
        return terms[0]
    if not reducer.symbol:
        bare = (t[1:-1] if t.startswith("(") and not {"*", " "} & set(t) else t for t in terms)
        return f"{reducer.name}({', '.join(bare)})"
    joined = f" {reducer.symbol} ".join(terms)
    return f"({joined}) / {count}" if reducer.averages else joined

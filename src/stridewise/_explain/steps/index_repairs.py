"""Repairs for an element-wise index. Each is tried on the real values before it is offered."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._frameworks import borrow
from ..._rules.dtypes import Array
from ..._rules.shapes import Shape, distinct, lying_along, replaced
from .call import Call
from .index_reading import dim_of
from .inspection import has_storage, is_paddle, shape_of
from .signatures import Family

MOST_HINTS = 2


class Spelling(NamedTuple):
    """How each repair is written for one kind of array. {0} is the index and {1} the argument."""

    as_integers: str
    unsqueeze: str
    reshape: str
    expand: str


_TORCH = Spelling("{0}.long()", "{0}.unsqueeze({1})", "{0}.reshape{1}", "{0}.expand{1}")
_PADDLE = Spelling(
    "{0}.astype('int64')", "{0}.unsqueeze({1})", "{0}.reshape({1})", "{0}.expand({1})"
)
_NUMPY = Spelling(
    "np.asarray({0}, int)",
    "np.expand_dims({0}, {1})",
    "np.reshape({0}, {1})",
    "np.broadcast_to({0}, {1})",
)


def spelling_for(array: Any) -> Spelling:
    if has_storage(array):
        return _TORCH
    return _PADDLE if is_paddle(array) else _NUMPY


@dataclass(frozen=True)
class _Fit:
    """What an index must fit."""

    table: Shape
    source: Shape  # () if there is none, or if it is a scalar.
    values: Array  # The index's values that take part, in any shape.
    wraps: bool

    def runs(self, index: Shape, dim: int) -> bool:
        """Whether a call with an index of this shape would run, and cover all of the table."""
        size = self.table[dim]
        if len(index) != len(self.table) or replaced(index, dim, size) != self.table:
            return False
        if self.source and len(self.source) != len(index):
            return False
        if any(needed > held for needed, held in zip(index, self.source, strict=False)):
            return False
        lowest = -size if self.wraps else 0
        return not self.values.size or lowest <= self.values.min() <= self.values.max() < size


def index_hints(call: Call) -> str:
    """A sentence or two with the likeliest repairs, or nothing."""
    given = call.arguments["index"]
    index, spelling, name = borrow(given), spelling_for(given), "index"
    values, source = distinct(index), None
    if index.dtype.kind not in "iu":
        if not holds_whole_numbers(index):
            return ""
        name = spelling.as_integers.format(name)
    if (ignored := call.ignored()) is not None:
        values = values[values != ignored]
    table = call.arguments["input"]
    if call.family is Family.SCATTER:
        source = call.arguments[call.source_role]
        if getattr(source, "dtype", table.dtype) != table.dtype:
            return ""
    fit = _Fit(shape_of(table), shape_of(source), values, call.wraps)
    repairs = [*_repairs(fit, index.shape, dim_of(call, len(fit.table)), name, spelling)]
    openings = ("Did you mean", "Or")
    return " ".join(f"{a} {b}?" for a, b in zip(openings, repairs[:MOST_HINTS], strict=False))


def holds_whole_numbers(index: Array) -> bool:
    return index.dtype.kind == "f" and bool((index == np.floor(index)).all())


def _repairs(fit: _Fit, index: Shape, dim: int, name: str, spelling: Spelling) -> Iterator[str]:
    rank = len(fit.table)
    if fit.runs(index, dim):
        if name != "index":  # Only its dtype was wrong.
            yield name
        return
    for other in range(rank):
        if fit.runs(index, other):
            unit = "row" if (rank, other) == (2, 1) else "line"
            changed = "" if name == "index" else f" with {name}"
            yield f"dim={other}{changed}, as index has one {unit} for each of input's"
    reshapings = dict(_reshapings(index, rank, dim, name, spelling))
    fitting = {shape: text for shape, text in reshapings.items() if fit.runs(shape, dim)}
    for shape, text in fitting.items():
        yield text if str(shape) in text else f"{text}, of shape {shape}"
    if fitting:  # To expand as well would run, and would keep the mistake.
        return
    for shape, text in {index: name, **reshapings}.items():
        if len(shape) != rank:
            continue
        wide = replaced(fit.table, dim, shape[dim])
        expands = all(size in (1, full) for size, full in zip(shape, wide, strict=True))
        if expands and fit.runs(wide, dim):
            yield spelling.expand.format(text, wide)
            return


def _reshapings(
    index: Shape, rank: int, dim: int, name: str, spelling: Spelling
) -> Iterator[tuple[Shape, str]]:
    """The same values in other shapes that have the table's rank."""
    long = [size for size in index if size != 1]
    if len(index) == rank - 1:
        for place in sorted(range(rank), key=lambda place: place == dim):
            yield (*index[:place], 1, *index[place:]), spelling.unsqueeze.format(name, place)
    elif len(long) == 1:
        for shape in (lying_along(along, rank, long[0]) for along in range(rank)):
            if shape != index:
                yield shape, spelling.reshape.format(name, shape)

"""The part of an array that a step keeps: all of a small one, a window on a large one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, product
from math import prod
from typing import Any

import numpy as np

from .._rules.dtypes import Array
from .._rules.rich_arrays import is_masked_array
from .._rules.shapes import Shape
from .positions import Position

WHOLE_CELLS = 144
WHOLE_SIDE = 12
WHOLE_ROW = 32  # For an array of one dim.
WINDOW_ROW = 8
WINDOW_SHEET = (6, 4)
WINDOW_SLICE = (3, 4)  # With more dims, two of these are drawn.
# An index up to this size is kept whole, so that sources can be traced outside the window too.
KEPT_INDEX = 16_384
MASKED = "--"  # Stands for a masked element, as where NumPy prints one.

# The coordinates kept along each dim, ascending.
Window = tuple[tuple[int, ...], ...]


def window_on(shape: Shape, wanted: Sequence[Position | None]) -> Window:
    """Cover as many of `wanted` as fit, the first above all, and fill up with its neighbours."""
    rank = len(shape)
    is_small = prod(shape) <= WHOLE_CELLS and max((prod(shape[:-2]), *shape)) <= WHOLE_SIDE
    if is_small or (rank == 1 and shape[0] <= WHOLE_ROW):
        return tuple(tuple(range(size)) for size in shape)
    counts = {1: [WINDOW_ROW], 2: [*WINDOW_SHEET]}.get(rank, [1] * (rank - 2) + [*WINDOW_SLICE])
    stacked = [dim for dim in range(rank - 2) if shape[dim] > 1]
    if stacked:
        counts[stacked[-1]] = 2
    return tuple(
        _choose(size, [position[dim] for position in wanted if position] or [0], count)
        for dim, (size, count) in enumerate(zip(shape, counts, strict=True))
    )


def _choose(size: int, wanted: list[int], count: int) -> tuple[int, ...]:
    if size <= count or (count > 2 and size == count + 1):  # A gap would be as wide as the cell.
        return tuple(range(size))
    start = max(0, min(wanted[0] - (count - 1) // 2, size - count))
    candidates = dict.fromkeys(chain(wanted, range(start, start + count)))
    return tuple(sorted(list(candidates)[:count]))


def value_at(array: Array, at: Position | int) -> Any:
    """As a Python object, but for a time, which that would turn into a bare integer or None."""
    if is_masked_array(array) and np.ma.is_masked(array[at]):
        return MASKED
    return array[at] if array.dtype.kind in "mM" else array.item(at)


def same_value(a: Any, b: Any) -> bool:
    """Equality under which NaN is itself, within records too."""
    return bool(a == b) or repr(a) == repr(b)


@dataclass(frozen=True)
class Snapshot:
    """Values as they were, as Python objects. None stands for one that could not be read."""

    shape: Shape
    window: Window
    values: dict[Position, Any]

    @classmethod
    def of(cls, array: Array, window: Window) -> "Snapshot":
        return cls(array.shape, window, {at: value_at(array, at) for at in product(*window)})

    @classmethod
    def near(cls, array: Array, wanted: Sequence[Position | None] = ()) -> "Snapshot":
        return cls.of(array, window_on(array.shape, wanted))

    @property
    def whole(self) -> bool:
        return prod(map(len, self.window)) == prod(self.shape)

    def agrees(self, read: Callable[[Position], Any]) -> bool:
        """Whether `read` gives each of these values."""
        return all(same_value(read(at), value) for at, value in self.values.items())

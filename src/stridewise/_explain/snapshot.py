"""The part of an array that a step keeps: all of a small one, a window on a large one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, product
from math import prod
from typing import Any

import numpy as np

from .._rules.dtypes import Array
from .._rules.rich_arrays import is_masked_array
from .._rules.shapes import Shape

WHOLE_CELLS = 144
WHOLE_SIDE = 12
WHOLE_ROW = 32  # For an array of one dim.
WINDOW_ROW = 8
WINDOW_SHEET = (6, 4)
WINDOW_SLICE = (3, 4)  # With more dims, two of these are drawn.
# An index up to this size is kept whole, so that sources can be traced outside the window too.
KEPT_INDEX = 16_384
MASKED = "--"  # Stands for a masked element, as where NumPy prints one.

Position = tuple[int, ...]


def ravel(position: Position, shape: Shape) -> int:
    """The place of `position` in row-major order."""
    flat = 0
    for coordinate, size in zip(position, shape, strict=True):
        flat = flat * size + coordinate
    return flat


def unravel(flat: int, shape: Shape) -> Position:
    coordinates = []
    for size in reversed(shape):
        flat, coordinate = divmod(flat, size)
        coordinates.append(coordinate)
    return tuple(reversed(coordinates))


def inside(position: Position, shape: Shape) -> bool:
    return len(position) == len(shape) and all(
        0 <= coordinate < size for coordinate, size in zip(position, shape, strict=True)
    )


def broadcast_position(position: Position, shape: Shape) -> Position:
    """Where an array of `shape`, lined up from the right, holds its value for `position`."""
    if len(position) == len(shape) and 1 not in shape:
        return position
    padded = (0,) * len(shape) + position
    pairs = zip(padded[len(position) :], shape, strict=True)
    return tuple(0 if size == 1 else coordinate for coordinate, size in pairs)


# A parameter's name, and a position in that argument.
Source = tuple[str, Position]

# The coordinates kept along each dim, ascending.
Window = tuple[tuple[int, ...], ...]


def drawn_whole(shape: Shape) -> bool:
    if len(shape) == 1:
        return shape[0] <= WHOLE_ROW
    small = prod(shape) <= WHOLE_CELLS and prod(shape[:-2]) <= WHOLE_SIDE
    return small and all(size <= WHOLE_SIDE for size in shape)


def window_on(shape: Shape, wanted: Sequence[Position]) -> Window:
    """Cover as many of `wanted` as fit, the first above all, and fill up with its neighbours."""
    if drawn_whole(shape):
        return tuple(tuple(range(size)) for size in shape)
    rank = len(shape)
    counts = {1: [WINDOW_ROW], 2: [*WINDOW_SHEET]}.get(rank, [1] * (rank - 2) + [*WINDOW_SLICE])
    stacked = [dim for dim in range(rank - 2) if shape[dim] > 1]
    if stacked:
        counts[stacked[-1]] = 2
    return tuple(
        _choose(size, [position[dim] for position in wanted] or [0], count)
        for dim, (size, count) in enumerate(zip(shape, counts, strict=True))
    )


def _choose(size: int, wanted: list[int], count: int) -> tuple[int, ...]:
    if size <= count or (count > 2 and size == count + 1):  # A gap would be as wide as the cell.
        return tuple(range(size))
    start = max(0, min(wanted[0] - (count - 1) // 2, size - count))
    candidates = dict.fromkeys(chain(wanted, range(start, start + count)))
    return tuple(sorted(list(candidates)[:count]))


def positions(window: Window) -> Iterable[Position]:
    return product(*window)


def focus_in(shape: Shape, focus: Position | None) -> Position | None:
    """The user's focus, if this shape has such a position."""
    return focus if focus is not None and inside(focus, shape) else None


def window_around(shape: Shape, focus: Position | None) -> Window:
    return window_on(shape, [] if focus is None else [focus])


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
        return cls(array.shape, window, {at: value_at(array, at) for at in positions(window)})

    @classmethod
    def near(cls, array: Array, wanted: Sequence[Position] = ()) -> "Snapshot":
        return cls.of(array, window_on(array.shape, wanted))

    @property
    def whole(self) -> bool:
        return len(self.values) == prod(self.shape)

    def retaken(self, array: Array) -> "Snapshot | None":
        """The same window on an op's result, if that has the shape that was traced."""
        if not array.ndim and self.shape == (1,):  # A 0-d operand was traced as one row.
            array = array.reshape(1)
        return Snapshot.of(array, self.window) if array.shape == self.shape else None

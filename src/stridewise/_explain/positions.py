"""Arithmetic on the positions in a shape, and on their addresses in a storage."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import gcd, prod
from operator import mul

from .._rules.layout import Layout
from .._rules.shapes import Shape, replaced

Position = tuple[int, ...]
# A parameter's name, and a position in that argument.
Source = tuple[str, Position]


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


def focus_in(shape: Shape, focus: Position | None) -> Position | None:
    """The user's focus, if this shape has such a position."""
    return focus if focus is not None and inside(focus, shape) else None


def position_at(layout: Layout, address: int) -> Position | None:
    """A position that lies at `address`, if the array has one."""
    moving = (dim for dim in _long_dims(layout) if layout.strides[dim])
    dims = sorted(moving, key=lambda dim: -abs(layout.strides[dim]))
    return _search(layout, address - layout.offset, dims) if layout.numel() else None


def seam_against(layout: Layout, shape: Shape) -> tuple[int, int] | None:
    """Two neighbouring dims that a view as `shape` would have to merge, and cannot."""
    if not layout.numel() or prod(shape) != layout.numel():
        return None
    cuts = set(accumulate(shape, mul))
    for outer, inner in pairwise(_long_dims(layout)):
        merges = layout.strides[outer] == layout.shape[inner] * layout.strides[inner]
        if not merges and prod(layout.shape[:inner]) not in cuts:
            return outer, inner
    return None


def _long_dims(layout: Layout) -> list[int]:
    return [dim for dim, size in enumerate(layout.shape) if size != 1]


def _search(layout: Layout, distance: int, dims: Sequence[int]) -> Position | None:
    """Division is not enough where strides are negative, or dims overlap as after unfold."""
    if not dims:
        return None if distance else (0,) * len(layout.shape)
    if distance % gcd(*(layout.strides[dim] for dim in dims)):
        return None
    dim, *rest = dims
    reaches = [(layout.shape[other] - 1) * layout.strides[other] for other in rest]
    low = distance - sum(reach for reach in reaches if reach > 0)
    high = distance - sum(reach for reach in reaches if reach < 0)
    stride = layout.strides[dim]
    first, last = sorted((low // stride, high // stride))
    for coordinate in range(max(first, 0), min(last + 1, layout.shape[dim])):
        found = _search(layout, distance - coordinate * stride, rest)
        if found is not None:
            return replaced(found, dim, coordinate)
    return None

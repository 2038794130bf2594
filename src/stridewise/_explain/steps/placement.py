"""Where an array lies: which element is at an address, and why a view cannot exist."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from math import gcd, prod
from operator import mul
from typing import NamedTuple

from ..._rules.layout import Layout
from ..._rules.shapes import Shape, replaced
from .positions import Position


class Placement(NamedTuple):
    """A layout, and the storage that it lies on. The storage's size counts elements."""

    layout: Layout
    itemsize: int
    storage_size: int
    storage_id: int

    @property
    def nbytes(self) -> int:
        return self.layout.numel() * self.itemsize


def position_at(layout: Layout, address: int) -> Position | None:
    """A position that lies at `address`, if the array has one."""
    if not layout.numel():
        return None
    dims, distance = _dims_by_stride(layout), address - layout.offset
    return _divide(layout, distance, dims) or _search(layout, distance, dims)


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


@lru_cache(maxsize=64)
def _dims_by_stride(layout: Layout) -> tuple[int, ...]:
    """Those that move in the storage, the longest stride first."""
    moving = (dim for dim in _long_dims(layout) if layout.strides[dim])
    return tuple(sorted(moving, key=lambda dim: -abs(layout.strides[dim])))


def _divide(layout: Layout, distance: int, dims: Sequence[int]) -> Position | None:
    """Quick, and enough unless strides are negative or dims overlap, as they do after unfold."""
    position = [0] * len(layout.shape)
    for dim in dims:
        position[dim], distance = divmod(distance, layout.strides[dim])
        if not 0 <= position[dim] < layout.shape[dim]:
            return None
    return None if distance else tuple(position)


def _search(layout: Layout, distance: int, dims: Sequence[int]) -> Position | None:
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

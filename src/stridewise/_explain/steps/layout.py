"""Stride arithmetic: where an element lies, and why a view cannot exist."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import gcd, prod
from operator import mul
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

Position = tuple[int, ...]
Shape = tuple[int, ...]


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


def replaced(position: Sequence[A], dim: int, coordinate: B) -> tuple[A | B, ...]:
    return (*position[:dim], coordinate, *position[dim + 1 :])


@dataclass(frozen=True)
class Layout:
    """How an array lies on its storage. Strides, offset and storage size count elements."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int
    itemsize: int
    storage_size: int
    storage_id: int

    @property
    def numel(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * self.itemsize

    @property
    def contiguous(self) -> bool:
        dims = self._moving_dims()
        return not self.numel or not dims or (self.strides[dims[-1]] == 1 and not self._seams())

    def address(self, position: Position) -> int:
        return self.offset + sum(map(mul, position, self.strides))

    def position(self, address: int) -> Position | None:
        """A position that lies at `address`, if the array has one."""
        if not self.numel:
            return None
        dims = [dim for dim in self._moving_dims() if self.strides[dim]]
        dims.sort(key=lambda dim: -abs(self.strides[dim]))
        return self._search(address - self.offset, dims)

    def seam_against(self, shape: Shape) -> tuple[int, int] | None:
        """Two neighbouring dims that a view as `shape` would have to merge, and cannot."""
        if not self.numel or prod(shape) != self.numel:
            return None
        cuts = set(accumulate(shape, mul))
        blocking = (pair for pair in self._seams() if prod(self.shape[: pair[1]]) not in cuts)
        return next(blocking, None)

    def _moving_dims(self) -> list[int]:
        return [dim for dim, size in enumerate(self.shape) if size != 1]

    def _seams(self) -> list[tuple[int, int]]:
        return [
            (outer, inner)
            for outer, inner in pairwise(self._moving_dims())
            if self.strides[outer] != self.shape[inner] * self.strides[inner]
        ]

    def _search(self, distance: int, dims: list[int]) -> Position | None:
        # Division alone is not enough: after unfold or as_strided, dims overlap.
        if not dims:
            return None if distance else (0,) * len(self.shape)
        if distance % gcd(*(self.strides[dim] for dim in dims)):
            return None
        dim, *rest = dims
        reaches = [(self.shape[other] - 1) * self.strides[other] for other in rest]
        low = distance - sum(reach for reach in reaches if reach > 0)
        high = distance - sum(reach for reach in reaches if reach < 0)
        stride = self.strides[dim]
        first, last = sorted((low // stride, high // stride))
        for coordinate in range(max(first, 0), min(last + 1, self.shape[dim])):
            found = self._search(distance - coordinate * stride, rest)
            if found is not None:
                return replaced(found, dim, coordinate)
        return None

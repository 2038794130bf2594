"""Where each element lies in a storage: a shape, strides and an offset, with no data."""

from math import prod
from operator import mul
from typing import NamedTuple

from .._errors import ShapeError, StorageError
from .shapes import MAX_DIMS, Shape, too_many_dims

Strides = tuple[int, ...]

# Sizes, strides and offsets stay below this, so that in bytes they fit an int64 in every dtype.
LIMIT = 2**59


class Layout(NamedTuple):
    """Element `(i, j, ...)` lies at `offset + i * strides[0] + j * strides[1] + ...`."""

    shape: Shape
    strides: Strides
    offset: int

    def numel(self) -> int:
        return prod(self.shape)

    def is_contiguous(self) -> bool:
        return 0 in self.shape or self._steps_like(row_major(self.shape))

    def _steps_like(self, strides: Strides) -> bool:
        """Whether the strides agree wherever they matter: a dim of size 1 never takes a step."""
        pairs = zip(self.shape, self.strides, strides, strict=True)
        return all(ours == theirs for size, ours, theirs in pairs if size > 1)

    def address(self, position: tuple[int, ...]) -> int:
        return self.offset + sum(map(mul, position, self.strides))

    def span(self) -> tuple[int, int]:
        """The first storage position in use, and the one after the last. (0, 0) if empty."""
        if 0 in self.shape:
            return 0, 0
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return (
            self.offset + sum(reach for reach in reaches if reach < 0),
            self.offset + sum(reach for reach in reaches if reach > 0) + 1,
        )

    def packed(self) -> "Layout":
        """A layout without gaps or repeats whose dims lie in the same order: what a clone gets."""
        strides = [0] * len(self.shape)
        step = 1
        for dim in self._fastest_first():
            strides[dim] = step
            step *= max(self.shape[dim], 1)
        already_packed = 0 in self.shape or self._steps_like(tuple(strides))
        return Layout(self.shape, self.strides if already_packed else tuple(strides), 0)

    def _fastest_first(self) -> list[int]:
        """The dims by rising stride. One of stride 0 has no rank, so it keeps its C-order place."""
        order = list(reversed(range(len(self.shape))))
        ranked = sorted(
            (dim for dim in order if self.strides[dim]),
            key=lambda dim: (abs(self.strides[dim]), self.shape[dim]),
        )
        return [ranked.pop(0) if self.strides[dim] else dim for dim in order]


def row_major(shape: Shape) -> Strides:
    """The strides of a contiguous tensor."""
    strides = []
    step = 1
    for size in reversed(shape):
        strides.append(step)
        step *= size or 1
    return tuple(strides[::-1])


def contiguous_layout(shape: Shape, offset: int = 0) -> Layout:
    return Layout(shape, row_major(shape), offset)


def checked_shape(shape: Shape) -> Shape:
    """`shape`, if a tensor can have it."""
    if len(shape) > MAX_DIMS:
        raise too_many_dims(len(shape))
    if shape and min(shape) < 0:
        raise ShapeError(f"shape {shape} has a negative size")
    if prod(filter(None, shape)) >= LIMIT:
        raise ShapeError(f"shape {shape} overflows: its sizes must multiply to below 2**59")
    return shape


def checked_layout(layout: Layout, storage_size: int) -> Layout:
    """`layout`, if all of it lies inside a storage of that many elements."""
    shape, strides, offset = layout
    checked_shape(shape)
    if len(strides) != len(shape):
        raise ShapeError(f"shape {shape} needs {len(shape)} strides, not {strides}")
    if offset < 0:
        raise ShapeError(f"the storage offset {offset} is negative")
    if max(map(abs, (offset, *strides))) >= LIMIT:
        raise ShapeError(f"strides {strides} or offset {offset} overflow the limit of 2**59")
    first, end = layout.span()
    if first < 0 or end > storage_size:
        raise ShapeError(
            f"shape {shape} with strides {strides} and offset {offset} reaches element "
            f"{first if first < 0 else end - 1}, outside a storage of {storage_size} elements"
        )
    return layout


def layout_of(shape: Shape, byte_strides: Strides, itemsize: int) -> Layout:
    """The layout of a NumPy array, over a storage that starts at its lowest address."""
    if 0 in checked_shape(shape):
        return contiguous_layout(shape)
    if any(size > 1 and step % itemsize for size, step in zip(shape, byte_strides, strict=True)):
        raise StorageError(
            f"strides of {byte_strides} bytes are not whole {itemsize}-byte elements, so "
            "the memory cannot be shared. Use tensor(), which copies."
        )
    strides = tuple(
        (step if size > 1 else abs(step)) // itemsize
        for size, step in zip(shape, byte_strides, strict=True)
    )
    return Layout(shape, strides, -Layout(shape, strides, 0).span()[0])

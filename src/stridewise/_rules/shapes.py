"""Shapes and dims. As in PyTorch, a 0-D array counts as 1-D with one element."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, TypeAlias, TypeVar

from .._errors import IndexRangeError, ShapeError
from .dtypes import Array
from .options import as_integer
from .symbols import surely

MAX_DIMS = 64

Shape: TypeAlias = tuple[int, ...]
A = TypeVar("A")
B = TypeVar("B")


def wrap_dim(dim: Any, ndim: int) -> int:
    """`dim` counted from the left."""
    number, rank = as_integer("dim", dim), ndim or 1
    if not -rank <= number < rank:
        raise IndexRangeError(
            f"dim {number} is out of range for {ndim} dims (valid: {-rank} to {rank - 1})"
        )
    return number % rank


def replaced(items: Sequence[A], dim: int, item: B) -> tuple[A | B, ...]:
    """A shape or a position with another item at `dim`."""
    return (*items[:dim], item, *items[dim + 1 :])


def lying_along(dim: int, ndim: int, size: int) -> Shape:
    """The shape of a vector that broadcasts along `dim`."""
    return replaced((1,) * ndim, dim, size)


def is_empty(shape: Shape) -> bool:
    return any(surely(size == 0) for size in shape)


def corner(shape: Shape) -> tuple[slice, ...]:
    """The key that takes a leading part of this shape from a larger array."""
    return tuple(map(slice, shape))


def distinct(array: Array) -> Array:
    """An array without the repeats along its dims of stride 0."""
    return array[(*(slice(0, 1 if step == 0 else None) for step in array.strides), ...)]


def broadcast_shape(shapes: Sequence[Shape]) -> Shape | None:
    """The shape that all of these expand to, if there is one. (NumPy's stops at 32 dims.)"""
    common = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        longer = [size for size in sizes if not surely(size == 1)] or [1]
        if any(size != longer[0] for size in longer[1:]):
            return None
        common.append(longer[0])
    return tuple(common[::-1])


def check_size(shape: Shape, itemsize: int) -> None:
    if surely(math.prod(size for size in shape if not surely(size == 0)) * itemsize >= 2**63):
        raise ShapeError(f"the size of shape {shape} overflows 64 bits")


def check_vector(name: str, shape: Shape) -> None:
    if len(shape) != 1:
        raise ShapeError(f"{name} must be 1-D, but has shape {shape}")


def too_many_dims(count: int) -> ShapeError:
    return ShapeError(f"{count} dims are more than the limit of {MAX_DIMS}")

"""Reading an index, and saying which of its values is out of range."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import DTypeError, IndexRangeError
from . import native
from .checks import Array, as_array
from .shapes import check_vector

_READ_IN_PLACE = (np.dtype(np.int64), np.dtype(np.int32))


def distinct(array: Array) -> Array:
    """An array without the repeats of its expanded dims."""
    return array[(*(slice(0, 1 if step == 0 else None) for step in array.strides), ...)]


def integers(op: str, name: str, value: Any) -> Array:
    """An index as an array of any integer dtype."""
    array = as_array(op, name, value)
    if array.dtype.kind in "iu":
        return array
    if array is not value:
        if array.size == 0:
            return array.astype(np.int64)
        for item in np.array(value, object).ravel():
            if type(item) is int and not -(2**63) <= item < 2**63:
                raise IndexRangeError(f"{op}: {name} holds {item}, which is out of every range")
    found = type(value).__name__ if array.dtype == object else array.dtype
    raise DTypeError(f"{op}: {name} must hold integers, not {found}")


def vector(op: str, name: str, index: Array) -> Array:
    check_vector(op, name, index.shape or (1,))
    return index if index.ndim else index[None]


def readable(index: Array) -> Array:
    """An index as int32 or int64. A uint64 too large for that turns negative, so is still bad."""
    if index.dtype in _READ_IN_PLACE:
        return index
    narrow = np.int32 if index.itemsize < 4 else np.int64
    return np.broadcast_to(distinct(index).astype(narrow), index.shape)


@dataclass(eq=False, repr=False)
class Bounds:
    """An index as the user gave it, and the axis that it points into."""

    name: str
    index: Array
    dim: int
    size: int

    def first_bad(self) -> tuple[int, ...] | None:
        values = distinct(self.index)
        bad = (values < 0) | (values >= self.size)
        return tuple(map(int, np.unravel_index(bad.argmax(), bad.shape))) if bad.any() else None


def out_of_range(op: str, *candidates: Bounds) -> IndexRangeError:
    """The error for a kernel that met a bad index. Kernels do not stop to find the first one."""
    for bounds in candidates:
        if (position := bounds.first_bad()) is not None:
            value = int(bounds.index[position])
            return index_error(op, bounds.name, position, value, bounds.dim, bounds.size)
    return IndexRangeError(f"{op}: an index was out of range, and has changed since")


def index_error(
    op: str, name: str, position: tuple[int, ...], value: int, dim: int, size: int
) -> IndexRangeError:
    where = f"[{', '.join(map(str, position))}]" if position else ""
    valid = f"valid: 0 to {size - 1}" if size else "no index is valid"
    hint = "; negative indices do not wrap" if value < 0 else ""
    return IndexRangeError(
        f"{op}: {name}{where} = {value} is out of range for dim {dim} of size {size} "
        f"({valid}){hint}"
    )


def check_bounds(op: str, bounds: Bounds) -> None:
    """A pass of its own, for a call that must not fail halfway through the user's array."""
    try:
        native.module.check_index(readable(bounds.index), bounds.size)
    except IndexError:
        raise out_of_range(op, bounds) from None

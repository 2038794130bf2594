"""The checks on arguments and results that every op shares."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._errors import DTypeError, IndexRangeError, ShapeError

MAX_DIMS = 64

Array: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]
# Where a result goes: into the caller's array, or one made by this function of shape and dtype.
Destination: TypeAlias = Array | Callable[[tuple[int, ...], np.dtype[Any]], Array]


def as_integer(op: str, name: str, value: Any) -> int:
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise DTypeError(f"{op}: {name} must be an integer, not {type(value).__name__}")


def wrap_dim(op: str, dim: Any, ndim: int) -> int:
    """`dim` counted from the left. As in PyTorch, a 0-D array has one dim of size 1."""
    if type(dim) is not int:
        dim = as_integer(op, "dim", dim)
    rank = ndim or 1
    if not -rank <= dim < rank:
        raise IndexRangeError(
            f"{op}: dim {dim} is out of range for {ndim} dims (valid: {-rank} to {rank - 1})"
        )
    wrapped: int = dim % rank
    return wrapped


def refuse_endless(op: str, name: str, value: Any) -> None:
    """Judge nested lists by their first items. NumPy would walk a cycle for ever."""
    shape: list[int] = []
    while isinstance(value, list | tuple | range):
        if len(shape) == MAX_DIMS:
            raise ShapeError(f"{op}: {name} is nested past the limit of {MAX_DIMS} dims")
        try:
            shape.append(len(value))
        except OverflowError:
            raise ShapeError(f"{op}: the length of {value} overflows") from None
        value = value[0] if value else None
    # Lists that repeat one list can stand for more than memory holds: find out before the walk.
    check_size(op, tuple(shape), 16)
    np.empty(shape, np.uint8)


def _refuse_rich_items(op: str, name: str, items: Any, depth: int) -> None:
    """NumPy reads a tensor or a masked array inside a list without its gradient or its mask."""
    for _ in range(depth):
        for kind in set(map(type, items)):
            if hasattr(kind, "backward") or hasattr(kind, "mask"):
                raise DTypeError(
                    f"{op}: {name} is a list that holds a {kind.__name__}; stack it first"
                )
        items = [item for row in items if isinstance(row, list | tuple) for item in row]


def as_array(op: str, name: str, value: Any) -> Array:
    """Whatever NumPy makes of a value, without a copy where it can."""
    if type(value) is np.ndarray:
        return value
    refuse_endless(op, name, value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ShapeError(f"{op}: {name} is not a rectangular array: {error}") from None
    if isinstance(value, list | tuple):
        _refuse_rich_items(op, name, value, array.ndim)
    return array


def native_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    # `isnative` overlooks the subarrays among a record's fields.
    return dtype if dtype.isnative and not dtype.names else dtype.newbyteorder("=")


def same_dtype(a: np.dtype[Any], b: np.dtype[Any]) -> bool:
    """Equal but for byte order."""
    return a == b or native_dtype(a) == native_dtype(b)


def native_order(array: Array) -> Array:
    return array.astype(native_dtype(array.dtype), copy=False)


def check_out(op: str, out: Any, shape: tuple[int, ...], dtype: Any) -> None:
    if out.dtype != dtype and not (isinstance(dtype, np.dtype) and same_dtype(out.dtype, dtype)):
        raise DTypeError(f"{op}: out has dtype {out.dtype} but the result has {dtype}")
    if out.shape != shape:
        raise ShapeError(
            f"{op}: out has shape {tuple(out.shape)} but the result has {tuple(shape)}; "
            "out is never resized"
        )


def check_size(op: str, shape: tuple[int, ...], itemsize: int) -> None:
    if math.prod(filter(None, shape)) * itemsize >= 2**63:
        raise ShapeError(f"{op}: the size of shape {shape} overflows 64 bits")


def along(shape: tuple[int, ...], dim: int, size: int) -> tuple[int, ...]:
    """`shape` with another size at `dim`."""
    return (*shape[:dim], size, *shape[dim + 1 :])


def lying_along(dim: int, ndim: int, size: int) -> tuple[int, ...]:
    """The shape of a vector that broadcasts along `dim`."""
    return along((1,) * ndim, dim, size)

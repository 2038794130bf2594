"""The checks on arguments and results that every op shares."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._errors import DTypeError, IndexRangeError, ShapeError

MAX_DIMS = 64

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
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


def _refuse_deep_nesting(op: str, name: str, value: Any) -> None:
    """NumPy would walk every branch first, which for a list that holds itself takes for ever."""
    shape: list[int] = []
    while isinstance(value, list | tuple) and value:
        shape.append(len(value))
        if len(shape) > MAX_DIMS or math.prod(shape) > 2**40:
            raise ShapeError(f"{op}: {name} is nested past {MAX_DIMS} dims or 2**40 elements")
        value = value[0]


def as_array(op: str, name: str, value: Any) -> Array:
    """Whatever NumPy makes of a value, without a copy where it can."""
    if type(value) is np.ndarray:
        return value
    _refuse_deep_nesting(op, name, value)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ShapeError(f"{op}: {name} is not a rectangular array: {error}") from None


def same_dtype(a: np.dtype[Any], b: np.dtype[Any]) -> bool:
    """Equal but for byte order."""
    return a == b or a.newbyteorder("=") == b.newbyteorder("=")


def native_order(array: Array) -> Array:
    dtype = array.dtype
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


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
        raise ShapeError(f"{op}: the size of a result of shape {shape} overflows 64 bits")


def along(shape: tuple[int, ...], dim: int, size: int) -> tuple[int, ...]:
    """`shape` with another size at `dim`."""
    return (*shape[:dim], size, *shape[dim + 1 :])

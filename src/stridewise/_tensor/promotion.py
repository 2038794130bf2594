"""The dtypes that a Tensor can hold, and PyTorch's rules for mixing them."""

from enum import IntEnum
from typing import Any

import numpy as np

from .._errors import DTypeError
from .._rules.dtypes import Array, DType, dtype_named, is_bfloat16, widened

bool_: DType = np.dtype(np.bool_)
uint8: DType = np.dtype(np.uint8)
uint16: DType = np.dtype(np.uint16)
uint32: DType = np.dtype(np.uint32)
uint64: DType = np.dtype(np.uint64)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
float16: DType = np.dtype(np.float16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)


class Category(IntEnum):
    """In a mix of two categories, the later one wins whatever the widths."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


_CATEGORIES = {
    bool_: Category.BOOL,
    **dict.fromkeys((uint8, uint16, uint32, uint64, int8, int16, int32, int64), Category.INTEGER),
    **dict.fromkeys((float16, float32, float64), Category.FLOAT),
    **dict.fromkeys((complex64, complex128), Category.COMPLEX),
}


def category_of(dtype: DType) -> Category:
    return Category.FLOAT if is_bfloat16(dtype) else _CATEGORIES[dtype]


# What Python's own numbers become. bool comes first, since it is also an int.
DEFAULTS: dict[type, DType] = {bool: bool_, int: int64, float: float32, complex: complex64}


def as_dtype(dtype: Any, default: DType | None = None) -> DType:
    """The dtype that a user named, or `default` for None."""
    if dtype is None and default is not None:
        return default
    if not isinstance(dtype, (np.dtype, type, str)):
        raise DTypeError(f"dtype must be one such as sw.float32, not {dtype!r}")
    found = dtype_named(dtype)
    if found not in _CATEGORIES and not (is_bfloat16(found) and found.isnative):
        raise DTypeError(
            f"a Tensor cannot hold {found}, only bools, integers, floats and complex "
            "numbers in native byte order"
        )
    return found


def promote(a: DType, b: DType) -> DType:
    """The dtype that two arrays meet in. Unlike in NumPy, an integer never widens a float."""
    if a == b:
        return a
    low, high = sorted((a, b), key=category_of)
    if category_of(low) < Category.FLOAT <= category_of(high):
        return high
    common = np.promote_types(widened(low), widened(high))
    if category_of(common) != category_of(high):
        raise DTypeError(f"no integer dtype holds both {a} and {b}. Convert one with to().")
    return common


def promote_weakly(strong: DType, weak: DType) -> DType:
    """The dtype where `weak` (a scalar's) counts only if it is of a higher category."""
    if category_of(weak) <= category_of(strong):
        return strong
    return promote(strong, complex64) if category_of(strong) == Category.FLOAT else weak


def cast(array: Array, dtype: DType) -> Array:
    """`array` in `dtype`, copied only if needed. Floats overflow to inf quietly, as in PyTorch."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        return array.astype(dtype)

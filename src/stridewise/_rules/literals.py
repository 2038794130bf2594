"""Python's own numbers and lists as arrays. They have no dtype, and so take the target's."""

from typing import Any

import numpy as np

from .._errors import DTypeError, IndexRangeError, ShapeError, StridewiseError
from .dtypes import Array, DType, check_movable, is_float, native_dtype
from .shapes import MAX_DIMS, check_size

_SCALARS = (int, float, complex, str, bytes, np.generic)
LITERALS = (*_SCALARS, list, tuple, range)
_WIDEST_NUMBER = 16  # bytes


def is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS)


def refuse_endless(name: str, value: Any) -> None:
    """Judge nested lists by their first items. NumPy would walk a cycle for ever."""
    shape: list[int] = []
    while isinstance(value, list | tuple | range):
        if len(shape) == MAX_DIMS:
            raise ShapeError(f"{name} is nested past the limit of {MAX_DIMS} dims")
        try:
            shape.append(len(value))
        except OverflowError:
            raise ShapeError(f"the length of {value} overflows") from None
        value = value[0] if value else None
    # Lists that repeat one list can stand for more than memory holds: find out before the walk.
    check_size(tuple(shape), _WIDEST_NUMBER)
    np.empty(shape, np.uint8)


def _refuse_rich_items(name: str, items: Any, depth: int) -> None:
    """NumPy reads a tensor or a masked array inside a list without its gradient or its mask."""
    for _ in range(depth):
        for kind in set(map(type, items)):
            if hasattr(kind, "backward") or hasattr(kind, "mask"):
                raise DTypeError(f"{name} is a list that holds a {kind.__name__}; stack it first")
        items = [item for row in items if isinstance(row, list | tuple) for item in row]


def as_array(name: str, value: Any) -> Array:
    """Whatever NumPy makes of a value, without a copy where it can."""
    if type(value) is np.ndarray:
        return value
    refuse_endless(name, value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ShapeError(f"{name} is not a rectangular array: {error}") from None
    if isinstance(value, list | tuple):
        _refuse_rich_items(name, value, array.ndim)
    return array


def as_index(name: str, value: Any) -> Array:
    """A value that must hold integers, as an array of any integer dtype."""
    array = as_array(name, value)
    if array.dtype.kind in "iu":
        return array
    if array is not value:
        if array.size == 0:
            return array.astype(np.int64)
        for item in np.array(value, object).ravel():
            if type(item) is int and not -(2**63) <= item < 2**63:
                raise IndexRangeError(f"{name} holds {item}, which is out of every range")
    found = type(value).__name__ if array.dtype == object else array.dtype
    raise DTypeError(f"{name} must hold integers, not {found}")


def _as_numbers(value: Any, given: Array, dtype: DType) -> tuple[Array, Any]:
    """The converted values, and where they changed by more than rounding a float does."""
    if given.dtype.kind in "SUMm" or value is None:
        raise TypeError("it is not a number")
    # NumPy reads very large integers as floats or objects, so they are converted afresh.
    afresh = dtype.kind in "iu" and given.dtype.kind in ("fO" if given.ndim else "O")
    if given.dtype.hasobject:
        given = np.asarray(given + 0).astype(complex)  # raises unless all are numbers
    kept = given if dtype.kind == "c" else given.real
    fitted = np.array(value, dtype) if afresh else np.asarray(kept).astype(dtype)
    if dtype.kind in "biu":
        return fitted, fitted != given
    if "int" in dtype.name:  # the narrow ones of ml_dtypes, which compare only among themselves
        return fitted, fitted.astype(np.int64) != given
    overflowed = (np.isfinite(given) & ~np.isfinite(fitted)) | (np.isnan(fitted) & ~np.isnan(given))
    return fitted, overflowed | ((given.imag != 0) & (dtype.kind != "c"))


def _as_text_or_time(value: Any, given: Array, dtype: DType) -> tuple[Array, Any]:
    """The converted values, and where they were cut short or wrapped round."""
    fitted = np.array(value, dtype)
    if dtype.kind == "V":
        return fitted, np.full(given.shape, given.itemsize > dtype.itemsize)
    whole = np.array(value, dtype.kind + "8" * (dtype.kind in "Mm"))
    return fitted, (fitted.astype(whole.dtype) != whole) & (whole == whole)


def _as_records(name: str, value: Any, dtype: DType) -> Array:
    fields = dtype.names or ()
    loose = np.array(value, [(field, object, dtype[field].shape) for field in fields])
    fitted = np.zeros(loose.shape, dtype)
    for field in fields:
        fitted[field] = fit(name, loose[field].tolist(), dtype[field].base)
    return fitted


def _surely_fits(value: Any, dtype: DType) -> bool:
    """Whether it is one of the usual scalars, such as a fill or an alpha, that need no checks."""
    if type(value) is int and 0 <= value <= 1:
        return dtype.kind in "biufc" or is_float(dtype)
    wide = dtype.type in (np.float32, np.float64)
    return wide and type(value) in (int, float) and abs(value) < 2**53


def fit(name: str, value: Any, dtype: DType) -> Array:
    """A Python list or scalar as an array of `dtype` in native byte order, if its values fit."""
    dtype = native_dtype(dtype)
    if _surely_fits(value, dtype):
        return np.array(value, dtype)
    check_movable(dtype)
    convert = _as_text_or_time if dtype.kind in "SUMm" or dtype.type is np.void else _as_numbers
    try:
        if dtype.names:
            return _as_records(name, value, dtype)
        given = as_array(name, value)
        with np.errstate(all="ignore"):
            fitted, wrong = convert(value, given, dtype)
    except StridewiseError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise DTypeError(f"{name} does not fit dtype {dtype}: {error}") from None
    if np.any(wrong):
        raise DTypeError(f"{name} holds {given[wrong][0]}, which does not fit dtype {dtype}")
    return fitted

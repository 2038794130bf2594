"""Python's own numbers and lists as arrays. They have no dtype, and so take the target's."""

from datetime import date, timedelta
from typing import Any

import numpy as np

from .._errors import DTypeError, IndexRangeError, ShapeError, StridewiseError
from .dataframes import check_index
from .dtypes import Array, DType, check_movable, is_float, native_dtype
from .rich_arrays import (
    described_index,
    refuse_rich_items,
    rich_items,
    without_loss,
)
from .shapes import MAX_DIMS, check_size

_SCALARS = (int, float, complex, str, bytes, np.generic, date, timedelta)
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


def converted(name: str, value: Any) -> Array:
    """Whatever NumPy makes of a value, if that loses nothing. It may hold objects."""
    if type(value) is np.ndarray:
        return value
    refuse_endless(name, value)
    if kinds := set(map(type, rich_items(value))):
        for kind in kinds:
            if hasattr(kind, "backward"):
                raise DTypeError(
                    f"{name} is a list that holds a {kind.__name__}; stack it first, since a list "
                    "drops the gradient of what requires grad"
                )
        refuse_rich_items(name, value)
    return without_loss(name, value)


def as_array(name: str, value: Any) -> Array:
    """A value as a plain array, without a copy where it can."""
    if type(value) is np.ndarray:
        return value
    array = converted(name, value)
    if array.dtype != object or isinstance(value, np.ndarray):
        return array
    if isinstance(value, LITERALS):
        times = np.asarray(exact := _with_numpy_times(value))
        return fit(name, exact, times.dtype) if times.dtype.kind in "Mm" else array
    if not array.ndim:
        raise _not_an_array(value)
    raise DTypeError(
        f"{name} is a {type(value).__name__} that NumPy reads as Python objects. Convert it to a "
        "fixed-size dtype"
    )


def _not_an_array(value: Any) -> DTypeError:
    hint = "; sw.from_dlpack() makes one of it" if hasattr(value, "__dlpack__") else ""
    return DTypeError(
        f"expected a number, nested lists or an array, not {type(value).__name__}{hint}"
    )


def as_index(name: str, value: Any) -> Array:
    """A value that must hold integers, as an array of any integer dtype."""
    check_index(name, value)
    array = converted(name, value)
    if array.dtype.kind in "iu":
        return array
    if isinstance(value, LITERALS):
        if array.size == 0:
            return array.astype(np.int64)
        for item in np.array(value, object).ravel():
            if type(item) is int and not -(2**63) <= item < 2**63:
                raise IndexRangeError(f"{name} holds {item}, which is out of every range")
    raise DTypeError(f"{name} must hold integers, not {described_index(value, array)}")


def _with_numpy_times(value: Any, kind: str = "") -> Any:
    """NumPy reads pandas' times as the `datetime` classes that they extend, with no nanoseconds.

    pandas has one NaT for both kinds of time, "M" and "m".
    """
    if isinstance(value, list | tuple):
        if not kind:
            kind = "m" if any(isinstance(x, timedelta) for x in rich_items(value)) else "M"
        return [_with_numpy_times(item, kind) for item in value]
    if isinstance(value, date | timedelta) and hasattr(value, "to_numpy"):
        return value.to_numpy() if value == value else np.array("NaT", f"{kind or 'M'}8[s]")[()]
    return value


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
    if dtype.kind in "iu" and given.dtype.kind in "fc" and not afresh:
        # Arm converts 2.0**63 to the largest int64, which then compares equal to it.
        return fitted, (fitted != given) | (kept >= np.float64(np.iinfo(dtype).max + 1))
    if dtype.kind in "biu":
        return fitted, fitted != given
    if "int" in dtype.name:  # the narrow ones of ml_dtypes, which compare only among themselves
        return fitted, fitted.astype(np.int64) != given
    overflowed = (np.isfinite(given) & ~np.isfinite(fitted)) | (np.isnan(fitted) & ~np.isnan(given))
    return fitted, overflowed | ((given.imag != 0) & (dtype.kind != "c"))


def _as_text(value: Any, given: Array, dtype: DType) -> tuple[Array, Any]:
    """The converted strings or raw bytes, and where they were cut short."""
    fitted = np.array(value, dtype)
    if dtype.kind == "V":
        return fitted, np.full(given.shape, given.itemsize > dtype.itemsize)
    return fitted, fitted != np.array(value, dtype.kind)


def _has_no_unit(item: Any, kind: str) -> bool:
    """Whether the item spells NaT, or is a duration given as a bare count."""
    if isinstance(item, str | bytes):
        return kind == "m" or item.lower() in ("", "nat", b"", b"nat")
    return item is None or (kind == "m" and isinstance(item, int))


def _as_times(value: Any, given: Array, dtype: DType) -> tuple[Array, Any]:
    """The converted times, and where they were cut short or wrapped round."""
    if {given.dtype.kind, dtype.kind} == {"M", "m"} and not np.isnat(given).all():
        raise TypeError("a point in time and a duration are not the same")
    fitted, wrong = np.array(value, dtype), np.zeros(given.shape, bool)
    # Items with no unit have nothing to lose, and NumPy deprecates reading them without one.
    checked = ~wrong
    if given.dtype.kind not in "Mm":
        checked = ~np.vectorize(_has_no_unit, [bool], excluded={1})(given, dtype.kind)
    if not checked.any():
        return fitted, wrong
    if not checked.all():
        value = given[checked].tolist()
    kept, whole = fitted[checked], np.array(value, f"{dtype.kind}8").ravel()
    changed = kept.astype(whole.dtype) != whole
    # One time in nanoseconds makes `whole` wrap the distant ones too.
    if dtype.kind == "M" or whole.dtype == "m8[ns]":
        days = f"{dtype.kind}8[D]"
        changed |= kept.astype(days) != np.array(value, days).ravel()
    wrong[checked] = changed & (whole == whole)
    return fitted, wrong


def _as_records(name: str, value: Any, dtype: DType) -> Array:
    refuse_rich_items(name, value)
    fields = dtype.names or ()
    loose = np.array(value, [(field, object, dtype[field].shape) for field in fields])
    fitted = np.zeros(loose.shape, dtype)
    for field in fields:
        fitted[field] = fit(name, loose[field].tolist(), dtype[field].base)
    return fitted


def _surely_fits(value: Any, dtype: DType) -> bool:
    """Whether the value is a common scalar, such as a fill or an alpha, that needs no checks."""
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
    is_text = dtype.kind in "SU" or dtype.type is np.void
    convert = _as_text if is_text else _as_times if dtype.kind in "Mm" else _as_numbers
    try:
        if dtype.names:
            return _as_records(name, value, dtype)
        given = converted(name, value)
        if dtype.kind in "Mm" and given.dtype == object:
            given = np.asarray(value := _with_numpy_times(value, dtype.kind))
        with np.errstate(all="ignore"):
            fitted, wrong = convert(value, given, dtype)
    except StridewiseError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise DTypeError(f"{name} does not fit dtype {dtype}: {error}") from None
    if np.any(wrong):
        raise DTypeError(f"{name} holds {given[wrong][0]}, which does not fit dtype {dtype}")
    return fitted

"""Which dtypes each op takes, and how Python values become them."""

from typing import Any

import numpy as np

from .._errors import ArgumentError, DTypeError, StridewiseError
from .checks import Array, as_array, native_order, same_dtype
from .floats import is_float

COMPLEX = (np.dtype(np.complex64), np.dtype(np.complex128))

# In the order of the native enum.
REDUCERS = {name: code for code, name in enumerate(["assign", "sum", "prod", "mean", "max", "min"])}
_SPELLINGS = {"sum": "sum", "prod": "prod", "mean": "mean"}
_SPELLINGS |= {"amax": "max", "amin": "min", "max": "max", "min": "min"}

_SCALARS = (int, float, complex, str, bytes, np.generic)
# Values with no dtype of their own: they take the target's.
LITERALS = (*_SCALARS, list, tuple, range)


def is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS)


def reducer_named(op: str, reduce: Any) -> str:
    """One of sum, prod, mean, max and min."""
    if not isinstance(reduce, str) or reduce not in _SPELLINGS:
        raise ArgumentError(f"{op}: reduce must be sum, prod, mean, amax or amin, not {reduce!r}")
    return _SPELLINGS[reduce]


def check_movable(op: str, dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise DTypeError(f"{op}: dtype {dtype} holds references to objects; use a fixed-size dtype")


def check_reducible(op: str, reducer: str, dtype: np.dtype[Any]) -> None:
    if dtype.kind in "biu" or is_float(dtype):
        return
    if dtype not in COMPLEX:
        raise DTypeError(f"{op}: cannot take the {reducer} of dtype {dtype}")
    if reducer in ("max", "min"):
        raise DTypeError(f"{op}: {dtype} numbers have no order, so no {reducer}")


def reducer_code(reducer: str, dtype: np.dtype[Any]) -> int:
    """On bools, a sum is `or` and a product is `and`."""
    if dtype.kind == "b":
        reducer = {"sum": "max", "prod": "min"}.get(reducer, reducer)
    return REDUCERS[reducer]


def _as_numbers(value: Any, given: Array, dtype: np.dtype[Any]) -> tuple[Array, Any]:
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


def _as_text_or_time(value: Any, given: Array, dtype: np.dtype[Any]) -> tuple[Array, Any]:
    """The converted values, and where they were cut short or wrapped round."""
    fitted = np.array(value, dtype)
    if dtype.kind == "V":
        return fitted, np.full(given.shape, given.itemsize > dtype.itemsize)
    whole = np.array(value, dtype.kind + "8" * (dtype.kind in "Mm"))
    return fitted, (fitted.astype(whole.dtype) != whole) & (whole == whole)


def _as_records(op: str, name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    fields = dtype.names or ()
    loose = np.array(value, [(field, object, dtype[field].shape) for field in fields])
    fitted = np.zeros(loose.shape, dtype)
    for field in fields:
        fitted[field] = fit(op, name, loose[field].tolist(), dtype[field].base)
    return fitted


def fit(op: str, name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """A Python list or scalar as an array of `dtype`, if all of its values fit."""
    if type(value) is int and 0 <= value <= 1 and (dtype.kind in "biufc" or is_float(dtype)):
        return np.array(value, dtype)  # the usual fill, which always fits
    check_movable(op, dtype)
    convert = _as_text_or_time if dtype.kind in "SUMm" or dtype.type is np.void else _as_numbers
    try:
        if dtype.names:
            return _as_records(op, name, value, dtype)
        given = as_array(op, name, value)
        with np.errstate(all="ignore"):
            fitted, wrong = convert(value, given, dtype)
    except StridewiseError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise DTypeError(f"{op}: {name} does not fit dtype {dtype}: {error}") from None
    if np.any(wrong):
        raise DTypeError(f"{op}: {name} holds {given[wrong][0]}, which does not fit dtype {dtype}")
    return fitted


def matching(op: str, name: str, value: Any, dtype: np.dtype[Any], owner: str) -> Array:
    """An operand that must have its `owner`'s dtype, in native byte order."""
    if type(value) is not np.ndarray:
        return native_order(fit(op, name, value, dtype))
    if not same_dtype(value.dtype, dtype):
        raise DTypeError(
            f"{op}: {name} has dtype {value.dtype} but {owner} has {dtype}; convert one of them"
        )
    return native_order(value)

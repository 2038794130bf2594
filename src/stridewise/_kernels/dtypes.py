"""Which dtypes each op takes, and how Python values become them."""

from typing import Any

import numpy as np

from .._errors import ArgumentError, DTypeError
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


def _misfits(given: Array, fitted: Array) -> Any:
    """Where a conversion changed a value by more than rounding a float does."""
    if fitted.dtype.kind in "biu":
        return fitted != given
    lost = np.isfinite(given) & ~np.isfinite(fitted)
    return lost if fitted.dtype.kind == "c" else lost | (given.imag != 0)


def fit(op: str, name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """A Python list or scalar as an array of `dtype`, if all of its values fit."""
    if type(value) is int and 0 <= value <= 1 and (dtype.kind in "biufc" or is_float(dtype)):
        return np.array(value, dtype)  # the usual fill, which always fits
    given = value if dtype.names else as_array(op, name, value)
    try:
        if dtype.kind in "SUMm" or issubclass(dtype.type, np.void):
            fitted = np.array(value, dtype)
            wrong = dtype.kind in "SU" and fitted != given.astype(dtype.kind)
        elif given.dtype.kind in "SUMm" or value is None:
            raise TypeError("it is not a number")
        else:
            # NumPy reads very large integers as floats or objects, so they are converted afresh.
            exact = dtype.kind in "iu" and given.dtype.kind in ("fO" if given.ndim else "O")
            if given.dtype.hasobject:
                given = np.asarray(given + 0).astype(complex)  # raises unless all are numbers
            with np.errstate(all="ignore"):
                real = given if dtype.kind == "c" else given.real
                fitted = np.array(value, dtype) if exact else np.asarray(real).astype(dtype)
                wrong = _misfits(given, fitted)
    except (TypeError, ValueError, OverflowError) as error:
        raise DTypeError(f"{op}: {name} does not fit dtype {dtype}: {error}") from None
    if np.any(wrong):
        first = given[wrong].flat[0]
        raise DTypeError(f"{op}: {name} holds {first}, which does not fit dtype {dtype}")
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

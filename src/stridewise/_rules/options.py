"""Reading the arguments that are not arrays, such as `dim` and `include_self`."""

import operator
from typing import Any

import numpy as np

from .._errors import ArgumentError, DTypeError, UnsupportedError


def refuse_lazy(name: str, value: Any) -> None:
    """Reading a Dask array as a number would silently compute it."""
    # xarray's arrays have the method whether or not they are lazy.
    if hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None:
        raise UnsupportedError(f"{name} cannot be a Dask array; compute it first")


def _refuse_masked(name: str, value: Any) -> None:
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise DTypeError(f"{name} is masked, and so has no value")


def as_integer(name: str, value: Any) -> int:
    """Floats and bools are refused, though 2.0 == 2 and True == 1."""
    if type(value) is int:
        return value
    refuse_lazy(name, value)
    _refuse_masked(name, value)
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise DTypeError(f"{name} must be an integer, not {type(value).__name__}")


def as_ignored(ignore_index: Any) -> int | None:
    if ignore_index is None:
        return None
    value = as_integer("ignore_index", ignore_index)
    if not -(2**63) <= value < 2**63:
        raise ArgumentError("ignore_index must fit in int64")
    return value


def as_flag(name: str, value: Any) -> bool:
    if type(value) is bool:
        return value
    refuse_lazy(name, value)
    _refuse_masked(name, value)
    return bool(value)

"""Readying the array that a result goes into."""

from typing import Any

import numpy as np

from .checks import Array, Destination, check_out, check_size
from .overlap import check_target


def result_array(
    op: str, destination: Destination, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Array:
    """A new array, or the caller's own once it is known to be fit for the result."""
    if isinstance(destination, np.ndarray):
        check_out(op, destination, shape, dtype)
        check_target(op, "input" if op.endswith("_") else "out", destination)
        return destination
    try:
        return destination(shape, dtype)
    except (ValueError, TypeError, RuntimeError, MemoryError):
        check_size(op, shape, dtype.itemsize)
        raise

"""The floating-point dtypes.

Importing ml_dtypes can take most of a second, so it waits until one of its dtypes is asked for by
name. Whoever hands us a bfloat16 array has imported it already.
"""

from importlib import import_module
from typing import Any

import numpy as np


def extended_float(name: str) -> np.dtype[Any]:
    """One of the dtypes that NumPy lacks, such as "bfloat16"."""
    dtype: np.dtype[Any] = np.dtype(getattr(import_module("ml_dtypes"), name))
    return dtype


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_half(dtype: np.dtype[Any]) -> bool:
    return dtype.type is np.float16 or is_bfloat16(dtype)


def is_float(dtype: np.dtype[Any]) -> bool:
    """One of the four that the kernels compute with."""
    return dtype.type in (np.float32, np.float64) or is_half(dtype)


def float_limits(dtype: np.dtype[Any]) -> Any:
    """`np.finfo`, which does not know the dtypes of ml_dtypes."""
    return (np if issubclass(dtype.type, np.inexact) else import_module("ml_dtypes")).finfo(dtype)

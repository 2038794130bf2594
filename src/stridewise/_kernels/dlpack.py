"""DLPack capsules to and from NumPy arrays. Unlike NumPy's own functions, these take bfloat16."""

from typing import Any

import ml_dtypes
import numpy as np

from .._errors import UnsupportedError
from . import native
from .checks import Array
from .dtypes import BFLOAT16

_FLOAT8 = ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
_BY_TYPE_CODE = {
    0: ["i1", "i2", "i4", "i8"],
    1: ["u1", "u2", "u4", "u8"],
    2: ["f2", "f4", "f8"],
    4: [BFLOAT16],
    5: ["c8", "c16"],
    6: ["?"],
    **{code: [getattr(ml_dtypes, f"float8_{name}")] for code, name in enumerate(_FLOAT8, 7)},
}
# Keyed as the native reader looks them up: type code * 1000 + bits.
_DTYPES = {
    code * 1000 + dtype.itemsize * 8: dtype
    for code, names in _BY_TYPE_CODE.items()
    for dtype in map(np.dtype, names)
}


def from_capsule(capsule: Any, end: int = 2**64 - 1) -> Array:
    """Take over an unversioned capsule, and view its memory, which must lie below address `end`."""
    try:
        array: Array = native.module.from_capsule(capsule, _DTYPES, end)
    except ValueError as error:
        raise UnsupportedError(f"cannot use this tensor: {error}") from None
    return array


def to_capsule(array: Array) -> Any:
    """An unversioned capsule that keeps the array alive."""
    if array.dtype != BFLOAT16:
        return array.__dlpack__()
    capsule = array.view(np.int16).__dlpack__()
    native.module.mark_bfloat16(capsule)
    return capsule

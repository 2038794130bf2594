"""DLPack capsules to and from NumPy arrays. Unlike NumPy's own functions, these take bfloat16."""

from contextlib import suppress
from typing import Any

import numpy as np

from .. import _native as native
from .._errors import UnsupportedError
from .._rules.dtypes import Array, DType, extended_float, is_bfloat16

_HOST_DEVICES = (1, 3, 11)  # ordinary memory, and memory that is pinned for CUDA or ROCm

# By DLPack's type code.
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_FLOAT8 = ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
_EXTENDED = {(4, 16): "bfloat16"} | {(code, 8): f"float8_{n}" for code, n in enumerate(_FLOAT8, 7)}


class _DTypes(dict[int, DType]):
    """Dtypes by `256 * code + bits`. It fills on demand, so that ml_dtypes loads only if needed."""

    def __missing__(self, key: int) -> DType:
        code, bits = divmod(key, 256)
        if (code, bits) in _EXTENDED:
            self[key] = extended_float(_EXTENDED[code, bits])
        elif code in _KINDS and bits >= (64 if _KINDS[code] == "c" else 8):
            self[key] = np.dtype(f"{_KINDS[code]}{bits // 8}")
        else:
            raise ValueError("its dtype is not supported")
        return self[key]


DTYPES = _DTypes()


def from_capsule(capsule: Any, end: int = 2**64 - 1) -> Array:
    """Take over a capsule, versioned or not, and view its memory, which must lie below `end`."""
    try:
        array: Array = native.module.from_capsule(capsule, DTYPES, end)
    except ValueError as error:
        raise UnsupportedError(f"cannot use this tensor: {error}") from None
    return array


def is_in_host_memory(producer: Any) -> bool:
    return producer.__dlpack_device__()[0] in _HOST_DEVICES


def from_producer(producer: Any) -> Array:
    """A view of the memory of an object that has `__dlpack__`. It is never a copy."""
    capsule = _exported(producer)
    is_versioned = native.module.is_versioned(capsule)
    array = from_capsule(capsule)
    if not is_versioned and _shows_as_read_only(producer):
        array.flags.writeable = False
    return array


def _exported(producer: Any) -> Any:
    # A producer from before DLPack 1.0 takes neither keyword.
    for options in ({"max_version": (1, 0), "copy": False}, {"max_version": (1, 0)}):
        try:
            return producer.__dlpack__(**options)
        except TypeError as error:
            if type(error) is not TypeError:  # the library's own refusal, and not Python's
                raise
    return producer.__dlpack__()


def _shows_as_read_only(producer: Any) -> bool:
    """An unversioned capsule has no read-only flag, but `__array__` can give one, as in JAX."""
    if hasattr(producer, "__array__"):
        with suppress(Exception):  # it need not work, since the memory is shared already
            return not np.asarray(producer).flags.writeable
    return False


def to_capsule(array: Array) -> Any:
    """An unversioned capsule that keeps the array alive."""
    if not is_bfloat16(array.dtype):
        return array.__dlpack__()
    capsule = array.view(np.int16).__dlpack__()
    native.module.mark_bfloat16(capsule)
    return capsule

"""Dtypes. NumPy's stand for those of every kind of array.

Importing ml_dtypes can take most of a second, so it waits until one of its dtypes is asked for by
name. Whoever hands us a bfloat16 array has imported it already.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from .._errors import DTypeError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[tuple[Any, ...], DType]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


def extended_float(name: str) -> DType:
    """One of the dtypes that NumPy lacks, such as "bfloat16"."""
    dtype: DType = np.dtype(getattr(import_module("ml_dtypes"), name))
    return dtype


def dtype_named(dtype: Any) -> DType:
    """The dtype for anything that `np.dtype` takes, for "bfloat16", or for torch's or Paddle's."""
    name = dtype
    if any(word in type(dtype).__module__ for word in ("torch", "paddle")):
        name = str(dtype).rpartition(".")[2]
    try:
        by_name = isinstance(name, str) and name == "bfloat16"
        found: DType = extended_float(name) if by_name else np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        raise DTypeError(f"{dtype!r} is not a dtype") from None
    return found


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_half(dtype: DType) -> bool:
    return dtype.type is np.float16 or is_bfloat16(dtype)


def is_float(dtype: DType) -> bool:
    """Whether the dtype is one of the four floats that the kernels compute with."""
    return dtype.type in (np.float32, np.float64) or is_half(dtype)


def is_number(dtype: DType) -> bool:
    """Whether the kernels compute with this dtype. That includes bool."""
    return dtype.kind in "biu" or is_float(dtype) or dtype.type in (np.complex64, np.complex128)


def converts(source: DType, target: DType) -> bool:
    """Whether a conversion stays within its kind or goes upwards, as in NumPy's "same_kind"."""
    if not (is_number(source) and is_number(target)):
        return same_dtype(source, target)
    lower, upper = ("buifc".index("f" if is_float(x) else x.kind) for x in (source, target))
    return lower <= upper


def float_limits(dtype: DType) -> Any:
    """`np.finfo`, which does not know the dtypes of ml_dtypes."""
    return (np if issubclass(dtype.type, np.inexact) else import_module("ml_dtypes")).finfo(dtype)


def widened(dtype: DType) -> DType:
    """The dtype to compute in: float32 for the two half-precision floats."""
    return FLOAT32 if is_half(dtype) else native_dtype(dtype)


def double(dtype: DType) -> DType:
    return np.dtype(np.complex128) if dtype.kind == "c" else FLOAT64


def whole(dtype: DType) -> DType:
    """The 64-bit integers that hold bools, integers or times of this dtype."""
    return np.dtype(np.uint64) if dtype.kind == "u" else INT64


def native_dtype(dtype: DType) -> DType:
    # `isnative` overlooks the subarrays among a record's fields.
    return dtype if dtype.isnative and not dtype.names else dtype.newbyteorder("=")


def native_order(array: Array) -> Array:
    return array.astype(native_dtype(array.dtype), copy=False)


def differences(integers: Any, others: Any, to_float: Callable[[Any], Any]) -> Any:
    """`integers - others` for 64-bit integers, as floats. Converting first would round the
    operands, and subtracting first may overflow, so their halves are subtracted."""
    halves, other_halves = integers // 2, others // 2
    rest = to_float(integers - 2 * halves) - to_float(others - 2 * other_halves)
    return 2 * to_float(halves - other_halves) + rest


def missing_value(dtype: DType) -> Array | None:
    """NaN or NaT, if the dtype has either."""
    dtype = native_dtype(dtype)
    if dtype.kind in "mM":
        return np.array("NaT", dtype)
    has_nan = dtype.kind in "fc" or dtype.name.startswith(("bfloat", "float8"))
    return np.array(np.nan).astype(dtype) if has_nan else None


def in_unit(name: str, times: Array, dtype: DType) -> Array:
    """Times in a finer unit. NumPy calls that cast safe, though distant times overflow it."""
    try:
        finer = times.astype(dtype, copy=False)
        if finer is times or np.array_equal(finer.astype(times.dtype), times, equal_nan=True):
            return finer
    except OverflowError:  # before 2.5, NumPy wraps instead
        pass
    raise DTypeError(f"{name} holds times that do not fit {dtype}; use a coarser unit")


def is_plain_zero(array: Array) -> bool:
    """Whether the array is one element with no bit set, which -0.0 is not."""
    return array.size == 1 and not any(array.tobytes())


def same_dtype(a: DType, b: DType) -> bool:
    """Equal but for byte order."""
    return a == b or native_dtype(a) == native_dtype(b)


def check_movable(dtype: DType) -> None:
    if dtype.hasobject:
        raise DTypeError(f"dtype {dtype} holds references to objects; use a fixed-size dtype")


def check_integers(name: str, dtype: DType) -> None:
    if dtype.kind not in "iu":
        raise DTypeError(f"{name} must hold integers, not {dtype}")


def check_matching(name: str, dtype: DType, owner: str, owners_dtype: DType) -> None:
    if not same_dtype(dtype, owners_dtype):
        raise DTypeError(
            f"{name} has dtype {dtype} but {owner} has {native_dtype(owners_dtype)}; convert one "
            "of them"
        )

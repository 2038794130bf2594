"""Users' data (numbers, nested lists, arrays of any kind) as NumPy arrays, in PyTorch's dtypes."""

from functools import partial, reduce
from typing import Any

import numpy as np

from .._errors import DTypeError, ShapeError
from .._hosts import borrow
from .._kernels.checks import refuse_endless
from .dtypes import DEFAULTS, Array, DType, Kind, as_dtype, cast, float32, kind_of, promote

NESTED = (list, tuple, range)
NUMBERS = (bool, int, float, complex, np.generic)


def read(op: str, data: Any, dtype: DType | None = None) -> Array:
    """`data` in `dtype`, or else its natural one. It may share memory with `data`.

    Arrays are cast as by `to`. Numbers lose a fraction in an integer dtype, but never wrap.
    """
    if not isinstance(data, NESTED + NUMBERS):
        array = borrow(data)
        if array.dtype.kind in "SU" and not hasattr(data, "dtype"):
            raise DTypeError(
                f"{op}: expected a number, nested lists or an array, not {type(data).__name__}"
            )
        natural = as_dtype(op, array.dtype.newbyteorder("="))
        return cast(array, natural if dtype is None else dtype)

    refuse_endless(op, "the data", data)
    try:
        array = np.array(data)
    except ValueError as error:
        raise ShapeError(f"{op}: the nested lists differ in length or depth ({error})") from None
    natural = reduce(partial(promote, op), _leaf_dtypes(op, [data]) or [float32])
    dtype = natural if dtype is None else dtype
    if kind_of(natural) == Kind.COMPLEX and kind_of(dtype) in (Kind.INTEGER, Kind.FLOAT):
        raise DTypeError(f"{op}: complex numbers do not fit {dtype}")
    try:
        if kind_of(dtype) == Kind.INTEGER and array.dtype != dtype:
            return np.array(data, dtype)  # Unlike a cast, this checks each Python number.
        if array.dtype == object:  # Integers past 64 bits
            array = array.astype(complex if kind_of(natural) == Kind.COMPLEX else float)
    except (OverflowError, ValueError) as error:
        raise DTypeError(f"{op}: a value does not fit {dtype} ({error})") from None
    return cast(array, dtype)


def _leaf_dtypes(op: str, items: Any) -> set[DType]:
    types = set(map(type, items))
    if types <= DEFAULTS.keys():
        return {DEFAULTS[number] for number in types}
    found = set()
    for item in items:
        if isinstance(item, NESTED):
            found |= _leaf_dtypes(op, item)
        elif hasattr(item, "__array__"):
            found.add(as_dtype(op, np.asarray(item).dtype.newbyteorder("=")))
        else:
            found.add(number_dtype(op, item))
    return found


def number_dtype(op: str, number: Any) -> DType:
    """The default dtype of a Python number."""
    for python_type, dtype in DEFAULTS.items():
        if isinstance(number, python_type):
            return dtype
    raise DTypeError(f"{op}: a Tensor holds numbers, not {type(number).__name__}")

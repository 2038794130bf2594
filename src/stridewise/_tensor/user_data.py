"""Users' data (numbers, nested lists, arrays of any kind) as NumPy arrays, in PyTorch's dtypes."""

from functools import reduce
from typing import Any

import numpy as np

from .._api.keys import read_in_memory
from .._errors import DTypeError, ShapeError
from .._frameworks import borrow
from .._rules.dataframes import check_index
from .._rules.dtypes import Array, DType
from .._rules.keys import Key, KeyTypeError, Mask, Positions, read_key
from .._rules.literals import refuse_endless
from .._rules.rich_arrays import refuse_rich, refuse_rich_items
from .._rules.shapes import Shape, broadcast_shape
from .arguments import integer
from .promotion import DEFAULTS, Category, as_dtype, cast, category_of, float32, int64, promote

NESTED = (list, tuple, range)
NUMBERS = (bool, int, float, complex, np.generic)


def read(data: Any, dtype: DType | None = None) -> Array:
    """`data` in `dtype`, or else its natural one. It may share memory with `data`.

    Arrays are cast as by `to`. Numbers lose a fraction in an integer dtype, but never wrap.
    """
    if not isinstance(data, NESTED + NUMBERS):
        array = borrow(data)
        if array.dtype.kind in "SU" and not hasattr(data, "dtype"):
            raise DTypeError(
                f"expected a number, nested lists or an array, not {type(data).__name__}"
            )
        natural = as_dtype(array.dtype.newbyteorder("="))
        return cast(array, natural if dtype is None else dtype)

    refuse_endless("the data", data)
    refuse_rich("the data", data)
    refuse_rich_items("the data", data)
    try:
        array = np.array(data)
    except ValueError as error:
        raise ShapeError(f"the nested lists differ in length or depth ({error})") from None
    natural = reduce(promote, _leaf_dtypes([data]) or [float32])
    dtype = natural if dtype is None else dtype
    if category_of(natural) == Category.COMPLEX and category_of(dtype) in (
        Category.INTEGER,
        Category.FLOAT,
    ):
        raise DTypeError(f"complex numbers do not fit {dtype}")
    try:
        if category_of(dtype) == Category.INTEGER and array.dtype != dtype:
            return np.array(data, dtype)  # Unlike a cast, this checks each Python number.
        if array.dtype == object:  # Integers past 64 bits
            array = array.astype(complex if category_of(natural) == Category.COMPLEX else float)
    except (OverflowError, ValueError) as error:
        raise DTypeError(f"a value does not fit {dtype} ({error})") from None
    return cast(array, dtype)


def _leaf_dtypes(items: Any) -> set[DType]:
    types = set(map(type, items))
    if types <= DEFAULTS.keys():
        return {DEFAULTS[number] for number in types}
    found = set()
    for item in items:
        if isinstance(item, NESTED):
            found |= _leaf_dtypes(item)
        elif hasattr(item, "__array__"):
            found.add(as_dtype(np.asarray(item).dtype.newbyteorder("=")))
        else:
            found.add(number_dtype(item))
    return found


def number_dtype(number: Any) -> DType:
    """The default dtype of a Python number."""
    for python_type, dtype in DEFAULTS.items():
        if isinstance(number, python_type):
            return dtype
    raise DTypeError(f"a Tensor holds numbers, not {type(number).__name__}")


def broadcast(values: Array, shape: Shape) -> Array:
    """`values` repeated to fill a target of `shape`."""
    if values.shape == shape:
        return values
    if broadcast_shape([values.shape, shape]) != shape:
        raise ShapeError(f"values of shape {values.shape} do not broadcast to shape {shape}")
    return np.broadcast_to(values, shape)


def read_tensor_key(key: Any, shape: Shape) -> tuple[Key, list[Array]]:
    """A Tensor refuses any integer past 64 bits, here as elsewhere."""
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, int) and not isinstance(item, bool):
            integer("index", item)
        elif isinstance(item, slice) and isinstance(item.step, int):
            integer("a slice's step", item.step)
    return read_key(key, shape, _read_array, torch_rules=True)


def _read_array(item: Any) -> Positions | Mask | bool | int:
    if not isinstance(item, NESTED) and not hasattr(item, "__array__"):
        raise KeyTypeError(f"a {type(item).__name__} is not an index")
    check_index("an index", item)
    array = read(item)
    return read_in_memory(
        array.astype(int64) if isinstance(item, NESTED) and not array.size else array
    )

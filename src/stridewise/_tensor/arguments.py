"""Reading the sizes and dims that users pass, as plain ints."""

from typing import Any

import numpy as np

from .._errors import DTypeError, ShapeError
from .._rules.options import as_integer
from .._rules.shapes import MAX_DIMS, too_many_dims

Ints = tuple[int, ...]


def integer(name: str, value: Any) -> int:
    """`as_integer`, for a number that must also fit 64 bits."""
    number = as_integer(name, value)
    if number.bit_length() > 64:
        raise ShapeError(f"{name} overflows 64 bits")
    return number


def integers(name: str, values: tuple[Any, ...], keyword: Any = None) -> Ints:
    """One int per dim, from `f(2, 3)`, `f((2, 3))` or `f(name=(2, 3))`."""
    if keyword is not None:
        if values:
            raise DTypeError(f"{name} was given both by position and by keyword")
        values = (keyword,)
    elif not values:
        raise DTypeError(f"{name} is missing. For no dims, pass ().")
    items: Any = values
    if len(values) == 1 and type(values[0]) is not int and _is_sequence(values[0]):
        items = values[0]
    if len(items) > MAX_DIMS:
        raise too_many_dims(len(items))
    for item in items:
        if type(item) is not int or item.bit_length() > 64:
            return tuple([integer(f"{name}[{i}]", item) for i, item in enumerate(items)])
    return tuple(items)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) == 1


def python_scalar(value: Any) -> Any:
    """A NumPy scalar as the Python number that it holds; anything else as it is."""
    if not isinstance(value, np.generic):
        return value
    if value.dtype.kind in "Mm":  # whose `item` can be a bare count of nanoseconds
        raise DTypeError(f"a Tensor holds numbers, not {value.dtype}")
    return value.item()


def shape_of(other: Any) -> Ints:
    if not hasattr(other, "shape"):
        raise DTypeError(f"other must be a tensor or an array, not {type(other).__name__}")
    return integers("shape", (tuple(other.shape),))

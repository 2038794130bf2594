"""Operators computed by NumPy, in the dtypes that PyTorch would choose."""

from functools import reduce
from typing import Any

import numpy as np

from .._errors import ArgumentError, DTypeError, ShapeError
from .._rules.dtypes import Array, DType, widened
from .._rules.layout import checked_shape
from .._rules.shapes import broadcast_shape
from .arguments import python_scalar
from .promotion import Category, cast, category_of, float32, promote, promote_weakly
from .user_data import number_dtype, read

Operand = Array | bool | int | float | complex

COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
_FOR_BOOLS = COMPARISONS | {
    np.add,
    np.multiply,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
    np.invert,
}
_NEED_ORDER = COMPARISONS - {np.equal, np.not_equal} | {np.floor_divide, np.remainder}
_NEED_BITS = {
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
    np.invert,
    np.left_shift,
    np.right_shift,
}


class IntegerDivisionError(ArgumentError, ZeroDivisionError):
    """An integer divided by zero, for which NumPy would quietly give 0."""


def operand(value: Any) -> Operand:
    """A number stays a Python number, since those have less say in the result's dtype."""
    number = python_scalar(value)
    return number if isinstance(number, (int, float, complex)) else read(value)


def common_dtype(operands: tuple[Operand, ...]) -> DType:
    """Arrays with dims decide. Those without, and then numbers, can only raise the category."""
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    ranks = (
        [number_dtype(x) for x in operands if not isinstance(x, np.ndarray)],
        [x.dtype for x in arrays if not x.ndim],
        [x.dtype for x in arrays if x.ndim],
    )
    weakest_first = [reduce(promote, rank) for rank in ranks if rank]
    return reduce(lambda weak, strong: promote_weakly(strong, weak), weakest_first)


def compute(ufunc: np.ufunc, *operands: Operand) -> Array:
    """`ufunc(*operands)` in a new array."""
    dtype = common_dtype(operands)
    if ufunc is np.true_divide and category_of(dtype) < Category.FLOAT:
        dtype = float32
    _check_meaning(ufunc, dtype)
    _check_shapes(ufunc, operands)
    with np.errstate(all="ignore"):
        inputs = [_as_input(ufunc, x, dtype) for x in operands]
        if category_of(dtype) == Category.INTEGER:
            _check_integers(ufunc, inputs[-1])
        try:
            result = np.asarray(ufunc(*inputs))
        except ValueError as error:
            shapes = " and ".join(str(np.shape(x)) for x in operands)
            raise ShapeError(f"shapes {shapes} do not fit ({error})") from None
    return cast(result, dtype) if result.dtype == widened(dtype) else result


def _as_input(ufunc: np.ufunc, value: Operand, dtype: DType) -> Operand:
    if isinstance(value, np.ndarray):
        return cast(cast(value, dtype), widened(dtype))
    if category_of(dtype) != Category.INTEGER:
        # `x == 0.1` must hold for a half-precision 0.1, but `x * 1e5` must not see infinity.
        rounded = read(value, dtype if ufunc in COMPARISONS else widened(dtype))
        return cast(rounded, widened(dtype))
    # NumPy compares with any Python int exactly. In arithmetic it wraps, as in PyTorch.
    return value if ufunc in COMPARISONS else cast(read(value), dtype)


def _check_meaning(ufunc: np.ufunc, dtype: DType) -> None:
    category = category_of(dtype)
    if (
        (category == Category.BOOL and ufunc not in _FOR_BOOLS)
        or (category >= Category.FLOAT and ufunc in _NEED_BITS)
        or (category == Category.COMPLEX and ufunc in _NEED_ORDER)
    ):
        raise DTypeError(f"this has no meaning for {dtype}")


def _check_shapes(ufunc: np.ufunc, operands: tuple[Operand, ...]) -> None:
    shapes = [np.shape(x) for x in operands]
    if ufunc is not np.matmul and len(set(shapes)) > 1:
        common = broadcast_shape(shapes)
        if common is None:
            raise ShapeError(f"shapes {shapes[0]} and {shapes[1]} do not broadcast together")
        checked_shape(common)


def _check_integers(ufunc: np.ufunc, right: Operand) -> None:
    if ufunc in (np.floor_divide, np.remainder) and not np.all(right):
        raise IntegerDivisionError("integer division by zero")
    if ufunc is np.power and np.any(np.less(right, 0)):
        raise ArgumentError("integers cannot be raised to a negative power")

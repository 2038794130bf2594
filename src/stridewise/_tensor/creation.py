"""Making tensors in a new storage, from data or from a shape."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._api.types import ArrayLike, DTypeLike, Sizes
from .._errors import ArgumentError, DTypeError, ShapeError
from .._listening import observed
from .._rules.layout import LIMIT, Layout, checked_shape, contiguous_layout
from .arguments import integers, python_scalar
from .functions import require_tensor
from .promotion import Category, as_dtype, cast, category_of, float32, float64, int64
from .tensor import Tensor
from .user_data import read


@observed
def tensor(data: ArrayLike, *, dtype: DTypeLike | None = None) -> Tensor:
    """A copy of a number, nested lists or an array. Python floats become float32.

    >>> sw.tensor([[1, 2.5]])
    tensor([[1.0000, 2.5000]])
    """
    wanted = None if dtype is None else as_dtype(dtype)
    return Tensor._copy_of(read(data, wanted))


@observed
def FloatTensor(*data_or_sizes: ArrayLike) -> Tensor:
    """A float32 copy of some data, or zeros of the given sizes.

    >>> sw.FloatTensor([2, 3]), sw.FloatTensor(2, 3).shape
    (tensor([2., 3.]), (2, 3))
    """
    return Tensor._from_data_or_sizes(data_or_sizes, float32)


@observed
def LongTensor(*data_or_sizes: ArrayLike) -> Tensor:
    """An int64 copy of some data, or zeros of the given sizes.

    >>> sw.LongTensor([[0, 1, 1]])
    tensor([[0, 1, 1]])
    """
    return Tensor._from_data_or_sizes(data_or_sizes, int64)


@observed
def empty(
    *sizes: Sizes, size: Sequence[int] | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """A tensor to be filled in. It never shows stale memory.

    >>> sw.empty(2, 3).shape
    (2, 3)
    """
    return Tensor._zeros(integers("size", sizes, size), as_dtype(dtype, float32))


@observed
def zeros(
    *sizes: Sizes, size: Sequence[int] | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """A tensor of zeros.

    >>> sw.zeros(2, dtype=sw.long)
    tensor([0, 0])
    """
    return Tensor._zeros(integers("size", sizes, size), as_dtype(dtype, float32))


@observed
def ones(
    *sizes: Sizes, size: Sequence[int] | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """A tensor of ones.

    >>> sw.ones(1, 2)
    tensor([[1., 1.]])
    """
    shape = checked_shape(integers("size", sizes, size))
    return _filled(contiguous_layout(shape), 1.0, dtype)


@observed
def full(size: Sequence[int], fill_value: ArrayLike, *, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of one value, which also gives the default dtype.

    >>> sw.full((2,), 7)
    tensor([7, 7])
    """
    shape = checked_shape(integers("size", (size,)))
    return _filled(contiguous_layout(shape), fill_value, dtype)


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) else python_scalar(value)


def _filled(layout: Layout, value: Any, dtype: Any) -> Tensor:
    fill = read(_number(value), None if dtype is None else as_dtype(dtype))
    if fill.ndim:
        raise ShapeError(f"fill_value must be one number, not of shape {fill.shape}")
    result = Tensor._allocate(layout, fill.dtype)
    result._storage._flat()[:] = fill
    return result


def _like(input: Tensor, value: Any, dtype: Any) -> Tensor:
    layout = require_tensor(input)._layout.packed()
    return _filled(layout, value, as_dtype(dtype, input.dtype))


@observed
def empty_like(input: Tensor, *, dtype: DTypeLike | None = None) -> Tensor:
    """`empty` with a tensor's shape, dtype and order of dims in memory.

    >>> sw.empty_like(sw.zeros(2, 3).t()).stride()
    (1, 3)
    """
    return _like(input, 0, dtype)


@observed
def zeros_like(input: Tensor, *, dtype: DTypeLike | None = None) -> Tensor:
    """`zeros` with a tensor's shape, dtype and order of dims in memory.

    >>> sw.zeros_like(sw.arange(2))
    tensor([0, 0])
    """
    return _like(input, 0, dtype)


@observed
def ones_like(input: Tensor, *, dtype: DTypeLike | None = None) -> Tensor:
    """`ones` with a tensor's shape, dtype and order of dims in memory.

    >>> sw.ones_like(sw.arange(2))
    tensor([1, 1])
    """
    return _like(input, 1, dtype)


@observed
def full_like(input: Tensor, fill_value: ArrayLike, *, dtype: DTypeLike | None = None) -> Tensor:
    """`full` with a tensor's shape, dtype and order of dims in memory.

    >>> sw.full_like(sw.zeros(2), 7)
    tensor([7., 7.])
    """
    return _like(input, fill_value, dtype)


@observed
def arange(
    start: Any = None, end: Any = None, step: Any = 1, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The numbers from `start` up to but without `end`. One argument is the end.

    >>> sw.arange(3), sw.arange(1, 2, 0.5)
    (tensor([0, 1, 2]), tensor([1.0000, 1.5000]))
    """
    if end is None:
        start, end = 0, start
    start, end, step = map(_real_number, (0 if start is None else start, end, step))
    whole = all(isinstance(number, int) for number in (start, end, step))
    dtype = as_dtype(dtype, int64 if whole else float32)
    if category_of(dtype) not in (Category.INTEGER, Category.FLOAT):
        raise DTypeError(f"cannot count in {dtype}")
    if category_of(dtype) == Category.INTEGER and not whole:
        if dtype == int64:  # PyTorch drops the end's fraction for this dtype alone.
            start, end, step = int(start), int(end), int(step)
        count = _count(start, end, step)
        start, step = int(start), int(step)
    else:
        count = _count(start, end, step)
    values = np.arange(count, dtype=int64 if category_of(dtype) == Category.INTEGER else float64)
    values *= step
    values += start
    return Tensor._wrap(cast(values, dtype))


def _real_number(value: Any) -> int | float:
    number = _number(value)
    if not isinstance(number, (int, float)):
        raise DTypeError(f"start, end and step must be real, not {type(number).__name__}")
    if not (-(2**63) <= number < 2**63 if isinstance(number, int) else math.isfinite(number)):
        raise ArgumentError("start, end and step must be finite and fit 64 bits")
    return number


def _count(start: int | float, end: int | float, step: int | float) -> int:
    if step == 0 or (end != start and (end > start) != (step > 0)):
        raise ArgumentError(f"a step of {step} does not lead from {start} to {end}")
    steps = (end - start) / step
    if steps >= LIMIT:
        raise ShapeError(f"{steps:.3g} elements overflow the limit of 2**59")
    if isinstance(end - start, int) and isinstance(step, int):
        return int(-((start - end) // step))
    return math.ceil(steps)

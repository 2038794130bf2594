"""Random tensors, from one NumPy generator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._api.types import DTypeLike, Sizes
from .._errors import ArgumentError, DTypeError
from .._listening import named, observed
from .._rules.dtypes import Array, DType, float_limits, widened
from .._rules.layout import checked_shape
from .arguments import Ints, integer, integers
from .promotion import Category, as_dtype, cast, category_of, float32, int64
from .tensor import Tensor

# Made on first use: importing numpy.random would double the cost of importing stridewise.
_generator: "np.random.Generator | None" = None


def _random() -> "np.random.Generator":
    global _generator
    if _generator is None:
        _generator = np.random.default_rng()
    return _generator


@named("manual_seed")
def manual_seed(seed: int) -> None:
    """Make the random tensors that follow repeatable. They differ from PyTorch's for that seed.

    >>> sw.manual_seed(100)
    >>> first = sw.randn(3)
    >>> sw.manual_seed(100)
    >>> sw.equal(sw.randn(3), first)
    True
    """
    global _generator
    _generator = np.random.default_rng(integer("seed", seed) % 2**64)


def _real_parts(shape: Ints, dtype: DType) -> tuple[int, DType]:
    """How many real numbers to draw, and of which dtype. A complex element takes two."""
    if category_of(dtype) < Category.FLOAT:
        raise DTypeError(f"dtype must be a float or complex one, not {dtype}. Use randint.")
    part = float_limits(dtype).dtype
    return int(np.prod(checked_shape(shape))) * (dtype.itemsize // part.itemsize), part


def _from_parts(parts: Array, shape: Ints, dtype: DType) -> Tensor:
    return Tensor._wrap(parts.view(dtype).reshape(shape))


@observed
def rand(
    *sizes: Sizes, size: Sequence[int] | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """Uniform numbers from 0 up to but without 1.

    >>> 0 <= sw.rand(1).item() < 1
    True
    """
    shape, dtype = integers("size", sizes, size), as_dtype(dtype, float32)
    count, part = _real_parts(shape, dtype)
    parts = _random().random(count, widened(part))
    if parts.dtype != part:  # Rounding to the nearest could give 1.
        steps = 2 ** (float_limits(part).nmant + 1)
        parts = cast(np.floor(parts * steps) / steps, part)
    return _from_parts(parts, shape, dtype)


@observed
def randn(
    *sizes: Sizes, size: Sequence[int] | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """Normal numbers of mean 0 and variance 1.

    >>> sw.randn(2, 3).shape
    (2, 3)
    """
    shape, dtype = integers("size", sizes, size), as_dtype(dtype, float32)
    count, part = _real_parts(shape, dtype)
    parts = _random().standard_normal(count, widened(part))
    if category_of(dtype) == Category.COMPLEX:
        parts *= 0.5**0.5
    return _from_parts(cast(parts, part), shape, dtype)


@observed
def randint(
    low: Any = None, high: Any = None, size: Any = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Integers from `low` (0 if left out) up to but without `high`.

    >>> sw.randint(7, 8, (2,)), sw.randint(1, (2,))
    (tensor([7, 7]), tensor([0, 0]))
    """
    if size is None and isinstance(high, (tuple, list)):
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    low, high = integer("low", 0 if low is None else low), integer("high", high)
    shape = checked_shape(integers("size", (), size))
    if low >= high:
        raise ArgumentError(f"low must be below high, but they are {low} and {high}")
    dtype = _exact_dtype(dtype, low, high - 1)
    drawn = _random().integers(
        low, high, shape, dtype if category_of(dtype) == Category.INTEGER else int64
    )
    return Tensor._wrap(cast(drawn, dtype))


@observed
def randperm(n: int, *, dtype: DTypeLike | None = None) -> Tensor:
    """The integers below `n`, shuffled.

    >>> sorted(sw.randperm(4).tolist())
    [0, 1, 2, 3]
    """
    (n,) = checked_shape((integer("n", n),))
    dtype = _exact_dtype(dtype, 0, max(n - 1, 0))
    return Tensor._wrap(cast(_random().permutation(n), dtype))


def _exact_dtype(dtype: Any, first: int, last: int) -> DType:
    """The dtype asked for, if it holds every integer from `first` to `last`."""
    found = as_dtype(dtype, int64)
    if category_of(found) == Category.INTEGER:
        least, most = np.iinfo(found).min, np.iinfo(found).max
    elif category_of(found) == Category.BOOL:
        least, most = 0, 1
    else:
        most = 2 ** (float_limits(found).nmant + 1)
        least = -most
    if first < least or last > most:
        raise DTypeError(f"{found} does not hold every integer from {first} to {last}")
    return found

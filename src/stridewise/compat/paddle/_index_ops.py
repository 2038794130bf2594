"""Paddle's index operations: its order of arguments, its negative indices and its broadcasting."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ... import _api
from ..._api.types import ArrayLike
from ..._errors import ShapeError
from ..._frameworks import borrow, framework_of
from ..._listening import named
from ..._rules.shapes import wrap_dim
from ..._tensor import int64
from .._restating import restated


@named("index_add")
def index_add(
    x: ArrayLike,
    index: ArrayLike,
    axis: int,
    value: ArrayLike,
    *,
    alpha: ArrayLike = 1,
    name: str | None = None,
    out: ArrayLike | None = None,
) -> Any:
    """A copy of `x` with each slice of `alpha * value` added at its place in `index`, along `axis`.

    >>> from stridewise.compat import paddle
    >>> paddle.index_add(paddle.ones([3]), [0, -1], 0, [10, 20])
    tensor([11.,  1., 21.])
    """
    with _wrapped(index, x, axis) as wrapped:
        return _api.index_add(x, axis, wrapped, value, alpha=alpha, out=out)


@named("index_add_")
def index_add_(
    x: ArrayLike,
    index: ArrayLike,
    axis: int,
    value: ArrayLike,
    *,
    alpha: ArrayLike = 1,
    name: str | None = None,
) -> Any:
    """`index_add` in place. Returns `x`.

    >>> from stridewise.compat import paddle
    >>> paddle.index_add_(np.zeros(3), [-1, 2], 0, [10, 20])
    array([ 0.,  0., 30.])
    """
    with _wrapped(index, x, axis) as wrapped:
        return _api.index_add_(x, axis, wrapped, value, alpha=alpha)


@named("index_select")
def index_select(
    x: ArrayLike,
    index: ArrayLike,
    axis: int = 0,
    *,
    name: str | None = None,
    out: ArrayLike | None = None,
) -> Any:
    """The slices of `x` that `index` names, along `axis`. The index may also be a column.

    >>> from stridewise.compat import paddle
    >>> paddle.index_select([10, 20, 30], [-1, 0])
    array([30, 10])
    """
    if _shape(index)[1:] == (1,):
        index = _array(index)[:, 0]
    with _wrapped(index, x, axis) as wrapped:
        return _api.index_select(x, axis, wrapped, out=out)


@named("take_along_axis")
def take_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    axis: int,
    broadcast: Any = True,
    *,
    out: ArrayLike | None = None,
) -> Any:
    """`gather`, after broadcasting `arr` and `indices` against each other on the other axes.

    >>> from stridewise.compat import paddle
    >>> paddle.take_along_axis([[1, 2], [3, 4]], [[-1]], 1)
    array([[2],
           [4]])
    """
    shape, index_shape = _shape(arr), _shape(indices)
    if len(shape) != len(index_shape):
        raise ShapeError(f"indices has {len(index_shape)} dims but arr has {len(shape)}")
    with _wrapped(indices, arr, axis) as wrapped:
        if broadcast:
            arr, wrapped = _broadcast(arr, wrapped, wrap_dim(axis, len(shape)))
        return _api.gather(arr, axis, wrapped, out=out)


def _broadcast(arr: Any, indices: Any, axis: int) -> tuple[Any, Any]:
    shape, index_shape = _shape(arr), _shape(indices)
    wide, wide_index = list(shape), list(index_shape)
    for dim, (size, count) in enumerate(zip(shape, index_shape, strict=True)):
        if dim != axis and size != count:
            if 1 not in (size, count):
                raise ShapeError(
                    f"indices of shape {index_shape} and arr of shape {shape} do not "
                    f"broadcast on axis {dim}. With broadcast=False, indices may be smaller."
                )
            wide[dim] = wide_index[dim] = size * count
    return _expanded(arr, wide), _expanded(indices, wide_index)


def _array(data: Any) -> Any:
    return data if hasattr(data, "shape") else borrow(data)


def _shape(data: Any) -> tuple[int, ...]:
    return tuple(_array(data).shape)


def _expanded(data: Any, shape: list[int]) -> Any:
    """A tensor expands itself, so that its kind and its gradient are kept."""
    if _shape(data) == tuple(shape):
        return data
    if hasattr(data, "expand"):
        return data.expand(shape)
    return np.broadcast_to(data if framework_of(data).lazy else borrow(data), shape)


@contextmanager
def _wrapped(index: Any, x: Any, axis: int) -> Iterator[Any]:
    """`index` with its negative values counted from the end of that axis of `x`."""
    shape = _shape(x) or (1,)
    size = shape[wrap_dim(axis, len(shape))]
    with restated(wraps=True):
        yield _without_negatives(index, size)


def _without_negatives(index: Any, size: int) -> Any:
    if framework_of(index).lazy:
        return (
            index.map_blocks(_from_the_end, size, dtype=int64) if index.dtype.kind == "i" else index
        )
    values = borrow(index)
    if values.dtype.kind == "i" and values.min(initial=0) < 0:
        return _from_the_end(values, size)
    return index


def _from_the_end(index: Any, size: int) -> Any:
    # A value below -size stays as it is, so that the error quotes what the user wrote.
    index = index.astype(int64)
    return np.where((-size <= index) & (index < 0), index + size, index)

"""Paddle's spelling of the index operations, on any kind of array. It needs no Paddle.

The differences from the functions in `stridewise` are the order of the arguments, that a negative
index counts from the end, and that `take_along_axis` broadcasts.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _ops, _tensor
from .._errors import ShapeError
from .._hosts import borrow
from .._kernels import extended_float, wrap_dim
from .._tensor import (
    Tensor,
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)

__all__ = [
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "float16",
    "float32",
    "float64",
    "index_add",
    "index_add_",
    "index_select",
    "int8",
    "int16",
    "int32",
    "int64",
    "ones",
    "take_along_axis",
    "to_tensor",
    "uint8",
    "zeros",
]


def to_tensor(data: Any, dtype: Any = None) -> Tensor:
    """A copy of `data`. Lists of floats become float32, and arrays keep their dtype.

    >>> from stridewise.compat import paddle
    >>> paddle.to_tensor([1, 2], dtype="float32")
    tensor([1., 2.])
    """
    result = _tensor.tensor(data, dtype=dtype)
    if dtype is None and isinstance(data, (list, tuple)):
        return result.to({float64: float32, complex128: complex64}.get(result.dtype, result.dtype))
    return result


def ones(shape: Sequence[int] | int, dtype: Any = None) -> Tensor:
    """A tensor of ones, float32 by default.

    >>> from stridewise.compat import paddle
    >>> paddle.ones([1, 2])
    tensor([[1., 1.]])
    """
    return _tensor.ones(shape, dtype=dtype)


def zeros(shape: Sequence[int] | int, dtype: Any = None) -> Tensor:
    """A tensor of zeros, float32 by default.

    >>> from stridewise.compat import paddle
    >>> paddle.zeros([2], paddle.int64)
    tensor([0, 0])
    """
    return _tensor.zeros(shape, dtype=dtype)


def index_add(x: Any, index: Any, axis: int, value: Any) -> Any:
    """A copy of `x` with each slice of `value` added at its place in `index`, along `axis`.

    >>> from stridewise.compat import paddle
    >>> paddle.index_add(paddle.ones([3]), [0, -1], 0, [10, 20])
    tensor([11.,  1., 21.])
    """
    return _ops.index_add(x, axis, _wrapped("index_add", index, x, axis), value)


def index_add_(x: Any, index: Any, axis: int, value: Any) -> Any:
    """`index_add` in place. Returns `x`.

    >>> from stridewise.compat import paddle
    >>> paddle.index_add_(np.zeros(3), [-1, 2], 0, [10, 20])
    array([ 0.,  0., 30.])
    """
    return _ops.index_add_(x, axis, _wrapped("index_add_", index, x, axis), value)


def index_select(x: Any, index: Any, axis: int = 0) -> Any:
    """The slices of `x` that `index` names, along `axis`. The index may also be a column.

    >>> from stridewise.compat import paddle
    >>> paddle.index_select([10, 20, 30], [-1, 0])
    array([30, 10])
    """
    if _shape(index)[1:] == (1,):
        index = _array(index)[:, 0]
    return _ops.index_select(x, axis, _wrapped("index_select", index, x, axis))


def take_along_axis(arr: Any, indices: Any, axis: int, broadcast: Any = True) -> Any:
    """`gather`, after broadcasting `arr` and `indices` against each other on the other axes.

    >>> from stridewise.compat import paddle
    >>> paddle.take_along_axis([[1, 2], [3, 4]], [[-1]], 1)
    array([[2],
           [4]])
    """
    op = "take_along_axis"
    shape, index_shape = _shape(arr), _shape(indices)
    if len(shape) != len(index_shape):
        raise ShapeError(f"{op}: indices has {len(index_shape)} dims but arr has {len(shape)}")
    indices = _wrapped(op, indices, arr, axis)
    if broadcast:
        along = wrap_dim(op, axis, len(shape))
        wide, wide_index = list(shape), list(index_shape)
        for dim, (size, count) in enumerate(zip(shape, index_shape, strict=True)):
            if dim != along and size != count:
                if 1 not in (size, count):
                    raise ShapeError(
                        f"{op}: indices of shape {index_shape} and arr of shape {shape} do not "
                        f"broadcast on axis {dim}. With broadcast=False, indices may be smaller."
                    )
                wide[dim] = wide_index[dim] = size * count
        arr, indices = _expanded(arr, wide), _expanded(indices, wide_index)
    return _ops.gather(arr, axis, indices)


def _array(data: Any) -> Any:
    return data if hasattr(data, "shape") else borrow(data)


def _shape(data: Any) -> tuple[int, ...]:
    return tuple(_array(data).shape)


def _expanded(data: Any, shape: list[int]) -> Any:
    """A tensor expands itself, so that its kind and its gradient are kept."""
    if _shape(data) == tuple(shape):
        return data
    return data.expand(shape) if hasattr(data, "expand") else np.broadcast_to(data, shape)


def _wrapped(op: str, index: Any, x: Any, axis: int) -> Any:
    """`index` with its negative values counted from the end of that axis of `x`."""
    shape = _shape(x) or (1,)
    size = shape[wrap_dim(op, axis, len(shape))]
    if hasattr(index, "map_blocks"):  # A Dask array stays lazy.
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


if TYPE_CHECKING:
    bfloat16 = extended_float("bfloat16")
else:

    def __getattr__(name: str) -> object:
        """Loads `bfloat16` on first use, which keeps the import quick."""
        if name != "bfloat16":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return extended_float(name)

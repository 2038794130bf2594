"""Paddle's constructors. Each makes a `Tensor` of ours."""

from collections.abc import Sequence
from typing import Any

from ... import _tensor
from ..._tensor import Tensor, complex64, complex128, float32, float64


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

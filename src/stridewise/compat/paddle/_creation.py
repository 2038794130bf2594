"""Paddle's constructors. Each makes a `Tensor` of ours, unless it is to have a gradient."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ... import _tensor
from ..._api.types import ArrayLike, DTypeLike
from ..._errors import UnsupportedError
from ..._frameworks import FRAMEWORKS, NUMPY, borrow, framework_of
from ..._listening import named
from ..._primitives.primitive import Spec
from ..._rules.dtypes import DType
from ..._tensor import Tensor, complex64, complex128, float16, float32, float64, int32, int64

# What Paddle makes of the numbers in a list that holds no tensor.
_IN_A_LIST = {float16: float32, float64: float32, complex128: complex64, int32: int64}


@named("to_tensor")
def to_tensor(
    data: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    place: Any = None,
    stop_gradient: bool = True,
) -> Any:
    """A copy of `data`. Lists of floats become float32; arrays and lists of tensors keep their
    dtype. `place` can only be the CPU.

    A `Tensor` of ours has no gradient, so `stop_gradient=False` gives one of Paddle's own. It
    raises `UnsupportedError` if Paddle is not installed.

    >>> from stridewise.compat import paddle
    >>> paddle.to_tensor([1, 2], dtype="float32")
    tensor([1., 2.])
    """
    if place is not None and str(place).lower() not in ("cpu", "place(cpu)"):
        raise UnsupportedError(f"place must be the CPU, not {place}")
    if not isinstance(data, (list, tuple)):
        result = _tensor.tensor(data, dtype=dtype)
    elif any(framework_of(item) is not NUMPY for item in data):
        arrays = [borrow(item) for item in data]
        result = _tensor.tensor(arrays, dtype=_common_dtype(arrays) if dtype is None else dtype)
    else:
        result = _tensor.tensor(data, dtype=dtype)
        if dtype is None:
            result = result.to(_IN_A_LIST.get(result.dtype, result.dtype))
    return result if stop_gradient else _trainable(result)


def _common_dtype(arrays: list[Any]) -> DType | None:
    """NumPy's choice, which is Paddle's. None if it has none, as for bfloat16 and int64."""
    with suppress(np.exceptions.DTypePromotionError):
        return np.result_type(*{array.dtype for array in arrays})
    return None


def _trainable(tensor: Tensor) -> Any:
    try:
        import paddle
    except ImportError as error:
        raise UnsupportedError(
            "stop_gradient=False needs Paddle, since a stridewise Tensor has no gradient"
        ) from error
    framework = FRAMEWORKS[paddle.Tensor]
    result, borrowed = framework.allocator(Spec(tensor.shape, tensor.dtype))()
    borrowed[...] = borrow(tensor)
    result.stop_gradient = False
    return result


def ones(
    shape: Sequence[int] | int, dtype: DTypeLike | None = None, *, name: str | None = None
) -> Tensor:
    """A tensor of ones, float32 by default.

    >>> from stridewise.compat import paddle
    >>> paddle.ones([1, 2])
    tensor([[1., 1.]])
    """
    return _tensor.ones(shape, dtype=dtype)


def zeros(
    shape: Sequence[int] | int, dtype: DTypeLike | None = None, *, name: str | None = None
) -> Tensor:
    """A tensor of zeros, float32 by default.

    >>> from stridewise.compat import paddle
    >>> paddle.zeros([2], paddle.int64)
    tensor([0, 0])
    """
    return _tensor.zeros(shape, dtype=dtype)

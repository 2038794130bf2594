"""Making tensors over other arrays' memory."""

from typing import Any

import numpy as np

from .._api.types import ArrayLike, DTypeLike
from .._errors import DTypeError, StridewiseError, UnsupportedError
from .._frameworks import borrow, framework_of
from .._listening import observed
from .._native.dlpack import from_capsule, from_producer, is_in_host_memory
from .._rules.dtypes import Array
from .._rules.layout import checked_shape
from .._rules.rich_arrays import refuse_rich
from .creation import tensor
from .promotion import as_dtype
from .tensor import Tensor


@observed
def as_tensor(data: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """Like `tensor`, but sharing an array's memory unless the dtype has to change.

    >>> array = np.arange(3)
    >>> sw.shares_memory(sw.as_tensor(array), array)
    True
    """
    if isinstance(data, Tensor):
        shared = data
    elif isinstance(data, np.ndarray) and data.dtype.isnative:
        shared = _borrowed(borrow(data))
    elif hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray):
        shared = _borrowed(_memory_of(data, may_copy=True))
    else:
        return tensor(data, dtype=dtype)
    return shared if dtype is None else shared.to(dtype)


@observed
def from_numpy(ndarray: Array) -> Tensor:
    """A tensor over a NumPy array's memory, in any strides. Its storage cannot grow.

    >>> array = np.zeros(2, np.float32)
    >>> sw.from_numpy(array)[0] = 5
    >>> array
    array([5., 0.], dtype=float32)
    """
    if not isinstance(ndarray, np.ndarray):
        raise DTypeError(f"expected a NumPy array, not {type(ndarray).__name__}. Use tensor().")
    as_dtype(ndarray.dtype)
    return _borrowed(borrow(ndarray))


@observed
def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor over the memory of a CPU array of any library, or of a DLPack capsule.

    It is read-only if the array is. One that cannot be shared raises `UnsupportedError`.

    >>> sw.from_dlpack(np.arange(3))
    tensor([0, 1, 2])
    """
    if type(ext_tensor).__name__ == "PyCapsule":
        return _borrowed(from_capsule(ext_tensor))
    if not hasattr(ext_tensor, "__dlpack__"):
        raise DTypeError(f"a {type(ext_tensor).__name__} does not speak DLPack")
    return _borrowed(_memory_of(ext_tensor))


def _memory_of(producer: Any, *, may_copy: bool = False) -> Array:
    """A view of the memory of an object that has `__dlpack__`."""
    if isinstance(producer, Tensor):
        return producer.numpy()
    if isinstance(producer, np.ndarray):  # NumPy exports neither bfloat16 nor every stride
        return borrow(producer)
    refuse_rich("the array", producer)
    try:
        if not is_in_host_memory(producer):
            raise UnsupportedError("the array is not on the CPU")
        if getattr(producer, "requires_grad", False):
            raise UnsupportedError("a Tensor has no autograd. Call detach() first.")
        # A framework's own code knows what a capsule leaves out, such as torch's lazy conjugation.
        if not framework_of(producer).has_autograd:
            return from_producer(producer)
        obstacle = "it does not hold the values that it shows"
    except StridewiseError:
        raise
    except (BufferError, TypeError, ValueError) as error:
        obstacle = str(error)
    if hasattr(producer, "__array__"):
        array = borrow(producer)
        # Two copies would not overlap.
        if may_copy or not array.size or np.may_share_memory(array, borrow(producer)):
            return array
    raise UnsupportedError(
        f"this {type(producer).__name__} will not share its memory ({obstacle}). "
        "tensor() makes a copy."
    )


def _borrowed(array: Array) -> Tensor:
    checked_shape(array.shape)
    return Tensor._wrap(array, owned=False)

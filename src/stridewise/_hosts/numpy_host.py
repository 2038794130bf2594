"""NumPy arrays, and everything else that NumPy can read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import DTypeError, StorageError
from .._kernels import LITERALS, Array, as_array, is_half
from .host import Host


class NumpyHost(Host):
    name = "NumPy"

    def borrow(self, array: Any) -> Array:
        if type(array) is np.ndarray:
            return array
        if isinstance(array, np.ndarray) and isinstance(array, np.ma.MaskedArray):
            raise DTypeError("a masked array would lose its mask; pass its .filled() instead")
        borrowed = as_array("stridewise", "an argument", array)
        if borrowed.dtype == object and not borrowed.ndim:
            raise DTypeError(
                f"expected a number, nested lists or an array, not {type(array).__name__}"
            )
        return borrowed

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, Array]:
        array = np.empty(shape, dtype)
        return array, array

    def borrow_to_write(self, op: str, array: Any) -> Array:
        borrowed = self.borrow(array)
        # What NumPy had to convert is a temporary, and a write to it would be lost.
        if not isinstance(array, np.ndarray) and (
            isinstance(array, LITERALS)
            or (borrowed.size and not np.may_share_memory(borrowed, self.borrow(array)))
        ):
            raise StorageError(f"{op}: cannot write into a {type(array).__name__}; pass an array")
        return borrowed


class NumpyAlgebra:
    int64 = np.int64

    def full(self, shape: Sequence[int], value: float, dtype: Any) -> Any:
        return np.broadcast_to(np.array(value, dtype), shape)

    def zeros(self, shape: Sequence[int], dtype: Any) -> Any:
        return np.zeros(shape, dtype)

    def arange(self, length: int) -> Any:
        return np.arange(length, dtype=np.int64)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return np.where(condition, a, b)

    def exp(self, array: Any) -> Any:
        return np.exp(array)

    def broadcast(self, array: Any, shape: Sequence[int]) -> Any:
        return np.broadcast_to(array, shape)

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype, copy=False)

    def sum_to(self, array: Any, shape: Sequence[int]) -> Any:
        padded = (1,) * (array.ndim - len(shape)) + tuple(shape)
        return array.sum(tuple(d for d, size in enumerate(padded) if size == 1)).reshape(shape)

    def widen(self, array: Any) -> Any:
        return array.astype(np.float32) if is_half(array.dtype) else array

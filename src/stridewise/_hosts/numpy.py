"""NumPy arrays, and everything else that NumPy can read."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import _native as native
from .._errors import DTypeError, StorageError
from .._native import reuse
from .._primitives.algebra import Algebra
from .._primitives.primitive import Spec
from .._rules.dtypes import Array, DType, widened
from .._rules.literals import LITERALS, as_array
from .._rules.shapes import Shape
from .host import Allocator, Host


class NumpyHost(Host):
    name = "NumPy"
    borrow_own = staticmethod(native.module.if_all_numpy)

    def borrow(self, array: Any) -> Array:
        if type(array) is np.ndarray:
            return array
        if isinstance(array, np.ndarray) and isinstance(array, np.ma.MaskedArray):
            raise DTypeError("a masked array would lose its mask; pass its .filled() instead")
        borrowed = as_array("an argument", array)
        if borrowed.dtype == object and not borrowed.ndim:
            raise DTypeError(
                f"expected a number, nested lists or an array, not {type(array).__name__}"
            )
        return borrowed

    def allocator(self, spec: Spec) -> Allocator:
        empty: Callable[[], Array] = partial(np.empty, spec.shape, spec.dtype)
        if spec.nbytes >= reuse.SMALLEST_KEPT:
            empty = partial(reuse.empty, spec.shape, spec.dtype)

        def allocate() -> tuple[Array, Array]:
            array = empty()
            return array, array

        return allocate

    def check_writable(self, array: Any) -> None:
        if isinstance(array, np.ndarray):
            return
        # What NumPy has to convert is a temporary, and a write to it would be lost.
        borrowed = self.borrow(array)
        if isinstance(array, LITERALS) or (
            borrowed.size and not np.may_share_memory(borrowed, self.borrow(array))
        ):
            raise StorageError(f"cannot write into a {type(array).__name__}; pass an array")


class NumpyAlgebra(Algebra):
    int64 = np.int64

    def full(self, shape: Shape, fill_value: float, dtype: DType) -> Array:
        return np.broadcast_to(np.array(fill_value, dtype), shape)

    def zeros(self, shape: Shape, dtype: DType) -> Array:
        return np.zeros(shape, dtype)

    def arange(self, stop: int) -> Array:
        return np.arange(stop, dtype=np.int64)

    def where(self, condition: Array, x1: Array | float, x2: Array | float) -> Array:
        return np.where(condition, x1, x2)

    def exp(self, x: Array) -> Array:
        return np.asarray(np.exp(x))

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return np.broadcast_to(x, shape)

    def astype(self, x: Array, dtype: DType) -> Array:
        return x.astype(dtype, copy=False)

    def sum_to(self, x: Array, shape: Shape) -> Array:
        padded = (1,) * (x.ndim - len(shape)) + shape
        dims = tuple(dim for dim, size in enumerate(padded) if size == 1)
        return np.asarray(x.sum(dims)).reshape(shape)

    def pad_to(self, x: Array, shape: Shape) -> Array:
        return np.pad(x, [(0, full - size) for size, full in zip(x.shape, shape, strict=True)])

    def widen(self, x: Array) -> Array:
        return x.astype(widened(x.dtype), copy=False)

    def may_hold_zero(self, x: Array) -> bool:
        return not x.all()

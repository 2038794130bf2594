"""The functions that gradients are written in, for NumPy arrays."""

import numpy as np

from .._primitives.algebra import Algebra
from .._rules.dtypes import Array, DType, widened
from .._rules.shapes import Shape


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

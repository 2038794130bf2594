"""The Tensor class, put together from its parts, and its place among the kinds of array."""

from typing import Any, Self

import numpy as np

from .. import _ops
from .._hosts import Host, register
from .arguments import Ints, integers
from .arithmetic import Arithmetic
from .dtypes import Array, DType, float32
from .indexing import Indexing
from .interchange import Interchange
from .layout import checked_shape, contiguous_layout
from .reading import read
from .views import Views


class Tensor(Views, Indexing, Arithmetic, Interchange):
    """A `Storage` seen through a shape, strides and an offset. `Tensor(...)` is `FloatTensor(...)`.

    >>> x = sw.Tensor([[1, 2, 3], [4, 5, 6]])
    >>> x.t()
    tensor([[1., 4.],
            [2., 5.],
            [3., 6.]])
    >>> x.t().stride()
    (1, 3)
    """

    __module__ = "stridewise"
    __slots__ = ()

    def __init__(self, *data_or_sizes: Any) -> None:
        made = self._from_data_or_sizes("Tensor", data_or_sizes, float32)
        self._storage, self._layout = made._storage, made._layout

    @classmethod
    def _from_data_or_sizes(cls, op: str, args: tuple[Any, ...], dtype: DType) -> Self:
        if len(args) == 1 and not isinstance(args[0], (int, float, np.generic)):
            return cls._copy_of(op, read(op, args[0], dtype))
        return cls._zeros(op, integers(op, "size", args or (0,)), dtype)

    @classmethod
    def _zeros(cls, op: str, shape: Ints, dtype: DType) -> Self:
        return cls._allocate(contiguous_layout(checked_shape(op, shape)), dtype, zeroed=True)

    aggregate = _ops.aggregate
    contiguous = _ops.contiguous
    gather = _ops.gather
    group_softmax = _ops.group_softmax
    index_add = _ops.index_add
    index_add_ = _ops.index_add_
    index_copy = _ops.index_copy
    index_copy_ = _ops.index_copy_
    index_reduce = _ops.index_reduce
    index_reduce_ = _ops.index_reduce_
    index_select = _ops.index_select
    scatter = _ops.scatter
    scatter_ = _ops.scatter_
    scatter_add = _ops.scatter_add
    scatter_add_ = _ops.scatter_add_
    scatter_reduce = _ops.scatter_reduce
    scatter_reduce_ = _ops.scatter_reduce_
    shares_memory = _ops.shares_memory


class TensorHost(Host):
    name = "stridewise"

    def borrow(self, array: Tensor) -> Array:
        return array._borrow()

    def allocate(self, shape: Ints, dtype: DType) -> tuple[Tensor, Array]:
        tensor = Tensor._allocate(contiguous_layout(shape), dtype)
        return tensor, tensor._borrow()


register(Tensor, TensorHost())

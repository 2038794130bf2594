"""The Tensor class, put together from its parts, and its place among the kinds of array."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._api.registry import OPERATIONS
from .._hosts import Host, register
from .._hosts.host import Allocator, Operands
from .._listening import named
from .._primitives.primitive import Spec
from .._rules.dtypes import Array, DType
from .._rules.layout import checked_shape, contiguous_layout
from .arguments import Ints, integers
from .arithmetic import Arithmetic
from .brackets import Brackets
from .interchange import Interchange
from .promotion import float32
from .user_data import read
from .views import Views


class Tensor(Views, Brackets, Arithmetic, Interchange):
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

    @named("Tensor")
    def __init__(self, *data_or_sizes: Any) -> None:
        made = self._from_data_or_sizes(data_or_sizes, float32)
        self._storage, self._layout = made._storage, made._layout

    @classmethod
    def _from_data_or_sizes(cls, args: tuple[Any, ...], dtype: DType) -> Self:
        if len(args) == 1 and not isinstance(args[0], (int, float, np.generic)):
            return cls._copy_of(read(args[0], dtype))
        return cls._zeros(integers("size", args or (0,)), dtype)

    @classmethod
    def _zeros(cls, shape: Ints, dtype: DType) -> Self:
        return cls._allocate(contiguous_layout(checked_shape(shape)), dtype, zeroed=True)

    if TYPE_CHECKING:  # the ops, which are added below

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


for _name, _operation in OPERATIONS.items():
    setattr(Tensor, _name, _operation.function)


class TensorHost(Host):
    name = "stridewise"

    def borrow(self, array: Tensor) -> Array:
        return array._borrow()

    def borrow_own(self, operands: Operands) -> list[Array | None] | None:
        if not all(x is None or type(x) is Tensor for x in operands):
            return None
        return [x if x is None else x._borrow() for x in operands]

    def allocator(self, spec: Spec) -> Allocator:
        layout = contiguous_layout(spec.shape)

        def allocate() -> tuple[Tensor, Array]:
            tensor = Tensor._allocate(layout, spec.dtype)
            return tensor, tensor._borrow()

        return allocate


register(Tensor, TensorHost())

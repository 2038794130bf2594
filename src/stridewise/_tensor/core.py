"""What a Tensor is, a storage and a layout, and what can be asked of it."""

import sys
from typing import Any, Self, overload

import numpy as np

from .._errors import DTypeError, IndexRangeError, ShapeError
from .._listening import named
from .._native import reuse
from .._rules.dtypes import Array, DType
from .._rules.layout import Layout, contiguous_layout, layout_of
from .._rules.shapes import wrap_dim
from .arguments import Ints
from .printing import format_tensor
from .promotion import Category, as_dtype, category_of, uint8
from .storage import Storage, UntypedStorage, bytes_under


class Core:
    """The state of a Tensor. The other parts of the class build on this one."""

    # `resize_` swaps the layout in one step, so a thread that reads it once sees a whole one.
    __slots__ = ("__weakref__", "_layout", "_storage")

    _layout: Layout
    _storage: Storage

    @classmethod
    def _over(cls, storage: Storage, layout: Layout) -> Self:
        tensor = object.__new__(cls)
        tensor._storage = storage
        tensor._layout = layout
        return tensor

    @classmethod
    def _allocate(cls, layout: Layout, dtype: DType, *, zeroed: bool = False) -> Self:
        """A tensor over a new storage. The layout has no gaps."""
        nbytes = layout.numel() * dtype.itemsize
        memory = np.zeros(nbytes, uint8) if zeroed else reuse.empty((nbytes,), uint8)
        return cls._over(Storage._over(UntypedStorage._over(memory, True), dtype), layout)

    @classmethod
    def _wrap(cls, array: Array, *, owned: bool = True) -> Self:
        """A tensor over an array's memory, which is `owned` if nobody else can reach it."""
        dtype = as_dtype(array.dtype)
        if array.flags.c_contiguous:
            layout = contiguous_layout(array.shape)
        else:
            layout = layout_of(array.shape, array.strides, array.itemsize)
        memory = bytes_under(array, layout.span()[1] * array.itemsize)
        return cls._over(Storage._over(UntypedStorage._over(memory, owned), dtype), layout)

    def _seen_as(self, layout: Layout) -> Self:
        return self._over(self._storage, layout)

    def _borrow(self, *, export: bool = False) -> Array:
        """A NumPy view that keeps the present buffer alive. An export also stops it growing."""
        # The layout is read first: `resize_` grows the buffer before it swaps the layout.
        shape, strides, offset = self._layout
        untyped, dtype = self._storage._untyped, self._storage._dtype
        memory = untyped._lend() if export else untyped._bytes
        if 0 in shape:  # Its offset may lie past the end.
            return np.ndarray(shape, dtype, memory)
        size = dtype.itemsize
        return np.ndarray(shape, dtype, memory, offset * size, [step * size for step in strides])

    @property
    def shape(self) -> Ints:
        """The size of each dim.

        >>> sw.zeros(2, 3).shape
        (2, 3)
        """
        return self._layout.shape

    @property
    def ndim(self) -> int:
        """The number of dims.

        >>> sw.zeros(2, 3).ndim
        2
        """
        return len(self._layout.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype.

        >>> sw.zeros(2).dtype == sw.float32 == np.float32
        True
        """
        return self._storage._dtype

    @overload
    def size(self, dim: None = None) -> Ints: ...
    @overload
    def size(self, dim: int) -> int: ...
    @named("size")
    def size(self, dim: int | None = None) -> Ints | int:
        """The shape, or the size of one dim.

        >>> sw.zeros(2, 3).size(), sw.zeros(2, 3).size(-1)
        ((2, 3), 3)
        """
        return _one_or_all(self._layout.shape, dim)

    @overload
    def stride(self, dim: None = None) -> Ints: ...
    @overload
    def stride(self, dim: int) -> int: ...
    @named("stride")
    def stride(self, dim: int | None = None) -> Ints | int:
        """How many storage elements one step moves, along each dim or along one.

        >>> sw.zeros(2, 3).stride(), sw.zeros(2, 3).t().stride(0)
        ((3, 1), 1)
        """
        return _one_or_all(self._layout.strides, dim)

    def storage_offset(self) -> int:
        """Where the first element lies in the storage.

        >>> sw.zeros(2, 3)[1].storage_offset()
        3
        """
        return self._layout.offset

    def dim(self) -> int:
        """The number of dims.

        >>> sw.zeros(2, 3).dim()
        2
        """
        return self.ndim

    def numel(self) -> int:
        """The number of elements.

        >>> sw.zeros(2, 3).numel()
        6
        """
        return self._layout.numel()

    def element_size(self) -> int:
        """The bytes in one element.

        >>> sw.zeros(2).element_size()
        4
        """
        return self.dtype.itemsize

    def is_contiguous(self) -> bool:
        """Whether the elements lie side by side, in C order.

        >>> sw.zeros(3, 4).t().is_contiguous(), sw.zeros(1, 4).t().is_contiguous()
        (False, True)
        """
        return self._layout.is_contiguous()

    def data_ptr(self) -> int:
        """The address of the first element, or 0 if there is none.

        >>> x = sw.zeros(4)
        >>> x[1:].data_ptr() - x.data_ptr()
        4
        """
        return self._borrow().ctypes.data if self.numel() else 0

    def storage(self) -> Storage:
        """The one `Storage` object that this tensor shares with its views.

        >>> x = sw.zeros(2, 3)
        >>> x.t().storage() is x.storage(), x.clone().storage() is x.storage()
        (True, False)
        """
        return self._storage

    def untyped_storage(self) -> UntypedStorage:
        """The storage as bytes.

        >>> sw.zeros(2, 3).untyped_storage().size()
        24
        """
        return self._storage._untyped

    @named("item")
    def item(self) -> Any:
        """The only element, as a Python number.

        >>> sw.tensor([[7]]).item()
        7
        """
        return self._only()

    def tolist(self) -> Any:
        """The elements as nested lists, or as a number if there are no dims.

        >>> sw.arange(4).view(2, 2).tolist()
        [[0, 1], [2, 3]]
        """
        return self._borrow().tolist()

    def _only(self) -> Any:
        if self.numel() != 1:
            raise ShapeError(
                f"a tensor of shape {self.shape} has {self.numel()} elements, not exactly one"
            )
        return self._borrow().item()

    def __len__(self) -> int:
        if not self.shape:
            raise _no_length()
        return self.shape[0]

    @named("bool")
    def __bool__(self) -> bool:
        return bool(self._only())

    @named("int")
    def __int__(self) -> int:
        return int(self._only())

    @named("float")
    def __float__(self) -> float:
        return float(self._only())

    @named("complex")
    def __complex__(self) -> complex:
        return complex(self._only())

    def __index__(self) -> int:
        # Were shape (1,) accepted, NumPy would take it for a scalar in `array[tensor]`.
        if self.shape or category_of(self.dtype) != Category.INTEGER:
            raise DTypeError(
                f"only an integer tensor with no dims is an int, not {self.dtype} {self.shape}"
            )
        return int(self)

    def __repr__(self) -> str:
        return format_tensor(self._borrow())

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.shape else format(self.item(), spec)


def _no_length() -> DTypeError:
    problem = "a tensor with no dims has no length and cannot be iterated over"
    if "torch" in sys.modules:  # whose indexing ends here, and has no hook for other arrays
        problem += (
            ". If you gave torch a stridewise Tensor, as an index or in a list, it has read that "
            "as nested lists: pass torch.from_dlpack(tensor), or index by sw.at(x)[tensor].get()"
        )
    return DTypeError(problem)


def _one_or_all(values: Ints, dim: int | None) -> Ints | int:
    if dim is None:
        return values
    if not values:
        raise IndexRangeError(f"dim {dim} is out of range for a tensor with no dims")
    return values[wrap_dim(dim, len(values))]

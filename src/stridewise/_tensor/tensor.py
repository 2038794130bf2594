"""The Tensor: a storage seen through a layout. The rules for layouts are in other files."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

import numpy as np

from .. import _native as native
from .._api.registry import OPERATIONS
from .._api.types import ArrayLike, DTypeLike, Sizes
from .._backends.cpu import copy_into
from .._dispatch import run
from .._errors import DTypeError, IndexRangeError, ShapeError, StorageError
from .._frameworks import Framework, register
from .._frameworks.framework import Allocator, Operands
from .._listening import named, observed
from .._native import reuse
from .._native.dlpack import to_capsule
from .._primitives.keyed import KEYED_GATHER, KEYED_SCATTER, trimmed
from .._primitives.primitive import Spec
from .._rules.dtypes import FLOAT32, Array, DType, is_bfloat16, is_half
from .._rules.layout import (
    LIMIT,
    Layout,
    checked_layout,
    checked_shape,
    contiguous_layout,
    layout_of,
)
from .._rules.pickling import fields_of, state_of
from .._rules.shapes import wrap_dim
from . import restriding
from .arguments import Ints, integer, integers, shape_of
from .elementwise import compute, operand
from .printing import format_tensor
from .promotion import Category, as_dtype, cast, category_of, float32, uint8
from .reshaping import impossible_view, reinterpreted, reshaped
from .storage import Storage, UntypedStorage, bytes_under
from .user_data import NESTED, NUMBERS, broadcast, read, read_tensor_key

T = TypeVar("T", bound="Tensor")

DLPACK_CPU = (1, 0)


class ExportError(StorageError, BufferError):
    """DLPack's consumers expect a BufferError from a producer that refuses."""


def _is_operand(value: Any) -> bool:
    """A torch or Paddle tensor is not an operand, since its gradient would be dropped."""
    return isinstance(value, (Tensor, np.ndarray, *NUMBERS, *NESTED))


def _method(name: str, function: Callable[..., Any], form: str = "") -> Any:
    function.__name__, function.__qualname__ = f"__{form}{name}__", f"Tensor.__{form}{name}__"
    return observed(function, name)


def _unary(name: str, ufunc: np.ufunc) -> Callable[[T], T]:
    def apply(self: T) -> T:
        return self._wrap(compute(ufunc, self._borrow()))

    method: Callable[[T], T] = _method(name, apply)
    return method


def _binary(name: str, ufunc: np.ufunc, *, reflected: bool = False) -> Callable[[T, Any], T]:
    def apply(self: "Tensor", other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        operands = (self._borrow(), operand(other))
        return self._wrap(compute(ufunc, *(operands[::-1] if reflected else operands)))

    method: Callable[[T, Any], T] = _method(name, apply, "r" if reflected else "")
    return method


def _in_place(name: str, ufunc: np.ufunc) -> Callable[[T, Any], T]:
    def apply(self: "Tensor", other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        target = self._borrow()
        result = compute(ufunc, target, operand(other))
        if category_of(result.dtype) > category_of(target.dtype):
            raise DTypeError(f"a result of {result.dtype} cannot be kept in {target.dtype}")
        if result.shape != target.shape:
            raise ShapeError(f"a result of shape {result.shape} cannot replace {self.shape}")
        copy_into(target, cast(result, target.dtype))
        return self

    method: Callable[[T, Any], T] = _method(name, apply, "i")
    return method


def _three_forms(name: str, ufunc: np.ufunc) -> tuple[Callable[[T, Any], T], ...]:
    return _binary(name, ufunc), _binary(name, ufunc, reflected=True), _in_place(name, ufunc)


class Tensor:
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
    # `resize_` swaps the layout in one step, so a thread that reads it once sees a whole one.
    __slots__ = ("__weakref__", "_layout", "_storage")

    _layout: Layout
    _storage: Storage

    @named("Tensor")
    def __init__(self, *data_or_sizes: ArrayLike) -> None:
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

    @classmethod
    def _copy_of(cls, source: Array, layout: Layout | None = None) -> Self:
        """A tensor with `source`'s values in a new storage, in C order unless told otherwise."""
        layout = layout or contiguous_layout(checked_shape(source.shape))
        tensor = cls._allocate(layout, source.dtype)
        copy_into(tensor._borrow(), source)
        return tensor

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

    # What can be asked of a tensor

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

    # Views of the same storage

    @observed
    def view(
        self,
        *shape: Sizes | DTypeLike,
        size: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """The same elements in another shape, or an error if that needs a copy.

        One size may be -1. Given a dtype in place of a shape, the same bytes read as that dtype.

        >>> sw.arange(6).view(2, -1)
        tensor([[0, 1, 2],
                [3, 4, 5]])
        >>> sw.arange(12).view(3, 4).t().view(2, 2, 3).stride()
        (2, 1, 4)
        """
        if dtype is not None:
            if shape or size is not None:
                raise DTypeError("give a shape or a dtype, not both")
            return self._view_bytes(dtype)
        if len(shape) == 1 and isinstance(shape[0], (np.dtype, type)):
            return self._view_bytes(shape[0])
        return self._view("view", integers("size", shape, size))

    def _view(self, op: str, asked: Ints) -> Self:
        shape, strides, offset = layout = self._layout
        new_shape, new_strides = reshaped(shape, strides, asked)
        if new_strides is None:
            raise impossible_view(op, layout, asked, self.element_size())
        return self._over(self._storage, Layout(new_shape, new_strides, offset))

    def _view_bytes(self, dtype: Any) -> Self:
        new = as_dtype(dtype)
        storage = self._storage if new == self.dtype else Storage._over(self._storage._untyped, new)
        return self._over(storage, reinterpreted(self._layout, self.element_size(), new.itemsize))

    @observed
    def view_as(self, other: ArrayLike) -> Self:
        """`view` with another array's shape.

        >>> sw.arange(6).view_as(sw.zeros(3, 2)).shape
        (3, 2)
        """
        return self._view("view_as", shape_of(other))

    @observed
    def permute(self, *order: Sizes, dims: Sequence[int] | None = None) -> Self:
        """The dims in another order.

        >>> sw.zeros(2, 3, 4).permute(2, 0, 1).stride()
        (1, 12, 4)
        """
        shape, strides, offset = self._layout
        shape, strides = restriding.permuted(shape, strides, integers("dims", order, dims))
        return self._over(self._storage, Layout(shape, strides, offset))

    @observed
    def transpose(self, dim0: int, dim1: int) -> Self:
        """Two dims swapped.

        >>> sw.zeros(2, 3, 4).transpose(0, -1).shape
        (4, 3, 2)
        """
        return self._seen_as(restriding.transposed(self._layout, dim0, dim1))

    @observed
    def t(self) -> Self:
        """The transpose of a matrix. With fewer dims, an unchanged view.

        >>> sw.zeros(2, 3).t().shape
        (3, 2)
        """
        if self.ndim > 2:
            raise ShapeError(f"shape {self.shape} has more than 2 dims. Use transpose or permute.")
        return self._seen_as(restriding.reversed_dims(self._layout))

    @property
    @observed
    def T(self) -> Self:
        """The dims in reverse order.

        >>> sw.zeros(2, 3).T.shape
        (3, 2)
        """
        return self._seen_as(restriding.reversed_dims(self._layout))

    @observed
    def expand(self, *sizes: Sizes, size: Sequence[int] | None = None) -> Self:
        """Dims of size 1, and new leading dims, repeated with stride 0. -1 keeps a size.

        >>> sw.arange(3).expand(2, -1).stride()
        (0, 1)
        """
        asked = integers("size", sizes, size)
        return self._seen_as(restriding.expanded(self._layout, asked))

    @observed
    def expand_as(self, other: ArrayLike) -> Self:
        """`expand` to another array's shape.

        >>> sw.arange(3).expand_as(sw.zeros(2, 3)).shape
        (2, 3)
        """
        return self._seen_as(restriding.expanded(self._layout, shape_of(other)))

    @observed
    def squeeze(self, *dims: Sizes, dim: int | Sequence[int] | None = None) -> Self:
        """Without the dims of size 1: all of them, or those among the given ones.

        >>> sw.zeros(1, 3, 1).squeeze().shape, sw.zeros(1, 3, 1).squeeze(0).shape
        ((3,), (3, 1))
        """
        are_given = dims or dim is not None
        chosen = integers("dim", dims, dim) if are_given else tuple(range(self.ndim))
        return self._seen_as(restriding.squeezed(self._layout, chosen))

    @observed
    def unsqueeze(self, dim: int) -> Self:
        """With a new dim of size 1.

        >>> sw.zeros(3).unsqueeze(-1).shape
        (3, 1)
        """
        return self._seen_as(restriding.unsqueezed(self._layout, dim))

    @observed
    def narrow(self, dim: int, start: int, length: int) -> Self:
        """`length` positions of a dim, from `start` on.

        >>> sw.arange(5).narrow(0, 1, 3)
        tensor([1, 2, 3])
        """
        return self._seen_as(restriding.narrowed(self._layout, dim, start, length))

    @observed
    def select(self, dim: int, index: int) -> Self:
        """One position of a dim, without that dim.

        >>> sw.arange(6).view(2, 3).select(1, -1)
        tensor([2, 5])
        """
        layout = self._layout
        if not layout.shape:
            raise IndexRangeError("a tensor with no dims has none to select from")
        dim, index = wrap_dim(dim, len(layout.shape)), integer("index", index)
        return self._seen_as(restriding.selected(layout, dim, index, dim))

    @observed
    def unfold(self, dimension: int, size: int, step: int) -> Self:
        """Windows of `size` along a dim, `step` apart. The windows lie along a new last dim.

        >>> sw.arange(5).unfold(0, 3, 2)
        tensor([[0, 1, 2],
                [2, 3, 4]])
        """
        return self._seen_as(restriding.unfolded(self._layout, dimension, size, step))

    @observed
    def as_strided(
        self, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
    ) -> Self:
        """Any layout that stays inside the storage. The offset defaults to this tensor's.

        >>> sw.arange(9).as_strided((3,), (4,))
        tensor([0, 4, 8])
        """
        shape, strides = integers("size", (size,)), integers("stride", (stride,))
        if min(strides, default=0) < 0:
            raise ShapeError(f"strides {strides} must not be negative")
        offset = self.storage_offset() if storage_offset is None else storage_offset
        layout = Layout(shape, strides, integer("storage_offset", offset))
        return self._seen_as(checked_layout(layout, self._storage.size()))

    # What may move data

    @observed
    def reshape(
        self, *sizes: Sizes, shape: Sequence[int] | None = None, copy: bool | None = None
    ) -> Self:
        """The same elements in another shape: a view if one exists, else a copy.

        `copy=True` always copies, and `copy=False` raises rather than copy.

        >>> x = sw.arange(6).view(2, 3)
        >>> x.reshape(6).storage() is x.storage(), x.t().reshape(6).storage() is x.storage()
        (True, False)
        """
        return self._reshape("reshape", integers("shape", sizes, shape), copy)

    def _reshape(self, op: str, asked: Ints, copy: bool | None) -> Self:
        layout = self._layout
        shape, strides = reshaped(layout.shape, layout.strides, asked)
        if strides is not None and not copy:
            return self._seen_as(Layout(shape, strides, layout.offset))
        if copy is not None and not copy:
            raise impossible_view(op, layout, asked, self.element_size(), ", copy=False")
        return self._copy_of(self._seen_as(layout)._borrow())._seen_as(contiguous_layout(shape))

    @observed
    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Self:
        """The dims from `start_dim` to `end_dim` merged into one, as `reshape` would.

        >>> sw.zeros(2, 3, 4).flatten(1).shape
        (2, 12)
        """
        shape = self.shape
        first, last = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape))
        if first > last:
            raise ShapeError(f"start_dim {start_dim} comes after end_dim {end_dim}")
        if shape and first == last:
            return self
        merged = (*shape[:first], prod(shape[first : last + 1]), *shape[last + 1 :])
        return self._reshape("flatten", merged, None)

    @observed
    def clone(self) -> Self:
        """A copy in a new storage, with its dims in the same order in memory.

        >>> sw.zeros(2, 3).t().clone().stride()
        (1, 3)
        """
        return self._converted(self.dtype)

    @observed
    def to(self, dtype: "DTypeLike | Tensor", *, copy: bool = False) -> Self:
        """This tensor in a dtype, or in another tensor's. Itself if it has it already.

        >>> sw.tensor([1.9, -1.9]).to(sw.long)
        tensor([ 1, -1])
        """
        wanted = dtype.dtype if isinstance(dtype, Tensor) else as_dtype(dtype)
        return self._converted(wanted) if copy or wanted != self.dtype else self

    def _converted(self, dtype: DType) -> Self:
        layout = self._layout
        source = self._seen_as(layout)._borrow()
        if dtype == source.dtype:
            return self._copy_of(source, layout.packed())
        result = self._allocate(layout.packed(), dtype)
        dtypes = (dtype, source.dtype)
        if FLOAT32 in dtypes and any(map(is_half, dtypes)):  # NumPy converts these one by one
            native.module.convert(result._borrow(), source)
        else:
            with np.errstate(all="ignore"):
                np.copyto(result._borrow(), source, casting="unsafe")
        return result

    @observed
    def copy_(self, src: ArrayLike) -> Self:
        """Overwrite the elements with `src`, broadcast to this shape and cast to this dtype.

        >>> sw.zeros(2, 2).copy_(sw.tensor([1, 2]))
        tensor([[1., 2.],
                [1., 2.]])
        """
        target = self._borrow()
        copy_into(target, broadcast(read(src, self.dtype), target.shape))
        return self

    @observed
    def resize_(self, *sizes: Sizes, size: Sequence[int] | None = None) -> Self:
        """Give this tensor a new shape, reading its storage in order from its offset.

        The storage never shrinks. If it is too small it grows with zeros, and every view follows.

        >>> x = sw.arange(4)
        >>> x.resize_(2)
        tensor([0, 1])
        >>> x.resize_(2, 3)
        tensor([[0, 1, 2],
                [3, 0, 0]])
        """
        shape = checked_shape(integers("size", sizes, size))
        if shape != self.shape:
            layout = contiguous_layout(shape, self.storage_offset())
            end = layout.span()[1]
            if end >= LIMIT:
                raise ShapeError(f"shape {shape} from offset {layout.offset} overflows")
            self._storage._untyped._reserve(end * self.element_size())
            self._layout = layout
        return self

    # Indexing

    @partial(observed, op="indexing")
    def __getitem__(self, key: Any) -> Self:
        """A view for ints, slices, None and `...`; a copy once there is an index array or a mask.

        >>> x = sw.arange(6).view(2, 3)
        >>> x[1, ::2], x[x > 3]
        (tensor([3, 5]), tensor([4, 5]))
        """
        layout = self._layout
        if type(key) is int and layout.shape:  # as in every step of an iteration
            return self._seen_as(restriding.selected(layout, 0, integer("index", key), 0))
        parts, indices = read_tensor_key(key, layout.shape)
        if not indices:
            return self._seen_as(restriding.keyed(layout, parts))
        checked_shape(parts.around(parts.index_shape([index.shape for index in indices])))
        gathered = run(KEYED_GATHER.along(0, key=parts), (self._seen_as(layout), *indices))
        return self._over(gathered._storage, gathered._layout)

    @partial(observed, op="assignment")
    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        """Write `value`, broadcast, to what the same key would read. The last of a repeat wins.

        >>> x = sw.zeros(4)
        >>> x[[0, 2]] = 7
        >>> x
        tensor([7., 0., 7., 0.])
        """
        layout = self._layout
        parts, indices = read_tensor_key(key, layout.shape)
        if not indices:
            target = self._seen_as(restriding.keyed(layout, parts))._borrow()
            values = read(value, self.dtype)
            values = values.reshape(trimmed(values.shape, target.ndim))
            return copy_into(target, broadcast(values, target.shape))
        is_array = getattr(value, "ndim", 0) > 0
        values = read(value, None if is_array else self.dtype)
        if values.dtype != self.dtype:
            raise DTypeError(
                f"through an index array, values of {values.dtype} are not cast to "
                f"{self.dtype}. Convert them with to()."
            )
        run(
            KEYED_SCATTER.along(0, key=parts, in_place=True),
            (self._seen_as(layout), values, *indices),
        )

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    # Operators

    # Above NumPy's scalars and below its arrays: the array on the left decides the result's kind.
    __array_priority__ = -1.0

    __add__, __radd__, __iadd__ = _three_forms("add", np.add)
    __sub__, __rsub__, __isub__ = _three_forms("sub", np.subtract)
    __mul__, __rmul__, __imul__ = _three_forms("mul", np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _three_forms("truediv", np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _three_forms("floordiv", np.floor_divide)
    __mod__, __rmod__, __imod__ = _three_forms("mod", np.remainder)
    __pow__, __rpow__, __ipow__ = _three_forms("pow", np.power)
    __and__, __rand__, __iand__ = _three_forms("and", np.bitwise_and)
    __or__, __ror__, __ior__ = _three_forms("or", np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _three_forms("xor", np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _three_forms("lshift", np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _three_forms("rshift", np.right_shift)
    __matmul__ = _binary("matmul", np.matmul)
    __rmatmul__ = _binary("matmul", np.matmul, reflected=True)

    __eq__ = _binary("eq", np.equal)  # type: ignore[assignment]
    __ne__ = _binary("ne", np.not_equal)  # type: ignore[assignment]
    __lt__ = _binary("lt", np.less)
    __le__ = _binary("le", np.less_equal)
    __gt__ = _binary("gt", np.greater)
    __ge__ = _binary("ge", np.greater_equal)
    __hash__ = object.__hash__

    __neg__ = _unary("neg", np.negative)
    __pos__ = _unary("pos", np.positive)
    __abs__ = _unary("abs", np.absolute)
    __invert__ = _unary("invert", np.invert)

    @named("in")
    def __contains__(self, value: Any) -> bool:
        return bool(compute(np.equal, self._borrow(), operand(value)).any())

    # Export and pickling

    def numpy(self) -> Array:
        """A NumPy array over the same memory. While it lives, the storage cannot grow.

        >>> x = sw.zeros(2)
        >>> x.numpy()[0] = 5
        >>> x
        tensor([5., 0.])
        """
        return self._borrow(export=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    @named("__dlpack__")
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if stream not in (None, -1) or dl_device not in (None, DLPACK_CPU):
            raise ExportError("a Tensor lives on the CPU, and has no stream")
        array = (self._copy_of(self._borrow()) if copy else self).numpy()
        if min(array.strides, default=0) < 0:
            raise ExportError(
                f"strides {self.stride()} are negative, and PyTorch aborts on those. "
                "Export contiguous() instead."
            )
        # Only a versioned capsule can say "read-only". NumPy makes those, but not for bfloat16.
        if max_version is not None and max_version[0] >= 1 and not is_bfloat16(array.dtype):
            return array.__dlpack__(max_version=max_version)
        if not array.flags.writeable:
            raise ExportError(
                "the tensor is read-only, which this kind of capsule cannot say. "
                "Export clone() instead."
            )
        return to_capsule(array)

    def __getstate__(self) -> dict[str, Any]:
        # The storage is an object of its own, so that pickle keeps it shared among views.
        shape, strides, offset = self._layout
        return state_of(shape=shape, strides=strides, offset=offset, storage=self._storage)

    @named("unpickle")
    def __setstate__(self, state: Any) -> None:
        shape, strides, offset, storage = fields_of(
            state, shape=tuple, strides=tuple, offset=int, storage=Storage
        )
        layout = Layout(
            integers("shape", (shape,)),
            integers("strides", (strides,)),
            integer("offset", offset),
        )
        self._layout, self._storage = checked_layout(layout, storage.size()), storage

    if TYPE_CHECKING:  # the ops, which are added below

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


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


for _name, _operation in OPERATIONS.items():
    setattr(Tensor, _name, _operation.function)


class TensorFramework(Framework):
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


register(Tensor, TensorFramework())

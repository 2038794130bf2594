"""The flat memory that tensors share: how it is borrowed, lent out and grown."""

import weakref
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from .._backends.cpu import copy_into
from .._errors import StorageError, UnsupportedError
from .._listening import named
from .._rules.dtypes import Array, DType
from .._rules.keys import position_out_of_range
from .._rules.pickling import fields_of, state_of
from .arguments import integer
from .printing import format_storage
from .promotion import as_dtype, uint8


class _Elements:
    """What can be asked of a storage, typed or not."""

    __slots__ = ("__weakref__",)

    def __init__(self) -> None:
        raise UnsupportedError("a storage comes from a tensor: use empty(size).storage()")

    def _flat(self) -> Array:
        raise NotImplementedError

    def size(self) -> int:
        """The number of elements, which for an untyped storage are bytes.

        >>> sw.zeros(6)[:2].storage().size()
        6
        """
        return self._flat().size

    def nbytes(self) -> int:
        """The number of bytes.

        >>> sw.zeros(6).storage().nbytes()
        24
        """
        return self._flat().nbytes

    def data_ptr(self) -> int:
        """The address of the first byte. It changes when the storage grows.

        >>> x = sw.zeros(6)
        >>> x[2:].storage().data_ptr() == x.data_ptr()
        True
        """
        return self._flat().ctypes.data

    def tolist(self) -> list[Any]:
        """The elements, in the order in which they lie.

        >>> sw.arange(4).view(2, 2).t().storage().tolist()
        [0, 1, 2, 3]
        """
        elements: list[Any] = self._flat().tolist()
        return elements

    def __len__(self) -> int:
        return self.size()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    @named("storage")
    def __getitem__(self, index: int) -> Any:
        flat, index = self._flat(), integer("index", index)
        if not -flat.size <= index < flat.size:
            raise position_out_of_range(f"index {index}", 0, flat.size)
        return flat.item(index)


class UntypedStorage(_Elements):
    """The bytes behind a tensor. All its views return this same object.

    >>> x = sw.zeros(6)
    >>> x.untyped_storage() is x.view(sw.int32).untyped_storage(), x.untyped_storage().size()
    (True, 24)
    """

    __module__ = "stridewise"
    __slots__ = ("_bytes", "_lease", "_owned")

    _bytes: Array
    _owned: bool
    _lease: "weakref.ref[Array] | None"

    @classmethod
    def _over(cls, memory: Array, owned: bool) -> Self:
        storage = object.__new__(cls)
        storage._bytes, storage._owned, storage._lease = memory, owned, None
        return storage

    def _flat(self) -> Array:
        return self._bytes

    def _live_lease(self) -> Array | None:
        return self._lease() if self._lease else None

    def _lend(self) -> Array:
        """The bytes, as an array that lives exactly as long as any view made from it."""
        lease = self._live_lease()
        if lease is None:
            # A view's `base` skips over arrays to the owner, but stops short of a memoryview.
            lease = np.frombuffer(self._bytes.data, uint8)
            self._lease = weakref.ref(lease)
        return lease

    def _reserve(self, nbytes: int) -> None:
        """Grow to at least `nbytes`, with zeros.

        The old buffer is dropped, never freed: a kernel that is using it holds a reference.
        """
        old = self._bytes
        if nbytes <= old.size:
            return
        refusal = f"the storage would have to grow from {old.size} to {nbytes} bytes, but"
        if not self._owned:
            raise StorageError(f"{refusal} it is borrowed from another array. clone() it first.")
        if self._live_lease() is not None:
            raise StorageError(
                f"{refusal} a NumPy or DLPack export still uses it. "
                "Delete the export, or clone() the tensor first."
            )
        new = np.zeros(nbytes, uint8)
        copy_into(new[: old.size], old)
        if self._bytes.size < nbytes:  # Another thread may have grown it further meanwhile.
            self._bytes = new

    def __repr__(self) -> str:
        return format_storage(self._bytes, "UntypedStorage(device=cpu)")

    def __getstate__(self) -> dict[str, Any]:
        return state_of(data=self._bytes.tobytes())

    @named("unpickle")
    def __setstate__(self, state: Any) -> None:
        (data,) = fields_of(state, data=bytes)
        self._bytes, self._owned, self._lease = np.frombuffer(data, uint8).copy(), True, None


class Storage(_Elements):
    """The elements behind a tensor. All its views of the same dtype return this same object.

    >>> x = sw.arange(6)
    >>> x.storage() is x.view(2, 3).t().storage()
    True
    """

    __module__ = "stridewise"
    __slots__ = ("_dtype", "_untyped")

    _dtype: DType
    _untyped: UntypedStorage

    @classmethod
    def _over(cls, untyped: UntypedStorage, dtype: DType) -> Self:
        storage = object.__new__(cls)
        storage._untyped, storage._dtype = untyped, dtype
        return storage

    def _flat(self) -> Array:
        memory = self._untyped._bytes
        return np.ndarray(memory.size // self._dtype.itemsize, self._dtype, memory)

    def __repr__(self) -> str:
        return format_storage(self._flat(), f"TypedStorage(dtype=torch.{self._dtype}, device=cpu)")

    def __getstate__(self) -> dict[str, Any]:
        return state_of(dtype=self._dtype.name, untyped=self._untyped)

    @named("unpickle")
    def __setstate__(self, state: Any) -> None:
        name, untyped = fields_of(state, dtype=str, untyped=UntypedStorage)
        self._dtype, self._untyped = as_dtype(name), untyped


def bytes_under(array: Array, nbytes: int) -> Array:
    """The `nbytes` from an array's lowest address on, gaps included. They keep the array alive."""
    if array.flags.c_contiguous:
        return array.reshape(-1).view(uint8)
    lowest = array[tuple(slice(-1, None) if step < 0 else slice(1) for step in array.strides)]
    return np.lib.stride_tricks.as_strided(lowest.reshape(1).view(uint8), (nbytes,), (1,))

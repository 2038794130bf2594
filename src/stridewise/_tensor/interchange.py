"""A Tensor's ways out: to NumPy, through DLPack, and into a pickle."""

from typing import Any

import numpy as np

from .._errors import StorageError
from .._listening import named
from .._native.dlpack import to_capsule
from .._rules.dtypes import Array, is_bfloat16
from .._rules.layout import Layout, checked_layout
from .._rules.pickling import fields_of, state_of
from .arguments import integer, integers
from .copies import Copies
from .storage import Storage

DLPACK_CPU = (1, 0)


class ExportError(StorageError, BufferError):
    """DLPack's consumers expect a BufferError from a producer that refuses."""


class Interchange(Copies):
    __slots__ = ()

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

"""The Tensor methods that may move data: reshaping, cloning, converting, writing and resizing."""

from collections.abc import Sequence
from math import prod
from typing import Any, Self

import numpy as np

from .. import _native as native
from .._backends.cpu import copy_into
from .._errors import ShapeError
from .._listening import observed
from .._rules.dtypes import FLOAT32, Array, DType, is_half
from .._rules.layout import LIMIT, Layout, checked_shape, contiguous_layout
from .._rules.shapes import broadcast_shape, wrap_dim
from .arguments import Ints, integers
from .core import Core
from .promotion import as_dtype
from .reshaping import impossible_view, reshaped
from .user_data import read


class Copies(Core):
    __slots__ = ()

    @classmethod
    def _copy_of(cls, source: Array, layout: Layout | None = None) -> Self:
        """A tensor with `source`'s values in a new storage, in C order unless told otherwise."""
        layout = layout or contiguous_layout(checked_shape(source.shape))
        tensor = cls._allocate(layout, source.dtype)
        copy_into(tensor._borrow(), source)
        return tensor

    @observed
    def reshape(
        self, *sizes: Any, shape: Sequence[int] | None = None, copy: bool | None = None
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
    def to(self, dtype: Any, *, copy: bool = False) -> Self:
        """This tensor in a dtype, or in another tensor's. Itself if it has it already.

        >>> sw.tensor([1.9, -1.9]).to(sw.long)
        tensor([ 1, -1])
        """
        wanted = dtype.dtype if isinstance(dtype, Core) else as_dtype(dtype)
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
    def copy_(self, src: Any) -> Self:
        """Overwrite the elements with `src`, broadcast to this shape and cast to this dtype.

        >>> sw.zeros(2, 2).copy_(sw.tensor([1, 2]))
        tensor([[1., 2.],
                [1., 2.]])
        """
        target = self._borrow()
        copy_into(target, broadcast(read(src, self.dtype), target.shape))
        return self

    @observed
    def resize_(self, *sizes: Any, size: Sequence[int] | None = None) -> Self:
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


def broadcast(values: Array, shape: Ints) -> Array:
    """`values` repeated to fill a target of `shape`."""
    if values.shape == shape:
        return values
    if broadcast_shape([values.shape, shape]) != shape:
        raise ShapeError(f"values of shape {values.shape} do not broadcast to shape {shape}")
    return np.broadcast_to(values, shape)

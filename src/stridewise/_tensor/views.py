"""The Tensor methods that give another view of the same storage."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._errors import DTypeError, IndexRangeError, ShapeError
from .._listening import observed
from .._rules.layout import Layout, checked_layout
from .._rules.shapes import wrap_dim
from . import restriding
from .arguments import Ints, integer, integers
from .core import Core
from .promotion import as_dtype
from .reshaping import impossible_view, reinterpreted, reshaped
from .storage import Storage


class Views(Core):
    __slots__ = ()

    @observed
    def view(self, *shape: Any, size: Sequence[int] | None = None, dtype: Any = None) -> Self:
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
    def view_as(self, other: Any) -> Self:
        """`view` with another array's shape.

        >>> sw.arange(6).view_as(sw.zeros(3, 2)).shape
        (3, 2)
        """
        return self._view("view_as", shape_of(other))

    @observed
    def permute(self, *order: Any, dims: Sequence[int] | None = None) -> Self:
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
    def expand(self, *sizes: Any, size: Sequence[int] | None = None) -> Self:
        """Dims of size 1, and new leading dims, repeated with stride 0. -1 keeps a size.

        >>> sw.arange(3).expand(2, -1).stride()
        (0, 1)
        """
        asked = integers("size", sizes, size)
        return self._seen_as(restriding.expanded(self._layout, asked))

    @observed
    def expand_as(self, other: Any) -> Self:
        """`expand` to another array's shape.

        >>> sw.arange(3).expand_as(sw.zeros(2, 3)).shape
        (2, 3)
        """
        return self._seen_as(restriding.expanded(self._layout, shape_of(other)))

    @observed
    def squeeze(self, *dims: Any, dim: int | Sequence[int] | None = None) -> Self:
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


def shape_of(other: Any) -> Ints:
    if not hasattr(other, "shape"):
        raise DTypeError(f"other must be a tensor or an array, not {type(other).__name__}")
    return integers("shape", (tuple(other.shape),))

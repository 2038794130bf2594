"""What stands between a tensor's brackets, split into a view and the index arrays left over."""

from typing import Any

import numpy as np

from .._errors import ArgumentError, DTypeError, IndexRangeError, ShapeError
from .._rules.dtypes import Array
from .._rules.layout import Layout, checked_shape
from .._rules.shapes import broadcast_shape
from . import restriding
from .arguments import Ints, integer
from .promotion import bool_, int64
from .user_data import NESTED, read

ALL = slice(None)

# One entry for each dim of the view: ALL, or the checked positions to pick from it.
Picks = tuple[slice | Array, ...]


class KeyTypeError(DTypeError, IndexError):
    """A float or a string as an index: PyTorch and NumPy raise IndexError for these."""


class KeyShapeError(ShapeError, IndexError):
    """A mask or index arrays that do not fit: PyTorch and NumPy raise IndexError for these."""


def split_key(layout: Layout, key: Any) -> tuple[Layout, Picks | None]:
    """Apply the ints, slices and Nones. Then the picks, if any, index the view that is left.

    That is PyTorch's order. NumPy treats an int beside an index array as another index array,
    and so puts the dims of `x[0, :, [1, 2]]` the other way round.
    """
    if type(key) is int and layout.shape:
        return restriding.selected(layout, 0, integer("index", key), 0), None
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    ndim = len(layout.shape)
    spare = ndim - sum(map(_dims_used, items))
    if spare < 0:
        raise IndexRangeError(f"{ndim - spare} indices are too many for shape {layout.shape}")
    if sum(item is Ellipsis for item in items) > 1:
        raise KeyShapeError("an index can hold only one ellipsis (...)")

    picks: list[slice | Array] = []
    named_dim = 0  # The dim as the user counts it, before any were dropped or added.
    for item in items:
        dim = len(picks)
        if item is Ellipsis:
            picks += [ALL] * spare
            named_dim += spare
        elif item is None or isinstance(item, bool):
            layout = restriding.unsqueezed(layout, dim)
            picks.append(ALL if item is None else np.zeros(int(item), int64))
        elif isinstance(item, int):
            layout = restriding.selected(layout, dim, item, named_dim)
        elif isinstance(item, slice):
            layout = _sliced(layout, dim, item)
            picks.append(ALL)
        elif item.dtype == bool_:
            picks += _mask_positions(item, layout.shape[dim : dim + item.ndim], named_dim)
        else:
            picks.append(_checked_positions(item, layout.shape[dim], named_dim))
        named_dim += _dims_used(item)
    if all(pick is ALL for pick in picks):
        return layout, None
    return layout, (*picks, *[ALL] * (len(layout.shape) - len(picks)))


def _item(item: Any) -> Any:
    """One part of a key as None, an ellipsis, a slice, a bool, an int or an array with dims."""
    if item is None or item is Ellipsis or isinstance(item, (bool, slice)):
        return item
    if isinstance(item, int):
        return integer("index", item)
    if not isinstance(item, NESTED) and not hasattr(item, "__array__"):
        raise KeyTypeError(f"a {type(item).__name__} is not an index")
    array = read(item)
    if isinstance(item, NESTED) and not array.size:
        array = array.astype(int64)
    if array.dtype.kind not in "biu":
        raise KeyTypeError(f"an index must hold integers or bools, not {array.dtype}")
    return array if array.ndim else array.item()


def _dims_used(item: Any) -> int:
    if item is None or item is Ellipsis or isinstance(item, bool):
        return 0
    return item.ndim if isinstance(item, np.ndarray) and item.dtype == bool_ else 1


def _sliced(layout: Layout, dim: int, item: slice) -> Layout:
    if item.step is not None and integer("a slice's step", item.step) < 1:
        raise ArgumentError(f"a slice's step must be at least 1, not {item.step}")
    try:
        start, stop, step = item.indices(layout.shape[dim])
    except TypeError:
        raise DTypeError(f"the bounds of {item} must be integers") from None
    return restriding.sliced(layout, dim, start, len(range(start, stop, step)), step)


def _mask_positions(mask: Array, sizes: Ints, named_dim: int) -> tuple[Array, ...]:
    if mask.shape != sizes:
        raise KeyShapeError(
            f"a mask of shape {mask.shape} does not match the sizes {sizes} from dim {named_dim} on"
        )
    return mask.nonzero()


def _checked_positions(index: Array, size: int, named_dim: int) -> Array:
    """A private copy, so that an assignment cannot change the index that it is following."""
    index = index.copy()
    if index.size and (int(index.min()) < -size or int(index.max()) >= size):
        position = np.argwhere((index < -size) | (index >= size))[0].tolist()
        what = f"index{position} = {index[tuple(position)]}"
        raise restriding.out_of_range(what, named_dim, size)
    return index.astype(int64, copy=False)


def picked_shape(shape: Ints, picks: Picks) -> Ints:
    """The result's shape. The index dims stand where the picks do, or first if those are apart."""
    arrays = {dim: pick for dim, pick in enumerate(picks) if isinstance(pick, np.ndarray)}
    shapes = [array.shape for array in arrays.values()]
    common = broadcast_shape(shapes)
    if common is None:
        raise KeyShapeError(f"index arrays of shapes {shapes} do not broadcast together")
    rest = [size for dim, size in enumerate(shape) if dim not in arrays]
    at = min(arrays) if max(arrays) - min(arrays) < len(arrays) else 0
    return checked_shape((*rest[:at], *common, *rest[at:]))

"""The key in `x[key]`, split into a view and the index arrays that gather from that view."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import ArgumentError, DTypeError, IndexRangeError, ShapeError
from .options import as_integer
from .shapes import MAX_DIMS, Shape, broadcast_shape, too_many_dims
from .symbols import is_symbol


class KeyTypeError(DTypeError, IndexError):
    """A float or a string as an index: PyTorch and NumPy raise IndexError for these."""


class KeyShapeError(ShapeError, IndexError):
    """A mask or index arrays that do not fit: PyTorch and NumPy raise IndexError for these."""


class IndexedDim(NamedTuple):
    """One index array's part in a key."""

    dim: int  # of the view
    named_dim: int  # as the user counts it, before any dims were dropped or added
    name: str  # for messages
    given: bool = True  # its values are the user's own, and not the places where a mask is true


class Span(NamedTuple):
    """What stands for a `range` if any of its numbers is a tracer's symbol."""

    start: int
    step: int
    length: int


class Key(NamedTuple):
    """All of a key but the values of its index arrays."""

    # For each dim in turn: the one position to keep, or a range or span of them. None adds a dim.
    view: tuple[Any, ...] = ()
    indexed: tuple[IndexedDim, ...] = ()
    place: int = 0  # how many of the view's other dims come before the index arrays' in the result

    @property
    def view_shape(self) -> Shape:
        return tuple(1 if x is None else length_of(x) for x in self.kept)

    @property
    def kept(self) -> list[range | Span | None]:
        """The positions that each dim of the view keeps, or None for a new dim."""
        return [x for x in self.view if x is None or isinstance(x, range | Span)]

    @property
    def indexed_sizes(self) -> Shape:
        shape = self.view_shape
        return tuple(shape[each.dim] for each in self.indexed)

    @property
    def order(self) -> tuple[int, ...]:
        """The view's dims, with the indexed ones brought together at `place`."""
        dims = [each.dim for each in self.indexed]
        others = [dim for dim in range(len(self.view_shape)) if dim not in dims]
        return (*others[: self.place], *dims, *others[self.place :])

    def around(self, middle: Shape) -> Shape:
        """The view's shape with these sizes in place of the indexed dims."""
        shape = self.view_shape
        sizes = [shape[dim] for dim in self.order]
        return (*sizes[: self.place], *middle, *sizes[self.place + len(self.indexed) :])

    def index_shape(self, shapes: Sequence[Shape]) -> Shape:
        """The shape that the index arrays broadcast to."""
        common = broadcast_shape(shapes)
        if common is None:
            raise KeyShapeError(f"index arrays of shapes {list(shapes)} do not broadcast together")
        if (ndim := len(self.around(common))) > MAX_DIMS:
            raise too_many_dims(ndim)
        return common

    def basic(self) -> tuple[Any, ...]:
        """The view as a key for NumPy, which then gives an array even if no dims are left."""
        return (*(as_slice(x) if isinstance(x, range) else x for x in self.view), ...)


def whole(size: int) -> range | Span:
    return Span(0, 1, size) if is_symbol(size) else range(size)


def length_of(positions: range | Span) -> int:
    return positions.length if isinstance(positions, Span) else len(positions)


def as_slice(positions: range) -> slice:
    if len(positions) < 2:
        return slice(positions.start, positions.start + 1) if positions else slice(0, 0)
    return slice(positions.start, positions.stop if positions.stop >= 0 else None, positions.step)


class Positions(NamedTuple):
    """An array of integers in a key, of any kind."""

    array: Any


class Mask(NamedTuple):
    """An array of bools in a key: its shape, and for each dim where it is true."""

    shape: Shape
    nonzero: Sequence[Any]


# Reads a part of a key that is not plain Python. One with no dims may become a bool or an int.
ReadArray = Callable[[Any], Positions | Mask | bool | int]


def read_key(
    key: Any, shape: Shape, read_array: ReadArray, *, torch_rules: bool
) -> tuple[Key, list[Any]]:
    """The key for an array of this shape, and its index arrays, whose values are not yet checked.

    PyTorch has no negative steps, and applies the integers first. NumPy treats one beside an index
    array as another index array, and so puts the dims of `x[0, :, [1, 2]]` the other way round.
    """
    given = key if isinstance(key, tuple) else (key,)
    items = [x if isinstance(x, _PLAIN) or is_symbol(x) else read_array(x) for x in given]
    spare = len(shape) - sum(map(_dims_used, items))
    if spare < 0:
        raise IndexRangeError(f"{len(shape) - spare} indices are too many for shape {shape}")
    if (ellipses := sum(item is Ellipsis for item in items)) > 1:
        raise KeyShapeError("an index can hold only one ellipsis (...)")

    view: list[Any] = []
    indexed: list[IndexedDim] = []
    arrays: list[Any] = []
    runs: list[int] = []  # for each run of index arrays, how many other dims come before it
    named_dim, others, in_run = 0, 0, False
    for number, item in enumerate(items if ellipses else [*items, Ellipsis]):
        sizes = shape[named_dim : named_dim + (spare if item is Ellipsis else _dims_used(item))]
        kept, indices = _applied(item, sizes, named_dim, torch_rules)
        if indices or (_is_integer(item) and not torch_rules):
            runs += [] if in_run else [others]
            in_run = True
        elif not _is_integer(item) and (kept or not torch_rules):
            others, in_run = others + len(kept), False
        name = f"key[{number}]" if len(items) > 1 else "index"
        for offset in range(len(indices)):
            indexed.append(
                IndexedDim(
                    others + len(indexed), named_dim + offset, name, isinstance(item, Positions)
                )
            )
        view += kept
        arrays += indices
        named_dim += len(sizes)
    if others + len(indexed) > MAX_DIMS:
        raise too_many_dims(others + len(indexed))
    return Key(tuple(view), tuple(indexed), runs[0] if indexed and len(runs) == 1 else 0), arrays


_PLAIN = (int, slice, type(None), type(Ellipsis))


def _is_integer(item: Any) -> bool:
    return isinstance(item, int) or is_symbol(item)


def _dims_used(item: Any) -> int:
    if item is None or item is Ellipsis or isinstance(item, bool):
        return 0
    return len(item.shape) if isinstance(item, Mask) else 1


def _applied(
    item: Any, sizes: Shape, named_dim: int, torch_rules: bool
) -> tuple[Sequence[Any], Sequence[Any]]:
    """One part of a key on the dims that it uses: what the view keeps, and its index arrays."""
    everything = [whole(size) for size in sizes]
    if item is None:
        return [None], []
    if item is Ellipsis:
        return everything, []
    if isinstance(item, bool):
        return [None], [np.zeros(int(item), np.int64)]
    if _is_integer(item):
        if not -sizes[0] <= item < sizes[0]:
            what = f"index {item}" if int(item).bit_length() <= 64 else "an index past 64 bits"
            raise position_out_of_range(what, named_dim, sizes[0])
        return [item + (sizes[0] if item < 0 else 0)], []
    if isinstance(item, slice):
        return [_sliced(item, sizes[0], torch_rules)], []
    if isinstance(item, Positions):
        return everything, [item.array]
    if item.shape != sizes:
        raise KeyShapeError(
            f"a mask of shape {item.shape} does not match the sizes {sizes} from dim {named_dim} on"
        )
    return everything, list(item.nonzero)


def _sliced(item: slice, size: int, torch_rules: bool) -> range | Span:
    step = 1 if item.step is None else as_integer("a slice's step", item.step)
    if torch_rules and step < 1:
        raise ArgumentError(f"a slice's step must be at least 1, not {step}")
    if step == 0:
        raise ArgumentError("a slice's step cannot be 0")
    if any(map(is_symbol, (size, item.start, item.stop))):
        return _span(item, size, step)
    for bound in (item.start, item.stop):
        if isinstance(bound, np.ndarray):  # which may be masked
            as_integer("a slice's bound", bound)
    try:
        return range(*item.indices(size))
    except TypeError:
        raise DTypeError(f"the bounds of {item} must be integers") from None


def _span(item: slice, size: int, step: int) -> Span:
    """As `slice.indices` does, but only comparing the symbols."""
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: int) -> int:
        if given is None:
            return default
        at: int = given if is_symbol(given) else as_integer("a slice's bound", given)
        return max(at + size, lowest) if at < 0 else min(at, highest)

    start = bound(item.start, lowest if step > 0 else highest)
    stop = bound(item.stop, highest if step > 0 else lowest)
    reach = stop - start if step > 0 else start - stop
    if (item.start is None and item.stop is None) or reach > 0:
        return Span(start, step, (reach + abs(step) - 1) // abs(step))
    return Span(0, 1, 0)


def position_out_of_range(what: str, dim: int, size: int) -> IndexRangeError:
    valid = f"valid: {-size} to {size - 1}" if size else "it is empty"
    return IndexRangeError(f"{what} is out of range for dim {dim} of size {size} ({valid})")

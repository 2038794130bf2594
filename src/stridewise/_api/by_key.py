"""`at(x)[key]`: indexing as NumPy writes it, on every kind of array."""

from functools import partial
from typing import Any, Generic, TypeVar, overload

import numpy as np

from .._dispatch import run
from .._errors import UnsupportedError
from .._hosts import NUMPY, host_of
from .._primitives.keyed import KEYED_GATHER, KEYED_SCATTER
from .._rules.dataframes import check_index
from .._rules.dtypes import Array
from .._rules.keys import Key, KeyTypeError, Mask, Positions, read_key
from .._rules.labels import ENTRY, Axes, check_aligned, is_labelled
from .._rules.literals import as_array, as_index, converted, is_scalar
from .._rules.options import as_ignored
from .._rules.reducers import ASSIGN, MAX, MIN, PROD, SUM, Reducer
from .._rules.rich_arrays import described_index, refuse_rich
from .result_types import SameKind
from .scalars import number
from .table import door

T = TypeVar("T")


def _read_array(item: Any, ignoring: bool) -> Positions | Mask | bool | int:
    host = host_of(item)
    if host is NUMPY:
        check_index("an index", item)
    if host.lazy or host.is_opaque(item):
        if str(item.dtype).rpartition(".")[2] != "bool":
            return Positions(item)  # the plan refuses it if it holds no integers
        if host.lazy:
            raise UnsupportedError("a mask cannot be a Dask array; compute it first")
        return Mask(tuple(item.shape), item.nonzero(as_tuple=True)) if item.ndim else bool(item)
    if isinstance(item, list | tuple | range):
        item = converted("an index", item)
        item = as_index("an index", item.tolist()) if item.dtype == object else item
        return read_in_memory(item if item.size or item.dtype == bool else item.astype(np.int64))
    if host is NUMPY and not hasattr(item, "__array__") and hasattr(item, "__index__"):
        return int(item.__index__())
    if host is NUMPY and not hasattr(item, "__array__"):
        refuse_rich("an index", item)
        raise KeyTypeError(f"a {type(item).__name__} is not an index")
    array = converted("an index", item) if host is NUMPY else host.borrow(item)
    found = read_in_memory(array, item)
    if ignoring and type(found) is int and not is_scalar(item):  # a 0-D array may hold padding
        found = Positions(array)
    # A framework watches its own tensors for changes until the backward pass, which spares a copy.
    return Positions(item) if isinstance(found, Positions) and host.framework else found


def read_in_memory(array: Array, given: Any = None) -> Positions | Mask | bool | int:
    """An array in a key, which was made of what the user has `given`."""
    if array.dtype.kind not in "biu":
        found = described_index(array if given is None else given, array)
        raise KeyTypeError(f"an index must hold integers or bools, not {found}")
    if not array.ndim:
        item: bool | int = array.item()
        return item
    return Mask(array.shape, array.nonzero()) if array.dtype == bool else Positions(array)


def _check_labels(x: Any, key: Any, values: Any) -> None:
    """Index arrays are paired with each other and with the values, and a mask with `x`."""
    items = key if type(key) is tuple else (key,)
    if not any(map(is_labelled, items)):
        return
    operands, axes = {"x": x, "values": values}, dict[str, Axes]()
    for place, item in enumerate(items):
        if is_labelled(item):
            operands[name := f"index {place}"] = item
            if np.asarray(item).dtype != bool:
                axes[name] = tuple((ENTRY, dim) for dim in range(-item.ndim, 0))
            elif not place:
                axes["x"] = axes[name] = tuple(range(item.ndim))
    # Only a key that starts with its index arrays has its entries as the first dims of the values.
    if "x" not in axes and is_labelled(values) and (first := axes.get("index 0")):
        rank = (
            len(first) + np.ndim(x) - sum(np.ndim(item) > 0 or type(item) is int for item in items)
        )
        axes["values"] = first if values.ndim == rank else ()
    check_aligned(operands, axes)


class Selection(Generic[T]):
    """`at(x)[key]`. It only holds the two: each method reads them when it is called.

    The methods that take `values` give a new array, and those that end in `_` change `x` and
    return it. `values` broadcast to the shape of `x[key]`, and are cast if NumPy calls that safe.
    Every repeat in the key counts, in C order. A bad key raises, and changes nothing.

    An entry takes no part if any of the key's index arrays holds `ignore_index` there. That is
    looked for before a negative index is counted from the end, and not in plain integers or masks.
    """

    __slots__ = ("_key", "_x")

    def __init__(self, x: Any, key: Any) -> None:
        self._x, self._key = x, key

    def _read(self, ignored: int | None, values: Any = None) -> tuple[Key, list[Any]]:
        _check_labels(self._x, self._key, values)
        x, host = self._x, host_of(self._x)
        if host is NUMPY:
            x = as_array("x", x)
        shape = (x if host.lazy or host.is_opaque(x) else host.footprint(x)).shape
        if host.lazy and np.isnan(shape).any():
            raise UnsupportedError("x has unknown chunk sizes; call compute_chunk_sizes() first")
        read_array = partial(_read_array, ignoring=ignored is not None)
        return read_key(self._key, tuple(shape), read_array, torch_rules=False)

    def _update(
        self, reducer: Reducer, values: Any, ignore_index: Any, in_place: bool = False
    ) -> T:
        ignored = as_ignored(ignore_index)
        key, indices = self._read(ignored, values)
        primitive = KEYED_SCATTER.along(
            0, key=key, ignored=ignored, reducer=reducer, in_place=in_place
        )
        result: T = run(primitive, (self._x, values, *indices))
        return result

    @door("at.get")
    def get(self, ignore_index: int | None = None, fill: Any = 0) -> T:
        """`x[key]`, always as a new array. Ignored entries get `fill`, a scalar.

        >>> sw.at(np.arange(6).reshape(2, 3))[[0, -1], [2, 0]].get()
        array([2, 3])
        """
        ignored = as_ignored(ignore_index)
        key, indices = self._read(ignored)
        fills = () if ignored is None else (number("fill", fill),)
        result: T = run(
            KEYED_GATHER.along(0, key=key, ignored=ignored), (self._x, *indices, *fills)
        )
        return result

    @door("at.set")
    def set(self, values: Any, *, ignore_index: int | None = None) -> T:
        """`x[key] = values`. The last of a repeat wins.

        >>> sw.at([2, 2, 2])[[1, 1]].set([5, 7])
        array([2, 7, 2])
        """
        return self._update(ASSIGN, values, ignore_index)

    @door("at.set_")
    def set_(self, values: Any, *, ignore_index: int | None = None) -> T:
        """`set` in place.

        >>> sw.at(np.full(3, 2))[[1, 1]].set_([5, 7])
        array([2, 7, 2])
        """
        return self._update(ASSIGN, values, ignore_index, in_place=True)

    @door("at.add")
    def add(self, values: Any, *, ignore_index: int | None = None) -> T:
        """`x[key] += values`, with every repeat counted, as by `np.add.at`.

        >>> sw.at([2, 2, 2])[[1, 1]].add([5, 7])
        array([ 2, 14,  2])
        """
        return self._update(SUM, values, ignore_index)

    @door("at.add_")
    def add_(self, values: Any, *, ignore_index: int | None = None) -> T:
        """`add` in place.

        >>> sw.at(np.full(3, 2))[[1, 1]].add_([5, 7])
        array([ 2, 14,  2])
        """
        return self._update(SUM, values, ignore_index, in_place=True)

    @door("at.multiply")
    def multiply(self, values: Any, *, ignore_index: int | None = None) -> T:
        """`x[key] *= values`, with every repeat counted.

        >>> sw.at([2, 2, 2])[[1, 1]].multiply([5, 7])
        array([ 2, 70,  2])
        """
        return self._update(PROD, values, ignore_index)

    @door("at.multiply_")
    def multiply_(self, values: Any, *, ignore_index: int | None = None) -> T:
        """`multiply` in place.

        >>> sw.at(np.full(3, 2))[[1, 1]].multiply_([5, 7])
        array([ 2, 70,  2])
        """
        return self._update(PROD, values, ignore_index, in_place=True)

    @door("at.min")
    def min(self, values: Any, *, ignore_index: int | None = None) -> T:
        """The least of `x[key]` and `values`. NaN propagates.

        >>> sw.at([2, 2, 2])[[0, -1]].min([1, 7])
        array([1, 2, 2])
        """
        return self._update(MIN, values, ignore_index)

    @door("at.min_")
    def min_(self, values: Any, *, ignore_index: int | None = None) -> T:
        """`min` in place.

        >>> sw.at(np.full(3, 2))[[0, -1]].min_([1, 7])
        array([1, 2, 2])
        """
        return self._update(MIN, values, ignore_index, in_place=True)

    @door("at.max")
    def max(self, values: Any, *, ignore_index: int | None = None) -> T:
        """The greatest of `x[key]` and `values`. NaN propagates.

        >>> sw.at([2, 2, 2])[[0, -1]].max([1, 7])
        array([2, 2, 7])
        """
        return self._update(MAX, values, ignore_index)

    @door("at.max_")
    def max_(self, values: Any, *, ignore_index: int | None = None) -> T:
        """`max` in place.

        >>> sw.at(np.full(3, 2))[[0, -1]].max_([1, 7])
        array([2, 2, 7])
        """
        return self._update(MAX, values, ignore_index, in_place=True)


class Indexer(Generic[T]):
    """`at(x)`, which waits for its key."""

    __slots__ = ("_x",)
    __iter__ = None  # or Python would try the keys 0, 1, 2, ... for ever

    def __init__(self, x: Any) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> Selection[T]:
        return Selection(self._x, key)


@overload
def at(x: SameKind) -> Indexer[SameKind]: ...  # type: ignore[overload-overlap]
@overload
def at(x: object) -> Indexer[Array]: ...
def at(x: Any) -> Indexer[Any]:
    """`at(x)[key]` has `get`, `set`, `add`, `multiply`, `min` and `max`, and their in-place forms.

    The key follows NumPy on every kind of array: integers, slices, None, `...`, masks, and index
    arrays that broadcast together. A negative index counts from the end, and one that is out of
    range raises `IndexRangeError`.

    >>> grid = np.zeros((2, 3))
    >>> sw.at(grid)[[0, 1, 1], [2, -1, -1]].add_(1)
    array([[0., 0., 1.],
           [0., 0., 2.]])
    """
    return Indexer(x)

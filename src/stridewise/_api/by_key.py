"""`at(x)[key]`: indexing as NumPy writes it, on every kind of array."""

from typing import Any, Generic, TypeVar, overload

from .._dispatch import run
from .._primitives.keyed import KEYED_GATHER
from .._rules.dtypes import Array
from .._rules.options import as_ignored
from .._rules.reducers import ASSIGN, MAX, MIN, PROD, SUM
from .entry_points import entry_point
from .keys import KeyedArray
from .scalars import number
from .types import ArrayLike, SameKind

T = TypeVar("T")


class Selection(KeyedArray[T]):
    """`at(x)[key]`. It only holds the two: each method reads them when it is called.

    The methods that take `values` give a new array, and those that end in `_` change `x` and
    return it. `values` broadcast to the shape of `x[key]`, and are cast if NumPy calls that safe.
    Every repeat in the key counts, in C order. A bad key raises, and changes nothing.

    An entry takes no part if any of the key's index arrays holds `ignore_index` there. That is
    looked for before a negative index is counted from the end, and not in plain integers or masks.
    """

    __slots__ = ()

    @entry_point("at.get")
    def get(self, ignore_index: int | None = None, fill: ArrayLike = 0) -> T:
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

    @entry_point("at.set")
    def set(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """`x[key] = values`. The last of a repeat wins.

        >>> sw.at([2, 2, 2])[[1, 1]].set([5, 7])
        array([2, 7, 2])
        """
        return self._update(ASSIGN, values, ignore_index)

    @entry_point("at.set_")
    def set_(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """`set` in place.

        >>> sw.at(np.full(3, 2))[[1, 1]].set_([5, 7])
        array([2, 7, 2])
        """
        return self._update(ASSIGN, values, ignore_index, in_place=True)

    @entry_point("at.add")
    def add(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """`x[key] += values`, with every repeat counted, as by `np.add.at`.

        >>> sw.at([2, 2, 2])[[1, 1]].add([5, 7])
        array([ 2, 14,  2])
        """
        return self._update(SUM, values, ignore_index)

    @entry_point("at.add_")
    def add_(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """`add` in place.

        >>> sw.at(np.full(3, 2))[[1, 1]].add_([5, 7])
        array([ 2, 14,  2])
        """
        return self._update(SUM, values, ignore_index, in_place=True)

    @entry_point("at.multiply")
    def multiply(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """`x[key] *= values`, with every repeat counted.

        >>> sw.at([2, 2, 2])[[1, 1]].multiply([5, 7])
        array([ 2, 70,  2])
        """
        return self._update(PROD, values, ignore_index)

    @entry_point("at.multiply_")
    def multiply_(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """`multiply` in place.

        >>> sw.at(np.full(3, 2))[[1, 1]].multiply_([5, 7])
        array([ 2, 70,  2])
        """
        return self._update(PROD, values, ignore_index, in_place=True)

    @entry_point("at.min")
    def min(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """The least of `x[key]` and `values`. NaN propagates.

        >>> sw.at([2, 2, 2])[[0, -1]].min([1, 7])
        array([1, 2, 2])
        """
        return self._update(MIN, values, ignore_index)

    @entry_point("at.min_")
    def min_(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """`min` in place.

        >>> sw.at(np.full(3, 2))[[0, -1]].min_([1, 7])
        array([1, 2, 2])
        """
        return self._update(MIN, values, ignore_index, in_place=True)

    @entry_point("at.max")
    def max(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """The greatest of `x[key]` and `values`. NaN propagates.

        >>> sw.at([2, 2, 2])[[0, -1]].max([1, 7])
        array([2, 2, 7])
        """
        return self._update(MAX, values, ignore_index)

    @entry_point("at.max_")
    def max_(self, values: ArrayLike, *, ignore_index: int | None = None) -> T:
        """`max` in place.

        >>> sw.at(np.full(3, 2))[[0, -1]].max_([1, 7])
        array([2, 2, 7])
        """
        return self._update(MAX, values, ignore_index, in_place=True)


class Indexer(Generic[T]):
    """`at(x)`, which waits for its key."""

    __slots__ = ("_x",)
    __iter__ = None  # or Python would try the keys 0, 1, 2, ... for ever

    def __init__(self, x: ArrayLike) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> Selection[T]:
        return Selection(self._x, key)


@overload
def at(x: SameKind) -> Indexer[SameKind]: ...  # type: ignore[overload-overlap]
@overload
def at(x: ArrayLike) -> Indexer[Array]: ...
def at(x: ArrayLike) -> Indexer[Any]:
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

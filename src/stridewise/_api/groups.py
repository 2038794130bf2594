"""`Groups`: an index that is checked once, and sorted at most once."""

import math
import sys
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

import numpy as np

from .._backends.cpu.encoding import MOST_CODES
from .._backends.sorted_index import (
    SortedIndex,
    UnsortedIndex,
    sort_index,
    sorted_again,
    sorted_from_offsets,
)
from .._dispatch import run
from .._errors import ArgumentError, ShapeError, StorageError
from .._frameworks import NUMPY, framework_of
from .._frameworks.torch.untraced import untraced
from .._listening import named
from .._native.reuse import empty_cache
from .._primitives.aggregate import AGGREGATE
from .._primitives.entries import checked_group_count
from .._rules.dtypes import INT32, Array
from .._rules.index_rule import NOWHERE
from .._rules.literals import LITERALS, as_index
from .._rules.options import as_ignored
from .._rules.pickling import fields_of, state_of
from .._rules.reducers import COUNT
from .._rules.shapes import Shape, check_vector, distinct, is_empty
from .grouping import PICKLE_FORMAT, Grouping, unpickled
from .types import ArrayLike

# This pickle format adds "ignore_index", and the next adds the keys. Each is written only when
# needed, so that older releases can open the other pickles.
_PADDED_FORMAT = 2


def _in_memory(name: str, index: Any) -> Array:
    """A 1-D index of any kind, as a NumPy array."""
    if (framework := framework_of(index)) is not NUMPY:
        index = framework.borrow(index.cpu() if framework.off_cpu(index) else index)
    array = as_index(name, index)
    check_vector(name, array.shape)
    return array


def counted(name: str, groups: Any, size: Any, ignored: int | None = None) -> tuple[Any, int]:
    """The groups, and their number: `size`, else the largest + 1."""
    if size is not None:
        return groups, checked_group_count(size)
    framework = framework_of(groups)
    if framework.lazy:
        raise ArgumentError(
            f"pass size= when {name} is a Dask array; finding the largest group would compute it, "
            f"as in size=int({name}.max().compute()) + 1"
        )
    if framework.is_opaque(groups):
        # The plan refuses a tensor that is not an index, so any count will do for one here.
        values = groups.long()
        values = values if ignored is None else values.masked_fill(values == ignored, -1)
        count = 0 if is_empty(values.shape) else (values.max() + 1).clamp(min=0).item()
        return groups, checked_group_count(count)
    index = _in_memory(name, groups)
    count = _largest(distinct(index), ignored) + 1
    return index if isinstance(groups, LITERALS) else groups, checked_group_count(count)


class _TooManyGroups(ShapeError, MemoryError):
    pass


def with_cause_named(error: MemoryError, name: str, size: Any, count: int) -> MemoryError:
    """Ids passed as group numbers are the usual reason for a result that cannot be allocated."""
    if size is not None:
        return error
    empty_cache()
    return _TooManyGroups(
        f"there is no memory for {count:,} groups, which is the largest value of {name} plus 1. "
        "If those are ids, pass sw.groupby(ids)"
    )


def _largest(values: Array, ignored: int | None) -> int:
    """The largest value that is not ignored, or -1 if there is none. A negative one counts as 0."""
    largest = int(values.max()) if values.size else -1
    if values.size and largest == ignored:
        return _largest(values[values != ignored], None)
    return max(largest, 0) if values.size else -1


def introduce_to_torch() -> None:
    """Tell torch what it must know to load a checkpoint or an exported program, or to export a
    model that takes a `Groups`. Only if the user has imported it, since that takes seconds."""
    if sys.modules.get("torch"):
        _register_with_torch()


@cache
def _register_with_torch() -> None:
    # A torch that is too old for any of this must not keep anyone from using our other features.
    with suppress(ImportError, AttributeError):
        import torch

        torch.serialization.add_safe_globals([Groups, bytes])  # an empty index is `bytes()`
        from .._backends import registered  # noqa: F401
        from .._frameworks.torch.private import register_container

        register_container(
            Groups, flattened, lambda leaves, options: from_tensor(*leaves, *options)
        )


@named("Groups")
def _from_index(index: Any, size: Any, ignore_index: Any) -> SortedIndex:
    introduce_to_torch()
    ignored = as_ignored(ignore_index)
    index, count = counted("index", _in_memory("index", index), size, ignored)
    try:
        return sort_index(index, count, ignored)
    except MemoryError as error:
        raise with_cause_named(error, "index", size, count) from None


@named("Groups.from_offsets")
def _from_offsets(offsets: Any) -> SortedIndex:
    introduce_to_torch()
    return sorted_from_offsets(_in_memory("offsets", offsets))


class Groups:
    """An index, checked and sorted once for reuse as `groups` or `take` across layers and epochs.

    It owns a copy of its data, cannot be changed, and pickles. `size` defaults to the largest
    group + 1. Entries equal to `ignore_index` are in no group, and take no part in any call.
    `groupby` makes one from labels of any kind.

    >>> groups = sw.Groups([2, 0, 2], size=4)
    >>> groups
    Groups(3 entries in 4 groups)
    >>> sw.aggregate([1.0, 2.0, 3.0], groups)
    array([2., 0., 4., 0.])
    """

    __module__ = "stridewise"
    __slots__ = ("_data", "_grouping")
    _data: SortedIndex | UnsortedIndex
    _grouping: Grouping | None

    def __init__(
        self, index: ArrayLike, size: int | None = None, *, ignore_index: int | None = None
    ) -> None:
        self._adopt(untraced(_from_index, index, size, ignore_index))

    def _adopt(self, data: SortedIndex | UnsortedIndex, grouping: Grouping | None = None) -> None:
        object.__setattr__(self, "_data", data)
        object.__setattr__(self, "_grouping", grouping)

    @classmethod
    def from_offsets(cls, offsets: ArrayLike) -> "Groups":
        """Groups of consecutive entries: group g runs from `offsets[g]` to `offsets[g + 1]`.

        >>> sw.Groups.from_offsets([0, 2, 2, 3]).index
        array([0, 0, 2])
        """
        groups = cls.__new__(cls)
        groups._adopt(untraced(_from_offsets, offsets))
        return groups

    @property
    def size(self) -> int:
        """The number of groups, empty ones included.

        >>> sw.Groups([2, 0, 2]).size
        3
        """
        return self._data.size

    @property
    def shape(self) -> Shape:
        """The grid's shape if this comes from `groupby(..., observed=False)`, and else `(size,)`.

        >>> sw.groupby([0, 1, 1], ["a", "b", "c"], observed=False).shape
        (2, 3)
        """
        return (self.size,) if self._grouping is None else self._grouping.shape

    @property
    def keys(self) -> Any:
        """Each group's label, read-only: an array, or for several labels a tuple of arrays.

        >>> sw.groupby([12, 1, 12]).keys
        array([ 1, 12])
        """
        if self._grouping is None:
            return np.arange(self.size)
        keys = tuple(each.view() for each in self._grouping.keys)
        return keys if len(keys) > 1 else keys[0]

    @property
    def index(self) -> Array:
        """Each entry's group, read-only. From `groupby`, an entry in no group has -1.

        >>> sw.Groups([2, 0, 2]).index
        array([2, 0, 2])
        """
        index: Array = self._data.index.astype(np.int64, copy=False).view()
        index.flags.writeable = False
        return index

    @property
    def counts(self) -> Array:
        """The number of entries in each group.

        >>> sw.Groups([2, 0, 2]).counts
        array([1, 0, 2])
        """
        data = self._data
        if isinstance(data, SortedIndex):
            return np.diff(data.offsets)
        count = AGGREGATE.along(0, reducer=COUNT, size=data.size, ignored_group=data.ignored)
        counts: Array = run(count, (data.index, data.index, None, None, None, None))
        return counts

    @property
    def offsets(self) -> Array:
        """Where each group starts once the entries are sorted, and then their number; read-only.

        >>> sw.Groups([2, 0, 2]).offsets
        array([0, 1, 1, 3])
        """
        data = self._data
        return (data if isinstance(data, SortedIndex) else data.sorted).offsets.view()

    def __repr__(self) -> str:
        return f"Groups({len(self._data.index)} entries in {self.size} groups)"

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("Groups cannot be changed; make a new one")

    def __getstate__(self) -> dict[str, Any]:
        """Only built-in types, so that a pickle does not depend on NumPy's own format."""
        fields = {"size": self.size, "index": self._data.index.astype("<i8", copy=False).tobytes()}
        if self._grouping is not None:
            return state_of(PICKLE_FORMAT, **fields, **self._grouping.fields())
        if (ignored := self._data.ignored) is None:
            return state_of(**fields)
        return state_of(_PADDED_FORMAT, **fields, ignore_index=ignored)

    @named("unpickle")
    def __setstate__(self, state: Any) -> None:
        size, stored = fields_of(state, PICKLE_FORMAT, size=int, index=bytes)
        if len(stored) % 8:
            raise StorageError(f"'index' has {len(stored)} bytes, not a whole number of int64")
        index, ignored = np.frombuffer(stored, "<i8"), None
        if state["version"] == PICKLE_FORMAT:
            grouping = unpickled(state, len(index), size)
            if len(index) and not NOWHERE <= index.min() <= index.max() < size <= MOST_CODES:
                raise StorageError(f"'index' holds a code that is not among its {size} groups")
            return self._adopt(_of_codes(index.astype(INT32), size), grouping)
        if state["version"] == _PADDED_FORMAT:
            (ignored,) = fields_of(state, _PADDED_FORMAT, ignore_index=int)
        self._adopt(_from_index(index, size, ignored))


def _of_codes(codes: Array, size: int) -> UnsortedIndex:
    introduce_to_torch()
    return UnsortedIndex(codes, size, NOWHERE)


def _made_of(data: SortedIndex | UnsortedIndex, grouping: Grouping | None) -> Groups:
    groups = Groups.__new__(Groups)
    groups._adopt(data, grouping)
    return groups


def from_codes(codes: Array, grouping: Grouping) -> Groups:
    """The codes are 1-D int32, with -1 for an entry in no group. Nothing may write to them."""
    return _made_of(_of_codes(codes, math.prod(grouping.shape)), grouping)


def flattened(groups: Groups) -> tuple[list[Any], list[Any]]:
    """A `Groups` taken apart: its index as a tensor over the same memory, and its options."""
    import torch

    data, grouping = groups._data, groups._grouping
    index = data.writable_index if isinstance(data, SortedIndex) else data.index
    # To learn its structure, torch may have put anything in place of the index.
    index = torch.from_numpy(index) if isinstance(index, np.ndarray) else index
    if grouping is None:
        return [index], [data.size, data.ignored]
    return [index.reshape(grouping.label_shape)], [data.size, data.ignored, *grouping.shape]


def from_tensor(index: Any, size: int, ignored: int | None, *shape: int) -> Groups:
    """A `Groups` that torch has taken apart, put together again."""
    framework = framework_of(index)
    is_readable = framework.has_autograd and not framework.is_opaque(index)
    if shape and framework.has_autograd:
        codes = framework.borrow(index).flatten() if is_readable else index.reshape(-1)
        return _made_of(UnsortedIndex(codes, size, ignored), Grouping(tuple(index.shape), shape))
    if not is_readable:
        return _made_of(UnsortedIndex(index, size, ignored), None)
    found = sorted_again(framework.borrow(index), ignored)
    data = found if isinstance(found, SortedIndex) else _from_index(index, size, ignored)
    return _made_of(data, None)


def unwrapped(index: Any, ignored: int | None, sorted_for: Any = None) -> tuple[Any, int | None]:
    """What the backends take for an index that may be a `Groups`, and the value to ignore in it.

    Pass the values as `sorted_for` if the op reads them group by group. The sort is then kept.
    """
    if not isinstance(index, Groups):
        return index, ignored
    data = index._data
    if ignored is None or ignored == data.ignored or not 0 <= ignored < data.size:
        if isinstance(data, SortedIndex):
            return data, data.ignored
        framework = framework_of(sorted_for)
        is_unused = sorted_for is None or framework.lazy or framework.is_opaque(sorted_for)
        is_traced = not isinstance(data.index, np.ndarray)
        return data.index if is_unused or is_traced else data.sorted, data.ignored
    # The call ignores a group that the sort includes, so the sort cannot be used.
    if data.ignored is None:
        return data.index, ignored
    return data.index + (data.index == data.ignored) * (ignored - data.index), ignored

"""`Groups`: an index that is checked and sorted once."""

from typing import Any, NoReturn

import numpy as np

from .._backends.sorted_index import SortedIndex, sort_index, sorted_from_offsets
from .._errors import ArgumentError
from .._hosts import host_of
from .._hosts.untraced import untraced
from .._listening import named
from .._primitives.entries import checked_group_count
from .._rules.dtypes import Array
from .._rules.literals import LITERALS, as_index
from .._rules.shapes import check_vector, distinct

_PICKLE_VERSION = 1


def _in_memory(name: str, index: Any) -> Array:
    """A 1-D index of any kind, as a NumPy array."""
    if not (index is None or isinstance(index, LITERALS)):
        host = host_of(index)
        index = host.borrow(index.cpu() if host.off_cpu(index) else index)
    array = as_index(name, index)
    check_vector(name, array.shape)
    return array


def counted(name: str, groups: Any, size: Any) -> tuple[Any, int]:
    """The groups, and their number: `size`, else a sorted index's own, else the largest + 1."""
    if size is not None:
        return groups, checked_group_count(size)
    if isinstance(groups, SortedIndex):
        return groups, groups.size
    host = host_of(groups)
    if host.lazy:
        raise ArgumentError(
            f"pass size= when {name} is a Dask array; finding the largest group would compute it, "
            f"as in size=int({name}.max().compute()) + 1"
        )
    if host.off_cpu(groups):
        # The plan refuses what is not an index, so here that need only give some number.
        largest = max(int(groups.long().max()), 0) if groups.numel() else -1
        return groups, checked_group_count(largest + 1)
    index = _in_memory(name, groups)
    count = int(distinct(index).max(initial=0)) + 1 if index.size else 0
    return index if isinstance(groups, LITERALS) else groups, checked_group_count(count)


@named("Groups")
def _from_index(index: Any, size: Any) -> SortedIndex:
    return sort_index(*counted("index", _in_memory("index", index), size))


@named("Groups.from_offsets")
def _from_offsets(offsets: Any) -> SortedIndex:
    return sorted_from_offsets(_in_memory("offsets", offsets))


class Groups:
    """An index, checked and sorted once for reuse as `groups` or `take` across layers and epochs.

    It owns a copy of its data, cannot be changed, and pickles. `size` defaults to the largest
    group + 1. Results are the same bits with or without it.

    >>> groups = sw.Groups([2, 0, 2], size=4)
    >>> groups
    Groups(3 entries in 4 groups)
    >>> sw.aggregate([1.0, 2.0, 3.0], groups)
    array([2., 0., 4., 0.])
    """

    __module__ = "stridewise"
    __slots__ = ("_sorted",)
    _sorted: SortedIndex

    def __init__(self, index: Any, size: int | None = None) -> None:
        self._adopt(untraced(_from_index, index, size))

    def _adopt(self, data: SortedIndex) -> None:
        object.__setattr__(self, "_sorted", data)

    @classmethod
    def from_offsets(cls, offsets: Any) -> "Groups":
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
        return self._sorted.size

    @property
    def index(self) -> Array:
        """Each entry's group, read-only.

        >>> sw.Groups([2, 0, 2]).index
        array([2, 0, 2])
        """
        return self._sorted.index.view()

    @property
    def counts(self) -> Array:
        """The number of entries in each group.

        >>> sw.Groups([2, 0, 2]).counts
        array([1, 0, 2])
        """
        return np.diff(self._sorted.offsets)

    @property
    def offsets(self) -> Array:
        """Where each group starts once the entries are sorted, and then their number; read-only.

        >>> sw.Groups([2, 0, 2]).offsets
        array([0, 1, 1, 3])
        """
        return self._sorted.offsets.view()

    def __repr__(self) -> str:
        return f"Groups({len(self._sorted.index)} entries in {self.size} groups)"

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("Groups cannot be changed; make a new one")

    def __getstate__(self) -> dict[str, Any]:
        """Only built-in types, so that a pickle does not depend on NumPy's own format."""
        index = self._sorted.index.astype("<i8", copy=False).tobytes()
        return {"version": _PICKLE_VERSION, "size": self.size, "index": index}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise ArgumentError(
                f"this Groups was pickled in format {state['version']}; upgrade stridewise"
            )
        self._adopt(_from_index(np.frombuffer(state["index"], "<i8"), state["size"]))


def unwrapped(index: Any) -> Any:
    """What the backends take for an index that may be a `Groups`."""
    return index._sorted if isinstance(index, Groups) else index

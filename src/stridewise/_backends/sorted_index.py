"""An index sorted once, for reuse."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypedDict
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from .. import _native as native
from .._errors import IndexRangeError, ShapeError
from .._native import reuse
from .._native.interrupts import stoppable
from .._primitives.primitive import Bounds
from .._rules.dtypes import INT64, Array, DType
from .._rules.reducers import MOST_IN_SINGLE_PRECISION
from .._rules.shapes import Shape, check_size
from .index_values import out_of_range, readable

# How many weights are looked at to guess whether they are the last call's.
_SAMPLED_WEIGHTS = 64


class SortOptions(TypedDict, total=False):
    offsets: Array
    order: Array | None
    sorted_take: Array
    sorted_weight: Array | None


class _SortedWeights:
    """The latest weights in a sort's order. They may change in place, so contents are compared."""

    def __init__(self) -> None:
        self._sample = b""
        self._kept: tuple[Array, Array] | None = None  # a copy, and that copy in sorted order

    def get(self, weight: Array, order: Array) -> Array | None:
        """`weight[order]`, or None for weights that are new, which may never come again."""
        sample = weight[:: len(weight) // _SAMPLED_WEIGHTS + 1].tobytes()
        if sample != self._sample:
            self._sample, self._kept = sample, None
            return None
        kept = self._kept
        if kept is None or not native.module.same_bytes(kept[0], weight):
            self._kept = None
            kept = weight.copy(), np.empty_like(weight)
            native.module.gather(kept[1], kept[0], 0, order)
            self._kept = kept
        return kept[1]


@dataclass(frozen=True, eq=False, repr=False)
class SortedIndex:
    """Group g's entries, in order, are `order[offsets[g] : offsets[g + 1]]`. The entries whose
    index is the `ignored` value come last, in no group. All are int64, though `index` may be int32.
    """

    index: Array
    offsets: Array
    order: Array
    ignored: int | None = None
    _covered: "WeakKeyDictionary[SortedIndex, bool]" = field(default_factory=WeakKeyDictionary)
    _reordered: "WeakKeyDictionary[SortedIndex, Array]" = field(default_factory=WeakKeyDictionary)
    # The index as a tensor on each device that it has been used on.
    uploads: dict[Any, Any] = field(default_factory=dict)
    _weights: _SortedWeights = field(default_factory=_SortedWeights)

    size: int = field(init=False)  # the number of groups
    # A view of `index` for a tensor to share, as torch has no read-only tensors. Never write to it.
    writable_index: Array = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", len(self.offsets) - 1)
        object.__setattr__(self, "writable_index", self.index.view())
        _BY_ADDRESS[self.index.ctypes.data] = self
        for array in (self.index, self.offsets, self.order):
            array.flags.writeable = False

    @property
    def shape(self) -> Shape:
        return self.index.shape

    @property
    def dtype(self) -> DType:
        return self.index.dtype

    @cached_property
    def in_order(self) -> bool:
        """Whether the index was sorted already, so that `order` is 0, 1, 2, ..."""
        return bool((self.order[:-1] < self.order[1:]).all())

    @cached_property
    def left_out(self) -> Array:
        """The ignored entries."""
        return self.order[self.offsets[-1] :]

    @cached_property
    def large_groups(self) -> tuple[Array, Array, Array]:
        """The groups that are too large for a single-precision sum; their entries; and for each of
        those entries, its group's place among them."""
        counts = np.diff(self.offsets)
        large = np.flatnonzero(counts > MOST_IN_SINGLE_PRECISION)
        runs = [self.order[self.offsets[group] : self.offsets[group + 1]] for group in large]
        places = np.repeat(np.arange(len(large)), counts[large])
        return large, np.concatenate([self.order[:0], *runs]), places

    @cached_property
    def narrowed(self) -> Array:
        """A narrow copy of the index, for comparisons. No entry may be ignored, and the number of
        groups must fit int32."""
        return self.index.astype(np.uint16 if self.size <= 2**16 else np.int32)

    def leaves_out_all_that(self, take: "SortedIndex") -> bool:
        """Whether every entry that `take` ignores is ignored here too."""
        if take not in self._covered:
            self._covered[take] = bool((self.index[take.left_out] == self.ignored).all())
        return self._covered[take]

    def reorder_weight(self, weight: Array) -> Array | None:
        """`weight[order]` for a contiguous 1-D weight, from the second call in a row with it."""
        return None if self.in_order else self._weights.get(weight, self.order)

    def reorder(self, take: "SortedIndex") -> Array:
        """`take.index[order]`. Neither can change, so it is kept for as long as both live."""
        if (reordered := self._reordered.get(take)) is None:
            narrow = take.index.astype(np.int32 if take.size < 2**31 else np.int64, copy=False)
            reordered = np.empty_like(narrow)
            native.module.gather(reordered, narrow, 0, self.order)
            self._reordered[take] = reordered
        return reordered

    def kernel_options(self, take: Any, weight: Array | None) -> SortOptions:
        """What the native reduction takes of this sort: the offsets and the order, and the take
        and the weight in that order if the take is sorted too."""
        options: SortOptions = {
            "offsets": self.offsets,
            "order": None if self.in_order else self.order,
        }
        if isinstance(take, SortedIndex):
            options["sorted_take"] = self.reorder(take)
            # With the weight sorted too, the kernel need not read the order at all.
            if weight is not None and weight.size == len(self.index) and weight.flags.c_contiguous:
                options["sorted_weight"] = self.reorder_weight(weight.reshape(-1))
        return options

    def __reduce__(self) -> tuple[Any, ...]:
        return SortedIndex, (self.index, self.offsets, self.order, self.ignored)


@dataclass(frozen=True, eq=False)
class UnsortedIndex:
    """An index that is sorted only if an op needs that."""

    index: Any  # codes that are in range, or a tensor while torch traces or transforms them
    size: int
    ignored: int | None

    @cached_property
    def sorted(self) -> SortedIndex:
        offsets, order = sorted_order(self.index, self.size, self.ignored)
        return SortedIndex(self.index.view(), offsets, order, self.ignored)


_BY_ADDRESS: "WeakValueDictionary[int, SortedIndex]" = WeakValueDictionary()


def sorted_again(index: Array | None, ignored: int | None) -> Array | SortedIndex | None:
    """The sort that an index belongs to, or else the index. A graph can carry only the index."""
    found = None if index is None else _BY_ADDRESS.get(index.ctypes.data)
    if index is None or found is None or found.ignored != ignored:
        return index
    own = found.index
    same = (index.shape, index.strides, index.dtype) == (own.shape, own.strides, own.dtype)
    return found if same else index


def unsorted(index: Any) -> Any:
    """The plain index, whether or not it comes sorted."""
    return index.index if isinstance(index, SortedIndex) else index


def sorted_order(index: Array, count: int, ignored: int | None) -> tuple[Array, Array]:
    """The offsets and the order. A bad index raises a bare IndexError."""
    offsets, order = np.empty(count + 1, INT64), reuse.empty(index.shape, INT64)
    stoppable(partial(native.module.sort_index, index, offsets, order, ignored=ignored))
    return offsets, order


def sort_index(given: Array, count: int, ignored: int | None = None) -> SortedIndex:
    owned = readable(given).astype(np.int64)
    try:
        offsets, order = sorted_order(owned, count, ignored)
    except IndexError:
        raise out_of_range([(Bounds("index", 0, count, ignored=ignored), given)]) from None
    return SortedIndex(owned, offsets, order, ignored)


def sorted_from_offsets(offsets: Array) -> SortedIndex:
    given = offsets.copy()
    if not len(given):
        raise ShapeError("offsets is empty, but must at least hold the first offset, 0")
    if given[0] != 0:
        raise IndexRangeError(f"offsets must start at 0, but offsets[0] = {given[0]}")
    if (falls := given[1:] < given[:-1]).any():
        at = int(falls.argmax()) + 1
        raise IndexRangeError(
            f"offsets must not decrease, but offsets[{at}] = {given[at]} comes after "
            f"{given[at - 1]}"
        )
    check_size((int(given[-1]),), 8)
    owned = given.astype(np.int64, copy=False)
    index = np.repeat(np.arange(len(owned) - 1, dtype=np.int64), np.diff(owned))
    return SortedIndex(index, owned, np.arange(len(index), dtype=np.int64))

"""The sorts of the indices that keep coming back.

An index is known by its contents alone. A model may rebuild it on every call, and a write through
NumPy leaves no mark on a tensor. The cache holds copies, never a user's tensor.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .. import _native as native
from .._backends.sorted_index import SortedIndex, sort_index
from .._errors import IndexRangeError
from .._frameworks.torch.tensors import FRAMEWORK
from .._native import reuse
from .._rules.dtypes import Array

MOST_INDICES = 64
# A shorter index is as quick to use as it is.
LEAST_SORTED = 1 << 15
# The batches of a data loader never come again. So an index is sorted only when a later call uses
# it too, or when one call has used it this many times.
MOST_UNSORTED_USES = 8
# The index, its narrow copy and its order; a partner index in that order; weights in both orders.
_BYTES_PER_ENTRY = 8 + 4 + 8 + 4 + 2 * 4
_SAMPLED = 64


@dataclass
class _Seen:
    first_call: int
    uses: int = 0
    sort: SortedIndex | None = None


# By a sample of the contents, with the latest last.
_seen: OrderedDict[Hashable, _Seen] = OrderedDict()
_lock = threading.Lock()
_calls = 0


def _forget_all() -> None:
    global _seen, _lock
    _seen, _lock = OrderedDict(), threading.Lock()  # after a fork, the old lock may be held


reuse.on_empty_cache.append(_forget_all)


def count_call() -> None:
    global _calls
    _calls += 1


def checked(index: Array, size: int) -> Array | SortedIndex:
    """As `sort_or_index`, but it raises if a value is out of range."""
    found = sort_or_index(index, size)
    try:
        if found is index:
            with FRAMEWORK.threads():
                native.module.check_index(index, size)
    except IndexError:
        raise IndexRangeError("an index is out of range") from None
    return found


def snapshot(index: Array, size: int) -> Array | SortedIndex:
    """As `checked`, but the result shares no memory with the index."""
    found = checked(index, size)
    return index.astype(np.int32 if size < 2**31 else np.int64) if found is index else found


def sort_or_index(index: Array, size: int) -> Array | SortedIndex:
    """The sort of a 1-D index into `size` rows, or the index itself if that would not pay."""
    # A call needs the sorts of two indices.
    if len(index) < LEAST_SORTED or size >= 2**31 or _bytes(len(index), size) > reuse.LIMIT // 2:
        return index
    key = size, len(index), index[:: len(index) // _SAMPLED + 1].astype(np.int64).tobytes()
    with _lock:
        seen = _seen.setdefault(key, _Seen(_calls))
        _seen.move_to_end(key)
        if not seen.uses:
            _trim()
    seen.uses += 1
    with FRAMEWORK.threads():
        if (sort := seen.sort) is not None:
            if native.module.same_index(sort.narrowed, index):
                return sort
            seen.first_call, seen.uses, seen.sort = _calls, 1, None
        if seen.first_call == _calls and seen.uses <= MOST_UNSORTED_USES:
            return index
        sort = seen.sort = sort_index(index, size)
    with _lock:
        _trim()
    return sort


def _bytes(entries: int, size: int) -> int:
    return entries * _BYTES_PER_ENTRY + size * 8


def _trim() -> None:
    def bytes_of(seen: _Seen) -> int:
        return 0 if (sort := seen.sort) is None else _bytes(len(sort.index), sort.size)

    total = sum(map(bytes_of, _seen.values()))
    while _seen and (len(_seen) > MOST_INDICES or total > reuse.LIMIT):
        total -= bytes_of(_seen.popitem(last=False)[1])

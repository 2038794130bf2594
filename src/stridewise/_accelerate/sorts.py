"""The sorts of the indices that keep coming back.

An index is known by its contents alone. A model may rebuild it on every call, and a write through
NumPy leaves no mark on a tensor. The cache holds copies, never a user's tensor.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import TypeAlias

import numpy as np
from torch import Tensor

from .. import _native as native
from .._backends.sorted_index import SortedIndex, sort_index
from .._hosts.torch import private
from .._hosts.torch.tensors import HOST
from .._native import reuse
from .._rules.dtypes import Array

MOST_INDICES = 64
# A shorter index is as quick to use as it is.
LEAST_SORTED = 1 << 15
# The index, its narrow copy and its order; a partner index in that order; weights in both orders.
_BYTES_AN_ENTRY = 8 + 4 + 8 + 4 + 2 * 4
_SAMPLED = 64

# By a sample of the contents, with the latest last. None marks an index that has come only once,
# which is not worth sorting: the batches of a data loader never come again.
_sorts: OrderedDict[Hashable, SortedIndex | None] = OrderedDict()
_lock = threading.Lock()

# The answers so far in a stretch of one graph's run during which no index can change, so that each
# is compared only once. It holds the index too, or another could come to lie at its address.
Recent: TypeAlias = dict[Hashable, tuple[Tensor, SortedIndex | None]]


def _forget_all() -> None:
    global _sorts, _lock
    _sorts, _lock = OrderedDict(), threading.Lock()  # after a fork, the old lock may be held


reuse.on_empty_cache.append(_forget_all)


def sort_of(index: Tensor, size: int, recent: Recent) -> SortedIndex | None:
    """For a 1-D index into `size` rows, from its second call on. That raises if one is bad."""
    count = index.shape[0]
    if (
        count < LEAST_SORTED or size >= 2**31 or _bytes(count, size) > reuse.LIMIT // 2
    ):  # a call needs two
        return None
    # `checkpoint` runs a layer twice, and both runs must save the same tensors.
    if private.has_saved_tensor_hooks():
        return None
    place = index.data_ptr(), index.stride(), index.dtype, count, size
    if place not in recent:
        recent[place] = index, _by_contents(HOST.borrow(index), size)
    return recent[place][1]


def _by_contents(values: Array, size: int) -> SortedIndex | None:
    key = size, len(values), values[:: len(values) // _SAMPLED + 1].astype(np.int64).tobytes()
    sorts = _sorts
    with _lock:
        seen, kept = key in sorts, sorts.pop(key, None)
        sorts[key] = kept
        _trim(sorts)
    if not seen:
        return None
    with HOST.threads():
        if kept is not None and native.module.same_index(kept.narrowed, values):
            return kept
        made = sort_index(values, size) if kept is None else None
    with _lock:
        sorts[key] = made
        _trim(sorts)
    return made


def _bytes(entries: int, size: int) -> int:
    return entries * _BYTES_AN_ENTRY + size * 8


def _trim(sorts: OrderedDict[Hashable, SortedIndex | None]) -> None:
    total = sum(_bytes(len(x.index), x.size) for x in sorts.values() if x is not None)
    while len(sorts) > MOST_INDICES or total > reuse.LIMIT:
        if (oldest := sorts.popitem(last=False)[1]) is not None:
            total -= _bytes(len(oldest.index), oldest.size)

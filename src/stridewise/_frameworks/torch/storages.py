"""Reusing the memory of large results.

A result must be able to grow, which a storage over our own memory could not, and torch refuses a
subclass of its storage in places. So torch allocates as usual, and its storage class is given a
finalizer, which moves the memory of our results to a list and leaves all others alone. Torch keeps
a storage's Python object alive for as long as anything at all uses the storage, so memory that can
still be reached is never on the list.

A storage cannot be shortened without a copy, so memory serves only a result of the same size.
"""

import sys
from typing import Any

from torch import Tensor, UntypedStorage

from ... import _native as native
from ..._native import reuse
from . import private

# Oldest first. A finalizer can run in the middle of any line, so a lock could deadlock: a storage
# belongs to whoever takes it off the list, which is one step.
_idle: list[Any] = []
# The ids of the storages of our results.
_ours: set[int] = set()

# When batch sizes drift, their idle memory is never reused, and keeping it would leave torch's
# allocator only fresh pages. So it is freed after a few results of nearly its size fail to use it.
_NEAR, _MOST_NEAR_MISSES = 1.5, 3


class _Probe:
    """Finds how many references a finalizer sees to an object that has no others."""

    references_at_death = 0

    def __del__(self) -> None:
        _Probe.references_at_death = sys.getrefcount(self)


_Probe()


def _finalize(
    storage: UntypedStorage, ours: set[int] = _ours, exiting: Any = sys.is_finalizing
) -> None:
    """The default arguments keep what this needs alive, since globals vanish late in the exit."""
    if id(storage) not in ours or exiting():
        return
    ours.discard(id(storage))
    # The cycle collector also finalizes what others still refer to, and might yet bring back.
    if sys.getrefcount(storage) > _Probe.references_at_death:
        return
    # Memory that was shared, or lent to NumPy for good, belongs to a storage that cannot grow.
    movable = storage.resizable() and not storage.is_shared() and private.is_unused(storage)
    if movable and reuse.keeps(storage.nbytes()):
        _keep(storage)


def _keep(dying: UntypedStorage) -> None:
    storage: Any = UntypedStorage(0, device="cpu")
    storage.near_misses = 0
    private.swap_memory(storage, dying)
    while not native.module.reserve(storage.data_ptr(), storage.nbytes()):
        if not _give_back_oldest():
            return
    _idle.append(storage)


def _give_back_oldest() -> bool:
    try:
        storage = _idle.pop(0)
    except IndexError:
        return False
    native.module.unreserve(storage.data_ptr(), storage.nbytes())
    return True


def _give_back_all() -> None:
    while _give_back_oldest():
        pass


def take_part_in_reuse(fresh: Tensor) -> None:
    """Give a tensor that has not been written yet idle memory, if there is any of its size, and
    see that its memory is kept once it is freed."""
    storages: Any = UntypedStorage
    if not hasattr(storages, "__del__"):
        private.never_compile(_finalize.__code__)
        storages.__del__ = _finalize
    if storages.__del__ is not _finalize:  # someone else has put one there
        return
    own = fresh.untyped_storage()
    _ours.add(id(own))
    for storage in _idle[::-1]:
        if storage.nbytes() == own.nbytes() and _claimed(storage):
            private.swap_memory(own, storage)
            return
    for storage in _idle[:]:
        if 1 / _NEAR < storage.nbytes() / own.nbytes() < _NEAR:
            storage.near_misses += 1
            if storage.near_misses > _MOST_NEAR_MISSES:
                _claimed(storage)


def _claimed(storage: UntypedStorage) -> bool:
    try:
        _idle.remove(storage)
    except ValueError:  # another thread has taken it
        return False
    native.module.unreserve(storage.data_ptr(), storage.nbytes())
    return True


reuse.on_empty_cache.append(_give_back_all)

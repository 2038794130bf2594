"""The memory that is kept for reuse: how much, who gets it, and giving it back."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from .. import _native as native
from .._errors import ArgumentError
from .._rules.dtypes import Array, DType
from .._rules.shapes import Shape
from .._system import after_fork, usable_memory

T = TypeVar("T")

MOST_KEPT = 1 << 30
PART_OF_MEMORY = 16
SMALLEST_KEPT = native.module.smallest_kept_block

# Each gives back the idle memory of a framework that keeps its own.
on_empty_cache: list[Callable[[], None]] = []


def empty_cache() -> None:
    """Give the memory that is kept for reuse back to the system. Arrays in use are untouched.

    Large results and scratch space are kept once they are freed, since fresh memory is slow to
    write. The environment variable `STRIDEWISE_CACHE_MB` sets the limit, and 0 turns this off.

    >>> sw.empty_cache()
    """
    for give_back in on_empty_cache:
        give_back()
    native.module.give_back_idle_blocks()


def keeps(nbytes: int) -> bool:
    """Whether a result of this size, made now, should be kept once it is freed."""
    # A Dask worker spills and pauses by the memory that it sees in use.
    task = getattr(sys.modules.get("distributed.utils"), "thread_state", None)
    return native.module.keeps(min(nbytes, sys.maxsize)) and not hasattr(task, "execution_state")


@contextmanager
def keeping_nothing() -> Iterator[None]:
    """This thread's calls then neither use kept memory nor add to it."""
    before = native.module.set_keeping_off(True)
    try:
        yield
    finally:
        native.module.set_keeping_off(before)


def retrying(allocate: Callable[[], T]) -> T:
    """Call `allocate`. If memory runs out, free all idle memory and try once more."""
    try:
        return allocate()
    except MemoryError:
        empty_cache()
        return allocate()


def empty(shape: Shape, dtype: DType) -> Array:
    """`np.empty`, over kept memory if the array is large."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < SMALLEST_KEPT or not keeps(nbytes):
        return np.empty(shape, dtype)
    usual = native.module.swap_handler(native.module.block_handler)
    try:
        return retrying(lambda: np.empty(shape, dtype))
    finally:
        native.module.swap_handler(usual)


def _default_limit() -> int:
    if setting := os.environ.get("STRIDEWISE_CACHE_MB", "").strip():
        if not setting.isdecimal():
            raise ArgumentError(f"STRIDEWISE_CACHE_MB must be a whole number, not {setting!r}")
        return min(int(setting) << 20, sys.maxsize)
    return min(MOST_KEPT, usable_memory() // PART_OF_MEMORY)


LIMIT = _default_limit()
native.module.set_keep_limit(LIMIT)
# A child's idle pages are its parent's too, and writing to them would copy each.
after_fork(empty_cache)

"""How many threads the kernels use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .. import _native as native
from .._errors import ArgumentError
from .._listening import named
from .._rules.options import as_integer
from .._system import cpu_limits

MAX_THREADS = 1024


@named("set_num_threads")
def set_num_threads(n: int) -> None:
    """Use up to `n` threads, from 1 to 1024, in every later call. Results do not depend on it.

    >>> before = sw.get_num_threads()
    >>> sw.set_num_threads(1)
    >>> sw.get_num_threads()
    1
    >>> sw.set_num_threads(before)
    """
    count = as_integer("n", n)
    if not 1 <= count <= MAX_THREADS:
        raise ArgumentError(f"n must be from 1 to {MAX_THREADS}, not {count}")
    native.module.set_threads(count)


def get_num_threads() -> int:
    """The most threads that one call uses.

    It starts as `STRIDEWISE_NUM_THREADS`, else `OMP_NUM_THREADS`, else the CPUs that the process
    may use, within any cgroup's quota. Importing Paddle first sets `OMP_NUM_THREADS=1` if it is
    unset. `threadpoolctl.threadpool_limits` sets it too.

    >>> sw.get_num_threads() >= 1
    True
    """
    return native.module.get_threads()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep this thread's calls on this thread, for a scheduler that already fills every core."""
    before = native.module.set_single_threaded(True)
    try:
        yield
    finally:
        native.module.set_single_threaded(before)


def _default_count() -> int:
    if setting := os.environ.get("STRIDEWISE_NUM_THREADS", "").strip():
        if not setting.isdecimal() or not int(setting):
            raise ArgumentError(
                f"STRIDEWISE_NUM_THREADS must be a whole number above 0, not {setting!r}"
            )
        return int(setting)
    # OpenMP allows a list, with a count for each level of nesting. It reports a bad value itself.
    first = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if first.isdecimal() and int(first) > 0:
        return int(first)
    cpus = native.module.usable_cpus() or os.cpu_count() or 1
    return min([cpus, *cpu_limits()])


set_num_threads(min(_default_count(), MAX_THREADS))

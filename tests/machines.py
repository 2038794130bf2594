"""Runs the kernels as another machine would: other thread counts, other caches, no AVX2."""

from contextlib import contextmanager

import stridewise as sw
from stridewise import _native as native

BUILDS = {
    module.__name__.rpartition("._")[2]: module for module in (native.baseline, native.module)
}
THREADS = [1, 2, 7]


@contextmanager
def machine(build, threads, grain=512 << 10, cache=256 << 10, sharing=64):
    """With a tiny grain and cache, small arrays take the threaded and cache-blocked paths.

    The shared cache is `sharing` times as large as a core's own.
    """
    usual, native.module = native.module, BUILDS[build]
    count, sizes = sw.get_num_threads(), native.module.swap_sizes(grain, cache, sharing * cache)
    sw.set_num_threads(threads)
    try:
        yield
    finally:
        sw.set_num_threads(count)
        native.module.swap_sizes(*sizes)
        native.module = usual


@contextmanager
def tally():
    """Gives a dict that afterwards counts each event of csrc/tally.h that happened, by name."""
    module, seen = native.module, {}
    module.swap_tally(True)
    try:
        yield seen
    finally:
        counts = module.swap_tally(False)
        seen.update({name: counts[code] for name, code in module.events.items() if counts[code]})


def small_machines(rng):
    """One machine for each build and thread count, each with its own tiny cache."""
    for build in BUILDS:
        for threads in THREADS:
            grain, cache = int(4 ** rng.integers(1, 6)), int(2 ** rng.integers(4, 14))
            yield machine(build, threads, grain, cache, sharing=int(4 ** rng.integers(4)))


def take_the_device_route(monkeypatch):
    """Torch tensors on the CPU are then served as those on a GPU are."""
    from stridewise._frameworks.torch.tensors import FRAMEWORK

    monkeypatch.setattr(FRAMEWORK, "borrow_own", lambda operands: None)
    monkeypatch.setattr(FRAMEWORK, "off_cpu", lambda array: True)

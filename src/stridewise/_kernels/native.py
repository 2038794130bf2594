"""Loads the compiled kernels: the AVX2 build where the processor has it, else the baseline."""

from importlib import import_module
from typing import Any

from .checks import Array

baseline: Any = import_module("._baseline", __package__)
# Looked up as `native.module.<kernel>` on each call, so that tests can run both builds.
module: Any = import_module("._avx2", __package__) if baseline.has_avx2() else baseline


def advise_huge_pages(fresh: Array) -> None:
    """Ask for huge pages under a large array that has not been written yet."""
    module.advise_huge_pages(fresh)

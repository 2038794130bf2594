"""The compiled kernels: the AVX2 build where the processor has it, else the baseline."""

import os
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from . import _baseline

baseline = _baseline
# Kernels are looked up as `native.module.<kernel>` on each call, so that tests can run both builds.
module = _baseline
if not TYPE_CHECKING and baseline.has_avx2():
    with suppress(ModuleNotFoundError):  # a build need not include it
        module = import_module("._avx2", __package__)

# Importing threadpoolctl sets this, which silences OpenMP's own check for a second copy of itself.
_DUPLICATES_OK = "KMP_DUPLICATE_LIB_OK"
_was_set = _DUPLICATES_OK in os.environ
with suppress(ImportError):  # threadpoolctl is optional, and has taken plug-ins since 3.2
    import_module(".threadpoolctl_plugin", __package__)
if not _was_set:
    os.environ.pop(_DUPLICATES_OK, None)

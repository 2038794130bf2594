"""The compiled kernels: the AVX2 build where the processor has it, else the baseline."""

from importlib import import_module
from typing import Any

baseline: Any = import_module("._baseline", __package__)
# Kernels are looked up as `native.module.<kernel>` on each call, so that tests can run both builds.
module: Any = import_module("._avx2", __package__) if baseline.has_avx2() else baseline

"""Each peer's best spellings of each job.

A peer's module has `spellings(job)`, which converts the data to the peer's own arrays and yields
named calls, and `to_numpy(result)`. Only the calls are timed.
"""

import os
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TypeAlias

from ..jobs import Call

Spellings: TypeAlias = Iterator[tuple[str, Call]]
NAMES = ("numpy", "scipy", "torch", "paddle", "jax", "onnxruntime")
# Shown beside the score and not in it: it runs prepared graphs, into memory that it keeps.
UNSCORED = "onnxruntime"


def _is_installed(name: str) -> bool:
    needed = (name, "onnx") if name == "onnxruntime" else (name,)  # onnx writes the graphs
    return all(map(find_spec, needed))


def installed(names: tuple[str, ...]) -> dict[str, ModuleType]:
    """The peers that are there. Each takes its thread count from ours, so set that first."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # a benchmark should report to nobody
    return {name: import_module(f".{name}_peer", __name__) for name in names if _is_installed(name)}

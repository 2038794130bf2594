"""Each peer's best spellings of each job.

A peer's module has `spellings(job)`, which converts the data to the peer's own arrays and yields
named calls, and `to_numpy(result)`. Only the calls are timed.
"""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TypeAlias

from ..jobs import Call

Spellings: TypeAlias = Iterator[tuple[str, Call]]
NAMES = ("numpy", "scipy", "torch", "paddle", "jax")


def installed(names: tuple[str, ...]) -> dict[str, ModuleType]:
    """The peers that are there. Each takes its thread count from ours, so set that first."""
    return {name: import_module(f".{name}_peer", __name__) for name in names if find_spec(name)}

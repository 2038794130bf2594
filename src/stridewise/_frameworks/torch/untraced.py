"""Keeps `torch.compile` out of our code, where it would turn the NumPy views into tensors.

The compiler meets a function in two ways: it follows a call into it while tracing the caller, or
it is handed the function's frame as that starts. In the first case an entry point offers it the
whole call as one node, or breaks the graph. In the second, it passes over that and all below.
"""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

R = TypeVar("R")

# Loading the compiler takes seconds, and until it is loaded nothing can be tracing.
COMPILER = "torch._dynamo"

ENTRY_POINTS: set[CodeType] = set()
_shield: Any = None


def is_being_traced() -> bool:
    """Whether the compiler is reading this very call, given that it is loaded."""
    return sys.modules["torch"].compiler.is_dynamo_compiling()


def may_be_traced() -> bool:
    """Whether an entry point must go through `untraced`, given that the compiler is loaded."""
    return is_being_traced() or _shield is None


def _call(function: Callable[..., R], *args: Any) -> R:
    return function(*args)


def untraced(function: Callable[..., R], *args: Any) -> R:
    """Make a call that a compiled model runs as it is, between two of its graphs."""
    if COMPILER not in sys.modules or not may_be_traced():
        return function(*args)
    if _shield is None:
        shield_entry_points()
    result: R = _shield(function, *args)
    return result


def shield_entry_points() -> None:
    global _shield
    from .private import never_compile

    shield = sys.modules["torch"].compiler.disable(_call)
    shield(never_compile, *ENTRY_POINTS, untraced.__code__)
    _shield = shield

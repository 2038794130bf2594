"""Keeps `torch.compile` out of our code, where it would turn the NumPy views into tensors.

The compiler meets a function in two ways. It may follow a call while tracing the caller: then our
public functions offer the whole call as one node, or break the graph. Or it may be handed the
function's frame as that starts to run: it is told to skip our frames and all that they call.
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
    """Whether the compiler is tracing this call. The compiler must be loaded."""
    return sys.modules["torch"].compiler.is_dynamo_compiling()


def may_be_traced() -> bool:
    """Whether a public function must go through `untraced`. The compiler must be loaded."""
    return is_being_traced() or _shield is None


def _call(function: Callable[..., R], *args: Any) -> R:
    return function(*args)


def untraced(function: Callable[..., R], *args: Any) -> R:
    """Call `function` with the compiler off. A compiled model runs it between two graphs."""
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

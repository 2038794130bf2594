"""Keeps `torch.compile` out of our code, where it would turn the NumPy views into tensors.

The compiler meets a function in two ways: it follows a call into it while tracing the caller, or
it is handed the function's frame as that starts. A *door* breaks the graph in the first case, and
in the second has the compiler pass over its frame and all below.
"""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

R = TypeVar("R")

# Loading the compiler takes seconds, and until it is loaded nothing can be tracing.
COMPILER = "torch._dynamo"

DOORS: set[CodeType] = set()
_shield: Any = None
_is_tracing: Callable[[], bool] | None = None


def may_be_traced() -> bool:
    """Whether a door must go through `untraced`, given that the compiler is loaded."""
    return _is_tracing is None or _is_tracing()


def _call(function: Callable[..., R], *args: Any) -> R:
    return function(*args)


def untraced(function: Callable[..., R], *args: Any) -> R:
    """Make a call that a compiled model runs as it is, between two of its graphs."""
    if COMPILER not in sys.modules or not may_be_traced():
        return function(*args)
    if _shield is None:
        _close_doors()
    result: R = _shield(function, *args)
    return result


def _close_doors() -> None:
    global _shield, _is_tracing
    from .torch.private import never_compile

    compiler = sys.modules["torch"].compiler
    shield = compiler.disable(_call)
    shield(never_compile, *DOORS, untraced.__code__)
    _shield, _is_tracing = shield, compiler.is_dynamo_compiling

"""Keeps `torch.compile` out of our code, where it would turn the NumPy views into tensors."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

R = TypeVar("R")

# Loading the compiler takes seconds, and until it is loaded nothing can be tracing.
COMPILER = "torch._dynamo"

_shield: Any = None
_is_compiling: Any = None
_frame_callback: Any = None


def compiler_is_active() -> bool:
    """Given that it is loaded: whether it is tracing this frame, or would trace the next."""
    if _shield is None:
        return True
    return _is_compiling() or _frame_callback() is not None


def _call(function: Callable[..., R], args: tuple[Any, ...]) -> R:
    return function(*args)


def untraced(function: Callable[..., R], args: tuple[Any, ...]) -> R:
    """Make a call that a compiled model runs as it is, between two of its graphs.

    The arguments stay packed, or the compiler would compile this function anew for each kind.
    """
    global _shield, _is_compiling, _frame_callback
    if COMPILER not in sys.modules or not compiler_is_active():
        return function(*args)
    if _shield is None:
        from .torch.private import frame_callback

        compiler = sys.modules["torch"].compiler
        _is_compiling, _frame_callback = compiler.is_dynamo_compiling, frame_callback
        _shield = compiler.disable(_call)
    result: R = _shield(function, args)
    return result

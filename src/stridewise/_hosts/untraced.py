"""Keeps `torch.compile` out of our code, where it would turn the NumPy views into tensors."""

import sys
from collections.abc import Callable
from typing import Any

_shield: Callable[..., Any] | None = None


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def untraced(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call that a compiled model runs as it is, between two of its graphs."""
    global _shield
    if _shield is None:
        # Loading the compiler takes seconds, and until it is loaded nothing can be tracing.
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        _shield = sys.modules["torch"].compiler.disable(_call)
    return _shield(function, args, kwargs)

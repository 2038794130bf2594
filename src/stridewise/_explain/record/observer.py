"""How each library's calls reach the recorder."""

from collections.abc import Callable
from types import FrameType
from typing import Any

from ..steps.signatures import Library

# Stands in for a call that a frame makes: it must run the function and return the result.
Observer = Callable[
    [Library, str, Callable[..., Any], tuple[Any, ...], dict[str, Any], FrameType], Any
]

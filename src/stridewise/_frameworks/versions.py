"""The oldest releases of the frameworks that work."""

import re
import sys

from .._errors import UnsupportedError

OLDEST = {"torch": "2.5", "paddle": "3.1.1"}
OLDEST_TORCH_FOR_ACCELERATE = "2.9"

# What a Paddle that was built from source calls itself.
_UNRELEASED = "0.0.0"


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def require(framework: str, oldest: str) -> None:
    """The framework must have been imported."""
    version = str(sys.modules[framework].__version__)
    if version != _UNRELEASED and _numbers(version) < _numbers(oldest):
        raise UnsupportedError(f"needs {framework} {oldest} or later, but this is {version}")

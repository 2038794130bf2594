"""Under one of torch's tracers a size may be a symbol, which stands for many numbers.

`len`, `range` and `int` would tie it to one of them, and a size that depends on data cannot be
compared at all. So a plan or a gradient asks `surely` wherever an answer only spares it work.
"""

from typing import Any


def is_symbol(value: Any) -> bool:
    return type(value).__name__ == "SymInt"


def surely(condition: Any) -> bool:
    """Whether the condition is known to hold. A comparison of symbols counts as False."""
    return condition is True

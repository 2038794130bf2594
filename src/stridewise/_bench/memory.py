"""Peak resident memory."""

from collections.abc import Callable

from .._native.reuse import empty_cache
from .._system import peak_resident, reset_peak_resident


def reset_peak() -> int | None:
    """Give back what earlier calls kept, and start measuring anew. Returns the bytes in use, or
    None if the system cannot say."""
    empty_cache()
    return reset_peak_resident()


def peak_growth(call: Callable[[], object]) -> int | None:
    """The bytes that a call adds at its peak."""
    if (before := reset_peak()) is None:
        return None
    call()
    return peak_resident() - before

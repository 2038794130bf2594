"""Peak resident memory, as Linux counts it."""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path

from .._native.reuse import empty_cache

_RESET_PEAK = Path("/proc/self/clear_refs")


def _status(field: str) -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024


def reset_peak() -> int | None:
    """Give back what earlier calls kept, and start measuring anew. Returns the bytes in use, or
    None if the system cannot say."""
    empty_cache()
    try:
        ctypes.CDLL(None).malloc_trim(0)
        _RESET_PEAK.write_text("5", encoding="utf-8")
    except (AttributeError, OSError):
        return None
    return _status("VmRSS")


def peak_resident() -> int:
    return _status("VmHWM")


def peak_growth(call: Callable[[], object]) -> int | None:
    """The bytes that a call adds at its peak."""
    if (before := reset_peak()) is None:
        return None
    call()
    return peak_resident() - before

"""Arguments that are one number, however they come."""

from typing import Any

from .._errors import UnsupportedError
from .._hosts import host_of
from .._rules.literals import is_scalar
from .._rules.options import refuse_lazy


def number(name: str, value: Any) -> Any:
    """A 0-D array of any kind as a scalar."""
    refuse_lazy(name, value)
    if is_scalar(value) or getattr(value, "ndim", None) != 0:
        return value
    host = host_of(value)
    if host.tracked((value,)):
        raise UnsupportedError("a scalar argument has no gradient; make it part of the source")
    return value.item() if host.framework else host.borrow(value)[()]

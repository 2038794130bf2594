"""Arguments that are one number, however they come."""

from typing import Any

from .._errors import UnsupportedError
from .._frameworks import NUMPY, framework_of
from .._rules.literals import as_array, is_scalar
from .._rules.options import refuse_lazy
from .._rules.rich_arrays import has_masked_elements, is_masked_array


def number(name: str, value: Any) -> Any:
    """A 0-D array of any kind as a scalar."""
    refuse_lazy(name, value)
    if is_scalar(value) or getattr(value, "ndim", None) != 0:
        return value
    framework = framework_of(value)
    if framework.tracked((value,)):
        raise UnsupportedError("a scalar argument has no gradient; make it part of the source")
    if framework is not NUMPY:
        return value.item() if framework.has_autograd else framework.borrow(value)[()]
    if is_masked_array(value) and not has_masked_elements(value):
        value = value.data
    return as_array(name, value)[()]

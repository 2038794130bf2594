"""Arrays that carry more than numbers: a mask, a unit or a time zone.

NumPy drops these silently, so they are refused, with the way out. Each is known by its attributes,
since its library is never imported here.
"""

import sys
from collections import deque
from collections.abc import Iterator
from inspect import isroutine
from typing import Any

import numpy as np

from .._errors import DTypeError, ShapeError, UnsupportedError
from . import dataframes
from .dtypes import Array
from .shapes import MAX_DIMS

_PLAIN_LEAVES = frozenset([bool, int, float, complex, str, bytes, np.ndarray, range])
_PLAIN_TYPES = _PLAIN_LEAVES | {list, tuple}
_NESTING = (list, tuple, deque)


def is_masked_array(value: Any) -> bool:
    """Avoids importing `numpy.ma`, which NumPy loads only on first use."""
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def lost_mask(name: str, filled: str = ".filled({})") -> DTypeError:
    return DTypeError(
        f"{name} is masked, and its mask would be lost. To skip the masked elements, use "
        f"aggregate(src, ..., skipna=True). To give them a value, pass {filled.format('value')} "
        f"with one that suits the op, such as 0 for a sum; for an index, {filled.format(-1)} with "
        "ignore_index=-1"
    )


def _own(value: Any, attribute: str) -> Any:
    """An attribute, unless `__getattr__` would make it up from a field, a column or a label."""
    declared = hasattr(type(value), attribute) or attribute in getattr(value, "__dict__", ())
    return getattr(value, attribute, None) if declared else None


def _unit_of(value: Any) -> Any:
    if hasattr(type(value), "to_pydatetime") or hasattr(type(value), "to_pytimedelta"):
        return None  # For pandas' times, "unit" is the resolution, which NumPy's dtype keeps.
    units = [_own(value, "unit"), _own(value, "units")]
    return next((unit for unit in units if unit is not None and not isroutine(unit)), None)


def has_masked_elements(value: Any) -> bool:
    mask = _own(value, "mask")
    if not isinstance(mask, np.ndarray | np.generic):
        return False
    return any(mask.tobytes()) if mask.dtype.names else bool(mask.any())


def refuse_rich(name: str, value: Any) -> None:
    """Refuse one array or scalar if NumPy would read it as something that it is not."""
    kind = type(value)
    if kind in _PLAIN_TYPES or isinstance(value, np.generic):
        return
    if has_masked_elements(value):
        raise lost_mask(name)
    if (unit := _unit_of(value)) is not None:
        raise UnsupportedError(
            f"{name} is a {kind.__name__} whose unit ({unit}) would be lost. Convert the arguments "
            "to matching units, and pass their plain numbers (.value or .magnitude)"
        )
    if isinstance(value, np.ndarray) and kind.__array_ufunc__ is not np.ndarray.__array_ufunc__:
        raise UnsupportedError(
            f"{name} is a {kind.__name__}, whose own arithmetic (__array_ufunc__) would be "
            "bypassed. If its plain numbers are what you mean, with any units matching, pass "
            "np.asarray() of it"
        )
    if (zone := _own(value, "tzinfo")) is not None:
        raise DTypeError(
            f"{name} has a time zone ({zone}), which datetime64 cannot keep. Convert it to UTC "
            "with no zone first: in pandas, by .tz_convert(None)"
        )
    if hasattr(kind, "nnz") and hasattr(kind, "todense"):
        raise _sparse(name, kind)
    if kind.__module__.startswith("xarray.") and hasattr(kind, "data"):
        refuse_rich(f"the .data of {name}", value.data)


def _sparse(name: str, kind: type) -> UnsupportedError:
    advice = "Pass its .todense()"
    if hasattr(kind, "tocoo"):  # SciPy's, whose `todense` may give an `np.matrix`
        advice = (
            "Pass its .toarray(), or work on its stored values: with coo = m.tocoo(), "
            "aggregate(coo.data, coo.row, size=m.shape[0]) sums each row"
        )
    return UnsupportedError(f"{name} is a sparse {kind.__name__}. {advice}")


def rich_items(value: Any) -> Iterator[Any]:
    """What nested lists hold besides plain numbers and plain arrays."""
    rows = [value] if isinstance(value, _NESTING) else []
    for _ in range(MAX_DIMS):  # which ends a cycle
        below: dict[int, Any] = {}
        for row in rows:
            if not (kinds := set(map(type, row)) - _PLAIN_LEAVES):
                continue
            nested = {kind for kind in kinds if issubclass(kind, _NESTING)}
            rich = {x for x in kinds - nested if not issubclass(x, np.generic)}
            if nested:
                below.update((id(item), item) for item in row if type(item) in nested)
            if rich:
                yield from (item for item in row if type(item) in rich)
        if not (rows := list(below.values())):
            return


def refuse_rich_items(name: str, value: Any) -> None:
    """`refuse_rich` for each array or scalar in nested lists."""
    for item in rich_items(value):
        # An array may show what it carries only once it is read.
        if hasattr(type(item), "__array__"):
            without_loss(f"an item of {name}", item)
        else:
            refuse_rich(f"an item of {name}", item)


def without_loss(name: str, value: Any) -> Array:
    """Whatever NumPy makes of a value, if that loses nothing. A list's items are not looked at."""
    if dataframes.is_dataframe(value):
        return dataframes.read(name, value)
    refuse_rich(name, value)
    try:
        array: Array = np.asanyarray(value)
    except ValueError as error:
        raise ShapeError(f"{name} is not a rectangular array: {error}") from None
    except TypeError as error:
        raise DTypeError(f"{name} is a {type(value).__name__}, not an array: {error}") from None
    if type(value) in _PLAIN_TYPES:
        return array
    if array is not value:  # a reader of files, say, may hand over a masked array
        refuse_rich(name, array)
    elif is_masked_array(array):  # even with nothing masked, as the next batch may be
        raise lost_mask(name)
    return np.asarray(array)


def described_index(value: Any, array: Array) -> str:
    """What a `value` that is no index holds instead, and how to make an index of it."""
    if array.dtype == object and not array.ndim:
        return type(value).__name__
    if array.dtype.kind in "OSUTMm" and array.ndim:
        return f"{array.dtype}. {dataframes.GROUP_BY_LABELS}"
    return str(array.dtype)

"""Arrays that carry more than numbers: a mask, a unit, a time zone, or labels for values.

NumPy drops these silently, so they are refused, with the way out. Each is known by its attributes,
since its library is never imported here.
"""

import re
import sys
from collections import deque
from collections.abc import Iterator
from inspect import isroutine
from typing import Any

import numpy as np

from .._errors import DTypeError, ShapeError, UnsupportedError
from .dtypes import Array
from .shapes import MAX_DIMS

_PLAIN_LEAVES = frozenset([bool, int, float, complex, str, bytes, np.ndarray, range])
_PLAIN_TYPES = _PLAIN_LEAVES | {list, tuple}
_NESTING = (list, tuple, deque)
_FLOAT64_IS_EXACT_BELOW = 2**53


def is_masked_array(value: Any) -> bool:
    """Without the import of `numpy.ma`, which NumPy puts off."""
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def lost_mask(name: str) -> DTypeError:
    return DTypeError(
        f"{name} is masked, and its mask would be lost. To skip the masked elements, use "
        "aggregate(src, ..., skipna=True). To give them a value, pass .filled(value) with one "
        "that suits the op, such as 0 for a sum; for an index, .filled(-1) with ignore_index=-1"
    )


def _own(value: Any, attribute: str) -> Any:
    """An attribute, unless `__getattr__` would make it up from a field, a column or a label."""
    declared = hasattr(type(value), attribute) or attribute in getattr(value, "__dict__", ())
    return getattr(value, attribute, None) if declared else None


def _declared_dtypes(value: Any) -> list[Any]:
    """In its own library's terms: one for each column of a table, else one or none."""
    if (columns := _own(value, "dtypes")) is not None and _own(value, "ndim") == 2:
        return list(columns)
    if (dtype := _own(value, "dtype")) is None and _own(value, "null_count") is not None:
        dtype = _own(value, "type")  # Arrow's name for it
    return [] if dtype is None else [dtype]


def _unit_of(value: Any) -> Any:
    if hasattr(type(value), "to_pydatetime") or hasattr(type(value), "to_pytimedelta"):
        return None  # For pandas' times, "unit" is the resolution, which NumPy's dtype keeps.
    of_dtypes = [_own(dtype, "units") for dtype in _declared_dtypes(value)]
    units = [_own(value, "unit"), _own(value, "units"), *of_dtypes]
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
    zones = [_own(x, word) for x in _declared_dtypes(value) for word in ("tz", "time_zone")]
    for zone in (_own(value, "tzinfo"), *zones):
        if zone is not None:
            raise DTypeError(
                f"{name} has a time zone ({zone}), which datetime64 cannot keep. Convert it to UTC "
                "with no zone first: in pandas, .tz_convert(None), or .dt.tz_convert(None)"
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
    _refuse_rounded_integers(name, value, array)
    return np.asarray(array)


def _refuse_rounded_integers(name: str, value: Any, array: Array) -> None:
    if array.dtype != np.float64 or isinstance(value, np.ndarray):
        return
    dtypes = _declared_dtypes(value)
    for column, dtype in enumerate(dtypes):
        if _is_integer(dtype):
            values = array[:, column] if len(dtypes) > 1 else array
            if (np.abs(values) >= _FLOAT64_IS_EXACT_BELOW).any():
                raise DTypeError(
                    f"{name} holds {dtype} values that would be rounded to float64, because of "
                    "missing values or a column of another dtype. Fill or drop the missing "
                    "values, and pass columns of one dtype"
                )


def _is_integer(dtype: Any) -> bool:
    categories = _own(dtype, "categories")
    return bool(re.match(r"u?int\d", str(getattr(categories, "dtype", dtype)), re.IGNORECASE))


def dtype_name(value: Any, array: Array) -> str:
    """What the user knows as the dtype of `value`, of which NumPy made `array`."""
    return " and ".join(dict.fromkeys(map(str, _declared_dtypes(value) or [array.dtype])))


def refuse_categorical(name: str, value: Any, problem: str) -> None:
    """NumPy reads a categorical as its labels, and knows nothing of its codes or their order."""
    if type(value) in _PLAIN_TYPES:
        return
    kinds = (str(dtype).lower() for dtype in _declared_dtypes(value))
    if not any(kind.startswith(("categor", "enum", "dictionary")) for kind in kinds):
        return
    library = type(value).__module__.partition(".")[0]
    codes = {
        "polars": ".to_physical().cast(int).fill_null(-1)",
        "pyarrow": ".combine_chunks()" * hasattr(value, "chunks") + ".indices.fill_null(-1)",
    }.get(library, ".cat.codes" if hasattr(type(value), "cat") else ".codes")
    raise DTypeError(
        f"{name} is categorical, {problem}. Pass its {codes}, with ignore_index=-1 if any label is "
        "missing, or its .to_numpy() for the labels themselves"
    )


def refuse_categorical_index(name: str, value: Any) -> None:
    refuse_categorical(name, value, "so it could mean its codes or its labels")


def described_index(value: Any, array: Array) -> str:
    """What a `value` that is no index holds instead, and how to make an index of it."""
    if array.dtype == object and not array.ndim:
        return type(value).__name__
    name, dtypes = dtype_name(value, array), _declared_dtypes(value)
    if dtypes and all(map(_is_integer, dtypes)) and array.dtype.kind in "fO":
        return f"{name} with missing values. Pass its .fillna(-1), with ignore_index=-1"
    if name.lower().startswith("bool") and array.dtype == object:
        return f"{name} with missing values. For a mask, pass its .fillna(False)"
    if array.dtype.kind in "OSUTMm" and array.ndim:
        return (
            f"{name}. Number the labels first, by pd.Categorical(labels).codes or "
            "np.unique(labels, return_inverse=True)"
        )
    return name

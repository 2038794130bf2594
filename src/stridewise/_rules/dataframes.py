"""Columns and frames of pandas, Polars and Arrow, all read through Narwhals by one set of rules.

Each library's own conversion to NumPy changes the other values when one is missing: integers are
rounded to floats, and bools become objects. So the values that are present are read on their own.
"""

import sys
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._errors import DTypeError, UnsupportedError
from .dtypes import Array, in_unit

if TYPE_CHECKING:
    from narwhals.stable.v2 import Series

_FLOAT64_IS_EXACT_BELOW = 2**53
GROUP_BY_LABELS = "To group by labels, pass sw.groupby(labels)"


class _Advice(NamedTuple):
    """The method calls that error messages suggest for a column, in one library's spelling."""

    fill: str
    to_signed: str
    codes: str  # gives a categorical's codes, with -1 for a missing label
    to_utc: str


_ADVICE = {
    "pandas": _Advice(
        ".fillna",
        ".astype('Int64')",
        ".factorize()[0]",
        ".tz_convert(None), or .dt.tz_convert(None)",
    ),
    "polars": _Advice(
        ".fill_null",
        ".cast(int)",
        ".to_physical().cast(int).fill_null(-1)",
        ".dt.convert_time_zone('UTC').dt.replace_time_zone(None)",
    ),
    "pyarrow": _Advice(
        ".fill_null",
        ".cast('int64')",
        ".indices.cast('int64').fill_null(-1)",
        ".cast(pa.timestamp({unit!r}))",
    ),
}


def library_of(value: Any) -> str:
    """The library of a column, a frame or a labelled array, or else "". It imports nothing."""
    kind: Any = type(value)
    return _library_of_class(kind)


@cache
def _library_of_class(kind: Any) -> str:
    libraries = (base.__module__.partition(".")[0] for base in kind.__mro__)
    found = next((name for name in libraries if name in _ADVICE or name == "xarray"), "")
    return found if hasattr(kind, "__array__") and hasattr(kind, "__len__") else ""


def _unwrapped(value: Any) -> Any:
    """The pandas array inside an xarray array, if it holds one, or else the value itself."""
    is_xarray = library_of(value) == "xarray"
    return (
        value.data
        if is_xarray and not isinstance(getattr(value, "dtype", None), np.dtype | None)
        else value
    )


def is_dataframe(value: Any) -> bool:
    """A frame, or one column."""
    return library_of(_unwrapped(value)) in _ADVICE


def _advice(value: Any) -> _Advice:
    return _ADVICE[library_of(_unwrapped(value))]


def _is_numpy_inside(value: Any) -> bool:
    """Whether `value` is pandas data in a single NumPy dtype, which needs no conversion."""
    if library_of(value) != "pandas":
        return False
    dtypes = set(value.dtypes) if value.ndim == 2 else {value.dtype}
    return len(dtypes) <= 1 and all(isinstance(x, np.dtype) and not x.hasobject for x in dtypes)


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns")


def columns_of(value: Any) -> list["Series[Any]"]:
    """Narwhals takes only one of each library's classes of column, and no repeated names."""
    import narwhals.stable.v2 as nw

    value = _unwrapped(value)
    library, several = library_of(value), is_frame(value)
    if library == "pandas":
        series = sys.modules["pandas"].Series
        value = value.to_flat_index() if hasattr(type(value), "to_flat_index") else value
        columns = [x for _, x in value.items()] if several else [series(value, copy=False)]
    elif library == "pyarrow":
        arrays = map(sys.modules["pyarrow"].chunked_array, value.columns if several else [value])
        # Arrow cannot filter a view of strings.
        columns = [x.cast("large_string") if str(x.type) == "string_view" else x for x in arrays]
    else:
        columns = value.get_columns() if several else [value]
    return [nw.from_native(column, series_only=True) for column in columns]


def kind_of(column: "Series[Any]") -> str:
    return type(column.dtype).__name__


def _dtype_name(column: "Series[Any]") -> str:
    native = column.to_native()
    return str(native.dtype if hasattr(native, "dtype") else native.type)


def _described(name: str, value: Any) -> str:
    dtypes = " and ".join(dict.fromkeys(map(_dtype_name, columns_of(value))))
    return f"{name} is a {type(value).__name__} of dtype {dtypes}"


def refuse_unit(name: str, column: Any) -> None:
    if unit := getattr(getattr(column, "dtype", None), "units", None):
        raise UnsupportedError(
            f"{name} has a unit ({unit}), which would be lost; pass plain numbers"
        )


def read_column(name: str, value: Any, column: "Series[Any]") -> tuple[Array, Array | None]:
    """The values that are present, and where any are missing."""
    # Narwhals does not say what an Arrow dictionary holds.
    held = getattr(getattr(column.to_native(), "type", None), "value_type", None)
    if zone := getattr(column.dtype, "time_zone", None) or getattr(held, "tz", None):
        unit = getattr(column.dtype, "time_unit", None) or getattr(held, "unit", None)
        raise DTypeError(
            f"{name} has a time zone ({zone}), which datetime64 cannot keep. Convert it to UTC "
            f"with no zone first, by a column's {_advice(value).to_utc.format(unit=unit)}"
        )
    refuse_unit(name, column.to_native())
    # An Arrow dictionary may hold a null of its own, which the count leaves out.
    may_miss = column.null_count() or kind_of(column) == "Categorical"
    missing = column.is_null() if may_miss else None
    try:
        present = (column if missing is None else column.filter(~missing)).to_numpy()
    except Exception as error:  # each library has its own classes of error
        raise DTypeError(f"{_described(name, value)}, which NumPy cannot hold: {error}") from None
    if kind_of(column) == "Date":
        present = present.astype("M8[D]")
    elif present.dtype == object and not len(present) and kind_of(column) == "Unknown":
        present = present.astype(float)  # Arrow's type for a column of only nulls
    elif present.dtype == object and set(map(type, present.flat)) <= {str}:
        present = present.astype(str)
    # Polars makes floats of the integers in a struct, or beside a null in an array.
    inner = getattr(column.dtype, "inner", None)
    is_converted = present.dtype.kind == "f" and inner is not None and not inner.is_float()
    if kind_of(column) == "Struct" or is_converted:
        raise DTypeError(f"{_described(name, value)}. Pass its parts as the columns of a frame")
    if present.dtype.hasobject:
        raise DTypeError(
            f"{_described(name, value)}, which NumPy reads as Python objects. Convert it to "
            "numbers, times or strings"
        )
    return present, None if missing is None or not missing.any() else missing.to_numpy()


def _converted(name: str, values: Array, dtype: np.dtype[Any]) -> Array:
    if values.dtype.kind in "mM":
        return in_unit(name, values, dtype)
    converted = values.astype(dtype, copy=False)
    may_round = values.dtype.kind in "iu" and dtype.kind in "fc"
    if may_round and (np.abs(converted) >= _FLOAT64_IS_EXACT_BELOW).any():
        raise DTypeError(
            f"{name} holds {values.dtype} values that would be rounded to float64, because of "
            "missing values or a column of another dtype. Pass columns of one dtype, with the "
            "missing values filled, or left out by aggregate's skipna=True"
        )
    return converted


def read(name: str, value: Any, masked: bool = False) -> Array:
    """A missing value is NaN or NaT if the dtype has that. If not, the result is a masked array if
    it may be, and otherwise integers become floats."""
    if _is_numpy_inside(value):
        return np.asarray(value)
    columns = [read_column(name, value, column) for column in columns_of(value)]
    if not columns:
        return np.empty((len(value), 0))
    kinds = {"number" if x.dtype.kind in "biufc" else x.dtype.kind for x, _ in columns}
    if len(kinds) > 1 or len({x.shape[1:] for x, _ in columns}) > 1:
        raise DTypeError(f"{_described(name, value)}. Pass columns of one kind")
    dtype = np.result_type(*{x.dtype for x, _ in columns})
    is_complete = all(missing is None for _, missing in columns)
    if is_complete and not is_frame(value):
        return columns[0][0]
    if not (is_complete or masked or dtype.kind in "fcmM"):
        if dtype.kind not in "iu":
            raise DTypeError(
                f"{_described(name, value)}, with missing values that it has no NaN for. Pass its "
                f"{_advice(value).fill}(value), or leave them out by aggregate's skipna=True"
            )
        dtype = np.dtype(np.float64)

    # Each column is written as a row, and the whole is transposed.
    rows = np.zeros((len(columns), len(value), *columns[0][0].shape[1:]), dtype)
    mask = np.zeros(rows.shape, bool)
    for row, masked_row, (present, missing) in zip(rows, mask, columns, strict=True):
        row[... if missing is None else ~missing] = _converted(name, present, dtype)
        if missing is not None and dtype.kind in "fcmM":
            row[missing] = np.nan if dtype.kind in "fc" else "NaT"
        elif missing is not None:
            masked_row[missing] = True
    result = np.ma.array(rows, mask=mask) if not is_complete and dtype.kind not in "fcmM" else rows
    return result.swapaxes(0, 1) if is_frame(value) else result[0]


def refuse_categorical(name: str, value: Any, is_index: bool) -> None:
    """NumPy reads a categorical as its labels, and knows nothing of its codes or their order."""
    if not is_dataframe(value) or _is_numpy_inside(value):
        return
    columns = [column for column in columns_of(value) if kind_of(column) in ("Categorical", "Enum")]
    if not columns:
        return
    codes = _advice(value).codes
    if library_of(value) == "pandas":
        codes = (
            ".cat.codes"
            if hasattr(value, "cat")
            else ".codes"
            if hasattr(value, "codes")
            else codes
        )
    elif hasattr(value, "num_chunks"):
        codes = f".combine_chunks(){codes}"
    elif library_of(value) == "xarray":
        codes = ".data.codes"
    problem, fix = "so it could mean its codes or its labels", f"Pass its {codes}"
    if not is_index:
        problem = "whose own order a comparison of its labels would ignore"
    if not any(column.is_null().any() for column in columns):
        fix += ", or its .to_numpy() for the labels themselves"
    elif is_index:
        fix += ", with ignore_index=-1"
    else:
        fix += ", masked where it is -1 by np.ma.masked_equal, with skipna=True"
    raise DTypeError(f"{name} is categorical, {problem}. {fix}" + f". {GROUP_BY_LABELS}" * is_index)


def check_index(name: str, value: Any) -> None:
    """Refuse a column that is no index or mask, and say how to make one of it."""
    if not is_dataframe(value) or (
        _is_numpy_inside(value) and np.asarray(value).dtype.kind in "biu"
    ):
        return
    refuse_categorical(name, value, is_index=True)
    advice = _advice(value)
    for column in columns_of(value):
        problem = f"{name} must hold integers, not {_dtype_name(column)}"
        if not column.dtype.is_numeric() and kind_of(column) not in ("Boolean", "Unknown"):
            raise DTypeError(f"{problem}. {GROUP_BY_LABELS}")
        if column.null_count():
            signed = "" if column.dtype.is_signed_integer() else advice.to_signed
            fix = f"Pass its {signed}{advice.fill}(-1), with ignore_index=-1"
            if kind_of(column) == "Boolean":
                fix = f"For a mask, pass its {advice.fill}(False)"
            raise DTypeError(f"{problem} with missing values. {fix}")

"""Reads a label of any kind as codes and keys."""

import sys
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._backends.cpu.encoding import check_entry_count, encode_array, encode_arrow
from .._dispatch import run
from .._errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from .._frameworks import NUMPY, framework_of
from .._primitives.gather import GATHER
from .._rules import dataframes
from .._rules.dtypes import INT32, Array, in_unit, is_float, native_order
from .._rules.index_rule import BY_ROW, NOWHERE
from .._rules.literals import converted, refuse_endless
from .._rules.rich_arrays import is_masked_array
from .grouping import object_array

if TYPE_CHECKING:
    from narwhals.stable.v2 import Series


class Label(NamedTuple):
    codes: Array  # int32 in the label's shape: each entry's place in `keys`, or -1 if it is missing
    keys: Array
    all_occur: bool = True  # a category or a bin may have no entry


def in_memory(name: str, value: Any) -> tuple[Array, Array | None]:
    """An array of any kind as a NumPy array, and where it is masked."""
    if dataframes.is_dataframe(value):
        value = dataframes.read(name, value, masked=True)
    elif dataframes.library_of(value) == "xarray":
        value = value.data
    framework = framework_of(value)
    if framework.lazy:
        raise UnsupportedError(
            f"{name} is a Dask array, but the groups must be known now. Compute it first; the "
            "values can stay lazy"
        )
    if framework is not NUMPY:
        return framework.borrow(value.cpu() if framework.off_cpu(value) else value), None
    if is_masked_array(value) and not value.dtype.names:
        return converted(name, value.data), np.ma.getmaskarray(value)
    return converted(name, value), None


def read_labels(name: str, value: Any) -> list[Label]:
    """A frame holds a label in each column. Anything else is one label."""
    if dataframes.is_dataframe(value):
        if getattr(type(value), "nlevels", None) and value.nlevels > 1:  # a pandas MultiIndex
            value = value.to_frame(index=False)
        return [_of_column(name, column) for column in dataframes.columns_of(value)]
    array, mask = (
        _listed(name, value) if isinstance(value, list | tuple) else in_memory(name, value)
    )
    if not array.ndim:
        raise ShapeError(
            f"{name} is one {type(value).__name__}, but must be a column or an array with a label "
            "for each entry"
        )
    check_entry_count(array.size)
    missing = None if mask is None else mask.reshape(-1)
    flat = array.reshape(-1)
    label = _with_gaps(_of_array(name, flat if missing is None else flat[~missing]), missing)
    return [label._replace(codes=label.codes.reshape(array.shape))]


def _listed(name: str, items: Any) -> tuple[Array, None]:
    """As objects, since NumPy would make strings of mixed types and floats of huge integers."""
    refuse_endless(name, items)
    if items and (getattr(items[0], "ndim", 0) or dataframes.is_dataframe(items[0])):
        raise ArgumentError(
            f"{name} is a {type(items).__name__} of arrays. Pass each label as an argument of its "
            "own, or stack them if they are the rows of one label"
        )
    return np.array(items, object), None


def _with_gaps(present: Label, missing: Array | None) -> Label:
    if missing is None:
        return present
    codes = np.full(len(missing), NOWHERE, INT32)
    codes[~missing] = present.codes
    return present._replace(codes=codes)


def _looked_up(table: Array, codes: Array) -> Array:
    """`table[codes]`, where -1 stays -1."""
    return np.concatenate([table, [NOWHERE]]).astype(INT32).take(codes)


def _of_array(name: str, labels: Array) -> Label:
    dtype = labels.dtype
    if dtype.kind in "OT" or (dtype.kind == "f" and dtype.itemsize > 8):
        return _of_objects(name, labels.tolist())
    if dtype.kind == "V" and is_float(dtype):  # one of ml_dtypes
        labels = labels.astype(np.float32)
    elif dtype.kind not in "biufmMSU":
        hint = "; pass each field as a label" if dtype.names else ""
        raise DTypeError(
            f"{name} must hold real numbers, bools, strings or times, not {dtype}{hint}"
        )
    codes, examples = encode_array(labels)
    keys = native_order(run(GATHER.along(0, rule=BY_ROW), (labels, examples)))
    if keys.dtype.kind == "f":
        keys[keys == 0] = 0  # -0.0 is in the group of 0.0
    return Label(codes, keys)


def _is_missing(item: Any) -> bool:
    pandas_missing = getattr(sys.modules.get("pandas"), "NA", None)
    return item is None or item is pandas_missing or bool(item != item)


def _of_objects(name: str, items: list[Any]) -> Label:
    try:
        ranks = dict.fromkeys(items, NOWHERE)
    except TypeError as error:
        raise DTypeError(f"{name} holds items that cannot be keys ({error})") from None
    keys = [item for item in ranks if not _is_missing(item)]
    _check_units(name, keys)
    try:
        keys.sort()
    except TypeError as error:
        kinds = sorted({type(key).__name__ for key in keys})
        problem = f"mixes {' and '.join(kinds)}" if len(kinds) > 1 else f"has no order ({error})"
        raise DTypeError(f"{name} {problem}. Convert its labels to one type, such as str") from None
    ranks.update(zip(keys, range(len(keys)), strict=True))
    return Label(np.fromiter(map(ranks.__getitem__, items), INT32, len(items)), _key_array(keys))


def _check_units(name: str, keys: list[Any]) -> None:
    """NumPy compares times in the finest of their units, which a distant one may not fit."""
    units = {key.dtype for key in keys if isinstance(key, np.datetime64)}
    for unit in units if len(units) > 1 else ():
        times = [key for key in keys if isinstance(key, np.datetime64) and key.dtype == unit]
        in_unit(name, np.array(times), np.result_type(*units))


def _key_array(keys: list[Any]) -> Array:
    """Numbers and NumPy's times get a dtype if one holds them all exactly."""
    if keys and all(isinstance(key, Number | np.bool_ | np.datetime64) for key in keys):
        typed = np.array(keys)
        if typed.dtype.kind in "mM" or typed.tolist() == keys:
            return typed + 0.0 if typed.dtype.kind == "f" else typed
    return object_array(keys)


def _of_column(name: str, column: "Series[Any]") -> Label:
    check_entry_count(len(column))
    native, kind = column.to_native(), dataframes.kind_of(column)
    library = dataframes.library_of(native)
    if library == "pandas" and getattr(native.dtype, "storage", None) != "pyarrow":
        return _of_pandas(name, native)
    if kind == "Enum":
        codes = native.to_physical().cast(sys.modules["polars"].Int32).fill_null(NOWHERE)
        return Label(codes.to_numpy(), object_array(list(native.dtype.categories)), False)
    if kind == "Categorical" and library != "polars":
        return _of_dictionary(name, sys.modules["pyarrow"].chunked_array(native))
    if kind in ("String", "Binary", "Categorical"):
        # Polars orders a Categorical as strings, and shares its categories with other columns.
        native = native.cast(str) if kind == "Categorical" else native
        return _with_object_keys(column, *encode_arrow(native.__arrow_c_stream__(), len(column)))
    if getattr(column.dtype, "time_zone", None):  # the keys keep their zone, as objects
        return _with_object_keys(column, *encode_array(column.to_numpy()))  # which is in UTC
    if kind in ("Decimal", "Time", "Int128", "UInt128", "Object", "Unknown"):
        return _of_objects(name, column.to_list())
    if column.dtype.is_nested():
        raise DTypeError(f"{name} has the nested dtype {column.dtype}; pass each part as a label")
    present, missing = dataframes.read_column(name, native, column)
    return _with_gaps(_of_array(name, present), missing)


def _with_object_keys(column: "Series[Any]", codes: Array, examples: Array) -> Label:
    """`examples` holds one row of the column for each code."""
    return Label(codes, object_array(column[examples].to_list() if len(examples) else []))


def _of_pandas(name: str, series: Any) -> Label:
    if isinstance(series.dtype, np.dtype) and not series.dtype.hasobject:
        return _of_array(name, series.to_numpy())
    if series.dtype.name == "category":
        categorical = series.array
        return Label(categorical.codes.astype(INT32), np.array(categorical.categories), False)
    dataframes.refuse_unit(name, series)
    try:
        codes, distinct = series.factorize()
    except TypeError as error:
        raise DTypeError(f"{name} holds items that cannot be keys ({error})") from None
    ranks, keys, _ = _of_array(name, np.asarray(distinct))
    return Label(_looked_up(ranks, codes), keys)


def _of_dictionary(name: str, column: Any) -> Label:
    """Each chunk has a dictionary of its own, which may hold repeats and nulls. The keys are in the
    order in which they first appear in those."""
    arrow = sys.modules["pyarrow"]
    words = arrow.chunked_array([x.dictionary for x in column.chunks], column.type.value_type)
    ((ranks, keys, _),) = read_labels(name, words)
    order = ranks[ranks >= 0][np.sort(np.unique(ranks[ranks >= 0], return_index=True)[1])]
    places = _looked_up(np.argsort(order), ranks)
    codes, start = [np.empty(0, INT32)], 0
    for chunk in column.chunks:
        indices = chunk.indices.cast("int64").fill_null(NOWHERE).to_numpy()
        codes.append(_looked_up(places[start : start + len(chunk.dictionary)], indices))
        start += len(chunk.dictionary)
    return Label(np.concatenate(codes), keys[order], False)

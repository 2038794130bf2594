"""Reading an index that lies in memory, and saying which of its values is out of range."""

from collections.abc import Iterable

import numpy as np

from .._errors import IndexRangeError, OutOfRange
from .._primitives.primitive import Bounds
from .._rules.dtypes import INT32, INT64, Array
from .._rules.shapes import distinct

READ_IN_PLACE = (INT64, INT32)


def readable(index: Array) -> Array:
    """An index as int32 or int64. A uint64 too large for that stays out of range."""
    if index.dtype in READ_IN_PLACE:
        return index
    narrow = np.int32 if index.itemsize < 4 else np.int64
    values = distinct(index)
    if index.dtype.kind == "u" and index.itemsize == INT64.itemsize:
        largest = np.iinfo(np.int64).max  # which may be the ignored value, so it is kept apart
        values = np.where(values > largest, largest - 1, values)
    return np.broadcast_to(values.astype(narrow), index.shape)


def first_out_of_range(bounds: Bounds, index: Array) -> OutOfRange | None:
    values = distinct(index)
    bad = (values < (-bounds.size if bounds.wraps else 0)) | (values >= bounds.size)
    if bounds.ignored is not None:
        bad &= values != bounds.ignored
    if not bad.any():
        return None
    position = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
    return OutOfRange(
        bounds.name, position, int(index[position]), bounds.dim, bounds.size, bounds.wraps
    )


def out_of_range(candidates: Iterable[tuple[Bounds, Array]]) -> IndexRangeError:
    """The error for a kernel that met a bad index. Kernels do not stop to find the first one."""
    for bounds, index in candidates:
        if problem := first_out_of_range(bounds, index):
            return IndexRangeError(problem)
    return IndexRangeError("an index was out of range, and has changed since")

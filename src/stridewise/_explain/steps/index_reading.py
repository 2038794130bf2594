"""Reads the index and the dim of a call, as the gathers, scatters and aggregates share them."""

from collections.abc import Callable
from operator import index as as_integer
from typing import Any

import numpy as np

from ..._api.groups import Groups
from ..._api.masks import with_mask
from ..._rules.dtypes import Array
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import Shape
from .call import Call
from .inspection import numbers_of, shape_of

# In an index that `landing_index` returns: an entry that lands nowhere.
NOWHERE = -1


def borrow_row(array: Any) -> Array:
    """PyTorch treats a 0-d operand of these ops as one of shape (1,)."""
    return np.atleast_1d(numbers_of(array))


def borrow_index(index: Any) -> Array:
    values = borrow_row(index.index if isinstance(index, Groups) else index)
    # An empty list has no integer type of its own.
    return values if values.size else values.astype(np.int64)


def borrow_with_mask(call: Call, role: str, borrow: Callable[[Any], Array] = borrow_index) -> Array:
    """An operand, which stays a masked array if the call skips what is masked."""
    given: Array = call.arguments[role]
    given = with_mask(given) if call.skipna and role in ("src", "weight") else given
    return given if call.skipna and is_masked_array(given) else borrow(given)


def landing_index(call: Call, role: str, size: int | None = None) -> Array:
    """The index with `NOWHERE` for what is ignored. Given the dim's `size`, negatives wrap."""
    given = index = borrow_with_mask(call, role)
    if is_masked_array(given):
        given = index = np.where(np.ma.getmaskarray(given), NOWHERE, np.asarray(given, np.int64))
    if size and call.wraps and given.size and given.min() < 0:
        index = given.astype(np.int64) % size
    if (ignored := call.ignored(role)) is not None:
        index = np.where(given == ignored, NOWHERE, index.astype(np.int64))
    return index


def dim_of(call: Call, rank: int) -> int:
    return range(rank)[as_integer(call.arguments.get("dim", 0))]


def group_count(call: Call) -> int:
    size, given = call.arguments.get("size"), call.arguments["groups"]
    if size is None and isinstance(given, Groups):
        size = given.size
    if size is None:
        groups = landing_index(call, "groups")
        size = max(int(groups.max()) + 1, 0) if groups.size else 0
    return as_integer(size)


def segment_of_each(indptr: Array, length: int) -> Array:
    """For each row of offsets, the segment of each of `length` entries, or `NOWHERE`."""
    after = np.apply_along_axis(np.searchsorted, -1, indptr, np.arange(length), side="right")
    return np.where(after < indptr.shape[-1], after - 1, NOWHERE)


def scalar_roles(call: Call) -> frozenset[str]:
    """The operands that are 0-d, and so have only the position ()."""
    roles = ("input", "src", "source", "value")
    return frozenset(r for r in roles if r in call.arguments and not shape_of(call.arguments[r]))


def short_dims(index: Shape, other: Shape, dim: int) -> list[int]:
    """The dims besides `dim` in which an element-wise index covers only part of `other`."""
    pairs = enumerate(zip(index, other, strict=False))
    return [axis for axis, (covered, size) in pairs if axis != dim and covered < size]

"""What gather, the scatters and aggregate share: an index, and what can be wrong with it."""

from dataclasses import dataclass
from operator import index as as_integer
from typing import Any

import numpy as np

from ..._api.groups import Groups
from ..._hosts import borrow
from ..._rules.dtypes import Array
from ..._rules.shapes import Shape, distinct
from .call import Call, Family
from .inspection import shape_of
from .positions import Position
from .snapshot import Snapshot


def borrow_row(array: Any) -> Array:
    """PyTorch treats a 0-d operand of these ops as one of shape (1,)."""
    return np.atleast_1d(borrow(array))


def borrow_index(index: Any) -> Array:
    values = borrow_row(index.index if isinstance(index, Groups) else index)
    # An empty list has no integer type of its own.
    return values if values.size else values.astype(np.int64)


def dim_of(call: Call, rank: int) -> int:
    return range(rank)[as_integer(call.arguments.get("dim", 0))]


def group_count(call: Call, groups: Array) -> int:
    size, given = call.arguments.get("size"), call.arguments["groups"]
    if size is None and isinstance(given, Groups):
        size = given.size
    if size is None:
        size = max(int(groups.max()) + 1, 0) if groups.size else 0
    return as_integer(size)


def scalar_roles(call: Call) -> frozenset[str]:
    """The operands that are 0-d, and so have only the position ()."""
    roles = ("input", "src", "source", "value")
    return frozenset(r for r in roles if r in call.arguments and not shape_of(call.arguments[r]))


@dataclass(frozen=True)
class BadIndex:
    """An index that holds a value outside `range(limit)`."""

    role: str
    index: Snapshot
    first: Position
    count: int
    dim: int
    limit: int
    indexed_role: str
    indexed: Snapshot | None


def find_bad_index(call: Call) -> BadIndex | None:
    indexed_role = "src" if call.family is Family.AGGREGATE else "input"
    indexed = borrow_row(call.arguments[indexed_role])
    dim = dim_of(call, indexed.ndim)
    role = "take" if call.family is Family.AGGREGATE else "index"
    if call.arguments.get(role) is not None:
        index = borrow_index(call.arguments[role])
        if found := _outside(index, indexed.shape[dim]):
            kept = Snapshot.near(indexed)
            return BadIndex(role, *found, dim, indexed.shape[dim], indexed_role, kept)
    if call.family is Family.AGGREGATE:
        groups = borrow_index(call.arguments["groups"])
        limit = group_count(call, groups)
        if found := _outside(groups, limit):
            return BadIndex("groups", *found, dim, limit, "out", None)
    return None


def _outside(index: Array, limit: int) -> tuple[Snapshot, Position, int] | None:
    held = distinct(index)
    if index.dtype.kind not in "iu" or not index.size:
        return None
    if int(held.min()) >= 0 and int(held.max()) < limit:
        return None
    bad = (held < 0) | (held >= limit)
    first = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
    return Snapshot.near(index, [first]), first, int(bad.sum()) * (index.size // held.size)


def short_dims(index: Shape, other: Shape, dim: int) -> list[int]:
    """The dims besides `dim` in which an element-wise index covers only part of `other`."""
    pairs = enumerate(zip(index, other, strict=False))
    return [axis for axis, (covered, size) in pairs if axis != dim and covered < size]

"""Finds an index value that is out of range."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._rules.dtypes import Array
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import distinct
from .call import Call
from .index_reading import borrow_row, borrow_with_mask, dim_of, group_count
from .index_repairs import index_hints
from .inspection import numbers_of
from .lookup_reading import lookup_of
from .positions import Position
from .signatures import Family, Library
from .snapshot import Snapshot

TORCH_PADDING = -100  # The label that PyTorch's losses ignore.


class Bounds(NamedTuple):
    """The values that one index may hold."""

    size: int
    wraps: bool = False
    ignored: int | None = None

    @property
    def lowest(self) -> int:
        return -self.size if self.wraps else 0

    def refuses(self, values: Array) -> Array:
        refused: Array = (values < self.lowest) | (values >= self.size)
        return refused if self.ignored is None else refused & (values != self.ignored)


@dataclass(frozen=True)
class BadIndex:
    role: str
    index: Snapshot
    first: Position
    value_count: int  # How many are out of range.
    dim: int | None  # None if it points into the table as one row.
    bounds: Bounds
    indexed_role: str
    indexed: Snapshot | None
    fix: str


def find_bad_index(call: Call) -> BadIndex | None:
    for role, index, dim, bounds in _indices(call):
        masked = is_masked_array(index)
        held = np.ma.compressed(index) if masked else distinct(index)
        if index.dtype.kind not in "iu" or not held.size:
            continue
        if int(held.min()) >= bounds.lowest and int(held.max()) < bounds.size:
            continue
        if not (bad := bounds.refuses(held)).any():
            continue
        if masked:
            bad = np.ma.filled(bounds.refuses(index), False)
        first = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        found = Snapshot.near(index, [first]), first, int(bad.sum()) * (index.size // bad.size)
        fix = _fix(call, role, held, bounds)
        if role == "groups":
            return BadIndex(role, *found, dim, bounds, "out", None, fix)
        table = Snapshot.near(borrow_with_mask(call, call.table_role, borrow_row))
        return BadIndex(role, *found, dim, bounds, call.table_role, table, fix)
    return None


def _fix(call: Call, role: str, index: Array, bounds: Bounds) -> str:
    if call.by_element and (hints := index_hints(call)):
        return hints
    refused = np.unique(index[bounds.refuses(index)]).tolist()
    if refused == [bounds.size] and index.min() > 0:
        return f"Positions count from 0. Did you mean {role} - 1?"
    if len(refused) == 1 and refused[0] < 0 and (not bounds.wraps or refused[0] == TORCH_PADDING):
        if call.library is Library.OURS and bounds.ignored is None and call.like != "key":
            return f"If {refused[0]} is padding, give sw.{call.op} ignore_index={refused[0]}."
        return f"If {refused[0]} is padding, clamp {role} to 0 and mask those entries."
    limits = f"from {bounds.lowest} to {bounds.size - 1}" if bounds.size else "empty"
    return f"Keep {role} {limits}, and check that it was made for this array and dim."


def _indices(call: Call) -> Iterator[tuple[str, Array, int | None, Bounds]]:
    """Each index of a call, with its role, the dim that it points into and its bounds."""
    if call.family in (Family.RANK, Family.SEGMENT):
        return
    read = numbers_of if call.like == "key" else borrow_row
    table = borrow_with_mask(call, call.table_role, read).shape
    if call.family in (Family.GATHER, Family.PUT) and not call.by_element:
        lookup = lookup_of(call, table)
        addressing = lookup.addressing
        for role, _, (array, *_), by_place in addressing.choosers:
            if not by_place:
                named = None if addressing.flat else addressing.key.indexed[array].named_dim
                bounds = Bounds(addressing.sizes[array], call.wraps, lookup.ignored)
                yield role, lookup.indices[array], named, bounds
        return
    dim = dim_of(call, len(table))
    for role in ("index", "take", "groups"):
        if call.arguments.get(role) is not None:
            size = group_count(call) if role == "groups" else table[dim]
            bounds = Bounds(size, call.wraps, call.ignored(role))
            yield role, borrow_with_mask(call, role), dim, bounds

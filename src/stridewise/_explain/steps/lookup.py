"""Which cell of a table each cell of `table[key]` is. Every gather is described as such a key."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._rules.dtypes import Array
from ..._rules.keys import Key
from ..._rules.shapes import Shape
from .call import Source
from .positions import Position, broadcast_position, ravel, unravel
from .snapshot import KEPT_INDEX


class Axis(NamedTuple):
    """What a key does with one dim of the table. With neither of the last two, it is an integer."""

    positions: range
    result_dim: int | None = None  # A slice: the dim of the result that runs along it.
    array: int | None = None  # An index array: which one.


class Chooser(NamedTuple):
    """An array of the user's that chooses cells."""

    role: str
    shape: Shape
    arrays: tuple[int, ...]  # The key's index arrays that it stands for.
    # A mask or counts: it has a cell for each place in the table, where an index has one an entry.
    by_place: bool = False

    @property
    def is_mask(self) -> bool:
        return self.role.startswith("mask")


@dataclass(frozen=True)
class Addressing:
    """All of a lookup but the values of its arrays."""

    table: Shape
    key: Key
    entries: Shape  # What the index arrays broadcast to.
    choosers: tuple[Chooser, ...]
    flat: bool = False  # The key is for the table as one row.

    @cached_property
    def shape(self) -> Shape:
        return self.key.around(self.entries)

    @cached_property
    def entry_dims(self) -> slice:
        return slice(self.key.place, self.key.place + len(self.entries))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        key, axes = self.key, []
        arrays = {array.dim: number for number, array in enumerate(key.indexed)}
        others = [dim for dim in key.order if dim not in arrays]
        view_dim = 0
        for kept in key.view:
            if isinstance(kept, int):
                axes.append(Axis(range(kept, kept + 1)))
                continue
            if kept is not None and view_dim in arrays:
                axes.append(Axis(kept, array=arrays[view_dim]))
            elif kept is not None:
                rank = others.index(view_dim)
                axes.append(Axis(kept, rank if rank < key.place else rank + len(self.entries)))
            view_dim += 1
        return tuple(axes)

    @cached_property
    def sizes(self) -> Shape:
        """Of the dims that the index arrays point into."""
        return self.key.indexed_sizes

    @cached_property
    def chosen_dims(self) -> tuple[int, ...]:
        """The table's dims along which the user's arrays choose."""
        if self.flat:
            return tuple(range(len(self.table)))
        chosen = {array for chooser in self.choosers for array in chooser.arrays}
        return tuple(dim for dim, axis in enumerate(self.axes) if axis.array in chosen)

    def cell(self, at: Position, held: Position) -> Position:
        """The table's cell for the result's `at`, where the index arrays hold `held`."""
        found = tuple(
            positions[0 if dim is None else at[dim]] if array is None else held[array]
            for positions, dim, array in self.axes
        )
        return unravel(found[0], self.table) if self.flat else found

    def locate(self, cell: Position) -> tuple[Position, Position] | None:
        """The reverse: `at` for the first entry, and `held`. None if the key leaves it out."""
        at, held = [0] * len(self.shape), [0] * len(self.sizes)
        coordinates = (ravel(cell, self.table),) if self.flat else cell
        for coordinate, (positions, dim, array) in zip(coordinates, self.axes, strict=True):
            if coordinate not in positions:
                return None
            if array is not None:
                held[array] = coordinate
            elif dim is not None:
                at[dim] = positions.index(coordinate)
        return tuple(at), tuple(held)

    def result_position(self, cell: Position, entry: Any) -> Position:
        """Where an entry that names `cell` puts it. `entry` is its number, or an array of such."""
        located = self.locate(cell)
        assert located is not None
        position = list(located[0])
        position[self.entry_dims] = unravel(entry, self.entries)
        return tuple(position)

    def choosing(self, entry: Position, held: Position) -> tuple[Source, ...]:
        """The cells of the user's arrays that make one entry's choice."""
        found = []
        for role, shape, arrays, by_place in self.choosers:
            place = tuple(held[array] for array in arrays) if by_place else entry
            found.append((role, broadcast_position(place, shape)))
        return tuple(found)


@dataclass(frozen=True)
class Lookup:
    addressing: Addressing
    indices: tuple[Array, ...]  # The key's index arrays. A negative counts from the end.
    given: dict[str, Array]  # The choosers' values, by role.
    ignored: int | None = None

    @cached_property
    def _ignoring(self) -> list[Array]:
        choosers = () if self.ignored is None else self.addressing.choosers
        return [self.indices[one.arrays[-1]] for one in choosers if not one.is_mask]

    def held(self, entry: Position) -> Position | None:
        """What the index arrays hold for an entry. None if it is ignored."""
        for index in self._ignoring:
            if _value_for(entry, index) == self.ignored:
                return None
        pairs = zip(self.indices, self.addressing.sizes, strict=True)
        return tuple([_value_for(entry, index) % size for index, size in pairs])

    def cell(self, at: Position) -> Position | None:
        held = self.held(at[self.addressing.entry_dims])
        return None if held is None else self.addressing.cell(at, held)

    @cached_property
    def slots(self) -> Array:
        """For each entry in order, `held` as one number, or -1 if it is ignored."""
        slots = np.zeros(self.addressing.entries, np.int64)
        for index, size in zip(self.indices, self.addressing.sizes, strict=True):
            slots *= size
            slots += index.astype(np.int64) % max(size, 1)
        for index in self._ignoring:
            slots[np.broadcast_to(index == self.ignored, slots.shape)] = -1
        return slots.reshape(-1)

    def kept(self) -> "Lookup | None":
        """A copy that owns its memory, if that is small."""
        if prod(self.addressing.entries) > KEPT_INDEX:
            return None
        given = {role: one.copy() for role, one in self.given.items() if one.size <= KEPT_INDEX}
        return replace(self, indices=tuple(index.copy() for index in self.indices), given=given)


def _value_for(entry: Position, index: Array) -> int:
    return int(index.item(broadcast_position(entry, index.shape)))

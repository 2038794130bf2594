"""Which cell of a table each cell of `table[key]` is. Each gather and scatter is read as a key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._api.keys import read_in_memory
from ..._frameworks import borrow
from ..._rules.dtypes import Array
from ..._rules.keys import Key, Mask, Positions, read_key
from ..._rules.shapes import Shape, distinct, lying_along, replaced
from ..arrays import is_array
from ..positions import Position, Source, broadcast_position, ravel, unravel
from ..render.words import listed, ref, slice_noun
from ..snapshot import KEPT_INDEX, Window
from .call import NOWHERE, Call, borrow_index, dim_of
from .signatures import Library

# PyTorch reads a shorter list as a tuple, if it holds more than numbers.
_LONGEST_TUPLE_AS_LIST = 31

Coordinates = Sequence[int | str]


class Axis(NamedTuple):
    """What a key does with one dim of the table. With neither of the last two, it is an integer."""

    positions: range
    result_dim: int | None = None  # A slice: the dim of the result that runs along it.
    array: int | None = None  # An index array: which one.

    def formula(self, out: Coordinates) -> int | str:
        places, coordinate = self.positions, 0 if self.result_dim is None else out[self.result_dim]
        if isinstance(coordinate, int):
            return places[coordinate]
        steps = coordinate if abs(places.step) == 1 else f"{abs(places.step)}*{coordinate}"
        if places.step < 0:
            return f"{places.start}-{steps}"
        return f"{places.start}+{steps}" if places.start else steps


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
            places[0 if dim is None else at[dim]] if array is None else held[array]
            for places, dim, array in self.axes
        )
        return unravel(found[0], self.table) if self.flat else found

    def locate(self, cell: Position) -> tuple[Position, Position] | None:
        """The reverse: `at` for the first entry, and `held`. None if the key leaves it out."""
        at, held = [0] * len(self.shape), [0] * len(self.sizes)
        coordinates = (ravel(cell, self.table),) if self.flat else cell
        for coordinate, (places, dim, array) in zip(coordinates, self.axes, strict=True):
            if coordinate not in places:
                return None
            if array is not None:
                held[array] = coordinate
            elif dim is not None:
                at[dim] = places.index(coordinate)
        return tuple(at), tuple(held)

    def result_position(self, cell: Position, entry: Any) -> Position:
        """Where an entry that names `cell` puts it. `entry` is its number, or an array of such."""
        located = self.locate(cell)
        assert located is not None
        position = list(located[0])
        position[self.entry_dims] = unravel(entry, self.entries)
        return tuple(position)

    def formula(self, role: str, out: Coordinates) -> str:
        """The table's cell for the result's cell `out`, such as `input[index[i,j], j]`.

        Empty where a mask or counts choose, since those have no such formula.
        """
        if any(chooser.by_place for chooser in self.choosers):
            return ""
        choosers = {chooser.arrays[0]: chooser for chooser in self.choosers[::-1]}
        parts: list[int | str] = []
        for dim, axis in enumerate(self.axes):
            if axis.array is None:
                parts.append(axis.formula(out))
            elif axis.array in choosers:
                parts.append(self._chosen(choosers[axis.array], out))
            else:  # As in gather, where the other coordinates stay.
                parts.append(0 if len(axis.positions) < self.shape[dim] else out[dim])
        return ref(f"{role}.flat" if self.flat else role, parts, ", ")

    def _chosen(self, chooser: Chooser, out: Coordinates) -> str:
        skipped = len(self.entries) - len(chooser.shape)
        entry, sizes = out[self.entry_dims][skipped:], self.entries[skipped:]
        lined_up = zip(entry, chooser.shape, sizes, strict=True)
        return ref(chooser.role, [c if own == size else 0 for c, own, size in lined_up])

    def sentence(self, verb: str) -> str:
        """`verb` is what the key does with its cells: "reads", "writes" or "updates"."""
        choosers, dims, rank = self.choosers, self.chosen_dims, len(self.table)
        if not choosers:
            return f"The key holds no index array, so it {verb} one regular block of cells."
        role, noun = choosers[0].role, slice_noun(dims, rank)
        if all(chooser.is_mask for chooser in choosers):
            return f"The mask {verb} each {noun} where it is True, in order."
        if role in ("repeats", "indptr"):
            return f"Each {noun} is repeated as often as {role} says."
        if self.flat:
            return "The index counts through the input row by row, as if that were flat."
        if len(choosers) > 1:
            roles = listed([chooser.role for chooser in choosers])
            if len({chooser.shape for chooser in choosers if not chooser.is_mask}) > 1:
                return f"{roles} broadcast to {self.entries}, and each pair {verb} one {noun}."
            return f"{roles} pair up cell by cell, and each pair {verb} one {noun}."
        if len(self.sizes) > 1 or rank == 1:
            subject = "Each value of indices" if role == "indices" else "The index"
            return element_sentence(subject, dims[0], rank, "picks")
        return f"Each index value {verb} a whole {noun}."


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

    def choosing(self, entry: Position) -> tuple[Source, ...]:
        """The cells of the user's arrays that make one entry's choice."""
        held, found = self.held(entry), []
        for role, shape, arrays, by_place in self.addressing.choosers:
            if held is not None or not by_place:
                place = tuple(held[n] for n in arrays) if held and by_place else entry
                found.append((role, broadcast_position(place, shape)))
        return tuple(found)

    def slots(self, among: Any = ...) -> Array:
        """For each entry, or each that a mask picks, `held` as one number. -1 if it is ignored."""

        def spread(index: Any) -> Array:
            return np.ravel(np.broadcast_to(index, self.addressing.entries)[among])

        slots = spread(0)
        for index, size in zip(self.indices, self.addressing.sizes, strict=True):
            slots = slots * size + spread(index).astype(np.int64) % max(size, 1)
        for index in self._ignoring:
            slots[spread(index) == self.ignored] = -1
        return slots

    def arrivals(self, window: Window) -> dict[Position, Array]:
        """For each cell of a window on the table, the numbers of the entries that name it."""
        addressing, sizes = self.addressing, self.addressing.sizes
        helds = {at: found[1] for at in product(*window) if (found := addressing.locate(at))}
        # One scan of each index finds the few entries that any of the cells can have.
        near = np.ones(addressing.entries, bool)
        for n, (index, size) in enumerate(zip(self.indices, sizes, strict=True)):
            wanted = {held[n] - wrap for held in helds.values() for wrap in (0, size)}
            near &= np.isin(distinct(index).astype(np.int64, copy=False), [*wanted])
        entries, slots = np.flatnonzero(near), self.slots(near)
        hits = {held: entries[slots == ravel(held, sizes)] for held in {*helds.values()}}
        return {at: hits[helds[at]] if at in helds else entries[:0] for at in product(*window)}

    def kept(self) -> "Lookup | None":
        """A copy that owns its memory, if that is small."""
        if prod(self.addressing.entries) > KEPT_INDEX:
            return None
        given = {role: one.copy() for role, one in self.given.items() if one.size <= KEPT_INDEX}
        return replace(self, indices=tuple(index.copy() for index in self.indices), given=given)


def _value_for(entry: Position, index: Array) -> int:
    return int(index.item(broadcast_position(entry, index.shape)))


_WHOLE = slice(None)


def lookup_of(call: Call, table: Shape) -> Lookup:
    return _READERS.get(call.like, _gather if call.by_element else _index_select)(call, table)


def key_items(call: Call) -> tuple[Any, ...]:
    key = call.arguments["key"]
    if isinstance(key, list) and call.op.startswith("index_put"):
        return tuple(key)
    short_list = isinstance(key, list) and len(key) <= _LONGEST_TUPLE_AS_LIST
    if call.library is Library.TORCH and short_list and not all(map(np.isscalar, key)):
        return tuple(key)
    return key if isinstance(key, tuple) else (key,)


def key_arrays(call: Call) -> dict[int, tuple[str, Array]]:
    """The role and the values of each index array or mask in a key, by its place there."""
    arrays = {
        place: _key_array(item, call.library)
        for place, item in enumerate(key_items(call))
        if isinstance(item, list | tuple | range) or getattr(item, "ndim", 0) > 0
    }
    return {
        place: (("mask" if array.dtype == bool else "index") + str(n) * (len(arrays) > 1), array)
        for n, (place, array) in enumerate(arrays.items())
    }


def _key_array(item: Any, library: Library) -> Array:
    array: Array = borrow(item)
    if not array.size and not is_array(item):  # An empty list has no integer type of its own.
        return array.astype(np.int64)
    old_style_mask = library is Library.TORCH and array.dtype == np.uint8
    return array.astype(bool) if old_style_mask else array


def _by_key(call: Call, table: Shape) -> Lookup:
    arrays, items = key_arrays(call), list(key_items(call))
    choosers, taken = [], 0
    for place, item in enumerate(items):
        if place in arrays:
            role, array = arrays[place]
            items[place] = read_in_memory(array)
            count = array.ndim if array.dtype == bool else 1
            supplied = tuple(range(taken, taken + count))
            choosers.append(Chooser(role, array.shape, supplied, array.dtype == bool))
            taken += count
        elif not (item is None or item is ... or isinstance(item, slice)):
            items[place] = read_in_memory(borrow(item))
            taken += isinstance(items[place], bool)
    # Paddle applies integers first, as PyTorch does, but also has negative steps.
    backwards = any(isinstance(item, slice) and (item.step or 1) < 0 for item in items)
    as_numpy = call.library is Library.NUMPY or call.op.startswith("at.") or backwards
    given = dict(arrays.values())
    return _lookup(table, items, choosers, given, call.ignored(), torch_rules=not as_numpy)


def _lookup(
    table: Shape,
    items: Sequence[Any],
    choosers: Sequence[Chooser],
    given: dict[str, Array],
    ignored: int | None = None,
    flat: bool = False,
    torch_rules: bool = False,
) -> Lookup:
    keyed = (prod(table),) if flat else table
    key, indices = read_key(tuple(items), keyed, lambda item: item, torch_rules=torch_rules)
    entries = key.index_shape([index.shape for index in indices])
    addressing = Addressing(table, key, entries, tuple(choosers), flat)
    return Lookup(addressing, tuple(indices), given, ignored)


def _slices(call: Call, table: Shape, index: Array, given: Array, role: str = "index") -> Lookup:
    """Whole slices along `dim`, or without a `dim` the cells of the table as one row."""
    flat = call.arguments.get("dim") is None
    items = [*[_WHOLE] * (0 if flat else dim_of(call, len(table))), Positions(index)]
    choosers, flat = [Chooser(role, given.shape, (0,), role == "repeats")], flat and len(table) != 1
    return _lookup(table, items, choosers, {role: given}, call.ignored(), flat=flat)


def _index_select(call: Call, table: Shape) -> Lookup:
    index = borrow_index(call.arguments["index"])
    return _slices(call, table, index, index)


def _take(call: Call, table: Shape) -> Lookup:
    index = given = _key_array(call.arguments["index"], Library.NUMPY)
    dim = call.arguments.get("dim")
    if (mode := call.arguments.get("mode")) in ("clip", "wrap"):
        index = np.arange(prod(table) if dim is None else table[dim]).take(index, mode=mode)
    return _slices(call, table, index, given)


def _repeat(call: Call, table: Shape) -> Lookup:
    repeats, dim = borrow(call.arguments["repeats"]), call.arguments.get("dim")
    index = np.arange(prod(table) if dim is None else table[dim]).repeat(repeats)
    return _slices(call, table, index, repeats, "repeats")


def along_dim(table: Shape, dim: int, index: Array, given: dict[str, Array]) -> Lookup:
    """Whole slices, chosen by an index that was worked out from the `given` ones."""
    choosers = [Chooser(role, index.shape, (0,)) for role in given]
    return _lookup(table, [*[_WHOLE] * dim, Positions(index)], choosers, given, NOWHERE)


def by_offsets(table: Shape, indptr: Array, length: int) -> Lookup:
    """Each of `length` entries names its segment. One outside the offsets is ignored."""
    after = np.apply_along_axis(np.searchsorted, -1, indptr, np.arange(length), side="right")
    items = [*_lines(table[: indptr.ndim])[:-1], np.where(after < indptr.shape[-1], after - 1, -1)]
    chooser = Chooser("indptr", indptr.shape, tuple(range(indptr.ndim)), by_place=True)
    return _lookup(table, [*map(Positions, items)], [chooser], {"indptr": indptr}, ignored=-1)


def _gather_csr(call: Call, table: Shape) -> Lookup:
    indptr, out = borrow(call.arguments["indptr"]), call.arguments.get("out")
    length = int(indptr.max()) if out is None else out.shape[indptr.ndim - 1]
    return by_offsets(table, indptr, length)


def _lines(shape: Shape) -> list[Array]:
    """For each dim, its coordinates lying along it."""
    rank = len(shape)
    return [np.arange(size).reshape(lying_along(d, rank, size)) for d, size in enumerate(shape)]


def elementwise(
    table: Shape, dim: int | None, role: str, index: Array, covered: Shape, ignored: Any = None
) -> Lookup:
    """The index gives the coordinate along `dim`, and the others run over `covered`.

    With no `dim`, it counts through the table as one row.
    """
    lines = [index] if dim is None else replaced(_lines(covered), dim, index)
    choosers, flat = [Chooser(role, index.shape, (dim or 0,))], dim is None and len(table) != 1
    return _lookup(table, [*map(Positions, lines)], choosers, {role: index}, ignored, flat=flat)


def _gather(call: Call, table: Shape) -> Lookup:
    index, dim = borrow_index(call.arguments["index"]), dim_of(call, len(table))
    return elementwise(table, dim, "index", index, index.shape, call.ignored())


def _take_along_axis(call: Call, table: Shape) -> Lookup:
    index = borrow_index(call.arguments["index"])
    if call.arguments.get("dim") is None:
        return elementwise(table, None, "index", index.ravel(), table)
    covered = table if call.arguments.get("broadcast", True) else index.shape
    return elementwise(table, dim_of(call, len(table)), "index", index, covered)


def _masked_select(call: Call, table: Shape) -> Lookup:
    mask = borrow(call.arguments["mask"])
    spread = np.broadcast_to(mask, table)
    chooser = Chooser("mask", mask.shape, tuple(range(len(table))), by_place=True)
    return _lookup(table, [Mask(table, spread.nonzero())], [chooser], {"mask": mask})


_READERS: dict[str, Callable[[Call, Shape], Lookup]] = {
    "key": _by_key,
    "take": _take,
    "embedding": _take,
    "take_along_axis": _take_along_axis,
    "masked_select": _masked_select,
    "repeat": _repeat,
    "gather_csr": _gather_csr,
}


def element_sentence(subject: str, dim: int, rank: int, verb: str) -> str:
    if rank == 1:
        return f"{subject} {verb} the cell."
    if rank == 2:
        return f"{subject} {verb} the {slice_noun([dim], 2)}; the {slice_noun([1 - dim], 2)} stays."
    return f"{subject} {verb} the position along dim {dim}; the other coordinates stay."

"""Reads the arguments of each kind of gather or put as a `Lookup`."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from ..._api.keys import read_in_memory
from ..._frameworks import borrow
from ..._rules.dtypes import Array
from ..._rules.keys import Mask, Positions, read_key
from ..._rules.shapes import Shape, lying_along, replaced
from .call import Call
from .index_reading import borrow_index, dim_of, segment_of_each
from .inspection import is_array
from .lookup import Addressing, Chooser, Lookup
from .signatures import Library

_WHOLE = slice(None)
# PyTorch reads a shorter list as a tuple, if it holds more than numbers.
_LONGEST_TUPLE_AS_LIST = 31


def lookup_of(call: Call, table: Shape) -> Lookup:
    return _READERS[call.like](call, table)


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
    *,
    flat: bool = False,
    torch_rules: bool = False,
) -> Lookup:
    keyed = (prod(table),) if flat else table
    key, indices = read_key(tuple(items), keyed, lambda item: item, torch_rules=torch_rules)
    entries = key.index_shape([index.shape for index in indices])
    addressing = Addressing(table, key, entries, tuple(choosers), flat)
    return Lookup(addressing, tuple(indices), given, ignored)


def _slices(call: Call, table: Shape, index: Array, chooser: Chooser, given: Array) -> Lookup:
    """Whole slices along `dim`, or without a `dim` the cells of the table as one row."""
    flat = call.arguments.get("dim") is None
    items = [*[_WHOLE] * (0 if flat else dim_of(call, len(table))), Positions(index)]
    flat = flat and len(table) != 1
    return _lookup(table, items, [chooser], {chooser.role: given}, call.ignored(), flat=flat)


def _index_select(call: Call, table: Shape) -> Lookup:
    index = borrow_index(call.arguments["index"])
    return _slices(call, table, index, Chooser("index", index.shape, (0,)), index)


def _take(call: Call, table: Shape) -> Lookup:
    index = given = _key_array(call.arguments["index"], Library.NUMPY)
    dim = call.arguments.get("dim")
    size = prod(table) if dim is None else table[dim]
    if call.arguments.get("mode") == "clip":
        index = index.astype(np.int64).clip(0, size - 1)
    elif call.arguments.get("mode") == "wrap":
        index = index.astype(np.int64) % size
    return _slices(call, table, index, Chooser("index", index.shape, (0,)), given)


def _repeat(call: Call, table: Shape) -> Lookup:
    repeats, dim = borrow(call.arguments["repeats"]), call.arguments.get("dim")
    index = np.arange(prod(table) if dim is None else table[dim]).repeat(repeats)
    return _slices(call, table, index, Chooser("repeats", repeats.shape, (0,), True), repeats)


def _gather_csr(call: Call, table: Shape) -> Lookup:
    indptr, out = borrow(call.arguments["indptr"]), call.arguments.get("out")
    dim = indptr.ndim - 1
    index = segment_of_each(indptr, int(indptr.max()) if out is None else out.shape[dim])
    lines = _lines(table)[:dim]
    items = [*(Positions(line.reshape(line.shape[: dim + 1])) for line in lines), Positions(index)]
    chooser = Chooser("indptr", indptr.shape, tuple(range(dim + 1)), by_place=True)
    # Entries outside the offsets have the index -1, and read nothing.
    return _lookup(table, items, [chooser], {"indptr": indptr}, ignored=-1)


def _lines(shape: Shape) -> list[Array]:
    """For each dim, its coordinates lying along it."""
    rank = len(shape)
    return [np.arange(size).reshape(lying_along(d, rank, size)) for d, size in enumerate(shape)]


def elementwise(
    table: Shape, dim: int, role: str, index: Array, covered: Shape, ignored: int | None = None
) -> Lookup:
    """The index gives the coordinate along `dim`. The others run over `covered`."""
    items = [Positions(line) for line in replaced(_lines(covered), dim, index)]
    return _lookup(table, items, [Chooser(role, index.shape, (dim,))], {role: index}, ignored)


def flat_lookup(table: Shape, role: str, index: Array) -> Lookup:
    """The index counts through the table as one row."""
    chooser = Chooser(role, index.shape, (0,))
    return _lookup(table, [Positions(index)], [chooser], {role: index}, flat=len(table) != 1)


def _gather(call: Call, table: Shape) -> Lookup:
    index, dim = borrow_index(call.arguments["index"]), dim_of(call, len(table))
    return elementwise(table, dim, "index", index, index.shape, call.ignored())


def _take_along_axis(call: Call, table: Shape) -> Lookup:
    index = borrow_index(call.arguments["index"])
    if call.arguments.get("dim") is None:
        return flat_lookup(table, "index", index.ravel())
    covered = table if call.arguments.get("broadcast", True) else index.shape
    return elementwise(table, dim_of(call, len(table)), "index", index, covered)


def _masked_select(call: Call, table: Shape) -> Lookup:
    mask = borrow(call.arguments["mask"])
    spread = np.broadcast_to(mask, table)
    chooser = Chooser("mask", mask.shape, tuple(range(len(table))), by_place=True)
    return _lookup(table, [Mask(table, spread.nonzero())], [chooser], {"mask": mask})


_READERS: dict[str, Callable[[Call, Shape], Lookup]] = {
    "key": _by_key,
    "gather": _gather,
    "index_select": _index_select,
    "take": _take,
    "embedding": _take,
    "take_along_axis": _take_along_axis,
    "masked_select": _masked_select,
    "repeat": _repeat,
    "gather_csr": _gather_csr,
}

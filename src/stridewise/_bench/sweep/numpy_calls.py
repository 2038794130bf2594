"""NumPy's best spellings of a recipe."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._rules.dtypes import Array
from ..jobs import Call
from ..peers import Spellings
from .operands import Inputs
from .recipes import FLOATS, GATHERS, OVERWRITES, Recipe

_UFUNCS: dict[str | None, np.ufunc] = {
    "sum": np.add,
    "mean": np.add,
    "prod": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}
# Beyond so many elements, `ufunc.at` on several dims is slow to time and never the fastest.
_MOST_FOR_GENERAL_AT = 50_000
# From so many elements a slice, a Python loop over the slices can be the fastest.
_LEAST_FOR_LOOP = 256


def _where(recipe: Recipe, operands: Inputs) -> tuple[Any, ...]:
    """The call's targets, as a key."""
    if recipe.by_row:
        return (*[slice(None)] * recipe.dim, operands.rows)
    return _coordinates(recipe, operands.index)


def _coordinates(recipe: Recipe, index: Array) -> tuple[Array, ...]:
    axes: list[Array] = list(np.indices(index.shape, sparse=True))
    axes[recipe.dim] = index
    return tuple(axes)


def _flat_index(recipe: Recipe, index: Array) -> Array:
    """Each target's place in a packed table."""
    steps = [np.intp(math.prod(recipe.shape[dim + 1 :])) for dim in range(index.ndim)]
    terms = [axis * step for axis, step in zip(_coordinates(recipe, index), steps, strict=True)]
    flat: Array = terms.pop(recipe.dim)
    flat += sum(terms)
    return flat


def _reduce_at(recipe: Recipe, table: Array, where: Any, source: Array) -> None:
    ufunc = _UFUNCS[recipe.reduce]
    if not recipe.include_self:  # a maximum or a minimum may start from any of its terms
        table[where] = source if ufunc.identity is None else ufunc.identity
    ufunc.at(table, where, source)
    if recipe.reduce == "mean":
        counts = np.full(table.shape, recipe.include_self, np.float64)
        np.add.at(counts, where, 1.0)
        table[...] = table / counts.clip(1)


def _writes(recipe: Recipe, operands: Inputs) -> dict[str, Callable[[Array], None]]:
    """Ways to scatter into a table in place."""
    index, rows, source, dim = operands.index, operands.rows, operands.source, recipe.dim
    overwrites, rank = recipe.op in OVERWRITES, len(recipe.shape)

    def write(table: Array, where: Any, values: Array) -> None:
        if overwrites:
            table[where] = values
        else:
            _reduce_at(recipe, table, where, values)

    def by_key(table: Array) -> None:
        write(table, _where(recipe, operands), source)

    def flattened(table: Array) -> None:  # `ufunc.at` has a fast loop only for 1-D operands
        packed = np.ascontiguousarray(table)
        write(packed.ravel(), _flat_index(recipe, index).ravel(), source.ravel())
        if packed is not table:
            table[...] = packed

    def loop(table: Array) -> None:
        ufunc, slices = _UFUNCS[recipe.reduce], table.swapaxes(0, dim)
        for row, values in zip(rows.tolist(), source.swapaxes(0, dim), strict=True):
            ufunc(slices[row], values, out=slices[row])

    def bincount(table: Array) -> None:
        table += np.bincount(rows, source, len(table)).astype(table.dtype, copy=False)

    ways: dict[str, Callable[[Array], None]] = {}
    if overwrites or rank == 1 or source.size <= _MOST_FOR_GENERAL_AT:
        ways["indexing" if overwrites else "ufunc.at"] = by_key
    if rank > 1 and not (overwrites and recipe.by_row):
        ways["flat indexing" if overwrites else "flat ufunc.at"] = flattened
    if recipe.by_row and recipe.include_self and recipe.reduce not in (None, "mean"):
        if source.size // recipe.entries >= _LEAST_FOR_LOOP:
            ways["loop over slices"] = loop
        if rank == 1 and recipe.reduce == "sum" and recipe.dtype in FLOATS:
            ways["bincount"] = bincount
    return ways


def spellings(recipe: Recipe, operands: Inputs) -> Spellings:
    x, index, rows, dim = operands.input, operands.index, operands.rows, recipe.dim

    def scattering(write: Callable[[Array], None]) -> Call:
        def call() -> Any:
            table = x if recipe.in_place else x.copy("K")
            write(table)
            return table

        return call

    if recipe.op == "contiguous":
        yield "ascontiguousarray", lambda: np.ascontiguousarray(x)
    elif recipe.op not in GATHERS:
        for name, write in _writes(recipe, operands).items():
            yield name, scattering(write)
    elif recipe.by_row:
        where = _where(recipe, operands)
        yield "take", lambda: x.take(rows, dim)
        yield "indexing", lambda: x[where]
    else:
        yield "take_along_axis", lambda: np.take_along_axis(x, index, dim)
        yield "flat take", lambda: x.take(_flat_index(recipe, index))

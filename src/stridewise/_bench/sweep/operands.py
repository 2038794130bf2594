"""A recipe's arrays, with values on which every correct spelling gives the same result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..._rules.dtypes import Array
from .recipes import FLOATS, OVERWRITES, Layout, Recipe, Shape, dtype_named


@dataclass
class Inputs:
    input: Any
    index: Any = None  # by element, whatever the op
    rows: Any = None  # the same as a 1-D index, if there is one
    source: Any = None

    def converted(self, convert: Callable[[Array], Any]) -> "Inputs":
        return Inputs(*(None if x is None else convert(x) for x in vars(self).values()))


def _laid_out(values: Array, layout: Layout) -> Array:
    *outer, inner = (values.shape[dim] for dim in layout.order)
    if layout.kind in ("sliced", "stepped"):
        wider = np.zeros((*outer, 2 * inner), values.dtype)
        memory = wider[..., :inner] if layout.kind == "sliced" else wider[..., ::2]
    else:
        memory = np.empty((*outer, inner), values.dtype)
    array = memory.transpose(np.argsort(layout.order))
    array[...] = values
    return array


def _values(rng: np.random.Generator, recipe: Recipe, shape: Shape) -> Array:
    values: Array
    if recipe.reduce in ("sum", "mean"):  # small whole numbers add up exactly in any order
        values = rng.integers(-4, 5, shape, np.int8)
    elif recipe.reduce == "prod":  # never overflows, and never becomes a slow denormal
        values = 2 * rng.integers(0, 2, shape, np.int8) - 1
    elif recipe.dtype in FLOATS:
        values = rng.random(shape, np.float32)
    else:
        values = rng.integers(2**31, size=shape, dtype=np.int32)
    return np.asarray(values, dtype_named(recipe.dtype))


def _index(rng: np.random.Generator, recipe: Recipe, shape: Shape, dim: int) -> Array:
    slots = recipe.shape[recipe.dim]
    if recipe.pattern == "constant":
        return np.full(shape, rng.integers(slots), recipe.index_dtype)
    if recipe.pattern == "Zipf":  # the slot of rank k is drawn about in proportion to 1 / k
        ranks: Array = ((slots + 1) ** rng.random(shape)).astype(np.int64).clip(1, slots)
        return np.take(rng.permutation(slots).astype(recipe.index_dtype), ranks - 1)
    index = rng.integers(slots, size=shape).astype(recipe.index_dtype, copy=False)
    if recipe.pattern == "sorted":
        index.sort(dim)
    return index


def build(recipe: Recipe) -> Inputs:
    rng, dim, moved = np.random.default_rng(recipe.number), recipe.dim, recipe.moved_shape
    operands = Inputs(_laid_out(_values(rng, recipe, recipe.shape), recipe.layout))
    if recipe.op == "contiguous":
        return operands
    if recipe.by_row:
        rows = operands.rows = _index(rng, recipe, (recipe.entries,), 0)
        strides = [rows.itemsize if d == dim else 0 for d in range(len(moved))]
        operands.index = as_strided(rows, moved, strides)
    else:
        operands.index = _index(rng, recipe, moved, dim)
    if recipe.source_layout:
        if recipe.op in OVERWRITES:
            # Peers do not say which write to a repeated target wins, so all of them are equal.
            source = np.take_along_axis(_values(rng, recipe, recipe.shape), operands.index, dim)
        else:
            source = _values(rng, recipe, moved)
        operands.source = _laid_out(source, recipe.source_layout)
    return operands

"""Torch's best spellings of a recipe. An index is widened to int64 beforehand, for free."""

from functools import partial

from ..jobs import Call
from ..peers import Spellings
from .operands import Inputs
from .recipes import GATHERS, OVERWRITES, Recipe


def spellings(recipe: Recipe, tensors: Inputs) -> Spellings:
    x, source, dim, reduce = tensors.input, tensors.source, recipe.dim, recipe.reduce
    if recipe.op == "contiguous":
        yield "contiguous", x.contiguous
        return

    def method(name: str, *arguments: object, **options: object) -> tuple[str, Call]:
        name += "_" * recipe.in_place
        return name, partial(getattr(x, name), *arguments, **options)

    if recipe.by_row:
        rows = tensors.rows.long()
        index = rows.as_strided(tensors.index.shape, tensors.index.stride())
        where = (*[slice(None)] * dim, rows)
    else:
        index = tensors.index.long()

    def assign() -> object:
        table = x if recipe.in_place else x.clone()
        table[where] = source
        return table

    if recipe.op in GATHERS:
        yield method("gather", dim, index)
        if recipe.by_row:
            yield method("index_select", dim, tensors.rows)
            yield "indexing", lambda: x[where]
        if x.ndim == 1:
            yield method("take", index)
    elif recipe.op in OVERWRITES:
        yield method("scatter", dim, index, source)
        if recipe.by_row:
            yield method("index_copy", dim, rows, source)
            yield "indexing", assign
    elif reduce == "sum" and recipe.include_self:
        yield method("scatter_add", dim, index, source)
        if recipe.by_row:
            yield method("index_add", dim, rows, source)
        if recipe.by_row and recipe.index_dtype == "int32":  # which takes another of torch's paths
            yield "index_add, int32", method("index_add", dim, tensors.rows, source)[1]
    else:
        yield method("scatter_reduce", dim, index, source, reduce, include_self=recipe.include_self)
        if recipe.by_row and reduce != "sum":
            yield method(
                "index_reduce", dim, rows, source, reduce, include_self=recipe.include_self
            )

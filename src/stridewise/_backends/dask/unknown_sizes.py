"""An aggregate of arrays that one filter has cut down, whose chunks' lengths nobody knows yet.

Each chunk of entries is reduced whole, so the plan can be made as if every length were 1. The tasks
check that the chunks which they pair up are equally long.
"""

import math
from collections.abc import Callable
from typing import Any

import dask.array as da

from ..._frameworks.framework import Operands
from ..._primitives.aggregate import Aggregate
from ..._rules.shapes import replaced
from .chunks import Unmeasured, is_lazy


def with_placeholder_lengths(op: Aggregate, operands: Operands) -> Operands:
    """Declare each chunk to be 1 long, if all the per-entry operands have unknown lengths and the
    same number of chunks. Otherwise return the operands unchanged."""
    named: dict[str, Any] = dict(zip(op.roles, operands, strict=True))
    dims = dict.fromkeys(["groups", "take", "weight"], 0)
    if named["take"] is None:
        dims |= dict.fromkeys(["src", "mask"], op.dim)
    dims = {name: dim for name, dim in dims.items() if named.get(name) is not None}
    if not all(_is_unknown(named[name], dim) for name, dim in dims.items()):
        return operands
    if len({named[name].numblocks[dim] for name, dim in dims.items()}) != 1:
        return operands
    for name, dim in dims.items():
        array, dim = named[name], dim % named[name].ndim
        chunks = replaced(array.chunks, dim, (1,) * array.numblocks[dim])
        named[name] = da.Array.__new__(Unmeasured, array.dask, array.name, chunks, meta=array._meta)
        named[name].unknown_dim = dim
    return tuple(named.values())


def gathered_by_chunk(gather: Callable[[Any, Any], Any], table: Any, index: Any, dim: int) -> Any:
    """A row of the table for each entry. Every chunk of the index meets the whole table."""
    table, axes = da.asarray(table), tuple(range(table.ndim))
    entries = table.ndim  # a new axis
    return da.blockwise(
        gather,
        replaced(axes, dim, entries),
        *(table, axes, index, (entries,)),
        concatenate=True,
        align_arrays=False,
        meta=table._meta,
    )


def _is_unknown(array: Any, dim: int) -> bool:
    return is_lazy(array) and -array.ndim <= dim < array.ndim and math.isnan(array.shape[dim])

"""A gather or a scatter by a key of one index array and slices, as the plain one on a view."""

from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from ..._errors import UnsupportedError
from ..._primitives.gather import GATHER
from ..._primitives.keyed import Keyed, KeyedScatter, trimmed
from ..._primitives.primitive import Plan, Primitive, Spec
from ..._primitives.scatter import SCATTER
from ..._rules.dtypes import INT64, Array
from ..._rules.index_rule import BY_ROW, NOWHERE, nowhere_if
from ..index_values import readable
from . import gather_graph, scatter_graph
from .chunks import is_lazy


def _ignored_after_wrapping(op: Keyed) -> int | None:
    """An ignored value that is in range could be mistaken for a wrapped one, so it is replaced."""
    (ignored,), (size,) = op.ignored_each, op.key.indexed_sizes
    if ignored is None:
        return nowhere_if(op.ignored)
    return NOWHERE if -size <= ignored < size else ignored


def _from_the_end(index: Array, size: int, ignored: int | None, replacement: int) -> Array:
    # A value below -size stays as it is, so that the error quotes what the user wrote.
    wide = readable(index).astype(INT64, copy=False)
    wrapped = np.where((-size <= wide) & (wide < 0), wide + size, wide)
    return wrapped if ignored is None else np.where(wide == ignored, replacement, wrapped)


def _view_and_index(op: Keyed, input: Any, indices: tuple[Any, ...]) -> tuple[Any, Any]:
    if len(indices) != 1 or not all(isinstance(kept, range) for kept in op.key.view):
        raise UnsupportedError("only a key of one index array and slices has a lazy form")
    flat = indices[0].reshape(-1)
    how: Any = op.key.indexed_sizes[0], op.ignored_each[0], _ignored_after_wrapping(op)
    wrapped = (
        flat.map_blocks(_from_the_end, *how, dtype=INT64)
        if is_lazy(flat)
        else _from_the_end(flat, *how)
    )
    return input[op.key.basic()], wrapped


def _plain_plan(plan: Plan, primitive: Primitive, *operands: Any) -> Plan:
    op: Keyed = plan.primitive
    rule = BY_ROW.ignoring(_ignored_after_wrapping(op))
    plain = primitive.along(op.key.place, name=op.name, rule=rule).plan(
        *(x if x is None else Spec(x.shape, x.dtype) for x in operands)
    )
    return replace(plain, bounds=(plain.bounds[0]._replace(wraps=True),))


def gather(plan: Plan, input: Any, *indices_and_fill: Any) -> list[Any]:
    op: Keyed = plan.primitive
    count = len(op.indices)
    operands = *_view_and_index(op, input, indices_and_fill[:count]), *indices_and_fill[count:]
    (gathered,) = gather_graph.gather(_plain_plan(plan, GATHER, *operands), *operands)
    return [gathered.reshape(plan.results[0].shape)]


def scatter(plan: Plan, input: Any, values: Any, *indices: Any) -> list[Any]:
    op: KeyedScatter = plan.primitive
    view, index = _view_and_index(op, input, indices)
    named = op.key.around(op.index_shape(plan))
    values = values.reshape(trimmed(values.shape, len(named))).astype(input.dtype)
    source = np.broadcast_to(values, named).reshape(op.key.around(index.shape))
    plain = _plain_plan(plan, SCATTER.along(0, reducer=op.reducer), view, index, source, None)
    (updated,) = scatter_graph.scatter(plain, view, index, source, None)
    if op.key.view == tuple(map(range, input.shape)):
        return [updated]
    result = input.copy() if is_lazy(input) else da.from_array(input.copy())
    if updated.size:  # Dask refuses to assign nothing
        result[op.key.basic()] = updated
    return [result]

"""The table of the gathers and scatters that our kernels run, by their ATen names.

Each function takes whether its result may be deferred, and then the op's own arguments, with an
`Expression` for any deferred rows. It gives the result, or raises `Fallback`.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._backends.sorted_index import SortedIndex
from .._frameworks.torch import private
from .._rules.reducers import MAX, MEAN, MIN, PROD, SUM, Reducer
from .._rules.shapes import Shape, lying_along, replaced, wrap_dim
from . import kernels, sorts
from .expression import Expression, Gather
from .fallback import FLOATS, LAYOUT, REFUSED, Fallback, require
from .ops import Handler, aten, in_c_order, miniature, or_fallback, overload
from .reductions import counts_of, scatter_into
from .row_ops import scaled

# Narrower rows cost less to write out than their index does to copy.
LEAST_DEFERRED_WIDTH = 2
# A fused scatter touches every row of its target, so it loses if the entries are this much fewer.
_MOST_ROWS_PER_ENTRY = 4

_INDEX_DTYPES = (torch.int64, torch.int32)
_MOVED_DTYPES = (*FLOATS, *_INDEX_DTYPES, torch.int16, torch.int8, torch.uint8, torch.bool)
_REDUCERS = {"sum": SUM, "mean": MEAN, "amax": MAX, "amin": MIN, "prod": PROD}
_IDENTITIES = {SUM: 0.0, MEAN: 0.0, MAX: -math.inf, MIN: math.inf}


def _check(table: Any, dim: int, index: Any) -> int:
    """The dim, counted from the first."""
    require(isinstance(table, Tensor) and isinstance(index, Tensor))
    require(table.dtype in _MOVED_DTYPES and index.dtype in _INDEX_DTYPES)
    require(table.ndim and index.ndim and table.numel() and index.numel())
    return wrap_dim(dim, table.ndim)


def _row_index(index: Tensor, dim: int, table: Shape) -> Tensor | None:
    """The 1-D index, if `index` is one that was expanded or repeated so as to name whole rows."""
    if index.ndim != len(table) or index.shape != replaced(table, dim, index.shape[dim]):
        return None
    strides = index.stride()
    vector = index.as_strided((index.shape[dim],), (strides[dim],))
    if any(strides[d] and size > 1 for d, size in enumerate(table) if d != dim):
        expanded = vector.view(lying_along(dim, index.ndim, -1)).expand(index.shape)
        # The first row shows at once that most other indices are not of this kind.
        for rows in (1, len(vector)):
            if not torch.equal(index.narrow(dim, 0, rows), expanded.narrow(dim, 0, rows)):
                return None
    return vector


def _only_vector(indices: list[Tensor | None]) -> tuple[int, Tensor] | None:
    """The dim and the index of a key such as `x[:, index]`."""
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    is_vector = len(given) == 1 and given[0][1].ndim == 1 and given[0][1].dtype in _INDEX_DTYPES
    return given[0] if is_vector else None


def _trial_of_key(table: Any, indices: list[Any]) -> Tensor:
    """Checks a key, and gives a miniature of `table[indices]` as torch lays it out."""
    given = [index for index in indices if index is not None]
    require(all(isinstance(x, Tensor) and x.ndim and x.numel() for x in (table, *given)))
    require(table.dtype in _MOVED_DTYPES)
    require(all(index.dtype in (*_INDEX_DTYPES, torch.bool) for index in given))
    require(all(index.ndim == 1 or index.is_contiguous() for index in given), LAYOUT)
    keys = [
        x if x is None else x.new_full(miniature(x).shape, x.dtype is torch.bool) for x in indices
    ]
    return or_fallback(aten.index.Tensor, miniature(table), keys)


def _index_select(defers: bool, table: Tensor, dim: int, index: Tensor) -> Expression | Tensor:
    dim = _check(table, dim, index)
    require(index.ndim == 1)
    count, size = len(index), table.shape[dim]
    # Deferring takes a copy of the table, so the table must be smaller than the rows.
    pays = size < count and table.numel() >= size * LEAST_DEFERRED_WIDTH
    if defers and pays and table.dtype in FLOATS:
        take = sorts.snapshot(kernels.borrowed(index), size)
        return Gather(kernels.copy(table), dim, take)
    return kernels.index_select(table, dim, index)


def _gather(
    defers: bool, table: Tensor, dim: int, index: Tensor, sparse_grad: bool = False
) -> Expression | Tensor:
    dim = _check(table, dim, index)
    if (take := _row_index(index, dim, tuple(table.shape))) is not None:
        return _index_select(defers, table, dim, take)
    return kernels.gather(table, dim, index)


def _index(defers: bool, table: Tensor, indices: list[Tensor | None]) -> Expression | Tensor:
    require(in_c_order(_trial_of_key(table, indices)), LAYOUT)
    if vector := _only_vector(indices):
        try:
            return _index_select(defers, table, *vector)
        except IndexError:  # a negative index is valid here
            pass
    result = kernels.index(table, indices)
    require(result.numel())
    return result


def _embedding(defers: bool, table: Tensor, index: Tensor, *options: Any) -> Expression | Tensor:
    require(isinstance(index, Tensor) and len(table.shape) == 2)
    if index.ndim == 1:
        return _index_select(defers, table, 0, index)
    _check(table, 0, index)
    return kernels.index_select(table, 0, index.reshape(-1)).view(*index.shape, -1)


def _embedding_backward(
    defers: bool, grad: Any, index: Tensor, size: int, padding: int, by_frequency: bool
) -> Tensor:
    require(not by_frequency and grad.dtype in FLOATS)
    if isinstance(grad, Tensor):
        grad = grad.reshape(-1, grad.shape[-1])
    require(len(grad.shape) == 2)
    zeros = torch.zeros((), dtype=grad.dtype, device="cpu").expand(size, grad.shape[1])
    result = _index_add(True, False, kernels.copy(zeros), 0, index.reshape(-1), grad)
    if padding >= 0:
        result[padding] = 0
    return result


def _check_target(in_place: bool, base: Any, source: Any, *indices: Tensor | None) -> None:
    require(isinstance(base, Tensor))
    require(source.dtype == base.dtype, REFUSED)
    require(base.dtype in (*FLOATS, *_INDEX_DTYPES))
    require(in_place or in_c_order(base), LAYOUT)
    if in_place:  # torch refuses some overlaps, where our kernels would work on a copy
        others = (x.untyped_storage() for x in (source, *indices) if isinstance(x, Tensor))
        shared = any(other is base.untyped_storage() for other in others)
        require(not shared, "its target shares memory with an operand")


def _scatter(
    in_place: bool,
    base: Tensor,
    dim: int,
    index: Tensor,
    source: Expression | Tensor,
    reducer: Reducer = SUM,
    include_self: bool = True,
) -> Tensor:
    """By row if the index is 1-D, and otherwise by element."""
    _check_target(in_place, base, source, index)
    require(len(source.shape) == base.ndim, REFUSED)
    require(base.dtype in FLOATS or reducer is not MEAN)
    if isinstance(source, Expression):
        return _scatter_rows(in_place, base, dim, index, source, reducer, include_self)
    if reducer is SUM and include_self and (counts := _counted(base, index, source)) is not None:
        return base.add_(counts) if in_place else (base + counts).to(base.dtype)
    options = {"reducer": reducer, "include_self": include_self, "in_place": in_place}
    return kernels.scatter(base, dim, index, source, **options)


def _scatter_rows(
    in_place: bool,
    base: Tensor,
    dim: int,
    index: Tensor,
    rows: Expression,
    reducer: Reducer,
    include_self: bool,
) -> Tensor:
    size = base.shape[dim]
    require(index.shape == (rows.count,) and rows.dim == dim and reducer is not PROD)
    require(rows.shape == replaced(base.shape, dim, rows.count), REFUSED)
    require(not in_place or (size <= _MOST_ROWS_PER_ENTRY * rows.count and base.is_contiguous()))
    groups = sorts.checked(kernels.borrowed(index), size)
    if in_place and include_self and reducer is not MEAN:
        scatter_into(base, None, groups, reducer, rows)
        return base
    result = kernels.empty(tuple(base.shape), base.dtype)
    start = base if include_self else base.new_full((), _IDENTITIES[reducer]).expand(base.shape)
    scatter_into(result, start, groups, SUM if reducer is MEAN else reducer, rows)
    if reducer is MEAN or not include_self:
        counts = counts_of(groups, size).view(lying_along(dim, base.ndim, size))
        if reducer is MEAN:
            result /= counts + include_self
        if not include_self:
            torch.where(counts > 0, result, base, out=result)
    return base.copy_(result) if in_place else result


def _counted(base: Tensor, index: Tensor, source: Tensor) -> Tensor | None:
    """A scatter of ones counts the entries, as for degrees or a mean. A sort has those counts."""
    if base.ndim != 1 or source.shape != index.shape or not kernels.is_all_ones(source):
        return None
    sort = sorts.sort_or_index(kernels.borrowed(index), len(base))
    return counts_of(sort, len(base)) if isinstance(sort, SortedIndex) else None


def _index_add(
    in_place: bool, defers: bool, base: Tensor, dim: int, index: Tensor, source: Any, alpha: Any = 1
) -> Tensor:
    dim = _check(base, dim, index)
    require(index.ndim == 1 and type(alpha) in (int, float))
    if alpha != 1 or type(alpha) is float:
        require(source.dtype in FLOATS)
    if alpha != 1:
        source = scaled(source, alpha) if isinstance(source, Expression) else source * alpha
    return _scatter(in_place, base, dim, index, source)


def _index_reduce(
    in_place: bool,
    defers: bool,
    base: Tensor,
    dim: int,
    index: Tensor,
    source: Any,
    reduce: str,
    include_self: bool = True,
) -> Tensor:
    dim = _check(base, dim, index)
    require(index.ndim == 1 and reduce in _REDUCERS and reduce != "sum")
    return _scatter(in_place, base, dim, index, source, _REDUCERS[reduce], include_self)


def _scatter_reduce(
    in_place: bool,
    defers: bool,
    base: Tensor,
    dim: int,
    index: Tensor,
    source: Any,
    reduce: str = "sum",
    include_self: bool = True,
) -> Tensor:
    dim = _check(base, dim, index)
    require(index.ndim == base.ndim, REFUSED)
    require(reduce in _REDUCERS)
    groups = _row_index(index, dim, tuple(base.shape)) if index.shape == source.shape else None
    index = index if groups is None else groups
    return _scatter(in_place, base, dim, index, source, _REDUCERS[reduce], include_self)


def _index_put(
    in_place: bool,
    defers: bool,
    base: Tensor,
    indices: list[Tensor | None],
    values: Any,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Tensor:
    require(accumulate)
    trial = _trial_of_key(base, indices)
    if isinstance(values, Expression):
        if (vector := _only_vector(indices)) is None:
            raise Fallback
        return _scatter(in_place, base, *vector, values)
    _check_target(in_place, base, values, *indices)
    require(values.ndim <= trial.ndim)
    return kernels.index_accumulate(base, indices, values, in_place)


def _scatter_value(defers: bool, base: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """The gradient of a scatter without `include_self` clears the rows that were named."""
    dim = _check(base, dim, index)
    groups = _row_index(index, dim, tuple(base.shape))
    require(groups is not None and base.dtype in FLOATS and value == 0 and in_c_order(base))
    require(math.copysign(1, value) > 0)
    named = counts_of(sorts.checked(kernels.borrowed(groups), base.shape[dim]), base.shape[dim]) > 0
    return base.masked_fill(named.view(lying_along(dim, base.ndim, len(named))), 0)


def _clone(defers: bool, tensor: Tensor, memory_format: Any = None) -> Tensor:
    """What `contiguous` calls, as does a `reshape` that cannot be a view."""
    require(isinstance(tensor, Tensor) and tensor.dtype in _MOVED_DTYPES)
    require(memory_format == torch.contiguous_format)
    return kernels.copy(tensor)


INDEXING_OPS: dict[Any, Handler] = {
    aten.index_select.default: _index_select,
    aten.gather.default: _gather,
    aten.index.Tensor: _index,
    aten.embedding.default: _embedding,
    aten.embedding_dense_backward.default: _embedding_backward,
    overload(private.INDEX_PUT_IN_PLACE): partial(_index_put, True),
    aten.scatter.value: _scatter_value,
    aten.clone.default: _clone,
}
_SCATTERS: dict[str, Handler] = {
    "index_add": _index_add,
    "index_reduce": _index_reduce,
    "index_put": _index_put,
    "scatter_add": _scatter_reduce,
    "scatter_reduce.two": _scatter_reduce,
}
for _name, _scatters in _SCATTERS.items():
    INDEXING_OPS[overload(_name)] = partial(_scatters, False)
    INDEXING_OPS[overload(_name, "_")] = partial(_scatters, True)

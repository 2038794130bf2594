"""The softmax of groups, as two aggregates and two gathers with elementwise steps between them."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from ..._primitives.aggregate import AGGREGATE
from ..._primitives.gather import GATHER
from ..._primitives.primitive import Plan, Primitive, Spec
from ..._rules.dtypes import Array, DType, widened
from ..._rules.index_rule import BY_ROW
from ..._rules.reducers import MAX, SUM, Reducer
from . import gather_graph, scatter_graph
from .chunks import is_lazy


def _planned(form: Callable[..., list[Any]], primitive: Primitive, *arrays: Any) -> Any:
    plan = primitive.plan(*(x if x is None else Spec(x.shape, x.dtype) for x in arrays))
    return form(plan, *arrays)[0]


def _quietly(step: Callable[..., Array], dtype: DType, *blocks: Array) -> Array:
    with np.errstate(all="ignore"):
        return step(*blocks).astype(dtype, copy=False)


def _blockwise(step: Callable[..., Array], dtype: DType, *arrays: Any) -> Any:
    dims = tuple(range(arrays[0].ndim))
    pairs = [item for array in arrays for item in (array, dims)]
    meta = np.empty((0,) * len(dims), dtype)
    return da.blockwise(_quietly, dims, step, None, dtype, None, *pairs, meta=meta)


def _shifted(scores: Array, peaks: Array) -> Array:
    """Scores minus their group's max, or -inf in a wholly masked group or an ignored entry."""
    return np.where(peaks == -np.inf, -np.inf, scores.astype(peaks.dtype) - peaks)


def _shares(shifted: Array, totals: Array) -> Array:
    shares: Array = np.exp(shifted) / np.where(totals == 0, 1, totals)
    return shares


def _log_shares(shifted: Array, totals: Array) -> Array:
    logs: Array = shifted - np.log(np.where(totals == 0, 1, totals))
    return logs


def group_softmax(plan: Plan, src: Any, groups: Any) -> list[Any]:
    op, dtype = plan.primitive, plan.results[0].dtype
    wide = widened(dtype)
    if not is_lazy(src):
        src = da.from_array(src.copy(), {op.dim: groups.chunks[0]})
    if not is_lazy(groups):
        groups = da.from_array(groups.copy(), (src.chunks[op.dim],))

    def for_each_entry(values: Any, reducer: Reducer, dtype: DType, if_ignored: float) -> Any:
        options = {"name": op.name, "size": op.size, "ignored_group": op.ignored}
        reduce = AGGREGATE.along(op.dim, reducer=reducer, dtype=dtype, **options)
        fill = np.array(if_ignored, dtype)
        table = _planned(scatter_graph.aggregate, reduce, values, groups, None, None, fill, None)
        spread = GATHER.along(op.dim, name=op.name, rule=BY_ROW.ignoring(op.ignored))
        return _planned(
            gather_graph.gather, spread, table, groups, *[fill] * (op.ignored is not None)
        )

    shifted = _blockwise(_shifted, wide, src, for_each_entry(src, MAX, wide, -np.inf))
    totals = for_each_entry(_blockwise(np.exp, wide, shifted), SUM, np.dtype(np.float64), 0)
    return [_blockwise(_log_shares if op.log else _shares, dtype, shifted, totals)]

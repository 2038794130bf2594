"""The kernels that chain several native kernels, with NumPy steps between them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _native as native
from ..._native import reuse
from ..._primitives.aggregate import AGGREGATE
from ..._primitives.gather import GATHER
from ..._primitives.primitive import Plan
from ..._primitives.scatter import SCATTER
from ..._primitives.winners import Winners
from ..._rules.dtypes import Array, widened
from ..._rules.reducers import MAX, SUM, TOTAL, Reducer
from ..._rules.shapes import lying_along, replaced
from ..sorted_index import unsorted
from .results import Compute, Kernel

# The gradient of a max or min is routed this many elements at a time, to keep temporaries small.
_SLAB = 1 << 16


def group_softmax(plan: Plan, compute: Compute) -> Kernel:
    """Each group's maximum, the exponentials, each group's sum, and a division."""
    op, (shape, dtype, _) = plan.primitive, plan.results[0]
    wide, steps = widened(dtype), native.module.softmax_steps
    three_dims = (math.prod(shape[: op.dim]), -1, math.prod(shape[op.dim + 1 :]))

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        src, groups = arrays
        scores, index = src.astype(wide, copy=False), unsorted(groups)
        work = result if result.dtype == wide else reuse.empty(shape, wide)

        def reduced(values: Array, reducer: Reducer, fill: float) -> Array:
            aggregate = AGGREGATE.along(
                op.dim, reducer=reducer, size=op.size, ignored_group=op.ignored
            )
            table: Array = compute(aggregate, values, index, None, None, np.array(fill, wide), None)
            return table

        def step(name: str, values: Array, table: Array) -> None:
            if not values.flags.c_contiguous:
                native.module.copy(work, values)
                values = work
            out, values, table = (array.reshape(three_dims) for array in (work, values, table))
            native.module.softmax_step(
                out, values, table, index, step=steps[name], ignored=op.ignored
            )

        peaks = reduced(scores, MAX, -np.inf)
        if not peaks.size or not src.size:  # so any entries are ignored
            result[...] = -np.inf if op.log else 0
            return
        # In a group that is wholly masked, these two make every entry 0 rather than NaN.
        peaks[peaks == -np.inf] = 0
        step("subtract_and_exp", scores, peaks)
        totals = reduced(work, TOTAL, 0)
        totals[totals == 0] = 1
        if op.log:
            step("subtract", scores, peaks)
            step("subtract", work, np.log(totals, out=totals))
        else:
            step("divide", work, totals)
        if work is not result:
            with np.errstate(over="ignore"):  # a very small log-probability is -inf in float16
                result[...] = work

    return kernel


def winners(plan: Plan, compute: Compute) -> Kernel:
    op: Winners = plan.primitive
    dim, shape, dtype = op.dim, plan.shape("arg"), plan.results[0].dtype
    step = max(1, _SLAB // max(1, math.prod(replaced(shape, dim, 1))))
    gather, add = GATHER.along(dim), SCATTER.along(dim, reducer=SUM)

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        arg, take, table, src, weight = arrays
        result[...] = 0
        for start in range(0, shape[dim] if result.size else 0, step):
            slab = (*[slice(None)] * dim, slice(start, start + step))
            won, entries = arg[slab] >= 0, np.maximum(arg[slab], 0)
            rows = entries if take is None else unsorted(take).take(entries) * won
            terms: Any = dtype.type(1) if table is None else table[slab].astype(dtype, copy=False)
            with np.errstate(all="ignore"):
                if src is not None:
                    terms = terms * compute(gather, src, rows).astype(dtype, copy=False)
                if weight is not None:
                    factors = compute(gather, by_entry(weight), entries)
                    terms = terms * factors.astype(dtype, copy=False)
            terms = np.where(won, terms, 0)
            if op.towards == "table":
                result[slab] = terms
            elif op.towards == "src":
                compute(add, result, rows, terms, None, out=result)
            else:
                add_by_entry(result, entries, terms)

    def by_entry(weight: Array) -> Array:
        """A weight for each element of each entry."""
        assert op.weight_shape is not None
        entries = replaced(shape, dim, op.weight_shape[dim])
        return np.broadcast_to(weight.reshape(op.weight_shape), entries)

    def add_by_entry(result: Array, entries: Array, terms: Array) -> None:
        """Several columns may share a weight, so its cells are addressed by their flat numbers."""
        cells: Array = np.zeros((), np.int64)
        for d, size in enumerate(result.shape):
            lying = lying_along(d, result.ndim, size)
            cells = cells * size + (entries if d == dim else np.arange(size).reshape(lying))
        flat = result.reshape(-1)
        compute(add.along(0), flat, cells.reshape(-1), terms.reshape(-1), None, out=flat)

    return kernel

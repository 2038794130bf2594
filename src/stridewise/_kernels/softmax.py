"""group_softmax: each group's maximum, the exponentials, each group's sum, and a division."""

import math
from typing import Any

import numpy as np

from .._errors import DTypeError
from . import native
from .aggregation import aggregate, entry_dim
from .checks import Array, Destination, native_order
from .floats import is_float, is_half
from .indices import readable
from .results import result_array
from .sorting import SortedIndex, entry_index, group_count

# In the order of the native enum.
SUBTRACT, SUBTRACT_AND_EXP, DIVIDE = range(3)


def group_softmax(
    op: str, destination: Destination, src: Array, groups: Any, *, dim: Any, size: Any, log: bool
) -> None:
    dim = entry_dim(op, src.shape, dim)
    scores = native_order(src)
    if not is_float(scores.dtype):
        raise DTypeError(f"{op}: src must hold floats, not {src.dtype}")
    index = entry_index(op, "groups", groups)
    size = group_count(op, groups if isinstance(groups, SortedIndex) else index, size)
    if is_half(scores.dtype):
        scores = scores.astype(np.float32)
    peaks = aggregate(op, np.empty, scores, index, "max", dim=dim, size=size, fill=-np.inf)
    out = result_array(op, destination, src.shape, src.dtype)
    work = out if out.dtype == scores.dtype else np.empty(src.shape, scores.dtype)

    def flat(array: Array) -> Array:
        return array.reshape(math.prod(src.shape[:dim]), -1, math.prod(src.shape[dim + 1 :]))

    def step(kind: int, values: Array, table: Array) -> None:
        if not values.flags.c_contiguous:
            native.module.copy(work, values)
            values = work
        native.module.softmax_step(flat(work), flat(values), flat(table), readable(index), kind)

    if not src.size:
        return
    # In a group that is wholly masked, these two make every entry 0 rather than NaN.
    peaks[peaks == -np.inf] = 0
    step(SUBTRACT_AND_EXP, scores, peaks)
    totals = aggregate(op, np.empty, work, index, "sum", dim=dim, size=size)
    totals[totals == 0] = 1
    if log:
        step(SUBTRACT, scores, peaks)
        step(SUBTRACT, work, np.log(totals, out=totals))
    else:
        step(DIVIDE, work, totals)
    if work is not out:
        with np.errstate(over="ignore"):  # a very small log-probability is -inf in float16
            out[...] = work

"""Whether a cell of a real result is what its traced terms reduce to."""

from typing import Any

import numpy as np

from ..._api.by_group import aggregate
from ..._rules.dtypes import Array, double, float_limits, is_number
from ..._rules.reducers import ASSIGN, VAR, Reducer, Vjp
from ..snapshot import same_value, value_at
from ..step import Disagreement


def check(
    real: Array, terms: Array, reducer: Reducer = ASSIGN, weight: Any = None, **options: Any
) -> None:
    """`real` has one element. The terms are reduced as one group, with `aggregate`'s options."""
    dtype = real.dtype
    if reducer is ASSIGN:
        expected, rounds = terms[-1:].astype(dtype), False
    else:
        rounds = is_number(dtype) and dtype.kind not in "biu"
        if reducer.dtype is None and is_number(dtype):
            options["dtype"] = wide = double(dtype) if rounds else dtype
            terms, weight = terms.astype(wide), None if weight is None else weight.astype(wide)
        elif weight is not None:  # Then it only matters which products are zero.
            terms, weight = np.multiply(terms, weight, dtype=complex), None
        groups = np.zeros(terms.size, np.int64)
        expected = aggregate(terms, groups, reducer.name, size=1, weight=weight, **options)
    if same_value(value_at(real, 0), value_at(expected, 0)):
        return
    if not rounds:
        raise Disagreement
    sizes = abs(terms if weight is None or reducer.gives_floats else terms * weight)
    scale = abs(expected[0]) + (sizes**2 if reducer is VAR else sizes).sum()
    limits, found = float_limits(dtype), real.astype(expected.dtype)[0]
    # This bounds the error of any order of rounding. After a NaN or an overflow, nothing does.
    slack = float(limits.eps) * (scale + (reducer.vjp is Vjp.SOFTMAX)) + float(limits.tiny)
    is_close = abs(found - expected[0]) <= (terms.size + 2) * slack
    if not is_close and (scale <= float(limits.max) or np.isfinite(found + expected[0])):
        raise Disagreement

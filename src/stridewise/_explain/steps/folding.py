"""Reduces the traced terms of a cell, to check them against what the op really returned."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._rules.dtypes import Array, float_limits
from ..._rules.reducers import Reducer, Slope
from .snapshot import same_value

Check = Callable[[Any], bool]


def check_for(terms: Array, reducer: Reducer, dtype: np.dtype[Any]) -> Check:
    """A test of whether a value can be the reduction of `terms`. It keeps no array alive."""
    if reducer.ufunc is None:
        return partial(same_value, terms[-1:].astype(dtype).item())
    if dtype.kind in "biu":
        return partial(same_value, _fold_integers(terms.astype(dtype), reducer))
    wide = terms.astype(np.complex128 if dtype.kind == "c" else np.float64)
    expected = reducer.ufunc.reduce(wide) / (wide.size if reducer.averages else 1)
    scale = abs(expected) if reducer.slope is Slope.PRODUCT else np.abs(wide).sum()
    limits = float_limits(dtype)
    # PyTorch rounds in its own order and precision; this bounds any order's error.
    slack = (terms.size + 2) * (float(limits.eps) * scale + float(limits.tiny))
    if not scale <= float(limits.max):
        # NaN or overflow: what comes out then depends on the order.
        return lambda real: not np.isfinite(real) or not abs(real - expected) > slack
    return lambda real: bool(abs(real - expected) <= slack)


def _fold_integers(terms: Array, reducer: Reducer) -> Any:
    if reducer.averages:
        return sum(terms.tolist()) // terms.size
    assert reducer.ufunc is not None
    return reducer.ufunc.reduce(terms, dtype=terms.dtype.type).item()

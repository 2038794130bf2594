"""Reduces the traced terms of a cell, to check them against what the op really returned."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._rules.dtypes import Array, DType, float_limits
from ..._rules.reducers import ASSIGN, COUNT, FIRST, STD, SUM, Reducer, Vjp
from .snapshot import same_value, value_at

Check = Callable[[Any], bool]


def check_for(
    terms: Array,
    reducer: Reducer,
    dtype: DType,
    weights: Array | None = None,
    correction: float = 1,
) -> Check:
    """A test of whether a value can be the reduction of `terms`. It keeps no array alive.

    The terms have been multiplied by their `weights` already, unless they are a variance's.
    """
    if reducer is COUNT:
        return partial(same_value, terms.size)
    if reducer.vjp is Vjp.END:
        terms = terms[:1] if reducer is FIRST else terms[-1:]
        reducer = ASSIGN if weights is None else SUM  # A product may be rounded otherwise.
    if reducer is ASSIGN:
        return partial(same_value, value_at(terms[-1:].astype(dtype), 0))
    if dtype.kind in "mM":
        return partial(same_value, _fold_times(terms, reducer))
    if dtype.kind in "biu":
        exact = _fold_integers(terms if reducer.averages else terms.astype(dtype), reducer)
        return partial(same_value, np.asarray(exact).astype(dtype).item())
    wide = np.complex128 if dtype.kind == "c" else np.float64
    weights = None if weights is None else weights.astype(wide)
    expected, scale = _fold_floats(terms.astype(wide), reducer, weights, correction)
    limits = float_limits(dtype)
    # PyTorch rounds in its own order and precision; this bounds any order's error.
    slack = (terms.size + 2) * (float(limits.eps) * scale + float(limits.tiny))
    if not scale <= float(limits.max):
        # NaN or overflow: what comes out then depends on the order.
        return lambda real: not np.isfinite(real) or not abs(real - expected) > slack
    return lambda real: bool(abs(real - expected) <= slack)


def _fold_floats(
    terms: Array, reducer: Reducer, weights: Array | None, correction: float
) -> tuple[Any, Any]:
    """The result, and the size that its rounding error is relative to."""
    sizes = np.abs(terms)
    if reducer.vjp is Vjp.SPREAD:
        weights = np.ones(terms.size) if weights is None else weights
        total = weights.sum()
        freedom = total - correction * np.square(weights).sum() / total
        if freedom <= 0 or np.count_nonzero(weights) <= min(correction, 1):
            freedom = np.nan
        deviations = terms - (weights * terms).sum() / total
        variance, scale = ((weights * np.square(x)).sum() / freedom for x in (deviations, sizes))
        return (np.sqrt(variance), np.sqrt(scale)) if reducer is STD else (variance, scale)
    if reducer.vjp is Vjp.SOFTMAX:
        log = np.logaddexp.reduce(terms)
        return log, abs(log) + 1
    if reducer.vjp is Vjp.WEIGHTED:
        weights = np.ones(terms.size) if weights is None else weights
        average = terms.sum() / weights.sum()
        return average, (sizes.sum() + abs(average) * np.abs(weights).sum()) / abs(weights.sum())
    assert reducer.ufunc is not None
    expected = reducer.ufunc.reduce(terms) / (terms.size if reducer.averages else 1)
    return expected, abs(expected) if reducer.vjp is Vjp.PRODUCT else sizes.sum()


def _fold_integers(terms: Array, reducer: Reducer) -> Any:
    if reducer.averages:
        return sum(terms.tolist()) // terms.size
    assert reducer.ufunc is not None
    return reducer.ufunc.reduce(terms, dtype=terms.dtype.type).item()


def _fold_times(terms: Array, reducer: Reducer) -> Any:
    if (missing := np.isnat(terms)).any():
        return terms[missing.argmax()]
    return np.array(_fold_integers(terms.astype(np.int64), reducer)).astype(terms.dtype)[()]

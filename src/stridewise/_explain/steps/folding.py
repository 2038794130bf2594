"""Reduces the traced terms of a cell, to check them against what the op really returned."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._kernels import float_limits
from .reading import Array
from .snapshot import same_value

OVERWRITE = "overwrite"
_SPELLINGS = {"add": "sum", "multiply": "prod", "amax": "max", "amin": "min"}

Check = Callable[[Any], bool]


def reduction_named(name: str) -> str:
    return _SPELLINGS.get(name, name)


def check_for(terms: Array, reduce: str, dtype: np.dtype[Any]) -> Check:
    """A test of whether a value can be the reduction of `terms`. It keeps no array alive."""
    if reduce == OVERWRITE:
        return partial(same_value, terms[-1:].astype(dtype).item())
    if dtype.kind in "biu":
        return partial(same_value, _fold_integers(terms.astype(dtype), reduce))
    wide = terms.astype(np.complex128 if dtype.kind == "c" else np.float64)
    expected = getattr(wide, reduce)()
    scale = abs(expected) if reduce == "prod" else np.abs(wide).sum()
    limits = float_limits(dtype)
    # PyTorch rounds in its own order and precision; this bounds any order's error.
    slack = (terms.size + 2) * (float(limits.eps) * scale + float(limits.tiny))
    if not scale <= float(limits.max):
        # NaN or overflow: what comes out then depends on the order.
        return lambda real: not np.isfinite(real) or not abs(real - expected) > slack
    return lambda real: bool(abs(real - expected) <= slack)


def _fold_integers(terms: Array, reduce: str) -> Any:
    if reduce == "mean":
        return sum(terms.tolist()) // terms.size
    fold = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}[reduce]
    return fold.reduce(terms, dtype=terms.dtype.type).item()

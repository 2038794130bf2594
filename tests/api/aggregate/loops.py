"""The statistics of groups as plain loops, and random calls to compare with them."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tests import reference
from tests.arrays import NUMBERS, pick, random_shape, scrambled

OF_FLOATS = ["var", "std", "logsumexp", "average"]
NAMES = ["sum", "prod", "mean", "max", "min", "count", "first", "last", "any", "all", *OF_FLOATS]


def _kind(dtype):
    return "f" if dtype in reference.HALVES else dtype.kind


def _in_double(name, terms, weights, correction):
    count = len(terms)
    if name == "average":
        return np.sum(terms) / (count if weights is None else np.sum(weights))
    if name == "logsumexp":
        return np.logaddexp.reduce(terms)
    weights = [Fraction(1)] * count if weights is None else weights
    if not np.isfinite(terms).all() or not np.isfinite(np.array(weights, float)).all():
        return np.nan
    exact, weights = list(map(Fraction, terms)), list(map(Fraction, weights))
    total = sum(weights)
    freedom = total and total - correction * sum(w * w for w in weights) / total
    if freedom <= 0:
        return np.nan
    mean = sum(w * x for w, x in zip(weights, exact, strict=True)) / total
    variance = float(
        sum(w * (x - mean) ** 2 for w, x in zip(weights, exact, strict=True)) / freedom
    )
    return math.sqrt(variance) if name == "std" else variance


def _as_given(name, rows, weights, dtype):
    reduce = {"max": "amax", "min": "amin"}.get(name, name)
    kind = reference.accumulator(dtype, reduce)
    terms = [kind(x) for x in rows]
    if weights is not None:
        terms = [reference._times(kind(w), x) for w, x in zip(weights, terms, strict=True)]
    if name in ("first", "last"):
        return terms[0 if name == "first" else -1]
    if name == "mean" and dtype.kind in "biu":
        return kind(sum(map(int, terms)) // len(terms))
    return reference.fold(terms, reduce, kind)[0]


@dataclass
class Call:
    src: np.ndarray
    groups: np.ndarray
    names: tuple
    dim: int
    size: int
    take: np.ndarray | None
    weight: np.ndarray | None
    fill: object
    dtype: np.dtype | None
    skipna: bool
    correction: int
    ignore_index: int | None

    def options(self, convert=lambda x: x):
        given = {name: x for name, x in vars(self).items() if name != "names"}
        return {name: convert(x) if isinstance(x, np.ndarray) else x for name, x in given.items()}

    @np.errstate(all="ignore")
    def expected(self, name, default_float=np.float64):
        src, dim, count = np.ma.getdata(self.src), self.dim, len(self.groups)
        mask, dtype = np.ma.getmaskarray(self.src), self.dtype or src.dtype
        shape = reference._replaced(src.shape, dim, self.size)
        if self.dtype is None and dtype.kind in "biu":
            whole = np.uint64 if dtype.kind == "u" and default_float is np.float64 else np.int64
            dtype = np.dtype({"sum": whole, "prod": whole, "mean": default_float}.get(name, dtype))
        if name == "count":
            result = np.zeros(shape, np.int64)
        elif name in ("any", "all"):
            result = np.broadcast_to(self.fill, shape).astype(bool)
        else:
            exact = name in OF_FLOATS and dtype.kind in "biu"
            result = np.broadcast_to(self.fill, shape).astype(default_float if exact else dtype)
        take = np.arange(count) if self.take is None else self.take
        weight = self.weight
        if weight is not None:
            weight = weight.reshape(weight.shape + (1,) * (src.ndim - dim - weight.ndim))
            weight = np.broadcast_to(weight, reference._replaced(src.shape, dim, count))
        for at in np.ndindex(shape):
            rows, weights = [], []
            for e in np.flatnonzero((self.groups == at[dim]) & (take >= 0)):
                row = reference._replaced(at, dim, take[e])
                x, w = src[row], 1 if weight is None else weight[reference._replaced(at, dim, e)]
                if not mask[row] and not (self.skipna and (x != x or w != w)):
                    rows.append(x)
                    weights.append(w)
            if not rows:
                continue
            rows, weights = np.array(rows), None if weight is None else np.array(weights)
            if name == "count":
                result[at] = len(rows)
            elif name in ("any", "all"):
                terms = rows.astype(complex) * (1 if weight is None else weights.astype(complex))
                result[at] = getattr(np, name)(terms != 0)
            elif name in OF_FLOATS:
                wide = complex if dtype.kind == "c" else float
                weights = None if weight is None else weights.astype(wide)
                terms = rows.astype(wide) * (
                    1 if weight is None or name in ("var", "std") else weights
                )
                result[at] = _in_double(name, terms, weights, self.correction)
            else:
                weights = None if weight is None else weights.astype(dtype)
                result[at] = _as_given(name, rows.astype(dtype), weights, dtype).astype(dtype)
        return result


def _values(rng, shape, dtype, missing, low=-4):
    """Small numbers with ties. No product of two wraps, or is rounded in half precision."""
    values = rng.integers(0 if dtype.kind in "ub" else low, 5, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(0, 3, shape)
    if _kind(dtype) in "fc":
        values = np.where(rng.random(shape) < missing, np.nan, values / 4)
    return scrambled(rng, np.asarray(values).astype(dtype))


def random_call(rng, dtypes=NUMBERS, masks=True, budget=200):
    given = pick(rng, dtypes)
    upwards = [x for x in dtypes if "buifc".index(_kind(x)) >= "buifc".index(_kind(given))]
    dtype = pick(rng, upwards) if rng.random() < 0.4 else None
    term = dtype or given
    names = NAMES
    if term.kind == "c":
        names = [name for name in names if name not in ("max", "min", "var", "std", "logsumexp")]
    elif dtype is not None and term.kind in "biu":
        names = [name for name in names if name not in OF_FLOATS]
    names = tuple(map(str, rng.choice(names, pick(rng, [1, 1, 2, 5]))))

    ndim = rng.integers(1, 4)
    shape, dim = random_shape(rng, ndim, budget), int(rng.integers(ndim))
    size, ignores, missing = int(rng.integers(1, 9)), rng.random() < 0.3, pick(rng, [0, 0.1, 0.7])
    src, count, take, weight = _values(rng, shape, given, missing), shape[dim], None, None
    if count and rng.random() < 0.4:
        count = int(rng.integers(30))
        take = rng.integers(-ignores, shape[dim], count)
    groups = rng.integers(-ignores, size, count).astype(pick(rng, ["i4", "i8", "i2"]))
    if rng.random() < 0.4:
        columns = [pick(rng, [1, n]) for n in shape[dim + 1 : rng.integers(dim, ndim) + 1]]
        weight = _values(rng, (count, *columns), pick(rng, [given, term]), missing / 4, low=0)
    if "prod" in names and dtype is None and given.kind in "iu":  # which would raise on overflow
        src, weight = (x if x is None else np.sign(x) for x in (src, weight))
    skipna = rng.random() < 0.5
    if masks and skipna and rng.random() < 0.4:
        src = np.ma.array(src, mask=scrambled(rng, rng.random(shape) < 0.3))
    fill = pick(rng, [0, 1, _values(rng, reference._replaced(shape, dim, size), term, 0)])
    if {"any", "all"} & set(names) and np.ndim(fill):  # one fill must suit every result
        fill = 1
    correction, ignore_index = int(rng.integers(3)), -1 if ignores else None
    return Call(
        src, groups, names, dim, size, take, weight, fill, dtype, skipna, correction, ignore_index
    )


def assert_close(actual, expected, ulps=64):
    """Floats may differ by some rounding, relative to values near 1."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if _kind(expected.dtype) not in "fc":
        return np.testing.assert_array_equal(actual, expected)
    half = expected.dtype in reference.HALVES
    tolerance = 2**-7 if half else ulps * np.finfo(expected.dtype).eps
    wide = complex if expected.dtype.kind == "c" else float
    actual, expected = actual.astype(wide), expected.astype(wide)
    if wide is complex:  # a division by 0 has no one answer
        actual, expected = (np.where(np.isfinite(x), x, np.nan) for x in (actual, expected))
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)

"""Medians, quantiles, distinct values, top k, running sums and transforms, in memory."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from tests.api.labels import loops
from tests.arrays import FLOATS, INTEGERS, assert_same, pick, rngs, scrambled
from tests.machines import small_machines


class Call(NamedTuple):
    """The loops take the entries on dim 0, and the ops on `dim`."""

    src: np.ndarray
    index: np.ndarray
    size: int
    skipna: bool
    mask: np.ndarray | None
    dim: int

    def ours(self, rng, op, *args, **options):
        src = self.src if self.mask is None else np.ma.array(self.src, mask=self.mask)
        groups = pick(rng, [self.index, sw.Groups(self.index, self.size, ignore_index=-1)])
        options |= {"dim": self.dim, "size": self.size, "ignore_index": -1, "skipna": self.skipna}
        with pick(rng, list(small_machines(rng))):
            return op(np.moveaxis(src, 0, self.dim), groups, *args, **options)

    def loop(self, function, *args, **options):
        options |= {"skipna": self.skipna, "mask": self.mask}
        return function(self.src, self.index, self.size, *args, **options)


def random_call(rng):
    length, columns = pick(rng, [0, 1, 7, 60, 700]), pick(rng, [(), (), (1,), (3,), (2, 11), (0,)])
    size = pick(rng, [1, 4, 30, length + 1] if not columns else [1, 4])
    index = (rng.random(length) ** pick(rng, [1, 9]) * size).astype(int)
    if size > length and rng.random() < 0.5:
        index = rng.permutation(length)
    index[rng.random(length) < pick(rng, [0, 0.1])] = -1
    shape, dtype = (length, *columns), pick(rng, [*FLOATS, *FLOATS, *INTEGERS, np.dtype(bool)])
    values = rng.integers(pick(rng, [2, 5, 100]), size=shape) * 1.0
    if dtype in FLOATS:
        values = values * rng.choice([-1, 1], shape) + pick(rng, [0, 1]) * rng.normal(size=shape)
        values[rng.random(shape) < 0.1] = pick(rng, [0.0, -0.0, np.nan])
    elif dtype.kind == "i":
        values -= 3
    skipna = rng.random() < 0.5
    mask = rng.random(shape) < 0.2 if skipna and rng.random() < 0.4 else None
    src = scrambled(rng, values.astype(dtype))
    return Call(src, index, size, skipna, mask, int(rng.integers(len(shape))))


@given(rngs)
@settings(max_examples=300)
def test_quantiles_are_those_of_numpy(rng):
    call = random_call(rng)
    q = pick(rng, [0.5, 0, 1, rng.random(), [0.9, 0.1, 0.1], np.linspace(0, 1, 21), []])
    expected = np.moveaxis(call.loop(loops.quantile, q), np.ndim(q), np.ndim(q) + call.dim)
    dtype = call.src.dtype if call.src.dtype in FLOATS else np.float64
    ours = call.ours(rng, sw.group_quantile, q)
    assert ours.dtype == dtype and ours.shape == expected.shape
    tolerance = {2: 1e-2, 4: 1e-6, 8: 1e-14}[ours.itemsize]
    np.testing.assert_allclose(ours.astype(float), expected, rtol=tolerance, atol=tolerance)
    assert_same(call.ours(rng, sw.aggregate, "median"), call.ours(rng, sw.group_quantile, 0.5))


@given(rngs)
@settings(max_examples=200)
def test_nunique_counts_distinct_values(rng):
    call = random_call(rng)
    expected = np.moveaxis(call.loop(loops.nunique), 0, call.dim)
    assert_same(call.ours(rng, sw.aggregate, "nunique"), expected)


@given(rngs)
@settings(max_examples=300)
def test_the_top_k_are_the_first_of_a_stable_sort(rng):
    call, k, largest = random_call(rng), pick(rng, [0, 1, 2, 5, 20]), bool(rng.random() < 0.5)
    ours = call.ours(rng, sw.group_topk, k, largest=largest, fill=1)
    for found, expected in zip(ours, call.loop(loops.topk, k, largest, fill=1), strict=True):
        assert_same(found, np.moveaxis(expected, (0, 1), (call.dim, call.dim + 1)))


@given(rngs)
@settings(max_examples=200)
def test_running_sums_are_those_of_a_loop(rng):
    call = random_call(rng)
    expected = np.moveaxis(call.loop(loops.cumsum, fill=1), 0, call.dim)
    ours = call.ours(rng, sw.group_cumsum, fill=1)
    assert ours.dtype == expected.dtype
    tolerance = 1e-2 if ours.itemsize == 2 else 0  # these round through float32
    np.testing.assert_allclose(ours.astype(float), expected.astype(float), rtol=tolerance)


@given(rngs)
def test_a_table_gives_what_pandas_gives(rng):
    pd = pytest.importorskip("pandas")
    length = pick(rng, [1, 300])
    frame = pd.DataFrame(
        {
            "town": rng.choice(["Oslo", "Lima", "Pune", None], length),
            "year": rng.integers(2020, 2023, length),
            "x": rng.choice([np.nan, -0.0, 0.0, 1.5, 2.0, -7.0, 40.0], length),
            "word": pd.Series(rng.choice(["a", "b", "c", None], length), dtype="str"),
        }
    )
    groups, theirs = sw.groupby(frame.town, frame.year), frame.groupby(["town", "year"])
    names, close = ("median", "mean", "nunique", "count"), np.testing.assert_allclose
    for name, ours in zip(names, sw.aggregate(frame.x, groups, names, skipna=True), strict=True):
        close(ours, theirs.x.agg(name), atol=1e-12)
    for name in ("median", "mean", "max", "std"):
        ours = sw.group_transform(frame.x, groups, name, skipna=True)
        close(ours, theirs.x.transform(name), atol=1e-12)
    close(sw.group_cumsum(frame.x, groups, skipna=True), theirs.x.cumsum())
    close(sw.group_quantile(frame.x, groups, 0.9, skipna=True), theirs.x.quantile(0.9))
    for skipna in (True, False):
        for column in (frame.word, frame.word.astype("category"), frame.word.to_numpy()):
            ours = sw.aggregate(column, groups, "nunique", skipna=skipna)
            close(ours, theirs.word.nunique(dropna=skipna))
    _, entries = sw.group_topk(frame.x, groups, 2, skipna=True)
    best = [own.dropna().sort_values(ascending=False, kind="stable")[:2] for _, own in theirs.x]
    assert [row[row >= 0].tolist() for row in entries] == [own.index.tolist() for own in best]


def test_one_huge_group():
    values = np.random.default_rng(0).normal(size=300_001)
    groups = sw.groupby(np.zeros(len(values), bool))
    for own in (values, np.sort(values), values.round()):
        assert sw.aggregate(own, groups, ("median", "nunique")) == (np.median(own), len(set(own)))
        assert sw.group_topk(own, groups, 40)[0].tolist() == [np.sort(own)[:-41:-1].tolist()]


def test_infinities_make_no_nan_where_the_answer_is_plain():
    values, groups = [np.inf, np.inf, 1, np.inf, -np.inf, 2, np.inf], [0, 0, 1, 1, 2, 2, 2]
    assert sw.aggregate(values, groups, "median").tolist() == [np.inf, np.inf, 2]
    assert sw.aggregate([-1.5e308, 1.5e308], [0, 0], "median") == 0


def test_times():
    days = np.array(["2026-01-05", "NaT", "2026-01-01", "2026-03-01"], "M8[D]")
    groups = [0, 0, 0, 2]
    median = sw.aggregate(days, groups, "median", skipna=True)
    assert median.astype(str).tolist() == ["2026-01-03", "NaT", "2026-03-01"]
    assert np.isnat(sw.aggregate(days, groups, "median")).tolist() == [True, True, False]
    assert sw.group_topk(days, groups, 1, largest=False, skipna=True)[1].tolist() == [
        [2],
        [-1],
        [3],
    ]
    waits = np.array([1, "NaT", 2, 4], "m8[s]")
    assert sw.group_cumsum(waits, groups, skipna=True).astype(int)[[0, 2, 3]].tolist() == [1, 3, 4]
    assert np.isnat(sw.group_cumsum(waits, groups)).tolist() == [False, True, True, False]


def test_the_median_takes_the_other_options_of_aggregate():
    src, groups, out = np.array([[1, 2], [5, 8], [9, 9]]), [0, 0, 0, 2], np.empty((3, 2), "f4")
    options = {"take": [0, 1, -1, 2], "ignore_index": -1}
    assert sw.aggregate(src, groups, "median", fill=[-1, -2], out=out, **options) is out
    assert out.tolist() == [[3, 5], [-1, -2], [9, 9]]
    masked = np.ma.masked_equal(src, 8)
    both = sw.aggregate(masked, groups, ("median", "nunique"), skipna=True, fill=0, **options)
    assert np.array(both).tolist() == [[[3, 2], [0, 0], [9, 9]], [[2, 1], [0, 0], [1, 1]]]
    assert sw.aggregate(["a", "b", "a"], [0, 0, 0], "nunique") == 2
    assert sw.aggregate(np.array(["a", "b", "a"]), [0, 1, 0], "nunique").tolist() == [1, 1]


def test_a_transform_of_integers_needs_a_fill_only_for_an_entry_in_no_group():
    assert sw.group_transform([1, 5, 2], [0, 3, 0], "max", ignore_index=-1).tolist() == [2, 5, 2]
    groups = sw.groupby(["a", None, "a"])
    assert sw.group_transform([1, 5, 2], groups, "count", fill=0).tolist() == [2, 0, 2]
    assert np.isnan(sw.group_transform([1, 5, 2], groups, "mean")).tolist() == [False, True, False]


X, G = np.array([1, 2, 4]), np.array([0, 0, 1])
GAPPED = sw.groupby([0, None, 1])


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: sw.group_quantile(X, G, 50), sw.ArgumentError, "between 0 and 1"),
        (lambda: sw.group_quantile(X, G, np.nan), sw.ArgumentError, "between 0 and 1"),
        (lambda: sw.group_quantile(X, G, [[0.5]]), sw.ShapeError, "a number or 1-D"),
        (lambda: sw.group_quantile(X, G, "half"), sw.DTypeError, "q must hold numbers"),
        (lambda: sw.group_quantile(X * 1j, G, 0.5), sw.DTypeError, "no order"),
        (lambda: sw.group_quantile(X, G, 0.5, size=1), sw.IndexRangeError, r"groups\[2\] = 1"),
        (lambda: sw.group_topk(X, G, -1), sw.ArgumentError, "k must not be negative"),
        (lambda: sw.group_topk(X, G, 1.5), sw.DTypeError, "k must be an integer"),
        (lambda: sw.group_topk(X, G, 2), sw.ArgumentError, "fewer than 2 values.*fill="),
        (lambda: sw.group_topk(X, G, 2**62), sw.ShapeError, "bytes|overflow|large"),
        (lambda: sw.group_topk(X, G, 1, size=1), sw.IndexRangeError, r"groups\[2\] = 1"),
        (lambda: sw.group_cumsum(X, G[:2]), sw.ShapeError, "2 entries but src"),
        (lambda: sw.group_cumsum(X, [0, -1, 0]), sw.IndexRangeError, r"groups\[1\] = -1"),
        (lambda: sw.group_cumsum(X, GAPPED), sw.ArgumentError, "fill="),
        (lambda: sw.group_cumsum([2**62] * 3, G), sw.DTypeError, "does not fit int64"),
        (lambda: sw.group_cumsum(np.ma.masked_equal(X, 1), G), sw.DTypeError, "skipna=True"),
        (lambda: sw.group_transform(X, GAPPED, "sum"), sw.ArgumentError, "fill="),
        (lambda: sw.group_transform(X, G, ("sum",)), sw.ArgumentError, "reduce must be"),
        (lambda: sw.group_transform(X, G, "sum", fill=[1, 2]), sw.ShapeError, "a scalar"),
        (lambda: sw.aggregate(X, G, "median", weight=X), sw.ArgumentError, "takes no weight"),
        (lambda: sw.aggregate(X, G, "median", take=[0, 1, 5]), sw.IndexRangeError, r"take\[2\]"),
        (lambda: sw.aggregate(X, G, "median", return_arg=True), sw.ArgumentError, "return_arg"),
        (lambda: sw.aggregate(X, G, "median", dtype=int), sw.DTypeError, "cannot have dtype"),
    ],
)
def test_bad_calls_are_refused(call, error, cause):
    with pytest.raises(error, match=cause):
        call()

"""`bins`, against `np.histogram` and SciPy."""

import datetime

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from tests.arrays import pick, rngs, scrambled
from tests.machines import small_machines


def random_edges(rng):
    count = pick(rng, [2, 3, 11, 100])
    if rng.random() < 0.5:
        return np.linspace(rng.normal(), 3 + rng.random(), count)
    return np.sort(rng.normal(size=count).round(pick(rng, [1, 9])))


@given(rngs)
@settings(max_examples=300)
def test_each_value_is_in_the_bin_that_numpy_counts_it_in(rng):
    edges = random_edges(rng)
    near = [edges, np.nextafter(edges, 9), np.nextafter(edges, -9), [np.nan, np.inf, -np.inf, -0.0]]
    values = rng.permutation(np.concatenate([*near, rng.normal(size=pick(rng, [0, 700]))]))
    dtype = pick(rng, ["f8", "f8", "f4", "f2", ">f8", "i1", "i8", "u8"])
    if np.dtype(dtype).kind in "iu":
        values = np.abs(np.nan_to_num(values, posinf=0, neginf=0)) * 9
        edges = (edges * 9).astype(pick(rng, [int, float]))
    elif rng.random() < 0.1:
        edges[[0, -1]] = -np.inf, np.inf
    values = scrambled(rng, values.astype(dtype))
    with pick(rng, list(small_machines(rng))):
        groups = sw.bins(values, edges)
    expected = np.searchsorted(edges, values, "right") - 1
    expected[values == edges[-1]] = len(edges) - 2
    expected[expected == len(edges) - 1] = -1
    assert groups.index.tolist() == expected.tolist()
    assert groups.counts.tolist() == np.histogram(values, edges)[0].tolist()
    assert groups.keys.tolist() == edges[:-1].tolist()
    assert sw.groupby(groups).keys.tolist() == edges[:-1][groups.counts > 0].tolist()


@given(rngs)
def test_statistics_on_a_grid_are_those_of_scipy(rng):
    stats = pytest.importorskip("scipy.stats")
    edges = [np.unique(random_edges(rng))[:12] for _ in range(pick(rng, [1, 2, 3]))]
    edges = [own if len(own) > 1 else np.array([0.0, 1.0]) for own in edges]
    points = [rng.choice(np.append(own, rng.uniform(-5, own[-1], 30)), 400) for own in edges]
    values = rng.integers(9, size=400) * 1.0
    groups = sw.groupby(*map(sw.bins, points, edges), observed=False)
    for name in ("count", "sum", "mean", "median", "max"):
        expected = stats.binned_statistic_dd(points, values, name, edges).statistic
        np.testing.assert_allclose(
            sw.aggregate(values, groups, name).reshape(groups.shape), expected
        )


def test_large_integers_are_compared_exactly():
    for dtype, base in [(np.int64, 2**62), (np.uint64, 2**63)]:
        values = np.array([base - 1, base, base + 1, base + 2], dtype)
        assert sw.bins(values, [base, base + 1, base + 2]).index.tolist() == [-1, 0, 1, 1]
    assert sw.bins(np.array([2**62 + 1], np.uint64), [-1, 2**62]).index.tolist() == [-1]


def test_times_are_binned_across_units():
    times = np.array(["2025-12-31T23:59", "2026-01-01T00:00", "NaT", "2026-02-10T01:00"], "M8[m]")
    months = ["2026-01", "2026-02", "2026-03"]
    for edges in [months, np.array(months, "M8"), [datetime.date(2026, m, 1) for m in (1, 2, 3)]]:
        assert sw.bins(times, edges).index.tolist() == [-1, 0, -1, 1]


def test_missing_values_are_in_no_bin():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    for values in [
        np.ma.masked_equal([1, 0, 7], 0),
        pd.Series([1, None, 7], dtype="Int64"),
        pl.Series([1, None, 7]),
    ]:
        assert sw.bins(values, [0, 5, 10]).index.tolist() == [0, -1, 1]


DAYS = np.array(["2026-01-01", "9999-01-01"], "M8[D]")


@pytest.mark.parametrize(
    ("values", "edges", "error", "cause"),
    [
        ([1], [0, 2, 1], sw.ArgumentError, r"sorted, but edges\[2\] = 1 comes after 2"),
        ([1], [0, np.nan, 1], sw.ArgumentError, r"edges\[1\] is missing"),
        ([1], 10, sw.ShapeError, "np.linspace"),
        ([1], [0], sw.ShapeError, "at least 2"),
        ([1], [[0, 1]], sw.ShapeError, "must be 1-D"),
        (1, [0, 1], sw.ShapeError, "at least one dim"),
        (["a"], [0, 1], sw.DTypeError, "values must hold real numbers"),
        ([1], ["a", "b"], sw.DTypeError, "edges must hold real numbers"),
        ([1j], [0, 1], sw.DTypeError, "not complex"),
        (DAYS, [0, 1], sw.DTypeError, "cannot compare"),
        (DAYS, ["soon", "later"], sw.DTypeError, "cannot be read as times"),
        (DAYS, np.array([0, 1], "M8[ns]"), sw.DTypeError, "do not fit"),
    ],
)
def test_bad_edges_and_values_are_refused(values, edges, error, cause):
    with pytest.raises(error, match=f"^bins: .*{cause}"):
        sw.bins(values, edges)

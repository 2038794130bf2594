"""Groups so large, or so far from zero, that a plain running sum goes wrong."""

from itertools import product

import numpy as np
import pytest

import stridewise as sw
from stridewise._rules.reducers import MOST_IN_SERIAL_MEAN
from tests import reference
from tests.arrays import assert_same
from tests.machines import BUILDS, machine, small_machines, take_the_device_route


def temperatures(count, spread=10.0):
    values = np.random.default_rng(0).standard_normal(count, np.float32)
    values *= spread
    values += 285
    return values


def in_float64(values):
    wide = values.astype(np.float64)
    return {
        "sum": wide.sum(),
        "mean": wide.mean(),
        "average": wide.mean(),
        "var": wide.var(ddof=1),
        "std": wide.std(ddof=1),
        "logsumexp": wide.max() + np.log(np.exp(wide - wide.max()).sum()),
    }


@pytest.mark.parametrize("spread", [10, 285e-4])
def test_one_group_of_twenty_million(spread):
    values = temperatures(20_000_000, spread)
    groups = np.broadcast_to(np.int8(0), values.shape)
    for name, expected in in_float64(values).items():
        result = sw.aggregate(values, groups, name)
        assert result.dtype == np.float32
        assert result[0] == pytest.approx(expected, rel=1e-6)
    total = sw.aggregate(values, groups, dtype="float64")
    assert total[0] == pytest.approx(values.sum(dtype=np.float64), rel=1e-12)


@pytest.mark.parametrize("log", [False, True])
def test_a_softmax_of_twenty_million_sums_to_one(log):
    scores = np.zeros(20_000_000, np.float32)
    shares = sw.group_softmax(scores, np.broadcast_to(np.int8(0), scores.shape), log=log)
    assert (np.exp(shares) if log else shares).sum(dtype=np.float64) == pytest.approx(1, rel=1e-5)


def test_a_softmax_counts_many_terms_that_each_would_round_away():
    scores = np.float32([0, *[-16.7] * 4000])
    share = sw.group_softmax(scores, np.zeros(len(scores), int))[0]
    assert share == pytest.approx(1 / np.exp(scores.astype(float)).sum(), rel=1e-6)


@pytest.mark.parametrize("first", [1e9, 0, -1e12])
@pytest.mark.parametrize("count", [2, 15, 16, 17, 300, 100_000])
def test_a_variance_far_from_zero_whatever_comes_first(first, count):
    values = 1e9 + np.random.default_rng(count).normal(size=count)
    values[0] = first
    result = sw.aggregate(values, np.zeros(count, int), "var")
    assert result[0] == pytest.approx((values - 1e9).var(ddof=1), rel=1e-9)


def test_equal_values_have_no_spread():
    assert sw.aggregate(np.full(5000, 0.1), np.arange(5000) % 2, "std").tolist() == [0, 0]


@pytest.mark.parametrize("width", [(), (3,)])
def test_a_scatters_mean_has_the_serial_loops_bits_but_for_large_groups(width):
    rng = np.random.default_rng(1)
    groups = rng.permutation(
        np.repeat([0, 1, 2, 4], [MOST_IN_SERIAL_MEAN, MOST_IN_SERIAL_MEAN + 1, 50_000, 3])
    )
    values = temperatures(len(groups) * sum(width or [1])).reshape(-1, *width)
    expected = np.zeros((900, *width), np.float32)
    for g in (0, 1, 2, 4):
        own = values[groups == g]
        sums = np.cumsum(own, 0, np.float64 if len(own) > MOST_IN_SERIAL_MEAN else np.float32)
        expected[g] = sums[-1] / sums.dtype.type(len(own))
    cells = np.broadcast_to(groups.reshape(-1, *[1] * len(width)), values.shape)
    zeros = np.zeros_like(expected)
    for each in small_machines(rng):
        with each:
            for result in [
                sw.index_reduce(zeros, 0, groups, values, "mean", include_self=False),
                sw.index_reduce_(zeros.copy(), 0, groups, values, "mean", include_self=False),
                sw.scatter_reduce(zeros, 0, cells, values, "mean", include_self=False),
            ]:
                assert_same(result, expected[: len(result)])


@pytest.mark.parametrize("name", ["mean", "max", "min"])
def test_a_large_result_has_the_same_bits_on_few_threads_and_many(name):
    values = temperatures(500_000)
    groups = np.random.default_rng(0).integers(-9000, 200_000, len(values)).clip(0)  # 0 is large
    expected = sw.aggregate(values, groups, name, fill=7)
    for threads in (1, 4, 5):
        with machine("baseline", threads):
            assert_same(sw.aggregate(values, groups, name, fill=7), expected)


def test_a_large_mean_counts_the_input_too():
    values = temperatures(4_000_000)
    result = sw.index_reduce(np.float32([4e6, 7]), 0, np.zeros(len(values), int), values, "mean")
    expected = (values.sum(dtype=np.float64) + 4e6) / (len(values) + 1)
    assert result.tolist() == pytest.approx([expected, 7], rel=1e-6)


def test_a_scatters_sum_keeps_the_serial_loops_bits():
    values = temperatures(50_000)
    assert sw.index_add(np.float32([0]), 0, np.zeros(50_000, int), values) == np.cumsum(values)[-1]


@pytest.mark.parametrize("width", [(), (3,)])
@pytest.mark.parametrize("count", [1600, 1601, 4096, 50_000])
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_terms_that_each_would_round_away_among_small_groups(name, count, width):
    groups = np.concatenate([np.zeros(count, int), np.arange(1, 900)])
    values = np.full((len(groups), *width), 5.9e-8, np.float32)
    values[0], everyone = 1, np.arange(len(groups))
    expected = values[:count].sum(0, np.float64) / (count if name == "mean" else 1)
    for result in [
        sw.aggregate(values, groups, name),
        sw.aggregate(values, sw.Groups(groups), name, weight=np.ones(len(groups), "f4")),
        sw.aggregate(values, sw.Groups(groups), name, take=sw.Groups(everyone)),
        sw.aggregate(values, groups, name, out=np.zeros((900, *width), "f4"), take=everyone),
        sw.aggregate(values, groups, (name, "max", "var"))[0],
        sw.aggregate(values, groups, name, skipna=True),
    ]:
        np.testing.assert_allclose(result[0], expected, rtol=1e-4)
        assert_same(result[1:], values[count:])


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_mean_of_wide_integers_never_overflows(dtype):
    stamp, limits = 1_780_000_000_123_456_789, np.iinfo(dtype)
    rows = [[stamp] * 6, [limits.max] * 5 + [0], [limits.min] * 5 + [1]]
    values, groups = np.array(rows, dtype).reshape(-1), np.repeat([0, 1, 2], 6)
    expected = [sum(row) // 6 for row in rows]
    assert sw.aggregate(values, groups, "mean", dtype=dtype).tolist() == expected
    start = np.array(expected, dtype)
    assert sw.index_reduce(start, 0, groups, values, "mean").tolist() == expected


def test_nor_does_a_mean_of_wide_products():
    values = np.full(6, 2**31 + 5, np.uint32)
    assert (
        sw.aggregate(values, [0] * 6, "mean", weight=values, dtype="u4") == (2**31 + 5) ** 2 % 2**32
    )


@pytest.mark.parametrize("dtype", reference.HALVES)
def test_halves_are_accurate_to_their_own_precision(dtype):
    values = temperatures(1_000_000).astype(dtype)
    for name, expected in in_float64(values).items():
        with np.errstate(over="ignore"):  # the sum is too large for float16
            expected = dtype.type(expected)
        assert sw.aggregate(values, np.zeros(len(values), int), name)[0] == expected


@pytest.mark.parametrize("route", ["device", "dask"])
def test_other_backends_are_as_accurate(route, monkeypatch):
    values = temperatures(4_000_000, 285e-4)
    operands = values, np.zeros(len(values), int)
    if route == "device":
        operands = list(map(pytest.importorskip("torch").from_numpy, operands))
        take_the_device_route(monkeypatch)
    else:
        da = pytest.importorskip("dask.array")
        operands = [da.from_array(x, 1_500_000, name=False) for x in operands]
    for name, expected in in_float64(values).items():
        result = np.asarray(sw.aggregate(*operands, name, size=1))
        assert result[0] == pytest.approx(expected, rel=1e-5)
    shares = np.asarray(sw.group_softmax(*operands, size=1))
    assert shares.sum(dtype=np.float64) == pytest.approx(1, rel=1e-5)


def test_chunks_keep_a_spread_that_is_near_the_last_bit():
    da = pytest.importorskip("dask.array")
    steps, groups = np.random.default_rng(0).integers(4, size=300), np.zeros(300, int)
    for values, expected in [(1e15 + steps, steps.var(ddof=1)), (np.full(300, 0.1), 0)]:
        result = sw.aggregate(da.from_array(values, 7), groups, "var").compute(scheduler="sync")
        assert result[0] == pytest.approx(expected, rel=1e-12, abs=0)


def test_torch_scatters_means():
    torch = pytest.importorskip("torch")
    from stridewise.compat import torch_scatter as ts

    wide, index = torch.tensor([-(2**62)] * 3 + [-1]), torch.zeros(4, dtype=int)
    total = sum(wide.tolist())
    assert ts.scatter_mean(wide, index).item() == total // 4
    assert ts.scatter_mean(wide, index, out=torch.tensor([-7])).item() == (total - 7) // 4
    assert ts.segment_csr(wide, torch.tensor([0, 4]), reduce="mean").item() == -(-total // 4)
    many, index = torch.full([4_000_000], 285.1), torch.zeros(4_000_000, dtype=int)
    assert ts.scatter_mean(many, index, out=torch.tensor([4e6])).item() == pytest.approx(286.1)


IN_BLOCKS = ("sum", "mean", "var", "count", "first", ("var", "min", "max", "sum", "mean"))


@pytest.mark.parametrize("reduce", IN_BLOCKS, ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("skipna", [False, True])
def test_blocks_of_entries_merge_alike_on_any_number_of_threads(reduce, dtype, skipna):
    """Some groups lie in one block, or begin in a late one, and all drift away from 0."""
    rng, count = np.random.default_rng(0), 600_001
    groups = np.r_[5, rng.integers(3, size=count - 2001), rng.integers(5, size=2000)]
    values = (1e4 + np.linspace(0, 50, count) + rng.normal(size=count)).astype(dtype)
    values[1::7] = np.nan if skipna else 1e4
    found = []
    for build, threads in product(BUILDS, (1, 2, 5)):
        with machine(build, threads):
            found.append(np.array(sw.aggregate(values, groups, reduce, size=7, skipna=skipna)))
        assert_same(found[-1], found[0])
    formulas = {"count": len, "first": lambda x: x[0], "var": lambda x: x.var(ddof=1)}
    names = [reduce] if isinstance(reduce, str) else reduce
    for name, results in zip(names, np.atleast_2d(found[0]), strict=True):
        for group in range(5):
            terms = values[(groups == group) & ~np.isnan(values)].astype(np.longdouble)
            expected = (formulas.get(name) or getattr(np, name))(terms)
            assert results[group] == pytest.approx(expected, rel=1e-6 if dtype == "f4" else 1e-12)


@pytest.mark.parametrize("place", [0, 5, 299_999])
@pytest.mark.parametrize(
    ("value", "variance"), [(np.inf, np.nan), (-np.inf, np.nan), (np.nan, np.nan), (1e200, np.inf)]
)
def test_one_block_with_a_term_that_is_not_tame(place, value, variance):
    values, groups = np.ones(300_000), np.zeros(300_000, int)
    values[place] = value
    for reducers in [("var", "sum"), ("var", "sum", "min")]:
        found = sw.aggregate(values, groups, reducers)
        np.testing.assert_array_equal([found[0][0], found[1][0]], [variance, value])

"""Which strategy a reduction takes, and how much work it does."""

from itertools import product

import numpy as np
import pytest

import stridewise as sw
from tests import reference
from tests.arrays import assert_same
from tests.machines import BUILDS, machine, tally


def ones(*shape):
    return np.ones(shape, np.float32)


def spread(limit, *shape):
    return np.random.default_rng(0).integers(limit, size=shape)


STRATEGIES = {
    "serial": lambda: sw.index_add(ones(10, 4), 0, spread(10, 50), ones(50, 4)),
    "runs": lambda: sw.index_add(ones(10), 0, np.zeros(90_000, int), ones(90_000)),
    "buckets": lambda: sw.index_add(ones(30_000, 64), 0, spread(30_000, 9000), ones(9000, 64)),
    "sorted": lambda: sw.aggregate(ones(50, 64), sw.Groups(spread(10, 50))),
    "sort_first": lambda: sw.index_add(ones(9000, 64), 0, spread(9000, 60_000), ones(60_000, 64)),
    "strips": lambda: sw.scatter_add(ones(10, 64), 0, spread(10, 50, 64), ones(50, 64)),
}


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_is_reached(build, strategy):
    with machine(build, 2), tally() as seen:
        STRATEGIES[strategy]()
    assert seen.keys() & STRATEGIES.keys() == {strategy}


@pytest.mark.parametrize(
    ("event", "slots", "width"), [("carried", 9000, 1), ("bucket_sort", 900, 16)]
)
def test_each_way_through_a_bucket_is_reached(event, slots, width):
    index = spread(slots, 5000)
    rows = np.random.default_rng(0).normal(size=(len(index), width)).astype(np.float32)
    expected = ones(slots, width)
    np.add.at(expected, index, rows)
    for each in (machine(build, 3, 1 << 8, 1 << 11, sharing=4) for build in BUILDS):
        with each, tally() as seen:
            assert_same(sw.index_add(ones(slots, width), 0, index, rows), expected)
        assert event in seen


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
def test_a_slot_that_is_first_met_late_is_begun(reduce):
    index = np.r_[spread(3, 3000), 4, spread(5, 2000)]
    values = np.random.default_rng(0).normal(size=len(index))
    for size in (5, 6):
        expected, _ = reference.aggregate(values, index, reduce, 0, size, None, None, 9)
        assert_same(sw.aggregate(values, index, reduce, size=size, fill=9), expected)


def zipf(limit, count):
    odds = 1 / np.arange(1, limit + 1)
    return np.random.default_rng(0).choice(limit, count, p=odds / odds.sum())


PATTERNS = {
    "uniform": spread,
    "zipf": zipf,
    "sorted": lambda limit, count: np.sort(spread(limit, count)),
    "constant": lambda limit, count: np.full(count, limit // 2),
    "clustered": lambda limit, count: spread(min(limit, 40), count),
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("slots", "width"), [(100, 1), (50_000, 1), (10_000, 3), (20, 64), (2000, 16), (30_000, 16)]
)
def test_more_threads_never_mean_much_more_work(slots, width, pattern):
    index = PATTERNS[pattern](slots, 40_000)
    table, rows = ones(slots, width), ones(len(index), width)
    calls = [
        lambda: sw.index_add(table, 0, index, rows),
        lambda: sw.index_reduce(table, 0, index, rows, "mean"),
        lambda: sw.aggregate(table.astype(float), index, take=index[::-1], size=slots),
        lambda: sw.scatter_add(table, 0, np.repeat(index[:, None], width, 1), rows),
    ]
    for call in calls:
        visits = {}
        for threads in (1, 4, 6, 17, 64):
            with machine(list(BUILDS)[-1], threads, 1 << 10, 1 << 11), tally() as seen:
                call()
            visits[threads] = seen["visit"]
        assert max(visits.values()) <= 4 * visits[1], visits


@pytest.mark.parametrize(
    ("slots", "width", "strategies"),
    [
        (2_000, 1, ["serial"] * 3),
        (12_000, 1, ["serial", "serial", "buckets"]),
        (24_000, 1, ["serial", "buckets", "buckets"]),
        (6_000, 64, ["sort_first", "sort_first", "buckets"]),
    ],
)
def test_more_threads_share_a_smaller_table(slots, width, strategies):
    index, sharing = spread(slots, 60_000), 64 if width > 1 else 16
    for threads, strategy in zip((2, 4, 8), strategies, strict=True):
        with machine(list(BUILDS)[-1], threads, 1 << 10, 1 << 13, sharing), tally() as seen:
            sw.index_add_(ones(slots, width), 0, index, ones(len(index), width))
        assert strategy in seen


def test_a_sorted_index_is_not_partitioned():
    table, index = ones(100_000), spread(100_000, 50_000)
    for values, strategy in [(index, "buckets"), (np.sort(index), "serial")]:
        with machine(list(BUILDS)[-1], 2, 1 << 10, 1 << 11), tally() as seen:
            sw.index_add_(table, 0, values, ones(len(index)))
        assert strategy in seen


def test_nothing_is_counted_unless_a_test_asks():
    STRATEGIES["serial"]()
    assert not any(sw._native.module.swap_tally(False))


def by_numpy(table, dim, index, source, reduce, include_self):
    """The serial loop, with half precision rounded once."""
    wide = np.float32 if table.dtype == np.float16 else table.dtype
    result, terms = (np.moveaxis(x, dim, 0).astype(wide) for x in (table, source))
    if not include_self:
        result[index] = -np.inf if reduce == "amax" else 0
    (np.maximum if reduce == "amax" else np.add).at(result, index, terms)
    if reduce == "mean":
        counts = np.bincount(index, minlength=len(result)) + include_self
        result.T[...] /= counts.clip(1).astype(wide)
    return np.moveaxis(result, 0, dim).astype(table.dtype)


def in_runs(limit, count):
    return spread(limit, count // 100 + 1).repeat(100)[:count]


# The table's shape, the dim, the entries and their pattern.
KINDS = {
    "runs of elements": ((9,), 0, 40_003, in_runs),
    "runs of rows": ((9, 11), 0, 4003, in_runs),
    "rows shared by columns": ((7, 1500), 0, 500, spread),
    "lines abreast": ((203, 7), 1, 1301, spread),
    "a few lines abreast": ((9, 70), 1, 3001, spread),
    "a whole table widened": ((3, 200_001), 1, 20_000, spread),
    "the same, in buckets": ((600_001,), 0, 50_000, spread),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
@pytest.mark.parametrize("include_self", [False, True])
def test_each_kind_of_line_has_the_serial_loops_bits(kind, dtype, reduce, include_self):
    shape, dim, entries, pattern = KINDS[kind]
    rng, entries = np.random.default_rng(0), min(entries, 4000) if reduce == "mean" else entries
    index = pattern(shape[dim], entries)
    table = rng.normal(size=shape).astype(dtype)
    source = rng.normal(size=(*shape[:dim], entries, *shape[dim + 1 :])).astype(dtype)
    expected = by_numpy(table, dim, index, source, reduce, include_self)
    for build, threads in product(BUILDS, (1, 3)):
        with machine(build, threads), tally() as seen:
            found = sw.index_reduce(table, dim, index, source, reduce, include_self=include_self)
        assert_same(found, expected)
        assert reduce == "mean" or ("runs" in seen) == kind.startswith("runs")


@pytest.mark.parametrize("build", BUILDS)
def test_a_widened_table_keeps_the_bits_of_slots_with_no_entries(build):
    table = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with machine(build, 1):
        found = sw.index_add(table, 0, np.arange(8000), np.zeros(8000, np.float16))
    assert found.tobytes() == table.tobytes()


@pytest.mark.parametrize("width", [48, 700, 9000])
def test_a_small_table_is_never_sorted_however_many_threads_there_are(width):
    entries = 8_000_000 // width
    with machine("baseline", 64), tally() as seen:
        sw.index_add(ones(50, width), 0, spread(50, entries), ones(entries, width))
    assert seen.keys() & STRATEGIES.keys() == {"serial"}


@pytest.mark.parametrize("shift", [0, 1, 4])
def test_a_source_that_is_gathered_often_may_lie_anywhere(shift):
    memory = np.arange(2000, dtype=np.float32)
    start = -memory.ctypes.data % 64 // 4 + shift
    src, (groups, take) = memory[start : start + 1600].reshape(50, 32), spread(50, 2, 3000)
    expected = np.zeros_like(src)
    np.add.at(expected, groups, src[take])
    for given in (groups, sw.Groups(groups)):
        assert_same(sw.aggregate(src, given, take=take), expected)


@pytest.mark.skipif("avx2" not in BUILDS, reason="only x86 has uncached stores")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1"])
@pytest.mark.parametrize("reduce", ["sum", "amax"])
@pytest.mark.parametrize("pattern", ["uniform", "constant"])
def test_a_few_wide_rows_into_a_large_table(dtype, reduce, pattern):
    rng, index = np.random.default_rng(0), PATTERNS[pattern](900, 200)
    table, source = ((9 * rng.normal(size=(rows, 1101))).astype(dtype) for rows in (900, 200))
    used = rng.random(200) < 0.9
    expected = by_numpy(table, 0, index[used], source[used], reduce, True)
    for build, threads in product(BUILDS, (1, 3)):
        with machine(build, threads, grain=1 << 14, sharing=1), tally() as seen:
            padded = np.where(used, index, -1)
            found = sw.index_reduce(table, 0, padded, source, reduce, ignore_index=-1)
        assert_same(found, expected)
        assert "row_by_row" in seen


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("slots", [5, 3000])
def test_wide_rows_of_a_source_whose_columns_lie_together(dtype, slots):
    table, index = np.ones((slots, 333), dtype), spread(slots, 700)
    source = np.random.default_rng(0).normal(size=(333, 700)).astype(dtype).T
    for build, threads in product(BUILDS, (1, 3)):
        with machine(build, threads, grain=1 << 14, cache=1 << 15, sharing=2):
            found = sw.index_add(table, 0, index, source)
        assert_same(found, by_numpy(table, 0, index, source, "sum", True))

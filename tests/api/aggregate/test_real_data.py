"""Missing, narrow integers, times and strings, and the calls that are refused."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import stridewise as sw
from tests.arrays import assert_same

NAN, INF = np.nan, np.inf


@pytest.fixture(params=["memory", "dask"])
def aggregate(request):
    """`sw.aggregate`, or the same by way of chunks of two entries."""
    if request.param == "memory":
        return sw.aggregate
    da = pytest.importorskip("dask.array")

    def chunked(src, *arguments, **options):
        lazy = sw.aggregate(
            da.from_array(np.asanyarray(src), 2, asarray=False), *arguments, **options
        )
        return da.compute(lazy, scheduler="sync")[0]

    return chunked


@pytest.mark.parametrize("seed", range(5))
def test_missing_values_and_labels_as_in_pandas(seed):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(np.where(rng.random((400, 3)) < 0.3, NAN, rng.normal(size=(400, 3))))
    key = pd.Categorical.from_codes(rng.integers(-1, 150, 400), range(160))
    for data in (frame, frame[0]):
        by_key = data.groupby(key, observed=False)
        names = ["count", "sum", "prod", "mean", "var", "std", "min", "max", "first", "last"]
        for name in names:
            fill = {"sum": 0, "prod": 1}.get(name, NAN)
            result = sw.aggregate(
                data, key.codes, name, size=160, skipna=True, ignore_index=-1, fill=fill
            )
            np.testing.assert_allclose(result, by_key.agg(name), rtol=1e-11)


@pytest.mark.parametrize("unit", ["M8[s]", "M8[ns]", "m8[ms]"])
def test_times_as_in_pandas(aggregate, unit):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    # Multiples of every count, so that no mean is rounded.
    times, groups = (rng.integers(-99, 99, 30) * 27720).astype(unit), rng.integers(12, size=30)
    times[rng.random(30) < 0.3] = "NaT"
    by_key = pd.Series(times).groupby(pd.Categorical.from_codes(groups, range(13)), observed=False)
    for name in ["min", "max", "first", "last", "mean", "count", *["sum"] * (unit[0] == "m")]:
        fill = 0 if name == "sum" else "NaT"
        result = aggregate(times, groups, name, size=13, skipna=True, fill=fill)
        assert_same(result, by_key.agg(name).to_numpy())


def test_a_nat_spreads_unless_it_is_skipped(aggregate):
    spans = np.array([1, "NaT", 3, 4, 8], "m8[s]")
    results = aggregate(spans, [0, 0, 0, 1, 1], ("min", "max", "mean", "sum", "last", "count"))
    assert [x.astype(str).tolist() for x in results[:4]] == [
        ["NaT", f"{seconds} seconds"] for seconds in (4, 8, 6, 12)
    ]
    assert [x.astype(int).tolist() for x in results[4:]] == [[3, 8], [3, 2]]


def test_the_mean_of_equal_stamps_is_that_stamp(aggregate):
    stamps = np.full(6, "2026-06-01T12:00:00.123456789", "M8[ns]")
    assert_same(aggregate(stamps, [0] * 6, "mean"), stamps[:1])
    assert_same(aggregate(stamps.view("i8"), [0] * 6, "mean", dtype="i8"), stamps.view("i8")[:1])


def test_a_count_of_a_list_into_out():
    assert sw.aggregate([1.5, 2], [0, 0], "count", out=np.zeros(1, np.int64)).tolist() == [2]


def test_first_and_last_move_any_dtype(aggregate):
    words = np.array(["a", "bb", "ccc", "d"])
    assert aggregate(words, [2, 0, 2, 0], "first", fill="").tolist() == ["bb", "", "a"]
    last, count = aggregate(words, [2, 0, 2, 0], ("last", "count"), fill="?")
    assert (last.tolist(), count.tolist()) == (["d", "?", "ccc"], [2, 0, 2])


def test_infinities(aggregate):
    scores, groups = [-INF, -INF, INF, 1, INF, INF, -INF, 2, NAN, 1], np.repeat(range(5), 2)
    expected = np.array([-INF, INF, INF, 2, NAN])
    np.testing.assert_array_equal(aggregate(scores, groups, "logsumexp"), expected)
    assert np.isnan(aggregate(scores, groups, "var")).all()
    for skipna, last in [(False, NAN), (True, 1)]:
        largest = aggregate(scores, groups, "max", skipna=skipna, size=6, fill=7)
        np.testing.assert_array_equal(largest, [*expected[:4], last, 7])


@pytest.mark.parametrize("bits", [0x7F800001, 0x7FF0000000000001])
def test_a_signalling_nan_does_not_pass_for_an_empty_group(bits):
    width = 4 if bits < 2**32 else 8
    values = np.ones(10_000, f"f{width}")
    values.view(f"i{width}")[[0, -1]] = bits
    assert np.isnan(sw.aggregate(values, np.arange(10_000) % 2, "max")).all()


def test_masks_on_any_operand():
    src, weight = (
        np.ma.masked_equal([1.0, 2, 4, 8, 16], 1),
        np.ma.masked_equal([1.0, 1, 9, 1, 2], 9),
    )
    groups = np.ma.masked_equal(np.uint8([0, 0, 0, 77, 1]), 77)
    assert sw.aggregate(src, groups, weight=weight, skipna=True).tolist() == [2, 32]
    with pytest.raises(sw.StridewiseError, match="skipna"):
        sw.aggregate(src, [0, 0, 0, 0, 0])


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_a_missing_terms_weight_is_not_in_an_average(aggregate, shape):
    src = np.broadcast_to([1, NAN, 3], shape[::-1]).copy().T
    assert (aggregate(src, [0, 0, 0], "average", weight=[1, 5, 3], skipna=True) == 2.5).all()


@pytest.mark.parametrize("dtype", [np.longdouble, np.clongdouble, ml_dtypes.float8_e4m3fn])
def test_nan_is_missing_in_floats_that_we_only_move(aggregate, dtype):
    results = aggregate(np.array([NAN, 1, 2], dtype), [0, 0, 0], ("count", "first"), skipna=True)
    assert [x.tolist() for x in results] == [[2], [1]]


@pytest.mark.parametrize("copies", [1, 5000])
def test_a_product_of_integers_wraps_before_it_is_compared(copies):
    src, groups = np.tile(np.int8([100, 10]), copies), np.zeros(2 * copies, int)
    options = {"weight": np.full(len(src), 2, np.int8), "dtype": "int8"}
    for name, best, winner in [("max", 20, 1), ("min", -56, 0)]:
        assert sw.aggregate(src, groups, name, **options).tolist() == [best]
        assert sw.aggregate(src, groups, (name, "mean"), **options) == (best, 110)
        found = sw.aggregate(src, groups, name, skipna=True, return_arg=True, **options)
        assert found == (best, winner)


@pytest.mark.parametrize("dtype", ["i2", "u4", "i8", "f2", "f4", "f8", "c8", "m8[s]"])
@pytest.mark.parametrize("shape", [(9,), (15_000,), (9000, 2)])
def test_the_other_byte_order(dtype, shape):
    rng = np.random.default_rng(0)
    src, groups = rng.integers(3, size=shape).astype(dtype), rng.integers(2, size=shape[0])
    if src.dtype.kind == "c":
        src.imag = 5
    swapped = src.astype(src.dtype.newbyteorder())
    for name in ["sum", "mean", "count", "last", *["max"] * (dtype != "c8")]:
        for options in [
            {"fill": 0},
            {"skipna": True, "fill": 0},
            {"return_arg": name == "max", "size": 900, "fill": 0},
        ]:
            results = [sw.aggregate(x, groups, name, **options) for x in (swapped, src)]
            np.testing.assert_equal(*results)


def test_add_and_mul_are_spellings_everywhere():
    values, index = np.array([2.0, 3.0]), np.array([0, 0])
    for short, name in [("add", "sum"), ("mul", "prod")]:
        assert_same(sw.aggregate(values, index, short), sw.aggregate(values, index, name))
        for op in (sw.scatter_reduce, sw.index_reduce):
            assert_same(op(values, 0, index, values, short), op(values, 0, index, values, name))


@pytest.mark.parametrize(
    ("src", "reduce", "options", "error", "message"),
    [
        ([1.0], "mode", {}, sw.ArgumentError, "logsumexp"),
        ([1.0], (), {}, sw.ArgumentError, "at least one"),
        ([1.0], ("min", "max"), {"out": np.zeros(1)}, sw.ArgumentError, "out= needs one reducer"),
        ([1.0], ["max"], {"return_arg": True}, sw.ArgumentError, "return_arg needs one"),
        ([1.0], "var", {"return_arg": True}, sw.ArgumentError, "return_arg"),
        ([1.0], "var", {"correction": "1"}, sw.DTypeError, "correction must be a number"),
        ([1.0], "var", {"correction": NAN}, sw.ArgumentError, "correction must be finite"),
        ([1.5], "sum", {"dtype": int}, sw.DTypeError, "does not convert to int64"),
        ([1.0], "sum", {"dtype": "flaot"}, sw.DTypeError, "flaot"),
        ([1], "var", {"dtype": int}, sw.DTypeError, "needs a float dtype"),
        (np.ones(1), "average", {"weight": np.ones(1, int)}, sw.DTypeError, "pass dtype="),
        (
            [1],
            "sum",
            {"weight": np.ma.array([1], mask=1), "skipna": True, "take": [0]},
            sw.DTypeError,
            "floats",
        ),
        (np.ma.zeros(1, "i4,i4"), "first", {"skipna": True}, sw.DTypeError, "one field"),
        ([1j], "std", {}, sw.DTypeError, "complex"),
        (np.array(["a"]), "max", {}, sw.DTypeError, "U1"),
        (np.zeros(1, "M8[s]"), "sum", {}, sw.DTypeError, "datetime64"),
        (np.zeros(1, "m8[s]"), "mean", {"weight": [2]}, sw.DTypeError, "weight"),
        ([1.0], "var", {"size": 0}, sw.IndexRangeError, r"groups\[0\] = 0"),
        ([1.0], "count", {"take": [1]}, sw.IndexRangeError, r"take\[0\] = 1"),
    ],
)
def test_refusals(src, reduce, options, error, message):
    with pytest.raises(error, match=message):
        sw.aggregate(src, [0], reduce, **options)


@pytest.mark.parametrize("name", ["count", "var", "first", "max", "sum"])
@pytest.mark.parametrize("bad", [-1, 3, 10, 2**40])
def test_a_bad_group_is_named_and_out_is_left_as_it_was(name, bad, each_machine):
    groups, out = np.arange(300_000) % 3, np.full(3, 7, int if name == "count" else float)
    groups[299_990] = bad
    with pytest.raises(sw.IndexRangeError, match=rf"groups\[299990\] = {bad}"):
        sw.aggregate(np.full(300_000, NAN), groups, name, size=3, skipna=True, out=out)
    assert out.tolist() == [7] * 3


GROWTH = """
import numpy as np, stridewise as sw
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
sw.set_num_threads(2)
src, groups = np.ones((250_000, 64), "f4"), np.arange(250_000) % 100
small, masked, before = src.view("u1")[:, ::4], np.ma.array(src, mask=src > 1), peak()
names = "sum prod mean max min count var std first last logsumexp average".split()
for reduce in [*names, names]:
    weight = None if reduce in ("var", "std", names) else src[:, 0]  # a weighted variance does copy
    sw.aggregate(src, groups, reduce, skipna=True, weight=weight, take=groups)
    sw.aggregate(small, groups, reduce, dtype="f8")
    sw.aggregate(masked, groups, reduce, skipna=True)
    sw.aggregate(src.reshape(-1), np.broadcast_to(0, src.size), reduce, skipna=True)
    sw.aggregate(src.view(">f4"), groups, reduce, skipna=True)
sw.aggregate(src.view(">f4"), groups)
sw.index_reduce_(src.view("i8").reshape(-1), 0, [5, 5, 9], [1, 2, 3], "mean")
sw.index_reduce_(src.reshape(-1), 0, groups[:5000] * 0, src[:5000, 9].copy(), "mean")
print((peak() - before) / src.nbytes)
"""


@pytest.mark.skipif(not Path("/proc").exists(), reason="reads /proc")
def test_no_call_copies_src_or_a_table_whole():
    done = subprocess.run(
        [sys.executable, "-c", GROWTH], capture_output=True, text=True, check=True
    )
    assert float(done.stdout) < 0.2


def test_a_distant_time_never_wraps_into_a_finer_unit():
    pandas = pytest.importorskip("pandas")
    far, near = np.array(["3000-01-01"], "M8[s]"), np.array(["2000-01-01"], "M8[ns]")
    for call in [
        lambda: sw.index_select(pandas.DataFrame({"a": far, "b": near}), 0, [0]),
        lambda: sw.groupby([far[0], near[0]]),
        lambda: sw.at(near)[[0]].set_(far),
        lambda: sw.at(near)[0].max_(far[0]),
    ]:
        with pytest.raises(sw.DTypeError, match=r"not fit .*datetime64\[ns\]"):
            call()
    assert near[0] == np.datetime64("2000-01-01")
    assert sw.at(near)[[0]].set(np.array(["2001"], "M8[Y]"))[0] == np.datetime64("2001-01-01")

"""pandas, Polars and Arrow follow one set of rules, and each gets advice that works in it."""

import datetime
import re

import numpy as np
import pytest

import stridewise as sw

pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])

NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint8(): pd.UInt8Dtype(), pa.bool_(): pd.BooleanDtype()}
NULLABLE |= {pa.float32(): pd.Float32Dtype(), pa.float64(): pd.Float64Dtype()}
FRAMES = {
    "pandas": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_arrow,
    "Arrow": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "Arrow batch": lambda table: table.to_batches()[0],
}


@pytest.fixture(params=FRAMES.values(), ids=FRAMES)
def frame(request):
    return lambda **columns: request.param(pa.table(columns))


@pytest.fixture
def column(frame):
    return lambda values, kind=None: frame(x=pa.array(values, kind))["x"]


def advice(call, pattern):
    with pytest.raises(sw.DTypeError) as caught:
        call()
    return re.search(pattern, str(caught.value))[1]


def test_a_missing_value_does_not_change_how_the_others_are_read(column):
    for values in ([4, 5, 5, 5], [4, 5, 5, None]):
        total, mean = sw.aggregate(column(values), [0, 0, 0, 1], ("sum", "mean"), skipna=True)
        assert (total[0], total.dtype, mean[0]) == (14, np.int64, pytest.approx(14 / 3))
    large = column([2**53 + 1, None])
    assert sw.aggregate(large, [0, 0], "max", skipna=True).tolist() == [2**53 + 1]
    assert sw.aggregate(column([1, None], pa.float32()), [0, 1]).dtype == np.float32
    with pytest.raises(sw.DTypeError, match="rounded to float64"):
        sw.aggregate(large, [0, 0])


def test_without_skipna_a_missing_number_or_time_spreads(column):
    np.testing.assert_array_equal(sw.aggregate(column([1, None, 2]), [0, 1, 0]), [3, np.nan])
    times = sw.aggregate(column([1, None, 2], pa.timestamp("ms")), [0, 1, 0], "max")
    np.testing.assert_array_equal(times, np.array([2, "NaT"], "M8[ms]"))


def test_bools_and_strings_with_a_missing_one(column):
    flags, names, groups = column([True, None, True]), column([None, "Lima", "Oslo"]), [0, 0, 0]
    total, every = sw.aggregate(flags, groups, ("sum", "all"), skipna=True)
    first, count = sw.aggregate(names, groups, ("first", "count"), skipna=True)
    assert [x.item() for x in (total, every, first, count)] == [2, True, "Lima", 2]
    assert sw.aggregate(names, groups, "count").tolist() == [3]
    for values, value in [(flags, False), (names, "")]:
        fill = advice(lambda x=values: sw.index_select(x, 0, [0]), r"Pass its (\S+), or")
        assert value in sw.index_select(eval(f"values{fill}"), 0, [0, 1]).tolist()


def test_frames(frame):
    mixed = frame(a=[1.5, None], b=[2, 3], c=[True, False])
    assert sw.aggregate(mixed, [0, 0], skipna=True).tolist() == [[1.5, 5, 1]]
    whole = sw.aggregate(frame(a=[2**53 + 1, None], b=[2, 3]), [0, 0], skipna=True)
    assert whole.tolist() == [[2**53 + 1, 5]]
    days = [datetime.datetime(2026, 1, day) for day in (1, 2, 3)]
    assert sw.aggregate(frame(a=days[:2], b=days[1:]), [0, 0], "max").tolist() == [days[1:]]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ([2**53 + 1], "rounded to float64"),
        (pa.array([0], pa.timestamp("ms", "Europe/Oslo")), "time zone"),
        (["a"], "columns of one kind"),
        (pa.array([0], pa.timestamp("ms")), "columns of one kind"),
    ],
)
def test_a_frame_that_would_lose_something_is_refused(frame, other, cause):
    with pytest.raises(sw.DTypeError, match=cause):
        sw.index_select(frame(a=[0.5], b=other), 0, [0])


def test_times_that_do_not_fit_the_finest_unit_are_refused(frame):
    times = frame(a=pa.array([0], pa.timestamp("ns")), b=pa.array([10**14], pa.timestamp("ms")))
    with pytest.raises(sw.DTypeError, match="do not fit"):
        sw.index_select(times, 0, [0])


def test_the_advice_for_a_time_zone_works(column):
    times = column([5], pa.timestamp("ms", "Europe/Oslo"))
    fix = advice(lambda: sw.aggregate(times, [0], "max"), r"(\.(dt|cast)\S+)$")
    assert sw.aggregate(eval(f"times{fix}"), [0], "max") == np.datetime64(5, "ms")


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint8(), pa.float64()], ids=str)
@pytest.mark.parametrize(
    "op",
    [
        lambda labels, **kw: sw.aggregate([1, 2, 4], labels, **kw).tolist(),
        lambda labels, **kw: sw.at([0, 0])[labels].add([1, 2, 4], **kw).tolist(),
    ],
)
def test_the_advice_for_a_missing_label_works(column, kind, op):
    labels = column([1, None, 0], kind)
    fix = advice(lambda: op(labels), r"Pass its (\S+), with ignore_index=-1")
    assert op(eval(f"labels{fix}"), ignore_index=-1) == [4, 1]


def test_the_advice_for_strings_as_labels_works(column):
    labels = column(["a", None, "b", "a"])
    fix = advice(lambda: sw.Groups(labels), "by labels, pass (.+)")
    assert sw.aggregate([1, 2, 4, 8], eval(fix)).tolist() == [9, 4]


CHUNKED = pa.chunked_array([pa.array(x).dictionary_encode() for x in ([1, None], [0, 1])])


@pytest.mark.parametrize(
    "labels",
    [
        CHUNKED,
        CHUNKED.combine_chunks(),
        CHUNKED.to_pandas(),
        pd.Series(pd.arrays.ArrowExtensionArray(CHUNKED)),
        pl.Series(["a", None, "b", "a"], dtype=pl.Enum(["a", "b"])),
    ],
    ids=["chunked", "Arrow", "pandas", "pandas on Arrow", "Polars"],
)
def test_the_advice_for_a_categorical_works(labels):
    fix = advice(lambda: sw.aggregate([1, 2, 4, 8], labels), r"categorical.*Pass its (\S+), with")
    assert sw.aggregate([1, 2, 4, 8], eval(f"labels{fix}"), ignore_index=-1).tolist() == [9, 4]
    fix = advice(lambda: sw.aggregate(labels, [0] * 4, "min"), r"order.*Pass its (\S+), masked")
    codes = np.ma.masked_equal(eval(f"labels{fix}"), -1)
    assert sw.aggregate(codes, [0] * 4, "min", skipna=True).tolist() == [0]
    with pytest.raises(sw.DTypeError, match="categorical"):
        sw.arange(3)[labels]


def test_a_dictionary_as_values_keeps_its_nulls():
    in_dictionary = pa.array([1, None, 0, 1]).dictionary_encode(null_encoding="encode")
    for values in (CHUNKED, in_dictionary):
        assert sw.aggregate(values, [0, 0, 1, 1], "count", skipna=True).tolist() == [1, 2]


def test_a_missing_weight_leaves_its_term_out(column):
    values, groups = column([1, 2, 3]), [0, 0, 1]
    assert sw.aggregate(values, groups, weight=column([1, None, 2]), skipna=True).tolist() == [1, 6]
    assert sw.aggregate(
        values, groups, weight=column([True, None, True]), skipna=True
    ).tolist() == [1, 3]


def test_a_fill_may_be_longer_than_the_strings(column):
    firsts = sw.aggregate(column([None, "Oslo"]), [0, 1], "first", skipna=True, fill="unknown")
    assert firsts.tolist() == ["unknown", "Oslo"]


def test_columns_of_only_nulls():
    dates = pd.Series([None], dtype="date32[pyarrow]")
    assert np.isnat(sw.aggregate(dates, [0], "max", skipna=True))
    assert sw.aggregate(pa.table({"a": [2.0], "b": [None]}), [0], skipna=True).tolist() == [[2, 0]]


def test_other_encodings_are_read():
    views = pa.array([None, "b"], pa.string_view())
    assert sw.aggregate(views, [0, 0], "first", skipna=True).tolist() == ["b"]
    assert sw.aggregate([1, 2, 4], pd.Series([0, 1, 1], dtype="Sparse[int]")).tolist() == [1, 6]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (pl.Series([{"a": 2**53 + 1, "b": 1.0}]), "columns of a frame"),
        (pl.Series([[2**53 + 1, None]], dtype=pl.Array(pl.Int64, 2)), "columns of a frame"),
        (pa.array([0], pa.timestamp("s", "CET")).dictionary_encode(), "time zone"),
        (pd.MultiIndex.from_arrays([[0], [1]]), "Python objects"),
    ],
)
def test_nested_values_lose_nothing(values, cause):
    with pytest.raises(sw.DTypeError, match=cause):
        sw.index_select(values, 0, [0])


def test_odd_frames():
    repeated = pd.DataFrame([[1, 0.5]], columns=["a", "a"])
    assert sw.index_select(repeated, 0, [0]).tolist() == [[1, 0.5]]
    assert sw.aggregate(pd.DataFrame(index=[0, 1]), [0, 0]).shape == (1, 0)
    with pytest.raises(sw.DTypeError, match="Int128"):
        sw.aggregate(pl.Series([1], dtype=pl.Int128), [0])
    with pytest.raises(sw.DTypeError, match="Python objects"):
        sw.aggregate(pd.Series(["a", 1]), [0, 0], "first")


def test_the_advice_for_a_masked_dask_array_works():
    dask = pytest.importorskip("dask")
    src = pytest.importorskip("dask.array").from_array(np.ma.masked_equal([1, 2, 4], 2), 2)
    fix = advice(lambda: sw.aggregate(src, [0, 0, 0]), r"skipna=True.*pass (\S+ value\))")
    filled = eval(fix, {"dask": dask, "src": src, "value": 0})
    assert (
        sw.aggregate(filled, [0] * 3).compute()
        == sw.aggregate(src, [0] * 3, skipna=True).compute()
        == 5
    )


def test_explain_draws_a_column_with_a_missing_value(column):
    said = str(sw.explain(lambda: sw.aggregate(column([4, None, 5]), [0, 0, 0], skipna=True)))
    assert "4 + 5 = 9, skipping src[1]" in " ".join(said.split())

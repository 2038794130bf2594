"""`groupby` on every kind of label, against pandas."""

import datetime
import decimal
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from tests.arrays import BFLOAT16, INTEGERS, pick, rngs, scrambled
from tests.machines import small_machines

pd, pl, pa, xr = map(pytest.importorskip, ["pandas", "polars", "pyarrow", "xarray"])

LETTERS = [
    "",
    "a",
    "b",
    "B",
    "é",
    "ß",
    "中",
    "😀",
    " ",
    "sixteen letters!",
    "a long shared prefix/",
]


def distinct_labels(rng, count):
    """Some labels of one kind, as a NumPy array."""
    kind = pick(rng, ["integers", "dense", "low bits", "floats", "bools", "times", "strings"])
    if kind == "integers":
        limits = np.iinfo(dtype := pick(rng, INTEGERS))
        drawn = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
        return np.append(drawn, np.array([limits.min, limits.max], dtype))
    if kind == "dense":
        return np.arange(count) * rng.integers(1, 3) + rng.integers(-50, 50)
    if kind == "low bits":
        return rng.integers(-999, 999, count) << 48
    if kind == "floats":
        special = [0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324]
        return np.append(rng.normal(size=count), special).astype(pick(rng, ["f4", "f8"]))
    if kind == "bools":
        return np.array([True, False])
    if kind == "times":
        ticks = rng.integers(-(10**6), 10**6, count).astype(
            pick(rng, ["M8[ns]", "M8[ms]", "m8[us]"])
        )
        return np.append(ticks, np.array("NaT", ticks.dtype))
    return np.array(["".join(rng.choice(LETTERS, rng.integers(5))) for _ in range(count)])


def random_labels(rng, length):
    pool = distinct_labels(rng, pick(rng, [1, 3, 40, 2 * length + 1]))
    if len(pool) >= length and rng.random() < 0.5:
        return rng.permutation(pool)[:length]
    return pool[(rng.random(length) ** pick(rng, [1, 8]) * len(pool)).astype(int)]


def in_some_library(rng, labels):
    """The labels as a user may hold them, and which of them that makes missing."""
    none, gaps = np.zeros(len(labels), bool), rng.random(len(labels)) < pick(rng, [0, 0.2, 1])
    arrow = pa.array(labels, mask=gaps | (labels != labels))
    cut = rng.integers(len(labels) + 1)
    ways = [
        lambda: (labels.astype(labels.dtype.newbyteorder()), none),
        lambda: (np.repeat(labels, 2)[::2], none),
        lambda: (np.ma.array(labels, mask=gaps), gaps),
        lambda: (xr.DataArray(labels), none),
        lambda: (pd.Series(labels), none),
        lambda: (pd.Index(labels), none),
        lambda: (pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type)), gaps),
        lambda: (pa.chunked_array([arrow[:cut], arrow[:0], arrow[cut:]]), gaps),
        lambda: (pl.from_arrow(arrow), gaps),
    ]
    if labels.dtype.kind not in "mM":
        items = [None if gap else x for x, gap in zip(labels.tolist(), gaps, strict=True)]
        ways += [lambda: (items, gaps), lambda: (pd.Series(items, dtype=object), gaps)]
    if labels.dtype.kind == "U":
        ways += [
            lambda: (labels.astype("T"), none),
            lambda: (pd.Series(items, dtype=pd.StringDtype("python")), gaps),
            lambda: (arrow.cast(pa.string_view()), gaps),
            lambda: (pl.Series(items, dtype=pl.Categorical), gaps),
        ]
    if labels.dtype.kind in "ib":
        ways.append(lambda: (pd.Series(pd.array(labels)).mask(gaps), gaps))
    return pick(rng, ways)()


def as_tuple(keys):
    return keys if isinstance(keys, tuple) else (keys,)


@given(rngs)
@settings(max_examples=400)
def test_groups_and_keys_are_those_of_pandas(rng):
    length = pick(rng, [0, 1, 2, 30, 300, 1500])
    plain = [random_labels(rng, length) for _ in range(pick(rng, [1, 1, 2, 3]))]
    given, gaps = zip(*(in_some_library(rng, labels) for labels in plain), strict=True)
    kept = ~np.any([gap | (x != x) for gap, x in zip(gaps, plain, strict=True)], 0)
    frame = pd.DataFrame(dict(enumerate(plain)))[kept]
    expected = frame.groupby(list(frame)).ngroup().to_numpy()
    with pick(rng, list(small_machines(rng))):
        groups = sw.groupby(*given)
        offsets = groups.offsets
    assert groups.index[kept].tolist() == expected.tolist() and (groups.index[~kept] == -1).all()
    assert groups.shape == (groups.size,) == (len(set(expected)),)
    assert groups.counts.tolist() == np.bincount(expected).tolist() == np.diff(offsets).tolist()
    for keys, labels in zip(as_tuple(groups.keys), plain, strict=True):
        assert len(keys) == groups.size and keys[expected].tolist() == labels[kept].tolist()
    again = pickle.loads(pickle.dumps(groups))
    assert again.index.tolist() == groups.index.tolist()
    for ours, theirs in zip(as_tuple(again.keys), as_tuple(groups.keys), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@given(rngs)
def test_the_whole_grid_is_that_of_pandas(rng):
    length = pick(rng, [1, 50])
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(rng.choice(["S", "L", None], length), ["S", "M", "L"]),
            "year": rng.integers(2020, 2024, length),
            "town": pd.Categorical(rng.choice(["b", "a"], length), ["z", "b", "a"]),
        }
    )
    values = pd.Series(rng.random(length))
    for observed in (True, False):
        groups = sw.groupby(frame, observed=observed)
        expected = values.groupby([frame[name] for name in frame], observed=observed).sum()
        assert list(zip(*groups.keys, strict=True)) == list(expected.index)
        np.testing.assert_allclose(sw.aggregate(values, groups), expected)
    assert groups.shape == (3, frame.year.nunique(), 3)


def test_many_labels_have_more_combinations_than_an_int64_can_count():
    labels = np.random.default_rng(0).integers(10**6, size=(7, 3000))
    groups = sw.groupby(*labels)
    keys, index = np.unique(labels, axis=1, return_inverse=True)
    assert np.array_equal(groups.keys, keys) and np.array_equal(groups.index, index)


def test_more_distinct_labels_than_the_hash_table_holds():
    labels = np.random.default_rng(0).integers(2**62, size=2_400_000)
    labels[-1000:] = labels[:1000]
    keys, index = np.unique(labels, return_inverse=True)
    groups = sw.groupby(labels)
    assert np.array_equal(groups.keys, keys) and np.array_equal(groups.index, index)


WORDS = ["low", None, "high", "low"]


@pytest.mark.parametrize(
    "labels",
    [
        pd.Categorical(WORDS, ["low", "mid", "high"]),
        pd.CategoricalIndex(WORDS, ["low", "mid", "high"]),
        xr.DataArray(pd.Categorical(WORDS, ["low", "mid", "high"])),
        pl.Series(WORDS, dtype=pl.Enum(["low", "mid", "high"])),
        pa.DictionaryArray.from_arrays([0, None, 2, 0], ["low", "mid", "high"]),
        pa.chunked_array(
            [
                pa.DictionaryArray.from_arrays([0, 2], ["low", "mid", None]),
                pa.DictionaryArray.from_arrays([0, 2], ["high", "low", "low"]),
            ]
        ),
        pd.arrays.ArrowExtensionArray(
            pa.DictionaryArray.from_arrays([0, None, 2, 0], ["low", "mid", "high"])
        ),
    ],
)
def test_a_categorical_keeps_its_own_order(labels):
    groups, grid = sw.groupby(labels), sw.groupby(labels, observed=False)
    assert (groups.keys.tolist(), groups.index.tolist()) == (["low", "high"], [0, -1, 1, 0])
    assert (grid.keys.tolist(), grid.counts.tolist()) == (["low", "mid", "high"], [2, 0, 1])


NOON = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.UTC)


@pytest.mark.parametrize("library", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize(
    ("low", "high"),
    [
        (decimal.Decimal("1.10"), decimal.Decimal("1.25")),
        (datetime.date(1999, 1, 1), datetime.date(2026, 1, 1)),
        (datetime.time(1), datetime.time(2)),
        (NOON, NOON.replace(hour=13)),
        (b"a", b"a\0"),
    ],
)
def test_rarer_kinds_of_label(library, low, high):
    groups = sw.groupby(library([high, None, low, high]))
    assert (groups.keys.tolist(), groups.index.tolist()) == ([low, high], [1, -1, 0, 1])


def test_integers_of_any_size_stay_apart():
    labels = [2**70 + 1, -1, 2**70, 2**63, 2**63 + 1]
    assert sw.groupby(labels).keys.tolist() == sorted(labels)
    assert sw.groupby(labels[1:2] + labels[3:]).keys.tolist() == [-1, 2**63, 2**63 + 1]
    assert sw.groupby(pl.Series([2**70, None, 1], dtype=pl.Int128)).index.tolist() == [1, -1, 0]


def test_other_holders_of_labels():
    for labels in [
        sw.tensor([7, -3, 7]),
        np.array([7, -3, 7], BFLOAT16),
        np.array([7, -3, 7], np.longdouble),
        np.array([7, -3, 7], np.float16),
    ]:
        groups = sw.groupby(labels)
        assert (groups.keys.tolist(), groups.index.tolist()) == ([-3, 7], [1, 0, 1])
    assert sw.groupby(sw.Groups([2, 5, 0], 3, ignore_index=5)).index.tolist() == [1, -1, 0]
    assert sw.groupby(pd.period_range("2026-01", periods=2, freq="M")).size == 2
    pairs = pd.MultiIndex.from_tuples([(2, "a"), (1, "b")])
    assert [keys.tolist() for keys in sw.groupby(pairs).keys] == [[1, 2], ["b", "a"]]


def test_negative_zero_is_in_the_group_of_zero():
    for labels in ([-0.0, 0.0], np.array([-0.0, 0.0]), np.array([-0.0])):
        assert np.signbit(sw.groupby(labels).keys).tolist() == [False]


def test_the_groups_do_not_change_with_the_labels():
    labels, categories = np.array([5, 3]), pd.Categorical(["a", "b"])
    groups, grid = sw.groupby(labels), sw.groupby(categories, observed=False)
    labels[:], categories[:] = 0, "a"
    assert (groups.keys.tolist(), groups.index.tolist()) == ([3, 5], [1, 0])
    assert grid.index.tolist() == [0, 1]
    with pytest.raises(ValueError, match="read-only"):
        groups.keys[0] = 1


def test_the_entries_are_sorted_only_for_an_op_that_needs_it():
    groups = sw.groupby([3, 1, 3])
    assert sw.aggregate([1, 2, 4], groups).tolist() == [2, 5] and groups.counts.tolist() == [1, 2]
    assert "sorted" not in vars(groups._data)
    assert sw.aggregate([1, 2, 4], groups, "median").tolist() == [2, 2.5]
    assert "sorted" in vars(groups._data)


@given(rngs)
def test_labels_with_several_dims_cover_as_many_of_src(rng):
    labels = scrambled(rng, rng.integers(4, size=(5, 6)) * 10)
    src, weight = scrambled(rng, rng.random((2, 5, 6, 3))), rng.random((5, 6))
    groups, flat, rows = sw.groupby(labels), sw.groupby(labels.ravel()), src.reshape(2, 30, 3)
    dim = pick(rng, [1, -3])
    assert np.array_equal(
        sw.aggregate(src, groups, "average", dim=dim, weight=weight),
        sw.aggregate(rows, flat, "average", dim=1, weight=weight.ravel()),
    )
    for op, *args in [(sw.group_softmax,), (sw.group_cumsum,), (sw.group_transform, "max")]:
        expected = op(rows, flat, *args, dim=1).reshape(src.shape)
        assert np.array_equal(op(src, groups, *args, dim=dim), expected)
    for op, arg in [(sw.group_quantile, 0.3), (sw.group_topk, 1)]:
        assert np.array_equal(op(src, groups, arg, dim=dim), op(rows, flat, arg, dim=1))


def test_a_masked_image_keeps_its_mask():
    image = np.ma.masked_equal([[1, 9], [2, 4]], 9)
    assert sw.aggregate(image, sw.groupby([[0, 0], [0, 5]]), skipna=True).tolist() == [3, 4]


FIELD = xr.DataArray(np.ones((3, 3)), {"time": [1, 2, 3]}, ["site", "time"])
SERIES = pd.Series([1.0, 2.0], ["a", "b"])
MANY = np.arange(2000)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: sw.groupby(), sw.ArgumentError, "at least one label"),
        (lambda: sw.groupby("station"), sw.ShapeError, "one str, but must be a column"),
        (lambda: sw.groupby([1, 2], [1]), sw.ShapeError, r"label 1 has shape \(1,\), but"),
        (lambda: sw.groupby(np.ones((2, 1)), [1, 2]), sw.ShapeError, r"has \(2, 1\)"),
        (lambda: sw.groupby([MANY, MANY]), sw.ArgumentError, "an argument of its own"),
        (lambda: sw.groupby([1, "a"]), sw.DTypeError, "mixes int and str"),
        (lambda: sw.groupby(pd.Series([1.5, "a"])), sw.DTypeError, "mixes float and str"),
        (lambda: sw.groupby([[1], [1, 2]]), sw.DTypeError, "cannot be keys"),
        (lambda: sw.groupby(pd.Series([[1], [2]])), sw.DTypeError, "cannot be keys"),
        (lambda: sw.groupby(pl.Series([[1], [2]])), sw.DTypeError, "nested dtype"),
        (lambda: sw.groupby(np.ones(2, complex)), sw.DTypeError, "not complex128"),
        (lambda: sw.groupby(np.zeros(2, "i4,i4")), sw.DTypeError, "each field as a label"),
        (lambda: sw.groupby(sw.groupby([1], [2])), sw.ArgumentError, "several labels"),
        (
            lambda: sw.groupby(MANY, MANY, MANY, observed=False),
            sw.ShapeError,
            "2,000 by 2,000 by 2,000 groups is past the limit",
        ),
        (lambda: sw.groupby(np.broadcast_to(0, 2**40)), sw.ShapeError, "more than the limit"),
        (lambda: sw.groupby(FIELD.chunk()), sw.UnsupportedError, "Compute it first"),
        (lambda: sw.groupby(SERIES, SERIES[::-1]), sw.ShapeError, "different labels"),
        (lambda: sw.aggregate(SERIES, sw.groupby(SERIES[::-1])), sw.ShapeError, "different labels"),
        (lambda: sw.group_cumsum(FIELD, sw.groupby(FIELD.time)), sw.ShapeError, "Pass dim=1"),
        (lambda: sw.aggregate(FIELD, sw.groupby(FIELD.T)), sw.ShapeError, "transpose"),
        (lambda: sw.aggregate([1], sw.groupby([1, 2])), sw.ShapeError, "2 entries but src"),
        (
            lambda: sw.aggregate(np.ones((3, 2)), sw.groupby(np.ones((2, 3)))),
            sw.ShapeError,
            r"labels have shape \(2, 3\), but src of shape \(3, 2\)",
        ),
    ],
)
def test_bad_labels_are_refused(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_a_pickle_of_format_3_opens():
    observed, grid = pickle.loads((Path(__file__).parents[1] / "groups-3.pickle").read_bytes())
    assert [keys.tolist() for keys in observed.keys] == [["Lima", "Oslo"], [1, 12]]
    assert observed.index.tolist() == [1, -1, 0]
    assert grid.shape == (2, 2) and grid.keys[0].tolist() == [0.0, 0.0, 0.5, 0.5]
    assert grid.keys[1].astype(str).tolist() == ["2026-01", "2026-02"] * 2
    assert sw.aggregate([[1, 2], [4, 8]], grid).tolist() == [1, 2, 0, 8]


@pytest.mark.parametrize(
    "damage",
    [
        {"size": 1},
        {"shape": [3]},
        {"label_shape": [-1, -2]},
        {"levels": []},
        {"levels": [["<i8", b"123"]]},
        {"levels": [["O", bytes(16)]]},
        {"index": np.array([0, 2], "<i8").tobytes()},
    ],
)
def test_a_damaged_pickle_is_refused(damage):
    groups = sw.groupby([7, 3])
    with pytest.raises(sw.StorageError):
        groups.__setstate__(groups.__getstate__() | damage)
    assert groups.keys.tolist() == [3, 7]

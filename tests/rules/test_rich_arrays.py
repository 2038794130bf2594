"""Arrays that carry more than numbers are read rightly or refused, in every place of every op."""

import datetime
import re
import subprocess
import sys

import numpy as np
import pytest

import stridewise as sw
from stridewise.compat import numpy as compat_numpy
from stridewise.compat import paddle as compat_paddle

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
sparse = pytest.importorskip("scipy.sparse")
da = pytest.importorskip("dask.array")


class Centimetres(np.ndarray):
    """Its arithmetic is its own, as that of astropy's and unyt's arrays is."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        metres = [np.asarray(x) / 100 if isinstance(x, Centimetres) else x for x in inputs]
        return getattr(ufunc, method)(*metres, **options)


class Measured:
    """A unit around an array, as in pint."""

    def __init__(self, magnitude):
        self.magnitude, self.units = np.asarray(magnitude), "centimeter"

    ndim = property(lambda self: self.magnitude.ndim)
    shape = property(lambda self: self.magnitude.shape)
    dtype = property(lambda self: self.magnitude.dtype)

    def __array__(self, dtype=None, copy=None):
        return self.magnitude

    def __array_ufunc__(self, *args, **options):
        return NotImplemented

    def __array_function__(self, *args, **options):
        return NotImplemented


class FileVariable:
    """It reads as a masked array, as netCDF's variables do."""

    def __init__(self, array):
        self.read, self.ndim, self.shape = array, array.ndim, array.shape

    def __array__(self, dtype=None, copy=None):
        return self.read


class Noted(np.ndarray):
    note = "a subclass with NumPy's arithmetic"


def masked(array):
    return np.ma.array(array, mask=True)


RICH = {
    "subclass": (lambda a: np.asarray(a).view(Centimetres), r"Centimetres.*np\.asarray"),
    "wrapper": (Measured, r"Measured whose unit \(centimeter\).*\.magnitude"),
    "xarray": (lambda a: xr.DataArray(Measured(a)), r"\.data of .* unit \(centimeter\)"),
    "masked": (masked, "is masked"),
    "file": (lambda a: FileVariable(masked(a)), "is masked"),
}

X, INDEX, VALUES, ONE = [1.0, 2.0], [1, 0], [50.0, 60.0], 3.0
SCATTERS = {
    **dict.fromkeys(["index_add", "index_copy", "scatter", "scatter_add"], ()),
    **dict.fromkeys(["index_reduce", "scatter_reduce"], ("prod",)),
}


def places():
    """Each as a name, what belongs there, and a call of a plain `x` and of what is put there."""
    for op, more in SCATTERS.items():
        for name in (op, op + "_"):
            f = getattr(sw, name)
            yield f"{name} input", X, lambda x, a, f=f, m=more: f(a, 0, INDEX, x, *m)
            yield f"{name} index", INDEX, lambda x, a, f=f, m=more: f(x, 0, a, VALUES, *m)
            yield f"{name} source", VALUES, lambda x, a, f=f, m=more: f(x, 0, INDEX, a, *m)
        f = getattr(sw, op)
        yield f"{op} out", X, lambda x, a, f=f, m=more: f(x, 0, INDEX, VALUES, *m, out=a)
    for f in (sw.gather, sw.index_select):
        yield f"{f.__name__} input", X, lambda x, a, f=f: f(a, 0, INDEX, out=x)
        yield f"{f.__name__} index", INDEX, lambda x, a, f=f: f(x, 0, a)
        yield f"{f.__name__} out", X, lambda x, a, f=f: f(x, 0, INDEX, out=a)
        yield f"{f.__name__} fill", ONE, lambda x, a, f=f: f(x, 0, [0], ignore_index=0, fill=a)
    for method in ("set", "add_", "multiply", "min_", "max"):
        yield f"at.{method} x", X, lambda x, a, m=method: getattr(sw.at(a)[INDEX], m)(x)
        yield f"at.{method} key", INDEX, lambda x, a, m=method: getattr(sw.at(x)[a], m)(1)
        yield f"at.{method} values", VALUES, lambda x, a, m=method: getattr(sw.at(x)[INDEX], m)(a)
    yield "at.get x", X, lambda x, a: sw.at(a)[INDEX].get()
    yield "at.get mask", [True, False], lambda x, a: sw.at(x)[..., a].get()
    yield "at.get fill", ONE, lambda x, a: sw.at(x)[[0]].get(0, a)
    yield "alpha", ONE, lambda x, a: sw.index_add_(x, 0, INDEX, VALUES, alpha=a)
    yield "scatter value", ONE, lambda x, a: sw.scatter_(x, 0, INDEX, value=a)
    yield "index_fill value", ONE, lambda x, a: sw.index_fill_(x, 0, INDEX, a)
    yield "index_fill input", X, lambda x, a: sw.index_fill(a, 0, INDEX, 1)
    yield "contiguous out", X, lambda x, a: sw.contiguous(x, out=a)
    yield "contiguous input", X, lambda x, a: sw.contiguous(a, out=x)
    yield "aggregate src", X, lambda x, a: sw.aggregate(a, INDEX, out=x)
    yield "aggregate groups", INDEX, lambda x, a: sw.aggregate(x, a)
    yield "aggregate sized groups", INDEX, lambda x, a: sw.aggregate(x, a, size=2)
    yield "aggregate take", INDEX, lambda x, a: sw.aggregate(x, INDEX, take=a)
    yield "aggregate weight", VALUES, lambda x, a: sw.aggregate(x, INDEX, weight=a)
    yield "aggregate fill", ONE, lambda x, a: sw.aggregate(x, [1, 1], fill=a)
    yield "aggregate out", X, lambda x, a: sw.aggregate(x, INDEX, out=a)
    yield "softmax src", X, lambda x, a: sw.group_softmax(a, INDEX)
    yield "softmax groups", INDEX, lambda x, a: sw.group_softmax(x, a)
    yield "Groups", INDEX, lambda x, a: sw.Groups(a).counts
    yield "from_offsets", [0, 1], lambda x, a: sw.Groups.from_offsets(a).counts
    yield "tensor", X, lambda x, a: sw.tensor(a)
    yield "as_tensor", X, lambda x, a: sw.as_tensor(a)
    yield "FloatTensor", X, lambda x, a: sw.FloatTensor(a)
    yield "full", ONE, lambda x, a: sw.full((2,), a)
    yield "copy_", X, lambda x, a: sw.from_numpy(x).copy_(a)
    yield "Tensor key", INDEX, lambda x, a: sw.from_numpy(x)[a]
    yield "Tensor assigned", X, lambda x, a: sw.from_numpy(x).__setitem__(INDEX, a) or x
    yield "Tensor source", VALUES, lambda x, a: sw.from_numpy(x).index_add_(0, INDEX, a)
    yield "Dask source", VALUES, lambda x, a: sw.index_add(da.from_array(x), 0, INDEX, a)
    yield "paddle index", INDEX, lambda x, a: compat_paddle.index_select(x, a)
    yield "paddle broadcast", [X], lambda x, a: compat_paddle.take_along_axis(a, [[0], [1]], 1)


PLACES = [pytest.param(values, call, id=name) for name, values, call in places()]


@pytest.mark.parametrize(("values", "call"), PLACES)
def test_a_unit_or_a_mask_is_refused_everywhere(values, call):
    for wrap, cause in RICH.values():
        x, inner = np.array(X), np.array(values)
        with pytest.raises(sw.StridewiseError, match=cause):
            call(x, wrap(inner))
        assert (x.tolist(), inner.tolist()) == (X, values)


@pytest.mark.parametrize(("values", "call"), PLACES)
def test_what_only_labels_its_numbers_works_everywhere(values, call, tmp_path):
    def mapped(array):
        file = np.memmap(tmp_path / "file", array.dtype, "w+", shape=array.shape)
        file[...] = array
        return file

    def annotated(array):
        return xr.DataArray(array, attrs={"units": "cm", "mask": np.True_})

    expected = np.asarray(call(np.array(X), np.array(values))).tolist()
    for wrap in (lambda a: a.view(Noted), lambda a: a.view(np.recarray), mapped, annotated):
        assert np.asarray(call(np.array(X), wrap(np.array(values)))).tolist() == expected


@pytest.mark.parametrize(("wrap", "cause"), RICH.values(), ids=RICH)
@pytest.mark.parametrize(
    "call",
    [
        lambda a: sw.gather([a, a], 0, [[0]]),
        lambda a: sw.index_add(np.zeros((2, 1)), 0, INDEX, [np.ones(1), a]),
        lambda a: sw.index_add(np.zeros((2, 1, 1)), 0, INDEX, (np.ones((1, 1)), [a])),
        lambda a: sw.gather(np.zeros((2, 1)), 0, [[0], a]),
        lambda a: sw.at(np.zeros(2))[[a]].get(),
        lambda a: sw.scatter(np.zeros(1, [("field", int, 1)]), 0, [0], [(a,)]),
        lambda a: sw.tensor([[0], a]),
    ],
)
def test_an_item_of_a_list_is_refused(wrap, cause, call):
    with pytest.raises(sw.StridewiseError, match=cause):
        call(wrap(np.array([1])))


@pytest.mark.parametrize("kind", ["subclass", "masked"])
def test_a_dask_chunk_is_refused(kind):
    wrap, cause = RICH[kind]
    chunks = da.ones(2).map_blocks(wrap, meta=wrap(np.ones(0)))
    with pytest.raises(sw.StridewiseError, match=cause):
        sw.aggregate(chunks, INDEX)
    undeclared = da.ones(2).map_blocks(wrap, meta=np.ones(0))
    with pytest.raises(sw.StridewiseError, match=cause):
        sw.aggregate(undeclared, INDEX).compute()


def test_where_a_unit_array_lies_can_still_be_asked():
    plain = np.ones(2)
    lengths = plain.view(Centimetres)
    assert sw.shares_memory(lengths, plain) and sw.shares_memory(Measured(plain), plain)
    assert sw.contiguous(lengths) is lengths
    with pytest.raises(sw.UnsupportedError, match="Centimetres"):
        sw.contiguous(lengths[::-1])


def test_compat_numpy_leaves_a_unit_to_numpy(monkeypatch):
    monkeypatch.setattr(compat_numpy._functions, "FEWEST_AGAINST_GENERAL_LOOP", 0)
    metres = np.ones((1, 2))
    compat_numpy.add.at(metres, np.array([0]), np.array([50.0, 25.0]).view(Centimetres))
    assert metres.tolist() == [[1.5, 1.25]]


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_a_matrix_and_records_work():
    matrix = np.matrix([[1, 2], [3, 4]])
    assert sw.aggregate(matrix, [0, 0]).tolist() == [[4, 6]]
    assert sw.index_add_(matrix, 1, [0], matrix[:, 1]) is matrix
    assert matrix.tolist() == [[3, 2], [7, 4]]
    records = np.rec.fromarrays([[1, 2], [True, True]], names="unit,mask")
    assert sw.index_select(records, 0, [1]).tolist() == [(2, True)]


def test_the_advice_for_a_masked_array():
    data = np.ma.array([1.0, 9.0, 3.0], mask=[0, 1, 0])
    index = np.ma.array([0, 1, 0], mask=data.mask)
    for call in (lambda: sw.aggregate(data, index.data), lambda: sw.aggregate(data.data, index)):
        with pytest.raises(sw.DTypeError) as caught:
            call()
        for advice in ("skipna=True", ".filled(value)", ".filled(-1) with ignore_index=-1"):
            assert advice in str(caught.value)
        assert ".filled()" not in str(caught.value)
    assert sw.aggregate(data.data, index.filled(-1), "mean", ignore_index=-1).tolist() == [2]


@pytest.mark.parametrize(
    "call",
    [
        lambda x, a: sw.scatter_(x, 0, [0], value=a),
        lambda x, a: sw.scatter_(x, 0, [0], [a]),
        lambda x, a: sw.index_add_(x, 0, [0], [1], alpha=a),
        lambda x, a: sw.index_fill_(x, a, [0], 5),
        lambda x, a: sw.aggregate(x, [0, 0], size=a),
        lambda x, a: sw.gather(x, 0, [0], ignore_index=a),
        lambda x, a: sw.index_reduce_(x, 0, [0], [5], "sum", include_self=a),
        lambda x, a: sw.at(x)[a:].set_(5),
        lambda x, a: sw.from_numpy(x).__iadd__(a),
    ],
)
@pytest.mark.parametrize("scalar", [np.ma.masked, masked(0)], ids=["constant", "integer"])
def test_a_masked_scalar_is_refused(call, scalar):
    x = np.array(X)
    with pytest.raises(sw.DTypeError, match="masked"):
        call(x, scalar)
    assert x.tolist() == X


def test_a_scalar_that_is_not_masked_has_its_value():
    three = np.ma.array(3.0)
    assert sw.scatter(X, 0, [0], value=three).tolist() == [3, 2]
    assert sw.index_add(X, 0, [0], [1], alpha=three).tolist() == [4, 2]


@pytest.mark.parametrize(
    "write",
    [
        lambda a: sw.index_copy_(a, 0, [0], np.asarray(a)[1:]),
        lambda a: sw.at(a)[[0]].set_(np.asarray(a)[1:]),
        lambda a: sw.index_select(np.array(a), 0, INDEX, out=a),
    ],
)
@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.Index(X),
        lambda: pd.RangeIndex(2),
        lambda: pd.date_range("2026", periods=2),
        lambda: pd.Index([1, 2], dtype="Int64"),
        lambda: pd.Categorical([5, 3]),
        lambda: xr.DataArray(X, coords={"x": X}).x,
    ],
)
def test_labels_cannot_be_written(make, write):
    labels = make()
    with pytest.raises(sw.StorageError, match=type(labels).__name__):
        write(labels)
    assert np.array_equal(labels, make())


def test_a_series_is_not_written_behind_its_copies():
    series = pd.Series(X)
    lazy_copy = series.copy(deep=False)
    with pytest.raises(sw.StorageError, match="Series, whose memory is read-only; pass a copy"):
        sw.index_fill_(series, 0, [0], 5)
    assert lazy_copy.tolist() == X


def test_pandas_numbers_are_read_in_the_order_of_their_rows():
    frame = pd.DataFrame({"unit": [1, 2, 4], "mask": [0.5, 1.5, 2.5]}, index=[2, 1, 0])
    for dtype in (int, "Int64"):
        groups = pd.Series([1, 0, 1], dtype=dtype, index=frame.index)
        assert sw.aggregate(frame, groups).tolist() == [[2, 1.5], [5, 3]]
        assert sw.aggregate(frame["unit"], sw.Groups(groups)).tolist() == [2, 5]
    assert sw.at(frame["unit"])[frame["mask"] > 1].get().tolist() == [2, 4]
    stamps = pd.date_range("2026", periods=2)
    assert sw.index_select(stamps, 0, [1])[0] == stamps[1]


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "category"])
def test_a_missing_number_is_nan(dtype):
    sums = sw.aggregate(pd.Series([1, None, 2], dtype=dtype), [0, 1, 0])
    np.testing.assert_array_equal(sums, [3, np.nan])


@pytest.mark.parametrize(
    "values",
    [
        pd.array([2**53 + 1, None]),
        pd.Series([-(2**53) - 1, None], dtype="Int64"),
        pd.Categorical.from_codes([0, -1], [2**53 + 1]),
        pd.DataFrame({"weight": X, "id": [2**53 + 1, 0]}),
    ],
)
def test_integers_are_not_rounded(values):
    with pytest.raises(sw.DTypeError, match="rounded to float64"):
        sw.index_select(values, 0, [0])


def test_large_floats_may_stand_beside_integers():
    frame = pd.DataFrame({"mass": [1e30], "count": [1]})
    assert sw.index_select(frame, 0, [0]).tolist() == [[1e30, 1]]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (
            pd.Series(["a", "b"]),
            "not str. To group by labels, pass sw.groupby(labels)",
        ),
        (pd.Index(["a", "b"], dtype=object), "not object. To group by labels"),
        (pd.Categorical(["a", "b"]), "its codes or its labels. Pass its .codes"),
        (pd.Series(["a", None], dtype="category"), "its codes or its labels. Pass its .cat.codes"),
        (
            pd.Series([1, None], dtype="Int32"),
            "not Int32 with missing values. Pass its .fillna(-1)",
        ),
        (pd.array([True, None]), "not boolean with missing values"),
        (xr.DataArray(["a", "b"]), "not <U1. To group by labels"),
        (["a", "b"], "not <U1. To group by labels"),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        sw.Groups,
        lambda labels: sw.aggregate(X, labels),
        lambda labels: sw.aggregate(X, labels, size=2),
        lambda labels: sw.index_add(X, 0, labels, X),
        lambda labels: sw.at(X)[labels].get(),
    ],
)
def test_labels_as_an_index_are_named_with_the_way_out(labels, cause, call):
    with pytest.raises(sw.DTypeError, match=re.escape(cause)):
        call(labels)


@pytest.mark.parametrize("dtype", ["object", "category", "period[D]"])
def test_values_that_numpy_reads_as_objects_are_named(dtype):
    with pytest.raises(sw.DTypeError, match=re.escape(f"input is a Series of dtype {dtype}")):
        sw.gather(pd.Series([pd.Period("2026-01-01")], dtype=dtype), 0, [0])


STAMP, SPAN = pd.Timestamp("2026-01-02 03:04:05.000000007"), pd.Timedelta(1007, "ns")


@pytest.mark.parametrize("time", [STAMP, SPAN])
def test_nanoseconds_are_kept(time):
    exact = time.to_numpy()
    x = np.zeros(2, exact.dtype)
    results = [
        sw.index_copy(x, 0, INDEX, [pd.NaT, time]),
        sw.index_copy(x[:, None], 0, INDEX, [(pd.NaT,), (time,)])[:, 0],
        sw.index_select([pd.NaT, time], 0, INDEX),
        sw.index_fill(sw.scatter(x, 0, [0], time), 0, [1], pd.NaT),
        sw.gather(sw.at(x)[0].set(pd.NaT), 0, [-1, 0], ignore_index=-1, fill=time),
        sw.scatter(np.zeros(2, [("t", x.dtype)]), 0, INDEX, [(pd.NaT,), (time,)])["t"],
    ]
    for result in results:
        assert result.dtype == x.dtype and result[0] == exact and np.isnat(result[1])


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("M8[us]", [STAMP, STAMP]),
        ("m8[us]", [SPAN, SPAN]),
        ("M8[ns]", [STAMP, datetime.datetime(3000, 1, 1)]),
        ("M8[ns]", [SPAN, SPAN]),
        ("m8[ns]", [STAMP, STAMP]),
        ("int64", [SPAN, SPAN]),
    ],
)
def test_a_time_that_does_not_fit_is_refused(dtype, values):
    with pytest.raises(sw.DTypeError, match="does not fit"):
        sw.index_copy(np.zeros(2, dtype), 0, INDEX, values)


ZONED = pd.date_range("2026", periods=2, tz="+01:00", unit="ns")


@pytest.mark.parametrize(
    "times", [ZONED, ZONED.array, pd.Series(ZONED), list(ZONED), list(ZONED.to_pydatetime())]
)
def test_a_time_zone_is_refused(times):
    with pytest.raises(sw.DTypeError, match=r"time zone \(UTC\+01:00\).*tz_convert\(None\)"):
        sw.index_copy(np.zeros(2, "M8[ns]"), 0, INDEX, times)


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array", "dok_array"])
def test_a_sparse_matrix_is_refused_with_advice_that_works(kind):
    m = getattr(sparse, kind)(np.array([[1.0, 2.0], [0.0, 0.0]]))
    calls = [
        lambda: sw.aggregate(m, INDEX),
        lambda: sw.index_add(np.eye(2), 0, INDEX, m),
        lambda: sw.at(m)[0].get(),
        lambda: sw.at(np.eye(2))[m > 0].get(),
        lambda: sw.contiguous(m),
        lambda: sw.shares_memory(m, m),
        lambda: sw.tensor(m),
    ]
    for call in calls:
        with pytest.raises(
            sw.UnsupportedError, match=r"sparse \w+_(array|matrix).*toarray"
        ) as caught:
            call()
    advice = re.search(r"aggregate\(.*\)", str(caught.value))[0]
    assert eval(advice, {"aggregate": sw.aggregate, "m": m, "coo": m.tocoo()}).tolist() == [3, 0]


def test_a_dataset_is_no_array():
    with pytest.raises(sw.DTypeError, match="src is a Dataset, not an array"):
        sw.aggregate(xr.Dataset({"a": ("x", X)}), INDEX)


def test_none_of_these_libraries_is_imported():
    program = """
import array, sys, stridewise as sw
sw.index_add_(array.array("d", [1]), 0, [0], [2], alpha=3)
assert not {"pandas", "scipy", "xarray", "numpy.ma"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("time", [np.timedelta64(5, "ns"), np.datetime64(5, "ns")])
@pytest.mark.parametrize("call", [sw.arange, sw.arange(2).__add__, lambda x: sw.full((2,), x)])
def test_a_time_is_no_number_for_a_tensor(time, call):
    with pytest.raises(sw.DTypeError, match=re.escape(f"holds numbers, not {time.dtype}")):
        call(time)

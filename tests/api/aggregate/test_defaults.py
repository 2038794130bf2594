"""With no options, `aggregate` gives the true number or raises, on every kind of array."""

import numpy as np
import pytest

import stridewise as sw
from tests.machines import take_the_device_route

NAN, INF = np.nan, np.inf
KINDS = ["numpy", "dask", "Tensor", "torch", "device", "export", "paddle"]


def _converter(kind):
    if kind == "dask":
        da = pytest.importorskip("dask.array")
        return lambda x: da.from_array(x, 2, asarray=False)
    if kind == "paddle":
        return pytest.importorskip("paddle").to_tensor
    if kind in ("numpy", "Tensor"):
        return np.asanyarray if kind == "numpy" else sw.tensor
    return pytest.importorskip("torch").tensor


def _exported(function, arguments):
    import torch

    class Model(torch.nn.Module):
        def forward(self, *arguments):
            return function(*arguments)

    return torch.export.export(Model(), arguments).module()


@pytest.fixture(params=KINDS)
def aggregate(request, monkeypatch):
    """`sw.aggregate` on one kind of array, from NumPy's and back."""
    kind, convert = request.param, _converter(request.param)
    if kind == "device":
        take_the_device_route(monkeypatch)

    def run(src, groups, reduce="sum", weight=None, **options):
        def call(src, groups, *weight):
            return sw.aggregate(
                src, groups, reduce, weight=weight[0] if weight else None, **options
            )

        options.setdefault("size", max(groups) + 1)
        arguments = tuple(convert(np.asanyarray(x)) for x in (src, groups, weight) if x is not None)
        results = (_exported(call, arguments) if kind == "export" else call)(*arguments)
        return (
            tuple(map(np.asarray, results)) if isinstance(results, tuple) else np.asarray(results)
        )

    run.kind, run.is_framework = kind, kind in KINDS[3:]
    return run


def test_sums_and_products_of_narrow_types_have_64_bits(aggregate):
    total = aggregate([True, True, False], [0, 0, 0])
    assert (total.tolist(), total.dtype) == ([2], np.int64)
    assert aggregate(np.int32([1.5e9, 1.5e9]), [0, 0]).tolist() == [3e9]
    total, product = aggregate(np.uint8([200, 200]), [0, 0], ("sum", "prod"))
    assert (total.tolist(), product.tolist()) == ([400], [40_000])
    assert total.dtype == product.dtype == ("u8" if aggregate.kind in KINDS[:2] else "i8")
    assert aggregate(np.uint8([200, 200]), [0, 0], dtype="uint8").tolist() == [144]


@pytest.mark.parametrize(
    ("src", "reduce", "weight"),
    [
        ([2**62, 2**62, 1], "sum", None),
        ([-(2**63), 0, -1], "sum", None),
        ([2**40, 1, 1], "sum", [2**40, 1, 1]),
        ([2**32, 2**32, 1], "prod", None),
        (np.full(70, 2, np.int8), "prod", None),
    ],
)
def test_a_result_that_does_not_fit_raises(aggregate, src, reduce, weight):
    with pytest.raises(sw.DTypeError, match=f"{reduce} does not fit int64"):
        aggregate(src, [0] * len(src), reduce, weight)


def test_a_result_that_fits_is_exact_whatever_came_between(aggregate):
    assert aggregate([2**62, 2**62, 2**62, -(2**62), -(2**62) + 1], [0] * 5).tolist() == [2**62 + 1]
    assert aggregate([2**63 - 1, -(2**63)], [0, 1]).tolist() == [2**63 - 1, -(2**63)]
    assert aggregate([2**62] * 20 + [0], [0] * 21, "prod").tolist() == [0]
    assert aggregate([2**62, 2**62], [0, 0], dtype="int64").tolist() == [-(2**63)]


@pytest.mark.parametrize("aggregate", KINDS[:2], indirect=True)
def test_a_sum_of_times_that_does_not_fit_raises(aggregate):
    month = np.timedelta64(30, "D").astype("m8[ns]")
    for spans in (np.full(4000, month)[::25] * 25, np.array([2**62] * 2, "m8[ns]")):
        with pytest.raises(sw.DTypeError, match="coarser unit"):
            aggregate(spans, [0] * len(spans))
    spans = np.array([month, "NaT", month], "m8[ns]")
    assert (
        np.isnat(aggregate(spans, [0, 0, 0]))
        and aggregate(spans, [0] * 3, skipna=True) == 2 * month
    )


def test_a_mean_of_integers_is_a_float(aggregate):
    mean, average, largest = aggregate([4, 5, 5], [0, 0, 0], ("mean", "average", "max"))
    assert mean == pytest.approx(14 / 3) and mean.dtype == average.dtype and largest.dtype == int
    assert aggregate([True, True, False], [0, 0, 0], "mean") == pytest.approx(2 / 3)
    assert aggregate([4, 5, 5], [0, 0, 0], "mean", dtype="int64").tolist() == [4]


def test_the_dtype_of_out_stands_for_dtype():
    assert sw.aggregate(np.uint8([200, 200]), [0, 0], out=np.zeros(1, "f4")).tolist() == [400]
    assert sw.aggregate(np.uint8([200, 200]), [0, 0], out=np.zeros(1, "u1")).tolist() == [144]
    assert sw.aggregate(np.array([4, 5]), [0, 0], "mean", out=np.zeros(1, int)).tolist() == [4]
    assert sw.aggregate([5.0, 7], [0, 0], "var", weight=[1, 3], out=np.zeros(1)).tolist() == [2]


EMPTY = {"sum": 0, "count": 0, "prod": 1, "logsumexp": -INF, "any": 0, "all": 1} | dict.fromkeys(
    ["mean", "average", "max", "min", "var", "std", "first", "last"], NAN
)


def test_any_and_all_ask_which_terms_are_not_zero(aggregate):
    src, groups = [0.0, -0.0, 2, NAN, -1, 0, NAN, 0], [0, 0, 1, 1, 2, 2, 3, 3]
    some, each = aggregate(src, groups, ("any", "all"))
    assert (some.tolist(), each.tolist(), some.dtype) == ([0, 1, 1, 1], [0, 1, 0, 0], bool)
    assert aggregate(src, groups, "any", skipna=True).tolist() == [0, 1, 1, 0]
    assert aggregate([2**32], [0], "any", [2**32]) and aggregate(
        np.uint8([16]), [0], "all", np.uint8([16])
    )
    assert aggregate([True, True, False], [0, 2, 2], "all", fill=False).tolist() == [1, 0, 0]


def test_any_has_no_gradient_and_takes_a_bool_out():
    src = pytest.importorskip("torch").tensor([0.0, 0.5], requires_grad=True)
    assert not sw.aggregate(src, [0, 1], "any").requires_grad
    assert sw.aggregate([0.0, 0.5], [0, 1], "all", out=np.ones(2, bool)).tolist() == [False, True]


@pytest.mark.parametrize("skipna", [False, True])
def test_a_group_with_no_values(aggregate, skipna):
    src, groups = ([1.0, NAN, 2], [0, 1, 0]) if skipna else ([1.0, 2], [0, 0])
    together = aggregate(src, groups, tuple(EMPTY), size=2, skipna=skipna)
    np.testing.assert_array_equal([x[1] for x in together], list(EMPTY.values()))
    if aggregate.kind in ("numpy", "dask"):  # the others make a call for each anyway
        alone = [aggregate(src, groups, name, size=2, skipna=skipna)[1] for name in EMPTY]
        np.testing.assert_array_equal(alone, list(EMPTY.values()))


@pytest.mark.parametrize("reduce", ["max", "first", ("count", "min")])
def test_an_empty_group_of_integers_needs_a_fill(aggregate, reduce):
    with pytest.raises(sw.ArgumentError, match="fill="):
        aggregate([3, 4], [0, 2], reduce)
    assert np.ravel(aggregate([3, 4], [0, 2], reduce, fill=-1))[-3:].tolist() == [3, -1, 4]
    for value in (0, (2**63 - 1) // 3):  # which are no sign that a group is empty
        assert np.ravel(aggregate([value, value], [0, 1], reduce))[-2:].tolist() == [value] * 2


def test_a_call_that_raises_leaves_out_as_it_was():
    out = np.full(3, 7)
    with pytest.raises(sw.ArgumentError, match="fill="):
        sw.aggregate(np.array([3, 4]), [0, 2], "max", out=out)
    assert out.tolist() == [7, 7, 7]


@pytest.mark.parametrize("aggregate", KINDS[:2], indirect=True)
def test_empty_groups_of_times_strings_and_masked_values(aggregate):
    assert np.isnat(aggregate(np.array([5, 6], "M8[s]"), [0, 2], "max")).tolist() == [0, 1, 0]
    with pytest.raises(sw.ArgumentError, match="fill="):
        aggregate(["a", "b"], [0, 2], "first")
    with pytest.raises(sw.ArgumentError, match="fill="):
        aggregate(np.ma.masked_equal([1, 2], 2), [0, 1], "max", skipna=True)


def test_each_reducer_may_have_its_own_fill(aggregate):
    results = aggregate([1.0], [0], ("sum", "mean", "amax"), size=2, fill={"sum": 5, "max": 6})
    np.testing.assert_array_equal(results, [[1, 5], [1, NAN], [1, 6]])


@pytest.mark.parametrize("fill", [(0, NAN), [0, NAN], {"max": 0}, {"middle": 0}])
def test_a_fill_that_is_unclear_is_refused(fill):
    with pytest.raises(sw.ArgumentError):
        sw.aggregate([1.0], [0], ("sum", "mean"), size=2, fill=fill)


@pytest.mark.parametrize("correction", [0, 1])
def test_weights_are_those_of_the_deviations(aggregate, correction):
    assert aggregate([5.0, 5, 5], [0, 0, 0], "std", [1.0, 2, 3]) == pytest.approx(0, abs=1e-15)
    rng = np.random.default_rng(0)
    src, weight, groups = rng.normal(1e6, 1, (9, 2)), rng.random(9), [0, 1, 0] * 3
    found = aggregate(src, groups, "var", weight, correction=correction, size=3, fill=7)
    members = [np.equal(groups, g) for g in range(2)]
    expected = [np.cov(src[x].T, aweights=weight[x], ddof=correction).diagonal() for x in members]
    np.testing.assert_allclose(found, [*expected, [7, 7]], rtol=1e-8)


@pytest.mark.parametrize("kind", ["numpy", "dask", "Tensor", "torch", "paddle"])
def test_a_list_of_weights_for_the_deviations_of_integers(kind):
    for weight in ([1, 2, 3], [0.5, 2, 3]):
        spread = sw.aggregate(_converter(kind)(np.array([5, 5, 5])), [0] * 3, "std", weight=weight)
        assert np.asarray(spread).tolist() == [0]


@pytest.mark.parametrize("weight", [None, [1] * 8])
def test_a_spread_of_integers_far_from_zero(aggregate, weight):
    src = np.add([0, 10, 20, 30] * 2, np.repeat([17 * 10**17 + 1, -(2**63)], 4))
    assert aggregate(src, [0] * 4 + [1] * 4, "std", weight) == pytest.approx([12.9099445] * 2)
    ends = aggregate([-(2**63), 2**63 - 1], [0, 0], "std", weight and weight[:2])
    assert ends == pytest.approx(2**63 * 2**0.5)


def test_a_variance_that_overflows_is_infinite(aggregate):
    assert aggregate([1e200, -1e200], [0, 0], "std").tolist() == [INF]
    assert aggregate([1e200, -1e200] * 150, [0] * 300, "var").tolist() == [INF]


@pytest.mark.parametrize("seed", range(30))
def test_the_defaults_agree_with_pandas(seed):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(seed)
    dtype = ["?", "i1", "u1", "i4", "u4", "i8", "f4", "f8", "M8[s]", "m8[ms]"][seed % 10]
    values, groups = rng.integers(-3, 4, 40), rng.integers(-1, 14, 40)
    values = (abs(values) if dtype[0] == "u" else values * (1, 27720)[dtype[0] in "mM"]).astype(
        dtype
    )
    has_missing = values.dtype.kind in "fmM"
    if has_missing:
        values[rng.random(40) < 0.3] = "NaT" if dtype[0] in "mM" else NAN
    wide = pd.Series(values if has_missing else values.astype(int))  # pandas casts some sums back
    by_key = wide.groupby(pd.Categorical.from_codes(groups, range(15)), observed=False)
    names = ["count", "mean", "min", "max", "first", "last"]
    names += {"M": [], "m": ["sum"]}.get(dtype[0], ["sum", "prod", "var", "std", "any", "all"])
    options = {"size": 15, "skipna": True, "ignore_index": -1}
    for name in names:
        expected = by_key.agg(name).to_numpy()
        if name in ("min", "max", "first", "last") and not has_missing:
            with pytest.raises(sw.ArgumentError, match="fill="):
                sw.aggregate(values, groups, name, **options)
            found, expected = (
                sw.aggregate(values, groups, name, fill=0, **options),
                np.nan_to_num(expected),
            )
        else:
            found = sw.aggregate(values, groups, name, **options)
        if dtype[0] in "mM":
            np.testing.assert_array_equal(found, expected)
        else:
            np.testing.assert_allclose(found.astype(float), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("op", [sw.aggregate, sw.group_softmax, lambda _, ids: sw.Groups(ids)])
def test_an_id_in_place_of_a_group_number_is_named(op):
    with pytest.raises(sw.ShapeError, match=r"20,000,000,000,001 groups.*sw\.groupby"):
        op([1.0], [2 * 10**13])

"""Random calls with every reducer and option, on every backend."""

import numpy as np
import pytest

import stridewise as sw
from tests.api.aggregate.loops import OF_FLOATS, assert_close, random_call
from tests.arrays import NUMBERS, assert_same, pick
from tests.machines import small_machines, take_the_device_route


@pytest.mark.parametrize("seed", range(8))
def test_in_memory(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        call = random_call(rng)
        results = sw.aggregate(reduce=call.names, **call.options())
        for name, result in zip(call.names, results, strict=True):
            (assert_close if name in (*OF_FLOATS, "mean") else assert_same)(
                result, call.expected(name)
            )
            assert_close(sw.aggregate(reduce=name, **call.options()), result)


@pytest.mark.parametrize("seed", range(6))
def test_the_bits_do_not_depend_on_the_threads(seed):
    rng = np.random.default_rng(100 + seed)
    for _ in range(40):
        call = random_call(rng, budget=pick(rng, [300, 5000]))
        if call.src.dtype.kind == "f":  # so that the order of a sum shows
            call.src = call.src * rng.random(call.src.shape).astype(call.src.dtype)
        options = call.options()
        sorted_groups = sw.Groups(call.groups, call.size, ignore_index=call.ignore_index)
        options["groups"] = pick(rng, [call.groups, sorted_groups])
        expected = sw.aggregate(reduce=call.names, **options)
        for machine in small_machines(rng):
            with machine:
                results = sw.aggregate(reduce=call.names, **options)
            for result, same in zip(results, expected, strict=True):
                assert_same(result, same)


@pytest.mark.parametrize("width", [1, 3, 255, 256, 257, 700])
@pytest.mark.parametrize("skipna", [False, True])
def test_rows_of_any_width(width, skipna):
    rng = np.random.default_rng(width)
    src, groups = rng.normal(size=(600, width)), rng.integers(5, size=600)
    src[rng.random(src.shape) < 0.001] = np.nan
    names = ("mean", "var", "max", "sum")
    functions = [getattr(np, "nan" * skipna + name) for name in names]
    for machine in small_machines(rng):
        with machine:
            results = sw.aggregate(src, groups, names, skipna=skipna, correction=0)
        for result, function in zip(results, functions, strict=True):
            assert_close(result, np.stack([function(src[groups == g], 0) for g in range(5)]), 512)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("skipna", [False, True])
def test_a_summary_of_one_column_has_the_bits_of_a_call_each(dtype, skipna):
    rng = np.random.default_rng(0)
    groups = np.minimum(rng.geometric(0.02, 20_000), 80) - 1  # the last one is large
    src = rng.normal(size=len(groups)).astype(dtype)
    src[rng.integers(len(src), size=9)] = [np.nan, np.inf, -np.inf] * 3
    src[groups == 70] = rng.choice([0.0, -0.0], (groups == 70).sum())
    names = ("count", "sum", "mean", "std", "var", "min", "max", "last")
    options = {"size": 82, "skipna": skipna, "fill": 7}
    expected = [sw.aggregate(src, groups, name, **options) for name in names]
    for machine in small_machines(rng):
        with machine:
            results = sw.aggregate(src, groups, names, **options)
        for result, same in zip(results, expected, strict=True):
            assert_same(result, same)


@pytest.mark.parametrize("name", ["max", "min"])
def test_the_winner_is_the_first_that_is_not_missing(name):
    rng = np.random.default_rng(0)
    src = np.where(rng.random((900, 2)) < 0.4, np.nan, rng.integers(9, size=(900, 2)))
    groups = rng.integers(60, size=900)
    src[groups == 7] = np.nan
    for column in (src, src[:, 0]):
        missing, worst = np.isnan(column), np.inf if name == "min" else -np.inf
        best, arg = sw.aggregate(np.where(missing, worst, column), groups, name, return_arg=True)
        for machine in small_machines(rng):
            with machine:
                found = sw.aggregate(column, groups, name, skipna=True, return_arg=True, fill=worst)
            assert_same(found[0], best)
            assert_same(found[1], np.where(best == worst, -1, arg))


@pytest.mark.parametrize("route", ["cpu", "device", "registered"])
def test_under_torch(route, monkeypatch):
    torch = pytest.importorskip("torch")
    from stridewise._frameworks.torch.tensors import FRAMEWORK

    if route == "device":
        take_the_device_route(monkeypatch)
    elif route == "registered":
        monkeypatch.setattr(FRAMEWORK, "borrow_own", lambda operands: None)
        monkeypatch.setattr(FRAMEWORK, "wants_registered_op", lambda operands: True)
    rng = np.random.default_rng(200)
    for _ in range(250):
        call = random_call(rng, list(map(np.dtype, ["f4", "f8", "i8", "i2", "u1", "c16"])), False)
        options = call.options(lambda x: torch.from_numpy(x.copy()))
        options["dtype"] = call.dtype and getattr(torch, call.dtype.name)
        for name, result in zip(
            call.names, sw.aggregate(reduce=call.names, **options), strict=True
        ):
            assert_close(result.numpy(), call.expected(name, np.float32))


@pytest.mark.parametrize("seed", range(4))
def test_on_dask(seed):
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    rng = np.random.default_rng(300 + seed)

    def chunked(array, always=False):
        if not always and rng.random() < 0.3:
            return array
        chunks = [int(rng.integers(n // 3 + 1, n + 2)) for n in array.shape]
        return da.from_array(array, chunks, name=False, asarray=False)

    for _ in range(60):
        call = random_call(rng, NUMBERS, budget=80)
        call.size += pick(rng, [0, 300]) * (np.ndim(call.fill) == 0)  # far more than are named
        options = call.options(chunked) | {"src": chunked(call.src, always=True)}
        with dask.config.set({"array.chunk-size": pick(rng, ["512B", "1MiB"])}):
            lazy = sw.aggregate(reduce=call.names, **options)
        expected = sw.aggregate(reduce=call.names, **call.options())
        for declared, result, same in zip(
            lazy, dask.compute(*lazy, scheduler="sync"), expected, strict=True
        ):
            assert (declared.dtype, declared.shape) == (same.dtype, same.shape)
            assert_close(result, same)

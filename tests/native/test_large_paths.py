"""Arrays large enough for the tiled, ragged, bucketed and threaded paths at their real sizes."""

import itertools

import numpy as np
import pytest

import stridewise as sw
from tests.arrays import BFLOAT16, assert_same, random_values

pytestmark = pytest.mark.usefixtures("each_machine")

UFUNCS = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "i8", "S16", "S3", "S12", "S40", "S100"])
def test_every_permutation_copies(rng, dtype):
    shapes = [(1031, 517), (512, 1024), (3, 40, 700), (5, 301, 4), (2, 9, 1001), (7, 17, 6, 33)]
    for shape in shapes:
        if np.dtype(dtype).itemsize > 8:
            shape = tuple(size // 4 + 9 if size > 100 else size for size in shape)
        array = random_values(rng, shape, dtype)
        for order in itertools.permutations(range(len(shape))):
            assert_same(sw.contiguous(array.transpose(order)), array.transpose(order).copy())
    bits = random_values(rng, (2,) * 16, dtype).transpose(rng.permutation(16))
    assert_same(sw.contiguous(bits), bits.copy())


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8"])
@pytest.mark.parametrize("shape", [(300_001,), (1030, 777), (3, 700, 601), (40_000, 9)])
def test_gather(rng, dtype, shape):
    array = random_values(rng, shape, dtype)
    for dim in range(len(shape)):
        index = rng.integers(shape[dim], size=shape)
        assert_same(sw.gather(array, dim, index), np.take_along_axis(array, index, dim))
        rows = rng.integers(shape[dim], size=shape[dim] + 5, dtype=np.int32)
        assert_same(sw.index_select(array, dim, rows), array.take(rows, dim))


@pytest.mark.parametrize("skew", [1, 30])
@pytest.mark.parametrize(
    ("slots", "width"),
    [(100, 1), (900_000, 1), (300_000, 3), (50, 33), (9000, 64), (3000, 17), (40, 9001)],
)
def test_rows(rng, slots, width, skew):
    entries = min(200_000, 600_000 // width)
    index = (rng.random(entries) ** skew * slots).astype(np.int64)
    input, source = (rng.normal(size=(n, width)).astype(np.float32) for n in (slots, entries))
    flat = (index[:, None] * width + np.arange(width)).ravel()
    for reduce in ("sum", "amax"):
        expected = input.copy()
        UFUNCS[reduce].at(expected.reshape(-1), flat, source.ravel())
        assert_same(sw.index_reduce(input, 0, index, source, reduce), expected)
        assert_same(sw.index_reduce_(input.copy(), 0, index, source, reduce), expected)

    narrow, sums = source.astype(BFLOAT16), np.zeros_like(input)
    np.add.at(sums.reshape(-1), flat, narrow.astype(np.float32).ravel())
    counts = np.bincount(index, minlength=slots).clip(1).astype(np.float32)
    for groups in (index, sw.Groups(index)):
        means = sw.aggregate(narrow, groups, "mean", size=slots, fill=0)
        assert_same(means, (sums / counts[:, None]).astype(BFLOAT16))


@pytest.mark.parametrize("shape", [(700, 523), (3, 400, 401), (60_000, 9)])
def test_elements(rng, shape):
    input, src = (rng.normal(size=shape).astype(np.float32) for _ in range(2))
    for dim in range(len(shape)):
        index = rng.integers(shape[dim], size=shape)
        where = list(np.indices(shape, sparse=True))
        where[dim] = index
        flat = np.ravel_multi_index(where, shape).ravel()
        sums = input.copy()
        np.add.at(sums.reshape(-1), flat, src.ravel())
        assert_same(sw.scatter_add(input, dim, index, src), sums)
        counts = np.bincount(flat, minlength=input.size).reshape(shape) + 1
        assert_same(sw.scatter_reduce(input, dim, index, src, "mean"), sums / counts.astype("f4"))


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16])
def test_every_half_precision_value_rounds_as_numpy_rounds_it(rng, dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, 64)
    rows = np.arange(len(values))
    for other in (np.zeros_like(values), np.roll(values, 1), rng.permuted(values, axis=0)):
        with np.errstate(all="ignore"):
            wide = values.astype(np.float32), other.astype(np.float32)
            sums, products = (wide[0] + wide[1]).astype(dtype), (wide[0] * wide[1]).astype(dtype)
        assert_same(sw.index_add(values, 0, rows, other), sums)
        assert_same(sw.index_reduce(values, 0, rows, other, "prod"), products)


@pytest.mark.parametrize("bad", [-1, 5000, 2**62, -(2**63)])
@pytest.mark.parametrize("width", [1, 3, 64])
def test_a_bad_index_is_found_on_every_path(rng, bad, width):
    table, index = np.ones((5000, width), np.float32), rng.integers(5000, size=50_000)
    index[43_210] = bad
    rows = np.ones((len(index), width), np.float32)
    full = np.repeat(index[:, None], width, 1)
    calls = [
        lambda: sw.index_select(table, 0, index),
        lambda: sw.gather(table, 0, full),
        lambda: sw.index_add(table, 0, index, rows),
        lambda: sw.index_add_(table, 0, index, rows),
        lambda: sw.index_reduce(table, 0, index, rows, "mean"),
        lambda: sw.scatter_add(table, 0, full, rows),
        lambda: sw.scatter_reduce(table, 0, full, rows, "mean"),
        lambda: sw.aggregate(rows, index, size=5000),
        lambda: sw.aggregate(table, np.arange(len(index)), take=index),
        lambda: sw.group_softmax(rows, index, size=5000),
        lambda: sw.Groups(index, 5000),
    ]
    for call in calls:
        with pytest.raises(sw.IndexRangeError, match=rf"\[43210(, 0)?\] = {bad} .*0 to 4999"):
            call()
    assert (table == 1).all()


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16])
def test_a_tensor_converts_to_half_precision_and_back_as_numpy_does(rng, dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, 64)
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float32)
        midway = (exact + np.roll(exact, 1)) / 2
        floats = np.concatenate([exact, midway, random_values(rng, (4000, 64), "u4").view("f4")])
        for array, other in [(halves, np.float32), (floats, dtype)]:
            for view in (array, array.T, array[::-1, 1::3], array[0, 0, ...], array[:0]):
                assert_same(sw.from_numpy(view).to(other).numpy(), view.astype(other))

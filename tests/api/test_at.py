"""`sw.at` against NumPy's own indexing, on random keys, values, layouts and dtypes."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from stridewise._backends.cpu import keyed_blocks
from tests.arrays import MOVABLE, NUMBERS, assert_same, pick, random_array, rngs, scrambled
from tests.keys import UFUNCS, by_numpy, random_key, random_table_shape, random_values_shape
from tests.machines import small_machines
from tests.reference import HALVES


@pytest.fixture(params=[None, 5], ids=["whole", "in blocks"], scope="class")  # so, for one test
def blocks(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param:
            patch.setattr(keyed_blocks, "BLOCK_ENTRIES", request.param)
            patch.setattr(keyed_blocks, "BLOCK_BYTES", 8 * request.param)
        yield


def maybe_swapped(rng, array):
    swaps = array.dtype.kind in "iufc" and rng.random() < 0.1
    return array.astype(array.dtype.newbyteorder()) if swaps else array


def native(array):
    return array.astype(array.dtype.newbyteorder("=")) if not array.dtype.isnative else array


@settings(max_examples=600)
@given(rngs)
def test_get(blocks, rng):
    x = maybe_swapped(rng, random_array(rng, random_table_shape(rng), pick(rng, MOVABLE)))
    key = random_key(rng, x.shape)
    with pick(rng, list(small_machines(rng))):
        picked = sw.at(x)[key].get()
    assert picked.dtype == x.dtype
    assert_same(native(picked), np.asarray(x[key], native(x).dtype))
    assert picked.flags.c_contiguous and picked.flags.owndata


@pytest.mark.parametrize("method", ["set", *UFUNCS])
@settings(max_examples=300)
@given(rngs)
def test_updates(blocks, method, rng):
    dtypes = [d for d in NUMBERS if d.kind != "c" or method == "add"]
    dtype = pick(rng, MOVABLE if method == "set" else dtypes)
    x = maybe_swapped(rng, random_array(rng, random_table_shape(rng), dtype))
    key = random_key(rng, x.shape)
    narrower = [d for d in NUMBERS if dtype in NUMBERS and np.can_cast(d, dtype)]
    shape = random_values_shape(rng, np.shape(x[key]))
    values = random_array(rng, shape, pick(rng, [dtype, pick(rng, narrower or [dtype])]))

    wide = np.float32 if dtype in HALVES and method != "set" else dtype  # and is rounded once
    with np.errstate(all="ignore"):
        expected = by_numpy(method, x.astype(wide), key, values.astype(wide)).astype(dtype)
    target = scrambled(rng, x, writable=True)
    with pick(rng, list(small_machines(rng))):
        results = [getattr(sw.at(x)[key], method)(values)]
        results.append(getattr(sw.at(target)[key], method + "_")(values))
    assert results[1] is target
    for result in map(native, results):
        if method in ("min", "max"):  # which of two zeros NumPy keeps depends on the processor
            result, expected = (
                np.where(a == 0, np.zeros((), dtype), a) for a in (result, expected)
            )
        assert_same(result, expected)


def test_writes_land_through_any_view_and_nowhere_else():
    grid = np.zeros((5, 6))
    for entries in (2, 1000):  # fewer than the slots, and more
        rows, cols = np.full(entries, -1), np.zeros(entries, np.uint8)
        sw.at(grid[1:-1, 1:-1])[rows, cols].add_(1)
        sw.at(grid.T)[cols, rows].add_(0.5)
    assert (grid[3, 1], grid[4, 0], np.count_nonzero(grid)) == (1002, 501, 2)


def test_operands_may_overlap_the_target():
    x = np.array([1, 2, 0])
    assert sw.at(x)[x].set_(x + 0).tolist() == [0, 1, 2]
    assert sw.at(x)[[1, 2, -3]].add_(x).tolist() == [2, 1, 3]
    assert sw.at(x)[1:].set_(x[:-1]).tolist() == [2, 2, 1]


def test_an_integer_beside_an_index_array_follows_numpy_on_a_tensor_too():
    x = sw.zeros(2, 3, 4)
    assert (sw.at(x)[0, :, [1, 2]].get().shape, x[0, :, [1, 2]].shape) == ((2, 3), (3, 2))
    assert type(sw.at(x)[0].get()) is sw.Tensor


X = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("key", "values", "error", "cause"),
    [
        ([0, 2], 1, IndexError, r"index\[1\] = 2 .* dim 0 of size 2 \(valid: -2 to 1\)"),
        (([0, 1], [0, -4]), 1, IndexError, r"key\[1\]\[1\] = -4 .* dim 1 of size 3"),
        ((None, 0, [[0], [3]]), 1, IndexError, r"key\[2\]\[1, 0\] = 3 .* dim 1 of size 3"),
        (np.uint64([2**64 - 1]), 1, IndexError, f"= {2**64 - 1} is out of range"),
        ([0, 10**30], 1, IndexError, "out of every range"),
        (np.array([-(2**63)]), 1, IndexError, "out of range"),
        ((slice(0), [7]), 1, IndexError, "= 7 is out of range"),
        (2, 1, IndexError, "index 2 is out of range for dim 0"),
        (10**5000, 1, IndexError, "past 64 bits"),
        ((0, 0, 0), 1, IndexError, "3 indices are too many"),
        ((..., ...), 1, IndexError, "one ellipsis"),
        (([0, 1], [0, 1, 2]), 1, IndexError, r"shapes \[\(2,\), \(3,\)\] do not broadcast"),
        ([True] * 3, 1, IndexError, r"mask of shape \(3,\) does not match"),
        ([0.0], 1, IndexError, "not float64"),
        (0.5, 1, IndexError, "a float is not an index"),
        ("a", 1, IndexError, "a str is not an index"),
        ([[0], [0, 1]], 1, ValueError, "not a rectangular"),
        (slice(None, None, 0), 1, ValueError, "step cannot be 0"),
        (slice(0.5), 1, TypeError, "must be integers"),
        ((None,) * 63, 1, ValueError, "more than the limit of 64"),
        (np.ma.array([0]), 1, TypeError, "masked"),
        ([0, 1], [1, 2], ValueError, r"values of shape \(2,\) do not broadcast to shape \(2, 3\)"),
        ([0], np.ones(3, complex), TypeError, "complex128 cannot be cast safely to float64"),
        ([0], 1j, TypeError, "does not fit"),
        ([0], None, TypeError, "values must be a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_names_its_cause_and_changes_nothing(key, values, error, cause):
    x = X.copy()
    for method in ["get"] * (type(values) is int) + ["set", "set_", "add_", "max_"]:
        with pytest.raises(error, match=rf"^at\.{method}: .*{cause}") as caught:
            getattr(sw.at(x)[key], method)(*[values] * (method != "get"))
        assert isinstance(caught.value, sw.StridewiseError)
        assert_same(x, X)


def test_a_bad_index_in_a_late_block_changes_nothing():
    grid, rows = np.zeros((3, 3)), np.zeros(3 * keyed_blocks.BLOCK_ENTRIES, int)
    cols = rows.copy()
    cols[-1] = 3  # as a flat index, it would be a slot of the next row
    with pytest.raises(sw.IndexRangeError, match=rf"key\[1\]\[{len(rows) - 1}\] = 3"):
        sw.at(grid)[rows, cols].add_(1)
    assert not grid.any()


def test_targets_are_checked_as_for_any_op():
    with pytest.raises(sw.StorageError, match="read-only"):
        sw.at(np.broadcast_to(0, 3))[[0]].set_(1)
    with pytest.raises(sw.StorageError, match="cannot write into a list"):
        sw.at([1, 2])[[0]].set_(1)
    with pytest.raises(TypeError, match="not iterable"):
        list(sw.at(X))


def test_no_broadcast_index_or_value_is_written_out():
    grid, line = np.zeros((2000, 2000)), np.arange(2000)
    tracemalloc.start()
    sw.at(grid)[line[:, None], -line].add_(np.float32(line))
    sw.at(grid)[line.repeat(2)].add_(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8_000_000
    assert_same(grid, np.broadcast_to(2.0 + -line % 2000, grid.shape))

"""The special paths of copy and gather: each is reached, and writes its target and nothing else."""

import numpy as np
import pytest

import stridewise as sw
from tests.arrays import assert_same, random_values
from tests.machines import BUILDS, machine, tally

WORDS = ["u1", "i2", "i4", "i8"]


@pytest.fixture(params=[(build, threads) for build in BUILDS for threads in (1, 3)], ids=str)
def rng(request):
    with machine(*request.param, grain=1 << 16, cache=1 << 12, sharing=2):
        yield np.random.default_rng(0)


def check(expected, function, *args):
    """Writes at three alignments, between guard bytes. Returns the events that happened."""
    with tally() as seen:
        for shift in (0, 16, expected.itemsize):
            memory = np.full(expected.nbytes + 256, 77, np.uint8)
            start = 64 + -memory.ctypes.data % 64 + shift
            out = memory[start : start + expected.nbytes].view(expected.dtype)
            assert_same(function(*args, out=out.reshape(expected.shape)), expected)
            assert (memory[:start] == 77).all()
            assert (memory[start + expected.nbytes :] == 77).all()
    return seen


needs_x86 = pytest.mark.skipif("avx2" not in BUILDS, reason="only x86 has uncached stores")


@needs_x86
@pytest.mark.parametrize(
    ("shape", "order"),
    [((9001,), (0,)), ((301, 70), (1, 0)), ((3, 20, 333), (0, 2, 1)), ((9, 40, 20), (1, 0, 2))],
)
def test_a_large_copy_bypasses_the_cache(rng, shape, order):
    array = random_values(rng, shape, "i4").transpose(order)
    assert "uncached" in check(array.copy(), sw.contiguous, array)


@needs_x86
@pytest.mark.parametrize("width", [16, 20, 300])
def test_a_large_selection_bypasses_the_cache(rng, width):
    table, index = random_values(rng, (50, width), "i4"), rng.integers(50, size=700)
    assert "uncached" in check(table[index], sw.index_select, table, 0, index)


@pytest.mark.parametrize("dtype", WORDS)
@pytest.mark.parametrize("channels", range(2, 9))
def test_channels(rng, dtype, channels):
    for pixels in (32, 33, 47, 9001):
        for shape in [(2, pixels, channels), (2, channels, pixels)]:
            array = random_values(rng, shape, dtype).transpose(0, 2, 1)
            assert "channels" in check(array.copy(), sw.contiguous, array)


@pytest.mark.parametrize("dtype", [*WORDS, "S3"])
@pytest.mark.parametrize("shape", [(90, 5), (90, 301), (70, 3, 20)])
def test_rows_of_a_column_major_table(rng, dtype, shape):
    table = np.asfortranarray(random_values(rng, shape, dtype))
    for view in (table, table[::-1, ::-1]):
        index = rng.integers(len(table), size=60)
        assert "packed_rows" in check(view[index], sw.index_select, view, 0, index)


@pytest.mark.parametrize("dtype", WORDS)
@pytest.mark.parametrize("picks", [150, 256, 901])
def test_a_table_for_each_run(rng, dtype, picks):
    tables, index = random_values(rng, (14, 1100), dtype), rng.integers(1100, size=(14, picks))
    tables = tables[:, : 4096 // tables.itemsize]
    index %= tables.shape[1]
    assert "next_table" in check(np.take_along_axis(tables, index, 1), sw.gather, tables, 1, index)


@pytest.mark.parametrize("dtype", WORDS)
def test_a_table_for_several_runs(rng, dtype):
    tables = random_values(rng, (40, 13, 21), dtype)
    index = rng.integers(13, size=(40, 17, 21))
    assert "next_table" in check(np.take_along_axis(tables, index, 1), sw.gather, tables, 1, index)


@needs_x86
@pytest.mark.parametrize("dtype", WORDS)
@pytest.mark.parametrize("size", [50, 9000])
def test_many_single_elements_bypass_the_cache(rng, dtype, size):
    table, index = random_values(rng, (size,), dtype), rng.integers(size, size=20_011)
    assert "uncached" in check(table[index], sw.index_select, table, 0, index)


@pytest.mark.parametrize("shape", [(5, 130, 131), (130, 5, 131), (40, 900)])
def test_slices_that_lie_in_another_order(rng, shape):
    table = np.asfortranarray(random_values(rng, shape, "i4"))
    for dim, size in enumerate(shape):
        for count in (3, 300):
            index = rng.integers(size, size=count)
            check(table.take(index, dim), sw.index_select, table, dim, index)
            with pytest.raises(IndexError):
                sw.index_select(table, dim, np.r_[index, size])

"""What only Dask has of group-by: unknown chunk sizes, chunks left unread, and a lazy softmax."""

import subprocess
import sys

import numpy as np
import pytest

import stridewise as sw
from tests.arrays import assert_same, pick

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

VALUES, LABELS = np.arange(24.0).reshape(12, 2) ** 2, np.array([0, 1, 9, 9, 9, 9, 1, 1, 0, 9, 0, 1])
values, labels = da.from_array(VALUES, (3, 1)), da.from_array(LABELS, 3)


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def test_chunks_of_unknown_size_from_one_filter():
    def call(values, labels):
        keep = labels < 2  # which leaves nothing of one chunk
        options = {"size": 2, "weight": values[:, 0][keep]}
        return (
            *sw.aggregate(values[keep], labels[keep], ("sum", "count", "last", "std"), **options),
            *sw.aggregate(values[keep], labels[keep], "max", size=2, return_arg=True),
            sw.aggregate(values, labels[keep], size=2, take=labels[keep]),
        )

    for result, expected in zip(
        dask.compute(*call(values, labels)), call(VALUES, LABELS), strict=True
    ):
        np.testing.assert_allclose(result, expected, rtol=1e-14, strict=True)


def test_a_bad_index_in_a_chunk_of_unknown_size_is_placed_in_its_chunk():
    keep = values[:, 0] > 300
    with pytest.raises(sw.IndexRangeError, match=r"chunk 3 of groups\[0\] = 9"):
        sw.aggregate(values[keep], labels[keep], size=2).compute()


def test_chunks_from_different_filters_are_refused():
    with pytest.raises(sw.ShapeError, match="same filter"):
        sw.aggregate(values[labels < 1], labels[labels < 2], size=2).compute()


@pytest.mark.parametrize(
    "call",
    [
        lambda x, rows: sw.index_select(x, 0, rows),
        lambda x, rows: sw.gather(x, 0, np.stack([rows, rows], 1)),
        lambda x, rows: sw.at(x)[rows].get(),
        lambda x, rows: sw.aggregate(x, rows % 3, take=rows),
    ],
)
def test_an_index_in_memory_reads_only_the_chunks_that_it_names(call):
    table, read = np.arange(20_000.0).reshape(-1, 2), set()
    rows = np.array([9999, 3, 5, 4711, 0, 4712, 3, 250, 9990, 7])

    def chunk(block_id):
        read.add(block_id[0])
        return table[10 * block_id[0] :][:10]

    lazy = da.map_blocks(chunk, chunks=((10,) * 1000, (2,)), meta=table[:0])
    assert_same(call(lazy, rows).compute(), call(table, rows))
    assert read == set(rows // 10)


@pytest.mark.parametrize("seed", range(3))
def test_a_softmax_matches_memory(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        shape, dim, size = rng.integers(1, 14, 2), int(rng.integers(2)), pick(rng, [1, 4, 300])
        scores = np.where(rng.random(shape) < 0.3, -np.inf, 1000 + rng.normal(size=shape))
        scores, groups = scores.astype(pick(rng, ["f4", "f8"])), rng.integers(-1, size, shape[dim])
        options = {"dim": dim, "size": size, "log": rng.random() < 0.5, "ignore_index": -1}
        chunked = (da.from_array(x, tuple(rng.integers(2, 9, x.ndim))) for x in (scores, groups))
        result = sw.group_softmax(*chunked, **options).compute()
        expected = sw.group_softmax(scores, groups, **options)
        tolerance = 16 * np.finfo(scores.dtype).eps
        np.testing.assert_allclose(result, expected, tolerance, tolerance, strict=True)


def test_array_expressions_are_refused_by_name():
    code = (
        "import dask; dask.config.set({'array.query-planning': True})\n"
        "import dask.array as da, stridewise as sw\n"
        "sw.aggregate(da.ones(4), [0, 1, 0, 1])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if "No module named 'dask_expr'" in done.stderr:
        pytest.skip("this Dask has no array expressions of its own")
    assert "UnsupportedError" in done.stderr
    assert "turn array.query-planning off" in done.stderr


@pytest.mark.parametrize("op", [sw.aggregate, sw.group_softmax])
def test_a_size_that_needs_too_many_chunks_is_refused(op):
    with pytest.raises(sw.ShapeError, match=rf"size {2**40} would need \d+ chunks"):
        op(values, labels, size=2**40)


def test_a_result_far_larger_than_the_chunks_is_split_by_group():
    field = np.random.default_rng(0).random((730, 90, 90), np.float32)
    field[field < 0.1] = np.nan
    days = np.arange(730) % 365
    means = sw.aggregate(da.from_array(field, (30, 90, 90)), days, "mean", skipna=True)
    assert means.numblocks[0] > 4
    np.testing.assert_allclose(means, sw.aggregate(field, days, "mean", skipna=True), rtol=1e-6)


def test_means_of_integers_and_times_are_exact_whatever_their_sum():
    for ends in (
        np.int64([2**63 - 1, 2**63 - 4, -(2**63) + 1]),
        np.uint64([2**64 - 1, 2**64 - 4, 1]),
    ):
        src, groups = np.tile(ends, 200), np.tile([0, 0, 1], 200)
        expected = [(int(ends[0]) + int(ends[1])) // 2, int(ends[2])]
        means = sw.aggregate(da.from_array(src, 299), groups, "mean", dtype=src.dtype)
        assert means.compute().tolist() == expected
    times = np.array([2**62 + 1, 2**62 + 4, "NaT", 7], "M8[ns]")
    for skipna in (False, True):
        lazy = sw.aggregate(da.from_array(times, 1), [0, 0, 1, 1], "mean", skipna=skipna)
        assert_same(lazy.compute(), np.array([2**62 + 2, 7 if skipna else "NaT"], "M8[ns]"))

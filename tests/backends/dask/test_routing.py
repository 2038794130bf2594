"""Many chunks: the results, and what the graphs cost in tasks, traffic and memory."""

import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

import stridewise as sw
from tests.arrays import assert_same

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

CALLS = {
    "index_select": lambda x, i: sw.index_select(x, 0, i),
    "gather": lambda x, i: sw.gather(x, 0, np.broadcast_to(i[:, None], x.shape)),
    "index_add": lambda x, i: sw.index_add(x, 0, i, x),
    "scatter": lambda x, i: sw.scatter(x, 0, np.broadcast_to(i[:, None], x.shape), x),
    "aggregate": lambda x, i: sw.aggregate(x, i, "amax", size=len(x), take=i[::-1], fill=x),
}
INDEXES = {
    "uniform": lambda rng, n: rng.integers(n, size=n),
    "sorted": lambda rng, n: np.arange(n),
    "hot": lambda rng, n: rng.integers(50, size=n),
}


class Cost(NamedTuple):
    tasks: int
    made: int  # the bytes that all tasks return, which bounds what can cross the network
    most_read: int  # by one task


def nbytes(value):
    return sum(map(nbytes, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


def measured(array):
    """The array's value, and the cost of the tasks that the op added."""
    graph, op = dask._task_spec.convert_legacy_graph(dict(array.dask)), array.name.split("-")[0]
    values = dict(zip(graph, dask.get(graph, list(graph)), strict=True))
    own = [key for key in graph if key[0].startswith(op)]
    read = [sum(nbytes(values[key]) for key in graph[task].dependencies) for task in own]
    blocks = [values[key] for key in dask.core.flatten(array.__dask_keys__())]
    made = sum(nbytes(values[key]) for key in own)
    return np.concatenate(blocks), Cost(len(own), made, max(read))


def data(chunks, rows, pattern="uniform"):
    rng = np.random.default_rng(0)
    values = rng.integers(1000, size=(chunks * rows, 16))
    index = INDEXES[pattern](rng, len(values))
    return values, index, da.from_array(values, (rows, -1)), da.from_array(index, rows)


@pytest.mark.parametrize("pattern", INDEXES)
@pytest.mark.parametrize("op", CALLS)
def test_a_large_result_moves_each_row_a_few_times_and_no_task_reads_much(op, pattern):
    values, index, lazy_values, lazy_index = data(36, 50, pattern)
    result, cost = measured(CALLS[op](lazy_values, lazy_index))
    assert_same(result, CALLS[op](values, index))
    # Two stages of splitting and merging, with an int64 slot beside each element at worst.
    assert cost.made < 16 * values.nbytes
    # Every source chunk sent to every target chunk would be 36 times the data, and all of it in
    # each target's task. Here one task reads at most a partition of 6 messages, slots and all.
    assert cost.most_read <= 6 * 2.2 * values.nbytes / 36


@pytest.mark.parametrize("op", ["index_select", "index_add"])
def test_three_stages_keep_the_order_and_take_far_fewer_tasks_than_pairs_of_chunks(op):
    values, index, lazy_values, lazy_index = data(260, 2)
    call = CALLS[op] if op == "index_select" else lambda x, i: sw.index_copy(x, 0, i // 3, x)
    result = call(lazy_values, lazy_index)
    assert len(result.dask) < 260 * 260 / 4
    assert_same(result.compute(scheduler="sync"), call(values, index))


def test_a_small_result_is_reduced_where_the_chunks_lie():
    values, index, lazy_values, lazy_index = data(64, 500)
    start = da.zeros((10, 16), dtype=int, chunks=(1, -1))
    result, cost = measured(sw.index_add(start, 0, lazy_index % 10, lazy_values))
    assert_same(result, sw.aggregate(values, index % 10))
    assert cost.tasks < 3 * 64
    assert cost.made < index.nbytes + values.nbytes / 20  # each chunk's index is renumbered


def test_an_index_in_memory_links_only_the_chunks_that_it_pairs():
    values, _, lazy_values, _ = data(120, 5)
    days = sw.groupby(np.arange(len(values)) % 100)
    with dask.config.set({"array.chunk-size": "2KiB"}):
        means = sw.aggregate(lazy_values, days, "mean")
        result = sw.group_transform(lazy_values, days, "mean")
    assert means.numblocks[0] > 8 and len(result.dask) < 10 * 120
    np.testing.assert_allclose(result.compute(), sw.group_transform(values, days, "mean"))


def test_crossed_chunkings_are_split_and_never_joined():
    square, index = np.arange(1600).reshape(40, 40), np.arange(40)[::-1]
    by_rows, by_columns = da.from_array(square, (5, -1)), da.from_array(square, (-1, 5))
    result = sw.index_add(by_rows, 0, index, by_columns)
    assert result.chunksize == (5, 5)
    assert_same(result.compute(), sw.index_add(square, 0, index, square))


def test_chunks_of_our_making_stay_within_the_chunk_size():
    index = da.zeros(10**9, dtype=int, chunks=10**7)
    assert sw.index_select(np.ones((5, 16)), 0, index).blocks[0, 0].nbytes <= 128 * 2**20
    sums = sw.aggregate(da.ones((10, 64), chunks=5), index[:10], size=10**7)
    assert 64 * 2**20 < sums.blocks[0, 0].nbytes <= 128 * 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads through /proc")
def test_tasks_start_no_threads_of_their_own():
    code = """
import os, numpy as np, dask.array as da, stridewise as sw
threads = lambda: len(os.listdir("/proc/self/task"))
sw.set_num_threads(4)
values, index = np.ones((400_000, 16), "f4"), np.arange(400_000)
before = threads()
for chunks in (-1, 200_000):
    x, i = da.from_array(values, chunks, name=False), da.from_array(index, chunks)
    sw.index_add(x, 0, i, sw.index_select(x, 0, i)).sum().compute(scheduler="sync")
assert threads() == before
sw.index_select(values, 0, index)
assert threads() > before
"""
    subprocess.run([sys.executable, "-c", code], check=True)

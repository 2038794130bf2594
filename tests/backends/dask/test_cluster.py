"""The ops on a real cluster of two processes, and the example."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw
from tests.arrays import BFLOAT16, assert_same

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

EXAMPLE = Path(__file__).parents[3] / "examples" / "out_of_core.py"

rng = np.random.default_rng(0)
VALUES, INDEX = rng.integers(-99, 99, (900, 4)), rng.integers(900, size=(900, 4))
FLOATS = rng.normal(size=(900, 4)).astype("f4")
values, index = da.from_array(VALUES, (400, 4)), da.from_array(INDEX, (350, 4))


def exact_calls(x, i):
    rows = i[:, 0]
    return [
        sw.gather(x, 0, i),
        sw.index_select(x, 0, rows),
        sw.index_add(x, 0, rows, x, alpha=3),
        sw.scatter(x, 0, i, x),
        sw.scatter_add(x, 1, i % 4, x),
        sw.scatter_reduce(x, 0, i, x, "mean", include_self=False),
        sw.aggregate(x.astype(BFLOAT16), rows % 7, size=7, take=rows).astype("f4"),
        *sw.aggregate(x, rows % 50, "amax", size=50, take=i[:, 1], weight=rows, return_arg=True),
    ]


def assert_exact(results):
    for result, expected in zip(results, exact_calls(VALUES, INDEX), strict=True):
        assert_same(result, expected)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # A worker that is fetching from one that has closed keeps trying for this long.
    patience = dask.config.set({"distributed.comm.timeouts.connect": "8s"})
    with (
        patience,
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("workers"),
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        if len(client.nthreads()) < 2:  # a test has closed one
            cluster.scale(len(cluster.workers) + 1)
        client.wait_for_workers(2, timeout=60)
        yield client


def test_results_match_memory(client):
    assert_exact(da.compute(*exact_calls(values, index)))


def test_statistics_match_memory(client):
    def calls(x, groups):
        names = "count", "mean", "var", "std", "min", "first", "last", "logsumexp", "average"
        options = {"size": 50, "ignore_index": -1}
        return [
            *sw.aggregate(x, groups, names, skipna=True, dtype="f8", weight=groups + 1, **options),
            sw.group_softmax(x, groups, **options),
        ]

    with_nans, groups = np.where(INDEX < 9, np.nan, FLOATS), INDEX[:, 0] % 51 - 1
    results = da.compute(*calls(da.from_array(with_nans, (150, 3)), da.from_array(groups, 200)))
    for result, expected in zip(results, calls(with_nans, groups), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, strict=True)


def test_a_median_by_group_is_exact(client):
    groups = sw.groupby(INDEX[:, 0] % 37 * 1000)
    with dask.config.set({"array.chunk-size": "2KiB"}):  # so that several chunks own groups
        medians = sw.aggregate(da.from_array(FLOATS.astype("f8"), (70, 3)), groups, "median")
    expected = [np.median(FLOATS[groups.index == g].astype("f8"), 0) for g in range(37)]
    assert medians.numblocks[0] > 4
    assert_same(medians.compute(), np.array(expected))


def test_float_sums_have_the_same_bits_on_any_scheduler(client):
    floats = da.from_array(FLOATS, (150, 4))
    for result in (
        sw.aggregate(floats, index[:, 0] % 5, size=5),
        sw.index_add(floats, 0, index[:, 0] % 120, floats),
    ):
        on_cluster = result.compute()
        assert_same(result.compute(scheduler="sync"), on_cluster)
        assert_same(result.compute(scheduler="threads", num_workers=3), on_cluster)


def test_a_bad_index_reaches_the_caller(client):
    bad = da.from_array(np.where(np.arange(900) == 777, -100, INDEX[:, 0]), 200)
    with pytest.raises(sw.IndexRangeError, match=r"groups\[777\] = -100"):
        sw.aggregate(values, bad, size=900).compute()


def test_the_example_runs_on_a_cluster_given_by_its_address(client, tmp_path):
    run_example(tmp_path, "--address", client.scheduler.address)


def test_results_match_when_a_worker_is_closed_mid_run(client, cluster):
    def late(chunk):
        distributed.secede()
        distributed.Event("closed").wait(60)
        return chunk

    # The index's last chunk is held back, so every op is part done when the worker goes.
    victim, survivor = (w for w in cluster.workers.values() if w.status.name == "running")
    last = client.submit(late, INDEX[700:], workers=[survivor.worker_address])
    held_back = da.concatenate([index[:700], da.from_delayed(last, (200, 4), INDEX.dtype)])
    futures = client.compute(exact_calls(values, held_back))
    deadline = time.monotonic() + 60
    while not re.search("-(reduce|split)-", str(client.has_what()[victim.worker_address])):
        assert time.monotonic() < deadline, "the worker never held a partial result"
        time.sleep(0.05)

    cluster.sync(victim.close)
    assert not any(future.done() for future in futures)
    distributed.Event("closed").set()
    assert_exact(client.gather(futures))
    assert list(client.nthreads()) == [survivor.worker_address]


def run_example(folder, *options):
    small = ["--gigabytes", "0.005", "--groups", "1000", "--chunk-rows", "7000"]
    command = [sys.executable, EXAMPLE, *small, "--folder", folder, *options]
    assert "The results are equal" in subprocess.check_output(command, text=True, timeout=120)
    assert not list(folder.iterdir())


@pytest.mark.parametrize("options", [[], ["--no-cluster"]])
def test_the_example_runs_small(tmp_path, options):
    run_example(tmp_path, *options)

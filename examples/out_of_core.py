"""Sum more rows than the workers can hold into groups, and time it beside np.add.at.

python examples/out_of_core.py                    # 4 GB on two local workers of 1 GB each
python examples/out_of_core.py --gigabytes 0.5
python examples/out_of_core.py --no-cluster       # the threads of this process
python examples/out_of_core.py --address tcp://HOST:8786 --folder A_FOLDER_THAT_WORKERS_SEE
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import stridewise as sw

FEATURES = 32


def write_data(folder: Path, count: int, groups: int, chunk: int) -> None:
    """The values are small whole numbers, so their sums are exact in any order."""
    rng = np.random.default_rng(0)
    with open(folder / "rows.npy", "wb") as rows, open(folder / "labels.npy", "wb") as labels:
        for file, dtype, shape in [(rows, "<f4", (count, FEATURES)), (labels, "<i8", (count,))]:
            header = {"descr": dtype, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, count, chunk):
            length = min(chunk, count - start)
            rng.integers(-8, 8, (length, FEATURES), np.int8).astype("<f4").tofile(rows)
            rng.integers(groups, size=length).astype("<i8").tofile(labels)


def read_chunk(path: Path, block_info: Any = None) -> np.ndarray:
    start, stop = block_info[None]["array-location"][0]
    return np.load(path, mmap_mode="r")[start:stop]


def open_npy(path: Path, chunk: int) -> da.Array:
    """Each task maps the file for itself. `da.from_array` would first copy all of it to memory."""
    file = np.load(path, mmap_mode="r")
    chunks = da.core.normalize_chunks((chunk, *file.shape[1:]), file.shape)
    return da.map_blocks(read_chunk, path, chunks=chunks, meta=np.array(file[:0]))


def add_at(rows: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
    sums = np.zeros((groups, FEATURES), rows.dtype)
    np.add.at(sums, labels, rows)
    return sums[None]


def with_add_at(rows: da.Array, labels: da.Array, groups: int) -> da.Array:
    """The same job without stridewise: np.add.at on each chunk, and Dask's sum of the results."""
    partial_sums = da.blockwise(
        *(add_at, "egf", rows, "ef", labels, "e"),
        groups=groups,
        new_axes={"g": groups},
        adjust_chunks={"e": 1},
        meta=np.empty((0, 0, 0), rows.dtype),
    )
    return partial_sums.sum(axis=0, split_every=4)


def with_stridewise(rows: da.Array, labels: da.Array, groups: int) -> da.Array:
    return sw.aggregate(rows, labels, "sum", size=groups)


@contextmanager
def workers(options: argparse.Namespace, folder: Path) -> Iterator[None]:
    """While a Client is open, compute() runs on its cluster."""
    if options.no_cluster:
        yield
    elif options.address:
        with Client(options.address):
            yield
    else:
        cluster = LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=options.memory_limit,
            local_directory=folder,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # any free port for its HTTP
        )
        with cluster, Client(cluster):
            yield


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--gigabytes", type=float, default=4, help="of rows (default: 4)")
    parser.add_argument("--groups", type=int, default=100_000, help="(default: 100000)")
    parser.add_argument("--chunk-rows", type=int, default=1_000_000, help="(default: 1000000)")
    parser.add_argument("--workers", type=int, default=2, help="local ones (default: 2)")
    parser.add_argument("--memory-limit", default="1GB", help="of a local worker (default: 1GB)")
    parser.add_argument("--folder", type=Path, help="where to write the files, for this run only")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--address", help="of a running cluster's scheduler")
    where.add_argument("--no-cluster", action="store_true", help="use this process's threads")
    options = parser.parse_args()
    for name in ("gigabytes", "groups", "chunk_rows", "workers"):
        if not 0 < getattr(options, name) < np.inf:
            parser.error(f"--{name.replace('_', '-')} must be a positive number")
    if options.folder and not options.folder.is_dir():
        parser.error(f"--folder {options.folder} is not a folder")
    return options


def main() -> None:
    options = parse_options()
    groups, chunk = options.groups, options.chunk_rows
    count = max(1, round(options.gigabytes * 1e9 / (4 * FEATURES)))
    results, seconds = [], []
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name).resolve()
        write_data(folder, count, groups, chunk)
        rows, labels = open_npy(folder / "rows.npy", chunk), open_npy(folder / "labels.npy", chunk)
        print(
            f"{rows.nbytes / 1e9:.3g} GB: {count:,} rows of {FEATURES} float32 in "
            f"{rows.npartitions} chunks, into {groups:,} groups"
        )
        with workers(options, folder):
            for label, job in [("sw.aggregate", with_stridewise), ("np.add.at", with_add_at)]:
                timer = sw.Timer()
                for _ in range(2):  # the first run also pays for the workers' imports
                    timer.start()
                    result = job(rows, labels, groups).compute()
                    timer.stop()
                results.append(result)
                seconds.append(min(timer.times))
                runs = " and ".join(f"{lap:.2f}" for lap in timer.times)
                print(f"{label:<13}{seconds[-1]:6.2f} s (the better of {runs})")
    if not np.array_equal(*results):
        sys.exit("The results differ.")
    print(f"The results are equal. np.add.at took {seconds[1] / seconds[0]:.1f} times as long.")


if __name__ == "__main__":
    main()

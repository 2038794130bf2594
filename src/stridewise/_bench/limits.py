"""The memory bandwidth of this machine, which bounds how fast any large case can run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .. import _api as ops
from .jobs import Call
from .timing import medians

# Several times as large as any shared cache.
BYTES = 512 << 20
ROUNDS = 5


def bandwidth(shrink: int) -> float:
    """In bytes a second, by the best of a read and two copies, each on all threads."""
    source = np.ones(BYTES // shrink // 8, np.int64)
    target, threads = source.copy(), ops.get_num_threads()
    sources, targets = np.array_split(source, threads), np.array_split(target, threads)
    rows = source.reshape(-1, 1024)
    with ThreadPoolExecutor(threads) as pool:
        calls: dict[str, Call] = {
            "read": lambda: list(pool.map(np.max, sources)),
            "copy": lambda: list(pool.map(np.copyto, targets, sources)),
            "our copy": lambda: ops.index_select(
                rows, 0, np.arange(len(rows)), out=target.reshape(rows.shape)
            ),
        }
        times = medians(calls, ROUNDS)
    return source.nbytes / min(times.pop("read"), min(times.values()) / 2)

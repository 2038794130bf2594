"""What a call costs on tiny arrays, and how time grows with threads and with entries."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from .. import _ops as ops
from .._kernels import single_threaded
from .._tensor import from_numpy
from .jobs import Call, Job
from .timing import OURS, Cases, Outcome, medians
from .workloads import NODES, Data


def _duel(
    family: str, case: str, ours: Call, peer: str, theirs: Call, repeats: int, rounds: int
) -> Outcome:
    times = medians({OURS: ours, peer: theirs}, rounds, repeats)
    return Outcome(family, case, times.pop(OURS), times)


def small_cases(with_torch: bool) -> Cases:
    x, index, rows = np.ones((3, 3), np.float32), np.eye(3, dtype=np.int64), np.array([2, 0, 2])
    square = np.ones((256, 256), np.float32).T
    duels: list[tuple[str, Call, str, Call]] = [
        (
            "3x3 gather, NumPy",
            *(lambda: ops.gather(x, 1, index), "numpy", lambda: np.take_along_axis(x, index, 1)),
        ),
        (
            "3x3 index_add, NumPy",
            *(lambda: ops.index_add(x, 0, rows, x), "numpy", lambda: np.add.at(x.copy(), rows, x)),
        ),
        ("256x256 transposed", lambda: ops.contiguous(square), "numpy", square.copy),
    ]
    if with_torch:
        tx, ti, tr = map(sys.modules["torch"].from_numpy, (x, index, rows))
        sx, si, sr = from_numpy(x), from_numpy(index), from_numpy(rows)
        gather, add = lambda: tx.gather(1, ti), lambda: tx.index_add(0, tr, tx)
        duels += [
            ("3x3 gather, torch", lambda: ops.gather(tx, 1, ti), "torch", gather),
            ("3x3 index_add, torch", lambda: ops.index_add(tx, 0, tr, tx), "torch", add),
            ("3x3 gather, Tensor", lambda: ops.gather(sx, 1, si), "torch", gather),
            ("3x3 index_add, Tensor", lambda: ops.index_add(sx, 0, sr, sx), "torch", add),
            ("Tensor.view", lambda: sx.view(1, 9), "torch", lambda: tx.view(1, 9)),
            ("Tensor.permute", lambda: sx.permute(1, 0), "torch", lambda: tx.permute(1, 0)),
        ]
    for name, ours, peer, theirs in duels:
        yield "small", name, partial(_duel, "small", name, ours, peer, theirs, 1000)


def _against_one_thread(name: str, make: Callable[[], Job], repeats: int, rounds: int) -> Outcome:
    call = make().ours()

    def repeat() -> None:
        for _ in range(repeats):
            call()

    def alone() -> None:
        with single_threaded():
            repeat()

    times = medians({OURS: repeat, "one thread": alone}, 3 * rounds)
    return Outcome(
        "scaling", name, times[OURS] / repeats, {"one thread": times["one thread"] / repeats}
    )


def _against_a_tenth(name: str, make: Callable[[int], Job], rounds: int) -> Outcome:
    times = medians({OURS: make(3_000_000).ours(), "tenth": make(300_000).ours()}, rounds)
    return Outcome("scaling", name, times[OURS], {"10 x a tenth of them": 10 * times["tenth"]})


def _import_time(name: str, rounds: int) -> Outcome:
    def run(code: str) -> Call:
        return lambda: subprocess.run([sys.executable, "-c", code], check=True)

    return _duel("scaling", name, run("import stridewise"), "numpy", run("import numpy"), 1, rounds)


def scaling_cases() -> Cases:
    data = Data(1)
    for kilobytes in (10, 100, 1000, 3000, 10_000):
        rows, side = kilobytes * 4, int((kilobytes * 256) ** 0.5)
        for op, make in {
            "transposed copy": partial(data.permute, (side, side), (1, 0)),
            "index_select": partial(data.select, (rows, 64), 0, rows),
            "index_add": partial(data.index_add, (rows // 4, 64), rows),
        }.items():
            name = f"{op}, {kilobytes:,} KB"
            yield "scaling", name, partial(_against_one_thread, name, make, 1 + 20_000 // kilobytes)
    for op, grow in {
        "index_select": partial(data.select, (NODES, 64), 0),
        "index_add": partial(data.index_add, (NODES, 64)),
    }.items():
        name = f"{op}, 3M rows"
        yield "scaling", name, partial(_against_a_tenth, name, grow)
    yield "scaling", "start Python and import", partial(_import_time, "start Python and import")

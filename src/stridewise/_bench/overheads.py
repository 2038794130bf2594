"""What a call costs on tiny arrays, and how time grows with threads and with entries."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from .. import _api as ops
from .._native.threads import single_threaded
from .._rules.dtypes import Array
from .._tensor import from_numpy
from .jobs import Call, Job
from .timing import OURS, Cases, Outcome, medians
from .workloads import NODES, Data


def _duel(
    family: str, case: str, ours: Call, peer: str, theirs: Call, repeats: int, rounds: int
) -> Outcome:
    times = medians({OURS: ours, peer: theirs}, rounds, repeats)
    return Outcome(family, case, times.pop(OURS), times)


# By name: our call, the peer's name, and its call.
Duels = dict[str, tuple[Call, str, Call]]


def _small_arrays() -> tuple[Array, Array, Array]:
    """A table, an index by element and an index by row."""
    return np.ones((3, 3), np.float32), np.eye(3, dtype=np.int64), np.array([2, 0, 2])


def _numpy_duels() -> Duels:
    x, index, rows = _small_arrays()
    sums, square = x.copy(), np.ones((256, 256), np.float32).T
    calls: dict[str, tuple[Call, Call]] = {
        "3x3 gather, NumPy": (
            lambda: ops.gather(x, 1, index),
            lambda: np.take_along_axis(x, index, 1),
        ),
        "3x3 index_add, NumPy": (
            lambda: ops.index_add(x, 0, rows, x),
            lambda: np.add.at(x.copy(), rows, x),
        ),
        "3x3 index_add_, NumPy": (
            lambda: ops.index_add_(sums, 0, rows, x),
            lambda: np.add.at(sums, rows, x),
        ),
        "256x256 transposed": (lambda: ops.contiguous(square), square.copy),
    }
    return {name: (ours, "numpy", theirs) for name, (ours, theirs) in calls.items()}


def _torch_duels() -> Duels:
    x, index, rows = map(sys.modules["torch"].from_numpy, _small_arrays())
    own, own_index, own_rows = map(from_numpy, _small_arrays())
    leaf = x.clone().requires_grad_()
    gather, add = lambda: x.gather(1, index), lambda: x.index_add(0, rows, x)
    calls: dict[str, tuple[Call, Call]] = {
        "3x3 gather, torch": (lambda: ops.gather(x, 1, index), gather),
        "3x3 index_add, torch": (lambda: ops.index_add(x, 0, rows, x), add),
        "3x3 gather, torch, with a gradient": (
            lambda: ops.gather(leaf, 1, index),
            lambda: leaf.gather(1, index),
        ),
        "3x3 index_add, torch, with a gradient": (
            lambda: ops.index_add(x, 0, rows, leaf),
            lambda: x.index_add(0, rows, leaf),
        ),
        "3x3 gather, Tensor": (lambda: ops.gather(own, 1, own_index), gather),
        "3x3 index_add, Tensor": (lambda: ops.index_add(own, 0, own_rows, own), add),
        "Tensor.view": (lambda: own.view(1, 9), lambda: x.view(1, 9)),
        "Tensor.permute": (lambda: own.permute(1, 0), lambda: x.permute(1, 0)),
    }
    return {name: (ours, "torch", theirs) for name, (ours, theirs) in calls.items()}


def small_cases(with_torch: bool) -> Cases:
    duels = _numpy_duels() | (_torch_duels() if with_torch else {})
    for name, (ours, peer, theirs) in duels.items():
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

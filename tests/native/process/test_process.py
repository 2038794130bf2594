"""Threads, forks, exits and memory caps. Whatever could hang or crash runs in its own process."""

import ctypes
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import stridewise as sw
from tests.machines import BUILDS, machine

PRELUDE = """
import os, sys, threading, time
import numpy as np
import stridewise as sw
sw.set_num_threads(4)
table, index = np.arange(64_000.0).reshape(1000, 64), np.arange(20_000) * 7 % 1000
def work():
    assert (sw.index_select(table, 0, index) == table[index]).all()
def for_ever():
    while True:
        sw.index_select(table, 0, index)
"""
sanitized = "asan" in os.environ.get("LD_PRELOAD", "")
needs_plain_malloc = pytest.mark.skipif(
    sanitized or sys.platform != "linux", reason="reads /proc, and counts on glibc's allocator"
)
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def run(code, prelude=PRELUDE, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@contextmanager
def meanwhile(action):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            action()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        future.result()


def check_a_few_ops(seed):
    rng = np.random.default_rng(seed)
    index, rows = rng.integers(3000, size=10_000), rng.integers(9, size=(10_000, 32))
    expected = np.zeros((3000, 32), int)
    np.add.at(expected, index, rows)
    for _ in range(5):
        assert (sw.aggregate(rows, index, size=3000) == expected).all()
        assert (sw.index_select(expected, 0, index) == expected[index]).all()
        assert (sw.contiguous(rows.T) == rows.T).all()


@pytest.mark.usefixtures("each_machine")
def test_eight_threads_at_once():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check_a_few_ops, range(8)))


def test_the_thread_count_changes_during_calls():
    def change():
        for count in (1, 7, 2, 16):
            sw.set_num_threads(count)

    with machine("baseline", 2), meanwhile(change):
        check_a_few_ops(0)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize("wild", [False, True])
def test_an_index_that_changes_during_a_call_stays_inside_the_buffers(build, width, wild):
    """The result may be anything, but no guard cell may be read or written."""
    guard = 10**9
    memory = np.full((3, 2000, width), guard)
    table, index, rows = memory[1], np.arange(20_000) % 2000, np.ones((20_000, width), int)
    full = np.broadcast_to(index[:, None], rows.shape)
    states = [index.copy(), index[::-1].copy(), index * 0, *[index + 2000] * wild]
    calls = [
        lambda: sw.index_select(table, 0, index),
        lambda: sw.gather(table, 0, full),
        lambda: sw.index_add_(table, 0, index, rows),
        lambda: sw.scatter_reduce_(table, 0, full, rows, "mean"),
        lambda: sw.aggregate(table, index, take=index, size=2000, out=np.empty_like(table)),
        lambda: sw.aggregate(rows, sw.Groups(index, 2000)),
    ]

    def change():
        for state in states:
            sw.contiguous(state, out=index)

    finished = 0
    with machine(build, 2, 1 << 12, 1 << 11), meanwhile(change):
        for call in calls * 15:
            table[...] = 1
            with suppress(sw.IndexRangeError):
                assert call().max() < guard
                finished += 1
    assert finished or wild
    assert (memory[[0, 2]] == guard).all()


def test_a_tensor_that_grows_during_a_call_keeps_its_old_memory_alive():
    current, index = [sw.ones(100_000)], np.arange(400_000) % 100_000

    def grow():
        for size in (200_000, 400_000):
            with suppress(sw.StorageError):
                current[0].resize_(size)
        current[0] = sw.ones(100_000)

    with meanwhile(grow):
        for _ in range(30):
            assert (sw.index_select(current[0], 0, index).numpy() == 1).all()


@needs_fork
def test_fork_while_another_thread_is_inside_a_kernel():
    code = """
    threading.Thread(target=for_ever, daemon=True).start()
    for _ in range(10):
        work()
        if (child := os.fork()) == 0:
            work()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    print("done")
    """
    assert run(code) == "done"


@pytest.mark.parametrize("attempt", range(3))
def test_exit_with_a_live_pool_and_daemon_threads_inside_kernels(attempt):
    code = """
    class SlowToGo:
        def __del__(self, sleep=time.sleep):
            sleep(0.1)
    sys.modules["slow"] = SlowToGo()
    for _ in range(3):
        threading.Thread(target=for_ever, daemon=True).start()
    work()
    print("done")
    """
    assert run(code) == "done"


@needs_plain_malloc
def test_running_out_of_memory_changes_nothing():
    """Raises the cap a little at a time, so that each allocation in turn is the one to fail."""
    code = """
    import resource
    def used():
        return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    index = np.arange(1_000_000) * 7919 % 200_000
    target, tensor = np.ones((200_000, 16), np.float16), sw.ones(3)
    rows, zeros = np.broadcast_to(np.float16(3), (len(index), 16)), np.zeros_like(target)
    cells = index[:target.size // 4].reshape(-1, 16) % 20_000
    calls = [
        lambda: sw.index_add_(target, 0, index, rows),
        lambda: sw.index_add(target, 0, index, rows),
        lambda: sw.scatter_reduce(zeros[:20_000], 0, cells, rows, "mean", out=target[:20_000]),
        lambda: sw.aggregate(rows, index, "mean", out=target),
        lambda: sw.index_copy_(target, 0, index[:200_000], target),
        lambda: tensor.resize_(2_000_000),
    ]
    limits = resource.getrlimit(resource.RLIMIT_AS)
    for call in calls:
        target[...] = 1
        sw.empty_cache()  # or the call might need no new memory
        for failures, room in enumerate(range(1 << 18, 1 << 30, 1 << 19)):
            resource.setrlimit(resource.RLIMIT_AS, (used() + room, limits[1]))
            try:
                call()
                break
            except MemoryError:
                pass
            finally:
                resource.setrlimit(resource.RLIMIT_AS, limits)
            assert (target.view(np.int16) == 0x3C00).all() and tensor.shape == (3,)
        print(failures > 0)
    """
    # With one arena and a fixed threshold, freed memory really goes back to the system.
    output = run(code, MALLOC_ARENA_MAX="1", MALLOC_MMAP_THRESHOLD_="65536")
    assert output.split() == ["True"] * 6


@needs_plain_malloc
@pytest.mark.parametrize("threads", [1, 4])
def test_no_write_comes_before_an_allocation_that_can_fail(threads):
    """These calls copy, transpose or work block by block on their way to the target."""
    code = f"""
    import resource
    sw.set_num_threads({threads})
    rng, limits = np.random.default_rng(0), resource.getrlimit(resource.RLIMIT_AS)
    x, out = rng.random((700, 700)), np.empty((700, 700))
    few, cells = rng.integers(700, size=(3, 300)), rng.integers(700, size=(700, 700))
    rows, spread = cells[0].copy(), rng.integers(out.size, size=600_000)
    terms = rng.random(len(spread))
    calls = [
        lambda: sw.scatter_add(x.T, 0, few, x, out=out),
        lambda: sw.scatter_add(x.T, 0, cells, x, out=out),
        lambda: sw.scatter_reduce(x.T, 1, few, x, "mean", out=out),
        lambda: sw.index_add(x.T, 0, rows, x.T, out=out),
        lambda: sw.index_add(x, 0, rows, x, out=out.T),
        lambda: sw.index_add_(out.reshape(-1), 0, spread, terms),
        lambda: sw.aggregate(x, rows, "var", correction=0, size=700, out=out),
        lambda: sw.aggregate(terms, spread, "max", size=out.size, out=out.reshape(-1)),
        lambda: sw.index_select(x.T, 0, rows, out=out),
        lambda: sw.index_select(x.T, 0, rows, ignore_index=3, out=out),
        lambda: sw.gather(x, 0, cells, out=out),
        lambda: sw.contiguous(x.T, out=out),
        lambda: sw.aggregate(x, rows, "amax", fill=x.T, size=700, return_arg=True, out=out),
        lambda: sw.at(out)[cells, cells.T].add_(x.T),
        lambda: sw.at(out)[cells, cells.T].set_(cells),
        lambda: sw.at(out.T)[cells, cells.T].max_(x),
    ]
    failures = 0
    for number, call in enumerate(calls):
        out[...] = 1
        call()
        expected, out[...] = out.copy(), 1
        sw.empty_cache()
        for room in range(0, 1 << 30, 1 << 15):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + room, limits[1]))
            try:
                call()
                break
            except MemoryError:
                failures += 1
            finally:
                resource.setrlimit(resource.RLIMIT_AS, limits)
            assert (out == 1).all(), (number, room)
        assert np.array_equal(out, expected, equal_nan=True), (number, room)
    print(failures > len(calls))
    """
    assert run(code, MALLOC_ARENA_MAX="1", MALLOC_MMAP_THRESHOLD_="16384") == "True"


@needs_plain_malloc
def test_a_first_call_with_no_address_space_left_needs_no_more_stack():
    code = """
    import resource
    x, out, cells = np.ones((700, 700)), np.empty((700, 700)), np.zeros((700, 700), int)
    resource.setrlimit(resource.RLIMIT_AS, (0, resource.getrlimit(resource.RLIMIT_AS)[1]))
    for call in (lambda: sw.contiguous(x.T, out=out), lambda: sw.gather(x.T, 0, cells, out=out)):
        try:
            call()
        except MemoryError:
            pass
    print("alive")
    """
    assert run(code) == "alive"


@needs_plain_malloc
@pytest.mark.parametrize("kind", ["numpy.asarray", "stridewise.tensor", "torch.tensor"])
def test_100_000_calls_leak_nothing(kind):
    pytest.importorskip(kind.split(".")[0])
    code = f"""
    import {kind.split(".")[0]}
    x, rows = {kind}(np.ones((3, 3))), {kind}([2, 0, 2])
    def calls(count):
        for _ in range(count // 5):
            sw.index_add_(sw.index_select(x, 0, rows), 0, rows, x)
            sw.aggregate(sw.contiguous(x.T), rows, "amax", return_arg=True)
            try:
                sw.index_select(x, 0, rows + 1)
            except IndexError:
                pass
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * 4096
    calls(100_000)  # The process grows once early on, and then settles.
    before = resident(), sys.getrefcount(x)
    calls(100_000)
    print(resident() - before[0], sys.getrefcount(x) - before[1])
    """
    # Python's own allocator grows a megabyte at a time, which would hide a leak or mimic one.
    grown, references = map(int, run(code, PYTHONMALLOC="malloc").split())
    assert grown < 300_000
    assert references == 0


def test_the_import_is_light_and_numpy_needs_no_other_library():
    code = """
    import sys
    import stridewise as sw
    heavy = {"torch", "paddle", "dask", "rich", "ml_dtypes", "numpy.random"}
    print(sorted(heavy & set(sys.modules)))
    sys.modules.update(torch=None, paddle=None, dask=None)
    from stridewise.compat import paddle
    print(sw.aggregate([1, 2], [0, 0]), paddle.index_add(paddle.ones([1]), [0], 0, [2]).item())
    print(sw.explain(lambda: sw.gather(sw.arange(3), 0, [2])).steps[-1].op)
    """
    assert run(code, prelude="").splitlines() == ["[]", "[3] 3.0", "gather"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize(
    ("environment", "count"),
    [
        ({"STRIDEWISE_NUM_THREADS": "5", "OMP_NUM_THREADS": "3"}, "5"),
        ({"STRIDEWISE_NUM_THREADS": "", "OMP_NUM_THREADS": "3,2"}, "3"),
        ({"OMP_NUM_THREADS": "many"}, "1"),
    ],
)
def test_the_default_thread_count(environment, count):
    code = """
    import os
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    import stridewise
    print(stridewise.get_num_threads())
    """
    assert run(code, prelude="", **environment) == count


TORCH_PRELUDE = """
import os, sys, torch
torch.set_num_threads(3)
table, index = torch.arange(64_000.0).view(1000, 64), torch.arange(20_000) * 7 % 1000
expected = table[index].numpy()
def threads_started_by_a_call(kind=lambda tensor: tensor):
    import stridewise as sw
    sw.set_num_threads(3)
    before = len(os.listdir("/proc/self/task"))
    assert (sw.index_select(kind(table), 0, index).__array__() == expected).all()
    return len(os.listdir("/proc/self/task")) - before
def in_a_child():
    if (child := os.fork()) == 0:
        print(threads_started_by_a_call(), flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_torch_tensors_run_on_torchs_threads_except_after_a_fork():
    pytest.importorskip("torch")
    code = """
    in_a_child()  # which imports stridewise only after the fork
    print(threads_started_by_a_call(), flush=True)
    in_a_child()
    print(threads_started_by_a_call(torch.Tensor.numpy))
    """
    assert run(code, prelude=TORCH_PRELUDE).split() == ["2", "0", "2", "2"]


@pytest.mark.parametrize(("ours", "offered", "used"), [(8, 3, 3), (2, 5, 2), (1, 5, None)])
def test_borrowed_threads_are_used_up_to_both_counts(ours, offered, used):
    Run = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
    asked = []

    @ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 3, Run, ctypes.c_void_p)
    def parallel_for(first, last, grain, run, context):
        asked.append(last - first)
        for seat in reversed(range(first, last)):
            run(seat, seat + 1, context)
        return 0

    table, index = np.arange(64_000.0).reshape(1000, 64), np.arange(20_000) * 7 % 1000
    with machine("baseline", ours):
        address = ctypes.cast(parallel_for, ctypes.c_void_p).value
        before = BUILDS["baseline"].borrow_threads(address, offered)
        try:
            assert (sw.index_select(table, 0, index) == table[index]).all()
        finally:
            BUILDS["baseline"].borrow_threads(*before)
    assert max(asked, default=None) == used


def test_a_torch_without_the_dlpack_table_works_through_capsules():
    pytest.importorskip("torch")
    code = """
    torch.Tensor.__dlpack_c_exchange_api__ = None
    import stridewise as sw
    sw.index_select(table.requires_grad_(), 0, index[:3]).sum().backward()
    print(int(table.grad.sum()), (sw.index_select(table, 0, index) == table[index]).all().item())
    """
    assert run(code, prelude=TORCH_PRELUDE) == "192 True"


def test_the_first_call_under_torch_compile_gives_no_warning():
    pytest.importorskip("torch")
    code = """
    import warnings, stridewise as sw
    model = torch.compile(lambda x: sw.index_select(x * 2, 0, index) + 1, backend="eager")
    with warnings.catch_warnings(record=True) as caught:
        model(table)
    print([str(w.message) for w in caught if w.category is UserWarning])
    """
    assert run(code, prelude=TORCH_PRELUDE) == "[]"

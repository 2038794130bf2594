"""The limits that a machine, a container or another library puts on the process."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from stridewise import _system
from stridewise._native import threads
from tests.machines import BUILDS
from tests.native.process.test_process import PRELUDE, needs_plain_malloc, run

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
CPUS = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs and their affinity")

# The pool's workers are the threads that were not there before the first call.
WORKERS = """
others = set(os.listdir("/proc/self/task"))
def workers():
    return [int(task) for task in set(os.listdir("/proc/self/task")) - others]
"""


@needs_two_cpus
def test_cpus_that_are_taken_away_after_a_call_are_not_used():
    code = """
    def times_woken():
        time.sleep(0.2)  # until all are asleep
        states = (open(f"/proc/self/task/{w}/status").read() for w in workers())
        return [state.split("\\nvoluntary_ctxt_switches:")[1].split()[0] for state in states]
    everywhere = os.sched_getaffinity(0)
    for allowed in ({min(everywhere)}, everywhere, {max(everywhere)}):
        work()
        os.sched_setaffinity(0, allowed)
        before = times_woken()
        work()
        print(len(workers()), times_woken() != before)
        os.sched_setaffinity(0, everywhere)
    """
    assert run(code, PRELUDE + WORKERS).splitlines() == ["3 False", "3 True", "3 False"]


@on_linux
@pytest.mark.parametrize("first", ["threadpoolctl", "stridewise"])
def test_threadpoolctl_limits_the_threads(first):
    pytest.importorskip("threadpoolctl")
    code = """
    from threadpoolctl import threadpool_info, threadpool_limits
    def ours():
        return [one["num_threads"] for one in threadpool_info() if one["user_api"] == "stridewise"]
    with threadpool_limits(1):
        work()
        print(ours(), len(workers()))
    with threadpool_limits(1, user_api="blas"):
        work()
        print(ours(), len(workers()))
    """
    assert run(code, f"import {first}" + PRELUDE + WORKERS).splitlines() == ["[1] 0", "[4] 3"]


@pytest.mark.parametrize(
    ("files", "limits"),
    [
        ({"pod/mine/cpu.max": "100000 100000"}, [1]),
        ({"pod/mine/cpu.max": "max 100000", "pod/cpu.max": "150000 100000"}, [2]),
        ({"cpu.max": "5000 100000"}, [1]),  # a container sees its own group as the root
        ({"cpu,cpuacct/cpu.cfs_quota_us": "900", "cpu,cpuacct/cpu.cfs_period_us": "300"}, [3]),
        ({"cpu,cpuacct/old/cpu.cfs_quota_us": "-1", "cpu,cpuacct/old/cpu.cfs_period_us": "9"}, []),
    ],
)
def test_a_cgroups_cpu_quota_caps_the_default_count(files, limits, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    (tmp_path / "cgroup").write_text("3:cpu,cpuacct:/old\n2:cpuset:/\n0::/pod/mine\n")
    monkeypatch.setattr(_system, "ROOT", tmp_path)
    monkeypatch.setattr(_system, "MEMBERSHIP", tmp_path / "cgroup")
    for variable in ("STRIDEWISE_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)
    assert _system.cpu_limits() == limits
    assert threads._default_count() == min([len(CPUS) or os.cpu_count(), *limits])


@pytest.mark.parametrize("setting", ["abc", "0", "2.5", "-1"])
def test_a_bad_thread_count_is_an_error(setting, monkeypatch):
    monkeypatch.setenv("STRIDEWISE_NUM_THREADS", setting)
    with pytest.raises(threads.ArgumentError, match=f"STRIDEWISE_NUM_THREADS must be .*{setting}"):
        threads._default_count()


def test_importing_leaves_the_environment_as_it_was():
    code = """
    import os
    os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
    before = dict(os.environ)
    import stridewise, threadpoolctl
    print(os.environ == before)
    """
    pytest.importorskip("threadpoolctl")
    assert run(code, prelude="") == "True"


@needs_two_cpus
@pytest.mark.parametrize("imports", ["torch, stridewise", "stridewise, torch"])
def test_openmp_binding_the_main_thread_leaves_us_every_cpu(imports):
    pytest.importorskip("torch")
    code = f"""
    import os, {imports}, numpy as np
    print(stridewise.get_num_threads() >= torch.get_num_threads())
    others = set(os.listdir("/proc/self/task"))
    stridewise.set_num_threads(2)
    stridewise.contiguous(np.ones((2000, 2000)).T)
    (worker,) = set(os.listdir("/proc/self/task")) - others
    own = os.sched_getaffinity(0)
    print(len(own), len(os.sched_getaffinity(int(worker)) - own))
    """
    output = run(code, prelude="", OMP_PROC_BIND="true")
    assert output.split() == ["True", "1", str(len(CPUS) - 1)]


# Between them, these reach every kernel, and the deepest calls within each.
EVERY_KERNEL = """
rng = np.random.default_rng(0)
x, rows = rng.random((1500, 600), np.float32), rng.integers(600, size=1500)
cells, many = rng.integers(600, size=(1500, 600)), rng.integers(400_000, size=900_000)
def every_kernel():
    return [
        sw.contiguous(x.T),
        sw.contiguous(x.reshape(-1, 3).T),
        sw.index_select(x.T, 0, rows),
        sw.gather(x, 0, cells),
        sw.scatter_add(np.asfortranarray(x), 0, cells, x),
        sw.scatter_reduce(x.astype(np.float16), 1, cells, x.astype(np.float16), "mean"),
        sw.index_add(x.T, 1, rows, x.T),
        sw.index_copy(x, 0, rows, x),
        sw.aggregate(x.ravel(), many, "mean"),
        sw.aggregate(x.reshape(4, -1), many[:225_000], "amax", dim=1),
        sw.aggregate(x, sw.Groups(rows), weight=x[:, 0], take=rows),
        sw.group_softmax(x, rows),
        *sw.aggregate(x, rows, ("var", "max", "last"), skipna=True, correction=0),
        sw.at(x)[cells, cells].get(),
        sw.at(x[:3, :3])[[0, 1]].add(1),
        sw.tensor(x).to(sw.float16).numpy(),
    ]
"""


@needs_plain_malloc
def test_a_worker_reserves_little_address_space():
    code = """
    def reserved():
        sw.empty_cache()
        return int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    sw.set_num_threads(1)
    every_kernel()
    before = reserved()
    sw.set_num_threads(16)
    sw._native.module.swap_sizes(4096, 256 << 10, 16 << 20)  # so that all have work
    for _ in range(5):
        every_kernel()
    print(len(workers()), (reserved() - before) >> 20)
    """
    output = run(code, PRELUDE + EVERY_KERNEL + WORKERS, MALLOC_MMAP_THRESHOLD_="65536")
    count, megabytes = map(int, output.split())
    assert count == 15 and megabytes < 3 * count


@pytest.mark.parametrize("kilobytes", [64, 256, 512])
@pytest.mark.parametrize("count", [1, 4])
def test_a_thread_with_a_small_stack(kilobytes, count):
    code = f"""
    from concurrent.futures import ThreadPoolExecutor
    sw.set_num_threads({count})
    threading.stack_size({kilobytes} << 10)
    with ThreadPoolExecutor(1) as small:
        results = small.submit(every_kernel).result()
        print(type(small.submit(sw.gather, x, 0, cells + 1000).exception()).__name__)
    print([x.tobytes() for x in results] == [x.tobytes() for x in every_kernel()])
    """
    assert run(code, PRELUDE + EVERY_KERNEL).split() == ["IndexRangeError", "True"]


def test_torchs_workers_with_small_stacks():
    pytest.importorskip("torch")
    code = """
    import torch
    torch.set_num_threads(4)
    tensor, picks = torch.from_numpy(x), torch.from_numpy(cells)
    print(all(torch.equal(sw.gather(tensor, 0, picks), tensor.gather(0, picks)) for _ in range(9)))
    """
    assert run(code, PRELUDE + EVERY_KERNEL, OMP_STACKSIZE="128K") == "True"


def test_the_avx2_module_is_used_wherever_numpy_finds_those_instructions():
    features = np._core._multiarray_umath.__cpu_features__
    assert ("avx2" in BUILDS) == all(features.get(name) for name in ("AVX2", "F16C", "FMA3"))


def test_a_build_without_the_avx2_module_uses_the_baseline():
    hide = "import sys; sys.modules['stridewise._native._avx2'] = None"
    code = "work(); print(sw._native.module.__name__)"
    assert run(code, hide + PRELUDE) == "stridewise._native._baseline"


@needs_plain_malloc
@pytest.mark.skipif("avx2" not in BUILDS, reason="needs the AVX2 module")
@pytest.mark.parametrize(
    ("processor", "module"),
    [("Haswell", "_avx2"), ("Haswell,-f16c", "_baseline"), ("SandyBridge", "_baseline")],
)
def test_each_processor_gets_a_module_that_it_can_run(processor, module):
    if not shutil.which("qemu-x86_64"):
        pytest.skip("needs qemu-user")
    code = """
import numpy as np, stridewise as sw
print(sw._native.module.__name__, sw.aggregate(np.ones((64, 16), np.float16), [0] * 64).max())
"""
    command = ["qemu-x86_64", "-cpu", processor, sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.stdout.split() == [f"stridewise._native.{module}", "64.0"], done.stderr


@needs_plain_malloc
@pytest.mark.skipif(
    not os.path.isdir("/sys/kernel/mm/transparent_hugepage"), reason="needs huge pages"
)
@pytest.mark.parametrize("kept", ["0", "100"])
@pytest.mark.parametrize(("setting", "advised"), [("0", "False"), ("1", "True")])
def test_numpys_switch_for_huge_pages_holds_for_us(setting, advised, kept):
    code = """
    result = sw.index_select(table, 0, index), sw.zeros(1 << 21)
    lines = [line.split() for line in open("/proc/self/smaps")]
    sizes_kb = [int(line[1]) for line in lines if line[0] == "Size:"]
    flags = [line for line in lines if line[0] == "VmFlags:"]
    print(any("hg" in flag and kb >= 1024 for kb, flag in zip(sizes_kb, flags, strict=True)))
    """
    # From 3.15, Python asks for huge pages itself: for small frame stacks, and for its own arenas.
    settings = {"NUMPY_MADVISE_HUGEPAGE": setting, "STRIDEWISE_CACHE_MB": kept}
    assert run(code, PYTHONMALLOC="malloc", **settings) == advised

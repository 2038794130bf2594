"""Memory is reused once nothing can reach it, and never before."""

import copy
import gc
import io
import multiprocessing
import os
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw
from stridewise import _native as native
from stridewise import _system
from stridewise._native import reuse
from tests.native.process.test_process import needs_fork, needs_plain_malloc, run, sanitized

MB = 1 << 20
ROWS = np.zeros(5 * 1024, np.int64)  # of 1 KB each


@pytest.fixture(autouse=True)
def known_limit():
    sw.empty_cache()
    before = native.module.set_keep_limit(64 * MB)
    yield
    sw.empty_cache()
    native.module.set_keep_limit(before)


@pytest.fixture(params=["numpy", "stridewise", "torch"])
def kind(request):
    return pytest.importorskip(request.param)


def skip_unless_reused(kind):
    if kind.__name__ == "torch" and kind.__version__ < "2.13":
        pytest.skip("an older torch's memory is not reused")


def result(kind, value, rows=ROWS):
    table = np.full((1, 256), value, np.float32)
    return sw.index_select(table if kind is np else kind.from_numpy(table), 0, rows)


def address(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()


def idle():
    return native.module.idle_bytes()


def holds_only(array, value):
    return bool((np.asarray(array) == value).all())


def test_freed_memory_is_reused_and_given_back(kind):
    skip_unless_reused(kind)
    first = result(kind, 1)
    place = address(first)
    assert idle() == 0
    del first
    assert 5 * MB <= idle() < 6 * MB
    second = result(kind, 2)
    assert (address(second), idle()) == (place, 0)
    assert (second == 2).tolist() == [[True] * 256] * len(ROWS)
    del second
    sw.empty_cache()
    assert idle() == 0


def test_torch_results_whose_sizes_drift_are_not_hoarded():
    torch = pytest.importorskip("torch")
    skip_unless_reused(torch)
    for extra in range(11):
        result(torch, 1, np.zeros(len(ROWS) + extra, np.int64))
    assert 5 * MB <= idle() < 25 * MB


def test_scratch_is_reused_too():
    index, table = np.arange(3_000_000) * 7919 % 3_000_000, np.zeros(3_000_000)
    held = []
    for _ in range(3):
        sw.index_reduce_(table, 0, index, np.broadcast_to(1.0, index.shape), "mean")
        held.append(idle())
    assert held[0] == held[1] == held[2] > 0


def test_the_limit_is_shared_by_all_kinds_and_the_oldest_go_first():
    torch = pytest.importorskip("torch")
    for round in range(3):
        for kind in (np, torch, sw):
            results = [result(kind, 1, ROWS.repeat(2)[round + k :]) for k in range(9)]
            del results
            assert 32 * MB < idle() <= 64 * MB
    sw.empty_cache()
    result(np, 1, ROWS.repeat(13))  # more than the limit
    assert idle() == 0


HOLDERS = {
    "numpy": [
        lambda x: x[3:].T,
        memoryview,
        np.from_dlpack,
        lambda x: np.lib.stride_tricks.as_strided(x, (5,), (8,)),
        sw.from_numpy,
    ],
    "stridewise": [lambda x: x[3:].t(), lambda x: x.numpy(), np.from_dlpack, sw.Tensor.storage],
    "torch": [
        lambda x: x[3:].t(),
        lambda x: x.detach(),
        lambda x: x.data,
        lambda x: x.numpy(),
        np.from_dlpack,
        sw.from_dlpack,
        lambda x: x.new_empty(0).set_(x),
        lambda x: x.share_memory_(),
        lambda x: x._lazy_clone(),
        copy.copy,
    ],
}


def test_memory_that_can_be_reached_is_not_handed_out(kind):
    for hold in HOLDERS[kind.__name__]:
        held = hold(result(kind, 1))
        gc.collect(0)
        others = [result(kind, 2) for _ in range(3)]
        assert holds_only(held.tolist() if isinstance(held, sw.Storage) else held, 1)
        del others, held


def test_nor_is_that_of_a_storage_a_capsule_or_a_saved_tensor():
    torch = pytest.importorskip("torch")
    skip_unless_reused(torch)
    storage, capsule = result(torch, 1).untyped_storage(), result(torch, 3).__dlpack__()
    leaf = torch.ones(256, requires_grad=True)
    loss = (result(torch, 5) * leaf).sum()
    softmax = sw.group_softmax(result(torch, 0).requires_grad_(), ROWS).grad_fn  # saves its result
    others = [result(torch, 2) for _ in range(6)]
    assert holds_only(torch.empty(0).set_(storage), 1)
    assert holds_only(torch.from_dlpack(capsule), 3)
    assert holds_only(torch.autograd.grad(loss, leaf)[0], 5 * len(ROWS))
    assert holds_only(softmax.saved_tensors[-1].detach(), np.float32(1 / len(ROWS)))
    assert all(holds_only(other, 2) for other in others)


def test_a_weak_reference_does_not_lead_to_reused_memory():
    torch = pytest.importorskip("torch")
    skip_unless_reused(torch)
    from torch.multiprocessing.reductions import StorageWeakRef

    first = result(torch, 1)
    ours, torchs = weakref.ref(first.untyped_storage()), StorageWeakRef(first.untyped_storage())
    del first
    assert idle()
    assert (ours(), torchs.expired()) == (None, True)


def test_a_storage_that_another_finalizer_brings_back_keeps_its_memory():
    torch = pytest.importorskip("torch")
    saved = []

    class Cycle:
        def __del__(self):
            saved.append(self.storage)

    cycle = Cycle()
    cycle.storage, cycle.itself = result(torch, 1).untyped_storage(), cycle
    del cycle
    gc.collect()
    assert (saved[0].nbytes(), idle()) == (5 * MB, 0)


def test_numpy_results_are_ordinary():
    result(np, 9)
    x = result(np, 1)
    assert (type(x), x.base, x.flags.owndata, x.flags.aligned) == (np.ndarray, None, True, True)
    assert holds_only(pickle.loads(pickle.dumps(x)), 1)
    for rows in (3 * len(ROWS), 2, 0):
        x.resize((rows, 256), refcheck=False)
        assert holds_only(x[: len(ROWS)], 1) and holds_only(x[len(ROWS) :], 0)
    assert np._core.multiarray.get_handler_name() == "default_allocator"
    text = sw.index_select(np.array(["a" * 256]), 0, ROWS)  # NumPy zeroes these first
    assert (text == "a" * 256).all()


@pytest.mark.parametrize("name", ["stridewise", "torch"])
def test_tensor_results_are_ordinary(name):
    kind = pytest.importorskip(name)
    result(kind, 9)
    x = result(kind, 1)
    assert x.untyped_storage().nbytes() == 5 * MB
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert holds_only(twin, 1)
    assert holds_only(x.resize_(3 * len(ROWS), 256)[: len(ROWS)], 1)


def test_torch_saves_results_and_their_storages_as_its_own():
    torch = pytest.importorskip("torch")
    x, file = result(torch, 1), io.BytesIO()
    assert (x._version, type(x.untyped_storage())) == (0, torch.UntypedStorage)
    torch.save([x, result(torch, 2).untyped_storage()], file)
    assert b"stridewise" not in file.getvalue() + pickle.dumps(x)
    tensor, storage = torch.load(io.BytesIO(file.getvalue()))
    assert holds_only(tensor, 1) and storage.nbytes() == 5 * MB


def add_one(tensors, done):
    tensors.get().add_(1)
    done.put(None)


@needs_fork
@pytest.mark.filterwarnings("ignore")
def test_a_result_sent_to_another_process_is_shared_with_it():
    torch = pytest.importorskip("torch")
    context = multiprocessing.get_context("fork")
    tensors, done = context.SimpleQueue(), context.Queue()
    child = context.Process(target=lambda: (torch.set_num_threads(1), add_one(tensors, done)))
    child.start()
    tensors.put(x := result(torch, 1))
    done.get(timeout=60)
    child.join()
    assert holds_only(x, 2)
    del x
    assert idle() == 0


def test_threads_never_get_the_same_memory(kind):
    skip_unless_reused(kind)

    def work(value):
        for _ in range(15):
            results = [result(kind, value) for _ in range(2)]
            assert all(holds_only(x.clone() if kind is not np else x, value) for x in results)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert 0 < idle() <= 64 * MB


@needs_fork
@pytest.mark.filterwarnings("ignore")
def test_a_forked_child_keeps_its_arrays_and_drops_what_is_idle(kind):
    skip_unless_reused(kind)
    live = result(kind, 1)
    result(kind, 2)
    if (child := os.fork()) == 0:
        fine = idle() == 0 and holds_only(result(kind, 3), 3) and holds_only(live, 1)
        os._exit(int(not fine))
    assert os.waitpid(child, 0)[1] == 0
    assert idle() > 0


def test_it_is_off_inside_dask_tasks():
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    lazy = sw.index_select(da.ones((1, 256), dtype="f4"), 0, ROWS)
    assert lazy.sum().compute(scheduler="threads") == len(ROWS) * 256
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert client.submit(lambda: holds_only(result(np, 1), 1)).result()
    assert idle() == 0


@pytest.mark.parametrize(("setting", "expected"), [("0", "0"), ("12", "10"), ("", "15")])
def test_the_setting(setting, expected):
    code = """
    results = [sw.index_select(np.ones((1, 128)), 0, np.zeros(5120, int)) for _ in range(3)]
    del results
    print(sw._native.module.idle_bytes() >> 20)
    """
    assert run(code, STRIDEWISE_CACHE_MB=setting) == expected


def test_the_limit_follows_the_memory_that_the_process_may_use(tmp_path, monkeypatch):
    for folder, name, limit in [
        ("jobs", "memory.max", 4000),
        ("jobs/mine", "memory.max", "max"),
        ("memory/old", "memory.limit_in_bytes", 3000),
    ]:
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / name).write_text(f"{limit}\n")
    (tmp_path / "cgroup").write_text("5:cpu:/jobs\n4:memory:/old\n0::/jobs/mine\n")
    with monkeypatch.context() as container:
        container.setattr(_system, "ROOT", tmp_path)
        container.setattr(_system, "MEMBERSHIP", tmp_path / "cgroup")
        assert _system.memory_limits() == [3000, 4000]
        assert _system.usable_memory() == 3000 or sys.platform == "win32"
    monkeypatch.delenv("STRIDEWISE_CACHE_MB", raising=False)
    assert 0 < reuse._default_limit() <= 1 << 30
    monkeypatch.setattr(reuse, "usable_memory", lambda: 160 * MB)
    assert reuse._default_limit() == 10 * MB
    monkeypatch.setenv("STRIDEWISE_CACHE_MB", "1GB")
    with pytest.raises(ValueError, match="STRIDEWISE_CACHE_MB must be a whole number"):
        reuse._default_limit()


@needs_plain_malloc
@pytest.mark.parametrize("keeper", ["numpy.asarray", "torch.from_numpy"])
@pytest.mark.parametrize("asker", ["numpy.asarray", "torch.from_numpy"])
def test_idle_memory_makes_way_when_an_allocation_fails(keeper, asker):
    torch = pytest.importorskip("torch")
    if keeper.startswith("torch"):
        skip_unless_reused(torch)
    code = f"""
    import numpy, resource, torch
    sw.set_num_threads(1)
    def megabytes(kind, count):
        return sw.index_select(kind(np.ones((1, 1 << 17))), 0, np.zeros(count, int))
    megabytes({keeper}, 200)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (40 << 20), -1))
    print(len(megabytes({asker}, 100)))
    """
    assert run(code, STRIDEWISE_CACHE_MB="500") == "100"


@pytest.mark.skipif(not sanitized, reason="needs the sanitizer's build")
@pytest.mark.parametrize("misuse", ["del x", "place += x.nbytes", "place -= 8"])
def test_the_sanitizer_sees_misuse_of_kept_memory(misuse):
    code = f"""
    import ctypes
    x = sw.index_select(table, 0, index)
    place = x.ctypes.data
    {misuse}
    sw.gather(np.ctypeslib.as_array((ctypes.c_double * 1).from_address(place)), 0, [0])
    """
    with pytest.raises(AssertionError, match="use-after-poison"):
        run(code)

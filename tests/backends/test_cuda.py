"""Each part of the library on a real GPU, where torch has other kernels and fewer dtypes."""

import copy
import warnings

import numpy as np
import pytest

import stridewise as sw

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

from stridewise.compat import torch_scatter  # noqa: E402

GPU = "cuda"
SLOTS, ENTRIES = 5, 12
STATISTICS = "sum prod mean max min count var std first last logsumexp any all median nunique"
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64"


def cells(rows):
    return rows[:, None].expand(-1, 3)


# Each takes a table, a source with a row for each entry, and the entries' rows in the table.
CALLS = {
    "gather": lambda x, s, i: sw.gather(x, 0, cells(i)),
    "gather, padded": lambda x, s, i: sw.gather(x, 0, cells(i), ignore_index=2, fill=1),
    "index_select": lambda x, s, i: sw.index_select(x, 0, i),
    "contiguous": lambda x, s, i: sw.contiguous(s.t()),
    "index_add": lambda x, s, i: sw.index_add(x, 0, i, s),
    "index_add, padded": lambda x, s, i: sw.index_add(x, 0, i, s, ignore_index=2),
    "index_copy": lambda x, s, i: sw.index_copy(x, 0, [3, 0], s[:2]),
    "index_fill": lambda x, s, i: sw.index_fill(x, 0, i, 1),
    "scatter": lambda x, s, i: sw.scatter(x, 0, cells(i[:1]), s),
    "scatter_add": lambda x, s, i: sw.scatter_add(x, 0, cells(i), s),
    "get": lambda x, s, i: sw.at(x)[i - SLOTS, i % 3].get(),
    "set": lambda x, s, i: sw.at(x)[i].set(s),
    "add": lambda x, s, i: sw.at(x)[i, i % 3].add(s[:, 0]),
    "max by key": lambda x, s, i: sw.at(x)[i].max(s),
    "softmax": lambda x, s, i: sw.group_softmax(s, i, size=SLOTS),
    "cumsum": lambda x, s, i: sw.group_cumsum(s, i, size=SLOTS),
    "topk": lambda x, s, i: sw.group_topk(s, i, 2, size=SLOTS, fill=0),
    "quantile": lambda x, s, i: sw.group_quantile(s, i, [0.25, 1], size=SLOTS),
    "transform": lambda x, s, i: sw.group_transform(s, i, "max", size=SLOTS),
    "winners": lambda x, s, i: sw.aggregate(s, i, "max", size=SLOTS, fill=0, return_arg=True),
    "weighted": lambda x, s, i: sw.aggregate(x, i.flip(0), take=i, weight=s[:, 0], size=SLOTS),
}
for r in STATISTICS.split():
    CALLS[r] = lambda x, s, i, r=r: sw.aggregate(s, i, r, size=SLOTS, fill=0)
for r in ("sum", "prod", "mean", "amax", "amin"):
    CALLS[f"index_reduce {r}"] = lambda x, s, i, r=r: sw.index_reduce(x, 0, i, s, r)
    CALLS[f"scatter_reduce {r}"] = lambda x, s, i, r=r: sw.scatter_reduce(
        x, 0, cells(i), s, r, include_self=False
    )
PRODUCTS = [name for name in CALLS if name.endswith("prod")]


def operands(device, dtype=torch.float32):
    """Small whole numbers, whose sums are exact in any order. The last slot has no entry."""
    rng = np.random.default_rng(0)
    x, s = (torch.tensor(rng.integers(3, size=(n, 3))).to(device, dtype) for n in (SLOTS, ENTRIES))
    return x, s, torch.tensor(rng.permutation(ENTRIES) % (SLOTS - 1), device=device)


def outcome(call, device, dtype=torch.float32):
    """The results, and then the gradients."""
    x, s, rows = operands(device, dtype)
    leaves = [each.requires_grad_(dtype.is_floating_point) for each in (x, s)]
    results = call(x, s, rows)
    results = tuple(results) if isinstance(results, tuple) else (results,)
    assert {result.device for result in results} == {x.device}
    if results[0].requires_grad:
        results += torch.autograd.grad(results[0].nansum(), leaves, materialize_grads=True)
    return [result.detach().cpu() for result in results]


def assert_close(ours, expected):
    torch.testing.assert_close(ours, expected, equal_nan=True, check_device=False)


@pytest.mark.parametrize("dtype", DTYPES.split())
@pytest.mark.parametrize("name", CALLS)
def test_every_dtype_gives_what_the_cpu_does(name, dtype):
    call, dtype = CALLS[name], getattr(torch, dtype)
    if dtype.is_complex and name in PRODUCTS:
        with pytest.raises(sw.UnsupportedError, match="product of complex numbers"):
            outcome(call, GPU, dtype)
        return
    try:
        expected = outcome(call, "cpu", dtype)
    except sw.StridewiseError as error:
        with pytest.raises(type(error)):
            outcome(call, GPU, dtype)
    else:
        assert_close(outcome(call, GPU, dtype), expected)


@pytest.mark.parametrize("name", CALLS)
def test_torchs_deterministic_mode(name):
    torch.use_deterministic_algorithms(True)
    try:
        if name in PRODUCTS:
            with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
                outcome(CALLS[name], GPU)
        else:
            assert_close(outcome(CALLS[name], GPU), outcome(CALLS[name], "cpu"))
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "index_copy"])
def test_a_call_with_its_operands_on_the_gpu_does_not_wait_for_it(name):
    x, s, rows = operands(GPU)
    leaves = x.requires_grad_(), s.requires_grad_()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            result = CALLS[name](*leaves, rows)
            result = result[0] if isinstance(result, tuple) else result
            if result.requires_grad:
                result.sum().backward()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert not [f"{w.filename}:{w.lineno}" for w in caught if "called a sync" in str(w.message)]


@pytest.mark.parametrize("reduce", ["max", "min", "logsumexp", "median"])
def test_a_nan_spreads_to_its_group_alone(reduce):
    src, rows = torch.tensor([1, np.nan, 2, -np.inf, 3, 4]), [0, 0, 0, 1, 2, 2]
    for skipna in (False, True):
        results = (sw.aggregate(x, rows, reduce, skipna=skipna) for x in (src.to(GPU), src))
        assert_close(*results)


@pytest.mark.parametrize(
    "groups",
    [
        lambda rows: sw.Groups(rows, SLOTS),
        lambda rows: sw.groupby(rows * 1000),
        lambda rows: sw.groupby(rows, rows % 2),
        lambda rows: sw.groupby(sw.bins(rows.float(), [0, 2, 9])),
        lambda rows: sw.groupby([str(row) for row in rows.tolist()]),
    ],
)
def test_groups_and_labels_that_are_on_the_gpu(groups):
    def call(x, s, rows):
        return sw.aggregate(s, groups(rows), "mean")

    assert_close(outcome(call, GPU), outcome(call, "cpu"))


@pytest.mark.parametrize("name", torch_scatter.__all__)
def test_torch_scatters_names(name):
    def call(x, s, rows):
        if name.endswith("csr"):
            rows = torch.tensor([0, 3, 3, 7, 9, ENTRIES], device=x.device)
        rows = rows.sort().values
        options = {"dim": 0} if name.startswith("scatter") else {}
        return getattr(torch_scatter, name)(x if "gather" in name else s, rows, **options)

    assert_close(outcome(call, GPU), outcome(call, "cpu"))


def step(x, s, rows):
    scores = sw.group_softmax(s[:, 0], rows, size=SLOTS)
    mixed = sw.aggregate(x, rows.flip(0), take=rows, weight=scores, size=SLOTS)
    return sw.index_add(mixed, 0, rows, sw.index_select(x, 0, rows) * s)


@pytest.mark.filterwarnings("ignore")
def test_torch_compile():
    assert_close(outcome(torch.compile(step, fullgraph=True), GPU), outcome(step, "cpu"))


def test_a_cuda_graph_replays_with_new_values():
    given, graph = operands(GPU), torch.cuda.CUDAGraph()
    step(*given)
    with torch.cuda.graph(graph):
        result = step(*given)
    given[1].add_(1)
    given[2].copy_(given[2].flip(0))
    graph.replay()
    assert_close(result, step(*(each.cpu() for each in given)))


def test_autocast_promotes():
    x, s, rows = operands(GPU)
    with torch.autocast(GPU):
        assert_close(sw.index_add(x, 0, rows, s.half()), x.index_add(0, rows, s))


def test_pinned_memory_is_the_cpus():
    x, s, rows = operands("cpu")
    pinned = x.pin_memory()
    sw.index_add_(pinned, 0, rows.pin_memory(), s.pin_memory())
    assert_close(pinned, x.index_add(0, rows, s))
    assert sw.from_dlpack(pinned).tolist() == pinned.tolist()


def test_memory_on_the_gpu_is_never_read_as_the_cpus():
    x, _, rows = operands(GPU)
    for call in [
        lambda: sw.from_dlpack(x),
        lambda: sw.index_select(x.cpu(), 0, rows),
        lambda: sw.index_select(x.cpu().numpy(), 0, rows),
        lambda: sw.index_select(x.cpu(), 0, [0], out=x[:1]),
    ]:
        with pytest.raises(sw.StridewiseError, match=r"CPU|cuda"):
            call()


@pytest.mark.parametrize("kind", ["GCN", "GAT", "GraphSAGE"])
def test_an_accelerated_model_moves_to_the_gpu_and_back(kind):
    torch.manual_seed(0)
    plain = getattr(pytest.importorskip("torch_geometric.nn"), kind)(16, 32, num_layers=2).double()
    fast = sw.accelerate(copy.deepcopy(plain))
    graph = torch.randn(1000, 16, dtype=torch.float64), torch.randint(1000, (2, 50_000))

    def trained(model, device):
        result = model.to(device)(*(each.to(device) for each in graph))
        return result, torch.autograd.grad(result.square().mean(), list(model.parameters()))

    for device in ("cpu", GPU, "cpu"):
        assert_close(trained(fast, device), trained(plain, device))


def test_explain_follows_a_program_on_the_gpu():
    x, s, rows = operands(GPU)
    results = []

    def program():
        results.append(x.t().reshape(-1).cpu())
        results.append(sw.index_add(x, 0, rows, s).gather(0, cells(rows)))

    text = str(sw.explain(program))
    assert "reshape" in text
    program()
    assert_close(results[:2], results[2:])
    with pytest.raises(RuntimeError, match="view"):
        x.t().view(-1)
    assert "view" in str(sw.explain(lambda: x.t().view(-1)))

"""The ops within groups on torch, Paddle, `Tensor` and Dask, with their gradients."""

import io

import numpy as np
import pytest

import stridewise as sw
from tests.machines import take_the_device_route

torch = pytest.importorskip("torch")

rng = np.random.default_rng(0)
LABELS = np.where(rng.random((4, 6)) < 0.1, np.nan, rng.integers(5, size=(4, 6)) * 7.0)
LABELS[0, 0] = 100  # a group of one
GROUPS, VALUES = sw.groupby(LABELS), rng.normal(size=(2, 4, 6, 3))
WITH_NANS = np.where(rng.random(VALUES.shape) < 0.2, np.nan, VALUES)
OPTIONS = {"dim": 1, "skipna": True, "fill": 0}
CALLS = {
    "median": lambda x, g: sw.aggregate(x, g, "median", **OPTIONS),
    "quantiles": lambda x, g: sw.group_quantile(x, g, [0.0, 0.3, 1.0], **OPTIONS),
    "top": lambda x, g: sw.group_topk(x, g, 2, **OPTIONS)[0],
    "bottom": lambda x, g: sw.group_topk(x, g, 3, largest=False, **OPTIONS)[0],
    "cumsum": lambda x, g: sw.group_cumsum(x, g, **OPTIONS),
    "mean for each": lambda x, g: sw.group_transform(x, g, "mean", **OPTIONS),
    "median for each": lambda x, g: sw.group_transform(x, g, "median", **OPTIONS),
}
WITHOUT_GRADIENTS = {
    "nunique": lambda x, g: sw.aggregate(x, g, "nunique", dim=1, skipna=True),
    "entries": lambda x, g: sw.group_topk(x, g, 2, dim=1)[1],
}
EVERY_CALL = CALLS | WITHOUT_GRADIENTS
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
every_call = pytest.mark.parametrize("call", EVERY_CALL.values(), ids=list(EVERY_CALL))


def gradient_in_torch(call):
    x = torch.tensor(WITH_NANS, requires_grad=True)
    return torch.autograd.grad(call(x, GROUPS).square().sum(), x)[0]


@every_call
@pytest.mark.parametrize("kind", ["torch", "device", "cuda", "paddle", "Tensor"])
def test_each_kind_of_array_gives_what_numpy_does(call, kind, monkeypatch):
    make = {"Tensor": sw.tensor, "cuda": lambda x: torch.tensor(x).cuda()}.get(kind, torch.tensor)
    if kind == "paddle":
        make = pytest.importorskip("paddle").to_tensor
    elif kind == "device":
        take_the_device_route(monkeypatch)
    elif kind == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    result = call(given := make(WITH_NANS), GROUPS)
    assert type(result) is type(given)
    np.testing.assert_allclose(np.array(result.tolist()), call(WITH_NANS, GROUPS), strict=True)


@every_call
@pytest.mark.parametrize("chunks", [-1, (1, 1, 6, 2), (2, 3, 2, 3)])
@pytest.mark.parametrize("chunk_size", ["128MiB", "100B"])
def test_dask_gives_what_numpy_does(call, chunks, chunk_size):
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    with dask.config.set({"array.chunk-size": chunk_size, "scheduler": "sync"}):
        result = call(da.from_array(WITH_NANS, chunks), GROUPS).compute()
    np.testing.assert_allclose(result, call(WITH_NANS, GROUPS), rtol=1e-13, strict=True)


@every_call
@pytest.mark.parametrize("kind", ["torch", "device", "dask"])
@pytest.mark.parametrize("shape", [(2, 0, 3), (0, 4, 3), (2, 4, 0), (2, 4, 3)])
def test_no_entries_no_columns_or_no_groups(call, kind, shape, monkeypatch):
    make = pytest.importorskip("dask.array").from_array if kind == "dask" else torch.tensor
    if kind == "device":
        take_the_device_route(monkeypatch)
    values = np.ones(shape)
    groups = sw.groupby(np.full(shape[1], np.nan if values.size else 1))
    result = np.asarray(call(make(values), groups))
    np.testing.assert_array_equal(result, call(values, groups), strict=True)


def test_a_transform_keeps_the_chunks_of_src():
    da = pytest.importorskip("dask.array")
    src = da.ones((100, 6), chunks=(30, 4))
    assert sw.group_transform(src, sw.groupby(np.arange(100) % 7), "mean").chunks == src.chunks


@each_call
@pytest.mark.parametrize("values", [VALUES, WITH_NANS], ids=["whole", "with NaN"])
def test_gradients_pass_gradcheck(call, values):
    x = torch.tensor(values[:1, ..., :2], requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: call(x, GROUPS), x)
    assert torch.autograd.gradgradcheck(lambda x: call(x, GROUPS).square(), x, fast_mode=True)


def test_the_gradient_of_a_median_reaches_its_take_and_its_fill():
    x, fill = (torch.tensor(rng.normal(size=n), requires_grad=True) for n in [(5, 2), 2])
    assert torch.autograd.gradcheck(
        lambda x, fill: sw.aggregate(x, [0, 0, 2, 2, 2], "median", take=[4, 0, 1, 0, 3], fill=fill),
        (x, fill),
    )


@each_call
def test_gradients_are_the_same_on_a_device(call, monkeypatch):
    expected = gradient_in_torch(call)
    take_the_device_route(monkeypatch)
    torch.testing.assert_close(gradient_in_torch(call), expected)


@each_call
def test_gradients_are_the_same_in_paddle(call):
    paddle = pytest.importorskip("paddle")
    x = paddle.to_tensor(WITH_NANS, stop_gradient=False)
    call(x, GROUPS).square().sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), gradient_in_torch(call))


@each_call
def test_the_ops_compile_whole(call):
    torch.compiler.reset()
    compiled = torch.compile(call, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(gradient_in_torch(compiled), gradient_in_torch(call))


@every_call
def test_the_ops_export_with_their_groups(call):
    class Model(torch.nn.Module):
        def forward(self, x, groups):
            return call(x, groups)

    x = torch.tensor(WITH_NANS)
    program = torch.export.export(Model(), (x, GROUPS))
    torch.testing.assert_close(program.module()(x * 2, GROUPS), call(x * 2, GROUPS))


@each_call
def test_the_ops_can_be_vmapped(call):
    batch = torch.tensor(np.stack([VALUES, WITH_NANS]))
    expected = torch.stack([call(x, GROUPS) for x in batch])
    torch.testing.assert_close(torch.vmap(lambda x: call(x, GROUPS))(batch), expected)


def test_groupby_inside_compiled_code_runs_outside_the_graph():
    def means(x, labels):
        return sw.aggregate(x, sw.groupby(labels, sw.bins(x, [0, 9])), "mean") + 1

    x, labels = torch.tensor([1.0, 2.0, 5.0]), torch.tensor([30, 10, 30])
    assert torch.compile(means, backend="aot_eager")(x, labels).tolist() == [3, 4]


def test_integers_have_the_frameworks_own_float():
    assert sw.aggregate(torch.tensor([1, 2]), [0, 0], "median").dtype == torch.float32
    assert sw.group_cumsum(torch.ones(2, dtype=torch.uint8), [0, 0]).dtype == torch.int64


def test_a_checkpoint_with_keys_loads_as_weights_only():
    torch.save(sw.groupby(["b", "a"], [1.5, 2.5]), stored := io.BytesIO())
    groups = torch.load(io.BytesIO(stored.getvalue()), weights_only=True)
    assert [keys.tolist() for keys in groups.keys] == [["a", "b"], [2.5, 1.5]]


def test_tensors_as_labels():
    paddle = pytest.importorskip("paddle")
    for labels in [
        torch.tensor([7.0, -3.0, 7.0], requires_grad=True),
        torch.tensor([7.0, -3.0, 7.0], dtype=torch.bfloat16),
        paddle.to_tensor([7, -3, 7]),
    ]:
        groups = sw.groupby(labels)
        assert (groups.keys.tolist(), groups.index.tolist()) == ([-3, 7], [1, 0, 1])
        assert sw.bins(labels, [-5, 0, 9]).index.tolist() == [1, 0, 1]

"""Borrowing torch's memory: each trap, as a test."""

import logging
import sys

import numpy as np
import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

from tests.torch_versions import import_pyg, needs_torch  # noqa: E402

INDEX = torch.tensor([2, 0, 2])


def test_results_are_ordinary_tensors_and_inputs_stay_as_they_were():
    x = torch.arange(3.0)
    result = sw.index_select(torch.nn.Parameter(x, requires_grad=False), 0, INDEX)
    assert (type(result), result.tolist(), x._version) == (torch.Tensor, [2, 0, 2], 0)
    for tensor in (x, result, sw.index_add_(torch.ones(3), 0, INDEX, x)):
        assert tensor.resize_(100_000).shape == (100_000,)


def test_writes_land_in_the_users_memory():
    x = torch.zeros(3, 4, dtype=torch.bfloat16)
    view = x.t()[1::2]
    assert sw.index_add_(view, 1, INDEX, torch.ones(1, 1, dtype=x.dtype).expand(2, 3)) is view
    assert x.tolist() == [[0, 1, 0, 1], [0, 0, 0, 0], [0, 2, 0, 2]]
    assert sw.shares_memory(x, view)
    assert sw.contiguous(x) is x
    with pytest.raises(sw.StorageError, match="share memory"):
        sw.scatter_(torch.zeros(1, 2).expand(2, 2), 0, [[0]], 1)


def test_kinds_mix_in_one_call():
    source, out = sw.tensor([1.0, 2.0, 3.0]), np.empty(3, np.float32)
    assert sw.index_add(torch.zeros(3), 0, np.uint16([2, 0, 2]), source).tolist() == [2, 0, 4]
    assert sw.index_add(torch.zeros(3), 0, INDEX, source, out=out) is out
    assert type(sw.gather(out, 0, INDEX)) is np.ndarray
    assert type(sw.gather(source, 0, INDEX)) is sw.Tensor


def test_eight_bit_floats_move():
    needs_torch("2.10", "torch cannot lend float8 tensors")
    x = torch.tensor([1.0, 2.0, 4.0]).to(torch.float8_e4m3fn)
    assert sw.index_select(x, 0, INDEX).float().tolist() == [4, 1, 4]


def test_lazy_conjugation_and_negation():
    z = torch.tensor([1 + 2j, 3 + 4j, 5 + 6j])
    assert sw.index_select(z.conj(), 0, [1]).tolist() == [3 - 4j]
    assert sw.index_select(z.conj().imag, 0, [1]).tolist() == [-4]
    assert sw.shares_memory(z, z.conj())
    assert sw.shares_memory(z, z.conj().imag)
    sw.index_add_(z.conj(), 0, [0], [1j])
    sw.index_add_(z.conj().imag, 0, [1], [1])
    assert z.tolist() == [1 + 1j, 3 + 3j, 5 + 6j]


def test_lazy_tensors_are_judged_by_their_own_layout():
    z = torch.ones(6, dtype=torch.complex64)
    assert sw.contiguous(z.conj()[::2]).is_contiguous()
    assert sw.contiguous(z.conj().imag).is_contiguous()
    with pytest.raises(sw.StorageError, match="share memory"):
        sw.scatter_(z[:1].expand(2).conj(), 0, [0], 1)


def test_a_gradient_that_torch_knows_to_be_zero():
    x = torch.tensor([1.0, -2.0, 3.0], requires_grad=True)
    seconds = []
    for select in (sw.index_select, torch.index_select):
        energy = (select(x, 0, INDEX).abs() * x).sum()
        force = torch.autograd.grad(energy, x, create_graph=True)[0]
        seconds += torch.autograd.grad(force.square().sum(), x)
    torch.testing.assert_close(*seconds)


def test_every_thread_flushes_subnormals_if_the_caller_does(each_machine):
    tiny, index = np.full((20_000, 64), 1e-40, np.float32), np.arange(20_000)
    assert sw.aggregate(tiny, index).all()
    flushing = torch.set_flush_denormal(True)
    try:
        sums = [sw.aggregate(tiny, index) for _ in range(10)]
    finally:
        torch.set_flush_denormal(False)
    assert np.any(sums) != flushing


def test_an_index_made_in_inference_mode_can_be_trained_with():
    with torch.inference_mode():
        index = INDEX.clone()
    source = torch.ones(3, requires_grad=True)
    sw.index_add_(torch.zeros(3), 0, index, source)[2].backward()
    assert source.grad.tolist() == [1, 0, 1]


def test_inference_mode():
    with torch.inference_mode():
        x = sw.index_add_(torch.zeros(3), 0, INDEX, torch.ones(3, requires_grad=True))
    assert sw.gather(x, 0, INDEX).tolist() == [2, 1, 2]
    with pytest.raises(sw.StorageError, match="inference"):
        sw.index_add_(x, 0, [0], [1])


def test_a_parameter_changes_in_place_only_without_grad():
    weight = torch.nn.Parameter(torch.zeros(3))
    with torch.no_grad():
        sw.index_add_(weight, 0, [0], [1])
        made_without_grad = (torch.ones(3, requires_grad=True) * 1)[:]
    hidden = weight * 1
    for target in (weight, weight[:2], hidden.split(2)[0], made_without_grad):
        before = target.tolist()
        with pytest.raises(sw.StorageError, match=r"in.place"):
            sw.index_add_(target, 0, [0], weight[:1])
        assert target.tolist() == before


def test_a_failed_in_place_call_leaves_the_graph_alone():
    x = torch.ones(3, requires_grad=True)
    y = x.exp()
    for reduce in ("sum", "amax"):
        with pytest.raises(sw.IndexRangeError):
            sw.index_reduce_(y, 0, [0, 7], x[:2], reduce)
    y.sum().backward()
    torch.testing.assert_close(x.grad, y)


@pytest.mark.parametrize(
    "write",
    [
        lambda y: sw.index_add_(y, 0, [0], [1]),
        lambda y: sw.index_reduce_(y, 0, [0], [9], "amax"),
        lambda y: sw.scatter_(y.detach(), 0, [0], 1),
        lambda y: sw.gather(np.ones(3, np.float32), 0, INDEX, out=y.detach()),
    ],
)
def test_changing_a_saved_tensor_makes_backward_raise(write):
    y = torch.ones(3, requires_grad=True).exp()
    loss = y.sum()
    write(y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_index_changed_before_backward_is_never_silently_used():
    x, foreign, own = torch.ones(3, requires_grad=True), np.array([0]), torch.tensor([0])
    first, second = sw.gather(x, 0, foreign), sw.gather(x, 0, own)
    foreign += 1
    own += 1
    assert torch.autograd.grad(first, x)[0].tolist() == [1, 0, 0]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        second.backward()


def test_a_gradient_is_never_dropped():
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(sw.StridewiseError, match="would drop"):
        sw.index_add(np.zeros(3, np.float32), 0, INDEX, x)
    with pytest.raises(sw.StridewiseError, match="out= has no gradient"):
        sw.gather(x, 0, INDEX, out=torch.empty(3))
    with pytest.raises(RuntimeError, match="requires grad"):
        sw.index_add(torch.zeros(3), 0, INDEX, [x[0], x[1], x[2]])
    with pytest.raises(sw.StridewiseError, match="no gradient"):
        sw.index_add(x, 0, INDEX, x, alpha=x[0])
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(sw.StridewiseError, match="forward-mode"):
        sw.gather(forward.make_dual(torch.ones(3), torch.ones(3)), 0, INDEX)


@pytest.mark.filterwarnings("ignore")
def test_tensors_that_are_not_plain_memory_get_a_clear_error():
    x = torch.eye(3)
    cases = {
        "sparse": lambda f: f(x.to_sparse()),
        "sparse_csr": lambda f: f(x.to_sparse_csr()),
        "quantised": lambda f: f(torch.quantize_per_tensor(x, 0.1, 0, torch.quint8)),
        "nested": lambda f: f(torch.nested.nested_tensor([x, x[:1]])),
        "nested tensor": lambda f: f(torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged)),
        "traced": lambda f: torch.jit.trace(f, x),
        "both be torch": lambda f: torch.vmap(lambda y: sw.gather(x, 0, [[0]], out=np.ones(3)))(x),
        "on meta": lambda f: sw.index_add(x, 0, INDEX, x.to("meta")),
    }
    if not hasattr(torch.jit, "trace"):
        del cases["traced"]
    for cause, apply in cases.items():
        with pytest.raises(sw.StridewiseError, match=cause):
            apply(lambda tensor: sw.index_select(tensor, 0, INDEX))
    with pytest.raises(sw.StridewiseError, match="sparse"):
        sw.index_add(x.clone().requires_grad_(), 0, INDEX, x.to_sparse())
    with pytest.raises(sw.StridewiseError, match="nested"):
        sw.index_select(torch.nested.nested_tensor([x, x[:1]], requires_grad=True), 0, INDEX)


def test_pygs_index_classes_are_read_like_any_index():
    pyg = import_pyg()
    edges = pyg.EdgeIndex([[0, 1, 2], [2, 0, 2]], sparse_size=(3, 3))
    x = torch.tensor([1.0, 2.0, 4.0], requires_grad=True)

    def model(x, edges):
        return sw.aggregate(x, edges[1], take=edges[0], size=3)

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for result in [
        model(x, edges),
        sw.aggregate(x, sw.Groups(edges[1]), take=edges[0]),
        sw.at(torch.zeros(3))[edges[1]].add(sw.at(x)[edges[0]].get()),
        (model if torch.__version__ < "2.10" else compiled)(x, edges),
    ]:
        assert (type(result), result.tolist()) == (torch.Tensor, [2, 0, 5])
        assert torch.autograd.grad(result[2], x)[0].tolist() == [1, 0, 1]
    with pytest.raises(sw.StridewiseError, match="Index is not supported"):
        sw.index_fill_(edges[0], 0, [0], 1)


def test_autocast_promotes_as_the_unfused_expression_does():
    x, weight = torch.randn(3, 4).bfloat16().requires_grad_(), torch.rand(3, requires_grad=True)

    def ours(x, weight):
        return sw.aggregate(x, INDEX, take=INDEX, weight=weight, size=3)

    with torch.autocast("cpu"):
        expected = torch.zeros(3, 4).index_add(0, INDEX, x[INDEX] * weight[:, None])
        for function in (ours, torch.compile(ours, backend="aot_eager", fullgraph=True)):
            torch.testing.assert_close(result := function(x, weight), expected)
            torch.testing.assert_close(
                *(
                    torch.autograd.grad(y.sum(), (x, weight), retain_graph=True)
                    for y in (result, expected)
                )
            )
        with pytest.raises(sw.DTypeError):
            sw.index_add_(x.detach(), 0, INDEX, torch.ones(3, 4))
    with pytest.raises(sw.DTypeError):
        ours(x, weight)


@pytest.mark.parametrize("tracked", [False, True])
def test_backward_raises_after_a_write_that_ctrl_c_cut_short(tracked):
    """Python sees the signal once the kernel has returned, which a trace function can mimic."""
    y = torch.ones(3, requires_grad=True).exp()
    loss = y.sum()

    def interrupt(frame, event, argument):
        if event == "return" and frame.f_code.co_name == "execute":
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            sw.index_add_(y if tracked else y.detach(), 0, INDEX, torch.ones(3))
    finally:
        sys.setprofile(None)
    assert y[0] > 3
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_profiler_names_our_ops():
    x = torch.ones(3, requires_grad=True)
    with torch.profiler.profile() as profile:
        sw.index_add(x, 0, INDEX, sw.aggregate(x, INDEX)).sum().backward()
    names = {event.name for event in profile.events()}
    assert {"stridewise::index_add", "stridewise::aggregate", "StridewiseIndexAddBackward"} <= names


def test_a_tensor_whose_storage_has_shrunk_is_refused():
    """Sharded training frees parameters this way."""
    for size in (0, 16):
        x = torch.ones(1_000_000)
        x.untyped_storage().resize_(size)
        with pytest.raises(sw.StridewiseError, match="storage"):
            sw.index_select(x, 0, [999_999])


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_model_gives_the_same_results(backend, caplog):
    groups, rows = sw.Groups(INDEX), np.array([0, 1, 1])[::-1]

    def model(x):
        hidden = sw.aggregate(x.sin(), groups, "mean", take=rows, fill=0)
        hidden = sw.index_add_(hidden * 2, 0, INDEX, sw.contiguous(x.t()))
        scores = sw.group_softmax(sw.gather(hidden, 1, [[0], [2], [1]]), sw.Groups(INDEX))
        for reduce in ("sum", "mean", "prod", "amax", "amin"):
            hidden = sw.index_reduce(hidden, 0, INDEX, x, reduce)
            hidden = hidden + sw.aggregate(x, INDEX, reduce, fill=0)
        return (hidden * scores).sum()

    torch.compiler.reset()
    compiled = torch.compile(model, backend=backend)
    logging.getLogger("torch._dynamo").addHandler(caplog.handler)
    for seed in range(2):
        x = torch.randn(3, 3, generator=torch.Generator().manual_seed(seed), requires_grad=True)
        results = [(loss := f(x), *torch.autograd.grad(loss, x)) for f in (compiled, model)]
        torch.testing.assert_close(*results)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


class Transposes(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, item):
        return sw.contiguous(torch.full((1000, 1000), item, dtype=torch.int32).t())[5, 7]


@pytest.mark.filterwarnings("ignore")
def test_ops_run_in_forked_workers_after_the_parent_has_used_them():
    assert Transposes()[3] == 3
    loader = torch.utils.data.DataLoader(
        Transposes(), batch_size=4, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert next(iter(loader)).tolist() == [0, 1, 2, 3]

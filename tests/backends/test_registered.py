"""Our ops under torch's compiler, exporter, transforms and dispatch modes, against eager calls."""

import io
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw
from tests.machines import tally

torch = pytest.importorskip("torch")

from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from stridewise._backends.registered.schemas import SCHEMAS  # noqa: E402
from stridewise.compat import torch_scatter as ts  # noqa: E402
from tests.torch_versions import needs_torch  # noqa: E402

REDUCERS = ["sum", "mean", "prod", "amax", "amin"]


def arguments(rows=5, entries=7, seed=0):
    """A table, a source, weights, and two indices into the table's rows."""
    rng = torch.Generator().manual_seed(seed)
    floats = [(rows, 3), (entries, 3), (entries,)]
    x, v, w = (torch.randn(shape, generator=rng, dtype=torch.float64) for shape in floats)
    i, j = torch.randint(rows, (2, entries), generator=rng).clone().unbind()
    return x, v, w, i.clone(), j.clone()


def wide(i):
    return i[:, None].expand(-1, 3)


def offsets(i, v):
    return i.sort().values.clamp(max=v.shape[0])


# Each is called with `arguments()`.
CALLS = {
    "contiguous": lambda x, v, w, i, j: sw.contiguous(x.t()),
    "gather": lambda x, v, w, i, j: sw.gather(x, 0, wide(i)),
    "index_select": lambda x, v, w, i, j: sw.index_select(x, -2, i, ignore_index=1, fill=2.5),
    "index_add": lambda x, v, w, i, j: sw.index_add(x, 0, i, v, alpha=2),
    "index_add_": lambda x, v, w, i, j: sw.index_add_(x * 1 + v[0], 0, i, v, ignore_index=0),
    "index_copy": lambda x, v, w, i, j: sw.index_copy(x, 0, i, v),
    "index_fill": lambda x, v, w, i, j: sw.index_fill(x, 0, i[:2], w[0]),
    "scatter": lambda x, v, w, i, j: sw.scatter(x, 0, wide(i)[:2], 1.5),
    "scatter_reduce_": lambda x, v, w, i, j: sw.scatter_reduce_(x + v[0], 0, wide(i), v, "amax"),
    "softmax": lambda x, v, w, i, j: sw.group_softmax(v, i, size=x.shape[0]),
    "log_softmax": lambda x, v, w, i, j: sw.group_softmax(v.t(), i, dim=1, size=99, log=True),
    "fill": lambda x, v, w, i, j: sw.aggregate(v, i, "mean", size=x.shape[0], fill=x[0]),
    "last": lambda x, v, w, i, j: sw.aggregate(v, i, "last", size=x.shape[0], skipna=True, fill=0),
    "quantile": lambda x, v, w, i, j: sw.group_quantile(v, i, 0.3, size=x.shape[0], fill=0),
    # These two results take no gradient.
    "nunique": lambda x, v, w, i, j: sw.index_select(
        x * sw.aggregate(v, i, "nunique", size=x.shape[0]), 0, j
    ),
    "median": lambda x, v, w, i, j: sw.index_select(
        x * sw.aggregate(v.detach(), i, "median", size=x.shape[0], fill=0), 0, j
    ),
    "topk": lambda x, v, w, i, j: sw.group_topk(v, i, 2, size=x.shape[0], fill=0)[0],
    "cumsum": lambda x, v, w, i, j: sw.group_cumsum(v, i, size=x.shape[0]),
    "at.get": lambda x, v, w, i, j: sw.at(x)[-i, j % 3].get(),
    "at.get slices": lambda x, v, w, i, j: sw.at(x)[i, None, ::-1].get(ignore_index=2),
    "at.add": lambda x, v, w, i, j: sw.at(x)[i, 1:].add(v[:, :2]),
    "at.max_": lambda x, v, w, i, j: sw.at(x + w[0])[::-1, j % 3].max_(w),
    "at.set": lambda x, v, w, i, j: sw.at(x)[i].set(v),
    "at.multiply": lambda x, v, w, i, j: sw.at(x)[i, -1].multiply(w),
    "ts.sum": lambda x, v, w, i, j: ts.scatter_sum(v, i, 0, dim_size=x.shape[0]),
    "ts.max": lambda x, v, w, i, j: ts.scatter_max(v, wide(i).clone(), 0, dim_size=x.shape[0])[0],
    "ts.mean": lambda x, v, w, i, j: ts.scatter(v, i, 0, x + v[0], reduce="mean"),
    "ts.std": lambda x, v, w, i, j: ts.scatter_std(v, i, 0, dim_size=x.shape[0]),
    "ts.logsumexp": lambda x, v, w, i, j: ts.scatter_logsumexp(v, i, 0, dim_size=x.shape[0]),
    "ts.csr": lambda x, v, w, i, j: ts.segment_csr(v, offsets(i, v), reduce="mean"),
    "ts.gather_coo": lambda x, v, w, i, j: ts.gather_coo(x, i.sort().values),
}
for name in REDUCERS:
    CALLS[f"aggregate {name}"] = lambda x, v, w, i, j, name=name: sw.aggregate(
        x, i, name, take=j, weight=w, size=x.shape[0], fill=0
    )
    CALLS[f"index_reduce {name}"] = lambda x, v, w, i, j, name=name: sw.index_reduce(
        x, 0, i, v, name, include_self=False
    )
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def with_gradients(call, x, v, w, i, j):
    floats = [t.clone().requires_grad_() for t in (x, v, w)]
    result = call(*floats, i, j)
    return result, *torch.autograd.grad(result.sin().sum(), floats, materialize_grads=True)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@each_call
def test_one_graph_serves_all_sizes(call):
    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(call, backend=backend, fullgraph=True, dynamic=True)
    for sizes in [(5, 7), (8, 13)]:
        given = arguments(*sizes)
        torch.testing.assert_close(with_gradients(compiled, *given), with_gradients(call, *given))
    assert backend.frame_count == 1


def test_inductor():
    def model(*given):
        return sum(CALLS[name](*given).sum() for name in ("aggregate amax", "at.add", "index_add_"))

    compiled = torch.compile(model, fullgraph=True)
    torch.testing.assert_close(*(with_gradients(f, *arguments()) for f in (compiled, model)))


class Calls(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x, v, w, i, j):
        return self.call(x, v, w, i, j)


@each_call
def test_export(call):
    rows, entries = torch.export.Dim.AUTO, torch.export.Dim.AUTO
    shapes = [{0: rows}, *[{0: entries}] * 4]
    program = torch.export.export(Calls(call), arguments(), dynamic_shapes=shapes)
    assert "stridewise" in program.graph_module.code
    given = arguments(8, 13, seed=1)
    torch.testing.assert_close(
        with_gradients(program.module(), *given), with_gradients(call, *given)
    )


@each_call
def test_func_grad_and_jacrev(call):
    x, v, w, i, j = arguments()
    found = torch.func.grad(lambda *floats: call(*floats, i, j).sin().sum(), (0, 1, 2))(x, v, w)
    torch.testing.assert_close(found, with_gradients(call, x, v, w, i, j)[1:])
    torch.testing.assert_close(
        torch.func.jacrev(call, (0, 1, 2))(x, v, w, i, j),
        torch.autograd.functional.jacobian(lambda *floats: call(*floats, i, j), (x, v, w)),
    )


@pytest.mark.parametrize("batched", ["x", "v", "w", "xvw", "xvwij"])
@each_call
def test_vmap(call, batched):
    samples = [arguments(seed=seed) for seed in range(4)]
    dims = tuple(-1 if name in batched else None for name in "xvwij")
    samples = [
        [own if dim else first for own, first, dim in zip(sample, samples[0], dims, strict=True)]
        for sample in samples
    ]
    stacks = [
        torch.stack(each, -1) if dim else each[0] for *each, dim in zip(*samples, dims, strict=True)
    ]
    expected = torch.stack([call(*sample) for sample in samples])
    torch.testing.assert_close(torch.vmap(call, dims)(*stacks), expected)


def test_an_empty_batch():
    i = torch.tensor([0, 2, 2])
    values, arg = torch.vmap(lambda v: sw.aggregate(v, i, "max", return_arg=True))(torch.ones(0, 3))
    assert (values.shape, arg.shape, arg.dtype) == ((0, 3), (0, 3), torch.int64)


def test_gradients_of_each_sample_and_of_gradients():
    x, _, w, i, j = arguments()

    def ours(x):
        return sw.aggregate(x, i, "amax", take=j, weight=w, size=5).sin().sum()

    def theirs(x):
        terms = x[j] * w[:, None]
        return (
            torch.zeros_like(x)
            .scatter_reduce(0, wide(i), terms, "amax", include_self=False)
            .sin()
            .sum()
        )

    batch = torch.stack([x, -x, x.flip(0)])
    for transform, given in [
        (lambda f: torch.vmap(torch.func.grad(f)), batch),
        (lambda f: torch.func.jacrev(torch.func.jacrev(f)), x),
        (lambda f: lambda x: torch.autograd.functional.hessian(f, x, vectorize=True), x),
    ]:
        torch.testing.assert_close(transform(ours)(given), transform(theirs)(given))


@each_call
def test_forward_mode_raises(call):
    x, v, w, i, j = arguments()
    with pytest.raises(sw.StridewiseError, match="forward-mode"):
        torch.func.jvp(lambda *floats: call(*floats, i, j), (x, v, w), (x, v, w))


def test_forward_mode_raises_from_beneath_another_transform():
    x, _, _, i, _ = arguments()
    with pytest.raises(sw.StridewiseError, match="forward-mode"):
        torch.func.hessian(lambda x: sw.index_select(x, 0, i).sin().sum())(x)
    with pytest.raises(sw.StridewiseError, match="forward-mode"):
        torch.func.jvp(torch.vmap(lambda row: sw.index_select(row, 0, i % 3)), (x,), (x,))


class Watching(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.ours = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "stridewise":
            self.ours.append((op, args))
        return op(*args, **kwargs or {})


@pytest.fixture(scope="module")
def seen_calls():
    with Watching() as mode:
        for call in CALLS.values():
            with_gradients(call, *arguments())
    return mode.ours


@pytest.mark.parametrize("name", [schema.name for schema in SCHEMAS])
def test_opcheck(name, seen_calls):
    calls = [(op, args) for op, args in seen_calls if op.__name__ == f"{name}.default"]
    assert calls

    def trainable(x):
        is_float = isinstance(x, torch.Tensor) and x.is_floating_point()
        return x.detach().clone().requires_grad_() if is_float else x

    for op, args in calls[:: len(calls) // 3 + 1]:
        torch.library.opcheck(op, tuple(map(trainable, args)))


@pytest.mark.parametrize("call", [sw.group_cumsum, partial(sw.group_topk, k=3)])
def test_the_fill_of_a_registered_op_gets_its_gradient(call):
    _, v, _, i, _ = arguments()
    v[3, 1] = torch.nan
    with Watching() as mode:
        call(v, i, size=5, fill=1.0, skipna=True, ignore_index=int(i[0]))
    op, (src, groups, fill, *options) = mode.ours[-1]
    leaves = src.clone().requires_grad_(), fill.clone().requires_grad_()
    assert torch.autograd.gradcheck(lambda src, fill: op(src, groups, fill, *options), leaves)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_groups_are_arguments_of_a_graph_and_keep_their_sort(backend):
    def model(x, groups, take):
        return sw.aggregate(x, groups, "mean", take=take, fill=0) + sw.aggregate(
            x, groups, take=take, ignore_index=1
        )

    compiled = torch.compile(model, backend=backend, fullgraph=True)
    for seed, ignored in enumerate([None, None, 3]):
        x, _, _, i, j = arguments(50, 4000, seed)
        groups, take = sw.Groups(i, 50, ignore_index=ignored), sw.Groups(j, 50)
        events = []
        for function in (compiled, model):
            with tally() as seen:
                result = function(x, groups, take)
            events.append((result, seen))
        torch.testing.assert_close(events[0][0], events[1][0], rtol=0, atol=0)
        assert events[0][1] == events[1][1]
        assert not groups.index.flags.writeable


def test_groups_are_arguments_of_an_exported_program():
    def given(seed):
        x, v, w, i, j = arguments(seed=seed)
        return x, v, w, sw.Groups(i, 5, ignore_index=2), sw.Groups(j, 5)

    model = Calls(lambda x, v, w, i, j: sw.aggregate(groups=i, src=x, take=j, weight=w))
    torch.export.save(torch.export.export(model, given(0)), file := io.BytesIO())
    for same in (
        torch.export.load(file).module(),
        torch.compile(model, backend="eager", fullgraph=True),
    ):
        assert torch.equal(same(*given(1)), model(*given(1)))
    groups = given(0)[3]
    assert (
        torch.utils._pytree.tree_map(torch.clone, groups).counts.tolist() == groups.counts.tolist()
    )
    gradient = torch.func.grad(lambda *given: model(*given).sin().sum())(*given(1))
    assert torch.equal(gradient, with_gradients(model, *given(1))[1])
    x, *others = given(1)
    assert torch.equal(torch.vmap(model, (0, *[None] * 4))(x[None], *others)[0], model(x, *others))
    others[2] = sw.groupby(list("abacbca"))
    assert torch.equal(torch.vmap(model, (0, *[None] * 4))(x[None], *others)[0], model(x, *others))


@pytest.mark.parametrize("fullgraph", [False, True])
def test_sizes_that_depend_on_the_data(fullgraph):
    if fullgraph:
        needs_torch("2.10", "a graph cannot hold a size that depends on the data")

    def model(x, v, w, i, j):
        scores = sw.group_softmax(v, i) + sw.at(v)[w > 0].add(1.0)
        return (
            sw.aggregate(scores, i).sum(0)
            + ts.scatter_add(v, i, 0).sum(0)
            + sw.at(v)[w > 0].get().sum(0)
        )

    compiled = torch.compile(model, backend="aot_eager", fullgraph=fullgraph)
    for seed in range(3):
        given = arguments(seed=seed)
        torch.testing.assert_close(with_gradients(compiled, *given), with_gradients(model, *given))


def test_numbers_that_change_between_calls():
    def model(x, i, v, dim, alpha):
        return sw.index_add(x, dim, i, v, alpha=alpha)

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    x, i = torch.randn(3, 3), torch.tensor([2, 0, 2])
    for dim, alpha in [(0, 0.5), (1, 1.5), (-1, 2.5)]:
        torch.testing.assert_close(compiled(x, i, x, dim, alpha), model(x, i, x, dim, alpha))


def test_a_compiled_call_writes_to_its_argument():
    compiled = torch.compile(lambda x, i: sw.at(x)[i].add_(1), backend="aot_eager", fullgraph=True)
    x = torch.zeros(3)
    assert compiled(x, torch.tensor([2, 0, 2])).tolist() == x.tolist() == [1, 0, 2]
    assert torch.compile(sw.gather, backend="aot_eager")(x, 0, torch.tensor([2])).tolist() == [2]


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (
            sw.IndexRangeError,
            r"index_select: index\[1\] = 7",
            lambda x, i: sw.index_select(x, 0, i),
        ),
        (
            sw.IndexRangeError,
            "out of range",
            lambda x, i: ts.scatter_add(x[:2, :1], i[:, None], dim_size=4),
        ),
        (sw.IndexRangeError, "out of range", lambda x, i: ts.segment_csr(x, 2 - i.clamp(max=1))),
        (sw.ShapeError, "gather: index has 1 dims", lambda x, i: sw.gather(x, 0, i)),
        (sw.DTypeError, "must hold integers", lambda x, i: sw.at(x)[i.float()].get()),
    ],
)
def test_errors_keep_their_class_when_compiled(error, words, call):
    with pytest.raises(error, match=words):
        torch.compile(call, backend="aot_eager")(torch.ones(3, 2), torch.tensor([0, 7]))


def test_off_the_cpu_a_compiled_call_has_our_gradient_and_an_exported_one_is_torchs():
    needs_torch("2.13", "a compiled call off the CPU has torch's gradients")
    given = tuple(x.to("meta") for x in arguments())
    call, graphs = CALLS["aggregate amax"], []

    def keep(graph, _):
        graphs.append(graph.code)
        return graph

    from torch._dynamo.backends.common import aot_autograd

    torch.compile(call, backend=aot_autograd(fw_compiler=keep), fullgraph=True)(*given)
    assert "stridewise.aggregate" in graphs[0]
    assert "stridewise" not in torch.export.export(Calls(call), given).graph_module.code


def test_a_dispatch_mode_sees_a_write():
    def gradient(index_add_):
        with torch.autograd.graph.allow_mutation_on_saved_tensors():
            x = torch.ones(2, requires_grad=True)
            y = x.clone()
            loss = (y**2).sum()
            index_add_(y.detach(), 0, torch.tensor([0]), torch.tensor([10.0]))
            return torch.autograd.grad(loss, x)[0].tolist()

    assert gradient(sw.index_add_) == gradient(torch.Tensor.index_add_) == [2, 2]


def in_a_new_process(program, *paths):
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, paths)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_saved_files_load_in_a_new_process(tmp_path):
    everything = Calls(
        lambda *given: [CALLS[name](*given) for name in ("at.add", "index_add", "aggregate amax")]
    )
    torch.export.save(torch.export.export(everything, arguments()), tmp_path / "model.pt2")
    groups = [sw.Groups([2, 0, -1], ignore_index=-1), sw.Groups(np.zeros(0, int))]
    torch.save((groups, arguments(), everything(*arguments())), tmp_path / "data.pt")
    in_a_new_process(
        "import sys, torch, stridewise\n"
        "groups, given, expected = torch.load(sys.argv[1] + '/data.pt')\n"
        "assert [each.counts.tolist() for each in groups] == [[1, 0, 1], []]\n"
        "model = torch.export.load(sys.argv[1] + '/model.pt2').module()\n"
        "torch.testing.assert_close(model(*given), expected)",
        tmp_path,
    )


def test_the_very_first_call_can_be_in_a_full_graph():
    in_a_new_process(
        "import stridewise as sw, torch\n"
        "f = torch.compile(lambda x, i: sw.gather(x, 0, i), backend='aot_eager', fullgraph=True)\n"
        "torch._dynamo.config.error_on_recompile = True\n"
        "for module in ('wave', 'netrc'):  # what the program imports later must not matter\n"
        "    assert f(torch.arange(3), torch.tensor([2])).tolist() == [2] and __import__(module)"
    )


def test_a_program_that_an_earlier_release_exported_gives_the_same_results():
    needs_torch("2.13", "torch cannot read a program from that release")
    stored = torch.load(Path(__file__).with_name("exported-1-results.pt"))
    program = torch.export.load(Path(__file__).with_name("exported-1.pt2")).module()
    torch.testing.assert_close(program(*stored["arguments"]), stored["results"], equal_nan=True)

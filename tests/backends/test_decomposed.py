"""The route for tensors off the CPU: called directly on the CPU, on `meta`, and on a GPU if any."""

import numpy as np
import pytest

import stridewise as sw
from tests.arrays import REDUCTIONS
from tests.machines import take_the_device_route

torch = pytest.importorskip("torch")

ROWS, CELLS = [2, 0, 2, 2], np.uint8([[0, 2], [0, 1]])
GROUPS = sw.Groups(ROWS, 5)
CALLS = [
    lambda x, s: sw.gather(x, 0, CELLS) + s[0, 0],
    lambda x, s: sw.index_select(x, -2, ROWS) * s,
    lambda x, s: sw.contiguous(x.t()) + s[0, 0],
    lambda x, s: sw.index_add(x, 0, ROWS, s, alpha=2),
    lambda x, s: sw.index_add_(x * 1, 0, torch.tensor(ROWS, dtype=torch.int16), s),
    lambda x, s: sw.index_copy(x, 0, [2, 0], s[:2]),
    lambda x, s: sw.index_fill(x, 0, ROWS, s[1, 1]),
    lambda x, s: sw.scatter(x, 0, CELLS[:1], s),
    lambda x, s: sw.scatter_(x * s[0], 0, CELLS, 7),
    lambda x, s: sw.scatter_add(x, 0, CELLS, s),
    lambda x, s: sw.group_softmax(s, GROUPS) + x[0],
    lambda x, s: sw.group_softmax(s.t(), ROWS, dim=1, size=3, log=True) + x[0, 0],
    lambda x, s: sw.aggregate(s.round(), GROUPS, "amax", return_arg=True)[1] + x[0] + s[0],
]
for r in REDUCTIONS:
    CALLS += [
        lambda x, s, r=r: sw.index_reduce(x, 0, ROWS, s, r, include_self=False),
        lambda x, s, r=r: sw.scatter_reduce(x, 0, CELLS, s, r),
        lambda x, s, r=r: sw.aggregate(x, GROUPS, r, take=[0, 1, 2, 1], weight=s, fill=x[0]),
        lambda x, s, r=r: sw.aggregate(x, [], r, take=[], size=2, fill=s[0]),
    ]


def outcome(call, device):
    generator = torch.Generator().manual_seed(0)
    x, s = (torch.randn(n, 2, generator=generator).to(device).requires_grad_() for n in (3, 4))
    result = call(x, s)
    assert result.device.type == device
    return result, *torch.autograd.grad(result.square().sum(), (x, s))


@pytest.mark.parametrize("call", CALLS)
def test_torchs_own_ops_agree_with_the_kernels(call, monkeypatch):
    expected = outcome(call, "cpu")
    take_the_device_route(monkeypatch)
    torch.testing.assert_close(outcome(call, "cpu"), expected)


def test_out_ties_and_masks(monkeypatch):
    take_the_device_route(monkeypatch)
    src, out = torch.tensor([3.0, 3.0, -np.inf], requires_grad=True), torch.zeros(2)
    assert torch.autograd.grad(sw.aggregate(src, [0, 0, 1], "max")[0], src)[0].tolist() == [1, 0, 0]
    assert sw.group_softmax(src, [0, 0, 1]).tolist() == [0.5, 0.5, 0]
    assert sw.gather(src.detach(), 0, [0, 1], out=out) is out
    assert out.tolist() == [3, 3]
    with pytest.raises(sw.ShapeError, match="never resized"):
        sw.gather(src.detach(), 0, [0], out=out)


@pytest.mark.parametrize("call", CALLS)
def test_a_tensor_off_the_cpu_is_routed(call):
    shapes = [[tensor.shape for tensor in outcome(call, device)] for device in ("meta", "cpu")]
    assert shapes[0] == shapes[1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("call", CALLS)
def test_cuda(call):
    torch.testing.assert_close(outcome(call, "cuda"), outcome(call, "cpu"), check_device=False)


@pytest.fixture(params=["cpu", "cuda"])
def on_a_device(request, monkeypatch):
    """Makes a call on a GPU, or on the CPU by the same route."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")

    def run(call, *tensors):
        with monkeypatch.context() as patch:
            if request.param == "cpu":
                take_the_device_route(patch)
            return call(*(x.to(request.param, copy=True) for x in tensors)).cpu()

    return run


def gradient_of_picks(table, terms, rows):
    table = table.clone().requires_grad_()
    return torch.autograd.grad(sw.index_select(table, 0, rows), table, terms)[0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("count", [1500, 4096])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, s, i: sw.index_add(x, 0, i, s, alpha=2),
        lambda x, s, i: sw.index_add_(x, 0, i, s),
        lambda x, s, i: sw.index_add_(x, 0, i, s, ignore_index=-1),
        lambda x, s, i: sw.scatter_add_(x, 0, i, s),
        lambda x, s, i: sw.index_reduce(x, 0, i, s, "mean"),
        lambda x, s, i: sw.index_reduce_(x + 1, 0, i[:40], s[:40] / 96 + 1, "prod"),
        lambda x, s, i: sw.at(x)[i].add(s),
        lambda x, s, i: sw.aggregate(s, i, "sum", size=2),
        lambda x, s, i: sw.aggregate(s, i, "mean", size=2, fill=0),
        lambda x, s, i: sw.aggregate(s, i, weight=s, size=2),
        lambda x, s, i: sw.group_softmax(s, i, size=2),
        gradient_of_picks,
    ],
)
def test_half_precision_is_rounded_once(call, count, dtype, on_a_device):
    given = torch.zeros(2, dtype=dtype), torch.full((count,), 3, dtype=dtype)
    rows = torch.zeros(count, dtype=torch.int64)
    assert on_a_device(call, *given, rows).equal(call(*given, rows))


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("op", [sw.index_reduce, sw.index_reduce_])
@pytest.mark.parametrize(
    ("dtype", "reduce"),
    [(torch.bool, reduce) for reduce in REDUCTIONS]
    + [(dtype, "mean") for dtype in (torch.uint8, torch.int8, torch.complex64)],
)
def test_dtypes_that_torch_cannot_reduce_as_they_are(dtype, reduce, op, include_self, on_a_device):
    def call(x, s, i):
        return op(x, 0, i, s, reduce, include_self=include_self)

    table = torch.tensor([0, 100, 0, 100, 100]).to(dtype)
    terms = torch.tensor([100, 100, 0, 0, -99] * 60).to(dtype) * (
        1 + 2j if dtype.is_complex else True
    )
    rows = torch.tensor([0, 1, 2, 3, 3] * 60)
    torch.testing.assert_close(on_a_device(call, table, terms, rows), call(table, terms, rows))


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("ignore_index", [None, 1])
@pytest.mark.parametrize("op", [sw.index_reduce, sw.index_reduce_, sw.scatter_reduce])
def test_a_mean_of_int64_never_overflows(op, ignore_index, include_self, on_a_device):
    def call(x, s, i):
        return op(x, 0, i, s, "mean", include_self=include_self, ignore_index=ignore_index)

    most, least = 2**63 - 1, -(2**63)
    table = [most, least, 7, -1, 5]
    groups = [[most] * 3, [least, least + 1], [most, least, most - 4, 10**18], [-2, -5], []]
    expected = []
    for slot, (own, terms) in enumerate(zip(table, groups, strict=True)):
        values = [own] * include_self + terms
        expected.append(sum(values) // len(values) if terms and slot != ignore_index else own)
    entries = [(term, slot) for slot, terms in enumerate(groups) for term in terms]
    assert on_a_device(call, torch.tensor(table), *torch.tensor(entries).T).tolist() == expected


def test_an_empty_list_of_quantiles(on_a_device):
    result = on_a_device(lambda x: sw.group_quantile(x, ROWS, []), torch.ones(4, 2))
    assert result.shape == (0, 3, 2)


class Watching(torch.utils._python_dispatch.TorchDispatchMode):
    """Notes each op that torch runs, with its result."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((str(function), function(*args, **(kwargs or {}))))
        return self.calls[-1][1]

    def count(self, word):
        return sum(word in name for name, _ in self.calls)


def test_the_checks_are_those_of_the_cpu():
    integers, ones = torch.tensor([10, 20], device="meta"), torch.ones(2, 2, device="meta")
    for option in ({"weight": [0.5, 0.5]}, {"fill": 0.5}):
        with pytest.raises(sw.DTypeError, match=r"holds 0\.5"):
            sw.aggregate(integers, [0, 0], **option)
    with pytest.raises(sw.ShapeError, match=r"need \(1, 2\)"):
        sw.index_reduce(ones, 0, [0], torch.full((3, 2), 2.0), "prod")


def test_an_excluded_input_takes_no_share_of_a_tie(monkeypatch):
    take_the_device_route(monkeypatch)
    source = torch.tensor([3.0], requires_grad=True)
    result = sw.index_reduce(torch.tensor([3.0, 0.0]), 0, [0], source, "amax", include_self=False)
    assert torch.autograd.grad(result.sum(), source)[0].tolist() == [1]


def test_a_maximum_is_one_reduction_and_its_winner_takes_none_of_int64():
    src, groups = torch.ones(4, 2, device="meta"), torch.tensor(ROWS, device="meta")
    with Watching() as plain:
        sw.aggregate(src, groups, "amax", size=3)
    made = [x for _, x in plain.calls if x._base is None and 0 not in x.stride() and x.ndim == 2]
    assert plain.count("scatter_reduce") == 1
    assert [x.shape for x in made] == [(3, 2)]
    with Watching() as with_arg:
        assert sw.aggregate(src, groups, "amax", size=3, return_arg=True)[1].dtype == torch.int64
    assert torch.int64 not in [x.dtype for name, x in with_arg.calls if "scatter_reduce" in name]


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_sized_call_copies_nothing_from_the_cpu_but_its_groups_once(reduce):
    """Any such copy would wait for the device. A meta tensor also raises if it is read."""
    src, groups = torch.ones(4, 2, device="meta", requires_grad=True), sw.Groups(ROWS)
    with Watching() as watching:
        for _ in range(3):
            sw.aggregate(src, groups, reduce, size=5, take=groups, fill=2).sum().backward()
    assert [x.tolist() for _, x in watching.calls if torch.is_tensor(x) and x.is_cpu] == [ROWS]


@pytest.mark.filterwarnings("ignore")
def test_torch_transforms_and_traces_the_route_by_itself(monkeypatch):
    take_the_device_route(monkeypatch)
    rows = torch.tensor(ROWS)

    def ours(x):
        picked = sw.index_select(x, 0, rows)
        largest = sw.aggregate(picked, rows, "amax", size=3, fill=0)
        return sw.index_add(x, 0, rows, picked) + largest**2

    def plain(x):
        return x.index_add(0, rows, x[rows]) + (x * torch.tensor([[1], [0], [1]])) ** 2

    def with_gradient(y):
        return y, *torch.autograd.grad(y.sum(), x)

    class Model(torch.nn.Module):
        def forward(self, x):
            return ours(x)

    x = torch.randn(3, 2, requires_grad=True)
    for transform in [
        lambda f: torch.vmap(f)(torch.stack([x, x * 2])),
        lambda f: torch.func.grad(lambda y: f(y).sum())(x),
        lambda f: torch.func.jvp(f, (x,), (x.cos(),))[1],
        *[lambda f: torch.jit.trace(f, x)(x)] * hasattr(torch.jit, "trace"),
        lambda f: (torch.export.export(Model(), (x,)).module() if f is ours else f)(x),
    ]:
        torch.testing.assert_close(with_gradient(transform(ours)), with_gradient(transform(plain)))
    jacobians = (
        torch.autograd.functional.jacobian(f, x, vectorize=True)
        for f in (lambda y: sw.index_select(y, 0, rows), lambda y: y[rows])
    )
    torch.testing.assert_close(*jacobians)


def test_an_export_off_the_cpu_keeps_its_sizes_free():
    class Model(torch.nn.Module):
        def forward(self, x, rows):
            return sw.aggregate(sw.index_select(x, 0, rows), rows, "amax", size=3)

    def operands(nodes, edges):
        return torch.ones(nodes, 2, device="meta"), torch.zeros(edges, dtype=int, device="meta")

    free = [{0: torch.export.Dim.DYNAMIC}] * 2
    program = torch.export.export(Model(), operands(5, 7), dynamic_shapes=free)
    assert program.module()(*operands(6, 9)).shape == (3, 2)

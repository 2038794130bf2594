"""The statistics under torch's autograd, tracers and autocast, and under Paddle."""

import numpy as np
import pytest

import stridewise as sw
from tests.api.aggregate.loops import NAMES
from tests.machines import take_the_device_route

torch = pytest.importorskip("torch")

SMOOTH = [name for name in NAMES if name not in ("count", "any", "all")]
GROUPS = torch.tensor([0, 3, 0, -1, 3, 3, 0, 1, 1, 3, 0, 1])
TAKE = torch.tensor([4, 1, 2, 0, 3, -1, 5, 0, 2, 7, 9, 11])


def leaves(dtype=torch.float64):
    random = torch.Generator().manual_seed(0)
    shapes = (12, 2), (12,), (4, 2)
    return [(torch.rand(x, dtype=dtype, generator=random) + 0.5).requires_grad_() for x in shapes]


def with_nans(src):
    missing = torch.zeros(src.shape, dtype=torch.bool)
    missing[2, 0] = missing[[0, 2, 7, 8, 11], 1] = True  # nothing is left of group 1 in one column
    return src.masked_fill(missing, torch.nan)


def statistic(name, full, skipna):
    def call(src, weight, fill):
        options = {"take": TAKE, "weight": weight} if full else {}
        options |= {"size": 4, "fill": fill, "ignore_index": -1, "correction": 0.5}
        return sw.aggregate(
            with_nans(src) if skipna else src, GROUPS, name, skipna=skipna, **options
        )

    return call


@pytest.mark.parametrize("device", [False, True], ids=["cpu", "device"])
@pytest.mark.parametrize("name", SMOOTH)
def test_gradcheck(name, device, monkeypatch):
    if device:
        take_the_device_route(monkeypatch)
    for full, skipna in [(False, False), (True, False), (False, True), (True, True)]:
        assert torch.autograd.gradcheck(statistic(name, full, skipna), leaves())
        assert torch.autograd.gradgradcheck(statistic(name, full, skipna), leaves(), fast_mode=True)


@pytest.mark.parametrize("name", ["sum", "mean", "average", "first", "prod"])
def test_gradcheck_of_complex_numbers(name):
    assert torch.autograd.gradcheck(statistic(name, True, True), leaves(torch.complex128))


def test_several_reducers_each_have_their_gradient():
    def call(src):
        count, *rest = sw.aggregate(
            src, sw.Groups(GROUPS.abs()), ("count", "mean", "var", "max"), fill=0
        )
        assert (count.dtype, count.requires_grad) == (torch.int64, False)
        return tuple(rest)

    assert torch.autograd.gradcheck(call, leaves()[:1])


@pytest.mark.parametrize("name", SMOOTH)
def test_a_gradient_has_its_operands_dtype(name):
    def gradients(src, weight, **options):
        result = sw.aggregate(src, GROUPS.abs(), name, weight=weight, **options)
        return torch.autograd.grad(result.sum(), (src, weight))

    src, weight, _ = leaves(torch.float32)
    narrow = gradients(src, weight, dtype=torch.float64)
    torch.testing.assert_close(
        narrow, [x.float() for x in gradients(src.double(), weight.double())]
    )


def test_a_narrow_dtype_does_not_round_the_terms_of_a_gradient():
    src = torch.tensor([1e8, 1e8 + 1, 1e8 + 2], dtype=torch.float64, requires_grad=True)
    sw.aggregate(src, [0, 0, 0], "var", dtype=torch.float32).backward()
    assert src.grad.tolist() == [-1, 0, 1]


def test_a_weight_past_int64():
    src = torch.ones(1, dtype=torch.float64, requires_grad=True)
    sw.aggregate(src, [0], weight=np.uint64([2**63]), dtype="f8").backward()
    assert src.grad.item() == 2**63


def test_one_column_with_missing_values():
    def call(src, weight):
        return sw.aggregate(
            with_nans(src)[:, 0], GROUPS.abs(), "average", weight=weight, skipna=True, fill=0
        )

    assert torch.autograd.gradcheck(call, leaves()[:2])


def test_where_there_is_no_derivative_the_gradient_is_zero():
    src = torch.tensor([2.0, 2.0, 5.0, -torch.inf, -torch.inf], requires_grad=True)
    sw.aggregate(src[:3], [0, 0, 1], "std", correction=0).sum().backward()
    sw.aggregate(src[3:], [0, 0], "logsumexp").sum().backward()
    assert src.grad.tolist() == [0] * 5


def test_the_gradient_of_a_small_spread_is_accurate():
    random = torch.Generator().manual_seed(0)
    src = (285 + 0.0285 * torch.randn(100_000, generator=random)).requires_grad_()
    (ours,) = torch.autograd.grad(sw.aggregate(src, torch.zeros(100_000, dtype=int), "std"), src)
    (exact,) = torch.autograd.grad(src.double().std(), src)
    torch.testing.assert_close(ours, exact, rtol=0, atol=1e-4 * exact.abs().max().item())


def test_compiled():
    def call(*operands):
        return sum(statistic(("var", "first", "max", "logsumexp"), True, True)(*operands))

    operands = leaves()
    results = [
        f(*operands) for f in (call, torch.compile(call, backend="aot_eager", fullgraph=True))
    ]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), operands) for x in results))


@pytest.mark.parametrize("name", ["std", "last", "count", "average", "any"])
def test_under_vmap(name):
    src, weight, fill = (x.detach() for x in leaves())
    fill = fill > 1 if name == "any" else fill
    batch, call = torch.stack([src, src**2, -src]), statistic(name, True, True)
    batched = torch.vmap(call, (0, None, None))(batch, weight, fill)
    torch.testing.assert_close(batched, torch.stack([call(x, weight, fill) for x in batch]))


def test_autocast_promotes_a_weight():
    src, weight, _ = leaves(torch.float32)
    with torch.autocast("cpu"):
        result = sw.aggregate(src.bfloat16(), GROUPS.abs(), "average", weight=weight, fill=0)
    expected = sw.aggregate(src.bfloat16().float(), GROUPS.abs(), "average", weight=weight, fill=0)
    torch.testing.assert_close(result, expected)


@pytest.mark.parametrize("name", SMOOTH)
def test_paddle_agrees_with_torch(name):
    paddle = pytest.importorskip("paddle")

    def call(src, weight, fill):
        options = {"take": TAKE.numpy(), "weight": weight, "fill": fill, "ignore_index": -1}
        return sw.aggregate(src, GROUPS.numpy(), name, skipna=True, correction=0, **options)

    src, weight, fill = leaves()
    operands = [with_nans(src).detach().requires_grad_(), weight, fill]
    same = [paddle.to_tensor(x.detach().numpy(), stop_gradient=False) for x in operands]
    expected, result = call(*operands), call(*same)
    (expected**2).sum().backward()
    (result**2).sum().backward()
    np.testing.assert_array_equal(result.numpy(), expected.detach())
    for ours, theirs in zip(same, operands, strict=True):
        np.testing.assert_allclose(ours.grad.numpy(), theirs.grad, atol=1e-12)


def test_a_logsumexp_of_nothing_but_minus_infinity_in_torch_scatter():
    from stridewise.compat.torch_scatter import scatter_logsumexp

    src, index = torch.tensor([-3.0, -torch.inf]), torch.tensor([1, 2])
    assert scatter_logsumexp(src, index).tolist() == [0, -3, -torch.inf]
    out = torch.full([2], -torch.inf)
    assert scatter_logsumexp(src[:1], index[:1], out=out).tolist() == [-torch.inf, -3]

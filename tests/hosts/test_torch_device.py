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


@pytest.mark.parametrize(
    "call", [call for call in CALLS if "prod" not in (call.__defaults__ or ())]
)
def test_a_tensor_off_the_cpu_is_routed(call):
    """Torch's own gradient of a product reads values, which a meta tensor does not have."""
    shapes = [[tensor.shape for tensor in outcome(call, device)] for device in ("meta", "cpu")]
    assert shapes[0] == shapes[1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("call", CALLS)
def test_cuda(call):
    torch.testing.assert_close(outcome(call, "cuda"), outcome(call, "cpu"), check_device=False)

"""Gradients with `ignore_index`: those of the call on the other entries, and 0 for the padding."""

import numpy as np
import pytest

import stridewise as sw
from tests.arrays import REDUCTIONS
from tests.machines import take_the_device_route

torch = pytest.importorskip("torch")


def calls():
    """Each takes a table, entries, weights, two 1-D indices and the options."""
    for r in REDUCTIONS:
        for own in (True, False):
            yield lambda x, v, w, i, j, r=r, own=own, **o: sw.index_reduce(
                x, 0, i, v, r, include_self=own, **o
            )
        yield lambda x, v, w, i, j, r=r, **o: sw.index_reduce(x.detach(), 0, i, v, r, **o)
        yield lambda x, v, w, i, j, r=r, **o: sw.scatter_reduce_(
            x * 1, 0, i[:, None].expand_as(v), v, r, **o
        )
        yield lambda x, v, w, i, j, r=r, **o: sw.aggregate(v, i, r, size=len(x), fill=x, **o)
        yield lambda x, v, w, i, j, r=r, **o: sw.aggregate(
            x, i, r, size=9, take=j, weight=w, fill=0, **o
        )
        yield lambda x, v, w, i, j, r=r, **o: sw.aggregate(
            x, j, r, size=9, take=i, weight=v, fill=x[0], **o
        )
        yield lambda x, v, w, i, j, r=r, **o: sw.aggregate(
            x, sw.Groups(i, 9, **o), r, take=sw.Groups(j, **o), weight=w, fill=0
        )
    yield lambda x, v, w, i, j, **o: sw.index_copy(x, 0, i, v, **o)
    yield lambda x, v, w, i, j, **o: sw.index_fill(x, 0, i, x[0, 0], **o)
    yield lambda x, v, w, i, j, **o: sw.index_select(x, 0, i, **o).square().sum(0)
    yield lambda x, v, w, i, j, **o: sw.gather(x, 0, i[:, None], **o).square().sum(0)
    yield lambda x, v, w, i, j, **o: sw.at(x)[i, j % 2 + 0].get(**o).square().sum(0)
    yield lambda x, v, w, i, j, **o: sw.group_softmax(v, i, **o).square().sum(0)
    yield lambda x, v, w, i, j, **o: sw.group_softmax(v, i, log=True, **o).exp().square().sum(0)
    for m in ("set", "add", "multiply", "max"):
        yield lambda x, v, w, i, j, m=m, **o: getattr(sw.at(x)[i, j % 2], m)(w, **o)
        yield lambda x, v, w, i, j, m=m, **o: getattr(sw.at(x)[i], m)(v, **o)


def two_orders(call, leaves, *indices, **options):
    leaves = [x.clone().requires_grad_() for x in leaves]
    found = [(call(*leaves, *indices, **options),)]
    for _ in range(2):
        loss = sum(x.square().sum() for x in found[-1]) + leaves[0].sum() * 0
        found.append(torch.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True))
    return found


@pytest.mark.parametrize("route", ["cpu", "device"])
@pytest.mark.parametrize(("ignored", "count"), [(-1, 12), (4, 12), (-100, 4)])
@pytest.mark.parametrize("call", list(calls()))
def test_padding_of_nan_takes_no_part(call, ignored, count, route, monkeypatch):
    if route == "device":
        take_the_device_route(monkeypatch)
    rng = np.random.default_rng(count)
    x, v, w = (torch.tensor(rng.integers(0, 3, s) * 1.0) for s in [(6, 2), (count, 2), count])
    i, j = torch.tensor(rng.integers(4, size=(2, count)))
    used = torch.arange(count) % 3 != 0
    (expected,), *orders = two_orders(call, [x, v[used], w[used]], i[used], j[used])

    v[~used], w[~used], i[~used] = np.nan, np.nan, ignored
    (result,), *ours = two_orders(call, [x, v, w], i, j, ignore_index=ignored)
    torch.testing.assert_close(result, expected)
    for (to_x, to_v, to_w), theirs in zip(ours, orders, strict=True):
        torch.testing.assert_close((to_x, to_v[used], to_w[used]), theirs)
        assert to_v[~used].count_nonzero() == to_w[~used].count_nonzero() == 0


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_gradcheck(reduce):
    x, w = (torch.rand(n, dtype=torch.float64, requires_grad=True) for n in [(3, 2), 5])
    groups, take = torch.tensor([[0, -1, 0, 1, 1], [2, 0, 1, -1, 0]])

    def call(x, w):
        return sw.aggregate(x, groups, reduce, take=take, weight=w, ignore_index=-1)

    assert torch.autograd.gradcheck(call, (x, w))
    assert torch.autograd.gradgradcheck(call, (x, w))


@pytest.mark.parametrize("route", ["cpu", "device"])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_nothing_but_padding_into_nothing(reduce, route, monkeypatch):
    if route == "device":
        take_the_device_route(monkeypatch)
    x, w = (torch.ones(n, requires_grad=True) for n in (0, 2))
    padding, options = torch.tensor([-1, -1]), {"ignore_index": -1}
    results = [
        sw.aggregate(x, [0, 0], reduce, take=padding, weight=w, fill=0, **options),
        sw.aggregate(w, padding, reduce, **options),
        sw.index_reduce(x, 0, padding, w, reduce, **options),
        sw.index_select(x, 0, padding, **options),
        sw.group_softmax(w, padding, **options),
        sw.at(x)[padding].get(**options),
        sw.at(x)[padding].max(w, **options),
    ]
    assert [r.tolist() for r in results] == [[0], [], [], [0, 0], [0, 0], [0, 0], []]
    torch.cat(results).sum().backward()
    assert w.grad.tolist() == [0, 0]


def test_a_row_of_nan_that_no_entry_takes_has_a_zero_gradient():
    x = torch.tensor([2.0, np.nan], requires_grad=True)
    sw.aggregate(x, [0, 0], "prod", take=[0, 0]).backward()
    assert x.grad.tolist() == [4, 0]


def test_paddle():
    paddle = pytest.importorskip("paddle")
    x = paddle.to_tensor([2.0, np.nan, 3.0], stop_gradient=False)
    product = sw.aggregate(x, [0, -1, 0], "prod", ignore_index=-1)
    (product + sw.gather(x, 0, [-100, 2], ignore_index=-100, fill=1).sum()).backward()
    assert x.grad.tolist() == [3, 0, 3]


def test_off_the_cpu_a_padded_result_can_be_changed_in_place(monkeypatch):
    take_the_device_route(monkeypatch)
    x = torch.ones(3, requires_grad=True)
    sw.index_select(x, 0, [2, -1, 2], ignore_index=-1).mul_(2).sum().backward()
    sw.index_add(x, 0, [2, -1, 2], x, ignore_index=-1).mul_(2).sum().backward()
    assert x.grad.tolist() == [4, 2, 8]

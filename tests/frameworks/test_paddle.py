"""Borrowing Paddle's memory, and its gradients against torch's."""

import numpy as np
import pytest

import stridewise as sw
from tests.arrays import REDUCTIONS

paddle = pytest.importorskip("paddle")
torch = pytest.importorskip("torch")

ROWS, CELLS = [2, 0, 2, 2], np.array([[0, 2], [0, 1]])


def leaf(values):
    return paddle.to_tensor(values, stop_gradient=False)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int8", "complex64", "bool"])
def test_results_are_paddle_tensors_of_the_same_dtype(dtype):
    x = paddle.to_tensor([[1.0, 0.0], [0.0, 0.0]]).astype(dtype)
    result = sw.index_select(x, 1, paddle.to_tensor([1, 0]))
    assert isinstance(result, paddle.Tensor)
    assert (result.dtype, result.astype("float32").tolist()) == (x.dtype, [[0, 1], [0, 0]])
    assert sw.index_select(x, 0, []).shape == [0, 2]
    assert sw.gather(x[0, 0], 0, 0).shape == []


def test_writes_land_in_the_users_memory():
    x = paddle.zeros([3, 4])
    view = x.transpose([1, 0])[1::2]
    assert sw.index_add_(view, 1, [2, 0, 2], torch.ones(2, 3)) is view
    assert x.tolist() == [[0, 1, 0, 1], [0, 0, 0, 0], [0, 2, 0, 2]]
    assert sw.shares_memory(x, view)
    assert sw.contiguous(x) is x
    assert sw.contiguous(view).is_contiguous()
    assert sw.gather(np.float32([5]), 0, [0] * 4, out=x[1]).tolist() == x[1].tolist() == [5] * 4


CALLS = [
    lambda x, s: sw.gather(x, 0, CELLS) + s[0],
    lambda x, s: sw.index_select(x, 0, ROWS) * s,
    lambda x, s: sw.contiguous(x.T) * s[0, 0],
    lambda x, s: sw.index_add(x, 0, ROWS, s, alpha=2),
    lambda x, s: sw.index_add_(x * 1, 0, ROWS, s),
    lambda x, s: sw.index_add_(x.detach() * 1, 0, ROWS, s) + x,
    lambda x, s: sw.index_add(x, 0, [1, 1, 0], x) + s[0],
    lambda x, s: sw.index_add_(x.sum(), 0, 0, s.sum()),
    lambda x, s: sw.index_copy(x, 0, ROWS, s),
    lambda x, s: sw.index_fill(x, 0, ROWS, s.sum()),
    lambda x, s: sw.index_fill_(x * s[0], 0, [1], 7),
    lambda x, s: sw.scatter(x, 0, CELLS, s),
    lambda x, s: sw.scatter_(x * s[0], 0, CELLS, 7),
    lambda x, s: sw.group_softmax(s, ROWS) * x[0],
    lambda x, s: sw.group_softmax(s, sw.Groups(ROWS), log=True) * x[0],
]
for r in REDUCTIONS:
    CALLS += [
        lambda x, s, r=r: sw.index_reduce(x, 0, ROWS, s, r, include_self=False),
        lambda x, s, r=r: sw.scatter_reduce_(x * 1, 0, CELLS, s, r),
        lambda x, s, r=r: sw.aggregate(x, ROWS, r, take=[0, 1, 2, 1], weight=s, fill=x[0]),
        lambda x, s, r=r: sw.aggregate(x, ROWS, r, take=sw.Groups([0, 1, 2, 1]), weight=s[:, 0]),
    ]


@pytest.mark.parametrize("call", CALLS)
def test_gradients_match_torchs(call):
    values = [np.random.default_rng(n).normal(size=(n, 2)) for n in (3, 4)]
    outcomes = []
    for make in (leaf, lambda array: torch.tensor(array, requires_grad=True)):
        x, s = map(make, values)
        result = call(x, s)
        (result * result).sum().backward()
        outcomes.append([result.tolist(), x.grad.tolist(), s.grad.tolist()])
    for ours, theirs in zip(*outcomes, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("call", CALLS)
def test_paddle_grad_takes_any_one_of_the_operands(call):
    operands = [leaf(np.random.default_rng(n).normal(size=(n, 2))) for n in (3, 4)]
    loss = (call(*operands) ** 2).sum()
    alone = [paddle.grad(loss, operand, retain_graph=True)[0] for operand in operands]
    assert [operand.grad for operand in operands] == [None, None]
    loss.backward()
    for gradient, operand in zip(alone, operands, strict=True):
        np.testing.assert_allclose(gradient.numpy(), operand.grad.numpy(), atol=1e-12)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_bfloat16_gradients(reduce):
    x = leaf([1.0, 2.0, 4.0])
    sw.aggregate(x.astype("bfloat16"), [0, 0, 1], reduce).astype("float32").sum().backward()
    expected = {"sum": [1, 1], "prod": [2, 1], "mean": [0.5, 0.5], "amax": [0, 1], "amin": [1, 0]}
    assert x.grad.tolist() == [*expected[reduce], 1]


def test_changing_a_saved_tensor_makes_backward_raise():
    y = leaf([1.0, 2.0]) * 1
    loss = (y * y).sum()
    with paddle.no_grad():
        sw.index_add_(y, 0, [0], [1])
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    index = paddle.to_tensor([0])
    picked = sw.gather(leaf([1.0, 2.0]), 0, index)
    index.add_(paddle.to_tensor([1]))
    with pytest.raises(Exception, match="changed in place"):
        picked.backward()


def test_what_is_not_supported_raises():
    x = leaf([1.0, 2.0])
    with pytest.raises(sw.StorageError, match="leaf"):
        sw.index_add_(x, 0, [0], [1])
    assert x.tolist() == [1, 2]
    with pytest.raises(Exception, match="create_graph"):
        paddle.grad((sw.gather(x, 0, [0]) ** 2).sum(), x, create_graph=True)
    with pytest.raises(sw.StridewiseError, match="would drop"):
        sw.index_add(torch.zeros(2), 0, [0, 1], x)
    with pytest.raises(sw.StridewiseError, match="sparse"):
        sw.gather(paddle.eye(2).to_sparse_coo(2), 0, [[0]])
    with pytest.raises(sw.DTypeError, match="stack it first"):
        sw.index_add(paddle.zeros([1, 2]), 0, [0], [x])
    freed = paddle.ones([3])
    freed._clear_dataptr()
    with pytest.raises(sw.StridewiseError, match="no memory"):
        sw.gather(freed, 0, [0])


def test_an_in_place_change_to_a_view_is_refused_where_it_needs_a_gradient():
    x, source = leaf([1.0, 2.0, 3.0]), leaf([5.0])
    y = x * 1
    with pytest.raises(sw.StridewiseError, match="view"):
        sw.index_copy_(y[1:], 0, [0], source)
    assert y.tolist() == [1, 2, 3]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_second_backward_pass_raises_where_paddle_would_crash(in_place):
    x = leaf([1.0, 2.0, 3.0])
    add = sw.index_add_ if in_place else sw.index_add
    loss = add(x * 1, 0, [0, 0, 1], x).sum()
    loss.backward(retain_graph=True)
    with pytest.raises(Exception, match="twice"):
        loss.backward()
    assert x.grad.tolist() == [2, 2, 2]


def test_two_trainable_operands_under_a_default_dtype_of_half():
    x, source = leaf(np.ones(2, "f4")), leaf(np.ones(2, "f4"))
    paddle.set_default_dtype("float16")
    try:
        sw.index_add(x, 0, [0, 0], source, alpha=3).sum().backward()
    finally:
        paddle.set_default_dtype("float32")
    assert source.grad.tolist() == [3, 3]

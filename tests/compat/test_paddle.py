import sys

import numpy as np
import pytest

import stridewise as sw
from stridewise.compat import paddle as compat


def test_the_reference_example():
    x = compat.ones([5, 3])
    value = compat.to_tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]], dtype=compat.float32)
    index = compat.to_tensor([0, 4, 2])
    expected = [[2, 3, 4], [1, 1, 1], [8, 9, 10], [1, 1, 1], [5, 6, 7]]
    assert compat.index_add(x, index, 0, value).tolist() == expected
    assert sw.equal(x, compat.ones([5, 3]))
    for i in range(len(index)):
        x[index[i]] += value[i]
    assert x.tolist() == expected


def floats(*shape):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)


CASES = [
    ("index_add", floats(4, 3), np.array([0, -1, 3]), 0, floats(3, 3)),
    ("index_add", floats(4, 3), np.array([-3, 1], np.int32), -1, floats(4, 2)),
    ("index_select", floats(4, 3), np.array([3, -1, 0])),
    ("index_select", floats(4, 3), np.array([[2], [-3]]), 1),
    ("take_along_axis", floats(2, 3), np.array([[-1]]), 1),
    ("take_along_axis", floats(2, 3), np.array([[-1]]), -2),
    ("take_along_axis", floats(2, 3), np.array([[0, 1, 2, 2, 1]]), 1),
    ("take_along_axis", floats(1, 3), np.array([[0, 1], [2, -1]]), 1),
    ("take_along_axis", floats(2, 3), np.array([[0, 1]]), 0, False),
]


def converted(args, convert):
    return [convert(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_values_and_gradients_match_paddle(case):
    paddle = pytest.importorskip("paddle")
    name, *args = case

    def run(module, args):
        tensors = converted(args, lambda a: paddle.to_tensor(a, stop_gradient=a.dtype.kind != "f"))
        result = getattr(module, name)(*tensors)
        (result * paddle.to_tensor(floats(*result.shape))).sum().backward()
        leaves = [t for t in tensors if paddle.is_tensor(t) and not t.stop_gradient]
        return [result.tolist(), *(leaf.grad.tolist() for leaf in leaves)]

    # Paddle 3.3's index_select writes out of bounds in backward if an index is negative. So its
    # gradients are taken with the same positions counted from the front.
    x, index, axis = (*args, 0)[:3]
    assert run(compat, args) == run(paddle, [x, index % x.shape[axis], *args[2:]])
    tensors = converted(args, paddle.to_tensor)
    assert getattr(compat, name)(*tensors).tolist() == getattr(paddle, name)(*tensors).tolist()


@pytest.mark.parametrize("kind", ["stridewise", "torch", "dask.array"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_every_kind_of_array_gives_the_same(case, kind):
    module = pytest.importorskip(kind)
    name, *args = case
    arrays = converted(args, getattr(module, "from_numpy", None) or module.from_array)
    result = getattr(compat, name)(*arrays)
    assert type(result) is type(arrays[0])
    np.testing.assert_array_equal(result, getattr(compat, name)(*args), strict=False)


def test_a_narrow_index_wraps_and_bad_input_changes_nothing():
    x = np.zeros(300)
    assert compat.index_add_(x, np.array([-1], np.int8), 0, [5]) is x
    with pytest.raises(sw.IndexRangeError, match="-301"):
        compat.index_add_(x, [0, -301], 0, [1, 1])
    assert x.tolist() == [0] * 299 + [5]
    with pytest.raises(sw.ShapeError, match="broadcast"):
        compat.take_along_axis(floats(2, 3), [[0, 1]], 0)


def test_to_tensor_picks_paddles_dtypes():
    paddle = pytest.importorskip("paddle")
    in_lists = [[np.zeros(2, dtype)] for dtype in ("f2", "f8", "i1", "i4", "c16")]
    for data in (1.5, [1], [True], [1j], [], np.zeros(2), *in_lists):
        assert compat.to_tensor(data).dtype == paddle.to_tensor(data).numpy().dtype


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int32", "complex128"])
@pytest.mark.parametrize("others", [[], [2], [0.1]])
def test_a_list_of_tensors_keeps_its_precision(dtype, others):
    paddle = pytest.importorskip("paddle")
    value = np.array(1 + 2**-40).astype(dtype)
    expected = paddle.to_tensor([paddle.to_tensor(value)] * 2 + others).numpy()
    for module in (compat, paddle):
        result = compat.to_tensor([module.to_tensor(value)] * 2 + others)
        np.testing.assert_array_equal(result.numpy(), expected, strict=True)


def test_paddles_keywords():
    def program(module):
        x, index = module.ones([3, 2], name="x"), module.to_tensor([0, 2], place="cpu")
        value, out = module.to_tensor(floats(2, 2), stop_gradient=True), module.zeros([2, 2])
        yield module.index_add(x, index, 0, value, alpha=2.5, name="sum").tolist()
        yield module.index_add(x, index, 0, value, out=module.zeros([3, 2], name="y")).tolist()
        module.index_add_(x, index, 0, value, alpha=-3, name="update")
        yield x.tolist()
        module.index_select(x, index, name="rows", out=out)
        yield out.tolist()
        module.take_along_axis(x, module.to_tensor([[1], [2]]), 0, out=out)
        yield out.tolist()

    assert list(program(compat)) == list(program(pytest.importorskip("paddle")))
    with pytest.raises(sw.StridewiseError, match="to_tensor: place must be the CPU, not gpu:0"):
        compat.to_tensor([1], place="gpu:0")


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_a_tensor_that_does_not_stop_the_gradient_gets_one(dtype):
    paddle = pytest.importorskip("paddle")
    x = compat.to_tensor([1, 2, 3], dtype, place=paddle.CPUPlace(), stop_gradient=False)
    compat.index_select(x, [2, -1, 0]).astype("float32").sum().backward()
    assert x.dtype == getattr(paddle, dtype)
    assert [t.astype("float32").tolist() for t in (x, x.grad)] == [[1, 2, 3], [1, 0, 2]]


def test_a_gradient_needs_paddle(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(sw.StridewiseError, match="stop_gradient=False needs Paddle"):
        compat.to_tensor([1.0], stop_gradient=False)


@pytest.mark.parametrize("bad", [-4, 3])
def test_a_bad_index_is_reported_by_paddles_rules(bad):
    for function, rest in [
        (compat.index_add, [[1]]),
        (compat.index_add_, [[1]]),
        (compat.index_select, []),
        (compat.take_along_axis, []),
    ]:
        with pytest.raises(sw.IndexRangeError) as caught:
            function(np.ones(3), [bad], 0, *rest)
        assert str(caught.value) == (
            f"{function.__name__}: index[0] = {bad} is out of range for dim 0 of size 3 "
            "(valid: -3 to 2)"
        )


def test_nothing_is_public_by_accident():
    assert {name for name in dir(compat) if not name.startswith("_")} == set(compat.__all__)

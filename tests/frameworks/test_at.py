"""`sw.at` on the frameworks' arrays, on a device and on Dask, with its gradients."""

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from tests.arrays import pick, rngs
from tests.keys import (
    UFUNCS,
    by_numpy,
    random_key,
    random_positions,
    random_slice,
    random_table_shape,
    random_values_shape,
)
from tests.machines import take_the_device_route

torch = pytest.importorskip("torch")

each_method = pytest.mark.parametrize("method", ["get", "set", *UFUNCS])


def call(method, x, key, values, in_place=False):
    if method == "get":
        return sw.at(x)[key].get()
    return getattr(sw.at(x)[key], method + "_" * in_place)(values)


def expected(method, x, key, values):
    return np.asarray(x[key]) if method == "get" else by_numpy(method, x, key, values)


def random_call(rng, draw):
    x = draw(random_table_shape(rng))
    key = random_key(rng, x.shape)
    return x, key, draw(random_values_shape(rng, np.shape(x[key])))


def small_whole_numbers(rng):
    """So there are ties and zeros, and sums are exact in any order."""
    return lambda shape: np.asarray(rng.integers(-1, 3, shape), float)


def with_tensors(key, make):
    items = key if isinstance(key, tuple) else (key,)
    signed = (x.astype(int) if getattr(x, "dtype", 0) == np.uint64 else x for x in items)
    return tuple(make(x.copy()) if isinstance(x, np.ndarray) else x for x in signed)


def outcome(method, x, key, values, make, in_place=False):
    """The result and the gradients."""
    x, values = make(x), make(values)
    result = call(method, x * 1, key, values, in_place)
    ((result * result).sum() + x.sum() + values.sum()).backward()
    return [np.array(each.tolist()).reshape(each.shape) for each in (result, x.grad, values.grad)]


def leaf(array):
    return torch.tensor(array).clone(memory_format=torch.contiguous_format).requires_grad_()


@each_method
@settings(max_examples=60)
@given(rngs)
def test_torch_on_the_cpu_and_on_a_device(method, rng):
    x, key, values = random_call(rng, small_whole_numbers(rng))
    own_key = with_tensors(key, torch.tensor)
    on_cpu = outcome(method, x, own_key, values, leaf)
    np.testing.assert_array_equal(on_cpu[0], expected(method, x, key, values), strict=True)
    others = [outcome(method, x, key, values, leaf, in_place=True)]
    with pytest.MonkeyPatch.context() as patch:
        take_the_device_route(patch)
        others += [outcome(method, x, k, values, leaf, k is key) for k in (key, own_key)]
    for other in others:
        torch.testing.assert_close(other, on_cpu)
    on_meta = call(method, torch.tensor(x, device="meta"), key, torch.tensor(values))
    assert (on_meta.is_meta, on_meta.shape) == (True, on_cpu[0].shape)


@each_method
@settings(max_examples=20)
@given(rngs)
def test_paddle(method, rng):
    paddle = pytest.importorskip("paddle")
    x, key, values = random_call(rng, small_whole_numbers(rng))
    if 0 in (x.size, values.size, np.size(x[key])):  # Paddle's own sum has no gradient for those
        return
    in_place = rng.random() < 0.5
    key_of_its_own = with_tensors(key, paddle.to_tensor)
    ours = outcome(
        method,
        x,
        key_of_its_own,
        values,
        lambda a: paddle.to_tensor(a, stop_gradient=False),
        in_place,
    )
    torch.testing.assert_close(ours, outcome(method, x, key, values, leaf))


@each_method
@settings(max_examples=25)
@given(rngs)
def test_gradcheck(method, rng):
    x, key, values = random_call(rng, lambda shape: np.asarray(rng.uniform(0.7, 1.3, shape)))
    if method not in ("min", "max") and rng.random() < 0.3:  # real values are then cast
        x, values = x * (0.8 + 0.6j), pick(rng, [values, values * 1j])
    operands = leaf(x), leaf(values)

    def function(x, values):
        return call(method, x, key, values).sum() * (1 + values.sum()), call(method, x, key, values)

    torch.manual_seed(0)
    assert torch.autograd.gradcheck(function, operands, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, operands, fast_mode=True)


def test_ties_share_the_gradient_and_only_the_last_set_gets_it():
    x, values = leaf([3.0, 0.0]), leaf([3.0, 3.0])
    for method, wanted in {"max": [[1 / 3, 1], [1 / 3] * 2], "set": [[0, 1], [0, 1]]}.items():
        found = torch.autograd.grad(call(method, x, [0, -2], values).sum(), (x, values))
        np.testing.assert_allclose(torch.stack(found), wanted, rtol=1e-6)


def test_a_compiled_model_gives_the_same_results():
    def model(x):
        return sw.at(x.sin())[[0, -1], 1:].add(sw.at(x)[0, 1:].get()).cos()

    torch.compiler.reset()
    x = torch.randn(3, 3)
    torch.testing.assert_close(torch.compile(model, backend="aot_eager")(x), model(x))


@each_method
@settings(max_examples=25)
@given(rngs)
def test_dask(method, rng):
    da = pytest.importorskip("dask.array")
    x = small_whole_numbers(rng)(tuple(rng.integers(1, 7, rng.integers(1, 4))))
    key, dim = [random_slice(rng, size) for size in x.shape], int(rng.integers(x.ndim))
    key[dim] = np.atleast_1d(random_positions(rng, x.shape[dim], (2, 5)))
    values = small_whole_numbers(rng)(random_values_shape(rng, x[tuple(key)].shape))
    wanted = expected(method, x, tuple(key), values)
    lazy = pick(rng, [{0}, {1}, {0, 1}, {0, 1, 2}])
    x, key[dim], values = (
        da.from_array(array, 2) if number in lazy else array
        for number, array in enumerate([x, key[dim], values])
    )
    result = call(method, x, tuple(key), values)
    np.testing.assert_array_equal(result.compute(scheduler="sync"), wanted, strict=True)


def test_what_dask_refuses():
    da = pytest.importorskip("dask.array")
    x = da.ones((4, 4), chunks=2)
    for key in [([0], [1]), (0, [1]), (None, [1]), slice(2)]:
        with pytest.raises(sw.StridewiseError, match="one index array and slices"):
            sw.at(x)[key].get()
    with pytest.raises(sw.StridewiseError, match="mask cannot be a Dask array"):
        sw.at(x)[x[0] > 0].get()
    with pytest.raises(sw.StridewiseError, match="in-place op has no lazy form"):
        sw.at(x)[[0]].add_(1)
    with pytest.raises(sw.IndexRangeError, match=r"index\[1\] = -5 .*valid: -4 to 3"):
        sw.at(x)[[0, -5]].add(1).compute(scheduler="sync")

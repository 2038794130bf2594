import numpy as np
import pytest

import stridewise as sw
from tests.tensor.peers import assert_same, torch

DATA = [1, 2.5, True, 1j, [], [[]], [True, 2], [[1, 2.5]], (1, 2), range(3), np.float64(2)]
DATA += [np.ones((2, 3), np.int8), [np.ones(2), [1, 2]], [np.float16(1), 2], [2**62, 1]]


@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
@pytest.mark.parametrize("data", DATA, ids=repr)
def test_tensor_infers_what_torch_does(data):
    assert_same(sw.tensor(data), torch.tensor(data))


def test_legacy_constructors_and_lists_of_tensors():
    for name in ("Tensor", "FloatTensor", "LongTensor"):
        for args in [(), (2,), (2, 3), ([2, 3],), ((2, 3),)]:
            got, expected = getattr(sw, name)(*args), getattr(torch, name)(*args)
            assert_same(got, expected, values=args[:1] != (2,))
    assert_same(sw.tensor(list(sw.arange(3.0))), torch.arange(3.0))


@pytest.mark.parametrize("dtype", [sw.half, sw.bfloat16, sw.float, sw.double, sw.cfloat])
def test_random_floats_have_their_distribution(dtype):
    sw.manual_seed(0)
    uniform = np.array(sw.rand(20_000, dtype=dtype).tolist()).real
    normal = np.array(sw.randn(20_000, dtype=dtype).tolist())
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.01
    assert abs(normal.mean()) < 0.03 and abs(normal.var() - 1) < 0.03
    assert sw.rand((), dtype=dtype).dtype == sw.randn(0, 2, dtype=dtype).dtype == dtype


def test_random_integers_cover_their_range():
    sw.manual_seed(-1)
    assert set(sw.randint(-2, 2, (200,)).tolist()) == {-2, -1, 0, 1}
    assert set(sw.randint(high=2, size=(200,)).tolist()) == {0, 1}
    shuffled = sw.randperm(50).tolist()
    assert shuffled != sorted(shuffled) == list(range(50))

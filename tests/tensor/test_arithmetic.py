import operator as op

import numpy as np
import pytest

import stridewise as sw
from tests.tensor.peers import DTYPES, assert_same, name_of, ours, torch

BINARY = [op.add, op.sub, op.mul, op.truediv, op.floordiv, op.mod, op.pow, op.and_, op.xor, op.or_]
BINARY += [op.lshift, op.eq, op.ne, op.lt, op.ge, op.iadd, op.imul, op.itruediv]
pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf", "ignore:Casting complex")


def make(values, name):
    return torch.tensor(values).to(getattr(torch, name))


def assert_close(got, expected):
    assert (got.dtype.name, got.shape) == (name_of(expected.dtype), tuple(expected.shape))
    tolerance = {"float16": 2e-3, "bfloat16": 2e-2}.get(got.dtype.name, 1e-5)
    np.testing.assert_allclose(got.tolist(), expected.tolist(), tolerance, 1e-6)


@pytest.mark.parametrize("function", BINARY)
def test_dtypes_and_values_match_torch(function):
    others = [make(values, name) for name in DTYPES for values in ([3, 1, 2], 2)]
    compared = 0
    for name in DTYPES:
        for other in [*others, True, 2, 2.5, 1 + 2j]:
            for order in (1, -1) if not torch.is_tensor(other) else (1,):
                theirs = (make([[1, 2, 3], [5, 1, 4]], name), other)[::order]
                mine = ours(theirs)
                try:
                    expected = function(*theirs)
                except (RuntimeError, TypeError):
                    continue
                if expected.dtype == torch.bool and function is op.pow:
                    continue  # Torch has this for a scalar exponent alone.
                if name == "bfloat16" and expected.dtype.is_complex and order == -1:
                    # Torch's `1j / x` first rounds 1 / x to bfloat16, so ask it in float32.
                    expected = function(other, theirs[1].float())
                if expected.dtype != torch.complex32:
                    assert_close(function(*mine), expected)
                    compared += 1
    assert compared > 50


@pytest.mark.parametrize("name", DTYPES)
def test_conversions_and_unary_operators_match_torch(name):
    theirs = make([[0, 1.5, 100.25], [3, 2, 1]], name).t()
    for target in DTYPES:
        assert_same(ours(theirs).to(getattr(sw, target)), theirs.to(getattr(torch, target)))
    if name != "bool":
        assert_close(-ours(theirs), -theirs)
        assert_close(abs(ours(theirs)), abs(theirs))
        assert_close(ours(theirs[:2]) @ ours(theirs[:2]), theirs[:2] @ theirs[:2])


@pytest.mark.parametrize(
    ("function", "other", "error"),
    [
        (op.iadd, 0.5, sw.DTypeError),
        (op.itruediv, 2, sw.DTypeError),
        (op.iadd, [[1], [2]], sw.ShapeError),
        (op.add, [1, 2], sw.ShapeError),
        (op.matmul, [1, 2], sw.ShapeError),
        (op.ifloordiv, [1, 0, 1], ZeroDivisionError),
        (op.ipow, -1, ValueError),
        (op.and_, 0.5, sw.DTypeError),
        (op.lt, 1j, sw.DTypeError),
        (op.add, "1", TypeError),
    ],
)
def test_a_failed_operator_changes_nothing(function, other, error):
    x = sw.arange(3)
    with pytest.raises(error):
        function(x, other)
    assert x.tolist() == [0, 1, 2]


def test_numpy_operands():
    x = sw.ones(2)
    assert (np.float64(2) * x).dtype == sw.float32
    assert type(np.float64(2) * x) is type(x + np.ones(2)) is sw.Tensor
    assert type(np.ones(2) + x) is np.ndarray
    assert 1 in x and 2 not in x and len({x, x}) == 1
    assert (sw.tensor([44], dtype=sw.uint8) == 300).tolist() == [False]

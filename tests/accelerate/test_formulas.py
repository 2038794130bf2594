"""Each pointwise op of the evaluator, against torch's own, on awkward values and widths."""

import math
from itertools import product

import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

from stridewise._accelerate.formulas import FORMULAS  # noqa: E402
from stridewise._accelerate.ops import overload  # noqa: E402

pytestmark = pytest.mark.usefixtures("any_size")

DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.float16]
NAMES = sorted({name.replace("*", kind) for name in FORMULAS for kind in ("Tensor", "Scalar")})
OTHER_OPTIONS = [
    *[("pow.Tensor_Scalar", [x], {}) for x in (0, 1, 2, 3, 4, -0.5, -1, -2, 1.7)],
    *[(name, [], {"approximate": "tanh"}) for name in ("gelu", "gelu_backward")],
    *[(name, [], {"alpha": -2}) for name in ("add.Tensor", "sub.Tensor", "rsub.Tensor")],
    *[(name, [2, 3], {}) for name in ("softplus", "softplus_backward")],
    ("softplus_backward", [1, 20], {}),
    ("clamp", [None, 0.25], {}),
    ("elu", [1.5, 2, 0.5], {}),
]
# Torch's own vector loop and scalar loop disagree on the sign of a zero, or its tie is arbitrary.
UNSIGNED_ZERO = ("relu", "clamp", "hardtanh", "maximum", "minimum", "gelu", "softplus", "elu")


def awkward(dtype):
    limits = torch.finfo(dtype)
    sizes = [0, limits.tiny / 4, limits.tiny, 1e-3, 0.5, 1, 2.7, 19, 21, 88, 110, 720, math.inf]
    return torch.tensor([math.nan, *sizes, *(-float(size) for size in sizes)], dtype=dtype)


def arguments_for(op, tensors, numbers):
    plain = {"number": 0.5, "bool": False}
    required = [x for x in op._schema.arguments if not x.has_default_value()]
    tensors, given = iter(tensors), []
    for argument in required:
        if str(argument.type) == "Tensor":
            given.append(
                next(tensors) > 0 if argument.name in ("condition", "mask") else next(tensors)
            )
        elif not numbers:
            given.append(plain[str(argument.type)])
    return [*given, *(numbers or [0.5] * op.__name__.startswith("clamp."))]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("name", "numbers", "options"), [(x, [], {}) for x in NAMES] + OTHER_OPTIONS, ids=str
)
def test_an_op_agrees_with_torch(name, numbers, options, dtype):
    op, values = overload(name), awkward(dtype)
    pairs = torch.tensor(list(product(range(len(values)), repeat=2))).T

    def rows(table, index):
        """A product with a weight for each row keeps the op from being done on the table."""
        return table[index] * torch.ones(len(index), 1, dtype=dtype)

    for width in (1, 3, 17):
        table = torch.stack([values.roll(k) for k in range(width)], 1)

        def model(table=table):
            a, b = rows(table, pairs[0]), rows(table, pairs[1])
            result = op(*arguments_for(op, [a, b, -a], numbers), **options)
            return result, getattr(result, "expression", bool)()

        (found, is_deferred), (expected, _) = sw.accelerate(model)(), model()
        assert is_deferred
        a, b = rows(table, pairs[0]), rows(table, pairs[1])
        # For these values, torch's own vector loop and scalar loop disagree.
        if name.startswith("gelu"):
            usual = a.isfinite() & b.isfinite() if name.endswith("backward") else a.isfinite()
            found, expected = found[usual], expected[usual]
        elif name in ("elu_backward", "hardtanh_backward"):
            found, expected = found[b == b], expected[b == b]
        elif name == "silu_backward":  # torch's sigmoid is 0 where ours is subnormal
            usual = a.isfinite() | (b > -80)
            found, expected = found[usual], expected[usual]
        # Only where terms cancel is the error larger than a few roundings of the result.
        cancels = name.startswith(("gelu", "silu_backward", "tanh_backward", "elu_backward"))
        eps, tiny = torch.finfo(dtype).eps, torch.finfo(dtype).tiny
        rtol, atol = 4 * eps, 720 * 4 * eps if cancels else tiny
        rtol, atol = (0, 0) if found.dtype is torch.bool else (rtol, atol)
        torch.testing.assert_close(found, expected, equal_nan=True, rtol=rtol, atol=atol)
        if not name.startswith(UNSIGNED_ZERO):
            zeros = (found == 0) & (expected == 0)
            assert torch.equal(found[zeros].double().signbit(), expected[zeros].double().signbit())


def test_half_precision_is_rounded_after_each_op():
    def model(x, a):
        return x.new_zeros(2, 3).index_add(0, index, x[index] * a * a / a)

    index, x = torch.tensor([0, 1, 1]), torch.tensor([[1e-3] * 3, [1.0] * 3]).half()
    a = torch.full((3, 1), 300).half()
    found = sw.accelerate(model)(x, a)
    assert torch.equal(found, model(x, a)) and found[0].isfinite().all() and found[1].isinf().all()

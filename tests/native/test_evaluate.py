"""The evaluator's instructions against NumPy. They need no framework, so run under sanitizers."""

import math

import ml_dtypes
import numpy as np
import pytest

from stridewise import _native as native
from tests.arrays import assert_same
from tests.machines import BUILDS, small_machines

S = 0.75


def sigmoid(x):
    # Accurate even where a long double is only a double.
    power = np.exp(-np.abs(x))
    return np.where(x < 0, power, 1) / (1 + power)


POINTWISE = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "abs": np.abs},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "sqrt": np.sqrt},
    **{name: getattr(np, name) for name in ("maximum", "minimum", "exp", "expm1", "log", "tanh")},
    "shift": lambda a: a + S,
    "scale": lambda a: a * S,
    "where": lambda a, b, c: np.where(a != 0, b, c),
    "pow": lambda a: a**S,
    "erf": lambda a: np.vectorize(math.erf)(a),
    "sigmoid": sigmoid,
    "softplus": lambda a: np.where(a > S, a, np.logaddexp(0, a)),
    "relu": lambda a: np.where(a < 0, 0, a),
    "threshold": lambda a, b: np.where(a <= S, 0, b),
    "leaky_relu": lambda a, b: np.where(a > 0, b, b * S),
    "sigmoid_backward": lambda a, b: b * (1 - a) * a,
    "softplus_backward": lambda a, b: np.where(a > S, b, b * sigmoid(a)),
    "float16": lambda a: a.astype("f4").astype("f2"),
    "bfloat16": lambda a: a.astype("f4").astype(ml_dtypes.bfloat16),
}
SERIES = ("exp", "expm1", "log", "tanh", "sigmoid", "softplus", "softplus_backward")


def run(instructions, inputs, target, module=None, sink="write", offsets=None, rows=None):
    module = module or native.module
    program = [(module.opcodes[name], *rest, S) for name, *rest in instructions]
    module.evaluate(
        target,
        program,
        inputs,
        rows=len(target) if rows is None else rows,
        in_double=target.dtype == "f8",
        sink=module.sinks[sink],
        offsets=offsets,
    )
    return target


def test_every_instruction_is_tested():
    others = {"load", "constant", "broadcast", "sum", "slice", "join", "matmul"}
    assert set(native.module.opcodes) == POINTWISE.keys() | others


@pytest.mark.parametrize("module", BUILDS.values(), ids=BUILDS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", POINTWISE)
@np.errstate(all="ignore")
def test_a_pointwise_instruction(name, dtype, module):
    rng, limits, formula = np.random.default_rng(0), np.finfo(dtype), POINTWISE[name]
    special = [np.nan, 0, np.inf, limits.smallest_subnormal, limits.tiny, limits.max, 1]
    sizes = np.concatenate(
        [special, 10 ** rng.uniform(-6, 3, 7 * 200), rng.uniform(0, 110, 7 * 50)]
    )
    values = np.concatenate([sizes, -sizes]).astype(dtype).reshape(-1, 7)
    count = formula.nin if isinstance(formula, np.ufunc) else formula.__code__.co_argcount
    indices = [rng.permutation(len(values)) for _ in range(count)]
    loads = [("load", 7, (), (k,)) for k in range(count)]
    program = [*loads, (name, 7, tuple(range(count)), ())]
    found = run(program, [(values, index) for index in indices], np.empty_like(values), module)
    # NumPy's own rounding, where there is no series, and otherwise that of a wider float.
    operands = [values[index] for index in indices]
    wide = [x.astype(np.longdouble) if name in SERIES else x for x in operands]
    expected = formula(*wide).astype(dtype)
    if name == "softplus_backward":  # whose factor may be subnormal beside a gradient that is huge
        usual = ~(operands[0] < -80)
        found, expected = found[usual], expected[usual]
    atol = 4 * limits.eps if (name, dtype) == ("erf", "f4") else 2 * limits.smallest_subnormal
    np.testing.assert_allclose(found, expected, rtol=4 * limits.eps, atol=atol)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("times", [1, 3, 4, 8, 16, 19, 70])
@pytest.mark.parametrize("block", [1, 5, 16])
def test_the_instructions_on_columns(times, block, dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, (37, 2, times, block)).astype(dtype)
    width, matrix = x[0].size, rng.integers(-2, 3, (2 * block, times)).astype(dtype)
    sums = [("load", width, (), (0,)), ("sum", 2 * block, (0,), (times, block))]
    cases = [
        (sums, x.sum(2)),
        (
            [*sums, ("broadcast", width, (1,), (times, block))],
            x.sum(2, keepdims=True).repeat(times, 2),
        ),
        ([*sums, ("matmul", times, (1,), (1,))], x.sum(2).reshape(37, -1) @ matrix),
        (
            [*sums, ("join", width + 2 * block, (0, 1), (times * block, block))],
            np.concatenate([x, x.sum(2, keepdims=True)], 2),
        ),
        (
            [sums[0], ("slice", 2 * block, (0,), (times * block, (times - 1) * block, block))],
            x[:, :, -1],
        ),
        ([("constant", 3, (), ())], np.full((37, 3), S, dtype)),
    ]
    for program, expected in cases:
        expected = expected.reshape(37, -1)
        inputs = [(x.reshape(37, -1), None), (matrix, None)]
        assert_same(run(program, inputs, np.empty(expected.shape, dtype)), expected)


@pytest.mark.parametrize("stored", ["f2", ml_dtypes.bfloat16, "?", "f4", "f8"])
def test_any_float_or_bool_is_read_and_written(stored):
    table = (np.arange(15) % 4).reshape(5, 3).astype(stored)
    for index in (np.int32([4, 0, 4]), np.int64([4, 9, 0, 9, 4])[::2]):
        for result in ("f4", "f8", stored):
            found = run([("load", 3, (), (0,))], [(table, index)], np.empty((3, 3), result))
            assert_same(found, table[index].astype(result))


@pytest.mark.parametrize(
    ("sink", "ufunc"), [("sum", np.add), ("max", np.maximum), ("min", np.minimum)]
)
@pytest.mark.parametrize("width", [1, 5, 64, 87])
@np.errstate(all="ignore")
def test_a_reduction_has_the_serial_loops_bits_on_any_machine(sink, ufunc, width):
    rng = np.random.default_rng(width)
    table, row = rng.normal(size=(50, width)).astype("f4"), rng.random(width, "f4")
    table[0, 0] = np.nan
    groups, take = np.sort(np.minimum(rng.geometric(0.02, 3000), 150)), rng.integers(50, size=3000)
    start, offsets = rng.random((160, width), "f4"), np.searchsorted(groups, np.arange(161))
    ufunc.at(expected := start.copy(), groups, table[take] * row)
    program = [("load", width, (), (0,)), ("load", width, (), (1,)), ("mul", width, (0, 1), ())]
    inputs = [(table, take), (np.broadcast_to(row, (3000, width)), None)]
    for machine in small_machines(rng):
        with machine:
            found = run(program, inputs, start.copy(), sink=sink, offsets=offsets, rows=3000)
        np.testing.assert_array_equal(found, expected)


LOAD = ("load", 4, (), (0,))


@pytest.mark.parametrize(
    "program",
    [
        [],
        [("load", 4, (), (1,))],
        [("load", 5, (), (0,)), LOAD],
        [LOAD, ("add", 4, (0, 1), ())],
        [LOAD, ("add", 4, (0,), ())],
        [LOAD, ("constant", 2, (), ()), ("add", 4, (0, 1), ())],
        [LOAD, ("broadcast", 4, (0,), (2, 1))],
        [LOAD, ("sum", 4, (0,), (2, 1))],
        [LOAD, ("slice", 4, (0,), (4, 1, 4))],
        [LOAD, ("join", 4, (0, 0), (2, 2))],
        [LOAD, ("matmul", 4, (0,), (0,))],
        [LOAD, ("sum", 1, (0,), (4, 1))],
    ],
)
def test_a_malformed_program_raises(program):
    with pytest.raises(ValueError, match="evaluate"):
        run(program, [(np.ones((3, 4), "f4"), None)], np.empty((3, 4), "f4"))


@pytest.mark.parametrize("bad", [-1, 3])
def test_a_bad_index_raises(bad):
    with pytest.raises(IndexError):
        run([LOAD], [(np.ones((3, 4), "f4"), np.array([0, bad]))], np.empty((2, 4), "f4"))

"""`compat.numpy` against NumPy: its own tests, random calls, and which calls reach our kernels."""

import pickle
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise.compat.numpy as ours
from stridewise._listening import listening
from stridewise.compat.numpy import _functions
from tests.arrays import MOVABLE, NUMBERS, assert_same, pick, random_array, rngs, scrambled
from tests.keys import random_key, random_table_shape, random_values_shape

UFUNCS = ["add", "subtract", "multiply", "maximum", "minimum", "fmax", "fmin"]
LIMITS = [
    "FEWEST_AGAINST_STREAMING",
    "FEWEST_AGAINST_TIGHT_LOOP",
    "FEWEST_AGAINST_GENERAL_LOOP",
    "SHORTEST_CONFINED_ROW",
]

NUMPYS_TESTS = {
    "_core.tests.test_item_selection": "TestTake",
    "_core.tests.test_multiarray": "TestTake",
    "lib.tests.test_shape_base": "TestTakeAlongAxis or TestPutAlongAxis",
    "lib.tests.test_function_base": "TestBincount",
    "_core.tests.test_ufunc": "test_ufunc_at or test_at_",
}
# Gives each of NumPy's test modules our names in place of NumPy's.
PLUGIN = f"""
import stridewise.compat.numpy as ours
from stridewise.compat.numpy import _functions
for limit in {LIMITS}:
    setattr(_functions, limit, 1)

def pytest_collection_modifyitems(items):
    for item in items:
        item.module.np = ours
        for function in ("take_along_axis", "put_along_axis"):
            setattr(item.module, function, getattr(ours, function))
        parameters = getattr(getattr(item, "callspec", None), "params", {{}})
        if getattr(parameters.get("ufunc"), "__name__", None) in {UFUNCS}:
            parameters["ufunc"] = getattr(ours, parameters["ufunc"].__name__)
"""


def test_numpys_own_tests_pass(tmp_path):
    """With no call too small for us, so that they test our kernels and not NumPy."""
    (tmp_path / "drop_in.py").write_text(PLUGIN, encoding="utf-8")
    (tmp_path / "pytest.ini").touch()  # or pytest finds ours, above a virtual environment
    command = [sys.executable, "-m", "pytest", "-q", "-c", "pytest.ini", "-p", "drop_in"]
    command += ["-k", " or ".join(NUMPYS_TESTS.values())]
    command += ["--pyargs", *(f"numpy.{name}" for name in NUMPYS_TESTS)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
    assert int(done.stdout.splitlines()[-1].split()[0]) > 100


@contextmanager
def any_size():
    with pytest.MonkeyPatch.context() as patch:
        for limit in LIMITS:
            patch.setattr(_functions, limit, 1)
        yield


@contextmanager
def served_calls():
    calls = []

    def note(function, args, kwargs):
        result = function(*args, **kwargs)
        calls.append(function.__name__)
        return result

    with listening(note):
        yield calls


def same_outcome(call, rng, *arrays):
    """`call(module, *arrays)` gives NumPy's result or exception, and changes what NumPy's does."""
    outcomes, layout = [], rng.integers(2**32)
    for module in (np, ours):
        target = scrambled(np.random.default_rng(layout), arrays[0], writable=True)
        try:
            with any_size(), np.errstate(all="ignore"):
                outcomes.append((call(module, target, *arrays[1:]), target))
        except Exception as error:
            outcomes.append((error, target))
    (theirs, their_target), (result, target) = outcomes
    assert type(result) is type(theirs)
    assert_same(target, their_target)
    if isinstance(theirs, np.ndarray):
        assert_same(result, theirs)


def risky_index(rng, shape, size):
    reach = size + pick(rng, [0, 0, 0, 0, 5])
    index = rng.integers(pick(rng, [0, -reach]), max(reach, 1), shape)
    return scrambled(rng, np.asarray(index).astype(pick(rng, ["i8", "i8", "i4", "i1", "u1", "f4"])))


def random_values(rng, shape, dtype):
    array = random_array(rng, random_values_shape(rng, shape), pick(rng, [dtype] * 9 + NUMBERS))
    return pick(rng, [array] * 7 + [array[None], 1, -3, 300, 0.5, 0.1, np.float32(2), 2**70])


@settings(max_examples=400)
@given(rngs)
def test_take(rng):
    a = random_array(rng, random_table_shape(rng), pick(rng, MOVABLE))
    axis = pick(rng, [None, *range(-a.ndim, a.ndim + 1)])
    size = a.size if axis in (None, a.ndim) else a.shape[axis]
    index = risky_index(rng, random_table_shape(rng)[:2], min(size, 100))
    mode = pick(rng, ["raise", "raise", "wrap", "clip", "other"])
    same_outcome(lambda np, a: np.take(a, index, axis, mode=mode), rng, a)
    if index.ndim == 1 and axis == 0 and a.ndim:
        out = np.zeros((len(index), *a.shape[1:]), a.dtype)
        same_outcome(lambda np, out: np.take(a, index, 0, out, mode), rng, out)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=400)
@given(rngs)
def test_along_axis(rng):
    a = random_array(rng, random_table_shape(rng) or (3,), pick(rng, NUMBERS))
    axis = int(rng.integers(-a.ndim, a.ndim))
    shape = [pick(rng, [size] * 8 + [1, 2]) for size in a.shape]
    shape[axis] = pick(rng, [0, 1, 2, 6])
    index = risky_index(rng, shape, a.shape[axis])
    same_outcome(lambda np, a: np.take_along_axis(a, index, axis), rng, a)
    values = random_values(rng, tuple(shape), a.dtype)
    index = index[tuple(slice(1 if d == axis % a.ndim else None) for d in range(a.ndim))]
    values = pick(rng, [values, random_array(rng, index.shape, a.dtype)])  # and so no repeats
    same_outcome(lambda np, a: np.put_along_axis(a, index, values, axis), rng, a)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", UFUNCS)
@settings(max_examples=300)
@given(rngs)
def test_at(name, rng):
    a = random_array(rng, random_table_shape(rng), pick(rng, NUMBERS))
    key = random_key(rng, a.shape)
    values = random_values(rng, np.shape(a[key]), a.dtype)
    same_outcome(lambda np, a: getattr(np, name).at(a, key, values), rng, a)


def test_a_long_weighted_bincount_has_numpys_bits():
    rng = np.random.default_rng(0)
    bins, weights = rng.integers(9, size=1 << 20), rng.normal(size=1 << 20)
    assert ours.bincount(bins, weights).tobytes() == np.bincount(bins, weights).tobytes()


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200)
@given(rngs)
def test_bincount_and_ascontiguousarray(rng):
    x = risky_index(rng, pick(rng, [0, 1, 40, 40, (2, 2)]), 6)
    weights = pick(
        rng, [None, random_array(rng, pick(rng, [x.shape] * 5 + [(3,)]), pick(rng, NUMBERS))]
    )
    minlength = pick(rng, [0, 0, 3, 50, -1])
    same_outcome(lambda np, x: np.bincount(x, weights, minlength), rng, x)
    a, dtype = random_array(rng, random_table_shape(rng), "f4"), pick(rng, [None, "f4", float])
    same_outcome(lambda np, a: np.ascontiguousarray(a, dtype), rng, a)


def test_the_usual_calls_reach_our_kernels():
    rng = np.random.default_rng(0)
    table, rows = rng.random((1000, 64)), rng.integers(-1000, 1000, 20_000)
    cells, picks = rng.integers(64, size=(1000, 64)), rng.integers(1000, size=1_100_000)
    calls = [
        lambda np, x: np.take(x, rows, axis=0),
        lambda np, x: np.take(x, picks),
        lambda np, x: np.take(x, rows * 2, 0, mode="wrap"),
        lambda np, x: np.take(x, rows * 2, 0, np.empty((20_000, 64)), "clip"),
        lambda np, x: np.take_along_axis(x, cells, 1),
        lambda np, x: np.take_along_axis(x, -cells, 1),
        lambda np, x: np.put_along_axis(x, cells.argsort(), table, 1),
        lambda np, x: np.put_along_axis(x, -cells, 1, 1),
        lambda np, x: np.bincount(picks),
        lambda np, x: np.bincount(picks, picks / 7, 2000),
        lambda np, x: np.ascontiguousarray(x.repeat(10, 0).T),
        lambda np, x: np.add.at(x, (picks, picks % 64), 1),
        *[lambda np, x, n=name: getattr(np, n).at(x, rows, table[rows[::-1]]) for name in UFUNCS],
    ]
    for call in calls:
        x, expected = table.copy(), table.copy()
        with served_calls() as served:
            result = call(ours, x)
        assert served, calls.index(call)
        np.testing.assert_array_equal(result, call(np, expected), strict=True)
        assert_same(x, expected)


def test_what_carries_more_than_numbers_goes_to_numpy():
    index = np.zeros((200, 200), int)
    for a in (np.ma.array(index, mask=True), index.astype(object), index.view(np.recarray)):
        with any_size(), served_calls() as served:
            for name in ("take", "take_along_axis"):
                result, expected = (getattr(module, name)(a, index, 0) for module in (ours, np))
                assert type(result) is type(expected)
            ours.add.at(a.copy(), index[0], 1)
        assert not served
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        ours.add.at(np.full((2, 200), 1e308), index[0], 1e308)


def test_every_other_name_is_numpys_own():
    assert (ours.linalg, ours.ndarray, ours.__version__) == (np.linalg, np.ndarray, np.__version__)
    assert set(ours.__all__) == set(np.__all__) and dir(ours) == dir(np)
    assert type(np.add) is np.ufunc and isinstance(ours.add, ours.ufunc)
    assert (ours.add(1, 2), ours.maximum.reduce([1, 5]), ours.add.nin) == (3, 5, 2)
    assert ours.add == np.add == ours.add != np.subtract and {np.add: 1}[ours.add] == 1
    assert pickle.loads(data := pickle.dumps(ours.add)) is np.add and b"stridewise" not in data
    with pytest.raises(AttributeError, match="no attribute 'nothing'"):
        _ = ours.nothing

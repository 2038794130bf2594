"""`Step.sources` reproduces the real result for any key, and for each library's own gathers."""

import math
from xml.etree import ElementTree

import numpy as np
import pytest

import stridewise as sw
from stridewise._explain.render import svg
from tests.keys import random_key, random_table_shape, random_values_shape

KEYS = 80
FOLDS = {"set": lambda terms: terms[-1], "add": sum, "multiply": math.prod, "min": min, "max": max}


def distinct(rng, shape):
    """So that a wrong source cannot give the right value."""
    return np.asarray((rng.permutation(math.prod(shape)) + rng.random() + 1).reshape(shape))


def converter(name):
    if name == "numpy":
        return np.array
    lib = pytest.importorskip(name)
    return lambda x: (lib.to_tensor if name == "paddle" else lib.tensor)(np.array(x))


def converted_key(key, convert):
    def item(x):
        if not isinstance(x, np.ndarray):
            return x.item() if isinstance(x, np.generic) else x
        return convert(x if x.dtype == bool else x.astype(np.int64))

    return tuple(map(item, key)) if isinstance(key, tuple) else item(key)


def random_cases(name):
    """Tables and keys that the library accepts, with the shape that the key selects."""
    convert, rng, found = converter(name), np.random.default_rng(0), 0
    while found < KEYS:
        x = distinct(rng, random_table_shape(rng))
        key = random_key(rng, x.shape)
        key = key if name == "numpy" else converted_key(key, convert)
        try:
            shape = tuple(convert(x)[key].shape)
        except (IndexError, ValueError, TypeError):  # Such as a negative step under torch's rules.
            continue
        found += 1
        yield rng, convert, x, key, shape


def check(explanation, result, operands, fold=FOLDS["set"]):
    step, result = explanation.steps[-1], np.asarray(result)
    assert step.error is None
    assert max(map(len, str(explanation).splitlines())) <= 80
    ElementTree.fromstring(svg.render(explanation._scene()))
    for at in np.ndindex(result.shape):
        terms = [operands[role][position] for role, position in step.sources(at)]
        assert fold(terms) == pytest.approx(result[at], rel=1e-12)


def read(x, key):
    return x[key]


def write(x, key, values):
    x[key] = values


LIBRARIES = ["numpy", "torch", "stridewise"]
any_key = pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")


@any_key
@pytest.mark.parametrize("name", LIBRARIES)
def test_reading(name):
    for _, convert, x, key, _ in random_cases(name):
        explanation = sw.explain(read, convert(x), key)
        assert [step.op for step in explanation.steps] == ["__getitem__"]
        check(explanation, explanation.result, {"input": x})


@any_key
@pytest.mark.parametrize("name", LIBRARIES)
def test_assigning(name):
    for rng, convert, x, key, shape in random_cases(name):
        target, values = convert(x), -distinct(rng, random_values_shape(rng, shape))
        explanation = sw.explain(write, target, key, convert(values))
        check(explanation, target, {"input": x, "value": np.asarray(values)})


@pytest.mark.parametrize("name", LIBRARIES)
def test_at_follows_numpy_on_every_kind(name):
    convert = converter(name)
    for number, (rng, _, x, key, shape) in enumerate(random_cases("numpy")):
        selection, values = sw.at(convert(x))[key], distinct(rng, random_values_shape(rng, shape))
        method = ["get", *FOLDS][number % 6]
        call = getattr(selection, method + "_" * (number % 12 > 6))
        explanation = sw.explain(call, *[convert(values)] * (method != "get"))
        assert explanation.steps[0].op == f"at.{call.__name__}"
        operands = {"input": x, "value": values}
        check(explanation, explanation.result, operands, FOLDS.get(method, FOLDS["set"]))


def test_ufunc_at():
    for rng, _, x, key, shape in random_cases("numpy"):
        target, values = x.copy(), distinct(rng, random_values_shape(rng, shape))
        explanation = sw.explain(np.add.at, target, key, values)
        check(explanation, target, {"input": x, "value": values}, sum)


X = distinct(np.random.default_rng(0), (3, 4))
V = -distinct(np.random.default_rng(1), (3, 4))
OPERANDS = {"x": X, "v": V, "i": [2, 0, 2], "j": [[3, 0], [1, 1], [0, 2]], "n": [1, 0, 2]}
CALLS = {
    "numpy": [
        "lib.take(x, j)",
        "x.take(j, axis=1)",
        "lib.take(x, j + 2, 1, mode='wrap')",
        "lib.take(x, j - 1, 0, mode='clip')",
        "lib.take_along_axis(x, j - 2, axis=1)",
        "lib.take_along_axis(x, j[:1], 1)",
        "lib.take_along_axis(x, i, None)",
        "lib.put_along_axis(x, j, v[:, :2], 1)",
        "lib.repeat(x, n, axis=0)",
        "x.repeat(2)",
        "lib.sort(x, axis=0)",
        "lib.sort(x, axis=None)",
        "lib.maximum.at(x, i, v)",
        "x.T",
        "lib.flip(x, 1)",
        "lib.reshape(x, (2, 6))",
        "x.flatten()",
        "lib.broadcast_to(x, (2, 3, 4))",
        "x.reshape(3, 2, 2, order='F')",
    ],
    "torch": [
        "lib.take(x, j - 2)",
        "lib.take_along_dim(x, j, dim=1)",
        "x.take_along_dim(j[:1], 1)",
        "lib.nn.functional.embedding(j % 3, x)",
        "lib.embedding(x, i)",
        "x.topk(2, dim=0)",
        "lib.sort(x, descending=True)",
        "x.masked_select(x[0] > 5)",
        "x.repeat_interleave(n, dim=0)",
        "lib.repeat_interleave(x, 2)",
        "x.index_put_((i,), v, accumulate=True)",
        "lib.index_put(x, [n, n], v[0, :3])",
        "x.index_fill(1, i - 3, v[0, 0])",
    ],
    "paddle": [
        "x[i]",
        "x[i, n]",
        "x[x > 5]",
        "x[:, j]",
        "x[1:, ::2]",
        "x.T",
        "x.reshape([2, 6])",
        "lib.transpose(x, [1, 0])",
        "lib.gather(x, i, axis=1)",
        "lib.gather(x, 1, j)",
        "x.index_select(i)",
        "lib.take(x, j)",
        "lib.take_along_axis(x, j, 1)",
        "lib.put_along_axis(x, j, v[:, :2], 1, reduce='add')",
        "lib.index_sample(x, j)",
        "lib.index_add(x, i, 0, v)",
        "lib.scatter(x, i, v)",
        "lib.scatter(x, i, v, overwrite=False)",
        "lib.scatter_add(x, 1, j, v)",
        "lib.index_put(x, (i,), v, accumulate=True)",
        "lib.masked_select(x, x > 5)",
        "lib.nn.functional.embedding(i, x)",
        "lib.topk(x, 2)",
        "lib.sort(x, axis=0)",
        "lib.repeat_interleave(x, 2, 1)",
    ],
}
CALLS["stridewise.compat.numpy"] = CALLS["numpy"]


@pytest.mark.parametrize(("name", "call"), [(n, c) for n, calls in CALLS.items() for c in calls])
def test_each_librarys_own_ops(name, call, tmp_path):
    convert = converter(name.rpartition(".")[2])
    arrays = {role: convert(values) for role, values in OPERANDS.items()}
    namespace = {"lib": pytest.importorskip(name), **arrays}
    (file := tmp_path / "program.py").write_text(
        f"def program():\n    return {call}\n", encoding="utf-8"
    )
    exec(compile(file.read_text(encoding="utf-8"), str(file), "exec"), namespace)
    explanation = sw.explain(namespace["program"])
    result = arrays["x"] if explanation.result is None else explanation.result
    operands = {"input": X, "weight": X, **dict.fromkeys(["value", "source", "src"], V)}
    if "v[0, :3]" in call or "v[0, 0]" in call:
        operands["value"] = V[0] if ":3" in call else V[0, 0]
    fold = max if "maximum" in call else sum
    check(explanation, result[0] if isinstance(result, tuple) else result, operands, fold)


@pytest.mark.parametrize(
    ("call", "fold"),
    [
        (lambda i: sw.index_select(X, 0, i, ignore_index=-1, fill=7), sum),
        (lambda i: sw.gather(X, 0, np.tile(i, (4, 1)).T, ignore_index=-1, fill=7), sum),
        (lambda i: sw.at(X)[i, 1:].get(ignore_index=-1, fill=7), sum),
        (lambda i: sw.at(X)[i].add(V, ignore_index=-1), sum),
        (lambda i: sw.index_add(X, 0, i, V, ignore_index=-1), sum),
        (lambda i: sw.index_copy(X, 0, i, V, ignore_index=-1), sum),
        (lambda i: sw.scatter_reduce(X, 0, np.tile(i, (4, 1)).T, V, "amin", ignore_index=-1), min),
        (lambda i: sw.aggregate(V, i, fill=7, ignore_index=-1), sum),
        (lambda i: sw.aggregate(V, sw.Groups(i, ignore_index=-1), fill=7), sum),
        (
            lambda i: sw.aggregate(
                V, sw.Groups([0, 1, -1], ignore_index=-1), fill=7, ignore_index=0
            ),
            sum,
        ),
        (lambda i: sw.aggregate(V, [0, 1, 1], take=i, fill=7, ignore_index=-1), sum),
    ],
)
def test_ignored_entries_take_no_part(call, fold):
    explanation = sw.explain(call, np.array([-1, 1, -1]))
    operands = {"input": X, **dict.fromkeys(["value", "source", "src"], V)}
    check(explanation, explanation.result, operands, lambda terms: fold(terms or [7]))
    assert explanation.steps[-1].warnings == []


def test_group_softmax():
    explanation = sw.explain(lambda: sw.group_softmax(X, [1, 0, 9, 1], dim=1, ignore_index=9))
    for at, share in np.ndenumerate(explanation.result):
        powers = [math.exp(X[position]) for _, position in explanation.steps[0].sources(at)]
        assert share == pytest.approx(math.exp(X[at]) / sum(powers) if powers else 0)
    assert "A colour is a group" in explanation._repr_html_()


@pytest.mark.parametrize(("reduce", "fold"), [("sum", sum), ("max", max)])
@pytest.mark.parametrize("indptr", [[0, 2, 2, 3], [[0, 1, 3], [1, 1, 4], [0, 2, 4]]])
def test_segment_csr_is_drawn_as_called(reduce, fold, indptr):
    torch = pytest.importorskip("torch")
    from stridewise.compat import torch_scatter as ts

    explanation = sw.explain(ts.segment_csr, torch.tensor(X), torch.tensor(indptr), None, reduce)
    assert [step.op for step in explanation.steps] == ["segment_csr"]
    check(explanation, explanation.result, {"src": X}, lambda terms: fold(terms or [0]))
    spread = sw.explain(ts.gather_csr, explanation.result, torch.tensor(indptr))
    check(spread, spread.result, {"input": explanation.result.numpy()}, sum)

"""The pictures of broadcasting, of reductions over a dim and of the ops that only move data."""

import math
from xml.etree import ElementTree

import numpy as np
import pytest

import stridewise as sw
from stridewise._explain.render import svg
from tests.explain.programs import as_function, explained, pictures, said

# All values differ, so that a wrong source cannot give the right value.
X, Y = np.random.default_rng(0).permutation(24).reshape(2, 3, 4) + 0.5
ALL = ("numpy", "torch", "paddle")


def run(kind, code, **given):
    lib = pytest.importorskip(kind)
    convert = lib.to_tensor if kind == "paddle" else lib.asarray
    arrays = {name: convert(one.copy()) for name, one in ({"x": X, "y": Y} | given).items()}
    explanation = explained(f"out = {code}", lib=lib, **arrays)
    assert "It is not drawn" not in said(explanation)
    assert max(map(len, str(explanation).splitlines())) <= 80
    ElementTree.fromstring(svg.render(explanation._scene()))
    out = explanation.result["out"]
    return explanation, np.asarray(out[0] if isinstance(out, tuple | list) else out)


def each(table):
    return [(kind, *row) for kinds, *row in table for kind in kinds]


@pytest.mark.parametrize(
    ("kind", "code"),
    each(
        [
            (ALL, "lib.concat([x, y])"),
            (ALL, "lib.concat([x, y], -1)"),
            (ALL, "lib.stack([x, y], 1)"),
            (ALL, "lib.hstack([x, y])"),
            (ALL, "lib.split(x, 2, 1)"),
            (ALL, "lib.tile(x, (2, 1))"),
            (ALL, "lib.roll(x, 1, 1)"),
            (ALL, "lib.where(x > 9, x, y)"),
            (ALL, "lib.where(x[0] > 9, x, -1.0)"),
            (["torch", "paddle"], "lib.chunk(x, 2, 1)"),
            (["torch", "paddle"], "x.unbind(1)"),
            (["torch", "paddle"], "x.masked_fill(y > 9, -1.0)"),
            (["torch", "paddle"], "x.masked_fill_(y > 9, -1.0)"),
            (["torch", "paddle"], "x.unfold(1, 2, 1)"),
            (["torch"], "lib.cat(tensors=(x, y), dim=1)"),
            (["torch"], "x.repeat(2, 2)"),
            (["torch"], "x.where(y > 9, y)"),
            (["numpy"], "lib.array_split(x, 3, axis=1)"),
            (["numpy"], "lib.lib.stride_tricks.sliding_window_view(x, 2, 1)"),
        ]
    ),
)
def test_each_moved_cell_is_its_source(kind, code):
    explanation, out = run(kind, code)
    operands = {"input": X, "input0": X, "input1": Y, "other": Y, "value": np.array(-1.0)}
    operands |= {"other": np.array(-1.0)} if "-1.0" in code else {}
    for at in np.ndindex(out.shape):
        ((role, place),) = explanation.steps[-1].sources(at)
        assert operands[role][place] == out[at]


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("dim", [0, -1])
@pytest.mark.parametrize(
    ("op", "fold"),
    [("sum", sum), ("mean", np.mean), ("max", max), ("min", min), ("argmax", np.argmax)],
)
def test_a_reduction_reads_one_line_for_each_cell(kind, op, fold, dim):
    for code in f"x.{op}({dim})", f"lib.{op}(x, axis={dim})":
        explanation, out = run(kind, code)
        assert pictures(explanation) == [f"{op} along dim {dim % 2}"]
        for at in np.ndindex(out.shape):
            terms = [X[place] for _, place in explanation.steps[-1].sources(at)]
            assert fold(terms) == pytest.approx(out[at])


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", ">"])
def test_a_broadcast_repeats_what_has_size_one(kind, symbol):
    explanation, out = run(kind, f"column {symbol} row", column=X[:, :1], row=Y[0])
    assert f"out[i,j] = input[i,0] {symbol} other[j]" in said(explanation)
    for i, j in np.ndindex(out.shape):
        assert explanation.steps[-1].sources((i, j)) == [("input", (i, 0)), ("other", (j,))]


@pytest.mark.parametrize(
    ("kind", "code", "words"),
    each(
        [
            (ALL, "lib.argsort(x[0])", f"out[0] = {X[0].argmin()}"),
            (ALL, "x.sum((0, 1))", "dims 0 and 1 go away"),
            (["numpy"], "x * [1, 2, 3, 4]", "input[i,j] * other[j]"),
            (["numpy"], "lib.concatenate([x, y], axis=None)", "laid end to end"),
            (["numpy"], "x.mean(1, keepdims=True)", "dim 1 stays with size 1"),
            (["torch", "paddle"], "x.mean(1, keepdim=True)", "dim 1 stays with size 1"),
            (["torch", "paddle"], "lib.nn.functional.one_hot(labels, 3)", "1, as input[0] is 2"),
            (["torch"], "lib.nn.functional.unfold(x[None, None], 2, padding=1)", "is padding"),
        ]
    ),
)
def test_what_a_picture_says(kind, code, words):
    assert words in said(run(kind, code, labels=np.array([2, 0, 1]))[0])


@pytest.mark.parametrize("kind", ALL)
def test_what_needs_no_picture_is_no_step(kind):
    explanation, _ = run(kind, "(x + y) * 2 + x.sum() + (x @ x.T).max()")
    assert [step.op for step in explanation.steps] == ["T"]


@pytest.mark.parametrize("code", ["np.concatenate([x, x], 1)", "x.sum(0)", "x - x[0]"])
def test_a_large_result_is_drawn_around_the_focus(code):
    x, focus = np.arange(60_000.0).reshape(300, 200), (150, 70)[-1 if "sum" in code else 0 :]
    explanation = sw.explain(as_function(f"out = {code}", np=np, x=x), focus=focus)
    value = explanation.result["out"][focus]
    assert f"* out[{','.join(map(str, focus))}] = " in said(explanation)
    assert f"= {math.trunc(value)}" in said(explanation)
    assert "window on (300, 200)" in said(explanation)


def test_work_in_place_is_drawn_from_the_old_values():
    text = said(explained("x -= x[0]", x=np.array([[1, 2], [5, 8]])))
    assert "out[1,1] = input[1,1] - other[1] = 8 - 2 = 6" in text


def test_in_a_model_they_are_drawn_only_on_request():
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.cat([x.t(), x.t()]).sum(0)

    assert pictures(sw.explain(Model(), torch.ones(2, 3))) == ["1. t", "2. t"]
    assert pictures(sw.explain(Model(), torch.ones(2, 3), only="sum")) == ["sum along dim 0"]

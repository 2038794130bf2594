"""A failure gets a why and a fix, and a call that a hint suggests runs."""

import itertools
import re

import numpy as np
import pytest

import stridewise as sw


@pytest.fixture(params=["stridewise", "torch"])
def lib(request):
    return pytest.importorskip(request.param)


def notes(explanation):
    return {note.label: note.text for note in explanation._scene().panels[-1].drawing.notes}


def explained(code, lib):
    q, a = lib.arange(12).view(4, 3), lib.tensor([2, 0, 1, 2])
    return sw.explain(eval, code, {"q": q, "a": a, "lib": lib})


@pytest.mark.parametrize(
    ("code", "label", "words"),
    [
        ("q.gather(0, a.unsqueeze(1))", "warning", "Did you mean dim=1, as index has one row for"),
        ("q.gather(1, a.unsqueeze(0))", "warning", r"Did you mean index.reshape\(4, 1\)\?$"),
        ("q.gather(1, a)", "fix", r"^Did you mean index.unsqueeze\(1\)"),
        ("q.gather(1, a[:, None].to(lib.float32))", "fix", r"^Did you mean index.long\(\)\?$"),
        ("q.gather(1, q / 24)", "fix", "Pass positions"),
        ("q.gather(1, lib.tensor([[3, 0, 1]]))", "fix", "Did you mean dim=0"),
        ("q[:, a]", "note", r"4 by 4.* input\[arange\(4\), index\]"),
        ("q.gather(2, q)", "why", "there is no dim 2"),
        ("q.transpose(0, 2)", "why", "there is no dim 2"),
        ("q.unsqueeze(3)", "fix", "from -3 to 2"),
        ("q.view(2, 5)", "fix", r"Did you mean shape \(2, 6\)"),
        ("q.reshape(5, -1)", "why", "no multiple of 5"),
        ("q.permute(0, 0)", "why", "does not name each of them once"),
        ("q.expand(4, 6)", "why", "only a size of 1"),
        ("q[4]", "why", "index 4 is out of range for dim 0"),
        ("q[0, 0, 0]", "why", "too many"),
        ("q[a, a[:3]]", "why", "do not broadcast"),
        ("q[a[:3] > 0]", "why", "a mask of shape"),
        ("q[a / 1]", "fix", r"index.long\(\)"),
        ("q[a + 2]", "fix", "Did you mean index - 1"),
        ("q.__setitem__(a, a)", "fix", r"broadcasts to \(4, 3\)"),
        ("q.index_select(0, q)", "why", "one value for each whole slice"),
        ("q.index_select(0, a - 1)", "fix", "If -1 is padding"),
        ("q.index_add(0, a, q[:2])", "fix", r"Give source shape \(4, 3\)"),
        ("q.index_add(0, a, q / 1)", "why", "input holds int64 and source holds float32"),
        ("q.scatter_add(0, q % 4, q[:2])", "fix", "Give src the shape of index"),
        ("q.narrow(0, 3, 5)", "fix", "add up to at most 4"),
        ("q.select(1, 3)", "fix", "from -3 to 2"),
        ("q.t().view(2, 5)", "fix", r"Did you mean reshape\(2, 6\)"),
        ("q[::-1]", "why", "no view steps backwards"),
        ("q[a - 6]", "fix", "Keep index from -4 to 3"),
        ("q.unfold(0, 5, 1)", "why", "unfold needs dims that the input has"),
    ],
)
def test_the_advice(lib, code, label, words):
    explanation = explained(code, lib)
    found = notes(explanation)
    assert re.search(words, found[label])
    assert {"why", "fix"} <= found.keys() or explanation.steps[-1].error is None


@pytest.mark.parametrize(
    ("kind", "failing", "words"),
    [
        ("torch", lambda q, a: q.topk(4), "Give k from 0 to 3"),
        ("torch", lambda q, a: q.masked_select(a > 0), r"broadcasts to \(4, 3\)"),
        ("torch", lambda q, a: q.masked_select(q), "Pass booleans"),
        ("torch", lambda q, a: q.repeat_interleave(a, 1), "or 3 of them"),
        ("torch", lambda q, a: q.unflatten(0, (3, 2)), "product is 4"),
        ("torch", lambda q, a: q.gather(1, a[:, None].short()), r"index.long\(\)"),
        ("torch", lambda q, a: q.index_copy(0, a.int(), q), r"index.long\(\)"),
        ("torch", lambda q, a: q.index_fill(1, a - 5, 0), "from -3 to 2"),
        ("numpy", lambda q, a: q.transpose(0, 0), r"List all of \(0, 1\)"),
        ("numpy", lambda q, a: np.squeeze(q, 0), "Name a dim of size 1"),
        ("numpy", lambda q, a: q.squeeze(axis=1), "Name a dim of size 1"),
        ("numpy", lambda q, a: q.repeat(-a, 0), "count of 0 or more"),
        ("numpy", lambda q, a: np.take_along_axis(q, a, 1), r"np.expand_dims\(index, 1\)"),
    ],
)
def test_the_fix_for_one_librarys_own_op(kind, failing, words):
    lib = pytest.importorskip(kind)
    explanation = sw.explain(failing, lib.ones((4, 3)), lib.asarray([2, 0, 1, 2]))
    assert re.search(words, notes(explanation)["fix"])


@pytest.mark.parametrize("kind", ["numpy", "torch"])
@pytest.mark.parametrize("op", ["gather", "scatter_add"])
def test_every_call_that_is_suggested_runs(kind, op):
    lib = pytest.importorskip(kind)
    function, suggested = getattr(sw if lib is np else lib, op), 0
    shapes = [shape for rank in (1, 2, 3) for shape in itertools.product([1, 3, 4], repeat=rank)]
    for shape, dim, top, dtype in itertools.product(shapes[:16], (0, 1), (2, 3), ("i8", "f8")):
        x, index = lib.asarray(np.ones((4, 3))), lib.asarray(np.full(shape, top, dtype))
        rest = [lib.asarray(np.ones((4, 2)))] * (op != "gather")
        text = " ".join(notes(sw.explain(function, x, dim, index, *rest)).values())
        for hint in re.findall(r"(?:Did you mean|Or) (.*?)(?:, of shape.*?|, as .*?)?\?", text):
            other, _, rewritten = hint.partition(" with ") if "dim=" in hint else ("", "", hint)
            fixed = eval(rewritten or "index", {"np": np, "index": index})
            function(x, int(other[4:] or dim), fixed, *rest)
            suggested += 1
    assert suggested > 10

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
        ("q.narrow(0, 3, 5)", "why", "narrow needs dims that the input has"),
    ],
)
def test_the_advice(lib, code, label, words):
    explanation = explained(code, lib)
    found = notes(explanation)
    assert re.search(words, found[label])
    assert {"why", "fix"} <= found.keys() or explanation.steps[-1].error is None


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

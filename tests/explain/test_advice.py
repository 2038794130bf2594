"""A failure gets a why. It gets a fix only if one runs on its operands, with no warning."""

import itertools
import re

import numpy as np
import pytest

import stridewise as sw
from tests.explain.programs import notes


@pytest.fixture(params=["stridewise", "torch"])
def lib(request):
    return pytest.importorskip(request.param)


def explained(code, lib):
    q, a = lib.arange(12).view(4, 3), lib.tensor([2, 0, 1, 2])
    return sw.explain(eval, code, {"q": q, "a": a, "lib": lib})


@pytest.mark.parametrize(
    ("code", "label", "words"),
    [
        ("q.gather(0, a.unsqueeze(1))", "warning", "Did you mean dim=1, as index has one row for"),
        ("q.gather(1, a.unsqueeze(0))", "warning", r"Did you mean index.reshape\(4, 1\)\?$"),
        ("q[:, a]", "note", r"4 by 4.* input\[(sw|torch).arange\(4\), index\]"),
    ],
)
def test_a_call_that_runs_and_looks_wrong(lib, code, label, words):
    assert re.search(words, notes(explained(code, lib))[label])


def check(explanation, why, fix):
    found = notes(explanation)
    assert re.search(why, found["why"])
    assert re.match(f"Did you mean {fix}", found["fix"]) if fix else "fix" not in found


LONG = r"index.(long\(\)|to\(sw.int64\))\?$"


@pytest.mark.parametrize(
    ("code", "why", "fix"),
    [
        ("q.gather(1, a)", "the same number of dims", r"index.unsqueeze\(1\)"),
        ("q.gather(1, a[:, None].to(lib.float32))", "positions are integers", LONG),
        ("q.gather(1, q / 24)", "positions are integers", None),
        ("q.gather(1, lib.tensor([[3, 0, 1]]))", "Dim 1 of input has size 3", "dim=0"),
        ("q.gather(2, q)", "there is no dim 2", None),
        ("q.transpose(0, 2)", "there is no dim 2", None),
        ("q.unsqueeze(3)", "from -3 to 2", None),
        ("q.view(2, 5)", "has 12 elements", r"input.view\(2, 6\)"),
        ("q.reshape(5, -1)", "no multiple of 5", None),
        ("q.permute(0, 0)", "does not name each of them once", None),
        ("q.expand(4, 6)", "only a size of 1", None),
        ("a.expand(4, 6)", "only a size of 1", r"input\[..., None\]"),
        ("q[4]", "index 4 is out of range for dim 0", None),
        ("q[0, 0, 0]", "too many", None),
        ("q[a, a[:3]]", "do not broadcast", r"index0\[:, None\]"),
        ("q[a[:3] > 0]", "a mask of shape", None),
        ("q[a / 1]", "positions are integers", LONG),
        ("q[a / 1 + 9]", "positions are integers", None),
        ("q[a + 2]", "Dim 0 of input has size 4", "index - 1"),
        ("q.__setitem__(a, a)", r"selects shape \(4, 3\)", r"value\[:, None\]"),
        ("q.index_select(0, q)", "one value for each whole slice", None),
        ("q.index_select(0, q % 4)", "one value for each whole slice", r"index.flatten\(\)"),
        ("q.index_select(0, a - 1)", "does not count from the end", ".*if -1 is padding"),
        ("q.index_add(0, a, q[:2])", r"for each index value is \(4, 3\)", None),
        ("q.index_add(0, a, q / 1)", "holds int64 and source holds float32", r"input.to\(\w+.fl"),
        ("q.scatter_add(0, q % 4, q[:2])", r"Each cell of index \(4, 3\) needs its own", None),
        ("q.narrow(0, 3, 5)", "add up to at most 4", None),
        ("q.select(1, 3)", "from -3 to 2", None),
        ("q.t().view(2, 5)", "has 12 elements", r"input.reshape\(2, 6\)"),
        ("q[a - 6]", "Dim 0 of input has size 4. 2 values in index are out of range", None),
        ("q.unfold(0, 5, 1)", "holds at most 4", None),
    ],
)
def test_a_failure(lib, code, why, fix):
    check(explained(code, lib), why, fix)


def test_a_fix_that_this_library_lacks_is_not_offered(lib):
    fix = None if lib is sw else r"input.flip\(0\)"
    check(explained("q[::-1]", lib), "no view steps backwards", fix)


@pytest.mark.parametrize(
    ("kind", "failing", "why", "fix"),
    [
        ("torch", lambda q, a: q.topk(4), "k runs from 0 to 3", None),
        ("torch", lambda q, a: q.masked_select(a > 0), "not broadcast", r"\(a > 0\)\[..., None"),
        ("torch", lambda q, a: q.masked_select(q), "must hold bools", "q != 0"),
        ("torch", lambda q, a: q.repeat_interleave(a, 1), "There are 3 to repeat", None),
        ("torch", lambda q, a: q.unflatten(0, (3, 2)), "new sizes must be 4", None),
        ("torch", lambda q, a: q.gather(1, a[:, None].short()), "holds int16", r".*\.long\(\)"),
        ("torch", lambda q, a: q.index_copy(0, a.int(), q.cumsum(0)), "holds int32", None),
        ("torch", lambda q, a: q.index_copy(0, a.int(), q), "holds int32", r".*\.long\(\)"),
        ("torch", lambda q, a: q.index_fill(1, a - 5, 0), "Dim 1 of input has size 3", None),
        ("numpy", lambda q, a: q.transpose(0, 0), r"has the dims \(0, 1\)", None),
        ("numpy", lambda q, a: q[None].transpose(1, 2), "each of them once", r".*swapaxes\(1, 2"),
        ("numpy", lambda q, a: np.squeeze(q, 0), "only a dim of size 1", None),
        ("numpy", lambda q, a: q.squeeze(axis=1), "only a dim of size 1", None),
        ("numpy", lambda q, a: q.repeat(-a, 0), "is not negative", None),
        ("numpy", lambda q, a: np.take_along_axis(q, a, 1), "dims", r"np.expand_dims\(a, 1\)"),
    ],
)
def test_a_failure_of_one_librarys_own_op(kind, failing, why, fix):
    lib = pytest.importorskip(kind)
    check(sw.explain(failing, lib.ones((4, 3)), lib.asarray([2, 0, 1, 2])), why, fix)


@pytest.mark.parametrize("kind", ["numpy", "torch"])
@pytest.mark.parametrize("op", ["gather", "scatter_add"])
def test_every_call_that_is_suggested_runs_with_no_warning(kind, op):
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
            (step,) = sw.explain(function, x, int(other[4:] or dim), fixed, *rest).steps
            assert (step.error, step.warnings) == (None, [])
            suggested += 1
    assert suggested > 10

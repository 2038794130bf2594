"""A grouping, and the ops within groups, are drawn and traced."""

import gc
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest

import stridewise as sw
from stridewise._explain.render import svg
from tests.explain.programs import explained, notes, said

SCORES, PLAYERS = np.array([3.0, 9.0, 5.0, 7.0, 1.0]), ["a", "a", "b", "a", "b"]
REGIONS = np.ma.masked_equal([[7, 7, 0], [0, 42, 42]], 0)


def drawn(op, *args, focus=None, **options):
    explanation = sw.explain(lambda: op(*args, **options), focus=focus)
    (step,) = explanation.steps
    assert (step.op, step.error, step.warnings) == (op.__name__, None, [])
    assert "not drawn" not in said(explanation)
    assert max(map(len, str(explanation).splitlines())) <= 80
    ElementTree.fromstring(svg.render(explanation._scene()))
    return explanation


@pytest.mark.parametrize("kind", ["list", "pandas", "polars", "pyarrow"])
def test_labels_of_any_kind(kind):
    columns = {"city": ["Oslo", "Lima", None, "Oslo"], "month": [1, 1, 1, 12]}
    if kind != "list":
        lib = pytest.importorskip(kind)
        columns = lib.table(columns) if kind == "pyarrow" else lib.DataFrame(columns)
        assert "out[3] = 2, the group of Oslo and 12" in said(drawn(sw.groupby, columns))
    explanation = drawn(sw.groupby, columns["city"], columns["month"])
    assert "out[1] = 0, the group of Lima and 1" in said(explanation)
    assert "out[2] = -1, as it lacks a label" in said(explanation)
    assert explanation.steps[0].sources(3) == [("label0", (3,)), ("label1", (3,))]
    assert explanation.result.index.tolist() == [1, 0, -1, 2]


@pytest.mark.parametrize(
    ("labels", "options", "text"),
    [
        ([REGIONS], {}, "out[1,1] = 1, the group of 42"),
        ([[0, 1], [5, 6]], {"observed": False}, "out[1] = 3, the group of 1 and 6"),
        ([np.array([0.0, -0.0, np.nan])], {}, "out[1] = 0, the group of 0"),
        ([np.array(["2024-05", "NaT"], "M8[M]")], {}, "out[0] = 0, the group of 2024-05"),
        ([sw.bins([4, 20], [0, 18, 65])], {}, "out[1] = 1, the group of 18"),
        ([np.arange(50_000) % 7 * 10], {}, "out[1] = 1, the group of 10"),
        ([[None, None]], {}, "out[0] = -1"),
        ([np.zeros(0)], {}, "(0,), empty"),
    ],
)
def test_groupby(labels, options, text):
    assert text in said(drawn(sw.groupby, *labels, **options))


def test_bins():
    explanation = drawn(sw.bins, [4, 18, 90, 120], edges=[0, 18, 65, 90])
    for text in "out[1] = 1, as 18 <= 18 < 65", "65 <= 90 <= 90", "-1, as it is in no bin":
        assert text in said(explanation)
    assert explanation.steps[0].sources(2) == [("values", (2,))]


def test_a_label_stays_text():
    label = "<b>\x1b[31m"
    explanation = explained("sw.aggregate([1.0], sw.groupby([label]))", sw=sw, label=label)
    assert said(explanation).count(r"<b>\x1b[31m") == 4
    assert "<b>\\" not in explanation._repr_html_() + svg.render(explanation._scene())


@pytest.mark.parametrize(
    ("op", "argument", "text", "at", "entries"),
    [
        (sw.aggregate, "median", "median(3, 9, 7) = 7", 0, [0, 1, 3]),
        (sw.aggregate, "nunique", "nunique(5, 1) = 2", 1, [2, 4]),
        (sw.group_quantile, 0.25, "= 1 + 0.25*(5 - 1) = 2", 1, [2, 4]),
        (sw.group_quantile, [0.25, 1], "out[1,0] = src[1] = 9", (1, 0), [0, 1, 3]),
        (sw.group_topk, 3, "out[0,1] = src[3] = 7", (0, 1), [0, 1, 3]),
        (sw.group_topk, 3, "out[1,2] = nan, as its group has only 2 values", (1, 0), [2, 4]),
        (sw.group_cumsum, None, "out[1] = src[0] + src[1] = 3 + 9 = 12", 1, [0, 1]),
        (sw.group_transform, "mean", "out[2] = (src[2] + src[4]) / 2 = (5 + 1) / 2", 2, [2, 4]),
        (sw.group_softmax, None, "out[2] = exp(5) / (exp(5) + exp(1)) = 0.98", 2, [2, 4]),
    ],
)
@pytest.mark.parametrize("kind", ["numpy", "torch", "paddle"])
def test_formulas_and_sources(kind, op, argument, text, at, entries):
    lib = pytest.importorskip(kind)
    scores = (lib.to_tensor if kind == "paddle" else lib.asarray)(SCORES)
    explanation = drawn(op, scores, sw.groupby(PLAYERS), *[argument] * (argument is not None))
    assert text in said(explanation)
    assert notes(explanation)["note"] == "The groups' keys, in order: a, b."
    assert explanation.steps[0].sources(at) == [("src", (entry,)) for entry in entries]


# Each op's last argument, and its cell at a position from the values under that, in plain NumPy.
OPS = {
    "median": (sw.aggregate, ["median"], lambda x, rank: np.median(x)),
    "nunique": (sw.aggregate, ["nunique"], lambda x, rank: len(np.unique(x))),
    "quantile": (sw.group_quantile, [0.3], lambda x, rank: np.quantile(x, 0.3)),
    "topk": (sw.group_topk, [2], lambda x, rank: [*np.sort(x)[::-1], np.nan][rank]),
    "cumsum": (sw.group_cumsum, [], lambda x, rank: x.sum()),
    "transform": (sw.group_transform, ["max"], lambda x, rank: x.max()),
}


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("label_shape", [(7,), (2, 3), (300,), (20, 15)])
@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("skipna", [False, True])
def test_a_cells_sources_alone_give_its_value(name, label_shape, dim, skipna):
    (op, rest, expected), rng = OPS[name], np.random.default_rng(0)
    labels = np.ma.masked_equal(rng.integers(0, 4, label_shape), 3)
    src = rng.integers(0, 9, (2,) * dim + label_shape + (2,)).astype(float)
    src[rng.random(src.shape) < 0.2] = np.nan
    arguments = op, src, sw.groupby(labels), *rest
    result = drawn(*arguments, dim=dim, skipna=skipna).result
    out = result[0] if name == "topk" else result
    for flat in rng.choice(out.size, 4):
        at = tuple(map(int, np.unravel_index(flat, out.shape)))
        (step,) = drawn(*arguments, dim=dim, skipna=skipna, focus=at).steps
        values = np.array([src[place] for _, place in step.sources(at)])
        if values.size:
            np.testing.assert_allclose(out[at], expected(values, at[dim + 1]))
        else:
            assert np.isnan(out[at]) or (name, out[at]) == ("nunique", 0)


@pytest.mark.parametrize("take", [None, [5, 4, 3, 2, 1, 0]])
def test_weights_over_a_label_image(take):
    src, weight = np.arange(6.0).reshape(-1 if take else (2, 3)), np.full((2, 3), 2.0)
    explanation = drawn(sw.aggregate, src, sw.groupby(REGIONS), weight=weight, take=take)
    cells = [(1,), (0,)] if take else [(1, 1), (1, 2)]
    sources = explanation.steps[0].sources(1)
    assert sources[::2] == [("src", at) for at in cells]
    assert sources[1::2] == [("weight", (1, 1)), ("weight", (1, 2))]
    assert f"weight[i,j] * src[{'take[i,j]' if take else 'i,j'}]" in said(explanation)


def test_a_call_may_ignore_one_more_group():
    groups = sw.groupby(["a", None, "b", "c", "a"], [0] * 5, observed=False)
    explanation = drawn(sw.aggregate, SCORES, groups, ignore_index=2)
    assert [len(explanation.steps[0].sources(group)) for group in range(3)] == [2, 1, 0]


@pytest.mark.parametrize(
    ("op", "src", "rest", "options"),
    [
        (sw.group_cumsum, np.int8([100] * 5), [], {}),
        (sw.group_cumsum, np.ones(5, bool), [], {}),
        (sw.group_topk, np.arange(5), [3], {"fill": 0, "largest": False}),
        (sw.group_quantile, np.arange(5), [[0, 0.4]], {"size": 3}),
        (sw.group_quantile, np.arange(5).astype("M8[D]"), [0.5], {}),
        (sw.group_transform, np.array(PLAYERS), ["nunique"], {}),
        (sw.group_transform, np.array(PLAYERS), ["first"], {}),
        (sw.group_transform, np.arange(5), ["std"], {"ignore_index": 1}),
        (sw.aggregate, np.arange(5), ["median"], {}),
        (sw.aggregate, np.array(PLAYERS), ["nunique"], {"size": 3, "fill": 9}),
    ],
)
def test_other_dtypes_and_options(op, src, rest, options):
    assert "out[0" in said(drawn(op, src, [0, 0, 1, 0, 1], *rest, **options))


@pytest.mark.parametrize("framework", ["torch", "paddle"])
@pytest.mark.parametrize("labels", [[0, 0, 0, 1, 1, 0], REGIONS])
def test_the_medians_gradient(framework, labels):
    lib, values = pytest.importorskip(framework), np.reshape([4.0, 2, 2, 8, 5, 9], np.shape(labels))
    x = lib.tensor(values, requires_grad=True) if framework == "torch" else lib.to_tensor(values)
    x.stop_gradient = False
    explanation = sw.explain(lambda: sw.aggregate(x, sw.groupby(labels), "median").sum().backward())
    inflows = explanation.steps[1]._record.gradients["src"].inflows
    assert [inflows[at].total for at in np.ndindex(values.shape)] == x.grad.numpy().ravel().tolist()
    assert "Two middle values share it." in said(explanation)


def test_failures():
    groups, ages = sw.groupby(REGIONS), np.arange(6).reshape(2, 3)
    short = notes(sw.explain(sw.group_topk, ages, groups, 3))
    assert short["fix"] == "Did you mean fill=0?"
    channels_first = notes(sw.explain(sw.group_cumsum, np.ones((4, 2, 3)), groups))
    assert "The entries have shape (4, 2)" in channels_first["why"]
    assert channels_first["fix"] == "Did you mean dim=1?"
    padded = notes(sw.explain(sw.group_cumsum, SCORES, [0, 1, 0, 1, -1]))
    assert padded["why"].startswith("The grouping has 2 groups.")
    assert padded["fix"] == "Did you mean ignore_index=-1, if -1 is padding?"
    assert "label1 is int64 of shape (2,)" in notes(sw.explain(sw.groupby, [1], [1, 2]))["why"]


@pytest.mark.parametrize("op", [sw.group_cumsum, sw.bins, sw.groupby])
def test_a_step_keeps_no_operand_alive(op):
    values, other = np.arange(40.0), np.arange(40)
    (step,), alive = sw.explain(op, values, other).steps, [weakref.ref(values), weakref.ref(other)]
    del values, other
    gc.collect()
    assert [one() for one in alive] == [None, None]
    assert step.sources(39)

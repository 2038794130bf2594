"""Every reducer and option of `aggregate` is drawn: its sources, missing terms and gradients."""

from dataclasses import replace

import numpy as np
import pytest

import stridewise as sw
from stridewise._explain.render.scene import Look
from tests.api.aggregate.loops import NAMES, assert_close, random_call
from tests.explain.programs import notes, said

X, WITH_NANS, GROUPS = (
    np.array([1.0, 3.0, 8.0, 5.0]),
    np.array([1, np.nan, 8, np.nan]),
    [0, 0, 0, 2],
)
DAYS = np.array(["2024-01-01", "NaT", "2024-01-05", "2024-03-01"], "M8[D]")


def explained(*args, **options):
    return sw.explain(lambda: sw.aggregate(*args, **options))


def drawing(explanation):
    return explanation._scene().panels[0].drawing


def looks(explanation, role):
    (grid,) = (one for one in drawing(explanation).grids if one.title == role)
    return [cell.paint.look for cell in grid.sheets[0].cells.values()]


@pytest.mark.parametrize("seed", range(4))
def test_a_cells_sources_alone_give_its_value(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        call = random_call(rng, budget=40)
        explanation = explained(reduce=call.names, **call.options())
        (step,), name = explanation.steps, call.names[0]
        assert "not drawn" not in said(explanation)
        assert max(map(len, str(explanation).splitlines())) <= 80
        assert step.bytes_copied == sum(result.nbytes for result in explanation.result)
        for at in step._record.facts.landings:
            sources = step.sources(at)
            terms = [call.src[place] for role, place in sources if role == "src"]
            weights = [call.weight[place] for role, place in sources if role == "weight"]
            if not terms:
                assert call.expected("count")[at] == 0
                continue
            alone = replace(
                call,
                src=np.array(terms),
                groups=np.zeros(len(terms), int),
                weight=np.array(weights) if weights else None,
                **{"dim": 0, "size": 1, "take": None, "fill": 0, "skipna": False},
            )
            assert not any(term is np.ma.masked for term in terms)
            assert len(terms) == (1 if name in ("first", "last") else call.expected("count")[at])
            assert_close(np.array([explanation.result[0][at]]), alone.expected(name))


@pytest.mark.parametrize(
    ("src", "reduce", "options", "text"),
    [
        (X, "add", {}, "src[0] + src[1] + src[2] = 1 + 3 + 8 = 12"),
        (X, "mul", {}, "1 * 3 * 8 = 24"),
        (WITH_NANS, "count", {"fill": 7, "skipna": True}, "out[2] = 0, as nothing is left here"),
        (X, "count", {}, "out[2] = count(src[3]) = count(5) = 1"),
        (X, "var", {}, "var(1, 3, 8) = 13"),
        (X, "var", {}, "var(src[3]) = var(5) = nan"),
        (X, "std", {"correction": 2}, "over (count - 2). The std is its root."),
        ([1, 2, 5, 5], "mean", {"out": np.zeros(3, "f4")}, "(1 + 2 + 5) / 3 = 2.67"),
        (X, "first", {}, "first(1, 3, 8) = 1"),
        (X, "logsumexp", {}, "logsumexp(1, 3, 8) = 8.01"),
        (X, "average", {}, "average(1, 3, 8) = 4"),
        (X, "average", {"weight": [2, 1, 1, 1]}, "(2*1 + 1*3 + 1*8) / (2 + 1 + 1) = 3.25"),
        (X, "mean", {"weight": [2, 1, 1, 1]}, "(2*1 + 1*3 + 1*8) / 3 = 4.33"),
        (X, ["max", "std"], {}, "out is the first of the results (max, std)"),
        (np.int8([100] * 4), "sum", {"dtype": "i8"}, "100 + 100 + 100 = 300"),
        (np.int8([1] * 4), "sum", {"dtype": "f4", "weight": [0.5] * 4}, "0.5*1 = 1.5"),
        (WITH_NANS, "mean", {"skipna": True}, "(1 + 8) / 2 = 4.5, skipping src[1]"),
        (WITH_NANS, "max", {"skipna": True}, "nan, as nothing is left here, skipping src[3]"),
        (WITH_NANS, "sum", {}, "1 + nan + 8 = nan"),
        (DAYS, "mean", {"skipna": True}, "(2024-01-01 + 2024-01-05) / 2 = 2024-01-03"),
        (DAYS, "max", {}, "max(2024-01-01, NaT, 2024-01-05) = NaT"),
        (DAYS - DAYS[0], "sum", {"skipna": True}, "0 days + 4 days = 4 days"),
        (np.array(["a", "b", "<c>", "d"]), "last", {"fill": ""}, "last(a, b, <c>) = <c>"),
    ],
)
def test_formulas(src, reduce, options, text):
    explanation = explained(src, GROUPS, reduce, **options)
    assert text in said(explanation)
    assert "<c>" not in explanation._repr_html_()


@pytest.mark.parametrize(
    "operands",
    [
        {"src": np.array([1, np.nan, 8, 5])},
        {"src": np.ma.array(X, mask=[0, 1, 0, 0])},
        {"groups": np.ma.array([0, 99, 0, 2], mask=[0, 1, 0, 0])},
        {"take": np.ma.array([0, 99, 2, 3], mask=[0, 1, 0, 0])},
        {"weight": np.ma.array(np.ones(4), mask=[0, 1, 0, 0])},
        {"src": np.array([1, np.inf, 8, 5]), "weight": [1, 0, 1, 1]},
    ],
)
def test_a_missing_term_takes_no_part(operands):
    explanation = explained(**{"src": X, "groups": GROUPS} | operands, skipna=True)
    assert [at for role, at in explanation.steps[0].sources(0) if role == "src"] == [(0,), (2,)]
    assert looks(explanation, "src") == [Look.LIT, Look.DIM, Look.LIT, Look.LIT]
    assert ("--" in said(explanation).split()[1:]) == any(map(np.ma.is_masked, operands.values()))
    assert "99" not in said(explanation).partition("groups")[2]


def test_missing_terms_in_a_large_array():
    src, groups = np.arange(200.0), np.arange(200) // 4
    src[[1, 197]] = np.nan
    explanation = explained(src, groups, skipna=True)
    assert looks(explanation, "src")[:3] == [Look.LIT, Look.DIM, Look.LIT]
    with pytest.raises(sw.IndexRangeError, match=r"focus=\(49,\)"):
        explanation.steps[0].sources(49)
    focused = sw.explain(lambda: sw.aggregate(src, groups, skipna=True), focus=49)
    assert focused.steps[0].sources(49) == [("src", (e,)) for e in (196, 198, 199)]


def test_first_passes_over_the_rest():
    explanation = explained(np.array([np.nan, 3, 8, 5]), GROUPS, "first", skipna=True)
    assert looks(explanation, "src") == [Look.DIM, Look.LIT, Look.HIDDEN, Look.LIT]
    assert "passed over" in said(explanation)


def test_times_are_shown_as_times():
    assert "2024-03-01T00" in said(sw.explain(sw.index_select, DAYS.astype("M8[ns]"), 0, [3, 1]))
    assert "NaT" in said(sw.explain(DAYS))


@pytest.mark.parametrize(
    ("src", "reduce", "options", "text", "fix"),
    [
        (X, "varr", {}, "not 'varr'", "reduce='var'"),
        (X, ("sum", "meddian"), {}, "not 'meddian'", "reduce=('sum', 'median')"),
        (X, ("sum", "mode"), {}, "not 'mode'", None),
        (X, (), {}, "at least one", None),
        (X, ("sum", "max"), {"out": np.zeros(3)}, "out= needs one reducer", None),
        (X, "first", {"return_arg": True}, "return_arg needs", "return_arg=False"),
        (np.ma.array(X, mask=[0, 1, 0, 0]), "sum", {}, "src is masked", "skipna=True"),
        (X, "sum", {"dtype": "i8"}, "src has dtype float64, which does not convert", "dtype=None"),
        (np.arange(4), "var", {"dtype": "i8"}, "the var needs a float", "dtype=None"),
        (np.arange(4), "max", {}, "a group has no values", "fill=0"),
        (DAYS, ("min", "sum"), {}, "cannot take the sum of dtype datetime64[D]", None),
    ],
)
def test_a_wrong_option_gets_the_fix_that_runs(src, reduce, options, text, fix):
    found = notes(explained(src, GROUPS, reduce, **options))
    assert text in found["error"]
    assert found.get("fix") == (fix and f"Did you mean {fix}?")


@pytest.mark.parametrize(
    ("src", "options", "why"),
    [
        (np.ma.array(X), {"size": 2}, "Dim 0 of out has size 2"),
        (X, {"take": np.ma.array([9, 8, 7, 1], mask=X < 2)}, "2 values in"),
    ],
)
def test_an_index_out_of_range_beside_a_mask(src, options, why):
    assert why in notes(explained(src, GROUPS, "var", skipna=True, **options))["why"]


def test_a_scatter_is_sent_to_aggregate_for_a_statistic():
    assert "aggregate takes 'var'" in said(sw.explain(sw.index_reduce, X, 0, GROUPS, X, "var"))


@pytest.mark.parametrize("framework", ["torch", "paddle"])
@pytest.mark.parametrize("skipna", [False, True])
@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("count", "any", "all")])
def test_each_drawn_gradient_is_the_frameworks(framework, name, skipna):
    lib, rng = pytest.importorskip(framework), np.random.default_rng(0)
    src = rng.integers(1, 3, (7, 2)).astype(np.float32)  # with ties
    src[rng.random(src.shape) < 0.3 * skipna] = np.nan
    given = {"src": src, "weight": np.float32([1, 1, 1, 2, 0.5, 3, 2])}
    tensor = lib.tensor if framework == "torch" else lib.to_tensor
    tracking = {"requires_grad": True} if framework == "torch" else {"stop_gradient": False}
    leaves = {role: tensor(values, **tracking) for role, values in given.items()}

    def program():
        options = {"reduce": name, "skipna": skipna, "dtype": "float64"}
        out = sw.aggregate(groups=[0, 0, 0, 2, 2, 3, 0], **leaves, **options)
        out.backward(tensor(rng.random((4, 2))))

    explanation = sw.explain(program)
    gradients = explanation.steps[0]._record.gradients
    assert gradients.keys() == leaves.keys()
    for role, gradient in gradients.items():
        real = leaves[role].grad.numpy()
        drawn = [gradient.inflows[at].total for at in np.ndindex(real.shape)]
        np.testing.assert_allclose(drawn, real.ravel(), rtol=1e-5, atol=1e-6)
    assert str(explanation).count("backward:") == 2


def test_several_results_have_no_one_gradient_to_draw():
    torch = pytest.importorskip("torch")

    def program(x):
        both = sw.aggregate(x, GROUPS, ("sum", "max"))
        (both[0] + both[1]).sum().backward()

    text = said(sw.explain(program, torch.tensor(X, requires_grad=True)))
    assert "both[0]" in text
    assert ".grad" not in text


@pytest.mark.parametrize(
    ("name", "formula"),
    [("scatter_std", "var(1, 3, 8) = 8.67"), ("scatter_logsumexp", "logsumexp(1, 3, 8) = 8.01")],
)
def test_torch_scatters_composites_say_what_is_drawn(name, formula):
    torch = pytest.importorskip("torch")
    from stridewise.compat import torch_scatter

    explanation = sw.explain(getattr(torch_scatter, name), torch.tensor(X), torch.tensor(GROUPS))
    assert [step.op for step in explanation.steps] == [name]
    assert formula in said(explanation)
    assert f"{name} goes on to" in said(explanation)
    failed = sw.explain(getattr(torch_scatter, name), torch.tensor(X), torch.tensor(GROUPS) - 1)
    assert "groups[0] = -1, but valid values are 0 to 1" in said(failed)

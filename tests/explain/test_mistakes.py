"""Well-known mistakes get the right advice, and the correct code that resembles them gets none."""

import numpy as np
import pytest

from tests.explain.programs import explained, notes, said, warnings_of

torch = pytest.importorskip("torch")


@pytest.fixture(params=["torch", "numpy", "paddle"])
def lib(request):
    return pytest.importorskip(request.param)


def array(lib, values):
    return (lib.to_tensor if lib.__name__ == "paddle" else lib.asarray)(np.array(values))


def test_a_repetition_penalty_writes_equal_values():
    s, ids = torch.arange(10.0).view(2, 5), torch.tensor([[1, 1, 3], [0, 4, 0]])
    explanation = explained("s.scatter(1, ids, s.gather(1, ids) / 2)", s=s, ids=ids)
    assert [step.op for step in explanation.steps] == ["gather", "scatter"]
    assert warnings_of(explanation) == []


def test_splitting_heads():
    x = torch.arange(48).view(2, 4, 6)
    (warning,) = warnings_of(explained("x.view(2, 2, 4, 3)", x=x))
    assert warning.endswith("Did you mean x.view(2, 4, 2, 3).transpose(1, 2)?")
    fixed = explained("heads = x.view(2, 4, 2, 3).transpose(1, 2)", x=x)
    assert torch.equal(fixed.result["heads"][:, 1], x[..., 3:])
    assert warnings_of(fixed) == []


@pytest.mark.parametrize(
    ("shape", "change"),
    [
        ((4, 16, 10, 10), "changes from 4 to 16"),
        ((8, 16, 10, 10), "changes from 8 to 32"),
        ((4, 16, 6, 6), "would change"),
    ],
)
def test_flattening_feature_maps_to_the_wrong_width(shape, change):
    text, sample = said(explained("x.view(-1, 400)", x=torch.ones(shape))), np.prod(shape[1:])
    assert f"has {sample:,} elements, not 400, so the batch size {change}" in text
    assert f"Did you mean x.flatten(1), of shape ({shape[0]}, {sample})?" in text
    assert "permute" not in text
    assert warnings_of(explained(f"x.view(-1, {sample})", x=torch.ones(shape))) == []


def test_the_new_dim_of_an_index_in_the_wrong_place():
    logits, ids = torch.ones(2, 3, 5), torch.zeros(2, 3).long()
    (warning,) = warnings_of(explained("logits.gather(2, ids[:, None, :])", logits=logits, ids=ids))
    assert warning.endswith("Did you mean ids[..., None], of shape (2, 3, 1)?")


def test_a_token_past_the_end_of_an_embedding():
    explanation = explained(
        "table(ids)", table=torch.nn.Embedding(27, 3), ids=torch.tensor([1, 27])
    )
    assert notes(explanation)["fix"].startswith("Did you mean a table of 28 rows")


@pytest.mark.parametrize(
    ("code", "why", "fix"),
    [
        ("a[9]", "valid: -4 to 3", None),
        ("n = 4\na[:n / 2]", "the float 2.0", "a[:n // 2]"),
        ("m[[0, 1], [0, 1, 2]]", "[(2,), (3,)] do not broadcast", None),
    ],
)
@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_a_bad_key(kind, code, why, fix):
    lib = pytest.importorskip(kind)
    found = notes(explained(code, a=lib.arange(4), m=lib.ones((3, 3))))
    assert why in found["why"]
    assert fix in found["fix"] if fix else "fix" not in found


@pytest.mark.parametrize("ending", ["picked - target", "(target - picked * picked) ** 2"])
def test_a_gathered_column_against_a_row(lib, ending):
    q, a = array(lib, np.arange(12.0).reshape(4, 3)), array(lib, [[2], [0], [1], [2]])
    gather = "q.gather(1, a)" if lib is torch else "lib.take_along_axis(q, a, 1)"
    names = {"lib": lib, "q": q, "a": a, "target": array(lib, [1.0, 2, 3, 4])}
    explanation = explained(f"picked = {gather}\n{ending}", **names)
    (warning,) = warnings_of(explanation)
    assert "broadcast to (4, 4)" in warning
    assert ".squeeze(-1), for a result of shape (4,)" in warning
    assert explanation._scene().panels[-1].drawing.grids[-1].captions == ("(4, 4)",)
    meant = explained("target[:, None] - target", **names)
    assert (meant.steps[-1].op, warnings_of(meant)) == ("broadcast", [])


def test_a_column_is_followed_through_work_in_place():
    names = {"q": torch.ones(4, 3), "a": torch.ones(4, 1).long(), "target": torch.ones(4)}
    assert len(warnings_of(explained("q.gather(1, a).add_(1) * 2 - target", **names))) == 1


def test_a_column_of_indices_against_a_range(lib):
    names = {"lib": lib, "q": array(lib, np.ones((4, 3))), "a": array(lib, [[2], [0], [1], [2]])}
    explanation = explained("q[lib.arange(4), a]", **names)
    assert "of shapes (4,) and (4, 1), broadcast to (4, 4)" in warnings_of(explanation)[0]
    assert "pair up cell by cell" not in said(explanation)
    assert warnings_of(explained("q[lib.arange(4), a[:, 0]]", **names)) == []
    assert warnings_of(explained("q[lib.arange(4)[:, None], a]", **names)) == []


def test_a_mask_of_integers(lib):
    x = array(lib, [5, 6, 7, 8])
    explanation = explained("x[keep]", x=x, keep=array(lib, [1, 0, 0, 1]))
    assert "A mask must be bool. Did you mean keep == 1?" in notes(explanation)["note"]
    assert warnings_of(explanation) == []
    assert notes(explained("x[keep]", x=x, keep=array(lib, [1, 0, 2, 1]))) == {}


def test_a_swap_of_rows_through_views(lib):
    m = array(lib, np.arange(6).reshape(3, 2))
    (warning,) = warnings_of(explained("m[0], m[1] = m[1], m[0]", m=m))
    assert m.tolist() == [[2, 3], [2, 3], [4, 5]]
    assert "This swap loses a row" in warning
    assert warning.endswith("Did you mean m[[0, 1]] = m[[1, 0]]?")
    assert warnings_of(explained("m[[0, 2]] = m[[2, 0]]", m=m)) == []


def test_a_swap_of_numpys_cells_loses_nothing():
    a = np.arange(3)
    assert warnings_of(explained("a[0], a[1] = a[1], a[0]", a=a)) == []
    assert a.tolist() == [1, 0, 2]


def test_fractions_assigned_into_integers():
    explanation = explained("a[[0, 1]] = [0.5, 1.7]", a=np.arange(3))
    assert "out[1] = value[1] = 1.7, stored as 1" in said(explanation)
    assert "[0.5][1.7]" in said(explanation)
    assert "fractions are dropped" in warnings_of(explanation)[0]
    assert warnings_of(explained("a[[0, 1]] = [3.0, 1.0]", a=np.arange(3))) == []


@pytest.mark.parametrize(
    ("code", "why", "fix"),
    [
        (
            "x @ x",
            "Each row of (4, 3) has 3 values and each column of (4, 3) has 4",
            "x @ x.T? Or x.T @ x?",
        ),
        ("x + v", "the sizes 3 and 4 in dim -1", "v[:, None], of shape (4, 1)"),
        ("cat([x, x[:, :2]])", "equal sizes in every dim but 0", "=1"),
        ("cat([x, v], 1)", "the same number of dims", "v[:, None]"),
        ("cat([x, x[:2, :2]])", "equal sizes in every dim but 0", None),
        ("lib.stack([x, x[:2]])", "stack needs equal shapes", None),
        ("lib.split(x, [1, 1] if lib.__name__ != 'numpy' else 3)", "must add up to that", None),
        ("lib.vstack([x, v])", "equal sizes in every dim but 0", None),
        ("x.sum(2)", "there is no dim 2", None),
    ],
)
def test_shapes_that_do_not_fit(lib, code, why, fix):
    code = code.replace("cat(", "lib.concatenate(" if lib is np else "lib.concat(")
    found = notes(explained(code, lib=lib, x=lib.ones((4, 3)), v=lib.ones((4,))))
    assert why in found["why"]
    assert fix in found["fix"] if fix else "fix" not in found


@pytest.mark.parametrize(
    ("scores", "target", "why", "fix"),
    [
        ((2, 4, 5), torch.ones(2, 4).long(), "classes along dim 1", "scores.transpose(1, 2)"),
        ((4, 5), torch.ones(4, 1).long(), "It has shape (4, 1)", "target.squeeze(1)"),
        ((4, 5), torch.ones(4), "holds float32", "target.long()"),
        ((2, 5), torch.tensor([1, 5]), "5 classes, from 0 to 4", "target - 1"),
        ((4, 5), torch.ones(3).long(), "It has shape (3,)", None),
    ],
)
def test_a_loss_that_fails(scores, target, why, fix):
    names = {"F": torch.nn.functional, "scores": torch.ones(scores), "target": target}
    found = notes(explained("F.cross_entropy(scores, target)", **names))
    assert why in found["why"]
    assert fix in found["fix"] if fix else "fix" not in found


def test_a_layer_of_the_wrong_width():
    found = notes(explained("layer(x)", layer=torch.nn.Linear(400, 10), x=torch.ones(4, 576)))
    assert "The layer takes 400 features" in found["why"]
    assert "Linear(576, 10)" in found["fix"]


def test_trying_a_fix_changes_nothing():
    x, source = torch.zeros(3), torch.tensor([1.0, 2.0], requires_grad=True)
    state = torch.get_rng_state()
    explanation = explained("x.scatter_(0, index, s)", x=x, index=torch.tensor([1, 1]), s=source)
    assert "x.scatter_add_(0, index, s)" in warnings_of(explanation)[0]
    assert (x.tolist(), x._version) == ([0, 2, 0], 1)
    assert torch.equal(state, torch.get_rng_state())

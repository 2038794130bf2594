"""The gradient that is drawn is the one that the framework computed."""

import numpy as np
import pytest

import stridewise as sw
from tests.explain.programs import said

torch = pytest.importorskip("torch")
INDEX, CELLS = torch.tensor([2, 0, 2]), torch.tensor([[2, 0], [2, 1], [0, 0]])


def test_why_a_gradient_is_two():
    def program(x):
        picked = x.gather(0, torch.tensor([[0, 1], [0, 0]]))
        picked.sum().backward()

    text = said(sw.explain(program, torch.ones(2, 2, requires_grad=True)))
    assert "x.grad[0,0] = picked.grad[0,0] + picked.grad[1,0] = 1 + 1 = 2" in text
    assert "x.grad[1,0] = 0, as nothing flows back to it" in text


@pytest.mark.parametrize(
    ("op", "sentence"),
    [("index_add", "gets out's gradient unchanged"), ("index_copy", "unless it was overwritten")],
)
def test_the_gradient_of_a_scatters_input_has_its_own_sentence(op, sentence):
    x = torch.ones(3, 2, requires_grad=True)
    explanation = sw.explain(lambda: getattr(x, op)(0, INDEX, torch.ones(3, 2)).sum().backward())
    backward = said(explanation).partition("backward:")[2]
    assert sentence in backward
    assert "dim 0: down" in backward


@pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
@pytest.mark.parametrize("side", [3, 40])
@pytest.mark.parametrize(
    "call",
    [
        "x[INDEX]",
        "x[INDEX, 1:]",
        "x[x > 0.5]",
        "x.gather(0, CELLS)",
        "x.take_along_dim(CELLS, 0)",
        "x.topk(2, dim=0).values",
        "torch.nn.functional.embedding(CELLS, x)",
        "torch.nn.functional.embedding(CELLS, x, padding_idx=0)",
        "sw.index_select(x, 0, INDEX, ignore_index=0)",
        "sw.at(x)[INDEX].add(v)",
        "sw.at(x)[INDEX].set(v)",
        "x.index_add(0, INDEX, v, alpha=3)",
        "x.index_copy(0, INDEX, v)",
        "x.index_put((INDEX,), v)",
        "x.scatter_reduce(0, CELLS, v, 'amax')",
        "x.scatter_reduce(0, CELLS, v, 'mean', include_self=False)",
        "sw.index_reduce(x, 0, INDEX, v, 'prod')",
        "sw.aggregate(v, INDEX, 'mean', take=[1, 1, 0], weight=w)",
    ],
)
def test_each_drawn_cell_is_the_frameworks_gradient(call, side):
    torch.manual_seed(0)
    shapes = {"x": (side, 2), "v": (3, 2), "w": (3,)}
    leaves = {name: torch.rand(shape, dtype=torch.float64) for name, shape in shapes.items()}

    def program():
        out = eval(call, globals(), {n: leaf.requires_grad_() for n, leaf in leaves.items()})
        out.backward(upstream := torch.rand_like(out))
        return upstream

    explanation = sw.explain(program)
    gradients = explanation.steps[-1]._record.gradients
    owners = {"input": "x", "weight": "w" if "weight" in call else "x"}
    assert len(gradients) == sum(leaf.grad is not None for leaf in leaves.values())
    for role, gradient in gradients.items():
        real = leaves[owners.get(role, "v")].grad
        for at, inflow in gradient.inflows.items():
            total = sum(one.factor * explanation.result[one.out_at] for one in inflow.shares)
            assert float(total) == pytest.approx(real[at].item())
            assert gradient.values.values[at] == pytest.approx(real[at].item())
    assert str(explanation).count("backward") == len(gradients)
    assert "<svg" in explanation._repr_html_()


def test_nothing_is_added_once_recording_has_ended():
    x = torch.ones(3, requires_grad=True)
    explanation = sw.explain(lambda: x[INDEX])
    explanation.result.sum().backward()
    assert "backward" not in str(explanation)
    assert x.grad.tolist() == [1, 0, 2]


def test_under_paddle():
    paddle = pytest.importorskip("paddle")

    def program(x):
        y = paddle.index_select(x, paddle.to_tensor([1, 1]))
        (3 * y).sum().backward()

    x = paddle.to_tensor(np.ones(2), stop_gradient=False)
    assert "x.grad[1] = y.grad[0] + y.grad[1] = 3 + 3 = 6" in said(sw.explain(program, x))
    assert x.grad.tolist() == [0, 6]

"""Programs that a graph run op by op, or a careless rewrite, would get wrong."""

import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

from torch.nn.functional import dropout  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from stridewise._accelerate.backend import backend  # noqa: E402

pytestmark = [pytest.mark.usefixtures("any_size"), pytest.mark.filterwarnings("ignore")]


def outcome(program):
    torch.manual_seed(0)
    x = torch.randn(6, 3, dtype=torch.float64, requires_grad=True)
    result = program(x * 1, torch.randint(6, (20,)), torch.randint(6, (20,)))
    return result, torch.autograd.grad(result.sin().sum(), x)


def layer(x, i, j):
    return dropout(torch.zeros_like(x).index_add(0, j, x[i]), 0.5).sin()


def changed_index(x, i, j):
    result = x.index_add(0, j, torch.ones(20, 3, dtype=x.dtype))
    j.zero_()
    return result


def keyword_target(x, i, j):
    total = torch.zeros_like(x)
    torch.index_put_(input=total, indices=(j,), values=x[i], accumulate=True)
    return total


def reshaped_without_grad(x, i, j):
    with torch.no_grad():
        flat = x.t().reshape(-1)
    flat += x.sum()
    return flat


def one_true(x, i, j):
    mask = torch.arange(6) == i[0]
    return x - x[mask] + x[mask.nonzero().squeeze()].dim()


PROGRAMS = {
    "checkpoint": lambda *given: checkpoint(layer, *given, use_reentrant=False),
    "reshape under vmap": lambda x, i, j: torch.vmap(lambda row: row.reshape(-1, 1))(x.t()),
    "tiny divisor": lambda x, i, j: x.index_add(0, j, (x * 1e-170)[i] / (x[i, :1] * 1e-170)),
    **{f.__name__: f for f in (changed_index, keyword_target, reshaped_without_grad, one_true)},
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.parametrize(
    "wrap", [sw.accelerate, torch.compile(backend=backend)], ids=["sw", "torch"]
)
def test_it_means_the_same(program, wrap):
    fast = wrap(program)
    for _ in range(3):
        torch.testing.assert_close(outcome(fast), outcome(program))


def test_a_checkpoint_is_fused_inside_and_may_lie_outside(capsys):
    outcome(sw.accelerate(PROGRAMS["checkpoint"], report=True))
    assert "fused" in capsys.readouterr().out
    fast = sw.accelerate(layer)
    for _ in range(3):
        found = outcome(lambda *given: checkpoint(fast, *given, use_reentrant=False))
        torch.testing.assert_close(found, outcome(layer))


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


def test_the_second_order_of_a_custom_function():
    def second(wrap):
        x = torch.ones((), requires_grad=True)
        (first,) = torch.autograd.grad(
            wrap(lambda x: Cube.apply(x) + x**2)(x), x, create_graph=True
        )
        return torch.autograd.grad(first, x)[0]

    assert second(sw.accelerate) == second(torch.compile(backend=backend)) == 8


def test_one_models_mistake_does_not_slow_another(capsys):
    with pytest.raises(RuntimeError):
        sw.accelerate(layer)(torch.ones(6, 3), torch.zeros(4, dtype=int), torch.zeros(5, dtype=int))
    outcome(sw.accelerate(layer, report=True))
    assert "fused" in capsys.readouterr().out


@pytest.mark.parametrize(
    "divide",
    [
        lambda powers, sums, j: powers / (sums[j] + 1e-16),
        lambda powers, sums, j: powers / sums.clamp(min=1e-16)[j],
        lambda powers, sums, j: torch.div(powers, sums.add_(1e-16).index_select(0, j)),
    ],
)
def test_spellings_of_a_softmax(divide, capsys):
    def softmax(x, i, j):
        scores = x[i]
        peaks = torch.zeros_like(x).index_reduce(0, j, scores, "amax", include_self=False)
        powers = (scores - peaks[j].detach()).exp()
        return dropout(divide(powers, torch.zeros_like(x).index_add(0, j, powers), j), 0.0).mul_(2)

    torch.testing.assert_close(outcome(sw.accelerate(softmax, report=True)), outcome(softmax))
    assert "fused as a softmax" in capsys.readouterr().out

"""The user's Python runs as it is written, on every call."""

import random
import traceback
from functools import partial

import numpy as np
import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

from torch.nn.functional import dropout  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from stridewise._accelerate import bypass  # noqa: E402
from stridewise._accelerate.backend import backend  # noqa: E402
from tests.accelerate.graphs import check, graph, largest_allocation, sums  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("edges", [10, 15_000, 20_000, 200_000])
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_sends_the_gradient_to_the_source(edges, reentrant):
    fast = sw.accelerate(sums)
    sources, targets = torch.zeros(edges, dtype=int), torch.ones(edges, dtype=int)
    for _ in range(4):
        x = torch.ones(2, 32, requires_grad=True)
        checkpoint(fast, x, sources, targets, use_reentrant=reentrant).sum().backward()
        assert x.grad[:, 0].tolist() == [edges, 0]


@pytest.mark.parametrize("fused_run", [0, 1])
def test_the_two_runs_of_a_checkpoint_may_take_different_routes(fused_run):
    def model(x, sources, targets):
        rows = (x[sources] * x[targets, :1]).relu()
        return x.index_reduce(0, targets, rows, "amax") + x.index_add(0, sources, rows)

    x, *indices = graph()
    routes = [model, sw.accelerate(model)][:: 1 if fused_run else -1]
    found = checkpoint(
        lambda x: routes.pop(0)(x, *indices), x.requires_grad_(), use_reentrant=False
    )
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sum(), x) for y in (found, model(x, *indices)))
    )


class Layer(torch.nn.Module):
    k = 1

    def __init__(self):
        super().__init__()
        self.inner = torch.nn.Identity()

    def forward(self, x, sources, targets):
        rows = self.inner(x[sources])
        if rows.requires_grad:
            rows.register_hook(lambda grad: grad * self.k)
        return torch.zeros_like(x).index_add(0, targets, rows)


def test_hooks_run_once_whenever_they_are_added():
    model, calls = Layer(), []
    fast = sw.accelerate(model)
    fast.register_forward_hook(lambda *_: calls.append("own"))
    fast(*graph())
    fast.inner.register_forward_hook(lambda *_: calls.append("inner"))
    with torch.nn.modules.module.register_module_forward_hook(lambda m, *_: calls.append(m)):
        fast(*graph())
    assert calls == ["own", model.inner, "inner", model, "own"]


def test_a_tensor_hook_reads_what_is_current():
    model, (x, sources, targets) = Layer(), graph()
    total = sw.accelerate(model)(x.requires_grad_(), sources, targets).sum()
    model.k = 3
    total.backward()
    assert type(x.grad) is torch.Tensor and torch.equal(x.grad[:, 0], 3.0 * sources.bincount())


def test_a_hook_that_appends_to_a_list_costs_nothing(report):
    model, seen, given = Layer(), [], graph()
    model.register_forward_hook(lambda module, inputs, output: seen.append(output))
    fast = sw.accelerate(model, report=True)
    for _ in range(70):
        fast(*given)
    assert len(seen) == 70 and {outcome for _, outcome in report()} == {"fused"}


def test_the_last_model_of_a_sweep_is_fused(report):
    for width in range(8, 58):
        sw.accelerate(Layer(), report=True)(*graph(70_000, width))
    assert [outcome for _, outcome in report()] == ["fused"] * 100


def test_an_augmented_matmul_makes_a_new_tensor():
    def model(x, w):
        h = x
        h @= w
        return h + x

    fast = sw.accelerate(model)
    for _ in range(3):
        assert fast(torch.ones(2, 2), torch.full((2, 2), 5.0)).tolist() == [[11, 11], [11, 11]]


def test_random_draws_and_numpy_are_their_own():
    def draws():
        sums(*graph())
        total = np.cumsum(np.full(3, 2**30, np.int32)).tolist()
        return np.random.randint(10**9), random.random(), torch.rand(()), total

    def seeded(function):
        np.random.seed(1), random.seed(1), torch.manual_seed(1)
        return [function() for _ in range(3)]

    assert seeded(sw.accelerate(draws)) == seeded(draws)


def test_nothing_is_compiling():
    assert sw.accelerate(lambda: torch.compiler.is_compiling())() is False


def test_asserts_and_handlers_work():
    def model(x, index):
        assert (x >= 0).all()
        try:
            return x[index]
        except IndexError:
            return "caught"

    fast, (x, index, _) = sw.accelerate(model), graph()
    assert fast(x, index + 1) == "caught"
    with pytest.raises(AssertionError):
        fast(-x, index)


def test_an_error_under_no_grad_leaves_gradients_on():
    fast, (x, sources, targets) = sw.accelerate(torch.no_grad()(sums)), graph()
    with pytest.raises(IndexError):
        fast(x, sources + 1, targets)
    assert torch.is_grad_enabled() and not torch.overrides.has_torch_function((x,))


def failure(function, *args):
    with pytest.raises((IndexError, RuntimeError, TypeError)) as caught:
        function(*args)
    lines = [x.lineno for x in traceback.extract_tb(caught.tb) if "/tests/" in x.filename]
    return caught.type, str(caught.value), lines


def on_two_lines(x, sources, targets):
    rows = x.index_select(0, sources)
    return torch.zeros_like(x).index_add_(0, targets, rows)


@pytest.mark.parametrize("value", [50, -1])
@pytest.mark.parametrize("which", [1, 2])
def test_a_bad_index_raises_torchs_own_error_on_its_own_line(which, value):
    fast, given = sw.accelerate(on_two_lines), graph()
    for _ in range(3):
        fast(*given)
    given[which].numpy()[1] = value
    for _ in range(3):
        assert failure(fast, *given) == failure(on_two_lines, *given)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x, i: x.index_select(5, i),
        lambda x, i: x.index_select("rows", i),
        lambda x, i: x.index_select(0, i.short()),
        lambda x, i: x[i.float()],
        lambda x, i: x[i, i, i],
        lambda x, i: x[i > 0],
        lambda x, i: x.index_add(0, i, x),
        lambda x, i: x.index_add(0, i, x[i], alpha=1j),
        lambda x, i: x.long().index_add(0, i, x.long()[i], alpha=0.5).t().view(-1),
        lambda x, i: x.index_reduce(0, i, x[i], "sum"),
        lambda x, i: x.gather(0, i),
        lambda x, i: x.scatter_add(0, i[:, None], x[i].float()),
        lambda x, i: x.requires_grad_().index_add_(0, i, x[i]),
        lambda x, i: x[:1].expand(50, 8).index_add_(0, i, x[i]),
        lambda x, i: x.index_put((i,), x[i][None, None].expand(2, 1, -1, -1), accumulate=True),
        lambda x, i: x[i].mul_(x[i][None]),
        lambda x, i: x[i].sum(2),
        lambda x, i: x[i] @ x,
        lambda x, i: x[i].new_zeros(-1),
        lambda x, i: x.requires_grad_()[i].numpy(),
    ],
)
def test_a_mistake_raises_torchs_own_error(mistake):
    x, index, _ = graph()
    assert failure(sw.accelerate(mistake), x.clone(), index) == failure(mistake, x, index)


@pytest.mark.parametrize("escape", [lambda rows: rows, lambda rows: rows.as_subclass(torch.Tensor)])
def test_saved_rows_that_change_after_the_call_stop_the_backward_pass(escape):
    def model(x, sources, targets):
        rows = x[sources]
        return escape(rows), x.index_add(0, targets, rows * rows).sum()

    x, *indices = graph()
    rows, total = sw.accelerate(model)(x.requires_grad_(), *indices)
    rows.detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


def test_a_saved_index_that_changes_stops_the_backward_pass():
    x, sources, targets = graph()
    total = sw.accelerate(sums)(x.requires_grad_(), sources, targets).sum()
    sources.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


@pytest.mark.parametrize(
    "key",
    [
        lambda i, mask: mask,
        lambda i, mask: (..., mask[0, 0]),
        lambda i, mask: (slice(None), mask[0]),
        lambda i, mask: (i[:, None], slice(1, None, 2), -i),
        lambda i, mask: (None, i.view(2, 3), None),
        lambda i, mask: (slice(None), i, i),
        lambda i, mask: (slice(None), i, ..., i),
        lambda i, mask: (..., i, slice(None)),
        lambda i, mask: (1, slice(None), i),
        lambda i, mask: (i[0], i),
    ],
)
def test_keys_gather_what_torch_gathers(key, any_size, report):
    def gathered(x, i, mask):
        return x[key(i, mask)]

    x = torch.randn(4, 4, 4, requires_grad=True)
    given = x, torch.tensor([3, 0, 0, 1, 2, 2]), x > -0.5
    found, expected = sw.accelerate(gathered, report=True)(*given), gathered(*given)
    torch.testing.assert_close(found, expected, check_stride=True)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in (found, expected)))
    assert report()[0][1].startswith("replaced")


def test_an_ellipsis_between_two_large_indices():
    x, (r, c) = torch.randn(20, 20, 20), torch.randint(20, (2, 30_000))
    assert torch.equal(sw.accelerate(lambda: x[:, r, ..., c])(), x[:, r, ..., c])


@pytest.mark.parametrize("per_edge", [False, True])
@pytest.mark.parametrize(
    ("dtype", "x", "a", "scale"),
    [
        (torch.float16, 1e-3, 300, lambda rows, a: rows * a * a),
        (torch.float32, 1e-30, 1e-39, lambda rows, a: rows / a),
    ],
)
def test_scales_keep_their_order(dtype, x, a, scale, per_edge, report):
    def model(x, a):
        return torch.zeros_like(x).index_add(0, targets, scale(x[sources], a))

    sources, targets = torch.randint(2000, (20_000,)), torch.arange(20_000) % 2000
    given = (
        torch.full((2000, 32), x, dtype=dtype),
        torch.full((20_000, 1) if per_edge else (), a, dtype=dtype),
    )
    found = sw.accelerate(model, report=True)(*given)
    assert found.isfinite().all() and {outcome for _, outcome in report()} == {"fused"}
    torch.testing.assert_close(found, model(*given), rtol=1e-2, atol=0)


def test_a_softmax_of_nothing_but_minus_infinity_is_still_nan(any_size):
    def softmax(s, i):
        peaks = s.new_full((2,), -torch.inf).scatter_reduce(0, i, s, "amax")
        powers = torch.exp(s - peaks.gather(0, i))
        return powers / s.new_zeros(2).scatter_add(0, i, powers)[i]

    given = torch.tensor([-torch.inf, 2, 3]), torch.tensor([0, 1, 1])
    torch.testing.assert_close(sw.accelerate(softmax)(*given), softmax(*given), equal_nan=True)


def layer(x, i, j):
    return dropout(sums(x, i, j), 0.5).sin()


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


def long_loop(x, i, j):
    rows = x[i]
    for _ in range(600):
        rows = (rows + rows) * 0.5 + x[j] * 0.001
    return x.index_add(0, j, rows)


PROGRAMS = {
    "checkpoint": lambda *given: checkpoint(layer, *given, use_reentrant=False),
    "reshape under vmap": lambda x, i, j: torch.vmap(lambda row: row.reshape(-1, 1))(x.t()),
    "rows under vmap": lambda x, i, j: torch.vmap(torch.dot)(x[i], x[j]),
    "tiny divisor": lambda x, i, j: x.index_add(0, j, (x * 1e-170)[i] / (x[i, :1] * 1e-170)),
    **{f.__name__: f for f in (keyword_target, reshaped_without_grad, one_true, long_loop)},
}


def outcome(program):
    torch.manual_seed(0)
    x = torch.randn(6, 3, dtype=torch.float64, requires_grad=True)
    result = program(x * 1, torch.randint(6, (20,)), torch.randint(6, (20,)))
    return result, torch.autograd.grad(result.sin().sum(), x)


WRAPS = {"accelerate": sw.accelerate, "compile": partial(torch.compile, backend=backend)}


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        (name, wrap)
        for name in PROGRAMS
        for wrap in WRAPS
        if (name, wrap) != ("long_loop", "compile")
    ],
)
def test_it_means_the_same(name, wrap, any_size):
    fast = WRAPS[wrap](PROGRAMS[name])
    for _ in range(3):
        torch.testing.assert_close(outcome(fast), outcome(PROGRAMS[name]))


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
def test_the_second_order_of_a_custom_function(wrap):
    x = torch.ones((), requires_grad=True)
    (first,) = torch.autograd.grad(wrap(lambda x: Cube.apply(x) + x**2)(x), x, create_graph=True)
    assert torch.autograd.grad(first, x)[0] == 8


def test_a_batch_of_gradients(any_size):
    x, *indices = graph(60)
    jacobian = partial(torch.autograd.functional.jacobian, inputs=x, vectorize=True)
    found, expected = (
        jacobian(lambda x, f=f: f(x * x, *indices)) for f in (sw.accelerate(sums), sums)
    )
    assert torch.equal(found, expected)


def is_watched():
    return torch.overrides.has_torch_function((torch.empty(0),))


class Holder:
    def __init__(self, edges):
        self.store = {"graph": graph(edges)}


@pytest.mark.parametrize("packed", [graph, Holder])
def test_a_model_runs_with_no_mode_while_its_indexing_is_small(packed):
    def model(given):
        sums(*(given if packed is graph else given.store["graph"]))
        return is_watched()

    fast = sw.accelerate(model)
    watched = [fast(packed(edges)) for edges in (900, 1000, 800, 130_000, 130_000, 700)]
    assert watched == [True, False, False, True, True, False]


class Stored(torch.nn.Module):
    def forward(self, x):
        return sums(x, *self.edge_index)


def test_a_stored_index_that_grows_is_fused_at_once():
    model, x = Stored(), graph()[0]
    fast = sw.accelerate(model)
    for edges in (100, 100, 130_000, *range(130_001, 130_012)):
        model.edge_index = torch.randint(50, (2, edges))
        assert edges == 100 or largest_allocation(lambda: fast(x)) < edges * 8 * 8
        assert torch.equal(fast(x), model(x))


def test_a_large_index_from_elsewhere_is_found_in_the_end():
    fast, given = sw.accelerate(lambda: (sums(*given), is_watched())[1]), graph(100)
    fast()
    given = graph()
    watched = [fast() for _ in range(bypass.MOST_UNWATCHED_CALLS + 3)]
    assert watched[-3:] == [True] * 3


def test_a_profiler_may_record_the_shapes_of_rows_that_escape():
    kept = []

    def model(x, sources, targets):
        rows = x[sources]
        kept[:] = rows, torch.nn.Parameter(rows.detach())
        return {"both": [rows * x[targets], rows], "view": rows[:, 1:]}

    with torch.profiler.profile(record_shapes=True, profile_memory=True):
        check(model, arguments := graph())
        sw.accelerate(model)(*arguments)
    assert isinstance(kept[1], torch.nn.Parameter)
    for rows in kept:
        np.testing.assert_array_equal(rows.detach().numpy(), arguments[0][arguments[1]])

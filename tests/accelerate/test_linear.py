"""Linear maps leave the edges, and more spellings of a gather or a scatter reach our kernels."""

import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

from torch.nn.functional import dropout, embedding, linear  # noqa: E402

from tests.accelerate.graphs import check, graph, largest_allocation  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

EDGES, WIDTH = 40_000, 64
ONE_ROW_AN_EDGE = EDGES * WIDTH * 8

# Each takes the rows of both ends, a few features of each edge, a weight and a bias.
MESSAGES = {
    "a gather": lambda i, j, e, w, b: linear(j, w[:, :WIDTH], b).relu(),
    "a cat": lambda i, j, e, w, b: linear(torch.cat([i, j, e], 1), w, b).tanh(),
    "a difference": lambda i, j, e, w, b: linear(torch.cat([i, j - i, e], -1), w).tanh(),
    "before a sum": lambda i, j, e, w, b: linear((i * j).tanh(), w[:, :WIDTH], b),
    "features": lambda i, j, e, w, b: (j + linear(e, w[:, :4], b)).relu(),
    "towers": lambda i, j, e, w, b: torch.stack(
        [linear(x, w[:32, :32]).tanh() for x in (i.view(-1, 2, 32)[:, 0], j[:, 32:])], 1
    ).flatten(1),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_no_product_is_written_out_for_each_edge(name, monkeypatch):
    monkeypatch.setattr("stridewise._accelerate.linear.MOST_RECOMPUTED", 1000)

    def model(x, e, w, b):
        return torch.zeros_like(x).index_add(
            0, targets, MESSAGES[name](x[targets], x[sources], e, w, b)
        )

    def gradients(function, create_graph=False):
        loss = function(*given).square().sum()
        return torch.autograd.grad(loss, given, materialize_grads=True, create_graph=create_graph)

    x, sources, targets = graph(EDGES, WIDTH)
    shapes = (EDGES, 4), (WIDTH, 2 * WIDTH + 4), (WIDTH,)
    given = [each.requires_grad_() for each in (x, *(torch.randn(s).double() / 8 for s in shapes))]
    fast, expected = sw.accelerate(model), gradients(model)
    for _ in range(3):  # the indices are new, and then sorted
        torch.testing.assert_close(found := gradients(fast), expected)
        assert {type(x) for x in found} == {torch.Tensor}
    assert largest_allocation(lambda: gradients(fast)) < ONE_ROW_AN_EDGE / 4

    def second_order(function):
        total = sum(x.square().sum() for x in gradients(function, create_graph=True))
        return torch.autograd.grad(total, given, materialize_grads=True)

    torch.testing.assert_close(found := second_order(fast), second_order(model))
    assert {type(x) for x in found} == {torch.Tensor}


def test_an_infinity_in_a_node_with_no_edges_reaches_no_gradient(any_size):
    def gradient(wrap):
        model = wrap(lambda: x.new_zeros(3, 4).index_add(0, index, linear(x[index], w).tanh()))
        return torch.autograd.grad(model().sum(), w)[0]

    x, w, index = torch.randn(3, 4), torch.randn(4, 4, requires_grad=True), torch.arange(8) % 2
    x[2] = torch.inf
    torch.testing.assert_close(gradient(sw.accelerate), gradient(lambda model: model))


def test_the_difference_of_far_positions_is_taken_first():
    def model(positions):
        return linear(positions[sources] - positions[targets], w)

    _, sources, targets = graph(200_000)
    positions, w = 1e6 + torch.rand(50, 3), torch.randn(8, 3)
    torch.testing.assert_close(sw.accelerate(model)(positions), model(positions))


def test_dropout_on_edges_draws_what_it_draws_in_torch():
    def model(x):
        torch.manual_seed(1)
        return x.index_add(0, targets, dropout(x[sources] * x[targets])), torch.rand(3)

    x, sources, targets = graph()
    torch.testing.assert_close(sw.accelerate(model)(x), model(x))


def adjacency(sources, targets, layout):
    ones = torch.linspace(0, 1, len(sources)).double()
    matrix = torch.sparse_coo_tensor(torch.stack([targets, sources]), ones, (5000, 5000))
    return matrix if layout == "coo" else getattr(matrix, f"to_sparse_{layout}")()


WAYS_IN = {
    "embedding": lambda x, s, t: x.index_add(0, t, embedding(s, x, padding_idx=3).relu()),
    "embedding, by torch's name": lambda x, s, t: x.index_add(0, t, torch.embedding(x, s)),
    "index_put": lambda x, s, t: x.index_put((t,), x[s], accumulate=True),
    "repeat": lambda x, s, t: x.scatter_add(
        0, t[:, None].repeat(1, WIDTH), x.gather(0, s[:, None].repeat(1, WIDTH))
    ),
    **{
        f"{product.__name__}, {layout}": lambda x, s, t, f=product, kind=layout: f(
            adjacency(s, t, kind), x
        )
        for product in (torch.sparse.mm, torch.matmul, torch.spmm)
        for layout in ("coo", "csr", "csc")
    },
}


@pytest.mark.parametrize("name", WAYS_IN)
def test_another_way_in_is_fused_in_both_passes(name, report, monkeypatch):
    from stridewise._accelerate import kernels

    def results(model):
        result = model(x, sources, targets)
        return result, *torch.autograd.grad(result.square().sum(), x)

    reductions, reduce = [], kernels.reduce
    monkeypatch.setattr(kernels, "reduce", lambda *given: reductions.append(1) or reduce(*given))
    x, (sources, targets) = torch.randn(5000, WIDTH).double(), torch.randint(5000, (2, EDGES))
    x.requires_grad_()
    torch.testing.assert_close(
        results(sw.accelerate(WAYS_IN[name], report=True)), results(WAYS_IN[name])
    )
    assert {outcome for _, outcome in report()} == {"fused"}
    assert len(reductions) >= (1 if name == "embedding" else 2)


@pytest.mark.parametrize(
    "options",
    [{}, {"padding_idx": 1}, {"scale_grad_by_freq": True}, {"sparse": True}, {"max_norm": 1.0}],
    ids=str,
)
def test_an_embedding_of_a_batch(options, any_size):
    def results(model):
        table = torch.arange(20.0).view(5, 4).requires_grad_()
        result = model(table)
        return result, table, torch.autograd.grad(result.square().sum(), table)[0].to_dense()

    tokens = torch.randint(5, (3, 7))

    def model(table):
        return embedding(tokens, table, **options)

    torch.testing.assert_close(results(sw.accelerate(model)), results(model))


def test_an_index_that_is_only_nearly_repeated(any_size):
    x, index = torch.randn(4, 3), torch.arange(9)[:, None].repeat(1, 3) % 4
    index[-1, -1] = 2
    assert torch.equal(sw.accelerate(torch.gather)(x, 0, index), x.gather(0, index))


@pytest.mark.parametrize("product_first", [False, True])
def test_a_term_that_is_used_many_times_is_visited_once(product_first):
    """The 2**40 paths through these sums could never be walked one by one."""

    def model(x, w):
        rows = x[sources] + x[targets]
        rows = linear(rows.tanh(), w) if product_first else rows
        for _ in range(40):
            rows = rows + rows
        rows = rows if product_first else linear(rows, w)
        return torch.zeros_like(x).index_add(0, targets, rows) / 2**40

    x, sources, targets = graph(10_000, WIDTH)
    check(model, (x, torch.randn(WIDTH, WIDTH).double() / 64))

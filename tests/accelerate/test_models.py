"""Unmodified models give torch's outputs and gradients, and do reach our kernels."""

import copy

import pytest

import stridewise as sw

torch = pytest.importorskip("torch")
# PyG replaces `torch.index_select`, so the samples that other tests use must take torch's first.
pytest.importorskip("torch.testing._internal.common_methods_invocations")
pyg = pytest.importorskip("torch_geometric")
nn, layers = torch.nn, pyg.nn

pytestmark = [pytest.mark.usefixtures("any_size"), pytest.mark.filterwarnings("ignore")]

NODES, EDGES, WIDTH = 23, 90, 6


def graph(nodes=NODES, edges=EDGES, targets=None):
    ends = [torch.randint(count, (edges,)) for count in (nodes, targets or nodes)]
    # Features after a ReLU, so that a max has ties.
    return torch.randn(nodes, WIDTH).relu(), torch.stack(ends)


def results(model, arguments):
    """The output, and its gradients for the parameters and for each float argument."""
    inputs = []

    def trainable(x):
        if isinstance(x, tuple):
            return tuple(map(trainable, x))
        if isinstance(x, torch.Tensor) and x.is_floating_point():
            inputs.append(x := x.clone().requires_grad_())
        return x

    torch.manual_seed(1)
    output = model(*map(trainable, arguments))
    if not torch.is_grad_enabled():
        return output, output.requires_grad
    wanted = [*inputs, *(model.parameters() if isinstance(model, nn.Module) else ())]
    return output, torch.autograd.grad(output.sin().sum(), wanted, materialize_grads=True)


def check(model, arguments, capsys, expect="fused", **tolerance):
    fast = sw.accelerate(copy.deepcopy(model), report=True)
    expected = results(model, arguments)
    for _ in range(3):  # an index is new, then sorted, and then known
        torch.testing.assert_close(
            results(fast, arguments), expected, **tolerance or {"rtol": 1e-4, "atol": 1e-4}
        )
    assert f"\n    {expect}" in capsys.readouterr().out


def linear(inputs=WIDTH, outputs=4):
    return nn.Linear(inputs, outputs)


# Each with what else it takes, one row an edge, and what must become of it.
LAYERS = {
    "GCN": (lambda: layers.GCNConv(WIDTH, 4), None, "fused"),
    "GCN, weighted": (lambda: layers.GCNConv(WIDTH, 4), (), "fused"),
    "SAGE": (lambda: layers.SAGEConv(WIDTH, 4), None, "fused"),
    "SAGE, max": (lambda: layers.SAGEConv(WIDTH, 4, "max"), None, "fused"),
    "SAGE, several": (lambda: layers.SAGEConv(WIDTH, 4, ["sum", "min", "mean"]), None, "fused"),
    "SAGE, softmax": (lambda: layers.SAGEConv(WIDTH, 4, "softmax"), None, "fused as a softmax"),
    "GraphConv": (lambda: layers.GraphConv(WIDTH, 4, "max"), (), "fused"),
    "GIN": (lambda: layers.GINConv(linear(), train_eps=True), None, "fused"),
    "GINE": (lambda: layers.GINEConv(linear()), (WIDTH,), "replaced"),
    "GAT": (lambda: layers.GATConv(WIDTH, 4, 2, dropout=0.3), None, "fused as a softmax"),
    "GATv2": (lambda: layers.GATv2Conv(WIDTH, 4, 2, edge_dim=3), (3,), "fused as a softmax"),
    "Transformer": (lambda: layers.TransformerConv(WIDTH, 4, 2), None, "fused as a softmax"),
    "Cheb": (lambda: layers.ChebConv(WIDTH, 4, 3), None, "fused"),
    "TAG": (lambda: layers.TAGConv(WIDTH, 4), (), "fused"),
    "SG": (lambda: layers.SGConv(WIDTH, 4, 2), None, "fused"),
    "APPNP": (lambda: layers.APPNP(3, 0.1), None, "fused"),
    "ARMA": (lambda: layers.ARMAConv(WIDTH, 4, 2), None, "fused"),
    "LG": (lambda: layers.LGConv(), None, "fused"),
    "GatedGraph": (lambda: layers.GatedGraphConv(WIDTH, 2), (), "fused"),
    "ResGated": (lambda: layers.ResGatedGraphConv(WIDTH, 4), None, "replaced"),
    "Edge": (lambda: layers.EdgeConv(linear(2 * WIDTH)), None, "replaced"),
    "CG": (lambda: layers.CGConv(WIDTH, 3), (3,), "replaced"),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("make", "on_edges", "expect"), LAYERS.values(), ids=LAYERS)
def test_layers(make, on_edges, expect, capsys):
    more = [] if on_edges is None else [torch.rand(EDGES, *on_edges)]
    check(make(), (*graph(), *more), capsys, expect)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.SAGEConv((WIDTH, 3), 4),
        lambda: layers.GATConv((WIDTH, 3), 4, 2, add_self_loops=False),
    ],
)
def test_bipartite_graphs(make, capsys):
    x, edges = graph(targets=9)
    check(make(), ((x, torch.randn(9, 3)), edges), capsys)


@pytest.mark.parametrize("name", ["GCN", "SAGE", "GAT"])
def test_edge_index(name, capsys):
    x, edges = graph()
    check(LAYERS[name][0](), (x, pyg.EdgeIndex(edges, sparse_size=(NODES, NODES))), capsys)


@pytest.mark.parametrize("name", ["GCN", "SAGE"])
def test_graphs_that_pyg_multiplies_as_sparse_matrices(name):
    (x, edges), layer = graph(), LAYERS[name][0]()
    for sparse in (
        lambda: pyg.EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0],
        lambda: pyg.utils.to_torch_csr_tensor(edges, size=NODES),
    ):
        torch.testing.assert_close(
            *(results(f, (x, sparse())) for f in (sw.accelerate(layer), layer))
        )


@pytest.mark.parametrize("name", ["GCN", "SAGE, max", "GAT"])
def test_autocast(name, capsys):
    with torch.autocast("cpu"):
        check(LAYERS[name][0](), graph(), capsys, rtol=0.05, atol=0.1)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", ["SAGE, max", "GAT"])
def test_without_gradients(name, mode, capsys):
    layer, arguments = LAYERS[name][0](), graph()
    with mode():
        check(layer, arguments, capsys)


@pytest.mark.parametrize("pool", ["add", "mean", "max"])
def test_global_pools(pool, capsys):
    batch = torch.randint(5, (NODES,)).sort().values
    check(getattr(layers, f"global_{pool}_pool"), (graph()[0], batch), capsys, "replaced")


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = layers.GCNConv(WIDTH, WIDTH), layers.GINConv(linear())

    def forward(self, x, edges, batch):
        return layers.global_mean_pool(self.second(self.first(x, edges).relu(), edges), batch)


def test_changing_batch_sizes_stop_recompiling():
    model = Classifier()
    fast = sw.accelerate(model)
    for step in range(10):
        x, edges = graph(20 + 3 * step, 70 + 11 * step)
        arguments = x, edges, torch.arange(len(x)) // (3 + step % 3)
        with torch._dynamo.config.patch(error_on_recompile=step >= 4):
            torch.testing.assert_close(results(fast, arguments), results(model, arguments))


def test_second_order_gradients():
    x, edges = graph()
    for layer in (LAYERS[name][0]().double() for name in ("SAGE, max", "Transformer")):
        seconds = []
        for model in (sw.accelerate(layer), layer):
            given = x.double().requires_grad_()
            (force,) = torch.autograd.grad(
                model(given, edges).sin().sum(), given, create_graph=True
            )
            seconds += torch.autograd.grad(force.square().sum(), given)
        torch.testing.assert_close(*seconds)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mix, self.head = (
            nn.Parameter(torch.randn(11, 8)),
            linear(8, 24),
            linear(8, 11),
        )

    def forward(self, tokens):
        x = self.words[tokens]
        heads = self.mix(x).view(*tokens.shape, 3, 2, 4).permute(2, 0, 3, 1, 4).contiguous()
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + attended.transpose(1, 2).reshape(x.shape)
        return self.head(x).log_softmax(-1).gather(-1, tokens.roll(-1, 1)[..., None])


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.experts = linear(), nn.ModuleList(linear() for _ in range(4))

    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1).topk(2)
        total = x.new_zeros(len(x), 4)
        for number, expert in enumerate(self.experts):
            tokens, ranks = torch.where(chosen == number)
            total.index_add_(0, tokens, expert(x[tokens]) * weights[tokens, ranks, None])
        return total


def test_a_transformer(capsys):
    check(Transformer(), (torch.randint(11, (3, 7)),), capsys, "replaced")


def test_a_mixture_of_experts(capsys):
    model, x = Experts(), torch.randn(40, WIDTH)
    torch.testing.assert_close(results(sw.accelerate(model), (x,)), results(model, (x,)))
    # The compiler captures a loop with `where` in it only if it is told to.
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        check(model, (x,), capsys, "replaced")


def test_pygs_hooks_run_on_every_call():
    layer = layers.GCNConv(WIDTH, 4)
    layer.register_message_forward_hook(lambda module, inputs, messages: messages * 0)
    fast = sw.accelerate(layer)
    for _ in range(3):
        assert not fast(*graph()).any()

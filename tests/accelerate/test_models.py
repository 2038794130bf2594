"""Whole models, in the settings that people train them in."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import stridewise as sw
from tests.accelerate.graphs import check, results
from tests.torch_versions import import_pyg

pyg = import_pyg()
nn, layers = torch.nn, pyg.nn

pytestmark = [pytest.mark.usefixtures("any_size"), pytest.mark.filterwarnings("ignore")]

NODES, EDGES, WIDTH = 23, 90, 6
ROUNDING = {"rtol": 1e-4, "atol": 1e-4}
GATHER = "return src.index_select(self.node_dim, index)"

LAYERS = {
    "GCN": lambda: layers.GCNConv(WIDTH, WIDTH),
    "SAGE": lambda: layers.SAGEConv(WIDTH, WIDTH),
    "SAGE, max": lambda: layers.SAGEConv(WIDTH, WIDTH, "max"),
    "GAT": lambda: layers.GATConv(WIDTH, WIDTH // 2, 2),
    "Transformer": lambda: layers.TransformerConv(WIDTH, WIDTH // 2, 2),
}


def graph(nodes=NODES, edges=EDGES):
    # Features after a ReLU, so that a max has ties.
    return torch.randn(nodes, WIDTH).relu(), torch.randint(nodes, (2, edges))


def gathers(lines):
    """What became of the gathers of PyG's `propagate`."""
    return {outcome for code, outcome in lines if code == GATHER}


@pytest.mark.parametrize("name", ["GCN", "SAGE", "GAT"])
def test_edge_index(name, report):
    x, edges = graph()
    check(LAYERS[name](), (x, pyg.EdgeIndex(edges, sparse_size=(NODES, NODES))), **ROUNDING)
    assert gathers(report()) == {"fused"}


@pytest.mark.parametrize("name", ["GCN", "SAGE"])
def test_graphs_that_pyg_multiplies_as_sparse_matrices(name):
    (x, edges), layer = graph(), LAYERS[name]()
    for sparse in (
        lambda: pyg.EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0],
        lambda: pyg.utils.to_torch_csr_tensor(edges, size=NODES),
    ):
        torch.testing.assert_close(
            *(results(f, (x, sparse())) for f in (sw.accelerate(layer), layer))
        )


@pytest.mark.parametrize("name", ["GCN", "SAGE, max", "GAT"])
def test_autocast(name, report):
    with torch.autocast("cpu"):
        check(LAYERS[name](), graph(), rtol=0.05, atol=0.1)
    assert gathers(report()) == {"fused"}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", LAYERS)
def test_without_gradients(name, mode, report):
    layer, arguments = LAYERS[name](), graph()
    with mode():
        check(layer, arguments, **ROUNDING)
    assert gathers(report()) == {"fused"}


@pytest.mark.parametrize("name", LAYERS)
def test_second_order_gradients(name):
    (x, edges), layer, seconds = graph(), LAYERS[name]().double(), []
    for model in (sw.accelerate(layer), layer):
        given = x.double().requires_grad_()
        (force,) = torch.autograd.grad(model(given, edges).sin().sum(), given, create_graph=True)
        seconds += torch.autograd.grad(force.square().sum(), given)
    torch.testing.assert_close(*seconds)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_inside_a_checkpoint(name, reentrant):
    (x, edges), layer, found = graph(), LAYERS[name](), []
    fast = sw.accelerate(layer)
    for model in (layer, fast, fast, fast):
        given = x.clone().requires_grad_()
        checkpoint(model, given, edges, use_reentrant=reentrant).sin().sum().backward()
        found.append(given.grad)
    torch.testing.assert_close(found[1:], found[:1] * 3, **ROUNDING)


class Checkpointed(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.layer, self.norm = LAYERS[name](), nn.BatchNorm1d(WIDTH)

    def block(self, x, edges):
        return nn.functional.dropout(self.norm(self.layer(x, edges)))

    def forward(self, x, edges):
        return checkpoint(self.block, x, edges, use_reentrant=False), self.norm.running_mean + 0


@pytest.mark.parametrize("name", LAYERS)
def test_a_checkpoint_with_batch_norm_inside_the_model(name, report):
    check(Checkpointed(name), graph(), **ROUNDING)
    assert gathers(report()) == {"fused"}


HOOKS = [
    name
    for name in dir(layers.MessagePassing)
    if name.startswith("register_") and name not in dir(nn.Module)
]


@pytest.mark.parametrize("register", HOOKS)
def test_every_hook_of_pygs_runs_on_every_call(register):
    fused, calls, (x, edges) = "message_and_aggregate" in register, [], graph()
    layer = LAYERS["SAGE" if fused else "GAT"]()
    fast = sw.accelerate(layer)
    given = x, pyg.utils.to_torch_csr_tensor(edges, size=NODES) if fused else edges
    fast(*given)
    getattr(layer, register)(lambda *_: calls.append(1))
    for count in (1, 2, 3):
        fast(*given)
        assert len(calls) == count


def test_a_hook_can_change_the_messages():
    layer = LAYERS["GCN"]()
    layer.register_message_forward_hook(lambda module, inputs, messages: messages * 0)
    fast = sw.accelerate(layer)
    for _ in range(3):
        assert not fast(*graph()).any()


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = LAYERS["GCN"](), layers.GINConv(nn.Linear(WIDTH, 4))

    def forward(self, batch):
        x = self.second(self.first(batch.x, batch.edge_index).relu(), batch.edge_index)
        return layers.global_mean_pool(x, batch.batch)


def test_batches_of_changing_sizes(report):
    model = Classifier()
    fast = sw.accelerate(model, report=True)
    for step in range(5):
        graphs = [pyg.data.Data(*graph(20 + 3 * step, 70 + 11 * step)) for _ in range(2 + step)]
        batch = (pyg.data.Batch.from_data_list(graphs),)
        torch.testing.assert_close(results(fast, batch), results(model, batch), **ROUNDING)
    assert gathers(report()) == {"fused"}


def test_a_whole_training_run_in_a_block(report):
    def trained(model):
        optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(12):
            optimiser.zero_grad()
            model(*given).square().mean().backward()
            optimiser.step()
        assert {type(x.grad) for x in model.parameters()} == {torch.Tensor}
        return model.state_dict()

    model, given = LAYERS["GAT"](), graph()
    expected = trained(copy.deepcopy(model))
    with sw.accelerate(report=True):
        found = trained(model)
    torch.testing.assert_close(found, expected, **ROUNDING)
    assert gathers(report()) == {"fused"}


def test_negative_sampling_draws_what_it_draws():
    def sampled(function):
        pyg.seed_everything(0)
        return function(edges, 2708)

    edges, sample = torch.randint(2708, (2, 10_556)), pyg.utils.negative_sampling
    assert torch.equal(sampled(sw.accelerate(sample)), sampled(sample))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Parameter(torch.randn(11, 8))
        self.mix, self.head = nn.Linear(8, 24), nn.Linear(8, 11)

    def forward(self, tokens):
        x = self.words[tokens]
        heads = self.mix(x).view(*tokens.shape, 3, 2, 4).permute(2, 0, 3, 1, 4).contiguous()
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + attended.transpose(1, 2).reshape(x.shape)
        return self.head(x).log_softmax(-1).gather(-1, tokens.roll(-1, 1)[..., None])


def test_a_transformer(report):
    check(Transformer(), (torch.randint(11, (3, 7)),), **ROUNDING)
    lines = report()
    assert [code[:9] for code, _ in lines] == ["x = self.", "heads = s", "x = x + a", "return se"]
    assert {outcome for _, outcome in lines} == {"replaced"}


@pytest.mark.parametrize("mask_check", [True, False])
def test_torchs_encoder_still_zeroes_its_padding(mask_check, report):
    def model(x, padding):
        x = encoder(x, src_key_padding_mask=padding)
        return x, x[0].index_add(0, torch.arange(9) % 3, x[0][torch.arange(9) % 5])

    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, mask_check=mask_check).eval()
    given = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])
    with torch.no_grad():
        found, expected = sw.accelerate(model, report=True)(*given), model(*given)
        assert not found[0][1, 3:].any()
        torch.testing.assert_close(found, expected)
        assert {outcome for _, outcome in report()} == {"fused"}
        with pytest.raises(RuntimeError) as caught:
            sw.accelerate(model)(given[0][..., :3], given[1])
    with torch.device("meta"):  # other modes work again, though the traceback holds the frames
        assert caught.tb and torch.ones(1).is_meta


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(WIDTH, 4)
        self.experts = nn.ModuleList(nn.Linear(WIDTH, 4) for _ in range(4))

    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1).topk(2)
        total = x.new_zeros(len(x), 4)
        for number, expert in enumerate(self.experts):
            tokens, ranks = torch.where(chosen == number)
            total.index_add_(0, tokens, expert(x[tokens]) * weights[tokens, ranks, None])
        return total


def test_a_mixture_of_experts(report):
    check(Experts(), (torch.randn(40, WIDTH),), **ROUNDING)
    assert {outcome for _, outcome in report()} == {"replaced"}


def test_a_loop_with_masks_and_nonzero(report):
    def by_relation(x, edges, kinds):
        total = torch.zeros_like(x)
        for kind in range(2):
            sources = edges[0][kinds == kind]
            targets = edges[1][(kinds == kind).nonzero().squeeze(1)]
            total = total.index_add(0, targets, x[sources] * (kind + 2))
        return total

    check(by_relation, (*graph(), torch.arange(EDGES) % 2), **ROUNDING)
    assert [outcome for _, outcome in report()] == ["replaced", "replaced", "fused"]


def test_two_processes_under_ddp(tmp_path):
    command = [sys.executable, Path(__file__).with_name("ddp_worker.py"), tmp_path / "store"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([*command, str(rank)], **pipes) for rank in (0, 1)]
    try:
        for worker in workers:
            output, errors = worker.communicate(timeout=300)
            assert worker.returncode == 0, errors
            assert f"{GATHER}\n    fused" in output and "not fused" not in output
    finally:
        for worker in workers:
            worker.kill()

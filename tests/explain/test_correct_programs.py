"""Correct programs get no warning. The examples are checked where the command runs them."""

import re
from pathlib import Path

import pytest

import stridewise as sw
from tests.explain.programs import explained, warnings_of
from tests.torch_versions import import_pyg

torch = pytest.importorskip("torch")
models = pytest.importorskip("tests.explain.models")

DOCS = Path(__file__).parents[2] / "docs"


def assert_silent(explanation):
    assert explanation.steps
    assert [step.error for step in explanation.steps if step.error] == []
    assert warnings_of(explanation) == []


@pytest.mark.parametrize("page", ["recipes.md", "groupby.md"])
def test_the_recipes(page):
    for name in ("polars", "xarray", "dask.array") if page == "groupby.md" else ():
        pytest.importorskip(name)
    text = (DOCS / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)
    assert_silent(explained("\n".join(blocks + re.findall(r"^>>> (.*)", text, re.M))))


@pytest.mark.parametrize("batch", [1, 4, 16])
@pytest.mark.parametrize("name", ["Convolutional", "Patches", "Block", "torchs_block"])
def test_training_a_model(name, batch):
    made = getattr(models, name)
    if name in ("Block", "torchs_block"):
        tokens = torch.randint(models.WORDS, (batch, 4))
        arguments = models.Language(made), tokens, tokens
    else:
        arguments = made(), torch.rand(batch, 1, 32, 32), torch.randint(10, (batch,))
    assert_silent(sw.explain(models.train, *arguments))


@pytest.mark.filterwarnings("ignore:The usage of `scatter")
@pytest.mark.parametrize(
    "call",
    [
        "GCNConv(4, 4)(x, edges)",
        "SAGEConv(4, 4, aggr=['mean', 'max', 'min', 'std'])(x, edges)",
        "SAGEConv(4, 4, aggr=['mul', 'softmax', 'median'])(x, edges)",
        "GATConv(4, 3, heads=2)(x, edges)",
        "GATv2Conv(4, 4, heads=4, edge_dim=4)(x, edges, e)",
        "TransformerConv(4, 2, heads=3, beta=True)(x, edges)",
        "GINEConv(Linear(4, 4))(x, edges, e)",
        "EdgeConv(Linear(8, 4))(x, edges)",
        "ResGatedGraphConv(4, 4)(x, edges)",
        "CGConv(4, 4)(x, edges, e)",
        "NNConv(4, 3, Linear(4, 12))(x, edges, e)",
        "GMMConv(4, 3, 4, 2)(x, edges, e)",
        "ChebConv(4, 4, 3)(x, edges)",
        "RGCNConv(4, 4, 2, num_blocks=2)(x, edges, edges[0] % 2)",
        "PNAConv(4, 4, ['mean', 'max'], ['identity'], batch + 1, towers=2)(x, edges)",
        "GraphNorm(4)(x, batch)",
        "global_max_pool(x, batch)",
        "TopKPooling(4)(x, edges, batch=batch)[0]",
        "SAGPooling(4)(x, edges, batch=batch)[0]",
        "aggr.Set2Set(4, 2)(x, batch)",
        "aggr.SortAggregation(2)(x, batch)",
    ],
)
def test_pygs_layers(call):
    torch.manual_seed(0)
    names = vars(import_pyg().nn) | {"batch": torch.arange(6) // 3, "e": torch.rand(12, 4)}
    edges = torch.stack([torch.randint(6, (12,)), torch.randperm(12) % 6])
    names |= {"x": torch.rand(6, 4, requires_grad=True), "edges": edges}
    assert_silent(sw.explain(lambda: eval(call, names).sum().backward()))

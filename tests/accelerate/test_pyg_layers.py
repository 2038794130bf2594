"""Every layer of PyG agrees with itself unaccelerated, and the lines that should be are fused."""

import inspect

import pytest
import torch

from tests.accelerate.graphs import check
from tests.torch_versions import import_pyg

pyg = import_pyg()
nn, layers = torch.nn, pyg.nn

pytestmark = [pytest.mark.usefixtures("any_size"), pytest.mark.filterwarnings("ignore")]

NODES, EDGES, WIDTH = 24, 96, 6
TYPES = (["a"], [("a", "to", "a")])


@pytest.fixture(autouse=True)
def double_precision():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def linear(inputs=WIDTH, outputs=WIDTH):
    return nn.Linear(inputs, outputs)


def values():
    """For the parameters of a layer's constructor and of its `forward`, by name."""
    # Features after a ReLU, so that a max has ties.
    x, edges = torch.randn(NODES, WIDTH).relu(), torch.randint(NODES, (2, EDGES))
    return {
        **dict.fromkeys(["in_channels", "out_channels", "channels", "hidden_channels"], WIDTH),
        **dict.fromkeys(["K", "k", "num_layers", "num_relations", "kernel_size", "heads"], 2),
        **dict.fromkeys(["filter_size", "processing_steps", "num_clusters", "patch_size"], 2),
        **dict.fromkeys(["num_node_types", "num_edge_types", "edge_type_emb_dim"], 2),
        **dict.fromkeys(["dim", "edge_dim", "edge_attr_emb_dim"], WIDTH),
        **{"alpha": 0.1, "q": 0.3, "nn": linear(), "metadata": TYPES, "first_aggr": True},
        **{"deg": torch.tensor([1, 5, 9, 3]), "conv": layers.GCNConv(WIDTH, WIDTH)},
        **{"x": x, "x_0": x + 1, "pos": torch.randn(NODES, 3), "normal": torch.randn(NODES, 3)},
        **dict.fromkeys(["edge_index", "hyperedge_index", "pos_edge_index"], edges),
        "neg_edge_index": torch.randint(NODES, (2, EDGES)),
        **{"edge_weight": torch.rand(EDGES), "edge_attr": torch.rand(EDGES, WIDTH)},
        **{"edge_type": torch.randint(2, (EDGES,)), "node_type": torch.randint(2, (NODES,))},
        **{"x_dict": {"a": x}, "edge_index_dict": {TYPES[1][0]: edges}},
        **{"batch": torch.arange(NODES) // 8, "cluster": torch.arange(NODES) // 2},
    }


def required(function, given, also=()):
    parameters = inspect.signature(function).parameters.values()
    return {
        p.name: given[p.name]
        for p in parameters
        if p.name in also or (p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD)
    }


class Called(nn.Module):
    """A layer or a function, called by keyword."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, arguments):
        return self.layer(**arguments)


def built(name, takes="", inputs=None, **options):
    """A layer, and its arguments: those that it requires, and the optional ones that it `takes`."""
    given, kind = values() | options | (inputs or {}), getattr(layers, name.partition(",")[0])
    layer = kind(**required(kind, given) | options) if inspect.isclass(kind) else kind
    arguments = required(getattr(layer, "forward", layer), given, takes.split())
    return Called(layer), (arguments,)


# The gather and the scatter of `propagate`.
GATHER, SCATTER = "src.index_select(self.node_dim, index)", "src.new_zeros(size).scatter_"
# Neither line ever writes out a row for each edge.
FUSED = {GATHER: {"fused"}, SCATTER: {"fused"}}
# Likewise, but a narrow tensor such as the degrees or the scores is scattered by itself.
FUSED_BUT_DEGREES = {GATHER: {"fused"}, SCATTER: {"fused", "replaced"}}
# The messages are written out, since a layer computes them. Our kernels still run both lines.
REPLACED = {GATHER: {"replaced"}, SCATTER: {"replaced"}}
# The attention scores are written out, and the messages are not.
SCORES_WRITTEN = {GATHER: {"fused", "replaced"}, SCATTER: {"fused"}}
# An op that we do not defer takes the gathered rows, and later ones are deferred again.
GATHER_WRITTEN = {GATHER: {"replaced"}, SCATTER: {"fused"}}
SOME_SCATTERS = {GATHER: {"replaced"}, SCATTER: {"fused", "replaced"}}
NO_MESSAGES = {GATHER: set(), SCATTER: set()}

CONVOLUTIONS = lambda: {  # noqa: E731 (each test builds its own modules)
    "SimpleConv": (FUSED, {}),
    "GCNConv": (FUSED_BUT_DEGREES, {}),
    "GCNConv, weighted": (FUSED_BUT_DEGREES, {"takes": "edge_weight"}),
    "ChebConv": (FUSED_BUT_DEGREES, {"K": 3}),
    "SAGEConv": (FUSED, {}),
    "SAGEConv, max": (FUSED, {"aggr": "max"}),
    "SAGEConv, several": (FUSED, {"aggr": ["sum", "min", "mean", "std"]}),
    "SAGEConv, softmax": (FUSED, {"aggr": "softmax"}),
    "SAGEConv, bipartite": (
        FUSED,
        {"inputs": {"x": (torch.randn(NODES, WIDTH), torch.randn(30, WIDTH))}},
    ),
    "GraphConv": (FUSED, {"aggr": "max", "takes": "edge_weight"}),
    "GatedGraphConv": (FUSED, {"takes": "edge_weight"}),
    "ResGatedGraphConv": (FUSED, {}),
    "GATConv": (FUSED, {"heads": 2}),
    "GATConv, dropout": (FUSED, {"heads": 2, "dropout": 0.3}),
    "GATConv, weights": (
        SCORES_WRITTEN,
        {
            "heads": 2,
            "takes": "return_attention_weights",
            "inputs": {"return_attention_weights": True},
        },
    ),
    "GATv2Conv": (FUSED, {"heads": 2}),
    "GATv2Conv, edges": (FUSED_BUT_DEGREES, {"heads": 2, "edge_dim": WIDTH, "takes": "edge_attr"}),
    "TransformerConv": (FUSED, {"heads": 2}),
    "AGNNConv": (FUSED, {}),
    "TAGConv": (FUSED_BUT_DEGREES, {"takes": "edge_weight"}),
    "GINConv": (FUSED, {"train_eps": True}),
    "GINEConv": (FUSED, {"takes": "edge_attr"}),
    "ARMAConv": (FUSED_BUT_DEGREES, {"num_stacks": 2}),
    "SGConv": (FUSED_BUT_DEGREES, {"K": 2}),
    "SSGConv": (FUSED_BUT_DEGREES, {}),
    "APPNP": (FUSED_BUT_DEGREES, {}),
    "MFConv": (FUSED, {}),
    "RGCNConv": (FUSED_BUT_DEGREES, {"takes": "edge_type"}),
    "FastRGCNConv": (REPLACED, {"takes": "edge_type"}),
    "RGATConv": (SOME_SCATTERS, {"takes": "edge_type"}),
    "SignedConv": (FUSED, {}),
    "DNAConv": (SOME_SCATTERS, {"inputs": {"x": torch.randn(NODES, 2, WIDTH)}}),
    "PointNetConv": (FUSED, {"local_nn": linear(WIDTH + 3)}),
    "GMMConv": (FUSED, {"takes": "edge_attr"}),
    "NNConv": (REPLACED, {"nn": linear(WIDTH, WIDTH**2), "takes": "edge_attr"}),
    "CGConv": (FUSED, {"dim": WIDTH, "takes": "edge_attr"}),
    "EdgeConv": (FUSED, {"nn": linear(2 * WIDTH)}),
    "PPFConv": (SCORES_WRITTEN, {}),
    "FeaStConv": (GATHER_WRITTEN, {"heads": 2}),
    "PointTransformerConv": (FUSED, {}),
    "HypergraphConv": (FUSED_BUT_DEGREES, {}),
    "LEConv": (FUSED, {"takes": "edge_weight"}),
    "PNAConv": (FUSED, {"aggregators": ["mean", "max", "std"], "scalers": ["amplification"]}),
    "ClusterGCNConv": (FUSED, {}),
    "GENConv": (FUSED, {}),
    "GCN2Conv": (FUSED_BUT_DEGREES, {}),
    "WLConv": (NO_MESSAGES, {"inputs": {"x": torch.arange(NODES) % 3}}),
    "WLConvContinuous": (FUSED_BUT_DEGREES, {}),
    "FiLMConv": (FUSED, {}),
    "SuperGATConv": (FUSED, {"heads": 2, "takes": "neg_edge_index"}),
    "FAConv": (FUSED_BUT_DEGREES, {}),
    "EGConv": (FUSED_BUT_DEGREES, {"num_heads": 2}),
    "PDNConv": (FUSED_BUT_DEGREES, {"takes": "edge_attr"}),
    "GeneralConv": (FUSED, {}),
    "HGTConv": (FUSED, {"heads": 2}),
    "HEATConv": (FUSED, {"takes": "edge_attr"}),
    "HANConv": (FUSED, {"heads": 2}),
    "LGConv": (FUSED_BUT_DEGREES, {}),
    "PointGNNConv": (
        FUSED,
        {"mlp_h": linear(WIDTH, 3), "mlp_f": linear(WIDTH + 3), "mlp_g": linear()},
    ),
    "GPSConv": (FUSED_BUT_DEGREES, {"takes": "batch"}),
    "AntiSymmetricConv": (FUSED_BUT_DEGREES, {}),
    "DirGNNConv": (FUSED_BUT_DEGREES, {}),
    "MixHopConv": (FUSED_BUT_DEGREES, {}),
    "MeshCNNConv": (REPLACED, {}),
}

AGGREGATIONS = lambda: {  # noqa: E731
    **{f"{name}Aggregation": (True, {}) for name in ("Sum", "Mean", "Max", "Min", "Var", "Std")},
    "SoftmaxAggregation": (True, {"learn": True}),
    "PowerMeanAggregation": (True, {"p": 2.0}),
    "VariancePreservingAggregation": (True, {}),
    "MultiAggregation": (True, {"aggrs": ["sum", "max"]}),
    "DegreeScalerAggregation": (True, {"aggr": "mean", "scaler": "linear"}),
    "DeepSetsAggregation": (True, {"global_nn": linear()}),
    "AttentionalAggregation": (True, {"gate_nn": linear(WIDTH, 1)}),
    "EquilibriumAggregation": (False, {"num_layers": [4]}),
    "MLPAggregation": (False, {"max_num_elements": EDGES, "num_layers": 1}),
    "Set2Set": (True, {}),
    "GraphMultisetTransformer": (False, {}),
    **{
        f"{name}Aggregation": (False, {})
        for name in (
            "Mul",
            "Median",
            "Quantile",
            "LSTM",
            "GRU",
            "Sort",
            "SetTransformer",
            "LCM",
            "PatchTransformer",
        )
    },
}

POOLS = [
    *("global_add_pool", "global_mean_pool", "global_max_pool", "max_pool_x", "avg_pool_x"),
    *("TopKPooling", "SAGPooling", "EdgePooling", "ClusterPooling", "ASAPooling", "MemPooling"),
]
POOLS_OF_DATA = ["max_pool", "avg_pool", "max_pool_neighbor_x", "avg_pool_neighbor_x"]

BASE_CLASSES = {"MessagePassing", "Aggregation"}
NEED_EXTENSIONS = {
    *("CuGraphSAGEConv", "CuGraphGATConv", "CuGraphRGCNConv", "FusedGATConv", "SplineConv"),
    *("GravNetConv", "DynamicEdgeConv", "XConv", "PANConv", "PANPooling"),
    *("KNNIndex", "L2KNNIndex", "MIPSKNNIndex", "ApproxL2KNNIndex", "ApproxMIPSKNNIndex"),
    *("graclus", "voxel_grid", "fps", "knn", "knn_graph", "approx_knn", "approx_knn_graph"),
    *("radius", "radius_graph", "nearest"),
}


def test_no_layer_is_left_out():
    tested = {*CONVOLUTIONS(), *AGGREGATIONS(), *POOLS, *POOLS_OF_DATA, "HeteroConv"}
    listed = {*layers.conv.__all__, *layers.aggr.__all__, *layers.pool.__all__}
    assert listed - tested == BASE_CLASSES | NEED_EXTENSIONS


def outcomes(lines, code):
    return {outcome.partition(",")[0] for line, outcome in lines if code in line}


@pytest.mark.parametrize("name", CONVOLUTIONS())
def test_a_convolution(name, report):
    expected, options = CONVOLUTIONS()[name]
    check(*built(name, **options))
    lines = report()
    assert {code: outcomes(lines, code) for code in expected} == expected


def test_a_convolution_for_each_type_of_edge(report):
    given = values()
    layer = layers.HeteroConv({TYPES[1][0]: layers.GraphConv(WIDTH, WIDTH)})
    check(layer, (given["x_dict"], given["edge_index_dict"]))
    assert {outcome for _, outcome in report()} == {"fused"}


class Aggregated(nn.Module):
    def __init__(self, aggregation):
        super().__init__()
        self.aggregation = aggregation

    def forward(self, x, sources, targets):
        return self.aggregation(x[sources], targets, dim_size=NODES)


@pytest.mark.parametrize("name", AGGREGATIONS())
def test_an_aggregation(name, report):
    fuses, options = AGGREGATIONS()[name]
    given, kind = values() | options, getattr(layers.aggr, name)
    sources, targets = given["edge_index"]
    model = Aggregated(kind(**required(kind, given) | options))
    check(model, (given["x"], sources, targets.sort().values))
    assert outcomes(report(), "x[sources]") == {"fused" if fuses else "replaced"}


@pytest.mark.parametrize("name", POOLS)
def test_a_pooling_layer(name, report):
    check(*built(name, takes="batch"))
    assert "replaced" in {outcome for _, outcome in report()}


@pytest.mark.parametrize("name", POOLS_OF_DATA)
def test_a_pooling_of_data(name, report):
    def pooled(x, edge_index, cluster):
        given = {"data": pyg.data.Data(x, edge_index), "cluster": cluster}
        pool = getattr(layers, name)
        return pool(**required(pool, given)).x

    check(pooled, tuple(required(pooled, values()).values()))
    assert ("fused" if "neighbor" in name else "replaced") in outcomes(report(), SCATTER)

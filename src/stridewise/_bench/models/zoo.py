"""The models of each family, and the batches that they train on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import data
from torch_geometric import nn as pyg

from ..training import Batch, small_graphs
from .layers import (
    EGNNLayer,
    Experts,
    GraphClassifier,
    LinkDecoder,
    Propagated,
    TwoLayers,
    perceptron,
)

EDGE_WIDTH, RELATIONS, NEIGHBOURS = 16, 4, 10


class Graph(NamedTuple):
    edge_index: Tensor
    size: int


class Model(NamedTuple):
    width: int
    build: Callable[[int], Any]  # from the width
    # From a graph, the width and the number of the step. All that is random in it is seeded.
    batch: Callable[[Graph, int, int], Batch]
    # Whether each step has a new batch of its own, which does not depend on the graph's edges.
    streams: bool = False


def _two(layer: Callable[[int], Any]) -> Callable[[int], Any]:
    return lambda width: TwoLayers(layer(width), layer(width))


def _nodes(more: Callable[[Graph], Tensor] | None = None) -> Callable[[Graph, int, int], Batch]:
    """A class for each node."""

    def batch(graph: Graph, width: int, step: int) -> Batch:
        rest = () if more is None else (more(graph),)
        features = torch.randn(graph.size, width)
        return (features, graph.edge_index, *rest), torch.randint(width, (graph.size,))

    return batch


def _edge_features(graph: Graph) -> Tensor:
    return torch.randn(graph.edge_index.shape[1], EDGE_WIDTH)


def _relations(graph: Graph) -> Tensor:
    return torch.randint(RELATIONS, graph.edge_index.shape[1:])


def _links(graph: Graph, width: int, step: int) -> Batch:
    return _nodes()(graph, width, step)[0], torch.randint(2, graph.edge_index.shape[1:])


def _molecules(graph: Graph, width: int, step: int) -> Batch:
    (features, pairs, graphs), classes = small_graphs(step, width)
    batch = data.Batch(x=features, edge_index=pairs, batch=graphs)
    return (batch,), classes


def _sampled(graph: Graph, width: int, step: int) -> Batch:
    """Two hops from some seed nodes. Most nodes are the source of only a few edges."""
    targets = torch.arange(graph.size // 4).repeat_interleave(NEIGHBOURS)
    size = graph.size + step  # as in a real loader, no two batches have the same shape
    sampled = Graph(torch.stack([torch.randint(size, targets.shape), targets]), size)
    return _nodes()(sampled, width, step)


def _tokens(graph: Graph, width: int, step: int) -> Batch:
    return (torch.randn(graph.size, width),), torch.randint(width, (graph.size,))


def _pna(width: int) -> Any:
    degrees = torch.ones(2 * NEIGHBOURS, dtype=torch.int64)
    scalers = ["identity", "amplification"]
    return pyg.PNAConv(width, width, ["mean", "max", "min", "std"], scalers, degrees)


def _gine(width: int) -> Any:
    return pyg.GINEConv(perceptron(width, width), edge_dim=EDGE_WIDTH)


FAMILIES: dict[str, dict[str, Model]] = {
    "Scaled rows": {
        "GCN": Model(128, _two(lambda w: pyg.GCNConv(w, w)), _nodes()),
        "GraphSAGE": Model(256, _two(lambda w: pyg.SAGEConv(w, w)), _nodes()),
        "APPNP": Model(64, Propagated, _nodes()),
        "ChebConv": Model(64, _two(lambda w: pyg.ChebConv(w, w, 3)), _nodes()),
    },
    "Arithmetic on edges": {
        "GAT": Model(128, _two(lambda w: pyg.GATConv(w, w // 4, 4)), _nodes()),
        "GATv2": Model(64, _two(lambda w: pyg.GATv2Conv(w, w // 4, 4)), _nodes()),
        "GINE": Model(64, _two(_gine), _nodes(_edge_features)),
        "ResGatedGraphConv": Model(64, _two(lambda w: pyg.ResGatedGraphConv(w, w)), _nodes()),
        "GraphSAGE by max": Model(64, _two(lambda w: pyg.SAGEConv(w, w, "max")), _nodes()),
        "link decoder": Model(128, LinkDecoder, _links),
    },
    "Layers on edges": {
        "EdgeConv": Model(64, _two(lambda w: pyg.EdgeConv(perceptron(2 * w, w))), _nodes()),
        "CGConv": Model(64, _two(lambda w: pyg.CGConv(w, EDGE_WIDTH)), _nodes(_edge_features)),
        "PNA": Model(64, _two(_pna), _nodes()),
        "EGNN": Model(64, _two(EGNNLayer), _nodes(lambda graph: torch.randn(graph.size, 3))),
    },
    "The rest": {
        "RGCN": Model(64, _two(lambda w: pyg.RGCNConv(w, w, RELATIONS)), _nodes(_relations)),
        "GIN on a Batch of molecules": Model(64, GraphClassifier, _molecules, streams=True),
        "GraphSAGE on sampled neighbours": Model(
            128, _two(lambda w: pyg.SAGEConv(w, w)), _sampled, streams=True
        ),
        "mixture of experts": Model(256, Experts, _tokens, streams=True),
    },
}

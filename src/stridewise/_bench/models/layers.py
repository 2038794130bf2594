"""The models that PyG has no single layer for, written as their users write them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as pyg


def perceptron(inputs: int, width: int) -> Any:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))


class TwoLayers(nn.Module):
    """Any further arguments, such as the edges' features, go to both."""

    def __init__(self, first: Any, second: Any) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, x: Tensor, edge_index: Tensor, more: Tensor | None = None) -> Tensor:
        rest = () if more is None else (more,)
        return self.second(self.first(x, edge_index, *rest).relu(), edge_index, *rest)


class Propagated(nn.Module):
    """APPNP: a perceptron, and then several steps of propagation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.perceptron, self.propagation = perceptron(width, width), pyg.APPNP(4, alpha=0.1)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.propagation(self.perceptron(x), edge_index)


class LinkDecoder(nn.Module):
    """Scores each edge, as absent or present, by the dot product of its ends."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = TwoLayers(pyg.GCNConv(width, width), pyg.GCNConv(width, width))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        z = self.encoder(x, edge_index)
        scores = (z[edge_index[0]] * z[edge_index[1]]).sum(-1)
        return torch.stack([-scores, scores], 1)


class EGNNLayer(nn.Module):
    """A perceptron on both ends of each edge and its squared length, then a sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.on_edges, self.on_nodes = (
            perceptron(2 * width + 1, width),
            perceptron(2 * width, width),
        )

    def forward(self, x: Tensor, edge_index: Tensor, positions: Tensor) -> Tensor:
        sources, targets = edge_index
        lengths = (positions[sources] - positions[targets]).square().sum(1, keepdim=True)
        messages = self.on_edges(torch.cat([x[targets], x[sources], lengths], 1))
        sums = torch.zeros_like(x).index_add_(0, targets, messages)
        return x + self.on_nodes(torch.cat([x, sums], 1))


class GraphClassifier(nn.Module):
    """GIN on a `Batch` of small graphs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = TwoLayers(*(pyg.GINConv(perceptron(width, width)) for _ in range(2)))

    def forward(self, batch: Any) -> Tensor:
        x = self.layers(batch.x, batch.edge_index)
        return pyg.global_mean_pool(x, batch.batch, batch.num_graphs)


class Experts(nn.Module):
    """Each token goes to two of eight perceptrons."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, 8)
        self.experts = nn.ModuleList(perceptron(width, width) for _ in range(8))

    def forward(self, x: Tensor) -> Tensor:
        weights, chosen = self.gate(x).softmax(-1).topk(2)
        total = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            tokens, ranks = torch.where(chosen == number)
            total.index_add_(0, tokens, expert(x[tokens]) * weights[tokens, ranks, None])
        return total

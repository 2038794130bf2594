"""The graph networks whose training steps are timed: PyG's own, and two written by hand."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as layers

from .bags import Bags

WIDTH, HEADS = 64, 8


def _perceptron() -> Any:
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))


LAYERS: dict[str, Callable[[], Any]] = {
    "GCN": lambda: layers.GCNConv(WIDTH, WIDTH),
    "GCN, cached": lambda: layers.GCNConv(WIDTH, WIDTH, cached=True),
    "GraphSAGE": lambda: layers.SAGEConv(WIDTH, WIDTH),
    "GIN": lambda: layers.GINConv(_perceptron()),
    "GAT": lambda: layers.GATConv(WIDTH, WIDTH // HEADS, HEADS),
}


class Network(nn.Module):
    """Scores each node, or each graph if it is told which graph each node is in."""

    def __init__(self, layer: str) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = LAYERS[layer](), LAYERS[layer]()

    def forward(self, x: Tensor, edges: Any, graphs: Tensor | None = None) -> Tensor:
        x = self.second(self.first(x, edges).relu(), edges)
        return x if graphs is None else layers.global_mean_pool(x, graphs)


class _Propagate(torch.autograd.Function):
    """Its backward pass is the reversed graph's sum, which is far faster than torch's own."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, forwards: Bags, backwards: Bags) -> Tensor:
        ctx.backwards = backwards
        return forwards(x.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return ctx.backwards(grad.contiguous()), None, None


def by_hand(layer: str, network: Network, edges: Tensor, size: int) -> Callable[..., Tensor] | None:
    """The same network for this one graph, which has no loops."""
    if layer not in ("GCN, cached", "GraphSAGE"):
        return None
    weight, degrees = None, edges[1].bincount(minlength=size).float()
    if layer == "GCN, cached":
        edges = torch.cat([edges, torch.arange(size).expand(2, -1)], 1)
        weight = (degrees + 1).rsqrt()[edges].prod(0)
    bags = Bags(edges[0], edges[1], size, weight), Bags(edges[1], edges[0], size, weight)
    divisors = degrees.clamp(min=1)[:, None]

    def convolve(conv: Any, x: Tensor) -> Tensor:
        if layer == "GraphSAGE":
            return conv.lin_l(_Propagate.apply(x, *bags) / divisors) + conv.lin_r(x)
        return _Propagate.apply(conv.lin(x), *bags) + conv.bias

    return lambda x, _: convolve(network.second, convolve(network.first, x).relu())

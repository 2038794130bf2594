"""Train one of PyG's own models twice: as it is, and after `model = sw.accelerate(model)`.

python examples/accelerate_pyg.py [graph.npz] [--model GAT] [--steps 20]
"""

import argparse
import copy
import statistics
import time
from pathlib import Path

import torch
from graphs import Graph, Task, load_graph, load_task
from torch_geometric.nn import models

import stridewise as sw

HIDDEN = 64


def train(model: torch.nn.Module, graph: Graph, task: Task, steps: int) -> tuple[float, float]:
    """The last loss, and the median seconds of a step."""
    features = torch.from_numpy(graph.features)
    edges = torch.stack([torch.from_numpy(graph.senders), torch.from_numpy(graph.receivers)])
    labels = torch.from_numpy(task.labels[task.train])
    optimiser, seconds = torch.optim.Adam(model.parameters(), lr=0.01), []
    for _ in range(steps):
        start = time.perf_counter()
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(features, edges)[task.train], labels)
        loss.backward()
        optimiser.step()
        seconds.append(time.perf_counter() - start)
    return loss.item(), statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("graph", nargs="?", type=Path, help="default: a seeded graph")
    parser.add_argument("--model", choices=["GCN", "GraphSAGE", "GIN", "GAT"], default="GCN")
    parser.add_argument("--steps", type=int, default=10)
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    graph, task = load_graph(args.graph), load_task(args.graph)
    print(graph)

    torch.manual_seed(0)
    classes = int(task.labels.max()) + 1
    plain = getattr(models, args.model)(graph.features.shape[1], HIDDEN, 2, classes)
    fast = sw.accelerate(copy.deepcopy(plain), report=True)
    for name, model in [("accelerated", fast), ("plain PyG", plain)]:
        loss, seconds = train(model, graph, task, args.steps)
        print(f"{name:12} loss {loss:.5f}, {seconds * 1e3:.0f} ms a step")


if __name__ == "__main__":
    main()

"""Train a two-layer GraphSAGE twice: with aggregate, and with index_select and index_add."""

import argparse
import math
import multiprocessing
import resource
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
from graphs import Graph, Task, load_graph, load_task
from torch import Tensor, nn

import stridewise as sw

NeighbourMean = Callable[[Tensor], Tensor]


def fused_mean(graph: Graph) -> NeighbourMean:
    # Sorted once: the forward pass groups by receiver, and the backward pass by sender.
    receivers = sw.Groups(graph.receivers, len(graph.features))
    senders = sw.Groups(graph.senders, len(graph.features))
    return lambda x: sw.aggregate(x, receivers, "mean", take=senders, fill=0)


def unfused_mean(graph: Graph) -> NeighbourMean:
    receivers, senders = torch.from_numpy(graph.receivers), torch.from_numpy(graph.senders)
    degrees = torch.bincount(receivers, minlength=len(graph.features)).clamp(min=1)[:, None]
    return lambda x: (
        torch.zeros_like(x).index_add_(0, receivers, x.index_select(0, senders)) / degrees
    )


class SageLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int, mean: NeighbourMean) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs)
        self.neighbours = nn.Linear(inputs, outputs, bias=False)
        self.mean = mean

    def forward(self, x: Tensor) -> Tensor:
        return self.own(x) + self.neighbours(self.mean(x))


class Report(NamedTuple):
    loss: float
    accuracy: float
    step_seconds: float
    peak_mb: float
    peak_mb_before: float


def peak_mb() -> float:
    """The most memory that this process has held, whoever allocated it."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def train(
    make_mean: Callable[[Graph], NeighbourMean], graph: Graph, task: Task, hidden: int, steps: int
) -> Report:
    torch.manual_seed(0)
    features = torch.from_numpy(graph.features)
    labels, train_nodes, test_nodes = map(torch.from_numpy, task)
    mean = make_mean(graph)
    model = nn.Sequential(
        SageLayer(features.shape[1], hidden, mean),
        nn.ReLU(),
        SageLayer(hidden, int(labels.max()) + 1, mean),
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)

    before, timer = peak_mb(), sw.Timer()
    for _ in range(steps):
        timer.start()
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(features)[train_nodes], labels[train_nodes])
        loss.backward()
        optimiser.step()
        timer.stop()
    with torch.no_grad():
        right = model(features)[test_nodes].argmax(1) == labels[test_nodes]
    accuracy = right.float().mean().item()
    return Report(loss.item(), accuracy, statistics.median(timer.times), peak_mb(), before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", nargs="?", type=Path, help="an .npz file, as graphs.py describes")
    parser.add_argument("--hidden", type=int, default=64, help="hidden features (default 64)")
    parser.add_argument("--steps", type=int, default=30, help="training steps (default 30)")
    args = parser.parse_args()
    if min(args.hidden, args.steps) < 1:
        parser.error("--hidden and --steps must be at least 1")
    graph, task = load_graph(args.graph), load_task(args.graph)

    print(f"{graph}; {args.hidden} hidden features, {args.steps} steps")
    print(f"threads: {sw.get_num_threads()} for stridewise, {torch.get_num_threads()} for torch")
    print(f"{'':26}{'loss':>9}{'test accuracy':>15}{'median step':>13}{'peak memory':>13}")
    reports = []
    for name, make_mean in [("aggregate", fused_mean), ("index_select + index_add", unfused_mean)]:
        # A process each, since a process's peak memory never comes down.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            report = process.submit(train, make_mean, graph, task, args.hidden, args.steps).result()
        reports.append(report)
        print(
            f"{name:26}{report.loss:9.6f}{report.accuracy:15.1%}"
            f"{report.step_seconds * 1e3:10.1f} ms{report.peak_mb:10.0f} MB "
            f"({report.peak_mb_before:.0f} MB before the first step)"
        )

    fused, unfused = reports
    if not math.isclose(fused.loss, unfused.loss, rel_tol=1e-3, abs_tol=1e-6):
        sys.exit("error: the two trainings reached different losses")
    ratio = unfused.step_seconds / fused.step_seconds
    print(f"The losses agree, and a step with aggregate is {ratio:.1f} times as fast.")


if __name__ == "__main__":
    main()

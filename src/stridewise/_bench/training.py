"""Whole training steps of unmodified PyG models, with and without `accelerate`."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch_geometric.utils import remove_self_loops, to_torch_csr_tensor, to_undirected

from .._accelerate import accelerate
from .._errors import StridewiseError
from .._rules.dtypes import Array
from .jobs import Call
from .networks import LAYERS, WIDTH, Network, by_hand
from .timing import INDUCTOR, OURS, PLAIN_PYG, Cases, Outcome, TrainingOutcome, medians

# The compiler has seen every shape that matters by then, and we have sorted what comes again.
WARM_STEPS = 4
# About the size of a molecule.
GRAPHS_A_BATCH, FEWEST_NODES, MOST_NODES = 128, 10, 35
# Steps on small graphs are short, so a turn takes this many, each on a batch that is new.
STEPS_A_TURN = 8

# A model's arguments, and the class that it should give each node or graph.
Batch = tuple[tuple[Any, ...], Any]


def trainer(network: Any, model: Callable[..., Any], batches: Sequence[Batch]) -> Call:
    """Each call is one step of Adam on the next batch. `model` runs the network."""
    optimiser, upcoming = torch.optim.Adam(network.parameters(), lr=1e-3), cycle(batches)

    def step() -> float:
        arguments, classes = next(upcoming)
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(*arguments), classes)
        loss.backward()
        optimiser.step()
        return float(loss.item())

    return step


def whole_graph(edges: Array) -> Batch:
    """With its edges as PyG's datasets have them: both ways, sorted, and none twice."""
    size, rng = int(edges.max()) + 1, torch.Generator().manual_seed(0)
    pairs = to_undirected(remove_self_loops(torch.tensor(edges.T, dtype=torch.int64))[0])
    features = torch.randn(size, WIDTH, generator=rng)
    return (features, pairs), torch.randint(WIDTH, (size,), generator=rng)


def small_graphs(seed: int, width: int = WIDTH) -> Batch:
    """Each is a random tree."""
    rng = torch.Generator().manual_seed(seed)
    sizes = torch.randint(FEWEST_NODES, MOST_NODES, (GRAPHS_A_BATCH,), generator=rng)
    graphs = torch.repeat_interleave(sizes)
    nodes, roots = torch.arange(len(graphs)), (sizes.cumsum(0) - sizes)[graphs]
    parents = roots + (torch.rand(len(nodes), generator=rng) * (nodes - roots)).long()
    pairs = to_undirected(remove_self_loops(torch.stack([nodes, parents]))[0])
    features = torch.randn(len(nodes), width, generator=rng)
    return (features, pairs, graphs), torch.randint(width, (GRAPHS_A_BATCH,), generator=rng)


def contestants(
    build: Callable[[], Any], batches: Sequence[Batch], inductor: bool
) -> dict[str, Call]:
    """Each trains a network of its own, from the same first weights."""
    torch.compiler.reset()
    wraps: dict[str, Callable[[Any], Any]] = {PLAIN_PYG: lambda model: model, OURS: accelerate}
    wraps |= {INDUCTOR: torch.compile} if inductor else {}
    first = build()
    networks = {name: copy.deepcopy(first) for name in wraps}
    return {name: trainer(each, wraps[name](each), batches) for name, each in networks.items()}


def race(
    family: str,
    case: str,
    steps: dict[str, Call],
    rounds: int,
    repeats: int = 1,
    warm_steps: int = WARM_STEPS,
) -> TrainingOutcome:
    losses, first = {}, {}
    for name, step in steps.items():
        start = time.perf_counter()
        losses[name] = step()
        first[name] = time.perf_counter() - start
        for _ in range(warm_steps - 1):
            step()
    for name, loss in losses.items():
        if not math.isclose(loss, losses[OURS], rel_tol=1e-4):
            raise StridewiseError(f"{case}: {name} and stridewise give different results")
    times = medians(steps, rounds, repeats, before=lambda: None)
    return TrainingOutcome(family, case, times.pop(OURS), times, first_steps=first)


def _on_one_graph(case: str, layer: str, batch: Batch, inductor: bool, rounds: int) -> Outcome:
    (features, pairs), classes = batch
    steps = contestants(partial(Network, layer), [batch], inductor)
    network, adjacency = Network(layer), to_torch_csr_tensor(pairs.flip(0), size=len(features))
    steps["PyG, CSR"] = trainer(network, network, [((features, adjacency), classes)])
    network = Network(layer)
    if model := by_hand(layer, network, pairs, len(features)):
        steps["embedding_bag"] = trainer(network, model, [batch])
    return race("steps", case, steps, rounds)


def _on_small_graphs(case: str, layer: str, inductor: bool, rounds: int) -> Outcome:
    batches = [small_graphs(seed) for seed in range(WARM_STEPS + rounds * STEPS_A_TURN)]
    return race(
        "steps", case, contestants(partial(Network, layer), batches, inductor), rounds, STEPS_A_TURN
    )


def training_cases(edges: Array, quick: bool) -> Cases:
    """A quick run leaves inductor out, since it compiles for minutes."""
    batch = whole_graph(edges)
    for layer in LAYERS:
        yield "steps", layer, partial(_on_one_graph, layer, layer, batch, not quick)
    for layer in ("GCN", "GIN"):
        case = f"{layer}, {GRAPHS_A_BATCH} small graphs"
        yield "steps", case, partial(_on_small_graphs, case, layer, not quick)

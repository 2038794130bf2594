"""`--family models`: a training step of unmodified models, beside plain PyG and inductor."""

from functools import cache, partial

import torch
from torch_geometric.utils import to_undirected

from ..._accelerate import accelerate
from ..._rules.dtypes import Array
from ..jobs import Call
from ..memory import peak_growth
from ..timing import OURS, Cases, GrowthOutcome, ModelOutcome, Outcome, medians
from ..training import contestants, race, trainer
from .zoo import FAMILIES, Graph, Model

DIRECTED_EDGES, SPARSE_NODES = 200_000, 20_000
LARGE_EDGES, LARGE_NODES, LARGE_WIDTH = 10_000_000, 200_000, 128
# A step of plain PyG may take seconds, so these get fewer rounds than a kernel does.
MOST_ROUNDS = 5
# Our second step sorts the edges, and inductor's compiles again if the batch has a new shape.
WARM_STEPS = 3
# Steps on a stream of batches are short, so a turn takes this many.
STEPS_A_TURN = 4


def _graphs(edges: Array, shrink: int) -> dict[str, Graph]:
    """Both have each edge both ways, sorted by source, as PyG's datasets do."""
    rng, count = torch.Generator().manual_seed(0), DIRECTED_EDGES // shrink // 2
    pairs = torch.tensor(edges.T, dtype=torch.int64)
    dense = pairs[:, torch.randperm(len(edges), generator=rng)[:count]]
    sparse = torch.randint(SPARSE_NODES // shrink, (2, count), generator=rng)
    return {
        "dense": Graph(to_undirected(dense), int(edges.max()) + 1),
        "sparse": Graph(to_undirected(sparse), SPARSE_NODES // shrink),
    }


def _time(
    case: str, family: str, model: Model, graph: Graph, inductor: bool, rounds: int
) -> Outcome:
    rounds, repeats = min(rounds, MOST_ROUNDS), STEPS_A_TURN if model.streams else 1
    torch.manual_seed(0)
    count = WARM_STEPS + rounds * repeats + 2 if model.streams else 1
    batches = [model.batch(graph, model.width, step) for step in range(count)]
    steps = contestants(partial(model.build, model.width), batches, inductor)
    timed = race("models", case, steps, rounds, repeats, WARM_STEPS)
    # Two steps, so that the sorts and the memory that we keep are counted.
    peaks = {name: peak_growth(lambda s=step: (s(), s())) for name, step in steps.items()}  # type: ignore[misc]
    return ModelOutcome(**vars(timed), group=family, peaks=peaks)


def _on_a_large_graph(case: str, shrink: int, rounds: int) -> Outcome:
    """Plain PyG would need tens of gigabytes here, so we are timed beside ourselves."""

    def warm_step(nodes: int, edges: int) -> Call:
        pairs = to_undirected(torch.randint(nodes // shrink**2, (2, edges // shrink**2 // 2)))
        model = FAMILIES["Arithmetic on edges"]["GATv2"]
        batch = model.batch(Graph(pairs, nodes // shrink**2), LARGE_WIDTH, 0)
        network = model.build(LARGE_WIDTH)
        step = trainer(network, accelerate(network), [batch])
        for _ in range(WARM_STEPS):
            step()
        return step

    def seconds(step: Call) -> float:
        return medians({OURS: step}, min(rounds, WARM_STEPS))[OURS]

    torch.manual_seed(0)
    smaller = {
        "a tenth of the edges": seconds(warm_step(LARGE_NODES, LARGE_EDGES // 10)),
        "and of the nodes": seconds(warm_step(LARGE_NODES // 10, LARGE_EDGES // 10)),
    }
    step = cache(partial(warm_step, LARGE_NODES, LARGE_EDGES))
    peak = peak_growth(step)
    return GrowthOutcome("models", case, seconds(step()), smaller, peak=peak)


def model_cases(edges: Array, shrink: int) -> Cases:
    """A quick run leaves inductor out, since it compiles for minutes."""
    graphs = _graphs(edges, shrink)
    for family, models in FAMILIES.items():
        for name, model in models.items():
            for kind in ["sparse"] if model.streams else graphs:
                case = f"{name}, {model.width} wide" + ("" if model.streams else f", {kind}")
                yield "models", case, partial(_time, case, family, model, graphs[kind], shrink == 1)
    case = f"GATv2, {LARGE_WIDTH} wide, {LARGE_EDGES:,} edges, {LARGE_NODES:,} nodes"
    yield "models", case, partial(_on_a_large_graph, case, shrink)

"""The backend: finds the patterns in a captured graph, and puts a `Step` in each one's place.

The graph still runs op by op, with torch's autograd. See docs/architecture.md for the design.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule

from .._hosts.torch import private
from . import copies, messages, softmax, subgraphs
from .effects import Effects, follow_writes
from .report import Report
from .steps import Rewrite


def backend(
    module: GraphModule, example_inputs: Sequence[Any], report: Report | None = None
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="stridewise")` runs on each graph."""
    private.check_for_accelerate()
    subgraphs.mend(module, lambda body: backend(body, (), report))
    follow_writes(module.graph)
    effects = Effects(module.graph)
    # Every pattern reads the graph as it was captured, so the changes come last.
    rewrites: list[Rewrite] = list(softmax.rewrites(module.graph, effects))
    free = set(module.graph.nodes).difference(*(rewrite.covers for rewrite in rewrites))
    rewrites += [*messages.rewrites(module.graph, free, effects), *copies.rewrites(module.graph)]
    run = report.watching(module, rewrites) if report else None
    for rewrite in rewrites:
        rewrite.apply()
    module.recompile()
    return run or module.forward

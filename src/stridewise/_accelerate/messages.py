"""The pattern: pick rows, perhaps scale them, and scatter them. It becomes one `aggregate`.

A pick is *deferred* if nothing but scales and scatters read it, and nothing writes to its operands
before they have. Any other pick or scatter goes to our kernels by itself.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torch.fx import Graph, Node

from . import picking, scattering
from .effects import Effects
from .nodes import example, fresh_number, is_in_place, name_of, readers
from .spellings import PickCall, ScatterCall, pick_of, scale_of, scatter_of
from .steps import Rewrite


def rewrites(graph: Graph, free: set[Node], effects: Effects) -> Iterator[Rewrite]:
    """Among the nodes that are `free`, and so are no part of another pattern."""
    recent = None
    for node in list(graph.nodes):
        pick, scatter = (pick_of(node), scatter_of(node)) if node in free else (None, None)
        if (pick or scatter) and recent is None:
            with node.graph.inserting_before(node):
                recent = node.graph.call_function(dict)  # a `sorts.Recent`
        if pick:
            yield from _from_pick(node, pick, recent, free, effects)
        elif scatter:
            yield _from_scatter(node, scatter, recent)
        if effects.may_change_an_index(node):
            recent = None


def _from_scatter(node: Node, scatter: ScatterCall, recent: Node) -> Rewrite:
    known = scattering.Known(fresh_number(scatter.base, node), fresh_number(scatter.source, node))
    operands = scatter.base, scatter.index, scatter.source, scatter.alpha, recent
    form = scatter._replace(base=None, index=None, source=None, alpha=None)
    return Rewrite(node, partial(scattering.scatter, form, known), operands)


def _from_pick(
    node: Node, pick: PickCall, recent: Node, free: set[Node], effects: Effects
) -> Iterator[Rewrite]:
    scales: list[Node] = []
    operands = pick.table, pick.index
    obstacle = _obstacle(node, [(node, operands)], scales, free, effects)
    defers = not obstacle and pick.dim is not None
    fast = partial(picking.pick, pick._replace(table=None, index=None), defers)
    remark = f", but not fused: {obstacle}" if obstacle else ""
    yield Rewrite(node, fast, (*operands, recent), defers, remark)
    for scaled in scales if defers else ():
        scale = scale_of(scaled)
        assert scale is not None
        fast = partial(picking.scale, scale.divides, example(scaled).dtype)
        yield Rewrite(scaled, fast, (scale.values, scale.factor), defers=True)


def _obstacle(
    node: Node,
    reads: list[tuple[Node, tuple[Any, ...]]],
    scales: list[Node],
    free: set[Node],
    effects: Effects,
) -> str:
    """Why `node` must be written out, or nothing. `reads` holds each node on the way to it, with
    the operands that it would read late. The scales after it are added to `scales`."""
    users = readers(node)
    if not users:
        return "nothing reads its result"
    for user in users:
        scale, scatter = scale_of(user), scatter_of(user)
        uses = sum(x is node for x in [*user.args, *user.kwargs.values()])
        carried = scale.values if scale else scatter.source if scatter else None
        changes_it = scale and is_in_place(user)
        if carried is not node or uses > 1 or user not in free or (changes_it and len(users) > 1):
            if user.op == "output":
                return "its result is returned, or is needed after a graph break"
            return f"{name_of(user) or user.name} needs its result"
        for early, operands in reads:
            if writer := effects.writer(operands, early, user):
                return f"{name_of(writer) or writer.name} comes before the scatter"
        if scale:
            scales.append(user)
            further = [*reads, (user, (scale.factor,))]
            if obstacle := _obstacle(user, further, scales, free, effects):
                return obstacle
    return ""

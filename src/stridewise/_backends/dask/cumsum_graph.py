"""The graph of running sums by group. Each chunk hands its groups' sums on to the next, so the
result is that of the in-memory kernel, bit for bit."""

from operator import itemgetter
from typing import Any

import numpy as np

from ..._primitives.cumsum import GroupCumsum
from ..._primitives.primitive import Plan
from ..._rules.dtypes import Array
from ..._rules.index_rule import BY_ROW, nowhere_if
from ..cpu.grouped import add_up, first_totals
from ..index_values import readable
from .chunks import Columns, Operand, spans
from .graph import Graph, Node, inline
from .index_tasks import Index
from .slots import Addressing


def _continued(
    op: GroupCumsum,
    totals: Array | None,
    fill: Array | None,
    groups: Array,
    src: Array,
    mask: Array | None = None,
) -> tuple[Array, Array]:
    result = np.empty(src.shape, op.result_dtype(src.dtype))
    totals = first_totals(op, src.shape, result.dtype) if totals is None else totals.copy()
    fill = None if fill is None else fill.reshape(())
    add_up(op, result, totals, (src, readable(groups), fill, mask))
    return result, totals


def group_cumsum(plan: Plan, src: Any, groups: Any, fill: Any, mask: Any) -> list[Any]:
    op, rank = plan.primitive, src.ndim
    dim, index = op.dim, Operand("groups", groups, rank, op.dim)
    given = {"src": src, "mask": mask}
    tables = [Operand(name, x, rank, rank - x.ndim) for name, x in given.items() if x is not None]
    start = [] if fill is None else [Operand("fill", fill, rank, rank)]
    graph = Graph(op.name, op, [index, *tables, *start])
    lookup = Index(graph, index, Addressing(op.name, plan.bounds[0], BY_ROW))
    checked = op.along(dim, ignored=nowhere_if(op.ignored))

    columns = Columns(dim, [spans(n, d, tables) for d, n in enumerate(src.shape)])
    entries = spans(len(groups), dim, [index, *tables])
    blocks = {}
    for column in columns:
        totals: Node = None
        for span in reversed(entries) if op.backwards else entries:
            box = columns.box(column, span)
            own_fill = graph.read(start[0], box) if start else None
            arrays = lookup.checked(box), *(graph.read(table, box) for table in tables)
            both = graph.add("sum", _continued, checked, totals, own_fill, *arrays)
            # A task of its own, so that only the totals travel to the next chunk's worker.
            blocks[box], totals = (
                inline(itemgetter(0), both),
                graph.add("totals", itemgetter(1), both),
            )
    return [graph.array(blocks, columns.grid_with(entries), plan.results[0].dtype)]

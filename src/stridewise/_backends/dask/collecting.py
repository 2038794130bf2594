"""The graph of a statistic that needs all of a group's values at once, such as a median.

Each entry's row is routed to the chunk that owns its group, which then runs the in-memory kernel.
So the result is exact, and a group's rows within one column of chunks must fit in memory.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ..._primitives.grouped import OnGroups
from ..._primitives.primitive import Plan
from ..._primitives.quantile import GroupQuantile
from ..._primitives.topk import GroupTopk
from ..._rules.dtypes import Array
from ..._rules.index_rule import BY_ROW, NOWHERE
from ..cpu import CPU
from .chunks import Box, Columns, Operand, Span, shortened, spans
from .graph import Graph, Node, inline
from .index_tasks import Index
from .routing import deliver
from .slots import Addressing, locate, select


class Rows(NamedTuple):
    """Some entries, in their order. It is a tuple so that Dask can tell its size."""

    groups: Array
    values: Array
    mask: Array | None
    entries: Array | None  # their numbers, if the result has those


@dataclass(frozen=True)
class Collecting:
    """One call's options. Its methods are the tasks."""

    op: OnGroups

    def _only(self, rows: Rows, places: Array) -> Rows:
        if len(places) == len(rows.groups):
            return rows
        axes = 0, self.op.dim, self.op.dim, 0
        picked: list[Any] = [
            None if array is None else select(array, axis, places)
            for array, axis in zip(rows, axes, strict=True)
        ]
        return Rows(*picked)

    def start(self, first: int, groups: Array, values: Array, mask: Array | None = None) -> Rows:
        """The rows of one chunk that may matter."""
        mask = None if mask is None else np.broadcast_to(mask, values.shape)
        if not isinstance(self.op, GroupTopk):
            return self._only(Rows(groups, values, mask, None), np.flatnonzero(groups >= 0))
        # Only a chunk's own best can be among the best of all.
        slots, places = locate(groups.astype(np.int64))
        assert slots is not None
        k = min(self.op.k, int(np.bincount(places[places >= 0]).max(initial=0)))
        kept = np.flatnonzero(groups >= 0)
        if len(slots) * k < len(groups):
            own = self.op.along(self.op.dim, size=len(slots), ignored=NOWHERE, k=k)
            _, best = CPU.compute(own, values, places, np.zeros((), values.dtype), mask)
            kept = np.unique(best[best >= 0])
        return self._only(Rows(groups, values, mask, np.arange(len(groups)) + first), kept)

    def split(self, part: Rows, runs: Array) -> Rows:
        """The rows whose groups lie in `runs`, given as rows of start, stop."""
        is_inside = np.searchsorted(runs.reshape(-1), part.groups, "right") % 2
        return self._only(part, np.flatnonzero(is_inside))

    def merge(self, *parts: Rows) -> Rows:
        axes = 0, self.op.dim, self.op.dim, 0
        joined: list[Any] = [
            None if arrays[0] is None else np.concatenate(arrays, axis)
            for axis, *arrays in zip(axes, *parts, strict=True)
        ]
        return Rows(*joined)

    def finish(self, rows: Rows, span: Span, fill: Array | None) -> tuple[Array, ...]:
        op = self.op.along(self.op.dim, size=span[1] - span[0], ignored=None)
        groups = rows.groups.astype(np.int64) - span[0]
        if fill is not None and not isinstance(op, GroupQuantile):
            fill = fill.reshape(())
        found = CPU.compute(op, rows.values, groups, fill, rows.mask)
        if rows.entries is None:
            return (found,)
        values, places = found
        entries = select(rows.entries, 0, places.reshape(-1), np.array(NOWHERE))
        return values, entries.reshape(places.shape)


def collected(plan: Plan, src: Any, groups: Any, fill: Any, mask: Any) -> list[Any]:
    op, rank, how = plan.primitive, src.ndim, Collecting(plan.primitive)
    dim, index = op.dim, Operand("groups", groups, rank, op.dim)
    given = {"src": src, "mask": mask}
    tables = [Operand(name, x, rank, rank - x.ndim) for name, x in given.items() if x is not None]
    start = [] if fill is None else [Operand("fill", fill, rank, rank - fill.ndim)]
    operands = [index, *tables, *start]
    graph = Graph(op.name, op, operands)
    lookup = Index(graph, index, Addressing(op.name, plan.bounds[0], BY_ROW))

    # The result may have one more dim than `src`, which is never cut.
    place, length = 0, None
    if isinstance(op, GroupTopk):
        place, length = dim + 1, op.k
    elif isinstance(op, GroupQuantile) and op.stacked:
        length = len(op.qs)
    extra = [] if length is None else [(0, length)]

    columns = Columns(dim, [spans(n, d, operands) for d, n in enumerate(src.shape)])
    entries = spans(len(groups), dim, [index, *tables])
    # If the groups are about equally large, each owner gets a chunk's worth of rows.
    rows_per_group = 1 if len(entries) == 1 else -(-len(groups) // max(op.size, 1))
    rows_per_group = (
        (length or 1) if isinstance(op, GroupTopk) else max(rows_per_group, length or 1)
    )
    longest = graph.slices_per_chunk(columns.width, 2 * src.itemsize) // rows_per_group
    owners = shortened(spans(op.size, dim, start), max(longest, 1))

    blocks: list[dict[Box, Node]] = [{} for _ in plan.results]
    for column in columns:
        parts = []
        for span in entries:
            box = columns.box(column, span)
            arrays = [graph.read(table, box) for table in tables]
            parts.append(graph.add("rows", how.start, span[0], lookup.checked(box), *arrays))
        delivered = deliver(graph, how, parts, np.array(owners, np.int64))
        for span, rows in zip(owners, delivered, strict=True):
            box = columns.box(column, span)
            own_fill = graph.read(start[0], box) if start else None
            results = graph.add("finish", how.finish, rows, span, own_fill)
            for number, own in enumerate(blocks):
                own[*box[:place], *extra, *box[place:]] = inline(itemgetter(number), results)
    grid = columns.grid_with(owners)
    grid[place:place] = [extra] if extra else []
    return [
        graph.array(own, grid, spec.dtype, suffix=f"-{k}" if k else "")
        for k, (own, spec) in enumerate(zip(blocks, plan.results, strict=True))
    ]

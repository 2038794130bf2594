"""The graphs of gather and index_select."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import dask.array as da

from ..._primitives.gather import GATHER
from ..._primitives.primitive import Plan
from ..._rules.dtypes import Array
from ..._rules.shapes import Shape
from ..cpu import CPU
from .chunks import Box, Columns, Operand, Span, cut_also_into, is_lazy, shape_of, shortened, spans
from .graph import Graph, Node, inline
from .index_tasks import Index
from .routing import fetch, fetch_rows, rows_from
from .slots import Addressing, select

# Owners' chunks travel whole, which spares tasks, if they hold at most this many times the rows
# that are wanted.
_MOST_SENT_WHOLE = 3


def fetch_named(
    index: Index,
    table: Operand,
    columns: Columns,
    column: Box,
    entries: Sequence[Span],
    owners: Sequence[Span],
) -> list[tuple[Node, Node]]:
    """For each span of entries: the values of the table that it names, once each, and the place of
    each entry's among them."""
    graph, into = index.graph, index.into
    chunks = [graph.read(table, columns.box(column, span)) for span in owners]
    if not into.by_row:
        chunks = [graph.add("flatten", into.flat, chunk) for chunk in chunks]
    located = [index.located(columns.box(column, span)) for span in entries]
    requests = [inline(attrgetter("slots"), each) for each in located]
    values = fetch(graph, requests, chunks, into.axis, index.runs(column, owners))
    return list(zip(values, (inline(attrgetter("places"), each) for each in located), strict=True))


def _gather_chunk(into: Addressing, table: Array, index: Array, *fill: Array) -> Array:
    gathered: Array = CPU.compute(
        GATHER.along(into.dim, rule=into.checked_rule), table, index, *fill
    )
    return gathered


def _spread(into: Addressing, values: Array, places: Array, shape: Shape, *fill: Array) -> Array:
    return into.unflat(select(values, into.axis, places, *fill), shape)


def gather(plan: Plan, input: Any, index: Any, *fill: Array) -> list[Any]:
    op, dim, rule = plan.primitive.name, plan.primitive.dim, plan.primitive.rule
    by_row = rule.by_row
    if not by_row and index.size == 0:  # it reads nothing, and need not have the input's rank
        chunks = index.chunks if is_lazy(index) else -1
        return [da.empty(index.shape, dtype=input.dtype, chunks=chunks)]
    rank = input.ndim or 1
    table, indices = Operand("input", input, rank), Operand("index", index, rank, dim * by_row)
    into = Addressing(op, plan.bounds[0], rule)
    graph = Graph(op, (into, plan.primitive.chunks, [x.tobytes() for x in fill]), [table, indices])
    lookup = Index(graph, indices, into)

    shape = plan.results[0].shape or (1,)
    columns = Columns(dim, [spans(size, d, [table, indices]) for d, size in enumerate(shape)])
    longest = graph.slices_per_chunk(columns.width, input.itemsize)
    entries = spans(shape[dim], dim, [indices])
    if plan.primitive.chunks:
        entries = cut_also_into(entries, plan.primitive.chunks)
    entries = shortened(entries, longest)
    owners = spans(into.size, dim, [table])
    # Rows go straight from owner to entry, if those pairs are known and few.
    direct = lookup.named_by_each(entries, owners) if len(owners) > 1 else None
    named = lookup.named(owners) if len(owners) > 1 and not direct else owners

    blocks: dict[Box, Node] = {}
    for column in columns:
        boxes = [columns.box(column, span) for span in entries]
        if len(owners) == 1:
            whole = graph.read(table, columns.box(column, owners[0]))
            blocks |= {
                box: inline(_gather_chunk, into, whole, lookup.checked(box), *fill) for box in boxes
            }
            continue
        if direct:
            for box, numbers in zip(boxes, direct, strict=True):
                own = [owners[k] for k in numbers]
                chunks = [graph.read(table, columns.box(column, span)) for span in own]
                rows, runs = lookup.checked(box), lookup.runs(column, own)
                if sum(shape_of(tuple(own))) <= _MOST_SENT_WHOLE * shape_of(box)[dim]:
                    blocks[box] = inline(rows_from, rows, dim, runs, fill, *chunks)
                else:
                    blocks[box] = fetch_rows(graph, rows, chunks, dim, runs, *fill)
            continue
        fetched = fetch_named(lookup, table, columns, column, entries, named)
        for box, (values, places) in zip(boxes, fetched, strict=True):
            blocks[box] = inline(_spread, into, values, places, shape_of(box), *fill)
    scalar = not plan.results[0].shape
    return [graph.array(blocks, columns.grid_with(entries), input.dtype, scalar=scalar)]

"""The graphs of the scatter family and of aggregate."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._primitives.primitive import Plan
from ..._rules.dtypes import Array
from ..._rules.index_rule import BY_ROW
from .chunks import Box, Columns, Operand, Span, longest_of, shape_of, shortened, spans
from .gather_graph import fetch_named
from .graph import Graph, Node, inline
from .index_tasks import Index
from .partials import Reduction
from .routing import combine, deliver
from .slots import Addressing


def _to_owners(
    index: Index,
    how: Reduction,
    columns: Columns,
    column: Box,
    entries: Sequence[Span],
    owners: Sequence[Span],
    parts: Sequence[Node],
) -> Iterator[tuple[Box, Node, int]]:
    """Each chunk of a column of the result: its box, what it receives, and its first slot."""
    if how.target.size <= longest_of(entries):  # a small result: combine it all, and split it last
        parts = [combine(index.graph, how, parts)]
    runs = index.runs(column, owners)
    for span, part, run in zip(owners, deliver(index.graph, how, parts, runs), runs, strict=True):
        yield columns.box(column, span), part, int(run[0])


def scatter(plan: Plan, input: Any, index: Any, source: Any, alpha: Array | None) -> list[Any]:
    op, rank = plan.primitive, input.ndim or 1
    dim, by_row = op.dim, op.rule.by_row
    into = Addressing(op.name, plan.bounds[0], op.rule)
    how = Reduction(into, op.reducer, op.include_self, None if alpha is None else alpha.item())
    if op.scalar_source:
        source = np.broadcast_to(source, op.rule.entries_shape(input.shape, dim, index.shape))
    if not by_row and index.size == 0:  # it changes nothing, and need not have the input's rank
        index, source = np.empty((0,) * rank, np.int64), np.empty((0,) * rank, input.dtype)
    target = Operand("input", input, rank)
    picks = Operand("index", index, rank, dim * by_row)
    values = Operand(op.name_of("source"), source, rank)
    operands = [target, picks, values]
    graph = Graph(op.name, how, operands)
    lookup = Index(graph, picks, how.target)

    # By element, a smaller index reaches only the leading corner of the input.
    reach = values.shape if by_row else picks.shape
    columns = Columns(dim, [spans(n, d, operands, reach[d]) for d, n in enumerate(target.shape)])
    entries, owners = spans(reach[dim], dim, [picks, values]), spans(how.target.size, dim, [target])
    uncut = len(entries) == len(owners) == 1
    if not uncut:
        itemsize = max(how.reducer.accumulator(input.dtype).itemsize, 0 if by_row else 8)
        longest = graph.slices_per_chunk(columns.width, itemsize)
        entries, owners = shortened(entries, longest), shortened(owners, longest)

    blocks = {}
    for column in columns:
        boxes = [columns.box(column, span) for span in entries]
        if not by_row and any(start >= n for (start, _), n in zip(column, reach, strict=True)):
            for box in (columns.box(column, span) for span in owners):
                blocks[box] = inline(np.copy, graph.read(target, box))
        elif uncut:
            box = columns.box(column, owners[0])
            arguments = lookup.checked(boxes[0]), graph.read(values, boxes[0])
            blocks[box] = inline(how.whole, graph.read(target, box), *arguments)
        else:
            parts = [
                graph.add("reduce", how.reduce, lookup.located(box), graph.read(values, box))
                for box in boxes
            ]
            for box, part, first in _to_owners(
                lookup, how, columns, column, entries, owners, parts
            ):
                start = graph.read(target, box)
                blocks[box] = inline(how.finish, part, start, shape_of(box), first)
    return [graph.array(blocks, columns.grid_with(owners), input.dtype, scalar=input.ndim == 0)]


def _taken(
    take: Index, src: Operand, widened: bool, columns: Columns, column: Box, entries: Sequence[Span]
) -> list[tuple[Node, Node]]:
    """For each span of entries: a table, and the row of it that each entry takes."""
    owners = spans(take.into.size, columns.dim, [src])
    if len(owners) > 1 or widened:  # each task would widen all of a table that it was given whole
        return fetch_named(take, src, columns, column, entries)
    whole = take.graph.read(src, columns.box(column, owners[0]))
    return [(whole, take.checked(columns.box(column, span))) for span in entries]


def aggregate(plan: Plan, src: Any, groups: Any, take: Any, weight: Any, fill: Any) -> list[Any]:
    op, rank = plan.primitive, src.ndim
    dim, size = op.dim, op.size
    into = Addressing(op.name, plan.bounds[0], BY_ROW)
    ignores_takes = take is not None and op.ignored_take is not None
    how = Reduction(into, op.reducer, with_arg=op.return_arg, ignores_takes=ignores_takes)
    table, start = Operand("src", src, rank), Operand("fill", fill, rank, rank - fill.ndim)
    given = {"groups": groups, "take": take, "weight": weight}
    by_entry = {name: Operand(name, x, rank, dim) for name, x in given.items() if x is not None}
    operands = [table, start, *by_entry.values()]
    graph = Graph(op.name, (how, plan.bounds), operands)
    lookup = Index(graph, by_entry["groups"], how.target)

    wide = how.reducer.accumulator(src.dtype)
    columns = Columns(dim, [spans(n, d, operands) for d, n in enumerate(table.shape)])
    longest = graph.slices_per_chunk(columns.width, max(wide.itemsize, 8 * how.with_arg))
    owners = shortened(spans(size, dim, [start]), longest)
    entries = spans(len(groups), dim, [*by_entry.values(), *([table] if take is None else [])])
    # With `take`, a task holds a row for each distinct group and source, not for each entry.
    if take is None or max(size, table.shape[dim]) > longest:
        entries = shortened(entries, longest)
    rows = None
    if take is not None:
        rows = Index(graph, by_entry["take"], Addressing(op.name, plan.bounds[1], BY_ROW))

    blocks, winners = {}, {}
    for column in columns:
        boxes = [columns.box(column, span) for span in entries]
        if rows is None:
            sources = [(graph.read(table, box), None) for box in boxes]
        else:
            sources = _taken(rows, table, wide.itemsize > src.itemsize, columns, column, entries)
        parts = []
        for box, (values, taken) in zip(boxes, sources, strict=True):
            scale = None if weight is None else graph.read(by_entry["weight"], box)
            arguments = lookup.located(box), values, box[dim][0], taken, scale
            parts.append(graph.add("reduce", how.reduce, *arguments))
        for box, part, first in _to_owners(lookup, how, columns, column, entries, owners, parts):
            blocks[box] = inline(how.finish, part, graph.read(start, box), shape_of(box), first)
            winners[box] = inline(how.finish_arg, part, shape_of(box), first)
    grid = columns.grid_with(owners)
    result = graph.array(blocks, grid, src.dtype)
    if not how.with_arg:
        return [result]
    return [result, graph.array(winners, grid, plan.results[1].dtype, suffix="-arg")]

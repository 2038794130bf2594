"""The graphs of the scatter family and of aggregate."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._primitives.aggregate import Aggregate, may_overflow
from ..._primitives.primitive import Plan
from ..._rules.dtypes import Array, is_plain_zero, native_dtype
from ..._rules.index_rule import BY_ROW
from ..._rules.reducers import MEAN, SUM
from .chunks import Box, Columns, Operand, Span, is_lazy, longest_of, shape_of, shortened, spans
from .gather_graph import fetch_named
from .graph import Graph, Node, inline
from .index_tasks import Index
from .partials import Formulas
from .reduction import Reduction
from .routing import MOST_PARTITIONS, TREE_WIDTH, combine, deliver, deliver_directly
from .slots import Addressing

# Per entry, finding the groups that a chunk names costs about as much as processing this many
# elements of a table for all groups.
_ELEMENTS_PER_ENTRY = 16
# Partials of up to this many bytes are not worth more tasks.
_SMALL_RESULT = 16 << 20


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
    # Entries are numbered by adding up the chunks' lengths, so for that no chunk may be skipped.
    may_skip = len(parts) > 1 and len(owners) > 1 and not how.formulas.with_arg
    if may_skip and (named := index.named_by_each(entries, owners)):
        delivered = deliver_directly(index.graph, how, parts, runs, named)
    else:
        delivered = deliver(index.graph, how, parts, runs)
    for span, part, run in zip(owners, delivered, runs, strict=True):
        yield columns.box(column, span), part, int(run[0])


def scatter(plan: Plan, input: Any, index: Any, source: Any, alpha: Array | None) -> list[Any]:
    op, rank = plan.primitive, input.ndim or 1
    dim, by_row = op.dim, op.rule.by_row
    into = Addressing(op.name, plan.bounds[0], op.rule)
    dtype = native_dtype(input.dtype)
    how = Reduction(
        into,
        Formulas((op.reducer,), dtype, accurate=op.reducer is MEAN),
        op.include_self,
        None if alpha is None else alpha.item(),
    )
    if op.scalar_source:
        source = np.broadcast_to(source, op.rule.entries_shape(input.shape, dim, index.shape))
    if not by_row and index.size == 0:  # it changes nothing, and need not have the input's rank
        index, source = np.empty((0,) * rank, np.int64), np.empty((0,) * rank, input.dtype)
    target = Operand("input", input, rank)
    indices = Operand("index", index, rank, dim * by_row)
    values = Operand(op.name_of("source"), source, rank)
    operands = [target, indices, values]
    graph = Graph(op.name, how, operands)
    lookup = Index(graph, indices, how.target)

    # By element, a smaller index reaches only the leading corner of the input.
    reach = values.shape if by_row else indices.shape
    columns = Columns(dim, [spans(n, d, operands, reach[d]) for d, n in enumerate(target.shape)])
    entries, owners = (
        spans(reach[dim], dim, [indices, values]),
        spans(how.target.size, dim, [target]),
    )
    uncut = len(entries) == len(owners) == 1
    if not uncut:
        itemsize = max(op.reducer.accumulator(dtype).itemsize, 0 if by_row else 8)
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
                blocks[box] = inline(
                    how.finish, op.reducer, dtype, part, start, shape_of(box), first
                )
    return [graph.array(blocks, columns.grid_with(owners), input.dtype, scalar=input.ndim == 0)]


def _taken(
    take: Index, tables: Sequence[Operand], columns: Columns, column: Box, entries: Sequence[Span]
) -> list[tuple[Node, ...]]:
    """For each span of entries: the row that each entry takes, and each table to take it from."""
    owners = spans(take.into.size, columns.dim, tables)
    if len(owners) == 1:
        whole = [take.graph.read(table, columns.box(column, owners[0])) for table in tables]
        return [(take.checked(columns.box(column, span)), *whole) for span in entries]
    named = take.named(owners)
    fetched = [fetch_named(take, table, columns, column, entries, named) for table in tables]
    return [(each[0][1], *(rows for rows, _ in each)) for each in zip(*fetched, strict=True)]


def _reduction(plan: Plan, take: Any, fill: Any) -> Reduction:
    op: Aggregate = plan.primitive
    # An empty group's sum is 0 by itself, so it needs no count to tell.
    zeros = fill is None or (not is_lazy(fill) and is_plain_zero(fill))
    formulas = Formulas(
        op.reducers,
        op.term_dtype(plan.operands["src"].dtype),
        may_be_empty=not zeros or op.reducers != (SUM,),
        with_arg=op.return_arg,
        correction=op.correction,
        accurate=op.strict or MEAN in op.reducers,
        checked=tuple(reducer for reducer in op.reducers if may_overflow(plan, reducer)),
    )
    into = Addressing(op.name, plan.bounds[0], BY_ROW)
    ignores_takes = take is not None and op.ignored_take is not None
    return Reduction(into, formulas, skipna=op.skipna, ignores_takes=ignores_takes)


def _groups_per_chunk(graph: Graph, how: Reduction, columns: Columns) -> int:
    """A tree of merges holds many tables of partials at once. So a result that is far larger than
    the chunks it comes from is split by group, as far as one stage of routing allows."""
    budget, size = max(graph.given_chunk_bytes, _SMALL_RESULT), how.target.size
    fitting = budget // max(columns.width * how.formulas.element_bytes, 1)
    return max(size if size <= fitting else fitting // TREE_WIDTH, -(-size // MOST_PARTITIONS), 1)


def aggregate(
    plan: Plan, src: Any, groups: Any, take: Any, weight: Any, fill: Any, mask: Any
) -> list[Any]:
    op, rank, how = plan.primitive, src.ndim, _reduction(plan, take, fill)
    dim, size, reducers = op.dim, op.size, how.formulas.reducers
    tables = [Operand(name, x, rank) for name, x in [("src", src), ("mask", mask)] if x is not None]
    start = [] if fill is None else [Operand("fill", fill, rank, rank - fill.ndim)]
    given = {"groups": groups, "take": take, "weight": weight}
    by_entry = {name: Operand(name, x, rank, dim) for name, x in given.items() if x is not None}
    operands = [*tables, *start, *by_entry.values()]
    graph = Graph(op.name, (how, plan.bounds, plan.results), operands)
    lookup = Index(graph, by_entry["groups"], how.target)

    columns = Columns(dim, [spans(n, d, operands) for d, n in enumerate(src.shape)])
    longest = graph.slices_per_chunk(columns.width, how.formulas.element_bytes)
    owners = shortened(spans(size, dim, start), longest)
    entries = spans(len(groups), dim, [*by_entry.values(), *(tables if take is None else [])])
    # With `take`, a task holds a row for each distinct group and source, not for each entry.
    if take is None or max(size, src.shape[dim]) > longest:
        entries = shortened(entries, longest)
    slots_per_entry = max(1, _ELEMENTS_PER_ENTRY // max(columns.width, 1))
    # Where a chunk has partials for all groups, adding those up is far quicker than routing them.
    if len(entries) > TREE_WIDTH and size > slots_per_entry * longest_of(entries):
        owners = shortened(owners, _groups_per_chunk(graph, how, columns))
    slots_per_entry *= len(owners) == 1
    rows = None
    if take is not None:
        rows = Index(graph, by_entry["take"], Addressing(op.name, plan.bounds[1], BY_ROW))

    blocks: list[dict[Box, Node]] = [{} for _ in plan.results]
    for column in columns:
        boxes = [columns.box(column, span) for span in entries]
        if rows is None:
            sources = [(None, *(graph.read(table, box) for table in tables)) for box in boxes]
        else:
            sources = _taken(rows, tables, columns, column, entries)
        parts = []
        for box, (taken, values, *missing) in zip(boxes, sources, strict=True):
            scale = None if weight is None else graph.read(by_entry["weight"], box)
            arguments = lookup.located(box, slots_per_entry), values, taken, scale, *missing
            parts.append(graph.add("reduce", how.reduce, *arguments))
        for box, part, first in _to_owners(lookup, how, columns, column, entries, owners, parts):
            where = graph.read(start[0], box) if start else None, shape_of(box), first
            for own, reducer, spec in zip(blocks, reducers, plan.results, strict=False):
                own[box] = inline(how.finish, reducer, native_dtype(spec.dtype), part, *where)
            if op.return_arg:
                blocks[-1][box] = inline(how.finish_arg, part, shape_of(box), first)
    grid = columns.grid_with(owners)
    return [
        graph.array(own, grid, spec.dtype, suffix=f"-{k}" if k else "")
        for k, (own, spec) in enumerate(zip(blocks, plan.results, strict=True))
    ]

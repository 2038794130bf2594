"""The graphs of gather and index_select."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import dask.array as da
import numpy as np

from .. import _kernels
from .._kernels import Array
from .._kernels.checks import along
from .graph import Graph, Node, inline
from .indexes import Index
from .operands import Box, Columns, Operand, Span, is_lazy, shape_of, shortened, spans
from .routing import fetch
from .slots import Addressing, Shape, select


def fetch_named(
    index: Index, table: Operand, columns: Columns, column: Box, entries: Sequence[Span]
) -> list[tuple[Node, Node]]:
    """For each span of entries: the values of the table that it names, once each, and the place of
    each entry's among them."""
    graph, into = index.graph, index.into
    owners = spans(into.size, into.dim, [table])
    chunks = [graph.read(table, columns.box(column, span)) for span in owners]
    if not into.by_row:
        chunks = [graph.add("flatten", into.flat, chunk) for chunk in chunks]
    located = [index.located(columns.box(column, span)) for span in entries]
    requests = [inline(attrgetter("slots"), each) for each in located]
    values = fetch(graph, requests, chunks, into.axis, index.runs(column, owners))
    return list(zip(values, (inline(attrgetter("places"), each) for each in located), strict=True))


def _pick(into: Addressing, table: Array, index: Array) -> Array:
    kernel = _kernels.index_select if into.by_row else _kernels.gather
    return kernel(into.op, np.empty, table, into.dim, index)


def _spread(into: Addressing, values: Array, places: Array, shape: Shape) -> Array:
    return into.unflat(select(values, into.axis, places), shape)


def gather(op: str, input: Any, dim: int, index: Any, *, by_row: bool) -> Any:
    if not by_row and index.size == 0:  # it reads nothing, and need not have the input's rank
        chunks = index.chunks if is_lazy(index) else -1
        return da.empty(index.shape, dtype=input.dtype, chunks=chunks)
    rank = input.ndim or 1
    table, picks = Operand("input", input, rank), Operand("index", index, rank, dim * by_row)
    into = Addressing(op, "index", dim, table.shape[dim], by_row)
    graph = Graph(op, into, [table, picks])
    lookup = Index(graph, picks, into)

    shape = along(table.shape, dim, picks.shape[dim]) if by_row else picks.shape
    columns = Columns(dim, [spans(size, d, [table, picks]) for d, size in enumerate(shape)])
    longest = graph.slices_per_chunk(columns.width, input.itemsize)
    entries = shortened(op, spans(shape[dim], dim, [picks]), longest)
    owners = spans(into.size, dim, [table])

    blocks: dict[Box, Node] = {}
    for column in columns:
        boxes = [columns.box(column, span) for span in entries]
        if len(owners) == 1:
            whole = graph.read(table, columns.box(column, owners[0]))
            blocks |= {box: inline(_pick, into, whole, lookup.checked(box)) for box in boxes}
            continue
        fetched = fetch_named(lookup, table, columns, column, entries)
        for box, (values, places) in zip(boxes, fetched, strict=True):
            blocks[box] = inline(_spread, into, values, places, shape_of(box))
    scalar = (input if by_row else index).ndim == 0
    return graph.array(blocks, columns.grid_with(entries), input.dtype, scalar=scalar)

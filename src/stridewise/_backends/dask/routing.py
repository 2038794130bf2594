"""The exchange between a column's chunks of entries and the chunks that own their slots.

Only what an owner needs travels to it. But a task for each pair of chunks would swamp the
scheduler, so the exchange goes in stages. Each stage divides the owners into up to 16 partitions,
splits every message by partition, and merges as many neighbouring messages within each. So the
number of messages stays level, and a stage costs about 16 tasks a chunk.

Owners are assigned round-robin: with a sorted index, neighbouring messages are bound for
neighbouring owners, and would otherwise all pile into one partition.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._primitives.scatter import SCATTER
from ..._rules.dtypes import Array
from ..._rules.index_rule import BY_ROW, NOWHERE
from ..._rules.shapes import replaced
from ..cpu import CPU
from ..sorted_index import sort_index
from .graph import Graph, Node, inline
from .slots import locate, overwritten, select, within

MOST_PARTITIONS = 16
# Messages that are merged without being split grow, so fewer of them fit in one task.
TREE_WIDTH = 4


class Routed(Protocol):
    """The tasks that cut one kind of message by owner, and join those of consecutive entries."""

    def split(self, part: Any, runs: Array) -> Any: ...
    def merge(self, *parts: Any) -> Any: ...


def _partition_count(owners: int) -> int:
    """The fewest partitions that reach this many owners in the fewest stages."""
    stages = 1
    while MOST_PARTITIONS**stages < owners:
        stages += 1
    return next(count for count in range(2, MOST_PARTITIONS + 1) if count**stages >= owners)


def _batches(nodes: Sequence[Node], size: int) -> list[Sequence[Node]]:
    return [nodes[start : start + size] for start in range(0, len(nodes), size)]


def _merged(graph: Graph, how: Routed, parts: Sequence[Node], width: int) -> list[Node]:
    return [
        graph.add("merge", how.merge, *batch) if len(batch) > 1 else batch[0]
        for batch in _batches(parts, width)
    ]


def combine(graph: Graph, how: Routed, parts: Sequence[Node]) -> Node:
    """Merge partial results in a tree."""
    while len(parts) > 1:
        parts = _merged(graph, how, parts, TREE_WIDTH)
    return parts[0]


def deliver(graph: Graph, how: Routed, parts: Sequence[Node], runs: Array) -> list[Node]:
    """For each owner's run of slots, the merger of all that the partial results hold for it."""
    if len(runs) == 1:
        return [combine(graph, how, parts)]
    partitions = _partition_count(len(runs))
    delivered: list[Node] = [None] * len(runs)
    for partition in range(partitions):
        own = runs[partition::partitions]
        pieces = [graph.add("split", how.split, part, own) for part in parts]
        merged = _merged(graph, how, pieces, max(partitions, TREE_WIDTH))
        delivered[partition::partitions] = deliver(graph, how, merged, own)
    return delivered


def deliver_directly(
    graph: Graph, how: Routed, parts: Sequence[Node], runs: Array, named: Sequence[Sequence[int]]
) -> list[Node]:
    """Like `deliver`, in one stage, if it is known which owners each partial result is for."""
    received: list[list[Node]] = [[] for _ in runs]
    for part, owners in zip(parts, named, strict=True):
        for k in owners:
            is_whole = len(owners) == 1
            received[k].append(part if is_whole else graph.add("split", how.split, part, runs[[k]]))
    return [
        combine(graph, how, pieces or [graph.add("split", how.split, parts[0], runs[[k]])])
        for k, pieces in enumerate(received)
    ]


def _ask(slots: Array, runs: Array) -> Array:
    return select(slots, 0, within(slots, runs))


def _pool(*requests: Array) -> Array | None:
    return locate(np.concatenate(requests)).slots


def _look_up(chunk: Array, axis: int, slots: Array, first_slot: int) -> Array:
    return select(chunk, axis, slots - first_slot)


def _share_out(values: Array, axis: int, pooled: Array, slots: Array) -> Array:
    return select(values, axis, np.searchsorted(pooled, slots))


def _assemble(slots: Array, axis: int, runs: Array, *replies: Array) -> Array:
    partitions = len(replies)
    places = np.concatenate(
        [within(slots, runs[partition::partitions]) for partition in range(partitions)]
    )
    blank = np.broadcast_to(
        np.zeros((), replies[0].dtype), replaced(replies[0].shape, axis, len(slots))
    )
    return overwritten(blank, axis, places, np.concatenate(replies, axis))


def fetch(
    graph: Graph, requests: Sequence[Node], chunks: Sequence[Node], axis: int, runs: Array
) -> list[Node]:
    """For each request of sorted slots, their values. `chunks[k]` holds the slots of `runs[k]`."""
    if len(runs) == 1:
        first = int(runs[0, 0])
        return [graph.add("lookup", _look_up, chunks[0], axis, slots, first) for slots in requests]
    partitions = _partition_count(len(runs))
    replies = []
    for partition in range(partitions):
        own, owners = runs[partition::partitions], chunks[partition::partitions]
        asks = [graph.add("ask", _ask, slots, own) for slots in requests]
        if len(own) == 1 or len(asks) == 1:
            replies.append(fetch(graph, asks, owners, axis, own))
            continue
        pools = [graph.add("pool", _pool, *batch) for batch in _batches(asks, partitions)]
        values = fetch(graph, pools, owners, axis, own)
        replies.append(
            [
                graph.add(
                    "share",
                    _share_out,
                    values[k // partitions],
                    axis,
                    pools[k // partitions],
                    slots,
                )
                for k, slots in enumerate(asks)
            ]
        )
    return [
        graph.add("assemble", _assemble, slots, axis, runs, *own_replies)
        for slots, *own_replies in zip(requests, *replies, strict=True)
    ]


class _Orders(NamedTuple):
    """An index sorted by owner: owner k is asked for `rows[offsets[k] : offsets[k + 1]]`."""

    rows: Array
    offsets: Array
    entries: Array  # the entry that each of `rows` is for; those that are ignored come last


def _sort_by_owner(index: Array, runs: Array) -> _Orders:
    owners = np.searchsorted(runs[:, 0], index, "right") - 1  # NOWHERE stays so
    by_owner = sort_index(owners, len(runs), NOWHERE)
    return _Orders(select(index, 0, by_owner.order), by_owner.offsets, by_owner.order)


def _order_for(orders: _Orders, owner: int, first_row: int) -> Array:
    rows: Array = orders.rows[orders.offsets[owner] : orders.offsets[owner + 1]]
    return rows.astype(np.int64, copy=False) - first_row


def _put_in_order(orders: _Orders, axis: int, fill: tuple[Array, ...], *replies: Array) -> Array:
    result = np.empty(replaced(replies[0].shape, axis, len(orders.rows)), replies[0].dtype)
    *asked, ignored = np.split(orders.entries, orders.offsets[1:])
    put = SCATTER.along(axis, rule=BY_ROW)
    for entries, reply in zip(asked, replies, strict=True):
        CPU.compute(put, result, entries, reply, None, out=result)
    if fill:
        result.swapaxes(0, axis)[ignored] = fill[0]
    return result


def rows_from(
    index: Array, axis: int, runs: Array, fill: tuple[Array, ...], *chunks: Array
) -> Array:
    """What `fetch_rows` gives, within one task that is sent the owners' chunks whole."""
    orders = _sort_by_owner(index, runs)
    replies = [
        select(chunk, axis, _order_for(orders, k, int(runs[k, 0])))
        for k, chunk in enumerate(chunks)
    ]
    return _put_in_order(orders, axis, fill, *replies)


def fetch_rows(
    graph: Graph, index: Node, chunks: Sequence[Node], axis: int, runs: Array, *fill: Array
) -> Node:
    """The rows that one chunk of an index names, in one stage. Each is copied just twice."""
    orders = graph.add("sort", _sort_by_owner, index, runs)
    replies = [
        graph.add(
            "lookup", select, chunk, axis, graph.add("ask", _order_for, orders, k, int(run[0]))
        )
        for k, (chunk, run) in enumerate(zip(chunks, runs, strict=True))
    ]
    return inline(_put_in_order, orders, axis, fill, *replies)

"""An index operand as tasks: each of its chunks checked, or turned into slots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._rules.dtypes import Array
from ..index_values import readable
from .chunks import Box, Operand, Span, Unmeasured, is_lazy, shape_of
from .graph import Graph, Node, inline
from .routing import MOST_PARTITIONS
from .slots import Addressing


class Index:
    def __init__(self, graph: Graph, operand: Operand, into: Addressing) -> None:
        self.graph, self.operand, self.into = graph, operand, into
        self._located: dict[Box, Node] = {}
        self._pairs: dict[object, list[list[int]]] = {}

    def _own(self, box: Box) -> Box:
        """A box of entries in the index's own dims. By row, all columns share it."""
        return (box[self.into.dim],) if self.into.by_row else box[: self.operand.ndim]

    def checked(self, box: Box) -> Node:
        origin = tuple(start for start, _ in self._own(box))
        into = self.into
        if isinstance(self.operand.array, Unmeasured):  # no position in the whole is known
            name = f"chunk {origin[0]} of {into.bounds.name}"
            into, origin = replace(into, bounds=into.bounds._replace(name=name)), (0,)
        return inline(into.checked, self.graph.read(self.operand, box), origin)

    def located(self, box: Box, slots_per_entry: int = 0) -> Node:
        own = self._own(box)
        if own not in self._located:
            self._located[own] = self.graph.add(
                "locate", self.into.located, self.checked(box), slots_per_entry
            )
        return self._located[own]

    def _owners_named(self, values: Array, stops: Array) -> list[int]:
        """At least one, so that some task reads the values, and checks them."""
        used = (values >= 0) & (values < self.into.size)
        if self.into.bounds.ignored is not None:
            used &= values != self.into.bounds.ignored
        counts = np.bincount(np.searchsorted(stops, values[used], "right"))
        return np.flatnonzero(counts).tolist() or [0]

    def named(self, owners: Sequence[Span]) -> Sequence[Span]:
        """The spans that the index may point into. If it is in memory, we can look."""
        if is_lazy(self.operand.array):
            return owners
        values, stops = readable(self.operand.array).reshape(-1), np.array(owners)[:, 1]
        return [owners[k] for k in self._owners_named(values, stops)]

    def named_by_each(
        self, entries: Sequence[Span], owners: Sequence[Span]
    ) -> list[list[int]] | None:
        """For each span of entries, the numbers of the owners that it names. None if that is not
        known, or if a task for each such pair would be too many."""
        if is_lazy(self.operand.array) or not self.into.by_row:
            return None
        key = tuple(entries), tuple(owners)
        if key not in self._pairs:
            values = np.broadcast_to(readable(self.operand.array).reshape(-1), entries[-1][1])
            stops = np.array(owners)[:, 1]
            self._pairs[key] = [self._owners_named(values[a:b], stops) for a, b in entries]
        pairs = self._pairs[key]
        is_few = sum(map(len, pairs)) <= MOST_PARTITIONS * (len(entries) + len(set().union(*pairs)))
        return pairs if is_few else None

    def runs(self, column: Box, owners: Sequence[Span]) -> Array:
        """The slots that each chunk along `dim` owns, as rows of start, stop."""
        return np.array(owners, np.int64) * self.into.slots_per_slice(shape_of(column))

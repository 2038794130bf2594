"""An index operand as tasks: each of its chunks checked, or turned into slots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._rules.dtypes import Array
from ..index_values import readable
from .chunks import Box, Operand, Span, Unmeasured, is_lazy, shape_of
from .graph import Graph, Node, inline
from .slots import Addressing


class Index:
    def __init__(self, graph: Graph, operand: Operand, into: Addressing) -> None:
        self.graph, self.operand, self.into = graph, operand, into
        self._located: dict[Box, Node] = {}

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

    def named(self, owners: Sequence[Span]) -> Sequence[Span]:
        """The spans that the index may point into. If it is in memory, we can look."""
        if is_lazy(self.operand.array):
            return owners
        stops = np.array([stop for _, stop in owners], np.int64)
        values = readable(self.operand.array).reshape(-1)
        used = (values >= 0) & (values < self.into.size)
        if self.into.bounds.ignored is not None:
            used &= values != self.into.bounds.ignored
        counts = np.bincount(np.searchsorted(stops, values[used], "right"))
        return [owners[k] for k in np.flatnonzero(counts).tolist()] or owners[:1]

    def runs(self, column: Box, owners: Sequence[Span]) -> Array:
        """The slots that each chunk along `dim` owns, as rows of start, stop."""
        return np.array(owners, np.int64) * self.into.slots_per_slice(shape_of(column))

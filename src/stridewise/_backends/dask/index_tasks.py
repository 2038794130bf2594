"""An index operand as tasks: each of its chunks checked, or turned into slots."""

from collections.abc import Sequence

import numpy as np

from ..._rules.dtypes import Array
from .chunks import Box, Operand, Span, shape_of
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
        return inline(self.into.checked, self.graph.read(self.operand, box), origin)

    def located(self, box: Box) -> Node:
        own = self._own(box)
        if own not in self._located:
            self._located[own] = self.graph.add("locate", self.into.located, self.checked(box))
        return self._located[own]

    def runs(self, column: Box, owners: Sequence[Span]) -> Array:
        """The slots that each chunk along `dim` owns, as rows of start, stop."""
        return np.array(owners, np.int64) * self.into.slots_per_slice(shape_of(column))

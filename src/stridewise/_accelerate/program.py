"""A program for the native evaluator, built from an expression's nodes, and running it."""

from typing import Any, TypeAlias

import torch
from torch import Tensor

from .. import _native as native
from .._backends.sorted_index import SortedIndex, unsorted
from .._frameworks.torch.tensors import FRAMEWORK
from .._rules.dtypes import Array
from .._rules.reducers import Reducer
from .kernels import borrowed

Index: TypeAlias = Array | SortedIndex


class Program:
    """It takes the rows in the order of `groups` if there are any, and otherwise a range of them.
    `offsets` say where the groups start, for rows that are in order already.

    A value is the number of the instruction that computes it.
    """

    def __init__(
        self,
        dtype: torch.dtype,
        rows: range,
        groups: SortedIndex | None = None,
        offsets: Array | None = None,
    ) -> None:
        self.dtype, self._rows, self._groups = dtype, rows, groups
        self._offsets = offsets if groups is None else groups.offsets
        self._order = None if groups is None or groups.in_order else groups.order
        self._instructions: list[Any] = []
        self._inputs: list[tuple[Array, Array | None]] = []
        self._tables: list[Tensor] = []  # which the inputs borrow
        self._known: dict[Any, int] = {}

    def value(self, node: Any) -> int:
        """Of an expression, which is computed once however often it is used."""
        if node not in self._known:
            self._known[node] = node.emit(self)
        return self._known[node]

    def add(
        self,
        name: str,
        width: int,
        operands: tuple[int, ...] = (),
        sizes: tuple[int, ...] = (),
        scalar: float = 0,
    ) -> int:
        instruction = native.module.opcodes[name], width, operands, sizes, scalar
        key = repr(scalar), instruction  # 0.0 and -0.0 are equal, but not the same
        if key not in self._known:
            self._known[key] = len(self._instructions)
            self._instructions.append(instruction)
        return self._known[key]

    def add_input(self, table: Tensor, index: Array | None = None) -> int:
        self._tables.append(table)
        self._inputs.append((borrowed(table), index))
        return len(self._inputs) - 1

    def load(self, table: Tensor, index: Index | None = None) -> int:
        """The rows of a 2-D table that an index names, or with none the table's own rows."""
        key = table.data_ptr(), table.shape, table.stride(), table.dtype, id(index)
        if key not in self._known:
            self._known[key] = self._load(table, index)
        return self._known[key]

    def _load(self, table: Tensor, index: Index | None) -> int:
        rows, order = self._rows, self._order
        if index is None:
            table = table if len(rows) == len(table) else table[rows.start : rows.stop]
            numbers = order if table.stride(0) else None
        elif order is None:
            numbers = unsorted(index)[rows.start : rows.stop]
        else:
            assert self._groups is not None
            numbers = (
                self._groups.reorder(index) if isinstance(index, SortedIndex) else index.take(order)
            )
        return self.add("load", table.shape[1], sizes=(self.add_input(table, numbers),))

    def run(self, result: int, target: Tensor, reducer: Reducer | None = None) -> None:
        """Write a value's rows to a 2-D target, or combine each group's with its row there."""
        with FRAMEWORK.threads():
            native.module.evaluate(
                borrowed(target),
                self._instructions[: result + 1],
                self._inputs,
                rows=len(self._rows),
                in_double=self.dtype is torch.float64,
                sink=native.module.sinks["write" if reducer is None else reducer.name],
                offsets=self._offsets,
            )

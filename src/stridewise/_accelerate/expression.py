"""Deferred rows as an expression: how to compute any range of them.

Nothing that the program can write to is in an expression. Its leaves are copies, so it gives the
same values whenever it is evaluated.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .._backends.sorted_index import SortedIndex, unsorted
from .._rules.dtypes import Array
from .._rules.shapes import Shape, replaced
from . import kernels

# The elements of a tile. A few tiles must fit the shared cache, and each must be large enough to be
# split among the threads.
TILE = 1 << 19
# Rows up to this wide, such as attention scores, cost less to keep than to compute again.
WIDEST_STORED = 16

# The tiles that have been computed for one range of rows, so that a shared node is computed once.
Tiles: TypeAlias = "dict[Expression, Tensor]"


class RowOp(NamedTuple):
    """An op whose result's rows each depend only on the same row of its operands."""

    function: Callable[..., Tensor]
    # Whether it is correctly rounded, and so gives an element the same bits in any tile.
    exact: bool


@dataclass(eq=False)
class Expression:
    """A C-contiguous tensor whose rows lie along `dim`."""

    shape: Shape
    dtype: torch.dtype
    dim: int

    # The ops in it, with a shared one counted for each use.
    size: int = field(default=0, init=False)
    exact: bool = field(default=True, init=False)

    @property
    def count(self) -> int:
        return self.shape[self.dim]

    @property
    def width(self) -> int:
        """The elements of one row."""
        return math.prod(self.shape) // self.count

    def is_small(self) -> bool:
        """Whether all the rows fit the allocator's heap, so that tiles would save no time."""
        return bool(math.prod(self.shape) * self.dtype.itemsize < kernels.LEAST_FRESH)

    def is_worth_storing(self) -> bool:
        return self.width <= WIDEST_STORED or self.is_small()

    def tile(self, rows: slice, known: Tiles) -> Tensor:
        """These rows. The result may be a view of a leaf, so it must not be written to."""
        if self not in known:
            known[self] = self._tile(rows, known)
        return known[self]

    def _tile(self, rows: slice, known: Tiles) -> Tensor:
        raise NotImplementedError

    def tiles(self) -> Iterator[tuple[slice, Tensor]]:
        step = max(1, TILE // self.width)
        for start in range(0, self.count, step):
            rows = slice(start, min(start + step, self.count))
            yield rows, self.tile(rows, {})

    def evaluate(self) -> Tensor:
        """All the rows, as a new tensor."""
        result = kernels.empty(self.shape, self.dtype)
        for rows, tile in self.tiles():
            part(result, self.dim, rows).copy_(tile)
        return result

    def stored(self) -> Tensor:
        """All the rows, which must not be written to. An op keeps them, for any later use."""
        return self.evaluate()

    def reshaped(self, shape: Shape) -> "Expression":
        """In a shape that differs only after `dim`."""
        return self if shape == self.shape else self._reshaped(shape)

    def _reshaped(self, shape: Shape) -> "Expression":
        return Reshape(shape, self.dtype, self.dim, self)


@dataclass(eq=False)
class Gather(Expression):
    """`table.index_select(dim, index)`, for an index that is known to be in range."""

    table: Tensor
    index: Array | SortedIndex

    def _tile(self, rows: slice, known: Tiles) -> Tensor:
        return kernels.index_select(self.table, self.dim, unsorted(self.index)[rows])

    def evaluate(self) -> Tensor:
        return kernels.index_select(self.table, self.dim, unsorted(self.index))

    def _reshaped(self, shape: Shape) -> Expression:
        table = self.table.reshape(replaced(shape, self.dim, self.table.shape[self.dim]))
        return Gather(shape, self.dtype, self.dim, table, self.index)


@dataclass(eq=False)
class Dense(Expression):
    """Rows that are in memory, such as a weight for each edge."""

    values: Tensor

    def _tile(self, rows: slice, known: Tiles) -> Tensor:
        return part(self.values, self.dim, rows)

    def stored(self) -> Tensor:
        return self.values


@dataclass(eq=False)
class Reshape(Expression):
    source: Expression

    def __post_init__(self) -> None:
        self.size, self.exact = self.source.size, self.source.exact

    def _tile(self, rows: slice, known: Tiles) -> Tensor:
        shape = replaced(self.shape, self.dim, rows.stop - rows.start)
        return self.source.tile(rows, known).reshape(shape)

    def stored(self) -> Tensor:
        return self.source.stored().reshape(self.shape)

    def _reshaped(self, shape: Shape) -> Expression:
        return self.source.reshaped(shape)


@dataclass(eq=False)
class Apply(Expression):
    """`op(*args, **kwargs)`. An argument that is no expression is the same for every row."""

    op: RowOp
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    values: Tensor | None = None  # once it is stored, in place of the arguments

    def __post_init__(self) -> None:
        operands = [x for x in self.args if isinstance(x, Expression)]
        self.size = 1 + sum(x.size for x in operands)
        self.exact = self.op.exact and all(x.exact for x in operands)

    def _tile(self, rows: slice, known: Tiles) -> Tensor:
        args = self.args  # read first, since another thread may be about to store this node
        if self.values is not None:
            return part(self.values, self.dim, rows)
        args = tuple(x.tile(rows, known) if isinstance(x, Expression) else x for x in args)
        return self.op.function(*args, **self.kwargs)

    def evaluate(self) -> Tensor:
        args = self.args
        if self.values is not None or not self.is_small():
            return super().evaluate()
        args = tuple(x.stored() if isinstance(x, Expression) else x for x in args)
        return self.op.function(*args, **self.kwargs).contiguous()

    def stored(self) -> Tensor:
        if self.values is None:
            self.values = self.evaluate()
            self.args, self.size, self.exact = (), 0, True
        return self.values


def part(tensor: Tensor, dim: int, rows: slice) -> Tensor:
    return tensor.narrow(dim, rows.start, rows.stop - rows.start)

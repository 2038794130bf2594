"""Deferred rows as an expression: how to compute any of them.

Nothing that the program can write to is in an expression. Its leaves are copies, so it gives the
same values whenever it is evaluated.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from .._backends.sorted_index import unsorted
from .._rules.shapes import Shape, replaced
from . import kernels
from .program import Index, Program

# The elements of a tile that goes through one of torch's matrix products. A few tiles must fit the
# shared cache, and each must be large enough to be split among the threads.
TILE = 1 << 19
# Rows up to this wide, such as attention scores, cost less to keep than to compute again.
WIDEST_STORED = 16
# The evaluator multiplies rows up to this wide by a matrix. Torch is quicker for wider ones.
WIDEST_MULTIPLIED = 24
# These instructions sum a series, which takes about as long as this many additions.
_SERIES = ("exp", "expm1", "log", "erf", "tanh", "pow", "softplus", "softplus_backward", "sigmoid")
_SERIES_COST = 10


def precision_of(dtype: torch.dtype) -> torch.dtype:
    """What the evaluator computes values of this dtype in."""
    return dtype if dtype is torch.float64 else torch.float32


def as_table(tensor: Tensor, dim: int) -> Tensor:
    """As the evaluator reads it: 2-D, with one packed row for each position along `dim`."""
    count = tensor.shape[dim]
    if count > 1 and not tensor.stride(dim):  # one row stands for all
        return as_table(tensor.narrow(dim, 0, 1), dim).expand(count, -1)
    table = (tensor.movedim(dim, 0) if dim else tensor).reshape(count, -1)
    return table if table.stride(1) == 1 or table.shape[1] == 1 else table.contiguous()


def from_table(table: Tensor, shape: Shape, dim: int) -> Tensor:
    """The reverse of `as_table`, in C order."""
    if math.prod(shape[:dim]) == 1:
        return table.view(shape)
    moved = table.view(shape[dim], *shape[:dim], *shape[dim + 1 :]).movedim(0, dim)
    return kernels.copy(moved)


class Expression:
    """A tensor whose rows lie along `dim`. A row's elements are counted in C order."""

    def __init__(self, shape: Shape, dtype: torch.dtype, dim: int, *operands: "Expression") -> None:
        self.shape, self.dtype, self.dim, self.operands = shape, dtype, dim, operands
        self.count = shape[dim]
        self.width: int = math.prod(shape) // self.count
        # What it must be computed in, or None if it only moves or compares what it is given.
        self.precision: torch.dtype | None = next(
            filter(None, (x.precision for x in operands)), None
        )
        if operands and dtype is torch.float64:
            self.precision = dtype
        self.values: Tensor | None = None  # once it is stored, in place of the operands
        # Its sums by group, kept for the gradient of a linear map, which needs each twice.
        self.sums: dict[Any, Tensor] = {}

    def emit(self, program: Program) -> int:
        """Add the instructions that compute it, and return the last."""
        operands = self.operands  # read first, since another thread may be about to store this node
        if self.values is None and self.precision in (None, program.dtype):
            return self._emit(program, *operands)
        return program.load(as_table(self.stored(), self.dim))

    def _emit(self, program: Program, /, *operands: Any) -> int:
        raise NotImplementedError

    def nodes(
        self, follow: "Callable[[Expression], Iterable[Expression]]" = attrgetter("operands")
    ) -> "set[Expression]":
        """Itself and all that it leads to, each once however often it is used."""
        found, waiting = {self}, [self]
        while waiting:
            waiting += (new := set(follow(waiting.pop())) - found)
            found |= new
        return found

    def cost(self) -> float:
        """Of computing the rows, in passes over them that each do one simple op."""
        return (
            sum(node.own_cost() * node.width for node in self.nodes() if node.values is None)
            / self.width
        )

    def own_cost(self) -> float:
        return 1

    def table(self, rows: range) -> Tensor:
        """These rows as a new 2-D tensor."""
        program = Program(self.precision or precision_of(self.dtype), rows)
        result = kernels.empty((len(rows), self.width), self.dtype)
        program.run(program.value(self), result)
        return result

    def tile(self, rows: range) -> Tensor:
        """As `table`, but the result may be a view, which must not be written to."""
        if self.values is None:
            return self.table(rows)
        return as_table(self.values, self.dim)[rows.start : rows.stop]

    def evaluate(self) -> Tensor:
        """All the rows, as a new tensor in C order."""
        return from_table(self.table(range(self.count)), self.shape, self.dim)

    def stored(self) -> Tensor:
        """All the rows, which must not be written to. They are kept, for any later use."""
        if self.values is None:
            self.values = self.evaluate()
            self.operands, self.precision = (), None
        return self.values

    def reshaped(self, shape: Shape, dim: int | None = None) -> "Expression":
        """In another shape that has the same rows."""
        dim = self.dim if dim is None else dim
        return self if (shape, dim) == (self.shape, self.dim) else self._reshaped(shape, dim)

    def _reshaped(self, shape: Shape, dim: int) -> "Expression":
        return Alias(shape, self.dtype, dim, self)


def tiles(*expressions: Expression) -> Iterator[range]:
    """Ranges that cover the rows, each short enough for a tile of these expressions."""
    if all(x.values is not None for x in expressions):
        yield range(expressions[0].count)
        return
    rows, step = range(expressions[0].count), max(1, TILE // max(x.width for x in expressions))
    yield from (rows[start : start + step] for start in rows[::step])


class Dense(Expression):
    """Rows that are in memory, such as a weight for each edge. They may all be one expanded row."""

    def __init__(self, values: Tensor, dim: int) -> None:
        super().__init__(tuple(values.shape), values.dtype, dim)
        self.values = values


class Constant(Expression):
    """One number in every element."""

    def __init__(self, like: Expression, value: float) -> None:
        super().__init__(like.shape, like.dtype, like.dim)
        self.value = value

    def _emit(self, program: Program, /, *operands: Any) -> int:
        return program.add("constant", self.width, scalar=self.value)


class Gather(Expression):
    """`source.index_select(dim, index)`, for an index that is known to be in range."""

    def __init__(self, source: Tensor, dim: int, index: Index) -> None:
        super().__init__(replaced(tuple(source.shape), dim, index.shape[0]), source.dtype, dim)
        self.source, self.index = source, index

    def of(self, source: Tensor) -> "Gather":
        """The same rows of another tensor, whose dims line up with ours from the last."""
        return Gather(source, self.dim + source.ndim - self.source.ndim, self.index)

    def _emit(self, program: Program, /, *operands: Any) -> int:
        return program.load(as_table(self.source, self.dim), self.index)

    def evaluate(self) -> Tensor:
        return kernels.index_select(self.source, self.dim, unsorted(self.index))

    def _reshaped(self, shape: Shape, dim: int) -> Expression:
        size = self.source.shape[self.dim]
        if math.prod(shape[:dim]) != math.prod(self.shape[: self.dim]):
            return super()._reshaped(shape, dim)
        return Gather(self.source.reshape(replaced(shape, dim, size)), dim, self.index)


class Alias(Expression):
    """The very values of its operand, in another shape or in a dtype that holds them."""

    def _emit(self, program: Program, /, *operands: Any) -> int:
        return program.value(operands[0])

    def stored(self) -> Tensor:
        for source in self.operands:
            if source.dtype == self.dtype:  # then the two can share their memory
                values = as_table(source.stored(), source.dim)
                self.values = from_table(values, self.shape, self.dim)
                self.operands, self.precision = (), None
        return super().stored()

    def _reshaped(self, shape: Shape, dim: int) -> Expression:
        for source in self.operands:
            if source.dtype == self.dtype:
                return source.reshaped(shape, dim)
        return super()._reshaped(shape, dim)


def unaliased(rows: Expression) -> Expression:
    """Without the views around it. Its rows have the same elements in the same order."""
    while isinstance(rows, Alias) and (inner := rows.operands) and inner[0].dtype == rows.dtype:
        rows = inner[0]
    return rows


class Apply(Expression):
    """One of the evaluator's pointwise instructions, on operands of one shape."""

    def __init__(
        self, name: str, dtype: torch.dtype, *operands: Expression, scalar: float = 0
    ) -> None:
        super().__init__(operands[0].shape, dtype, operands[0].dim, *operands)
        self.name, self.scalar, self.precision = name, scalar, precision_of(dtype)

    def own_cost(self) -> float:
        return _SERIES_COST if self.name in _SERIES else 1

    def _emit(self, program: Program, /, *operands: Any) -> int:
        values = tuple(map(program.value, operands))
        return program.add(self.name, self.width, values, scalar=self.scalar)


def _inner(rows: Expression, axis: int) -> int:
    """How many of a row's elements one step along an axis moves."""
    return math.prod(replaced(rows.shape, rows.dim, 1)[axis + 1 :])


def _runs(narrow: Shape, wide: Shape, dim: int) -> Iterator[tuple[int, int]]:
    """For each run of dims that `narrow` has as 1s, from the last: its size in `wide`, and that of
    the block of elements after it."""
    sizes = [
        pair for d, pair in enumerate(zip(narrow, wide, strict=True)) if d != dim and pair[1] > 1
    ]
    block = 1
    for is_one, run in groupby(reversed(sizes), lambda pair: pair[0] == 1):
        size = math.prod(full for _, full in run)
        if is_one:
            yield size, block
        block *= size


class Broadcast(Expression):
    """Its operand, which has the same rank, with dims of size 1 repeated."""

    def _emit(self, program: Program, /, *operands: Any) -> int:
        (source,) = operands
        if source.width <= WIDEST_STORED and source.operands:
            source.stored()
        value, width = program.value(source), source.width
        for times, block in _runs(source.shape, self.shape, self.dim):
            value = program.add("broadcast", width := width * times, (value,), (times, block))
        return value


def broadcast(rows: Expression, shape: Shape) -> Expression:
    added = len(shape) - len(rows.shape)
    rows = rows.reshaped((1,) * added + rows.shape, rows.dim + added)
    if isinstance(rows, Broadcast) and rows.operands:
        rows = rows.operands[0]
    return rows if rows.shape == shape else Broadcast(shape, rows.dtype, rows.dim, rows)


class Sum(Expression):
    """Over the dims that it has as 1s, none of which is that of the rows."""

    def __init__(self, shape: Shape, source: Expression) -> None:
        super().__init__(shape, source.dtype, source.dim, source)
        self.precision = precision_of(source.dtype)

    def _emit(self, program: Program, /, *operands: Any) -> int:
        (source,) = operands
        value, width = program.value(source), source.width
        for times, block in reversed(list(_runs(self.shape, source.shape, self.dim))):
            value = program.add("sum", width := width // times, (value,), (times, block))
        return value


class Slice(Expression):
    """`source.narrow(axis, start, length)`, along another dim than that of the rows."""

    def __init__(self, source: Expression, axis: int, start: int, length: int) -> None:
        super().__init__(replaced(source.shape, axis, length), source.dtype, source.dim, source)
        self.axis, self.start = axis, start

    def _emit(self, program: Program, /, *operands: Any) -> int:
        (source,), step = operands, _inner(self, self.axis)
        sizes = source.shape[self.axis] * step, self.start * step, self.shape[self.axis] * step
        return program.add("slice", self.width, (program.value(source),), sizes)


class Concat(Expression):
    """`torch.cat(parts, axis)`, along another dim than that of the rows."""

    def __init__(self, parts: list[Expression], axis: int) -> None:
        shape = replaced(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        super().__init__(shape, parts[0].dtype, parts[0].dim, *parts)
        self.axis = axis

    def _emit(self, program: Program, /, *operands: Any) -> int:
        (first, *rest), step = operands, _inner(self, self.axis)
        value, width, block = program.value(first), first.width, first.shape[self.axis] * step
        for part in rest:
            sizes = block, part.shape[self.axis] * step
            value = program.add(
                "join", width := width + part.width, (value, program.value(part)), sizes
            )
            block = sum(sizes)
        return value


class Linear(Expression):
    """Each row, as a vector, times a matrix. Its rows lie along the first of two dims."""

    def __init__(self, source: Expression, matrix: Tensor) -> None:
        super().__init__((source.count, matrix.shape[1]), source.dtype, 0, source)
        self.matrix, self.precision = matrix, precision_of(source.dtype)
        self.is_native = source.width <= WIDEST_MULTIPLIED and source.dtype is self.precision

    def own_cost(self) -> float:
        return len(self.matrix) / 2

    def emit(self, program: Program) -> int:
        if not self.is_native:
            self.stored()
        return super().emit(program)

    def _emit(self, program: Program, /, *operands: Any) -> int:
        matrix = program.add_input(self.matrix.contiguous())
        return program.add("matmul", self.width, (program.value(operands[0]),), (matrix,))

    def evaluate(self) -> Tensor:
        operands = self.operands
        if self.is_native or not operands:
            return super().evaluate()
        result = kernels.empty(self.shape, self.dtype)
        for rows in tiles(operands[0]):
            torch.mm(operands[0].tile(rows), self.matrix, out=result[rows.start : rows.stop])
        return result

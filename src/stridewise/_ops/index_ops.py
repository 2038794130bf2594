"""The two ops behind the gather and scatter families. Each is the other's gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import _kernels
from .._hosts import Algebra
from .._kernels import Destination
from .._kernels.checks import lying_along
from . import device
from .op import Allocate, Op, run
from .products import Factor, product_gradients


def _at_least_1d(array: Any) -> Any:
    return array if array is None or array.ndim else array.reshape(1)


@dataclass(eq=False, repr=False)
class Gather(Op):
    name: str
    dim: int
    by_row: bool

    def compute(self, destination: Destination, allocate: Allocate, *operands: Any) -> None:
        kernel = _kernels.index_select if self.by_row else _kernels.gather
        kernel(self.name, destination, operands[0], self.dim, operands[1])

    def on_device(self, *operands: Any, in_place: bool) -> Any:
        input, index = operands
        method = input.index_select if self.by_row else input.gather
        return method(self.dim, device.index_like(self.name, input, index))

    def needs(self, operands: Sequence[Any], results: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        return (operands[1],)

    def gradients(
        self, xp: Algebra, grad: Any, wanted: Sequence[bool], *kept: Any
    ) -> Sequence[Any]:
        zeros = xp.full(self.shapes[0], 0, grad.dtype)
        return run(Scatter(self.name, self.dim, self.by_row, "sum"), (zeros, kept[0], grad)), None


@dataclass(eq=False, repr=False)
class Scatter(Op):
    name: str
    dim: int
    by_row: bool
    reducer: str
    include_self: bool = True
    alpha: Any = 1

    @property
    def reads_input(self) -> bool:
        return self.reducer in ("prod", "max", "min")

    def compute(self, destination: Destination, allocate: Allocate, *operands: Any) -> None:
        input, index, source = operands
        _kernels.scatter(
            *(self.name, destination, input, self.dim, index, source),
            by_row=self.by_row,
            reducer=self.reducer,
            include_self=self.include_self,
            alpha=self.alpha,
        )

    def on_device(self, *operands: Any, in_place: bool) -> Any:
        input, index, source = operands
        return device.scatter(
            *(self.name, input if in_place else input.clone(), self.dim, index, source),
            by_row=self.by_row,
            reducer=self.reducer,
            include_self=self.include_self,
            alpha=self.alpha,
        )

    def needs(self, operands: Sequence[Any], results: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        input, index, source = operands
        if not self.reads_input:
            return index, None, None, None
        return index, input, self.typed_like(input, source), results

    def gradients(
        self, xp: Algebra, grad: Any, wanted: Sequence[bool], *kept: Any
    ) -> Sequence[Any]:
        index, input, source, result = map(_at_least_1d, kept)
        source_shape = self.shapes[2] or (1,)
        if 0 in index.shape:
            return grad, None, xp.zeros(source_shape, grad.dtype)
        grad = _at_least_1d(grad)
        routes = _Routes(self, xp, index, tuple(grad.shape))
        corner = () if self.by_row else tuple(map(slice, index.shape))
        if self.reads_input:
            if kept[2].ndim == 0 and not self.by_row:  # a scalar stands for a whole array of it
                source = xp.broadcast(source, index.shape)
            values = map(xp.widen, (grad, input, source[corner], result))
            formula = routes.product if self.reducer == "prod" else routes.extreme
            to_input, to_source = formula(*values)
        else:
            to_input, to_source = routes.linear(grad, wanted[2])
        if wanted[2] and tuple(to_source.shape) != source_shape:
            to_source, reached = xp.zeros(source_shape, to_source.dtype), to_source
            to_source[corner] = reached
        return to_input, None, to_source


class _Routes:
    """The way back from a scatter's result to its entries, and the gradient of each reducer."""

    def __init__(self, op: Scatter, xp: Algebra, index: Any, shape: tuple[int, ...]) -> None:
        self.op, self.xp, self.index = op, xp, index
        self.dim = op.dim % len(shape)
        # By row, whatever is counted is the same all along a row, so one column is enough.
        self.slots = lying_along(self.dim, len(shape), shape[self.dim]) if op.by_row else shape
        self.entries = lying_along(self.dim, len(shape), len(index)) if op.by_row else index.shape

    def spread(self, table: Any) -> Any:
        return run(Gather(self.op.name, self.dim, self.op.by_row), (table, self.index))

    def collect(self, start: Any, values: Any, reducer: str = "sum") -> Any:
        op = Scatter(self.op.name, self.dim, self.op.by_row, reducer)
        return run(op, (start, self.index, values))

    def counts(self) -> Any:
        xp = self.xp
        return self.collect(xp.full(self.slots, 0, xp.int64), xp.full(self.entries, 1, xp.int64))

    def linear(self, grad: Any, to_source: bool) -> tuple[Any, Any]:
        op, xp = self.op, self.xp
        replaces = op.reducer == "assign" or not op.include_self
        counts: Any = self.counts() if replaces or op.reducer == "mean" else None
        if op.reducer == "mean":
            grad = xp.widen(grad)
            divisors = xp.where(counts == 0, 1, counts + int(bool(op.include_self)))
            grad = grad / xp.cast(divisors, grad.dtype)
        to_input = xp.where(counts == 0, grad, 0) if replaces else grad
        if not to_source:
            return to_input, None
        spread = self.spread(grad)
        if op.reducer == "assign":  # only the last entry of a slot is in the result
            length = self.entries[self.dim]
            numbers = xp.arange(length).reshape(lying_along(self.dim, grad.ndim, length))
            numbers = xp.broadcast(numbers, self.entries)
            last = self.spread(self.collect(counts, numbers, "assign"))
            spread = xp.where(last == numbers, spread, 0)
        alpha = complex(op.alpha).conjugate()
        return to_input, spread if alpha == 1 else spread * (alpha if alpha.imag else alpha.real)

    def extreme(self, grad: Any, input: Any, source: Any, result: Any) -> tuple[Any, Any]:
        """Ties share the gradient evenly."""
        xp = self.xp
        input_wins = (input == result) | (input != input)
        if not self.op.include_self:
            input_wins = xp.broadcast(self.counts() == 0, input.shape)
        source_wins = (source == self.spread(result)) | (source != source)
        winners = self.collect(xp.cast(input_wins, xp.int64), xp.cast(source_wins, xp.int64))
        share = grad / xp.cast(winners, grad.dtype)
        return xp.where(input_wins, share, 0), xp.where(source_wins, self.spread(share), 0)

    def product(self, grad: Any, input: Any, source: Any, result: Any) -> tuple[Any, Any]:
        xp = self.xp
        left_out = None if self.op.include_self else self.counts() > 0
        if left_out is not None:
            input = xp.where(left_out, 1, input)

        def collect(values: Any, reducer: str) -> Any:
            return self.collect(
                xp.full(input.shape, reducer == "prod", values.dtype), values, reducer
            )

        own = Factor(input, lambda values, _: values, lambda table: table)
        factors = [own, Factor(source, collect, self.spread)]
        to_input, to_source = product_gradients(xp, grad, result, factors)
        return to_input if left_out is None else xp.where(left_out, 0, to_input), to_source

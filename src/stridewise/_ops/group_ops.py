"""The ops behind aggregate and group_softmax.

An aggregate's gradient for `src` is an aggregate with `take` and `groups` swapped, and for `weight`
a row-wise dot product, whose own gradients are aggregates. None makes an [entries, features] array.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .. import _kernels
from .._hosts import Algebra, host_of
from .._kernels import Destination, unsorted
from .._kernels.checks import along, lying_along
from .._kernels.shapes import weight_shape
from . import device
from .index_ops import Gather, Scatter
from .op import Allocate, Op, owned_by, run
from .products import Factor, product_gradients

# The gradient of max and min is routed this many elements of the result at a time.
_SLAB = 1 << 16


@dataclass(eq=False, repr=False)
class Aggregate(Op):
    name: str
    reducer: str
    dim: int
    size: int | None
    return_arg: bool = False

    def compute(self, destination: Destination, allocate: Allocate, *operands: Any) -> None:
        src, groups, take, weight, fill = operands
        with_arg = self.return_arg or (bool(self.shapes) and self.reducer in ("max", "min"))
        _kernels.aggregate(
            *(self.name, destination, src, groups, self.reducer),
            dim=self.dim,
            size=self.size,
            take=take,
            weight=weight,
            fill=fill,
            arg_destination=allocate if with_arg else None,
            narrow_arg=not self.return_arg,
        )

    def on_device(self, *operands: Any, in_place: bool) -> Any:
        return device.aggregate(
            self.name, self.reducer, self.dim, self.size, self.return_arg, *operands
        )

    def needs(self, operands: Sequence[Any], results: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        src, groups, take, weight, _ = operands
        product = self.reducer == "prod"
        outcome = results if product else results[1] if isinstance(results, tuple) else None
        kept_weight = self.typed_like(src, weight) if wanted[0] or product else None
        return groups, take, src if wanted[3] or product else None, kept_weight, outcome

    def gradients(
        self, xp: Algebra, grad: Any, wanted: Sequence[bool], *kept: Any
    ) -> Sequence[Any]:
        groups, take, src, weight, outcome = kept
        edges = _Edges(self, xp, groups, take, tuple(grad.shape))
        if self.reducer in ("sum", "mean"):
            to_src, to_weight = edges.linear(grad, src, weight, wanted[0], wanted[3])
        elif edges.length == 0:
            to_src, to_weight = (xp.zeros(self.shapes[k], grad.dtype) for k in (0, 3))
        elif self.reducer == "prod":
            to_src, to_weight = edges.product(grad, src, weight, outcome)
        else:
            to_src, to_weight = edges.extreme(grad, src, weight, outcome, wanted[0], wanted[3])
        to_fill = None
        if wanted[4]:
            to_fill = xp.sum_to(xp.where(edges.lying(edges.counts == 0), grad, 0), self.shapes[4])
        return to_src, None, None, to_weight, to_fill


def _reduce(
    name: str,
    dim: int,
    size: int,
    src: Any,
    groups: Any,
    take: Any,
    weight: Any,
    reducer: str = "sum",
) -> Any:
    fill = int(reducer == "prod")
    return run(Aggregate(name, reducer, dim, size), (src, groups, take, weight, fill))


class _Edges:
    """The way back from an aggregate's result to its operands, and each reducer's gradient."""

    def __init__(
        self, op: Aggregate, xp: Algebra, groups: Any, take: Any, shape: tuple[int, ...]
    ) -> None:
        self.op, self.xp, self.groups, self.take, self.shape = op, xp, groups, take, shape
        self.dim = op.dim % len(shape)
        self.length = len(unsorted(groups))

    @cached_property
    def rows(self) -> Any:
        """The row of `src` that each entry reads."""
        return self.xp.arange(self.length) if self.take is None else self.take

    @cached_property
    def counts(self) -> Any:
        ones = self.xp.full((self.length,), 1, self.xp.int64)
        return _reduce(self.op.name, 0, self.shape[self.dim], ones, self.groups, None, None)

    def lying(self, vector: Any) -> Any:
        return vector.reshape(lying_along(self.dim, len(self.shape), len(vector)))

    def select(self, table: Any, dim: int, index: Any) -> Any:
        return run(Gather(self.op.name, dim, by_row=True), (table, unsorted(index)))

    def to_src(self, table: Any, weight: Any = None) -> Any:
        if self.take is None and weight is None:
            return self.select(table, self.dim, self.groups)
        size = self.op.shapes[0][self.dim]
        return _reduce(self.op.name, self.dim, size, table, self.rows, self.groups, weight)

    def to_weight(self, table: Any, src: Any, shape: tuple[int, ...]) -> Any:
        return run(RowDot(self.op.name, self.dim, shape), (table, self.groups, src, self.rows))

    def lined_up(self, weight: tuple[int, ...]) -> tuple[int, ...]:
        return weight_shape(
            self.op.name, weight, along(self.shape, self.dim, self.length), self.dim
        )

    def linear(
        self, grad: Any, src: Any, weight: Any, for_src: bool, for_weight: bool
    ) -> tuple[Any, Any]:
        xp = self.xp
        if self.op.reducer == "mean":
            wide = xp.widen(grad)
            divisors = xp.cast(xp.where(self.counts == 0, 1, self.counts), wide.dtype)
            # Scale the entries rather than the result where that takes less memory.
            unweighted = weight is None and not for_weight and wide is grad
            if unweighted and 4 * self.length < math.prod(self.shape):
                weight = self.select(1 / divisors, 0, self.groups)
            else:
                grad = xp.cast(wide / self.lying(divisors), grad.dtype)
        return (
            self.to_src(grad, None if weight is None else weight.conj()) if for_src else None,
            self.to_weight(grad, src.conj(), self.op.shapes[3]) if for_weight else None,
        )

    def product(self, grad: Any, src: Any, weight: Any, result: Any) -> tuple[Any, Any]:
        xp, name, size = self.xp, self.op.name, self.shape[self.dim]

        def collect_src(values: Any, reducer: str) -> Any:
            return _reduce(name, self.dim, size, values, self.groups, self.take, None, reducer)

        def collect_weight(values: Any, reducer: str) -> Any:
            values = values.reshape(self.lined_up(tuple(weight.shape)))
            return _reduce(name, self.dim, size, values, self.groups, None, None, reducer)

        def spread_weight(table: Any) -> Any:
            return self.to_weight(table, xp.full(src.shape, 1, table.dtype), tuple(weight.shape))

        factors = [Factor(xp.widen(src), collect_src, self.to_src)]
        if weight is not None:
            factors.append(Factor(xp.widen(weight), collect_weight, spread_weight))
        to_src, *to_weight = product_gradients(xp, xp.widen(grad), xp.widen(result), factors)
        return to_src, to_weight[0] if to_weight else None

    def extreme(
        self, grad: Any, src: Any, weight: Any, arg: Any, for_src: bool, for_weight: bool
    ) -> tuple[Any, Any]:
        """Each element of the gradient goes to the one entry that won it."""
        xp, name, dim = self.xp, self.op.name, self.dim
        dtype = xp.widen(grad[:0]).dtype
        to_src = xp.zeros(self.op.shapes[0], dtype) if for_src else None
        to_weight = cells = None
        if weight is not None or for_weight:
            shape = self.op.shapes[3] if for_weight else tuple(weight.shape)
            cells = xp.arange(math.prod(shape)).reshape(self.lined_up(shape))
            cells = xp.broadcast(cells, along(self.shape, dim, self.length))
            to_weight = xp.zeros((math.prod(shape),), dtype) if for_weight else None

        def pick(table: Any, index: Any) -> Any:
            return run(Gather(name, dim, by_row=False), (table, index))

        def look_up(vector: Any, index: Any) -> Any:
            return self.select(vector, 0, index.reshape(-1)).reshape(index.shape)

        def add(target: Any, along_dim: int, index: Any, values: Any) -> None:
            run(Scatter(name, along_dim, False, "sum"), (target, index, values), target, True)

        take = owned_by(host_of(grad), name, unsorted(self.take))
        step = max(1, _SLAB // max(1, math.prod(along(self.shape, dim, 1))))
        for start in range(0, self.shape[dim], step):
            slab = (*[slice(None)] * dim, slice(start, start + step))
            won, part = arg[slab] >= 0, xp.widen(grad[slab])
            entries = xp.where(won, arg[slab], 0)
            rows = entries if take is None else look_up(take, entries)
            places: Any = None if cells is None else pick(cells, entries)
            if for_src:
                scaled = part if weight is None else part * look_up(weight.reshape(-1), places)
                add(to_src, dim, rows, xp.where(won, scaled, 0))
            if for_weight:
                terms = xp.where(won, part * pick(src, rows), 0)
                add(to_weight, 0, places.reshape(-1), terms.reshape(-1))
        return to_src, to_weight


@dataclass(eq=False, repr=False)
class RowDot(Op):
    """`left[left_index] * right[right_index]` along `dim`, summed to a weight's shape."""

    name: str
    dim: int
    shape: tuple[int, ...]

    def compute(self, destination: Destination, allocate: Allocate, *operands: Any) -> None:
        _kernels.row_dot(self.name, destination, self.shape, self.dim, *operands)

    def needs(self, operands: Sequence[Any], results: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        return operands

    def gradients(
        self, xp: Algebra, grad: Any, wanted: Sequence[bool], *kept: Any
    ) -> Sequence[Any]:
        def towards(own: int, other: int) -> Any:
            if not wanted[own]:
                return None
            size, values = self.shapes[own][self.dim], kept[other].conj()
            return _reduce(self.name, self.dim, size, values, kept[own + 1], kept[other + 1], grad)

        return towards(0, 2), None, towards(2, 0), None


@dataclass(eq=False, repr=False)
class GroupSoftmax(Op):
    name: str
    dim: int
    size: int | None
    log: bool

    def compute(self, destination: Destination, allocate: Allocate, *operands: Any) -> None:
        src, groups = operands
        _kernels.group_softmax(
            self.name, destination, src, groups, dim=self.dim, size=self.size, log=self.log
        )

    def on_device(self, *operands: Any, in_place: bool) -> Any:
        return device.group_softmax(self.name, self.dim, self.size, self.log, *operands)

    def needs(self, operands: Sequence[Any], results: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        return operands[1], results

    def gradients(
        self, xp: Algebra, grad: Any, wanted: Sequence[bool], *kept: Any
    ) -> Sequence[Any]:
        groups, result, grad = kept[0], xp.widen(kept[1]), xp.widen(grad)

        def group_total(values: Any) -> Any:
            totals = run(
                Aggregate(self.name, "sum", self.dim, None), (values, groups, None, None, 0)
            )
            return run(Gather(self.name, self.dim, by_row=True), (totals, unsorted(groups)))

        if self.log:
            return grad - xp.exp(result) * group_total(grad), None
        weighted = grad * result
        return weighted - result * group_total(weighted), None

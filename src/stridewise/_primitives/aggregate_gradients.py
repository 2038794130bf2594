"""The gradient of an aggregate, for each way that a group can depend on its entries.

For `src` it is an aggregate with `take` and `groups` swapped, and for `weight` a row-wise dot
product. None makes an [entries, features] array.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from .._rules.reducers import Reducer, Slope
from .._rules.shapes import lying_along
from .entries import lined_up_weight
from .primitive import Names, Plan, Value, Values
from .product_rule import Factor, product_gradients
from .row_dot import ROW_DOT
from .winners import WINNERS

if TYPE_CHECKING:
    from .algebra import Algebra

# A mean's divisors are applied as a weight on each entry, which with its sorting takes about as
# much memory as this many elements of the result would.
_ELEMENTS_A_WEIGHT = 4


def aggregate_gradients(
    xp: "Algebra", plan: Plan, grad: Value, saved: Values, wanted: Names
) -> Values:
    edges = _Edges(xp, plan, saved["groups"], saved.get("take"))
    factors = wanted - {"fill"}
    slope = plan.primitive.reducer.slope
    if factors and (edges.count or slope is Slope.LINEAR):
        gradients = dict(_FORMULAS[slope](edges, grad, saved, factors))
    else:
        gradients = {name: xp.zeros(plan.shape(name), grad.dtype) for name in factors}
    if "fill" in wanted:
        unreached = xp.where(edges.lying(edges.counts == 0), grad, 0)
        gradients["fill"] = xp.sum_to(unreached, plan.shape("fill"))
    return gradients


class _Edges:
    """The ways between an aggregate's result and its operands."""

    def __init__(self, xp: "Algebra", plan: Plan, groups: Value, take: Value) -> None:
        self.xp, self.plan, self.groups, self.take = xp, plan, groups, take
        self.dim: int = plan.primitive.dim
        self.size: int = plan.primitive.size
        (self.count,) = plan.shape("groups")

    @cached_property
    def rows(self) -> Value:
        """The row of `src` that each entry reads."""
        return self.xp.arange(self.count) if self.take is None else self.take

    @cached_property
    def counts(self) -> Value:
        ones = self.xp.full((self.count,), 1, self.xp.int64)
        return self.xp.aggregate(ones, 0, self.size, self.groups)

    def lying(self, vector: Value) -> Value:
        return vector.reshape(lying_along(self.dim, len(self.plan.shape("src")), len(vector)))

    def to_src(self, table: Value, weight: Value = None) -> Value:
        if self.take is None and weight is None:
            return self.xp.gather(table, self.dim, self.groups)
        size = self.plan.shape("src")[self.dim]
        return self.xp.aggregate(table, self.dim, size, self.rows, self.groups, weight)

    def to_weight(self, table: Value, src: Value) -> Value:
        row_dot = ROW_DOT.along(self.dim, shape=self.plan.shape("weight"))
        return self.xp.run(row_dot, (table, self.groups, src, self.rows))


def _linear(edges: _Edges, grad: Value, saved: Values, wanted: Names) -> Values:
    xp, weight, gradients = edges.xp, saved.get("weight"), {}
    if edges.plan.primitive.reducer.averages:
        wide = xp.widen(grad)
        divisors = xp.astype(xp.where(edges.counts == 0, 1, edges.counts), wide.dtype)
        unweighted = "weight" not in edges.plan.operands and wide is grad
        if unweighted and _ELEMENTS_A_WEIGHT * edges.count < math.prod(grad.shape):
            weight = xp.gather(1 / divisors, 0, edges.groups)
        else:
            grad = xp.astype(wide / edges.lying(divisors), grad.dtype)
    if "src" in wanted:
        gradients["src"] = edges.to_src(grad, None if weight is None else weight.conj())
    if "weight" in wanted:
        gradients["weight"] = edges.to_weight(grad, saved["src"].conj())
    return gradients


def _product(edges: _Edges, grad: Value, saved: Values, wanted: Names) -> Values:
    xp, plan = edges.xp, edges.plan

    def collect_src(values: Value, reducer: Reducer) -> Value:
        return xp.aggregate(values, edges.dim, edges.size, edges.groups, edges.take, None, reducer)

    def collect_weight(values: Value, reducer: Reducer) -> Value:
        values = values.reshape(lined_up_weight(plan))
        return xp.aggregate(values, edges.dim, edges.size, edges.groups, reducer=reducer)

    def spread_weight(table: Value) -> Value:
        return edges.to_weight(table, xp.full(plan.shape("src"), 1, table.dtype))

    factors = {"src": Factor(xp.widen(saved["src"]), collect_src, edges.to_src)}
    if "weight" in saved:
        factors["weight"] = Factor(xp.widen(saved["weight"]), collect_weight, spread_weight)
    result = xp.widen(saved["result"])
    gradients = product_gradients(xp, xp.widen(grad), result, list(factors.values()))
    return dict(zip(factors, gradients, strict=True))


def _winner(edges: _Edges, grad: Value, saved: Values, wanted: Names) -> Values:
    """Each element of the gradient goes to the one entry that won it."""
    plan, gradients = edges.plan, {}
    weight_shape = lined_up_weight(plan) if "weight" in plan.operands else None
    for name in sorted(wanted):
        winners = WINNERS.along(
            edges.dim, towards=name, src_shape=plan.shape("src"), weight_shape=weight_shape
        )
        src = None if name == "src" else saved["src"]
        weight = None if name == "weight" else saved.get("weight")
        gradients[name] = edges.xp.run(winners, (saved["arg"], edges.take, grad, src, weight))
    return gradients


_FORMULAS: dict[Slope, Callable[[_Edges, Value, Values, Names], Values]] = {
    Slope.LINEAR: _linear,
    Slope.PRODUCT: _product,
    Slope.WINNER: _winner,
}

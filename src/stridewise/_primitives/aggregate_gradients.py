"""The gradient of an aggregate, for each way that a group can depend on its entries.

For `src` it is an aggregate with `take` and `groups` swapped, and for `weight` a row-wise dot
product. None makes an [entries, features] array.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from .._rules.index_rule import BY_ROW
from .._rules.reducers import SUM, Reducer, Slope
from .._rules.shapes import is_empty, lying_along
from .._rules.symbols import surely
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
    edges = Edges(xp, plan, saved["groups"], saved.get("take"))
    factors = wanted - {"fill"}
    slope = plan.primitive.reducer.slope
    has_terms = not is_empty((edges.count, edges.src_rows))
    if factors and (has_terms or slope is Slope.LINEAR):
        gradients = dict(_FORMULAS[slope](edges, grad, saved, factors))
    else:
        gradients = {name: xp.zeros(plan.shape(name), grad.dtype) for name in factors}
    if "fill" in wanted:
        empty = saved["arg"] < 0 if "arg" in saved else edges.lying(edges.counts == 0)
        unreached = xp.where(empty, grad, 0)
        gradients["fill"] = xp.sum_to(unreached, plan.shape("fill"))
    return gradients


class Edges:
    """The ways between an aggregate's result and its operands."""

    def __init__(self, xp: "Algebra", plan: Plan, groups: Value, take: Value) -> None:
        self.xp, self.plan, self.groups, self.take = xp, plan, groups, take
        self.dim: int = plan.primitive.dim
        self.size: int = plan.primitive.size
        (self.count,) = plan.shape("groups")
        self.src_rows = plan.shape("src")[self.dim]
        self.ignored_group: int | None = plan.primitive.ignored_group
        self.ignored_take: int | None = None if take is None else plan.primitive.ignored_take

    @cached_property
    def rows(self) -> Value:
        """The row of `src` that each entry reads."""
        return self.xp.arange(self.count) if self.take is None else self.take

    @cached_property
    def counts(self) -> Value:
        take = None if self.ignored_take is None else self.take
        ones = self.xp.full((self.count if take is None else self.src_rows,), 1, self.xp.int64)
        return self.to_groups(ones, 0, take)

    def lying(self, vector: Value) -> Value:
        return vector.reshape(lying_along(self.dim, len(self.plan.shape("src")), vector.shape[0]))

    def to_groups(self, values: Value, dim: int, take: Value, reducer: Reducer = SUM) -> Value:
        ignored_take = None if take is None else self.ignored_take
        return self.xp.aggregate(
            values,
            dim,
            self.size,
            self.groups,
            take,
            None,
            reducer,
            self.ignored_group,
            ignored_take,
        )

    def to_entries(self, table: Value, dim: int) -> Value:
        return self.xp.gather(table, dim, self.groups, BY_ROW.ignoring(self.ignored_group))

    def to_src(self, table: Value, weight: Value = None, dim: int | None = None) -> Value:
        dim = self.dim if dim is None else dim
        if self.take is None and weight is None:
            return self.to_entries(table, dim)
        return self.xp.aggregate(
            table,
            dim,
            self.src_rows,
            self.rows,
            self.groups,
            weight,
            ignored_group=self.ignored_take,
            ignored_take=self.ignored_group,
        )

    def to_weight(self, table: Value, src: Value) -> Value:
        row_dot = ROW_DOT.along(
            self.dim,
            shape=self.plan.shape("weight"),
            ignored_left=self.ignored_group,
            ignored_right=self.ignored_take,
        )
        return self.xp.run(row_dot, (table, self.groups, src, self.rows))

    def used_src(self, src: Value) -> Value:
        """With 1 in the rows that no entry reads. They may hold anything, NaN included."""
        if self.take is None and self.ignored_group is None:
            return src
        readers = self.to_src(self.xp.full((self.size,), 1, self.xp.int64), dim=0)
        return self.xp.where(self.lying(readers > 0), src, 1)

    def used_weight(self, weight: Value) -> Value:
        """With 1 for the ignored entries."""
        for index, size, ignored in [
            (self.groups, self.size, self.ignored_group),
            (self.take, self.src_rows, self.ignored_take),
        ]:
            if ignored is not None:
                used = self.xp.takes_part(index, size, ignored)
                weight = self.xp.where(
                    used.reshape(lying_along(0, weight.ndim, self.count)), weight, 1
                )
        return weight


def _linear(edges: Edges, grad: Value, saved: Values, wanted: Names) -> Values:
    xp, weight, gradients = edges.xp, saved.get("weight"), {}
    if edges.plan.primitive.reducer.averages:
        wide = xp.widen(grad)
        divisors = xp.astype(xp.where(edges.counts == 0, 1, edges.counts), wide.dtype)
        unweighted = "weight" not in edges.plan.operands and wide is grad
        if unweighted and surely(_ELEMENTS_A_WEIGHT * edges.count < math.prod(grad.shape)):
            weight = edges.to_entries(1 / divisors, 0)
        else:
            grad = xp.astype(wide / edges.lying(divisors), grad.dtype)
    if "src" in wanted:
        gradients["src"] = edges.to_src(grad, None if weight is None else weight.conj())
    if "weight" in wanted:
        gradients["weight"] = edges.to_weight(grad, saved["src"].conj())
    return gradients


def _product(edges: Edges, grad: Value, saved: Values, wanted: Names) -> Values:
    xp, plan = edges.xp, edges.plan

    def collect_src(values: Value, reducer: Reducer) -> Value:
        return edges.to_groups(values, edges.dim, edges.take, reducer)

    def collect_weight(values: Value, reducer: Reducer) -> Value:
        return edges.to_groups(values.reshape(lined_up_weight(plan)), edges.dim, None, reducer)

    def spread_weight(table: Value) -> Value:
        return edges.to_weight(table, xp.full(plan.shape("src"), 1, table.dtype))

    factors = {"src": Factor(edges.used_src(xp.widen(saved["src"])), collect_src, edges.to_src)}
    if "weight" in saved:
        weight = edges.used_weight(xp.widen(saved["weight"]))
        factors["weight"] = Factor(weight, collect_weight, spread_weight)
    result = xp.widen(saved["result"])
    gradients = product_gradients(xp, xp.widen(grad), result, list(factors.values()))
    return dict(zip(factors, gradients, strict=True))


def _winner(edges: Edges, grad: Value, saved: Values, wanted: Names) -> Values:
    """Each element of the gradient goes to the one entry that won it."""
    plan, gradients = edges.plan, {}
    weight_shape = lined_up_weight(plan) if "weight" in plan.operands else None
    for name in sorted(wanted):
        winners = WINNERS.along(
            edges.dim, towards=name, src_shape=plan.shape("src"), weight_shape=weight_shape
        )
        src = None if name == "src" else saved["src"].conj()
        weight = None if name == "weight" or weight_shape is None else saved["weight"].conj()
        gradients[name] = edges.xp.run(winners, (saved["arg"], edges.take, grad, src, weight))
    return gradients


_FORMULAS: dict[Slope, Callable[[Edges, Value, Values, Names], Values]] = {
    Slope.LINEAR: _linear,
    Slope.PRODUCT: _product,
    Slope.WINNER: _winner,
    Slope.END: _winner,
}

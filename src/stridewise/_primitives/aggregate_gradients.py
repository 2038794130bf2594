"""The gradient of an aggregate, for each way that a group can depend on its entries.

For a sum, mean, product, max or min, that of `src` is an aggregate with `take` and `groups`
swapped, and that of `weight` a row-wise dot product. Neither makes an [entries, features] array.
Other reducers, and sums and products with `skipna`, need the gradient of each term, and so do make
one. A missing term gets a gradient of 0, and spreads no NaN to the rest.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

from .._rules.dtypes import FLOAT64, is_float, same_dtype
from .._rules.index_rule import BY_ROW
from .._rules.reducers import STD, SUM, TOTAL, Reducer, Vjp
from .._rules.shapes import is_empty, lying_along, replaced
from .._rules.symbols import surely
from .algebra import Algebra, Value
from .entries import lined_up_weight
from .primitive import Names, Plan, Values
from .product_rule import Factor, product_gradients
from .row_dot import ROW_DOT
from .softmax import GROUP_SOFTMAX
from .winners import WINNERS

# A mean's divisors are applied as a weight on each entry, which with its sorting takes about as
# much memory as this many elements of the result would.
_ELEMENTS_PER_WEIGHT = 4


def is_by_term(op: Any) -> bool:
    rule = op.reducer.vjp
    return op.reducer.gives_floats or (op.skipna and rule in (Vjp.LINEAR, Vjp.PRODUCT))


def aggregate_gradients(
    xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
) -> Values:
    if plan.primitive.has_scatters_gradient:
        return _by_row(xp, plan, grad, saved, wanted)
    grad = xp.widen(grad)
    result, src = plan.results[0].dtype, plan.operands["src"].dtype
    if plan.primitive.reducer.gives_floats and is_float(result) and same_dtype(src, FLOAT64):
        grad = xp.astype(grad, saved["src"].dtype)  # a narrower `dtype` did not round the terms
    numbers = {"src", "weight", "result"} & saved.keys()
    saved = {**saved, **{name: xp.astype(saved[name], grad.dtype) for name in numbers}}
    formula = _by_term if is_by_term(plan.primitive) else _by_row
    gradients = formula(xp, plan, grad, saved, wanted)
    is_complex = result.kind == "c"
    return {
        name: x.real if is_complex and plan.operands[name].dtype.kind != "c" else x
        for name, x in gradients.items()
    }


def _by_row(xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names) -> Values:
    entries = _Entries(xp, plan, saved["groups"], saved.get("take"))
    factors = wanted - {"fill"}
    rule = plan.primitive.reducer.vjp
    has_terms = not is_empty((entries.count, entries.src_rows))
    if factors and (has_terms or rule is Vjp.LINEAR):
        gradients = dict(_FORMULAS[rule](entries, grad, saved, factors))
    else:
        gradients = {name: xp.zeros(plan.shape(name), grad.dtype) for name in factors}
    if "fill" in wanted:
        empty = saved["arg"] < 0 if "arg" in saved else entries.lying(entries.counts == 0)
        unreached = xp.where(empty, grad, 0)
        gradients["fill"] = xp.sum_to(unreached, plan.shape("fill"))
    return gradients


class _Entries:
    """The gathers and sums that move values between an aggregate's result and its operands."""

    def __init__(self, xp: Algebra, plan: Plan, groups: Value, take: Value) -> None:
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
        """`src` with 1 in the rows that no entry reads, which may hold anything, NaN included."""
        if self.take is None and self.ignored_group is None:
            return src
        readers = self.to_src(self.xp.full((self.size,), 1, self.xp.int64), dim=0)
        return self.xp.where(self.lying(readers > 0), src, 1)

    def used_weight(self, weight: Value) -> Value:
        """`weight` with 1 for the ignored entries."""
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


def _linear(entries: _Entries, grad: Value, saved: Values, wanted: Names) -> Values:
    xp, weight, gradients = entries.xp, saved.get("weight"), {}
    if entries.plan.primitive.reducer.averages:
        wide = xp.widen(grad)
        divisors = xp.astype(xp.where(entries.counts == 0, 1, entries.counts), wide.dtype)
        unweighted = "weight" not in entries.plan.operands and wide is grad
        if unweighted and surely(_ELEMENTS_PER_WEIGHT * entries.count < math.prod(grad.shape)):
            weight = entries.to_entries(1 / divisors, 0)
        else:
            grad = xp.astype(wide / entries.lying(divisors), grad.dtype)
    if "src" in wanted:
        gradients["src"] = entries.to_src(grad, None if weight is None else weight.conj())
    if "weight" in wanted:
        gradients["weight"] = entries.to_weight(grad, saved["src"].conj())
    return gradients


def _product(entries: _Entries, grad: Value, saved: Values, wanted: Names) -> Values:
    xp, plan = entries.xp, entries.plan

    def collect_src(values: Value, reducer: Reducer) -> Value:
        return entries.to_groups(values, entries.dim, entries.take, reducer)

    def collect_weight(values: Value, reducer: Reducer) -> Value:
        return entries.to_groups(values.reshape(lined_up_weight(plan)), entries.dim, None, reducer)

    def spread_weight(table: Value) -> Value:
        return entries.to_weight(table, xp.full(plan.shape("src"), 1, table.dtype))

    factors = {"src": Factor(entries.used_src(xp.widen(saved["src"])), collect_src, entries.to_src)}
    if "weight" in saved:
        weight = entries.used_weight(xp.widen(saved["weight"]))
        factors["weight"] = Factor(weight, collect_weight, spread_weight)
    result = xp.widen(saved["result"])
    gradients = product_gradients(xp, xp.widen(grad), result, list(factors.values()))
    return dict(zip(factors, gradients, strict=True))


def _winner(entries: _Entries, grad: Value, saved: Values, wanted: Names) -> Values:
    """Each element of the gradient goes to the one entry that won it."""
    plan, gradients = entries.plan, {}
    weight_shape = lined_up_weight(plan) if "weight" in plan.operands else None
    for name in sorted(wanted):
        winners = WINNERS.along(
            entries.dim, towards=name, src_shape=plan.shape("src"), weight_shape=weight_shape
        )
        src = None if name == "src" else saved["src"].conj()
        weight = None if name == "weight" or weight_shape is None else saved["weight"].conj()
        gradients[name] = entries.xp.run(winners, (saved["arg"], entries.take, grad, src, weight))
    return gradients


_FORMULAS: dict[Vjp, Callable[[_Entries, Value, Values, Names], Values]] = {
    Vjp.LINEAR: _linear,
    Vjp.PRODUCT: _product,
    Vjp.WINNER: _winner,
    Vjp.END: _winner,
}


class _Terms:
    """Each entry's row, weight and term, all 0 where it takes no part."""

    def __init__(self, xp: Algebra, plan: Plan, saved: Values) -> None:
        self.xp, self.op, self.result = xp, plan.primitive, saved["result"]
        entries = self.entries = _Entries(xp, plan, saved["groups"], saved.get("take"))
        rows, weight = saved["src"], saved.get("weight")
        used = xp.takes_part(entries.groups, entries.size, entries.ignored_group)
        if entries.take is not None:
            rows = xp.gather(rows, entries.dim, entries.take, BY_ROW.ignoring(entries.ignored_take))
            used = used & xp.takes_part(entries.take, entries.src_rows, entries.ignored_take)
        weight = None if weight is None else weight.reshape(lined_up_weight(plan))
        used = entries.lying(used)
        if self.op.skipna:
            terms = rows if weight is None else rows * weight
            used = used & (terms == terms)
        self.used = xp.broadcast_to(used, replaced(plan.shape("src"), entries.dim, entries.count))
        self.rows = self.only_used(rows)
        self.weight = None if weight is None else self.only_used(weight)
        self.values = self.rows if weight is None else self.rows * self.weight

    def only_used(self, values: Value, otherwise: float = 0) -> Value:
        return self.xp.where(self.used, values, otherwise)

    def collect(self, values: Value, reducer: Reducer = TOTAL) -> Value:
        return self.entries.to_groups(values, self.entries.dim, None, reducer)

    def to_entries(self, table: Value) -> Value:
        return self.entries.to_entries(table, self.entries.dim)

    @cached_property
    def counts(self) -> Value:
        xp, entries = self.xp, self.entries
        if self.op.skipna:
            counts = entries.to_groups(xp.astype(self.used, xp.int64), entries.dim, None)
        else:
            counts = entries.lying(entries.counts)
        return xp.astype(counts, self.values.real.dtype)

    def per_entry(self, table: Value, divisors: Value = None) -> Value:
        """A table divided by the counts, or by `divisors`, for each entry."""
        divisors = self.counts if divisors is None else divisors
        return self.to_entries(table / self.xp.where(self.counts == 0, 1, divisors))


def _by_term(xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names) -> Values:
    terms = _Terms(xp, plan, saved)
    entries, rule, gradients = terms.entries, plan.primitive.reducer.vjp, {}
    if wanted - {"fill"}:
        by_term = terms.only_used(_TERM_FORMULAS[rule](terms, grad))
    if "src" in wanted:
        by_row = by_term if terms.weight is None else by_term * terms.weight.conj()
        if entries.take is not None:
            by_row = xp.aggregate(
                by_row,
                entries.dim,
                entries.src_rows,
                entries.take,
                ignored_group=entries.ignored_take,
            )
        gradients["src"] = by_row
    if "weight" in wanted:
        rows = terms.rows
        if rule is Vjp.WEIGHTED:  # a weight is in the divisor too
            rows = terms.only_used(rows - terms.to_entries(terms.result))
        gradients["weight"] = xp.sum_to(by_term * rows.conj(), lined_up_weight(plan))
    if "fill" in wanted:
        gradients["fill"] = xp.sum_to(xp.where(terms.counts == 0, grad, 0), plan.shape("fill"))
    return gradients


def _linear_terms(terms: _Terms, grad: Value) -> Value:
    return terms.per_entry(grad) if terms.op.reducer.averages else terms.to_entries(grad)


def _weighted_terms(terms: _Terms, grad: Value) -> Value:
    return terms.per_entry(
        grad, None if terms.weight is None else terms.collect(terms.weight).conj()
    )


def _product_terms(terms: _Terms, grad: Value) -> Value:
    factor = Factor(terms.only_used(terms.values, 1), terms.collect, terms.to_entries)
    result = terms.xp.where(terms.counts == 0, 1, terms.result)
    return product_gradients(terms.xp, grad, result, [factor])[0]


def _variance_terms(terms: _Terms, grad: Value) -> Value:
    xp, deviations = terms.xp, terms.values
    for _ in range(2):  # the first mean is rounded, which matters if it dwarfs the spread
        deviations = terms.only_used(deviations - terms.per_entry(terms.collect(deviations)))
    freedom = terms.counts - terms.op.correction
    flat = (freedom <= 0) | (terms.counts == 0)
    if terms.op.reducer is STD:
        flat = flat | (terms.result == 0)
        divisors = xp.where(flat, 1, freedom) * xp.where(flat, 1, terms.result)
    else:
        divisors = xp.where(flat, 1, freedom / 2)
    return deviations * terms.to_entries(xp.where(flat, 0, grad) / divisors)


def _softmax_terms(terms: _Terms, grad: Value) -> Value:
    entries = terms.entries
    softmax = GROUP_SOFTMAX.along(entries.dim, size=entries.size, ignored=entries.ignored_group)
    shares = terms.xp.run(softmax, (terms.only_used(terms.values, -float("inf")), entries.groups))
    return shares * terms.to_entries(grad)


_TERM_FORMULAS: dict[Vjp, Callable[[_Terms, Value], Value]] = {
    Vjp.LINEAR: _linear_terms,
    Vjp.WEIGHTED: _weighted_terms,
    Vjp.PRODUCT: _product_terms,
    Vjp.SPREAD: _variance_terms,
    Vjp.SOFTMAX: _softmax_terms,
}

"""The gradient of a statistic of each group.

Where a plain aggregate's formula holds, it serves. The others need each term's own slope, and so
make an [entries, features] array. A hole gets a gradient of 0, and spreads no NaN to the rest.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._rules.dtypes import FLOAT64, is_float, same_dtype
from .._rules.index_rule import BY_ROW
from .._rules.reducers import STD, TOTAL, Reducer, Slope
from .._rules.shapes import replaced
from .aggregate_gradients import Edges, aggregate_gradients
from .entries import lined_up_weight
from .primitive import Names, Plan, Value, Values
from .product_rule import Factor, product_gradients
from .softmax import GROUP_SOFTMAX

if TYPE_CHECKING:
    from .algebra import Algebra


def is_by_term(op: Any) -> bool:
    slope = op.reducer.slope
    return op.reducer.gives_floats or (op.skipna and slope in (Slope.LINEAR, Slope.PRODUCT))


def statistics_gradients(
    xp: "Algebra", plan: Plan, grad: Value, saved: Values, wanted: Names
) -> Values:
    grad = xp.widen(grad)
    result, src = plan.results[0].dtype, plan.operands["src"].dtype
    if plan.primitive.reducer.gives_floats and is_float(result) and same_dtype(src, FLOAT64):
        grad = xp.astype(grad, saved["src"].dtype)  # a narrower `dtype` did not round the terms
    numbers = {"src", "weight", "result"} & saved.keys()
    saved = {**saved, **{name: xp.astype(saved[name], grad.dtype) for name in numbers}}
    formula = _by_term if is_by_term(plan.primitive) else aggregate_gradients
    gradients = formula(xp, plan, grad, saved, wanted)
    is_complex = result.kind == "c"
    return {
        name: x.real if is_complex and plan.operands[name].dtype.kind != "c" else x
        for name, x in gradients.items()
    }


class _Terms:
    """Each entry's row, weight and term, all 0 where it takes no part."""

    def __init__(self, xp: "Algebra", plan: Plan, saved: Values) -> None:
        self.xp, self.op, self.result = xp, plan.primitive, saved["result"]
        edges = self.edges = Edges(xp, plan, saved["groups"], saved.get("take"))
        rows, weight = saved["src"], saved.get("weight")
        used = xp.takes_part(edges.groups, edges.size, edges.ignored_group)
        if edges.take is not None:
            rows = xp.gather(rows, edges.dim, edges.take, BY_ROW.ignoring(edges.ignored_take))
            used = used & xp.takes_part(edges.take, edges.src_rows, edges.ignored_take)
        weight = None if weight is None else weight.reshape(lined_up_weight(plan))
        used = edges.lying(used)
        if self.op.skipna:
            terms = rows if weight is None else rows * weight
            used = used & (terms == terms)
        self.used = xp.broadcast_to(used, replaced(plan.shape("src"), edges.dim, edges.count))
        self.rows = self.only_used(rows)
        self.weight = None if weight is None else self.only_used(weight)
        self.values = self.rows if weight is None else self.rows * self.weight

    def only_used(self, values: Value, otherwise: float = 0) -> Value:
        return self.xp.where(self.used, values, otherwise)

    def collect(self, values: Value, reducer: Reducer = TOTAL) -> Value:
        return self.edges.to_groups(values, self.edges.dim, None, reducer)

    def to_entries(self, table: Value) -> Value:
        return self.edges.to_entries(table, self.edges.dim)

    @cached_property
    def counts(self) -> Value:
        xp, edges = self.xp, self.edges
        if self.op.skipna:
            counts = edges.to_groups(xp.astype(self.used, xp.int64), edges.dim, None)
        else:
            counts = edges.lying(edges.counts)
        return xp.astype(counts, self.values.real.dtype)

    def per_entry(self, table: Value, divisors: Value = None) -> Value:
        """A table divided by the counts, or by `divisors`, for each entry."""
        divisors = self.counts if divisors is None else divisors
        return self.to_entries(table / self.xp.where(self.counts == 0, 1, divisors))


def _by_term(xp: "Algebra", plan: Plan, grad: Value, saved: Values, wanted: Names) -> Values:
    terms = _Terms(xp, plan, saved)
    edges, slope, gradients = terms.edges, plan.primitive.reducer.slope, {}
    if wanted - {"fill"}:
        by_term = terms.only_used(_SLOPES[slope](terms, grad))
    if "src" in wanted:
        by_row = by_term if terms.weight is None else by_term * terms.weight.conj()
        if edges.take is not None:
            by_row = xp.aggregate(
                by_row, edges.dim, edges.src_rows, edges.take, ignored_group=edges.ignored_take
            )
        gradients["src"] = by_row
    if "weight" in wanted:
        rows = terms.rows
        if slope is Slope.WEIGHTED:  # a weight is in the divisor too
            rows = terms.only_used(rows - terms.to_entries(terms.result))
        gradients["weight"] = xp.sum_to(by_term * rows.conj(), lined_up_weight(plan))
    if "fill" in wanted:
        gradients["fill"] = xp.sum_to(xp.where(terms.counts == 0, grad, 0), plan.shape("fill"))
    return gradients


def _linear(terms: _Terms, grad: Value) -> Value:
    return terms.per_entry(grad) if terms.op.reducer.averages else terms.to_entries(grad)


def _weighted(terms: _Terms, grad: Value) -> Value:
    return terms.per_entry(
        grad, None if terms.weight is None else terms.collect(terms.weight).conj()
    )


def _product(terms: _Terms, grad: Value) -> Value:
    factor = Factor(terms.only_used(terms.values, 1), terms.collect, terms.to_entries)
    result = terms.xp.where(terms.counts == 0, 1, terms.result)
    return product_gradients(terms.xp, grad, result, [factor])[0]


def _variance(terms: _Terms, grad: Value) -> Value:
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


def _softmax(terms: _Terms, grad: Value) -> Value:
    edges = terms.edges
    softmax = GROUP_SOFTMAX.along(edges.dim, size=edges.size, ignored=edges.ignored_group)
    shares = terms.xp.run(softmax, (terms.only_used(terms.values, -float("inf")), edges.groups))
    return shares * terms.to_entries(grad)


_SLOPES: dict[Slope, Callable[[_Terms, Value], Value]] = {
    Slope.LINEAR: _linear,
    Slope.WEIGHTED: _weighted,
    Slope.PRODUCT: _product,
    Slope.SPREAD: _variance,
    Slope.SOFTMAX: _softmax,
}

"""The gradient of a scatter, for each way that a slot can depend on its entries."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._rules.index_rule import IndexRule, nowhere_if
from .._rules.reducers import ASSIGN, PROD, SUM, Reducer, Vjp
from .._rules.shapes import Shape, corner, is_empty, lying_along
from .._rules.symbols import surely
from .algebra import Algebra, Value
from .last_entry import LAST_ENTRY
from .primitive import Names, Plan, Values
from .product_rule import Factor, product_gradients


def scatter_gradients(xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names) -> Values:
    op = plan.primitive
    source_shape = plan.shape("source")
    if is_empty(plan.shape("index")):
        return {"input": grad, "source": xp.zeros(source_shape, grad.dtype)}
    table = plan.shape("input") or (1,)
    entries = op.rule.entries_shape(table, op.dim, plan.shape("index"))
    values = {"grad": grad, **saved}
    for name in values.keys() - {"alpha"}:
        values[name] = values[name] if values[name].ndim else values[name].reshape(1)
    if "source" in values:
        source = values["source"]
        values["source"] = (
            xp.broadcast_to(source, entries) if op.scalar_source else source[corner(entries)]
        )
    index = values.pop("index")
    routes = _Routes(xp, op.dim, op.rule, op.reducer, op.include_self, index, table, entries)

    needs_tables = op.reducer.averages or op.reducer.vjp in (
        Vjp.PRODUCT,
        Vjp.WINNER,
    )
    if needs_tables and "input" not in wanted and routes.is_sparse:
        # Each entry takes a copy of its slot, and entries that share a slot use the last one's.
        for name in values.keys() & {"grad", "input", "result"}:
            values[name] = routes.spread(values[name])
        rule = op.rule.ignoring(nowhere_if(op.rule.ignored))
        routes = replace(routes, rule=rule, index=routes.last_entries(), table=entries)

    gradients = dict(_FORMULAS[op.reducer.vjp](routes, wanted, **values))
    if gradients.get("input") is values["grad"]:  # return `grad`, not the view made of a 0-D one
        gradients["input"] = grad
    if "source" in wanted and op.scalar_source:
        gradients["source"] = xp.sum_to(xp.widen(gradients["source"]), ())
    elif "source" in wanted and entries != (source_shape or (1,)):
        gradients["source"] = xp.pad_to(gradients["source"], source_shape)
    return gradients


def gradients_by_row(
    xp: Algebra,
    reducer: Reducer,
    dim: int,
    index: Value,
    rule: IndexRule,
    values: Values,
    wanted: Names,
) -> Values:
    """The gradients of a scatter by row whose table has the shape of its entries. `values` has the
    "grad", and whatever the reducer needs of the "input", "source" and "result"."""
    shape = tuple(values["grad"].shape)
    routes = _Routes(xp, dim, rule, reducer, True, index, shape, shape)
    return _FORMULAS[reducer.vjp](routes, wanted, **values)


@dataclass(frozen=True)
class _Routes:
    """The gathers and scatters that move values between a scatter's table and its entries."""

    xp: Algebra
    dim: int
    rule: IndexRule
    reducer: Reducer
    include_self: bool
    index: Value
    table: Shape
    entries: Shape

    @property
    def is_sparse(self) -> bool:
        """Whether the index cannot reach all of the table."""
        sizes = zip(self.table, self.entries, strict=True)
        return any(surely(slots > entries) for slots, entries in sizes)

    def spread(self, table: Value) -> Value:
        return self.xp.gather(table, self.dim, self.index, self.rule)

    def collect(self, start: Value, values: Value, reducer: Reducer = SUM) -> Value:
        return self.xp.scatter(start, self.dim, self.index, values, self.rule, reducer)

    def lying(self, size: int) -> Shape:
        return lying_along(self.dim, len(self.table), size)

    def counts(self) -> Value:
        # By row, the count is the same all along a row, so one column is enough.
        shape = self.lying(self.table[self.dim]) if self.rule.by_row else self.table
        return self.collect(self.xp.full(shape, 0, self.xp.int64), 1)

    def last_entries(self) -> Value:
        dim = 0 if self.rule.by_row else self.dim
        last_entry = LAST_ENTRY.along(dim, size=self.table[self.dim], ignored=self.rule.ignored)
        return self.xp.run(last_entry, (self.index,))

    def used(self, source: Value) -> Value:
        """`source` with 1 for the ignored entries, which may hold anything, NaN included."""
        if self.rule.ignored is None:
            return source
        used = self.xp.astype(self.index, self.xp.int64) != self.rule.ignored
        lying = self.lying(self.entries[self.dim])
        return self.xp.where(used.reshape(lying) if self.rule.by_row else used, source, 1)


def _last(routes: _Routes, wanted: Names, grad: Value) -> Values:
    xp, gradients = routes.xp, {}
    if "input" in wanted:
        gradients["input"] = routes.collect(grad, 0, ASSIGN)
    if "source" in wanted:
        length = routes.entries[routes.dim]
        numbers, last = xp.arange(length).reshape(routes.lying(length)), routes.last_entries()
        stays = numbers == (last.reshape(numbers.shape) if routes.rule.by_row else last)
        gradients["source"] = xp.where(stays, routes.spread(grad), 0)
    return gradients


def _linear(routes: _Routes, wanted: Names, grad: Value, alpha: Value = None) -> Values:
    xp, gradients = routes.xp, {}
    if routes.reducer.averages:
        grad, counts = xp.widen(grad), routes.counts()
        divisors = xp.where(counts == 0, 1, counts + int(routes.include_self))
        grad = grad / xp.astype(divisors, grad.dtype)
    if "input" in wanted:
        gradients["input"] = grad if routes.include_self else routes.collect(grad, 0, ASSIGN)
    if "source" in wanted:
        spread = routes.spread(grad)
        gradients["source"] = spread if alpha is None else spread * alpha.conj().item()
    return gradients


def _winner(routes: _Routes, wanted: Names, **values: Value) -> Values:
    """Ties share the gradient evenly."""
    xp = routes.xp
    grad, input, source, result = _widened(xp, values)
    input_wins = (input == result) | (input != input)
    if not routes.include_self:
        input_wins = xp.broadcast_to(routes.counts() == 0, routes.table)
    source_wins = (source == routes.spread(result)) | (source != source)
    winners = routes.collect(xp.astype(input_wins, xp.int64), xp.astype(source_wins, xp.int64))
    # A slot's copy that no entry uses has no winner, and must not give a NaN to the second order.
    share = grad / xp.astype(xp.where(winners == 0, 1, winners), grad.dtype)
    return {
        "input": xp.where(input_wins, share, 0) if "input" in wanted else None,
        "source": xp.where(source_wins, routes.spread(share), 0) if "source" in wanted else None,
    }


def _product(routes: _Routes, wanted: Names, **values: Value) -> Values:
    xp = routes.xp
    grad, input, source, result = _widened(xp, values)
    left_out = None if routes.include_self else routes.counts() > 0
    if left_out is not None:
        input = xp.where(left_out, 1, input)

    def collect(values: Value, reducer: Reducer) -> Value:
        start = xp.full(routes.table, int(reducer is PROD), values.dtype)
        return routes.collect(start, values, reducer)

    own = Factor(input, lambda values, _: values, lambda table: table)
    factors = [own, Factor(routes.used(source), collect, routes.spread)]
    to_input, to_source = product_gradients(xp, grad, result, factors)
    if left_out is not None:
        to_input = xp.where(left_out, 0, to_input)
    return {"input": to_input, "source": to_source}


def _widened(xp: Algebra, values: Values) -> list[Value]:
    return [xp.widen(values[name]) for name in ("grad", "input", "source", "result")]


_FORMULAS: dict[Vjp, Callable[..., Values]] = {
    Vjp.LAST: _last,
    Vjp.LINEAR: _linear,
    Vjp.PRODUCT: _product,
    Vjp.WINNER: _winner,
}

"""`result[index[e]] = reducer(input[index[e]], alpha * source[e])` along a dim, in order of `e`."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

from .._errors import DTypeError, ShapeError
from .._rules.alignment import ENTRY, Axes, columns_and
from .._rules.dtypes import check_integers, check_matching
from .._rules.index_rule import BY_ELEMENT, IndexRule
from .._rules.reducers import ASSIGN, REDUCERS, Reducer, Vjp, refuse_reducer
from .._rules.shapes import wrap_dim
from .algebra import Algebra, Value
from .primitive import Bounds, Names, Plan, Primitive, Role, Spec, Values
from .scatter_gradients import scatter_gradients


@dataclass(frozen=True, eq=False)
class Scatter(Primitive):
    rule: IndexRule = BY_ELEMENT
    reducer: Reducer = ASSIGN
    include_self: bool = True
    scalar_source: bool = False  # the source is 0-D, and stands for every entry
    in_order: bool = False  # the last overwrite must win, even on a device that does not promise it

    roles: ClassVar = {
        "input": Role.TABLE,
        "index": Role.INDEX,
        "source": Role.VALUES,
        "alpha": Role.FACTOR,
    }
    optional: ClassVar = frozenset({"alpha"})
    updates: ClassVar = True

    def name_of(self, operand: str) -> str:
        if operand != "source":
            return operand
        return "value" if self.scalar_source and self.rule.by_row else self.rule.source_name

    def plan(self, input: Spec, index: Spec, source: Spec, alpha: Spec | None) -> Plan:
        if self.reducer not in REDUCERS:
            refuse_reducer(self.reducer)
        dim = wrap_dim(self.dim, len(input.shape))
        check_integers("index", index.dtype)
        self.reducer.check(input.dtype)
        if alpha is not None and alpha.shape:
            raise DTypeError(f"alpha must be a scalar, but has shape {alpha.shape}")
        check_matching(self.name_of("source"), source.dtype, "input", input.dtype)
        if not self.scalar_source:
            self.rule.check_source(source.shape, input.shape, dim, index.shape)
        elif source.shape:
            raise ShapeError(f"value must be a scalar, but has shape {source.shape}")
        else:
            self.rule.entries_shape(input.shape, dim, index.shape)
        bounds = [Bounds("index", dim, (input.shape or (1,))[dim], ignored=self.rule.ignored)]
        return self._planned(dim, (input, index, source, alpha), input, bounds=bounds)

    def axes(self, ranks: dict[str, int]) -> dict[str, Axes]:
        entries = columns_and(ENTRY, self.dim, ranks["input"])
        return {
            "input": columns_and(None, self.dim, ranks["input"]),
            "index": (ENTRY,) if self.rule.by_row else entries,
            "source": entries,
        }

    @cached_property
    def recorded(self) -> Self:
        return self.along(self.dim, in_order=True) if self.reducer is ASSIGN else self

    def needs(self, wanted: Names) -> Names:
        if self.reducer.vjp in (Vjp.LAST, Vjp.LINEAR):
            return frozenset({"index", "alpha"})
        return frozenset({"index", "input", "source", "result"})

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        return scatter_gradients(xp, plan, grad, saved, wanted)


SCATTER = Scatter("scatter")

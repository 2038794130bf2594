"""An aggregate in full: any reducers at once, of terms in another dtype, that may have holes.

A term is `weight[e] * src[take[e]]`. With `skipna`, one that is NaN, NaT or masked is a hole.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .._errors import DTypeError, ShapeError
from .._rules.dtypes import (
    FLOAT64,
    INT64,
    Array,
    DType,
    check_matching,
    check_movable,
    converts,
    is_number,
    native_dtype,
    same_dtype,
)
from .._rules.literals import fit
from .._rules.reducers import ASSIGN, COUNT, STATISTICS, Reducer, Slope, refuse_reducer
from .aggregate import Aggregate, check_has_winner
from .entries import entry_dim
from .primitive import Names, Plan, Role, Spec, Value, Values
from .statistics_gradients import is_by_term, statistics_gradients

if TYPE_CHECKING:
    from .algebra import Algebra


@dataclass(frozen=True, eq=False)
class Statistics(Aggregate):
    """It has a gradient only without `others`. Here `return_arg` also serves first and last."""

    others: tuple[Reducer, ...] = ()  # each gives one more result
    dtype: DType | None = None
    skipna: bool = False
    correction: float = 1.0
    default_float: DType = FLOAT64  # what integers give where floats are needed

    roles: ClassVar = {**Aggregate.roles, "mask": Role.VALUES}
    optional: ClassVar = Aggregate.optional | {"mask"}

    @property
    def reducers(self) -> tuple[Reducer, ...]:
        return self.reducer, *self.others

    def term_dtype(self, src: DType) -> DType:
        """What `src` and `weight` are converted to. One dtype serves all the reducers."""
        if self.dtype is not None:
            return self.dtype
        of_values = [reducer for reducer in self.reducers if reducer is not COUNT]
        if src.kind in "biu" and of_values and all(each.gives_floats for each in of_values):
            return self.default_float
        return native_dtype(src)

    def result_dtype(self, reducer: Reducer, src: DType) -> DType:
        if reducer is COUNT:
            return INT64
        term = self.term_dtype(src)
        return self.default_float if reducer.gives_floats and term.kind in "biu" else term

    def _filled_dtypes(self, src: DType) -> list[DType]:
        return [self.result_dtype(each, src) for each in self.reducers if each is not COUNT]

    def fitted(self, operand: str, literal: Any, like: DType) -> Array:
        if operand != "fill":
            return fit(operand, literal, self.term_dtype(like))
        dtypes = self._filled_dtypes(like)
        if not dtypes:  # a count has no use for it
            return np.zeros(np.shape(literal), INT64)
        lowest = next(x for x in dtypes if all(converts(x, other) for other in dtypes))
        if type(literal) is int and literal == 0:  # the default suits every dtype
            check_movable(lowest)
            return np.zeros((), lowest)
        return fit(operand, literal, lowest)

    def plan(  # type: ignore[override]
        self,
        src: Spec,
        groups: Spec,
        take: Spec | None,
        weight: Spec | None,
        fill: Spec,
        mask: Spec | None,
    ) -> Plan:
        dim = entry_dim(src.shape, self.dim)
        self._check_reducers(src.dtype)
        self._check_conversions(src.dtype, weight, fill)
        shape, bounds = self._laid_out(dim, src, groups, take, weight, fill)
        if mask is not None and mask.shape != src.shape:
            raise ShapeError(f"src has shape {src.shape} but its mask has {mask.shape}")
        results = [Spec(shape, self.result_dtype(each, src.dtype)) for each in self.reducers]
        if self.return_arg:
            if self.reducer.slope is not Slope.END:
                check_has_winner(self.reducer)
            results.append(Spec(shape, INT64))
        return self._planned(dim, (src, groups, take, weight, fill, mask), *results, bounds=bounds)

    def _check_reducers(self, src: DType) -> None:
        term = self.term_dtype(src)
        check_movable(src)
        _check_converts("src", src, term)
        for reducer in self.reducers:
            if reducer is ASSIGN:
                refuse_reducer(reducer, STATISTICS)
            if term.kind not in reducer.on_times:
                reducer.check(term)
            if reducer.gives_floats and self.dtype is not None and term.kind in "biu":
                raise DTypeError(f"the {reducer.name} needs a float dtype, not dtype={term}")

    def _check_conversions(self, src: DType, weight: Spec | None, fill: Spec) -> None:
        term, filled = self.term_dtype(src), self._filled_dtypes(src)
        if weight is not None:
            if not is_number(term):
                raise DTypeError(f"src of dtype {src} cannot be multiplied by a weight")
            if self.dtype is None and same_dtype(term, src) and not same_dtype(weight.dtype, src):
                raise DTypeError(
                    f"weight has dtype {weight.dtype} but src has {term}; pass dtype=, or convert "
                    "one of them"
                )
            _check_converts("weight", weight.dtype, term)
        if self.dtype is None and filled and not any(same_dtype(fill.dtype, x) for x in filled):
            check_matching("fill", fill.dtype, "src", src)
        for dtype in filled:
            _check_converts("fill", fill.dtype, dtype)

    @cached_property
    def recorded(self) -> Self:
        if self.return_arg or self.reducer.slope not in (Slope.WINNER, Slope.END):
            return self
        return self.along(self.dim, return_arg=True)

    def needs(self, wanted: Names) -> Names:
        if is_by_term(self):
            return frozenset({"src", "groups", "take", "weight", "result"})
        return super().needs(wanted) | {"arg"}

    def gradients(
        self, xp: "Algebra", plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        return statistics_gradients(xp, plan, grad, saved, wanted)


def _check_converts(name: str, dtype: DType, target: DType) -> None:
    if not converts(dtype, target):
        raise DTypeError(
            f"{name} has dtype {dtype}, which does not convert to {target} within its kind or "
            "upwards; convert it first"
        )


def as_statistics(plan: Plan) -> Plan:
    """The same call, whether it is of a plain aggregate or not."""
    op = plan.primitive
    if isinstance(op, Statistics):
        return plan
    options = {field.name: getattr(op, field.name) for field in fields(op)}
    return replace(plan, primitive=GROUP_STATISTICS.along(**options))


GROUP_STATISTICS = Statistics("aggregate")

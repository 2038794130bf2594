"""`result[g] = reducer(weight[e] * src[take[e]] for each e with groups[e] == g)` along a dim.

A term is `weight[e] * src[take[e]]`. With `skipna`, one that is NaN, NaT or masked is left out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from .._errors import ArgumentError, DTypeError, ShapeError
from .._rules.alignment import ENTRY, Axes, columns_and
from .._rules.dtypes import (
    FLOAT64,
    INT32,
    INT64,
    Array,
    DType,
    check_matching,
    check_movable,
    converts,
    is_number,
    native_dtype,
    same_dtype,
    widened,
)
from .._rules.literals import fit
from .._rules.reducers import (
    ASSIGN,
    BY_NAME,
    COUNT,
    MEAN,
    MERGEABLE,
    MOST_IN_SINGLE_PRECISION,
    PROD,
    REDUCERS,
    SUM,
    TOTAL,
    Reducer,
    Vjp,
    refuse_reducer,
)
from .._rules.shapes import Shape, broadcast_shape, replaced
from .._rules.symbols import surely
from .aggregate_gradients import aggregate_gradients, is_by_term
from .algebra import Algebra, Value
from .entries import check_one_group_each, entry_count, entry_dim, lined_up
from .primitive import Bounds, Names, Plan, Primitive, Role, Spec, Values


@dataclass(frozen=True, eq=False)
class Aggregate(Primitive):
    """With no `fill`, an empty group gets the reducer's `empty_value`. There is a gradient only if
    `others` is empty. The public function's defaults are in `_api/passes.py`."""

    reducer: Reducer = SUM
    others: tuple[Reducer, ...] = ()  # further reducers, each of which adds a result
    size: int = 0  # the number of groups
    return_arg: bool = False  # also give each element's winning, first or last entry, or -1
    narrow_arg: bool = False  # give those entry numbers as int32 if they fit
    # An entry takes no part if its group, or its take, has this value.
    ignored_group: int | None = None
    ignored_take: int | None = None
    dtype: DType | None = None  # of the terms
    skipna: bool = False
    correction: float = 1.0
    default_float: DType = FLOAT64  # what integers give where floats are needed
    # Keep a float sum accurate at any length, and raise if an integer sum or product overflows.
    strict: bool = False

    roles: ClassVar = {
        "src": Role.TABLE,
        "groups": Role.INDEX,
        "take": Role.INDEX,
        "weight": Role.VALUES,
        "fill": Role.VALUES,
        "mask": Role.VALUES,
    }
    optional: ClassVar = frozenset({"take", "weight", "fill", "mask"})

    @cached_property
    def reducers(self) -> tuple[Reducer, ...]:
        return self.reducer, *self.others

    @property
    def is_like_scatter(self) -> bool:
        """Whether there is a single reducer, which a scatter also has, and no term is skipped."""
        return self.reducer in (*REDUCERS, TOTAL) and not self.others and not self.skipna

    def term_dtype(self, src: DType) -> DType:
        """What `src` and `weight` are converted to. One dtype serves all the reducers."""
        if self.dtype is not None:
            return self.dtype
        of_values = [reducer for reducer in self.reducers if reducer.dtype is None]
        if src.kind in "biu" and of_values and all(each.gives_floats for each in of_values):
            return self.default_float
        return native_dtype(src)

    def result_dtype(self, reducer: Reducer, src: DType) -> DType:
        if reducer.dtype is not None:
            return reducer.dtype
        if self.is_like_scatter and self.dtype is None and is_number(src):
            return src  # in its own byte order
        term = self.term_dtype(src)
        return self.default_float if reducer.gives_floats and term.kind in "biu" else term

    def _filled_dtypes(self, src: DType) -> list[DType]:
        return [self.result_dtype(each, src) for each in self.reducers if each is not COUNT]

    def fitted(self, operand: str, literal: Any, like: DType) -> Array:
        if operand != "fill":
            return fit(operand, literal, self.term_dtype(like))
        dtypes = self._filled_dtypes(like)
        if not dtypes:  # only a count was asked for, which takes no fill
            return np.zeros(np.shape(literal), INT64)
        lowest = next(x for x in dtypes if all(converts(x, other) for other in dtypes))
        if type(literal) is int and literal == 0:  # 0 is a valid fill for every dtype
            check_movable(lowest)
            return np.zeros((), native_dtype(lowest))
        return fit(operand, literal, lowest)

    def axes(self, ranks: dict[str, int]) -> dict[str, Axes]:
        rank = ranks["src"]
        src = columns_and(None if "take" in ranks else ENTRY, self.dim, rank)
        weight = columns_and(ENTRY, self.dim, rank)[self.dim % max(rank, 1) :]
        fill = columns_and(None, self.dim, rank)[max(0, rank - ranks.get("fill", 0)) :]
        return {"src": src, "groups": (ENTRY,), "take": (ENTRY,), "weight": weight, "fill": fill}

    def plan(
        self,
        src: Spec,
        groups: Spec,
        take: Spec | None,
        weight: Spec | None,
        fill: Spec | None,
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
            if self.reducer.vjp is not Vjp.END:
                check_has_winner(self.reducer)
            is_narrow = self.narrow_arg and surely(groups.shape[0] < 2**31)
            results.append(Spec(shape, INT32 if is_narrow else INT64))
        return self._planned(dim, (src, groups, take, weight, fill, mask), *results, bounds=bounds)

    def _check_reducers(self, src: DType) -> None:
        term = self.term_dtype(src)
        check_movable(src)
        _check_converts("src", src, term)
        for reducer in self.reducers:
            if reducer is ASSIGN or reducer.name not in BY_NAME:
                refuse_reducer(reducer, MERGEABLE)
            if term.kind not in reducer.on_times:
                reducer.check(term)
            if reducer.gives_floats and self.dtype is not None and term.kind in "biu":
                raise DTypeError(f"the {reducer.name} needs a float dtype, not dtype={term}")

    def _check_conversions(self, src: DType, weight: Spec | None, fill: Spec | None) -> None:
        term, filled = self.term_dtype(src), self._filled_dtypes(src)
        if weight is not None:
            if not is_number(term):
                raise DTypeError(f"src of dtype {src} cannot be multiplied by a weight")
            is_unconverted = self.dtype is None and same_dtype(term, src)
            if (is_unconverted and not same_dtype(weight.dtype, src)) or (
                self.strict and term.kind in "iu" and not converts(weight.dtype, term)
            ):
                raise DTypeError(
                    f"weight has dtype {weight.dtype} but src has {native_dtype(src)}; pass "
                    "dtype=, or convert one of them"
                )
            _check_converts("weight", weight.dtype, term)
        if fill is None:
            return
        if self.dtype is None and filled and not any(same_dtype(fill.dtype, x) for x in filled):
            check_matching("fill", fill.dtype, "src", src)
        for dtype in filled:
            _check_converts("fill", fill.dtype, dtype)

    def _laid_out(
        self,
        dim: int,
        src: Spec,
        groups: Spec,
        take: Spec | None,
        weight: Spec | None,
        fill: Spec | None,
    ) -> tuple[Shape, list[Bounds]]:
        """The result's shape and the indices' bounds, if the operands' shapes agree."""
        count = entry_count("groups", groups)
        bounds = [Bounds("groups", dim, self.size, ignored=self.ignored_group)]
        if take is None:
            check_one_group_each(count, src.shape, dim)
        elif entry_count("take", take) != count:
            raise ShapeError(f"groups has {count} entries but take has {take.shape[0]}")
        else:
            bounds.append(Bounds("take", dim, src.shape[dim], ignored=self.ignored_take))
        if weight is not None:
            lined_up(weight.shape, replaced(src.shape, dim, count), dim)
        shape = replaced(src.shape, dim, self.size)
        if fill is not None and broadcast_shape([fill.shape, shape]) != shape:
            raise ShapeError(f"fill has shape {fill.shape}, which does not broadcast to {shape}")
        return shape, bounds

    @property
    def has_scatters_gradient(self) -> bool:
        return self.is_like_scatter and self.dtype is None

    @cached_property
    def recorded(self) -> Self:
        if self.return_arg or self.reducer.vjp not in (Vjp.WINNER, Vjp.END):
            return self
        return self.along(self.dim, return_arg=True, narrow_arg=self.has_scatters_gradient)

    def needs(self, wanted: Names) -> Names:
        if is_by_term(self):
            return frozenset({"src", "groups", "take", "weight", "result"})
        needed = {"groups", "take", "arg"}
        if self.reducer.vjp is Vjp.PRODUCT:
            needed |= {"src", "weight", "result"}
        if "src" in wanted:
            needed.add("weight")
        if "weight" in wanted:
            needed.add("src")
        return frozenset(needed)

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        return aggregate_gradients(xp, plan, grad, saved, wanted)


AGGREGATE = Aggregate("aggregate")


def check_has_winner(reducer: Reducer) -> None:
    if reducer.vjp is not Vjp.WINNER:
        raise ArgumentError(f"return_arg needs reduce to be amax or amin, not {reducer.name}")


def _check_converts(name: str, dtype: DType, target: DType) -> None:
    if not converts(dtype, target):
        raise DTypeError(
            f"{name} has dtype {dtype}, which does not convert to {target} within its kind or "
            "upwards; convert it first"
        )


def is_scatter(plan: Plan) -> bool:
    """Whether a scatter's kernel could run the call, which then needs no conversion or mask."""
    dtype = plan.results[0].dtype
    values = (spec for name, spec in plan.operands.items() if name in ("src", "weight", "fill"))
    return (
        plan.primitive.is_like_scatter
        and is_number(dtype)
        and "mask" not in plan.operands
        and all(same_dtype(spec.dtype, dtype) for spec in values)
    )


def may_round_badly(plan: Plan, reducer: Reducer) -> bool:
    """Whether a group may be too large for its sum to be kept in single precision."""
    op, (count,) = plan.primitive, plan.shape("groups")
    is_single = widened(op.term_dtype(plan.operands["src"].dtype)) in (np.float32, np.complex64)
    is_accurate = reducer is MEAN or (reducer is SUM and op.strict)
    return is_single and is_accurate and not surely(count <= MOST_IN_SINGLE_PRECISION)


def may_overflow(plan: Plan, reducer: Reducer) -> bool:
    """Whether the call must check that this reducer's results fit their dtype."""
    op, src, (count,) = plan.primitive, plan.operands["src"].dtype, plan.shape("groups")
    if not op.strict or reducer not in (SUM, PROD) or op.term_dtype(src).kind not in "ium":
        return False
    is_short_sum = reducer is SUM and "weight" not in plan.operands and surely(count < 2**31)
    return not (is_short_sum and src.itemsize <= 4)

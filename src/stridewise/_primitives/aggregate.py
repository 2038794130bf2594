"""`result[g] = reducer(weight[e] * src[take[e]] for each e with groups[e] == g)` along a dim."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

from .._errors import ArgumentError, ShapeError
from .._rules.dtypes import INT32, INT64, DType, check_matching
from .._rules.reducers import ASSIGN, REDUCERS, SUM, TOTAL, Reducer, Slope, refuse_reducer
from .._rules.shapes import Shape, broadcast_shape, replaced
from .._rules.symbols import surely
from .aggregate_gradients import aggregate_gradients
from .entries import check_one_group_each, entry_count, entry_dim, lined_up
from .primitive import Bounds, Names, Plan, Primitive, Role, Spec, Value, Values

if TYPE_CHECKING:
    from .algebra import Algebra


@dataclass(frozen=True, eq=False)
class Aggregate(Primitive):
    reducer: Reducer = SUM
    size: int = 0  # the number of groups
    return_arg: bool = False  # also give each element's winning entry, or -1
    narrow_arg: bool = False  # as int32 if that can hold it
    # An entry takes no part if its group, or its take, has this value.
    ignored_group: int | None = None
    ignored_take: int | None = None
    warns: bool = False  # of an answer that the user is unlikely to want, for lack of `dtype=`

    roles: ClassVar = {
        "src": Role.TABLE,
        "groups": Role.INDEX,
        "take": Role.INDEX,
        "weight": Role.VALUES,
        "fill": Role.VALUES,
    }
    optional: ClassVar = frozenset({"take", "weight"})

    def plan(
        self, src: Spec, groups: Spec, take: Spec | None, weight: Spec | None, fill: Spec
    ) -> Plan:
        if self.reducer not in (*REDUCERS, TOTAL) or self.reducer is ASSIGN:
            refuse_reducer(self.reducer)
        dim = entry_dim(src.shape, self.dim)
        self.reducer.check(src.dtype)
        for name, spec in [("weight", weight), ("fill", fill)]:
            if spec is not None:
                check_matching(name, spec.dtype, "src", src.dtype)
        shape, bounds = self._laid_out(dim, src, groups, take, weight, fill)
        results = [Spec(shape, src.dtype)]
        if self.return_arg:
            results.append(Spec(shape, self._arg_dtype(groups.shape[0])))
        return self._planned(dim, (src, groups, take, weight, fill), *results, bounds=bounds)

    def _laid_out(
        self, dim: int, src: Spec, groups: Spec, take: Spec | None, weight: Spec | None, fill: Spec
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
        if broadcast_shape([fill.shape, shape]) != shape:
            raise ShapeError(f"fill has shape {fill.shape}, which does not broadcast to {shape}")
        return shape, bounds

    def _arg_dtype(self, count: int) -> DType:
        check_has_winner(self.reducer)
        return INT32 if self.narrow_arg and surely(count < 2**31) else INT64

    @cached_property
    def recorded(self) -> Self:
        if self.return_arg or self.reducer.slope is not Slope.WINNER:
            return self
        return self.along(self.dim, return_arg=True, narrow_arg=True)

    def needs(self, wanted: Names) -> Names:
        needed = {"groups", "take"}
        if self.reducer.slope is Slope.PRODUCT:
            needed |= {"src", "weight", "result"}
        if self.reducer.slope is Slope.WINNER:
            needed.add("arg")
        if "src" in wanted:
            needed.add("weight")
        if "weight" in wanted:
            needed.add("src")
        return frozenset(needed)

    def gradients(
        self, xp: "Algebra", plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        return aggregate_gradients(xp, plan, grad, saved, wanted)


def check_has_winner(reducer: Reducer) -> None:
    if reducer.slope is not Slope.WINNER:
        raise ArgumentError(f"return_arg needs reduce to be amax or amin, not {reducer.name}")


AGGREGATE = Aggregate("aggregate")

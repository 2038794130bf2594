"""`result[g] = reducer(weight[e] * src[take[e]] for each e with groups[e] == g)` along a dim."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

from .._errors import ArgumentError, ShapeError
from .._rules.dtypes import INT32, INT64, DType, check_matching
from .._rules.reducers import REDUCERS, SUM, Reducer, Slope, refuse_reducer
from .._rules.shapes import broadcast_shape, replaced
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
        if self.reducer not in REDUCERS or not self.reducer.spellings:
            refuse_reducer(self.reducer)
        dim = entry_dim(src.shape, self.dim)
        self.reducer.check(src.dtype)
        count = entry_count("groups", groups)
        bounds = [Bounds("groups", dim, self.size, ignored=self.ignored_group)]
        if take is None:
            check_one_group_each(count, src.shape, dim)
        elif entry_count("take", take) != count:
            raise ShapeError(f"groups has {count} entries but take has {take.shape[0]}")
        else:
            bounds.append(Bounds("take", dim, src.shape[dim], ignored=self.ignored_take))
        if weight is not None:
            check_matching("weight", weight.dtype, "src", src.dtype)
            lined_up(weight.shape, replaced(src.shape, dim, count), dim)
        shape = replaced(src.shape, dim, self.size)
        check_matching("fill", fill.dtype, "src", src.dtype)
        if broadcast_shape([fill.shape, shape]) != shape:
            raise ShapeError(f"fill has shape {fill.shape}, which does not broadcast to {shape}")
        results = [Spec(shape, src.dtype)]
        if self.return_arg:
            results.append(Spec(shape, self._arg_dtype(count)))
        return self._planned(dim, (src, groups, take, weight, fill), *results, bounds=bounds)

    def _arg_dtype(self, count: int) -> DType:
        if self.reducer.slope is not Slope.WINNER:
            raise ArgumentError(
                f"return_arg needs reduce to be amax or amin, not {self.reducer.name}"
            )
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


AGGREGATE = Aggregate("aggregate")

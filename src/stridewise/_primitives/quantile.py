"""Quantiles of each group along a dim, between the two nearest values as in `np.quantile`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from .._errors import ArgumentError, DTypeError
from .._rules.dtypes import FLOAT64, INT64, DType, is_float, widened
from .._rules.index_rule import BY_ROW, NOWHERE
from .._rules.reducers import SUM
from .._rules.shapes import Shape, replaced
from .algebra import Algebra, Value
from .grouped import OnGroups, ordered_dtype
from .primitive import Names, Plan, Spec, Values


@dataclass(frozen=True, eq=False)
class GroupQuantile(OnGroups):
    qs: tuple[float, ...] = (0.5,)
    stacked: bool = False  # the result has a leading dim for `qs`, which otherwise holds only one
    dtype: DType | None = None  # of the result, if not the values' own float or time
    # For the gradient, two more results with a leading dim for the lower and the upper value: their
    # flat positions in `src`, or -1, and their shares of the result.
    return_arg: bool = False

    def result_dtype(self, src: DType) -> DType:
        src = ordered_dtype(src, "quantile" if self.name == "group_quantile" else "median")
        if src.kind in "mM" and self.dtype is None:
            return src
        dtype = self.dtype or (src if is_float(src) else FLOAT64)
        if not is_float(dtype) or src.kind in "mM":
            raise DTypeError(f"the median of {src} cannot have dtype {dtype}")
        return dtype

    def results(self, src: Shape, dim: int, dtype: DType) -> list[Spec]:
        if wrong := [q for q in self.qs if not 0 <= q <= 1]:
            raise ArgumentError(f"q must lie between 0 and 1, but holds {wrong[0]}")
        if not self.stacked and len(self.qs) != 1:
            raise ArgumentError("several quantiles need a leading dim")
        shape = (len(self.qs),) * self.stacked + replaced(src, dim, self.size)
        pairs = [Spec((2, *shape), INT64), Spec((2, *shape), widened(dtype))]
        return [Spec(shape, dtype), *pairs * self.return_arg]

    def fill_shape(self, result: Shape) -> Shape:
        return result[self.stacked :]

    @cached_property
    def recorded(self) -> Self:
        return self.along(self.dim, return_arg=True)

    def needs(self, wanted: Names) -> Names:
        return frozenset({"arg", "shares"})

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        arg, found = saved["arg"], {}
        if "src" in wanted:
            terms = (xp.widen(grad) * saved["shares"]).reshape(-1)
            zeros = xp.full((math.prod(plan.shape("src")),), 0, terms.dtype)
            found["src"] = xp.scatter(
                zeros, 0, arg.reshape(-1), terms, BY_ROW.ignoring(NOWHERE), SUM
            )
        if "fill" in wanted:
            found["fill"] = xp.sum_to(xp.where(arg[0] < 0, grad, 0), plan.shape("fill"))
        return found


GROUP_QUANTILE = GroupQuantile("group_quantile")

"""The softmax, or its logarithm, of the entries of each group along a dim."""

from dataclasses import dataclass
from typing import ClassVar

from .._errors import DTypeError
from .._rules.alignment import ENTRY, Axes, columns_and
from .._rules.dtypes import is_float
from .._rules.index_rule import BY_ROW
from .._rules.reducers import TOTAL
from .._rules.shapes import lying_along
from .algebra import Algebra, Value
from .entries import check_one_group_each, entry_count, entry_dim
from .primitive import Bounds, Names, Plan, Primitive, Role, Spec, Values


@dataclass(frozen=True, eq=False)
class GroupSoftmax(Primitive):
    size: int = 0  # the number of groups
    log: bool = False
    ignored: int | None = None  # an entry of this group gets a probability of 0

    roles: ClassVar = {"src": Role.TABLE, "groups": Role.INDEX}

    def plan(self, src: Spec, groups: Spec) -> Plan:
        dim = entry_dim(src.shape, self.dim)
        if not is_float(src.dtype):
            raise DTypeError(f"src must hold floats, not {src.dtype}")
        check_one_group_each(entry_count("groups", groups), src.shape, dim)
        bounds = [Bounds("groups", dim, self.size, ignored=self.ignored)]
        return self._planned(dim, (src, groups), src, bounds=bounds)

    def axes(self, ranks: dict[str, int]) -> dict[str, Axes]:
        return {"src": columns_and(ENTRY, self.dim, ranks["src"]), "groups": (ENTRY,)}

    def needs(self, wanted: Names) -> Names:
        return frozenset({"groups", "result"})

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        groups, result, grad = saved["groups"], xp.widen(saved["result"]), xp.widen(grad)
        if self.ignored is not None:
            lying = lying_along(self.dim, grad.ndim, grad.shape[self.dim])
            grad = xp.where(xp.takes_part(groups, self.size, self.ignored).reshape(lying), grad, 0)

        def minus_group_total(values: Value) -> Value:
            totals = xp.aggregate(
                values, self.dim, self.size, groups, reducer=TOTAL, ignored_group=self.ignored
            )
            return xp.gather(-totals, self.dim, groups, BY_ROW.ignoring(self.ignored))

        if self.log:
            return {"src": grad + xp.exp(result) * minus_group_total(grad)}
        # Our own results lie in reused memory, so working on one in place spares fresh pages.
        weighted = xp.product(grad, result)
        gradient = minus_group_total(weighted)
        gradient *= result
        gradient += weighted
        return {"src": gradient}


GROUP_SOFTMAX = GroupSoftmax("group_softmax")

"""The k largest or smallest values of each group along a dim, best first, and their entries.

A NaN ranks first either way, as it wins both a max and a min. The earlier entry wins a tie.
"""

from dataclasses import dataclass

from .._errors import ArgumentError
from .._rules.dtypes import INT64, DType
from .._rules.index_rule import BY_ELEMENT, NOWHERE
from .._rules.reducers import SUM
from .._rules.shapes import Shape, replaced
from .algebra import Algebra, Value
from .grouped import OnGroups, ordered_dtype
from .primitive import Names, Plan, Spec, Values


@dataclass(frozen=True, eq=False)
class GroupTopk(OnGroups):
    k: int = 1
    largest: bool = True

    def result_dtype(self, src: DType) -> DType:
        return ordered_dtype(src, "top k")

    def results(self, src: Shape, dim: int, dtype: DType) -> list[Spec]:
        if self.k < 0:
            raise ArgumentError(f"k must not be negative, but is {self.k}")
        shape = (*src[:dim], self.size, self.k, *src[dim + 1 :])
        return [Spec(shape, dtype), Spec(shape, INT64)]

    def no_fill(self, dtype: DType) -> ArgumentError:
        return ArgumentError(
            f"a group has fewer than {self.k} values, and {dtype} has no NaN for the places left "
            "empty. Pass fill= with the value that they should get"
        )

    def needs(self, wanted: Names) -> Names:
        return frozenset({"arg"})

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        places = replaced(plan.shape("src"), self.dim, self.size * self.k)
        zeros, rule = xp.full(plan.shape("src"), 0, grad.dtype), BY_ELEMENT.ignoring(NOWHERE)
        entries, terms = saved["arg"].reshape(places), grad.reshape(places)
        found = {"src": xp.scatter(zeros, self.dim, entries, terms, rule, SUM)}
        if "fill" in wanted:
            found["fill"] = xp.sum_to(xp.where(saved["arg"] < 0, grad, 0), plan.shape("fill"))
        return found


GROUP_TOPK = GroupTopk("group_topk")

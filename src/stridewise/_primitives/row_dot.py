"""`left[left_index] * right[right_index]` along a dim, summed to the shape of a weight.

It is the gradient of an aggregate's weight, and its own gradients are aggregates.
"""

from dataclasses import dataclass
from typing import ClassVar

from .._errors import ShapeError
from .._rules.dtypes import check_matching
from .._rules.shapes import Shape, replaced
from .algebra import Algebra, Value
from .entries import entry_count, lined_up
from .primitive import Bounds, Names, Plan, Primitive, Role, Spec, Values


@dataclass(frozen=True, eq=False)
class RowDot(Primitive):
    shape: Shape = ()
    # An entry gets 0 if either index has its ignored value.
    ignored_left: int | None = None
    ignored_right: int | None = None

    roles: ClassVar = {
        "left": Role.TABLE,
        "left_index": Role.INDEX,
        "right": Role.VALUES,
        "right_index": Role.INDEX,
    }

    def plan(self, left: Spec, left_index: Spec, right: Spec, right_index: Spec) -> Plan:
        check_matching("right", right.dtype, "left", left.dtype)
        if replaced(left.shape, self.dim, 1) != replaced(right.shape, self.dim, 1):
            raise ShapeError(f"rows of shapes {left.shape} and {right.shape} do not match")
        bounds = []
        for name, index, table, ignored in [
            ("left_index", left_index, left, self.ignored_left),
            ("right_index", right_index, right, self.ignored_right),
        ]:
            lined_up(
                self.shape, replaced(table.shape, self.dim, entry_count(name, index)), self.dim
            )
            bounds.append(Bounds(name, self.dim, table.shape[self.dim], ignored=ignored))
        operands = (left, left_index, right, right_index)
        return self._planned(self.dim, operands, Spec(self.shape, left.dtype), bounds=bounds)

    def padded_shape(self, ndim: int) -> Shape:
        """The result's shape, lined up with operands of this rank."""
        return (1,) * self.dim + self.shape + (1,) * (ndim - self.dim - len(self.shape))

    def needs(self, wanted: Names) -> Names:
        return frozenset(self.roles)

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        ignored = {"left": self.ignored_left, "right": self.ignored_right}

        def towards(own: str, other: str) -> Value:
            groups, take = saved[f"{own}_index"], saved[f"{other}_index"]
            size = plan.shape(own)[self.dim]
            return xp.aggregate(
                saved[other].conj(),
                self.dim,
                size,
                groups,
                take,
                grad,
                ignored_group=ignored[own],
                ignored_take=ignored[other],
            )

        pairs = [("left", "right"), ("right", "left")]
        return {own: towards(own, other) for own, other in pairs if own in wanted}


ROW_DOT = RowDot("row_dot")

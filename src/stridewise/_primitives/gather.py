"""`result[e] = input[index[e]]` along a dim. Its gradient is a scatter."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from .._errors import ShapeError
from .._rules.dtypes import check_integers, check_movable
from .._rules.index_rule import BY_ELEMENT, IndexRule
from .._rules.reducers import SUM
from .._rules.shapes import wrap_dim
from .primitive import Bounds, Names, Plan, Primitive, Role, Spec, Value, Values

if TYPE_CHECKING:
    from .algebra import Algebra


@dataclass(frozen=True, eq=False)
class Gather(Primitive):
    rule: IndexRule = BY_ELEMENT

    roles: ClassVar = {"input": Role.TABLE, "index": Role.INDEX}

    def plan(self, input: Spec, index: Spec) -> Plan:
        dim = wrap_dim(self.dim, len(input.shape))
        check_integers("index", index.dtype)
        shape = self.rule.entries_shape(input.shape, dim, index.shape)
        if not (input if self.rule.by_row else index).shape:
            if shape != (1,):
                raise ShapeError(f"a 0-D input takes exactly one index, not {shape[0]}")
            shape = ()
        check_movable(input.dtype)
        bounds = [Bounds("index", dim, (input.shape or (1,))[dim])]
        return self._planned(dim, (input, index), Spec(shape, input.dtype), bounds=bounds)

    def needs(self, wanted: Names) -> Names:
        return frozenset({"index"})

    def gradients(
        self, xp: "Algebra", plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        zeros = xp.full(plan.shape("input"), 0, grad.dtype)
        return {"input": xp.scatter(zeros, self.dim, saved["index"], grad, self.rule, SUM)}


GATHER = Gather("gather")

"""`result[e] = input[index[e]]` along a dim. Its gradient is a scatter."""

from dataclasses import dataclass
from functools import cached_property

from .._errors import ShapeError
from .._rules.alignment import Axes, columns_and
from .._rules.dtypes import check_integers, check_matching, check_movable
from .._rules.index_rule import BY_ELEMENT, IndexRule
from .._rules.reducers import SUM
from .._rules.shapes import wrap_dim
from .algebra import Algebra, Value
from .primitive import Bounds, Names, Plan, Primitive, Role, Spec, Values


@dataclass(frozen=True, eq=False)
class Gather(Primitive):
    rule: IndexRule = BY_ELEMENT
    chunks: tuple[int, ...] = ()  # on Dask, the lengths that the result is cut into along `dim`

    @cached_property
    def roles(self) -> dict[str, Role]:  # type: ignore[override]
        return {"input": Role.TABLE, "index": Role.INDEX} | fill_role(self.rule.ignored)

    def plan(self, input: Spec, index: Spec, *fill: Spec) -> Plan:
        dim = wrap_dim(self.dim, len(input.shape))
        check_integers("index", index.dtype)
        shape = self.rule.entries_shape(input.shape, dim, index.shape)
        if not (input if self.rule.by_row else index).shape:
            if shape != (1,):
                raise ShapeError(f"a 0-D input takes exactly one index, not {shape[0]}")
            shape = ()
        check_movable(input.dtype)
        check_fill(input, *fill)
        bounds = [Bounds("index", dim, (input.shape or (1,))[dim], ignored=self.rule.ignored)]
        return self._planned(dim, (input, index, *fill), Spec(shape, input.dtype), bounds=bounds)

    def axes(self, ranks: dict[str, int]) -> dict[str, Axes]:
        if self.rule.by_row:
            return {}
        return {name: columns_and(None, self.dim, ranks[name]) for name in ("input", "index")}

    def needs(self, wanted: Names) -> Names:
        return frozenset({"index"})

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        zeros = xp.full(plan.shape("input"), 0, grad.dtype)
        return {"input": xp.scatter(zeros, self.dim, saved["index"], grad, self.rule, SUM)}


GATHER = Gather("gather")


def fill_role(ignored: int | None) -> dict[str, Role]:
    """A gather that ignores some entries has one more operand, last: the number that they get."""
    return {} if ignored is None else {"fill": Role.VALUES}


def check_fill(input: Spec, fill: Spec | None = None) -> None:
    if fill is None:
        return
    check_matching("fill", fill.dtype, "input", input.dtype)
    if fill.shape:
        raise ShapeError(f"fill must be a scalar, but has shape {fill.shape}")

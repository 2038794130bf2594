"""The gradient of a grouped max or min, which passes through each element's winning entry.

With `e = arg[g, f]`, and leaving out the elements that no entry won, take the sum over g and f of

    table[g, f] * src[take[e], f] * weight[e, f]

This primitive is the derivative of that sum `towards` one of the three factors, given the others.
The sum is linear in each, so the primitive's own gradients are the same primitive again.
"""

from dataclasses import dataclass
from typing import ClassVar

from .._rules.dtypes import widened
from .._rules.shapes import Shape
from .algebra import Algebra, Value
from .primitive import Names, Plan, Primitive, Role, Spec, Values

_FACTORS = ("table", "src", "weight")


@dataclass(frozen=True, eq=False)
class Winners(Primitive):
    towards: str = "src"  # the factor that is left out of the operands
    src_shape: Shape = ()
    weight_shape: Shape | None = None  # lined up with the entries; a weight may have fewer dims

    roles: ClassVar = {"arg": Role.INDEX, "take": Role.INDEX} | dict.fromkeys(_FACTORS, Role.VALUES)
    optional: ClassVar = frozenset({"take", *_FACTORS})

    def plan(
        self,
        arg: Spec,
        take: Spec | None,
        table: Spec | None,
        src: Spec | None,
        weight: Spec | None,
    ) -> Plan:
        """Its operands are those of an aggregate that has run, so they need no checks."""
        shape = {"table": arg.shape, "src": self.src_shape, "weight": self.weight_shape}
        given = table or src
        assert given is not None
        result = Spec(shape[self.towards] or (), widened(given.dtype))
        return self._planned(self.dim, (arg, take, table, src, weight), result)

    def needs(self, wanted: Names) -> Names:
        return frozenset(self.roles)

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        def towards(name: str) -> Value:
            operands = {**saved, self.towards: grad, name: None}
            primitive = self.along(self.dim, towards=name)
            return xp.run(primitive, tuple(map(operands.get, self.roles)))

        return {name: towards(name) for name in sorted(wanted)}


WINNERS = Winners("winners")

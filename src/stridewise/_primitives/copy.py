"""A copy in C order."""

from dataclasses import dataclass
from typing import ClassVar

from .._rules.dtypes import check_movable
from .algebra import Algebra, Value
from .primitive import Names, Plan, Primitive, Role, Spec, Values


@dataclass(frozen=True, eq=False)
class Copy(Primitive):
    out_name: str = "out"  # what its messages call the array that it writes to

    roles: ClassVar = {"input": Role.TABLE}

    def name_of(self, operand: str) -> str:
        return self.out_name if operand == "out" else operand

    def plan(self, input: Spec) -> Plan:
        check_movable(input.dtype)
        return self._planned(0, (input,), input)

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        return {"input": grad}


COPY = Copy("contiguous")

"""A plan's backward pass, as a framework's autograd sees it."""

from collections.abc import Callable, Sequence

from .algebra import Algebra, Run
from .primitive import Plan, Primitive, Role, Value, Values


class Derivative:
    """The same for every call with this plan and these operands tracked. It holds no data."""

    def __init__(self, plan: Plan, tracked: tuple[bool, ...], run: Run) -> None:
        self.plan, self.tracked, self._run = plan, tracked, run
        self.primitive: Primitive = plan.primitive
        roles = self.primitive.roles
        self._wanted = frozenset(name for name, on in zip(roles, tracked, strict=True) if on)
        outputs = ["result", "arg"][: len(plan.results)]
        needs = self.primitive.needs(self._wanted) & {*plan.operands, *outputs}
        # Each is a name, and its place among the operands followed by the results.
        places = [(name, k) for k, name in enumerate([*roles, *outputs]) if name in needs]
        # The framework saves the arrays, and watches them for changes. The others cannot change.
        self.constants = [(name, k) for name, k in places if self._is_constant(name)]
        self.saved = [(name, k) for name, k in places if not self._is_constant(name)]

    def _is_constant(self, name: str) -> bool:
        spec = self.plan.operands.get(name)
        return spec is not None and (spec.presorted or self.primitive.roles[name] is Role.FACTOR)

    def gradients(
        self,
        algebra: Callable[[Run], Algebra],
        grad: Value,
        saved: Sequence[Value],
        constants: Values,
    ) -> list[Value]:
        """One for each operand, in its shape, or None if it is not tracked."""
        values = {name: value for (name, _), value in zip(self.saved, saved, strict=True)}
        found = self.primitive.gradients(
            algebra(self._run), self.plan, grad, {**values, **constants}, self._wanted
        )
        return [
            found[name].reshape(self.plan.shape(name)) if name in self._wanted else None
            for name in self.primitive.roles
        ]

"""A plan's backward pass, as a framework's autograd sees it."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from .._rules.shapes import Shape
from .aggregate import AGGREGATE
from .algebra import Algebra, Primitives, Value
from .gather import GATHER
from .primitive import Plan, Primitive, Role
from .scatter import SCATTER

Getter: TypeAlias = Callable[[tuple[Value, ...]], tuple[Value, ...]]
# What gradients call a primitive's results. Only the first has a gradient itself.
_OUTPUTS = ["result", "arg", "shares"]


class Derivative:
    """The backward pass shared by all calls with one plan and the same operands needing gradients.

    It holds no data. `inputs`, `saved` and `constants` name some of a call's values, and each
    `*_among` function selects those values from the operands followed by the results.
    """

    def __init__(self, plan: Plan, tracked: tuple[bool, ...], run: Callable[..., Any]) -> None:
        self.plan, self._primitives = plan, Primitives(run, GATHER, SCATTER, AGGREGATE)
        self.primitive: Primitive = plan.primitive
        operands, outputs = list(self.primitive.roles), _OUTPUTS[: len(plan.results)]
        self._wanted = frozenset(name for name, on in zip(operands, tracked, strict=True) if on)
        needs = self.primitive.needs(self._wanted) & {*plan.operands, *outputs}
        names = operands + outputs

        # The autograd node's inputs: the operands that need gradients, and any in-place target.
        written = operands[:1] if self.primitive.in_place else []
        self.inputs = [name for name in operands if name in self._wanted or name in written]
        # What the gradients read. The framework saves the arrays, and watches them for changes.
        self.constants = [name for name in names if name in needs and self._is_constant(name)]
        self.saved = [name for name in names if name in needs and name not in self.constants]

        self.inputs_among = _getter(names, self.inputs)
        self.constants_among = _getter(names, self.constants)
        self.saved_among = _getter(names, self.saved)

    def _is_constant(self, name: str) -> bool:
        spec = self.plan.operands.get(name)
        return spec is not None and (spec.presorted or self.primitive.roles[name] is Role.FACTOR)

    def gradients(
        self, algebra: Callable[[Primitives], Algebra], grad: Value, kept: Sequence[Value]
    ) -> list[Value]:
        """A gradient for each of `inputs`, or None where none is needed. `kept` holds the values of
        `saved`, and then of `constants`."""
        saved = dict(zip(self.saved + self.constants, kept, strict=True))
        found = self.primitive.gradients(
            algebra(self._primitives), self.plan, grad, saved, self._wanted
        )
        return [
            _shaped(found[name], self.plan.shape(name)) if name in self._wanted else None
            for name in self.inputs
        ]


def _shaped(gradient: Value, shape: Shape) -> Value:
    """Reshape only if needed: torch would treat a new view of the incoming gradient as its own
    memory, and later add to it in place."""
    return gradient if tuple(gradient.shape) == shape else gradient.reshape(shape)


def _getter(names: list[str], wanted: list[str]) -> Getter:
    places = [names.index(name) for name in wanted]
    if len(places) > 1:
        return itemgetter(*places)
    # Given one place, `itemgetter` would not return a tuple.
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))

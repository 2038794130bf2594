"""What stands in a rewritten node's place, and decides on each call whether torch should run it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch.fx import Node

from .._errors import StridewiseError
from .declining import REFUSED, Declined
from .deferred import Messages, outline
from .nodes import asks_only_outline

FUSED, REPLACED = "fused", "replaced"


class Step:
    """`fast` either gives the result or changes nothing, so torch can always take over. That is
    how negative indices, and the class and words of each error, stay torch's own."""

    def __init__(self, name: str, fast: Callable[..., Any], original: Callable[..., Any]) -> None:
        self.__name__ = f"stridewise_{name}"
        self._fast, self._original = fast, original
        self.declined: Declined | None = None  # on the latest call
        self.fused = False

    def __call__(self, operands: tuple[Any, ...], args: Any, kwargs: Any) -> Any:
        try:
            result = self._fast(*operands)
        except StridewiseError:
            result = REFUSED
        if type(result) is Declined:
            self.declined = result
            return self._by_torch(args, kwargs)
        self.declined = None
        if type(result) is Messages:
            result.compute = partial(self._by_torch_after_all, args, kwargs)
            self.fused = True
        else:
            self.fused = any(type(x) is Messages and not x.is_written_out for x in operands)
        return result

    def _by_torch(self, args: Any, kwargs: Any) -> Any:
        args = [x.values if type(x) is Messages else x for x in args]
        if kwargs:
            kwargs = {key: x.values if type(x) is Messages else x for key, x in kwargs.items()}
        return self._original(*args, **kwargs)

    def _by_torch_after_all(self, args: Any, kwargs: Any) -> Any:
        self.declined = Declined("what follows it could not be fused")
        return self._by_torch(args, kwargs)


def _as_function(node: Node) -> Callable[..., Any]:
    target = node.target
    if node.op == "call_function":
        return target  # type: ignore[no-any-return]
    return lambda tensor, *args, **kwargs: getattr(tensor, target)(*args, **kwargs)


@dataclass
class Rewrite:
    """Has `node` become `fast(*operands)`."""

    node: Node
    fast: Callable[..., Any]
    operands: tuple[Any, ...]
    defers: bool = False  # the result may be `Messages`
    remark: str = ""  # for the report
    step: Step = field(init=False)

    def __post_init__(self) -> None:
        self.step = Step(self.node.name, self.fast, _as_function(self.node))

    @property
    def covers(self) -> list[Node]:
        return [self.node]

    def outcome(self) -> str:
        """Of the latest call."""
        if self.step.declined:
            return f"left to torch: {self.step.declined}"
        return FUSED if self.step.fused else REPLACED + self.remark

    def apply(self) -> None:
        node = self.node
        if askers := [user for user in node.users if self.defers and asks_only_outline(user, node)]:
            with node.graph.inserting_after(node):
                stand_in = node.graph.call_function(outline, (node,))
            for user in askers:
                user.replace_input_with(node, stand_in)
        self._call_step(node.args, dict(node.kwargs))

    def _call_step(self, args: Any, kwargs: Any) -> None:
        self.node.op, self.node.target = "call_function", self.step
        self.node.args, self.node.kwargs = (self.operands, args, kwargs), {}

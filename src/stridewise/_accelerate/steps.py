"""What stands in a rewritten node's place, and decides on each call whether torch should run it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from .._errors import StridewiseError
from .._hosts.torch import private
from .._hosts.torch.tensors import wraps_an_index
from .deferred import Messages, outline
from .nodes import asks_only_outline

# With fewer elements than these, our cost a call is more than we save. That cost is highest in a
# model, where each batch has new sizes and our code has left the caches since its last call.
LEAST_FUSED = 400_000
LEAST_REPLACED = 500_000

FUSED, REPLACED = "fused", "replaced"


class Declined(str):
    """Returned in place of a result: why torch must run this call."""


SMALL = Declined("it is small")
NOT_PLAIN = Declined("it is on a tensor subclass, or under a torch.func transform or a mode")
LAYOUT = Declined("torch would not lay its result out in C order")
REFUSED = Declined("an index is negative or out of range, or the operands do not fit")


_noted: ContextVar[list[int] | None] = ContextVar("noted", default=None)


@contextmanager
def noting_sizes() -> Iterator[list[int]]:
    """Lists the number of elements of each call that a step meets."""
    outer = _noted.get()
    counts: list[int] = []
    token = _noted.set(counts)
    try:
        yield counts
    finally:
        _noted.reset(token)
        if outer is not None:
            outer += counts


def is_small(count: int, fused: bool = False) -> bool:
    if (counts := _noted.get()) is not None:
        counts.append(count)
    return not count or count < (LEAST_FUSED if fused else LEAST_REPLACED)


def are_plain(*operands: Any) -> bool:
    """Whether the tensors among these mean no more than their values, here and now."""
    if private.in_dispatch_mode() or private.is_transforming() or private.in_forward_mode():
        return False
    return all(
        type(x) in (Tensor, torch.nn.Parameter) or not isinstance(x, Tensor) for x in operands
    )


def plain_index(index: Any) -> Any:
    """PyG's `Index` as an ordinary tensor."""
    if type(index) is not Tensor and isinstance(index, Tensor) and wraps_an_index(index):
        return torch.empty(index.shape, dtype=index.dtype, device="cpu").copy_(index)
    return index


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

"""Which nodes may share memory, and which may write to it. Every doubt counts as a yes."""

import inspect
import re
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.multiprocessing.reductions import StorageWeakRef

from .._hosts.torch import private
from .nodes import example, is_in_place, is_tensor, name_of

# The memory of all inputs. Any two may overlap on a later call, even if they do not on this one.
_OUTSIDE = "outside"

_ABOUT_SIZES = (torch.ops.aten.sym_size.int, torch.ops.aten._assert_scalar.default)
# These write to an argument, such as running statistics, and their names do not say so.
_QUIET_WRITERS = ("batch_norm", "instance_norm", "embedding", "rrelu", "fake_quant")
# These may return their input even though their fakes do not: a real tensor's strides can differ
# from its fake's, and dropout does so whenever it is off.
_MAY_NOT_COPY = re.compile(r"contiguous|reshape|flatten|ravel|to$|einsum|.*dropout")


def follow_writes(graph: Graph) -> None:
    """After `x.mul_(w)`, have the users of `x` name that call's result: the same tensor."""
    for node in graph.nodes:
        if is_in_place(node) and _is_plain(node) and _is_plain(node.args[0]):
            for user in [user for user in node.args[0].users if user > node]:
                user.replace_input_with(node.args[0], node)


def _is_plain(node: Any) -> bool:
    return isinstance(node, Node) and private.is_fake(example(node))


def _holds_floats(node: Node) -> bool:
    return is_tensor(node) and example(node).is_floating_point()


class Effects:
    def __init__(self, graph: Graph) -> None:
        self._memory: dict[Node, set[Hashable]] = {}
        for node in graph.nodes:
            self._memory[node] = set(self._memory_of(node))
        self._integer_memory = self._all_memory(x for x in graph.nodes if not _holds_floats(x))

    def _memory_of(self, node: Node) -> Iterator[Hashable]:
        value = example(node)
        values = value if isinstance(value, list | tuple) else [value]
        tensors = [x for x in values if isinstance(x, Tensor)]
        if not tensors and value is not None:
            return
        plain = [x for x in tensors if private.is_fake(x) and x.layout == torch.strided]
        own = {StorageWeakRef(x.untyped_storage()) for x in plain}
        unknown = not name_of(node) or len(plain) < len(values)
        yield from own | ({_OUTSIDE} if unknown else set())
        for source in node.all_input_nodes:
            if unknown or _MAY_NOT_COPY.match(name_of(node)) or own & self._memory[source]:
                yield from self._memory[source]

    def writer(
        self, operands: Iterable[Any], first: Node, last: Node, ignoring: Collection[Node] = ()
    ) -> Node | None:
        """A node between these two that may change an operand, or how ops are run."""
        memory = self._all_memory(operands)
        node = first.next
        while node is not last:
            targets = [] if node in ignoring else _targets(node)
            if targets is None or memory & self._all_memory(targets):
                return node
            node = node.next
        return None

    def may_change(self, node: Node) -> bool:
        """Whether anything may write to it later, in the graph or once that has returned."""
        output = node.graph.output_node()
        returned = self._memory[node] & self._all_memory(output.all_input_nodes)
        return bool(returned) or self.writer([node], node, output) is not None

    def may_change_an_index(self, node: Node) -> bool:
        targets = _targets(node)
        if targets is None:
            return True
        written: list[Node] = []
        map_arg(targets, written.append)
        # Float inputs are not taken to overlap integer ones, unless their fakes do.
        shared = self._all_memory(written) & self._integer_memory
        return bool(shared - {_OUTSIDE}) or not all(map(_holds_floats, written))

    def _all_memory(self, operands: Iterable[Any]) -> set[Hashable]:
        memory: set[Hashable] = set()
        map_arg(list(operands), lambda node: memory.update(self._memory[node]))
        return memory


def _targets(node: Node) -> list[Any] | None:
    """What a node may write to, or None if it may do anything, such as turn gradients off."""
    name = name_of(node)
    if node.op in ("placeholder", "get_attr") or node.target in _ABOUT_SIZES:
        return []
    if not name or name.startswith("set_") or name == "backward":
        return None
    if any(word in name for word in _QUIET_WRITERS):
        return list(node.all_input_nodes)
    if name.endswith("_") or name == "setitem" or is_in_place(node) or _is_told_in_place(node):
        return list(node.args[:1] or node.all_input_nodes)
    return [node.kwargs.get("out")]


def _is_told_in_place(node: Node) -> bool:
    """As by `relu(x, True)`."""
    if not inspect.isfunction(node.target):
        return False
    call = inspect.signature(node.target).bind(*node.args, **node.kwargs)
    return bool(call.arguments.get("inplace"))

"""Reading one node of a captured graph: which op it is, and what it is known to give."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx import Node

T = TypeVar("T")

# Where the functions live whose names can be trusted to say what they do.
_KNOWN_MODULES = {
    "torch",
    "torch.functional",
    "torch.nn.functional",
    "torch._C._nn",
    "torch._C._linalg",
    "torch._C._special",
    "_operator",
    "builtins",
    "math",
}

# Torch's names, and those of Python's operators such as `+=`. (`and_` and `or_` are `&` and `|`.)
_IN_PLACE = re.compile(
    r"(?!(and|or|not|is)_$).*_|i(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor|[lr]shift)"
)

# These read only the shape, dtype and device of their first argument, or of their second.
_ASK_FIRST = {
    "size",
    "dim",
    "numel",
    "new_empty",
    "new_zeros",
    "new_ones",
    "new_full",
    "new_tensor",
}
_ASK_SECOND = {"expand_as", "view_as", "reshape_as", "type_as", "to"}

# For each way to make a tensor of one number: the number, or which argument it is.
_NUMBERS = {"zeros": 0, "ones": 1}
_FILL_PLACES = {"full": 1, "full_like": 1, "new_full": 2}


def name_of(node: Any) -> str:
    """Of a tensor's method, an operator or a public function of torch's. Otherwise empty."""
    if not isinstance(node, Node) or node.op not in ("call_method", "call_function"):
        return ""
    if node.op == "call_method":
        name = node.target
    else:
        name = getattr(node.target, "__name__", "")
        known = getattr(node.target, "__module__", None) in _KNOWN_MODULES
        name = name if known or getattr(Tensor, name, None) is node.target else ""
    return "" if name.startswith("_") else str(name)


def is_in_place(node: Node) -> bool:
    """Whether it writes to its first argument, and returns that."""
    return bool(node.args and _IN_PLACE.fullmatch(name_of(node)))


def example(node: Any) -> Any:
    """The fake value that the compiler found for a node. A literal is its own."""
    return node.meta.get("example_value") if isinstance(node, Node) else node


def is_tensor(node: Any) -> bool:
    return isinstance(example(node), Tensor)


def is_on_cpu(node: Any) -> bool:
    value = example(node)
    return isinstance(value, Tensor) and value.is_cpu and value.layout == torch.strided


def same_shape(a: Node, b: Node) -> bool:
    """By their text, since comparing symbolic sizes would tie the graph to today's numbers."""
    return is_tensor(a) and is_tensor(b) and str(example(a).shape) == str(example(b).shape)


def read(node: Any, spellings: Mapping[str, Callable[..., T | None]]) -> T | None:
    """The node's arguments, as read by the function that has its op's name and signature."""
    spelling = spellings.get(name_of(node))
    try:
        return spelling(*node.args, **node.kwargs) if spelling else None
    except TypeError:  # another overload, or one with `out=`
        return None


def asks_only_outline(user: Node, node: Node) -> bool:
    """Whether `user` would do the same with any tensor of `node`'s shape, dtype and device."""
    name = name_of(user)
    place = 0 if name in _ASK_FIRST else 1 if name in _ASK_SECOND else None
    uses = [at for at, value in enumerate([*user.args, *user.kwargs.values()]) if value is node]
    return place is not None and uses == [place] and place < len(user.args)


def readers(node: Node) -> list[Node]:
    """The users that need its values."""
    return [user for user in node.users if not asks_only_outline(user, node)]


def fresh_number(node: Any, user: Node) -> float | None:
    """The number that fills `node`, if it is new, and `user` is the first to read or write it."""
    name = name_of(node)
    number: Any = _NUMBERS.get(name.removeprefix("new_").removesuffix("_like"))
    if name in _FILL_PLACES:
        number = node.kwargs.get("fill_value", next(iter(node.args[_FILL_PLACES[name] :]), None))
    if (
        not isinstance(number, int | float)
        or node.kwargs.get("requires_grad")
        or "out" in node.kwargs
    ):
        return None
    return None if any(reader < user for reader in readers(node)) else number

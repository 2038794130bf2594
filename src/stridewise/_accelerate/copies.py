"""The pattern of a permuted copy: `contiguous`, or a `reshape` that cannot be a view."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor
from torch.fx import Graph

from .. import _api as ops
from .._hosts.torch import private
from . import declining
from .declining import NOT_PLAIN, SMALL, Declined, are_plain
from .nodes import example, is_on_cpu, name_of
from .steps import Rewrite


def rewrites(graph: Graph) -> Iterator[Rewrite]:
    for node in graph.nodes:
        name = name_of(node)
        if name not in ("contiguous", "reshape", "flatten") or node.kwargs:
            continue
        input, *options = node.args
        values = example(input), example(node)
        if not is_on_cpu(input) or not all(map(private.is_fake, values)):
            continue
        if values[0].untyped_storage() is not values[1].untyped_storage():
            yield Rewrite(node, partial(_copied, name), (input, *options))


def _copied(name: str, input: Tensor, *options: Any) -> Tensor | Declined:
    if declining.is_small(input.numel()):
        return SMALL
    if not are_plain(input):
        return NOT_PLAIN
    if name == "contiguous":
        return ops.contiguous(input)
    # A real tensor's strides can differ from its fake's, so ask again whether this is a view.
    outline = input.new_empty_strided(input.shape, input.stride(), device="meta")
    reshaped = getattr(outline, name)(*options)
    if reshaped.untyped_storage() is outline.untyped_storage():
        return Declined("it copies nothing")
    return private.reshaped_copy(ops.contiguous(input), reshaped.shape)

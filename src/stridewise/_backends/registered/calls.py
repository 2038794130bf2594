"""A call spelled as a registered op, which every tracer, transform and dispatch mode can see."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._frameworks import Framework
from ..._frameworks.framework import Operands
from ..._frameworks.torch.tensors import FRAMEWORK
from ..._primitives.keyed import Keyed
from ..._primitives.primitive import Primitive
from ..._rules.keys import Key, length_of
from ..._rules.symbols import surely
from ..cpu import CPU
from ..decomposed import DecomposedBackend
from ..decomposed.by_key import keyed_view
from ..sorted_index import SortedIndex
from .schemas import schema_of


class RegisteredBackend(DecomposedBackend):
    def adopt(self, name: str, array: Any, first: Tensor) -> Tensor:
        if isinstance(array, Tensor) and first.is_cpu:
            FRAMEWORK.check_on_cpu(array)
        return super().adopt(name, array, first)

    def check_updatable(self, primitive: Primitive, first: Tensor) -> None:
        if not FRAMEWORK.is_opaque(first):
            CPU.check_updatable(primitive, first)

    def uses_frameworks_ops(self, framework: Framework) -> bool:
        return True

    def as_frameworks_ops(
        self, primitive: Primitive, framework: Framework, arrays: Sequence[Any], target: Any
    ) -> Any:
        """No op writes to an operand, so a target is written to by torch's own `copy_`."""
        operands = tuple(_as_tensor(x, arrays[0].device) for x in arrays)
        self.plan(primitive, operands, target)
        if primitive.in_place:
            target, primitive = operands[0], primitive.along(primitive.dim, in_place=False)
            if FRAMEWORK.tracked(operands):
                FRAMEWORK.check_recordable(target)
            if torch.is_grad_enabled() and "input" in primitive.needs(frozenset(primitive.roles)):
                # The gradient reads the old values, and any operand may be a view of them.
                operands = tuple(x.clone() if isinstance(x, Tensor) else x for x in operands)
        if target is None:
            return _through_op(primitive, operands)
        FRAMEWORK.check_writable(target)
        results = _through_op(primitive, operands)
        if isinstance(results, tuple):
            return target.copy_(results[0]), results[1]
        return target.copy_(results)


REGISTERED = RegisteredBackend()


def _as_tensor(operand: Any, device: torch.device) -> Any:
    if isinstance(operand, SortedIndex):
        return torch.from_numpy(operand.writable_index).to(device)
    return operand


def run(primitive: Primitive, operands: Operands) -> Any:
    """Run a primitive without checks, for the gradients and the batching rules."""
    return _through_op(primitive, tuple(REGISTERED.read(primitive, operands)))


def call_op(primitive: Primitive, operands: Operands) -> Any:
    schema = schema_of(primitive)
    op = getattr(torch.ops.stridewise, schema.name).default
    return op(*schema.arguments(primitive, operands))


def _through_op(primitive: Primitive, operands: Operands) -> Any:
    """A key's slices become a view of torch's, so that the op need only know its index arrays."""
    input, *others = operands
    if not isinstance(primitive, Keyed) or _is_whole(primitive.key, input):
        return call_op(primitive, operands)
    view, backwards = keyed_view(primitive.key, input)
    named = call_op(primitive, (view.flip(backwards) if backwards else view, *others))
    if not primitive.updates:
        return named
    result = named.new_empty(input.shape).copy_(input)  # batched, if any operand is
    keyed_view(primitive.key, result)[0].copy_(named.flip(backwards) if backwards else named)
    return result


def _is_whole(key: Key, input: Tensor) -> bool:
    """Whether the key's view is the input itself."""
    if len(key.view) != len(key.kept) or key.order != tuple(range(input.ndim)):
        return False
    return all(
        kept is not None
        and kept.step == 1
        and (length_of(kept) is size or surely(length_of(kept) == size))
        for kept, size in zip(key.kept, input.shape, strict=True)
    )

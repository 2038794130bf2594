"""Our ops as nodes of torch's autograd graph. Gradients are made of ops that torch can
differentiate again, our own among them."""

from collections.abc import Sequence
from typing import Any

import torch

from .._errors import StorageError
from .untraced import untraced


class TorchAlgebra:
    int64 = torch.int64

    def full(self, shape: Sequence[int], value: float, dtype: Any) -> Any:
        return torch.full((), value, dtype=dtype, device="cpu").expand(shape)

    def zeros(self, shape: Sequence[int], dtype: Any) -> Any:
        return torch.zeros(shape, dtype=dtype, device="cpu")

    def arange(self, length: int) -> Any:
        return torch.arange(length, device="cpu")

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return torch.where(condition, a, b)

    def exp(self, array: Any) -> Any:
        return array.exp()

    def broadcast(self, array: Any, shape: Sequence[int]) -> Any:
        return array.expand(shape)

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.to(dtype)

    def sum_to(self, array: Any, shape: Sequence[int]) -> Any:
        return array.sum_to_size(shape)

    def widen(self, array: Any) -> Any:
        return array.float() if array.dtype in (torch.float16, torch.bfloat16) else array


def check_in_place(op: str, target: Any) -> None:
    """Torch makes these checks only after the write, when it is too late to change nothing."""
    base = target._base if target._is_view() else target
    if base.is_leaf and target.requires_grad:
        raise StorageError(
            f"{op}: a leaf tensor that requires grad, or a view of one, cannot be changed in "
            "place; use torch.no_grad() or the out-of-place form"
        )
    autograd = torch._C._autograd
    if target._is_view() and autograd._get_creation_meta(target) != autograd.CreationMeta.DEFAULT:
        raise StorageError(
            f"{op}: torch cannot differentiate an in-place change to this view, which came from "
            "an op with several outputs, a custom Function, or a block without grad; clone it first"
        )


def _backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    if grad is None:
        return (None,) * len(ctx.needs_input_grad)
    wanted = ctx.needs_input_grad[:-1]
    kept = (
        other if tensor is None else tensor
        for tensor, other in zip(ctx.saved_tensors, ctx.others, strict=True)
    )
    gradients = ctx.op.gradients(TorchAlgebra(), grad, wanted, *kept)
    shaped = (
        gradient.reshape(shape) if needed else None
        for gradient, shape, needed in zip(gradients, ctx.op.shapes, wanted, strict=True)
    )
    return (*shaped, None)


class Node(torch.autograd.Function):  # type: ignore[misc]
    """Takes the operands first, since torch expects an in-place target to be input 0."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        *operands, (op, in_place) = arguments
        ctx.op = op
        wanted = ctx.needs_input_grad[:-1]
        results = op.forward(operands, operands[0] if in_place else None)
        if in_place:
            ctx.mark_dirty(results)
        if isinstance(results, tuple):
            ctx.mark_non_differentiable(results[1])
            ctx.set_materialize_grads(False)  # or backward is handed a whole array of zeros for it
        kept = op.keep(operands, results, wanted)
        tensors = [item if isinstance(item, torch.Tensor) else None for item in kept]
        ctx.save_for_backward(*tensors)
        ctx.others = [None if isinstance(item, torch.Tensor) else item for item in kept]
        return results

    @staticmethod
    def backward(ctx: Any, grad: Any, *_: Any) -> Any:
        return untraced(_backward, (ctx, grad), {})

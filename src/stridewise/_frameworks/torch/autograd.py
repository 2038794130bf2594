"""Our ops as nodes of torch's autograd graph. Gradients are made of ops that torch can
differentiate again, our own among them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._native.reuse import SMALLEST_KEPT
from ..._primitives.algebra import Algebra, Primitives
from ..._primitives.copy import COPY
from ..._rules.shapes import Shape
from . import private
from .untraced import untraced


class TorchAlgebra(Algebra):
    int64 = torch.int64

    def __init__(self, device: torch.device, primitives: Primitives) -> None:
        super().__init__(primitives)
        self._device = device

    def product(self, x1: Tensor, x2: Tensor) -> Tensor:
        """Multiply in our reused memory: torch's fresh pages would cost more than the copy does."""
        if not x1.is_cpu or private.hides_values(x1) or x1.nbytes < SMALLEST_KEPT:
            return x1 * x2
        return self.run(COPY, (x1,)).mul_(x2)

    def full(self, shape: Shape, fill_value: float, dtype: torch.dtype) -> Tensor:
        return torch.full((), fill_value, dtype=dtype, device=self._device).expand(shape)

    def zeros(self, shape: Shape, dtype: torch.dtype) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self._device)

    def arange(self, stop: int) -> Tensor:
        return torch.arange(stop, device=self._device)

    def where(self, condition: Tensor, x1: Tensor | float, x2: Tensor | float) -> Tensor:
        return torch.where(condition, x1, x2)

    def exp(self, x: Tensor) -> Tensor:
        return x.exp()

    def broadcast_to(self, x: Tensor, shape: Shape) -> Tensor:
        return x.expand(shape)

    def astype(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return x.to(dtype)

    def sum_to(self, x: Tensor, shape: Shape) -> Tensor:
        return x.sum_to_size(shape)

    def pad_to(self, x: Tensor, shape: Shape) -> Tensor:
        # Torch lists the dims from the last, each with its padding before and after.
        margins = [(0, full - size) for size, full in zip(x.shape, shape, strict=True)]
        return torch.nn.functional.pad(x, [side for pair in margins[::-1] for side in pair])

    def widen(self, x: Tensor) -> Tensor:
        return widen(x)

    def may_hold_zero(self, x: Tensor) -> bool:
        return not x.is_cpu or private.hides_values(x) or not x.all()


def widen(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def _backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * len(ctx.needs_input_grad)
    kept = [*ctx.saved_tensors, *getattr(ctx, "constants", ())]
    return (*ctx.derivative.gradients(partial(TorchAlgebra, grad.device), grad, kept), None)


def _savable(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """A tensor that was made in inference mode cannot be saved, but a copy of it can."""
    return tuple(tensor.clone() if tensor.is_inference() else tensor for tensor in tensors)


class Node(private.SingleLevelFunction):  # type: ignore[misc]
    """Takes its inputs first, since torch expects an in-place target to be input 0."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        derivative, values, results = arguments[-1]
        saved = derivative.saved_among(values)
        for tensor in saved:  # a plain loop, since `any` would cost more than the test does
            if tensor.is_inference():
                saved = _savable(saved)
                break
        ctx.to_save = saved  # all that `save_for_backward` does
        ctx.derivative = derivative
        if derivative.constants:
            ctx.constants = derivative.constants_among(values)
        if results[0] is arguments[0]:
            ctx.mark_dirty(results[0])
        if len(results) == 1:
            return results[0]
        ctx.mark_non_differentiable(*results[1:])
        ctx.set_materialize_grads(False)  # else backward gets whole arrays of zeros for those
        return results

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *_: Any) -> Any:
        return untraced(_backward, ctx, grad)


class _ByName(dict[str, Callable[..., Any]]):
    """Torch shows a node by its class's name, in `grad_fn` and in the profiler."""

    def __missing__(self, op: str) -> Callable[..., Any]:
        name = "Stridewise" + op.title().replace("_", "")
        self[op] = private.bare_apply(type(name, (Node,), {}))
        return self[op]


ADD_NODE = _ByName()

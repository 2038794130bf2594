"""Paddle tensors. This is imported only once one has been seen.

Memory is borrowed through DLPack, because `np.asarray` copies and reads bfloat16 as uint16.
"""

import weakref
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .. import _native as native
from .._errors import StorageError, UnsupportedError
from .._native.dlpack import from_capsule
from .._primitives.derivative import Derivative
from .._primitives.primitive import Spec
from .._rules.dtypes import Array, DType, dtype_named, widened
from .._rules.shapes import Shape
from .framework import Allocator, Framework, Operands
from .numpy_algebra import NumpyAlgebra


class PaddleFramework(Framework):
    name = "Paddle"
    has_autograd = True

    def borrow(self, array: Tensor) -> Array:
        if array.is_sparse() or array.is_selected_rows() or array.is_dist():
            raise UnsupportedError("a sparse or distributed Paddle tensor is not supported")
        if not array._is_dense_tensor_hold_allocation() and 0 not in array.shape:
            raise UnsupportedError("this Paddle tensor has no memory")
        if not array.place.is_cpu_place():
            raise UnsupportedError(f"a Paddle tensor on {array.place} is not supported; use .cpu()")
        return from_capsule(paddle.utils.dlpack.to_dlpack(array))

    def allocator(self, spec: Spec) -> Allocator:
        dtype = paddle.framework.convert_np_dtype_to_dtype_(spec.dtype.name)

        def allocate() -> tuple[Tensor, Array]:
            # `paddle.empty` calls this, but takes a device only from Paddle 3.2 on.
            tensor = paddle._C_ops.empty(spec.shape, dtype, paddle.CPUPlace())
            borrowed = self.borrow(tensor)
            native.module.advise_huge_pages(borrowed)
            return tensor, borrowed

        return allocate

    def wrote(self, array: Tensor, borrowed: Array) -> None:
        # Without this, a backward pass that saved this tensor would be silently wrong.
        array._bump_inplace_version()

    def tracked(self, operands: Operands) -> tuple[bool, ...]:
        flags = tuple(
            isinstance(x, Tensor)
            and not x.stop_gradient
            and bool(x.is_floating_point() or x.is_complex())
            for x in operands
        )
        return flags if any(flags) and paddle.is_grad_enabled() else ()

    def record(self, derivative: Derivative, operands: Operands, results: Operands) -> Any:
        inputs, call = derivative.inputs_among(operands), _Call(derivative, operands, results)
        if len(inputs) == 1:
            source = inputs[0]
        else:
            named = zip(derivative.inputs, inputs, strict=True)
            source = reduce(paddle.add, (_Branch.apply(call.pending, *each) for each in named))
        # An integer result stays out of the graph: before 3.3, it crashes `paddle.grad`.
        result = _Node.apply(call, source)
        result.register_hook(partial(_refuse_if_freed, weakref.ref(call.presence)))
        return result if len(results) == 1 else (result, *results[1:])

    def check_recordable(self, target: Tensor) -> None:
        if target.is_leaf and not target.stop_gradient:
            raise StorageError(
                "a leaf tensor that needs a gradient cannot be changed in place; use "
                "paddle.no_grad() or the out-of-place form"
            )
        # Paddle's graph does not link a view to its base, whose gradient would miss the change.
        borrowed = self.borrow(target)
        if not borrowed.flags.c_contiguous or target._holder_size() > borrowed.nbytes > 0:
            raise UnsupportedError(
                "Paddle cannot differentiate an in-place change to a view; use the out-of-place "
                "form"
            )

    def dtype_of(self, array: Tensor) -> DType:
        return dtype_named(array.dtype)

    def adopt(self, array: Any, like: Tensor) -> Tensor:
        if isinstance(array, Tensor):
            return array
        return paddle.to_tensor(array.astype(np.float64), place=paddle.CPUPlace())

    def astype(self, array: Tensor, dtype: DType) -> Tensor:
        return array.astype(dtype.name)

    def where(self, condition: Tensor, x1: Any, x2: Any) -> Tensor:
        like = x1 if isinstance(x1, Tensor) else x2
        x1, x2 = (x if isinstance(x, Tensor) else paddle.full_like(like, x) for x in (x1, x2))
        return paddle.where(condition, x1, x2)

    def ones(self, shape: Shape, like: Tensor) -> Tensor:
        return paddle.ones(shape).cpu()

    def assign(self, target: Tensor, result: Tensor) -> None:
        paddle.assign(result, target)


FRAMEWORK = PaddleFramework()


class _Presence:
    """Only a layer's context holds this object, so it dies when Paddle frees the context."""


def _refuse_if_freed(context: weakref.ref[_Presence], grad: Tensor) -> None:
    """`backward` frees a layer's context whatever `retain_graph` says, and then crashes on it."""
    if context() is None:
        raise UnsupportedError(
            "Paddle cannot run backward() through one call of stridewise twice; add the losses up "
            "first, or make the call again"
        )


@dataclass
class _Call:
    """One recorded call. Paddle would take a plain list of tensors for more inputs."""

    derivative: Derivative
    operands: Operands
    results: Operands
    # By input, the gradients on their way from the `_Node` to its `_Branch`es.
    pending: dict[str, Tensor] = field(default_factory=dict)
    presence: _Presence = field(default_factory=_Presence)


def _token() -> Tensor:
    """What an edge of the graph carries where only the order of the nodes matters."""
    return paddle.to_tensor(0.0, "float32", place=paddle.CPUPlace())


class _Branch(paddle.autograd.PyLayer):  # type: ignore[misc]
    """Stands between one of several inputs and the `_Node`.

    A layer must return None for each input that `paddle.grad` does not ask about, but is not told
    which those are. So each of ours has one input, and Paddle's own `add` joins them.
    """

    @staticmethod
    def forward(ctx: Any, pending: dict[str, Tensor], input_name: str, tracked: Tensor) -> Tensor:
        ctx.pending, ctx.input_name = pending, input_name
        return _token()

    @staticmethod
    def backward(ctx: Any, token: Tensor) -> Tensor:
        return ctx.pending.pop(ctx.input_name)


def _wide(tensor: Tensor) -> Array:
    borrowed = FRAMEWORK.borrow(tensor)
    return borrowed.astype(widened(borrowed.dtype), copy=False)


class _Node(paddle.autograd.PyLayer):  # type: ignore[misc]
    """First order only, so gradients are computed on NumPy views, where every dtype works."""

    @staticmethod
    def forward(ctx: Any, call: _Call, source: Tensor) -> Tensor:
        ctx.pending, ctx.presence = call.pending, call.presence
        values = call.operands + call.results
        ctx.derivative, ctx.constants = call.derivative, call.derivative.constants_among(values)
        saved = call.derivative.saved_among(values)
        # A detached tensor shares the memory and the version, and makes no cycle with this node.
        ctx.kept = [(tensor.detach(), tensor.inplace_version) for tensor in saved]
        return call.results[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        derivative: Derivative = ctx.derivative
        op = derivative.primitive.name
        if paddle.is_grad_enabled():
            raise UnsupportedError("create_graph=True is not supported under Paddle", op=op)
        if any(tensor.inplace_version != version for tensor, version in ctx.kept):
            raise StorageError("a tensor that its gradient needs was changed in place", op=op)
        saved = [_wide(tensor) for tensor, _ in ctx.kept]
        with np.errstate(all="ignore"):
            gradients = derivative.gradients(NumpyAlgebra, _wide(grad), [*saved, *ctx.constants])
        for name, gradient in zip(derivative.inputs, gradients, strict=True):
            tensor, borrowed = FRAMEWORK.allocator(derivative.plan.operands[name])()
            borrowed[...] = gradient
            ctx.pending[name] = tensor
        return ctx.pending.pop(derivative.inputs[0]) if len(gradients) == 1 else _token()

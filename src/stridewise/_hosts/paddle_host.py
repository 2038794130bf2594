"""Paddle tensors. This is imported only once one has been seen.

Memory is borrowed through DLPack, because `np.asarray` copies and reads bfloat16 as uint16.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from .._errors import StorageError, UnsupportedError
from .._kernels import Array, advise_huge_pages, from_capsule
from .host import Differentiable, Host
from .numpy_host import NumpyAlgebra


class PaddleHost(Host):
    name = "Paddle"
    framework = True

    def borrow(self, array: Any) -> Array:
        if array.is_sparse() or array.is_selected_rows() or array.is_dist():
            raise UnsupportedError("a sparse or distributed Paddle tensor is not supported")
        if not array._is_dense_tensor_hold_allocation() and 0 not in array.shape:
            raise UnsupportedError("this Paddle tensor has no memory")
        if not array.place.is_cpu_place():
            raise UnsupportedError(f"a Paddle tensor on {array.place} is not supported; use .cpu()")
        return from_capsule(paddle.utils.dlpack.to_dlpack(array))

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, Array]:
        tensor = paddle.empty(shape, dtype.name, device=paddle.CPUPlace())
        borrowed = self.borrow(tensor)
        advise_huge_pages(borrowed)
        return tensor, borrowed

    def wrote(self, array: Any, borrowed: Array) -> None:
        # Or a backward pass that saved this tensor would be silently wrong.
        array._bump_inplace_version()

    def tracks(self, array: Any) -> bool:
        differentiable = not array.stop_gradient and paddle.is_grad_enabled()
        return bool(differentiable and (array.is_floating_point() or array.is_complex()))

    def record(self, op: Differentiable, operands: Sequence[Any], in_place: bool) -> Any:
        wanted = [isinstance(x, paddle.Tensor) and self.tracks(x) for x in operands]
        tracked = [x for x, needed in zip(operands, wanted, strict=True) if needed]
        result = _Node.apply(_Call(op, operands, wanted), *tracked)
        if not in_place:
            return result
        self.assign(op.name, operands[0], result)
        return operands[0]

    def assign(self, op: str, target: Any, result: Any) -> None:
        if target.is_leaf and not target.stop_gradient:
            raise StorageError(
                f"{op}: a leaf tensor that needs a gradient cannot be changed in place; use "
                "paddle.no_grad() or the out-of-place form"
            )
        # Paddle's graph does not link a view to its base, whose gradient would miss the change.
        borrowed = self.borrow(target)
        if not borrowed.flags.c_contiguous or target._holder_size() > borrowed.nbytes > 0:
            raise UnsupportedError(
                f"{op}: Paddle cannot differentiate an in-place change to a view; use the "
                "out-of-place form"
            )
        paddle.assign(result, target)

    def clone(self, array: Any) -> Any:
        return array.clone()


HOST = PaddleHost()


class _Call:
    """One recorded call. Paddle would take a plain list of tensors for more inputs."""

    def __init__(self, op: Differentiable, operands: Sequence[Any], wanted: list[bool]) -> None:
        self.op, self.operands, self.wanted = op, operands, wanted


class _Node(paddle.autograd.PyLayer):  # type: ignore[misc]
    """First order only, so gradients are computed on NumPy views, where every dtype works."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tracked: Any) -> Any:
        results = call.op.forward(call.operands, None)
        if isinstance(results, tuple):
            ctx.mark_non_differentiable(results[1])
        ctx.op, ctx.wanted = call.op, call.wanted
        ctx.layouts = [(tuple(x.shape), HOST.borrow(x).dtype) for x in tracked]
        # A detached tensor shares the memory and the version, and makes no cycle with this node.
        ctx.kept = [
            (item.detach(), item.inplace_version)
            if isinstance(item, paddle.Tensor)
            else (item, None)
            for item in call.op.keep(call.operands, results, call.wanted)
        ]
        return results

    @staticmethod
    def backward(ctx: Any, grad: Any, *_: Any) -> Any:
        name, xp = ctx.op.name, NumpyAlgebra()
        if paddle.is_grad_enabled():
            raise UnsupportedError(f"{name}: create_graph=True is not supported under Paddle")
        if any(version is not None and x.inplace_version != version for x, version in ctx.kept):
            raise StorageError(f"{name}: a tensor that its gradient needs was changed in place")
        kept = [x if version is None else xp.widen(HOST.borrow(x)) for x, version in ctx.kept]
        with np.errstate(all="ignore"):
            gradients = ctx.op.gradients(xp, xp.widen(HOST.borrow(grad)), ctx.wanted, *kept)
        needed = (g for g, wanted in zip(gradients, ctx.wanted, strict=True) if wanted)
        tensors = []
        for gradient, (shape, dtype) in zip(needed, ctx.layouts, strict=True):
            tensor, borrowed = HOST.allocate(shape, dtype)
            borrowed[...] = gradient.reshape(shape)
            tensors.append(tensor)
        return tuple(tensors)

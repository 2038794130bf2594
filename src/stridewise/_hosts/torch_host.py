"""PyTorch tensors. This is imported only once one has been seen.

Memory is borrowed through DLPack, because `tensor.numpy()` leaves a tensor unable to grow for ever
after, and refuses bfloat16.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from .._errors import StorageError, UnsupportedError
from .._kernels import Array, advise_huge_pages, check_target, from_capsule, to_capsule
from . import torch_autograd
from .host import Differentiable, Host

_CPU = torch.device("cpu")
_TRACERS = [getattr(torch._C._TorchDispatchModeKey, key) for key in ("PROXY", "FAKE", "FUNCTIONAL")]
_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


@cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(torch, dtype.name)


def _obstacle(tensor: Any) -> str | None:
    """What keeps a tensor from being plain strided memory."""
    if tensor.is_nested:
        return "a nested tensor is not supported; pad it or unbind it first"
    if tensor.layout != torch.strided:
        return f"a sparse or opaque tensor ({tensor.layout}) is not supported; use to_dense() first"
    if tensor.is_quantized:
        return "a quantised tensor is not supported; use dequantize() first"
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "a tensor under vmap or another torch.func transform is not supported"
    if type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH:
        return f"a {type(tensor).__name__} is not supported: it has no plain memory of its own"
    if not tensor.is_cpu:
        return f"a tensor on {tensor.device} cannot be used with arrays on the CPU"
    return None


def _refuse_tracing() -> None:
    """A tracer sees none of our writes, so its graph would return uninitialised memory."""
    if torch._C._is_tracing() or (
        torch._C._len_torch_dispatch_stack() and any(map(torch._C._get_dispatch_mode, _TRACERS))
    ):
        raise UnsupportedError("stridewise ops cannot be traced or exported; use torch.compile")
    if torch._C._are_functorch_transforms_active():
        raise UnsupportedError("vmap and the other torch.func transforms are not supported")


class TorchHost(Host):
    name = "torch"
    framework = True

    def borrow(self, array: Any) -> Array:
        try:
            if array.is_cpu and (type(array) is torch.Tensor or not _obstacle(array)):
                # DLPack knows nothing of torch's lazy conjugation and negation.
                if array.is_conj() or array.is_neg():
                    array = array.resolve_conj().resolve_neg()
                # A storage can be shrunk from under its tensors.
                storage = array.untyped_storage()
                return from_capsule(to_dlpack(array), storage.data_ptr() + storage.nbytes())
        except (RuntimeError, BufferError) as error:
            if array._is_zerotensor():  # how autograd passes zeros: with no memory at all
                return self.borrow(
                    torch.zeros((), dtype=array.dtype, device=_CPU).expand(array.shape)
                )
            if not _obstacle(array):
                raise UnsupportedError(
                    f"cannot borrow this {array.dtype} tensor: {error}"
                ) from None
        raise UnsupportedError(_obstacle(array))

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, Array]:
        _refuse_tracing()
        try:
            # Torch parses separate sizes faster than a tuple of them.
            tensor = torch.empty(*shape or [()], dtype=_torch_dtype(dtype), device=_CPU)
        except RuntimeError as error:
            raise MemoryError(f"cannot allocate a {dtype} tensor of shape {shape}") from error
        borrowed = from_capsule(to_dlpack(tensor))
        advise_huge_pages(borrowed)
        return tensor, borrowed

    def borrow_to_write(self, op: str, array: Any) -> Array:
        _refuse_tracing()
        if array.is_inference() and not torch.is_inference_mode_enabled():
            raise StorageError(f"{op}: an inference tensor is read-only outside inference mode")
        if array.is_conj() or array.is_neg():
            check_target(op, "the target", self.footprint(array))
        return self.borrow(array)

    def wrote(self, array: Any, borrowed: Array) -> None:
        if array.is_conj() or array.is_neg():  # what was borrowed is a resolved copy
            array.detach().copy_(torch.from_dlpack(to_capsule(borrowed)))
        else:  # or a backward pass that saved this tensor would be silently wrong
            torch.autograd.graph.increment_version(array)

    def footprint(self, array: Any) -> Array:
        if array.is_conj():
            array = array.conj()
        return self.borrow(torch._neg_view(array) if array.is_neg() else array)

    def off_cpu(self, array: Any) -> bool:
        return not array.is_cpu

    def tracks(self, array: Any) -> bool:
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(array).tangent is not None:
            raise UnsupportedError("forward-mode gradients are not supported")
        return bool(array.requires_grad and torch.is_grad_enabled())

    def record(self, op: Differentiable, operands: Sequence[Any], in_place: bool) -> Any:
        _refuse_tracing()
        # An inference tensor cannot be saved, and torch would say so only after the write.
        operands = [
            x.clone() if isinstance(x, torch.Tensor) and x.is_inference() else x for x in operands
        ]
        if in_place:
            torch_autograd.check_in_place(op.name, operands[0])
        return torch_autograd.Node.apply(*operands, (op, in_place))

    def assign(self, op: str, target: Any, result: Any) -> None:
        torch_autograd.check_in_place(op, target)
        target.copy_(result)

    def clone(self, array: Any) -> Any:
        return array.clone()


HOST = TorchHost()

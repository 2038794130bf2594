"""PyTorch's tensors as a host.

Memory is borrowed through DLPack, because `tensor.numpy()` leaves a tensor unable to grow for ever
after, and refuses bfloat16.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from ... import _native as native
from ..._errors import DTypeError, StorageError, UnsupportedError
from ..._native import reuse
from ..._native.dlpack import DTYPES, from_capsule, to_capsule
from ..._primitives.derivative import Derivative
from ..._primitives.primitive import Spec
from ..._rules.dtypes import Array, DType, extended_float
from ..._rules.layout import row_major
from ..host import Allocator, Host, Operands
from . import private
from .autograd import add_node
from .openmp import PARALLEL_FOR
from .storages import take_part_in_reuse

_CPU = torch.device("cpu")
# The build of the native module that is told of torch. An older torch has no table of DLPack
# functions, and its tensors are then borrowed one by one, through capsules.
_connected = native.module
_HAS_EXCHANGE: bool = _connected.connect_torch(
    (Tensor, torch.nn.Parameter),
    torch.UntypedStorage,
    private.INTERCEPTORS,
    torch.is_grad_enabled,
    private.empty_on_cpu,
    DTYPES,
)


@cache
def torch_dtype(dtype: DType) -> torch.dtype:
    found = getattr(torch, dtype.name, None)
    if not isinstance(found, torch.dtype):
        raise DTypeError(f"torch has no dtype {dtype}")
    return found


@cache
def numpy_dtype(dtype: torch.dtype) -> DType:
    """One that NumPy has no name for is a record, which can be moved but not computed with."""
    name = str(dtype).removeprefix("torch.")
    if name in np.sctypeDict:
        return np.dtype(name)
    if name == "bfloat16" or name.startswith("float8_"):
        return extended_float(name)
    return np.dtype([(name, f"V{dtype.itemsize}")])


def _obstacle(tensor: Tensor) -> str | None:
    """What keeps a tensor from being plain strided memory."""
    if tensor.is_nested:
        return "a nested tensor is not supported; pad it or unbind it first"
    if tensor.layout != torch.strided:
        return f"a sparse or opaque tensor ({tensor.layout}) is not supported; use to_dense() first"
    if tensor.is_quantized:
        return "a quantised tensor is not supported; use dequantize() first"
    if private.is_transformed(tensor):
        return "a tensor under vmap or another torch.func transform is not supported"
    if private.has_own_dispatch(tensor):
        return f"a {type(tensor).__name__} is not supported: it has no plain memory of its own"
    if not tensor.is_cpu:
        return f"a tensor on {tensor.device} cannot be used with arrays on the CPU"
    return None


class TorchHost(Host):
    name = "torch"
    framework = True
    records_in_place = True
    borrow_own = staticmethod(_connected.borrow_tensors)
    tracked = staticmethod(_connected.tracked_tensors)

    def borrow(self, array: Tensor) -> Array:
        try:
            if array.is_cpu and (type(array) is Tensor or not _obstacle(array)):
                # DLPack knows nothing of torch's lazy conjugation and negation.
                if array.is_conj() or array.is_neg():
                    array = array.resolve_conj().resolve_neg()
                # A storage can be shrunk from under its tensors.
                storage = array.untyped_storage()
                return from_capsule(to_dlpack(array), storage.data_ptr() + storage.nbytes())
        except (RuntimeError, BufferError) as error:
            if private.is_known_zero(array):
                zero = torch.zeros((), dtype=array.dtype, device=_CPU)
                return self.borrow(zero.expand(array.shape))
            if not _obstacle(array):
                raise UnsupportedError(
                    f"cannot borrow this {array.dtype} tensor: {error}"
                ) from None
        raise UnsupportedError(_obstacle(array))

    def allocator(self, spec: Spec) -> Allocator:
        arguments = spec.shape, row_major(spec.shape), torch_dtype(spec.dtype)
        if _HAS_EXCHANGE and spec.nbytes < reuse.SMALLEST_KEPT:
            return partial(_connected.allocate_tensor, *arguments)

        def empty() -> Tensor:
            try:
                return private.empty_on_cpu(*arguments)
            except RuntimeError as error:
                what = f"a {spec.dtype} tensor of shape {spec.shape}"
                raise MemoryError(f"cannot allocate {what}") from error

        def allocate() -> tuple[Tensor, Array]:
            tensor = reuse.retrying(empty)
            if private.CAN_SWAP_MEMORY and reuse.keeps(spec.nbytes):
                take_part_in_reuse(tensor)
            borrowed = self.borrow(tensor)
            native.module.advise_huge_pages(borrowed)
            return tensor, borrowed

        return allocate

    @contextmanager
    def threads(self) -> Iterator[None]:
        before = native.module.borrow_threads(PARALLEL_FOR, torch.get_num_threads())
        try:
            yield
        finally:
            native.module.borrow_threads(*before)

    def check_operand(self, array: Tensor) -> None:
        if private.in_forward_mode() and forward_ad.unpack_dual(array).tangent is not None:
            raise UnsupportedError("forward-mode gradients are not supported")

    def is_rewriting(self) -> bool:
        return (
            private.is_recording_graph() or private.is_transforming() or private.in_forward_mode()
        )

    def check_result(self) -> None:
        # A tracer sees none of our writes, so its graph would return uninitialised memory.
        if private.is_recording_graph() or private.is_faking():
            raise UnsupportedError("stridewise ops cannot be traced or exported; use torch.compile")
        if private.is_transforming():
            raise UnsupportedError("vmap and the other torch.func transforms are not supported")

    def check_writable(self, array: Tensor) -> None:
        if array.is_inference() and not torch.is_inference_mode_enabled():
            raise StorageError("an inference tensor is read-only outside inference mode")

    def wrote(self, array: Tensor, borrowed: Array) -> None:
        if array.is_conj() or array.is_neg():  # what was borrowed is a resolved copy
            array.detach().copy_(torch.from_dlpack(to_capsule(borrowed)))
        else:  # or a backward pass that saved this tensor would be silently wrong
            torch.autograd.graph.increment_version(array)

    def footprint(self, array: Tensor) -> Array:
        if array.is_conj():
            array = array.conj()
        return self.borrow(private.negated_view(array) if array.is_neg() else array)

    def off_cpu(self, array: Tensor) -> bool:
        """A fake tensor has no memory either. A graph of torch's ops would not keep our rules."""
        return not array.is_cpu or (private.is_fake(array) and not private.is_recording_graph())

    def record(self, derivative: Derivative, operands: Operands, results: Operands) -> Any:
        return add_node(
            *derivative.inputs_among(operands), (derivative, operands + results, results)
        )

    def check_recordable(self, target: Tensor) -> None:
        """Torch makes these checks only after the write, when it is too late to change nothing."""
        if private.base_of(target).is_leaf and target.requires_grad:
            raise StorageError(
                "a leaf tensor that requires grad, or a view of one, cannot be changed in place; "
                "use torch.no_grad() or the out-of-place form"
            )
        if private.is_unwritable_view(target):
            raise StorageError(
                "torch cannot differentiate an in-place change to this view, which came from an "
                "op with several outputs, a custom Function, or a block without grad; clone it "
                "first"
            )

    def assign(self, target: Tensor, result: Tensor) -> None:
        target.copy_(result)


HOST = TorchHost()

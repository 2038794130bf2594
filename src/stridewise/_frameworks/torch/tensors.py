"""PyTorch's tensors as a framework.

Memory is borrowed through DLPack, because `tensor.numpy()` leaves a tensor unable to grow for ever
after, and refuses bfloat16.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial, reduce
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
from ..._rules.dtypes import FLOAT32, FLOAT64, Array, DType, extended_float
from ..._rules.layout import row_major
from ..._rules.shapes import Shape
from ..framework import Allocator, Framework, Operands, R
from . import private
from .autograd import ADD_NODE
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
    """A dtype that NumPy lacks may become a record, which can be moved but not computed with."""
    name = str(dtype).removeprefix("torch.")
    if name in np.sctypeDict:
        return np.dtype(name)
    if name == "bfloat16" or name.startswith("float8_"):
        return extended_float(name)
    return np.dtype([(name, f"V{dtype.itemsize}")])


class PlainMemory(Tensor):
    """A subclass of ours with its own dispatch, whose storage holds its values when asked for."""


def _lacks_memory(tensor: Tensor) -> bool:
    return private.has_own_dispatch(tensor) and not isinstance(tensor, PlainMemory)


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
    if _lacks_memory(tensor):
        return f"a {type(tensor).__name__} is not supported: it has no plain memory of its own"
    if not tensor.is_cpu:
        return f"a tensor on {tensor.device} cannot be used with arrays on the CPU"
    return None


def _autocasts(device: str) -> bool:
    return bool(torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device))


def wraps_an_index(tensor: Tensor) -> bool:
    """A subclass that only adds what it knows of its integers, as PyG's `EdgeIndex` does."""
    if tensor.dtype not in (torch.int64, torch.int32) or not _lacks_memory(tensor):
        return False
    plain = tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested
    return plain and not private.hides_values(tensor)


class _TorchsThreads:
    """Runs the kernels on torch's threads. A generator would cost each call three times as much."""

    def __enter__(self) -> None:
        self._before = native.module.borrow_threads(PARALLEL_FOR, torch.get_num_threads())

    def __exit__(self, *error: object) -> None:
        native.module.borrow_threads(*self._before)


class TorchFramework(Framework):
    name = "torch"
    has_autograd = True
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
        if wraps_an_index(array):
            return self.borrow(
                torch.empty(array.shape, dtype=array.dtype, device=_CPU).copy_(array)
            )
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

    def threads(self) -> AbstractContextManager[None]:
        return _TorchsThreads()

    def check_operand(self, array: Tensor) -> None:
        if private.in_forward_mode() and forward_ad.unpack_dual(array).tangent is not None:
            raise UnsupportedError("forward-mode gradients are not supported")

    def is_rewriting(self) -> bool:
        return (
            private.is_recording_graph() or private.is_transforming() or private.in_forward_mode()
        )

    def check_result(self) -> None:
        # A tracer sees none of our writes, so its graph would return uninitialised memory.
        if private.is_jit_tracing():
            raise UnsupportedError("stridewise ops cannot be traced by torch.jit; use torch.export")
        if private.is_recording_graph() or private.is_faking() or private.is_transforming():
            raise UnsupportedError(
                "under a tracer or transform, the first argument and out must both be torch tensors"
            )

    def check_writable(self, array: Tensor) -> None:
        if array.is_inference() and not torch.is_inference_mode_enabled():
            raise StorageError("an inference tensor is read-only outside inference mode")

    def wrote(self, array: Tensor, borrowed: Array) -> None:
        if array.is_conj() or array.is_neg():  # what was borrowed is a resolved copy
            array.detach().copy_(torch.from_dlpack(to_capsule(borrowed)))
        else:  # without this, a backward pass that saved the tensor would be silently wrong
            torch.autograd.graph.increment_version(array)

    def footprint(self, array: Tensor) -> Array:
        if _lacks_memory(array):  # it may be borrowed, but only as a copy
            raise UnsupportedError(_obstacle(array))
        if array.is_conj():
            array = array.conj()
        return self.borrow(private.negated_view(array) if array.is_neg() else array)

    def off_cpu(self, array: Tensor) -> bool:
        return not array.is_cpu

    def check_on_cpu(self, array: Tensor) -> None:
        if not array.is_cpu:
            raise UnsupportedError(_obstacle(array))

    def is_opaque(self, array: Tensor) -> bool:
        return self.off_cpu(array) or private.hides_values(array)

    def wants_registered_op(self, operands: Operands) -> bool:
        if private.is_jit_tracing():
            return False
        if self.off_cpu(operands[0]):
            # A program that is exported for a device should not need us to run.
            compiling = private.is_faking() or private.is_recording_graph()
            return compiling and torch.compiler.is_compiling() and not torch.compiler.is_exporting()
        tensors = (x for x in operands if isinstance(x, Tensor))
        return private.in_dispatch_mode() or any(map(private.hides_values, tensors))

    def promoted(self, operands: Operands) -> Operands | None:
        floats = [x for x in operands if isinstance(x, Tensor) and x.is_floating_point()]
        if len({x.dtype for x in floats}) < 2 or not _autocasts(floats[0].device.type):
            return None
        # As everywhere in torch, a 0-D tensor has no say beside a larger one.
        dtype = reduce(
            torch.promote_types, [x.dtype for x in floats if x.ndim] or [floats[0].dtype]
        )
        return tuple(x.to(dtype) if any(x is each for each in floats) else x for x in operands)

    def labelled(self, name: str, function: Callable[..., R]) -> Callable[..., R] | None:
        if not private.is_profiling():
            return None

        def labelled(*args: Any) -> R:
            with torch.profiler.record_function(f"stridewise::{name}"):
                return function(*args)

        return labelled

    def record(self, derivative: Derivative, operands: Operands, results: Operands) -> Any:
        return ADD_NODE[derivative.primitive.name](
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

    def dtype_of(self, array: Tensor) -> DType:
        return numpy_dtype(array.dtype)

    def adopt(self, array: Any, like: Tensor) -> Tensor:
        if isinstance(array, Tensor):
            return array.to(like.device)
        return torch.tensor(array.astype(np.float64), device=like.device)

    def astype(self, array: Tensor, dtype: DType) -> Tensor:
        return array.to(torch_dtype(dtype))

    def where(self, condition: Tensor, x1: Any, x2: Any) -> Tensor:
        return torch.where(condition, x1, x2)

    def ones(self, shape: Shape, like: Tensor) -> Tensor:
        return torch.ones(shape, device=like.device)

    def widest_float(self, like: Tensor) -> DType:
        return FLOAT32 if like.is_mps else FLOAT64

    def assign(self, target: Tensor, result: Tensor) -> None:
        target.copy_(result)


FRAMEWORK = TorchFramework()

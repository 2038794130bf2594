"""Every private name of torch's that we use, so that one file says what a new release can break."""

from collections.abc import Callable
from types import CodeType
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.autograd import forward_ad

_MODES = torch._C._TorchDispatchModeKey
_PLAIN_DISPATCH = Tensor.__torch_dispatch__
_is_jit_tracing = torch._C._is_tracing
_mode_count = torch._C._len_torch_dispatch_stack
is_transforming = torch._C._are_functorch_transforms_active

# Takes a shape, strides and a dtype, in half the time that `torch.empty` does.
empty_on_cpu = torch._C._dynamo.guards._empty_strided_cpu


def library_path() -> str:
    """Of a shared library through which all of torch's C functions can be looked up."""
    return str(torch._C.__file__)


def is_recording_graph() -> bool:
    modes = (_MODES.PROXY, _MODES.FUNCTIONAL)
    exporting = torch._ops._get_dispatch_mode_pre_dispatch(_MODES.PROXY)
    return bool(_is_jit_tracing() or exporting or any(map(torch._C._get_dispatch_mode, modes)))


def is_faking() -> bool:
    return torch._C._get_dispatch_mode(_MODES.FAKE) is not None


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0  # type: ignore[no-any-return]


# Each says whether a kind of tracer, mode or transform is at work.
INTERCEPTORS = (_is_jit_tracing, _mode_count, is_transforming, in_forward_mode)


def is_fake(tensor: Tensor) -> bool:
    return isinstance(tensor, FakeTensor)


def is_transformed(tensor: Tensor) -> bool:
    return bool(torch._C._functorch.is_functorch_wrapped_tensor(tensor))


def has_own_dispatch(tensor: Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH


def is_known_zero(tensor: Tensor) -> bool:
    """How autograd passes zeros: with no memory at all."""
    return bool(tensor._is_zerotensor())


def negated_view(tensor: Tensor) -> Tensor:
    return torch._neg_view(tensor)


def is_unused(storage: torch.UntypedStorage) -> bool:
    """Whether nothing but this Python object refers to the storage."""
    return bool(torch._C._storage_Use_Count(storage._cdata) == 1)


CAN_SWAP_MEMORY = hasattr(torch.UntypedStorage, "_swap_data_ptr_")


def swap_memory(a: torch.UntypedStorage, b: torch.UntypedStorage) -> None:
    """They must be of one size, or one of them empty."""
    a._swap_data_ptr_(b)


def base_of(tensor: Tensor) -> Tensor:
    return tensor._base if tensor._is_view() else tensor


def is_unwritable_view(tensor: Tensor) -> bool:
    """Whether it is a view whose history autograd cannot rewrite."""
    autograd = torch._C._autograd
    return bool(
        tensor._is_view() and autograd._get_creation_meta(tensor) != autograd.CreationMeta.DEFAULT
    )


def never_compile(*codes: CodeType) -> None:
    """Have the compiler pass over these functions' frames, and over all that they call."""
    frames = torch._C._dynamo.eval_frame
    for code in codes if hasattr(frames, "set_code_exec_strategy") else ():
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


def bare_apply(function: Any) -> Callable[..., Any]:
    """A `Function`'s `apply` without its preparations for `torch.func`, a third of its cost."""
    apply: Callable[..., Any] = super(torch.autograd.Function, function).apply
    return apply

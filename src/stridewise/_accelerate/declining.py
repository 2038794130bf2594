"""The reasons for leaving a call to torch, and the checks for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from .._hosts.torch import private
from .._hosts.torch.tensors import wraps_an_index

# With fewer elements than these, our cost a call is more than we save. That cost is highest in a
# model, where each batch has new sizes and our code has left the caches since its last call.
LEAST_FUSED = 400_000
LEAST_REPLACED = 500_000


class Declined(str):
    """Returned in place of a result: why torch must run this call."""


SMALL = Declined("it is small")
NOT_PLAIN = Declined("it is on a tensor subclass, or under a torch.func transform or a mode")
LAYOUT = Declined("torch would not lay its result out in C order")
REFUSED = Declined("an index is negative or out of range, or the operands do not fit")


_noted: ContextVar[list[int] | None] = ContextVar("noted", default=None)


@contextmanager
def noting_sizes() -> Iterator[list[int]]:
    """Lists the number of elements of each call that a step meets."""
    outer = _noted.get()
    counts: list[int] = []
    token = _noted.set(counts)
    try:
        yield counts
    finally:
        _noted.reset(token)
        if outer is not None:
            outer += counts


def is_small(count: int, fused: bool = False) -> bool:
    if (counts := _noted.get()) is not None:
        counts.append(count)
    return not count or count < (LEAST_FUSED if fused else LEAST_REPLACED)


def are_plain(*operands: Any) -> bool:
    """Whether the tensors among these mean no more than their values, here and now."""
    if private.in_dispatch_mode() or private.is_transforming() or private.in_forward_mode():
        return False
    return all(
        type(x) in (Tensor, torch.nn.Parameter) or not isinstance(x, Tensor) for x in operands
    )


def plain_index(index: Any) -> Any:
    """PyG's `Index` as an ordinary tensor."""
    if type(index) is not Tensor and isinstance(index, Tensor) and wraps_an_index(index):
        return torch.empty(index.shape, dtype=index.dtype, device="cpu").copy_(index)
    return index

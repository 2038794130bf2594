"""Counts the copies that PyTorch makes inside ops that are made of other ops.

A `matmul` of transposed heads, say, first makes them contiguous. Only a dispatch mode sees that. It
is slow, and changes how some ops run, so it is on for the ops that are named here alone.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from ..steps.inspection import has_storage

_PRODUCTS = frozenset(["matmul", "__rmatmul__", "linear"])
COMPOSITES = _PRODUCTS | {
    "einsum",
    "tensordot",
    "bilinear",
    "cross_entropy",
    "scaled_dot_product_attention",
    "multi_head_attention_forward",
}
_COPYING = frozenset(
    ["clone", "_to_copy", "copy_", "cat", "stack", "repeat", "index", "index_select", "gather"]
)


def may_hide_copies(torch: Any, op: str, args: tuple[Any, ...]) -> bool:
    """False for the commonest calls, which are known to copy nothing."""
    tensors = [*filter(has_storage, args)]
    if op not in _PRODUCTS or not tensors or torch.is_autocast_enabled(tensors[0].device.type):
        return True
    batched = [x for x in tensors if x.ndim > 2]
    return len({x.shape[:-2] for x in batched}) > 1 or not all(x.is_contiguous() for x in batched)


class _NoCounter(AbstractContextManager["_NoCounter"]):
    bytes_copied = 0

    def __exit__(self, *error: object) -> None:
        pass


@cache
def copy_counter() -> Any:
    """A class of dispatch modes that add up `bytes_copied`."""
    from ..._frameworks.torch import private  # which imports torch

    base: Any = private.DispatchMode
    if base is None:  # then such copies go uncounted
        return _NoCounter

    class CopyCounter(base):  # type: ignore[misc]
        bytes_copied = 0

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # Or the first call would import the compiler, which takes seconds.

        def __torch_dispatch__(
            self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
        ) -> Any:
            result = function(*args, **(kwargs or {}))
            # Under a tracer, a size may be a symbol.
            if function.overloadpacket.__name__ in _COPYING and type(result.numel()) is int:
                self.bytes_copied += result.numel() * result.element_size()
            return result

    return CopyCounter

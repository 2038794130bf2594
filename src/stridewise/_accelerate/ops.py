"""What the tables of ATen ops share: naming an op, and trying a call on miniatures first."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._rules.layout import row_major
from .expression import Expression
from .fallback import Fallback

aten = torch.ops.aten

Handler: TypeAlias = Callable[..., Expression | Tensor]


def overload(name: str, suffix: str = "") -> Any:
    """`aten.add_.Tensor` for "add.Tensor" and "_", or None if there is no such op."""
    op, _, variant = name.partition(".")
    return getattr(getattr(aten, op + suffix, None), variant or "default", None)


def miniature(operand: Any) -> Any:
    """At most two elements along each dim. Torch's own op, run on these, checks a call at little
    cost, and shows the dtype and the layout of its result."""
    if isinstance(operand, list):
        return list(map(miniature, operand))
    if not isinstance(operand, Expression | Tensor):
        return operand
    shape = [min(size, 2) for size in operand.shape]
    if isinstance(operand, Expression):
        return torch.ones(shape, dtype=operand.dtype, device="cpu")
    return operand.as_strided(shape, operand.stride())


def or_fallback(op: Any, *args: Any, **kwargs: Any) -> Tensor:
    try:
        return op(*args, **kwargs)
    except (RuntimeError, IndexError, TypeError, ValueError):
        raise Fallback from None


def in_c_order(tensor: Tensor) -> bool:
    """Unlike `is_contiguous`, this looks at the strides of the dims of size 1 too."""
    return bool(tensor.stride() == row_major(tuple(tensor.shape)))

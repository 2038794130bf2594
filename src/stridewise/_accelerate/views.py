"""The table of the views that deferred rows can have while they stay deferred.

Each function takes the shape of the view and the ATen op's arguments after the tensor. It gives a
function from the base's expression to the view's, since a later write to the base must show in the
view. Or it raises `Fallback`.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from .._frameworks.torch import private
from .._rules.layout import Layout
from .._rules.shapes import Shape, wrap_dim
from .expression import Expression, broadcast
from .fallback import require
from .linear import sliced
from .ops import or_fallback, overload

View: TypeAlias = Callable[[Expression], Expression]


def _reshape(rows: Expression, shape: Shape, *args: Any) -> View:
    """Only if it keeps the rows whole."""
    before = math.prod(rows.shape[: rows.dim])
    dims = [
        d for d, size in enumerate(shape) if size == rows.count and math.prod(shape[:d]) == before
    ]
    require(dims)
    return lambda base: base.reshaped(shape, dims[0])


def _expand(rows: Expression, shape: Shape, *args: Any, **kwargs: Any) -> View:
    require(math.prod(shape))
    return lambda base: broadcast(base, shape)


def _slice(
    rows: Expression, shape: Shape, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> View:
    axis = wrap_dim(dim, len(shape))
    require(step == 1 and shape[axis] and shape[rows.dim] == rows.count)
    first = range(rows.shape[axis])[start:end].start
    return lambda base: sliced(base, axis, first, shape[axis])


def _select(rows: Expression, shape: Shape, dim: int, index: int) -> View:
    axis = wrap_dim(dim, len(rows.shape))
    require(axis != rows.dim)
    first, new_dim = index % rows.shape[axis], rows.dim - (axis < rows.dim)
    return lambda base: sliced(base, axis, first, 1).reshaped(shape, new_dim)


def _transpose(rows: Expression, shape: Shape) -> View:
    """Of a matrix, as in the gradient of a weight."""
    require(len(shape) == 2)
    return lambda base: base.reshaped(shape, 1 - rows.dim)


_RESHAPES = f"view unsqueeze squeeze.dim squeeze.dims {private.UNSAFE_VIEW} {private.RESHAPE_ALIAS}"
VIEWS: dict[Any, Callable[..., View]] = {
    **dict.fromkeys(map(overload, _RESHAPES.split()), _reshape),
    **dict.fromkeys(map(overload, ("detach", "alias")), _reshape),
    overload("expand"): _expand,
    overload("slice.Tensor"): _slice,
    overload("select.int"): _select,
    overload("t"): _transpose,
}


def viewed(
    op: Any, rows: Expression, layout: Layout, *args: Any, **kwargs: Any
) -> tuple[Layout, View]:
    """Torch's own op, on a tensor with no memory, checks the call and gives the view's layout."""
    like = torch.empty(layout.span()[1], dtype=rows.dtype, device="meta").as_strided(*layout)
    result = or_fallback(op, like, *args, **kwargs)
    shape = tuple(result.shape)
    return Layout(shape, result.stride(), int(result.storage_offset())), VIEWS[op](
        rows, shape, *args, **kwargs
    )

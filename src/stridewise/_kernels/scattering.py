"""The scatter family, by element (scatter, scatter_add, ...) and by row (index_add, ...)."""

from typing import Any

import numpy as np

from .._errors import DTypeError
from . import native
from .checks import Array, Destination, along, native_dtype, native_order, wrap_dim
from .dtypes import (
    check_movable,
    check_reducible,
    fit,
    is_scalar,
    matching,
    reducer_code,
)
from .floats import is_half
from .indices import Bounds, check_bounds, integers, out_of_range, readable, vector
from .overlap import apart_from
from .results import result_array
from .shapes import check_element_index, check_row_source


def _scale(op: str, alpha: Any, dtype: np.dtype[Any]) -> Array | None:
    """Alpha in the dtype that sums are kept in, or None if it changes nothing."""
    if type(alpha) is int and alpha == 1:
        return None
    scale = fit(op, "alpha", alpha, np.dtype(np.float32) if is_half(dtype) else dtype)
    if scale.ndim:
        raise DTypeError(f"{op}: alpha must be a scalar, but has shape {scale.shape}")
    return None if scale == 1 else scale


def _corner(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else array[tuple(map(slice, shape))]


def scatter(
    op: str,
    destination: Destination,
    input: Array,
    dim: Any,
    index: Any,
    source: Any,
    *,
    by_row: bool,
    reducer: str,
    include_self: bool = True,
    alpha: Any = 1,
) -> None:
    """Reduce `source` into a copy of `input`, or into `input` itself if it is the destination."""
    dim = wrap_dim(op, dim, input.ndim)
    index = integers(op, "index", index)
    dtype = native_dtype(input.dtype)
    check_movable(op, dtype)
    if reducer != "assign":
        check_reducible(op, reducer, dtype)
    scale = _scale(op, alpha, dtype)
    repeated = not by_row and is_scalar(source)
    source = matching(op, "source" if by_row else "src", source, dtype, "input")
    if by_row:
        index = vector(op, "index", index)
        check_row_source(op, input.shape, dim, len(index), source.shape)
    elif index.size:
        check_element_index(op, index.shape, "input", input.shape, dim)
        if not repeated:
            check_element_index(op, index.shape, "src", source.shape, None)

    out = result_array(op, destination, input.shape, input.dtype)
    bounds = Bounds("index", index, dim, input.shape[dim] if input.ndim else 1)
    start: Array | None = native_order(input)
    # Kernels compute in native byte order, so a swapped result is written last, from a copy.
    target = out if out.dtype == dtype else np.empty(out.shape, dtype)
    if target is destination:
        check_bounds(op, bounds)
        index, source = apart_from(out, index), apart_from(out, source)
        start = None if input is out else apart_from(out, native_order(input))
    try:
        _reduce(target, start, dim, readable(index), source, by_row, reducer, include_self, scale)
    except IndexError:
        raise out_of_range(op, bounds) from None
    if target is not out:
        out[...] = target


def _reduce(
    target: Array,
    start: Array | None,
    dim: int,
    index: Array,
    source: Array,
    by_row: bool,
    reducer: str,
    include_self: bool,
    scale: Array | None,
) -> None:
    if not target.ndim:
        target, start = target[None], None if start is None else start[None]
    if not index.ndim:
        index = index[None]
    shape = target.shape  # of the corner that the index reaches
    if index.size:
        if not by_row:
            shape = along(index.shape, dim, shape[dim])
            source = _corner(source, index.shape) if source.ndim else source
        native.module.reduce(
            *(reducer_code(reducer, target.dtype), dim, bool(include_self), _corner(target, shape)),
            *(source, index, None if start is None else _corner(start, shape), scale),
        )
    else:
        shape = (0,)
    # The rest is copied last, since the reduction may still run out of memory.
    for d, size in enumerate(shape):
        if start is not None and size < target.shape[d]:
            rest = (*map(slice, shape[:d]), slice(size, None))
            native.module.copy(target[rest], start[rest])

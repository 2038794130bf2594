"""gather and index_select."""

from typing import Any

from . import native
from .checks import Array, Destination, wrap_dim
from .dtypes import check_movable
from .indices import Bounds, check_bounds, integers, out_of_range, readable, vector
from .overlap import apart_from
from .results import result_array
from .shapes import Shape, check_element_index, selected_shape


def _pick(
    op: str, destination: Destination, shape: Shape, input: Array, dim: int, index: Array
) -> Array:
    dtype = input.dtype
    check_movable(op, dtype)
    out = result_array(op, destination, shape, dtype)
    if index.size == 0:
        return out
    table = input if input.ndim else input[None]
    if out is destination:
        check_bounds(op, Bounds("index", index, dim, table.shape[dim]))
        table, index = apart_from(out, table.astype(out.dtype, copy=False)), apart_from(out, index)
    try:
        if shape:
            native.module.gather(out, table, dim, readable(index))
        else:
            native.module.gather(out[None], table, dim, readable(index.reshape(1)))
    except IndexError:
        raise out_of_range(op, Bounds("index", index, dim, table.shape[dim])) from None
    return out


def gather(op: str, destination: Destination, input: Array, dim: Any, index: Any) -> Array:
    dim = wrap_dim(op, dim, input.ndim)
    index = integers(op, "index", index)
    shape = index.shape
    if index.size:
        check_element_index(op, shape, "input", input.shape, dim)
    return _pick(op, destination, shape, input, dim, index)


def index_select(op: str, destination: Destination, input: Array, dim: Any, index: Any) -> Array:
    dim = wrap_dim(op, dim, input.ndim)
    index = vector(op, "index", integers(op, "index", index))
    return _pick(
        op, destination, selected_shape(op, input.shape, dim, len(index)), input, dim, index
    )

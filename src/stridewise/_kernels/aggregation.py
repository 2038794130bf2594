"""aggregate, and the row-wise dot product that its weight's gradient needs."""

from typing import Any

import numpy as np

from .._errors import ArgumentError, ShapeError
from . import native
from .checks import Array, Destination, along, native_order, wrap_dim
from .dtypes import check_reducible, matching, reducer_code
from .indices import Bounds, check_bounds, out_of_range, readable
from .overlap import apart_from
from .results import result_array
from .shapes import Shape, weight_shape
from .sorting import SortedIndex, entry_index, group_count


def entry_dim(op: str, shape: Shape, dim: Any) -> int:
    if not shape:
        raise ShapeError(f"{op}: src must have at least one dim")
    return wrap_dim(op, dim, len(shape))


def check_entry_count(op: str, groups: int, take: int | None, shape: Shape, dim: int) -> None:
    if take is None and groups != shape[dim]:
        raise ShapeError(
            f"{op}: groups has {groups} entries but src of shape {shape} has {shape[dim]} along "
            f"dim {dim}"
        )
    if take is not None and groups != take:
        raise ShapeError(f"{op}: groups has {groups} entries but take has {take}")


def check_has_arg(op: str, reducer: str) -> None:
    if reducer not in ("max", "min"):
        raise ArgumentError(f"{op}: return_arg needs reduce to be amax or amin, not {reducer}")


def check_fill(op: str, fill: Shape, result: Shape) -> None:
    pairs = zip(reversed(fill), reversed(result), strict=False)
    if len(fill) > len(result) or any(size not in (1, full) for size, full in pairs):
        raise ShapeError(f"{op}: fill has shape {fill}, which does not broadcast to {result}")


def _sorted_parts(groups: Any, take: Any, size: int) -> tuple[Array | None, ...]:
    """The offsets, the order and the take in that order, as far as sorted indices have them."""
    if not isinstance(groups, SortedIndex) or groups.size > size:
        return None, None, None
    extra = size - groups.size
    offsets = np.pad(groups.offsets, (0, extra), "edge") if extra else groups.offsets
    order = None if groups.in_order else groups.order
    return offsets, order, groups.reorder(take) if isinstance(take, SortedIndex) else None


def _sorted_weight(groups: Any, take: Any, weight: Array | None, dim: int) -> Array | None:
    """The weight in the groups' order, if that spares the kernel from reading the order at all."""
    if not (isinstance(groups, SortedIndex) and isinstance(take, SortedIndex)) or weight is None:
        return None
    one_an_entry = weight.size == weight.shape[dim] == len(groups.order)
    if not (one_an_entry and weight.flags.c_contiguous):
        return None
    return groups.reorder_weight(weight.reshape(-1))


def _changes_nothing(fill: Array, reducer: str) -> bool:
    """Whether a reduction that starts from `fill` gives what one that starts afresh does."""
    if fill.size != 1:
        return False
    if reducer == "sum":
        return not any(fill.tobytes())  # -0.0 would differ
    return reducer == "max" and fill.item() == -np.inf


def aggregate(
    op: str,
    destination: Destination,
    src: Array,
    groups: Any,
    reducer: str,
    *,
    dim: Any,
    size: Any,
    take: Any = None,
    weight: Any = None,
    fill: Any = 0,
    arg_destination: Destination | None = None,
    narrow_arg: bool = False,
) -> Array:
    dim = entry_dim(op, src.shape, dim)
    given_dtype, src = src.dtype, native_order(src)
    check_reducible(op, reducer, src.dtype)
    index = entry_index(op, "groups", groups)
    size = group_count(op, groups if isinstance(groups, SortedIndex) else index, size)
    bounds = [Bounds("groups", index, dim, size)]
    given_take = take
    if take is not None:
        take = entry_index(op, "take", take)
        bounds.append(Bounds("take", take, dim, src.shape[dim]))
    check_entry_count(op, len(index), None if take is None else len(take), src.shape, dim)
    if weight is not None:
        weight = matching(op, "weight", weight, src.dtype, "src")
        entries = along(src.shape, dim, len(index))
        weight = weight.reshape(weight_shape(op, weight.shape, entries, dim))
    shape = along(src.shape, dim, size)
    fill = matching(op, "fill", fill, src.dtype, "src")
    check_fill(op, fill.shape, shape)
    fill = fill[(None,) * (len(shape) - fill.ndim)]

    arg = None
    if arg_destination is not None:
        check_has_arg(op, reducer)
        arg_type = np.int32 if narrow_arg and len(index) < 2**31 else np.int64
        arg = result_array(op, arg_destination, shape, np.dtype(arg_type))
    out = result_array(op, destination, shape, given_dtype)
    target = out if out.dtype.isnative else np.empty(shape, src.dtype)
    if target is destination:
        for each in bounds:
            check_bounds(op, each)
        src, index, fill = (apart_from(out, x) for x in (src, index, fill))
        take, weight = (x if x is None else apart_from(out, x) for x in (take, weight))
    if arg is not None:
        native.module.copy(arg, np.broadcast_to(np.array(-1, arg.dtype), shape))

    from_fill = _changes_nothing(fill, reducer)  # then empty groups need not be told apart
    try:
        native.module.reduce(
            *(reducer_code(reducer, src.dtype), dim, from_fill, target, src, readable(index)),
            *(fill, weight, take if take is None else readable(take)),
            *(*_sorted_parts(groups, given_take, size), arg),
            _sorted_weight(groups, given_take, weight, dim),
        )
    except IndexError:
        raise out_of_range(op, *bounds) from None
    if target is not out:
        out[...] = target
    return out


def row_dot(
    op: str,
    destination: Destination,
    shape: Shape,
    dim: int,
    left: Array,
    left_index: Any,
    right: Array,
    right_index: Any,
) -> None:
    """`left[left_index] * right[right_index]` along `dim`, summed to a weight of this shape."""
    lefts, rights = entry_index(op, "groups", left_index), entry_index(op, "take", right_index)
    lined_up = weight_shape(op, shape, along(left.shape, dim, len(lefts)), dim)
    out = result_array(op, destination, shape, left.dtype).reshape(lined_up)
    if left.size == 0 or right.size == 0:
        out[...] = 0
    else:
        native.module.row_dot(out, dim, left, readable(lefts), right, readable(rights))

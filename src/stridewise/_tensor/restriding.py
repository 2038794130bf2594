"""The views that always exist, each as a function from one layout to another."""

from functools import lru_cache
from typing import Any

from .._errors import ArgumentError, IndexRangeError, ShapeError
from .._rules.keys import Key, position_out_of_range
from .._rules.layout import LIMIT, Layout, checked_shape
from .._rules.shapes import wrap_dim
from .arguments import Ints, integer


def _put(values: Ints, dim: int, *new: int) -> Ints:
    """`values` with the one at `dim` replaced, or dropped if nothing is given."""
    return values[:dim] + new + values[dim + 1 :]


def _axes(dims: Ints, ndim: int) -> list[int]:
    axes = [wrap_dim(dim, ndim) for dim in dims]
    if len(set(axes)) != len(axes):
        raise ShapeError(f"dims {dims} name the same dim twice")
    return axes


def _stepped(stride: int, step: int) -> int:
    # A step that would overflow leaves at most one element, whose stride is never used.
    return stride * step if abs(stride * step) < LIMIT else stride


@lru_cache(maxsize=1024)  # Keyed on plain ints and no offset, like `reshaping.reshaped`.
def permuted(shape: Ints, strides: Ints, dims: Ints) -> tuple[Ints, Ints]:
    if len(dims) != len(shape):
        raise ShapeError(f"shape {shape} has {len(shape)} dims, but dims is {dims}")
    order = _axes(dims, len(shape))
    return tuple([shape[dim] for dim in order]), tuple([strides[dim] for dim in order])


def transposed(layout: Layout, dim0: Any, dim1: Any) -> Layout:
    shape, strides, offset = layout
    a, b = wrap_dim(dim0, len(shape)), wrap_dim(dim1, len(shape))
    order = tuple([b if dim == a else a if dim == b else dim for dim in range(len(shape))])
    return Layout(*permuted(shape, strides, order), offset)


def reversed_dims(layout: Layout) -> Layout:
    return Layout(layout.shape[::-1], layout.strides[::-1], layout.offset)


def expanded(layout: Layout, sizes: Ints) -> Layout:
    added = len(sizes) - len(layout.shape)
    if added < 0:
        raise ShapeError(f"shape {layout.shape} cannot expand to {sizes}, which has fewer dims")
    if -1 in sizes[:added]:
        raise ShapeError(f"-1 keeps a size, but in {sizes} it stands for a new dim")
    shape, strides = list(sizes), [0] * len(sizes)
    for dim in reversed(range(len(sizes))):
        if dim >= added:
            size, stride = layout.shape[dim - added], layout.strides[dim - added]
        else:
            size, stride = 1, abs(shape[dim + 1] * strides[dim + 1]) if layout.shape else 0
        if sizes[dim] in (size, -1):
            shape[dim], strides[dim] = size, stride
        elif size != 1:
            raise ShapeError(
                f"shape {layout.shape} cannot expand to {sizes}: dim {dim - added} has "
                f"size {size}, and only a size of 1 can become {sizes[dim]}"
            )
    return Layout(checked_shape(tuple(shape)), tuple(strides), layout.offset)


def squeezed(layout: Layout, dims: Ints) -> Layout:
    shape, strides, offset = layout
    chosen = _axes(dims, len(shape))
    kept = [dim for dim, size in enumerate(shape) if size != 1 or dim not in chosen]
    return Layout(tuple(shape[dim] for dim in kept), tuple(strides[dim] for dim in kept), offset)


def unsqueezed(layout: Layout, dim: Any) -> Layout:
    shape, strides, offset = layout
    at = wrap_dim(dim, len(shape) + 1)
    stride = abs(shape[at] * strides[at]) if at < len(shape) else 1
    return Layout(
        checked_shape((*shape[:at], 1, *shape[at:])),
        (*strides[:at], stride, *strides[at:]),
        offset,
    )


def sliced(layout: Layout, dim: int, start: int, length: int, step: int = 1) -> Layout:
    """`length` elements of `dim`, which the caller has made sure exist."""
    shape, strides, offset = layout
    return Layout(
        _put(shape, dim, length),
        _put(strides, dim, _stepped(strides[dim], step)),
        offset + start * strides[dim] if length or strides[dim] > 0 else offset,
    )


def narrowed(layout: Layout, dim: Any, start: Any, length: Any) -> Layout:
    if not layout.shape:
        raise ShapeError("a tensor with no dims has none to narrow")
    dim = wrap_dim(dim, len(layout.shape))
    start, length = integer("start", start), integer("length", length)
    size = layout.shape[dim]
    if not -size <= start <= size:
        raise IndexRangeError(
            f"start {start} is out of range for dim {dim} of size {size} (valid: {-size} to {size})"
        )
    first = start + size if start < 0 else start
    if not 0 <= length <= size - first:
        raise ShapeError(
            f"length {length} from start {start} does not fit dim {dim} of size {size} "
            f"(valid: 0 to {size - first})"
        )
    return sliced(layout, dim, first, length)


def selected(layout: Layout, dim: int, index: int, named_dim: int) -> Layout:
    """One position of `dim`, which the user knows as `named_dim`."""
    shape, strides, offset = layout
    size = shape[dim]
    if not -size <= index < size:
        raise position_out_of_range(f"index {index}", named_dim, size)
    return Layout(_put(shape, dim), _put(strides, dim), offset + index % size * strides[dim])


def keyed(layout: Layout, key: Key) -> Layout:
    """The view that a key's integers, slices and Nones make."""
    dim = 0
    for kept in key.view:
        if isinstance(kept, int):
            layout = selected(layout, dim, kept, dim)
            continue
        if kept is None:
            layout = unsqueezed(layout, dim)
        elif kept.step != 1 or len(kept) != layout.shape[dim] or kept.start:
            layout = sliced(layout, dim, kept.start, len(kept), kept.step)
        dim += 1
    return layout


def unfolded(layout: Layout, dimension: Any, size: Any, step: Any) -> Layout:
    shape, strides, offset = layout
    dim = wrap_dim(dimension, len(shape))
    size, step = integer("size", size), integer("step", step)
    length, stride = (shape[dim], strides[dim]) if shape else (1, 1)
    if not 0 <= size <= length:
        raise ShapeError(f"a window of size {size} does not fit dim {dim} of size {length}")
    if step < 1:
        raise ArgumentError(f"step must be at least 1, not {step}")
    if shape:
        shape = _put(shape, dim, (length - size) // step + 1)
        strides = _put(strides, dim, _stepped(stride, step))
    return Layout(checked_shape((*shape, size)), (*strides, stride), offset)

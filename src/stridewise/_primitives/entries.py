"""The shapes of a call on groups: one group, and perhaps one weight, for each entry along a dim."""

from typing import Any

from .._errors import ArgumentError, ShapeError
from .._rules.dtypes import DType, check_integers
from .._rules.options import as_integer
from .._rules.shapes import Shape, check_size, check_vector, replaced, wrap_dim
from .._rules.symbols import is_symbol, surely
from .primitive import Plan, Spec


def entry_dim(src: Shape, dim: int) -> int:
    if not src:
        raise ShapeError("src must have at least one dim")
    return wrap_dim(dim, len(src))


def checked_group_count(size: Any) -> int:
    count: int = size if is_symbol(size) else as_integer("size", size)
    if surely(count < 0):
        raise ShapeError(f"size must not be negative, but is {count}")
    check_size((count + 1,), 8)
    return count


def check_one_group_each(groups: int, src: Shape, dim: int) -> None:
    if groups != src[dim]:
        raise ShapeError(
            f"groups has {groups} entries but src of shape {src} has {src[dim]} along dim {dim}"
        )


def left_out_needs_fill(dtype: DType) -> ArgumentError:
    return ArgumentError(
        f"an entry may be in no group or be skipped, and {dtype} has no NaN to say so. Pass fill= "
        "with the value that such an entry should get"
    )


def lined_up(weight: Shape, entries: Shape, dim: int) -> Shape:
    """A weight's shape, lined up with the entries' from `dim` and padded with 1s."""
    padded = (1,) * dim + weight + (1,) * (len(entries) - dim - len(weight))
    if (
        weight[:1] != entries[dim : dim + 1]
        or len(padded) != len(entries)
        or any(
            not surely(size == 1) and size != full
            for size, full in zip(padded, entries, strict=True)
        )
    ):
        raise ShapeError(
            f"weight has shape {weight}, but needs one row for each of the {entries[dim]} "
            f"entries, and must line up with {entries[dim:]} from the left"
        )
    return padded


def entry_count(name: str, index: Spec) -> int:
    """The length of an index that has one value an entry."""
    check_integers(name, index.dtype)
    check_vector(name, index.shape)
    return index.shape[0]


def lined_up_weight(plan: Plan) -> Shape:
    """The shape in which an aggregate's weight broadcasts against its entries."""
    dim, (count,) = plan.primitive.dim, plan.shape("groups")
    return lined_up(plan.shape("weight"), replaced(plan.shape("src"), dim, count), dim)

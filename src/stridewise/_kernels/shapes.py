"""PyTorch's rules on how the shapes of an input, an index and a source must fit.

A 0-D array counts as 1-D with one element.
"""

from operator import le

from .._errors import ShapeError
from .checks import along

Shape = tuple[int, ...]


def check_vector(op: str, name: str, shape: Shape) -> None:
    if len(shape) != 1:
        raise ShapeError(f"{op}: {name} must be 1-D, but has shape {shape}")


def check_element_index(op: str, index: Shape, name: str, other: Shape, dim: int | None) -> None:
    """The index has `other`'s rank, and is no larger on any dim but `dim`."""
    if len(index) == len(other) and all(map(le, index, other)):  # the usual case, quickly
        return
    if (len(index) or 1) != (len(other) or 1):
        raise ShapeError(
            f"{op}: index has {len(index)} dims but {name} has {len(other)} (shapes {index} and "
            f"{other}); they must match, as nothing is broadcast"
        )
    for d, size in enumerate(index or (1,)):
        if d != dim and size > (other[d] if other else 1):
            raise ShapeError(
                f"{op}: index of shape {index} is larger than {name} of shape {other} on dim {d}"
            )


def check_row_source(op: str, input: Shape, dim: int, entries: int, source: Shape) -> None:
    """The source has one of the input's slices for each index value."""
    expected = along(input or (1,), dim, entries)
    if (source or (1,)) != expected:
        raise ShapeError(
            f"{op}: source has shape {source}, but {entries} indices along dim {dim} of an input "
            f"of shape {input} need {expected}"
        )


def selected_shape(op: str, input: Shape, dim: int, entries: int) -> Shape:
    if not input and entries != 1:
        raise ShapeError(f"{op}: a 0-D input takes exactly one index, not {entries}")
    return along(input, dim, entries) if input else ()


def weight_shape(op: str, weight: Shape, entries: Shape, dim: int) -> Shape:
    """The weight's shape, lined up with the entries' from `dim` and padded with 1s."""
    lined_up = (1,) * dim + weight + (1,) * (len(entries) - dim - len(weight))
    if (
        weight[:1] != entries[dim : dim + 1]
        or len(lined_up) != len(entries)
        or any(size not in (1, full) for size, full in zip(lined_up, entries, strict=True))
    ):
        raise ShapeError(
            f"{op}: weight has shape {weight}, but needs one row for each of the {entries[dim]} "
            f"entries, and must line up with {entries[dim:]} from the left"
        )
    return lined_up

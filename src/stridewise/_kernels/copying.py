"""The strided copy."""

from . import native
from .checks import Array, Destination
from .dtypes import check_movable
from .overlap import apart_from
from .results import result_array


def contiguous(op: str, destination: Destination, input: Array) -> None:
    check_movable(op, input.dtype)
    out = result_array(op, destination, input.shape, input.dtype)
    if out is destination:
        input = apart_from(out, input.astype(out.dtype, copy=False))
    native.module.copy(out, input)


def copy_into(op: str, target: Array, source: Array) -> None:
    """Overwrite `target` with a `source` of the same shape and dtype."""
    contiguous(op, target, source)

"""Mistakes in the dims and sizes that a call was given."""

from math import prod
from operator import index as as_integer
from typing import Any

from .advice import Advice
from .call import Call
from .index_reading import dim_of
from .inspection import placement_of, shape_of
from .placement import seam_against
from .signatures import Library

_RESHAPES = ("view", "view_as", "reshape", "reshape_as")


def asked_sizes(call: Call) -> tuple[int, ...] | None:
    """The shape or the dims that a layout op was given, however they were passed."""
    names = ("size", "shape", "dims", "axes", "perm", "other")
    sizes: Any = call.rest or [call.arguments[name] for name in names if name in call.arguments]
    if call.op.endswith("_as"):
        return shape_of(sizes[0])
    if sizes and isinstance(sizes[0], tuple | list):
        sizes = sizes[0]
    try:
        return tuple(map(as_integer, sizes))
    except TypeError:  # Such as a dtype.
        return None


def _missing_dim(call: Call) -> Advice | None:
    shape, dims = call.table_shape, [call.arguments.get("dim")]
    if call.op.rstrip("_") in ("transpose", "swapaxes", "permute", "squeeze", "flatten"):
        dims += asked_sizes(call) or ()
    rank = max(len(shape), 1) + call.op.startswith(("unsqueeze", "expand_dims"))
    if call.op.startswith(("unsqueeze", "expand_dims", "select", "narrow", "unfold", "unflatten")):
        dims += call.rest[:1]
    for dim in dims:
        if dim is not None and not -rank <= dim < rank:
            why = f"{call.table_role} has shape {shape}, so there is no dim {dim}."
            return Advice(why, f"Use a dim from {-rank} to {rank - 1}. Dims count from 0.")
    return None


def _wrong_count(call: Call) -> Advice | None:
    if call.op not in _RESHAPES or not (sizes := asked_sizes(call)):
        return None
    count, known = prod(call.table_shape), prod(size for size in sizes if size != -1)
    if sizes.count(-1) > 1 or min(sizes) < -1:
        return Advice(f"{sizes} is no shape.", "Give sizes of 0 or more, and at most one -1.")
    if -1 in sizes and known and count % known:
        why = f"input has {count:,} elements, which is no multiple of {known:,}."
        return Advice(why, f"Beside the -1, give sizes whose product divides {count:,}.")
    if -1 in sizes or known == count:
        return None
    why = f"input has {count:,} elements, and shape {sizes} holds {known:,}."
    if (lead := prod(sizes[:-1])) and count % lead == 0:
        shape, placement = (*sizes[:-1], count // lead), placement_of(call.arguments["input"])
        if call.op.startswith("view") and placement and seam_against(placement.layout, shape):
            return Advice(why, f"Did you mean reshape{shape}? No view has that shape.")
        return Advice(why, f"Did you mean shape {shape}?")
    return Advice(why, f"Give sizes whose product is {count:,}. A size of -1 is worked out.")


def _wrong_order(call: Call) -> Advice | None:
    rank = len(call.table_shape)
    if call.op in ("t", "t_") and rank > 2:
        return Advice(f"t swaps the dims of a matrix, and input has {rank}.", "Use mT or permute.")
    # NumPy's and Paddle's transpose is PyTorch's permute.
    permutes = call.op == "transpose" and call.library in (Library.NUMPY, Library.PADDLE)
    dims = asked_sizes(call) if permutes or call.op == "permute" else None
    if dims is None or sorted(dim % rank for dim in dims) == [*range(rank)]:
        return None
    why = f"input has {rank} dims, and {dims} does not name each of them once."
    return Advice(why, f"List all of {tuple(range(rank))}, in the order that you want.")


def _wrong_expansion(call: Call) -> Advice | None:
    if call.op not in ("expand", "expand_as", "broadcast_to"):
        return None
    shape, sizes = call.table_shape, asked_sizes(call)
    why = f"Lined up from the right with {sizes}, only a size of 1 in {shape} can grow."
    return Advice(why, "Add a dim of size 1 where the new size goes, or copy with repeat or tile.")


def _wrong_squeeze(call: Call) -> Advice | None:
    """NumPy refuses a dim that is longer than 1, where PyTorch leaves it."""
    if call.op != "squeeze" or call.library is not Library.NUMPY:
        return None
    dim = call.arguments.get("axis", *call.rest[:1])
    why = f"Only a dim of size 1 can go, and dim {dim} of {call.table_shape} is not one."
    return Advice(why, "Name a dim of size 1, or none to drop them all.")


def _outside_dim(call: Call) -> Advice | None:
    if call.op == "topk":
        dim, wanted = dim_of(call, len(call.table_shape)), call.arguments["k"]
        size = call.table_shape[dim]
        why = f"Dim {dim} of input has size {size}, so it has no top {wanted}."
        return None if 0 <= wanted <= size else Advice(why, f"Give k from 0 to {size}.")
    if call.op not in ("select", "narrow", "unflatten"):
        return None
    dim = call.arguments.get("dim", *call.rest[:1])
    size = call.table_shape[dim]
    why = f"Dim {dim} of input has size {size}."
    if call.op == "select":
        return Advice(why, f"Give an index from {-size} to {size - 1}.")
    if call.op == "narrow":
        return Advice(why, f"Give a start and a length that add up to at most {size}.")
    return Advice(why, f"Give sizes whose product is {size}.")


LAYOUT_MISTAKES = (
    _missing_dim,
    _wrong_count,
    _wrong_order,
    _wrong_expansion,
    _wrong_squeeze,
    _outside_dim,
)

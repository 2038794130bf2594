"""Warnings about calls that are legal, and seldom what was meant."""

from collections.abc import Iterator

import numpy as np

from ..._rules.layout import Layout
from ..._rules.reducers import ASSIGN, MAX, MEAN, MIN, PROD
from ..._rules.shapes import distinct, replaced
from .call import Call, Family
from .index_reading import borrow_index, borrow_row, dim_of, short_dims
from .inspection import shape_of


def index_warnings(call: Call) -> list[str]:
    """Runs before the op, while the target still holds its old values."""
    if call.family is Family.AGGREGATE:
        return []
    if call.family is Family.GATHER:
        return [*_small_index(call)]
    return [*_small_index(call), *_repeated_targets(call), *_zero_target(call)]


def _small_index(call: Call) -> Iterator[str]:
    if not call.by_element:
        return
    index = shape_of(call.arguments["index"])
    for role in ("input", "src") if call.family is Family.SCATTER else ("input",):
        shape = shape_of(call.arguments[role])
        if not shape or len(shape) != len(index) or 0 in index:
            continue
        dim = dim_of(call, len(shape))
        if short := short_dims(index, shape, dim):
            message = (
                f"index {index} is smaller than {role} {shape} in dim {short[0]}, so only the "
                f"first {index[short[0]]} of {shape[short[0]]} there take part: "
                f"{call.op} does not broadcast."
            )
            if all(index[axis] == 1 for axis in short):
                message += f" Did you mean index.expand{replaced(shape, dim, index[dim])}?"
            yield message
            return


def _repeated_targets(call: Call) -> Iterator[str]:
    # One value written twice loses nothing.
    if call.reducer is not ASSIGN or not shape_of(call.arguments[call.source_role]):
        return
    index = borrow_index(call.arguments["index"])
    dim = dim_of(call, index.ndim) if call.by_element else 0
    held = distinct(index)  # An expand along `dim` is itself a repeat, so that one is put back.
    lines = np.broadcast_to(held, replaced(held.shape, dim, index.shape[dim]))
    ordered = np.moveaxis(np.sort(lines, axis=dim), dim, 0)
    repeats = ordered[1:] == ordered[:-1]
    if repeats.any():
        target = ordered[1:].flat[repeats.argmax()]
        adder = "scatter_add" if call.by_element else "index_add"
        yield (
            f"index has repeated targets, such as {target}: the last write wins and the others "
            f"are lost. On a GPU, which one wins is not defined. {adder} would sum them."
        )


def _zero_target(call: Call) -> Iterator[str]:
    # PyTorch's deprecated `scatter(reduce=)` has no include_self to suggest.
    if call.primitive.reducer is ASSIGN or not call.arguments.get("include_self", True):
        return
    harm = {
        MAX: "no maximum can be below 0",
        MIN: "no minimum can be above 0",
        MEAN: "each mean counts one extra 0",
        PROD: "every product is 0",
    }.get(call.reducer)
    target = borrow_row(call.arguments["input"])
    if harm and target.size and not distinct(target).any():
        yield (
            f"input is all zeros and takes part in the {call.reducer.name}, so {harm}. "
            "Did you mean include_self=False?"
        )


def resize_warnings(old: Layout, new: Layout) -> list[str]:
    if old.is_contiguous() or old.shape == new.shape:
        return []
    return [
        f"resize_ of a non-contiguous tensor ignores its strides {old.strides}: it reads the "
        f"storage in order from offset {old.offset}, not the elements that the tensor showed. "
        "Call contiguous() first, or use reshape or a slice."
    ]


def lost_write_warning(op: str, writer: str, where: str) -> str:
    return (
        f"{writer} at {where} writes into the copy that this {op} made, so the original does not "
        "change. view() never copies: it would have raised."
    )

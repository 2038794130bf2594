"""Warnings and notes about calls that are legal, and seldom what was meant."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from math import prod
from operator import mul

import numpy as np

from ..._rules.dtypes import Array
from ..._rules.layout import Layout
from ..._rules.reducers import ASSIGN, MAX, MEAN, MIN, PROD
from ..._rules.shapes import Shape, distinct, replaced
from .call import Call, is_basic
from .index_reading import NOWHERE, borrow_row, dim_of, landing_index, short_dims
from .index_repairs import index_hints
from .inspection import shape_of
from .lookup import Addressing
from .lookup_reading import lookup_of
from .positions import unravel
from .signatures import Family, Library


def index_warnings(call: Call) -> list[str]:
    """Runs before the op, while the target still holds its old values."""
    if call.family is Family.GATHER:
        return [*_small_index(call)]
    if call.family is Family.SCATTER:
        return [*_small_index(call), *_repeated_targets(call), *_zero_target(call)]
    return [*_repeats_in_key(call)] if call.family is Family.PUT else []


def _small_index(call: Call) -> Iterator[str]:
    if not call.by_element:
        return
    index = shape_of(call.arguments["index"])
    for role in ("input", "src") if call.family is Family.SCATTER else ("input",):
        shape = shape_of(call.arguments[role])
        if shape in ((), index) or len(shape) != len(index) or 0 in index:
            continue
        if short := short_dims(index, shape, dim_of(call, len(shape))):
            yield (
                f"index {index} is smaller than {role} {shape} in dim {short[0]}, so only the "
                f"first {index[short[0]]} of {shape[short[0]]} there take part: "
                f"{call.op} does not broadcast. {index_hints(call)}"
            ).rstrip()
            return


def _a_repeat(lines: Array, dim: int) -> int | None:
    ordered = np.sort(lines.swapaxes(dim, 0), axis=0)
    repeats = (ordered[1:] == ordered[:-1]) & (ordered[1:] != NOWHERE)
    return int(ordered[1:].flat[repeats.argmax()]) if repeats.any() else None


def _repeated_targets(call: Call) -> Iterator[str]:
    # One value written twice loses nothing.
    if call.reducer is not ASSIGN or not shape_of(call.arguments[call.source_role]):
        return
    index = landing_index(call, "index")
    dim = dim_of(call, index.ndim) if call.by_element else 0
    held = distinct(index)  # An expand along `dim` is itself a repeat, so that one is put back.
    lines = np.broadcast_to(held, replaced(held.shape, dim, index.shape[dim]))
    if (target := _a_repeat(lines, dim)) is not None:
        adder = "scatter_add" if call.by_element else "index_add"
        yield (
            f"index has repeated targets, such as {target}: the last write wins and the others "
            f"are lost. On a GPU, which one wins is not defined. {adder} would sum them."
        )


def _repeats_in_key(call: Call) -> Iterator[str]:
    values = shape_of(call.arguments["value"])
    if call.reducer is not ASSIGN or prod(values) <= 1:
        return
    if call.like == "key" and is_basic(call.arguments["key"], call.library):
        return
    lookup = lookup_of(call, shape_of(call.arguments["input"]))
    addressing = lookup.addressing
    lined_up = ((1,) * len(addressing.shape) + values)[len(values) :]
    one_value = prod(lined_up[addressing.entry_dims]) == 1
    if one_value or all(chooser.is_mask for chooser in addressing.choosers):
        return
    if (slot := _a_repeat(lookup.slots, 0)) is not None:
        held = unravel(slot, addressing.sizes)
        yield (
            f"The index repeats {held[0] if len(held) == 1 else held}, and a repeat is lost: "
            "each write replaces the one before, even with +=. To count them all, use "
            f"{_accumulating(call, addressing)}."
        )


def _accumulating(call: Call, addressing: Addressing) -> str:
    """The ops that would take the same index, and add."""
    if call.op.startswith("at."):
        return "add in place of set"
    along_one_dim = len(addressing.sizes) == len(addressing.entries) == 1
    if call.library is Library.NUMPY:
        return "np.add.at or sw.index_add_" if along_one_dim else "np.add.at"
    return "index_add_ or sw.at(x)[key].add_" if along_one_dim else "sw.at(x)[key].add_"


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
    if harm and (target := borrow_row(call.arguments["input"])).size and not distinct(target).any():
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


def reshape_warnings(op: str, old: Shape, new: Shape) -> list[str]:
    if (size := _moved_size(old, new)) is None:
        return []
    return [
        f"Size {size} changed place from {old} to {new} with no permute. {op} keeps the elements "
        "in their order, so the new dim of that size is not the old one. To move a dim, permute "
        "or transpose first."
    ]


@lru_cache(maxsize=1024)
def _moved_size(old: Shape, new: Shape) -> int | None:
    """A size that both shapes have, at places that no splitting and merging of dims explains.

    A *cut* is the product of the sizes before a boundary between dims. The cuts that both shapes
    have divide them into blocks, and each block is reshaped by itself.
    """
    if not prod(old):
        return None
    old_cuts, new_cuts = ({1, *accumulate(shape, mul)} for shape in (old, new))
    for start, end in pairwise(sorted(old_cuts & new_cuts)):
        before = sorted(cut for cut in old_cuts if start < cut < end)
        after = sorted(cut for cut in new_cuts if start < cut < end)
        if not before or not after:  # A plain split or merge.
            continue
        # As from (batch, heads * width) to (batch * heads, width).
        if after[0] % before[-1] == 0 or before[0] % after[-1] == 0:
            continue
        old_sizes, new_sizes = (
            {b // a for a, b in pairwise([start, *cuts, end])} for cuts in (before, after)
        )
        if shared := old_sizes & new_sizes:
            return min(shared)
    return None


def pairing_notes(call: Call, addressing: Addressing) -> list[str]:
    """For `q[:, a]`, where `a` has one value for each row."""
    table = addressing.table
    if call.like != "key" or len(table) != 2 or addressing.chosen_dims != (1,):
        return []
    rows = table[0]
    if rows < 2 or addressing.shape != (rows, rows) or addressing.choosers[0].is_mask:
        return []
    return [
        f"The slice takes every row for each index value, so out is {rows} by {rows}. For one "
        f"cell of each row, pair the rows with the index: {{input}}[arange({rows}), {{index}}]."
    ]

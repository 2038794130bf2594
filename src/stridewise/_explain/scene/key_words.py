"""Says what a key does: as a formula's subscript, and as a sentence."""

from collections.abc import Sequence

from ..steps.lookup import Addressing, Axis, Chooser
from .words import at, listed, slice_noun

Coordinates = Sequence[int | str]


def lookup_text(addressing: Addressing, role: str, out: Coordinates) -> str:
    """The table's cell for the result's cell `out`, such as `input[index[i,j], j]`.

    Empty where a mask or counts choose, since those have no such formula.
    """
    if any(chooser.by_place for chooser in addressing.choosers):
        return ""
    choosers = {chooser.arrays[0]: chooser for chooser in addressing.choosers}
    parts: list[int | str] = []
    for dim, axis in enumerate(addressing.axes):
        if axis.array is None:
            parts.append(_sliced(axis, out))
        elif axis.array in choosers:
            parts.append(_chosen(choosers[axis.array], addressing, out))
        else:  # As in gather, where the other coordinates stay.
            parts.append(0 if len(axis.positions) < addressing.shape[dim] else out[dim])
    return at(f"{role}.flat" if addressing.flat else role, parts, ", ")


def _sliced(axis: Axis, out: Coordinates) -> int | str:
    positions, coordinate = axis.positions, 0 if axis.result_dim is None else out[axis.result_dim]
    if isinstance(coordinate, int):
        return positions[coordinate]
    steps = coordinate if abs(positions.step) == 1 else f"{abs(positions.step)}*{coordinate}"
    if positions.step < 0:
        return f"{positions.start}-{steps}"
    return f"{positions.start}+{steps}" if positions.start else steps


def _chosen(chooser: Chooser, addressing: Addressing, out: Coordinates) -> str:
    skipped = len(addressing.entries) - len(chooser.shape)
    entry, sizes = out[addressing.entry_dims][skipped:], addressing.entries[skipped:]
    lined_up = zip(entry, chooser.shape, sizes, strict=True)
    return at(chooser.role, [c if own == size else 0 for c, own, size in lined_up])


def choice_sentence(addressing: Addressing, verb: str) -> str:
    """`verb` is what the key does with its cells: "reads", "writes" or "updates"."""
    choosers, dims, rank = addressing.choosers, addressing.chosen_dims, len(addressing.table)
    if not choosers:
        return f"The key holds no index array, so it {verb} one regular block of cells."
    role, noun = choosers[0].role, slice_noun(dims, rank)
    if all(chooser.is_mask for chooser in choosers):
        return f"The mask {verb} each {noun} where it is True, in order."
    if role in ("repeats", "indptr"):
        return f"Each {noun} is repeated as often as {role} says."
    if addressing.flat:
        return "The index counts through the input row by row, as if that were flat."
    if len(choosers) > 1:
        roles = listed([chooser.role for chooser in choosers])
        return f"{roles} pair up cell by cell, and each pair {verb} one {noun}."
    if len(addressing.sizes) > 1 or rank == 1:
        subject = "Each value of indices" if role == "indices" else "The index"
        return element_sentence(subject, dims[0], rank, "picks")
    return f"Each index value {verb} a whole {noun}."


def element_sentence(subject: str, dim: int, rank: int, verb: str) -> str:
    if rank == 1:
        return f"{subject} {verb} the cell."
    if rank == 2:
        return f"{subject} {verb} the {slice_noun([dim], 2)}; the {slice_noun([1 - dim], 2)} stays."
    return f"{subject} {verb} the position along dim {dim}; the other coordinates stay."

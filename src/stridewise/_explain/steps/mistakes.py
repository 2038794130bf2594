"""Why a call failed and what to do about it, worked out from its arguments."""

from collections.abc import Callable
from contextlib import suppress
from math import prod
from operator import index as as_integer
from typing import Any, NamedTuple

import numpy as np

from ..._errors import IndexRangeError, StridewiseError
from ..._hosts import borrow
from ..._rules.keys import KeyShapeError
from ..._rules.shapes import broadcast_shape, replaced
from .call import Call
from .hints import holds_whole_numbers, index_hints, spelling_for
from .index_reading import borrow_index, dim_of
from .inspection import dtype_name, shape_of
from .lookup_reading import key_arrays, key_items, lookup_of
from .signatures import LAYOUT_FAMILIES, Family


class Advice(NamedTuple):
    why: str
    fix: str


_RESHAPES = ("view", "view_as", "reshape", "reshape_as")
# What an op asks of its arguments, for a failure that nothing more exact explains.
_DEMANDS = {
    Family.GATHER: "a dense input, and an index of integers that lie within it",
    Family.RANK: "a dim that the input has, and no more values than that dim holds",
    Family.SCATTER: "a writable input, an index of integers, and values of the input's dtype",
    Family.PUT: "a writable input, and values of its dtype that broadcast to what the key selects",
    Family.AGGREGATE: "one group, take and weight for each entry, and a known reducer",
    Family.SEGMENT: "offsets that rise from 0 to at most the number of entries",
    Family.SOFTMAX: "scores that are floats, and one group for each",
    Family.REORDER: "sizes that are integers, and that hold exactly the input's elements",
    Family.RESTRIDE: "dims that the input has, and sizes and positions that lie within them",
    Family.RESIZE: "sizes that are not negative, and a storage that is free to grow",
}


def advice_for(call: Call) -> Advice:
    general = Advice(
        f"{call.op.strip('_')} needs {_DEMANDS[call.family]}.",
        "Change the argument that the error names.",
    )
    return misfit_in(call) or _first_advice(call, [_unwritable, _mixed_dtypes]) or general


def misfit_in(call: Call) -> Advice | None:
    """A wrong dim, shape or kind of index. Until that is mended, the index's values mean little."""
    layout = [_missing_dim, _wrong_count, _wrong_order, _wrong_expansion]
    index = [_wrong_key, _wrong_index_dtype, _wrong_index_shape, _wrong_source_shape]
    return _first_advice(call, [*layout, *index])


def _first_advice(call: Call, finders: list[Callable[[Call], Advice | None]]) -> Advice | None:
    for find in finders:
        # The arguments may be wrong in a way that this one cannot read.
        with suppress(Exception):
            if advice := find(call):
                return advice
    return None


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


def _table(call: Call) -> tuple[int, ...]:
    return shape_of(call.arguments[call.table_role])


def _missing_dim(call: Call) -> Advice | None:
    shape, dims = _table(call), [call.arguments.get("dim")]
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
    count, known = prod(_table(call)), prod(size for size in sizes if size != -1)
    if sizes.count(-1) > 1 or min(sizes) < -1:
        return Advice(f"{sizes} is no shape.", "Give sizes of 0 or more, and at most one -1.")
    if -1 in sizes and known and count % known:
        why = f"input has {count:,} elements, which is no multiple of {known:,}."
        return Advice(why, f"Beside the -1, give sizes whose product divides {count:,}.")
    if -1 in sizes or known == count:
        return None
    why = f"input has {count:,} elements, and shape {sizes} holds {known:,}."
    if (lead := prod(sizes[:-1])) and count % lead == 0:
        return Advice(why, f"Did you mean shape {(*sizes[:-1], count // lead)}?")
    return Advice(why, f"Give sizes whose product is {count:,}. A size of -1 is worked out.")


def _wrong_order(call: Call) -> Advice | None:
    rank = len(_table(call))
    if call.op in ("t", "t_") and rank > 2:
        return Advice(f"t swaps the dims of a matrix, and input has {rank}.", "Use mT or permute.")
    dims = asked_sizes(call) if call.op == "permute" else None
    if dims is None or sorted(dim % rank for dim in dims) == [*range(rank)]:
        return None
    why = f"input has {rank} dims, and {dims} does not name each of them once."
    return Advice(why, f"List all of {tuple(range(rank))}, in the order that you want.")


def _wrong_expansion(call: Call) -> Advice | None:
    if call.op not in ("expand", "expand_as", "broadcast_to"):
        return None
    shape, sizes = _table(call), asked_sizes(call)
    why = f"Lined up from the right with {sizes}, only a size of 1 in {shape} can grow."
    return Advice(why, "Add a dim of size 1 where the new size goes, or copy with repeat or tile.")


def _wrong_key(call: Call) -> Advice | None:
    if call.op == "__getitem__" and call.family in LAYOUT_FAMILIES:
        call = call.as_picking()
    if call.like != "key":
        return None
    for role, array in key_arrays(call).values():
        if array.dtype.kind not in "biu":
            given = next(item for item in key_items(call) if shape_of(item) == array.shape)
            return _not_integers(role, given)
    table = _table(call)
    try:
        shape = lookup_of(call, table).addressing.shape
    except StridewiseError as error:
        fix = "Use integers, slices, None, ..., masks and arrays of integers."
        if isinstance(error, KeyShapeError):
            fix = (
                "Give a mask the sizes of the dims that it covers. Index arrays pair up cell by "
                "cell: for every combination, give them shapes such as (n, 1) and (m,)."
            )
        elif isinstance(error, IndexRangeError):
            fix = f"Give at most one index for each dim of {table}, each below that dim's size."
        return Advice(f"In this key, {error.problem}.", fix)
    values = shape_of(call.arguments.get("value"))
    if broadcast_shape([values, shape]) not in (shape, (1,) * (len(values) - len(shape)) + shape):
        why = f"The key selects shape {shape}, and value has shape {values}."
        return Advice(why, f"Give value a shape that broadcasts to {shape}.")
    return None


def _not_integers(role: str, given: Any) -> Advice:
    why = f"{role} holds {dtype_name(given)} values, and positions are integers."
    if holds_whole_numbers(borrow(given)):
        return Advice(why, f"Convert it: {spelling_for(given).as_integers.format(role)}.")
    return Advice(why, "Pass positions, such as argmax gives, and not the values themselves.")


def _wrong_index_dtype(call: Call) -> Advice | None:
    for role in ("index", "groups", "take"):
        given = call.arguments.get(role)
        if given is not None and borrow_index(given).dtype.kind not in "iu":
            advice = _not_integers(role, given)
            hints = index_hints(call) if call.by_element else ""
            return Advice(advice.why, hints or advice.fix)
    return None


def _wrong_index_shape(call: Call) -> Advice | None:
    table, index = _table(call), shape_of(call.arguments["index"])
    if not call.by_element and call.like != "take_along_axis":
        if len(index) <= 1 or not call.like.startswith("index_"):
            return None
        why = f"index has shape {index}, but {call.op} takes one value for each whole slice."
        return Advice(why, "Flatten the index. To name single cells, use gather or scatter.")
    dim = dim_of(call, len(table))
    if len(index) != len(table):
        why = f"index has shape {index} and input {table}: they need the same number of dims."
    elif any(a > b for a, b in zip(replaced(index, dim, 0), table, strict=True)):
        why = f"index {index} is larger than input {table} in a dim other than {dim}."
    else:
        return None
    rule = f"Give index input's sizes in every dim but {dim}."
    return Advice(why, (call.family is not Family.PUT and index_hints(call)) or rule)


def _wrong_source_shape(call: Call) -> Advice | None:
    if call.family in (Family.AGGREGATE, Family.SOFTMAX):
        table, take = _table(call), call.arguments.get("take")
        entries = table[dim_of(call, len(table))] if take is None else borrow_index(take).size
        groups = borrow_index(call.arguments["groups"]).shape
        why = f"There are {entries:,} entries, and groups has shape {groups}."
        return None if groups == (entries,) else Advice(why, f"Give groups shape ({entries},).")
    role = call.source_role
    table, index, source = (shape_of(call.arguments[name]) for name in ("input", "index", role))
    if call.family is not Family.SCATTER or not source:
        return None
    if call.by_element:
        fits = len(source) == len(index) and all(np.less_equal(index, source))
        why = f"Each cell of index {index} needs its own cell of {role}, which has shape {source}."
        return None if fits else Advice(why, f"Give {role} the shape of index, {index}.")
    needed = replaced(table, dim_of(call, len(table)), prod(index))
    why = f"{role} has shape {source}, but needs one of input's slices for each index value."
    return None if source == needed else Advice(why, f"Give {role} shape {needed}.")


def _unwritable(call: Call) -> Advice | None:
    target = call.arguments["input"]
    if not call.in_place and not call.op.endswith("_"):
        return None
    if getattr(target, "requires_grad", False) and target.is_leaf:
        why = "input is a leaf that needs a gradient, so autograd must keep its values."
        return Advice(why, "Write into a clone of it, or under no_grad().")
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        return Advice("input is read-only, as after broadcast_to.", "Write into a copy of it.")
    return None


def _mixed_dtypes(call: Call) -> Advice | None:
    role = call.source_role
    target, source = (call.arguments[name] for name in ("input", role))
    if not hasattr(source, "dtype") or dtype_name(source) == dtype_name(target):
        return None
    why = f"input holds {dtype_name(target)} and {role} holds {dtype_name(source)}."
    return Advice(why, f"Convert {role} to {dtype_name(target)}, or input to {dtype_name(source)}.")

"""Mistakes in an index or a key, and in the values that go with it."""

from math import prod
from typing import Any

import numpy as np

from ..._errors import IndexRangeError, StridewiseError
from ..._frameworks import borrow
from ..._rules.keys import KeyShapeError
from ..._rules.shapes import broadcast_shape, replaced
from .advice import Advice
from .call import Call
from .index_reading import borrow_with_mask, dim_of
from .index_repairs import holds_whole_numbers, index_hints, spelling_for
from .inspection import dtype_name, shape_of
from .lookup_reading import key_arrays, key_items, lookup_of
from .signatures import LAYOUT_FAMILIES, Family, Library

_STEP_BACKWARDS = (Library.NUMPY, Library.PADDLE)  # Their slices may have a negative step.


def _wrong_key(call: Call) -> Advice | None:
    if call.op == "__getitem__" and call.family in LAYOUT_FAMILIES:
        call = call.as_gather()
    if call.like != "key":
        return None
    for role, array in key_arrays(call).values():
        if array.dtype.kind not in "biu":
            given = next(item for item in key_items(call) if shape_of(item) == array.shape)
            return _not_integers(role, given)
    table = call.table_shape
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
        if given is not None and borrow_with_mask(call, role).dtype.kind not in "iu":
            advice = _not_integers(role, given)
            hints = index_hints(call) if call.by_element else ""
            return Advice(advice.why, hints or advice.fix)
    return None


def _wrong_index_shape(call: Call) -> Advice | None:
    table, index = call.table_shape, shape_of(call.arguments["index"])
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
        table, take = call.table_shape, call.arguments.get("take")
        rows = table[dim_of(call, len(table))]
        entries = rows if take is None else borrow_with_mask(call, "take").size
        groups = borrow_with_mask(call, "groups").shape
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


def _backward_slice(call: Call) -> Advice | None:
    if call.op not in ("__getitem__", "__setitem__") or call.library in _STEP_BACKWARDS:
        return None
    items = key_items(call.as_gather() if call.rest else call)
    if not any(isinstance(item, slice) and (item.step or 1) < 0 for item in items):
        return None
    why = "A tensor's strides cannot be negative, so no view steps backwards."
    return Advice(why, "Index with the positions in falling order, which copies, as flip does.")


def _wrong_mask(call: Call) -> Advice | None:
    mask, table = call.arguments["mask"], call.table_shape
    if dtype_name(mask) != "bool":
        return Advice(f"mask holds {dtype_name(mask)} values.", "Pass booleans, such as mask != 0.")
    why = f"mask has shape {shape_of(mask)} and input {table}, which do not broadcast."
    fits = broadcast_shape([shape_of(mask), table]) is not None
    return None if fits else Advice(why, f"Give mask a shape that broadcasts to {table}.")


def _wrong_repeats(call: Call) -> Advice | None:
    repeats, dim = borrow(call.arguments["repeats"]), call.arguments.get("dim")
    size = prod(call.table_shape) if dim is None else call.table_shape[dim]
    if repeats.size not in (1, size):
        why = f"There are {size:,} to repeat, and repeats has shape {repeats.shape}."
    elif repeats.dtype.kind not in "iu" or repeats.min() < 0:
        why = "A count is an integer, and is not negative."
    else:
        return None
    return Advice(why, f"Give one count of 0 or more, or {size:,} of them.")


INDEX_MISTAKES = (
    _backward_slice,
    _wrong_key,
    _wrong_mask,
    _wrong_repeats,
    _wrong_index_dtype,
    _wrong_index_shape,
    _wrong_source_shape,
)

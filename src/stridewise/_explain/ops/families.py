"""Sends a call to the family that traces it, warns about it and explains its failure."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..._errors import StridewiseError
from ..._rules.dtypes import Array
from ..._rules.rich_arrays import is_masked_array
from ..arrays import Placement, dtype_name, values_of
from ..snapshot import Snapshot
from .advice import Advice, BadCall
from .aggregate import REDUCER_MISTAKES, read_aggregate, read_segment
from .call import Call
from .indices import INDEX_MISTAKES, BadIndex, small_index
from .lookup import key_arrays
from .scatter import (
    ScatterOperands,
    read_put,
    read_scatter,
    repeated_targets,
    repeats_in_key,
    zero_target,
)
from .signatures import Family, Library
from .views import LAYOUT_MISTAKES, BadView, bad_view

_ARRAY_ROLES = ("input", "index", "groups", "take", "weight", "mask", "source", "src", "value")


def index_warnings(call: Call) -> list[str]:
    """Runs before the op, while the target still holds its old values."""
    if call.family is Family.GATHER:
        return [*small_index(call)]
    if call.family is Family.SCATTER:
        return [*small_index(call), *repeated_targets(call), *zero_target(call)]
    return [*repeats_in_key(call)] if call.family is Family.PUT else []


def operands_of(call: Call) -> ScatterOperands:
    return _READERS[call.family](call)


_READERS: dict[Family, Callable[[Call], ScatterOperands]] = {
    Family.SCATTER: read_scatter,
    Family.PUT: read_put,
    Family.AGGREGATE: read_aggregate,
    Family.SEGMENT: read_segment,
}


Failure = BadIndex | BadView | BadCall


def diagnose(call: Call, placement: Placement | None) -> BadView | BadCall:
    if placement is not None and (found := bad_view(call, placement)):
        return found
    return BadCall(_operands(call), advice_for(call))


def _values(operand: Any) -> Array | None:
    is_shown_masked = is_masked_array(operand) and not operand.dtype.names
    return operand if is_shown_masked else values_of(operand)


def _operands(call: Call) -> dict[str, Snapshot]:
    given = (role for role in _ARRAY_ROLES if call.arguments.get(role) is not None)
    operands = {role: _values(call.arguments[role]) for role in given}
    if call.like == "key":
        with suppress(StridewiseError):
            operands |= dict(key_arrays(call).values())
    return {
        role: Snapshot.near(values)
        for role, values in operands.items()
        if values is not None and not values.dtype.hasobject
    }


# What an op asks of its arguments, for a failure that nothing more exact explains.
_DEMANDS = {
    Family.GATHER: "a dense input, and an index of integers that lie within it",
    Family.RANK: "a dim that the input has, and no more values than that dim holds",
    Family.SCATTER: "a writable input, an index of integers, and values of the input's dtype",
    Family.PUT: "a writable input, and values of its dtype that broadcast to what the key selects",
    Family.AGGREGATE: (
        "one group, take and weight for each entry, options of the right types, and a weight, fill "
        "and out that fit the result's shape and dtype"
    ),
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
    others = _first_advice(call, [*REDUCER_MISTAKES, _unwritable, _mixed_dtypes, _narrow_index])
    return misfit_in(call) or others or general


def misfit_in(call: Call) -> Advice | None:
    """A wrong dim, shape or kind of index. Until that is mended, the index's values mean little."""
    return _first_advice(call, [*LAYOUT_MISTAKES, *INDEX_MISTAKES])


def _first_advice(call: Call, finders: list[Callable[[Call], Advice | None]]) -> Advice | None:
    for find in finders:
        # The arguments may be wrong in a way that this one cannot read.
        with suppress(Exception):
            if advice := find(call):
                return advice
    return None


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


def _narrow_index(call: Call) -> Advice | None:
    dtype = dtype_name(call.arguments["index"])
    needs_int64 = call.like.startswith(("take", "index_copy", "index_fill"))
    accepted = ("int64",) if needs_int64 else ("int64", "int32")
    if call.library is not Library.TORCH or dtype in accepted:
        return None
    why = f"index holds {dtype} values, which PyTorch's {call.op} does not take."
    return Advice(why, "Convert it: index.long().")

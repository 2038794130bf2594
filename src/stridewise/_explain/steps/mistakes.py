"""Why a call failed and what to do about it, worked out from its arguments."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from .advice import Advice
from .call import Call
from .index_mistakes import INDEX_MISTAKES
from .inspection import dtype_name
from .layout_mistakes import LAYOUT_MISTAKES
from .reducer_mistakes import REDUCER_MISTAKES
from .signatures import Family, Library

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

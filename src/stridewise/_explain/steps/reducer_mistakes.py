"""Mistakes in a call's reducer, and in the options and dtypes that must suit it."""

from difflib import get_close_matches

from ..._errors import StridewiseError
from ..._frameworks import borrow
from ..._rules.dtypes import converts
from ..._rules.reducers import REDUCERS, STATISTICS, Vjp
from ..._rules.rich_arrays import is_masked_array
from .advice import Advice
from .call import Call
from .index_reading import borrow_with_mask
from .scatter_reading import aggregate_in
from .signatures import Family, Library


def _unknown_reducer(call: Call) -> Advice | None:
    if call.library is not Library.OURS or call.family is Family.SEGMENT:
        return None
    is_aggregate, given = call.family is Family.AGGREGATE, call.arguments["reduce"]
    known = [name for one in (STATISTICS if is_aggregate else REDUCERS) for name in one.spellings]
    names = given if is_aggregate and isinstance(given, tuple | list) else [given]
    if not names:
        return Advice("reduce is empty.", "Name at least one reducer.")
    for name in names:
        if name in known:
            continue
        fix = "Use one of those that the error lists."
        if any(name in one.spellings for one in STATISTICS):
            fix = f"Use sw.aggregate, which takes {name!r}."
        elif close := get_close_matches(str(name).lower(), known, 1, 0.8):
            fix = f"Did you mean {close[0]!r}?"
        return Advice(f"{call.op} has no reducer {name!r}.", fix)
    return None


def _unsuited_option(call: Call) -> Advice | None:
    if call.family is not Family.AGGREGATE:
        return None
    arguments = call.arguments
    if call.several and (arguments.get("out") is not None or arguments.get("return_arg")):
        why = "A tuple or list of reducers has several results; out and return_arg serve only one."
        return Advice(why, "Make one call for each reducer.")
    if arguments.get("return_arg") and call.reducer.vjp is not Vjp.WINNER:
        why = f"return_arg gives the winner of a max or a min. The {call.reducer.name} has none."
        return Advice(why, "Leave return_arg out.")
    for role in ("src", "groups", "take", "weight"):
        if is_masked_array(arguments.get(role)) and not call.skipna:
            why = f"{role} is a masked array, and its masked elements would count."
            return Advice(why, "Pass skipna=True to leave them out.")
    return None


def _unsuited_dtype(call: Call) -> Advice | None:
    if call.family is not Family.AGGREGATE:
        return None
    src = borrow_with_mask(call, "src", borrow)
    term = aggregate_in(call, src).term_dtype(src.dtype)
    for role in ("src", "weight"):
        if hasattr(call.arguments.get(role), "dtype"):
            dtype = borrow_with_mask(call, role, borrow).dtype
            if call.arguments.get("dtype") is not None and not converts(dtype, term):
                why = f"{role} holds {dtype}, which is not read as dtype={term}."
                return Advice(why, f"Leave dtype out, or convert {role} first.")
    for reducer in call.reducers:
        try:
            if term.kind not in reducer.on_times:
                reducer.check(term)
        except StridewiseError:
            why = f"Values of dtype {term} have no {reducer.name}."
            return Advice(why, "Use another reducer, or convert src to real numbers.")
        if reducer.gives_floats and call.arguments.get("dtype") is not None and term.kind in "biu":
            return Advice(
                f"The {reducer.name} is a float, and dtype={term} is not.", "Leave dtype out."
            )
    return None


REDUCER_MISTAKES = (_unknown_reducer, _unsuited_option, _unsuited_dtype)

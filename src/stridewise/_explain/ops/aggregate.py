"""aggregate and segment_csr, which are traced and drawn as scatters. A colour is a group."""

from collections.abc import Iterator
from difflib import get_close_matches

import numpy as np

from ..._api import passes
from ..._frameworks import borrow
from ..._rules.reducers import COUNT, NUNIQUE, STATISTICS
from ..._rules.shapes import replaced
from ..render.words import slice_noun
from .advice import Advice, Fix, keyword_fix
from .call import NOWHERE, Call, borrow_with_mask, dim_of, group_count, landing_index
from .lookup import along_dim, by_offsets
from .scatter import Rule, ScatterOperands
from .signatures import Library


def read_aggregate(call: Call) -> ScatterOperands:
    arguments, source = call.arguments, borrow_with_mask(call, "src", borrow)
    dim, groups = dim_of(call, source.ndim), landing_index(call, "groups")
    takes, given = arguments.get("take") is not None, {"groups": borrow_with_mask(call, "groups")}
    covered = range(dim, dim + (1 if takes else groups.ndim))  # Labels may have several dims.
    noun = slice_noun(covered, source.ndim)
    sentence = f"groups says where each {noun} of src lands."
    if takes:
        given["take"] = borrow_with_mask(call, "take").reshape(groups.shape)
        is_ignored = landing_index(call, "take").reshape(groups.shape) == NOWHERE
        groups = np.where(is_ignored, NOWHERE, groups.astype(np.int64))
        sentence = f"For each entry, take picks a {noun} of src, and groups says where it lands."
    shape = (*source.shape[:dim], group_count(call), *source.shape[covered.stop :])
    weight = None if arguments.get("weight") is None else borrow_with_mask(call, "weight", borrow)
    fill = passes.fills_by_reducer(arguments.get("fill"), call.reducers, bool(call.several))[0]
    fill = None if fill is None or call.reducer in (COUNT, NUNIQUE) else borrow(fill)
    lookup = along_dim(shape, dim, groups, given)
    rule = Rule(
        lookup.addressing,
        call.reducer,
        sentence,
        source.shape,
        dim,
        fill_shape=() if fill is None else fill.shape,
        weight_shape=None if weight is None else weight.shape,
        takes=takes,
        skipna=call.skipna,
        correction=passes.checked_correction(arguments.get("correction", 1)),
    )
    start = None if fill is None else np.broadcast_to(fill, shape)
    return ScatterOperands(rule, lookup, source, start, weight)


def read_segment(call: Call) -> ScatterOperands:
    source, indptr = borrow(call.arguments["src"]), borrow(call.arguments["indptr"])
    dim, reducer = indptr.ndim - 1, call.reducer
    shape, noun = replaced(source.shape, dim, indptr.shape[-1] - 1), slice_noun([dim], source.ndim)
    lookup = by_offsets(shape, indptr, source.shape[dim])
    sentence = f"Each {noun} of out takes the {reducer.name} of src between two offsets."
    rule = Rule(lookup.addressing, reducer, sentence, source.shape, dim, fill_shape=())
    return ScatterOperands(rule, lookup, source, np.broadcast_to(0, shape))


def option_fixes(call: Call) -> Iterator[Fix]:
    """Our own errors say what is wrong with an option. The trial finds the change that helps."""
    if call.library is not Library.OURS:
        return
    known = [name for reducer in STATISTICS for name in reducer.spellings]
    given = call.several or (call.arguments.get("reduce"),)
    closest = tuple((get_close_matches(str(x).lower(), known, 1, 0.8) or [x])[0] for x in given)
    if closest != given:
        yield keyword_fix("reduce", closest if call.several else closest[0])
    for name, value in {"return_arg": False, "dtype": None, "skipna": True, "fill": 0}.items():
        yield keyword_fix(name, value)


def several_results(call: Call) -> Advice | None:
    names = ", ".join(reducer.name for reducer in call.reducers)
    why = f"out is the first of the results ({names}). All reduce these entries."
    return Advice(why) if len(call.several) > 1 else None

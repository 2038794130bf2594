"""The ops that work by group: aggregate, segment_csr and group_softmax.

The first two are traced and drawn as scatters. A colour is a group.
"""

from dataclasses import replace
from difflib import get_close_matches
from functools import cache, partial
from typing import Any

import numpy as np

from ..._api import passes
from ..._errors import StridewiseError
from ..._frameworks import borrow
from ..._rules.dtypes import Array, converts, float_limits
from ..._rules.reducers import COUNT, REDUCERS, STATISTICS, Vjp
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import replaced
from ..render.scene import Drawing, Look
from ..render.words import MOST_TERMS, abridged, letters, number, ref, slice_noun
from ..snapshot import KEPT_INDEX, WHOLE_ROW, Position, Source
from ..step import Disagreement
from .advice import Advice, keyword_fix
from .call import NOWHERE, Call, borrow_index, borrow_with_mask, dim_of, group_count, landing_index
from .linked import Link, Linked
from .lookup import along_dim, by_offsets
from .scatter import Rule, ScatterOperands
from .signatures import Family, Library


def read_aggregate(call: Call) -> ScatterOperands:
    arguments, source = call.arguments, borrow_with_mask(call, "src", borrow)
    dim, groups = dim_of(call, source.ndim), landing_index(call, "groups")
    noun, given = slice_noun([dim], source.ndim), {"groups": borrow_with_mask(call, "groups")}
    sentence = f"groups says where each {noun} of src lands."
    if takes := arguments.get("take") is not None:
        given["take"] = borrow_with_mask(call, "take")
        groups = np.where(landing_index(call, "take") == NOWHERE, NOWHERE, groups.astype(np.int64))
        sentence = f"For each entry, take picks a {noun} of src, and groups says where it lands."
    shape = replaced(source.shape, dim, group_count(call))
    weight = None if arguments.get("weight") is None else borrow_with_mask(call, "weight", borrow)
    fill = passes.fills_by_reducer(arguments.get("fill"), call.reducers, bool(call.several))[0]
    fill = None if fill is None or call.reducer is COUNT else borrow(fill)
    lookup = along_dim(shape, dim, groups, given, NOWHERE)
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


def _unknown_reducer(call: Call) -> Advice | None:
    if call.library is not Library.OURS or call.family is Family.SEGMENT:
        return None
    is_aggregate, given = call.family is Family.AGGREGATE, call.arguments["reduce"]
    known = [name for one in (STATISTICS if is_aggregate else REDUCERS) for name in one.spellings]
    names = given if is_aggregate and isinstance(given, tuple | list) else [given]
    if not names:
        return Advice("reduce is empty, and must name at least one reducer.")
    for name in names:
        if name in known:
            continue
        why = f"{call.op} has no reducer {name!r}."
        if any(name in one.spellings for one in STATISTICS):
            return Advice(f"{why} sw.aggregate has.")
        close = get_close_matches(str(name).lower(), known, 1, 0.8)
        mended = (
            x if names is not given else tuple(x if n == name else n for n in names) for x in close
        )
        return Advice(why, [keyword_fix("reduce", one) for one in mended])
    return None


def _unsuited_option(call: Call) -> Advice | None:
    if call.family is not Family.AGGREGATE:
        return None
    arguments = call.arguments
    if call.several and (arguments.get("out") is not None or arguments.get("return_arg")):
        why = "A tuple or list of reducers has several results; out and return_arg serve only one."
        return Advice(why)
    if arguments.get("return_arg") and call.reducer.vjp is not Vjp.WINNER:
        why = f"return_arg gives the winner of a max or a min. The {call.reducer.name} has none."
        return Advice(why, [keyword_fix("return_arg", False)])
    for role in ("src", "groups", "take", "weight"):
        if is_masked_array(arguments.get(role)) and not call.skipna:
            why = f"{role} is a masked array, and its masked elements would count."
            return Advice(why, [keyword_fix("skipna", True)])
    return None


def _unsuited_dtype(call: Call) -> Advice | None:
    if call.family is not Family.AGGREGATE:
        return None
    src = borrow_with_mask(call, "src", borrow)
    asked = passes.asked_dtype(call.arguments.get("dtype"), call.arguments.get("out"), call.reducer)
    term = src.dtype if asked is None else asked
    for role in ("src", "weight"):
        if hasattr(call.arguments.get(role), "dtype"):
            dtype = borrow_with_mask(call, role, borrow).dtype
            if call.arguments.get("dtype") is not None and not converts(dtype, term):
                why = f"{role} holds {dtype}, which is not read as dtype={term}."
                return Advice(why, [keyword_fix("dtype", None)])
    for reducer in call.reducers:
        try:
            if term.kind not in reducer.on_times:
                reducer.check(term)
        except StridewiseError:
            return Advice(f"Values of dtype {term} have no {reducer.name}.")
        if reducer.gives_floats and call.arguments.get("dtype") is not None and term.kind in "biu":
            why = f"The {reducer.name} is a float, and dtype={term} is not."
            return Advice(why, [keyword_fix("dtype", None)])
    return None


REDUCER_MISTAKES = (_unknown_reducer, _unsuited_option, _unsuited_dtype)


def several_results(call: Call) -> Advice | None:
    names = ", ".join(reducer.name for reducer in call.reducers)
    why = f"out is the first of the results ({names}). All reduce these entries."
    return Advice(why) if len(call.several) > 1 else None


def trace_softmax(call: Call, returned: Any, focus: Position | None) -> Linked:
    source, out, groups = (
        borrow(call.arguments["src"]),
        borrow(returned),
        landing_index(call, "groups"),
    )
    dim, log = dim_of(call, source.ndim), bool(call.arguments.get("log"))
    slack, members_of = float(float_limits(out.dtype).eps) ** 0.5, cache(partial(_members, groups))

    def link(role: str, at: Position) -> Link:
        members, group = members_of(groups.item(at[dim])), ("groups", (at[dim],))
        expected, scores = -np.inf, source[replaced(at, dim, members)].astype(float)
        if members.size and source[at] != -np.inf:
            expected = float(source[at]) - np.logaddexp.reduce(scores)
        if not np.isclose(
            float(out[at]), expected if log else np.exp(expected), slack, slack, True
        ):
            raise Disagreement
        if not members.size:
            return Link(None, [], ", as its entry is ignored")
        powers = [
            f"exp({number(x)})" for x in (*scores[:-1][:MOST_TERMS].tolist(), scores.item(-1))
        ]
        total = " + ".join(abridged(powers, members.size))
        share = f"exp({number(source.item(at))}) / {total if members.size == 1 else f'({total})'}"
        near = [
            ("src", replaced(at, dim, n))
            for n in members[abs(members - at[dim]) < WHOLE_ROW].tolist()
        ]
        return Link(
            groups.item(at[dim]), [("src", at), group, *near], f"log({share})" if log else share
        )

    axes = letters(out.ndim)
    share = f"exp({ref('src', axes)}) / the sum of exp(src) over its group"
    words = Drawing(
        "Each entry is weighed against its own group, whose shares add up to 1.",
        "A colour is a group.",
        f"{ref('out', axes)} = {f'log({share})' if log else share}",
    )
    operands = {"src": source, "groups": borrow_index(call.arguments["groups"])}
    facts = Linked.trace(operands, {"out": out}, link, words, focus, [dim], dim == out.ndim - 2)
    # Of many entries, only the groups in the window are kept.
    kept = groups.copy() if groups.size <= KEPT_INDEX else None
    known = {n: members_of(groups.item(n)) for n in facts.arrays["out"].window[dim]}

    def find(at: Position) -> list[Source] | None:
        members = known.get(at[dim]) if kept is None else _members(kept, kept.item(at[dim]))
        return (
            None if members is None else [("src", replaced(at, dim, n)) for n in members.tolist()]
        )

    return replace(facts, find=find, meanings={Look.DIM: "ignored"})


def _members(groups: Array, group: int) -> Array:
    return np.empty(0, np.int64) if group == NOWHERE else np.flatnonzero(groups == group)

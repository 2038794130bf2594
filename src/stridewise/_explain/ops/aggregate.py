"""The ops that work by group: aggregate, segment_csr and group_softmax.

The first two are traced and drawn as scatters. A colour is a group.
"""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from ..._api import passes
from ..._backends.cpu.statistics import fill_for
from ..._errors import StridewiseError
from ..._frameworks import FRAMEWORKS, NUMPY, borrow
from ..._primitives.aggregate import AGGREGATE, Aggregate
from ..._rules.dtypes import Array, converts, float_limits, native_dtype
from ..._rules.literals import LITERALS
from ..._rules.reducers import COUNT, REDUCERS, STATISTICS, Vjp
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import replaced
from ..render.grids import chosen_formulas, grid, key, legend_for, tones_of
from ..render.scene import Drawing, Look, Paint
from ..render.words import MOST_TERMS, abridged, letters, number, ref
from ..snapshot import KEPT_INDEX, Position, Snapshot, Source, focus_in, positions, window_around
from ..step import Disagreement, Facts, Site, draw
from .advice import Advice
from .call import (
    NOWHERE,
    Call,
    borrow_index,
    borrow_with_mask,
    dim_of,
    group_count,
    landing_index,
    segment_of_each,
)
from .landing import DimRoute, SegmentRoute
from .scatter import DimRule, ScatterOperands
from .signatures import Family, Library


def aggregate_in(call: Call, src: Any) -> Aggregate:
    """The primitive for an aggregate's first reducer, which knows the dtypes of its terms and its
    result. `src` is the call's own, or an array of it."""
    given, reducer = call.arguments, call.reducer
    src = given["src"] if FRAMEWORKS[type(given["src"])] is not NUMPY else np.ma.getdata(src)
    asked = passes.asked_dtype(given.get("dtype"), given.get("out"), reducer)
    return AGGREGATE.along(
        0,
        reducer=reducer,
        dtype=passes.dtype_options(reducer, src, asked)[0],
        correction=passes.checked_correction(given.get("correction", 1)),
        default_float=passes.default_float(FRAMEWORKS[type(src)]),
    )


def read_aggregate(call: Call) -> ScatterOperands:
    arguments = call.arguments
    source = borrow_with_mask(call, "src", borrow)
    statistics = aggregate_in(call, source)
    if isinstance(arguments["src"], LITERALS) and arguments.get("out") is not None:
        source = statistics.fitted("src", arguments["src"], borrow(arguments["out"]).dtype)
    groups, take = landing_index(call, "groups"), None
    indices = {"groups": borrow_with_mask(call, "groups")}
    if arguments.get("take") is not None:
        take, indices["take"] = landing_index(call, "take"), borrow_with_mask(call, "take")
        if call.ignored("take") is not None or is_masked_array(indices["take"]):
            groups = np.where(take == NOWHERE, NOWHERE, groups.astype(np.int64))

    def operand(role: str, given: Any) -> Array:
        if isinstance(given, LITERALS):
            return statistics.fitted(role, given, source.dtype)
        return borrow(given) if role == "fill" else borrow_with_mask(call, role, borrow)

    reducer, dim = statistics.reducer, dim_of(call, source.ndim)
    weight = None if arguments.get("weight") is None else operand("weight", arguments["weight"])
    dtype = native_dtype(statistics.result_dtype(reducer, source.dtype))
    given = passes.fills_by_reducer(arguments.get("fill"), call.reducers, bool(call.several))[0]
    fill = fill_for(reducer, dtype) if given is None or reducer is COUNT else operand("fill", given)
    with np.errstate(all="ignore"):
        fill = fill.astype(dtype, copy=False)
    rule = DimRule(
        reducer=reducer,
        skipna=call.skipna,
        correction=statistics.correction,
        include_self=False,
        source_role="src",
        fill_shape=fill.shape,
        dim=dim,
        by_element=False,
        index_role="groups",
        weight_shape=None if weight is None else weight.shape,
    )
    start = np.broadcast_to(fill, replaced(source.shape, dim, group_count(call)))
    route = DimRoute(dim, groups, False, "groups", take)
    term_dtype = statistics.term_dtype(source.dtype)
    return ScatterOperands(rule, route, start, source, indices, weight, term_dtype)


def read_segment(call: Call) -> ScatterOperands:
    source, indptr = borrow(call.arguments["src"]), borrow(call.arguments["indptr"])
    dim, by_element = indptr.ndim - 1, indptr.ndim > 1
    groups = segment_of_each(indptr, source.shape[dim])
    if by_element:
        lying = groups.reshape(groups.shape + (1,) * (source.ndim - groups.ndim))
        groups = np.broadcast_to(lying, source.shape)
    rule = DimRule(
        reducer=call.reducer,
        include_self=False,
        source_role="src",
        fill_shape=(),
        dim=dim,
        by_element=by_element,
        index_role="indptr",
    )
    shape = replaced(source.shape, dim, indptr.shape[-1] - 1)
    start = np.broadcast_to(np.zeros((), source.dtype), shape)
    route = SegmentRoute(dim, groups, by_element, "indptr", offset_rows=indptr.shape[:-1])
    return ScatterOperands(rule, route, start, source, {"indptr": indptr})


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


@dataclass(frozen=True)
class Normalised(Facts):
    dim: int
    log: bool
    src: Snapshot
    groups: Snapshot
    out: Snapshot
    members: dict[int, Array]  # For each entry in the window, the entries of its group.
    focus: Position | None
    kept_groups: Array | None

    @classmethod
    def trace(cls, call: Call, focus: Position | None) -> "Normalised":
        source, groups = borrow(call.arguments["src"]), landing_index(call, "groups")
        dim, log = dim_of(call, source.ndim), bool(call.arguments.get("log"))
        focus = focus_in(source.shape, focus)
        window = window_around(source.shape, focus)
        members = {entry: _members(groups, entry) for entry in window[dim]}
        expected = {
            at: _log_share(source[at], source[replaced(at, dim, members[at[dim]])])
            for at in positions(window)
        }
        return cls(
            dim,
            log,
            Snapshot.of(source, window),
            Snapshot.of(borrow_index(call.arguments["groups"]), (window[dim],)),
            Snapshot(source.shape, window, expected),
            members,
            focus,
            groups.copy() if groups.size <= KEPT_INDEX else None,
        )

    def checked(self, result: Any) -> "Normalised":
        values = borrow(result)
        real = self.out.retaken(values)
        if real is None:
            raise Disagreement
        found, logs = (np.array([*one.values.values()], float) for one in (real, self.out))
        slack = float(float_limits(values.dtype).eps) ** 0.5
        with np.errstate(all="ignore"):
            expected = logs if self.log else np.exp(logs)
            if not np.allclose(found, expected, slack, slack, equal_nan=True):
                raise Disagreement
        return replace(self, out=real)

    def sources(self, at: Position) -> list[Source] | None:
        entry = at[self.dim]
        if entry in self.members:
            members = self.members[entry]
        elif self.kept_groups is None:
            return None
        else:
            members = _members(self.kept_groups, entry)
        return [("src", replaced(at, self.dim, member)) for member in members.tolist()]

    @property
    def along(self) -> int:
        return self.dim

    @property
    def is_whole(self) -> bool:
        return self.out.whole


def _members(groups: Array, entry: int) -> Array:
    group = groups.item(entry)
    return np.empty(0, np.int64) if group == NOWHERE else np.flatnonzero(groups == group)


def _log_share(score: Any, scores: Array) -> float:
    if not scores.size or score == -np.inf:
        return -np.inf
    with np.errstate(all="ignore"):
        return float(float(score) - np.logaddexp.reduce(scores.astype(float)))


@draw.register
def _draw(facts: Normalised, site: Site) -> Drawing:
    names = site.names
    dim, groups = facts.dim, facts.groups.values
    tones = tones_of(groups[entry,] for entry, members in facts.members.items() if members.size)

    def of_entry(entry: int) -> Paint:
        if not facts.members[entry].size:
            return Paint(Look.DIM)
        return Paint(Look.LIT, tones[groups[entry,]])

    out = {}
    for position in facts.out.values:
        members = facts.members[position[dim]]
        near = (replaced(position, dim, entry) for entry in facts.members if entry in members)
        out[position] = replace(
            of_entry(position[dim]),
            sources=(*(key("src", cell) for cell in near), key("groups", (position[dim],))),
            formula=_formula(facts, position),
            focus=position == facts.focus,
        )
    formulas, worked = chosen_formulas(out, [dim], facts.focus)
    if worked is not None:
        out[worked] = replace(out[worked], focus=True)
    axes, upright = letters(len(facts.out.shape)), dim == len(facts.out.shape) - 2
    grids = [
        grid("src", names, facts.src, lambda p: of_entry(p[dim]), marked=[dim]),
        grid("groups", names, facts.groups, lambda p: of_entry(p[0]), upright),
        grid("out", names, facts.out, out.__getitem__),
    ]
    share = f"exp({ref('src', axes)}) / the sum of exp(src) over its group"
    return Drawing(
        sentence="Each entry is weighed against its own group, whose shares add up to 1.",
        colours="A colour is a group.",
        rule=f"{ref('out', axes)} = {f'log({share})' if facts.log else share}",
        grids=grids,
        legend=legend_for(grids, {Look.DIM: "ignored"}),
        formulas=formulas,
    )


def _formula(facts: Normalised, position: Position) -> str:
    members, value = facts.members[position[facts.dim]], number(facts.out.values[position])
    if not members.size:
        return f"{ref('out', position)} = {value}, as its entry is ignored"

    def power(entry: int) -> str:
        cell = replaced(position, facts.dim, entry)
        known = facts.src.values.get(cell)
        return f"exp({ref('src', cell) if known is None else number(known)})"

    listed = [*members[:-1][:MOST_TERMS].tolist(), members.item(-1)]
    total = " + ".join(abridged([*map(power, listed)], members.size))
    share = f"{power(position[facts.dim])} / {total if members.size == 1 else f'({total})'}"
    return f"{ref('out', position)} = {f'log({share})' if facts.log else share} = {value}"

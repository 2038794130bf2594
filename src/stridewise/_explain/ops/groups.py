"""Making groups from labels, and the ops that work within each group. A colour is a group."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._api.groupby import labels_in
from ..._api.groups import Groups
from ..._api.labels import in_memory
from ..._api.within_groups import group_quantile, group_topk
from ..._frameworks import borrow
from ..._rules.dtypes import Array, float_limits
from ..arrays import is_missing, results_in, shape_of
from ..positions import Position, Source, ravel, unravel
from ..render.scene import Drawing, Look
from ..render.words import abridged, counted, folded, listed, number, operand, ref, sample
from ..snapshot import KEPT_INDEX, WHOLE_CELLS, value_at
from ..step import Disagreement
from .advice import Advice
from .call import NOWHERE, Call, borrow_index, borrow_with_mask, dim_of, landing_index
from .linked import Link, Linked, check

COLOURS = "A colour is a group."


def trace_grouping(call: Call, groups: Groups, focus: Position | None) -> Linked:
    """Of `groupby` and `bins`. The results are each entry's group, and each group's keys."""
    index, is_bins = borrow_index(groups), call.op == "bins"
    labels = _binned(call) if is_bins else _labels(call)
    keys = results_in(groups.keys)
    results = {f"keys{n}" if len(keys) > 1 else "keys": one for n, one in enumerate(keys)}
    roles = ["values"] if is_bins else [*labels]

    def link(role: str, at: Position) -> Link:
        if role != "out":
            return Link(at[0], [], number(value_at(results[role], at)))
        group, cells = index.item(at), [(role, at) for role in roles]
        if group == NOWHERE:
            return Link(None, cells, f", as {'it is in no bin' if is_bins else 'it lacks a label'}")
        held = [number(value_at(labels[role], at)) for role in roles]
        if is_bins:
            low, high = (number(value_at(labels["edges"], group + n)) for n in (0, 1))
            sign = "<=" if group == groups.size - 1 else "<"
            formula, upper = f", as {low} <= {held[0]} {sign} {high}", [("edges", (group + 1,))]
            return Link(group, [*cells, ("edges", (group,))], formula, upper)
        for role, own in zip(roles, keys, strict=True):
            check(own[group, None], np.ma.getdata(labels[role])[(*at, None)])
        return Link(group, cells, f", the group of {listed(held)}")

    sentence = "Entries with equal labels make a group. Groups are numbered in their keys' order."
    if is_bins:
        sentence = "A value is in the bin between two edges. A bin's key is its left edge."
    words = Drawing(f"{sentence} out is each entry's group.", COLOURS)
    facts = Linked.trace(labels, {"out": index} | results, link, words, focus, upright=True)
    meanings = {Look.DIM: "in no group", Look.HIDDEN: "an upper edge"}
    return replace(facts, find=lambda at: [(role, at) for role in roles], meanings=meanings)


def _labels(call: Call) -> dict[str, Array]:
    """Each column of a frame is a label. A missing one is masked."""
    labels: dict[str, Array] = {}
    for role in (role for role in call.places if role != "observed"):
        columns = labels_in(role, call.arguments[role])
        for n, (codes, keys, _) in enumerate(columns):
            values = np.ma.array(np.empty(codes.shape, keys.dtype), mask=True)
            values[codes != NOWHERE] = keys[codes[codes != NOWHERE]]
            labels[f"{role}.{n}" if len(columns) > 1 else role] = values
    return labels


def _binned(call: Call) -> dict[str, Array]:
    read = {role: in_memory(role, call.arguments[role]) for role in ("values", "edges")}
    return {r: x if mask is None else np.ma.array(x, mask=mask) for r, (x, mask) in read.items()}


def group_keys(call: Call) -> Advice | None:
    groups = call.arguments["groups"]
    if not isinstance(groups, Groups) or groups._grouping is None or not groups.size:
        return None
    named = []
    for group in sample(groups.size):
        key = [number(value_at(keys, group)) for keys in groups._grouping.keys]
        named.append(key[0] if len(key) == 1 else f"({', '.join(key)})")
    return Advice(f"The groups' keys, in order: {', '.join(abridged(named, groups.size))}.")


class _Cell(NamedTuple):
    """A result cell, and the values of its group that it is worked out from."""

    real: Array  # Of one element.
    terms: Array
    place: int  # That of its own entry among the terms, or else its rank, or which q it is for.
    name: Callable[[int], str]  # Of the term at a place.

    def sides(self, places: list[int]) -> tuple[list[str], list[str]]:
        """These terms by name, and by value."""
        return [*map(self.name, places)], [operand(value_at(self.terms, n)) for n in places]


# A cell's formula, and the places of the terms that it takes. None stands for all of them.
_Worked = tuple[str, list[int] | None]


def _softmax(call: Call, cell: _Cell) -> _Worked:
    scores, log = cell.terms.astype(float), call.arguments.get("log")
    own, slack = scores.item(cell.place), float(float_limits(cell.real.dtype).eps) ** 0.5
    expected = own if own == -np.inf else own - np.logaddexp.reduce(scores)
    if not np.isclose(cell.real.item(), expected if log else np.exp(expected), slack, slack, True):
        raise Disagreement
    powers = [f"exp({number(scores.item(n))})" for n in sample(scores.size)]
    total = " + ".join(abridged(powers, scores.size))
    share = f"exp({number(own)}) / {total if scores.size == 1 else f'({total})'}"
    return f"log({share})" if log else share, None


def _statistic(call: Call, cell: _Cell) -> _Worked:
    check(cell.real, cell.terms, call.reducer)
    sides = cell.sides(sample(cell.terms.size))
    return " = ".join(folded(call.reducer, side, cell.terms.size) for side in sides), None


def _quantile(call: Call, cell: _Cell) -> _Worked:
    q, terms = np.ravel(borrow(call.arguments["q"])).item(cell.place), cell.terms
    check(cell.real, group_quantile(terms, np.zeros(terms.size, int), q))
    order = np.argsort(terms, kind="stable")
    if terms[order[-1]] != terms[order[-1]]:  # A NaN is sorted last, and spreads to the result.
        q = 1
    below, part = divmod(q * (terms.size - 1), 1)
    places = order[int(below) :][: 2 if part else 1].tolist()
    if not part:
        return cell.name(places[0]), places
    sides = cell.sides(places)
    return " = ".join(f"{a} + {number(part)}*({b} - {a})" for a, b in sides), places


def _top(call: Call, cell: _Cell) -> _Worked:
    terms, largest = cell.terms, call.arguments.get("largest", True)
    if cell.place >= terms.size:
        return f", as its group has only {counted(terms.size, 'value')}", []
    ranking = group_topk(terms, np.zeros(terms.size, int), cell.place + 1, largest=largest)[1]
    check(cell.real, terms[ranking[:, cell.place]])
    return cell.name(place := ranking.item(cell.place)), [place]


# For each op: how it works out a cell, and what it does in words.
_WITHIN_GROUPS: dict[str, tuple[Callable[[Call, _Cell], _Worked], str]] = {
    "group_softmax": (_softmax, "Each entry gets its share of its group. The shares add up to 1."),
    "group_cumsum": (_statistic, "Each entry is added to the earlier ones of its group."),
    "group_transform": (_statistic, "Each entry gets the {} of its whole group."),
    "group_quantile": (_quantile, "Each group is sorted, and read at the fraction q of the way."),
    "group_topk": (_top, "out lists each group's {} values, and entries where they were."),
}


def trace_within_groups(call: Call, returned: Any, focus: Position | None) -> Linked:
    source, groups = borrow_with_mask(call, "src", borrow), landing_index(call, "groups")
    results = dict(zip(("out", "entries"), map(borrow, results_in(returned)), strict=False))
    op, dim, label_shape = call.op, dim_of(call, source.ndim), groups.shape
    lead = len(shape_of(call.arguments.get("q", 0)))  # Several q add a leading dim.
    # The result's dims that stand for an entry, or else for a group and a rank in it.
    own = slice(lead + dim, results["out"].ndim - source.ndim + dim + groups.ndim)
    by_entry, known = op not in ("group_quantile", "group_topk"), dict[Position, Array]()

    def src_cell(at: Position, entry: Any) -> Position:
        return *at[lead : own.start], *unravel(entry, label_shape), *at[own.stop :]

    def cells_of(at: Position, entries: list[int]) -> list[Source]:
        pairs = ((("src", src_cell(at, n)), ("groups", unravel(n, label_shape))) for n in entries)
        return [cell for pair in pairs for cell in pair]

    def entries_under(at: Position, groups: Array) -> tuple[int, Array]:
        group = groups.item(at[own]) if by_entry else at[own.start]
        end = ravel(at[own], label_shape) + 1 if op == "group_cumsum" else None
        return group, np.flatnonzero(groups.ravel()[: 0 if group == NOWHERE else end] == group)

    def link(role: str, at: Position) -> Link:
        if role == "entries":
            found = link("out", at)
            if found.sources and found.sources[0][1] != src_cell(at, results[role].item(at)):
                raise Disagreement
            return found._replace(formula=found.formula and f", the entry of {ref('out', at)}")
        group, entries = entries_under(at, groups)
        terms = source[src_cell(at, entries)]
        present = ~is_missing(terms) if call.skipna else np.ones(terms.size, bool)
        known[at] = entries = entries[present]
        if group == NOWHERE or (op == "group_cumsum" and not present[-1]):
            known[at] = entries[:0]
            return Link(None, [], f", as its entry is {'ignored' if group < 0 else 'skipped'}")
        if not entries.size:
            return Link(None, [], ", as its group has no values")
        place = at[0] if lead else at[own.stop - 1] * (op == "group_topk")
        if by_entry:
            place = int(entries.searchsorted(ravel(at[own], label_shape)))

        def name(n: int) -> str:
            return ref("src", src_cell(at, entries.item(n)))

        cell = _Cell(results[role][(*at, None)], np.ma.getdata(terms)[present], place, name)
        formula, places = _WITHIN_GROUPS[op][0](call, cell)
        # Of a large group, only the entries near this one can be in the window.
        near = entries[max(place - WHOLE_CELLS, 0) : place + WHOLE_CELLS].tolist()
        taken = entries[place:][:1].tolist() + near if places is None else entries[places].tolist()
        return Link(group if taken else None, cells_of(at, taken), formula, cells_of(at, near))

    kind = "largest" if call.arguments.get("largest", True) else "smallest"
    words = Drawing(_WITHIN_GROUPS[op][1].format(call.arguments.get("reduce", kind)), COLOURS)
    operands = {"src": source, "groups": borrow_with_mask(call, "groups")}
    dims, upright = range(dim, dim + groups.ndim), dim == source.ndim - 2
    facts = Linked.trace(operands, results, link, words, focus, dims, upright)
    # A copy of the groups cannot tell which values are missing.
    kept = groups.copy() if groups.size <= KEPT_INDEX and not call.skipna else None

    def find(at: Position) -> list[Source] | None:
        entries = known.get(at) if kept is None else entries_under(at, kept)[1]
        return None if entries is None else [("src", src_cell(at, n)) for n in entries.tolist()]

    meanings = {Look.DIM: "takes no part", Look.HIDDEN: "passed over"}
    return replace(facts, find=find, meanings=meanings)

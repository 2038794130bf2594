"""The picture of any op that can say, of each result cell, which cells it came from.

The op's family supplies those `Link`s. This file checks them, colours the cells and picks formulas.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..._api.by_group import aggregate
from ..._rules.dtypes import Array, double, float_limits, is_number
from ..._rules.reducers import ASSIGN, VAR, Reducer, Vjp
from ..positions import Position, Source, focus_in
from ..render.scene import DIM, PLAIN, Drawing, Keyed, Look, Paint, grid, key, legend_for, line_of
from ..render.words import number, ref
from ..snapshot import Snapshot, same_value, value_at
from ..step import Disagreement, Facts, Site, draw

MOST_OPERANDS = 4  # Of more, only those that the window reads are drawn.
ALL_FORMULAS = 9
SOME_FORMULAS = 4
_UNREAD = {Look.DIM: "not read"}
UNCOLOURED = "uncoloured"  # The group of a cell that takes part, and has no one colour.


class Link(NamedTuple):
    group: Any  # Cells of one group have one colour. None for a cell that nothing reaches.
    sources: Sequence[Source]  # Of very many, only some.
    formula: str
    passed: Sequence[Source] = ()  # Cells that it looked at or wrote over, and did not take.
    rank: int | None = 0  # The formulas of low rank are shown first, and those of none are not.
    origin: str = ""  # Written in the cell.
    source_groups: Sequence[Any] = ()  # If the sources are not all of the cell's own group.


@dataclass(frozen=True)
class Linked(Facts):
    arrays: dict[str, Snapshot]  # The operands, and then the results.
    links: dict[Source, Link]
    words: Drawing  # With no grids yet.
    focus: Position | None
    dims: Sequence[int]  # Those that the op works along.
    upright: bool  # Whether arrays of one dim line up with the rows of the others.
    marked: str  # The array that has `dims`.
    complete: Collection[str]  # The operands in which a cell with no link takes no part.
    meanings: Mapping[Look, str]
    alike: Sequence[int] = ()  # The result's dims along which every line has the same formulas.
    find: Callable[[Position], list[Source] | None] = lambda at: None
    paints: Mapping[Source, Paint] = field(default_factory=dict)  # In place of the links' own.
    captions: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def trace(
        cls,
        operands: Mapping[str, Array],
        results: Mapping[str, Array],
        link: Callable[[str, Position], Link],
        words: Drawing,
        focus: Position | None,
        dims: Sequence[int] = (),
        upright: bool = False,
        wanted: Sequence[Position] = (),
    ) -> "Linked":
        """After the op. The first result's window has `wanted`.

        `link` raises `Disagreement` for a wrong cell. Its formula stands between the cell's name
        and its value, or after both if it starts with a comma.
        """
        first, *others = results
        focus = focus_in(results[first].shape, focus)
        kept = {first: Snapshot.near(results[first], [focus] if focus else wanted)}
        kept |= {role: Snapshot.near(results[role]) for role in others}
        links, read = {}, defaultdict(list)
        for cell in ((role, at) for role, one in kept.items() for at in one.values):
            found, value = link(*cell), number(kept[cell[0]].values[cell[1]])
            formula = " = ".join(dict.fromkeys([ref(*cell), *found.formula.split(" = "), value]))
            if found.formula.startswith(","):
                formula = f"{ref(*cell)} = {value}{found.formula}"
            links[cell] = found._replace(formula=formula)
        # Every result cell's first source is wanted before any cell's second.
        lists = (links[cell].sources for cell in sorted(links, key=lambda cell: cell[1] != focus))
        for role, at in filter(None, chain(*zip_longest(*lists))):
            read[role].append(at)
        drawn = [role for role in operands if len(operands) <= MOST_OPERANDS or role in read]
        arrays = {role: Snapshot.near(operands[role], read[role]) for role in drawn} | kept
        is_whole = all(one.whole for one in arrays.values())
        marked, complete = next(iter(arrays)), drawn if is_whole else ()
        facts = cls(arrays, links, words, focus, dims, upright, marked, complete, _UNREAD)
        return replace(facts, along=dims[0] if len(dims) == 1 else None, is_whole=is_whole)

    def sources(self, at: Position) -> list[Source] | None:
        return self.find(at)


@draw.register
def _draw(facts: Linked, site: Site) -> Drawing:
    links, first = facts.links, next((role for role, _ in facts.links), "out")
    groups = {group for link in links.values() for group in (link.group, *link.source_groups)}
    looks = {g: Paint(Look.LIT, n) for n, g in enumerate(sorted(groups - {None, UNCOLOURED}))}
    looks |= {None: DIM, UNCOLOURED: PLAIN}
    shown, worked = _chosen({at: one for (role, at), one in links.items() if role == first}, facts)
    paints, claims = dict(facts.paints), defaultdict(list)
    for cell, link in links.items():
        own, keys = looks[link.group], tuple(key(*source) for source in link.sources)
        is_worked = cell == (first, worked)
        paints[cell] = Paint(own.look, own.tone, keys, link.formula, is_worked, link.origin)
        for n, source in enumerate(link.sources):
            group = link.source_groups[n] if link.source_groups else link.group
            claims[source].append(replace(looks[group], focus=is_worked))
        for source in link.passed:
            claims[source].append(Paint(Look.HIDDEN, own.tone))

    def paint(role: str, at: Position) -> Paint:
        unlinked = DIM if role in facts.complete else PLAIN
        return paints.get((role, at)) or _settled(claims[role, at] or [unlinked])

    grids = []
    for role, kept in facts.arrays.items():
        marked = facts.dims if role == facts.marked else ()
        one = grid(role, site.names, kept, partial(paint, role), facts.upright, marked)
        captions = (facts.captions[role],) if role in facts.captions else one.captions
        grids.append(replace(one, is_result=role == first, captions=captions))
    formulas = [Keyed(links[first, at].formula, paints[first, at]) for at in sorted(shown)]
    legend = legend_for(grids, facts.meanings)
    return replace(facts.words, grids=grids, legend=legend, formulas=formulas)


def _settled(claims: Sequence[Paint]) -> Paint:
    """A cell that feeds several groups has no one colour."""
    focus = any(claim.focus for claim in claims)
    lit = [claim for claim in claims if claim.look is Look.LIT]
    if len({claim.tone for claim in lit}) > 1:
        return Paint(focus=focus)
    return replace(lit[0] if lit else claims[0], focus=focus)


def _chosen(links: dict[Position, Link], facts: Linked) -> tuple[list[Position], Position | None]:
    """The cells whose formulas are shown, and the one to outline if those are only a sample.

    Of many, they are the focus and then one of each colour.
    """
    ranked = [at for at, link in links.items() if link.rank is not None or at == facts.focus]
    ranked.sort(key=lambda at: (at != facts.focus, links[at].rank))
    chosen = [at for at in ranked if line_of(at, facts.alike) == line_of(ranked[0], facts.alike)]
    if len(chosen) > ALL_FORMULAS:
        samples = {links[at].group: at for at in reversed(chosen)}.values()
        chosen = sorted(chosen, key=lambda at: at not in samples)[:SOME_FORMULAS]
    return chosen, chosen[0] if len(chosen) < len(ranked) else facts.focus


def check(
    real: Array, terms: Array, reducer: Reducer = ASSIGN, weight: Any = None, **options: Any
) -> None:
    """`real` has one element. The terms are reduced as one group, with `aggregate`'s options."""
    dtype = real.dtype
    if reducer is ASSIGN:
        expected, rounds = terms[-1:].astype(dtype), False
    else:
        rounds = is_number(dtype) and dtype.kind not in "biu"
        if reducer.dtype is None and is_number(dtype):
            options["dtype"] = wide = double(dtype) if rounds else dtype
            terms, weight = terms.astype(wide), None if weight is None else weight.astype(wide)
        elif weight is not None:  # Then it only matters which products are zero.
            terms, weight = np.multiply(terms, weight, dtype=complex), None
        groups = np.zeros(terms.size, np.int64)
        expected = aggregate(terms, groups, reducer.name, size=1, weight=weight, **options)
    if same_value(value_at(real, 0), value_at(expected, 0)):
        return
    if not rounds:
        raise Disagreement
    sizes = abs(terms if weight is None or reducer.gives_floats else terms * weight)
    scale = abs(expected[0]) + (sizes**2 if reducer is VAR else sizes).sum()
    limits, found = float_limits(dtype), real.astype(expected.dtype)[0]
    # This bounds the error of any order of rounding. After a NaN or an overflow, nothing does.
    slack = float(limits.eps) * (scale + (reducer.vjp is Vjp.SOFTMAX)) + float(limits.tiny)
    is_close = abs(found - expected[0]) <= (terms.size + 2) * slack
    if not is_close and (scale <= float(limits.max) or np.isfinite(found + expected[0])):
        raise Disagreement

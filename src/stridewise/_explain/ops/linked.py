"""The picture of any op that can say, of each result cell, which cells it came from.

The op's family supplies those `Link`s. This file colours the cells and picks the formulas.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from ..._rules.dtypes import Array
from ..render.grids import DIM, PLAIN, grid, key, legend_for, line_of
from ..render.scene import Drawing, Keyed, Look, Paint
from ..render.words import number, ref
from ..snapshot import Position, Snapshot, Source, focus_in
from ..step import Facts, Site, draw

MOST_OPERANDS = 4  # Of more, only those that the window reads are drawn.
ALL_FORMULAS = 9
SOME_FORMULAS = 4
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
        complete = drawn if all(one.whole for one in arrays.values()) else ()
        marked, meanings = next(iter(arrays)), {Look.DIM: "not read"}
        return cls(arrays, links, words, focus, dims, upright, marked, complete, meanings)

    @property
    def along(self) -> int | None:
        return self.dims[0] if len(self.dims) == 1 else None

    @property
    def is_whole(self) -> bool:
        return all(one.whole for one in self.arrays.values())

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


def _chosen(
    links: Mapping[Position, Link], facts: Linked
) -> tuple[list[Position], Position | None]:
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

"""A picture for any op that can say, of each result cell, which cells it came from.

The op's family supplies one function that gives such a `Link`. This file chooses the windows,
colours the cells and picks the formulas.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._rules.dtypes import Array
from ..render.grids import DIM, PLAIN, chosen_formulas, grid, key, legend_for, settled, tones_of
from ..render.scene import Drawing, Grid, Look, Paint
from ..render.words import number, ref
from ..snapshot import Position, Snapshot, Source, focus_in
from ..step import Facts, Site, draw

MOST_OPERANDS = 4  # Of more, only those that the window reads are drawn.


class Link(NamedTuple):
    group: Any  # Cells of one group have one colour. None for a cell that nothing reaches.
    sources: Sequence[Source]  # Of very many, only some.
    formula: str  # What stands between the cell's name and its value. From a comma, what follows.
    passed: Sequence[Source] = ()  # Cells that it looked at, and did not take.


@dataclass(frozen=True)
class Linked(Facts):
    arrays: dict[str, Snapshot]  # The operands, and then the results.
    links: dict[Source, Link]
    words: Drawing  # With no grids yet.
    focus: Position | None
    dims: Sequence[int]  # Those of the first operand that the op works along.
    upright: bool  # Whether arrays of one dim line up with the rows of the others.
    find: Callable[[Position], list[Source] | None] = lambda at: None
    meanings: Mapping[Look, str] = field(default_factory=lambda: {Look.DIM: "not read"})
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
        """`link` raises `Disagreement` for a wrong cell. The first result's window has `wanted`."""
        focus = focus_in(next(iter(results.values())).shape, focus)
        near = [[focus] if focus else wanted, *[()] * len(results)]
        kept = {
            role: Snapshot.near(x, at) for (role, x), at in zip(results.items(), near, strict=False)
        }
        with np.errstate(all="ignore"):
            links = {(role, at): link(role, at) for role, one in kept.items() for at in one.values}
        read = defaultdict(list)
        for cell in sorted(links, key=lambda cell: cell[1] != focus):
            for role, at in links[cell].sources:
                read[role].append(at)
        drawn = [role for role in operands if len(operands) <= MOST_OPERANDS or role in read]
        arrays = {role: Snapshot.near(operands[role], read[role]) for role in drawn}
        return cls(arrays | kept, links, words, focus, dims, upright)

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
    tones = tones_of(link.group for link in facts.links.values() if link.group is not None)
    paints, claims = {}, defaultdict(list)
    for cell, link in facts.links.items():
        paint = DIM if link.group is None else Paint(Look.LIT, tones[link.group])
        value = number(facts.arrays[cell[0]].values[cell[1]])
        formula = " = ".join(dict.fromkeys([ref(*cell), link.formula, value]))
        if link.formula.startswith(","):
            formula = f"{ref(*cell)} = {value}{link.formula}"
        paints[cell] = replace(paint, formula=formula, sources=tuple(key(*s) for s in link.sources))
    first = next((role for role, _ in paints), "out")
    cells = {at: paint for (role, at), paint in paints.items() if role == first}
    formulas, worked = chosen_formulas(cells, range(len(next(iter(cells), ()))), facts.focus)
    for cell, link in facts.links.items():
        paint = paints[cell] = replace(paints[cell], focus=cell == (first, worked))
        for source in link.sources if link.group is not None else ():
            claims[source].append(paint)
        for source in link.passed:
            claims[source].append(Paint(Look.HIDDEN))

    def paint_of(role: str, at: Position) -> Paint:
        own = facts.paints.get((role, at)) or paints.get((role, at)) or settled(claims[role, at])
        return own or (DIM if facts.is_whole else PLAIN)

    grids: list[Grid] = []
    for role, kept in facts.arrays.items():
        marked = () if grids else facts.dims
        one = grid(role, site.names, kept, partial(paint_of, role), facts.upright, marked)
        captions = (facts.captions[role],) if role in facts.captions else one.captions
        grids.append(replace(one, is_result=role == first, captions=captions))
    legend = legend_for(grids, facts.meanings)
    return replace(facts.words, grids=grids, legend=legend, formulas=formulas)

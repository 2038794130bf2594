"""group_softmax. A colour is a group."""

from dataclasses import replace

from ..._rules.shapes import replaced
from ..steps.positions import Position
from ..steps.softmax_trace import Normalised
from .grids import Names, chosen_formulas, grid, key, legend_for, tones_of
from .model import Drawing, Look, Paint
from .words import MOST_TERMS, abridged, at, letters, number


def draw(facts: Normalised, names: Names) -> Drawing:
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
    share = f"exp({at('src', axes)}) / the sum of exp(src) over its group"
    return Drawing(
        sentence="Each entry is weighed against its own group, whose shares add up to 1.",
        colours="A colour is a group.",
        rule=f"{at('out', axes)} = {f'log({share})' if facts.log else share}",
        grids=grids,
        legend=legend_for(grids, {Look.DIM: "ignored"}),
        formulas=formulas,
    )


def _formula(facts: Normalised, position: Position) -> str:
    members, value = facts.members[position[facts.dim]], number(facts.out.values[position])
    if not members.size:
        return f"{at('out', position)} = {value}, as its entry is ignored"

    def power(entry: int) -> str:
        cell = replaced(position, facts.dim, entry)
        known = facts.src.values.get(cell)
        return f"exp({at('src', cell) if known is None else number(known)})"

    listed = [*members[:-1][:MOST_TERMS].tolist(), members.item(-1)]
    total = " + ".join(abridged([*map(power, listed)], members.size))
    share = f"{power(position[facts.dim])} / {total if members.size == 1 else f'({total})'}"
    return f"{at('out', position)} = {f'log({share})' if facts.log else share} = {value}"

"""gather and index_select. A colour is an index value: it links index, pick and result."""

from ..steps.gathers import Gathered
from ..steps.layout import Position
from .grids import DIM, PLAIN, Names, chosen_formulas, grid, key, legend_for, tones_of
from .model import Drawing, Look, Paint
from .words import at, letters, number, swapped


def draw(facts: Gathered, names: Names) -> Drawing:
    dim, rank = facts.dim, len(facts.out.shape)
    tones = tones_of(pick[dim] for pick in facts.picks.values())
    out, picked, index = {}, dict[Position, Paint](), dict[Position, Paint]()
    for position, pick in facts.picks.items():
        entry, tone, focus = (
            facts.index_position(position),
            tones[pick[dim]],
            position == facts.focus,
        )
        lookup = at("input", swapped(position, dim, at("index", entry)), ", ")
        value = number(facts.out.values[position])
        formula = f"{at('out', position)} = {lookup} = {at('input', pick)} = {value}"
        sources = key("input", pick), key("index", entry)
        out[position] = Paint(Look.LIT, tone, sources, formula, focus)
        # The focus comes first, so it is the one that marks a shared cell.
        picked.setdefault(pick, Paint(Look.LIT, tone, focus=focus))
        index.setdefault(entry, Paint(Look.LIT, tone, focus=focus))

    unread = DIM if facts.out.whole else PLAIN
    grids = [
        grid("input", names, facts.input, lambda position: picked.get(position, unread)),
        grid("index", names, facts.index, lambda p: index.get(p, PLAIN), upright=dim == rank - 2),
        grid("out", names, facts.out, out.__getitem__),
    ]
    axes = letters(rank)
    chooser = at("index", axes if facts.elementwise else [axes[dim]])
    return Drawing(
        rule=f"{at('out', axes)} = {at('input', swapped(axes, dim, chooser), ', ')}",
        grids=grids,
        legend=legend_for(grids, {Look.DIM: "not read"}),
        formulas=chosen_formulas(dict(sorted(out.items())), dim, facts.elementwise, facts.focus),
    )

"""gather and index_select. A colour is an index value: it links index, pick and result."""

from dataclasses import replace

from ..._rules.shapes import replaced
from ..steps.gather_trace import Gathered
from ..steps.positions import Position
from .grids import DIM, PLAIN, Names, chosen_formulas, grid, key, legend_for, tones_of
from .model import Drawing, Look, Paint
from .words import at, letters, number


def draw(facts: Gathered, names: Names) -> Drawing:
    dim, rank = facts.dim, len(facts.out.shape)
    drawn = {pick for pick in facts.picks.values() if pick in facts.input.values}
    tones = tones_of(pick[dim] for pick in drawn)
    out, picked, index = {}, dict[Position, Paint](), dict[Position, Paint]()
    for position, pick in facts.picks.items():
        entry, focus = facts.index_position(position), position == facts.focus
        # A colour promises a cell to match it, and a window may not reach every pick.
        paint = Paint(Look.LIT, tones[pick[dim]], focus=focus) if pick in drawn else PLAIN
        lookup = at("input", replaced(position, dim, at("index", entry)), ", ")
        value = number(facts.out.values[position])
        formula = f"{at('out', position)} = {lookup} = {at('input', pick)} = {value}"
        sources = key("input", pick), key("index", entry)
        out[position] = replace(paint, sources=sources, formula=formula)
        # The focus comes first, so it is the one that marks a shared cell.
        picked.setdefault(pick, paint)
        index.setdefault(entry, paint)

    unread = DIM if facts.out.whole else PLAIN
    grids = [
        grid("input", names, facts.input, lambda position: picked.get(position, unread)),
        grid("index", names, facts.index, lambda p: index.get(p, PLAIN), upright=dim == rank - 2),
        grid("out", names, facts.out, out.__getitem__),
    ]
    axes = letters(rank)
    chooser = at("index", axes if facts.by_element else [axes[dim]])
    return Drawing(
        rule=f"{at('out', axes)} = {at('input', replaced(axes, dim, chooser), ', ')}",
        grids=grids,
        legend=legend_for(grids, {Look.DIM: "not read"}),
        formulas=chosen_formulas(dict(sorted(out.items())), dim, facts.by_element, facts.focus),
    )

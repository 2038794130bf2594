"""Every kind of gather. A colour is a place in the table: it links index, pick and result."""

from dataclasses import replace
from functools import partial

from ..steps.gather_trace import Choice, Gathered
from ..steps.positions import Position, broadcast_position
from .grids import (
    ALL_FORMULAS,
    DIM,
    PLAIN,
    Names,
    chosen_formulas,
    grid,
    key,
    legend_for,
    line_of,
    tones_of,
)
from .key_words import choice_sentence, lookup_text
from .model import Drawing, Look, Paint
from .words import at, letters, number, slice_noun

MOST_ORIGINS = 36  # A result of more cells has no room to say in each where it came from.


def draw(facts: Gathered, names: Names) -> Drawing:
    addressing, table = facts.addressing, facts.table_role
    dims, rank = addressing.chosen_dims, len(addressing.table)
    cells = (choice.cell for choice in facts.choices.values())
    drawn = {cell for cell in cells if cell is not None and cell in facts.table.values}
    tones = tones_of(line_of(cell, dims) for cell in drawn)
    along = range(len(addressing.shape))[addressing.entry_dims]
    by_cell = len(along) == len(addressing.shape)  # Else whole slices move, and one line tells all.
    small = by_cell and facts.out.whole and len(facts.choices) <= MOST_ORIGINS
    out = {}
    for position, choice in sorted(facts.choices.items()):
        cell = choice.cell
        paint = DIM if cell is None else PLAIN
        # A colour promises a cell to match it, and a window may not reach every pick.
        if cell is not None and cell in drawn:
            paint = Paint(Look.LIT, tones[line_of(cell, dims)])
        sources = [] if cell is None else [(table, cell), *choice.chosen_by]
        out[position] = replace(
            paint,
            sources=tuple(key(*source) for source in sources),
            formula=_formula(facts, position, choice),
            focus=position == facts.focus,
            origin=",".join(map(str, cell)) if cell and small else "",
        )
    still = [position for position, choice in facts.choices.items() if choice.cell == position]
    ranked = out
    if len(out) > ALL_FORMULAS or not by_cell:  # One is worked through.
        ranked = dict(sorted(out.items(), key=lambda item: item[0] in still))
    formulas, worked = chosen_formulas(ranked, along, facts.focus)
    formulas.sort(key=lambda one: [paint.formula for paint in out.values()].index(one.text))
    if worked is not None:
        out[worked] = replace(out[worked], focus=True)

    used: dict[tuple[str, Position], Paint] = {}
    for position in sorted(out, key=lambda position: position != worked):
        choice, paint = facts.choices[position], out[position]
        plain = Paint(paint.look, paint.tone, focus=paint.focus)
        for source in _ignored(facts, position) if choice.cell is None else choice.chosen_by:
            used.setdefault(source, plain)
        if choice.cell is not None:
            used.setdefault((table, choice.cell), plain)

    def paint_of(role: str, position: Position) -> Paint:
        return used.get((role, position), DIM if facts.out.whole and role != "indptr" else PLAIN)

    upright = len(along) == 1 and along[0] == len(addressing.shape) - 2
    grids = [
        grid(table, names, facts.table, partial(paint_of, table), marked=dims),
        *(
            grid(r, names, kept, partial(paint_of, r), upright)
            for r, kept in facts.choosers.items()
        ),
        grid("out", names, facts.out, out.__getitem__),
    ]
    axes = letters(len(addressing.shape))
    lookup = lookup_text(addressing, table, axes)
    ignores = any(choice.cell is None for choice in facts.choices.values())
    colours = f"A colour is one {slice_noun(dims, rank)} of {table}."
    return Drawing(
        sentence=choice_sentence(addressing, "reads"),
        colours=colours if dims else "The coloured cells are read.",
        rule=lookup and f"{at('out', axes)} = {lookup}",
        grids=grids,
        legend=legend_for(grids, {Look.DIM: "not read, or ignored" if ignores else "not read"}),
        formulas=formulas,
    )


def _ignored(facts: Gathered, position: Position) -> list[tuple[str, Position]]:
    entry = position[facts.addressing.entry_dims]
    choosers = (one for one in facts.addressing.choosers if not one.by_place)
    return [(one.role, broadcast_position(entry, one.shape)) for one in choosers]


def _formula(facts: Gathered, position: Position, choice: Choice) -> str:
    value = number(facts.out.values[position])
    if choice.cell is None:
        return f"{at('out', position)} = fill = {value}, as its entry is ignored"
    lookup = lookup_text(facts.addressing, facts.table_role, position) if choice.chosen_by else ""
    stages = [at("out", position), lookup, at(facts.table_role, choice.cell), value]
    return " = ".join(filter(None, stages))

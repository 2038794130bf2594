"""Every kind of gather: each result cell is one cell of a table.

A colour is a place in the table: it links the index, the cell that is read and the result.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._rules.dtypes import Array
from ..arrays import numbers_of, results_in, shape_of
from ..render.grids import (
    ALL_FORMULAS,
    DIM,
    PLAIN,
    chosen_formulas,
    grid,
    key,
    legend_for,
    line_of,
    tones_of,
)
from ..render.scene import Drawing, Look, Paint
from ..render.words import letters, number, ref, slice_noun
from ..snapshot import (
    Position,
    Snapshot,
    Source,
    Window,
    broadcast_position,
    focus_in,
    positions,
    same_value,
    value_at,
    window_around,
)
from ..step import Disagreement, Facts, Site, draw
from .advice import WHOLE_CALL, Advice, Fix
from .call import Call, borrow_row, dim_of
from .lookup import (
    Addressing,
    Lookup,
    choice_sentence,
    elementwise,
    flat_lookup,
    lookup_of,
    lookup_text,
)
from .signatures import Library

MOST_ORIGINS = 36  # A result of more cells has no room to say in each where it came from.


class Choice(NamedTuple):
    """How one result cell was chosen."""

    cell: Position | None  # Of the table. None if its entry is ignored.
    chosen_by: tuple[Source, ...]


@dataclass(frozen=True)
class Gathered(Facts):
    addressing: Addressing
    table_role: str
    table: Snapshot
    choosers: dict[str, Snapshot]
    out: Snapshot
    choices: dict[Position, Choice]  # By result cell, the focus first.
    focus: Position | None
    kept: Lookup | None
    scalar_table: bool
    padding: int | None  # The row of an embedding that gets no gradient.

    @classmethod
    def trace(cls, call: Call, focus: Position | None) -> "Gathered":
        """Runs before the op, since `out=` may overwrite the input or the index."""
        given = call.arguments[call.table_role]
        table = numbers_of(given) if call.like == "key" else borrow_row(given)
        return cls._through(lookup_of(call, table.shape), call, table, focus)

    @classmethod
    def trace_ranking(cls, call: Call, result: Any, focus: Position | None) -> "Gathered":
        """Of `topk` and `sort`, after the op."""
        table = borrow_row(call.arguments["input"])
        if call.arguments["dim"] is None:  # NumPy then sorts the table as one row.
            order = np.argsort(table, None, kind="stable")
            lookup = flat_lookup(table.shape, "indices", order)
            return cls._through(lookup, call, table, focus).checked(result)
        dim = dim_of(call, table.ndim)
        if isinstance(result, tuple | list):
            indices = borrow_row(result[1])
        else:
            indices = np.argsort(table, dim, kind="stable")
            indices = np.flip(indices, dim) if call.arguments.get("descending") else indices
        lookup = elementwise(table.shape, dim, "indices", indices, table.shape)
        return cls._through(lookup, call, table, focus).checked(results_in(result)[0])

    @classmethod
    def _through(
        cls, lookup: Lookup, call: Call, table: Array, focus: Position | None
    ) -> "Gathered":
        addressing = lookup.addressing
        focus = focus_in(addressing.shape, focus)
        window = window_around(addressing.shape, focus)
        cells = sorted(positions(window), key=lambda at: at != focus)
        choices = _choices(lookup, cells)
        read = {at: choice.cell for at, choice in choices.items() if choice.cell is not None}
        return cls(
            addressing,
            call.table_role,
            Snapshot.near(table, list(read.values())),
            _chooser_snapshots(lookup, window, choices),
            Snapshot(
                addressing.shape, window, {at: value_at(table, cell) for at, cell in read.items()}
            ),
            choices,
            focus,
            lookup.kept(),
            scalar_table=not shape_of(call.arguments[call.table_role]),
            padding=_padding_row(call, table),
        )

    def checked(self, result: Any) -> "Gathered":
        real = self.out.retaken(numbers_of(result))
        if real is None or not all(
            same_value(real.values[at], value) for at, value in self.out.values.items()
        ):
            raise Disagreement
        return replace(self, out=real)

    def sources(self, at: Position) -> list[Source] | None:
        at = at or (0,) * len(self.out.shape)
        if at in self.choices:
            cell = self.choices[at].cell
        elif self.kept is None:
            return None
        else:
            cell = self.kept.cell(at)
        return [] if cell is None else [(self.table_role, () if self.scalar_table else cell)]

    @property
    def along(self) -> int | None:
        dims = self.addressing.chosen_dims
        return dims[0] if len(dims) == 1 else None

    @property
    def is_trivial(self) -> bool:
        return not (self.choosers and self.choices)  # One cell, or none.

    @property
    def is_whole(self) -> bool:
        return self.table.whole and self.out.whole


def _padding_row(call: Call, table: Array) -> int | None:
    row = call.arguments.get("padding_idx")
    # `torch.embedding` itself takes -1 for none. The functions over it count from the end.
    if row is None or (
        row < 0 and call.library is Library.TORCH and "max_norm" not in call.arguments
    ):
        return None
    return int(row) % len(table)


def _choices(lookup: Lookup, cells: list[Position]) -> dict[Position, Choice]:
    addressing, choices = lookup.addressing, {}
    by_entry: dict[Position, tuple[Position | None, tuple[Source, ...]]] = {}
    for at in cells:
        entry = at[addressing.entry_dims]
        if entry not in by_entry:
            held = lookup.held(entry)
            by_entry[entry] = held, () if held is None else addressing.choosing(entry, held)
        held, chosen_by = by_entry[entry]
        choices[at] = Choice(None if held is None else addressing.cell(at, held), chosen_by)
    return choices


def _chooser_snapshots(
    lookup: Lookup, window: Window, choices: dict[Position, Choice]
) -> dict[str, Snapshot]:
    """An index is kept where the result is, so that the two line up."""
    entries, kept = window[lookup.addressing.entry_dims], {}
    for role, shape, _, by_place in lookup.addressing.choosers:
        if by_place:
            wanted = [at for one in choices.values() for name, at in one.chosen_by if name == role]
            kept[role] = Snapshot.near(lookup.given[role], wanted)
        else:
            pairs = zip(entries[len(entries) - len(shape) :], shape, strict=True)
            own = tuple((0,) if size == 1 else coordinates for coordinates, size in pairs)
            kept[role] = Snapshot.of(lookup.given[role], own)
    return kept


def unpaired_rows(call: Call) -> Advice | None:
    """For `q[:, a]`, where `a` has one value for each row."""
    if call.like != "key" or len(table := call.table_shape) != 2 or (rows := table[0]) < 2:
        return None
    addressing = lookup_of(call, table).addressing
    if (addressing.chosen_dims, addressing.shape) != ((1,), (rows, rows)):
        return None
    why = f"The slice takes every row for each index value, so out is {rows} by {rows}."
    paired = f"{{input}}[{call.library.value}.arange({rows}), {{index}}]"
    fix = Fix({WHOLE_CALL: paired}, "{}, for one cell of each row")
    return None if addressing.choosers[0].is_mask else Advice(why, [fix])


@draw.register
def _draw(facts: Gathered, site: Site) -> Drawing:
    names = site.names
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
        rule=lookup and f"{ref('out', axes)} = {lookup}",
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
        return f"{ref('out', position)} = fill = {value}, as its entry is ignored"
    lookup = lookup_text(facts.addressing, facts.table_role, position) if choice.chosen_by else ""
    stages = [ref("out", position), lookup, ref(facts.table_role, choice.cell), value]
    return " = ".join(filter(None, stages))

"""Every kind of gather: each result cell is one cell of a table.

A colour is a place in the table: it links the index, the cell that is read and the result.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from typing import Any, Self

import numpy as np

from ..._rules.dtypes import Array
from ..arrays import numbers_of, results_in
from ..positions import Position, Source, focus_in
from ..render.scene import Drawing, Look, line_of
from ..render.words import letters, number, ref, slice_noun
from ..snapshot import Snapshot, Window, value_at, window_on
from ..step import Disagreement, Facts, Site, draw
from .advice import WHOLE_CALL, Advice, Fix
from .call import Call, borrow_row, dim_of
from .linked import UNCOLOURED, Link, Linked
from .lookup import Addressing, Lookup, elementwise, lookup_of
from .signatures import Library

MOST_ORIGINS = 36  # A result of more cells has no room to say in each where it came from.


@dataclass(frozen=True)
class Gathered(Facts):
    addressing: Addressing
    table_role: str
    table: Snapshot
    choosers: dict[str, Snapshot]
    out: Snapshot
    cells: dict[Position, Position | None]  # The table's cell for each of out's, unless ignored.
    chosen_by: dict[Position, tuple[Source, ...]]  # By entry.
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
        dim = None if call.arguments["dim"] is None else dim_of(call, table.ndim)
        if isinstance(result, tuple | list):
            indices = borrow_row(result[1])
        else:
            indices = np.argsort(table, dim, kind="stable")
            indices = np.flip(indices, dim) if call.arguments.get("descending") else indices
        lookup = elementwise(table.shape, dim, "indices", indices, table.shape)
        return cls._through(lookup, call, table, focus).checked(results_in(result)[0])

    @classmethod
    def _through(cls, lookup: Lookup, call: Call, table: Array, focus: Position | None) -> Self:
        addressing = lookup.addressing
        focus = focus_in(addressing.shape, focus)
        window = window_on(addressing.shape, [focus])
        cells = {at: lookup.cell(at) for at in sorted(product(*window), key=lambda p: p != focus)}
        entries = dict.fromkeys(at[addressing.entry_dims] for at in cells)
        chosen_by = {entry: lookup.choosing(entry) for entry in entries}
        read = {at: cell for at, cell in cells.items() if cell is not None}
        values = {at: value_at(table, cell) for at, cell in read.items()}
        kept = Snapshot.near(table, [*read.values()])
        out, dims = Snapshot(addressing.shape, window, values), addressing.chosen_dims
        return cls(
            addressing,
            call.table_role,
            kept,
            _chooser_snapshots(lookup, window, [*chain(*chosen_by.values())]),
            out,
            cells,
            chosen_by,
            focus,
            lookup.kept(),
            scalar_table=not call.table_shape,
            padding=_padding_row(call, table),
            along=dims[0] if len(dims) == 1 else None,
            is_trivial=not (addressing.choosers and cells),  # One cell, or none.
            is_whole=kept.whole and out.whole,
        )

    def checked(self, result: Any) -> "Gathered":
        real = numbers_of(result)
        real = real if real.ndim else real.reshape(self.out.shape)  # It was traced as one row.
        if real.shape != self.out.shape or not self.out.agrees(partial(value_at, real)):
            raise Disagreement
        return replace(self, out=Snapshot.of(real, self.out.window))

    def sources(self, at: Position) -> list[Source] | None:
        at = at or (0,) * len(self.out.shape)
        if at not in self.cells and self.kept is None:
            return None
        cell = self.cells[at] if self.kept is None else self.kept.cell(at)
        return [] if cell is None else [(self.table_role, () if self.scalar_table else cell)]


def _padding_row(call: Call, table: Array) -> int | None:
    row = call.arguments.get("padding_idx")
    # `torch.embedding` itself takes -1 for none. The functions over it count from the end.
    is_none = row == -1 and call.library is Library.TORCH and "max_norm" not in call.arguments
    return None if row is None or is_none else int(row) % len(table)


def _chooser_snapshots(lookup: Lookup, window: Window, used: list[Source]) -> dict[str, Snapshot]:
    """An index is kept where the result is, so that the two line up."""
    entries, kept = window[lookup.addressing.entry_dims], {}
    for role, shape, _, by_place in lookup.addressing.choosers:
        if by_place:
            kept[role] = Snapshot.near(lookup.given[role], [at for r, at in used if r == role])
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
    addressing, table, out = facts.addressing, facts.table_role, facts.out
    dims, axes = addressing.chosen_dims, letters(len(out.shape))
    along = range(len(axes))[addressing.entry_dims]
    alike = [dim for dim in range(len(axes)) if dim not in along]
    has_room = not alike and out.whole and len(facts.cells) <= MOST_ORIGINS

    def link(at: Position) -> Link:
        cell, chosen_by = facts.cells[at], facts.chosen_by[at[addressing.entry_dims]]
        name, value = ref("out", at), number(out.values[at])
        if cell is None:
            return Link(None, chosen_by, f"{name} = fill = {value}, as its entry is ignored")
        lookup = addressing.formula(table, at) if chosen_by else ""
        stages = name, lookup, ref(table, cell), value
        # A colour promises a cell to match it, and a window may not reach every one.
        group = line_of(cell, dims) if cell in facts.table.values else UNCOLOURED
        formula, origin = " = ".join(filter(None, stages)), ",".join(map(str, cell)) * has_room
        return Link(group, [(table, cell), *chosen_by], formula, rank=cell == at, origin=origin)

    colours = f"A colour is one {slice_noun(dims, len(addressing.table))} of {table}."
    lookup = addressing.formula(table, axes)
    rule = lookup and f"{ref('out', axes)} = {lookup}"
    colours = colours if dims else "The coloured cells are read."
    words = Drawing(addressing.sentence("reads"), colours, rule)
    arrays = {table: facts.table, **facts.choosers, "out": out}
    links = {("out", at): link(at) for at in sorted(facts.cells)}
    upright, complete = [*along] == [len(axes) - 2], arrays.keys() - {"indptr"} if out.whole else ()
    meanings = {Look.DIM: "not read" + ", or ignored" * (None in facts.cells.values())}
    picture = Linked(
        arrays, links, words, facts.focus, dims, upright, table, complete, meanings, alike
    )
    return draw(picture, site)

"""Every kind of gather: each result cell is one cell of a table."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._rules.dtypes import Array
from .call import Call, Disagreement, Source
from .index_reading import borrow_row, dim_of
from .inspection import numbers_of, shape_of
from .lookup import Addressing, Lookup
from .lookup_reading import elementwise, flat_lookup, lookup_of
from .positions import Position
from .signatures import Library
from .snapshot import Snapshot, Window, focus_in, positions, same_value, value_at, window_around


class Choice(NamedTuple):
    """How one result cell was chosen."""

    cell: Position | None  # Of the table. None if its entry is ignored.
    chosen_by: tuple[Source, ...]


@dataclass(frozen=True)
class Gathered:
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
            return cls._through(flat_lookup(table.shape, "indices", order), call, table, focus)
        dim = dim_of(call, table.ndim)
        if isinstance(result, tuple | list):
            indices = borrow_row(result[1])
        else:
            indices = np.argsort(table, dim, kind="stable")
            indices = np.flip(indices, dim) if call.arguments.get("descending") else indices
        lookup = elementwise(table.shape, dim, "indices", indices, table.shape)
        return cls._through(lookup, call, table, focus)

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

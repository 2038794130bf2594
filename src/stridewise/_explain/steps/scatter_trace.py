"""Every kind of scatter and aggregate: each result cell folds the entries that land on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._hosts import borrow
from ..._rules.dtypes import Array
from ..._rules.reducers import ASSIGN, Reducer
from ..._rules.shapes import Shape, replaced
from .call import Disagreement, Source
from .folding import Check, check_for
from .lookup import Addressing
from .positions import Position, broadcast_position
from .routes import Arrivals, Route
from .snapshot import WHOLE_ROW, Snapshot, Window, focus_in, window_around, window_on


@dataclass(frozen=True)
class Term:
    """One entry's part in a result cell."""

    chosen_by: tuple[Source, ...]
    source_at: Position
    value: Any
    weight_at: Position | None = None
    weight: Any = None


@dataclass(frozen=True)
class Landing:
    arrivals: Arrivals
    terms: tuple[Term, ...]  # The first few and the last, where there are very many.
    check: Check

    @property
    def count(self) -> int:
        return self.arrivals.entries.size


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How one call combines what lands."""

    reducer: Reducer
    include_self: bool
    source_role: str
    scalars: frozenset[str] = frozenset()
    alpha: Any = 1
    fill_shape: Shape | None = None  # Set where there is no input, as for aggregate.

    @property
    def dims(self) -> tuple[int, ...]:
        """The result's dims along which the index chooses."""
        raise NotImplementedError

    def source_position(self, at: Position, read: Any) -> Position:
        """`read` is one of an `Arrivals`' reads, or the array of them all."""
        raise NotImplementedError

    def weight_position(self, at: Position, entry: Any) -> Position | None:
        return None

    def sources(self, at: Position, arrivals: Arrivals) -> list[Source]:
        pairs = list(zip(arrivals.entries.tolist(), arrivals.reads.tolist(), strict=True))
        found: list[Source] = []
        if self.fill_shape is None and (self.include_self or not pairs):
            found.append(("input", () if "input" in self.scalars else at))
        elif self.fill_shape and not pairs:
            found.append(("fill", broadcast_position(at, self.fill_shape)))
        for entry, read in pairs[-1:] if self.reducer is ASSIGN else pairs:
            found.append((self.source_role, self.source_position(at, read)))
            if weight_at := self.weight_position(at, entry):
                found.append(("weight", weight_at))
        return found


@dataclass(frozen=True, kw_only=True)
class DimRule(Rule):
    dim: int
    by_element: bool
    index_role: str
    weight_shape: Shape | None = None

    @property
    def dims(self) -> tuple[int, ...]:
        return (self.dim,)

    def source_position(self, at: Position, read: Any) -> Position:
        return () if self.source_role in self.scalars else replaced(at, self.dim, read)

    def weight_position(self, at: Position, entry: Any) -> Position | None:
        if self.weight_shape is None:
            return None
        columns = self.weight_shape[1:]
        return (entry, *broadcast_position(at[self.dim + 1 :][: len(columns)], columns))


@dataclass(frozen=True, kw_only=True)
class KeyRule(Rule):
    addressing: Addressing
    source_shape: Shape

    @property
    def dims(self) -> tuple[int, ...]:
        return self.addressing.chosen_dims

    def source_position(self, at: Position, read: Any) -> Position:
        entry = read.astype(np.int64) if isinstance(read, np.ndarray) else read
        return broadcast_position(self.addressing.result_position(at, entry), self.source_shape)


@dataclass(frozen=True)
class Operands:
    """The borrowed arrays of one call."""

    rule: Rule
    route: Route
    start: Array  # What a cell holds if nothing lands on it.
    source: Array
    indices: dict[str, Array]  # As the user gave them, by role.
    weight: Array | None = None

    def land(self, at: Position, arrivals: Arrivals) -> Landing:
        rule, entries = self.rule, arrivals.entries
        start = self.start[(*at, None)]
        if not entries.size:
            return Landing(arrivals, (), check_for(start, ASSIGN, self.start.dtype))
        cells: Any = (*rule.source_position(at, arrivals.reads), ...)
        values = self.source[cells]
        if values.shape != entries.shape:
            values = np.broadcast_to(values, entries.shape)
        if self.weight is not None:
            values = values * self.weight[rule.weight_position(at, entries)]
        if rule.alpha != 1:
            values = values * np.asarray(rule.alpha).astype(values.dtype)
        if rule.include_self:
            values = np.concatenate([start, values.astype(start.dtype)])
        shown = sorted({*range(min(entries.size, WHOLE_ROW)), entries.size - 1})
        terms = map(
            partial(self._term, at), entries[shown].tolist(), arrivals.reads[shown].tolist()
        )
        return Landing(arrivals, tuple(terms), check_for(values, rule.reducer, self.start.dtype))

    def _term(self, at: Position, entry: int, read: int) -> Term:
        source_at = self.rule.source_position(at, read)
        weight_at = self.rule.weight_position(at, entry)
        weight = None if self.weight is None or not weight_at else self.weight.item(weight_at)
        value = self.source.item(source_at)
        return Term(self.route.choosing(at, entry), source_at, value, weight_at, weight)

    def snapshots(self, window: Window, terms: Sequence[Term]) -> dict[str, Snapshot]:
        rule = self.rule
        source = Snapshot.near(self.source, [term.source_at for term in terms])
        kept = {"input": Snapshot.of(self.start, window)} if rule.fill_shape is None else {}
        for role, index in self.indices.items():
            wanted = [at for term in terms for name, at in term.chosen_by if name == role]
            entries = window_on(index.shape, wanted)
            # An index with one cell for each slice of the source is kept where the source is.
            by_row = isinstance(rule, DimRule) and not rule.by_element and role != "indptr"
            if by_row and source.shape and "take" not in self.indices:
                entries = (source.window[rule.dims[0]],)
            kept[role] = Snapshot.of(index, entries)
        if self.weight is not None:
            wanted = [term.weight_at for term in terms if term.weight_at]
            columns = window_on(self.weight.shape, wanted)[1:]
            kept["weight"] = Snapshot.of(self.weight, kept["groups"].window + columns)
        return {**kept, rule.source_role: source}


@dataclass(frozen=True)
class Scattered:
    rule: Rule
    operands: dict[str, Snapshot]  # By parameter name, in the order of drawing.
    out: Snapshot
    landings: dict[Position, Landing]
    focus: Position | None
    kept_route: Route | None

    @classmethod
    def trace(cls, arrays: Operands, focus: Position | None) -> "Scattered":
        """Runs before the op, which may write into any of its operands."""
        route, shape = arrays.route, arrays.start.shape
        focus = focus_in(shape, focus)
        # Without a focus, show a place where something lands.
        window = window_around(shape, route.first_target(len(shape)) if focus is None else focus)
        with np.errstate(all="ignore"):
            landings = {at: arrays.land(at, hits) for at, hits in route.arrivals(window).items()}
        cells = sorted(landings, key=lambda at: at != focus)
        operands = arrays.snapshots(window, [term for at in cells for term in landings[at].terms])
        out = Snapshot(shape, window, {})
        return cls(arrays.rule, operands, out, landings, focus, route.kept())

    @property
    def index_roles(self) -> list[str]:
        return [r for r in self.operands if r not in ("input", "weight", self.rule.source_role)]

    @property
    def reads_each_once(self) -> bool:
        """Whether no cell of the source or of the weight goes to more than one place."""
        rule, source = self.rule, self.operands[self.rule.source_role].shape
        if isinstance(rule, KeyRule):
            return source == rule.addressing.shape
        return bool(source) and not {"take", "weight"} & self.operands.keys()

    def checked(self, result: Any) -> "Scattered":
        real = self.out.retaken(borrow(result))
        with np.errstate(all="ignore"):
            if real is None or not all(
                landing.check(real.values[at]) for at, landing in self.landings.items()
            ):
                raise Disagreement
        return replace(self, out=real)

    def sources(self, at: Position) -> list[Source] | None:
        at = at or (0,) * len(self.out.shape)
        if at in self.landings:
            return self.rule.sources(at, self.landings[at].arrivals)
        if self.kept_route is None:
            return None
        return self.rule.sources(at, self.kept_route.arrivals(tuple((c,) for c in at))[at])

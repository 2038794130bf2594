"""The scatter family and aggregate: each result cell folds the entries that land on it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._hosts import borrow
from ..._rules.dtypes import Array
from ..._rules.reducers import ASSIGN, Reducer
from ..._rules.shapes import Shape, replaced
from .call import Call, Disagreement, Family, Source
from .folding import Check, check_for
from .index_reading import borrow_index, borrow_row, dim_of, group_count, scalar_roles
from .positions import Position
from .routes import Arrivals, Route
from .snapshot import WHOLE_ROW, Snapshot, Window, focus_in, window_around, window_on


@dataclass(frozen=True)
class Term:
    """One entry's part in a result cell."""

    index_at: Position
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


@dataclass(frozen=True)
class Rule:
    """How one call combines what lands."""

    dim: int
    reducer: Reducer
    by_element: bool
    include_self: bool
    source_role: str
    index_role: str
    scalars: frozenset[str]
    alpha: Any = 1
    weight_shape: Shape | None = None
    fill_shape: Shape | None = None  # Set for aggregate, which has no input.

    def source_position(self, at: Position, read: int) -> Position:
        return () if self.source_role in self.scalars else replaced(at, self.dim, read)

    def weight_position(self, at: Position, entry: int) -> Position | None:
        if self.weight_shape is None:
            return None
        return (entry, *_broadcast(at[self.dim + 1 :], self.weight_shape[1:]))

    def sources(self, at: Position, arrivals: Arrivals) -> list[Source]:
        pairs = list(zip(arrivals.entries.tolist(), arrivals.reads.tolist(), strict=True))
        found: list[Source] = []
        if self.fill_shape is None and (self.include_self or not pairs):
            found.append(("input", () if "input" in self.scalars else at))
        elif self.fill_shape and not pairs:
            found.append(("fill", _broadcast(at[-len(self.fill_shape) :], self.fill_shape)))
        for entry, read in pairs[-1:] if self.reducer is ASSIGN else pairs:
            found.append((self.source_role, self.source_position(at, read)))
            if weight_at := self.weight_position(at, entry):
                found.append(("weight", weight_at))
        return found


def _broadcast(at: Position, shape: Shape) -> Position:
    return tuple(0 if size == 1 else c for c, size in zip(at, shape, strict=False))


@dataclass(frozen=True)
class Scattered:
    rule: Rule
    operands: dict[str, Snapshot]  # By parameter name, in the order of drawing.
    out: Snapshot
    landings: dict[Position, Landing]
    focus: Position | None
    kept_route: Route | None

    @classmethod
    def trace(cls, call: Call, focus: Position | None) -> "Scattered":
        """Runs before the op, which may write into any of its operands."""
        arrays = (
            _aggregate_arrays(call) if call.family is Family.AGGREGATE else _scatter_arrays(call)
        )
        rule, route, shape = arrays.rule, arrays.route, arrays.start.shape
        focus = focus_in(shape, focus)
        window = window_around(shape, _first_target(route, shape) if focus is None else focus)
        with np.errstate(all="ignore"):
            landings = {at: arrays.land(at, hits) for at, hits in route.arrivals(window).items()}
        cells = sorted(landings, key=lambda at: at != focus)
        operands = arrays.snapshots(window, [term for at in cells for term in landings[at].terms])
        return cls(rule, operands, Snapshot(shape, window, {}), landings, focus, route.kept())

    def checked(self, result: Any) -> "Scattered":
        real = Snapshot.of(borrow_row(result), self.out.window)
        with np.errstate(all="ignore"):
            agrees = all(landing.check(real.values[at]) for at, landing in self.landings.items())
        if real.shape != self.out.shape or not agrees:
            raise Disagreement
        return replace(self, out=real)

    def sources(self, at: Position) -> list[Source] | None:
        at = at or (0,)
        if at in self.landings:
            return self.rule.sources(at, self.landings[at].arrivals)
        if self.kept_route is None:
            return None
        return self.rule.sources(at, self.kept_route.arrivals(tuple((c,) for c in at))[at])


def _first_target(route: Route, shape: Shape) -> Position | None:
    """Without a focus, show a place where something lands."""
    if not route.index.size:
        return None
    return replaced((0,) * len(shape), route.dim, route.index.item(0))


@dataclass(frozen=True)
class _Arrays:
    """The borrowed operands of one call."""

    rule: Rule
    route: Route
    start: Array  # What a cell holds if nothing lands on it.
    source: Array
    weight: Array | None = None

    def land(self, at: Position, arrivals: Arrivals) -> Landing:
        rule, entries = self.rule, arrivals.entries
        start = self.start[replaced(at, rule.dim, slice(at[rule.dim], at[rule.dim] + 1))]
        if not entries.size:
            return Landing(arrivals, (), check_for(start, ASSIGN, self.start.dtype))
        if rule.source_role in rule.scalars:
            values = np.broadcast_to(self.source, entries.shape)
        else:
            values = self.source[replaced(at, rule.dim, arrivals.reads)]
        if self.weight is not None:
            values = values * self.weight[(entries, *(rule.weight_position(at, 0) or ())[1:])]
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
        index_at = replaced(at, self.rule.dim, entry) if self.rule.by_element else (entry,)
        source_at = self.rule.source_position(at, read)
        weight_at = self.rule.weight_position(at, entry)
        weight = None if self.weight is None or not weight_at else self.weight.item(weight_at)
        return Term(index_at, source_at, self.source.item(source_at), weight_at, weight)

    def snapshots(self, window: Window, terms: list[Term]) -> dict[str, Snapshot]:
        rule, route = self.rule, self.route
        source = Snapshot.near(self.source, [term.source_at for term in terms])
        entries = window_on(route.index.shape, [term.index_at for term in terms])
        if source.shape and not rule.by_element and route.take is None:
            entries = (source.window[rule.dim],)
        kept = {}
        if rule.fill_shape is None:
            kept["input"] = Snapshot.of(self.start, window)
        kept[rule.index_role] = Snapshot.of(route.index, entries)
        if route.take is not None:
            kept["take"] = Snapshot.of(route.take, entries)
        if self.weight is not None:
            wanted = [term.weight_at for term in terms if term.weight_at]
            columns = window_on(self.weight.shape, wanted)[1:]
            kept["weight"] = Snapshot.of(self.weight, entries + columns)
        return {**kept, rule.source_role: source}


def _scatter_arrays(call: Call) -> _Arrays:
    arguments, role, reducer = call.arguments, call.source_role, call.reducer
    target, by_element = borrow_row(arguments["input"]), call.by_element
    rule = Rule(
        dim_of(call, target.ndim),
        reducer,
        by_element,
        include_self=reducer is not ASSIGN and bool(arguments.get("include_self", True)),
        source_role=role,
        index_role="index",
        scalars=scalar_roles(call),
        alpha=borrow(arguments.get("alpha", 1)).item(),
    )
    route = Route(rule.dim, borrow_index(arguments["index"]), by_element)
    return _Arrays(rule, route, target, _as_stored(arguments[role], target))


def _aggregate_arrays(call: Call) -> _Arrays:
    arguments = call.arguments
    source, groups = borrow(arguments["src"]), borrow_index(arguments["groups"])
    take = None if arguments.get("take") is None else borrow_index(arguments["take"])
    weight = None if arguments.get("weight") is None else _as_stored(arguments["weight"], source)
    fill = _as_stored(arguments.get("fill", 0), source)
    rule = Rule(
        dim_of(call, source.ndim),
        call.reducer,
        by_element=False,
        include_self=False,
        source_role="src",
        index_role="groups",
        scalars=frozenset(),
        weight_shape=None if weight is None else weight.shape,
        fill_shape=fill.shape,
    )
    start = np.broadcast_to(fill, replaced(source.shape, rule.dim, group_count(call, groups)))
    return _Arrays(rule, Route(rule.dim, groups, False, take), start, source, weight)


def _as_stored(operand: Any, target: Array) -> Array:
    """A list or a scalar takes the target's dtype."""
    values: Array = borrow(operand)
    with np.errstate(all="ignore"):
        return values.astype(target.dtype, copy=False)

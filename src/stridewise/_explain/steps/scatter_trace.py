"""Every kind of scatter and aggregate: each result cell folds the entries that land on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..._frameworks import borrow
from ..._rules.dtypes import Array, DType, double, is_number, widened
from ..._rules.reducers import ASSIGN, FIRST, LAST, Reducer, Vjp
from ..._rules.shapes import Shape, replaced
from .call import Disagreement, Source
from .folding import Check, check_for
from .lookup import Addressing
from .positions import Position, broadcast_position
from .routes import NOTHING, Arrivals, Route
from .snapshot import WHOLE_ROW, Snapshot, Window, focus_in, value_at, window_around, window_on

T = TypeVar("T")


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
    missing: tuple[Term, ...] = ()  # The entries that `skipna` left out, abridged as the terms are.
    missing_count: int = 0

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
    skipna: bool = False
    correction: float = 1

    @property
    def dims(self) -> tuple[int, ...]:
        """The result's dims along which the index chooses."""
        raise NotImplementedError

    @property
    def shares_ties(self) -> bool:
        """Whether equal winners share a gradient. In an aggregate, the first takes it all."""
        return self.fill_shape is None

    def source_position(self, at: Position, read: Any) -> Position:
        """`read` is one of an `Arrivals`' reads, or the array of them all."""
        raise NotImplementedError

    def weight_position(self, at: Position, entry: Any) -> Position | None:
        return None

    def chosen(self, landed: Sequence[T]) -> Sequence[T]:
        """Those that a cell is made from. Some reducers keep one by its place alone."""
        if self.reducer is FIRST:
            return landed[:1]
        return landed[-1:] if self.reducer in (ASSIGN, LAST) else landed

    def sources(self, at: Position, arrivals: Arrivals) -> list[Source]:
        pairs = list(zip(arrivals.entries.tolist(), arrivals.reads.tolist(), strict=True))
        found: list[Source] = []
        if self.fill_shape is None and (self.include_self or not pairs):
            found.append(("input", () if "input" in self.scalars else at))
        elif self.fill_shape and not pairs:
            found.append(("fill", broadcast_position(at, self.fill_shape)))
        for entry, read in self.chosen(pairs):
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
class ScatterOperands:
    """The borrowed arrays of one call."""

    rule: Rule
    route: Route
    start: Array  # What a cell holds if nothing lands on it.
    source: Array
    indices: dict[str, Array]  # As the user gave them, by role.
    weight: Array | None = None
    term_dtype: DType | None = None  # What an aggregate reads its source and weight as.

    def land(self, at: Position, arrivals: Arrivals) -> Landing:
        rule, start, skipped = self.rule, self.start[(*at, None)], NOTHING
        if rule.skipna and arrivals.entries.size:
            missing = self._missing(at, arrivals)
            arrivals, skipped = arrivals.where(~missing), arrivals.where(missing)
        if arrivals.entries.size:
            values, weights = self._values(at, arrivals)
            if rule.include_self:
                values = np.concatenate([start, values.astype(start.dtype)])
            check = check_for(values, rule.reducer, start.dtype, weights, rule.correction)
        else:
            check = check_for(start, ASSIGN, start.dtype)
        terms = self._terms(at, arrivals)
        return Landing(arrivals, terms, check, self._terms(at, skipped), skipped.entries.size)

    def _factors(self, at: Position, arrivals: Arrivals) -> list[Array]:
        """Each entry's value, and its weight if it has one, as they were given."""
        cells: Any = (*self.rule.source_position(at, arrivals.reads), ...)
        if self.weight is None:
            return [self.source[cells]]
        return [self.source[cells], self.weight[self.rule.weight_position(at, arrivals.entries)]]

    def _values(self, at: Position, arrivals: Arrivals) -> tuple[Array, Array | None]:
        """The terms that are reduced, and the weights within them."""
        reducer, alpha = self.rule.reducer, self.rule.alpha
        factors = [np.broadcast_to(x, arrivals.entries.shape) for x in self._factors(at, arrivals)]
        if (term := self.term_dtype) is not None:
            wide = widened(self.start.dtype) if reducer.gives_floats else reducer.accumulator(term)
            wide = wide if reducer.dtype is None or not is_number(term) else double(term)
            factors = [x.astype(term, copy=False).astype(wide, copy=False) for x in factors]
        values = factors[0]
        if self.weight is not None:  # a variance weights the deviations, and not the values
            return values if reducer.vjp is Vjp.SPREAD else values * factors[1], factors[1]
        return values if alpha == 1 else values * np.asarray(alpha).astype(values.dtype), None

    def _missing(self, at: Position, arrivals: Arrivals) -> Array:
        values, weights = self._values(at, arrivals)
        missing: Array = np.any(
            [np.ma.getmaskarray(x) for x in self._factors(at, arrivals)], axis=0
        )
        can_be_nan = is_number(values.dtype) or values.dtype.kind in "mM"
        values = values if weights is None else values * weights
        return missing | np.isnan(values) if can_be_nan else missing

    def _terms(self, at: Position, arrivals: Arrivals) -> tuple[Term, ...]:
        count = arrivals.entries.size
        shown = sorted({*range(min(count, WHOLE_ROW)), count - 1}) if count else []
        entries, reads = arrivals.entries[shown].tolist(), arrivals.reads[shown].tolist()
        return tuple(map(partial(self._term, at), entries, reads))

    def _term(self, at: Position, entry: int, read: int) -> Term:
        source_at = self.rule.source_position(at, read)
        weight_at = self.rule.weight_position(at, entry)
        weight = None if self.weight is None or not weight_at else value_at(self.weight, weight_at)
        value = value_at(self.source, source_at)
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
    def trace(cls, arrays: ScatterOperands, focus: Position | None) -> "Scattered":
        """Runs before the op, which may write into any of its operands."""
        route, shape = arrays.route, arrays.start.shape
        focus = focus_in(shape, focus)
        # Without a focus, show a place where something lands.
        window = window_around(shape, route.first_target(len(shape)) if focus is None else focus)
        with np.errstate(all="ignore"):
            landings = {at: arrays.land(at, hits) for at, hits in route.arrivals(window).items()}
        cells = sorted(landings, key=lambda at: at != focus)
        terms = [term for at in cells for term in (*landings[at].terms, *landings[at].missing)]
        operands = arrays.snapshots(window, terms)
        out = Snapshot(shape, window, {})
        # An index alone does not tell which are missing.
        kept_route = None if arrays.rule.skipna else route.kept()
        return cls(arrays.rule, operands, out, landings, focus, kept_route)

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

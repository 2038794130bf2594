"""Which entries of a scatter land on a result cell, and what they must reduce to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._rules.dtypes import Array, DType, float_limits
from ..._rules.reducers import ASSIGN, COUNT, FIRST, STD, SUM, Reducer, Vjp
from ..._rules.shapes import replaced
from ..snapshot import (
    KEPT_INDEX,
    Position,
    Source,
    Window,
    broadcast_position,
    inside,
    positions,
    ravel,
    same_value,
    unravel,
    value_at,
)
from .lookup import Lookup


@dataclass(frozen=True)
class Arrivals:
    """The entries that land on one cell, in order, and the source coordinate that each reads."""

    entries: Array
    reads: Array

    def where(self, wanted: Array) -> "Arrivals":
        return Arrivals(self.entries[wanted], self.reads[wanted])


NOTHING = Arrivals(np.empty(0, np.int64), np.empty(0, np.int64))


def _entries_by_target(line: Array, targets: Sequence[int]) -> dict[int, Array]:
    """One scan of a long line serves all of the targets."""
    near = np.flatnonzero((line >= min(targets)) & (line <= max(targets)))
    landed = line[near]
    near = near.astype(np.min_scalar_type(line.size))
    return {target: near[landed == target] for target in targets}


@dataclass(frozen=True)
class DimRoute:
    """An index along one dim."""

    dim: int
    index: Array
    by_element: bool  # Else the index has one dim, and moves whole slices.
    role: str = "index"
    take: Array | None = None

    def kept(self) -> "DimRoute | None":
        """A copy that owns its memory, if that is small."""
        if self.index.size > KEPT_INDEX:
            return None
        take = None if self.take is None else self.take.copy()
        return replace(self, index=self.index.copy(), take=take)

    def first_target(self, rank: int) -> Position | None:
        if not self.index.size:
            return None
        return replaced((0,) * rank, self.dim, max(self.index.item(0), 0))

    def choosing(self, at: Position, entry: int) -> tuple[Source, ...]:
        """The cells of the user's index arrays that send `entry` to `at`."""
        place = replaced(at, self.dim, entry) if self.by_element else (entry,)
        return ((self.role, place),) + (("take", place),) * (self.take is not None)

    def arrivals(self, window: Window) -> dict[Position, Arrivals]:
        """Cells that share a line of the index share one scan of it, and its outcome."""
        lines: dict[int, dict[int, Arrivals]] = {}
        found = {}
        for at in positions(window):
            line = self._line(at)
            if line is None:
                found[at] = NOTHING
                continue
            if (address := line.ctypes.data) not in lines:
                lines[address] = {
                    target: Arrivals(hits, hits if self.take is None else self.take[hits])
                    for target, hits in _entries_by_target(line, window[self.dim]).items()
                }
            found[at] = lines[address][at[self.dim]]
        return found

    def _line(self, at: Position) -> Array | None:
        if not self.by_element:
            return self.index
        if not self.index.size or not inside(replaced(at, self.dim, 0), self.index.shape):
            return None
        return self.index[replaced(at, self.dim, slice(None))]


@dataclass(frozen=True)
class SegmentRoute(DimRoute):
    """An index that was worked out from offsets. The user sees only those."""

    offset_rows: tuple[int, ...] = ()  # The offsets' shape, without its last dim.

    def choosing(self, at: Position, entry: int) -> tuple[Source, ...]:
        row = broadcast_position(at[: self.dim], self.offset_rows)
        return ((self.role, (*row, at[self.dim])),)


@dataclass(frozen=True)
class KeyRoute:
    lookup: Lookup

    def kept(self) -> "KeyRoute | None":
        lookup = self.lookup.kept()
        return None if lookup is None else KeyRoute(lookup)

    def first_target(self, rank: int) -> Position | None:
        shape = self.lookup.addressing.shape
        return None if 0 in shape else self.lookup.cell((0,) * len(shape))

    def choosing(self, at: Position, entry: int) -> tuple[Source, ...]:
        addressing = self.lookup.addressing
        held = unravel(self.lookup.slots.item(entry), addressing.sizes)
        return addressing.choosing(unravel(entry, addressing.entries), held)

    def arrivals(self, window: Window) -> dict[Position, Arrivals]:
        addressing = self.lookup.addressing
        found = dict.fromkeys(positions(window), NOTHING)
        slots = {
            at: ravel(located[1], addressing.sizes)
            for at in found
            if (located := addressing.locate(at)) is not None
        }
        if slots:
            hits = _entries_by_target(self.lookup.slots, [*set(slots.values())])
            found |= {at: Arrivals(hits[slot], hits[slot]) for at, slot in slots.items()}
        return found


Route = DimRoute | KeyRoute

Check = Callable[[Any], bool]


def check_for(
    terms: Array,
    reducer: Reducer,
    dtype: DType,
    weights: Array | None = None,
    correction: float = 1,
) -> Check:
    """A test of whether a value can be the reduction of `terms`. It keeps no array alive.

    The terms have been multiplied by their `weights` already, unless they are a variance's.
    """
    if reducer is COUNT:
        return partial(same_value, terms.size)
    if reducer.vjp is Vjp.END:
        terms = terms[:1] if reducer is FIRST else terms[-1:]
        reducer = ASSIGN if weights is None else SUM  # A product may be rounded otherwise.
    if reducer is ASSIGN:
        return partial(same_value, value_at(terms[-1:].astype(dtype), 0))
    if dtype.kind in "mM":
        return partial(same_value, _fold_times(terms, reducer))
    if dtype.kind in "biu":
        exact = _fold_integers(terms if reducer.averages else terms.astype(dtype), reducer)
        return partial(same_value, np.asarray(exact).astype(dtype).item())
    wide = np.complex128 if dtype.kind == "c" else np.float64
    weights = None if weights is None else weights.astype(wide)
    expected, scale = _fold_floats(terms.astype(wide), reducer, weights, correction)
    limits = float_limits(dtype)
    # PyTorch rounds in its own order and precision; this bounds any order's error.
    slack = (terms.size + 2) * (float(limits.eps) * scale + float(limits.tiny))
    if not scale <= float(limits.max):
        # NaN or overflow: what comes out then depends on the order.
        return lambda real: not np.isfinite(real) or not abs(real - expected) > slack
    return lambda real: bool(abs(real - expected) <= slack)


def _fold_floats(
    terms: Array, reducer: Reducer, weights: Array | None, correction: float
) -> tuple[Any, Any]:
    """The result, and the size that its rounding error is relative to."""
    sizes = np.abs(terms)
    if reducer.vjp is Vjp.SPREAD:
        weights = np.ones(terms.size) if weights is None else weights
        total = weights.sum()
        freedom = total - correction * np.square(weights).sum() / total
        if freedom <= 0 or np.count_nonzero(weights) <= min(correction, 1):
            freedom = np.nan
        deviations = terms - (weights * terms).sum() / total
        variance, scale = ((weights * np.square(x)).sum() / freedom for x in (deviations, sizes))
        return (np.sqrt(variance), np.sqrt(scale)) if reducer is STD else (variance, scale)
    if reducer.vjp is Vjp.SOFTMAX:
        log = np.logaddexp.reduce(terms)
        return log, abs(log) + 1
    if reducer.vjp is Vjp.WEIGHTED:
        weights = np.ones(terms.size) if weights is None else weights
        average = terms.sum() / weights.sum()
        return average, (sizes.sum() + abs(average) * np.abs(weights).sum()) / abs(weights.sum())
    assert reducer.ufunc is not None
    expected = reducer.ufunc.reduce(terms) / (terms.size if reducer.averages else 1)
    return expected, abs(expected) if reducer.vjp is Vjp.PRODUCT else sizes.sum()


def _fold_integers(terms: Array, reducer: Reducer) -> Any:
    if reducer.averages:
        return sum(terms.tolist()) // terms.size
    assert reducer.ufunc is not None
    return reducer.ufunc.reduce(terms, dtype=terms.dtype.type).item()


def _fold_times(terms: Array, reducer: Reducer) -> Any:
    if (missing := np.isnat(terms)).any():
        return terms[missing.argmax()]
    return np.array(_fold_integers(terms.astype(np.int64), reducer)).astype(terms.dtype)[()]

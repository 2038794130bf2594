"""The Dask tasks that reduce entries to a partial result, merge such results, and finish them.

A *slot* is a place in the target that an index value names. Partial results are always merged in
the order of their entries, so overwrites and ties come out as in a serial loop, whichever worker
finishes first.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..._errors import ShapeError
from ..._primitives.scatter import SCATTER
from ..._rules.dtypes import INT64, Array, DType, widened
from ..._rules.index_rule import NOWHERE
from ..._rules.reducers import ASSIGN, COUNT, COUNTS, Partial, Reducer
from ..._rules.shapes import Shape
from ..cpu import CPU
from .partials import ARGS, Formulas, Partials, Terms, narrowed
from .slots import Addressing, Located, locate, overwritten, select, within


class Part(NamedTuple):
    """The partial result of consecutive entries. It is a tuple so that Dask can tell its size."""

    slots: Array | None  # the slots that the entries name, or None for all slots
    partials: tuple[Array, ...]  # in the order of `Formulas.partials`
    length: int  # the number of entries; a winning entry's number is counted from the first


@dataclass(frozen=True)
class Reduction:
    """One call's options. Its methods are the tasks."""

    target: Addressing
    formulas: Formulas
    include_self: bool = False
    alpha: Any = None  # a Python number
    skipna: bool = False
    ignores_takes: bool = False

    def _named(self, part: Part) -> Partials:
        return dict(zip(self.formulas.partials, part.partials, strict=True))

    def _part(self, slots: Array | None, partials: Partials, length: int) -> Part:
        return Part(slots, tuple(partials[x] for x in self.formulas.partials), length)

    def reduce(
        self,
        located: Located,
        source: Array,
        take: Array | None = None,
        weight: Array | None = None,
        mask: Array | None = None,
    ) -> Part:
        """Reduce one chunk of entries."""
        axis, (slots, places) = self.target.axis, located
        source = self.target.flat(source)
        if weight is not None:
            weight = weight.reshape(weight.shape[axis:])
        elif self.alpha is not None:
            weight = np.broadcast_to(np.array(self.alpha, widened(source.dtype)), places.shape)
        lengths = {"src": source.shape[axis]} if take is None else {"take": len(take)}
        self._check_lengths(
            len(places), lengths | ({} if weight is None else {"weight": len(weight)})
        )
        ignored = NOWHERE if self.ignores_takes else self.target.checked_rule.ignored
        size = self.target.size if slots is None else len(slots)
        terms = Terms(axis, size, places, ignored, source, take, weight, mask, self.skipna)
        with np.errstate(all="ignore"):  # the kernels overflow to infinity silently too
            return self._part(slots, self.formulas.start(terms), len(places))

    def _check_lengths(self, groups: int, others: dict[str, int]) -> None:
        """Chunks whose sizes were unknown when the graph was built can only be checked here."""
        for name, length in others.items():
            if length != groups:
                raise ShapeError(
                    f"a chunk of groups has {groups} entries but that of {name} has {length}; "
                    "chunks of unknown size must come from the same filter",
                    op=self.target.op,
                )

    def _at(self, part: Part, slots: Array, places: Array) -> Part:
        partials = tuple(select(values, self.target.axis, places) for values in part.partials)
        return Part(slots, partials, part.length)

    def _listed(self, part: Part) -> tuple[Array, Part]:
        """The part's slots as an array, and the part cut down to those slots."""
        if part.slots is not None:
            return part.slots, part
        if (counts := self._named(part).get(COUNTS)) is None:
            return np.arange(self.target.size), part
        others = tuple(d for d in range(counts.ndim) if d != self.target.axis)
        slots = np.flatnonzero(counts.any(others))
        return slots, self._at(part, slots, slots)

    def merge(self, *parts: Part) -> Part:
        """Merge the results of consecutive runs of entries."""
        *firsts, length = accumulate((part.length for part in parts), initial=0)
        with np.errstate(all="ignore"):
            only_adds = all(x.merge == "sum" for x in self.formulas.partials)
            # NumPy 2.5 raises if a sum of times wraps, even on the way to one that fits.
            has_times = any(table.dtype.kind == "m" for table in parts[0].partials)
            if only_adds and not has_times and all(part.slots is None for part in parts):
                tables = zip(*(part.partials for part in parts), strict=True)
                return Part(None, tuple(map(_added, self.formulas.partials, tables)), length)
            slots, listed = zip(*map(self._listed, parts), strict=True)
            named = list(map(self._named, listed))
            if self.formulas.with_arg:
                for partials, first in zip(named, firsts, strict=True):
                    partials[ARGS] = np.where(partials[ARGS] < 0, NOWHERE, partials[ARGS] + first)
            filled = [k for k, own in enumerate(slots) if len(own)] or [0]
            if len(filled) == 1:
                return self._part(slots[filled[0]], named[filled[0]], length)
            axis, located = self.target.axis, locate(np.concatenate(slots))
            assert located.slots is not None
            size = len(located.slots)
            joined = {x: np.concatenate([own[x] for own in named], axis) for x in named[0]}
            merged = self.formulas.merged(
                joined, lambda values: Terms(axis, size, located.places, None, values)
            )
            if COUNTS in merged:  # a scatter's input may count too
                merged[COUNTS] = narrowed(merged[COUNTS], length + 1)
        return self._part(located.slots, merged, length)

    def split(self, part: Part, runs: Array) -> Part:
        """The share of `part` whose slots lie in `runs`, given as rows of start, stop."""
        slots, part = self._listed(part)
        places = within(slots, runs)
        return self._at(part, slots[places], places)

    def finish(
        self,
        reducer: Reducer,
        dtype: DType,
        part: Part,
        start: Array | None,
        shape: Shape,
        first_slot: int,
    ) -> Array:
        """A chunk of the result: `start` (the input or the fill), updated at the reached slots."""
        axis = self.target.axis
        if start is None or reducer is COUNT:
            start = self._own_fill(reducer, dtype, part, shape)
        with np.errstate(all="ignore"):
            start = self.target.flat(np.broadcast_to(start.astype(dtype, copy=False), shape))
            if self.include_self and reducer is not ASSIGN:
                slots, part = self._listed(part)
                own = select(start, axis, slots - first_slot)
                terms = Terms(axis, len(slots), np.arange(len(slots)), None, own)
                part = self.merge(self._part(slots, self.formulas.start(terms), 0), part)
            partials = self._named(part)
            values = self.formulas.result(reducer, partials, dtype)
        places = None if part.slots is None else part.slots - first_slot
        if self.formulas.may_be_empty and reducer is not COUNT and not partials[COUNTS].all():
            otherwise = start if places is None else select(start, axis, places)
            values = np.where(partials[COUNTS] > 0, values, otherwise)
        return self.target.unflat(self._placed(start, places, values), shape)

    def _own_fill(self, reducer: Reducer, dtype: DType, part: Part, shape: Shape) -> Array:
        if (value := reducer.empty_value(dtype)) is not None:
            return value
        reached = self.target.size if part.slots is None else len(part.slots)
        if 0 not in shape and not (
            reached == shape[self.target.axis] and self._named(part)[COUNTS].all()
        ):
            raise reducer.no_empty_value(dtype)
        return np.zeros((), dtype)

    def finish_arg(self, part: Part, shape: Shape, first_slot: int) -> Array:
        places = None if part.slots is None else part.slots - first_slot
        nobody = np.broadcast_to(np.int64(NOWHERE), shape)
        return self._placed(nobody, places, self._named(part)[ARGS])

    def _placed(self, start: Array, places: Array | None, values: Array) -> Array:
        if places is None:
            return (
                values
                if values.shape == start.shape
                else np.broadcast_to(values, start.shape).copy()
            )
        shape = (
            *start.shape[: self.target.axis],
            len(places),
            *start.shape[self.target.axis + 1 :],
        )
        return overwritten(start, self.target.axis, places, np.broadcast_to(values, shape))

    def whole(self, input: Array, index: Array, source: Array) -> Array:
        """Scatter with the in-memory kernel, where `dim` is not split into chunks."""
        scatter = SCATTER.along(
            self.target.dim,
            rule=self.target.checked_rule,
            reducer=self.formulas.reducers[0],
            include_self=self.include_self,
        )
        alpha = None if self.alpha is None else np.array(self.alpha, widened(input.dtype))
        result: Array = CPU.compute(scatter, input, index, source, alpha)
        return result


def _added(partial: Partial, tables: tuple[Array, ...]) -> Array:
    total: Array = np.add(*tables[:2], dtype=INT64 if partial is COUNTS else None)
    for table in tables[2:]:
        total += table
    return total

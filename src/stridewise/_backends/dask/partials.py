"""Inside a task: the partials that a chunk's entries reduce to, and the results from them.

Each partial is an array with one slice a slot. `_rules/reducers.py` says which a reducer needs.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._primitives.aggregate import AGGREGATE
from ..._primitives.gather import GATHER
from ..._rules import reducers as by
from ..._rules.dtypes import FLOAT64, INT64, Array, DType, whole
from ..._rules.index_rule import NOWHERE
from ..._rules.reducers import BY_NAME, COUNTS, SQUARES, WEIGHTS, Partial, Reducer
from ..._rules.shapes import replaced
from ..cpu import CPU
from .slots import overwritten, select

Partials: TypeAlias = dict[Partial, Array]

# These partials are computed and merged along with another one. SQUARES are taken about the mean,
# `centre + offset`, and the arg is the entry that won a max or min.
_CENTRES, _OFFSETS, ARGS = (Partial(name, "") for name in ("centre", "offset", "arg"))


class Terms(NamedTuple):
    """What `aggregate` takes, with each entry's place among the slots in place of its group."""

    axis: int
    size: int
    places: Array
    ignored: int | None  # among the places and the takes
    src: Array
    take: Array | None = None
    weight: Array | None = None
    mask: Array | None = None
    skipna: bool = False

    def fold(self, reducer: Reducer, dtype: DType | None = None, **options: Any) -> Any:
        """Reduce the terms by slot. An empty slot gets the reducer's identity, if there is one."""
        dtype = self.src.dtype if dtype is None else dtype
        fill = np.zeros((), dtype) if not reducer.identity else np.array(reducer.identity, dtype)
        if reducer is by.ASSIGN:
            blank = np.broadcast_to(fill, replaced(self.src.shape, self.axis, self.size))
            return overwritten(blank, self.axis, self.places, self.src, self.ignored)
        options |= {"size": self.size, "ignored_group": self.ignored, "ignored_take": self.ignored}
        if any(x is not None and x.dtype != dtype for x in (self.src, self.weight)):
            options["dtype"] = dtype
        aggregate = AGGREGATE.along(self.axis, reducer=reducer, skipna=self.skipna, **options)
        return CPU.compute(
            aggregate, self.src, self.places, self.take, self.weight, fill, self.mask
        )

    def counts(self, dtype: DType) -> Array:
        terms = self
        if self.mask is None and not self.skipna:  # then one column's counts serve for all
            shape = replaced((1,) * self.src.ndim, self.axis, self.src.shape[self.axis])
            terms = self._replace(src=np.broadcast_to(np.zeros((), dtype), shape), weight=None)
        return narrowed(terms.fold(by.COUNT, dtype), len(self.places))

    def with_src(self, src: Array) -> "Terms":
        """Other values in place of `src`, which are left out wherever its own are."""
        if not self.skipna:
            return self._replace(src=src)
        missing = np.isnan(self.src)
        return self._replace(src=src, mask=missing if self.mask is None else missing | self.mask)

    def written_out(self, dtype: DType) -> "Terms":
        """With the take and the weight applied, so that `src` has a term for each entry."""
        if self.weight is None:
            return self.with_src(
                self.src.astype(dtype, copy=False) if dtype.kind in "iu" else self.src
            )
        count, places = len(self.places), self.places
        if self.take is not None:
            places = np.where(self.take == NOWHERE, NOWHERE, places.astype(INT64))
        each = self._replace(size=count, places=np.arange(count))
        missing = each.counts(dtype) == 0 if self.skipna else None
        terms = each.fold(by.SUM, dtype)
        return Terms(self.axis, self.size, places, self.ignored, terms, mask=missing)


def narrowed(counts: Array, entries: int) -> Array:
    """With `skipna` there is a count for each element, so they are kept as narrow as can be."""
    return counts.astype(np.min_scalar_type(entries) if entries < 2**32 else INT64, copy=False)


@dataclass(frozen=True)
class Formulas:
    reducers: tuple[Reducer, ...]
    dtype: DType  # of the terms
    may_be_empty: bool = False  # a slot may have no terms, so its count must say
    with_arg: bool = False
    correction: float = 1.0
    # A chunk's sum of floats is accurate however long it is. Merging in a tree loses little more.
    accurate: bool = False
    checked: tuple[Reducer, ...] = ()  # these raise if they overflow

    @property
    def partials(self) -> tuple[Partial, ...]:
        found = [COUNTS] * self.may_be_empty
        found += [x for each in self.reducers for x in each.formula_for(self.dtype).partials]
        found += [each.estimate for each in self.checked]
        found += [_CENTRES, _OFFSETS] * (SQUARES in found) + [ARGS] * self.with_arg
        return tuple(dict.fromkeys(found))

    @property
    def element_bytes(self) -> int:
        """An upper bound on the bytes of all the partials for one element of a result."""
        wide = (COUNTS, _CENTRES, _OFFSETS, ARGS)
        return sum(8 if x in wide else x.dtype(self.dtype).itemsize for x in self.partials)

    def start(self, exact: Terms) -> Partials:
        """The partials of some entries."""
        found: Partials = {}
        rounded = exact
        if not np.can_cast(exact.src.dtype, self.dtype):
            rounded = exact._replace(src=exact.src.astype(self.dtype))
        for partial in (x for x in self.partials if x.merge):
            dtype = partial.dtype(self.dtype)
            terms = exact if partial.dtype is by.DOUBLE_SUMS.dtype else rounded
            if terms.src.dtype.kind == "m" and dtype == FLOAT64:
                terms = terms._replace(src=by.as_floats(terms.src))
            if partial is COUNTS:
                found[partial] = terms.counts(dtype)
            elif partial is WEIGHTS:
                found[partial] = terms.with_src(np.broadcast_to(True, terms.src.shape)).fold(
                    by.SUM, dtype
                )
            elif partial is SQUARES:
                others = by.OFFSET, by.VAR
                *mean, variance = terms.fold(by.CENTRE, dtype, others=others, correction=0.0)
                found |= zip((_CENTRES, _OFFSETS), mean, strict=True)
                found[partial] = variance * found[COUNTS]
            elif partial.of is not None:
                terms = terms.written_out(dtype)
                values = partial.of(terms.src)
                values = values.astype(INT64, copy=False) if partial.dtype is whole else values
                found[partial] = terms._replace(src=values, skipna=False).fold(BY_NAME[partial.by])
            elif self.with_arg:
                found[partial], found[ARGS] = terms.fold(
                    BY_NAME[partial.by], dtype, return_arg=True
                )
            else:
                strict = self.accurate and dtype.kind in "fc"
                found[partial] = terms.fold(BY_NAME[partial.by], dtype, strict=strict)
        return found

    def merged(self, parts: Mapping[Partial, Array], over: Callable[[Array], Terms]) -> Partials:
        """Merge several chunks' concatenated partials. `over` makes `Terms` of one such array."""
        found: Partials = {}
        for partial in (x for x in self.partials if x.merge):
            terms = over(parts[partial])
            if partial is COUNTS:
                found[partial] = terms.fold(by.SUM, INT64)
            elif partial.merge == "sum":
                found[partial] = terms.fold(by.SUM)
            elif partial is SQUARES:
                found |= _merged_squares(parts, found[COUNTS], over)
            else:
                terms = _without_empty(terms, parts[COUNTS]) if self.may_be_empty else terms
                if self.with_arg:
                    found[partial], won = terms.fold(BY_NAME[partial.merge], return_arg=True)
                    gather = GATHER.along(terms.axis, rule=GATHER.rule.ignoring(NOWHERE))
                    found[ARGS] = CPU.compute(gather, parts[ARGS], won, np.array(NOWHERE))
                else:
                    found[partial] = terms.fold(BY_NAME[partial.merge])
        return found

    def result(self, reducer: Reducer, partials: Partials, dtype: DType) -> Array:
        """Finalize a reducer's partials. An empty slot may hold anything."""
        formula = reducer.formula_for(self.dtype)
        values: Array = formula.finalize(np, self.correction, *map(partials.get, formula.partials))
        if reducer in self.checked and by.overflowed(values, partials[reducer.estimate]).any():
            raise reducer.overflow(dtype)
        return values.astype(dtype, copy=False)


def _without_empty(terms: Terms, counts: Array) -> Terms:
    if counts.all():
        return terms
    return terms._replace(mask=np.broadcast_to(counts == 0, terms.src.shape))


def _merged_squares(
    parts: Mapping[Partial, Array], total: Array, over: Callable[[Array], Terms]
) -> Partials:
    """Merge sums of squares about the first part's centre, so that no large numbers cancel."""
    counts, centres = parts[COUNTS], over(parts[_CENTRES])

    def for_each_part(table: Array) -> Array:
        return select(table, centres.axis, centres.places)

    centre = _without_empty(centres, counts).fold(by.FIRST)
    means = np.where(counts > 0, (parts[_CENTRES] - for_each_part(centre)) + parts[_OFFSETS], 0)
    offset = over(means * counts).fold(by.SUM) / np.maximum(total, 1)
    squares = parts[SQUARES] + counts * (means - for_each_part(offset)) ** 2
    return {_CENTRES: centre, _OFFSETS: offset, SQUARES: over(squares).fold(by.SUM)}

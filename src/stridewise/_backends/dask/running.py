"""Inside a task: the running values that a chunk's entries reduce to, and the results from them.

Each is an array with one slice a slot. Those of neighbouring chunks merge into the same again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._primitives.aggregate import AGGREGATE
from ..._primitives.gather import GATHER
from ..._rules import reducers as by
from ..._rules.dtypes import FLOAT64, INT64, Array, DType, widened
from ..._rules.index_rule import NOWHERE
from ..._rules.reducers import BY_NAME, Reducer, Slope
from ..._rules.shapes import replaced
from ..cpu import CPU
from .slots import overwritten, select

Running: TypeAlias = dict[str, Array]

# These merge by adding up, and are 0 in an empty slot.
_ADDED = frozenset({"count", "sum", "sum64", "estimate", "wide_sum", "weights"})
# Before a reducer's name: the same in float64, which shows whether integers have overflowed.
_ESTIMATED = "estimated "
# These are found and merged together. A mean is `centre + offset`, and `squares` are about it.
_DEVIATIONS = ("centre", "offset", "squares")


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
        """An empty slot gets what changes no other value, if there is such a thing."""
        dtype = self.src.dtype if dtype is None else dtype
        fill = np.zeros((), dtype)
        if reducer is by.ASSIGN:
            blank = np.broadcast_to(fill, replaced(self.src.shape, self.axis, self.size))
            return overwritten(blank, self.axis, self.places, self.src, self.ignored)
        if reducer in (by.PROD, by.LOGSUMEXP):
            fill[...] = 1 if reducer is by.PROD else -np.inf
        options |= {"size": self.size, "ignored_group": self.ignored, "ignored_take": self.ignored}
        if any(x is not None and x.dtype != dtype for x in (self.src, self.weight)):
            options["dtype"] = dtype
        aggregate = AGGREGATE.along(self.axis, reducer=reducer, skipna=self.skipna, **options)
        return CPU.compute(
            aggregate, self.src, self.places, self.take, self.weight, fill, self.mask
        )


@dataclass(frozen=True)
class Formulas:
    reducers: tuple[Reducer, ...]
    dtype: DType  # of the terms
    # A slot may have no terms, so its count must say.
    may_be_empty: bool = False
    with_arg: bool = False
    weighted: bool = False
    correction: float = 1.0
    long_sums: bool = False  # single-precision sums are kept in double precision
    checked: tuple[Reducer, ...] = ()  # these raise if they overflow

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the running values."""
        names = [name for reducer in self.reducers for name in self._needs(reducer)]
        return tuple(dict.fromkeys(["count"] * self.may_be_empty + names + ["arg"] * self.with_arg))

    @property
    def only_adds(self) -> bool:
        return _ADDED.issuperset(self.names)

    @property
    def _is_exact(self) -> bool:
        return self.dtype.kind in "biumM"

    @property
    def _double(self) -> DType:
        return np.dtype(np.complex128) if self.dtype.kind == "c" else FLOAT64

    @property
    def _whole(self) -> DType:
        return np.dtype(np.uint64) if self.dtype.kind in "bu" else INT64

    def _needs(self, reducer: Reducer) -> list[str]:
        if reducer is by.MEAN and self._is_exact:
            return ["count", "sum64", "estimate"]
        if reducer is by.MEAN:
            return ["count", "wide_sum"]
        if reducer is by.AVERAGE:
            return ["wide_sum", "weights" if self.weighted else "count"]
        if reducer.slope is Slope.SPREAD:
            return ["count", *_DEVIATIONS]
        if reducer is by.SUM and self.long_sums:
            return ["wide_sum"]
        if reducer in self.checked:
            return [reducer.name, f"{_ESTIMATED}{reducer.name}"]
        return [reducer.name]

    def start(self, terms: Terms) -> Running:
        """The running values of some entries."""
        running: Running = {}
        exact = terms
        if not np.can_cast(terms.src.dtype, self.dtype):  # each term is rounded before it counts
            terms = terms._replace(src=terms.src.astype(self.dtype))
        wide = widened(self.dtype)
        for name in self.names:
            if name in running:  # it came with another
                continue
            if name == "count":
                running[name] = _counts(terms, wide)
            elif name == "sum64":
                running[name] = _as_integers(terms).fold(by.SUM, self._whole)
            elif name == "estimate":
                running[name] = self._estimate(terms) * running["count"]
            elif name.startswith(_ESTIMATED):
                floats = terms._replace(src=by.as_floats(terms.src))
                running[name] = floats.fold(BY_NAME[name.removeprefix(_ESTIMATED)], FLOAT64)
            elif name == "wide_sum":
                running[name] = exact.fold(by.SUM, self._double)
            elif name == "weights":
                running[name] = _of_ones(exact).fold(by.SUM, self._double)
            elif name in _DEVIATIONS:
                others = by.OFFSET, by.VAR
                found = exact.fold(by.CENTRE, FLOAT64, others=others, correction=0.0)
                running["centre"], running["offset"], variance = found
                running["squares"] = variance * running["count"]
            elif name == "logsumexp":
                running[name] = exact.fold(by.LOGSUMEXP, FLOAT64)
            elif self.with_arg:
                running[name], running["arg"] = terms.fold(BY_NAME[name], wide, return_arg=True)
            else:
                running[name] = terms.fold(BY_NAME[name], None if name == by.ASSIGN.name else wide)
        return running

    def _estimate(self, terms: Terms) -> Array:
        """The mean of integers or times as a float, with NaN for NaT."""
        if self.dtype.kind not in "mM":
            floats: Array = terms.fold(by.MEAN, self._whole).astype(FLOAT64)
            return floats
        means = terms.fold(by.MEAN)
        return np.where(np.isnat(means), np.nan, means.view(INT64))

    def merged(self, parts: Running, over: Callable[[Array], Terms]) -> Running:
        """From several chunks' running values end to end. `over` makes terms of any of those."""
        running: Running = {}
        for name, values in parts.items():
            if name in running:  # it came with another
                continue
            if name in _ADDED:
                running[name] = over(values).fold(by.SUM)
            elif name in _DEVIATIONS:
                running |= _merged_deviations(parts, running["count"], over)
            else:
                terms = over(values)
                if self.may_be_empty:
                    terms = _without_empty(terms, parts["count"])
                if self.with_arg:
                    running[name], won = terms.fold(BY_NAME[name], return_arg=True)
                    pick = GATHER.along(terms.axis, rule=GATHER.rule.ignoring(NOWHERE))
                    running["arg"] = CPU.compute(pick, parts["arg"], won, np.array(NOWHERE))
                else:
                    running[name] = terms.fold(BY_NAME[name.removeprefix(_ESTIMATED)])
        return running

    def result(self, reducer: Reducer, running: Running, dtype: DType) -> Array:
        """It may hold anything in an empty slot."""
        counts: Any = running.get("count")
        if reducer is by.MEAN and self._is_exact:
            values = self._exact_mean(running)
        elif reducer is by.MEAN:
            values = _divided(running["wide_sum"], counts)
        elif reducer is by.AVERAGE:
            values = running["wide_sum"] / running["weights" if self.weighted else "count"]
        elif reducer.slope is Slope.SPREAD:
            freedom = counts - self.correction
            values = np.where(freedom > 0, running["squares"] / freedom, np.nan)
            values = np.sqrt(values) if reducer is by.STD else values
        else:
            values = running[self._needs(reducer)[0]]
        if reducer in self.checked:
            estimates = running[f"{_ESTIMATED}{reducer.name}"]
            if by.overflowed(values, estimates).any():
                raise reducer.overflow(dtype)
        result: Array = values.astype(dtype, copy=False)
        return result

    def _exact_mean(self, running: Running) -> Array:
        """The estimate is near enough for the sum, though it has wrapped, to give what is left."""
        counts, limits = np.maximum(running["count"], 1), np.iinfo(self._whole)
        estimate = running["estimate"] / counts
        near = estimate.clip(limits.min, np.nextafter(limits.max, 0)).astype(self._whole)
        left = (running["sum64"] - near * counts.astype(self._whole)).view(INT64)
        means: Array = near + (left // counts).astype(self._whole)
        if self.dtype.kind not in "mM":
            return means
        return np.where(np.isnan(estimate), limits.min, means).view(self.dtype)


def _without_empty(terms: Terms, counts: Array) -> Terms:
    return (
        terms
        if counts.all()
        else terms._replace(mask=np.broadcast_to(counts == 0, terms.src.shape))
    )


def _merged_deviations(parts: Running, total: Array, over: Callable[[Array], Terms]) -> Running:
    """All is measured from the first part's centre, so no large numbers cancel."""
    counts, centres = parts["count"], over(parts["centre"])

    def for_each_part(table: Array) -> Array:
        return select(table, centres.axis, centres.places)

    centre = _without_empty(centres, counts).fold(by.FIRST)
    means = np.where(counts > 0, (parts["centre"] - for_each_part(centre)) + parts["offset"], 0)
    offset = over(means * counts).fold(by.SUM) / np.maximum(total, 1)
    squares = parts["squares"] + counts * (means - for_each_part(offset)) ** 2
    return {"centre": centre, "offset": offset, "squares": over(squares).fold(by.SUM)}


def _counts(terms: Terms, dtype: DType) -> Array:
    """Without holes, one column's serve for all."""
    if terms.mask is None and not terms.skipna:
        shape = replaced((1,) * terms.src.ndim, terms.axis, terms.src.shape[terms.axis])
        terms = terms._replace(src=np.broadcast_to(np.zeros((), dtype), shape), weight=None)
    counts: Array = terms.fold(by.COUNT, dtype)
    return counts


def _masking(terms: Terms, holes: Callable[[Array], Array]) -> Terms:
    """With the holes in `src` marked by the mask, so that `src` may be replaced."""
    if not terms.skipna:
        return terms
    found = holes(terms.src)
    return terms._replace(mask=found if terms.mask is None else found | terms.mask)


def _as_integers(terms: Terms) -> Terms:
    if terms.src.dtype.kind not in "mM":
        return terms
    return _masking(terms, np.isnat)._replace(src=terms.src.view(INT64))


def _of_ones(terms: Terms) -> Terms:
    return _masking(terms, np.isnan)._replace(src=np.broadcast_to(True, terms.src.shape))


def _divided(sums: Array, counts: Array) -> Array:
    if sums.dtype.kind == "c":  # a complex division would round more, and spread an infinity
        means = np.empty_like(sums)
        means.real, means.imag = _divided(sums.real, counts), _divided(sums.imag, counts)
        return means
    quotients: Array = sums / counts.astype(sums.dtype)
    return quotients

"""Every reducer, declared once. The backends, the gradients and `explain` all read this table.

The C++ kernels know each reducer by its name. Dask and other devices know only a few basic ones:
with those they find a reducer's *partials*, and its `finalize` makes the result from them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._errors import ArgumentError, DTypeError
from .dtypes import (
    BOOL,
    INT64,
    Array,
    DType,
    check_movable,
    double,
    is_number,
    missing_value,
    native_dtype,
    whole,
    widened,
)

# A single-precision sum of this many terms is off by less than 1e-4 of the sum of their magnitudes.
# An aggregate sums a larger group in double precision.
MOST_IN_SINGLE_PRECISION = 1600
# A scatter's mean of up to this many terms matches a serial loop bit for bit. A larger one is
# summed in double precision. The C++ kernels have this number too.
MOST_IN_SERIAL_MEAN = 4096
# A 64-bit result that has wrapped is off by a multiple of 2**64. Its estimate in float64 is off by
# less than this, so comparing the two shows an overflow.
MOST_ESTIMATE_ERROR = 2.0**62


class Partial(NamedTuple):
    """A value for each group that can be found for any run of entries, and merged with the next."""

    by: str  # the basic reducer that finds it from the terms
    merge: str  # the one that merges it
    dtype: Callable[[DType], DType] = widened  # what it reads the terms as, given their dtype
    of: Callable[[Any], Any] | None = None  # is applied to each term first


COUNTS = Partial("count", "sum")
SUMS = Partial("sum", "sum")
PRODUCTS = Partial("prod", "prod")
MAXIMA = Partial("max", "max")
MINIMA = Partial("min", "min")
DOUBLE_SUMS = Partial("sum", "sum", double)
WEIGHTS = Partial("weights", "sum", double)  # their sum, where a term with no weight has 1
SQUARES = Partial("squares", "squares", double)  # the sum of the squared distances from the mean
# An integer is cut into three parts of this many bits, whose sums cannot overflow.
_BITS = 22
_PARTS = (
    Partial("sum", "sum", whole, lambda x: x >> 2 * _BITS),
    Partial("sum", "sum", whole, lambda x: (x >> _BITS) % 2**_BITS),
    Partial("sum", "sum", whole, lambda x: x % 2**_BITS),
)


# Each `finalize` takes NumPy or torch as `xp`, the call's correction, and the partials in order.
# What it gives for an empty group is not used, but must not put a NaN in torch's gradients.


def _as_it_is(xp: Any, correction: float, partial: Any) -> Any:
    return partial


def _mean(xp: Any, correction: float, counts: Any, sums: Any) -> Any:
    counts = xp.where(counts > 0, counts, 1)
    if xp is np and sums.dtype.kind == "c":  # its complex division would spread an infinity
        return (
            np.stack([sums.real / counts, sums.imag / counts], -1).astype(float).view("D")[..., 0]
        )
    return sums / counts


def _floored_mean(xp: Any, correction: float, counts: Any, *parts: Any) -> Any:
    """Long division, with the sums of the integers' parts as the digits."""
    counts, mean, rest = xp.where(counts > 0, counts, 1), 0, 0
    for part in parts:
        rest = rest * 2**_BITS + part
        mean, rest = mean * 2**_BITS + rest // counts, rest % counts
    return mean


def _mean_time(xp: Any, correction: float, counts: Any, minima: Any, *parts: Any) -> Any:
    """The minimum is NaT if any term is."""
    means = _floored_mean(xp, correction, counts, *parts).astype(minima.dtype)
    return np.where(np.isnat(minima), minima, means)


def _average(xp: Any, correction: float, counts: Any, sums: Any, weights: Any) -> Any:
    return sums / xp.where(counts > 0, weights, 1)


def _variance(xp: Any, correction: float, counts: Any, squares: Any) -> Any:
    freedom = xp.zeros_like(squares) + counts - correction  # in the precision of the squares
    return xp.where(freedom > 0, squares / xp.where(freedom > 0, freedom, 1), math.nan)


def _deviation(xp: Any, correction: float, counts: Any, squares: Any) -> Any:
    variance = _variance(xp, correction, counts, squares)
    is_zero = variance == 0  # where the root's gradient would be infinite
    return xp.where(is_zero, 0, xp.sqrt(xp.where(is_zero, 1, variance)))


class Vjp(Enum):
    """How a slot's value depends on its entries, which decides its gradient rule, or VJP."""

    LAST = auto()  # on the last entry alone
    LINEAR = auto()  # on all alike
    PRODUCT = auto()  # on each by the product of the others
    WINNER = auto()  # on those that equal it
    END = auto()  # on the first or last entry that is not missing
    WEIGHTED = auto()  # on each by its share of the weights
    SPREAD = auto()  # on each by its distance from the mean
    SOFTMAX = auto()  # on each by its share of the exponentials
    MIDDLE = auto()  # on the one or two in the middle, once they are sorted
    NONE = auto()


@dataclass(frozen=True, eq=False, repr=False)
class Reducer:
    name: str
    spellings: tuple[str, ...]  # what `reduce=` accepts; the first is also torch's
    vjp: Vjp
    partials: tuple[Partial, ...]
    finalize: Callable[..., Any] = _as_it_is
    identity: float | None = None  # the result of no values, if there is one
    ufunc: np.ufunc | None = None  # combines two values
    symbol: str = ""  # stands between two values in a formula
    kinds: str | None = "biufc"  # of the dtypes that it takes, or None for all
    on_times: str = ""  # the kinds of NumPy's times that `aggregate` takes too
    on_bools: str = ""  # the reducer that it is for bools, if another
    gives_floats: bool = False  # even of integers
    dtype: DType | None = None  # of its result, if that does not depend on the terms

    @property
    def averages(self) -> bool:
        return self is MEAN

    def formula_for(self, dtype: DType) -> "Reducer":
        """Whose partials and `finalize` serve for terms of this dtype."""
        if self is MEAN and dtype.kind in "biumM":
            return _MEAN_TIME if dtype.kind in "mM" else _FLOORED_MEAN
        return self

    @property
    def estimate(self) -> Partial:
        """The partial for a sum or product in float64, which shows whether integers overflowed."""
        return self.partials[0]._replace(dtype=double)

    def accumulator(self, dtype: DType) -> DType:
        """The dtype that values of `dtype` are combined in."""
        if self.ufunc is None:
            return native_dtype(dtype)
        return whole(dtype) if self is MEAN and dtype.kind in "biu" else widened(dtype)

    def kernel_name(self, dtype: DType) -> str:
        return self.on_bools if self.on_bools and dtype.kind == "b" else self.name

    def empty_value(self, dtype: DType) -> Array | None:
        """What a group with no values gets, or None if the dtype has nothing for it."""
        if self.identity is None:
            return missing_value(dtype)
        return np.array(self.identity).astype(native_dtype(dtype))

    def no_empty_value(self, dtype: DType) -> ArgumentError:
        return ArgumentError(
            f"a group has no values, and so no {self.name}, and {native_dtype(dtype)} has no NaN "
            "to say so. Pass fill= with the value that such a group should get"
        )

    def overflow(self, dtype: DType) -> DTypeError:
        wider = "Convert src to a coarser unit" if dtype.kind == "m" else "Pass dtype='float64'"
        return DTypeError(
            f"a group's {self.name} does not fit {dtype}. {wider}, or pass dtype=src.dtype to let "
            "it wrap"
        )

    def check(self, dtype: DType) -> None:
        check_movable(dtype)
        if self.kinds is None:
            return
        dtype = native_dtype(dtype)
        if not is_number(dtype):
            raise DTypeError(f"cannot take the {self.name} of dtype {dtype}")
        if dtype.kind == "c" and "c" not in self.kinds:
            if self.vjp is Vjp.WINNER:
                raise DTypeError(f"{dtype} numbers have no order, so no {self.name}")
            raise DTypeError(f"cannot take the {self.name} of dtype {dtype}; pass the real part")

    def __repr__(self) -> str:
        return self.name.upper()

    def __reduce__(self) -> str:
        """Reducers are compared by identity, so a Dask worker must get its own table's."""
        return repr(self)


_REAL = "biuf"

# fmt: off
SUM = Reducer("sum", ("sum", "add"), Vjp.LINEAR, (SUMS,),
              identity=0, ufunc=np.add, symbol="+", on_times="m", on_bools="max")
PROD = Reducer("prod", ("prod", "mul"), Vjp.PRODUCT, (PRODUCTS,),
               identity=1, ufunc=np.multiply, symbol="*", on_bools="min")
MEAN = Reducer("mean", ("mean",), Vjp.LINEAR, (COUNTS, SUMS), _mean,
               ufunc=np.add, symbol="+", on_times="mM")
MAX = Reducer("max", ("amax", "max"), Vjp.WINNER, (MAXIMA,),
              ufunc=np.maximum, kinds=_REAL, on_times="mM")
MIN = Reducer("min", ("amin", "min"), Vjp.WINNER, (MINIMA,),
              ufunc=np.minimum, kinds=_REAL, on_times="mM")
COUNT = Reducer("count", ("count",), Vjp.NONE, (COUNTS,), identity=0, kinds=None, dtype=INT64)
VAR = Reducer("var", ("var",), Vjp.SPREAD, (COUNTS, SQUARES), _variance,
              kinds=_REAL, gives_floats=True)
STD = Reducer("std", ("std",), Vjp.SPREAD, (COUNTS, SQUARES), _deviation,
              kinds=_REAL, gives_floats=True)
FIRST = Reducer("first", ("first",), Vjp.END, (Partial("first", "first", native_dtype),),
                kinds=None)
LAST = Reducer("last", ("last",), Vjp.END, (Partial("last", "last", native_dtype),), kinds=None)
LOGSUMEXP = Reducer("logsumexp", ("logsumexp",), Vjp.SOFTMAX,
                    (Partial("logsumexp", "logsumexp", double),),
                    identity=-np.inf, kinds=_REAL, gives_floats=True)
AVERAGE = Reducer("average", ("average",), Vjp.WEIGHTED, (COUNTS, DOUBLE_SUMS, WEIGHTS), _average,
                  gives_floats=True)
ANY = Reducer("any", ("any",), Vjp.NONE, (Partial("max", "max", double, lambda x: x != 0),),
              identity=False, ufunc=np.logical_or, dtype=BOOL)
ALL = Reducer("all", ("all",), Vjp.NONE, (Partial("min", "min", double, lambda x: x != 0),),
              identity=True, ufunc=np.logical_and, dtype=BOOL)
# These have no partials: each needs all of a group's values at once, and has its own primitive.
MEDIAN = Reducer("median", ("median",), Vjp.MIDDLE, (),
                 kinds=_REAL, on_times="mM", gives_floats=True)
NUNIQUE = Reducer("nunique", ("nunique",), Vjp.NONE, (), identity=0, kinds=None, dtype=INT64)

# The rest have no spelling, and are for our own use.
ASSIGN = Reducer("assign", (), Vjp.LAST, (Partial("assign", "assign", native_dtype),), kinds=None)
# A sum of floats in double precision, rounded once.
TOTAL = Reducer("total", (), Vjp.LINEAR, (DOUBLE_SUMS,), identity=0, ufunc=np.add, symbol="+")
# A mean in two parts: a number near it, and the rest, which adding the two would round away.
CENTRE = Reducer("centre", (), Vjp.SPREAD, (), gives_floats=True)
OFFSET = Reducer("offset", (), Vjp.SPREAD, (), gives_floats=True)
_FLOORED_MEAN = Reducer("floored mean", (), Vjp.NONE, (COUNTS, *_PARTS), _floored_mean)
_MEAN_TIME = Reducer("mean time", (), Vjp.NONE, (COUNTS, MINIMA, *_PARTS), _mean_time)
# fmt: on

# Those that can combine entries into a target, as a scatter does, and those that `aggregate` takes.
REDUCERS = (ASSIGN, SUM, PROD, MEAN, MAX, MIN)
MERGEABLE = (SUM, PROD, MEAN, MAX, MIN, COUNT, VAR, STD, FIRST, LAST, LOGSUMEXP, AVERAGE, ANY, ALL)
STATISTICS = (*MERGEABLE, MEDIAN, NUNIQUE)
# By the name that the kernels and exported programs know each by.
BY_NAME = {reducer.name: reducer for reducer in (*MERGEABLE, ASSIGN, TOTAL, CENTRE, OFFSET)}
_BY_SPELLING = {spelling: reducer for reducer in STATISTICS for spelling in reducer.spellings}


def reducer_named(reduce: Any, among: tuple[Reducer, ...] = REDUCERS) -> Reducer:
    reducer = _BY_SPELLING.get(reduce) if isinstance(reduce, str) else None
    if reducer is None or reducer not in among:
        refuse_reducer(reduce, among)
    return reducer


def refuse_reducer(reduce: Any, among: tuple[Reducer, ...] = REDUCERS) -> NoReturn:
    *names, last = (reducer.spellings[0] for reducer in among if reducer.spellings)
    elsewhere = isinstance(reduce, str) and reduce in _BY_SPELLING
    hint = f"; aggregate takes {reduce!r}" if elsewhere else ""
    raise ArgumentError(f"reduce must be {', '.join(names)} or {last}, not {reduce!r}{hint}")


def as_floats(array: Array) -> Array:
    """Integers or times as float64, with NaN for NaT."""
    if array.dtype.kind != "m":
        return array.astype(np.float64)
    return np.where(np.isnat(array), np.nan, array.astype(np.int64))


def overflowed(results: Array, estimates: Array) -> Array:
    """Where 64-bit sums or products have wrapped, judged by their `estimates` in float64."""
    close = abs(as_floats(results) - estimates) < MOST_ESTIMATE_ERROR
    wrapped: Array = ~close & ~np.isnan(estimates)
    return wrapped

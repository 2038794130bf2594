"""The one table of reducers: all that any layer needs to know of how entries combine."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NoReturn

import numpy as np

from .._errors import ArgumentError, DTypeError
from .dtypes import Array, DType, check_movable, is_number, native_dtype, widened

# A single-precision sum of this many terms is off by less than 1e-4 of the sum of their magnitudes.
# An aggregate sums a larger group in double precision.
MOST_IN_SINGLE_PRECISION = 1600
# The same limit for a scatter's mean, which up to it has the serial loop's bits. The kernels have
# this number too.
MOST_IN_SERIAL_MEAN = 4096
# Of a float64 estimate of a sum or product that fits 64 bits.
MOST_ESTIMATE_ERROR = 2.0**62


class Slope(Enum):
    """How a slot's value depends on its entries, which decides the formula for the gradient."""

    LAST = auto()  # on the last entry alone
    LINEAR = auto()  # on all alike
    PRODUCT = auto()  # on each by the product of the others
    WINNER = auto()  # on those that equal it
    END = auto()  # on the first or last entry that is not missing
    WEIGHTED = auto()  # on each by its share of the weights
    SPREAD = auto()  # on each by its distance from the mean
    SOFTMAX = auto()  # on each by its share of the exponentials
    NONE = auto()


@dataclass(frozen=True, eq=False, repr=False)
class Reducer:
    name: str  # also that of the native enum's member
    spellings: tuple[str, ...]  # what `reduce=` accepts; the first is also torch's
    slope: Slope
    ufunc: np.ufunc | None = None  # combines two values
    symbol: str = ""  # stands between two values in a formula
    averages: bool = False  # divides by the count at the end, so partial results merge as sums
    on_bools: str = ""  # the reducer that it is for bools, if another
    on_times: str = ""  # the kinds of NumPy's times that `aggregate` takes it of
    gives_floats: bool = False  # even of integers
    identity: float | None = None  # the result of no values, if there is one

    def accumulator(self, dtype: DType) -> DType:
        """The dtype that values of `dtype` are combined in."""
        if self.ufunc is None:
            return native_dtype(dtype)
        if self.averages and dtype.kind in "biu":
            return np.dtype(np.int64 if dtype.kind == "i" else np.uint64)
        return widened(dtype)

    def kernel_name(self, dtype: DType) -> str:
        return self.on_bools if self.on_bools and dtype.kind == "b" else self.name

    @property
    def is_known(self) -> bool:
        return BY_NAME.get(self.name) is self

    def empty_value(self, dtype: DType) -> Array | None:
        """What a group with no values gets, or None if the dtype has nothing for it."""
        dtype = native_dtype(dtype)
        if self.identity is not None:
            return np.array(self.identity).astype(dtype)
        if dtype.kind in "mM":
            return np.array("NaT", dtype)
        has_nan = dtype.kind in "fc" or dtype.name.startswith(("bfloat", "float8"))
        return np.array(np.nan).astype(dtype) if has_nan else None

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
        if self.slope in (Slope.LAST, Slope.END, Slope.NONE):
            return check_movable(dtype)
        dtype = native_dtype(dtype)
        if not is_number(dtype):
            check_movable(dtype)
            raise DTypeError(f"cannot take the {self.name} of dtype {dtype}")
        if dtype.kind != "c":
            return
        if self.slope is Slope.WINNER:
            raise DTypeError(f"{dtype} numbers have no order, so no {self.name}")
        if self.slope in (Slope.SPREAD, Slope.SOFTMAX):
            raise DTypeError(f"cannot take the {self.name} of dtype {dtype}; pass the real part")

    def __repr__(self) -> str:
        return self.name.upper()

    def __reduce__(self) -> str:
        """Rows are compared by identity, so a Dask worker must get its own table's."""
        return repr(self)


ASSIGN = Reducer("assign", (), Slope.LAST)
SUM = Reducer(
    "sum", ("sum", "add"), Slope.LINEAR, np.add, "+", on_bools="max", on_times="m", identity=0
)
PROD = Reducer("prod", ("prod", "mul"), Slope.PRODUCT, np.multiply, "*", on_bools="min", identity=1)
MEAN = Reducer("mean", ("mean",), Slope.LINEAR, np.add, "+", averages=True, on_times="mM")
MAX = Reducer("max", ("amax", "max"), Slope.WINNER, np.maximum, on_times="mM")
MIN = Reducer("min", ("amin", "min"), Slope.WINNER, np.minimum, on_times="mM")

# Those that can combine entries into a target, as a scatter does.
REDUCERS = (ASSIGN, SUM, PROD, MEAN, MAX, MIN)

COUNT = Reducer("count", ("count",), Slope.NONE, identity=0)
VAR = Reducer("var", ("var",), Slope.SPREAD, gives_floats=True)
STD = Reducer("std", ("std",), Slope.SPREAD, gives_floats=True)
FIRST = Reducer("first", ("first",), Slope.END)
LAST = Reducer("last", ("last",), Slope.END)
LOGSUMEXP = Reducer("logsumexp", ("logsumexp",), Slope.SOFTMAX, gives_floats=True, identity=-np.inf)
AVERAGE = Reducer("average", ("average",), Slope.WEIGHTED, gives_floats=True)
# For our own use: a sum of floats in double precision, rounded once; and a mean in two parts, a
# number near it and the rest, which keeps what adding those would round away.
TOTAL = Reducer("total", (), Slope.LINEAR, np.add, "+", identity=0)
CENTRE = Reducer("centre", (), Slope.SPREAD, gives_floats=True)
OFFSET = Reducer("offset", (), Slope.SPREAD, gives_floats=True)

# Those of a group's entries, which `aggregate` takes.
STATISTICS = (SUM, PROD, MEAN, MAX, MIN, COUNT, VAR, STD, FIRST, LAST, LOGSUMEXP, AVERAGE)
BY_NAME = {reducer.name: reducer for reducer in (ASSIGN, *STATISTICS, TOTAL, CENTRE, OFFSET)}
_BY_SPELLING = {spelling: reducer for reducer in STATISTICS for spelling in reducer.spellings}


def reducer_named(reduce: Any, among: tuple[Reducer, ...] = REDUCERS) -> Reducer:
    reducer = _BY_SPELLING.get(reduce) if isinstance(reduce, str) else None
    if reducer is None or reducer not in among:
        refuse_reducer(reduce, among)
    return reducer


def refuse_reducer(reduce: Any, among: tuple[Reducer, ...] = REDUCERS) -> NoReturn:
    """Ends every choice among reducers, so that an unknown one never passes for the last."""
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
    """Where 64-bit sums or products have wrapped, given the same in float64. A result that wraps
    is off by a multiple of 2**64, which is far more than an estimate is."""
    close = abs(as_floats(results) - estimates) < MOST_ESTIMATE_ERROR
    wrapped: Array = ~close & ~np.isnan(estimates)
    return wrapped

"""The one table of reducers: all that any layer needs to know of how entries combine."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NoReturn

import numpy as np

from .._errors import ArgumentError, DTypeError, warn
from .dtypes import DType, check_movable, is_number, native_dtype, widened

# A group with more entries than this is crowded: a single-precision mean of them may be off by more
# than one part in 10,000. The kernels have the same number.
MOST_UNCROWDED = 4096


class Slope(Enum):
    """How a slot's value depends on its entries, which decides the formula for the gradient."""

    LAST = auto()  # on the last entry alone
    LINEAR = auto()  # on all alike
    PRODUCT = auto()  # on each by the product of the others
    WINNER = auto()  # on those that equal it
    END = auto()  # on the first or last entry that is no hole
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

    def accumulator(self, dtype: DType) -> DType:
        """The dtype that values of `dtype` are combined in."""
        if self.ufunc is None:
            return native_dtype(dtype)
        if self.averages and dtype.kind in "biu":
            return np.dtype(np.int64 if dtype.kind == "i" else np.uint64)
        return widened(dtype)

    def kernel_name(self, dtype: DType) -> str:
        return self.on_bools if self.on_bools and dtype.kind == "b" else self.name

    def may_mislead(self, dtype: DType) -> bool:
        """Whether its result in this dtype is so often not what was meant that we may warn."""
        if dtype.kind == "b":
            return self is MEAN
        return self is SUM and dtype.kind in "iu" and dtype.itemsize <= 2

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
SUM = Reducer("sum", ("sum", "add"), Slope.LINEAR, np.add, "+", on_bools="max", on_times="m")
PROD = Reducer("prod", ("prod", "mul"), Slope.PRODUCT, np.multiply, "*", on_bools="min")
MEAN = Reducer("mean", ("mean",), Slope.LINEAR, np.add, "+", averages=True, on_times="mM")
MAX = Reducer("max", ("amax", "max"), Slope.WINNER, np.maximum, on_times="mM")
MIN = Reducer("min", ("amin", "min"), Slope.WINNER, np.minimum, on_times="mM")

# Those that can combine entries into a target, as a scatter does.
REDUCERS = (ASSIGN, SUM, PROD, MEAN, MAX, MIN)

COUNT = Reducer("count", ("count",), Slope.NONE)
VAR = Reducer("var", ("var",), Slope.SPREAD, gives_floats=True)
STD = Reducer("std", ("std",), Slope.SPREAD, gives_floats=True)
FIRST = Reducer("first", ("first",), Slope.END)
LAST = Reducer("last", ("last",), Slope.END)
LOGSUMEXP = Reducer("logsumexp", ("logsumexp",), Slope.SOFTMAX, gives_floats=True)
AVERAGE = Reducer("average", ("average",), Slope.WEIGHTED, gives_floats=True)
# For our own use: a sum of floats in double precision, rounded once; and a mean in two parts, a
# number near it and the rest, which keeps what adding those would round away.
TOTAL = Reducer("total", (), Slope.LINEAR, np.add, "+")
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


def warn_of_narrow(dtype: DType) -> None:
    if dtype.kind == "b":
        warn("aggregate: a mean of bools is a bool; pass dtype='float64' for the share of True")
    else:
        warn(f"aggregate: a sum does not fit {dtype}, and has wrapped; pass dtype='int64'")

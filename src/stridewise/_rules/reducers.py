"""The one table of reducers: all that any layer needs to know of how entries combine."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NoReturn

import numpy as np

from .._errors import ArgumentError, DTypeError
from .dtypes import DType, check_movable, is_float, native_dtype, widened


class Slope(Enum):
    """How a slot's value depends on its entries, which decides the formula for the gradient."""

    LAST = auto()  # on the last entry alone
    LINEAR = auto()  # on all alike
    PRODUCT = auto()  # on each by the product of the others
    WINNER = auto()  # on those that equal it


@dataclass(frozen=True, eq=False, repr=False)
class Reducer:
    name: str  # also that of the native enum's member
    spellings: tuple[str, ...]  # what `reduce=` accepts; the first is also torch's
    slope: Slope
    ufunc: np.ufunc | None  # combines two values
    symbol: str = ""  # stands between two values in a formula
    averages: bool = False  # divides by the count at the end, so partial results merge as sums
    on_bools: str = ""  # the reducer that it is for bools, if another

    def accumulator(self, dtype: DType) -> DType:
        """The dtype that values of `dtype` are combined in."""
        if self.ufunc is None:
            return native_dtype(dtype)
        if self.averages and dtype.kind in "biu":
            return np.dtype(np.int64 if dtype.kind == "i" else np.uint64)
        return widened(dtype)

    def check(self, dtype: DType) -> None:
        if self.ufunc is None:
            return check_movable(dtype)
        dtype = native_dtype(dtype)
        if dtype.kind in "biu" or is_float(dtype):
            return
        check_movable(dtype)
        if dtype not in (np.complex64, np.complex128):
            raise DTypeError(f"cannot take the {self.name} of dtype {dtype}")
        if self.slope is Slope.WINNER:
            raise DTypeError(f"{dtype} numbers have no order, so no {self.name}")

    def __repr__(self) -> str:
        return self.name.upper()

    def __reduce__(self) -> str:
        """Rows are compared by identity, so a Dask worker must get its own table's."""
        return repr(self)


ASSIGN = Reducer("assign", (), Slope.LAST, None)
SUM = Reducer("sum", ("sum",), Slope.LINEAR, np.add, "+", on_bools="max")
PROD = Reducer("prod", ("prod",), Slope.PRODUCT, np.multiply, "*", on_bools="min")
MEAN = Reducer("mean", ("mean",), Slope.LINEAR, np.add, "+", averages=True)
MAX = Reducer("max", ("amax", "max"), Slope.WINNER, np.maximum)
MIN = Reducer("min", ("amin", "min"), Slope.WINNER, np.minimum)

REDUCERS = (ASSIGN, SUM, PROD, MEAN, MAX, MIN)
_BY_SPELLING = {spelling: reducer for reducer in REDUCERS for spelling in reducer.spellings}


def reducer_named(reduce: Any) -> Reducer:
    if not isinstance(reduce, str) or reduce not in _BY_SPELLING:
        refuse_reducer(reduce)
    return _BY_SPELLING[reduce]


def refuse_reducer(reduce: Any) -> NoReturn:
    """Ends every choice among reducers, so that an unknown one never passes for the last."""
    *names, last = (reducer.spellings[0] for reducer in REDUCERS if reducer.spellings)
    raise ArgumentError(f"reduce must be {', '.join(names)} or {last}, not {reduce!r}")

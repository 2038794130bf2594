"""What gradients are written in: our primitives, and a few functions that each framework supplies.

They may also use an array's operators, slices, `reshape` and `conj`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from .._rules.index_rule import BY_ROW, IndexRule
from .._rules.reducers import PROD, SUM, Reducer
from .._rules.shapes import Shape

# An array of whichever kind the gradients are computed on.
Value: TypeAlias = Any


class Primitives(NamedTuple):
    """How to run a primitive so that the framework can differentiate it again, and the three that
    most gradients need. They are handed in, since their own gradients need an `Algebra`."""

    run: Callable[[Any, tuple[Any, ...]], Any]
    gather: Any
    scatter: Any
    aggregate: Any


class Algebra(ABC):
    int64: Any

    def __init__(self, primitives: Primitives) -> None:
        self.run, self._gather, self._scatter, self._aggregate = primitives

    def gather(self, table: Value, dim: int, index: Value, rule: IndexRule = BY_ROW) -> Value:
        """An ignored entry gets 0."""
        fill = () if rule.ignored is None else (0,)
        return self.run(self._gather.along(dim, rule=rule), (table, index, *fill))

    def product(self, x1: Value, x2: Value) -> Value:
        """The product of two large arrays of one shape and dtype."""
        return x1 * x2

    def takes_part(self, index: Value, size: int, ignored: int | None) -> Value:
        """Which entries of a 1-D index are not ignored. A sorted index has no operators to ask."""
        return (
            self.gather(self.full((size,), 1, self.int64), 0, index, BY_ROW.ignoring(ignored)) > 0
        )

    def scatter(
        self, start: Value, dim: int, index: Value, source: Value, rule: IndexRule, reducer: Reducer
    ) -> Value:
        """A source that is a Python number stands for every entry."""
        scalar = isinstance(source, int)
        primitive = self._scatter.along(dim, rule=rule, reducer=reducer, scalar_source=scalar)
        return self.run(primitive, (start, index, source, None))

    def aggregate(
        self,
        src: Value,
        dim: int,
        size: int,
        groups: Value,
        take: Value = None,
        weight: Value = None,
        reducer: Reducer = SUM,
        ignored_group: int | None = None,
        ignored_take: int | None = None,
    ) -> Value:
        primitive = self._aggregate.along(
            dim, reducer=reducer, size=size, ignored_group=ignored_group, ignored_take=ignored_take
        )
        fill = self.full((), int(reducer is PROD), src.dtype)
        return self.run(primitive, (src, groups, take, weight, fill, None))

    # These are named as in the array API standard.

    @abstractmethod
    def full(self, shape: Shape, fill_value: float, dtype: Any) -> Value:
        """The result may be an expanded view of one element."""

    @abstractmethod
    def zeros(self, shape: Shape, dtype: Any) -> Value: ...
    @abstractmethod
    def arange(self, stop: int) -> Value: ...
    @abstractmethod
    def where(self, condition: Value, x1: Value, x2: Value) -> Value: ...
    @abstractmethod
    def exp(self, x: Value) -> Value: ...
    @abstractmethod
    def broadcast_to(self, x: Value, shape: Shape) -> Value: ...
    @abstractmethod
    def astype(self, x: Value, dtype: Any) -> Value: ...

    # The standard has nothing like these.

    @abstractmethod
    def sum_to(self, x: Value, shape: Shape) -> Value:
        """The sum over the dims along which an array of `shape` would be broadcast."""

    @abstractmethod
    def pad_to(self, x: Value, shape: Shape) -> Value:
        """`x` as the leading corner of an array of zeros."""

    @abstractmethod
    def widen(self, x: Value) -> Value:
        """Half precision as float32, and anything else as it is."""

    @abstractmethod
    def may_hold_zero(self, x: Value) -> bool:
        """False only if the values lie in memory, where looking is cheap, and none is 0."""

"""What every primitive declares, and the plan that it makes of a call."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from .._errors import DTypeError, ShapeError
from .._rules.alignment import Axes
from .._rules.dtypes import Array, DType, same_dtype
from .._rules.literals import fit
from .._rules.options import as_integer
from .._rules.shapes import Shape
from .algebra import Algebra, Value

Names: TypeAlias = frozenset[str]
Values: TypeAlias = Mapping[str, Value]


class Spec(NamedTuple):
    """All that a plan knows of an array."""

    shape: Shape
    dtype: DType
    presorted: bool = False  # an index that comes as a `SortedIndex`

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Role(Enum):
    """What an operand is, which decides the dtype that a list or a scalar becomes in its place."""

    TABLE = auto()  # the first operand: the dtype of `out`, or else NumPy's choice
    INDEX = auto()  # any integer dtype
    VALUES = auto()  # the first operand's dtype
    FACTOR = auto()  # one number, never on a device, in the dtype that sums are kept in


class Bounds(NamedTuple):
    """The index called `name` points into a `dim` of this `size`."""

    name: str
    dim: int
    size: int
    wraps: bool = False  # a negative value counts from the end
    ignored: int | None = None  # the one other value that it may hold


@dataclass(frozen=True)
class Plan:
    """A call that has passed every check but those on the values of its indices."""

    primitive: Any  # with `dim` counted from the left
    operands: Mapping[str, Spec]  # those that were given
    results: tuple[Spec, ...]  # the result, and then any that go with it
    bounds: tuple[Bounds, ...] = ()

    def shape(self, operand: str) -> Shape:
        return self.operands[operand].shape


@dataclass(frozen=True, eq=False)
class Primitive:
    """An op with its options set. Get one by `along`, so that equal options give one object,
    which then stands for them all in the key of a cached plan."""

    name: str = ""  # of the public op that it serves, for what outlives the call: a Dask graph
    dim: int = 0
    in_place: bool = False  # the first operand takes the result

    # In the order of `plan`'s parameters.
    roles: ClassVar[Mapping[str, Role]]
    optional: ClassVar[Names] = frozenset()  # the operands that may be None
    updates: ClassVar[bool] = False  # the result is the first operand with some changes
    # Makes every check that needs no data, given a `Spec` or None for each operand.
    plan: ClassVar[Callable[..., Plan]]

    def along(self, dim: Any, **options: Any) -> Self:
        """This primitive along another dim, and with other options if any are given."""
        if type(dim) is not int:
            dim = as_integer("dim", dim)
        try:
            variant: Self = _variant(self, dim, **options) if options else _variant(self, dim)
        except TypeError:  # a tracer's symbol has no hash
            variant = replace(self, dim=dim, **options)
        return variant

    def name_of(self, operand: str) -> str:
        """What the user calls an operand."""
        return operand

    def fitted(self, operand: str, literal: Any, like: DType) -> Array:
        """A list or scalar as an array, beside a first operand of this dtype."""
        return fit(self.name_of(operand), literal, like)

    def axes(self, ranks: dict[str, int]) -> dict[str, Axes]:
        """Which dims of the operands are paired by position, given the rank of each."""
        return {}

    def _planned(
        self,
        dim: int,
        operands: tuple[Spec | None, ...],
        *results: Spec,
        bounds: Sequence[Bounds] = (),
    ) -> Plan:
        given = zip(self.roles, operands, strict=True)
        specs = {name: spec for name, spec in given if spec is not None}
        return Plan(self.along(dim), specs, results, tuple(bounds))

    @cached_property
    def recorded(self) -> Self:
        """The primitive to run instead when a gradient is needed. It may give more results."""
        return self

    def needs(self, wanted: Names) -> Names:
        """What the gradients of the `wanted` operands read: operands, "result", "arg", "shares"."""
        return frozenset()

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        """The gradients by operand name, for at least those `wanted`. Each has its operand's size.

        They write to no operand, and take a number of ops that does not depend on the data.
        """
        raise NotImplementedError


@lru_cache(maxsize=1024)
def _variant(primitive: Primitive, dim: int, **options: Any) -> Any:
    return replace(primitive, dim=dim, **options)


def check_out(out: Spec, result: Spec) -> None:
    if not same_dtype(out.dtype, result.dtype):
        raise DTypeError(f"out has dtype {out.dtype} but the result has {result.dtype}")
    if out.shape != result.shape:
        raise ShapeError(
            f"out has shape {out.shape} but the result has {result.shape}; out is never resized"
        )

"""The base class of the backends, which reads a call's operands and caches prepared plans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from .. import _native as native
from .._errors import DTypeError
from .._frameworks import FRAMEWORKS, NUMPY, Framework
from .._frameworks.framework import Operands
from .._primitives.derivative import Derivative
from .._primitives.primitive import Plan, Primitive, Role, Spec, check_out
from .._rules.dtypes import DType, widened
from .._rules.literals import LITERALS, as_array, as_index, fit
from .._rules.shapes import check_size
from .sorted_index import SortedIndex

# A loop repeats a few shapes, so the cache is simply cleared when it reaches this size.
MOST_PROGRAMS = 1024

# Takes the operands as `read` returns them, and the array to write to or None. Returns the results
# in the caller's framework; if an array was given, it is the first of them.
Execute: TypeAlias = Callable[[Sequence[Any], Any], tuple[Any, ...]]

signature = native.module.signature


@dataclass(slots=True)
class Program:
    """A plan that one backend has prepared for one framework's arrays."""

    plan: Plan
    execute: Execute
    alive: tuple[object, ...]  # the cache key holds their addresses, so they must not be freed
    derivatives: dict[tuple[bool, ...], Derivative] = field(default_factory=dict)


class Backend:
    def __init__(self) -> None:
        self.programs: dict[bytes, Program] = {}

    def adopt(self, name: str, array: Any, first: Any) -> Any:
        """Convert an array to the form this backend computes on. `first` is the first operand."""
        raise NotImplementedError

    def adopt_target(self, out: Any) -> Any:
        """Like `adopt`, for `out=`. Raises if `out` cannot be written to."""
        raise NotImplementedError

    def check_updatable(self, primitive: Primitive, first: Any) -> None:
        """Raise if this backend cannot update `first` in place."""

    def dtype_of(self, array: Any) -> DType:
        dtype: DType = array.dtype
        return dtype

    def prepare(self, plan: Plan, framework: Framework, target: Spec | None) -> Execute:
        """Build the function that executes a plan, making every choice that needs no data."""
        raise NotImplementedError

    def read(self, primitive: Primitive, operands: Operands, target: Any = None) -> list[Any]:
        """`adopt` each operand, after converting any list or scalar to an array."""
        arrays: list[Any] = []
        for (operand, role), value in zip(primitive.roles.items(), operands, strict=True):
            name = primitive.name_of(operand)
            if value is None or isinstance(value, SortedIndex):
                if not arrays:
                    raise _not_an_array(name)
                arrays.append(value)
            elif role is Role.FACTOR:
                arrays.append(fit(name, value, widened(self.dtype_of(arrays[0]))))
            elif type(value) is np.ndarray or FRAMEWORKS[type(value)] is not NUMPY:
                arrays.append(self.adopt(name, value, operands[0]))
            elif role is Role.INDEX:
                arrays.append(self.adopt(name, as_index(name, value), operands[0]))
            elif isinstance(value, LITERALS) and (arrays or target is not None):
                fitted = primitive.fitted(
                    operand, value, self.dtype_of(arrays[0] if arrays else target)
                )
                arrays.append(self.adopt(name, fitted, operands[0]))
            else:
                arrays.append(self.adopt(name, as_array(name, value), operands[0]))
        return arrays

    def uses_frameworks_ops(self, framework: Framework) -> bool:
        """Whether the framework traces this backend's ops, so calls take `as_frameworks_ops`."""
        return False

    def as_frameworks_ops(
        self, primitive: Primitive, framework: Framework, arrays: Sequence[Any], target: Any
    ) -> Any:
        """Run a call as framework ops, adding no autograd node: the framework does that itself."""
        raise NotImplementedError

    def add_program(
        self,
        key: bytes,
        primitive: Primitive,
        framework: Framework,
        arrays: Sequence[Any],
        target: Any,
    ) -> Program:
        """Plan and prepare a call, and cache the program under `key`, the call's `signature`."""
        plan, out = self.plan(primitive, arrays, target)
        for result in plan.results:
            check_size(result.shape, result.dtype.itemsize)
        program = Program(plan, self.prepare(plan, framework, out), (primitive, out))
        if len(self.programs) >= MOST_PROGRAMS:
            self.programs.clear()
        self.programs[key] = program
        return program

    def plan(
        self, primitive: Primitive, arrays: Sequence[Any], target: Any
    ) -> tuple[Plan, Spec | None]:
        *specs, out = map(self._spec_of, [*arrays, target])
        for name, spec in zip(primitive.roles, specs, strict=True):
            if spec is None and name not in primitive.optional:
                raise _not_an_array(primitive.name_of(name))
        plan = primitive.plan(*specs)
        if out is not None:
            check_out(out, plan.results[0])
        return plan, out

    def _spec_of(self, array: Any) -> Spec | None:
        if array is None:
            return None
        return Spec(tuple(array.shape), self.dtype_of(array), isinstance(array, SortedIndex))


def _not_an_array(name: str) -> DTypeError:
    return DTypeError(f"{name} must be a number or an array, not NoneType")

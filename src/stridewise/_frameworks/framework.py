"""What a kind of array must provide for the ops to work on it: memory, and perhaps autograd."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .._primitives.derivative import Derivative
from .._primitives.primitive import Spec
from .._rules.dtypes import FLOAT64, Array, DType
from .._rules.shapes import Shape

# Makes a new C-order array with any contents, and a NumPy view of it.
Allocator: TypeAlias = Callable[[], tuple[Any, Array]]
Operands: TypeAlias = tuple[Any, ...]
R = TypeVar("R")


class Framework:
    name: str
    has_autograd = False  # its arrays can need a gradient, or lie off the CPU
    lazy = False  # its arrays are graphs that have not been computed
    records_in_place = False  # its autograd can follow a write of ours into an operand

    def borrow(self, array: Any) -> Array:
        """A NumPy view of the array's own memory, to be dropped when the call ends."""
        raise NotImplementedError

    def borrow_own(self, operands: Operands, /) -> Sequence[Any] | None:
        """All of a call's operands borrowed at once, if each is None or a plain array of this
        kind in the CPU's memory, and no tracer or transform is at work.
        Otherwise None, and they are looked at one by one."""
        return None

    def allocator(self, spec: Spec) -> Allocator:
        raise NotImplementedError

    def threads(self) -> AbstractContextManager[None]:
        """Within this, the kernels run on the threads that suit this kind of array."""
        return nullcontext()

    def check_operand(self, array: Any) -> None:
        """Refuse an array that carries something which the result would lose."""

    def is_rewriting(self) -> bool:
        """Whether a tracer or a transform is at work, which must see the framework's own ops."""
        return False

    def check_result(self) -> None:
        """Refuse to have a kernel fill an array of this kind, if the framework would miss that."""

    def check_writable(self, array: Any) -> None:
        """Refuse a target for what its borrowed view does not show."""

    def wrote(self, array: Any, borrowed: Array) -> None:
        """Called once a kernel has written to a borrowed view."""

    def footprint(self, array: Any) -> Array:
        """An array over the same addresses, whatever values it shows."""
        return self.borrow(array)

    def off_cpu(self, array: Any) -> bool:
        """Whether the framework's own ops must do the work."""
        return False

    def is_opaque(self, array: Any) -> bool:
        """Whether its values are out of our reach: off the CPU, or under a tracer or transform."""
        return False

    def wants_registered_op(self, operands: Operands) -> bool:
        """Whether something is watching the framework's ops, and must see ours among them."""
        return False

    def promoted(self, operands: Operands) -> Operands | None:
        """The operands in one float dtype, if they are mixed and autocast is on."""
        return None

    def labelled(self, name: str, function: Callable[..., R]) -> Callable[..., R] | None:
        """The function as the framework's profiler should see it, if that is running."""
        return None

    def tracked(self, operands: Operands, /) -> tuple[bool, ...]:
        """Which operands a result computed now needs gradients for. Empty if none."""
        return ()

    def record(self, derivative: Derivative, operands: Operands, results: Operands) -> Any:
        """Make finished results the outputs of a node of the framework's autograd graph."""
        raise NotImplementedError

    def check_recordable(self, target: Any) -> None:
        """Refuse a target whose change autograd could not follow."""
        raise NotImplementedError

    def assign(self, target: Any, result: Any) -> None:
        """Overwrite `target` in a way that the framework differentiates."""
        raise NotImplementedError

    # Arithmetic with the arrays' own functions, which a framework differentiates. These serve NumPy
    # and Dask.

    def dtype_of(self, array: Any) -> DType:
        dtype: DType = array.dtype
        return dtype

    def adopt(self, array: Any, like: Any) -> Any:
        """An array of any kind as one that this kind computes with, on the device of `like`."""
        return array

    def astype(self, array: Any, dtype: DType) -> Any:
        return array.astype(dtype)

    def where(self, condition: Any, x1: Any, x2: Any) -> Any:
        return np.where(condition, x1, x2)

    def ones(self, shape: Shape, like: Any) -> Any:
        return np.ones(shape)

    def widest_float(self, like: Any) -> DType:
        return FLOAT64

    def clone(self, array: Any) -> Any:
        """A copy that the framework differentiates."""
        return array.clone()

"""What a kind of array must provide for the ops to work on it, and what its gradients need."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from .._kernels import Array


class Algebra(Protocol):
    """What gradient formulas need besides our ops, operators, slices, `reshape` and `conj`."""

    int64: Any

    def full(self, shape: Sequence[int], value: float, dtype: Any) -> Any:
        """A constant array, which may be an expanded view of one element."""

    def zeros(self, shape: Sequence[int], dtype: Any) -> Any: ...
    def arange(self, length: int) -> Any: ...
    def where(self, condition: Any, a: Any, b: Any) -> Any: ...
    def exp(self, array: Any) -> Any: ...
    def broadcast(self, array: Any, shape: Sequence[int]) -> Any: ...
    def cast(self, array: Any, dtype: Any) -> Any: ...
    def sum_to(self, array: Any, shape: Sequence[int]) -> Any: ...

    def widen(self, array: Any) -> Any:
        """Half precision as float32, and anything else as it is."""


class Differentiable(Protocol):
    """One call of an op, as a framework's autograd sees it."""

    name: str
    shapes: Sequence[tuple[int, ...]]  # of the operands

    def forward(self, operands: Sequence[Any], out: Any) -> Any:
        """The result, or a tuple of it and an integer array."""

    def keep(self, operands: Sequence[Any], results: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        """Those of the operands and results that `gradients` reads, with None for the others."""

    def gradients(
        self, xp: Algebra, grad: Any, wanted: Sequence[bool], *kept: Any
    ) -> Sequence[Any]:
        """One for each operand, with its number of elements, or None if it is not wanted."""


class Host:
    """One kind of array: how to borrow its memory and how to allocate more of it."""

    name: str
    # Whether an array of this kind can need a gradient or lie off the CPU.
    framework = False

    def borrow(self, array: Any) -> Array:
        """A NumPy view of the array's own memory, to be dropped when the call ends."""
        raise NotImplementedError

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, Array]:
        """A new C-order array of this kind, with any contents, and a NumPy view of it."""
        raise NotImplementedError

    def borrow_to_write(self, op: str, array: Any) -> Array:
        return self.borrow(array)

    def wrote(self, array: Any, borrowed: Array) -> None:
        """Called once a kernel has written to what `borrow_to_write` gave."""

    def footprint(self, array: Any) -> Array:
        """An array over the same addresses, whatever values it shows."""
        return self.borrow(array)

    def off_cpu(self, array: Any) -> bool:
        """Whether the framework's own ops must do the work."""
        return False

    def tracks(self, array: Any) -> bool:
        """Whether a result computed from this array now needs a gradient."""
        return False

    def record(self, op: Differentiable, operands: Sequence[Any], in_place: bool) -> Any:
        """Run an op as a node of the framework's autograd graph."""
        raise NotImplementedError

    def assign(self, op: str, target: Any, result: Any) -> None:
        """Overwrite `target` in a way that the framework differentiates."""
        raise NotImplementedError

    def clone(self, array: Any) -> Any:
        """A copy that the framework differentiates."""
        raise NotImplementedError

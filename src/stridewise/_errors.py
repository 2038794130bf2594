"""The exception classes. Each is also what PyTorch or NumPy code already catches."""

from dataclasses import dataclass
from typing import Any


class StridewiseError(RuntimeError):
    """The base of every error that stridewise raises.

    >>> try:
    ...     sw.gather([1, 2], 0, [5])
    ... except sw.StridewiseError as error:
    ...     print(type(error).__name__)
    IndexRangeError
    """

    __module__ = "stridewise"

    def __init__(self, *args: Any, op: str | None = None) -> None:
        super().__init__(*args)
        # What is wrong: a sentence, or a record such as `OutOfRange` that prints as one.
        self.problem: Any = args[0] if args else ""
        # The name of the function that the user called, or None until the error reaches that
        # function.
        self.op = op
        if op is not None or isinstance(self.problem, OutOfRange | ImpossibleView):
            self.restate(op)

    def restate(self, op: str | None, problem: Any = None) -> None:
        """Word the message for the function `op`, and in that function's terms if they differ."""
        self.op, self.problem = op, problem or self.problem
        self.args = (f"{op}: {self.problem}" if op else str(self.problem),)


class IndexRangeError(StridewiseError, IndexError):
    """An index value or a dim is out of range.

    >>> sw.index_select([1, 2, 3], 0, [0, 7])
    Traceback (most recent call last):
    stridewise.IndexRangeError: index_select: index[1] = 7 is out of range for dim 0 of size 3 ...
    """

    __module__ = "stridewise"


class ShapeError(StridewiseError, ValueError):
    """Shapes do not fit, or a view is impossible.

    >>> sw.gather([[1, 2]], 0, [0])
    Traceback (most recent call last):
    stridewise.ShapeError: gather: index has 1 dims but input has 2...
    """

    __module__ = "stridewise"


class DTypeError(StridewiseError, TypeError):
    """A dtype is wrong, or two do not match.

    >>> sw.gather([1, 2], 0, [0.5])
    Traceback (most recent call last):
    stridewise.DTypeError: gather: index must hold integers, not float64
    """

    __module__ = "stridewise"


class StorageError(StridewiseError, ValueError):
    """A target is read-only or overlaps itself, or a storage cannot grow.

    >>> sw.scatter_(np.broadcast_to(0, 3), 0, [0], 1)
    Traceback (most recent call last):
    stridewise.StorageError: scatter_: input is read-only
    """

    __module__ = "stridewise"


class ArgumentError(StridewiseError, ValueError):
    """An option has a value that means nothing, such as an unknown `reduce`.

    >>> sw.aggregate([1, 2], [0, 0], "middle")
    Traceback (most recent call last):
    stridewise.ArgumentError: aggregate: reduce must be ...
    """

    __module__ = "stridewise"


class UnsupportedError(StridewiseError, NotImplementedError, TypeError):
    """A kind of array, or a use of one, that stridewise cannot serve.

    >>> sw.Storage()
    Traceback (most recent call last):
    stridewise.UnsupportedError: a storage comes from a tensor: use empty(size).storage()
    """

    __module__ = "stridewise"


@dataclass(frozen=True)
class OutOfRange:
    """`name[position]` holds a `value` that is no position on a dim of this `size`."""

    name: str
    position: tuple[int, ...]
    value: int
    dim: int
    size: int
    wraps: bool = False  # whether a negative value counts from the end

    def __str__(self) -> str:
        where = f"[{', '.join(map(str, self.position))}]" if self.position else ""
        lowest = -self.size if self.wraps else 0
        valid = f"valid: {lowest} to {self.size - 1}" if self.size else "no index is valid"
        hint = ""
        if self.value < 0 and not self.wraps:
            hint = "; negative indices do not wrap here, but do in sw.at(x)[index]"
            hint += f"; to skip padding, pass ignore_index={self.value}"
        return (
            f"{self.name}{where} = {self.value} is out of range for dim {self.dim} of size "
            f"{self.size} ({valid}){hint}"
        )


@dataclass(frozen=True)
class ImpossibleView:
    """A view that the strides do not allow, in parts, since `explain` shows each by itself."""

    what: str
    why: str
    fix: str

    def __str__(self) -> str:
        return f"{self.what}: {self.why}. {self.fix}"

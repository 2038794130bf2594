"""The exception classes. Each is also what PyTorch or NumPy code already catches."""


class StridewiseError(RuntimeError):
    """The base of every error that stridewise raises.

    >>> try:
    ...     sw.gather([1, 2], 0, [5])
    ... except sw.StridewiseError as error:
    ...     print(type(error).__name__)
    IndexRangeError
    """

    __module__ = "stridewise"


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
    """An option has a value that means nothing, such as an unknown `reduce`."""


class UnsupportedError(StridewiseError, NotImplementedError, TypeError):
    """A kind of array, or a use of one, that stridewise cannot serve."""

"""The public gather and scatter families.

Each takes any kind of array and returns the first argument's kind. The in-place forms return their
first argument, and a call with `out=` returns `out`.
"""

from typing import Any

import numpy as np

from .. import _kernels
from .._errors import UnsupportedError
from .._hosts import host_of
from .._kernels import is_scalar, reducer_named
from .entry import operation
from .index_ops import Gather, Scatter
from .op import run


def _number(op: str, value: Any) -> Any:
    """A 0-D array of any kind as a Python number."""
    if is_scalar(value) or getattr(value, "ndim", None) != 0:
        return value
    if host_of(value).tracks(value):
        raise UnsupportedError(
            f"{op}: a scalar argument has no gradient; make it part of the source"
        )
    return value.item()


@operation
def gather(input: Any, dim: int, index: Any, *, out: Any = None) -> Any:
    """Pick elements along `dim`. The result has the index's shape; for `dim=1`:

        result[i][j] = input[i][index[i][j]]

    >>> sw.gather([[1, 2], [3, 4]], 1, [[0, 0], [1, 0]])
    array([[1, 1],
           [4, 3]])
    """
    if type(input) is type(index) is np.ndarray and out is None:  # nothing to borrow or record
        return _kernels.gather("gather", np.empty, input, dim, index)
    return run(Gather("gather", dim, False), (input, index), out)


@operation
def index_select(input: Any, dim: int, index: Any, *, out: Any = None) -> Any:
    """Pick whole slices along `dim` by a 1-D index; for `dim=0`, `result[i] = input[index[i]]`.

    >>> sw.index_select([[1, 2], [3, 4]], 0, [1, 1, 0])
    array([[3, 4],
           [3, 4],
           [1, 2]])
    """
    return run(Gather("index_select", dim, True), (input, index), out)


@operation
def index_add(
    input: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1, out: Any = None
) -> Any:
    """Add slices into a copy of `input`; for `dim=0`, `result[index[i]] += alpha * source[i]`.

    >>> sw.index_add([0, 0, 0], 0, [2, 0, 2], [1, 10, 100])
    array([ 10,   0, 101])
    """
    op = Scatter("index_add", dim, True, "sum", alpha=_number("index_add", alpha))
    return run(op, (input, index, source), out)


@operation
def index_add_(input: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Any:
    """`index_add` in place.

    >>> sw.index_add_(np.zeros(3), 0, [2, 2], [1, 2], alpha=0.5)
    array([0. , 0. , 1.5])
    """
    op = Scatter("index_add_", dim, True, "sum", alpha=_number("index_add_", alpha))
    return run(op, (input, index, source), input, in_place=True)


@operation
def index_copy(input: Any, dim: int, index: Any, source: Any, *, out: Any = None) -> Any:
    """Write slices into a copy of `input`; for `dim=0`, `result[index[i]] = source[i]`.

    Of several slices with one index, the last wins.

    >>> sw.index_copy([0, 0, 0], 0, [2, 0, 2], [1, 2, 3])
    array([2, 0, 3])
    """
    return run(Scatter("index_copy", dim, True, "assign"), (input, index, source), out)


@operation
def index_copy_(input: Any, dim: int, index: Any, source: Any) -> Any:
    """`index_copy` in place.

    >>> sw.index_copy_(np.zeros(3), 0, [1], [7])
    array([0., 7., 0.])
    """
    op = Scatter("index_copy_", dim, True, "assign")
    return run(op, (input, index, source), input, in_place=True)


def _reducing(name: str, dim: int, by_row: bool, reduce: str, include_self: bool) -> Scatter:
    return Scatter(name, dim, by_row, reducer_named(name, reduce), bool(include_self))


@operation
def index_reduce(
    input: Any,
    dim: int,
    index: Any,
    source: Any,
    reduce: str,
    *,
    include_self: bool = True,
    out: Any = None,
) -> Any:
    """Like `index_add`, by `sum`, `prod`, `mean`, `amax` or `amin`.

    With `include_self=False`, a slice that receives anything leaves its own value out.

    >>> sw.index_reduce([9.0, 9.0], 0, [0, 0], [1.0, 2.0], "mean", include_self=False)
    array([1.5, 9. ])
    """
    op = _reducing("index_reduce", dim, True, reduce, include_self)
    return run(op, (input, index, source), out)


@operation
def index_reduce_(
    input: Any, dim: int, index: Any, source: Any, reduce: str, *, include_self: bool = True
) -> Any:
    """`index_reduce` in place.

    >>> sw.index_reduce_(np.ones(2), 0, [0, 0], [2, 3], "prod")
    array([6., 1.])
    """
    op = _reducing("index_reduce_", dim, True, reduce, include_self)
    return run(op, (input, index, source), input, in_place=True)


def _src_or_value(op: str, src: Any, value: Any) -> Any:
    if (src is None) == (value is None):
        raise TypeError(f"{op}() takes exactly one of 'src' and 'value'")
    return src if value is None else _number(op, value)


@operation
def scatter(
    input: Any, dim: int, index: Any, src: Any = None, *, value: Any = None, out: Any = None
) -> Any:
    """Write elements into a copy of `input`; for `dim=1`, `result[i][index[i][j]] = src[i][j]`.

    `src` may be a scalar, which PyTorch also calls `value`. Of several elements with one target,
    the last wins.

    >>> sw.scatter([[0, 0, 0], [0, 0, 0]], 1, [[2], [0]], 1)
    array([[0, 0, 1],
           [1, 0, 0]])
    """
    operands = (input, index, _src_or_value("scatter", src, value))
    return run(Scatter("scatter", dim, False, "assign"), operands, out)


@operation
def scatter_(input: Any, dim: int, index: Any, src: Any = None, *, value: Any = None) -> Any:
    """`scatter` in place.

    >>> sw.scatter_(np.zeros(3), 0, [2, 0], [5, 6])
    array([6., 0., 5.])
    """
    operands = (input, index, _src_or_value("scatter_", src, value))
    return run(Scatter("scatter_", dim, False, "assign"), operands, input, in_place=True)


@operation
def scatter_add(input: Any, dim: int, index: Any, src: Any, *, out: Any = None) -> Any:
    """Add elements into a copy of `input`; for `dim=1`, `result[i][index[i][j]] += src[i][j]`.

    >>> sw.scatter_add([[0, 0], [0, 0]], 1, [[1, 1], [0, 1]], [[1, 2], [3, 4]])
    array([[0, 3],
           [3, 4]])
    """
    return run(Scatter("scatter_add", dim, False, "sum"), (input, index, src), out)


@operation
def scatter_add_(input: Any, dim: int, index: Any, src: Any) -> Any:
    """`scatter_add` in place.

    >>> sw.scatter_add_(np.zeros(2), 0, [1, 1], [2, 3])
    array([0., 5.])
    """
    op = Scatter("scatter_add_", dim, False, "sum")
    return run(op, (input, index, src), input, in_place=True)


@operation
def scatter_reduce(
    input: Any,
    dim: int,
    index: Any,
    src: Any,
    reduce: str,
    *,
    include_self: bool = True,
    out: Any = None,
) -> Any:
    """Like `scatter_add`, by `sum`, `prod`, `mean`, `amax` or `amin`.

    With `include_self=False`, an element that receives anything leaves its own value out.

    >>> sw.scatter_reduce([0, 0], 0, [0, 0], [-3, -2], "amax", include_self=False)
    array([-2,  0])
    """
    op = _reducing("scatter_reduce", dim, False, reduce, include_self)
    return run(op, (input, index, src), out)


@operation
def scatter_reduce_(
    input: Any, dim: int, index: Any, src: Any, reduce: str, *, include_self: bool = True
) -> Any:
    """`scatter_reduce` in place.

    >>> sw.scatter_reduce_(np.zeros(2), 0, [0, 1], [-3, 2], "amin")
    array([-3.,  0.])
    """
    op = _reducing("scatter_reduce_", dim, False, reduce, include_self)
    return run(op, (input, index, src), input, in_place=True)

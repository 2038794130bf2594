"""The public gather and scatter families.

Each takes any kind of array and returns the first argument's kind. The in-place forms return their
first argument, and a call with `out=` returns `out`. An entry whose index equals `ignore_index`
takes no part, and gets a zero gradient.
"""

from dataclasses import replace
from typing import Any, TypeVar

from .._dispatch import run
from .._errors import DTypeError
from .._frameworks import framework_of
from .._primitives.gather import GATHER, Gather
from .._primitives.scatter import SCATTER, Scatter
from .._rules.index_rule import BY_ROW
from .._rules.literals import is_scalar
from .._rules.options import as_flag, as_ignored
from .._rules.reducers import SUM, reducer_named
from .entry_points import operation
from .scalars import number
from .types import ArrayLike

ByIndex = TypeVar("ByIndex", Gather, Scatter)

INDEX_SELECT = Gather("index_select", rule=BY_ROW)
INDEX_ADD = Scatter("index_add", rule=BY_ROW, reducer=SUM)
INDEX_COPY = Scatter("index_copy", rule=BY_ROW)
INDEX_FILL = Scatter("index_fill", rule=BY_ROW, scalar_source=True)
INDEX_REDUCE = Scatter("index_reduce", rule=BY_ROW, reducer=SUM)
SCATTER_ADD = Scatter("scatter_add", reducer=SUM)
SCATTER_REDUCE = Scatter("scatter_reduce", reducer=SUM)

INDEX_ADD_ = replace(INDEX_ADD, in_place=True)
INDEX_COPY_ = replace(INDEX_COPY, in_place=True)
INDEX_FILL_ = replace(INDEX_FILL, in_place=True)
INDEX_REDUCE_ = replace(INDEX_REDUCE, in_place=True)
SCATTER_ = replace(SCATTER, in_place=True)
SCATTER_ADD_ = replace(SCATTER_ADD, in_place=True)
SCATTER_REDUCE_ = replace(SCATTER_REDUCE, in_place=True)


def _ignoring(primitive: ByIndex, ignore_index: Any) -> ByIndex:
    if ignore_index is None:
        return primitive
    return primitive.along(0, rule=primitive.rule.ignoring(as_ignored(ignore_index)))


def _factor(alpha: Any) -> Any:
    """`alpha` as an operand, which is None if it changes nothing."""
    if type(alpha) is int:
        return None if alpha == 1 else alpha
    if alpha is None:
        raise DTypeError("alpha must be a number, not None")
    alpha = number("alpha", alpha)
    return None if is_scalar(alpha) and alpha == 1 else alpha


def _fill_value(value: Any) -> Any:
    """A 0-D array counts as a number, and so takes the input's dtype, unless reading it would
    drop its gradient, wait for a device or compute a graph."""
    framework = framework_of(value)
    kept = framework.lazy or framework.is_opaque(value) or framework.tracked((value,))
    return value if kept else number("value", value)


def _reducing(reduce: str, include_self: bool) -> dict[str, Any]:
    return {"reducer": reducer_named(reduce), "include_self": as_flag("include_self", include_self)}


def _by_element(primitive: Scatter, dim: int, src: Any, **options: Any) -> Scatter:
    return primitive.along(dim, scalar_source=is_scalar(src), **options)


def _src_or_value(src: Any, value: Any) -> Any:
    if (src is None) == (value is None):
        raise DTypeError("takes exactly one of 'src' and 'value'")
    return src if value is None else number("value", value)


@operation(GATHER)
def gather(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    *,
    ignore_index: int | None = None,
    fill: ArrayLike = 0,
    out: ArrayLike | None = None,
) -> Any:
    """Pick elements along `dim`. The result has the index's shape; for `dim=1`:

        result[i][j] = input[i][index[i][j]]

    Where the index equals `ignore_index`, the result is `fill`, a scalar.

    >>> sw.gather([[1, 2], [3, 4]], 1, [[0, 0], [1, 0]])
    array([[1, 1],
           [4, 3]])
    """
    if ignore_index is None:
        return run(GATHER.along(dim), (input, index), out)
    primitive = _ignoring(GATHER, ignore_index).along(dim)
    return run(primitive, (input, index, number("fill", fill)), out)


@operation(INDEX_SELECT)
def index_select(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    *,
    ignore_index: int | None = None,
    fill: ArrayLike = 0,
    out: ArrayLike | None = None,
) -> Any:
    """Pick whole slices along `dim` by a 1-D index; for `dim=0`, `result[i] = input[index[i]]`.

    Where the index equals `ignore_index`, the slice is all `fill`, a scalar.

    >>> sw.index_select([[1, 2], [3, 4]], 0, [1, 1, 0])
    array([[3, 4],
           [3, 4],
           [1, 2]])
    """
    if ignore_index is None:
        return run(INDEX_SELECT.along(dim), (input, index), out)
    primitive = _ignoring(INDEX_SELECT, ignore_index).along(dim)
    return run(primitive, (input, index, number("fill", fill)), out)


@operation(INDEX_ADD)
def index_add(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    source: ArrayLike,
    *,
    alpha: ArrayLike = 1,
    ignore_index: int | None = None,
    out: ArrayLike | None = None,
) -> Any:
    """Add slices into a copy of `input`; for `dim=0`, `result[index[i]] += alpha * source[i]`.

    >>> sw.index_add([0, 0, 0], 0, [2, 0, 2], [1, 10, 100])
    array([ 10,   0, 101])
    """
    primitive = INDEX_ADD if ignore_index is None else _ignoring(INDEX_ADD, ignore_index)
    return run(primitive.along(dim), (input, index, source, _factor(alpha)), out)


@operation(INDEX_ADD_)
def index_add_(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    source: ArrayLike,
    *,
    alpha: ArrayLike = 1,
    ignore_index: int | None = None,
) -> Any:
    """`index_add` in place.

    >>> sw.index_add_(np.zeros(3), 0, [2, 2], [1, 2], alpha=0.5)
    array([0. , 0. , 1.5])
    """
    primitive = INDEX_ADD_ if ignore_index is None else _ignoring(INDEX_ADD_, ignore_index)
    return run(primitive.along(dim), (input, index, source, _factor(alpha)))


@operation(INDEX_COPY)
def index_copy(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    source: ArrayLike,
    *,
    ignore_index: int | None = None,
    out: ArrayLike | None = None,
) -> Any:
    """Write slices into a copy of `input`; for `dim=0`, `result[index[i]] = source[i]`.

    Of several slices with one index, the last wins.

    >>> sw.index_copy([0, 0, 0], 0, [2, 0, 2], [1, 2, 3])
    array([2, 0, 3])
    """
    primitive = _ignoring(INDEX_COPY, ignore_index).along(dim)
    return run(primitive, (input, index, source, None), out)


@operation(INDEX_COPY_)
def index_copy_(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    source: ArrayLike,
    *,
    ignore_index: int | None = None,
) -> Any:
    """`index_copy` in place.

    >>> sw.index_copy_(np.zeros(3), 0, [1], [7])
    array([0., 7., 0.])
    """
    primitive = _ignoring(INDEX_COPY_, ignore_index).along(dim)
    return run(primitive, (input, index, source, None))


@operation(INDEX_FILL)
def index_fill(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    value: ArrayLike,
    *,
    ignore_index: int | None = None,
    out: ArrayLike | None = None,
) -> Any:
    """Fill slices of a copy of `input` with one number; for `dim=0`, `result[index[i]] = value`.

    `value` is a scalar or a 0-D array, and must fit the input's dtype, or `DTypeError` is raised.
    One that needs a gradient, or is off the CPU or lazy, must have that very dtype. A negative
    index raises `IndexRangeError`.

    >>> sw.index_fill([[1, 2, 3], [4, 5, 6]], 1, [0, 2], -1)
    array([[-1,  2, -1],
           [-1,  5, -1]])
    """
    primitive = _ignoring(INDEX_FILL, ignore_index).along(dim)
    return run(primitive, (input, index, _fill_value(value), None), out)


@operation(INDEX_FILL_)
def index_fill_(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    value: ArrayLike,
    *,
    ignore_index: int | None = None,
) -> Any:
    """`index_fill` in place.

    >>> sw.index_fill_(np.zeros(3), 0, [1], 7)
    array([0., 7., 0.])
    """
    primitive = _ignoring(INDEX_FILL_, ignore_index).along(dim)
    return run(primitive, (input, index, _fill_value(value), None))


@operation(INDEX_REDUCE)
def index_reduce(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    source: ArrayLike,
    reduce: str,
    *,
    include_self: bool = True,
    ignore_index: int | None = None,
    out: ArrayLike | None = None,
) -> Any:
    """Like `index_add`, by `sum`, `prod`, `mean`, `amax` or `amin`.

    With `include_self=False`, a slice that receives anything leaves its own value out.

    >>> sw.index_reduce([9.0, 9.0], 0, [0, 0], [1.0, 2.0], "mean", include_self=False)
    array([1.5, 9. ])
    """
    primitive = _ignoring(INDEX_REDUCE, ignore_index).along(dim, **_reducing(reduce, include_self))
    return run(primitive, (input, index, source, None), out)


@operation(INDEX_REDUCE_)
def index_reduce_(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    source: ArrayLike,
    reduce: str,
    *,
    include_self: bool = True,
    ignore_index: int | None = None,
) -> Any:
    """`index_reduce` in place.

    >>> sw.index_reduce_(np.ones(2), 0, [0, 0], [2, 3], "prod")
    array([6., 1.])
    """
    primitive = _ignoring(INDEX_REDUCE_, ignore_index).along(dim, **_reducing(reduce, include_self))
    return run(primitive, (input, index, source, None))


@operation(SCATTER)
def scatter(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike | None = None,
    *,
    value: ArrayLike | None = None,
    ignore_index: int | None = None,
    out: ArrayLike | None = None,
) -> Any:
    """Write elements into a copy of `input`; for `dim=1`, `result[i][index[i][j]] = src[i][j]`.

    `src` may be a scalar, which PyTorch also calls `value`. Of several elements with one target,
    the last wins.

    >>> sw.scatter([[0, 0, 0], [0, 0, 0]], 1, [[2], [0]], 1)
    array([[0, 0, 1],
           [1, 0, 0]])
    """
    src = _src_or_value(src, value)
    primitive = _by_element(_ignoring(SCATTER, ignore_index), dim, src)
    return run(primitive, (input, index, src, None), out)


@operation(SCATTER_)
def scatter_(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike | None = None,
    *,
    value: ArrayLike | None = None,
    ignore_index: int | None = None,
) -> Any:
    """`scatter` in place.

    >>> sw.scatter_(np.zeros(3), 0, [2, 0], [5, 6])
    array([6., 0., 5.])
    """
    src = _src_or_value(src, value)
    primitive = _by_element(_ignoring(SCATTER_, ignore_index), dim, src)
    return run(primitive, (input, index, src, None))


@operation(SCATTER_ADD)
def scatter_add(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike,
    *,
    ignore_index: int | None = None,
    out: ArrayLike | None = None,
) -> Any:
    """Add elements into a copy of `input`; for `dim=1`, `result[i][index[i][j]] += src[i][j]`.

    >>> sw.scatter_add([[0, 0], [0, 0]], 1, [[1, 1], [0, 1]], [[1, 2], [3, 4]])
    array([[0, 3],
           [3, 4]])
    """
    primitive = _by_element(_ignoring(SCATTER_ADD, ignore_index), dim, src)
    return run(primitive, (input, index, src, None), out)


@operation(SCATTER_ADD_)
def scatter_add_(
    input: ArrayLike, dim: int, index: ArrayLike, src: ArrayLike, *, ignore_index: int | None = None
) -> Any:
    """`scatter_add` in place.

    >>> sw.scatter_add_(np.zeros(2), 0, [1, 1], [2, 3])
    array([0., 5.])
    """
    primitive = _by_element(_ignoring(SCATTER_ADD_, ignore_index), dim, src)
    return run(primitive, (input, index, src, None))


@operation(SCATTER_REDUCE)
def scatter_reduce(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike,
    reduce: str,
    *,
    include_self: bool = True,
    ignore_index: int | None = None,
    out: ArrayLike | None = None,
) -> Any:
    """Like `scatter_add`, by `sum`, `prod`, `mean`, `amax` or `amin`.

    With `include_self=False`, an element that receives anything leaves its own value out.

    >>> sw.scatter_reduce([0, 0], 0, [0, 0], [-3, -2], "amax", include_self=False)
    array([-2,  0])
    """
    primitive = _by_element(
        _ignoring(SCATTER_REDUCE, ignore_index), dim, src, **_reducing(reduce, include_self)
    )
    return run(primitive, (input, index, src, None), out)


@operation(SCATTER_REDUCE_)
def scatter_reduce_(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike,
    reduce: str,
    *,
    include_self: bool = True,
    ignore_index: int | None = None,
) -> Any:
    """`scatter_reduce` in place.

    >>> sw.scatter_reduce_(np.zeros(2), 0, [0, 1], [-3, 2], "amin")
    array([-3.,  0.])
    """
    primitive = _by_element(
        _ignoring(SCATTER_REDUCE_, ignore_index), dim, src, **_reducing(reduce, include_self)
    )
    return run(primitive, (input, index, src, None))

"""The public ops on groups of entries."""

from typing import Any, Literal, TypedDict, Unpack, overload

from .._dispatch import run
from .._hosts import borrow, host_of
from .._primitives.aggregate import AGGREGATE
from .._primitives.softmax import GROUP_SOFTMAX
from .._rules.dtypes import Array
from .._rules.options import as_flag, as_ignored
from .._rules.reducers import reducer_named
from .groups import Groups, counted, unwrapped
from .result_types import SameKind
from .table import entry


class _Options(TypedDict, total=False):
    dim: int
    size: int | None
    take: Any
    weight: Any
    fill: Any
    ignore_index: int | None
    out: Any


@overload
def aggregate(
    src: SameKind,
    groups: Any,
    reduce: str = "sum",
    *,
    return_arg: Literal[False] = False,
    **options: Unpack[_Options],
) -> SameKind: ...
@overload
def aggregate(
    src: object,
    groups: Any,
    reduce: str = "sum",
    *,
    return_arg: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def aggregate(
    src: Any, groups: Any, reduce: str = "sum", *, return_arg: bool, **options: Unpack[_Options]
) -> Any: ...
@entry(AGGREGATE)
def aggregate(
    src: Any,
    groups: Any,
    reduce: str = "sum",
    *,
    dim: int = 0,
    size: int | None = None,
    take: Any = None,
    weight: Any = None,
    fill: Any = 0,
    return_arg: bool = False,
    ignore_index: int | None = None,
    out: Any = None,
) -> Any:
    """Gather, weight and reduce in one pass, with no temporary between them. Along `dim`:

        result[g] = reduce(weight[e] * src[take[e]] for each e with groups[e] == g)

    `groups` and `take` are 1-D indices or `Groups`; `take` defaults to `e` itself. `size` defaults
    to the `Groups`' size, else the largest group + 1. `weight` has one row an entry, and lines up
    with `src` from `dim` rightwards. An empty group gets `fill`, a scalar or an array. With
    `return_arg`, max and min also return the first winning `e`, or -1 for an empty group. An entry
    whose group or take equals `ignore_index` takes no part.

    >>> features = np.array([[1.0, 1.0], [2.0, 2.0], [4.0, 4.0]])
    >>> sw.aggregate(features, [0, 0, 2], "mean", take=[1, 2, 0])
    array([[3., 3.],
           [0., 0.],
           [1., 1.]])
    >>> sw.aggregate([5, 9, 7], [0, 0, 2], "amax", return_arg=True)
    (array([9, 0, 7]), array([ 1, -1,  2]))
    """
    reducer, return_arg = reducer_named(reduce), as_flag("return_arg", return_arg)
    ignored = as_ignored(ignore_index)
    size = groups.size if size is None and isinstance(groups, Groups) else size
    (groups, ignored_group), (take, ignored_take) = (
        unwrapped(groups, ignored),
        unwrapped(take, ignored),
    )
    groups, size = counted("groups", groups, size, ignored_group)
    primitive = AGGREGATE.along(
        dim,
        reducer=reducer,
        size=size,
        return_arg=return_arg,
        ignored_group=ignored_group,
        ignored_take=ignored_take,
    )
    results = run(primitive, (src, groups, take, weight, fill), out)
    # For its gradient, a max or min finds the winners whether or not they were asked for.
    return results[0] if isinstance(results, tuple) and not return_arg else results


@overload
def group_softmax(
    src: SameKind,
    groups: Any,
    *,
    dim: int = 0,
    size: int | None = None,
    log: bool = False,
    ignore_index: int | None = None,
) -> SameKind: ...
@overload
def group_softmax(
    src: object,
    groups: Any,
    *,
    dim: int = 0,
    size: int | None = None,
    log: bool = False,
    ignore_index: int | None = None,
) -> Array: ...
@entry(GROUP_SOFTMAX)
def group_softmax(
    src: Any,
    groups: Any,
    *,
    dim: int = 0,
    size: int | None = None,
    log: bool = False,
    ignore_index: int | None = None,
) -> Any:
    """The softmax, or its logarithm, of the entries of each group along `dim`.

    It is stable for large scores. An entry masked with `-inf` gets 0, even if its whole group is.
    So does one whose group equals `ignore_index`; the logarithm of either is `-inf`.

    >>> sw.group_softmax([1000.0, 1000.0, -np.inf, 3.0], [0, 0, 0, 1])
    array([0.5, 0.5, 0. , 1. ])
    """
    if host_of(src).lazy:  # it has no lazy form, so it is no use to ask for a size first
        borrow(src)
    size = groups.size if size is None and isinstance(groups, Groups) else size
    groups, ignored = unwrapped(groups, as_ignored(ignore_index))
    groups, size = counted("groups", groups, size, ignored)
    primitive = GROUP_SOFTMAX.along(dim, size=size, log=as_flag("log", log), ignored=ignored)
    return run(primitive, (src, groups))

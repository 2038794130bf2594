"""The public ops on groups of entries."""

from typing import Any, Literal, TypedDict, Unpack, overload

from .._dispatch import run
from .._hosts import borrow, host_of
from .._primitives.aggregate import AGGREGATE
from .._primitives.softmax import GROUP_SOFTMAX
from .._rules.dtypes import Array
from .._rules.options import as_flag
from .._rules.reducers import reducer_named
from .groups import counted, unwrapped
from .result_types import SameKind
from .table import entry


class _Options(TypedDict, total=False):
    dim: int
    size: int | None
    take: Any
    weight: Any
    fill: Any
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
    out: Any = None,
) -> Any:
    """Gather, weight and reduce in one pass, with no temporary between them. Along `dim`:

        result[g] = reduce(weight[e] * src[take[e]] for each e with groups[e] == g)

    `groups` and `take` are 1-D indices or `Groups`; `take` defaults to `e` itself. `size` defaults
    to the `Groups`' size, else the largest group + 1. `weight` has one row an entry, and lines up
    with `src` from `dim` rightwards. An empty group gets `fill`, a scalar or an array. With
    `return_arg`, max and min also return the first winning `e`, or -1 for an empty group.

    >>> features = np.array([[1.0, 1.0], [2.0, 2.0], [4.0, 4.0]])
    >>> sw.aggregate(features, [0, 0, 2], "mean", take=[1, 2, 0])
    array([[3., 3.],
           [0., 0.],
           [1., 1.]])
    >>> sw.aggregate([5, 9, 7], [0, 0, 2], "amax", return_arg=True)
    (array([9, 0, 7]), array([ 1, -1,  2]))
    """
    reducer, return_arg = reducer_named(reduce), as_flag("return_arg", return_arg)
    groups, size = counted("groups", unwrapped(groups), size)
    primitive = AGGREGATE.along(dim, reducer=reducer, size=size, return_arg=return_arg)
    results = run(primitive, (src, groups, unwrapped(take), weight, fill), out)
    # For its gradient, a max or min finds the winners whether or not they were asked for.
    return results[0] if isinstance(results, tuple) and not return_arg else results


@overload
def group_softmax(
    src: SameKind, groups: Any, *, dim: int = 0, size: int | None = None, log: bool = False
) -> SameKind: ...
@overload
def group_softmax(
    src: object, groups: Any, *, dim: int = 0, size: int | None = None, log: bool = False
) -> Array: ...
@entry(GROUP_SOFTMAX)
def group_softmax(
    src: Any, groups: Any, *, dim: int = 0, size: int | None = None, log: bool = False
) -> Any:
    """The softmax, or its logarithm, of the entries of each group along `dim`.

    It is stable for large scores. An entry masked with `-inf` gets 0, even if its whole group is.

    >>> sw.group_softmax([1000.0, 1000.0, -np.inf, 3.0], [0, 0, 0, 1])
    array([0.5, 0.5, 0. , 1. ])
    """
    if host_of(src).lazy:  # it has no lazy form, so it is no use to ask for a size first
        borrow(src)
    groups, size = counted("groups", unwrapped(groups), size)
    return run(GROUP_SOFTMAX.along(dim, size=size, log=as_flag("log", log)), (src, groups))

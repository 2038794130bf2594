"""The public ops on groups of entries."""

from typing import Any, Literal, TypeAlias, TypedDict, Unpack, overload

from .._dispatch import run
from .._primitives.aggregate import AGGREGATE
from .._primitives.softmax import GROUP_SOFTMAX
from .._rules.dtypes import Array
from .._rules.literals import LITERALS, as_array
from .._rules.options import as_flag, as_ignored
from .._rules.reducers import COUNT, STATISTICS, reducer_named
from .groups import Groups, counted, unwrapped
from .masks import unmasked
from .result_types import SameKind
from .statistics import is_plain, run_one, run_several, statistics_of
from .table import entry

_Several: TypeAlias = tuple[str, ...] | list[str]


class _Options(TypedDict, total=False):
    dim: int
    size: int | None
    take: Any
    weight: Any
    fill: Any
    ignore_index: int | None
    dtype: Any
    skipna: bool
    correction: float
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
@overload
def aggregate(
    src: SameKind, groups: Any, reduce: _Several, **options: Unpack[_Options]
) -> tuple[SameKind, ...]: ...
@overload
def aggregate(
    src: object, groups: Any, reduce: _Several, **options: Unpack[_Options]
) -> tuple[Array, ...]: ...
@entry(AGGREGATE)
def aggregate(
    src: Any,
    groups: Any,
    reduce: str | _Several = "sum",
    *,
    dim: int = 0,
    size: int | None = None,
    take: Any = None,
    weight: Any = None,
    fill: Any = 0,
    return_arg: bool = False,
    ignore_index: int | None = None,
    dtype: Any = None,
    skipna: bool = False,
    correction: float = 1,
    out: Any = None,
) -> Any:
    """Gather, weight and reduce in one pass, with no temporary between them. Along `dim`:

        result[g] = reduce(weight[e] * src[take[e]] for each e with groups[e] == g)

    `groups` and `take` are 1-D indices or `Groups`; `take` defaults to `e` itself. `size` defaults
    to the `Groups`' size, else the largest group + 1. `weight` has one row an entry, and lines up
    with `src` from `dim` rightwards. An empty group gets `fill`, a scalar or an array. With
    `return_arg`, max and min also return the first winning `e`, or -1 for an empty group. An entry
    whose group or take equals `ignore_index` takes no part.

    `reduce` is "sum", "prod", "mean", "max", "min", "count", "var", "std", "first", "last",
    "logsumexp" or "average", or a tuple of these for a tuple of results. The operands are read as
    `dtype`, if that is given. With `skipna`, a term that is NaN, NaT or masked takes no part. "var"
    and "std" divide by the count less `correction`, and "average" by the sum of the weights.

    >>> features = np.array([[1.0, 1.0], [2.0, 2.0], [4.0, 4.0]])
    >>> sw.aggregate(features, [0, 0, 2], "mean", take=[1, 2, 0])
    array([[3., 3.],
           [0., 0.],
           [1., 1.]])
    >>> sw.aggregate([5, 9, 7], [0, 0, 2], "amax", return_arg=True)
    (array([9, 0, 7]), array([ 1, -1,  2]))
    >>> sw.aggregate([1.0, np.nan, 3.0, 5.0], [0, 0, 0, 1], ("count", "mean"), skipna=True)
    (array([2, 1]), array([2., 5.]))
    """
    return_arg, ignored = as_flag("return_arg", return_arg), as_ignored(ignore_index)
    mask = None
    if skipna := as_flag("skipna", skipna):
        src, mask, groups, take, weight, ignored = unmasked(src, groups, take, weight, ignored)
    size = groups.size if size is None and isinstance(groups, Groups) else size
    groups, ignored_group = unwrapped(groups, ignored)
    take, ignored_take = unwrapped(take, ignored)
    several = isinstance(reduce, tuple | list)
    reducers = [reducer_named(name, STATISTICS) for name in (reduce if several else [reduce])]
    groups, size = counted("groups", groups, size, ignored_group)
    # A list takes the dtype of `out`, if the result has that of `src`.
    if isinstance(src, LITERALS) and (out is None or reducers[0] is COUNT):
        src = as_array("src", src)
    options = {
        "size": size,
        "return_arg": return_arg,
        "ignored_group": ignored_group,
        "ignored_take": ignored_take,
        "warns": dtype is None,
    }
    operands = src, groups, take, weight, fill
    if several or skipna or dtype is not None or not is_plain(reducers[0], src):
        statistics = statistics_of(src, dim, dtype, correction, skipna=skipna, **options)
        if several:
            return run_several(statistics, reducers, (*operands, mask), out)
        results = run_one(statistics, reducers[0], (*operands, mask), out)
    else:
        results = run(AGGREGATE.along(dim, reducer=reducers[0], **options), operands, out)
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
    size = groups.size if size is None and isinstance(groups, Groups) else size
    groups, ignored = unwrapped(groups, as_ignored(ignore_index))
    groups, size = counted("groups", groups, size, ignored)
    primitive = GROUP_SOFTMAX.along(dim, size=size, log=as_flag("log", log), ignored=ignored)
    return run(primitive, (src, groups))

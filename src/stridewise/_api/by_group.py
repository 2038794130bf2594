"""The public ops on groups of entries."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, overload

import numpy as np

from .._dispatch import check_labels, run
from .._errors import ArgumentError
from .._frameworks import FRAMEWORKS, NUMPY
from .._primitives.aggregate import AGGREGATE, check_has_winner
from .._primitives.softmax import GROUP_SOFTMAX
from .._rules.dataframes import is_dataframe
from .._rules.dtypes import Array
from .._rules.literals import LITERALS, as_array
from .._rules.options import as_flag, as_ignored
from .._rules.reducers import COUNT, MEDIAN, NUNIQUE, STATISTICS, Reducer, reducer_named
from .entries import check_paired, with_one_entry_dim
from .entry_points import public_op
from .groups import Groups, counted, unwrapped, with_cause_named
from .masks import unmasked
from .passes import (
    Terms,
    asked_dtype,
    checked_correction,
    default_float,
    fills_by_reducer,
    run_one,
    run_several,
    values_for,
)
from .types import ArrayLike, DTypeLike, SameKind

_Several: TypeAlias = tuple[str, ...] | list[str]


class _Options(TypedDict, total=False):
    dim: int
    size: int | None
    take: ArrayLike | Groups | None
    weight: ArrayLike | None
    fill: ArrayLike | Mapping[str, ArrayLike] | None
    ignore_index: int | None
    dtype: DTypeLike | None
    skipna: bool
    correction: float
    out: ArrayLike | None


@overload
def aggregate(  # type: ignore[overload-overlap]
    src: SameKind,
    groups: ArrayLike | Groups,
    reduce: str = "sum",
    *,
    return_arg: Literal[False] = False,
    **options: Unpack[_Options],
) -> SameKind: ...
@overload
def aggregate(
    src: ArrayLike,
    groups: ArrayLike | Groups,
    reduce: str = "sum",
    *,
    return_arg: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def aggregate(
    src: ArrayLike,
    groups: ArrayLike | Groups,
    reduce: str = "sum",
    *,
    return_arg: bool,
    **options: Unpack[_Options],
) -> Any: ...
@overload
def aggregate(  # type: ignore[overload-overlap]
    src: SameKind, groups: ArrayLike | Groups, reduce: _Several, **options: Unpack[_Options]
) -> tuple[SameKind, ...]: ...
@overload
def aggregate(
    src: ArrayLike, groups: ArrayLike | Groups, reduce: _Several, **options: Unpack[_Options]
) -> tuple[Array, ...]: ...
@public_op(AGGREGATE)
def aggregate(
    src: ArrayLike,
    groups: ArrayLike | Groups,
    reduce: str | _Several = "sum",
    *,
    dim: int = 0,
    size: int | None = None,
    take: ArrayLike | Groups | None = None,
    weight: ArrayLike | None = None,
    fill: ArrayLike | Mapping[str, ArrayLike] | None = None,
    return_arg: bool = False,
    ignore_index: int | None = None,
    dtype: DTypeLike | None = None,
    skipna: bool = False,
    correction: float = 1,
    out: ArrayLike | None = None,
) -> Any:
    """Gather, weight and reduce in one pass, with no temporary between them. Along `dim`:

        result[g] = reduce(weight[e] * src[take[e]] for each e with groups[e] == g)

    >>> features = np.array([[1.0, 1.0], [2.0, 2.0], [4.0, 4.0]])
    >>> sw.aggregate(features, [0, 0, 2], "mean", take=[1, 2, 0])
    array([[ 3.,  3.],
           [nan, nan],
           [ 1.,  1.]])
    >>> sw.aggregate([5, 9, 7], [0, 0, 2], "amax", fill=0, return_arg=True)
    (array([9, 0, 7]), array([ 1, -1,  2]))
    >>> sw.aggregate([1.0, np.nan, 3.0, 5.0], [0, 0, 0, 1], ("count", "mean"), skipna=True)
    (array([2, 1]), array([2., 5.]))

    Args:
        src: The values.
        groups: Each entry's group: a 1-D index, or a `Groups`, such as one from `groupby`.
        reduce (str | tuple[str, ...]): "sum", "prod", "mean", "max", "min", "count", "var", "std",
            "first", "last", "logsumexp", "average", "any", "all", "median" or "nunique", or a tuple
            of these for a tuple of results. "average" divides by the sum of the weights.
        dim: The dim of `src` that is grouped.
        size: The number of groups. The default is the `Groups`' size, else the largest group + 1.
        take: The slice of `src` that each entry reads: a 1-D index or a `Groups`. The default is
            `e` itself.
        weight: One row for each entry, lined up with `src` from `dim` rightwards: `[E]`, `[E, H]`
            or `[E, H, D]` against `[N, H, D]`. For "var" and "std" it weights the deviations.
            "median" and "nunique" take none.
        fill: What an empty group gets: a scalar, an array that broadcasts to the result, or a dict
            of those by reducer. By default its sum and count are 0, its product 1, its logsumexp
            `-inf`, "any" false, "all" true, and anything else NaN or NaT. If the dtype has neither,
            the call raises.
        return_arg: For max and min, also return the winning `e` as int64, or -1 for an empty group.
            The first of a tie wins.
        ignore_index: An entry whose group or take equals this takes no part.
        dtype: What `src`, `weight` and `fill` are read as, and so the dtype of the sums and the
            result. The default is that of `out`. Without either, integers have a float mean, and a
            64-bit sum or product, which raises if it does not fit.
        skipna: Leave out each term that is NaN, NaT or masked.
        correction: What "var" and "std" take from the count before they divide by it.
        out: Where to write the result. It is overwritten, never added to.
    """
    several = isinstance(reduce, tuple | list)
    reducers = [reducer_named(name, STATISTICS) for name in (reduce if several else [reduce])]
    return_arg, ignored = as_flag("return_arg", return_arg), as_ignored(ignore_index)
    _check_reducers(reducers, several, return_arg, out)
    fills, asked = fills_by_reducer(fill, reducers, several), asked_dtype(dtype, out, reducers[0])
    skipna = as_flag("skipna", skipna)
    if isinstance(groups, Groups):
        size = groups.size if size is None else size
        if groups._grouping and take is None:
            src, dim, _ = with_one_entry_dim("src", src, groups._grouping, dim, skipna)
        if groups._grouping and weight is not None:
            weight, *_ = with_one_entry_dim("weight", weight, groups._grouping, 0, skipna)
        if groups._grouping and take is not None:
            check_paired("take", take, groups._grouping, 0)
    if FRAMEWORKS[type(src)] is NUMPY and type(src) is not np.ndarray:
        op = AGGREGATE.along(dim, reducer=reducers[0], others=tuple(reducers[1:]))
        for each in fills:
            check_labels(op, (src, groups, take, weight, each, None))
    mask, is_column = None, is_dataframe(src)
    if reducers[0] is COUNT or reducers[0] is NUNIQUE:
        src = values_for(reducers, src, skipna)
    if skipna:
        src, mask, groups, take, weight, ignored = unmasked(src, groups, take, weight, ignored, dim)
    # A list takes the dtype of `out`, if the result has that of `src`.
    is_fitted = isinstance(src, LITERALS) and out is not None and reducers[0].dtype is None
    if FRAMEWORKS[type(src)] is NUMPY and not is_fitted:
        src = as_array("src", src)
        if is_column and src.dtype.kind == "U":  # a column's strings have no fixed width
            texts = (np.array(each) for each in fills if isinstance(each, str))
            src = src.astype(np.result_type(src, *texts), copy=False)
    sorts = MEDIAN in reducers or NUNIQUE in reducers
    groups, ignored_group = unwrapped(groups, ignored, src if sorts else None)
    take, ignored_take = unwrapped(take, ignored)
    groups, count = counted("groups", groups, size, ignored_group)
    op = AGGREGATE.along(
        dim,
        size=count,
        return_arg=return_arg,
        ignored_group=ignored_group,
        ignored_take=ignored_take,
        skipna=skipna,
        correction=checked_correction(correction),
        default_float=default_float(FRAMEWORKS[type(src)]),
    )
    terms = Terms(src, groups, take, weight, mask)
    try:
        if several:
            return run_several(op, reducers, terms, fills, asked)
        return run_one(op, reducers[0], terms, fills[0], asked, out)
    except MemoryError as error:
        raise with_cause_named(error, "groups", size, count) from None


def _check_reducers(reducers: list[Reducer], several: bool, return_arg: bool, out: Any) -> None:
    if not reducers:
        raise ArgumentError("reduce is empty; name at least one reducer")
    if several and (out is not None or return_arg):
        option = "return_arg" if out is None else "out="
        raise ArgumentError(f"{option} needs one reducer, not a tuple or list of them")
    if return_arg:
        check_has_winner(reducers[0])


@overload
def group_softmax(  # type: ignore[overload-overlap]
    src: SameKind,
    groups: ArrayLike | Groups,
    *,
    dim: int = 0,
    size: int | None = None,
    log: bool = False,
    ignore_index: int | None = None,
) -> SameKind: ...
@overload
def group_softmax(
    src: ArrayLike,
    groups: ArrayLike | Groups,
    *,
    dim: int = 0,
    size: int | None = None,
    log: bool = False,
    ignore_index: int | None = None,
) -> Array: ...
@public_op(GROUP_SOFTMAX)
def group_softmax(
    src: ArrayLike,
    groups: ArrayLike | Groups,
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
    shape = None
    if isinstance(groups, Groups):
        size = groups.size if size is None else size
        if groups._grouping:
            src, dim, shape = with_one_entry_dim("src", src, groups._grouping, dim)
    groups, ignored = unwrapped(groups, as_ignored(ignore_index))
    groups, count = counted("groups", groups, size, ignored)
    primitive = GROUP_SOFTMAX.along(dim, size=count, log=as_flag("log", log), ignored=ignored)
    try:
        result = run(primitive, (src, groups))
    except MemoryError as error:
        raise with_cause_named(error, "groups", size, count) from None
    return result if shape is None else result.reshape(shape)

"""The public ops that rank, sum up or broadcast within each group."""

from typing import Any, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from .._backends.sorted_index import unsorted
from .._dispatch import check_labels, run
from .._errors import DTypeError, ShapeError, UnsupportedError
from .._frameworks import FRAMEWORKS, NUMPY, borrow
from .._primitives.aggregate import AGGREGATE
from .._primitives.cumsum import GROUP_CUMSUM
from .._primitives.entries import left_out_needs_fill
from .._primitives.gather import GATHER
from .._primitives.grouped import OnGroups
from .._primitives.quantile import GROUP_QUANTILE
from .._primitives.topk import GROUP_TOPK
from .._rules.dataframes import refuse_categorical
from .._rules.dtypes import Array, missing_value
from .._rules.index_rule import BY_ROW
from .._rules.literals import as_array
from .._rules.options import as_flag, as_ignored, as_integer, refuse_lazy
from .._rules.reducers import MEDIAN, NUNIQUE, STATISTICS, reducer_named
from .._rules.shapes import Shape
from .entries import check_paired, with_one_entry_dim
from .entry_points import public_op
from .groups import Groups, counted, unwrapped, with_cause_named
from .masks import unmasked
from .passes import Terms, default_float, dtype_of, run_one, values_for
from .scalars import number
from .types import ArrayLike, SameKind


class _Options(TypedDict, total=False):
    dim: int
    size: int | None
    fill: ArrayLike | None
    ignore_index: int | None
    skipna: bool


class _Call(NamedTuple):
    """The arguments that these ops share, as a primitive takes them."""

    src: Any
    groups: Any
    mask: Any
    dim: int
    size: int
    ignored: int | None
    skipna: bool
    given_size: int | None
    given_shape: Shape | None  # of `src`, if the labels cover several of its dims

    def run(self, op: OnGroups, fill: Any, **options: Any) -> Any:
        op = op.along(self.dim, size=self.size, ignored=self.ignored, skipna=self.skipna, **options)
        try:
            return run(op, (self.src, self.groups, fill, self.mask))
        except MemoryError as error:
            raise with_cause_named(error, "groups", self.given_size, self.size) from None

    def in_given_shape(self, result: Any) -> Any:
        return result if self.given_shape is None else result.reshape(self.given_shape)


def _read(
    src: Any, groups: Any, dim: int, size: Any, ignore_index: Any, skipna: Any, sorts: bool = False
) -> _Call:
    ignored, skipna, shape, mask = as_ignored(ignore_index), as_flag("skipna", skipna), None, None
    if isinstance(groups, Groups):
        size = groups.size if size is None else size
        if groups._grouping:
            src, dim, shape = with_one_entry_dim("src", src, groups._grouping, dim, skipna)
    check_labels(GROUP_CUMSUM.along(dim), (src, groups, None, None))
    if skipna:
        src, mask, groups, _, _, ignored = unmasked(src, groups, None, None, ignored, dim)
    src = as_array("src", src) if FRAMEWORKS[type(src)] is NUMPY else src
    groups, ignored = unwrapped(groups, ignored, src if sorts else None)
    groups, count = counted("groups", groups, size, ignored)
    return _Call(src, groups, mask, dim, count, ignored, skipna, size, shape)


@overload
def group_quantile(  # type: ignore[overload-overlap]
    src: SameKind, groups: ArrayLike | Groups, q: ArrayLike, **options: Unpack[_Options]
) -> SameKind: ...
@overload
def group_quantile(
    src: ArrayLike, groups: ArrayLike | Groups, q: ArrayLike, **options: Unpack[_Options]
) -> Array: ...
@public_op(GROUP_QUANTILE)
def group_quantile(
    src: ArrayLike,
    groups: ArrayLike | Groups,
    q: ArrayLike,
    *,
    dim: int = 0,
    size: int | None = None,
    fill: ArrayLike | None = None,
    ignore_index: int | None = None,
    skipna: bool = False,
) -> Any:
    """Each group's quantile along `dim`, between its two nearest values as in `np.quantile`.

    Several `q` add a leading dim. An empty group gets NaN, or `fill`. The result has the dtype of a
    median, and the other options are those of `aggregate`.

    >>> sw.group_quantile([1.0, 2.0, 4.0, 10.0], [0, 0, 0, 1], [0.25, 1.0])
    array([[ 1.5, 10. ],
           [ 4. , 10. ]])
    """
    qs = _checked_q(q)
    refuse_categorical("src", src, is_index=False)
    call = _read(src, groups, dim, size, ignore_index, skipna, sorts=True)
    is_whole = dtype_of(call.src).kind in "biu"
    result = call.run(
        GROUP_QUANTILE,
        fill,
        qs=tuple(map(float, qs.reshape(-1))),
        stacked=qs.ndim == 1,
        dtype=default_float(FRAMEWORKS[type(call.src)]) if is_whole else None,
    )
    return result[0] if isinstance(result, tuple) else result


def _checked_q(q: Any) -> Array:
    refuse_lazy("q", q)
    if FRAMEWORKS[type(q)].tracked((q,)):
        raise UnsupportedError("q has no gradient; detach it")
    qs = borrow(q.cpu() if FRAMEWORKS[type(q)].off_cpu(q) else q)
    if qs.dtype.kind not in "iuf":
        raise DTypeError(f"q must hold numbers between 0 and 1, not {qs.dtype}")
    if qs.ndim > 1:
        raise ShapeError(f"q must be a number or 1-D, but has shape {qs.shape}")
    return qs


@overload
def group_topk(  # type: ignore[overload-overlap]
    src: SameKind,
    groups: ArrayLike | Groups,
    k: int,
    *,
    largest: bool = True,
    **options: Unpack[_Options],
) -> tuple[SameKind, SameKind]: ...
@overload
def group_topk(
    src: ArrayLike,
    groups: ArrayLike | Groups,
    k: int,
    *,
    largest: bool = True,
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@public_op(GROUP_TOPK)
def group_topk(
    src: ArrayLike,
    groups: ArrayLike | Groups,
    k: int,
    *,
    dim: int = 0,
    largest: bool = True,
    size: int | None = None,
    fill: ArrayLike | None = None,
    ignore_index: int | None = None,
    skipna: bool = False,
) -> Any:
    """The `k` largest or smallest values of each group, best first, and their entries.

    Both have a dim of `k` after the groups' dim. The earlier entry wins a tie, and without `skipna`
    a NaN ranks first. A place that a small group leaves empty has entry -1, and NaN or `fill`.
    If the dtype has no NaN and there is no `fill`, such a place makes the call raise.

    >>> values, entries = sw.group_topk([3.0, 9.0, 5.0, 7.0], [0, 0, 1, 0], 2)
    >>> values
    array([[ 9.,  7.],
           [ 5., nan]])
    >>> entries
    array([[ 1,  3],
           [ 2, -1]])
    """
    k, largest = as_integer("k", k), as_flag("largest", largest)
    refuse_categorical("src", src, is_index=False)
    call = _read(src, groups, dim, size, ignore_index, skipna)
    return tuple(call.run(GROUP_TOPK, number("fill", fill), k=k, largest=largest))


@overload
def group_cumsum(  # type: ignore[overload-overlap]
    src: SameKind, groups: ArrayLike | Groups, **options: Unpack[_Options]
) -> SameKind: ...
@overload
def group_cumsum(
    src: ArrayLike, groups: ArrayLike | Groups, **options: Unpack[_Options]
) -> Array: ...
@public_op(GROUP_CUMSUM)
def group_cumsum(
    src: ArrayLike,
    groups: ArrayLike | Groups,
    *,
    dim: int = 0,
    size: int | None = None,
    fill: ArrayLike | None = None,
    ignore_index: int | None = None,
    skipna: bool = False,
) -> Any:
    """The running sum of each group along `dim`, in order of entries, in the shape of `src`.

    Floats are summed in float64. Integers have 64-bit sums, and the call raises if one does not
    fit. An entry that is in no group, or that `skipna` leaves out, gets NaN or `fill`. If the dtype
    has no NaN and there is no `fill`, such an entry makes the call raise.

    >>> sw.group_cumsum([1, 10, 2, 20, 3], [0, 1, 0, 1, 0])
    array([ 1, 10,  3, 30,  6])
    """
    call = _read(src, groups, dim, size, ignore_index, skipna)
    framework = FRAMEWORKS[type(call.src)]
    unsigned = framework is NUMPY or framework.lazy
    return call.in_given_shape(call.run(GROUP_CUMSUM, number("fill", fill), unsigned=unsigned))


@overload
def group_transform(  # type: ignore[overload-overlap]
    src: SameKind, groups: ArrayLike | Groups, reduce: str, **options: Unpack[_Options]
) -> SameKind: ...
@overload
def group_transform(
    src: ArrayLike, groups: ArrayLike | Groups, reduce: str, **options: Unpack[_Options]
) -> Array: ...
@public_op(None)
def group_transform(
    src: ArrayLike,
    groups: ArrayLike | Groups,
    reduce: str,
    *,
    dim: int = 0,
    size: int | None = None,
    fill: ArrayLike | None = None,
    ignore_index: int | None = None,
    skipna: bool = False,
) -> Any:
    """Give each entry its group's statistic, in the shape of `src`.

    `reduce` is any one reducer of `aggregate`. An entry in no group gets NaN, or `fill`. If the
    dtype has no NaN and there is no `fill`, such an entry makes the call raise.

    >>> rain = np.array([1.0, 10.0, 3.0, 30.0])
    >>> rain - sw.group_transform(rain, [0, 1, 0, 1], "mean")
    array([ -1., -10.,   1.,  10.])
    """
    reducer, fill = reducer_named(reduce, STATISTICS), number("fill", fill)
    if np.ndim(fill):
        raise ShapeError(f"fill must be a scalar, but has shape {tuple(np.shape(fill))}")
    check_labels(AGGREGATE.along(dim, reducer=reducer), (src, groups, None, None, None, None))
    if isinstance(groups, Groups) and groups._grouping:
        check_paired("src", src, groups._grouping, dim)
    src = values_for([reducer], src, as_flag("skipna", skipna))
    call = _read(src, groups, dim, size, ignore_index, skipna, sorts=reducer in (MEDIAN, NUNIQUE))
    op = AGGREGATE.along(
        call.dim,
        size=call.size,
        ignored_group=call.ignored,
        skipna=call.skipna,
        default_float=default_float(FRAMEWORKS[type(call.src)]),
    )
    # If no value can be skipped, no entry reads what an empty group gets.
    is_unread = call.mask is None and missing_value(dtype_of(call.src)) is None
    terms = Terms(call.src, call.groups, None, None, call.mask)
    try:
        table = run_one(op, reducer, terms, 0 if is_unread else fill, None)
    except MemoryError as error:
        raise with_cause_named(error, "groups", call.given_size, call.size) from None
    return call.in_given_shape(_for_each_entry(table, call, fill))


def _for_each_entry(table: Any, call: _Call, fill: Any) -> Any:
    index, ignored = unsorted(call.groups), call.ignored
    chunks = call.src.chunks[call.dim] if FRAMEWORKS[type(call.src)].lazy else ()
    fill = missing_value(dtype_of(table)) if fill is None else fill
    if ignored is not None and fill is None:
        owner = FRAMEWORKS[type(call.groups)]
        is_unknown = owner.lazy or owner.is_opaque(call.groups)
        if is_unknown or (borrow(index) == ignored).any():
            raise left_out_needs_fill(dtype_of(table))
        ignored = None
    gather = GATHER.along(
        call.dim, name="group_transform", rule=BY_ROW.ignoring(ignored), chunks=chunks
    )
    return run(gather, (table, index) if ignored is None else (table, index, fill))

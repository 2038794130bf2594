"""The public functions that make a `Groups` from labels."""

import math
from typing import Any

import numpy as np

from .._backends.cpu.encoding import MOST_CODES, combine_codes, encode_codes, find_bins
from .._errors import ArgumentError, DTypeError, ShapeError
from .._rules.alignment import Labelling, check_aligned, labelling_of
from .._rules.dataframes import is_dataframe, is_frame, refuse_categorical
from .._rules.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, in_unit, is_number
from .._rules.index_rule import NOWHERE
from .._rules.literals import LITERALS, as_array
from .._rules.options import as_flag
from .entry_points import entry_point
from .grouping import Grouping
from .groups import Groups, from_codes, unwrapped
from .labels import Label, in_memory, read_labels
from .types import ArrayLike


@entry_point("groupby")
def groupby(*labels: ArrayLike | Groups, observed: bool = True) -> Groups:
    """One group for each combination of labels that occurs, sorted by key.

    A label holds numbers, bools, strings or times, or is a categorical, which keeps its own order,
    or comes from `bins`. A frame is a label for each column. An entry with a missing label is in no
    group. `observed=False` gives every combination, in C order, with empty bins and unused
    categories. Labels with several dims cover as many dims of `src`.

    >>> groups = sw.groupby(["Oslo", "Lima", None, "Oslo"])
    >>> groups.keys
    array(['Lima', 'Oslo'], dtype=object)
    >>> sw.aggregate([1.0, 2.0, 4.0, 8.0], groups)
    array([2., 9.])
    >>> sw.groupby([2025, 2026, 2025], [12, 1, 1]).keys
    (array([2025, 2025, 2026]), array([ 1, 12,  1]))
    """
    observed = as_flag("observed", observed)
    named = {"the label" if len(labels) == 1 else f"label {k}": x for k, x in enumerate(labels)}
    labelling = _shared_labelling(named)
    read: list[Label] = []
    for name, value in named.items():
        read += labels_in(name, value)
        if read and read[-1].codes.shape != read[0].codes.shape:
            raise ShapeError(
                f"{name} has shape {read[-1].codes.shape}, but label 0 has {read[0].codes.shape}; "
                "each needs one value for each entry"
            )
    if not read:
        raise ArgumentError("pass at least one label")
    codes, levels = _observed(read) if observed else _whole_grid(read)
    shape = (len(levels[0]),) if observed else tuple(map(len, levels))
    return from_codes(codes, Grouping(read[0].codes.shape, shape, levels, labelling))


def labels_in(name: str, value: Any) -> list[Label]:
    """Those of one argument of `groupby`."""
    return [_of_groups(name, value)] if isinstance(value, Groups) else read_labels(name, value)


def _labelling(value: Any) -> Labelling | None:
    if isinstance(value, Groups):
        return value._grouping.labelling if value._grouping else None
    found = labelling_of(value)
    if found and is_dataframe(value) and is_frame(value):  # its columns are labels, not entries
        return Labelling(found.names[:1], found.indexes[:1])
    return found


def _shared_labelling(labels: dict[str, Any]) -> Labelling | None:
    found = {name: own for name, value in labels.items() if (own := _labelling(value))}
    check_aligned(found, {name: tuple(range(len(own.names))) for name, own in found.items()})
    return next(iter(found.values()), None)


def _of_groups(name: str, groups: Groups) -> Label:
    keys = groups.keys
    if isinstance(keys, tuple):
        raise ArgumentError(f"{name} is a Groups of several labels; pass those labels themselves")
    if groups._grouping:
        return Label(unwrapped(groups, None)[0].reshape(groups._grouping.label_shape), keys, False)
    index, ignored = groups.index, unwrapped(groups, None)[1]
    _check_grid((groups.size,))
    return Label(np.where(index == ignored, NOWHERE, index).astype(INT32), keys, False)


def _observed(labels: list[Label]) -> tuple[Array, tuple[Array, ...]]:
    """The codes of the combinations that occur, and each label's key in each."""
    (first, *rest), flat = labels, [label.codes.reshape(-1) for label in labels]
    if not rest and first.all_occur:
        return flat[0], (first.keys,)
    codes, count = flat[0], len(first.keys)
    for label, own in zip(rest, flat[1:], strict=True):
        if count > MOST_CODES:
            codes, examples = encode_codes(codes)
            count = len(examples)
        codes, count = combine_codes(codes, count, own, len(label.keys)), count * len(label.keys)
    # If every combination is among the first entries, there is no gap in the codes to close.
    _, examples = encode_codes(codes[: 16 * count if 64 * count < len(codes) else 0])
    if len(examples) < count:
        codes, examples = encode_codes(codes)
    return codes, tuple(x.keys[own[examples]] for x, own in zip(labels, flat, strict=True))


def _check_grid(shape: tuple[int, ...]) -> None:
    if math.prod(max(length, 1) for length in shape) > MOST_CODES:
        raise ShapeError(
            f"a grid of {' by '.join(f'{length:,}' for length in shape)} groups is past the limit "
            f"of {MOST_CODES:,}. With observed=True, only the combinations that occur are groups"
        )


def _whole_grid(labels: list[Label]) -> tuple[Array, tuple[Array, ...]]:
    _check_grid(tuple(len(label.keys) for label in labels))
    codes, count = labels[0].codes.reshape(-1), len(labels[0].keys)
    for own, keys, _ in labels[1:]:
        codes, count = combine_codes(codes, count, own.reshape(-1), len(keys)), count * len(keys)
    return codes, tuple(label.keys for label in labels)


@entry_point("bins")
def bins(values: ArrayLike, edges: ArrayLike) -> Groups:
    """The bin of each value, as a label for `groupby`. It is also a `Groups` of all the bins.

    As in `np.histogram`, each bin is closed on the left, and the last on both sides. Its key is its
    left edge. A value that is outside or missing is in no group.

    >>> ages = sw.bins([4, 18, 35, 90, 120], [0, 18, 65, 90])
    >>> ages.keys, ages.counts
    (array([ 0, 18, 65]), array([1, 2, 1]))
    """
    refuse_categorical("values", values, is_index=False)
    (array, mask), (given, missing) = _numbers("values", values), _numbers("edges", edges)
    if not array.ndim:
        raise ShapeError("values must have at least one dim")
    if array.dtype.kind in "mM" and given.dtype.kind in "UO":
        given = _as_times(given, array.dtype.kind)
    _check_edges(given, missing)
    codes = find_bins(*_comparable(array.reshape(-1), given))
    if mask is not None:
        codes[mask.reshape(-1)] = NOWHERE
    keys = given[:-1].astype(FLOAT32 if given.dtype.kind == "V" else given.dtype.newbyteorder("="))
    return from_codes(codes, Grouping(array.shape, keys.shape, (keys,), labelling_of(values)))


def _numbers(name: str, value: Any) -> tuple[Array, Array | None]:
    return in_memory(name, as_array(name, value) if isinstance(value, LITERALS) else value)


def _as_times(edges: Array, kind: str) -> Array:
    """Strings, or Python's dates and durations."""
    try:
        return edges.astype(f"{kind}8")
    except (TypeError, ValueError) as error:
        raise DTypeError(f"edges cannot be read as times: {error}") from None


def _check_edges(edges: Array, mask: Array | None) -> None:
    if edges.ndim != 1 or len(edges) < 2:
        hint = "" if edges.ndim else ". For n equal bins, pass np.linspace(low, high, n + 1)"
        raise ShapeError(
            f"edges must be 1-D and hold at least 2, but has shape {edges.shape}{hint}"
        )
    _check_ordered("edges", edges)
    if (missing := (edges != edges) | (False if mask is None else mask)).any():
        raise ArgumentError(f"edges[{missing.argmax()}] is missing or NaN")
    if (falls := edges[1:] < edges[:-1]).any():
        at = int(falls.argmax()) + 1
        raise ArgumentError(
            f"edges must be sorted, but edges[{at}] = {edges[at]} comes after {edges[at - 1]}"
        )


def _check_ordered(name: str, array: Array) -> None:
    dtype = array.dtype
    if dtype.kind == "c" or dtype.itemsize > 8 or not (is_number(dtype) or dtype.kind in "mM"):
        raise DTypeError(f"{name} must hold real numbers of up to 64 bits or times, not {dtype}")


def _comparable(values: Array, edges: Array) -> tuple[Array, Array]:
    """Both in dtypes that the kernel reads."""
    _check_ordered("values", values)
    kinds = {values.dtype.kind, edges.dtype.kind}
    if kinds & {"m", "M"}:
        return _in_one_unit("values", values, edges), _in_one_unit("edges", edges, values)
    if kinds <= set("biu"):
        for dtype in (INT64, np.dtype(np.uint64)):
            if all(np.can_cast(x.dtype, dtype) or _fits(x, dtype) for x in (values, edges)):
                return values.astype(dtype, copy=False), edges.astype(dtype)
    is_single = values.dtype.kind in "fV" and values.itemsize <= 4
    return values.astype(FLOAT32 if is_single else FLOAT64, copy=False), edges.astype(FLOAT64)


def _fits(integers: Array, dtype: np.dtype[Any]) -> bool:
    limits = np.iinfo(dtype)
    return limits.min <= int(integers.min(initial=0)) and int(integers.max(initial=0)) <= limits.max


def _in_one_unit(name: str, times: Array, others: Array) -> Array:
    """As counts of the finer unit. NaT is then below every edge."""
    try:
        if times.dtype.kind != others.dtype.kind:
            raise TypeError("both must be times of one kind")
        dtype = np.promote_types(times.dtype, others.dtype)
    except (TypeError, OverflowError) as error:
        raise DTypeError(f"cannot compare {times.dtype} with {others.dtype}: {error}") from None
    return in_unit(name, times, dtype).view(INT64)

"""`aggregate`'s median and nunique, which need all of a group's values at once."""

from typing import Any

from .._backends.sorted_index import unsorted
from .._dispatch import run
from .._errors import ArgumentError
from .._frameworks import FRAMEWORKS, NUMPY
from .._frameworks.framework import Operands
from .._primitives.aggregate import Aggregate
from .._primitives.gather import GATHER
from .._primitives.nunique import GROUP_NUNIQUE
from .._primitives.quantile import GROUP_QUANTILE
from .._rules.dtypes import DType
from .._rules.index_rule import BY_ROW
from .._rules.literals import as_array, as_index
from .._rules.reducers import COUNT, MEDIAN
from .._rules.shapes import lying_along


def order_statistic(op: Aggregate, operands: Operands, dtype: DType | None, out: Any) -> Any:
    src, groups, take, weight, fill, mask = operands
    if weight is not None:
        raise ArgumentError(
            f"{op.reducer.name!r} takes no weight. For that of the products, multiply first"
        )
    src = as_array("src", src) if FRAMEWORKS[type(src)] is NUMPY else src
    if take is not None:
        src, mask = _taken(op, src, groups, take, mask)
    options = {"size": op.size, "ignored": op.ignored_group, "skipna": op.skipna}
    if op.reducer is not MEDIAN:
        return run(GROUP_NUNIQUE.along(op.dim, **options), (src, groups, None, mask), out)
    median = GROUP_QUANTILE.along(op.dim, name=op.name, dtype=dtype, **options)
    result = run(median, (src, groups, fill, mask), out)
    return result[0] if isinstance(result, tuple) else result


def _taken(op: Aggregate, src: Any, groups: Any, take: Any, mask: Any) -> tuple[Any, Any]:
    """A row for each entry, and a mask that also leaves out those whose take is ignored."""
    # Counting first checks the indices, under the names that the user knows.
    values = src.detach() if FRAMEWORKS[type(src)].has_autograd else src
    run(op.along(op.dim, reducer=COUNT, dtype=None), (values, groups, take, None, None, None))
    take, ignored = unsorted(take), op.ignored_take
    gather = GATHER.along(op.dim, rule=BY_ROW.ignoring(ignored))
    if ignored is None:
        return run(gather, (src, take)), None if mask is None else run(gather, (mask, take))
    rows = run(gather, (src, take, 0))
    if mask is not None:
        return rows, run(gather, (mask, take, True))
    take = as_index("take", take) if FRAMEWORKS[type(take)] is NUMPY else take
    return rows, (take == ignored).reshape(lying_along(op.dim % src.ndim, src.ndim, take.shape[0]))

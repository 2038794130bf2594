"""Reads the arguments of each kind of scatter, put and aggregate as `ScatterOperands`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._api import passes
from ..._backends.cpu.statistics import fill_for
from ..._frameworks import FRAMEWORKS, NUMPY, borrow
from ..._primitives.aggregate import AGGREGATE, Aggregate
from ..._rules.dtypes import Array, native_dtype
from ..._rules.literals import LITERALS
from ..._rules.reducers import ASSIGN, COUNT
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import replaced
from .call import Call
from .index_reading import (
    NOWHERE,
    borrow_index,
    borrow_row,
    borrow_with_mask,
    dim_of,
    group_count,
    landing_index,
    scalar_roles,
    segment_of_each,
)
from .lookup_reading import lookup_of
from .routes import DimRoute, KeyRoute, SegmentRoute
from .scatter_trace import DimRule, KeyRule, ScatterOperands
from .signatures import Family


def operands_of(call: Call) -> ScatterOperands:
    return _READERS[call.family](call)


def _combining(call: Call) -> dict[str, Any]:
    """The part of a `Rule` that is the same for every op with an input."""
    reducer = call.reducer
    return {
        "reducer": reducer,
        "include_self": reducer is not ASSIGN and bool(call.arguments.get("include_self", True)),
        "source_role": call.source_role,
        "scalars": scalar_roles(call),
        "alpha": borrow(call.arguments.get("alpha", 1)).item(),
    }


def _scatter(call: Call) -> ScatterOperands:
    target, by_element = borrow_row(call.arguments["input"]), call.by_element
    dim = dim_of(call, target.ndim)
    rule = DimRule(dim=dim, by_element=by_element, index_role="index", **_combining(call))
    route = DimRoute(dim, landing_index(call, "index", target.shape[dim]), by_element)
    source = _as_stored(call.arguments[call.source_role], target)
    return ScatterOperands(
        rule, route, target, source, {"index": borrow_index(call.arguments["index"])}
    )


def _put(call: Call) -> ScatterOperands:
    target = borrow(call.arguments["input"])
    lookup, source = lookup_of(call, target.shape), _as_stored(call.arguments["value"], target)
    rule = KeyRule(addressing=lookup.addressing, source_shape=source.shape, **_combining(call))
    return ScatterOperands(rule, KeyRoute(lookup), target, source, lookup.given)


def aggregate_in(call: Call, src: Any) -> Aggregate:
    """The primitive for an aggregate's first reducer, which knows the dtypes of its terms and its
    result. `src` is the call's own, or an array of it."""
    given, reducer = call.arguments, call.reducer
    src = given["src"] if FRAMEWORKS[type(given["src"])] is not NUMPY else np.ma.getdata(src)
    asked = passes.asked_dtype(given.get("dtype"), given.get("out"), reducer)
    return AGGREGATE.along(
        0,
        reducer=reducer,
        dtype=passes.dtype_options(reducer, src, asked)[0],
        correction=passes.checked_correction(given.get("correction", 1)),
        default_float=passes.default_float(FRAMEWORKS[type(src)]),
    )


def _aggregate(call: Call) -> ScatterOperands:
    arguments = call.arguments
    source = borrow_with_mask(call, "src", borrow)
    statistics = aggregate_in(call, source)
    if isinstance(arguments["src"], LITERALS) and arguments.get("out") is not None:
        source = statistics.fitted("src", arguments["src"], borrow(arguments["out"]).dtype)
    groups, take = landing_index(call, "groups"), None
    indices = {"groups": borrow_with_mask(call, "groups")}
    if arguments.get("take") is not None:
        take, indices["take"] = landing_index(call, "take"), borrow_with_mask(call, "take")
        if call.ignored("take") is not None or is_masked_array(indices["take"]):
            groups = np.where(take == NOWHERE, NOWHERE, groups.astype(np.int64))

    def operand(role: str, given: Any) -> Array:
        if isinstance(given, LITERALS):
            return statistics.fitted(role, given, source.dtype)
        return borrow(given) if role == "fill" else borrow_with_mask(call, role, borrow)

    reducer, dim = statistics.reducer, dim_of(call, source.ndim)
    weight = None if arguments.get("weight") is None else operand("weight", arguments["weight"])
    dtype = native_dtype(statistics.result_dtype(reducer, source.dtype))
    given = passes.fills_by_reducer(arguments.get("fill"), call.reducers, bool(call.several))[0]
    fill = fill_for(reducer, dtype) if given is None or reducer is COUNT else operand("fill", given)
    with np.errstate(all="ignore"):
        fill = fill.astype(dtype, copy=False)
    rule = DimRule(
        reducer=reducer,
        skipna=call.skipna,
        correction=statistics.correction,
        include_self=False,
        source_role="src",
        fill_shape=fill.shape,
        dim=dim,
        by_element=False,
        index_role="groups",
        weight_shape=None if weight is None else weight.shape,
    )
    start = np.broadcast_to(fill, replaced(source.shape, dim, group_count(call)))
    route = DimRoute(dim, groups, False, "groups", take)
    term_dtype = statistics.term_dtype(source.dtype)
    return ScatterOperands(rule, route, start, source, indices, weight, term_dtype)


def _segment(call: Call) -> ScatterOperands:
    source, indptr = borrow(call.arguments["src"]), borrow(call.arguments["indptr"])
    dim, by_element = indptr.ndim - 1, indptr.ndim > 1
    groups = segment_of_each(indptr, source.shape[dim])
    if by_element:
        lying = groups.reshape(groups.shape + (1,) * (source.ndim - groups.ndim))
        groups = np.broadcast_to(lying, source.shape)
    rule = DimRule(
        reducer=call.reducer,
        include_self=False,
        source_role="src",
        fill_shape=(),
        dim=dim,
        by_element=by_element,
        index_role="indptr",
    )
    shape = replaced(source.shape, dim, indptr.shape[-1] - 1)
    start = np.broadcast_to(np.zeros((), source.dtype), shape)
    route = SegmentRoute(dim, groups, by_element, "indptr", offset_rows=indptr.shape[:-1])
    return ScatterOperands(rule, route, start, source, {"indptr": indptr})


def _as_stored(operand: Any, target: Array) -> Array:
    """A list or a scalar takes the target's dtype."""
    values: Array = borrow(operand)
    if values.dtype.kind == "c" and target.dtype.kind != "c":  # The op itself will warn or raise.
        values = values.real
    with np.errstate(all="ignore"):
        return values.astype(target.dtype, copy=False)


_READERS: dict[Family, Callable[[Call], ScatterOperands]] = {
    Family.SCATTER: _scatter,
    Family.PUT: _put,
    Family.AGGREGATE: _aggregate,
    Family.SEGMENT: _segment,
}

"""`aggregate`'s defaults: the dtype and the fill of each reducer, and which can share a pass."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from .._dispatch import run
from .._errors import ArgumentError, DTypeError
from .._frameworks import FRAMEWORKS, NUMPY, Framework
from .._frameworks.framework import Operands
from .._primitives.aggregate import Aggregate
from .._rules.dataframes import is_dataframe, is_frame
from .._rules.dtypes import FLOAT32, FLOAT64, INT64, DType, dtype_named, native_dtype
from .._rules.reducers import (
    COUNT,
    MEAN,
    MEDIAN,
    NUNIQUE,
    PROD,
    STATISTICS,
    SUM,
    Reducer,
    Vjp,
    reducer_named,
)
from .labels import read_labels
from .masks import with_mask
from .order_statistics import order_statistic
from .weighted_variance import weighted_variance


class Terms(NamedTuple):
    """The operands of an aggregate, but for its fill."""

    src: Any
    groups: Any
    take: Any
    weight: Any
    mask: Any

    def operands(self, fill: Any) -> Operands:
        return self.src, self.groups, self.take, self.weight, fill, self.mask


def dtype_of(array: Any) -> DType:
    framework = FRAMEWORKS[type(array)]
    return framework.dtype_of(
        array if framework.has_autograd or framework.lazy else framework.borrow(array)
    )


def values_for(reducers: Sequence[Reducer], src: Any, skipna: bool) -> Any:
    """Counting does no arithmetic, so it takes columns of any dtype, with missing values too."""
    is_column = is_dataframe(src) and not is_frame(src)
    if NUNIQUE in reducers and set(reducers) <= {NUNIQUE, COUNT}:
        dtype = getattr(src, "dtype", None)
        is_plain = isinstance(dtype, np.dtype) and dtype.kind not in "OT"
        if not is_plain and (is_column or isinstance(src, np.ndarray | list)):
            codes = read_labels("src", src)[0].codes
            return np.ma.masked_less(codes, 0, copy=False) if skipna else codes
    if list(reducers) == [COUNT] and not skipna and is_dataframe(src):
        return np.ma.getdata(with_mask(src))
    return src


def checked_correction(correction: Any) -> float:
    if type(correction) is not int and not isinstance(correction, Real):
        raise DTypeError(f"correction must be a number, not {type(correction).__name__}")
    if not abs(cast(float, correction)) < 2**63:
        raise ArgumentError("correction must be finite, and no larger than an int64")
    return float(correction)


def default_float(framework: Framework) -> DType:
    return FLOAT32 if framework.has_autograd else FLOAT64


def asked_dtype(dtype: Any, out: Any, reducer: Reducer) -> DType | None:
    """The dtype that the user asked for: `dtype`, or else, as in NumPy, that of `out`."""
    if dtype is not None:
        return native_dtype(dtype_named(dtype))
    return None if out is None or reducer.dtype is not None else native_dtype(dtype_of(out))


def dtype_options(reducer: Reducer, src: Any, asked: DType | None) -> tuple[DType | None, bool]:
    """The primitive's `dtype` and `strict`. Only a dtype that was asked for may wrap or floor."""
    if asked is not None:
        return asked, asked.kind not in "bium"
    framework, kind = FRAMEWORKS[type(src)], dtype_of(src).kind
    if kind in "biu" and reducer in (SUM, PROD):
        is_unsigned = kind == "u" and (framework is NUMPY or framework.lazy)
        return np.dtype(np.uint64) if is_unsigned else INT64, True
    return default_float(framework) if kind in "biu" and reducer in (MEAN, MEDIAN) else None, True


def fills_by_reducer(fill: Any, reducers: Sequence[Reducer], several: bool) -> list[Any]:
    """The fill for each reducer, or None for the reducer's default."""
    if isinstance(fill, Mapping):
        named = {reducer_named(name, STATISTICS): value for name, value in fill.items()}
        if unused := [reducer.name for reducer in named if reducer not in reducers]:
            raise ArgumentError(f"fill has a value for {unused[0]!r}, which reduce does not name")
        return [named.get(reducer) for reducer in reducers]
    if several and (type(fill) is tuple or (type(fill) is list and len(fill) == len(reducers))):
        raise ArgumentError(
            f"beside several reducers, a {type(fill).__name__} as fill could mean one value for "
            "each reducer or one for each group. Pass a dict by reducer, or an array"
        )
    return [fill] * len(reducers)


def run_one(
    op: Aggregate, reducer: Reducer, terms: Terms, fill: Any, asked: DType | None, out: Any = None
) -> Any:
    """Run one reducer. `op` has all of the call's options but those that depend on the reducer."""
    dtype, strict = dtype_options(reducer, terms.src, asked)
    op, operands = (
        op.along(op.dim, reducer=reducer, dtype=dtype, strict=strict),
        terms.operands(fill),
    )
    if reducer.vjp is Vjp.NONE:
        operands = tuple(x.detach() if FRAMEWORKS[type(x)].has_autograd else x for x in operands)
    if not reducer.partials:
        return order_statistic(op, operands, dtype, out)
    if reducer.vjp is Vjp.SPREAD and terms.weight is not None:
        return weighted_variance(op, operands, out)
    result = run(op, operands, out)
    # For its gradient, a max or min finds the winners whether or not they were asked for.
    return result[0] if isinstance(result, tuple) and not op.return_arg else result


def run_several(
    op: Aggregate, reducers: Sequence[Reducer], terms: Terms, fills: list[Any], asked: DType | None
) -> tuple[Any, ...]:
    """Reducers with the same dtype and the same fill share one pass over the terms."""
    framework, everything = FRAMEWORKS[type(terms.src)], (*terms, *fills)
    # A framework's autograd and tracers take one result at a time.
    is_watched = framework.has_autograd and (
        framework.tracked(everything)
        or framework.wants_registered_op(everything)
        or framework.is_rewriting()
    )
    passes: dict[Any, list[int]] = {}
    for place, (reducer, fill) in enumerate(zip(reducers, fills, strict=True)):
        is_weighted_spread = reducer.vjp is Vjp.SPREAD and terms.weight is not None
        is_alone = is_watched or is_weighted_spread or not reducer.partials
        key = place if is_alone else (dtype_options(reducer, terms.src, asked), id(fill))
        passes.setdefault(key, []).append(place)

    results: dict[int, Any] = {}
    for key, (first, *rest) in passes.items():
        if not rest:
            results[first] = run_one(op, reducers[first], terms, fills[first], asked)
            continue
        (dtype, strict), others = key[0], tuple(reducers[place] for place in rest)
        shared = op.along(
            op.dim, reducer=reducers[first], others=others, dtype=dtype, strict=strict
        )
        results.update(zip([first, *rest], run(shared, terms.operands(fills[first])), strict=True))
    return tuple(results[place] for place in range(len(reducers)))

"""The calls of `aggregate` that ask for more than a plain aggregate gives."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, cast

from .._dispatch import run
from .._errors import ArgumentError, DTypeError
from .._hosts import HOSTS
from .._hosts.host import Operands
from .._primitives.aggregate import check_has_winner
from .._primitives.statistics import GROUP_STATISTICS, Statistics
from .._rules.dtypes import FLOAT32, FLOAT64, dtype_named, native_dtype
from .._rules.reducers import COUNT, REDUCERS, Reducer


def is_plain(reducer: Reducer, src: Any) -> bool:
    kind = getattr(getattr(src, "dtype", None), "kind", None)
    return reducer in REDUCERS and kind != "m" and kind != "M"


def statistics_of(src: Any, dim: Any, dtype: Any, correction: Any, **options: Any) -> Statistics:
    """The primitive with all of a call's options but its reducers."""
    if not isinstance(correction, Real):
        raise DTypeError(f"correction must be a number, not {type(correction).__name__}")
    if not abs(cast(float, correction)) < 2**63:
        raise ArgumentError("correction must be finite, and no larger than an int64")
    return GROUP_STATISTICS.along(
        dim,
        dtype=None if dtype is None else native_dtype(dtype_named(dtype)),
        correction=float(correction),
        default_float=FLOAT32 if HOSTS[type(src)].framework else FLOAT64,
        **options,
    )


def run_one(statistics: Statistics, reducer: Reducer, operands: Operands, out: Any) -> Any:
    if statistics.return_arg:
        check_has_winner(reducer)
    if reducer is COUNT:  # it has no gradient
        operands = tuple(x.detach() if HOSTS[type(x)].framework else x for x in operands)
    return run(statistics.along(statistics.dim, reducer=reducer), operands, out)


def run_several(
    statistics: Statistics, reducers: Sequence[Reducer], operands: Operands, out: Any
) -> tuple[Any, ...]:
    if not reducers:
        raise ArgumentError("reduce is empty; name at least one reducer")
    if out is not None or statistics.return_arg:
        option = "return_arg" if out is None else "out="
        raise ArgumentError(f"{option} needs one reducer, not a tuple or list of them")
    host = HOSTS[type(operands[0])]
    # A framework's autograd and tracers take one result at a time.
    watched = host.framework and (
        host.tracked(operands) or host.wants_registered_op(operands) or host.is_rewriting()
    )
    if watched or len(reducers) == 1:
        results = [run_one(statistics, reducer, operands, None) for reducer in reducers]
        return tuple(x[0] if isinstance(x, tuple) else x for x in results)
    together = statistics.along(statistics.dim, reducer=reducers[0], others=tuple(reducers[1:]))
    return tuple(run(together, operands))

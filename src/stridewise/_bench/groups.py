"""Statistics by group, beside numpy_groupies and pandas, and on Dask beside Dask's own ops."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from .. import _api as ops
from .._errors import StridewiseError
from .._rules.dtypes import Array
from .jobs import Call
from .timing import OURS, Cases, Outcome, medians
from .workloads import Data

PEERS = ("numpy_groupies", "numba", "pandas")
VALUES, GROUP_COUNTS, SHARE_MISSING = 4_000_000, (1000, 1_000_000), 0.1
REDUCERS = ("sum", "count", "mean", "var", "max", "first")
TOGETHER = ("count", "mean", "var", "min", "max")
LAZY_VALUES, LAZY_GROUP_COUNTS, CHUNKS = 16_000_000, (1000, 1_000_000, 8_000_000), 8
SHUFFLED = (1_000_000, 16)


def _readings(shrink: int, size: int, missing: bool) -> tuple[Array, Array, int]:
    """The values, their groups and the number of groups."""
    data, size = Data(shrink), size // shrink
    groups = data.index(size, VALUES)
    values = data.rng.normal(285, 10, len(groups))
    if missing:
        values[data.rng.random(len(values)) < SHARE_MISSING] = np.nan
    return values, groups, size


def _peer_calls(
    values: Array, groups: Array, size: int, reduce: str, missing: bool
) -> Iterator[tuple[str, Call]]:
    import pandas as pd
    from numpy_groupies.aggregate_numba import aggregate

    name = "nan" * missing + reduce.replace("count", "len")
    options = {"ddof": 1} if reduce == "var" else {}
    yield "numpy_groupies", partial(aggregate, groups, values, name, size, **options)
    # With ready-made codes, pandas need not hash the labels.
    series, key = pd.Series(values), pd.Categorical.from_codes(groups, pd.RangeIndex(size))
    yield "pandas", lambda: series.groupby(key, observed=False).agg(reduce)


def _outcome(
    family: str, case: str, calls: dict[str, Call], rounds: int, traffic: int = 0
) -> Outcome:
    times = medians(calls, rounds)
    return Outcome(family, case, times.pop(OURS), times, traffic)


def _check(case: str, peer: str, ours: Array, theirs: Array) -> None:
    if not np.allclose(ours, theirs, rtol=1e-6, atol=1e-6):
        raise StridewiseError(f"{case}: {peer} and stridewise give different results")


def _one(case: str, shrink: int, size: int, missing: bool, reduce: str, rounds: int) -> Outcome:
    values, groups, size = _readings(shrink, size, missing)
    ours = partial(ops.aggregate, values, groups, reduce, size=size, skipna=missing)
    peers = dict(_peer_calls(values, groups, size, reduce, missing))
    # Each library has its own answer for an empty group, and for the variance of one value.
    defined = np.bincount(groups[~np.isnan(values)], minlength=size) > 1
    for peer, call in peers.items():  # which also has Numba compile
        _check(case, peer, ours()[defined], np.asarray(call())[defined])
    reads_values = missing or reduce not in ("count", "first")
    traffic = groups.nbytes + values.nbytes * reads_values + size * values.itemsize
    return _outcome("groups", case, {OURS: ours, **peers}, rounds, traffic)


def _several(case: str, shrink: int, size: int, missing: bool, rounds: int) -> Outcome:
    values, groups, size = _readings(shrink, size, missing)
    call = partial(ops.aggregate, values, groups, size=size, skipna=missing)
    calls: dict[str, Call] = {
        OURS: lambda: call(TOGETHER),
        "a call each": lambda: [call(reduce) for reduce in TOGETHER],
    }
    return _outcome("groups, several reducers", case, calls, rounds)


def _lazy_duel(case: str, ours: Call, peer: str, theirs: Call, rounds: int) -> Outcome:
    """Building the graph is timed too."""
    calls: dict[str, Call] = {OURS: lambda: ours().compute(), peer: lambda: theirs().compute()}
    _check(case, peer, calls[OURS](), calls[peer]())
    return _outcome("groups, on Dask", case, calls, rounds)


def _lazy_sum(case: str, shrink: int, size: int, rounds: int) -> Outcome:
    import dask.array as da

    data, size = Data(shrink), size // shrink
    labels = data.index(size, LAZY_VALUES)
    values, groups = (
        da.from_array(x, len(x) // CHUNKS) for x in (data.rng.random(len(labels)), labels)
    )
    ours = partial(ops.aggregate, values, groups, size=size)
    return _lazy_duel(case, ours, "da.bincount", partial(da.bincount, groups, values, size), rounds)


def _lazy_shuffle(case: str, shrink: int, rounds: int) -> Outcome:
    import dask.array as da

    data = Data(shrink)
    table = data.table(SHUFFLED)
    rows, order = da.from_array(table, (len(table) // CHUNKS, -1)), data.rng.permutation(len(table))
    ours = partial(ops.index_select, rows, 0, order)
    return _lazy_duel(case, ours, "x[p]", lambda: rows[order], rounds)


def group_cases(shrink: int) -> Cases:
    for size, missing in product(GROUP_COUNTS, (False, True)):
        setting = f"4M into {size:,}" + ", a tenth NaN" * missing
        for reduce in REDUCERS:
            case = f"{reduce}, {setting}"
            yield "groups", case, partial(_one, case, shrink, size, missing, reduce)
        case = f"{', '.join(TOGETHER)}, {setting}"
        yield "groups", case, partial(_several, case, shrink, size, missing)
    for size in LAZY_GROUP_COUNTS:
        case = f"sum, 16M into {size:,}"
        yield "groups", case, partial(_lazy_sum, case, shrink, size)
    case = f"shuffle of the rows of {list(SHUFFLED)}"
    yield "groups", case, partial(_lazy_shuffle, case, shrink)

"""A day-of-year climatology and its anomalies, on a local Dask cluster, beside flox."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import _api as ops
from .._errors import StridewiseError
from .._native.threads import get_num_threads
from .._rules.dtypes import Array
from .._system import peak_resident
from .jobs import Call
from .memory import reset_peak
from .timing import OURS, Cases, ClusterOutcome, Outcome, medians

FAMILY = "groups, on a Dask cluster"
DAYS, GRID, DAYS_IN_CHUNK = 7300, (90, 90), 30
# Its "map-reduce" method takes over twice the time and the memory here, and its default engine,
# numbagg, is slower still.
_FLOX_ENGINES = ("numpy", "flox")


def _flox_mean(engine: str, field: Any, days: Array) -> Any:
    import flox

    return flox.groupby_reduce(field.T, days, func="nanmean", method="cohorts", engine=engine)[0].T


def _ways(field: Any, days: Array, anomalies: bool) -> dict[str, Callable[[], Any]]:
    """Building the graph is timed too. Anomalies are reduced, so that little is sent back."""

    def ours() -> Any:
        groups = ops.groupby(days)
        if anomalies:
            return (field - ops.group_transform(field, groups, "mean", skipna=True)).std(0)
        return ops.aggregate(field, groups, "mean", skipna=True)

    def theirs(engine: str) -> Any:
        means = _flox_mean(engine, field, days)
        return (field - means[days - 1]).std(0) if anomalies else means

    return {OURS: ours} | {f"flox {engine}": partial(theirs, engine) for engine in _FLOX_ENGINES}


def _peak(client: Any, call: Call) -> int | None:
    """What the call adds to the workers' memory, summed over the workers."""
    before = client.run(reset_peak)
    call()
    if None in before.values():
        return None
    return int(sum(client.run(peak_resident).values()) - sum(before.values()))


def _contest(case: str, anomalies: bool, shrink: int, rounds: int) -> Outcome:
    import dask.array as da
    from distributed import Client

    dates = np.datetime64("2001-01-01") + np.arange(DAYS // shrink)
    days = (dates - dates.astype("M8[Y]")).astype(np.int64) + 1
    # Each chunk is made when it is needed, as if it were read from a file. A quick run has
    # longer ones, since most of the time goes to scheduling.
    field = da.random.default_rng(0).random(
        (len(days), *GRID), np.float32, chunks=(DAYS_IN_CHUNK * shrink, *GRID)
    )
    workers = {"n_workers": get_num_threads(), "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(**workers, dashboard_address=None) as client:
        ways = _ways(field, days, anomalies)
        calls: dict[str, Call] = {
            name: lambda way=way: way().compute()  # type: ignore[misc]
            for name, way in ways.items()
        }
        expected = calls[OURS]()
        for name, call in calls.items():
            if not np.allclose(call(), expected, atol=1e-4):
                raise StridewiseError(f"{case}: {name} and stridewise give different results")
        times = medians(calls, min(rounds, 3))
        peaks = {name: _peak(client, call) for name, call in calls.items()}
    return ClusterOutcome(FAMILY, case, times.pop(OURS), times, peaks=peaks)


def climatology_cases(shrink: int) -> Cases:
    for name, anomalies in [("climatology", False), ("anomalies", True)]:
        case = f"{name} of {[DAYS, *GRID]}"
        yield "groups", case, partial(_contest, case, anomalies, shrink)

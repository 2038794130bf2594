"""Whole jobs from raw labels, beside pandas, Polars, DuckDB, flox and SciPy.

Each library starts from the table in its own format, and only we must sort the groups by key.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _api as ops
from .._errors import StridewiseError
from .._native.threads import get_num_threads
from .._rules.dtypes import Array
from .jobs import Call
from .timing import OURS, Cases, GrowthOutcome, Outcome, medians

PEERS = ("pandas", "polars", "duckdb", "flox", "scipy", "pyarrow")
FAMILY = "groups, from labels"
ROWS, FEW, MANY, MOST, BINS, Q, K = 5_000_000, 40, 50_000, 1_000_000, 200, 0.9, 2
GROWN_ROWS = 10_000_000
EDGES = np.linspace(0, 1, BINS + 1)


class Job(NamedTuple):
    statistic: str
    labels: tuple[str, ...]


JOBS = {
    f"sum by {FEW} strings": Job("sum", ("region",)),
    f"sum by {MANY:,} strings": Job("sum", ("station",)),
    f"sum by {MANY:,} sparse ids": Job("sum", ("id",)),
    f"sum by {MOST:,} sparse ids": Job("sum", ("user",)),
    "mean by a string and a month": Job("mean", ("region", "month")),
    f"mean in {BINS} by {BINS} bins": Job("mean", ("lon", "lat")),
    "median by id": Job("median", ("id",)),
    "quantile by id": Job("quantile", ("id",)),
    "nunique by id": Job("nunique", ("id",)),
    f"top {K} by id": Job("top", ("id",)),
    f"top {K} by month": Job("top", ("month",)),
    "running sum by id": Job("cumsum", ("id",)),
    "each row's mean by id": Job("transform", ("id",)),
}
GROWING = {
    name: JOBS[name] for name in (f"sum by {MANY:,} strings", f"sum by {MANY:,} sparse ids")
} | {
    "sum by ids that share their low bits": Job("sum", ("aligned",)),
    "sum by ids that are all distinct": Job("sum", ("distinct",)),
    "sum by distinct ids that share their low bits": Job("sum", ("distinct aligned",)),
    "median by id": JOBS["median by id"],
}


def _table(job: Job, rows: int, shrink: int) -> Any:
    import pandas as pd

    rng = np.random.default_rng(0)

    def drawn(keys: Any) -> Any:
        return keys[rng.integers(len(keys), size=rows)]

    def words(count: int) -> Any:
        return pd.array([f"{x:x}"[: 5 + x % 9] + "-st" for x in ids(count)], dtype="str")

    def ids(count: int) -> Array:
        return rng.integers(2**62, size=count)

    columns: dict[str, Callable[[], Any]] = {
        "region": lambda: drawn(words(FEW)),
        "station": lambda: drawn(words(MANY // shrink)),
        "id": lambda: drawn(ids(MANY // shrink)),
        "user": lambda: drawn(ids(MOST // shrink)),
        "aligned": lambda: drawn(np.arange(MANY // shrink) << 32),
        "distinct": lambda: ids(rows),
        "distinct aligned": lambda: rng.permutation(rows) << 32,
        "month": lambda: rng.integers(1, 13, rows),
        "lon": lambda: rng.random(rows),
        "lat": lambda: rng.random(rows),
    }
    values = rng.integers(200, size=rows) if job.statistic == "nunique" else rng.random(rows)
    return pd.DataFrame({name: columns[name]() for name in job.labels} | {"x": values})


def _is_binned(job: Job) -> bool:
    return "lon" in job.labels


def _ours(job: Job, table: Any) -> Array:
    labels = [table[name] for name in job.labels]
    groups = ops.groupby(*(ops.bins(x, EDGES) if _is_binned(job) else x for x in labels))
    match job.statistic:
        case "quantile":
            return ops.group_quantile(table.x, groups, Q)  # type: ignore[no-any-return]
        case "top":
            return ops.group_topk(table.x, groups, K)[0]  # type: ignore[no-any-return]
        case "cumsum":
            return ops.group_cumsum(table.x, groups)  # type: ignore[no-any-return]
        case "transform":
            return ops.group_transform(table.x, groups, "mean")  # type: ignore[no-any-return]
    return ops.aggregate(table.x, groups, job.statistic)  # type: ignore[no-any-return]


# Each peer yields its spellings. A spelling's call returns something with a column or values.


def _pandas(job: Job, table: Any) -> Iterator[tuple[str, Call]]:
    import pandas as pd

    def grouped() -> Any:
        labels = [table[name] for name in job.labels]
        labels = [pd.cut(x, EDGES, right=False) if _is_binned(job) else x for x in labels]
        return table.x.groupby(labels, sort=False, observed=True)

    ways: dict[str, Call] = {
        "quantile": lambda: grouped().quantile(Q),
        "top": lambda: table.sort_values("x").groupby(job.labels[0], sort=False).x.tail(K),
        "cumsum": lambda: grouped().cumsum(),
        "transform": lambda: grouped().transform("mean"),
    }
    yield "pandas", ways.get(job.statistic, lambda: grouped().agg(job.statistic))


def _polars(job: Job, table: Any) -> Iterator[tuple[str, Call]]:
    import polars as pl

    frame, x = pl.from_pandas(table).rechunk().lazy(), pl.col("x")
    # Arithmetic finds equal bins faster than `cut` does.
    keys = [(pl.col(n) * BINS).cast(pl.Int32) if _is_binned(job) else n for n in job.labels]
    by_row = {"cumsum": x.cum_sum(), "transform": x.mean()}
    by_group = {"quantile": x.quantile(Q, "linear"), "top": x.top_k(K), "nunique": x.n_unique()}
    if job.statistic in by_row:
        query = frame.select(by_row[job.statistic].over(keys))
    else:
        how = by_group[job.statistic] if job.statistic in by_group else getattr(x, job.statistic)()
        query = frame.group_by(keys).agg(how)
    for engine in ("in-memory", "streaming"):
        yield f"Polars {engine}", lambda own=engine: query.collect(engine=own)["x"]  # type: ignore[misc]


def _duckdb(job: Job, table: Any) -> Iterator[tuple[str, Call]]:
    import duckdb

    database = duckdb.connect(config={"threads": get_num_threads()})
    database.from_df(table).create("t")
    keys = ", ".join(
        f"floor({n} * {BINS})::int" if _is_binned(job) else f'"{n}"' for n in job.labels
    )
    by_row = {
        "cumsum": "sum(x) over (partition by id order by rowid rows unbounded preceding)",
        "transform": "avg(x) over (partition by id)",
    }
    by_group = {
        "quantile": f"quantile_cont(x, {Q})",
        "top": f"max(x, {K})",
        "nunique": "count(distinct x)",
    }
    how = by_group.get(job.statistic, f"{job.statistic}(x)")
    query = f"select {keys}, {how} as x from t group by {keys}"
    if job.statistic in by_row:
        query = f"select {by_row[job.statistic]} as x from t"
    yield "DuckDB", lambda: database.sql(query).to_arrow_table()["x"]


def _flox(job: Job, table: Any) -> Iterator[tuple[str, Call]]:
    import flox
    import pandas as pd

    values, labels = table.x.to_numpy(), [table[name].to_numpy() for name in job.labels]
    options: dict[str, Any] = {"func": job.statistic, "sort": False}
    if _is_binned(job):
        bins = pd.IntervalIndex.from_breaks(EDGES, closed="left")
        options |= {"expected_groups": (bins, bins), "fill_value": np.nan}
    if job.statistic == "cumsum":
        yield "flox", partial(flox.groupby_scan, values, *labels, func="nancumsum")
    elif job.statistic in ("median", "quantile"):
        options |= {
            "func": "quantile",
            "finalize_kwargs": {"q": Q if job.statistic == "quantile" else 0.5},
        }
        yield "flox", lambda: flox.groupby_reduce(values, *labels, **options)[0]
    elif job.statistic in ("sum", "mean"):
        for engine in ("numpy", "numbagg"):
            reduce = partial(flox.groupby_reduce, values, *labels, engine=engine, **options)
            yield f"flox {engine}", lambda own=reduce: own()[0]  # type: ignore[misc]


def _scipy(job: Job, table: Any) -> Iterator[tuple[str, Call]]:
    from scipy.stats import binned_statistic_dd

    if _is_binned(job):
        points = [table[name].to_numpy() for name in job.labels]
        yield "SciPy", lambda: binned_statistic_dd(points, table.x, "mean", [EDGES] * 2).statistic


def _in_order(result: Any) -> Array:
    """All the numbers of a result, sorted, since each library has its own order of groups."""
    array = np.asarray(result)
    array = np.concatenate(list(array)) if array.dtype == object else array.reshape(-1)
    return np.sort(array[~np.isnan(array)])


def _contest(case: str, job: Job, shrink: int, rounds: int) -> Outcome:
    table = _table(job, ROWS // shrink, shrink)
    ours = partial(_ours, job, table)
    expected, calls, trials = _in_order(ours()), {}, {}
    for peer in (_pandas, _polars, _duckdb, _flox, _scipy):
        for name, call in peer(job, table):
            theirs = _in_order(call())  # which also warms it
            if theirs.shape != expected.shape or not np.allclose(theirs, expected):
                raise StridewiseError(f"{case}: {name} and stridewise give different results")
            start = time.perf_counter()
            call()
            calls[name], trials[name] = call, time.perf_counter() - start
    close = {name: call for name, call in calls.items() if trials[name] < 3 * min(trials.values())}
    times = medians({OURS: ours, **close}, rounds)
    return Outcome(FAMILY, case, times.pop(OURS), trials | times)


def _growth(case: str, job: Job, shrink: int, rounds: int) -> Outcome:
    rows = GROWN_ROWS // shrink
    sizes = {OURS: rows, "a tenth of the rows": rows // 10}
    calls: dict[str, Call] = {
        name: partial(_ours, job, _table(job, count, shrink)) for name, count in sizes.items()
    }
    times = medians(calls, rounds)
    return GrowthOutcome("groups, on 10M rows", case, times.pop(OURS), times)


def label_cases(shrink: int) -> Cases:
    for case, job in JOBS.items():
        yield "groups", case, partial(_contest, case, job, shrink)
    for case, job in GROWING.items():
        yield "groups", case, partial(_growth, case, job, shrink)

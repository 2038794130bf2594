"""Whether more threads mean more work. CPU time shows it even with fewer cores than threads."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from .. import _api as ops
from .jobs import Call, Job
from .timing import Cases, Outcome, pause
from .workloads import Data, large_cases

THREAD_COUNTS = (6, 17, 64)
MOST_ROUNDS = 5


@dataclass(kw_only=True)
class CpuOutcome(Outcome):
    """`seconds` is the CPU time at the worst count of threads."""

    cpu_ratios: dict[int, float]  # by count of threads, over the CPU time at one


def _cpu_seconds(call: Call) -> float:
    start = time.process_time()
    call()
    pause()  # a worker's time is sure to be counted only once it has stopped
    return time.process_time() - start


def _at_each_count(case: str, make: Callable[[], Job], rounds: int) -> CpuOutcome:
    call, before, seconds = make().ours(), ops.get_num_threads(), {}
    try:
        for count in (1, *THREAD_COUNTS):
            ops.set_num_threads(count)
            _cpu_seconds(call)  # starts the workers
            laps = [_cpu_seconds(call) for _ in range(min(rounds, MOST_ROUNDS))]
            seconds[count] = statistics.median(laps)
    finally:
        ops.set_num_threads(before)
    alone = seconds.pop(1)
    ratios = {count: spent / alone for count, spent in seconds.items()}
    worst = max(seconds.values())
    return CpuOutcome("scaling", case, worst, {"one thread": alone}, cpu_ratios=ratios)


def cpu_time_cases(shrink: int) -> Cases:
    jobs = {name: make for family, name, make in large_cases(shrink) if family == "scatter"}
    for rows, shape in [(600_000, (300, 48)), (40_000, (100, 700)), (3000, (20, 9000))]:
        table = (shape[0] * shrink, shape[1])  # which has too few rows to be shrunk
        jobs[f"{rows:,} rows into {list(shape)}"] = partial(Data(shrink).index_add, table, rows)
    for name, make in jobs.items():
        case = f"CPU time, {name}"
        yield "scaling", case, partial(_at_each_count, case, make)

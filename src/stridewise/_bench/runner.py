"""One run of the benchmark."""

import os
import platform
import sys
import warnings
from functools import partial
from typing import Any

from rich.console import Console
from rich.progress import Progress

from .._kernels import set_num_threads
from . import peers
from .overheads import scaling_cases, small_cases
from .report import table
from .timing import Outcome, measure
from .workloads import large_cases


def _give_everyone(threads: int) -> None:
    set_num_threads(threads)
    os.environ["OMP_NUM_THREADS"] = str(threads)  # Paddle would set it to 1
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting of its own
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def run_families(
    families: list[str], threads: int, quick: bool
) -> tuple[dict[str, Any], list[Outcome]]:
    """Time and print the families. Returns what was run with, and each case's outcome."""
    console = Console(width=None if sys.stdout.isatty() else 120, markup=False, highlight=False)
    warnings.simplefilter("ignore")  # the peers' notices about themselves
    _give_everyone(threads)
    present = peers.installed()
    versions = {name: sys.modules[name].__version__ for name in present}
    console.print(f"{threads} threads;", ", ".join(f"{n} {v}" for n, v in versions.items()))
    if missing := [name for name in peers.NAMES if name not in present]:
        console.print(f"Not installed: {', '.join(missing)}. The 'bench' extra has them all.")
    if quick:
        console.print("Quick run: each large case at an eighth of its named size.")

    cases: list[Any] = [
        (family, name, partial(measure, family, name, make, present))
        for family, name, make in large_cases(8 if quick else 1)
    ]
    cases += [*small_cases("torch" in present), *scaling_cases()]
    cases = [case for case in cases if case[0] in families]
    outcomes: list[Outcome] = []
    # Refreshed by hand: a drawing thread would disturb the timings.
    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as progress:
        task = progress.add_task("", total=len(cases))
        for done, (family, _, time_case) in enumerate(cases):
            progress.update(task, description=family, completed=done, refresh=True)
            outcomes.append(time_case(3 if quick else 11))
    for family in dict.fromkeys(outcome.family for outcome in outcomes):
        console.print(table(family, outcomes))
    for outcome in outcomes:
        for spelling, reason in outcome.left_out.items():
            console.print(f"{spelling} cannot run {outcome.case}: {reason}"[: console.width])
    settings = {"threads": threads, "quick": quick, "versions": versions}
    return settings | {"platform": platform.platform()}, outcomes

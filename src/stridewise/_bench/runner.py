"""One run of the benchmark."""

import os
import platform
import sys
import warnings
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from rich.console import Console
from rich.progress import Progress

from .._native.threads import set_num_threads
from .._system import keep_to_cpus
from . import peers
from .awkward import awkward_cases
from .climatology import climatology_cases
from .cpu_time import cpu_time_cases
from .graphs import generated_edges, read_edges
from .groups import PEERS as GROUP_PEERS
from .groups import group_cases
from .indexing import indexing_cases
from .labels import PEERS as LABEL_PEERS
from .labels import label_cases
from .limits import bandwidth
from .overheads import scaling_cases, small_cases
from .report import SCORED, loss, sweep_findings, tables
from .sweep import sweep_cases
from .sweep.summary import summarise
from .timing import Cases, Outcome, measure
from .workloads import large_cases

# The families whose cases are too large for the caches, and so have a limit.
LIMITED = (*SCORED, "awkward", "groups")


def _give_everyone(threads: int) -> None:
    set_num_threads(threads)
    os.environ["OMP_NUM_THREADS"] = str(threads)  # Paddle would set it to 1
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    keep_to_cpus(threads)  # JAX has no setting of its own


def _shrink(quick: bool) -> int:
    return 8 if quick else 1


def _cases(
    families: list[str], present: dict[str, ModuleType], quick: bool, graph: Path | None, seed: int
) -> Cases:
    shrink = _shrink(quick)
    for family, name, make in large_cases(shrink):
        if family in families:
            yield family, name, partial(measure, family, name, make, present)
    if "awkward" in families:
        yield from awkward_cases(shrink, present)
    if "small" in families:
        yield from small_cases("torch" in present)
    if "sweep" in families:
        yield from sweep_cases("torch" in present, quick, seed)
    if "indexing" in families:
        yield from indexing_cases(shrink)
    if "groups" in families:
        yield from group_cases(shrink)
        yield from label_cases(shrink)
        yield from climatology_cases(shrink)
    if not {"steps", "models"}.isdisjoint(families):
        edges = read_edges(graph) if graph else generated_edges(shrink)
    if "models" in families:
        from .models import model_cases  # which imports torch and PyG

        yield from model_cases(edges, shrink)
    if "steps" in families:
        from .steps import step_cases  # which imports torch

        yield from step_cases(edges, shrink)
        if find_spec("torch_geometric"):
            from .training import training_cases

            yield from training_cases(edges, quick)
    if "scaling" in families:
        yield from scaling_cases()
        yield from cpu_time_cases(shrink)  # last, since it leaves many more workers behind


def _print_results(console: Console, outcomes: list[Outcome]) -> None:
    for family in dict.fromkeys(o.family for o in outcomes if o.family != "sweep"):
        console.print(*tables(family, outcomes))
    if summary := summarise(outcomes):
        by_name = {outcome.case: outcome for outcome in outcomes}
        for line in sweep_findings(summary):
            console.print(line, soft_wrap=True)
        for name in summary.lost:
            console.print(loss(by_name[name]), soft_wrap=True)
    for outcome in outcomes:
        for spelling, reason in outcome.left_out.items():
            console.print(f"{spelling} cannot run {outcome.case}: {reason}"[: console.width])


def run_families(
    families: list[str], threads: int, quick: bool, graph: Path | None = None, seed: int = 0
) -> tuple[dict[str, Any], list[Outcome]]:
    """Time and print the families. Returns what was run with, and each case's outcome."""
    console = Console(width=None if sys.stdout.isatty() else 140, markup=False, highlight=False)
    warnings.simplefilter("ignore")  # the peers' notices about themselves
    _give_everyone(threads)
    few_peers = set(families) <= {"sweep", "indexing", "groups", "steps", "models"}
    wanted = ("numpy", "torch") if few_peers else peers.NAMES
    present = peers.installed(wanted)
    versions = {name: sys.modules[name].__version__ for name in present}
    if "groups" in families:
        versions |= {name: version(name) for name in (*GROUP_PEERS, *LABEL_PEERS)}
    console.print(f"{threads} threads;", ", ".join(f"{n} {v}" for n, v in versions.items()))
    missing = [name for name in wanted if name not in present]
    if "steps" in families and not find_spec("torch_geometric"):
        missing.append("torch_geometric")
    if missing:
        console.print(f"Not installed: {', '.join(missing)}. The 'bench' extra has them all.")
    if quick:
        console.print("Quick run: large cases at an eighth of their named size, and a short sweep.")

    rate = None if set(LIMITED).isdisjoint(families) else bandwidth(_shrink(quick))
    if rate:
        console.print(f"Memory bandwidth: {rate / 1e9:.1f} GB/s")

    cases = list(_cases(families, present, quick, graph, seed))
    outcomes: list[Outcome] = []
    # Refreshed by hand: a drawing thread would disturb the timings.
    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as progress:
        task = progress.add_task("", total=len(cases))
        for done, (family, _, time_case) in enumerate(cases):
            progress.update(task, description=family, completed=done, refresh=True)
            outcomes.append(outcome := time_case(3 if quick else 11))
            if rate and family in LIMITED and outcome.traffic:
                outcome.limit = outcome.traffic / rate
    _print_results(console, outcomes)
    settings = {
        "threads": threads,
        "quick": quick,
        "seed": seed,
        "bandwidth": rate,
        "versions": {name: v for name, v in versions.items() if name != peers.UNSCORED},
        "unscored_versions": {name: v for name, v in versions.items() if name == peers.UNSCORED},
        "graph": graph and graph.name,
        "platform": platform.platform(),
    }
    return settings, outcomes

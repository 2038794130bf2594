"""The benchmark's results as a table, as JSON and as a chart."""

import json
import statistics
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from .cpu_time import CpuOutcome
from .labels import FAMILY as FROM_LABELS
from .sweep.summary import MARGIN, SUBSTANTIAL, Summary, summarise
from .timing import (
    OURS,
    PLAIN_PYG,
    ClusterOutcome,
    GrowthOutcome,
    ModelOutcome,
    Outcome,
    TrainingOutcome,
)

SCORED = ("copy", "gather", "scatter", "aggregate")


def family_scores(outcomes: list[Outcome]) -> dict[str, float]:
    names = (*SCORED, "groups", FROM_LABELS)
    scores = {name: [o.score for o in outcomes if o.family == name] for name in names}
    return {name: statistics.geometric_mean(values) for name, values in scores.items() if values}


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def _table(title: str, rows: list[dict[str, str]]) -> Table:
    result = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    for heading in headings:
        words = heading in ("case", "fastest peer")
        result.add_column(heading, justify="left" if words else "right", no_wrap=not words)
    for row in rows:
        result.add_row(*(Text(row.get(heading, "")) for heading in headings))
    return result


def _row(outcome: Outcome) -> dict[str, str]:
    row = {
        "case": outcome.case,
        "ours": _time(outcome.seconds),
        "fastest peer": outcome.fastest,
        "its time": _time(outcome.peers[outcome.fastest]),
        "score": f"{outcome.score:.2f}",
    }
    if outcome.limit:
        row["limit"] = f"{_time(outcome.limit)} ({outcome.limit / outcome.seconds:.0%})"
    if outcome.unscored:
        seconds = min(outcome.unscored.values())
        row["ONNX Runtime"] = f"{_time(seconds)} ({seconds / outcome.seconds:.2f})"
    return row


def _cpu_row(outcome: CpuOutcome) -> dict[str, str]:
    ratios = {f"{count} threads": f"{ratio:.1f}" for count, ratio in outcome.cpu_ratios.items()}
    return {"case": outcome.case, "one thread": _time(outcome.peers["one thread"])} | ratios


def _training_row(outcome: TrainingOutcome) -> dict[str, str]:
    peers = {name: f"{_time(x)} ({x / outcome.seconds:.2f})" for name, x in outcome.peers.items()}
    first = {"first step": f"{outcome.first_steps[OURS] - outcome.first_steps[PLAIN_PYG]:+.1f} s"}
    return {"case": outcome.case, "ours": _time(outcome.seconds)} | first | peers


def _growth_row(outcome: GrowthOutcome) -> dict[str, str]:
    peak = {"peak memory": f"{outcome.peak / 1e9:.1f} GB"} if outcome.peak else {}
    ratios = {name: f"{outcome.seconds / seconds:.1f}" for name, seconds in outcome.peers.items()}
    return {"case": outcome.case, "ours": _time(outcome.seconds)} | peak | ratios


def _cluster_row(outcome: ClusterOutcome) -> dict[str, str]:
    peaks = {f"{name}, MB": f"{peak / 1e6:.0f}" for name, peak in outcome.peaks.items() if peak}
    return _row(outcome) | peaks


def model_means(outcomes: list[Outcome]) -> dict[str, dict[str, float]]:
    """The geometric mean of each ratio, for each family of models."""
    found: dict[str, dict[str, list[float]]] = {}
    for outcome in outcomes:
        if isinstance(outcome, ModelOutcome):
            for name, ratio in outcome.ratios().items():
                found.setdefault(outcome.group, {}).setdefault(name, []).append(ratio)
    return {
        group: {name: statistics.geometric_mean(values) for name, values in ratios.items()}
        for group, ratios in found.items()
    }


def _model_tables(outcomes: list[Outcome]) -> Iterator[Table]:
    def cells(ratios: dict[str, float]) -> dict[str, str]:
        return {name: f"{ratio:.2f}" for name, ratio in ratios.items()}

    models = [o for o in outcomes if isinstance(o, ModelOutcome)]
    rows = [{"case": o.case, "ours": _time(o.seconds)} | cells(o.ratios()) for o in models]
    yield _table("models: a whole training step, and each peer's figure over ours", rows)
    means = [{"case": group} | cells(ratios) for group, ratios in model_means(outcomes).items()]
    yield _table("models: geometric means by family", means)
    rows = [_growth_row(o) for o in outcomes if isinstance(o, GrowthOutcome)]
    yield _table("models: a step on a large graph, and its time over that on smaller ones", rows)


def tables(family: str, outcomes: list[Outcome]) -> Iterator[Table]:
    if family == "models":
        yield from _model_tables(outcomes)
        return
    score = family_scores(outcomes).get(family)
    title = family if score is None else f"{family}: score {score:.2f}"
    members = [o for o in outcomes if o.family == family]
    if rows := [_row(o) for o in members if type(o) is Outcome]:
        yield _table(title, rows)
    if rows := [_growth_row(o) for o in members if isinstance(o, GrowthOutcome)]:
        yield _table(f"{family}: the time over that on less data", rows)
    if rows := [_cluster_row(o) for o in members if isinstance(o, ClusterOutcome)]:
        yield _table(f"{family}: time, and the workers' peak memory", rows)
    if rows := [_training_row(o) for o in members if isinstance(o, TrainingOutcome)]:
        yield _table(f"{family}: a whole training step, and each peer's time over ours", rows)
    if rows := [_cpu_row(o) for o in members if isinstance(o, CpuOutcome)]:
        yield _table(f"{family}: CPU time over that at one thread", rows)


def sweep_findings(summary: Summary) -> list[str]:
    lines = [
        f"sweep: of {summary.calls} calls, {summary.substantial} take the fastest peer over "
        f"{SUBSTANTIAL * 1e6:.0f} us. We are more than {MARGIN} times slower on "
        f"{len(summary.lost)} of those: {summary.share_lost:.1%}."
    ]
    for kind, nbytes in summary.torch_faster_below.items():
        verdict = f"below about {nbytes / 1000:,.0f} KB" if nbytes else "at no size"
        lines.append(f"With stridewise on {kind}, torch is faster on most calls {verdict}.")
    return lines


def loss(outcome: Outcome) -> str:
    """One line, since a table would fold the long name."""
    times = f"{_time(outcome.seconds)} against {_time(outcome.peers[outcome.fastest])}"
    return f"{1 / outcome.score:5.1f}x  {outcome.case}: {times} by {outcome.fastest}"


def write_json(path: Path, settings: dict[str, Any], outcomes: list[Outcome]) -> None:
    cases = [asdict(o) | {"fastest": o.fastest, "score": o.score} for o in outcomes]
    results = settings | {"scores": family_scores(outcomes), "cases": cases}
    if means := model_means(outcomes):
        results["models"] = means
    if summary := summarise(outcomes):
        results["sweep"] = asdict(summary)
    path.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


def write_chart(path: Path, title: str, outcomes: list[Outcome]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    scores = family_scores(outcomes)
    shown = [o for o in outcomes if o.family in scores] or outcomes
    figure = Figure(figsize=(8, 1 + 0.2 * len(shown)), layout="constrained")
    axes = figure.subplots()
    colours = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]
    for family, colour in zip(dict.fromkeys(o.family for o in shown), colours, strict=False):
        rows = [row for row, o in enumerate(shown) if o.family == family]
        label = f"{family}: {scores[family]:.1f}" if family in scores else family
        bars = axes.barh(rows, [shown[row].score for row in rows], color=colour, label=label)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(shown)), [o.case for o in shown], fontsize=8)
    axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel="the fastest peer's time divided by ours")
    figure.suptitle(title, fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", title="geometric mean", frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, dpi=150)

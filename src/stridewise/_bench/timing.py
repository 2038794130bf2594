"""Checking that the contestants agree, and timing them in alternating rounds."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from .._errors import StridewiseError
from .._rules.dtypes import Array, is_bfloat16
from .jobs import Call, Gather, Job, Permute
from .peers import UNSCORED

OURS, PLAIN_PYG, INDUCTOR = "stridewise", "PyG", "inductor"
# Longer than torch's idle workers spin after an op.
PAUSE = 0.012


@dataclass
class Outcome:
    family: str
    case: str
    seconds: float
    peers: dict[str, float]
    traffic: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    unscored: dict[str, float] = field(default_factory=dict)
    limit: float | None = None  # the seconds that the traffic takes at the machine's bandwidth

    @property
    def fastest(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def score(self) -> float:
        return self.peers[self.fastest] / self.seconds


@dataclass
class TrainingOutcome(Outcome):
    first_steps: dict[str, float] = field(default_factory=dict)  # in seconds, by contestant


@dataclass
class ModelOutcome(TrainingOutcome):
    group: str = ""  # the family of models
    peaks: dict[str, int | None] = field(default_factory=dict)  # in bytes, by contestant

    def ratios(self) -> dict[str, float]:
        """Each is a peer's figure over ours, so that above 1 we are better."""
        ratios = {f"{name}'s time": seconds / self.seconds for name, seconds in self.peers.items()}
        for name in self.peers:
            if (theirs := self.peaks[name]) and (ours := self.peaks[OURS]):
                ratios[f"{name}'s memory"] = theirs / ours
        ratios[f"{PLAIN_PYG}'s first step"] = self.first_steps[PLAIN_PYG] / self.first_steps[OURS]
        return ratios


@dataclass
class GrowthOutcome(Outcome):
    """Its peers are our own calls on less data."""

    peak: int | None = None  # in bytes


@dataclass
class ClusterOutcome(Outcome):
    peaks: dict[str, int | None] = field(default_factory=dict)  # in bytes, by contestant


# Each case's family, its name, and a function that times it for so many rounds.
Cases = Iterator[tuple[str, str, Callable[[int], Outcome]]]


def pause() -> None:
    time.sleep(PAUSE)


def _once(call: Call, repeats: int, before: Call = pause) -> float:
    before()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def medians(
    calls: dict[str, Call], rounds: int, repeats: int = 1, before: Call = pause
) -> dict[str, float]:
    """Each call's median time. `before` runs ahead of every turn, and is not timed."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    order, shuffle = list(calls), random.Random(0).shuffle
    for _ in range(rounds):
        for name in order:
            times[name].append(_once(calls[name], repeats, before))
        shuffle(order)  # so that nobody always inherits the same contestant's caches and pages
    return {name: statistics.median(laps) for name, laps in times.items()}


def _agree(job: Job, ours: Array, theirs: Array) -> bool:
    if isinstance(job, Permute | Gather) or ours.shape != theirs.shape:
        return bool(np.array_equal(ours, theirs))
    # Peers may add in another order, and round bfloat16 at every step.
    tolerance = 0.05 if is_bfloat16(ours.dtype) else 1e-3
    return bool(np.allclose(ours.astype(np.float32), theirs.astype(np.float32), tolerance, 1e-5))


def _timed(call: Call) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def measure(
    family: str, case: str, make: Callable[[], Job], peers: dict[str, ModuleType], rounds: int
) -> Outcome:
    job = make()
    calls, first, left_out = {}, {}, {}
    ours = job.ours()
    expected = ours()
    for peer, module in peers.items():
        for spelling, call in module.spellings(job):
            name = f"{peer} {spelling}"
            try:
                result, first[name] = _timed(call)
            except (RuntimeError, TypeError, ValueError) as error:  # usually a dtype that it lacks
                left_out[name] = str(error).strip().splitlines()[0]
                continue
            if not _agree(job, expected, module.to_numpy(result)):
                raise StridewiseError(f"{case}: {name} and stridewise give different results")
            del result
            calls[name] = call

    aside = {name: calls.pop(name) for name in list(calls) if name.startswith(UNSCORED)}
    # NumPy needs no warming, and a spelling that is far behind when warm needs no more rounds.
    trial = {n: first[n] if n.startswith("numpy") else _once(call, 1) for n, call in calls.items()}
    close = {name: call for name, call in calls.items() if trial[name] < 3 * min(trial.values())}
    times = medians({OURS: ours, **close, **aside}, rounds)
    seconds, unscored = times.pop(OURS), {name: times.pop(name) for name in aside}
    return Outcome(family, case, seconds, trial | times, job.traffic(expected), left_out, unscored)

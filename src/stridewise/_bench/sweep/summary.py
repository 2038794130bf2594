"""What the sweep found: the calls that we lose, and the size below which torch is faster."""

from dataclasses import dataclass
from itertools import accumulate

from ..timing import Outcome
from .contest import SweepOutcome

# Below so many seconds, a call's time is mostly Python's.
SUBSTANTIAL = 100e-6
# We lose a call if we take more than so many times the fastest peer's time.
MARGIN = 1.3


@dataclass
class Summary:
    calls: int
    substantial: int
    lost: list[str]  # the worst first
    share_lost: float
    torch_faster_below: dict[str, int]  # in bytes, for "arrays" and for "tensors"


def _crossover(outcomes: list[SweepOutcome]) -> int:
    """The size up to which torch's wins most outnumber ours, or 0 if they never do."""
    ordered = sorted(outcomes, key=lambda o: o.traffic)
    leads = list(accumulate(1 if _torch_time(o) < o.seconds else -1 for o in ordered))
    return ordered[leads.index(max(leads))].traffic if max(leads) > 0 else 0


def _torch_time(outcome: Outcome) -> float:
    times = [seconds for name, seconds in outcome.peers.items() if name.startswith("torch")]
    return min(times, default=0)


def summarise(outcomes: list[Outcome]) -> Summary | None:
    swept = [o for o in outcomes if isinstance(o, SweepOutcome)]
    if not swept:
        return None
    substantial = [o for o in swept if o.peers[o.fastest] > SUBSTANTIAL]
    lost = sorted((o for o in substantial if o.score < 1 / MARGIN), key=lambda o: o.score)
    crossovers = {}
    for kind, on_torch in {"arrays": False, "tensors": True}.items():
        if raced := [o for o in swept if o.recipe.on_torch == on_torch and _torch_time(o)]:
            crossovers[kind] = _crossover(raced)
    share = len(lost) / max(len(substantial), 1)
    return Summary(len(swept), len(substantial), [o.case for o in lost], share, crossovers)

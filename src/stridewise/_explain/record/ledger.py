"""Counts every step and copy, decides which steps are kept, and remembers what made a layout."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..arrays import Placement, is_array, is_contiguous, placement_of
from ..step import LineTotal, Origin, Spot, Step, Tally
from .callers import Caller, Span, line_text, running_span

# The user's own steps and the libraries' each have both budgets to themselves.
MOST_STEPS = 100  # Up to here all are kept.
MOST_SPOTS = 1000  # Up to here, the first of each spot is.
REMEMBERED_LAYOUTS = 4096
LONGEST_CHAIN = 3


class Ledger:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.tally = Tally()
        self._spots: dict[tuple[Span, Span | None, str], Spot] = {}
        self._library_calls: dict[Span, list[Spot]] = {}
        self._kept = Counter[bool]()  # By whether they are a library's.
        self.latest: dict[tuple[Spot, str], Step] = {}  # By effect.
        self._troubles: set[tuple[Spot, str]] = set()

    @property
    def is_full(self) -> bool:
        return self._kept[False] >= MOST_STEPS

    def spot(self, caller: Caller, op: str, is_minor: bool) -> Spot:
        span = running_span(caller.frame)
        key = span, caller.inner and running_span(caller.inner), op
        if (spot := self._spots.get(key)) is None:
            spot = self._spots[key] = Spot(caller.library, is_minor=is_minor)
            spot.in_model = caller.frame.f_code.co_name == "forward"
            if caller.library:
                spot.siblings = self._library_calls.setdefault(span, [])
                spot.siblings.append(spot)
        return spot

    def wants(self, spot: Spot, effect: str, trouble: str) -> bool:
        """Whether a step would be kept. One with a warning or a failure that is new always is."""
        kept = self._kept[bool(spot.library)]
        if kept < MOST_STEPS or (trouble and (spot, trouble) not in self._troubles):
            return True
        return kept < MOST_SPOTS and (spot, effect) not in self.latest

    def has_enough_views(self, spot: Spot) -> bool:
        """Whether this spot is known to give views, and another would only be counted."""
        return self._kept[bool(spot.library)] >= MOST_STEPS and (spot, "view") in self.latest

    def keep(self, step: Step, trouble: str) -> None:
        spot = step._record.spot
        self.steps.append(step)
        self.tally.dropped -= 1
        self._kept[bool(spot.library)] += 1
        self.latest[spot, step._record.effect] = step
        self._troubles.add((spot, trouble))

    def count_step(self, spot: Spot, effect: str, bytes_copied: int = 0) -> None:
        spot.calls[effect] += 1
        self.tally.step_bytes += bytes_copied
        self.tally.steps += 1
        self.tally.dropped += 1

    def count_copy(self, op: str, caller: Caller, size: int) -> None:
        if not size:
            return
        line = caller.line
        if (total := self.tally.lines.get(line)) is None:
            total = self.tally.lines[line] = LineTotal(line_text(caller.frame))
        total.calls += 1
        total.bytes_copied += size
        total.ops[op] = None


def strided_placements(values: Iterable[Any]) -> list[Placement]:
    """The placements of those that are non-contiguous arrays."""
    found = []
    for value in filter(is_array, values):
        try:
            if not is_contiguous(value) and (placement := placement_of(value)):
                found.append(placement)
        except RuntimeError:  # Some sparse tensors refuse the question.
            continue
    return found


class History:
    def __init__(self) -> None:
        self._origins: dict[Placement, tuple[Origin, ...]] = {}

    def origins(self, placement: Placement | None) -> tuple[Origin, ...]:
        return () if placement is None else self._origins.get(placement, ())

    def note_layouts(self, origin: Origin, given: list[Placement], made: list[Placement]) -> None:
        inherited = next(filter(None, map(self.origins, given)), ())
        chain = (*inherited, origin)
        if len(chain) > LONGEST_CHAIN:
            chain = chain[:1] + chain[1 - LONGEST_CHAIN :]
        for placement in made:
            if placement not in given:
                self._origins.pop(placement, None)
                self._origins[placement] = chain
        while len(self._origins) > REMEMBERED_LAYOUTS:
            del self._origins[next(iter(self._origins))]

"""Chooses which steps a report shows, and which of those get a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..steps.gather_trace import Gathered
from ..steps.positions import Position
from ..steps.scatter_trace import KeyRule, Scattered
from ..steps.site import Spot
from ..steps.softmax_trace import Normalised
from ..steps.step import Step, Traced, trouble_of
from ..steps.view_trace import Viewed

FEW_LIBRARY_STEPS = 5  # As many as one call of einops makes.
# A run in which more steps than this are large or in a loop is a program, and not a lesson.
MOST_ROUTINE_PICTURES = 4
PROGRAM_PICTURES = 3

_SPELLINGS = {"indexing": "__getitem__", "assignment": "__setitem__"}


@dataclass(frozen=True)
class Filter:
    """What the user asked to see."""

    only: frozenset[str] | None = None
    line: int | None = None
    everything: bool = False
    summary: bool = False  # No pictures at all.
    focus: Position | None = None  # In the last step's result.

    @property
    def narrows(self) -> bool:
        return self.only is not None or self.line is not None

    def admits(self, step: Step) -> bool:
        if self.only is not None and step.op not in {_SPELLINGS.get(op, op) for op in self.only}:
            return False
        return self.line in (None, step._record.site.line.number)


class ReportItem(NamedTuple):
    step: Step
    calls: int  # How many steps it stands for.
    pictured: bool = True


def is_troubled(step: Step) -> bool:
    return bool(step.warnings) or step.error is not None


def selected(steps: Sequence[Step], wanted: Filter) -> list[ReportItem]:
    admitted = [*filter(wanted.admits, steps)]
    if wanted.everything:
        return [ReportItem(step, 1) for step in admitted]
    focused = steps[-1] if wanted.focus is not None and steps else None
    items = once_each(admitted, focused)
    if wanted.narrows:
        return items

    def insists(item: ReportItem) -> bool:
        return is_troubled(item.step) or item.step is focused

    def is_near(item: ReportItem) -> bool:
        return _is_among_few(item.step._record.spot)

    items = [item for item in items if is_near(item) or insists(item)] or items
    worthy = [item for item in items if insists(item) or not _is_trivial(item.step)]
    worthy = worthy or items
    if sum(map(_is_routine, worthy)) > MOST_ROUTINE_PICTURES:
        worthy.sort(key=lambda item: (not insists(item), *_dullness(item.step)))
        worthy = worthy[: max(PROGRAM_PICTURES, sum(map(insists, worthy)))]
    pictured = {item.step for item in worthy}
    return [item._replace(pictured=item.step in pictured) for item in items]


def _is_among_few(spot: Spot) -> bool:
    """Whether the call into a library that ran it made only a few steps. True of the user's own."""
    counts = [count for one in spot.siblings if (count := one.calls.total())]
    # If some steps ran more often than others, one call goes over them many times.
    return len(counts) <= FEW_LIBRARY_STEPS and len(set(counts)) <= 1


def once_each(steps: Sequence[Step], preferred: Step | None = None) -> list[ReportItem]:
    """One step for each outcome of each spot. A step that warns stands for those that do not."""
    chosen: dict[tuple[object, str], dict[str, Step]] = {}
    for step in steps:
        troubles = chosen.setdefault((step._record.spot, step._record.effect), {})
        trouble = trouble_of(step.warnings, step.error)
        if trouble not in troubles or step is preferred:
            troubles[trouble] = step
    kept = {
        step
        for troubles in chosen.values()
        for trouble, step in troubles.items()
        if trouble or len(troubles) == 1 or step is preferred
    }
    return [
        ReportItem(step, step._record.spot.calls[step._record.effect])
        for step in steps
        if step in kept
    ]


def _is_trivial(step: Step) -> bool:
    facts = step._record.facts
    if isinstance(facts, Gathered):  # One cell, none, or the read that begins `x[key] += v`.
        return not (facts.choosers and facts.choices) or bool(step._record.site.operator)
    if isinstance(facts, Scattered):
        return isinstance(facts.rule, KeyRule) and not facts.index_roles
    if not isinstance(facts, Viewed):
        return False
    old, new = facts.input.layout, facts.out.layout
    if facts.copied:  # A plain clone.
        return old == new
    long_dims = [
        [(size, step) for size, step in zip(one.shape, one.strides, strict=True) if size != 1]
        for one in (old, new)
    ]
    sets_up = facts.in_order and len(old.shape) == 1 and old.is_contiguous()
    return sets_up or not new.shape or long_dims[0] == long_dims[1]


def _is_whole(step: Step) -> bool:
    facts = step._record.facts
    if isinstance(facts, Gathered):
        return facts.table.whole and facts.out.whole
    if isinstance(facts, Scattered | Normalised):
        return facts.out.whole
    return isinstance(facts, Traced) and facts.out.grid.whole


def _is_routine(item: ReportItem) -> bool:
    return not is_troubled(item.step) and (item.calls > 1 or not _is_whole(item.step))


def _dullness(step: Step) -> tuple[bool, bool, int]:
    """Index ops teach the most, and small ones fit on a screen."""
    record = step._record
    indexes = isinstance(record.facts, Gathered | Scattered | Normalised)
    return not indexes, not _is_whole(step), len(record.shape or ())

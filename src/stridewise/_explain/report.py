"""Chooses which steps a report shows, and puts their panels and the summary together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from .._errors import ImpossibleView
from .ops.gather import Gathered
from .ops.linked import Linked
from .ops.scatter import Scattered
from .ops.views import BadView, Shown, Viewed
from .positions import Position
from .render.scene import Note, Panel, Scene, Summary, SummaryRow
from .render.words import code_line, counted, listed, op_name, size_in_bytes, visible
from .step import NEW_ARRAY, LineTotal, Record, Spot, Step, Tally, draw, trouble_of

FEW_LIBRARY_STEPS = 5  # As many as one call of einops makes.
# A run in which more steps than this are large or in a loop is a program, and not a lesson.
MOST_ROUTINE_PICTURES = 4
PROGRAM_PICTURES = 3
# A report with more of either is long, and starts with its summary.
SHORT_PICTURES = 5
SHORT_STEPS = 12
LONGEST_MESSAGE = 400
SUMMARY_LINES = 20
LINES_BEFORE_PICTURES = 8  # Where the summary heads a long report.
MOST_UNDRAWN_OPS = 12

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

    items = [
        item for item in items if _is_among_few(item.step._record.spot) or insists(item)
    ] or items
    worthy = [item for item in items if insists(item) or not _is_trivial(item.step)]
    worthy = worthy or items
    is_program = sum(map(_is_routine, worthy)) > MOST_ROUTINE_PICTURES

    def is_minor(item: ReportItem) -> bool:
        spot = item.step._record.spot
        return spot.is_minor and (is_program or spot.in_model)

    worthy = [item for item in worthy if insists(item) or not is_minor(item)]
    if is_program:
        heads = next((pair for pair in pairwise(worthy) if _splits_heads(*pair)), ())
        worthy.sort(key=lambda item: (not insists(item), item not in heads, *_dullness(item.step)))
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
    records = ((step, step._record) for step in steps if step in kept)
    return [ReportItem(step, record.spot.calls[record.effect]) for step, record in records]


def _is_trivial(step: Step) -> bool:
    record = step._record
    begins_an_update = record.site.is_update and isinstance(record.facts, Gathered)  # x[key] += v
    return record.facts.is_trivial or bool(begins_an_update)


def _is_routine(item: ReportItem) -> bool:
    return not is_troubled(item.step) and (item.calls > 1 or not item.step._record.facts.is_whole)


def _splits_heads(first: ReportItem, second: ReportItem) -> bool:
    """Whether one step splits a dim, and the next moves one of the parts."""
    split, move = first.step._record.facts, second.step._record.facts
    if not isinstance(split, Viewed) or not isinstance(move, Viewed) or move.in_order:
        return False
    before, between = split.input.layout.shape, split.out.layout.shape
    return len(between) > len(before) and sorted(between) == sorted(move.out.layout.shape)


def _dullness(step: Step) -> tuple[bool, bool]:
    """Index ops teach the most, and small ones fit on a screen."""
    facts = step._record.facts
    return not isinstance(facts, Gathered | Scattered | Linked), not facts.is_whole


def compose(steps: Sequence[Step], tally: Tally, wanted: Filter) -> Scene:
    if wanted.summary:
        return Scene((), summarise(tally), alerts(steps))
    items, panels = selected(steps, wanted), list[Panel]()
    for number, item in enumerate(items, 1):
        panel = _panel(item, f"{number}. " if len(items) > 1 else "")
        panels += [panel, *(_gradient_panels(item.step, panel) if item.pictured else ())]
    remarks = [*_remarks(steps, items, wanted)]
    pictures = sum(item.pictured for item in items)
    if pictures > SHORT_PICTURES or len(items) > SHORT_STEPS:
        summary = summarise(tally, remarks, LINES_BEFORE_PICTURES)
        return Scene(tuple(panels), summary, alerts(steps), is_long=True)
    copied = sum(total.bytes_copied for total in tally.lines.values())
    if len(steps) == 1 and steps[0].bytes_copied == copied and not remarks and not tally.notes:
        # Its heading says all that a summary would.
        return Scene(tuple(panels), None)
    unshown = [step for step in steps if not wanted.admits(step)]
    return Scene(tuple(panels), summarise(tally, remarks), alerts(unshown))


def _remarks(steps: Sequence[Step], items: Sequence[ReportItem], wanted: Filter) -> Iterator[str]:
    if wanted.narrows:
        if steps and not items:
            ops = listed([*dict.fromkeys(op_name(step.op) for step in steps)])
            yield f"No step is of the op or on the line that was asked for. There are {ops}."
        return
    shown = {item.step._record.spot for item in items}
    spots = (step._record.spot for step in steps)
    if libraries := sorted({spot.library for spot in spots if spot not in shown}):
        yield f"The steps inside {listed(libraries)} are not shown. everything draws them."
    if len(items) > SHORT_STEPS and not all(item.pictured for item in items):
        yield "To draw a step that has one line here, use only, --line or everything."


def _panel(item: ReportItem, prefix: str) -> Panel:
    step, record = item.step, item.step._record
    facts, drawing = record.facts, draw(record.facts, record.site)
    name = f"{op_name(step.op)} ({record.via})" if record.via else op_name(step.op)
    if step.op == "broadcast":
        name = f"{record.via.replace('_', ' ')} with broadcasting"
    if record.site.operator:
        name += f" with {record.site.operator}"
    library = f" in {visible(record.spot.library)}" if record.spot.library else ""
    verdict = f"{record.effect}, {size_in_bytes(step.bytes_copied)}"
    mood = "costly" if step.bytes_copied else "free"
    if isinstance(facts, Shown) or record.effect == NEW_ARRAY:
        verdict = record.effect
    if step.error is not None:
        verdict = mood = "failed"
        drawing.notes.insert(0, error_note(step.error, isinstance(facts, BadView)))
    notes = [*drawing.notes, *record.notes, *(Note("warning", text) for text in step.warnings)]
    if step.error is not None:
        notes.sort(key=lambda note: ["error", "why", "cause", "fix"].index(note.label))
    drawing.notes = [Note(note.label, visible(note.text)) for note in notes]
    where = visible(str(record.site.line))
    calls = f", {item.calls:,} calls" if item.calls > 1 else ""
    outcome = verdict if step.bytes_copied else record.effect
    shape = f"shape {record.shape}" if record.shape else "one cell"
    brief = f"{prefix}{where}  {name}{library}: {outcome}, {shape}{calls}"
    is_keyed = step.op == "__getitem__" or step.op.startswith("at.")  # These are given no dim.
    along = "" if facts.along is None or is_keyed else f" along dim {facts.along}"
    title, code = prefix + name + along + library, tuple(map(code_line, record.site.code))
    return Panel(title, verdict + calls, mood, where, code, drawing, "" if item.pictured else brief)


def _gradient_panels(step: Step, forward: Panel) -> Iterator[Panel]:
    record: Record = step._record
    for role, gradient in record.gradients.items():
        drawing = draw(gradient, record.site)
        verdict = f"gradient of {visible(record.site.names.get(role, role))}"
        title = f"{forward.title}, backward"
        yield replace(forward, title=title, verdict=verdict, mood="free", drawing=drawing)


def error_note(error: Exception, diagnosed: bool) -> Note:
    problem = getattr(error, "problem", None)
    # The reason and the fix have notes of their own.
    said = problem.what if diagnosed and isinstance(problem, ImpossibleView) else error
    message = " ".join(str(said).split())
    if len(message) > LONGEST_MESSAGE:
        message = message[:LONGEST_MESSAGE] + " ..."
    return Note("error", f"{type(error).__name__}: {message}")


def alerts(steps: Sequence[Step]) -> tuple[Note, ...]:
    found = []
    for step, *_ in once_each([*filter(is_troubled, steps)]):
        notes = [Note("warning", text) for text in step.warnings]
        if step.error is not None:
            notes.append(error_note(step.error, diagnosed=False))
        where = f"{step._record.site.line}, {op_name(step.op)}"
        found += [Note(note.label, visible(f"{where}: {note.text}")) for note in notes]
    return tuple(found)


def summarise(tally: Tally, remarks: Sequence[str] = (), most: int = SUMMARY_LINES) -> Summary:
    ranked = sorted(tally.lines.items(), key=lambda item: -item[1].bytes_copied)
    rows = tuple(
        SummaryRow(
            f"{total.bytes_copied:,}",
            total.bytes_copied / ranked[0][1].bytes_copied,
            visible(str(line)),
            _copying_ops(total),
            code_line(total.text),
        )
        for line, total in ranked[:most]
    )
    in_all = sum(total.bytes_copied for _, total in ranked)
    copied = size_in_bytes(in_all)
    others = " and other ops" if in_all > tally.step_bytes else ""
    closing = [f"{counted(tally.steps, 'step')}{others} copied {copied}."]
    if not tally.steps:
        closing = ["No step was recorded."]
        if rows:
            closing.append(f"Other ops copied {copied}.")
    if len(ranked) > len(rows):
        closing.append(f"{counted(len(ranked) - len(rows), 'smaller line')} not listed.")
    if tally.dropped:
        closing.append(f"{counted(tally.dropped, 'later step')} counted, not drawn.")
    if tally.undrawn:
        closing.append(f"Seen and not drawn: {_undrawn_ops(tally)}.")
    elif not tally.steps:
        closing.append("Only this thread's ops on arrays become steps.")
    notes = tuple(Note("note", visible(text)) for text in [*tally.notes.values(), *remarks])
    return Summary("Bytes copied, by line" if rows else "Summary", rows, " ".join(closing), notes)


def _copying_ops(total: LineTotal) -> str:
    ops = ", ".join(map(op_name, total.ops))
    return f"{ops} ({total.calls:,} calls)" if total.calls > 1 else ops


def _undrawn_ops(tally: Tally) -> str:
    """Those that copied come first."""
    copiers = {op.removeprefix("inside ") for line in tally.lines.values() for op in line.ops}
    ranked = sorted(tally.undrawn, key=lambda op: (op not in copiers, -tally.undrawn[op]))
    names = list(dict.fromkeys(map(op_name, ranked)))
    more = len(names) - MOST_UNDRAWN_OPS
    first = ", ".join(names[:MOST_UNDRAWN_OPS])
    return f"{first} and {more} more" if more > 0 else first

"""Puts the steps' panels and the summary together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..record.tally import Tally
from ..steps.bad_index import BadIndex
from ..steps.diagnosis import BadCall, BadView
from ..steps.gather_trace import Gathered
from ..steps.scatter_trace import DimRule, Scattered
from ..steps.softmax_trace import Normalised
from ..steps.step import Record, Step, Undrawn
from ..steps.view_trace import Resized, Shown, Viewed
from . import (
    draw_failures,
    draw_gathers,
    draw_gradients,
    draw_resizes,
    draw_scatters,
    draw_softmax,
    draw_views,
)
from .model import Drawing, Note, Panel, Scene
from .selection import Filter, ReportItem, selected
from .summary import LINES_BEFORE_PICTURES, alerts, summarise
from .words import code_line, listed, op_name, size_in_bytes, visible

# A report with more of either is long, and starts with its summary.
SHORT_PICTURES = 5
SHORT_STEPS = 12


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
    facts, drawing = record.facts, _drawing(step)
    name = f"{op_name(step.op)} ({record.via})" if record.via else op_name(step.op)
    if step.op == "__setitem__" and record.site.operator:
        name += f" with {record.site.operator}"
    library = f" in {visible(record.spot.library)}" if record.spot.library else ""
    verdict = f"{record.effect}, {size_in_bytes(step.bytes_copied)}"
    mood = "costly" if step.bytes_copied else "free"
    if isinstance(facts, Shown):
        verdict = record.effect
    if step.error is not None:
        verdict = mood = "failed"
        drawing.notes.insert(0, draw_failures.error_note(step.error, isinstance(facts, BadView)))
    names = {"input": "input", "index": "index", **record.site.names}
    notes = [
        *drawing.notes,
        *(Note("note", text.format_map(names)) for text in record.notes),
        *(Note("warning", text) for text in step.warnings),
    ]
    drawing.notes = [Note(note.label, visible(note.text)) for note in notes]
    where = visible(str(record.site.line))
    calls = f", {item.calls:,} calls" if item.calls > 1 else ""
    outcome = verdict if step.bytes_copied else record.effect
    brief = f"{prefix}{where}  {name}{library} {record.shape}: {outcome}{calls}"
    return Panel(
        prefix + name + _along(step) + library,
        verdict + calls,
        mood,
        where,
        tuple(map(code_line, record.site.code)),
        drawing,
        "" if item.pictured else brief,
    )


def _along(step: Step) -> str:
    match step._record.facts:
        case Gathered(addressing=addressing) if len(addressing.chosen_dims) == 1:
            # Brackets and `at` are given a key, and no dim.
            keyed = step.op == "__getitem__" or step.op.startswith("at.")
            return "" if keyed else f" along dim {addressing.chosen_dims[0]}"
        case Scattered(rule=DimRule(dim=dim)) | Normalised(dim=dim):
            return f" along dim {dim}"
    return ""


def _drawing(step: Step) -> Drawing:
    record = step._record
    names = record.site.names
    match record.facts:
        case Gathered() as facts:
            return draw_gathers.draw(facts, names)
        case Scattered() as facts:
            return draw_scatters.draw(facts, names, record.site.operator)
        case Normalised() as facts:
            return draw_softmax.draw(facts, names)
        case Viewed() as facts:
            return draw_views.draw_view(facts, names, record.origins, step.op)
        case Shown() as facts:
            return draw_views.draw_shown(facts, names)
        case Resized() as facts:
            return draw_resizes.draw(facts, names)
        case BadView() as facts:
            return draw_failures.draw_bad_view(facts, names, record.origins)
        case BadIndex() as facts:
            return draw_failures.draw_bad_index(facts, names)
        case BadCall() as facts:
            return draw_failures.draw_bad_call(facts, names)
        case Undrawn(reason):
            text = f"The result has shape {record.shape}. It is not drawn: {reason}."
            return Drawing(notes=[Note("note", text)])


def _gradient_panels(step: Step, forward: Panel) -> Iterator[Panel]:
    record: Record = step._record
    for role, gradient in record.gradients.items():
        assert isinstance(record.facts, Gathered | Scattered)
        if isinstance(gradient, Undrawn):
            drawing = Drawing(notes=[Note("note", visible(f"It is not drawn: {gradient.reason}."))])
        else:
            drawing = draw_gradients.draw(gradient, record.facts, record.site.names)
        verdict = f"gradient of {visible(record.site.names.get(role, role))}"
        title = f"{forward.title}, backward"
        yield replace(forward, title=title, verdict=verdict, mood="free", drawing=drawing)

"""Puts the steps' panels and the closing summary together."""

from collections.abc import Sequence

from ..record.tally import Tally
from ..steps.diagnosis import BadCall, BadView
from ..steps.gather_trace import Gathered
from ..steps.index_reading import BadIndex
from ..steps.scatter_trace import Scattered
from ..steps.step import Step, Undrawn
from ..steps.view_trace import Resized, Shown, Viewed
from . import draw_failures, draw_gathers, draw_resizes, draw_scatters, draw_views
from .model import Drawing, Note, Panel, Scene, Summary, SummaryRow
from .words import counted, op_name, size_in_bytes, visible

SUMMARY_LINES = 20
LONGEST_CODE_LINE = 240


def compose(steps: Sequence[Step], tally: Tally) -> Scene:
    if len(steps) == 1:
        # Its heading says all that a summary would.
        return Scene((_panel(steps[0], ""),), None)
    panels = tuple(_panel(step, f"{number}. ") for number, step in enumerate(steps, 1))
    return Scene(panels, _summary(tally))


def _panel(step: Step, prefix: str) -> Panel:
    record = step._record
    facts, drawing = record.facts, _drawing(step)
    title = prefix + op_name(step.op) + (f" ({record.via})" if record.via else "")
    if isinstance(facts, Gathered | Scattered):
        title += f" along dim {facts.dim if isinstance(facts, Gathered) else facts.rule.dim}"
    verdict = f"{record.effect}, {size_in_bytes(step.bytes_copied)}"
    mood = "costly" if step.bytes_copied else "free"
    if isinstance(facts, Shown):
        verdict = record.effect
    if step.error is not None:
        verdict = mood = "failed"
        drawing.notes.insert(0, draw_failures.error_note(step.error, isinstance(facts, BadView)))
    notes = [*drawing.notes, *(Note("warning", text) for text in step.warnings)]
    drawing.notes = [Note(note.label, visible(note.text)) for note in notes]
    where = visible(str(record.site.line))
    return Panel(title, verdict, mood, where, tuple(map(_code, record.site.code)), drawing)


def _drawing(step: Step) -> Drawing:
    record = step._record
    names = record.site.names
    match record.facts:
        case Gathered() as facts:
            return draw_gathers.draw(facts, names)
        case Scattered() as facts:
            return draw_scatters.draw(facts, names)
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


def _code(line: str) -> str:
    return visible(line if len(line) <= LONGEST_CODE_LINE else line[:LONGEST_CODE_LINE] + " ...")


def _summary(tally: Tally) -> Summary:
    if not tally.steps:
        return Summary("Nothing to explain", (), "No layout or index op was called.")
    ranked = sorted(tally.lines.items(), key=lambda item: -item[1].bytes_copied)
    rows = tuple(
        SummaryRow(
            f"{total.bytes_copied:,}",
            total.bytes_copied / ranked[0][1].bytes_copied,
            visible(str(line)),
            ", ".join(map(op_name, total.ops)) + f" ({total.calls:,} calls)" * (total.calls > 1),
            _code(total.text),
        )
        for line, total in ranked[:SUMMARY_LINES]
    )
    copied = size_in_bytes(sum(total.bytes_copied for _, total in ranked))
    closing = f"{counted(tally.steps, 'step')} copied {copied}."
    if len(ranked) > len(rows):
        closing += f" {counted(len(ranked) - len(rows), 'smaller line')} not listed."
    if tally.dropped:
        closing += f" {counted(tally.dropped, 'later step')} counted, not drawn."
    return Summary("Bytes copied, by line", rows, closing)

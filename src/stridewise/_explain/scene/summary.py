"""The part of a report that has no pictures: warnings, failures, and the bytes that were copied."""

from collections.abc import Sequence

from ..record.tally import LineTotal, Tally
from ..steps.step import Step
from .draw_failures import error_note
from .model import Note, Summary, SummaryRow
from .selection import is_troubled, once_each
from .words import code_line, counted, op_name, size_in_bytes, visible

SUMMARY_LINES = 20
LINES_BEFORE_PICTURES = 8  # Where the summary heads a long report.
MOST_UNDRAWN_OPS = 12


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
        closing.append("Only this thread's layout and index ops on arrays become steps.")
    notes = tuple(Note("note", visible(text)) for text in [*tally.notes, *remarks])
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

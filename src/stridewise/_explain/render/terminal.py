"""Draws a scene as lines of text, in colour or with marks that stand in for it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING

from .scene import Drawing, Grid, Keyed, Look, Note, Paint, Panel, Scene, Sheet, Strip, Summary
from .typeset import ALARM, INK, TONES, pack, pack_evenly, widest, width, wrap, wrap_formula

if TYPE_CHECKING:
    from rich.console import Console
    from rich.segment import Segment

COLUMNS = 80
NARROWEST = 40
GRID_GAP = 4
BAR = 10

# Text, and the Rich style to draw it in. The text is never parsed as markup.
Span = tuple[str, str]
Spans = list[Span]

_MARKS = {Look.LIT: "[]", Look.HIDDEN: "()", Look.BACK: "<>", Look.NEW: "{}", Look.BAD: "!!"}
_STYLES = {Look.DIM: "dim", Look.HIDDEN: "dim", Look.BAD: f"bold #ffffff on {ALARM}"}
_MARKED = "bold blue"
_GAP = "...", "dim"
_MOODS = {"free": "bold blue", "costly": "bold", "failed": "bold red"}
_LABELS = {"error": "bold red", "warning": f"bold {INK} on {TONES[2]}", "fix": "bold blue"}


def plain_text(scene: Scene) -> str:
    lines = _Page(COLUMNS, coloured=False).lines(scene)
    return "\n".join("".join(text for text, _ in line).rstrip() for line in lines)


def segments(scene: Scene, console: "Console", columns: int) -> Iterator["Segment"]:
    from rich.segment import Segment
    from rich.style import Style

    # Sixteen colours cannot keep the tones apart.
    coloured = console.color_system in ("256", "truecolor") and not console.no_color
    for line in _Page(max(NARROWEST, min(COLUMNS, columns)), coloured).lines(scene):
        if not coloured:
            line = _trimmed(line)
        yield from (Segment(text, Style.parse(style or "none")) for text, style in line)
        yield Segment.line()


def _trimmed(line: Spans) -> Spans:
    while line and not line[-1][0].strip():
        line = line[:-1]
    return [*line[:-1], *((text.rstrip(), style) for text, style in line[-1:])]


def _origins(drawing: Drawing) -> list[Grid]:
    """A grid that says where each result cell was read from, unless the formulas say it all."""
    for grid in drawing.grids:
        if sum(bool(cell.paint.origin) for cell in grid.cells) > len(drawing.formulas):
            sheets = tuple(
                Sheet(label, {at: one._replace(text=one.paint.origin) for at, one in cells.items()})
                for label, cells in grid.sheets
            )
            plain = replace(grid, name="", captions=(), is_result=False)
            return [replace(plain, title="read from", sheets=sheets)]
    return []


def _length(line: Spans) -> int:
    return sum(width(text) for text, _ in line)


class _Page:
    def __init__(self, columns: int, coloured: bool) -> None:
        self._columns = columns
        self._room = columns - 2  # All but the headings are indented.
        self._coloured = coloured

    def lines(self, scene: Scene) -> list[Spans]:
        lines: list[Spans] = []
        follows_brief = False
        for part in scene.parts():
            if isinstance(part, Summary):
                lines += self._section(part.title, None, self._summary(part))
            elif part.brief:
                if follows_brief:  # Such lines have no blank one between them.
                    lines.pop()
                lines += [*self._hanging(("--", "dim"), [part.brief], 3, room=self._columns), []]
            else:
                verdict = part.verdict, _MOODS[part.mood]
                lines += self._section(part.title, verdict, self._panel(part))
            follows_brief = isinstance(part, Panel) and bool(part.brief)
        return lines[:-1]

    def _section(self, title: str, verdict: Span | None, blocks: list[list[Spans]]) -> list[Spans]:
        heading = [("-- ", "dim"), (title, "bold"), *([(": ", ""), verdict] if verdict else [])]
        lines = [[*heading, (" " + "-" * (self._columns - _length(heading) - 1), "dim")]]
        if _length(heading) >= self._columns:
            lines = self._text("".join(text for text, _ in heading), "bold")
        for block in filter(None, blocks):
            lines += [*([("  ", ""), *line] if line else [] for line in block), []]
        return lines

    def _text(self, text: str, style: str = "") -> list[Spans]:
        return [[(line, style)] for line in wrap(text, self._room)]

    def _hanging(
        self, label: Span, texts: Sequence[str], indent: int, style: str = "", room: int = 0
    ) -> list[Spans]:
        """A label, with text wrapped beside it, or below it if the label is long."""
        if indent > self._room // 2:
            return [*self._text(*label), *self._hanging(("", ""), texts, 2, style)]
        room = (room or self._room) - indent
        body = [line for text in texts for line in wrap(text, room)] or [""]
        first = [label, (" " * (indent - width(label[0])), ""), (body[0], style)]
        return [first, *([(" " * indent, ""), (line, style)] for line in body[1:])]

    def _notes(self, notes: Sequence[Note]) -> list[Spans]:
        indent = max((len(note.label) + 2 for note in notes), default=0)
        lines = []
        for label, text in notes:
            lines += self._hanging((f"{label}:", _LABELS.get(label, "bold")), [text], indent)
        return lines

    def _panel(self, panel: Panel) -> list[list[Spans]]:
        drawing = panel.drawing
        code = self._hanging((panel.where, "dim"), panel.code, width(panel.where) + 2)
        return [
            code + self._text(drawing.sentence, "italic"),
            *self._grids([*drawing.grids, *_origins(drawing)]),
            *map(self._strip, drawing.strips),
            self._legend(drawing),
            self._formulas(drawing),
            self._notes(drawing.notes),
        ]

    def _cell(self, text: str, paint: Paint, size: int) -> Span:
        tone = paint.fill(len(TONES))
        marks = _MARKS.get(paint.look, "  ")
        style = _STYLES.get(paint.look, "")
        if not self._coloured:
            style = ""
        elif tone is not None:
            marks, style = "  ", f"{INK} on {TONES[tone]}"
        if paint.focus:
            marks, style = "**", f"{style} bold"
        return f"{marks[0]}{' ' * (size - width(text))}{text}{marks[1]}", style

    def _grids(self, grids: list[Grid]) -> Iterator[list[Spans]]:
        blocks = [self._grid(grid, arrow=grid.is_result and len(grids) > 1) for grid in grids]
        for run in pack(blocks, lambda block: max(map(_length, block)), self._room, GRID_GAP):
            sizes = [max(map(_length, block)) + GRID_GAP for block in run]
            lines = []
            for parts in zip_longest(*run, fillvalue=list[Span]()):
                line: Spans = []
                for count, part in enumerate(parts):
                    if part:
                        line += [(" " * (sum(sizes[:count]) - _length(line)), ""), *part]
                lines.append(line)
            yield lines

    def _grid(self, grid: Grid, arrow: bool) -> list[Spans]:
        heading = f"-> {grid.title}" if arrow else grid.title
        title = [(heading, "bold"), (f" ({grid.name})" if grid.name else "", "")]
        margin = widest(grid.rows) + 1 if grid.label_rows else 0
        size = max(
            widest(cell.text for cell in grid.cells), widest(grid.columns) * grid.label_columns
        )
        room = self._room - margin
        bands = pack_evenly(grid.columns, lambda c: 3 if c is None else size + 2, room)
        lines = [title]
        for sheet in grid.sheets:
            lines += self._text(sheet.label)
            for band in bands:
                lines += self._band(grid, sheet, band, margin, size)
        lines += [line for caption in grid.captions for line in self._text(caption, "dim")]
        if grid.mark is not None:
            lines += self._text(f"dim {grid.mark.dim}: {grid.mark.direction}", _MARKED)
        return lines

    def _band(
        self, grid: Grid, sheet: Sheet, columns: list[int | None], margin: int, size: int
    ) -> list[Spans]:
        labels = "".join("..." if c is None else f" {c:>{size}} " for c in columns)
        styles = {"across": "dim", "down": "dim", grid.mark and grid.mark.direction: _MARKED}
        lines = [[(" " * margin + labels, styles["across"])] if grid.label_columns else []]
        for row in grid.rows:
            if row is None:
                lines.append([(":".rjust(margin - 1), "dim")])
                continue
            line = [(f"{row:>{margin - 1}} ", styles["down"])] if grid.label_rows else []
            for column in columns:
                cell = None if column is None else sheet.cells[row, column]
                line.append(self._cell(cell.text, cell.paint, size) if cell else _GAP)
            lines.append(line)
        return lines

    def _strip(self, strip: Strip) -> list[Spans]:
        slots = [slot for slot in strip.slots if slot]
        size = widest(text for s in slots for text in (s.cell.text, s.address, s.order))
        has_order = any(slot.order for slot in slots)
        margin = len("read order " if has_order else "address ")
        title, room = (strip.title, "bold"), self._room - margin
        lines = self._hanging(title, [f"({strip.caption})"], len(strip.title) + 1, "dim")

        def row(name: str, texts: Sequence[int | str | None]) -> Spans:
            labels = ("   " if text is None else f" {text:>{size}} " for text in texts)
            return [(name.ljust(margin) + "".join(labels), "dim")]

        for run in filter(any, pack_evenly(strip.slots, lambda s: size + 2 if s else 3, room)):
            if has_order and run[0] is not strip.slots[0]:
                lines.append([])
            lines.append(row("address", [s.address if s else None for s in run]))
            cells = (self._cell(s.cell.text, s.cell.paint, size) if s else _GAP for s in run)
            lines.append([(" " * margin, ""), *cells])
            if any(slot and slot.order for slot in run):
                lines.append(row("read order", [s.order if s else None for s in run]))
        return lines

    def _legend(self, drawing: Drawing) -> list[Spans]:
        legend = drawing.legend
        looks = {cell.paint.look for grid in drawing.grids for cell in grid.cells}
        unexplained = looks - {one.paint.look for one in legend}
        if legend and not self._coloured and Look.LIT in unexplained:
            legend = [Keyed("takes part", Paint(Look.LIT)), *legend]
        items = [[self._cell("x", one.paint, 1), (f" {one.text}", "dim")] for one in legend]
        if drawing.colours and self._coloured:
            items[:0] = self._text(drawing.colours, "dim")
        runs = pack(items, _length, self._room, 3)
        return [[span for item in run for span in (("   ", ""), *item)][1:] for run in runs]

    def _formulas(self, drawing: Drawing) -> list[Spans]:
        lines = [[(line, "bold")] for line in wrap_formula(drawing.rule, self._room)]
        for formula in drawing.formulas:
            paint = formula.paint
            swatch = self._cell("", paint, 0)[1] if paint.look is not Look.DIM else ""
            first, *rest = wrap_formula(formula.text, self._room - 3)
            lines.append([(" *" if paint.focus else "  ", swatch), (f" {first}", "")])
            lines += [[(f"   {line}", "")] for line in rest]
        return lines

    def _summary(self, summary: Summary) -> list[list[Spans]]:
        size = max((len(row.amount) for row in summary.rows), default=0)
        lines: list[Spans] = []
        for row in summary.rows:
            filled = max(1, round(row.share * BAR))
            bar = (" " * filled, f"on {TONES[1]}") if self._coloured else ("#" * filled, "")
            lead = [(f"{row.amount:>{size}} ", "bold"), bar, (" " * (BAR - filled + 1), "")]
            indent, room = (" " * _length(lead), ""), self._room - _length(lead)
            first, *rest = wrap(f"{row.where}  {row.what}", room)
            lines += [[*lead, (first, "")], *([indent, (line, "")] for line in rest)]
            lines += [[indent, (line, "dim")] for line in wrap(row.code, room)]
        return [lines, self._text(summary.closing), self._notes(summary.notes)]

"""Draws a scene as one static SVG image, light or dark as the reader's system is."""

from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from itertools import groupby

from ..scene.model import ALERTS_TITLE, Look, Note, Paint, Panel, Scene, Summary
from .figure import CHAR, LINE, ROOM, SMALL_CHAR, Canvas, draw_figure, styles
from .typeset import width, wrap, wrap_formula

MARGIN = 20
COLUMNS = int(ROOM / CHAR)
PROSE_COLUMNS = 88
NOTE_INDENT = 70
BAR = 110

_THEME = """\
.sw .free,.sw .fix{{fill:{free}}}
.sw .costly,.sw .warning{{fill:{costly}}}
.sw .failed,.sw .error{{fill:{failed}}}
.sw .heading text{{font-size:15px}}
"""


def render(scene: Scene) -> str:
    canvas, y, tops = Canvas(), 0.0, []
    for draw in _sections(canvas, scene):
        tops.append(y)
        y = draw(y) + 2 * MARGIN
    across, down = round(canvas.right) + 2 * MARGIN, round(y)
    dividers = [
        f'<path class="divider" d="M0 {top - MARGIN:g}h{across - 2 * MARGIN}"/>' for top in tops[1:]
    ]
    title = "; ".join(f"{panel.title}: {panel.verdict}" for panel in scene.panels[:5])
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="sw" role="img" width="{across}" '
            f'height="{down}" viewBox="0 0 {across} {down}" xml:space="preserve">',
            f"<title>{escape(title or 'No steps', False)}</title>",
            f"<style>\n{styles(_THEME)}</style>",
            # Its own paper, since a page's theme need not be the system's.
            f'<rect class="paper divider" x=".5" y=".5" '
            f'width="{across - 1}" height="{down - 1}" rx="8"/>',
            f'<g transform="translate({MARGIN} {MARGIN})">',
            *dividers,
            *canvas.shapes,
            "</g>",
            "</svg>\n",
        ]
    )


def _sections(canvas: Canvas, scene: Scene) -> list[Callable[[float], float]]:
    """Each draws from a height downwards, and returns where it ends."""
    sections: list[Callable[[float], float]] = []
    for is_brief, panels in groupby(scene.panels, lambda panel: bool(panel.brief)):
        if is_brief:
            sections.append(partial(_briefs, canvas, [*panels]))
        else:
            sections += [partial(_panel, canvas, panel) for panel in panels]
    if scene.summary is not None:
        place = 0 if scene.is_long else len(sections)
        sections.insert(place, partial(_summary, canvas, scene.summary))
    if scene.alerts:
        sections.insert(
            0, lambda y: _notes(canvas, scene.alerts, _heading(canvas, y, ALERTS_TITLE))
        )
    return sections


def _briefs(canvas: Canvas, panels: Sequence[Panel], y: float) -> float:
    for line in (line for panel in panels for line in wrap(panel.brief, COLUMNS)):
        canvas.text(0, y + 14, line)
        y += LINE
    return y


def _heading(canvas: Canvas, y: float, title: str, verdict: str = "", mood: str = "") -> float:
    canvas.shapes.append('<g class="heading">')
    canvas.pair(0, y + 13, title, verdict, f"prose {mood}", size=CHAR * 15 / 13)
    canvas.shapes.append("</g>")
    return y + LINE + 2


def _panel(canvas: Canvas, panel: Panel, y: float) -> float:
    drawing = panel.drawing
    y = _heading(canvas, y, f"{panel.title}:", panel.verdict, panel.mood)
    left = canvas.text(0, y + 14, panel.where, "small muted") + 10
    if left > ROOM / 3:
        left, y = 0, y + LINE
    code = [line for text in panel.code for line in wrap(text, int((ROOM - left) / CHAR))]
    for line in code or [""]:
        canvas.text(left, y + 14, line)
        y += LINE
    for line in wrap(drawing.sentence, PROSE_COLUMNS):
        canvas.text(0, y + 18, line, "prose")
        y += LINE + 2
    y = draw_figure(canvas, drawing, y + 14)
    for line in wrap_formula(drawing.rule, COLUMNS) if drawing.rule else ():
        canvas.text(0, y + 14, line, "bold")
        y += LINE + 2
    for formula in drawing.formulas:
        canvas.box(0, y + 2, 16, 16, formula.paint)
        for line in wrap_formula(formula.text, COLUMNS - 3):
            canvas.text(24, y + 14, line)
            y += LINE
    if drawing.notes and (drawing.formulas or drawing.rule):
        y += 6
    return _notes(canvas, drawing.notes, y)


def _notes(canvas: Canvas, notes: Sequence[Note], y: float) -> float:
    for note in notes:
        canvas.text(0, y + 14, note.label, f"prose bold {note.label}")
        for line in wrap(note.text, PROSE_COLUMNS):
            canvas.text(NOTE_INDENT, y + 14, line, "prose")
            y += LINE - 1
        y += 3
    return y


def _summary(canvas: Canvas, summary: Summary, y: float) -> float:
    y = _heading(canvas, y, summary.title) + 4
    amounts = round(max((width(row.amount) for row in summary.rows), default=0) * CHAR)
    left = amounts + BAR + 20
    for row in summary.rows:
        canvas.text(amounts, y + 14, row.amount, "bold end")
        canvas.box(amounts + 8, y + 2, max(5, round(row.share * BAR)), 16, Paint(Look.LIT, 1))
        for line in wrap(f"{row.where}  {row.what}", int((ROOM - left) / CHAR)):
            canvas.text(left, y + 14, line)
            y += LINE - 2
        for line in wrap(row.code, int((ROOM - left) / SMALL_CHAR)):
            canvas.text(left, y + 12, line, "small muted")
            y += LINE - 4
        y += 6
    for line in wrap(summary.closing, PROSE_COLUMNS):
        canvas.text(0, y + 14, line, "prose")
        y += LINE
    return _notes(canvas, summary.notes, y)

"""Draws a scene as one static SVG image, light or dark as the reader's system is.

The HTML page uses the same shapes for its grids and storage strips.
"""

from collections.abc import Sequence
from html import escape

from .scene import Cell, Drawing, Grid, Look, Note, Paint, Panel, Scene, Strip, Summary
from .typeset import ALARM, INK, TONES, pack, pack_evenly, widest, width, wrap, wrap_formula

ROOM = 820
CHAR = 7.9  # Of the 13px monospaced face. The proportional one is narrower on average.
SMALL_CHAR = 6.7
PROSE_SHARE = 0.92  # Of those widths: enough for the widest common face.
CELL = 30
GAP = 16  # Where rows or columns are left out.
LINE = 20
SMALL_LINE = 15
GRID_GAP = 34
LEGEND_GAP = 18
ARROW = 30
HOP = 15
ARROWS = {"down": "\u2193", "across": "\u2192"}

SANS = '-apple-system,"Segoe UI",Helvetica,Arial,sans-serif'
MONO = 'ui-monospace,SFMono-Regular,Menlo,Consolas,"DejaVu Sans Mono",monospace'
LIGHT = {
    "paper": "#ffffff", "text": "#1f2328", "muted": "#636c76", "edge": "#c3cad2", "wash": "#f3f5f7",
    "free": "#0b62b8", "costly": "#9a4a00", "failed": ALARM,
}  # fmt: skip
DARK = {
    "paper": "#0d1117", "text": "#e6edf3", "muted": "#939da8", "edge": "#3f4752", "wash": "#1a2029",
    "free": "#79b8ff", "costly": "#f2b260", "failed": "#ff8378",
}  # fmt: skip

_SHAPES = f"""\
.sw text{{font:13px {MONO};white-space:pre}}
.sw .prose{{font-family:{SANS}}}
.sw .small{{font-size:11px}}
.sw g.cell text.origin{{font-size:9px;opacity:.75}}
.sw .bold{{font-weight:600}}
.sw .middle,.sw .cell text{{text-anchor:middle}}
.sw .end{{text-anchor:end}}
.sw .unseen rect{{stroke-dasharray:3 2}}
.sw g.cell.toned text{{fill:{INK}}}
.sw g.cell.bad rect{{fill:{ALARM};stroke:none}}
.sw g.cell.bad text{{fill:#fff;font-weight:600}}
.sw .cell.focus rect{{stroke-width:2.5}}
""" + "".join(f".sw .cell.tone{n} rect{{fill:{tone}}}\n" for n, tone in enumerate(TONES))

# Plain colours, not CSS variables, which only browsers understand.
_THEME = """\
.sw text{{fill:{text}}}
.sw .muted,.sw .dim text,.sw .unseen text{{fill:{muted}}}
.sw .marked{{fill:{free};font-weight:700}}
.sw .paper{{fill:{paper}}}
.sw .wash,.sw .plain rect{{fill:{wash}}}
.sw .dim rect,.sw .unseen rect{{fill:{paper}}}
.sw .plain rect,.sw .dim rect,.sw .divider{{stroke:{edge}}}
.sw .unseen rect,.sw .pen{{stroke:{muted}}}
.sw g.cell.focus rect{{stroke:{text}}}
"""


def styles(extra_theme: str) -> str:
    """`extra_theme` is more CSS in which {paper}, {text} and the like stand for colours."""
    light, dark = ((_THEME + extra_theme).format(**colours) for colours in (LIGHT, DARK))
    return f"{_SHAPES}{light}@media (prefers-color-scheme:dark){{\n{dark}}}\n"


class Canvas:
    """Collects shapes, and knows how far right they reach. `live` adds hooks for the HTML."""

    def __init__(self, live: bool = False) -> None:
        self.shapes: list[str] = []
        self.right = 0.0
        self._live = live

    def text(self, x: float, y: float, text: str, classes: str = "") -> float:
        """Returns about where the text ends."""
        if not text:
            return x
        size = SMALL_CHAR if "small" in classes else CHAR
        end = x + width(text) * size * (PROSE_SHARE if "prose" in classes else 1)
        if "middle" not in classes and "end" not in classes:
            self.right = max(self.right, end)
        attribute = f' class="{classes}"' if classes else ""
        self.shapes.append(f'<text x="{x:g}" y="{y:g}"{attribute}>{escape(text, False)}</text>')
        return end

    def lines(self, x: float, y: float, texts: list[str], ink: str = "", step: int = LINE) -> float:
        """Draw them from `y` down. Returns where they end."""
        for n, line in enumerate(texts):
            self.text(x, y + 14 + n * step, line, ink)
        return y + len(texts) * step

    def pair(
        self, x: float, y: float, title: str, rest: str, classes: str, size: float = CHAR
    ) -> None:
        """A bold title and what follows it, spaced by the font and not by our estimate."""
        tail = f'<tspan dx="8" class="{classes}">{escape(rest, False)}</tspan>' if rest else ""
        head = f'<tspan class="prose bold">{escape(title, False)}</tspan>'
        self.shapes.append(f'<text x="{x:g}" y="{y:g}">{head}{tail}</text>')
        self.right = max(self.right, x + width(f"{title} {rest}") * size)

    def box(
        self, x: float, y: float, across: float, down: float, paint: Paint, cell: Cell | None = None
    ) -> None:
        tone = paint.fill(len(TONES))
        classes = f"cell {paint.look.value}" + ("" if tone is None else f" toned tone{tone}")
        attributes = f'class="{classes} focus"' if paint.focus else f'class="{classes}"'
        if self._live and cell is not None:
            attributes += f' data-key="{cell.key}"'
            if paint.formula:
                attributes += f' data-from="{" ".join(paint.sources)}" tabindex="0" role="img"'
                attributes += f' aria-label="{escape(paint.formula)}"'
        size = f'width="{across - 2:g}" height="{down - 2:g}"'
        shape = f'<rect x="{x + 1:g}" y="{y + 1:g}" {size} rx="3"/>'
        if cell is not None:
            middle, baseline = x + across / 2, y + down / 2 + 4.5
            if paint.origin:
                shape += f'<text x="{middle:g}" y="{baseline + 7:g}" class="origin">'
                shape += f"{paint.origin}</text>"
                baseline -= 4
            shape += f'<text x="{middle:g}" y="{baseline:g}">{escape(cell.text, False)}</text>'
        self.shapes.append(f"<g {attributes}>{shape}</g>")
        self.right = max(self.right, x + across)

    def pen(self, path: str) -> None:
        self.shapes.append(f'<path class="pen" fill="none" stroke-width="1.25" d="{path}"/>')


def draw_figure(canvas: Canvas, drawing: Drawing, y: float) -> float:
    """Draw the grids, strips and legend from `y` down. Returns where they end."""
    for run in pack(drawing.grids, _grid_width, ROOM, GRID_GAP):
        x, bottom = 0.0, y
        for grid in run:
            bottom = max(bottom, _draw_grid(canvas, grid, x, y))
            x += _grid_width(grid) + GRID_GAP
        y = bottom + 14
    for strip in drawing.strips:
        y = _draw_strip(canvas, strip, y) + 10
    x, words = 0, drawing.colours
    if any(cell.paint.origin for grid in drawing.grids for cell in grid.cells):
        words = f"{words} Small numbers say where a cell was read.".lstrip()
    for item in drawing.legend:
        canvas.box(x, y - 2, 16, 16, item.paint)
        x = canvas.text(x + 21, y + 10, item.text, "prose small muted") + LEGEND_GAP
    canvas.text(x, y + 10, words, "prose small muted")
    return y + (24 if drawing.legend or words else 0)


def _cell_width(cells: Sequence[Cell], label_size: int) -> int:
    label_size = max([label_size, *(len(cell.paint.origin) for cell in cells)])
    return round(
        max(CELL + 2, widest(cell.text for cell in cells) * CHAR + 14, label_size * SMALL_CHAR + 8)
    )


def _measure(grid: Grid) -> tuple[int, int, list[list[int | None]]]:
    """The room left of the cells, a cell's width, and the columns in bands that fit the page."""
    margin = round(widest(grid.rows) * SMALL_CHAR + 7) if grid.label_rows else 0
    margin += ARROW * grid.is_result
    size = _cell_width(grid.cells, widest(grid.columns) * grid.label_columns)
    bands = pack_evenly(grid.columns, lambda c: GAP if c is None else size, ROOM - margin)
    return margin, size, bands


def _grid_width(grid: Grid) -> float:
    margin, size, bands = _measure(grid)
    texts = [*grid.captions, _mark_text(grid), *(sheet.label for sheet in grid.sheets)]
    return margin + max(
        width(f"{grid.title} {grid.name}".strip()) * CHAR,
        *(width(text) * SMALL_CHAR for text in texts),
        *(sum(GAP if column is None else size for column in band) for band in bands),
    )


def _mark_text(grid: Grid) -> str:
    if grid.mark is None:
        return ""
    return f"dim {grid.mark.dim} {ARROWS.get(grid.mark.direction, grid.mark.direction)}"


def _draw_grid(canvas: Canvas, grid: Grid, x: float, y: float) -> float:
    margin, size, bands = _measure(grid)
    left = x + margin
    inks = {"across": "muted", "down": "muted", grid.mark and grid.mark.direction: "marked"}
    canvas.pair(left + 1, y + 13, grid.title, grid.name, "muted")
    y += LINE
    top = y
    for sheet in grid.sheets:
        if sheet.label:
            y += 8 * (sheet is not grid.sheets[0])
            canvas.text(left + 1, y + 13, sheet.label, "small")
            y += SMALL_LINE + 2
        for band in bands:
            edges = [left]
            for column in band:
                edges.append(edges[-1] + (GAP if column is None else size))
                if column is not None and grid.label_columns:
                    centre = edges[-1] - size / 2
                    canvas.text(centre, y + 11, str(column), f"small {inks['across']} middle")
            y += SMALL_LINE
            for row in grid.rows:
                if row is None:
                    canvas.text((left + edges[-1]) / 2, y + 12, "\u22ee", "small muted middle")
                    y += GAP
                    continue
                if grid.label_rows:
                    canvas.text(left - 5, y + 19, str(row), f"small {inks['down']} end")
                for column, edge in zip(band, edges, strict=False):
                    if column is None:
                        canvas.text(edge + GAP / 2, y + 19, "\u22ef", "small muted middle")
                    else:
                        cell = sheet.cells[row, column]
                        canvas.box(edge, y, size, CELL, cell.paint, cell)
                y += CELL
            y += 2
    if grid.is_result:
        canvas.pen(f"M{x - 12:g} {(top + SMALL_LINE + y) / 2 - 1:g}h28m-6 -5l6 5l-6 5")
    for caption in grid.captions:
        y += SMALL_LINE
        canvas.text(left + 1, y - 1, caption, "small muted")
    if grid.mark is not None:
        y += SMALL_LINE
        canvas.text(left + 1, y - 1, _mark_text(grid), "small marked")
    return y


def _draw_strip(canvas: Canvas, strip: Strip, y: float) -> float:
    slots = [slot for slot in strip.slots if slot]
    labels = [len(text) for slot in slots for text in (str(slot.address), slot.order)]
    size = _cell_width([slot.cell for slot in slots], max(labels, default=1))
    margin = 66
    canvas.pair(0, y + 13, strip.title, strip.caption, "prose small muted")
    y += LINE + 2
    for run in pack_evenly(strip.slots, lambda slot: size if slot else GAP, ROOM - margin):
        edges = [margin]
        for slot in run:
            edges.append(edges[-1] + (size if slot else GAP))
        centres = {s.address: edge + size / 2 for s, edge in zip(run, edges, strict=False) if s}
        hops = [(start, end) for start, end in strip.hops if {start, end} <= centres.keys()]
        if hops:
            y += HOP * len(hops) + 8
        for level, (start, end) in enumerate(hops):
            rise, first, last = 10 + HOP * level, centres[start], centres[end]
            canvas.pen(f"M{first:g} {y:g}v{-rise}H{last:g}v{rise - 1}m-3.5 -5l3.5 5l3.5 -5")
            label_at = last + (size if first > last else -size) / 2
            canvas.text(label_at, y - rise - 3, f"{end - start:+}", "small middle")
        ordered = any(slot and slot.order for slot in run)
        canvas.text(0, y + CELL + 12, "address", "prose small muted")
        canvas.text(0, y + CELL + 12 + SMALL_LINE, "read order" if ordered else "", "prose small")
        for slot, edge in zip(run, edges, strict=False):
            if slot is None:
                canvas.text(edge + GAP / 2, y + 19, "\u22ef", "small muted middle")
                continue
            canvas.box(edge, y, size, CELL, slot.cell.paint, slot.cell)
            canvas.text(edge + size / 2, y + CELL + 12, str(slot.address), "small muted middle")
            canvas.text(edge + size / 2, y + CELL + 12 + SMALL_LINE, slot.order, "small middle")
        canvas.right = max(canvas.right, edges[-1])
        y += CELL + SMALL_LINE * (1 + ordered) + 6
    return y


MARGIN = 20
COLUMNS = int(ROOM / CHAR)
PROSE_COLUMNS = 88
NOTE_INDENT = 70
BAR = 110

_PAGE_THEME = """\
.sw .free,.sw .fix{{fill:{free}}}
.sw .costly,.sw .warning{{fill:{costly}}}
.sw .failed,.sw .error{{fill:{failed}}}
.sw .heading text{{font-size:15px}}
"""


def render(scene: Scene) -> str:
    canvas, y, tops = Canvas(), 0.0, []
    follows_brief = False
    for part in scene.parts():
        brief = part.brief if isinstance(part, Panel) else ""
        if brief and follows_brief:  # Such lines share one section.
            y -= 2 * MARGIN
        else:
            tops.append(y)
        if brief:
            y = canvas.lines(0, y, wrap(brief, COLUMNS))
        else:
            y = _panel(canvas, part, y) if isinstance(part, Panel) else _summary(canvas, part, y)
        y, follows_brief = y + 2 * MARGIN, bool(brief)
    across, down = round(canvas.right) + 2 * MARGIN, round(y)
    title = "; ".join(f"{panel.title}: {panel.verdict}" for panel in scene.panels[:5])
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="sw" role="img" width="{across}" '
        f'height="{down}" viewBox="0 0 {across} {down}" xml:space="preserve">',
        f"<title>{escape(title or 'No steps', False)}</title>",
        f"<style>\n{styles(_PAGE_THEME)}</style>",
        # Its own paper, since a page's theme need not be the system's.
        f'<rect class="paper divider" x=".5" y=".5" '
        f'width="{across - 1}" height="{down - 1}" rx="8"/>',
        f'<g transform="translate({MARGIN} {MARGIN})">',
        *(f'<path class="divider" d="M0 {y - MARGIN:g}h{across - 2 * MARGIN}"/>' for y in tops[1:]),
    ]
    return "\n".join([*lines, *canvas.shapes, "</g>", "</svg>\n"])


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
    y = canvas.lines(left, y, code or [""])
    y = canvas.lines(0, y + 4, wrap(drawing.sentence, PROSE_COLUMNS), "prose", LINE + 2)
    y = draw_figure(canvas, drawing, y + 10)
    y = canvas.lines(0, y, wrap_formula(drawing.rule, COLUMNS), "bold", LINE + 2)
    for formula in drawing.formulas:
        canvas.box(0, y + 2, 16, 16, formula.paint)
        y = canvas.lines(24, y, wrap_formula(formula.text, COLUMNS - 3))
    if drawing.notes and (drawing.formulas or drawing.rule):
        y += 6
    return _notes(canvas, drawing.notes, y)


def _notes(canvas: Canvas, notes: Sequence[Note], y: float) -> float:
    for note in notes:
        canvas.text(0, y + 14, note.label, f"prose bold {note.label}")
        y = canvas.lines(NOTE_INDENT, y, wrap(note.text, PROSE_COLUMNS), "prose", LINE - 1) + 3
    return y


def _summary(canvas: Canvas, summary: Summary, y: float) -> float:
    y = _heading(canvas, y, summary.title) + 4
    amounts = round(max((width(row.amount) for row in summary.rows), default=0) * CHAR)
    left = amounts + BAR + 20
    for row in summary.rows:
        canvas.text(amounts, y + 14, row.amount, "bold end")
        canvas.box(amounts + 8, y + 2, max(5, round(row.share * BAR)), 16, Paint(Look.LIT, 1))
        place = wrap(f"{row.where}  {row.what}", int((ROOM - left) / CHAR))
        y = canvas.lines(left, y, place, step=LINE - 2)
        code = wrap(row.code, int((ROOM - left) / SMALL_CHAR))
        y = canvas.lines(left, y - 2, code, "small muted", LINE - 4) + 8
    y = canvas.lines(0, y, wrap(summary.closing, PROSE_COLUMNS), "prose")
    return _notes(canvas, summary.notes, y)

"""Draws a scene as HTML that needs no network. Pointing at a cell lights where it came from."""

from collections.abc import Sequence
from html import escape
from itertools import count
from math import ceil

from .scene import Keyed, Note, Panel, Scene, Summary
from .svg import MONO, SANS, Canvas, draw_figure, styles
from .typeset import TONES

_LAYOUT = f"""\
.sw{{font:14px/1.45 {SANS};max-width:830px;padding:4px 20px;border-radius:8px;text-align:left}}
.sw section{{padding:16px 0}}
.sw section+section{{border-top:1px solid}}
.sw h2{{font:600 16px {SANS};margin:0 0 6px;color:inherit}}
.sw h2 span{{font-weight:400;margin-left:6px}}
.sw summary{{cursor:pointer}}
.sw summary h2{{display:inline}}
.sw details[open]>summary{{margin-bottom:6px}}
.sw section.brief{{padding:6px 0}}
.sw nav{{display:grid;grid-template-columns:auto 1fr;gap:1px 14px}}
.sw nav a{{color:inherit}}
.sw p{{margin:3px 0}}
.sw code{{font:13px/1.5 {MONO};white-space:pre-wrap;overflow-wrap:anywhere;background:none;\
color:inherit;padding:0}}
.sw .line{{display:flex;gap:10px;align-items:baseline}}
.sw .line>b{{flex:0 0 62px}}
.sw .line>svg{{flex:none;align-self:flex-start;margin-top:2px}}
.sw .figure{{overflow-x:auto;margin-top:12px}}
.sw .figure svg{{display:block;max-width:none}}
.sw .rule{{font-weight:600}}
.sw output{{display:block;min-height:20px;padding:4px 8px;margin:0 0 8px;border-radius:4px;\
font:13px/20px {MONO}}}
.sw output:empty::before{{content:"Point at a cell, or tab to one, to see where it came from.";\
font-family:{SANS}}}
.sw .totals{{display:grid;grid-template-columns:auto 110px 1fr;gap:6px 10px;margin-bottom:8px}}
.sw .totals>b{{text-align:right}}
.sw .bar{{height:14px;margin-top:3px;min-width:3px;border-radius:3px;background:{TONES[1]}}}
.sw [data-key]{{cursor:default;outline:none;transition:opacity .08s}}
.sw .tracing [data-key]:not(.traced){{opacity:.35}}
"""

_THEME = """\
.sw{{background:{paper};color:{text}}}
.sw section+section{{border-color:{edge}}}
.sw output{{background:{wash}}}
.sw code.muted,.sw output:empty{{color:{muted}}}
.sw .free,.sw .fix{{color:{free}}}
.sw .costly,.sw .warning{{color:{costly}}}
.sw .failed,.sw .error{{color:{failed}}}
.sw g.cell.traced rect{{stroke:{text};stroke-width:2.5}}
"""

# It listens on the document, once, so any number of explanations can share a notebook.
_SCRIPT = """\
if (!window.stridewiseTrace) {
  window.stridewiseTrace = (event) => {
    const cell = event.target.closest?.(".sw [data-key]");
    if (!cell) return;
    const on = event.type === "mouseover" || event.type === "focusin";
    const section = cell.closest("section");
    const cells = [...section.querySelectorAll("[data-key]")];
    const from = (one) => (one.dataset.from || "").split(" ");
    // A result leads back to its sources; a source leads on to its results.
    const isResult = "from" in cell.dataset;
    const results = isResult ? [cell] : cells.filter((c) => from(c).includes(cell.dataset.key));
    const keys = new Set([cell, ...results].map((one) => one.dataset.key));
    if (isResult) from(cell).forEach((key) => keys.add(key));
    section.classList.toggle("tracing", on);
    cells.forEach((one) => one.classList.toggle("traced", on && keys.has(one.dataset.key)));
    const formula = results[0]?.getAttribute("aria-label") ?? "No cell drawn here comes from it.";
    const more = results.length > 1 ? ` (and ${results.length - 1} more)` : "";
    section.querySelector("output").textContent = on ? formula + more : "";
  };
  // A link in the table of contents unfolds its step. Notebooks may rewrite a plain link's target.
  document.addEventListener("click", (event) => {
    const link = event.target.closest?.(".sw [data-step]");
    if (!link) return;
    event.preventDefault();
    const step = link.closest(".sw").querySelectorAll("details")[link.dataset.step];
    step.open = true;
    step.scrollIntoView();
  });
  for (const type of ["mouseover", "mouseout", "focusin", "focusout"])
    document.addEventListener(type, window.stridewiseTrace);
}
"""


def page(scene: Scene) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width,initial-scale=1">\n'
        '<meta name="color-scheme" content="light dark">\n<title>stridewise explain</title>\n'
        "<style>body>.sw{margin:auto}</style>\n"
        f"</head>\n<body>\n{fragment(scene)}</body>\n</html>\n"
    )


def fragment(scene: Scene) -> str:
    sections, panels = [], scene.panels
    numbers = count()
    for part in scene.parts():
        if isinstance(part, Summary):
            sections.append(_section(_summary(part)))
        elif len(panels) == 1:
            sections.append(_section(f"{_heading(part)}\n{_panel(part)}"))
        else:
            sections.append(_folding(part, next(numbers)))
    if scene.is_long:
        sections.insert(len(sections) - len(panels), _section(_contents(panels)))
    body = "".join(sections)
    # The other two classes keep Jupyter from reading a $ in the user's code as mathematics.
    return (
        f'<div class="sw tex2jax_ignore mathjax_ignore">\n'
        f"<style>\n{_LAYOUT}{styles(_THEME)}</style>\n"
        f"{body}<script>\n{_SCRIPT}</script>\n</div>\n"
    )


def _code(text: str, classes: str = "") -> str:
    return f'<code class="{classes}">{escape(text)}</code>'


def _section(body: str, classes: str = "") -> str:
    return f'<section class="{classes}">\n{body}\n</section>\n'


def _contents(panels: Sequence[Panel]) -> str:
    rows = "".join(
        f'{_code(panel.where, "muted")}<a href="#step-{number}" data-step="{number}">'
        f"{escape(panel.title)}: {_verdict(panel)}</a>\n"
        for number, panel in enumerate(panels)
    )
    return f"<h2>Contents</h2>\n<nav>\n{rows}</nav>"


def _verdict(panel: Panel) -> str:
    warns = any(note.label == "warning" for note in panel.drawing.notes)
    flag = ' <span class="warning">(warning)</span>' if warns else ""
    return f'<span class="{panel.mood}">{escape(panel.verdict)}</span>{flag}'


def _notes(notes: Sequence[Note]) -> str:
    return "\n".join(
        f'<p class="line"><b class="{note.label}">{note.label}</b>'
        f"<span>{escape(note.text)}</span></p>"
        for note in notes
    )


def _heading(panel: Panel) -> str:
    return f"<h2>{escape(panel.title)}: {_verdict(panel)}</h2>"


def _folding(panel: Panel, number: int) -> str:
    label, state = (_code(panel.brief), "") if panel.brief else (_heading(panel), " open")
    body = f"<summary>{label}</summary>\n{_panel(panel)}"
    details = f'<details id="step-{number}"{state}>\n{body}\n</details>'
    return _section(details, "brief" if panel.brief else "")


def _panel(panel: Panel) -> str:
    drawing, code = panel.drawing, "\n".join(panel.code)
    parts = [
        f'<p class="line">{_code(panel.where, "muted")}{_code(code)}</p>',
        f"<p>{escape(drawing.sentence)}</p>",
    ]
    if drawing.grids:
        canvas = Canvas(live=True)
        bottom = draw_figure(canvas, drawing, 0)
        shapes = "\n".join(canvas.shapes)
        size = f'width="{ceil(canvas.right) + 2}" height="{ceil(bottom)}"'
        parts += [f'<div class="figure"><svg {size}>\n{shapes}\n</svg></div>', "<output></output>"]
    if drawing.rule:
        parts.append(f"<p>{_code(drawing.rule, 'rule')}</p>")
    parts += map(_formula, drawing.formulas)
    return "\n".join([*parts, _notes(drawing.notes)])


def _formula(formula: Keyed) -> str:
    canvas = Canvas()
    canvas.box(0, 0, 16, 16, formula.paint)
    swatch = f'<svg width="16" height="16" aria-hidden="true">{canvas.shapes[0]}</svg>'
    return f'<p class="line">{swatch}{_code(formula.text)}</p>'


def _summary(summary: Summary) -> str:
    rows = "".join(
        f'<b>{_code(row.amount, "rule")}</b><div class="bar" style="width:{row.share:.0%}"></div>'
        f"<div>{_code(f'{row.where}  {row.what}')}<br>{_code(row.code, 'muted')}</div>\n"
        for row in summary.rows
    )
    heading, closing = escape(summary.title), escape(summary.closing)
    totals = rows and f'<div class="totals">\n{rows}</div>'
    return f"<h2>{heading}</h2>\n{totals}\n<p>{closing}</p>\n{_notes(summary.notes)}"

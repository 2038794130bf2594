"""Draws a scene as HTML that needs no network. Pointing at a cell lights where it came from."""

from html import escape
from math import ceil

from .figure import MONO, SANS, Canvas, draw_figure, styles
from .scene.model import Keyed, Panel, Scene, Summary
from .typeset import TONES

_LAYOUT = f"""\
.sw{{font:14px/1.45 {SANS};max-width:830px;padding:4px 20px;border-radius:8px;text-align:left}}
.sw section{{padding:16px 0}}
.sw section+section{{border-top:1px solid}}
.sw h2{{font:600 16px {SANS};margin:0 0 6px;color:inherit}}
.sw h2 span{{font-weight:400;margin-left:6px}}
.sw p{{margin:3px 0}}
.sw code{{font:13px/1.5 {MONO};white-space:pre-wrap;overflow-wrap:anywhere;background:none;\
color:inherit;padding:0}}
.sw .line{{display:flex;gap:10px;align-items:baseline}}
.sw .line>b{{flex:0 0 56px}}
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
    sections = [_panel(panel) for panel in scene.panels]
    if scene.summary is not None:
        sections.append(_summary(scene.summary))
    body = "".join(f"<section>\n{section}\n</section>\n" for section in sections)
    # The other two classes keep Jupyter from reading a $ in the user's code as mathematics.
    return (
        f'<div class="sw tex2jax_ignore mathjax_ignore">\n'
        f"<style>\n{_LAYOUT}{styles(_THEME)}</style>\n"
        f"{body}<script>\n{_SCRIPT}</script>\n</div>\n"
    )


def _code(text: str, classes: str = "") -> str:
    return f'<code class="{classes}">{escape(text)}</code>'


def _panel(panel: Panel) -> str:
    drawing, code = panel.drawing, "\n".join(panel.code)
    verdict = f'<span class="{panel.mood}">{escape(panel.verdict)}</span>'
    parts = [
        f"<h2>{escape(panel.title)}: {verdict}</h2>",
        f'<p class="line">{_code(panel.where, "muted")}{_code(code)}</p>',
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
    parts += (
        f'<p class="line"><b class="{note.label}">{note.label}</b>'
        f"<span>{escape(note.text)}</span></p>"
        for note in drawing.notes
    )
    return "\n".join(parts)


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
    return f'<h2>{heading}</h2>\n<div class="totals">\n{rows}</div>\n<p>{closing}</p>'

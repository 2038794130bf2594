"""The terminal, SVG and HTML: that they fit, that text stays text, and that hovering works."""

import io
import re
import runpy
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from rich.cells import cell_len
from rich.console import Console

import stridewise as sw

PICTURES = Path(__file__).parents[2] / "docs" / "pictures"
HOSTILE = "</text></code><script>window.ran=1</script> [bold red]x[/] \x1b[2J\x07\u202e & 転置する"
SHOWN = "</text></code><script>window.ran=1</script> [bold red]x[/] \\x1b[2J\\x07\\u202e & 転置する"


def squeezed(text):
    return "".join(text.split())


def in_terminal(explanation, **options):
    file = io.StringIO()
    options = {
        "force_terminal": True,
        "color_system": "256",
        "no_color": False,
        "width": 120,
        **options,
    }
    Console(file=file, **options).print(explanation)
    return file.getvalue()


def unstyled(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


@pytest.fixture
def gathered():
    return sw.explain(sw.gather, [[1, 2], [3, 4]], 0, [[1, 0], [1, 1]])


@pytest.fixture
def hostile(tmp_path):
    # Windows allows neither angle brackets nor control characters in a name.
    script = tmp_path / ("[red].py" if sys.platform == "win32" else "<b>[red]\x1b[1m.py")
    script.write_text(
        "import numpy as np, stridewise as sw\n"
        f"sw.gather(np.array(['<i>\\x1b[0m']), 0, [0])  # {HOSTILE}\n"
        f"sw.ones(2, 2).t().view(4)  # {HOSTILE * 2}\n",
        encoding="utf-8",
    )
    return sw.explain(runpy.run_path, str(script))


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, explanation, path):
    explanation.save(path)
    page = browser.new_context(offline=True).new_page()
    page.goto(path.as_uri())
    return page


def traced(page):
    return set(page.eval_on_selector_all(".traced", "cells => cells.map(c => c.dataset.key)"))


def test_hover_and_keyboard_focus_light_the_sources(browser, gathered, tmp_path):
    page = opened(browser, gathered, tmp_path / "page.html")
    assert traced(page) == set()
    page.hover("[data-key=out-0-1]")
    assert traced(page) == {"out-0-1", "index-0-1", "input-0-1"}
    assert page.inner_text("output") == "out[0,1] = input[index[0,1], 1] = input[0,1] = 2"
    page.wait_for_function(
        "getComputedStyle(document.querySelector('[data-key=input-1-1]')).opacity < 0.5"
    )
    page.hover("[data-key=input-1-0]")
    assert traced(page) == {"input-1-0", "out-0-0", "out-1-0"}
    page.hover("h2")
    assert traced(page) == set()
    page.keyboard.press("Tab")
    assert traced(page) == {"out-0-0", "index-0-0", "input-1-0"}


def test_a_long_page_has_contents_and_folds_its_steps(browser, tmp_path):
    def program(x):
        for turned in x.t(), x.T, x[1:], x.permute(1, 0), x.transpose(0, 1), x.narrow(1, 1, 2):
            turned.unsqueeze(0)
        x.gather(0, sw.tensor([[1]]))

    page = opened(browser, sw.explain(program, sw.ones(2, 3)), tmp_path / "page.html")
    headings = page.locator("h2").all_inner_texts()
    assert headings[:3] == ["Warnings and failures", "Bytes copied, by line", "Contents"]
    folded = page.locator("#step-6 .figure")
    assert not folded.is_visible()
    page.click("nav >> text=7. unsqueeze")
    assert folded.is_visible()
    page.click("#step-0 summary")
    assert not page.locator("#step-0 .figure").is_visible()


def test_two_explanations_share_a_notebook(browser, gathered):
    page = browser.new_page()
    page.set_content(gathered._repr_html_() * 2)
    page.locator("[data-key=out-0-1]").nth(1).hover()
    assert [page.locator(".sw").nth(n).locator(".traced").count() for n in (0, 1)] == [0, 3]


def test_user_text_stays_text_in_html(browser, hostile, tmp_path):
    page = opened(browser, hostile, tmp_path / "page.html")
    assert page.evaluate("window.ran") is None
    assert page.locator("script").count() == 1
    assert SHOWN in page.inner_text("body")
    assert "<b>[red]\\x1b[1m.py:2" in page.inner_text("body")


def test_nothing_spills_out_of_an_svg(browser, hostile, tmp_path):
    hostile.save(tmp_path / "hostile.svg")
    page = browser.new_page()
    for path in [tmp_path / "hostile.svg", *PICTURES.glob("*.svg")]:
        page.goto(path.as_uri())
        spare = page.evaluate(
            """() => {
                const all = document.querySelector("svg > g").getBoundingClientRect();
                const paper = document.querySelector(".paper").getBoundingClientRect();
                return Math.min(all.left, paper.right - all.right, paper.bottom - all.bottom);
            }"""
        )
        assert spare > 0, path.name


def test_svg_is_static_and_user_text_stays_text(hostile, tmp_path):
    hostile.save(tmp_path / "picture.svg")
    root = ElementTree.parse(tmp_path / "picture.svg").getroot()
    tags = {element.tag.partition("}")[2] for element in root.iter()}
    assert tags <= {"svg", "title", "style", "g", "rect", "path", "text", "tspan"}
    assert squeezed(SHOWN) in squeezed("".join(root.itertext()))


def test_user_text_stays_text_in_a_terminal(hostile):
    for text in str(hostile), unstyled(in_terminal(hostile)):
        assert squeezed(SHOWN) in squeezed(text)
        assert text.replace("\n", "").isprintable()
        assert max(map(cell_len, text.splitlines())) <= 80


@pytest.mark.parametrize("columns", [40, 80])
def test_wide_values_fit(columns):
    x = np.full((12, 12), np.iinfo(np.int64).min)
    explanation = sw.explain(lambda: sw.index_add(sw.contiguous(x.T), 1, np.zeros(12, int), x))
    text = unstyled(in_terminal(explanation, width=columns))
    assert max(map(cell_len, text.splitlines())) <= columns
    assert text.count(str(x[0, 0])) > 4 * x.size


def test_marks_stand_in_for_colour(gathered):
    assert "48;5;" in in_terminal(gathered)
    assert "[3][2]" not in unstyled(in_terminal(gathered))
    for options in {"no_color": True}, {"color_system": "standard"}:
        assert unstyled(in_terminal(gathered, **options)) == f"{gathered}\n"
    assert in_terminal(gathered, force_terminal=False, color_system=None) == f"{gathered}\n"


def test_it_shows_itself_at_a_prompt(gathered, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    assert repr(gathered) == str(gathered)
    monkeypatch.setattr("sys.stdout", Terminal())
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in repr(gathered)


def test_save(gathered, tmp_path):
    gathered.save(str(tmp_path / "picture.TXT"))
    assert (tmp_path / "picture.TXT").read_text(encoding="utf-8") == f"{gathered}\n"
    with pytest.raises(ValueError, match=r"must end in \.svg, \.html or \.txt"):
        gathered.save(tmp_path / "picture.png")
    assert not (tmp_path / "picture.png").exists()


def test_the_pictures_in_the_docs_are_current(tmp_path):
    pytest.importorskip("torch")
    runpy.run_path(str(PICTURES / "draw.py"))["draw_all"](tmp_path)
    fresh, committed = (
        {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.svg")}
        for folder in (tmp_path, PICTURES)
    )
    assert fresh
    assert fresh == committed, "run: python docs/pictures/draw.py"

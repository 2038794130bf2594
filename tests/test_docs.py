"""Every example in the docs and the docstrings runs, and every link leads somewhere."""

import doctest
import importlib
import pkgutil
import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import stridewise as sw

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
MODULES = ["stridewise"] + [
    module.name
    for module in pkgutil.walk_packages(sw.__path__, "stridewise.")
    if not re.search(r"\.(_bench|__main__|_avx2|_baseline)\b", module.name)
]


def run(example):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert runner.run(example, clear_globs=False).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A page runs as a script would, since torch.compile finds a function's globals by its module.
    monkeypatch.setitem(sys.modules, "__main__", script := ModuleType("__main__"))
    text, names = page.read_text(encoding="utf-8"), vars(script)
    for language, code in re.findall(r"^```(python|pycon)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            run(example := doctest.DocTestParser().get_doctest(code, names, page.name, None, 0))
            names |= example.globs
    prose = re.sub(r"^```.*?^```|`[^`]*`", "", text, flags=re.S | re.M)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / link).exists(), link


def test_docstrings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = 0
    for name in MODULES:
        for found in doctest.DocTestFinder().find(importlib.import_module(name)):
            found.globs = {"sw": sw, "np": np}
            examples += len(found.examples)
            run(found)
    assert examples > 200

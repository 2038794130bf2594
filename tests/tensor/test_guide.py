"""The guide says that its examples give the same results in PyTorch."""

import re
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs/guide.md"


def test_the_guide_holds_in_pytorch():
    names = {"torch": pytest.importorskip("torch")}
    first, *examples = re.findall(r"^```python\n(.*?)^```", GUIDE.read_text("utf-8"), re.S | re.M)
    assert first == "import stridewise as torch\n" and examples
    for code in examples:
        exec(compile(code, GUIDE.name, "exec"), names)

import re

import pytest

import stridewise as sw


@pytest.fixture(autouse=True)
def fresh_start():
    pytest.importorskip("torch").manual_seed(0)
    sw.empty_cache()


def set_widths(monkeypatch, widest):
    """Rows up to this wide count as narrow."""
    for module in ("expression", "reductions", "row_ops"):
        monkeypatch.setattr(f"stridewise._accelerate.{module}.WIDEST_STORED", widest)
    for module in ("expression", "linear", "mode"):
        monkeypatch.setattr(f"stridewise._accelerate.{module}.WIDEST_MULTIPLIED", widest)


@pytest.fixture
def any_size(monkeypatch):
    """Our kernels then take even the tiny calls that a test can afford, in several tiles."""
    from stridewise._accelerate import bypass, expression, indexing, kernels, linear, mode, sorts

    monkeypatch.setattr(bypass, "LEAST_WORTHWHILE", 0)
    monkeypatch.setattr(mode, "LEAST_ELEMENTS", 0)
    monkeypatch.setattr(sorts, "LEAST_SORTED", 0)
    monkeypatch.setattr(indexing, "LEAST_DEFERRED_WIDTH", 0)
    monkeypatch.setattr(kernels, "LEAST_FRESH", 150)
    monkeypatch.setattr(expression, "TILE", 24)
    monkeypatch.setattr(linear, "MOST_RECOMPUTED", 4)
    set_widths(monkeypatch, 2)


@pytest.fixture
def report(capsys):
    """Reads what has been reported since the last read, as pairs of a line's code and outcome."""

    def read():
        return re.findall(r"^\S+:\d+ *(.*)\n    (.*)$", capsys.readouterr().out, re.M)

    return read

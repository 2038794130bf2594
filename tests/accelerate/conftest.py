import pytest

import stridewise as sw


@pytest.fixture(autouse=True)
def fresh_compiler():
    pytest.importorskip("torch").compiler.reset()
    sw.empty_cache()


@pytest.fixture
def any_size(monkeypatch):
    """Our kernels then take even the tiny calls that a test can afford."""
    from stridewise._accelerate import bypass, declining, sorts

    monkeypatch.setattr(bypass, "LEAST_WORTHWHILE", 0)
    monkeypatch.setattr(sorts, "LEAST_SORTED", 0)
    monkeypatch.setattr(declining, "LEAST_FUSED", 0)
    monkeypatch.setattr(declining, "LEAST_REPLACED", 0)

"""The kernels refuse a malformed call themselves, whatever the Python above them checks."""

import numpy as np
import pytest

from tests.machines import BUILDS

pytestmark = pytest.mark.parametrize("module", BUILDS.values(), ids=BUILDS)


@pytest.mark.parametrize(("slots", "entries"), [(3, 2), (3, 0), (0, 0)])
def test_an_unknown_reducer_raises(module, slots, entries):
    target, source, index = np.zeros(slots), np.ones(entries), np.zeros(entries, np.int64)
    for code in (-1, max(module.reducers.values()) + 1):
        with pytest.raises(ValueError, match="unknown reducer"):
            module.reduce(target, 0, index, source, reducer=code, start=np.ones(slots))
    assert not target.any()


@pytest.mark.parametrize("entries", [2, 0])
def test_an_unknown_softmax_step_raises(module, entries):
    out, table, index = np.zeros((1, entries, 1)), np.ones((1, 1, 1)), np.zeros(entries, np.int64)
    for code in (-1, max(module.softmax_steps.values()) + 1):
        with pytest.raises(ValueError, match="unknown step"):
            module.softmax_step(out, out, table, index, step=code)
    assert not out.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"code": 99}, "unknown statistic"),
        ({"dim": 1}, "no such dim"),
        ({"source": np.ones(3)}, "entries' number"),
        ({"source": np.ones(2, complex)}, "loses a kind"),
        ({"output": np.zeros(6)[::2]}, "strided output"),
        ({"output": np.zeros(3, np.int64)}, "wrong kind"),
        ({"output": np.zeros((3, 1))}, "ranks differ"),
    ],
)
def test_a_malformed_summary_raises(module, change, message):
    call = {"code": module.statistics["var"], "output": np.zeros(3), "dim": 0, "source": np.ones(2)}
    code, output, dim, source = (call | change).values()
    with pytest.raises(ValueError, match=message):
        module.summarise([(code, output)], dim, np.zeros(2, np.int64), source, like=np.zeros(0))
    assert not output.any()

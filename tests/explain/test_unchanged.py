"""A recorded program has the results, the warnings and nearly the speed of a plain one."""

import sys
import warnings
from collections import Counter

import numpy as np
import pytest

import stridewise as sw
from tests.explain.programs import as_function, explained


@pytest.mark.parametrize("made", ["np.arange(6)[[0, 1]]", "np.ones((2, 1)) + np.ones(1)"])
def test_numpy_can_resize_a_recorded_result(made):
    assert explained(f"b = {made}\nb.resize(4)", np=np).result["b"].shape == (4,)


def test_a_function_that_pandas_hands_to_numba():
    pytest.importorskip("numba")
    code = """
        def spread(window):
            return window[-1] - window[0]
        out = series.rolling(2).apply(spread, raw=True, engine="numba").to_numpy()[[1, 2]]
    """
    explanation = explained(code, series=pytest.importorskip("pandas").Series([1.0, 3.0, 8.0]))
    assert explanation.result["out"].tolist() == [2, 5]
    assert [step.op for step in explanation.steps] == ["__getitem__"]


@pytest.mark.parametrize("code", ["a[[0, 1]] = v", "a[:2] = v", "a[:2] += v", "np.stack([v, v])"])
def test_an_object_is_asked_for_its_array_no_more_often(code):
    class Counted:
        calls = 0

        def __array__(self, dtype=None, copy=None):
            self.calls += 1
            return np.ones(2)

    plain, recorded = Counted(), Counted()
    as_function(code, np=np, a=np.zeros(3), v=plain)()
    explained(code, np=np, a=np.zeros(3), v=recorded)
    assert recorded.calls == plain.calls > 0


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("torch", "lib.nn.functional.mse_loss(lib.ones(4, 1), lib.ones(4))"),
        ("numpy", "lib.ones((2, 1)) / lib.zeros(2)"),
    ],
)
def test_each_line_gives_its_own_warning(kind, line):
    def shown(run):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            run()
        return [(one.filename, one.lineno, str(one.message)) for one in caught]

    program = as_function(f"for _ in range(2):\n {line}\n {line}", lib=pytest.importorskip(kind))
    plain = shown(program)
    assert [line for _, line, _ in plain] == [3, 4]
    assert shown(lambda: sw.explain(program)) == plain


def functions_called(run):
    """How often each Python function is called, by name. Unlike a time, it is the same each run."""
    counts = Counter()
    sys.setprofile(
        lambda frame, event, _: event == "call" and counts.update([frame.f_code.co_name])
    )
    try:
        run()
    finally:
        sys.setprofile(None)
    return counts


@pytest.mark.parametrize("dtype", [np.intc, np.long, np.longlong, float])
def test_a_long_loop_over_cells_is_not_recorded_cell_by_cell(dtype):
    def observed(side):
        code = f"""
            for i in range(1, {side}):
                for j in range(1, {side}):
                    D[i][j] = min(D[i - 1][j] + 1, D[i][j - 1] + 1, D[i - 1][j - 1] + (i != j))
        """
        program = as_function(code, D=np.zeros((side, side), dtype))
        return functions_called(lambda: sw.explain(program))["observe"]

    assert 0 < observed(60) == observed(30)


def test_the_cost_of_a_script_grows_with_its_length():
    def cost(lines):
        code = "\n".join(f"a[{line % 7}] += 1" for line in range(lines))
        return functions_called(lambda: str(explained(code, a=np.zeros(7)))).total()

    assert cost(2000) < 12 * cost(200)

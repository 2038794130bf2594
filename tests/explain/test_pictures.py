"""What each kind of picture says."""

import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from tests.explain.programs import said


@pytest.fixture(params=["stridewise", "torch"])
def lib(request):
    return pytest.importorskip(request.param)


def cells(explanation):
    drawing = explanation._scene().panels[-1].drawing
    found = [c for grid in drawing.grids for sheet in grid.sheets for c in sheet.cells.values()]
    found += [slot.cell for strip in drawing.strips for slot in strip.slots if slot]
    return {cell.key: cell for cell in found}


def looks(explanation, role):
    return [c.paint.look.value for key, c in cells(explanation).items() if key.startswith(role)]


def test_gather(lib):
    x = lib.tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    picks = lib.tensor([[2, 1, 0], [0, 1, 2], [2, 0, 1]])
    explanation = sw.explain(lambda: lib.gather(input=x, dim=0, index=picks))
    assert "out[0,1] = input[index[0,1], 1] = input[1,1] = 5" in str(explanation)
    assert (
        "  input (x)      index (picks)    -> out\n"
        "     0  1  2        0  1  2          0  1  2\n"
        "  0 [1][2][3]    0 [2][1][0]      0 [7][5][3]\n"
        "  1  4 [5][6]    1 [0][1][2]      1 [1][5][9]\n"
        "  2 [7] 8 [9]    2 [2][0][1]      2 [7][2][6]\n"
    ) in str(explanation)


def test_a_figure_has_a_sentence_a_marked_dim_and_the_meaning_of_its_colours(lib):
    explanation = sw.explain(lib.ones(3, 4).gather, 0, lib.ones(3, 4, dtype=lib.long))
    for words in ["The index picks the row; the column stays.", "dim 0: down", "read from"]:
        assert words in str(explanation)
    assert "A colour is one row of input." in explanation._repr_html_()
    assert cells(explanation)["out-2-3"].paint.origin == "1,3"


def test_the_worked_cell_is_outlined_and_moves(lib):
    x = lib.arange(16).view(4, 4)
    for call in (x.t,), (x.index_select, 0, lib.tensor([0, 1, 3])), (x.gather, 0, x // 4 % 3):
        explanation = sw.explain(*call)
        outlined = {key for key, cell in cells(explanation).items() if cell.paint.focus}
        (result,) = (key for key in outlined if key.startswith("out"))
        (source,) = (key for key in outlined if key.startswith("input"))
        assert source in cells(explanation)[result].paint.sources
        assert source.removeprefix("input") != result.removeprefix("out")
        assert f"* {cells(explanation)[result].paint.formula}" in said(explanation)


def test_one_colour_links_a_result_to_its_sources(lib):
    x, index = lib.ones(4, 3), lib.tensor([[2, 0, 1], [1, 1, 0]])
    for call in (x.gather, 0, index), (x.scatter_add, 0, index, x), (x.t,), (x.t().reshape, 2, 6):
        drawn = cells(sw.explain(*call))
        results = [cell for cell in drawn.values() if cell.paint.sources]
        assert len({cell.paint.tone for cell in results}) > 1
        for cell in results:
            assert {drawn[key].paint.tone for key in cell.paint.sources} == {cell.paint.tone}


def test_collisions_are_sums_and_untouched_cells_are_dim():
    explanation = sw.explain(sw.aggregate, [1, 2, 4, 7], [0, 2, 0, 0])
    assert "out[0] = src[0] + src[2] + src[3] = 1 + 4 + 7 = 12" in str(explanation)
    assert looks(explanation, "out") == ["lit", "dim", "lit"]


@pytest.mark.parametrize(
    ("reduce", "formula"),
    [("mean", "(1 + (-4)) / 2 = -1.5"), ("prod", "1 * (-4) = -4"), ("max", "max(1, -4) = 1")],
)
def test_each_reduction_has_its_formula(reduce, formula):
    assert formula in str(sw.explain(sw.aggregate, [1.0, -4.0], [0, 0], reduce))


def test_an_overwritten_value_is_marked(lib):
    explanation = sw.explain(lib.zeros(2).scatter, 0, lib.tensor([1, 1]), lib.tensor([5.0, 6.0]))
    assert "out[1] = src[1] = 6, written over src[0]" in str(explanation)
    assert looks(explanation, "src") == ["unseen", "lit"]


def test_a_view_over_its_storage(lib):
    text = said(sw.explain(lib.arange(6).view(2, 3).t))
    assert "t: view, 0 bytes" in text
    assert "strides (1, 3) offset 0, not contiguous" in text
    assert "address 0 1 2 3 4 5 [0][1][2][3][4][5] read order 0 2 4 1 3 5" in text


def test_a_copy_says_why(lib):
    text = said(sw.explain(lambda x: x.permute(1, 0).reshape(2, 6), lib.arange(12).view(3, 4)))
    assert "reshape: copy, 96 bytes" in text
    assert "dims 0 and 1 cannot merge" in text
    assert "Its strides come from permute at test_pictures.py:" in text


def test_resize(lib):
    x = lib.arange(6).view(2, 3)
    shrunk, grown = sw.explain(x.resize_, 2, 2), sw.explain(x.resize_, 7)
    assert looks(shrunk, "storage") == ["lit"] * 4 + ["unseen"] * 2
    assert looks(grown, "storage") == ["lit"] * 4 + ["back"] * 2 + ["new"]
    assert "did not move" in said(shrunk)
    assert "The storage moved: it grew from 6 to 7 elements" in said(grown)
    assert cells(grown)["out-6"].text == ("0" if lib is sw else "?")
    assert (shrunk.steps[0].bytes_copied, grown.steps[0].bytes_copied) == (0, 48)


def test_a_failed_view_names_the_dims_the_cause_and_the_fix(lib):
    def program(x):
        turned = x.permute(1, 0)
        doubled = turned * 2
        return doubled.view(-1, 6)

    first = program.__code__.co_firstlineno
    text = said(sw.explain(program, lib.arange(12).view(3, 4)))
    assert "dims 0 and 1 cannot merge" in text
    assert "3 * 4 = 12, but it is 1" in text
    assert "input[0,2] to input[1,0] is address 8 to 1, a step of -7, not +4" in text
    assert (
        f"permute at test_pictures.py:{first + 1}, then mul at test_pictures.py:{first + 2}" in text
    )
    assert "Did you mean doubled.reshape(2, 6), which copies 96 bytes" in text


def test_an_op_that_is_not_drawn_is_still_a_cause():
    torch = pytest.importorskip("torch")
    explanation = sw.explain(lambda x: x.split_with_sizes([2, 2], 1)[0].view(-1), torch.ones(2, 4))
    assert [step.op for step in explanation.steps] == ["view"]
    assert "Its strides come from split_with_sizes at" in said(explanation)


def test_a_bad_index_marks_the_cell(lib):
    x = lib.tensor([1, 2, 3])
    explanation = sw.explain(x.index_add_, 0, lib.tensor([0, 7, 1]), lib.tensor([10, 10, 10]))
    assert looks(explanation, "index") == ["plain", "bad", "plain"]
    assert "index[1] = 7, but valid values are 0 to 2" in str(explanation)
    # PyTorch has written to x by the time it fails.
    assert cells(explanation)["input-0"].text == "1"


def test_a_bad_index_far_into_a_large_one():
    groups = np.zeros(100_000, np.int64)
    groups[77_777] = -100
    text = said(sw.explain(sw.aggregate, np.ones(100_000), groups))
    assert "groups[77777] = -100" in text
    assert "! -100!" in text
    assert "padding" in text


def test_more_dims_are_labelled_slices(lib):
    text = str(sw.explain(lib.arange(16).view(2, 2, 2, 2)))
    assert all(f"[{i}, {j}, :, :]" in text for i in (0, 1) for j in (0, 1))


def test_an_array_by_itself():
    backwards = np.arange(6)[4::-2]
    explanation = sw.explain(backwards)
    assert "array (backwards)" in str(explanation)
    assert "strides (-2,) offset 4" in said(explanation)
    assert "[0] 1 [2] 3 [4] 5 read order 2 1 0" in said(explanation)
    assert explanation.result is backwards
    assert explanation.steps[0].sources(1) == [("storage", (2,))]


@pytest.mark.parametrize(
    "array",
    [
        [[1, 2]],
        3.5,
        np.zeros((0, 3)),
        np.array(["a"]),
        np.ones(2, "i2,f4"),
        np.ones((1,) * 64),
        np.ones(2, ">f4"),
    ],
)
def test_odd_arrays(array):
    explanation = sw.explain(array)
    assert "storage" in str(explanation)
    assert "<svg" in explanation._repr_html_()
    assert max(map(len, str(explanation).splitlines())) <= 80


@pytest.mark.parametrize("thing", [None, {}, "script.py", np.zeros(3, "i1,f4")["f1"]])
def test_what_is_neither_function_nor_array(thing):
    with pytest.raises(sw.StridewiseError, match="needs a function, or a dense array"):
        sw.explain(thing)


def test_a_large_step_keeps_a_window_around_the_focus(lib):
    x = lib.arange(300 * 200).view(300, 200)
    index = lib.from_numpy(np.random.default_rng(0).integers(300, size=(300, 200)))
    explanation = sw.explain(x.gather, 0, index, focus=(150, 70))
    row = int(index[150, 70])
    assert explanation.steps[0].sources((150, 70)) == [("input", (row, 70))]
    assert f"input[{row},70] = {row * 200 + 70}" in str(explanation)
    assert "window on (300, 200)" in str(explanation)
    marked = [key for key, cell in cells(explanation).items() if cell.paint.focus]
    assert marked == [f"input-{row}-70", "index-150-70", "out-150-70"]
    drawn = cells(explanation)
    assert all(set(c.paint.sources) <= set(drawn) for c in drawn.values() if c.paint.tone)
    with pytest.raises(sw.IndexRangeError, match=r"focus=\(0, 0\)"):
        explanation.steps[0].sources((0, 0))


def test_a_cell_with_very_many_terms():
    explanation = sw.explain(sw.aggregate, np.ones(50_000), np.arange(50_000) % 2)
    assert "1 + 1 + 1 + ... + 1 = 25000 (25,000 terms)" in said(explanation)
    assert explanation.steps[0].sources(1) == [("src", (e,)) for e in range(1, 50_000, 2)]


@pytest.mark.parametrize(
    ("focus", "error"),
    [((9,), sw.IndexRangeError), ((-1,), sw.IndexRangeError), ("a", sw.DTypeError)],
)
def test_a_bad_focus(focus, error):
    with pytest.raises(error, match="focus"):
        sw.explain(sw.gather, [1, 2], 0, [0], focus=focus)


def test_a_large_permute_and_reshape_keeps_little():
    torch = pytest.importorskip("torch")
    x = torch.zeros(32, 12, 1024, 64)
    # tracemalloc sees NumPy's memory and Python's, and not the copy that torch makes for the user.
    tracemalloc.start()
    try:
        explanation = sw.explain(lambda: x.permute(0, 2, 1, 3).reshape(32, 1024, 768))
        text, (_, peak) = str(explanation), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10e6
    assert "copy, 100,663,296 bytes (96.0 MiB)" in text
    assert explanation.steps[1].sources((31, 1000, 700)) == [("input", (31, 1000, 10, 60))]


def test_the_summary_ranks_lines_by_bytes(lib):
    def program(x):
        x[0].clone()
        for _ in range(3):
            x.t().contiguous()

    first = program.__code__.co_firstlineno
    summary = said(sw.explain(program, lib.ones(2, 2))).partition("Bytes copied, by line")[2]
    assert summary.lstrip(" -") == (
        f"48 ########## test_pictures.py:{first + 3} contiguous (3 calls) x.t().contiguous() "
        f"8 ## test_pictures.py:{first + 1} clone x[0].clone() 8 steps copied 56 bytes."
    )

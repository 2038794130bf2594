"""Each warning is given where it is due, and not for the innocent call beside it."""

import pytest

import stridewise as sw


@pytest.fixture(params=["stridewise", "torch"])
def lib(request):
    return pytest.importorskip(request.param)


def warnings(fn, *args):
    steps = sw.explain(fn, *args).steps
    assert all(step.error is None for step in steps)
    return [warning for step in steps for warning in step.warnings]


def test_a_forgotten_expand(lib):
    x, index = lib.ones(3, 4), lib.tensor([[2], [0]])
    for call in (x.gather, 0, index), (x.scatter_add, 0, index, lib.ones(2, 4)):
        (warning,) = warnings(*call)
        assert "index.expand(2, 4)" in warning
    assert warnings(x.gather, 0, index.expand(2, 4)) == []
    assert warnings(x.gather, 1, lib.tensor([[2], [0], [1]])) == []


def test_repeated_targets(lib):
    x, source = lib.zeros(2, 3), lib.arange(6.0).view(2, 3)
    repeats, distinct = lib.tensor([[0, 1, 2], [2, 0, 2]]), lib.tensor([[0, 1, 2], [0, 1, 2]])
    (warning,) = warnings(x.scatter, 1, repeats, source)
    assert "repeated targets, such as 2" in warning
    assert len(warnings(x.index_copy, 0, lib.tensor([1, 1]), source)) == 1
    assert len(warnings(x.scatter, 1, lib.tensor([[1], [0]]).expand(2, 3), source)) == 1
    assert warnings(x.scatter, 1, distinct, source) == []
    assert warnings(x.scatter_add, 1, repeats, source) == []
    assert warnings(x.scatter, 1, repeats, 1.0) == []
    assert warnings(x.scatter, 1, repeats, lib.ones(2, 3)) == []


@pytest.mark.parametrize("op", ["scatter_reduce", "index_reduce_"])
@pytest.mark.parametrize("reduce", ["amax", "amin", "mean", "prod"])
def test_an_all_zero_target(lib, op, reduce):
    arguments = 0, lib.tensor([0, 0]), lib.tensor([-1.0, 2.0]), reduce
    (warning,) = warnings(getattr(lib.zeros(2), op), *arguments)
    assert "include_self=False" in warning
    assert warnings(getattr(lib.ones(2), op), *arguments) == []
    assert warnings(lambda: getattr(lib.zeros(2), op)(*arguments, include_self=False)) == []


@pytest.mark.parametrize(
    "write",
    [
        "y[0] = 9",
        "y += 1",
        "y[2:].copy_(lib.zeros(4))",
        "y.index_add_(0, lib.tensor([0]), lib.ones(1))",
        "lib.gather(lib.ones(6), 0, lib.arange(6), out=y)",
    ],
)
def test_a_write_into_the_copy_that_reshape_made(lib, write):
    def program(x):
        exec(write, {"y": x.reshape(6), "lib": lib})

    (warning,) = warnings(program, lib.ones(2, 3).t())
    assert "writes into the copy that this reshape made" in warning
    assert warnings(program, lib.ones(2, 3)) == []


def test_a_later_tensor_is_not_taken_for_a_freed_copy(lib):
    def program(x):
        for _ in range(20):
            x.reshape(6)
            lib.ones(6)[0] = 1
        x.reshape(6).resize_(3)

    assert warnings(program, lib.ones(2, 3).t()) == []


def test_resize_of_a_non_contiguous_tensor(lib):
    (warning,) = warnings(lib.ones(2, 3)[:, 1].resize_, 1, 2)
    assert "non-contiguous" in warning
    assert warnings(lib.ones(2, 3)[1].resize_, 1, 2) == []


def add_through(x, key):
    x[key] += 1


def test_a_repeat_is_lost_in_an_augmented_assignment(lib):
    (warning,) = warnings(add_through, lib.zeros(3), lib.tensor([2, 0, -1]))
    assert "repeats 2, and a repeat is lost" in warning
    x, fix = lib.zeros(3), warning.partition("Did you mean ")[2].partition(", which")[0]
    eval(fix, {"sw": sw, "x": x, "key": lib.tensor([2, 0, -1])})
    assert x.tolist() == [1, 0, 2]
    (warning,) = warnings(add_through, lib.zeros(2, 2), ([0, 0], [1, 1]))
    assert "repeats (0, 1)" in warning
    assert warnings(add_through, lib.zeros(2, 2), ([0, 0], [0, 1])) == []
    assert warnings(add_through, lib.zeros(2), lib.tensor([True, True])) == []
    assert warnings(lib.zeros(2, 3).__setitem__, [0, 0], lib.ones(3)) == []


@pytest.mark.parametrize("kind", ["numpy", "torch", "stridewise", "paddle"])
def test_a_write_into_the_copy_that_an_index_made(kind):
    def masked(a):
        a[a > 2][1:] = -1

    def picked(a):
        a[[0, 1]][0] += 9

    def innocent(a):
        a[1:][[0, 1]] = 9
        kept = a[[0, 1]]
        kept[0] = 9

    arange = pytest.importorskip(kind).arange
    for program in masked, picked:
        (warning,) = warnings(program, arange(6))
        assert "writes into the copy that this step made" in warning
    assert warnings(innocent, arange(6)) == []


def test_a_write_that_is_read_afterwards_is_not_lost():
    torch = pytest.importorskip("torch")
    x = torch.ones(2, 3)
    assert len(warnings(lambda: x[[0]].zero_() is None)) == 1
    assert warnings(lambda: x[[0]].add_(1).sum()) == []
    assert warnings(lambda: x[[0]].add_(1)) == []
    assert warnings(lambda: (x + 1).t().reshape(6).relu_()) == []


@pytest.mark.parametrize(
    ("old", "new", "size"),
    [
        ((1, 2, 3, 2), (1, 3, 4), 3),
        ((5, 2, 4, 8), (5, 4, 16), 4),
        ((5, 4, 16), (5, 2, 4, 8), 4),
        ((3, 4), (4, 3), 3),
        ((3, 4), (2, 6), None),
        ((2, 3, 4), (-1, 6), None),
        ((2, 4, 8), (8, 2, 4), None),
        ((7, 4, 32), (7, 32, 4), None),
        ((2, 4, 16), (32, 4), None),
        ((0, 3), (3, 0), None),
    ],
)
def test_a_size_that_changes_place_with_no_permute(lib, old, new, size):
    found = warnings(lib.ones(old).reshape, new)
    assert [text.partition(" changed")[0] for text in found] == [f"Size {size}"] * bool(size)

"""First and second order against finite differences, on strided operands with repeated indices."""

from functools import partial

import numpy as np
import pytest

import stridewise as sw
from tests.arrays import REDUCTIONS

torch = pytest.importorskip("torch")

ROWS = torch.tensor([2, 0, 2, 2, 1])
CELLS = torch.tensor([[0, 3, 0, 0], [2, 2, 1, 2]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def strided(*shape, dtype=torch.float64):
    return torch.randn(*shape[::-1], 2, dtype=dtype)[..., 0].permute(*range(len(shape))[::-1])


def check(function, *operands):
    operands = [x.requires_grad_() for x in operands]
    assert torch.autograd.gradcheck(function, operands)
    assert torch.autograd.gradgradcheck(function, operands)


both_fields = pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])


@both_fields
def test_moves_and_sums(dtype):
    x, rows, cells = (strided(*shape, dtype=dtype) for shape in [(3, 4), (3, 5), (3, 5)])
    alpha = 0.5 - 2j if dtype.is_complex else -1.5
    check(lambda x: sw.gather(x, -1, CELLS), x)
    check(lambda x: sw.index_select(x, 1, ROWS), x)
    check(sw.contiguous, x)
    check(lambda x: sw.scatter(x, 1, CELLS, 2.0), x)
    check(lambda x, s: sw.index_add(x, 1, ROWS, s, alpha=alpha), x, rows)
    check(lambda x, s: sw.index_copy(x, -1, ROWS, s), x, rows)
    check(lambda x, v: sw.index_fill(x, -1, ROWS, v), x, torch.tensor(0.7, dtype=dtype))
    check(lambda x, s: sw.scatter(x, 1, CELLS, s), x, cells)
    check(lambda x, s: sw.scatter_add(x, 1, CELLS, s), x, cells)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize(
    ("reduce", "dtype"),
    [(r, torch.float64) for r in REDUCTIONS] + [(r, torch.complex128) for r in REDUCTIONS[:3]],
)
def test_reductions(reduce, dtype, include_self):
    x, source = strided(3, 4, dtype=dtype), strided(3, 5, dtype=dtype)
    options = {"reduce": reduce, "include_self": include_self}
    check(lambda x, s: sw.index_reduce(x, 1, ROWS, s, **options), x, source)
    check(lambda x, s: sw.scatter_reduce(x, 1, CELLS, s, **options), x, source)
    check(lambda x: sw.scatter_reduce(x, 1, CELLS[:, :1], 0.3, **options), x)
    check(lambda x: sw.index_reduce(x, 0, [1], [[0.1, 0.2, 0.3, 0.4]], **options), x)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("zeros", range(5))
def test_products_with_any_number_of_zeros(zeros, include_self):
    x, source = strided(4), strided(5)
    for array, at in [(source, 0), (x, 2), (source, 2), (source, 3)][:zeros]:
        array[at] = 0
    check(lambda x, s: sw.index_reduce(x, 0, ROWS, s, "prod", include_self=include_self), x, source)
    weight = strided(5)
    weight[3] = 0
    check(
        lambda s, w: sw.aggregate(s, ROWS, "prod", take=[0, 1, 2, 4, 0], weight=w), source, weight
    )


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_in_place_on_a_view_of_a_non_leaf(reduce):
    def function(x, source):
        y = x * 2
        sw.index_reduce_(y[1:], 1, ROWS, source[1:], reduce)
        z = y.clone()
        sw.scatter_add_(z.t(), 0, CELLS.t(), source.t())
        sw.index_copy_(z, 0, [0], z[2:])
        return z

    check(function, strided(3, 4), strided(3, 5))


def test_in_place_into_a_tensor_that_needs_no_gradient():
    check(lambda s: sw.index_add_(torch.ones(3, dtype=s.dtype), 0, ROWS, s), strided(5))


def test_zero_dims_and_empty_indices():
    scalar, none = torch.tensor(0.7, dtype=torch.float64), torch.zeros(0, dtype=torch.long)
    check(lambda x: sw.gather(x, 0, [0, 0]), scalar)
    check(lambda x: sw.gather(x, 0, 1), strided(3))
    check(lambda x: sw.index_select(x, 0, [0]), scalar)
    check(lambda x: sw.index_select(x, 1, 1), strided(2, 3))
    check(lambda x, s: sw.index_reduce(x, 0, 0, s, "prod"), scalar, scalar.detach() + 1)
    check(lambda x, s: sw.scatter(x, 1, none, s), strided(2, 2), strided(3))
    for reduce in REDUCTIONS:
        check(lambda x, r=reduce: sw.aggregate(x, [], r, take=[], size=2, fill=0), strided(2, 2))


@pytest.mark.parametrize("weight", [None, (5,), (5, 2), (5, 2, 3), (5, 1, 3)])
@pytest.mark.parametrize("take", [None, [3, 0, 1, 0, 1]])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_aggregate(reduce, take, weight):
    take = None if take is None else [3, 0, 1, 0, 1] if weight == (5,) else sw.Groups(take)
    groups = sw.Groups(ROWS) if weight == (5, 2) else ROWS

    def function(src, fill, weight=None):
        return sw.aggregate(src, groups, reduce, dim=1, size=4, take=take, weight=weight, fill=fill)

    check(function, strided(1, 5, 2, 3), strided(4, 1, 3), *[strided(*weight)] if weight else [])


@pytest.mark.parametrize("reduce", REDUCTIONS[:3])
def test_aggregate_of_complex_numbers(reduce):
    src, weight = strided(3, 2, dtype=torch.complex128), strided(5, dtype=torch.complex128)
    check(lambda s, w: sw.aggregate(s, ROWS, reduce, take=ROWS.flip(0), weight=w), src, weight)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_aggregate_when_only_some_operands_need_gradients(reduce):
    src, weight = strided(5, 2), strided(5)
    check(lambda w: sw.aggregate(src, ROWS, reduce, weight=w), weight.clone())
    check(lambda s: sw.aggregate(s, ROWS, reduce, weight=weight.tolist()), src.clone())
    check(lambda f: sw.aggregate(src, ROWS, reduce, size=4, fill=f), strided(2))


@pytest.mark.parametrize("log", [False, True])
def test_group_softmax(log):
    check(lambda x: sw.group_softmax(x, ROWS, dim=1, log=log), strided(2, 5, 2))


def test_a_masked_score_has_no_gradient():
    scores = torch.tensor([0.0, -np.inf, 1.0, -np.inf], requires_grad=True)
    sw.group_softmax(scores, [0, 0, 0, 1])[0].backward()
    assert scores.grad.tolist() == pytest.approx([0.19661, 0, -0.19661, 0], abs=1e-5)


def test_an_excluded_input_takes_no_share_of_a_tie():
    src = torch.tensor([0.0, -1.0], requires_grad=True)
    sw.scatter_reduce(torch.zeros(1), 0, [0, 0], src, "amax", include_self=False).sum().backward()
    assert src.grad.tolist() == [1, 0]


def test_ties_are_shared_by_scatter_and_go_to_the_first_in_aggregate():
    src = torch.tensor([3.0, 3.0], requires_grad=True)
    shared = sw.scatter_reduce(torch.zeros(1), 0, [0, 0], src, "amax")
    assert torch.autograd.grad(shared, src)[0].tolist() == [0.5, 0.5]
    values, arg = sw.aggregate(src, [0, 0], "amax", return_arg=True)
    assert (torch.autograd.grad(values, src)[0].tolist(), arg.tolist()) == ([1, 0], [0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_large_gradients_match_the_unfused_ops(reduce, dtype):
    """Large enough for several slabs and every thread."""
    groups, take = torch.randint(9000, (2, 20_000))
    src = (torch.rand(9000, 64) + 0.5).to(dtype).requires_grad_()
    weight = (torch.rand(20_000) + 0.5).to(dtype).requires_grad_()
    ours = sw.aggregate(src, groups, reduce, size=9000, take=take, weight=weight)
    terms = src.float()[take] * weight.float()[:, None]
    index = groups[:, None].expand_as(terms)
    theirs = torch.zeros(9000, 64).scatter_reduce(0, index, terms, reduce, include_self=False)
    untied = torch.zeros(9000, 64).index_add(0, groups, (terms == theirs[groups]).float()) <= 1
    grad = torch.rand(9000, 64).to(dtype) * untied
    expected = torch.autograd.grad(theirs, (src, weight), grad.float())
    torch.testing.assert_close(
        torch.autograd.grad(ours, (src, weight), grad),
        expected,
        rtol=8 * torch.finfo(dtype).eps,
        atol=1e-5,
    )


def each_scatter(table, rows, cells, source):
    yield lambda: sw.index_copy(table, 0, rows, source)
    yield lambda: sw.scatter(table, 0, cells, source)
    yield lambda: sw.index_fill(table, 0, rows, source[0, 0])
    for reduce in REDUCTIONS:
        for own in (True, False):
            yield partial(sw.index_reduce, table, 0, rows, source, reduce, include_self=own)
            yield partial(sw.scatter_reduce, table, 0, cells, source, reduce, include_self=own)


def test_a_source_alone_gets_the_gradient_that_it_gets_beside_the_table():
    rows = torch.tensor([40, 3, 40, 40, 7])
    cells = torch.stack([rows, rows.roll(1)], 1)
    table, source = torch.randint(-1, 3, (50, 2)).double(), torch.randint(-1, 3, (5, 2)).double()
    source.requires_grad_()
    grad = torch.randn(50, 2, dtype=torch.float64)
    both = each_scatter(table.clone().requires_grad_(), rows, cells, source)
    for alone, beside in zip(each_scatter(table, rows, cells, source), both, strict=True):
        torch.testing.assert_close(
            *(torch.autograd.grad(f(), source, grad) for f in (alone, beside))
        )
    smooth = strided(5, 2)
    for call in each_scatter(strided(50, 2), rows, cells, smooth):
        check(lambda _, call=call: call(), smooth)


@pytest.mark.parametrize("width", [1, 4])
def test_backward_allocates_nothing_of_the_tables_size_for_a_source_alone(width):
    table, rows = torch.ones(200_000, width), torch.tensor([190_000, 3, 190_000])
    source = torch.ones(3, width, requires_grad=True)
    for call in each_scatter(table, rows, rows[:, None].expand(3, width), source):
        result = call()
        with torch.profiler.profile(profile_memory=True) as profile:
            torch.autograd.grad(result, source, table)
        events = profile.profiler.kineto_results.events()
        assert 0 < max(event.nbytes() for event in events if event.name() == "[memory]") < 1000


@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize(
    "through",
    [
        lambda x: sw.index_add(x, 0, [0], torch.ones(1)),
        lambda x: sw.scatter_add(x, 0, [], []),
        lambda x: sw.at(x)[...].add(1),
    ],
)
def test_leaves_that_get_the_same_gradient_do_not_share_its_memory(through, shape):
    x, z = (torch.ones(shape, requires_grad=True) for _ in "xz")
    for _ in range(2):
        ((through(x) + through(z)) * 2).sum().backward()
    assert x.grad.tolist() == z.grad.tolist() == torch.full(shape, 4).tolist()


def test_the_gradient_of_no_weights_can_be_differentiated_again():
    src, weight = strided(2, 2).requires_grad_(), strided(0).requires_grad_()
    result = sw.aggregate(src, [], take=[], weight=weight, size=2)
    (first,) = torch.autograd.grad(result.square().sum(), weight, create_graph=True)
    assert not torch.autograd.grad(first.sum(), src)[0].any()

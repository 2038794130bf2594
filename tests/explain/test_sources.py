"""`Step.sources` reproduces the real result, for every drawn op, ours and PyTorch's."""

import math
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stridewise as sw
from stridewise._explain.ops.signatures import COMMON
from stridewise._explain.render import svg

FOLDS = {
    "sum": sum,
    "prod": math.prod,
    "mean": lambda terms: sum(terms) / len(terms),
    "amax": max,
    "amin": min,
}
SCATTERS = [op for op in COMMON if op.startswith(("scatter", "index_")) and op != "index_select"]
LAYOUT_OPS = [op for op, signature in COMMON.items() if signature.parameters == ("input",)]
# A side of 14 is past what is drawn whole.
shapes = st.lists(st.sampled_from([1, 2, 2, 3, 4, 14]), min_size=1, max_size=4).filter(
    lambda shape: math.prod(shape) <= 200
)
seeds = st.integers(0, 2**32 - 1)
few = settings(max_examples=8)


@pytest.fixture(scope="module", params=["stridewise", "torch"])
def lib(request):
    return pytest.importorskip(request.param)


def values(random, shape):
    """Distinct, so that a wrong source cannot give the right value, and in a shuffled layout."""
    order = random.permutation(len(shape))
    flat = random.permutation(math.prod(shape)) + random.random() + 1
    return flat.reshape([shape[dim] for dim in order]).transpose(np.argsort(order))


def only_step(explanation):
    (step,) = explanation.steps
    assert step.error is None
    assert max(map(len, str(explanation).splitlines())) <= 80
    ElementTree.fromstring(svg.render(explanation._scene()))
    return step


def check(explanation, operands, fold):
    step, result = only_step(explanation), np.asarray(explanation.result)
    for at in np.ndindex(result.shape):
        terms = [operands[role][position] for role, position in step.sources(at)]
        assert fold(terms) == pytest.approx(result[at], rel=1e-12)


def the_one(terms):
    (term,) = terms
    return term


@pytest.mark.parametrize("op", ["gather", "index_select"])
@settings(max_examples=30)
@given(shapes, seeds)
def test_gathers(lib, op, shape, seed):
    random = np.random.default_rng(seed)
    x, dim = values(random, shape), int(random.integers(-len(shape), len(shape)))
    index_shape = [int(random.integers(1, size + 1)) for size in shape]
    index_shape[dim] = int(random.integers(0, 6))
    index = random.integers(shape[dim], size=index_shape if op == "gather" else index_shape[dim])
    explanation = sw.explain(getattr(lib, op), lib.from_numpy(x), dim, lib.from_numpy(index))
    check(explanation, {"input": x}, the_one)


@pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
@pytest.mark.parametrize("op", SCATTERS)
@few
@given(shapes, seeds, st.sampled_from(list(FOLDS)), st.booleans())
def test_scatters(lib, op, shape, seed, reduce, include_self):
    random = np.random.default_rng(seed)
    x, dim = values(random, shape), int(random.integers(-len(shape), len(shape)))
    elementwise = op.startswith("scatter")
    index_shape = [int(random.integers(1, size + 1)) if elementwise else size for size in shape]
    index_shape[dim] = int(random.integers(0, 8))
    source = values(random, [size + elementwise for size in index_shape])
    index = random.integers(shape[dim], size=index_shape if elementwise else index_shape[dim])
    fold, options, alpha, role = the_one, {}, 1, "src" if elementwise else "source"
    if "fill" in op:
        source, role = np.array(random.random()), "value"
    if "reduce" in op:
        reduce = "prod" if reduce == "sum" and not elementwise else reduce
        fold, options = FOLDS[reduce], {"reduce": reduce, "include_self": include_self}
    elif "add" in op:
        fold = sum
        if not elementwise:
            alpha = options["alpha"] = 3
    method = getattr(lib.from_numpy(x.copy()), op)
    arguments = dim, lib.from_numpy(index), lib.from_numpy(source)
    explanation = sw.explain(lambda: method(*arguments, **options))
    assert explanation.steps[0].op == op
    check(explanation, {"input": x, role: alpha * source}, fold)


@settings(max_examples=60)
@given(shapes, seeds, st.sampled_from(list(FOLDS)), st.booleans(), st.booleans(), st.booleans())
def test_aggregate(shape, seed, reduce, taken, weighted, prepared):
    random = np.random.default_rng(seed)
    src, dim = values(random, shape), int(random.integers(len(shape)))
    count = int(random.integers(0, 9)) if taken else shape[dim]
    groups = random.integers(4, size=count)
    take = random.integers(shape[dim], size=count) if taken else None
    trailing = shape[dim + 1 :][: random.integers(3)]
    weight = values(random, [count, *trailing]) if weighted else None
    fill = values(random, [5, *shape[dim + 1 :]])
    given_groups = sw.Groups(groups, 5) if prepared else groups
    explanation = sw.explain(
        lambda: sw.aggregate(
            src, given_groups, reduce, dim=dim, size=5, take=take, weight=weight, fill=fill
        )
    )
    step, operands = only_step(explanation), {"src": src, "fill": fill}
    for at in np.ndindex(explanation.result.shape):
        terms = []
        for role, position in step.sources(at):
            if role == "weight":
                terms[-1] *= weight[position]
            else:
                terms.append(operands[role][position])
        assert FOLDS[reduce](terms) == pytest.approx(explanation.result[at], rel=1e-12)


def layout_arguments(op, x, random):
    rank, numel = x.dim(), x.numel()
    dim, other = map(int, random.integers(rank, size=2))
    size = x.shape[dim]
    split = (*x.shape[:dim], *((2, size // 2) if size % 2 == 0 else (1, size)), *x.shape[dim + 1 :])
    wider = (2, *(3 if size == 1 else size for size in x.shape))
    start = int(random.integers(size))
    resized = int(random.integers(1, numel + 3)), int(random.integers(1, 3))
    return {
        "view": split,
        "reshape": (x.shape[-1], -1),
        "view_as": (split,),
        "reshape_as": ((numel,),),
        "unflatten": (dim, split[dim : dim + 2]),
        "permute": tuple(map(int, random.permutation(rank))),
        **dict.fromkeys(
            ["transpose", "transpose_", "swapaxes", "swapdims", "movedim", "moveaxis"], (dim, other)
        ),
        "expand": wider,
        "expand_as": (wider,),
        "broadcast_to": (wider,),
        "unsqueeze": (dim,),
        "unsqueeze_": (dim,),
        "narrow": (dim, start, size - start),
        "select": (dim, start),
        "unfold": (dim, min(2, size), 1),
        **dict.fromkeys(["as_strided", "as_strided_"], (((numel + 1) // 2, 2), (1, 1), 0)),
        "__getitem__": ((None, ..., slice(random.integers(2), None, 2)),),
        "resize_": resized,
        "resize_as_": (resized,),
    }.get(op, ())


@pytest.mark.parametrize(
    ("lib", "op"),
    [("torch", op) for op in LAYOUT_OPS]
    + [("stridewise", op) for op in LAYOUT_OPS if hasattr(sw.Tensor, op)],
    indirect=["lib"],
)
@few
@given(shapes, seeds)
def test_layout_ops(lib, op, shape, seed):
    random = np.random.default_rng(seed)
    if op in ("t", "t_", "T", "mT", "diagonal"):
        shape = [shape[0], shape[-1]]
    storage = random.permutation(math.prod(shape) + 3) + 1.0
    order = tuple(map(int, random.permutation(len(shape))))
    x = lib.tensor(storage)[2:-1].view(*shape).permute(*order)
    before, arguments = np.array(x.tolist()), layout_arguments(op, x, random)
    if op.endswith(("_as", "_as_")):
        arguments = (lib.zeros(arguments[0], dtype=x.dtype),)

    def call():
        return getattr(x, op) if op in ("T", "mT") else getattr(x, op)(*arguments)

    explanation = sw.explain(call)
    step, result = only_step(explanation), np.array(explanation.result.tolist())
    assert step.op == op
    operands = {"input": before, "storage": storage}
    for at in np.ndindex(result.shape):
        found = [operands[role][position] for role, position in step.sources(at)]
        is_new = (
            op.startswith("resize") and 2 + np.ravel_multi_index(at, result.shape) >= storage.size
        )
        assert found == ([] if is_new else [result[at]])
        assert all(role == "input" or result[at] not in before for role, _ in step.sources(at))


@settings(max_examples=40)
@given(shapes, seeds)
def test_the_seam_is_found_exactly_when_view_fails(lib, shape, seed):
    random = np.random.default_rng(seed)
    x = lib.from_numpy(values(random, [*shape, 4])[..., :: random.integers(1, 4)])
    wanted = list(x.shape)
    dim = int(random.integers(len(wanted) - 1))
    wanted[dim : dim + 2] = [wanted[dim] * wanted[dim + 1]]
    explanation = sw.explain(x.view, *wanted)
    text = " ".join(str(explanation).split())
    assert (f"dims {dim} and {dim + 1} cannot merge" in text) == bool(explanation.steps[0].error)


def test_zero_dimensional_operands():
    torch = pytest.importorskip("torch")
    one, zero = torch.tensor(5.0), torch.tensor(0)
    assert sw.explain(torch.gather, one, 0, zero).steps[0].sources(()) == [("input", ())]
    added = sw.explain(torch.index_add, one, 0, zero, one).steps[0]
    assert added.sources(()) == [("input", ()), ("source", ())]


def test_a_scalar_src(lib):
    step = sw.explain(lib.zeros(2, 2).scatter, 1, lib.tensor([[1], [0]]), 7.0).steps[0]
    assert (step.sources((0, 1)), step.sources((0, 0))) == ([("src", ())], [("input", (0, 0))])


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "complex64"])
def test_every_dtype_passes_the_check(lib, dtype):
    source = lib.tensor([100, 100, 3, 100]).to(getattr(lib, dtype))
    target = lib.zeros(2, dtype=source.dtype)
    step = sw.explain(target.index_add, 0, lib.tensor([1, 1, 0, 1]), source).steps[0]
    assert step.sources(1) == [("input", (1,)), *(("source", (e,)) for e in (0, 1, 3))]


def test_nan_and_infinity_are_drawn():
    src = np.array([np.nan, 1, np.inf, 2, np.inf, -np.inf])
    text = str(sw.explain(sw.aggregate, src, [0, 0, 1, 1, 2, 2]))
    assert all(part in text for part in ["nan + 1 = nan", "inf + 2 = inf", "inf + (-inf) = nan"])


def test_a_result_that_disagrees_is_not_drawn():
    torch = pytest.importorskip("torch")

    class Crooked(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            result = super().__torch_function__(function, types, args, kwargs)
            return (
                result + 1 if function in (torch.gather, torch.index_add, torch.reshape) else result
            )

    x, index = torch.arange(4.0).as_subclass(Crooked), torch.tensor([1, 0, 3, 2])
    for call in (
        (torch.gather, x, 0, index),
        (torch.index_add, x, 0, index, x),
        (torch.reshape, x, (2, 2)),
    ):
        explanation = sw.explain(*call)
        assert "not what a plain loop" in " ".join(str(explanation).split())
        with pytest.raises(sw.StridewiseError, match="not traced"):
            explanation.steps[0].sources(0)


@pytest.mark.parametrize("position", [(2,), (-1,), (0, 0), ()])
def test_a_position_outside_the_result_is_refused(position):
    step = sw.explain(sw.gather, [1, 2], 0, [1, 0]).steps[0]
    with pytest.raises(sw.IndexRangeError, match=r"not a position in a result of shape \(2,\)"):
        step.sources(position)

"""Every function against plain loops over the elements, for values and for gradients."""

import importlib
import inspect
import math
import sys

import numpy as np
import pytest

import stridewise as sw

torch = pytest.importorskip("torch")
ts = importlib.import_module("stridewise.compat.torch_scatter")

inf, nan = math.inf, math.nan
GROUPS = 4
SEGMENT_REDUCERS = ["sum", "add", "mean", "min", "max"]
REDUCERS = [*SEGMENT_REDUCERS, "mul"]
# The shape of src, the shape of the index, and dim.
LAYOUTS = [
    ((6,), (6,), -1),
    ((5, 2), (5,), 0),
    ((2, 5, 2), (5,), -2),
    ((5, 2), (5, 1), 0),
    ((5, 2), (5, 2), 0),
    ((2, 5, 2), (2, 5), 1),
    ((2, 3, 2), (1, 3, 2), 1),
    ((2, 2, 3), (2, 2, 3), -1),
    ((2, 3, 2), (2, 1), 1),
    ((3, 2), (1,), 0),
    ((3,), (), 0),
    ((0, 2), (0,), 0),
    ((2, 0), (2, 0), 1),
    ((0, 3), (0, 3), 1),
]
# The shape of src, and the leading dims of the index or indptr.
SEGMENT_LAYOUTS = [
    ((6,), ()),
    ((5, 2), ()),
    ((2, 5), (2,)),
    ((2, 5, 2), (1,)),
    ((2, 2, 4), (1, 2)),
    ((0, 2), ()),
    ((2, 0), (2,)),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def along(values, dim, value):
    values = list(values)
    values[dim] = value
    return tuple(values)


def whole_numbers(shape, dtype):
    """Few enough values for ties, in reversed strides."""
    return torch.randint(-3, 4, shape[::-1]).to(dtype).permute(*reversed(range(len(shape))))


def offsets(leading, length):
    return torch.randint(length + 1, (*leading, GROUPS + 1)).sort().values


def expanded(index, shape, dim):
    if index.ndim == 1:
        index = index[(None,) * (dim % len(shape))]
    return index[(..., *(None,) * (len(shape) - index.ndim))].expand(shape)


def index_of_offsets(indptr, shape):
    """Each element's segment, or -1."""
    dim = indptr.ndim - 1
    indptr = indptr.expand(*shape[:dim], -1)
    index = torch.full(shape, -1)
    for *row, segment in np.ndindex(*shape[:dim], indptr.shape[-1] - 1):
        index[(*row, slice(*indptr[tuple(row)][segment : segment + 2].tolist()))] = segment
    return index


def reduce_list(reduce, values, start, divide):
    everything = values if start is None else [start, *values]
    count = max(len(values), 1)
    if reduce == "std":
        squares = sum((value - sum(values) / count) ** 2 for value in values)
        return math.sqrt(((start or 0) + squares) / (max(count - 1, 1) + 1e-6))
    if reduce == "mul":
        return math.prod(everything)
    if not everything:
        return 0
    if reduce == "mean":
        return divide(sum(everything), count)
    if reduce == "logsumexp":
        return math.log(sum(map(math.exp, everything)))
    return {"sum": sum, "add": sum, "min": min, "max": max}[reduce](everything)


def by_loops(reduce, src, index, dim, size, out=None, rounding=math.floor):
    """The result, with its arg for min and max. `index` has src's shape."""

    def divide(total, count):
        return total / count if src.is_floating_point() else rounding(total / count)

    shape = along(src.shape, dim, size)
    result, arg = src.new_empty(shape), torch.full(shape, src.shape[dim])
    for cell in np.ndindex(shape):
        line = along(cell, dim, slice(None))
        places = [e for e, group in enumerate(index[line].tolist()) if group == cell[dim]]
        values = src[line][places].tolist()
        start = None if out is None else out[cell].item()
        result[cell] = best = reduce_list(reduce, values, start, divide)
        if best != start and best in values:
            arg[cell] = places[values.index(best)]
    return (result, arg) if reduce in ("min", "max") else result


def gathered_by_loops(src, index, dim, out):
    result = out.clone()
    for cell in np.ndindex(index.shape):
        if index[cell] >= 0:
            result[cell] = src[along(cell, dim, index[cell])]
    return result


def values_of(result):
    return result[0] if isinstance(result, tuple) else result


def assert_same(result, expected, out=None):
    torch.testing.assert_close(result, expected, rtol=1e-10, atol=1e-10, equal_nan=True)
    assert values_of(result) is out if out is not None else values_of(result).is_contiguous()


def test_the_names_and_parameters_are_the_packages():
    scatter, coo = "src index dim=-1 out=None dim_size=None", "src index out=None dim_size=None"
    csr = "src indptr out=None"
    expected = {
        **{f"scatter_{reduce}": scatter for reduce in REDUCERS},
        **{f"segment_{reduce}_coo": coo for reduce in SEGMENT_REDUCERS},
        **{f"segment_{reduce}_csr": csr for reduce in SEGMENT_REDUCERS},
        "scatter": f"{scatter} reduce=sum",
        "segment_coo": f"{coo} reduce=sum",
        "segment_csr": f"{csr} reduce=sum",
        "gather_coo": "src index out=None",
        "gather_csr": csr,
        "scatter_softmax": "src index dim=-1 dim_size=None",
        "scatter_log_softmax": "src index dim=-1 eps=1e-12 dim_size=None",
        "scatter_logsumexp": f"{scatter} eps=1e-12",
        "scatter_std": f"{scatter} unbiased=True",
    }

    def spelled(name):
        parameters = inspect.signature(getattr(ts, name)).parameters.values()
        return " ".join(p.name + f"={p.default}" * (p.default is not p.empty) for p in parameters)

    assert {name: spelled(name) for name in ts.__all__} == expected
    assert {name for name in vars(ts) if name[0] != "_"} == {*expected, "composite", "utils"}
    assert "torch_scatter" not in sys.modules


@pytest.mark.parametrize("sized_by", ["index", "dim_size", "out"])
@pytest.mark.parametrize(
    ("reduce", "dtype"),
    [(reduce, torch.float64) for reduce in [*REDUCERS, "std", "logsumexp"]]
    + [(reduce, torch.int64) for reduce in REDUCERS],
)
def test_scatter(reduce, dtype, sized_by):
    for shape, index_shape, dim in LAYOUTS:
        src, index = whole_numbers(shape, dtype), torch.randint(GROUPS - 1, index_shape)
        size, out, options = GROUPS, None, {}
        if sized_by == "index":
            size = max(index.flatten().tolist(), default=-1) + 1
        elif sized_by == "dim_size":
            options = {"dim_size": size}
        else:
            out, options = whole_numbers(along(shape, dim, size), dtype), {"dim_size": 99}
            out = out.abs() if reduce == "std" else out
        expected = by_loops(reduce, src, expanded(index, shape, dim), dim, size, out)
        if reduce in REDUCERS:
            again = None if out is None else out.clone()
            result = ts.scatter(src, index, dim, again, reduce=reduce, **options)
            assert_same(result, values_of(expected), again)
        result = getattr(ts, f"scatter_{reduce}")(src, index, dim, out, **options)
        assert_same(result, expected, out)


@pytest.mark.parametrize(("shape", "index_shape", "dim"), LAYOUTS)
def test_softmax(shape, index_shape, dim):
    src, index = torch.randn(shape, dtype=torch.float64), torch.randint(GROUPS, index_shape)
    full = expanded(index, shape, dim)
    logs = src - by_loops("logsumexp", src, full, dim, GROUPS).gather(dim, full)
    assert_same(ts.scatter_softmax(src + 1000, index, dim), logs.exp())
    assert_same(ts.scatter_log_softmax(src + 1000, index, dim, dim_size=GROUPS), logs)


@pytest.mark.parametrize("with_out", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.int64])
@pytest.mark.parametrize("reduce", SEGMENT_REDUCERS)
@pytest.mark.parametrize("form", ["coo", "csr"])
def test_segments(form, reduce, dtype, with_out):
    for shape, leading in SEGMENT_LAYOUTS:
        src, dim = whole_numbers(shape, dtype), len(leading)
        out = whole_numbers(along(shape, dim, GROUPS), dtype) if with_out else None
        if form == "coo":
            index = torch.randint(GROUPS, (*leading, shape[dim])).sort().values
            full, start, options = expanded(index, shape, dim), out, {"dim_size": GROUPS}
        else:
            index = offsets(leading, shape[dim])
            full, start, options = index_of_offsets(index, shape), None, {}
        expected = by_loops(reduce, src, full, dim, GROUPS, start, math.trunc)
        again = out.clone() if with_out else None
        result = getattr(ts, f"segment_{form}")(src, index, again, reduce=reduce, **options)
        assert_same(result, values_of(expected), again)
        result = getattr(ts, f"segment_{reduce}_{form}")(src, index, out, **options)
        assert_same(result, expected, out)


@pytest.mark.parametrize(("shape", "leading"), SEGMENT_LAYOUTS)
def test_gathers(shape, leading):
    dim = len(leading)
    src = torch.randn(along(shape, dim, GROUPS))
    index, out = torch.randint(GROUPS, (*leading, shape[dim])).sort().values, torch.randn(shape)
    expected = gathered_by_loops(src, expanded(index, shape, dim), dim, out)
    assert_same(ts.gather_coo(src, index), expected)
    assert_same(ts.gather_coo(src, index, out), expected, out)

    indptr, out = offsets(leading, shape[dim]), torch.randn(shape)
    full = index_of_offsets(indptr, shape)
    expected = gathered_by_loops(src, full, dim, torch.zeros(shape))
    assert_same(ts.gather_csr(src, indptr), expected.narrow(dim, 0, indptr.max()))
    expected = gathered_by_loops(src, full, dim, out)
    assert_same(ts.gather_csr(src, indptr, out), expected, out)


def call_of(name, nested, device="cpu"):
    """A function of `src` and `out`, and their shapes (None where there is no `out`)."""
    function = getattr(ts, name)
    parameters = inspect.signature(function).parameters
    rows = [[1, 3, 3, 4], [0, 1, 4, 5]] if "csr" in name else [[0, 0, 0, 2, 2], [0, 1, 1, 1, 1]]
    index = torch.tensor(rows if nested else rows[0], device=device)
    given = {"dim": index.ndim - 1, "dim_size": 3}
    options = {key: value for key, value in given.items() if key in parameters}
    shapes = [(2, length) if nested else (length, 2) for length in (5, 3)]
    src_shape, out_shape = shapes[::-1] if name.startswith("gather") else shapes

    def call(src, out=None):
        return function(src, index, **options, **({} if out is None else {"out": out}))

    return call, src_shape, out_shape if "out" in parameters else None


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("name", [name for name in ts.__all__ if "add" not in name])
def test_gradients_reach_src_and_flow_through_out(name, nested):
    call, src_shape, out_shape = call_of(name, nested)
    src = torch.randn(src_shape, dtype=torch.float64, requires_grad=True)

    def into_out(src, start):
        out = start.clone()
        call(src, out)
        return out

    checks = [(lambda src: values_of(call(src)), (src,))]
    if out_shape:
        start = (0.1 + torch.rand(out_shape, dtype=torch.float64)).requires_grad_()
        checks.append((into_out, (src, start)))
    for function, inputs in checks:
        assert torch.autograd.gradcheck(function, inputs)
        assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("name", ts.__all__)
def test_off_the_cpu(name, nested):
    call, src_shape, out_shape = call_of(name, nested, "meta")
    src = torch.empty(src_shape, device="meta", requires_grad=True)
    # Without out, the length of gather_csr's result is a value, and a meta tensor has none.
    outs = [] if name == "gather_csr" else [None]
    for out in outs + ([torch.empty(out_shape, device="meta")] if out_shape else []):
        result = values_of(call(src, out))
        assert (result.device.type, result.shape) == ("meta", out_shape or src_shape)
        assert torch.autograd.grad(result.sum(), src)[0].shape == src_shape


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", ts.__all__)
def test_narrow_floats_keep_their_dtype(name, dtype):
    call, src_shape, out_shape = call_of(name, nested=True)
    src = torch.randn(src_shape).to(dtype)
    for out in [None, *([torch.rand(out_shape).to(dtype)] if out_shape else [])]:
        expected = values_of(call(src.double(), None if out is None else out.double()))
        torch.testing.assert_close(values_of(call(src, out)), expected.to(dtype))


def test_sums_are_wide():
    index = torch.zeros(3000, dtype=torch.int32)
    for dtype in (torch.int8, torch.float16):
        src = torch.full((3000,), 100, dtype=dtype)
        assert ts.scatter_mean(src, index).tolist() == [100]
        assert ts.scatter_mean(src, index, out=src.new_zeros(1)).tolist() == [100]
        assert ts.segment_mean_csr(src, torch.tensor([0, 3000])).tolist() == [100]


def test_a_narrow_index_does_not_overflow_when_folded():
    index = torch.full((4, 1), 200, dtype=torch.uint8)
    assert ts.scatter_sum(torch.ones(4, 1), index)[:, 200].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("repeated", [False, True])
def test_a_vector_is_never_expanded(repeated):
    src, index = torch.randn(6, 3), torch.tensor([0, 2, 2, 1, 0, 0])
    given = index[:, None].expand(6, 3) if repeated else index
    with torch.profiler.profile(profile_memory=True) as profile:
        result = ts.scatter_mean(src, given, 0)
    allocated = sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())
    assert allocated == result.nbytes + result.itemsize  # and the zero that it starts from


def test_the_first_of_a_tie_takes_the_gradient_and_out_comes_first():
    src = torch.tensor([3.0, 3.0, 1.0], requires_grad=True)
    start = torch.tensor([0.0, 1.0], requires_grad=True)
    values, arg = ts.scatter_max(src, torch.tensor([0, 0, 1]), out=start.clone())
    values.sum().backward()
    assert (arg.tolist(), src.grad.tolist(), start.grad.tolist()) == ([0, 3], [1, 0, 0], [0, 1])


@pytest.mark.parametrize("function", [ts.scatter_min, ts.scatter_max])
def test_nan_propagates_through_min_and_max(function):
    src, index = torch.tensor([1, nan, nan, 1]), torch.tensor([0, 0, 1, 2])
    expected = torch.tensor([nan, nan, 1]), torch.tensor([1, 2, 3])
    assert_same(function(src, index), expected)
    out = torch.tensor([0, nan, nan])
    assert_same(
        function(src, index, out=out), (torch.full((3,), nan), torch.tensor([1, 4, 4])), out
    )


def test_infinities():
    src, index = torch.tensor([-inf, -inf, 2, inf], requires_grad=True), torch.tensor([0, 1, 1, 2])
    assert ts.scatter_max(src, index)[0].tolist() == [-inf, 2, inf]
    assert ts.scatter_softmax(src, index)[:3].tolist() == [0, 0, 1]
    result = ts.scatter_logsumexp(src, index, dim_size=4)
    assert result.tolist() == [-inf, 2, inf, 0]
    assert torch.autograd.grad(result[:2].sum(), src)[0][:3].tolist() == [0, 0, 1]


def test_eps_joins_the_sum_of_shifted_exponentials():
    src, index = torch.tensor([5.0, 5.0], dtype=torch.float64), torch.tensor([0, 0])
    assert ts.scatter_logsumexp(src, index, eps=1).item() == pytest.approx(5 + math.log(3))
    assert ts.scatter_log_softmax(src, index, eps=1).tolist() == pytest.approx([-math.log(3)] * 2)


def test_biased_std_of_integers():
    result = ts.scatter_std(torch.tensor([1, 3, 7]), torch.tensor([0, 0, 1]), unbiased=False)
    torch.testing.assert_close(result, torch.tensor([1.0, 0.0]))


def test_out_may_be_src():
    for index in (torch.tensor([1, 2, 0]), torch.tensor([[1, 2, 0]] * 2)):
        x = torch.tensor([[1, 2, 4]] * 2)
        assert ts.scatter_add(x, index, out=x).tolist() == [[5, 3, 6]] * 2


@pytest.mark.parametrize("reduce", SEGMENT_REDUCERS)
def test_no_offsets_at_all(reduce):
    src, nothing = torch.zeros(0, 3, requires_grad=True), torch.zeros(0, dtype=torch.int64)
    ts.gather_csr(ts.segment_csr(src, nothing, reduce=reduce), nothing).sum().backward()
    assert src.grad.shape == (0, 3)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("name", [name for name in ts.__all__ if "softmax" not in name])
def test_a_bad_out_is_refused_and_unchanged(name, nested):
    call, src_shape, shape = call_of(name, nested)
    with torch.inference_mode():
        inference = torch.ones(shape)
    for out, error, words in [
        (torch.ones(shape).double(), sw.DTypeError, "out has dtype"),
        (torch.ones(7, 7), sw.ShapeError, "out has shape"),
        (torch.ones(7), sw.ShapeError, "out has 1 dims"),
        (torch.ones(shape, requires_grad=True), RuntimeError, "leaf"),
        (torch.ones(1).expand(shape), RuntimeError, "overlap|more than one element|share"),
        (inference, sw.StorageError, "inference"),
    ]:
        with pytest.raises(error, match=words):
            call(torch.randn(src_shape), out)
        assert (out == 1).all()
    with pytest.raises(ValueError, match="out is on meta"):
        call(torch.randn(src_shape), torch.ones(shape, device="meta"))


@pytest.mark.parametrize(
    ("names", "index", "error", "words"),
    [
        ("scatter", [0, 3, 1], sw.IndexRangeError, r"\[1\] = 3 is out of range"),
        ("scatter", [0, -1, 1], sw.IndexRangeError, r"\[1\] = -1 is out of range"),
        ("scatter", [0, 1], sw.ShapeError, "does not expand"),
        ("scatter|coo", [[0, 1, 3], [0, 0, 0]], sw.IndexRangeError, r"index\[0, 2\] = 3"),
        ("scatter|coo", [[0, 1, 2], [-1, 0, 0]], sw.IndexRangeError, r"index\[1, 0\] = -1"),
        ("scatter|coo|csr", [[0, 1, 2]] * 3, sw.ShapeError, "does not expand"),
        ("scatter|coo|csr", [[[0, 1, 2]]], sw.ShapeError, "has 3 dims but src has only 2"),
        ("scatter|coo|csr", [0.0, 1.0, 2.0], sw.DTypeError, "must hold integers"),
        ("coo|csr", 0, sw.ShapeError, "must have at least one dim"),
        ("csr", [[0, 2, 1, 3]], sw.IndexRangeError, r"not decrease, but indptr\[0, 2\] = 1"),
        ("csr", [0, 2, 1], sw.IndexRangeError, r"not decrease, but indptr\[2\] = 1"),
        ("csr", [[0, 1, 2, 4]], sw.IndexRangeError, r"from 0 to 3.*indptr\[0, 3\] = 4"),
        ("csr", [[-1, 1, 2, 3]], sw.IndexRangeError, r"indptr\[0, 0\] = -1"),
        ("csr", [[0, 3]], sw.ShapeError, "out has shape|indptr has 1 segments"),
    ],
)
def test_a_bad_index_is_named_and_changes_nothing(names, index, error, words):
    for name in ts.__all__:
        if "softmax" not in name and any(part in name for part in names.split("|")):
            out = torch.ones(2, 3)
            with pytest.raises(error, match=words):
                getattr(ts, name)(torch.randn(2, 3), torch.tensor(index), out=out)
            assert (out == 1).all()


def test_other_bad_arguments():
    src, index = torch.ones(3), torch.tensor([0, 1, 2])
    for call, error, words in [
        (lambda: ts.scatter(src, index, reduce="prod"), ValueError, "one of sum, add, mul"),
        (lambda: ts.segment_coo(src, index, reduce="mul"), ValueError, "not 'mul'"),
        (lambda: ts.segment_csr(src, index, reduce=None), ValueError, "not None"),
        (lambda: ts.scatter(src, index, dim=1), sw.IndexRangeError, "dim 1 is out of range"),
        (lambda: ts.scatter(src, index, dim_size=-1), sw.ShapeError, "must not be negative"),
        (lambda: ts.scatter(src, index, dim_size=2.5), sw.DTypeError, "must be an integer"),
        (lambda: ts.scatter(src.numpy(), index), sw.DTypeError, "src must be a torch tensor"),
        (lambda: ts.scatter(src, [0, 1, 2]), sw.DTypeError, "index must be a torch tensor"),
        (lambda: ts.scatter(src[0], index[0]), sw.ShapeError, "at least one dim"),
        (lambda: ts.scatter_mean(src > 0, index), sw.DTypeError, "no meaning"),
        (lambda: ts.scatter_softmax(index, index), ValueError, "must hold floats"),
        (lambda: ts.scatter_log_softmax(index, index), ValueError, "must hold floats"),
        (lambda: ts.scatter_logsumexp(index, index), ValueError, "must hold floats"),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.parametrize("name", [name for name in ts.__all__ if "csr" not in name])
def test_a_bad_index_is_reported_in_the_terms_of_the_call(name):
    function, src, index = getattr(ts, name), torch.ones(3), torch.tensor([0, 1, 3])
    words = rf"^{function.__name__}: index\[2\] = 3 is out of range for dim 0 of size 3"
    sized = {} if name == "gather_coo" else {"dim_size": 3}
    for options in [sized, *([] if "softmax" in name else [{"out": torch.ones(3)}])]:
        with pytest.raises(sw.IndexRangeError, match=words):
            function(src, index, **options)
    if "softmax" not in name:  # which explain does not draw
        steps = sw.explain(lambda: function(src, index, **sized)).steps
        assert isinstance(steps[-1].error, sw.IndexRangeError)

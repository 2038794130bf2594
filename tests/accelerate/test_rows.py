"""Deferred rows: when they stay deferred, and what they are to code that gets hold of them."""

import copy
import ctypes
import dataclasses
import gc
import io
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

from torch.utils.dlpack import from_dlpack, to_dlpack  # noqa: E402

from stridewise._accelerate import sorts  # noqa: E402
from stridewise._native import reuse  # noqa: E402
from tests.accelerate.graphs import graph, largest_allocation, sums  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

MESSAGES = {
    "plain": lambda rows, others, w: rows.relu() * 2,
    "weighted": lambda rows, others, w: rows * w,
    "in place": lambda rows, others, w: rows.mul_(w.detach()),
    "divided": lambda rows, others, w: rows / (w + 1) * 2,
    "gated": lambda rows, others, w: (rows + others).sigmoid() * rows,
    "heads": lambda rows, others, w: (rows.view(-1, 4, 16) * w[:, None]).flatten(1),
    "dot": lambda rows, others, w: rows * (rows * others).sum(1, keepdim=True).sigmoid(),
    "norm": lambda rows, others, w: (
        (rows - others) / ((rows - others).norm(dim=1, keepdim=True) + 1)
    ),
    "halves": lambda rows, others, w: torch.cat([rows[:, 32:] * others[:, :32], others[:, 32:]], 1),
}


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
@pytest.mark.parametrize("name", MESSAGES)
def test_the_messages_are_written_out_in_neither_pass(name, reduce):
    def model(x, w):
        messages = MESSAGES[name](x[sources], x[targets], w)
        index = targets[:, None].expand_as(messages)
        return torch.zeros_like(x).scatter_reduce(0, index, messages, reduce, include_self=False)

    def gradients(function):
        return torch.autograd.grad(function(*given).sum(), given, materialize_grads=True)

    x, sources, targets = graph(40_000, 64)
    given = x.requires_grad_(), torch.rand(40_000, 1).double().requires_grad_()
    fast = sw.accelerate(model)
    assert largest_allocation(lambda: gradients(fast)) < 40_000 * 64 * 8 / 4
    torch.testing.assert_close(gradients(fast), gradients(model))


def saved_and_loaded(rows):
    torch.save(rows, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def by_pointer(rows):
    return np.frombuffer(ctypes.string_at(rows.data_ptr(), rows.nbytes)).reshape(rows.shape)


def as_data(rows):
    other = torch.zeros(1, dtype=rows.dtype)
    other.data = rows
    return other


def with_new_data(rows):
    rows.data = rows.t()
    return rows * 2


class Subclass(torch.Tensor):
    pass


USES = {
    "numpy": lambda rows: rows.numpy(),
    "numpy, unbound": lambda rows: torch.Tensor.numpy(rows),
    "asarray": np.asarray,
    "tolist": lambda rows: rows.tolist(),
    "repr": repr,
    "item": lambda rows: rows[3, 1].item(),
    "pointer": by_pointer,
    "storage": lambda rows: bytes(rows.untyped_storage()[:64].tolist()),
    "DLPack": np.from_dlpack,
    "DLPack, from C++": lambda rows: from_dlpack(to_dlpack(rows)),
    "pickle": lambda rows: pickle.loads(pickle.dumps(rows)),
    "save": saved_and_loaded,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "parameter": lambda rows: torch.nn.Parameter(rows) * 1,
    "as data": as_data,
    "new data": with_new_data,
    "set_": lambda rows: rows.new_empty(0).set_(rows),
    "t_": lambda rows: rows.t_() + 0,
    "resize_": lambda rows: rows.resize_(3, 5) + 0,
    "out=": lambda rows: torch.ones(3, out=rows.resize_(0)) + 0,
    "apply_": lambda rows: rows[:2].apply_(abs),
    "shared": lambda rows: rows.share_memory_().is_shared(),
    "subclass": lambda rows: type(rows + torch.ones(()).as_subclass(Subclass)).__name__,
    "sparse": lambda rows: rows.to_sparse().to_dense(),
    "func.grad": torch.func.grad(lambda rows: rows.square().sum()),
    "our ops": lambda rows: sw.index_select(rows, 0, [5, 1]),
    "our ops, in place": lambda rows: sw.index_fill_(rows, 0, [1], 9.0)[:3],
    "a thread": lambda rows: list(ThreadPoolExecutor(4).map(torch.Tensor.neg, [rows] * 4)),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_rows_work_wherever_a_tensor_does(use, any_size):
    def model(x, sources, targets):
        rows = x[sources] + x[targets]
        x.zero_()
        return use(rows)

    x, *indices = graph(60)
    found, expected = (f(x.clone(), *indices) for f in (sw.accelerate(model), model))
    assert type(found) is type(expected)
    assert np.array_equal(*(x.detach() if torch.is_tensor(x) else x for x in (found, expected)))


@dataclasses.dataclass
class Output:
    rows: object
    total: object


def with_rows(x, sources, targets, retain=False):
    rows = x[sources] * 2
    total = x.index_add(0, targets, rows)
    if retain:
        rows.retain_grad()
    return Output(rows, total)


def test_rows_that_are_returned_or_kept_are_plain():
    kept, given = [], graph()
    assert type(sw.accelerate(with_rows)(*given).rows) is torch.Tensor
    sw.accelerate(lambda *given: kept.append(with_rows(*given).rows))(*given)
    with sw.accelerate():
        alive = with_rows(*given).rows
        assert type(alive) is not torch.Tensor
    for rows in (*kept, alive):
        assert type(rows) is torch.Tensor and torch.equal(rows, with_rows(*given).rows)


@pytest.mark.parametrize("retain", [False, True])
def test_the_gradient_of_returned_rows_counts_their_uses_inside(retain):
    found = []
    for model in (sw.accelerate(with_rows), with_rows):
        torch.manual_seed(0)
        x, *indices = graph()
        output = model(x.requires_grad_(), *indices, retain)
        loss = output.total.square().sum()
        if retain:
            loss.backward()
        found.append(output.rows.grad if retain else torch.autograd.grad(loss, output.rows)[0])
    assert type(found[0]) is torch.Tensor and torch.equal(*found)


def without_grad(function, *args):
    with torch.no_grad():
        return function(*args)


VIEWS = {
    "reshaped": lambda rows: rows.view(-1, 2, 4),
    "of a view": lambda rows: rows[:6, :2],
    "transposed": lambda rows: rows.t()[0],
    "narrowed": lambda rows: rows.narrow(1, 0, 4),
    "detached": lambda rows: rows.detach(),
    "without grad": lambda rows: without_grad(rows.view, -1, 2, 4),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("then", ["nothing", "write the base", "write the view"])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_rows_that_are_returned_with_a_view(view, then, any_size):
    def model(x):
        rows = x[sources] * 2
        return x.index_add(0, targets, rows * 3), rows, view(rows)

    def gradients(function):
        total, rows, part = function(x)
        assert type(rows) is type(part) is torch.Tensor
        torch.save(rows, io.BytesIO())
        try:
            if then != "nothing":
                (rows if then == "write the base" else part).mul_(3)
            return torch.autograd.grad(total.sum() + rows.sum() + (part * 5).sum(), (x, rows))
        except RuntimeError:  # torch refuses a write to some of these views
            return None

    x, sources, targets = graph(60)
    x.requires_grad_()
    torch.testing.assert_close(gradients(sw.accelerate(model)), gradients(model))


def test_leaves_and_gradients_made_of_rows_are_plain():
    def model(x, sources, targets):
        ones, given = torch.ones_like(x[sources], requires_grad=True), x[sources].clone()
        given.grad = x[sources]
        parameter = torch.nn.Parameter(x[sources])
        x.index_add(0, targets, x[sources] * ones * parameter).sum().backward()
        return parameter, ones, ones.grad, given.grad, parameter.grad

    given = graph()
    found, expected = sw.accelerate(model)(*given), model(*given)
    assert list(map(type, found)) == list(map(type, expected))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float32])
def test_a_count_keeps_its_dtype_once_the_index_is_sorted(dtype):
    def count(index):
        return torch.ones(50, dtype=dtype).index_add(0, index, torch.ones(len(index), dtype=dtype))

    fast, index = sw.accelerate(count), graph(1_000_000)[1]
    for _ in range(3):
        torch.testing.assert_close(fast(index), count(index))


def test_rows_that_become_a_leaf():
    def model(x, sources, targets):
        rows = x[sources].requires_grad_()
        return rows, x.index_add(0, targets, rows).square().sum()

    given = graph()
    (rows, loss), (plain_rows, plain_loss) = sw.accelerate(model)(*given), model(*given)
    (loss + plain_loss).backward()
    assert type(rows) is type(rows.grad) is torch.Tensor and torch.equal(rows.grad, plain_rows.grad)


@pytest.mark.parametrize("combine", [torch.add, torch.mul])
def test_an_operand_as_large_as_the_rows_gets_a_plain_gradient(combine):
    x, sources, targets = graph()
    edges = torch.ones(len(sources), 8, dtype=x.dtype, requires_grad=True)
    for finish in (lambda rows: x.index_add(0, targets, rows), lambda rows: rows.sum(1)):
        with sw.accelerate():
            (found,) = torch.autograd.grad(finish(combine(x[sources], edges)).sum(), edges)
            assert type(found) is torch.Tensor
        assert torch.equal(found, torch.ones_like(found) if combine is torch.add else x[sources])


def test_a_hook_on_the_saved_tensors_can_store_them():
    def gradient(model):
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: pickle.dumps(x.detach()), pickle.loads
        ):
            loss = model(x, *indices).square().sum()
        return torch.autograd.grad(loss, x)[0]

    x, *indices = graph()
    x.requires_grad_()
    assert torch.equal(gradient(sw.accelerate(sums)), gradient(sums))


def test_explain_can_watch_an_accelerated_model():
    given = graph()
    with sw.explain():
        found = sw.accelerate(sums)(*given)
    assert torch.equal(found, sums(*given))


@pytest.fixture
def sorted_lengths(monkeypatch):
    """The length of each index that is sorted from now on."""
    lengths, sort = [], sorts.sort_index
    monkeypatch.setattr(sorts, "sort_index", lambda x, n: lengths.append(len(x)) or sort(x, n))
    return lengths


def test_an_index_is_sorted_once_and_only_if_it_comes_again(sorted_lengths):
    fast, (x, *indices) = sw.accelerate(sums), graph()
    for _ in range(3):
        fast(x.requires_grad_(), *graph()[1:]).sum().backward()
    assert not sorted_lengths
    for _ in range(5):
        assert torch.equal(fast(x, *(index.clone() for index in indices)), sums(x, *indices))
    assert sorted_lengths == [130_000, 130_000]


def test_an_index_is_sorted_within_one_long_block(sorted_lengths):
    given = graph()
    with sw.accelerate():
        for _ in range(20):
            sums(*given)
    assert sorted_lengths == [130_000, 130_000]


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_an_index_changed_through_numpy_gives_the_new_result(dtype):
    fast, (x, *indices) = sw.accelerate(sums), graph()
    indices = [index.to(dtype) for index in indices]
    for step in range(12):
        if step % 3 == 2:
            values = indices[step % 2].numpy()
            values[1] = (values[1] + 1) % 50
        assert torch.equal(fast(x, *indices), sums(x, *indices))


@pytest.mark.parametrize(
    "change",
    [
        lambda index: index.data.add_(1).remainder_(50),
        lambda index: index.view(torch.float64)[1:9].zero_(),
        lambda index: sw.index_fill_(index, 0, [1, 2, 3], 0),
    ],
)
def test_an_index_changed_inside_the_model_gives_the_new_result(change):
    def model(x, sources, targets):
        x = sums(x, sources, targets)
        change(targets)
        return sums(x, sources, targets)

    fast, given = sw.accelerate(model), graph()
    for _ in range(4):
        assert torch.equal(*(f(*(x.clone() for x in given)) for f in (fast, model)))


def test_the_cache_is_bounded_and_keeps_no_tensor(monkeypatch):
    monkeypatch.setattr(reuse, "LIMIT", 17_000_000)
    fast = sw.accelerate(sums)
    for edges in range(130_000, 130_040):
        given = graph(edges)
        for _ in range(2):
            fast(*given)
    assert 2 <= sum(seen.sort is not None for seen in sorts._seen.values()) <= 4
    memory = [weakref.ref(x.untyped_storage()) for x in given]
    del given
    gc.collect()
    assert not any(each() for each in memory)
    sw.empty_cache()
    assert not sorts._seen


def test_the_report_gives_each_line_and_why(capsys):
    def model(x, sources, targets):
        total = x.index_add(0, targets, x[sources])
        rows = total[sources]
        few = total[targets[:3]]
        total[targets] = rows.cumsum(1)
        large = x[targets] + rows
        returned = x.index_select(0, targets)
        x.index_fill(0, targets, 1)
        return total.scatter_add(0, targets[:, None].expand_as(large), large), few, returned

    fast = sw.accelerate(model, report=True)
    for _ in range(2):
        fast(*graph())
    first = model.__code__.co_firstlineno
    assert capsys.readouterr().out.replace("accelerate/test_rows.py:", "").splitlines()[:-2] == [
        f"{first + 1}  total = x.index_add(0, targets, x[sources])",
        "    fused",
        f"{first + 2}  rows = total[sources]",
        "    replaced, but not fused: cumsum needs its result",
        f"{first + 3}  few = total[targets[:3]]",
        "    left to torch: it is small",
        f"{first + 4}  total[targets] = rows.cumsum(1)",
        "    left to torch: we have no faster form of x[key] = values with these arguments",
        f"{first + 5}  large = x[targets] + rows",
        "    fused",
        f"{first + 6}  returned = x.index_select(0, targets)",
        "    replaced, but not fused: its result is returned or kept",
        f"{first + 7}  x.index_fill(0, targets, 1)",
        "    left to torch: we have no faster form of index_fill with these arguments",
    ]

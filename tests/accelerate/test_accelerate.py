"""What `accelerate` returns, what it remembers, what it reports, and how it fails."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref
from functools import partial

import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

from stridewise._accelerate import sorts  # noqa: E402
from stridewise._accelerate.backend import backend  # noqa: E402
from stridewise._accelerate.report import Report  # noqa: E402
from stridewise._native import reuse  # noqa: E402


def sums(x, sources, targets):
    return torch.zeros_like(x).index_add_(0, targets, x.index_select(0, sources))


def graph(edges=130_000):
    return torch.randint(9, (50, 8)).double(), *(torch.randint(50, (edges,)) for _ in range(2))


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8).double()

    def forward(self, x, sources, targets):
        return self.linear(sums(x, sources, targets))


@pytest.fixture
def sorted_lengths(monkeypatch):
    """The length of each index that is sorted from now on."""
    lengths, sort = [], sorts.sort_index
    monkeypatch.setattr(sorts, "sort_index", lambda x, n: lengths.append(len(x)) or sort(x, n))
    return lengths


def test_a_module_stays_what_it_was(sorted_lengths):
    model, given = Layer(), graph()
    fast = sw.accelerate(sw.accelerate(model))
    assert isinstance(fast, Layer) and repr(fast) == repr(model) and type(model) is Layer
    assert list(fast.state_dict()) == ["linear.weight", "linear.bias"]
    assert fast.eval() is fast and not model.training and fast.linear is model.linear
    assert torch.equal(model(*given), model(*given)) and not sorted_lengths
    for twin in (fast, fast.forward, copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        sw.empty_cache()
        sorted_lengths.clear()
        for _ in range(2):
            torch.testing.assert_close(twin(*given), model(*given))
        assert sorted_lengths
    assert copy.deepcopy(fast).linear.weight is not model.linear.weight
    assert not torch.equal(type(fast)()(*given), model(*given))


def test_a_model_runs_as_it_is_while_its_indexing_is_small():
    def model(x, sources, targets):
        return sums(x, sources, targets), torch.compiler.is_compiling()

    fast = sw.accelerate(model)
    captured = [fast(*graph(edges))[1] for edges in (900, 1000, 800, 130_000, 130_000, 700)]
    assert captured == [True, False, False, True, True, False]


def test_hooks_run_once():
    model, calls = Layer(), []
    fast = sw.accelerate(model)
    fast.register_forward_hook(lambda *_: calls.append(1))
    fast(*graph())
    assert calls == [1]
    fast.linear.register_forward_hook(lambda *_: calls.append(2))
    fast(*graph())
    assert calls == [1, 2, 1]


def test_modules_that_copy_themselves_in_their_own_way():
    x, layers = torch.ones(2, 2), torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
    assert torch.equal(copy.deepcopy(sw.accelerate(torch.fx.symbolic_trace(layers)))(x), layers(x))
    assert torch.equal(pickle.loads(pickle.dumps(sw.accelerate(layers)[:1]))(x), layers[0](x))


@pytest.mark.parametrize("model", [3, None, Layer])
def test_only_a_module_or_function_is_taken(model):
    with pytest.raises(sw.DTypeError, match="accelerate: takes a torch module or a function"):
        sw.accelerate(model)


def test_torch_finds_the_backend_with_no_import():
    program = (
        "import sys, torch\n"
        "f = torch.compile(lambda x, i: x[i], backend='stridewise')\n"
        "y = f(torch.ones(9, 99, requires_grad=True), torch.zeros(9999, dtype=int))\n"
        "assert y.grad_fn.name() == 'StridewiseIndexSelectBackward'"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_index_is_sorted_once_and_only_if_it_comes_again(sorted_lengths):
    fast, (x, *indices) = sw.accelerate(sums), graph()
    for _ in range(3):
        fast(*graph())
    assert not sorted_lengths
    for _ in range(5):
        assert torch.equal(fast(x, *(index.clone() for index in indices)), sums(x, *indices))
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


@pytest.mark.parametrize("value", [50, -1])
@pytest.mark.parametrize("which", [1, 2])
def test_a_bad_index_raises_torchs_own_error(which, value):
    fast, given = sw.accelerate(sums), graph()
    for _ in range(3):
        fast(*given)
    given[which].numpy()[1] = value
    with pytest.raises((IndexError, RuntimeError)) as expected:
        sums(*given)
    for _ in range(3):
        with pytest.raises(expected.type) as found:
            fast(*given)
        assert (found.type, str(found.value)) == (expected.type, str(expected.value))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x, i: x.index_select(5, i),
        lambda x, i: x[i.float()],
        lambda x, i: x[i, i, i],
        lambda x, i: x.index_add(0, i, x),
        lambda x, i: x.gather(0, i),
        lambda x, i: x.scatter_add(0, i[:, None], x[i].float()),
        lambda x, i: x.requires_grad_().index_add_(0, i, x[i]),
    ],
)
def test_a_mistake_keeps_its_class(mistake):
    with pytest.raises((IndexError, RuntimeError)) as expected:
        mistake(*graph()[:2])
    with pytest.raises(expected.type):
        sw.accelerate(mistake)(*graph()[:2])


def test_the_cache_is_bounded_and_keeps_no_tensor(monkeypatch):
    monkeypatch.setattr(reuse, "LIMIT", 17_000_000)
    fast = sw.accelerate(sums)
    for edges in range(130_000, 130_040):
        given = graph(edges)
        for _ in range(2):
            fast(*given)
    kept = [sort for sort in sorts._sorts.values() if sort is not None]
    assert 2 <= len(kept) <= 4
    memory = [weakref.ref(x.untyped_storage()) for x in given]
    del given
    gc.collect()
    assert not any(each() for each in memory)
    sw.empty_cache()
    assert not sorts._sorts


def test_the_messages_are_never_written_out():
    x, sources, targets = graph()
    fast = sw.accelerate(lambda x, w: torch.zeros_like(x).index_add_(0, targets, x[sources] * w))
    given = x.requires_grad_(), torch.rand(130_000, 1).double().requires_grad_()
    fast(*given)
    with torch.profiler.profile(profile_memory=True) as profile:
        fast(*given).sum().backward()
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 130_000 * 8 * 4


def test_a_softmax_of_nothing_but_minus_infinity_is_still_nan(any_size):
    def softmax(s, i):
        peaks = s.new_full((2,), -torch.inf).scatter_reduce(0, i, s, "amax")
        powers = torch.exp(s - peaks.gather(0, i))
        return powers / s.new_zeros(2).scatter_add(0, i, powers)[i]

    fast, index = sw.accelerate(softmax), torch.tensor([0, 1, 1])
    for first in (1.0, -torch.inf):
        scores = torch.tensor([first, 2, 3], requires_grad=True)
        torch.testing.assert_close(
            found := fast(scores, index), softmax(scores, index), equal_nan=True
        )
        assert ("Softmax" in found.grad_fn.next_functions[0][0].name()) == (first == 1)


@pytest.mark.parametrize(
    "key",
    [
        lambda i, mask: mask,
        lambda i, mask: (..., mask[0, 0]),
        lambda i, mask: (slice(None), mask[0]),
        lambda i, mask: (i[:, None], slice(1, None, 2), -i),
        lambda i, mask: (None, i.view(2, 2), None),
        lambda i, mask: (slice(None), i, i),
        lambda i, mask: (..., i, slice(None)),
    ],
)
def test_keys_pick_what_torch_picks(key, any_size, capsys):
    def picked(x, i, mask):
        return x[key(i, mask)]

    x = torch.randn(4, 4, 4, requires_grad=True)
    fast = torch.compile(picked, backend=partial(backend, report=Report()), fullgraph=True)
    given = x, torch.tensor([3, 0, 0, 1]), x > 0
    found, expected = fast(*given), picked(*given)
    torch.testing.assert_close(found, expected, check_stride=True)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in (found, expected)))
    assert "replaced" in capsys.readouterr().out


def test_under_transforms_and_off_the_cpu_torch_runs_it():
    x, *indices = graph()
    each = torch.vmap(lambda x: x.index_add(0, indices[1], x[indices[0]]))
    batch = torch.stack([x, -x])
    assert torch.equal(sw.accelerate(each)(batch), each(batch))
    assert sw.accelerate(sums)(*(t.to("meta") for t in graph())).is_meta


def test_our_own_ops_may_be_in_the_model():
    x, sources, targets = graph()

    def model(x):
        picked = x[sources]
        sw.index_fill_(x, 0, targets[:9], 7.0)
        return sw.aggregate(picked, targets, size=50) + x.index_add(0, targets, picked)

    assert torch.equal(sw.accelerate(model)(x.clone()), model(x))


def test_the_report_gives_each_line_and_why(capsys):
    def model(x, sources, targets):
        total = x.index_add(0, targets, x[sources])
        picked = total[sources]
        few = total[targets[:3]]
        total[targets] = picked.relu()
        return total, few

    fast = sw.accelerate(model, report=True)
    for _ in range(2):
        fast(*graph())
    first = model.__code__.co_firstlineno
    assert capsys.readouterr().out.replace("accelerate/test_accelerate.py:", "").splitlines() == [
        f"{first + 1}  total = x.index_add(0, targets, x[sources])",
        "    fused",
        f"{first + 2}  picked = total[sources]",
        "    replaced, but not fused: relu needs its result",
        f"{first + 3}  few = total[targets[:3]]",
        "    left to torch: it is small",
        f"{first + 4}  total[targets] = picked.relu()",
        "    left to torch: we have no faster form of x[key] = values with these arguments",
    ]


def test_both_runs_of_a_checkpoint_take_one_route():
    from torch.utils.checkpoint import checkpoint

    fast = sw.accelerate(lambda x, i, j: torch.zeros_like(x).index_add(0, j, x[i]))
    sources, targets = torch.zeros(20_000, dtype=int), torch.ones(20_000, dtype=int)
    for _ in range(3):
        x = torch.ones(2, 32, requires_grad=True)
        checkpoint(fast, x, sources, targets, use_reentrant=False).sum().backward()
        assert x.grad[:, 0].tolist() == [20_000, 0]

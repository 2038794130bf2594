"""What `accelerate` returns behaves as what it was given does."""

import abc
import copy
import gc
import inspect
import io
import pickle
import subprocess
import sys
import weakref
from functools import partial
from pathlib import Path

import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

from tests.accelerate.graphs import graph, largest_allocation, sums  # noqa: E402
from tests.torch_versions import HAS_TORCHSCRIPT, needs_torch, needs_torchscript  # noqa: E402

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8).double()

    def encode(self, x, sources, targets):
        return self.linear(sums(x, sources, targets))

    def forward(self, x, sources, targets):
        return self.encode(x, sources, targets)


class Decorated(Layer):
    @sw.accelerate
    def forward(self, x, sources, targets):
        return self.encode(x, sources, targets)


@sw.accelerate()
def decorated(x, sources, targets):
    """Its own words."""
    return sums(x, sources, targets)


def is_fused(model, edges=130_000):
    """Whether a call gets by with no tensor as large as its messages."""
    return largest_allocation(partial(model, *graph(edges))) < edges * 8 * 8


def repickled(value):
    return pickle.loads(pickle.dumps(value))


def test_a_module_stays_what_it_was():
    model, given = Layer(), graph()
    fast = sw.accelerate(sw.accelerate(model))
    assert isinstance(fast, Layer) and repr(fast) == repr(model) and type(model) is Layer
    assert list(fast.state_dict()) == ["linear.weight", "linear.bias"]
    assert inspect.signature(fast.forward) == inspect.signature(model.forward)
    assert fast.eval() is fast and not model.training and fast.linear is model.linear
    assert not is_fused(model)
    for twin in (fast, fast.forward, copy.copy(fast), copy.deepcopy(fast), repickled(fast)):
        torch.testing.assert_close(twin(*given), model(*given))
        assert is_fused(twin)
    assert copy.deepcopy(fast).linear.weight is not model.linear.weight
    assert type(type(fast)()) is Layer


def test_a_module_that_an_earlier_release_saved_opens():
    stored = torch.load(Path(__file__).with_name("accelerated-1.pt"), weights_only=False)
    fast = stored["model"]
    assert isinstance(fast, nn.Sequential) and type(fast) is not nn.Sequential
    torch.testing.assert_close(fast(stored["input"]), stored["output"])


def test_a_handle_is_freed_at_once():
    gc.disable()
    try:
        fast = sw.accelerate(Layer())
        fast(*graph())
        weight = weakref.ref(fast.linear.weight)
        del fast
        assert weight() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("copied", [copy.deepcopy, repickled])
@pytest.mark.parametrize("method", ["encode", "forward"])
def test_a_copy_of_a_model_with_an_accelerated_method_is_independent(method, copied):
    model = Layer()
    setattr(model, method, sw.accelerate(getattr(model, method)))
    twin = copied(model)
    twin(*graph()).sum().backward()
    assert model.linear.weight.grad is None and twin.linear.weight.grad is not None
    assert is_fused(twin)


def test_a_shallow_copy_has_a_mode_of_its_own():
    model = Layer()
    fast = sw.accelerate(model)
    twin = copy.copy(fast).eval()
    assert model.training and fast.training and not twin.training and twin.linear is model.linear


@pytest.mark.parametrize("through_handle", [True, False])
@pytest.mark.parametrize("norm", [nn.utils.parametrizations.weight_norm, nn.utils.weight_norm])
def test_weight_norm(norm, through_handle):
    model, x = nn.Linear(3, 3), torch.randn(2, 3)
    fast, expected = sw.accelerate(model), model(x)
    norm(fast if through_handle else model)
    torch.testing.assert_close([fast(x), model(x), fast.weight], [expected, expected, model.weight])
    assert fast.state_dict().keys() == model.state_dict().keys() != {"weight", "bias"}
    if through_handle and norm is not nn.utils.weight_norm:
        nn.utils.parametrize.remove_parametrizations(fast, "weight")
        assert type(model) is nn.Linear and isinstance(fast.weight, nn.Parameter)


def test_forward_can_be_wrapped():
    fast = sw.accelerate(nn.Identity())
    forward = fast.forward
    fast.forward = lambda x: forward(x) + 1
    assert fast(1) == fast.forward(1) == 2


def test_a_lazy_module():
    fast = sw.accelerate(nn.LazyLinear(2))
    assert fast(torch.ones(1, 3)).shape == (1, 2) and fast.weight.shape == (2, 3)


def test_no_subclass_is_seen():
    made = []

    class Registry(abc.ABCMeta):
        def __init__(cls, *args, **kwargs):
            made.append(cls)

    class Base(nn.Module, metaclass=Registry):
        def __init_subclass__(cls, *, name):
            made.append(name)

    class Model(Base, name="model"):
        def forward(self, x):
            return x + 1

    before = list(made)
    fast = sw.accelerate(Model())
    assert made == before and not Model.__subclasses__()
    assert isinstance(fast, Base) and fast(1) == 2


def test_a_handle_follows_changes_to_the_class():
    class Model(nn.Sequential):
        limit = 1

        def size(self):
            return super().__len__()

    fast = sw.accelerate(Model(nn.ReLU()))
    assert (fast.size(), fast.limit, len(fast)) == (1, 1, 1)
    Model.size, Model.limit, Model.added = lambda self: 2, 3, 4
    assert (fast.size(), fast.limit, type(fast).limit, fast.added) == (2, 3, 3, 4)
    del Model.size
    assert not hasattr(fast, "size")


def test_a_method_that_calls_the_module_is_accelerated():
    class Model(Layer):
        def step(self, *given):
            return self(*given).sum()

    assert is_fused(sw.accelerate(Model()).step)


def test_dropping_a_handle_does_not_finalise_the_module():
    closed = []

    class Model(nn.Identity):
        def __del__(self):
            closed.append(True)

    model = Model()
    sw.accelerate(model)
    assert not closed
    del model
    assert closed == [True]


def test_a_module_with_slots():
    class Slotted(nn.Module):
        __slots__ = ("step",)

        def forward(self, x):
            return x + self.step

    model = Slotted()
    model.step = 2
    fast = sw.accelerate(model)
    assert isinstance(fast, Slotted) and fast(1) == 3 and fast.step == 2


def test_modules_that_copy_themselves_in_their_own_way():
    x, layers = torch.ones(2, 2), nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    assert torch.equal(copy.deepcopy(sw.accelerate(torch.fx.symbolic_trace(layers)))(x), layers(x))
    assert torch.equal(repickled(sw.accelerate(layers)[:1])(x), layers[0](x))
    if HAS_TORCHSCRIPT:
        assert torch.equal(sw.accelerate(torch.jit.script(layers))(x), layers(x))


def test_decorators():
    assert is_fused(decorated) and is_fused(Decorated()) and is_fused(repickled(Decorated()))
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Its own words.")
    assert repickled(decorated) is decorated and is_fused(repickled(sw.accelerate(sums)))


@pytest.mark.parametrize("model", [3, None, Layer])
def test_only_a_module_or_function_is_taken(model):
    with pytest.raises(sw.DTypeError, match="accelerate: takes a torch module or a function"):
        sw.accelerate(model)


def test_an_argument_that_holds_itself():
    loop = {"x": torch.ones(2)}
    loop["self"] = loop
    fast = sw.accelerate(lambda given: given["self"]["x"] + 1)
    assert [fast(loop).tolist() for _ in range(3)] == [[2, 2]] * 3


def exported(model, given):
    return torch.export.export(model, given).module()


def exported_strictly(model, given):
    return torch.export.export(model, given, strict=True).module()


def traced(model, given):
    needs_torchscript()
    return torch.jit.trace(model, given)


def saved_script(model, given):
    needs_torchscript()
    torch.jit.save(torch.jit.script(model), file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


def compiled(model, given):
    return torch.compile(model, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize("convert", [saved_script, traced, exported, exported_strictly, compiled])
def test_a_tracer_gets_the_model_as_it_is(convert, capsys):
    model, given = Layer(), graph()
    torch.testing.assert_close(
        convert(sw.accelerate(model, report=True), graph())(*given), model(*given)
    )
    said = capsys.readouterr().out
    assert convert is saved_script or "left to torch: it is under torch.compile, a tracer" in said


@pytest.mark.parametrize("convert", [saved_script, traced, compiled])
def test_a_tracer_gets_a_function_as_it_is(convert):
    given = graph()
    assert torch.equal(convert(sw.accelerate(sums), graph())(*given), sums(*given))


@pytest.mark.parametrize("convert", [compiled, exported, exported_strictly])
def test_a_traced_model_can_hold_a_handle(convert):
    if convert is exported_strictly:
        needs_torch("2.11", "strict export cannot read a handle's other methods")

    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = sw.accelerate(Layer())

        def forward(self, *given):
            return self.layer(*given) + self.layer.encode(*given)

    model, given = Outer(), graph()
    converted = convert(model, graph())
    torch.testing.assert_close(converted(*given), model(*given))
    assert len(list(converted.parameters())) == 2


def test_a_block_under_the_compiler():
    def model(*given):
        with sw.accelerate():
            return sums(*given)

    given = graph()
    assert torch.equal(torch.compile(model, backend="aot_eager")(*given), sums(*given))


def test_a_compiled_function_inside_the_model():
    inner = torch.compile(lambda rows, x, index: rows.sin() + x[index], backend="aot_eager")

    def model(x, sources, targets):
        return x.index_add(0, targets, inner(x[sources], x, targets))

    given = graph()
    torch.testing.assert_close(sw.accelerate(model)(*given), model(*given))


def test_under_transforms_and_off_the_cpu_torch_runs_it(report):
    x, *indices = graph()
    fast, batch = (
        partial(sw.accelerate(sums, report=True), sources=indices[0], targets=indices[1]),
        torch.stack([x, -x]),
    )
    assert torch.equal(torch.vmap(fast)(batch)[1], -sums(x, *indices))
    assert torch.equal(
        torch.func.grad(lambda x: fast(x).sum())(x)[:, 0], indices[0].bincount().double()
    )
    assert torch.equal(torch.func.jvp(fast, (x,), (x,))[1], sums(x, *indices))
    assert all("a torch.func transform" in outcome for _, outcome in report() or [("", "")])
    assert sw.accelerate(sums, report=True)(*(t.to("meta") for t in graph())).is_meta
    assert {outcome for _, outcome in report()} == {"left to torch: it is off the CPU, or sparse"}


def test_blocks_and_calls_nest(report):
    given, block = graph(), sw.accelerate(report=True)
    with block, block, sw.accelerate():
        found = sw.accelerate(sums, report=True)(*given)
    assert torch.equal(found, sums(*given)) and {outcome for _, outcome in report()} == {"fused"}


def run_python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_torch_finds_the_backend_with_no_import():
    run_python(
        "import torch\n"
        "def f(x, i): return x.index_add(0, i, x[i])\n"
        "fast = torch.compile(f, backend='stridewise')\n"
        "given = torch.ones(9, 99), torch.zeros(19999, dtype=int)\n"
        "assert torch.equal(fast(*given), f(*given))\n"
        "with torch.profiler.profile(profile_memory=True) as profile: fast(*given)\n"
        "assert max(x.nbytes() for x in profile.profiler.kineto_results.events()) < 9999 * 99"
    )


def test_the_compiler_is_not_imported_and_nothing_global_changes():
    run_python(
        """
import gc, sys, contextvars, warnings, pytest, torch
import sympy  # which adds a warning filter, and which torch imports for any tensor subclass
import stridewise as sw

def state():
    hooks = [repr(x) for name, x in vars(torch.nn.modules.module).items() if "_global" in name]
    return (
        dict(vars(torch.Tensor)), dict(vars(torch.nn.Module)), hooks, list(warnings.filters),
        torch.get_rng_state().tolist(), torch.is_grad_enabled(), torch.get_num_threads(),
        torch.overrides.has_torch_function((torch.ones(1),)), sys.gettrace(), sys.getprofile(),
    )

def f(x, i):
    return x.index_add(0, i, (x[i] * x[i, :1]).sigmoid())

given = torch.ones(9, 99, requires_grad=True), torch.zeros(19999, dtype=int)
before, fast = state(), sw.accelerate(f)
fast(*given).sum().backward()
with sw.accelerate():
    f(*given).sum().backward()
assert state() == before and "torch._dynamo" not in sys.modules
with pytest.raises(ValueError):
    torch.distributions.Normal(0.0, -1.0)

def objects_after(calls):
    for _ in range(calls):
        fast(given[0], given[1][:9])
    for _ in range(calls // 20):
        fast(*given).sum().backward()
    gc.collect()
    return len(gc.get_objects()), len(contextvars.copy_context())

first, later = objects_after(100), objects_after(1000)
assert later[0] - first[0] < 20 and later[1] == first[1], (first, later)
"""
    )

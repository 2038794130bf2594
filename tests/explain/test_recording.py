"""What becomes a step, and that recording leaves the user's program as it was."""

import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import stridewise as sw
from stridewise._explain.record.ledger import MOST_STEPS
from stridewise._listening import listeners
from stridewise.compat import paddle


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["stridewise", "torch"])
def lib(request):
    return pytest.importorskip(request.param)


def ops(explanation):
    return [step.op for step in explanation.steps]


def names(explanation):
    return [step._record.site.names for step in explanation.steps]


def python(code):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, encoding="utf-8", check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_steps_their_costs_and_the_result(lib):
    def program(x):
        y = x.T[1:].unsqueeze(0)
        print(y)
        return lib.flatten(y * 2 + y).contiguous()

    x = lib.arange(12).view(3, 4)
    explanation = sw.explain(program, x)
    assert [(step.op, step.bytes_copied) for step in explanation.steps] == [
        ("T", 0),
        ("__getitem__", 0),
        ("unsqueeze", 0),
        ("flatten", 72),
        ("contiguous", 0),
    ]
    assert lib.equal(explanation.result, program(x))


def test_indexing_by_an_array_is_a_copy(lib):
    x, i = lib.arange(4), lib.tensor([[3, 1], [0, 0]])
    steps = sw.explain(lambda: (x[i[0]], x[x > 0])).steps
    assert [step.bytes_copied for step in steps] == [0, 16, 24]
    assert [step.sources(0) for step in steps[1:]] == [[("input", (3,))], [("input", (1,))]]


def test_the_users_names(lib):
    def program(table, picks, shape):
        rows = lib.gather(index=picks, input=table, dim=0)
        flat = rows.view(*shape)
        wide = (
            flat
            .unsqueeze(0)
            .t()
        )  # fmt: skip
        名前 = wide[1:]
        return 名前

    assert names(sw.explain(program, lib.ones(2, 2), lib.tensor([[1, 0]]), (2,))) == [
        {"input": "table", "index": "picks", "out": "rows"},
        {"input": "rows", "out": "flat"},
        {"input": "flat"},
        {"out": "wide"},
        {"input": "wide", "out": "名前"},
    ]


def test_compat_is_recorded_at_the_users_line_under_the_users_names():
    def program():
        x, rows = paddle.ones([5, 3]), paddle.to_tensor([0, 4, 2])
        value = paddle.to_tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]], dtype=paddle.float32)
        y = paddle.index_add(x, rows, 0, value)
        return paddle.take_along_axis(y, paddle.to_tensor([[1, 2, 4]]), 0)

    explanation = sw.explain(program)
    assert ops(explanation) == ["index_add", "take_along_axis"]
    assert names(explanation)[0] == {"input": "x", "index": "rows", "source": "value", "out": "y"}
    assert explanation.steps[0].sources((4, 1)) == [("input", (4, 1)), ("source", (1, 1))]
    assert "take_along_axis (gather) along dim 0" in str(explanation)
    assert "y = paddle.index_add(x, rows, 0, value)" in str(explanation)


def test_real_paddle_tensors():
    real = pytest.importorskip("paddle")
    explanation = sw.explain(sw.index_select, real.to_tensor([[1.0, 2], [3, 4]]), 0, [1])
    assert (explanation.steps[0].sources((0, 1)), explanation.steps[0].bytes_copied) == (
        [("input", (1, 1))],
        8,
    )


def test_ops_inside_ours_and_their_backward_are_not_steps(torch):
    def program():
        x = torch.ones(4, 2, requires_grad=True)
        sw.aggregate(x, torch.tensor([0, 1, 1, 0]), "mean").sum().backward()
        return x.grad

    explanation = sw.explain(program)
    assert ops(explanation) == ["aggregate"]
    assert torch.equal(explanation.result, program())


def test_values_are_kept_as_they_were(lib):
    def program():
        x = lib.tensor([10, 20, 30])
        x.index_add_(0, lib.tensor([1, 1]), lib.tensor([4, 7]))
        x[:] = 0

    assert "= 20 + 4 + 7 = 31" in str(sw.explain(program))


def test_operands_that_the_op_overwrites():
    x = np.array([1, 2, 4])
    assert "input[0] + source[2] = 1 + 4 = 5" in str(sw.explain(sw.index_add_, x, 0, [1, 2, 0], x))
    y = np.array([10, 20, 30])
    assert "input[0] = 10" in str(sw.explain(lambda: sw.index_select(y, 0, [2, 0, 1], out=y)))


def test_recording_leaves_a_tensor_able_to_grow(lib):
    def program():
        x = lib.arange(4)
        x.view(2, 2).gather(0, lib.tensor([[1, 0]]))
        x.scatter_add_(0, lib.tensor([1]), lib.tensor([5]))
        for failing in (lambda: x.view(3)), (lambda: x.gather(0, lib.tensor([9]))):
            with pytest.raises(RuntimeError):
                failing()
        return x.resize_(50).resize_(100).shape

    gc.disable()
    try:
        assert sw.explain(program).result == (100,)
    finally:
        gc.enable()


def test_no_array_is_kept_alive():
    x, index = np.ones((3, 2)), np.array([1, 1, 0])
    watched = weakref.ref(x), weakref.ref(index)
    explanation = sw.explain(
        lambda a, i: sw.index_add(a, 0, i, sw.index_select(a, 0, i)).sum(), x, index
    )
    del x, index
    assert [ref() for ref in watched] == [None, None]
    assert len(explanation.steps) == 2


def test_other_threads_are_not_recorded(lib):
    def program(x):
        thread = threading.Thread(target=x.view, args=(2, 2))
        thread.start()
        thread.join()
        x.unsqueeze(0)

    assert ops(sw.explain(program, lib.arange(4))) == ["unsqueeze"]


def test_nothing_stays_on_afterwards(torch):
    finders = list(sys.meta_path)
    with pytest.raises(ZeroDivisionError):
        sw.explain(lambda: torch.ones(2).view(2, 1).numel() / 0)
    assert not listeners
    assert not torch.overrides.has_torch_function((torch.ones(1),))
    assert sys.meta_path == finders


def test_a_failed_step_is_recorded_and_not_raised(lib):
    explanation = sw.explain(lambda x: x.t().view(-1), lib.ones(2, 3))
    assert explanation.result is None
    assert [type(step.error) is type(None) for step in explanation.steps] == [True, False]
    with pytest.raises(sw.StridewiseError, match="failed"):
        explanation.steps[1].sources(0)


def test_the_user_can_still_catch_it(lib):
    def program(x):
        try:
            return x.view(-1)
        except RuntimeError:
            return x.reshape(-1)

    explanation = sw.explain(program, lib.ones(2, 3).t())
    assert (ops(explanation), explanation.result.shape) == (["view", "reshape"], (6,))


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        (None, 0, [0]),
        ([1], "0", [0]),
        ([1], 5, [0]),
        ([1], 0, [0.5]),
        ([1], 0, None),
        ([[1], [1, 2]], 0, [0]),
    ],
)
def test_bad_arguments_give_the_ops_own_error(arguments):
    with pytest.raises(Exception) as raised:
        sw.gather(*arguments)
    explanation = sw.explain(sw.gather, *arguments)
    assert repr(explanation.steps[0].error) == repr(raised.value)
    assert "gather: failed" in str(explanation)


def test_past_the_limit_only_the_summary_grows(lib):
    def program(x):
        for _ in range(MOST_STEPS + 50):
            x.contiguous()
        x.view(4)

    explanation = sw.explain(program, lib.ones(2, 2).t())
    assert ops(explanation) == ["contiguous"] * MOST_STEPS + ["view"]
    assert "cannot merge" in str(explanation)
    assert "50 later steps counted, not drawn" in " ".join(str(explanation).split())
    assert f"{MOST_STEPS + 51} steps copied {(MOST_STEPS + 50) * 16:,} bytes" in str(explanation)


def test_a_model_shows_its_hidden_copy(torch):
    class Heads(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.project, self.flatten = torch.nn.Linear(16, 16), torch.nn.Flatten()

        def forward(self, x):
            heads = self.project(x).view(2, 8, 4, 4).transpose(1, 2)
            return self.flatten(heads.softmax(-1).transpose(1, 2))

    model, x = Heads(), torch.randn(2, 8, 16)
    explanation = sw.explain(model, x)
    assert torch.equal(explanation.result, model(x))
    summary = str(explanation).partition("Bytes copied, by line")[2]
    assert "1,024" in summary
    assert "return self.flatten(" in summary


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_fused_attention_gives_the_same_bits(torch):
    layer = torch.nn.TransformerEncoderLayer(32, 4, batch_first=True)
    model, x = torch.nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 5, 32)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])

    @torch.no_grad()
    def program():
        with pytest.raises(RuntimeError, match="embed_dim"):
            model(x[..., :8])
        return model(x, src_key_padding_mask=padding).flatten()

    explanation = sw.explain(program)
    assert torch.equal(explanation.result, program())
    assert ops(explanation) == ["__getitem__", "flatten"]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_traced_model_runs_as_it_would(torch):
    pytest.importorskip("tests.torch_versions").needs_torchscript()
    model, x = torch.nn.Flatten(0), torch.arange(6).view(2, 3).t()
    assert torch.equal(sw.explain(lambda: torch.jit.trace(model, x)(x)).result, model(x))


def test_tensors_whose_values_cannot_be_read(torch, request):
    def program():
        x = torch.empty(2, 3, device="meta")
        x.t().reshape(6).gather(0, torch.zeros(2, dtype=torch.long, device="meta"))
        torch.eye(2).to_sparse().index_select(0, torch.tensor([1])).t()
        torch.eye(2).to_sparse_csr().clone()
        torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]).clone()
        torch.ones(2, dtype=torch.cfloat).conj().view(2, 1)
        torch.ones(2).view(torch.int16)
        return torch.vmap(lambda row: row.view(2, 1).gather(0, torch.tensor([[1]])))(torch.eye(2))

    torch.set_warn_always(True)  # or each of these warnings comes only once a process
    request.addfinalizer(lambda: torch.set_warn_always(False))
    with pytest.warns(UserWarning, match="Sparse CSR|nested"):
        explanation = sw.explain(program)
    assert explanation.result.tolist() == [[[0]], [[1]]]
    costs = [(step.op, step.bytes_copied) for step in explanation.steps]
    assert costs[:3] == [("t", 0), ("reshape", 24), ("gather", 8)]
    assert explanation.steps[1].sources(1) == [("input", (0, 1))]
    assert "not in a dense array on the CPU" in " ".join(str(explanation).split())


def test_a_tensor_subclass_sees_only_the_users_calls(torch):
    seen = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function.__name__)
            return super().__torch_function__(function, types, args, kwargs)

    def program(x):
        torch.nn.LazyLinear(3)  # Its parameters raise at any question.
        return x.t().reshape(4)

    explanation = sw.explain(program, torch.ones(2, 2).as_subclass(Logged))
    assert seen == ops(explanation) == ["t", "reshape"]


def test_a_dask_array_is_passed_over_and_not_computed():
    dask_array = pytest.importorskip("dask.array")
    computed = []
    x = dask_array.ones(4, chunks=2).map_blocks(lambda b: computed.append(b) or b, meta=np.ones(0))
    explanation = sw.explain(sw.index_select, x, 0, [3, 0])
    assert (ops(explanation), computed) == ([], [])


def test_torch_imported_after_recording_began(torch):
    code = """if True:
        import sys, stridewise as sw
        def program():
            import torch
            torch.arange(4).view(2, 2)
        finders = list(sys.meta_path)
        str(sw.explain(sw.gather, [1], 0, [0]))
        print(sorted({"torch", "rich"} & set(sys.modules)), sys.meta_path == finders)
        print([step.op for step in sw.explain(program).steps])
    """
    assert python(code) == "[] True\n['view']\n"


def test_explain_within_explain(lib):
    inner = sw.explain(lambda x: (sw.explain(x.view, 2, 2), x.unsqueeze(0))[0], lib.arange(4))
    assert (ops(inner), ops(inner.result)) == (["unsqueeze"], ["view"])


def test_a_loop_header_is_shown_as_itself_and_not_as_its_last_line():
    def program(x):
        for row in x:
            row.tolist()

    text = str(sw.explain(program, sw.ones(1, 2)))
    assert "for row in x:" in text
    assert "tolist" not in text


def test_a_data_loader_leaves_the_steps_to_the_model(torch):
    data = torch.utils.data

    class Turned(data.TensorDataset):
        def __getitem__(self, number):
            return super().__getitem__(number)[0].t()

    def train(dataset):
        for batch in data.DataLoader(dataset, batch_size=len(dataset)):
            torch.nn.Flatten()(batch[0])

    many = data.TensorDataset(torch.ones(MOST_STEPS + 1, 2, 3))
    assert ops(sw.explain(train, many)) == ["flatten"]
    assert ops(sw.explain(train, Turned(torch.ones(1, 2, 3)))) == ["t", "__getitem__", "flatten"]


def test_an_array_made_from_a_list_is_not_called_a_view():
    explanation = sw.explain(sw.contiguous, [[1, 2]])
    assert (explanation.steps, explanation.result.tolist()) == ([], [[1, 2]])

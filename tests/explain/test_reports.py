"""What a report shows of a whole program, and what its summary counts."""

import re

import numpy as np
import pytest

import stridewise as sw
from stridewise._explain.record.ledger import MOST_STEPS
from tests.explain.programs import explained, pictures, said

torch = pytest.importorskip("torch")
models = pytest.importorskip("tests.explain.models")

COPYING = "clone _to_copy copy_ cat stack repeat index index_select gather embedding"


def wrong_gather():
    q, a = torch.arange(12.0).view(4, 3), torch.tensor([2, 0, 1, 2])
    return q.gather(0, a.unsqueeze(1))


@pytest.fixture(params=["Block", "torchs_block"])
def block(request):
    return getattr(models, request.param)


@pytest.fixture(params=["training", "inference"])
def generate(request, block):
    torch.manual_seed(0)
    training = request.param == "training"
    model = models.Language(block).train(training)
    prompts = torch.randint(models.WORDS, (2, 5))

    @torch.set_grad_enabled(training)
    def generate():
        return model(prompts), models.beam_search(model, prompts)

    return generate


def test_a_model_and_then_one_wrong_gather(generate):
    explanation = sw.explain(lambda: (generate(), wrong_gather()))
    lines = str(explanation).splitlines()
    assert len(lines) < 200
    assert "Did you mean dim=1" in " ".join(" ".join(lines[:6]).split())
    assert "out[0,0] = input[index[0,0], 0] = input[2,0] = 6" in str(explanation)


def test_a_correct_model_has_no_warning_and_its_copies_add_up(generate):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Counting(TorchDispatchMode):
        total = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if function.overloadpacket.__name__ in COPYING.split():
                self.total += result.nbytes
            return result

    with Counting() as counting:
        generate()
    explanation = sw.explain(generate)
    assert all(map(torch.equal, explanation.result, generate()))
    assert "warning" not in str(explanation)
    (total,) = re.findall(r"copied ([\d,]+) bytes", " ".join(explanation.summary().split()))
    assert int(total.replace(",", "")) == pytest.approx(counting.total, rel=0.05)


def test_warnings_never_stop():
    def program(x):
        for _ in range(MOST_STEPS):
            x.view(2, 2)
        for index in [[0, 1]] * 5 + [[1, 1]] * 5:
            x[index] = torch.tensor([1.0, 2.0])
        wrong_gather()

    explanation = sw.explain(program, torch.ones(4))
    assert [step.op for step in explanation.steps if step.warnings] == ["__setitem__", "gather"]
    assert pictures(explanation) == ["2. assignment", "5. gather along dim 0"]
    assert "assignment: in place, 0 bytes, 10 calls" in said(explanation)


def test_a_trivial_step_has_one_line_unless_it_is_all_there_is():
    def program(x):
        return x.view(2, 3).contiguous().unsqueeze(0).permute(2, 1, 0)

    explanation = sw.explain(program, torch.arange(6))
    assert pictures(explanation) == ["4. permute"]
    assert re.search(
        r"3\. test_reports.py:\d+  unsqueeze: view, shape \(1, 2, 3\)\n", str(explanation)
    )
    assert pictures(sw.explain(torch.arange(6).unsqueeze, 0)) == ["unsqueeze"]
    assert pictures(sw.explain(lambda x: (x[x < 0], x.t()), torch.ones(2, 3))) == ["2. t"]


def test_einops_is_drawn_at_the_users_lines():
    einops = pytest.importorskip("einops")

    def program(x):
        turned = einops.rearrange(x, "a b c -> (c a) b")
        return einops.rearrange(turned, "a b -> b a")

    explanation, first = sw.explain(program, torch.ones(2, 3, 4)), program.__code__.co_firstlineno
    lines = {str(step._record.site.line) for step in explanation.steps}
    assert lines == {f"test_reports.py:{first + 1}", f"test_reports.py:{first + 2}"}
    assert pictures(explanation) == [
        "1. permute in einops",
        "2. reshape in einops",
        "3. permute in einops",
    ]


def test_a_busy_library_has_a_budget_of_its_own_and_is_drawn_on_request():
    layers = pytest.importorskip("tests.torch_versions").import_pyg().nn
    layer, edges = layers.GATConv(2, 2), torch.tensor([[0, 1, 2], [1, 2, 0]])

    def program(x):
        for _ in range(10):
            layer(x, edges)
        for _ in range(MOST_STEPS):
            x.t()

    plain, whole = (sw.explain(program, torch.ones(3, 2), everything=e) for e in (False, True))
    assert [step.op for step in plain.steps] == [step.op for step in whole.steps]
    assert [step.op for step in plain.steps[-MOST_STEPS:]] == ["t"] * MOST_STEPS
    assert pictures(plain) == ["t"]
    assert "The steps inside torch_geometric are not shown" in said(plain)
    assert len([*filter(lambda title: "backward" not in title, pictures(whole))]) == len(
        whole.steps
    )


def test_the_steps_inside_torchs_transformer_are_left_out():
    model, x = torch.nn.Transformer(8, 2, 1, 1, 8, batch_first=True), torch.ones(2, 3, 8)
    explanation = sw.explain(lambda: model(x, x).view(6, 8))
    assert pictures(explanation) == ["view"]
    assert "The steps inside torch are not shown" in said(explanation)


def test_only_chooses_what_is_shown():
    explanation = sw.explain(wrong_gather, only={"unsqueeze", "indexing"})
    assert [step.op for step in explanation.steps] == ["view", "unsqueeze", "gather"]
    assert pictures(explanation) == ["unsqueeze"]
    assert "Did you mean dim=1" in said(explanation)
    assert "There are view, unsqueeze and gather." in said(sw.explain(wrong_gather, only="gahter"))


@pytest.mark.parametrize("options", [{"only": 3}, {"only": [torch.gather]}])
def test_bad_options(options):
    with pytest.raises(sw.StridewiseError, match=next(iter(options))):
        sw.explain(wrong_gather, **options)


def test_the_summary_has_warnings_failures_and_copies_and_no_pictures():
    text = " ".join(sw.explain(lambda: wrong_gather().view(3)).summary().split())
    assert re.search(
        r"warning: test_reports.py:\d+, gather: .* error: .*, view: RuntimeError", text
    )
    assert "copied 16 bytes" in text
    assert "out[" not in text


@pytest.mark.parametrize(
    ("copy", "size"),
    [
        (lambda x: torch.nn.functional.pad(x, (3, 0)), 48),
        (lambda x: x.to(torch.float64).to(torch.float64), 48),
        (lambda x: torch.empty(2, 3).copy_(x), 24),
        (lambda x: np.append(x.numpy(), x.numpy()).astype("f4", copy=False), 48),
        (lambda x: sw.ones(3).to(sw.float64), 24),
    ],
)
def test_copies_that_are_no_steps_are_counted_and_named(copy, size):
    text = said(sw.explain(copy, torch.ones(2, 3)))
    assert f"Other ops copied {size} bytes. Seen and not drawn:" in text


def test_it_never_says_that_nothing_was_called():
    assert "Seen and not drawn: sin, add." in said(sw.explain(lambda x: x.sin() + 1, torch.ones(1)))
    assert "No step was recorded" in said(sw.explain(int))


def test_a_generator_function():
    def rows(x):
        yield x[0]

    assert "The body of rows did not run" in said(sw.explain(rows, torch.ones(2)))


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_the_ids_of_storages_get_one_note():
    text = said(explained("id(a.storage()) == id(a.t().storage())\n" * 8, a=torch.ones(2, 2)))
    assert text.count("the id() of a storage means nothing") == 1
    assert re.search(r"At (program\d+.py:\d, ){6}program\d+.py:8 and program\d+.py:9, the", text)
    assert "untyped_storage().data_ptr()" in text
    assert "id()" not in said(sw.explain(lambda a: a.storage().size(), torch.ones(2)))


def test_a_transformers_pictures_go_to_its_head_split():
    model, prompts = models.Language(models.Block), torch.randint(models.WORDS, (2, 5))
    explanation = sw.explain(models.beam_search, model, prompts)
    drawn = [panel for panel in explanation._scene().panels if not panel.brief]
    split = [panel.title.split()[1] for panel in drawn if "q.view(batch" in panel.code[0]]
    assert split == ["view", "transpose"]

"""`stridewise explain`, run as a user runs it."""

import importlib
import os
import re
import shlex
import subprocess
import sys

import pytest

import stridewise as sw
from stridewise._cli import main
from tests.test_examples import EXAMPLES, run_notebook, save_graph

GATHER = "import stridewise as sw\nout = sw.gather([4, 5], 0, [1])"
FORMULA = "out[0] = input[index[0]] = input[1] = 5"

TUTORIALS = """\
import torch
torch.manual_seed(100)
x = torch.randn(2, 3)
print(torch.gather(x, 0, torch.LongTensor([[0, 1, 1]])))
print(torch.gather(x, 1, torch.LongTensor([[0, 1, 1], [1, 1, 1]])))

b = torch.Tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
index = torch.LongTensor([[2, 1, 0], [0, 1, 2], [2, 0, 1]])
print(torch.gather(input=b, dim=0, index=index))

a = torch.randint(0, 10, (3, 4))
p = a.permute(1, 0)
try:
    p.view(2, 6)
except RuntimeError as error:
    print(error)
print(torch.equal(p.reshape(2, 6), p.contiguous().view(2, 6)))
r = torch.arange(24).view(4, 6)
print(r.resize_(6, 4).shape, r.resize_(3, 3).tolist(), r.resize_(5, 5).shape)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments, **environment):
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONIOENCODING": "utf-8", **environment},
            capture_output=True,
            encoding="utf-8",
            check=False,
        )

    return run


@pytest.fixture
def explain(run):
    return lambda *arguments, **env: run("-m", "stridewise", "explain", *arguments, **env)


def status_of(*arguments):
    """In this process, for commands that run no script."""
    try:
        return main(arguments)
    except SystemExit as stop:
        return stop.code


def test_version(capsys):
    assert status_of("--version") == 0
    assert capsys.readouterr().out == f"stridewise {sw.__version__}\n"


def test_pytorch_tutorials_unmodified(run, explain, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "tutorials.py").write_text(TUTORIALS, encoding="utf-8")
    alone, explained = run("tutorials.py"), explain("tutorials.py")
    assert (explained.returncode, explained.stderr) == (0, alone.stderr)
    assert explained.stdout.startswith(alone.stdout)
    text = " ".join(explained.stdout.split())
    for expected in [
        "out[0,2] = input[index[0,2], 2] = input[1,2] = -2.31",
        "out[0,1] = input[index[0,1], 1] = input[1,1] = 5",
        "Its strides come from permute at tutorials.py:12.",
        "reshape: copy, 96 bytes",
        "it grew from 24 to 25 elements",
        "12 steps copied 456 bytes",
    ]:
        assert expected in text


def first_block(page, language):
    text = (EXAMPLES.parent / "docs" / page).read_text(encoding="utf-8")
    return re.search(rf"^```{language}\n(.*?)^```", text, re.S | re.M)[1]


def test_the_manuals_first_run(run):
    done = run("-m", *shlex.split(first_block("explain.md", "sh")))
    assert done.stdout == first_block("explain.md", "text")


def test_the_guides_command(run, tmp_path):
    pytest.importorskip("torch")
    assert run("-m", *shlex.split(first_block("guide.md", "sh"))).returncode == 0
    assert "input[index[0,0], 0]" in (tmp_path / "gather.svg").read_text(encoding="utf-8")


def test_a_script_runs_as_python_runs_it(run, explain, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "helper.py").write_text(GATHER, encoding="utf-8")
    (tmp_path / "app" / "main.py").write_text(
        "import pickle, sys, helper\n"
        "class Mine: pass\n"
        "print(__builtins__.len([0][:]), type(__loader__), __spec__, __cached__, __doc__)\n"
        "print(__name__, __file__, sys.argv, sys.path[0], pickle.dumps(Mine()))\n"
        "print('to stderr', file=sys.stderr)\n"
        "sys.exit(3)\n",
        encoding="utf-8",
    )
    words = "app/main.py", "-o", "x y", "--", "--help", "-c"
    alone, explained = run(*words), explain(*words)
    assert (explained.returncode, explained.stderr) == (3, "to stderr\n")
    assert explained.stdout.startswith(alone.stdout)
    assert "helper.py:2" in explained.stdout


@pytest.mark.parametrize("ending", ["1 / 0", "sw.ones(2).view(3)", "raise SystemExit('no good')"])
def test_the_steps_so_far_are_shown_however_it_ends(run, explain, tmp_path, ending):
    (tmp_path / "script.py").write_text(f"{GATHER}\n{ending}\n", encoding="utf-8")
    alone, explained = run("script.py"), explain("script.py")
    assert FORMULA in explained.stdout
    assert explained.returncode == alone.returncode
    assert explained.stderr.splitlines()[:3] == alone.stderr.splitlines()[:3]
    assert explained.stderr.splitlines()[-1:] == alone.stderr.splitlines()[-1:]


@pytest.mark.parametrize(
    ("head", "encoding", "newline"),
    [
        ("", "utf-8-sig", "\r\n"),
        ("# coding: gbk\n", "gbk", "\n"),
        ("# -*- coding: shift_jis -*-\r\n", "shift_jis", "\r\n"),
    ],
)
def test_scripts_as_people_save_them(explain, tmp_path, head, encoding, newline):
    source = (
        "import stridewise as sw\n表 = [4, 5]; 行 = sw.gather(表, 0, [1])  # 集合\n列 = 行[:0]\n"
    )
    (tmp_path / "s.py").write_bytes((head + source.replace("\n", newline)).encode(encoding))
    output = explain("s.py").stdout
    assert all(part in output for part in [FORMULA, "# 集合\n", "input (表)", "out (行)"])
    assert "indexing: view" in output


@pytest.mark.parametrize(
    "meddling",
    [
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach()); print('mine')",
        "print('mine'); sys.stdout.close()",
    ],
)
def test_a_script_that_meddles_with_stdout(explain, meddling):
    done = explain("-c", f"{GATHER}\nimport io, sys; {meddling}")
    assert done.stdout.startswith("mine\n")
    assert FORMULA in done.stdout


def test_an_output_stream_that_lacks_the_characters(explain):
    done = explain("-c", f"{GATHER}  # 集", PYTHONIOENCODING="ascii")
    assert "# \\u96c6" in done.stdout


def test_code_with_arguments_and_a_focus(explain):
    done = explain("--focus", "0", "-c", f"{GATHER}\nimport sys; print(sys.argv)", "one")
    assert done.stdout.startswith("['-c', 'one']\n")
    assert "<command>:2  out = sw.gather([4, 5], 0, [1])" in done.stdout
    assert f"* {FORMULA}" in done.stdout


NUMPY = """\
import numpy as np
a = np.arange(12).reshape(3, 4)
a[[0, 0, 2]] += 1
b = a.T.reshape(2, 6)
print(np.take_along_axis(b, np.array([[1], [0]]), 1))
"""


@pytest.mark.parametrize(
    ("options", "shown", "hidden"),
    [
        ((), ["assignment with +=", "take_along_axis along dim 1"], ["1. reshape: view"]),
        (("--everything",), ["1. reshape: view", "indexing: copy"], []),
        (("--only", "T", "--only", "assignment"), ["T: view", "assignment with"], ["reshape: "]),
        (("--line", "4"), ["T: view", "reshape: copy", "a repeat is lost"], ["assignment with"]),
        (("--summary",), ["a repeat is lost", "6 steps copied 208 bytes"], ["out["]),
    ],
)
def test_a_numpy_script_and_the_choice_of_steps(explain, options, shown, hidden):
    text = " ".join(explain(*options, "-c", NUMPY).stdout.split())
    assert [words for words in shown + hidden if words in text] == shown


def test_a_module_runs_as_python_runs_it(run, explain, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__init__.py").write_text("", encoding="utf-8")
    (tmp_path / "app" / "helper.py").write_text(NUMPY, encoding="utf-8")
    (tmp_path / "app" / "__main__.py").write_text(
        "import sys\nfrom .helper import a\nprint(__name__, __package__, sys.argv, a[[1]])\na[7]\n",
        encoding="utf-8",
    )
    words = "-m", "app", "--line", "x"
    explained, alone = explain(*words), run(*words)
    assert (explained.returncode, explained.stderr) == (1, alone.stderr)
    assert explained.stdout.startswith(alone.stdout)
    assert all(line in explained.stdout for line in ["helper.py:3", "__main__.py:3"])
    assert explain("-m", "absent").stderr == run("-m", "absent").stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_draws_nothing(explain):
    done = explain("-c", f"{GATHER}\nimport os\nif os.fork(): os.wait()")
    assert (done.returncode, done.stdout.count(FORMULA)) == (0, 1)


@pytest.mark.parametrize(
    ("command", "needs", "recorded"),
    [
        ("kmeans.py --points 500", "numpy", "aggregate"),
        ("neighbour_mean.py g.npz", "numpy", "aggregate"),
        # These two do their work in other processes or threads.
        ("graph_network.py g.npz --steps 3", "torch", "graphs.py"),
        ("out_of_core.py --gigabytes 0.001 --groups 9 --no-cluster", "distributed", "astype"),
    ],
)
def test_the_examples_print_the_same(run, explain, tmp_path, command, needs, recorded):
    pytest.importorskip(needs)
    save_graph(tmp_path / "g.npz")
    script, *arguments = command.split()
    alone = run(EXAMPLES / script, *arguments)
    explained = explain("-o", "report.txt", EXAMPLES / script, *arguments)
    assert (explained.returncode, explained.stderr) == (0, alone.stderr)
    measured = re.compile(r" *[\d.,]+ ?(ms|MB|x|times)\b| *[\d.]+ s \(the better of.*")
    assert measured.sub("", explained.stdout) == measured.sub("", alone.stdout)
    report = (tmp_path / "report.txt").read_text(encoding="utf-8")
    assert recorded in report
    assert not re.search("warning:|not drawn: its", report)


def test_the_accelerated_example_learns_the_same_with_no_warning(explain):
    pytest.importorskip("torch_geometric")
    done = explain("--summary", EXAMPLES / "accelerate_pyg.py", "--steps", "2")
    accelerated, plain = map(float, re.findall(r"loss ([\d.]+),", done.stdout))
    assert accelerated == pytest.approx(plain, abs=1e-4)
    assert ("steps" in done.stdout, "warning:" in done.stdout) == (True, False)


@pytest.mark.parametrize("mean", ["fused_mean", "unfused_mean"])
def test_the_graph_network_learns_the_same_while_recorded(tmp_path, monkeypatch, mean):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(EXAMPLES)
    example, path = importlib.import_module("graph_network"), save_graph(tmp_path / "g.npz")
    arguments = getattr(example, mean), example.load_graph(path), example.load_task(path), 4, 3
    explanation, alone = sw.explain(example.train, *arguments), example.train(*arguments)
    assert (explanation.result.loss, explanation.result.accuracy) == (alone.loss, alone.accuracy)
    assert any(step._record.gradients for step in explanation.steps)
    assert "warning:" not in str(explanation)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="an older prompt keeps no source")
def test_the_source_and_the_names_at_the_prompt():
    typed = (
        "import numpy as np, stridewise as sw\n"
        "g = sw.from_numpy(np.ones((2, 3)))\n"
        "sw.explain(lambda: g.t())\n"
        "sw.explain(lambda: g.numpy()[[1, 1]])\n"
    )
    shown = subprocess.check_output([sys.executable, "-iq"], input=typed, encoding="utf-8")
    for words in [":1  sw.explain(lambda: g.t())", "input (g)", "indexing: copy, 48 bytes"]:
        assert words in shown


def outputs_of(cells, folder):
    notebooks = pytest.importorskip("nbformat.v4")
    notebook = notebooks.new_notebook(cells=[notebooks.new_code_cell(cell) for cell in cells])
    return run_notebook(notebook, folder)


def test_a_notebook_with_the_magic(tmp_path):
    cells = [
        "%load_ext stridewise\nimport numpy as np\ndef rows(a):\n    return np.take(a, [2, 0], 0)",
        "%%explain\n\na = np.zeros(3)\na[[0, 0, 2]] += 1\nrows(a).sum()",
        "%%explain --only take -o 'my steps.txt'\n%pwd\nb = rows(a)[::-1]",
        "%%explain\nb[[5]]",
        "%%explain --nonsense\nb",
    ]
    _, (picture, value), saved, (failure, error), (usage,) = outputs_of(cells, tmp_path)
    assert "In[2]:4  a[[0, 0, 2]] += 1" in picture.data["text/plain"]
    assert "In[1]:4  return np.take(a, [2, 0], 0)" in picture.data["text/plain"]
    assert all(words in picture.data["text/html"] for words in ["repeat is lost", "take along"])
    assert value.data["text/plain"] == "np.float64(2.0)"
    assert saved == []
    assert "-- take along dim 0" in (tmp_path / "my steps.txt").read_text(encoding="utf-8")
    assert ("indexing: failed" in failure.data["text/plain"], error.ename) == (True, "IndexError")
    assert "unrecognized arguments: --nonsense" in usage.text


def test_a_cell_with_the_magic_is_a_plain_cell(tmp_path):
    pytest.importorskip("numba")
    failing = "def pick(a):\n    return a[[5]]\npick(np.ones(2))"
    cells = [
        "%load_ext stridewise\nimport asyncio, numba, numpy as np",
        "%%explain\ndef second(a):\n    return a[1]\nawait asyncio.sleep(0, second(np.arange(3)))",
        "numba.njit(second)(np.array([4, 5]))",
        f"%%explain\n{failing}",
        f"# plain\n{failing}",
    ]
    _, (picture, awaited), (compiled,), (_, error), (plain,) = outputs_of(cells, tmp_path)
    assert "indexing" in picture.data["text/plain"]
    assert (awaited.data["text/plain"], compiled.data["text/plain"]) == ("np.int64(1)", "5")

    def frames(failure):
        text = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(failure.traceback))
        return re.findall(r"^(Cell|File).*?(line \d+.*|$)", text, re.M)

    assert frames(error) == frames(plain) != []
    assert (error.ename, error.evalue) == (plain.ename, plain.evalue)


def test_output_goes_where_it_was_asked_for(explain, tmp_path):
    done = explain("-c", f"{GATHER}\nimport os; os.mkdir('sub'); os.chdir('sub')", "-o", "out.svg")
    assert (done.returncode, done.stdout) == (0, "")
    assert FORMULA in (tmp_path / "out.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((), 2, "give a SCRIPT, or -c CODE"),
        (("-m",), 2, "give -m one MODULE"),
        (("--line", "0", "-c", "print(1)"), 2, "not a line number"),
        (("missing.py",), 2, "missing.py"),
        (("-o", "x.png", "-c", "print(1)"), 2, "must end in .svg, .html or .txt"),
        (("-o", "nowhere/x.svg", "-c", "print(1)"), 2, "no folder 'nowhere'"),
        (("--focus", "a", "-c", "print(1)"), 2, "not a position"),
        (("-c", "print(1"), 1, "SyntaxError"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(capsys, arguments, status, message):
    assert status_of("explain", *arguments) == status
    out, err = capsys.readouterr()
    assert out == ""
    assert message in err
    assert "Traceback" not in err

"""The examples, run as a user runs them."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
NODES = 40


def run(script, *arguments):
    command = [sys.executable, EXAMPLES / script, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def output_of(script, *arguments):
    done = run(script, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_notebook(notebook, folder):
    """Each code cell's outputs, among which are its errors."""
    options = {"resources": {"metadata": {"path": folder}}, "allow_errors": True}
    config = pytest.importorskip("traitlets.config").Config()
    if os.name == "posix":  # There the kernel can be reached through files, and opens no port.
        config.KernelManager.update(transport="ipc", ip=str(folder / "k"))
    pytest.importorskip("nbclient").NotebookClient(notebook, config=config, **options).execute()
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def save_graph(path, **changes):
    """Two classes of nodes, each a chain. The last two nodes have no edges."""
    labels = np.arange(NODES) % 2
    noise = np.random.default_rng(0).normal(size=(NODES, 3))
    train = (np.arange(NODES) < NODES // 2)[None]
    arrays = {
        "edges": np.stack([np.arange(NODES - 4), np.arange(2, NODES - 2)], axis=1),
        "node_features": (4 * labels[:, None] - 2 + noise).astype(np.float32),
        "node_labels": labels,
        "train_masks": train,
        "test_masks": ~train,
    } | changes
    np.savez_compressed(path, **{name: x for name, x in arrays.items() if x is not None})
    return path


@pytest.fixture(scope="module")
def graphs():
    spec = importlib.util.spec_from_file_location("graphs", EXAMPLES / "graphs.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_neighbour_mean(tmp_path):
    assert "match NumPy's" in output_of("neighbour_mean.py")
    unlabelled = save_graph(tmp_path / "graph.npz", node_labels=None, train_masks=None)
    output = output_of("neighbour_mean.py", unlabelled)
    assert "40 nodes, 72 directed edges, 3 features" in output
    assert "match NumPy's" in output


def test_graph_network_learns_the_same_both_ways(tmp_path):
    pytest.importorskip("torch")
    output = output_of("graph_network.py", save_graph(tmp_path / "graph.npz"), "--steps", "10")
    fused, unfused = np.array(re.findall(r"([\d.]+) +([\d.]+)% .* ms +(\d+) MB", output), float)
    assert fused[0] == pytest.approx(unfused[0], abs=2e-6)
    assert fused[0] < 0.1
    assert fused[1] == unfused[1] == 100
    assert 50 < fused[2] < 50_000


def test_an_accelerated_pyg_model_learns_the_same():
    pytest.importorskip("torch_geometric")
    output = output_of("accelerate_pyg.py", "--steps", "3")
    accelerated, plain = map(float, re.findall(r"loss ([\d.]+)", output))
    assert accelerated == pytest.approx(plain, abs=1e-4)
    assert "\n    fused" in output


def test_kmeans_tightens_its_clusters():
    output = output_of("kmeans.py", "--points", "2000", "--clusters", "5")
    spreads = [float(spread) for spread in re.findall(r"distance ([\d.]+)", output)]
    assert spreads == sorted(spreads, reverse=True)
    assert spreads[-1] < 0.8 * spreads[0]
    assert "match NumPy bit for bit" in output


def test_the_notebook_draws_each_op(tmp_path):
    pytest.importorskip("torch")
    notebook = pytest.importorskip("nbformat").read(EXAMPLES / "explain.ipynb", 4)
    loading, *outputs = run_notebook(notebook, tmp_path)
    assert [one for cell in [loading, *outputs] for one in cell if "data" not in one] == []
    expected = [
        "gather along dim 1: copy",
        "broadcast to (3, 3)",
        "1 + 4 + 7 = 12",
        "a repeat is lost",
        "permute: view",
        "cannot merge",
        "hidden before, shown now",
    ]
    for (picture, *_), words in zip(outputs, expected, strict=True):
        text = " ".join(picture.data["text/plain"].split())
        assert words in text
        assert ("warning:" in text) == (words in ("broadcast to (3, 3)", "a repeat is lost"))
        assert "<svg" in picture.data["text/html"]


def test_the_seeded_graph_has_a_task(graphs):
    graph, task = graphs.load_graph(None), graphs.load_task(None)
    assert sorted([*task.train, *task.test]) == list(range(len(graph.features)))
    assert (task.labels[graph.senders] == task.labels[graph.receivers]).mean() > 0.5


def test_a_missing_file_gets_one_line(tmp_path):
    done = run("neighbour_mean.py", tmp_path / "absent.npz")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"error: cannot read .*absent.npz.*No such file.*\n", done.stderr)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"0,1\n1,2\n",
        lambda data: data[: len(data) // 2],
        lambda data: data[:80] + bytes(40) + data[120:],
    ],
    ids=["empty", "text", "cut short", "corrupt"],
)
def test_a_damaged_file(graphs, tmp_path, damage):
    path = save_graph(tmp_path / "graph.npz")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SystemExit, match=r"^error: cannot read .*graph.npz as an .npz file: .+\Z"):
        graphs.load_graph(path)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"edges": None}, "has no edges"),
        ({"edges": np.zeros((2, 5), int)}, r"\[edges, 2\], not int64 \[2, 5\]"),
        ({"edges": np.zeros((5, 2))}, "edges must be integers"),
        ({"edges": np.array([[0, NODES]])}, "names node 40"),
        ({"edges": np.array([[0, -1]])}, "names node -1"),
        ({"edges": np.array([None])}, "cannot read"),
        ({"node_features": np.zeros(NODES)}, "node_features must be"),
        ({"node_features": np.zeros((NODES, 0))}, "is empty"),
        ({"node_features": np.full((NODES, 2), np.nan)}, "finite"),
        ({"node_labels": np.zeros(3, int)}, "node_labels must be"),
        ({"test_masks": None}, "has no test_masks"),
        ({"train_masks": np.zeros((1, NODES), bool)}, "train_masks has no nodes"),
    ],
)
def test_a_file_that_is_no_graph(graphs, tmp_path, changes, words):
    path = save_graph(tmp_path / "graph.npz", **changes)
    with pytest.raises(SystemExit, match=rf"^error: .*{words}.*\Z"):
        graphs.load_graph(path), graphs.load_task(path)

"""The benchmark's plumbing, on tiny data. No test looks at a time's value."""

import json
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console

import stridewise as sw
from stridewise._bench import cpu_time, graphs, report, sweep, timing
from stridewise._bench.sweep import contest, numpy_calls, recipes, summary
from stridewise._bench.workloads import Data
from stridewise._cli import main
from stridewise._cli.bench import NEEDS

# These tests are long, so they leave the other cores to the tests that run beside them.
ONE_THREAD = "--threads=1"


def bench(*arguments, prelude=""):
    code = f"import sys; {prelude}from stridewise._cli import main; sys.exit(main(sys.argv[1:]))"
    done = subprocess.run(
        [sys.executable, "-c", code, "bench", "--quick", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_peer_agrees_with_us_on_every_case(tmp_path):
    printed = bench(ONE_THREAD, f"--json={tmp_path}/b.json", f"--plot={tmp_path}/b.svg")
    results = json.loads((tmp_path / "b.json").read_text())
    assert set(results["scores"]) == set(report.SCORED)
    assert {case["family"] for case in results["cases"]} == {*report.SCORED, "small"}
    peers = {name.split()[0] for case in results["cases"] for name in case["peers"]}
    assert peers == set(results["versions"])
    for case in results["cases"]:
        assert case["score"] == min(case["peers"].values()) / case["seconds"]
        assert case["case"] in printed
        # The only spellings that cannot run are those that lack the dtype.
        assert "bfloat16" in case["case"] or not case["left_out"]
        assert bool(case["unscored"]) == (case["family"] in ("copy", "gather"))
    assert set(results["unscored_versions"]) == {"onnxruntime"}
    assert "ONNX Runtime" in printed
    assert "4096x4096 transposed" in (tmp_path / "b.svg").read_text()


def test_missing_peers_are_named():
    hidden = "sys.modules.update(torch=None, paddle=None, jax=None, scipy=None, onnx=None); "
    printed = bench("--family=small", prelude=hidden)
    assert "Not installed: scipy, torch, paddle, jax, onnxruntime" in printed


def test_a_wrong_result_is_never_timed():
    wrong = SimpleNamespace(spellings=lambda job: [("x", job.input.copy)], to_numpy=np.asarray)
    with pytest.raises(sw.StridewiseError, match="different results"):
        timing.measure("copy", "t", lambda: Data(1).permute((4, 4), (1, 0)), {"peer": wrong}, 1)


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--threads=0", "from 1 to"),
        ("--plot=x.txt", "must end in"),
        ("--json=no/x", "cannot write"),
        ("--graph=no/x.npz", "No such file"),
    ],
)
def test_bad_options_are_refused_before_any_timing(argument, cause, capsys):
    with pytest.raises(SystemExit):
        main(["bench", argument])
    assert cause in capsys.readouterr().err


def test_the_sweep_reports_its_share_and_names_its_losses(tmp_path):
    printed = bench("--family=sweep", f"--json={tmp_path}/b.json")
    results = json.loads((tmp_path / "b.json").read_text())
    found = results["sweep"]
    assert found["calls"] == len(results["cases"]) == sweep.QUICK_CALLS
    assert set(found["torch_faster_below"]) == {"arrays", "tensors"}
    assert f"{found['share_lost']:.1%}" in printed
    assert all(name in printed for name in found["lost"])
    for case in results["cases"]:
        assert {name.split()[0] for name in case["peers"]} == {"numpy", "torch"}
        assert sweep.draw(case["recipe"]["number"]).name == case["case"]


def test_the_sweep_runs_without_torch():
    printed = bench("--family=sweep", prelude="sys.modules.update(torch=None); ")
    assert "Not installed: torch" in printed
    assert "torch is faster" not in printed


def test_the_sweep_covers_every_kind_of_call():
    drawn = [sweep.draw(number) for number in range(sweep.CALLS)]
    assert all(recipes.SMALLEST <= r.nbytes <= recipes.LARGEST for r in drawn)
    assert {r.dtype for r in drawn} == set(recipes.DTYPES)
    assert {len(r.shape) for r in drawn} == set(recipes.RANKS)
    assert {r.layout.kind for r in drawn} == set(recipes.LAYOUTS)
    for op in set(recipes.OPS) - {"contiguous"}:
        assert {r.pattern for r in drawn if r.op == op} == set(recipes.PATTERNS)
        assert any(r.in_place for r in drawn if r.op == op) == (op not in recipes.GATHERS)


@pytest.mark.parametrize("op", recipes.OPS)
def test_the_sweep_never_times_a_wrong_result(op, monkeypatch):
    def off_by_one(recipe, operands):
        yield "x", lambda: contest.our_call(recipe, operands)() + 1

    monkeypatch.setattr(numpy_calls, "spellings", off_by_one)
    recipe = next(r for r in map(sweep.draw, range(999)) if r.op == op and r.nbytes < 100_000)
    with pytest.raises(sw.StridewiseError, match="different results"):
        sweep.time_call(replace(recipe, on_torch=False), with_torch=False, rounds=1)


def test_only_substantial_calls_that_are_well_behind_count_as_lost():
    def made_up(name, nbytes, ours, theirs):
        recipe = replace(sweep.draw(0), on_torch=True)
        return contest.SweepOutcome("sweep", name, ours, {"torch x": theirs}, nbytes, recipe=recipe)

    found = summary.summarise(
        [
            made_up("brief", 10, 9e-4, 9e-5),
            made_up("behind", 20, 1.4, 1),
            made_up("won", 30, 0.5, 1),
            made_up("also won", 40, 0.5, 1),
            made_up("close", 50, 1.2, 1),
        ]
    )
    assert found == summary.Summary(5, 4, ["behind"], 0.25, {"tensors": 20})


def test_indexing_agrees_with_numpy_on_every_case():
    printed = bench("--family=indexing")
    assert all(case in printed for case in ["histogram of 4M", "padding", "compat bincount"])


def test_statistics_agree_with_their_peers_on_every_case(tmp_path):
    for peer in NEEDS["groups"]:
        pytest.importorskip(peer)
    printed = bench("--family=groups", f"--json={tmp_path}/b.json")
    results = json.loads((tmp_path / "b.json").read_text())
    peers = {name for case in results["cases"] for name in case["peers"]}
    assert peers >= {"numpy_groupies", "pandas", "a call each", "da.bincount", "x[p]"}
    assert peers >= {"Polars streaming", "DuckDB", "flox numpy", "SciPy", "a tenth of the rows"}
    for family in ("groups", "groups, from labels"):
        assert f"{family}: score {results['scores'][family]:.2f}" in printed
    assert all(peak > 0 for peak in results["cases"][-1]["peaks"].values())


def test_awkward_cases_agree_with_their_peers_and_have_limits(tmp_path):
    for peer in ("torch", "numpy_groupies", "numbagg"):
        pytest.importorskip(peer)
    hidden = "sys.modules.update(paddle=None, jax=None, onnx=None); "
    printed = bench("--family=awkward", f"--json={tmp_path}/b.json", prelude=hidden)
    results = json.loads((tmp_path / "b.json").read_text())
    limited = [case for case in results["cases"] if case["limit"]]
    assert len(limited) > 10 and "Memory bandwidth" in printed
    assert all(case["limit"] == case["traffic"] / results["bandwidth"] for case in limited)


def test_another_seed_draws_other_calls():
    first, second = ({name for _, name, _ in sweep.sweep_cases(True, False, n)} for n in (0, 1))
    assert len(first) == len(second) == sweep.CALLS and first.isdisjoint(second)


def test_a_family_names_the_peers_that_it_lacks(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "numba", None)
    assert main(["bench", "--family=groups"]) != 0
    assert "numba" in capsys.readouterr().err


def test_steps_run_on_a_given_graph_when_levelled(tmp_path):
    np.savez(tmp_path / "g.npz", edges=np.array([[0, 1], [1, 5], [5, 5]], np.uint8))
    bench("--family=steps", "--levelled", f"--graph={tmp_path}/g.npz", f"--json={tmp_path}/b.json")
    results = json.loads((tmp_path / "b.json").read_text())
    assert (results["graph"], results["levelled"]) == ("g.npz", True)
    training = 7 if find_spec("torch_geometric") else 0
    assert [case["family"] for case in results["cases"]] == ["steps"] * (6 + training)


def test_steps_run_on_a_generated_graph():
    printed = bench("--family=steps", ONE_THREAD)
    assert "weighted sum, Groups, after a matmul" in printed
    assert ("PyG, CSR" if find_spec("torch_geometric") else "Not installed") in printed


def test_models_are_timed_by_family(tmp_path):
    pytest.importorskip("torch_geometric")
    printed = bench("--family=models", ONE_THREAD, f"--json={tmp_path}/b.json")
    results = json.loads((tmp_path / "b.json").read_text())
    families = ["Scaled rows", "Arithmetic on edges", "Layers on edges", "The rest"]
    assert list(results["models"]) == families and all(name in printed for name in families)
    assert "a tenth of the edges" in results["cases"][-1]["peers"] and "10,000,000" in printed
    assert list(results["models"]["The rest"]) == ["PyG's time", "PyG's memory", "PyG's first step"]
    assert {"GCN, 128 wide, dense", "GCN, 128 wide, sparse"} <= {
        x["case"] for x in results["cases"]
    }


def test_a_graphs_nodes_are_renumbered(tmp_path):
    np.savez(tmp_path / "g.npz", edges=[[7, 10**15], [3, 7]])
    assert graphs.read_edges(tmp_path / "g.npz").tolist() == [[1, 2], [0, 1]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (None, "not an .npz"),
        ({"links": [[0, 1]]}, "no array named 'edges'"),
        ({"edges": [[0, 1, 2], [1, 2, 0]]}, "shape [E, 2]"),
        ({"edges": np.zeros((0, 2), int)}, "E > 0"),
        ({"edges": [[0.0, 1.0]]}, "integers"),
        ({"edges": [[0, -1]]}, "negative"),
        ({"edges": [[0, None]]}, "Object arrays"),
    ],
)
def test_a_bad_graph_is_refused(arrays, cause, tmp_path, capsys):
    path = tmp_path / "g.npz"
    if arrays is None:
        path.write_text("0 1")
    else:
        np.savez(path, **arrays)
    with pytest.raises(SystemExit):
        main(["bench", "--family=steps", f"--graph={path}"])
    assert cause in capsys.readouterr().err


def test_steps_say_what_they_need(tmp_path, capsys, monkeypatch):
    np.savez(tmp_path / "g.npz", edges=[[0, 1]])
    assert main(["bench", f"--graph={tmp_path}/g.npz"]) == 2
    assert "only by --family steps" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "torch", None)
    assert main(["bench", "--family=steps"]) == 2
    assert "needs torch" in capsys.readouterr().err


def test_cpu_time_is_taken_at_each_count_and_the_count_is_restored(tmp_path, capsys):
    before = sw.get_num_threads()
    _, name, time_case = next(cpu_time.cpu_time_cases(shrink=200))
    outcome = time_case(1)
    assert sw.get_num_threads() == before
    report.write_json(tmp_path / "b.json", {}, [outcome])
    (case,) = json.loads((tmp_path / "b.json").read_text())["cases"]
    assert (case["case"], list(case["cpu_ratios"])) == (name, ["6", "17", "64"])
    Console(width=140).print(*report.tables("scaling", [outcome]))
    assert "17 threads" in capsys.readouterr().out

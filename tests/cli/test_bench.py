"""The benchmark's plumbing, on tiny data. No test looks at a time's value."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import stridewise as sw
from stridewise._bench import report, timing
from stridewise._bench.workloads import Data
from stridewise._cli import main


def bench(*arguments, prelude=""):
    code = f"import sys; {prelude}from stridewise._cli import main; sys.exit(main(sys.argv[1:]))"
    done = subprocess.run(
        [sys.executable, "-c", code, "bench", "--quick", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_peer_agrees_with_us_on_every_case(tmp_path):
    printed = bench("--threads=1", f"--json={tmp_path}/b.json", f"--plot={tmp_path}/b.svg")
    results = json.loads((tmp_path / "b.json").read_text())
    assert set(results["scores"]) == set(report.SCORED)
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
    ],
)
def test_bad_options_are_refused_before_any_timing(argument, cause, capsys):
    with pytest.raises(SystemExit):
        main(["bench", argument])
    assert cause in capsys.readouterr().err

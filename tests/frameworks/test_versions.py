"""Releases of the frameworks that are older or newer than the ones that the tests run on."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import stridewise as sw
from stridewise._frameworks import FRAMEWORKS, versions

torch = pytest.importorskip("torch")
from stridewise._frameworks.torch import private  # noqa: E402


@pytest.mark.parametrize(
    ("framework", "too_old", "oldest", "accepted"),
    [
        ("torch", "2.4.1+cu121", "2.5", ["2.5.0", "2.10.0a0+git1234", "3.0.0"]),
        ("paddle", "3.1.0", "3.1.1", ["3.1.1", "3.10.0", "0.0.0"]),
    ],
)
def test_a_framework_that_is_too_old_is_named(framework, too_old, oldest, accepted, monkeypatch):
    module = pytest.importorskip(framework)
    FRAMEWORKS.clear()
    monkeypatch.setattr(module, "__version__", too_old)
    with pytest.raises(sw.StridewiseError) as caught:
        sw.gather(module.ones([2]), 0, [0])
    assert str(caught.value) == (
        f"gather: needs {framework} {oldest} or later, but this is {too_old}"
    )
    assert sw.gather([7], 0, [0]) == [7]
    for version in accepted:
        FRAMEWORKS.clear()
        monkeypatch.setattr(module, "__version__", version)
        assert sw.gather(module.ones([2]), 0, [0]).tolist() == [1]


def test_accelerate_names_the_torch_that_it_needs(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.8.0")
    with pytest.raises(sw.StridewiseError, match=r"accelerate: needs torch 2\.9 or later"):
        sw.accelerate(torch.sin)


def test_the_docs_state_the_oldest_releases():
    page = (Path(__file__).parents[2] / "docs/frameworks.md").read_text(encoding="utf-8")
    for oldest in (*versions.OLDEST.values(), versions.OLDEST_TORCH_FOR_ACCELERATE):
        assert f"| {oldest} |" in page


def test_the_torch_that_is_tested_has_every_private_name():
    lacking = ["UntypedStorage._swap_data_ptr_"] if torch.__version__ < "2.13" else []
    assert [path for path, found in private.FOUND.items() if not found] in ([], lacking)


# What each name takes with it. Any other takes none of the features that are tried.
DISABLES = {
    "_C._are_functorch_transforms_active": {"vmap", "grad"},
    "_C._AutoDispatchBelowAutograd": {"vmap", "grad", "make_fx", "export", "compile"},
    # torch.library itself needs this one to register an op.
    "_C._dispatch_has_kernel_for_dispatch_key": {"vmap", "grad", "make_fx", "export", "compile"},
    "_functorch.utils.enable_single_level_autograd_function": {"grad"},
    "autograd.function._SingleLevelFunction": {"grad"} if torch.__version__ >= "2.14" else set(),
    "overrides._get_current_function_mode": {"attention"},
    "_neg_view": {"negated"},
    "Tensor._base.__get__": {"view"},
    "_C._autograd._get_creation_meta": {"view"},
    "_C._autograd.CreationMeta.DEFAULT": {"view"},
}


def test_a_private_name_that_has_gone_disables_only_what_needs_it():
    apart = *DISABLES, *private.FOR_ACCELERATE
    harmless = [path for path, found in private.FOUND.items() if found and path not in apart]
    # Names that serve one feature are neighbours, so these sets part them.
    trials = DISABLES | {",".join(harmless[first::4]): set() for first in range(4)}
    # Without one of these, the model runs as it is.
    trials = {path: set() for path in private.FOR_ACCELERATE} | trials
    script = Path(__file__).with_name("without_private_names.py")
    done = subprocess.run([sys.executable, script, *trials], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    errors = dict(zip(trials, map(json.loads, done.stdout.splitlines()), strict=True))
    assert {paths: set(features) for paths, features in errors.items()} == trials
    assert "needs torch._neg_view, which torch" in errors["_neg_view"]["negated"]

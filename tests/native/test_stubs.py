"""The type stubs say what each build of the native module really has."""

import ast
from pathlib import Path

import pytest

from stridewise import _native as native
from tests.machines import BUILDS

STUBS = ast.parse(Path(native.__file__).with_name("_baseline.pyi").read_text(encoding="utf-8")).body
FUNCTIONS = {node.name: node.args for node in STUBS if isinstance(node, ast.FunctionDef)}


def parameters(args):
    """How many there are, the names of the options, and which options have a default."""
    options = zip(args.kwonlyargs, args.kw_defaults, strict=True)
    return len(args.posonlyargs + args.args), [(x.arg, default is None) for x, default in options]


@pytest.mark.parametrize("module", BUILDS.values(), ids=BUILDS)
def test_the_stubs_match(module):
    constants = {node.target.id for node in STUBS if isinstance(node, ast.AnnAssign)}
    assert {name for name in dir(module) if not name.startswith("_")} == {*constants, *FUNCTIONS}
    for name, args in FUNCTIONS.items():
        signature = getattr(module, name).__doc__.splitlines()[0]
        assert parameters(ast.parse(f"def {signature}: ...").body[0].args) == parameters(args), name

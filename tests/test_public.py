"""`public.txt` lists every public signature, so that a change to one shows in review. After such a
change, run `python tests/test_public.py`, and give any break its upgrade step in the changelog.
"""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw
from stridewise.compat import numpy, paddle, torch_scatter

HERE = Path(__file__).parent
PROMISES = HERE / "public.txt"
MODULES = {"sw": sw, "paddle": paddle, "torch_scatter": torch_scatter}


def public():
    for prefix, module in MODULES.items():
        for name in sorted(module.__all__):
            value = getattr(module, name)
            yield f"{prefix}.{name}", value
            if inspect.isclass(value) and not issubclass(value, Exception):
                for member in (member for member in dir(value) if not member.startswith("_")):
                    yield f"{prefix}.{name}.{member}", getattr(value, member)
    selection = type(sw.at([0])[0])
    for method in (method for method in dir(selection) if not method.startswith("_")):
        yield f"sw.at[key].{method}", getattr(selection, method)
    for name, value in sorted(vars(numpy).items()):  # its other names are NumPy's own
        if not name.startswith("_") and value is not getattr(np, name):
            yield f"numpy.{name}", value


def described(name, value):
    if inspect.isclass(value) and issubclass(value, Exception):
        return f"{name}({', '.join(base.__name__ for base in value.__bases__)})"
    if isinstance(value, np.ufunc):
        return f"{name}.at"
    if not callable(value) or name in ("sw.Explanation", "sw.Step"):  # made only by explain
        return name
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()
    ]
    return name + str(inspect.Signature(parameters))


def signatures():
    return "".join(sorted({f"{described(*item)}\n" for item in public()}))


def test_the_signatures_are_those_listed():
    assert signatures().splitlines() == PROMISES.read_text(encoding="utf-8").splitlines()


def test_nothing_is_public_by_accident():
    assert {name for name in dir(sw) if not name.startswith("_")} - {"compat"} == set(sw.__all__)


def test_every_public_function_and_class_has_an_example():
    documented = [(n, v) for n, v in public() if callable(v) or isinstance(v, property)]
    assert [name for name, value in documented if ">>>" not in (value.__doc__ or "")] == []


def api_pages():
    return "\n".join(p.read_text(encoding="utf-8") for p in HERE.parent.glob("docs/api/*.md"))


def short(path):
    """A dotted path, as `public` spells it."""
    path = path.replace("stridewise._api.by_key.Selection", "sw.at[key]")
    return path.removeprefix("stridewise.compat.").replace("stridewise", "sw", 1)


def shown():
    """The names whose docstrings the API pages show."""
    return {short(path) for path in re.findall(r"^::: (\S+)$", api_pages(), re.M)}


def tabled():
    """The names in the API pages' tables, under what they belong to."""
    rows = re.findall(r"^\| `(stridewise[\w.]*)` \|(.*?)\|", api_pages(), re.M)
    return {
        short(f"{owner}.{name}") for owner, names in rows for name in re.findall("`(.+?)`", names)
    }


def in_the_reference():
    values = dict(public())
    described_attributes = {
        f"{name}.{attribute}"
        for name in shown() & values.keys()
        for section in inspect.getdoc(values[name]).split("\nAttributes:\n")[1:]
        for attribute in re.findall(r"^    (\w+): ", section, re.M)
    }
    return shown() | tabled() | described_attributes


def attributes():
    """The public names that only an instance has."""
    with sw.Benchmark() as benchmark:
        explanation = sw.explain(sw.gather, [1], 0, [0])
    for instance in (benchmark, benchmark.timer, explanation, explanation.steps[0]):
        names = (name for name in vars(instance) if not name.startswith("_"))
        yield from (f"sw.{type(instance).__name__}.{name}" for name in names)


def test_the_reference_lists_exactly_the_public_names():
    assert in_the_reference() == {*dict(public()), *attributes()}


def test_the_reference_shows_every_docstring():
    """A name may be only in a table if it is a dtype, a ufunc, or another name of one shown."""
    values = dict(public())
    seen = [values[name] for name in shown()]
    for name in tabled():
        assert isinstance(values[name], np.dtype | np.ufunc) or any(
            values[name] is value for value in seen
        ), name


@pytest.mark.parametrize("name", ["take", "view", "size"])
def test_a_word_on_the_reference_page_does_not_document_a_name(name, monkeypatch):
    monkeypatch.setattr(sw, name, sw.gather, raising=False)
    monkeypatch.setattr(sw, "__all__", [*sw.__all__, name])
    assert dict(public()).keys() - in_the_reference() == {f"sw.{name}"}


def test_type_checkers_see_which_kind_comes_back(tmp_path):
    program = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import stridewise as sw
import torch

def use(x: NDArray[np.float32], t: sw.Tensor) -> None:
    assert_type(sw.gather(x, 0, [0]), NDArray[np.float32])
    assert_type(sw.index_add(input=x, dim=0, index=[0], source=x, alpha=2), NDArray[np.float32])
    assert_type(sw.aggregate(x, [0], "mean", size=3), NDArray[np.float32])
    assert_type(sw.contiguous([1.0]), NDArray[Any])
    assert_type(sw.scatter_(t, 0, [0], 1), sw.Tensor)
    assert_type(sw.at(x)[[0], 1:].add(1), NDArray[np.float32])
    assert_type(sw.zeros(3).view(3, 1), sw.Tensor)
    sw.gather(x, "rows", [0])  # type: ignore[call-overload]
    sw.gather(x, 0, {"a": 0})  # type: ignore[call-overload]
    sw.aggregate(x, print)  # type: ignore[call-overload]

def use_torch(x: torch.Tensor, groups: sw.Groups) -> None:
    assert_type(sw.index_add(x, 0, x.long(), x, out=x), torch.Tensor)
    assert_type(sw.aggregate(x, groups, weight=x, dtype=torch.float64, fill=0), torch.Tensor)
"""
    (tmp_path / "use.py").write_text(program, encoding="utf-8")
    # From the project's root, mypy has its strict settings and the lint's cache.
    command = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


if __name__ == "__main__":
    PROMISES.write_text(signatures(), encoding="utf-8")

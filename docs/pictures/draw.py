"""Draws every picture in the docs: `python docs/pictures/draw.py`."""

import linecache
from dataclasses import replace
from pathlib import Path

import torch

import stridewise as sw
from stridewise._explain.render import svg

MATRIX = "x = torch.tensor([[3, 9, 4], [8, 1, 6]]);"
TABLE = "q = torch.tensor([[10, 11, 12], [20, 21, 22], [30, 31, 32], [40, 41, 42]]);"
TEAMS = 'teams = sw.groupby(["Oslo", "Oslo", "Lima", "Oslo", "Lima"])'

# For each picture: code that only prepares, then code whose last step is drawn.
PICTURES = {
    "gather": (
        "x = torch.tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]]);index = torch.tensor([[2, 1, 0]])",
        "out = x.gather(0, index)",
    ),
    "gather-dim1": (
        "scores = torch.tensor([[0.1, 0.7, 0.2], [0.5, 0.3, 0.2], [0.2, 0.2, 0.6]]);"
        "labels = torch.tensor([[1], [0], [2]])",
        "picked = scores.gather(1, labels)",
    ),
    "crossed-column": (
        "scores = torch.tensor([[0.1, 0.7, 0.2], [0.5, 0.3, 0.2], [0.2, 0.2, 0.6]]);"
        "labels = torch.tensor([[1], [0], [2]]); target = torch.tensor([1.0, 0.0, 1.0])",
        "picked = scores.gather(1, labels)\nerror = picked - target",
    ),
    "sum": (MATRIX, "totals = x.sum(0)"),
    "argmax": (MATRIX, "best = x.argmax(1)"),
    "broadcast": (MATRIX + "bias = torch.tensor([100, 200, 300])", "out = x + bias"),
    "cat": (MATRIX + "y = 10 * x", "out = torch.cat([x, y], 1)"),
    "heads": (
        "tokens = torch.arange(12).view(1, 3, 4)",
        "heads = tokens.view(1, 3, 2, 2).transpose(1, 2)",
    ),
    "index_add": (
        "x = torch.zeros(3, 2); rows = torch.tensor([0, 2, 0, 0]);"
        "values = torch.tensor([[1.0, 2.0], [3.0, 3.0], [4.0, 5.0], [7.0, 8.0]])",
        "sums = x.index_add(0, rows, values)",
    ),
    "groupby": ("", TEAMS),
    "group_topk": (
        f"points = torch.tensor([3.0, 9.0, 5.0, 7.0, 1.0]); {TEAMS}",
        "best, rows = sw.group_topk(points, teams, 2)",
    ),
    "index-rows": (TABLE + "rows = torch.tensor([3, 0, 3])", "out = q[rows]"),
    "index-pairs": (
        TABLE + "rows = torch.arange(4); a = torch.tensor([2, 0, 1, 2])",
        "out = q[rows, a]",
    ),
    "index-columns": (TABLE + "a = torch.tensor([2, 0, 1, 2])", "out = q[:, a]"),
    "index-mask": (TABLE, "out = q[q > 30]"),
    "lost-repeat": (
        "counts = torch.zeros(3); votes = torch.tensor([0, 2, 0]);"
        "weights = torch.tensor([1.0, 2.0, 4.0])",
        "counts[votes] += weights",
    ),
    "gather-gradient": (
        "x = torch.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], requires_grad=True);"
        "index = torch.tensor([[0, 1], [0, 2]])",
        "y = x.gather(0, index)\ny.sum().backward()",
    ),
    "index_add-gradient": (
        "values = torch.tensor([1.0, 2.0, 4.0], requires_grad=True); totals = torch.zeros(3);"
        "votes = torch.tensor([0, 2, 0]); prices = torch.tensor([10.0, 20.0, 30.0])",
        "y = totals.index_add(0, votes, values)\n(y * prices).sum().backward()",
    ),
    "permute": ("a = torch.arange(12).view(3, 4)", "b = a.permute(1, 0)"),
    "view-fails": ("a = torch.arange(12).view(3, 4)", "b = a.permute(1, 0)\nb.view(2, 6)"),
    "reshape": ("a = torch.arange(12).view(3, 4)", "b = a.permute(1, 0)\nc = b.reshape(2, 6)"),
    "shrink": ("r = torch.arange(12).view(3, 4)", "r.resize_(2, 3)"),
    "grow": ("r = torch.arange(12).view(3, 4)", "r.resize_(2, 3)\nr.resize_(2, 7)"),
}


def draw_all(folder: Path) -> None:
    for name, (setup, code) in PICTURES.items():
        namespace = {"torch": torch, "sw": sw}
        exec(setup, namespace)
        # Each picture is its own little file, so that editing this one moves no line numbers.
        linecache.cache["example.py"] = (0, None, f"{code}\n".splitlines(True), "example.py")
        explanation = sw.explain(exec, compile(code, "example.py", "exec"), namespace)
        del explanation.steps[:-1]
        picture = svg.render(replace(explanation._scene(), summary=None))
        (folder / f"{name}.svg").write_text(picture, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    draw_all(Path(__file__).parent)

"""ml_dtypes is slow to import, so it loads only for bfloat16, by whichever route that arrives."""

import pickle
import subprocess
import sys

import pytest

import stridewise as sw

PICKLE = pickle.dumps(sw.tensor([1.5], dtype=sw.bfloat16))
ROUTES = {
    "attribute": "sw.tensor([1.5], dtype=sw.bfloat16)",
    "name": "sw.full((1,), 1.5, dtype='bfloat16')",
    "paddle's spelling": "paddle.to_tensor([1.5], paddle.bfloat16)",
    "pickle": f"pickle.loads({PICKLE!r})",
    "DLPack": "sw.from_dlpack(__import__('torch').tensor([1.5]).bfloat16())",
}
PROGRAM = """
import pickle, sys
import stridewise as sw
from stridewise import _cli
from stridewise.compat import paddle
x = paddle.to_tensor(sw.rand(2))
str(sw.explain(lambda: x.index_reduce(0, [0], [1], "mean").view(2, 1)))
assert "ml_dtypes" not in sys.modules
print(({}).index_add(0, [0], [1]))
"""


@pytest.mark.parametrize("route", ROUTES)
def test_in_a_fresh_process(route):
    if route == "DLPack":
        pytest.importorskip("torch")
    command = [sys.executable, "-c", PROGRAM.format(ROUTES[route])]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout == "tensor([2.5000], dtype=torch.bfloat16)\n", done.stderr

"""The small programs that the demo draws. They are PyTorch and Paddle code but for the import."""

from typing import NamedTuple


class Example(NamedTuple):
    title: str
    drawn: str
    afterwards: str = ""  # The rest of the program, which is run but not drawn.


EXAMPLES = {
    "a.py": Example(
        "gather on a random matrix",
        """\
import stridewise as torch
torch.manual_seed(100)
x = torch.randn(2, 3)
down = torch.gather(x, 0, torch.LongTensor([[0, 1, 1]]))
across = torch.gather(x, 1, torch.LongTensor([[0, 1, 1], [1, 1, 1]]))
""",
    ),
    "b.py": Example(
        "gather by keyword",
        """\
import stridewise as torch
x = torch.tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
picks = torch.tensor([[2, 1, 0], [0, 1, 2], [2, 0, 1]])
down = torch.gather(input=x, dim=0, index=picks)
across = torch.gather(input=x, dim=1, index=picks)
""",
        "print(down)\nprint(across)\n",
    ),
    "c.py": Example(
        "view, reshape and resize_",
        """\
import stridewise as torch
torch.manual_seed(0)
a = torch.randint(0, 10, (3, 4))
b = a.view(2, 6)
turned = a.permute(1, 0)
try:
    turned.view(2, 6)
except RuntimeError:
    c = turned.reshape(2, 6)
d = torch.arange(24).view(4, 6)
d.resize_(3, 3)
d.resize_(5, 5)
""",
    ),
    "d.py": Example(
        "index_add in Paddle's order",
        """\
from stridewise.compat import paddle
x = paddle.ones([5, 3])
value = paddle.to_tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]], dtype=paddle.float32)
rows = paddle.to_tensor([0, 4, 2])
y = paddle.index_add(x, rows, 0, value)
""",
        """\
from stridewise import Benchmark, equal
with Benchmark("index_add"):
    paddle.index_add(x, rows, 0, value)
with Benchmark("A Python loop"):
    for i in range(len(rows)):
        x[rows[i]] += value[i]
print("The same result:", equal(x, y))
""",
    ),
}

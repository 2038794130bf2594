"""Prints the peak memory that large calls take beyond their results.

Linux only; needs torch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import stridewise as sw
from stridewise._bench.memory import peak_growth

NODES, EDGES, POINTS = 169_343, 1_166_243, 4_000_000


def report(name: str, entries: int, call: Callable[[], Any]) -> None:
    call()  # loads the code and starts the threads
    results: list[Any] = []
    peak = peak_growth(lambda: results.extend(call()))
    extra = max(0, peak - sum(result.nbytes for result in results))
    print(f"{name:44}{extra / 1e6:7.1f} MB{extra / entries:7.1f} bytes an entry")


def main() -> None:
    rng = np.random.default_rng(0)
    square, table = np.ones((4096, 4096), np.float32), np.ones((NODES, 64), np.float32)
    cells = rng.integers(2048, size=(2048, 4096))
    report("4096x4096 transposed copy", square.size, lambda: [sw.contiguous(square.T)])
    report("gather along dim 0", cells.size, lambda: [sw.gather(square[:2048], 0, cells)])
    for count in (1_000_000, 10_000_000):
        rows = np.broadcast_to(table[0], (count, 64))
        arguments = table, 0, rng.integers(NODES, size=count), rows
        report(f"index_add of {count:,} rows", count, lambda a=arguments: [sw.index_add(*a)])
    for shape in [(512, 512), (64, 64, 64)]:
        key = tuple(rng.integers(size, size=POINTS) for size in shape)
        points = sw.at(np.zeros(shape, np.int64))[key]
        report(f"histogram into {shape}", POINTS, lambda points=points: [points.add(1)])

    groups, take = torch.randint(NODES, (2, EDGES))
    src, weight = ((torch.rand(shape) + 0.5).requires_grad_() for shape in [(NODES, 64), EDGES])
    grad = torch.ones(NODES, 64)

    def step(reduce: str, *leaves: torch.Tensor) -> list[torch.Tensor]:
        scale = leaves[1] if leaves[1:] else None
        result = sw.aggregate(src, groups, reduce, size=NODES, take=take, weight=scale, fill=0)
        return [result, *torch.autograd.grad(result, leaves, grad)]

    report("aggregate and backward: weighted sum", EDGES, lambda: step("sum", src, weight))
    for reduce in ("sum", "mean", "amax", "prod"):
        report(f"aggregate and backward: {reduce}", EDGES, lambda r=reduce: step(r, src))
    src.detach()[take[0]] = 0
    report("aggregate and backward: prod, with a zero", EDGES, lambda: step("prod", src))


if __name__ == "__main__":
    main()

"""The large cases. Data is float32, and indices are uniformly random int64, unless said."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._rules.dtypes import Array, extended_float
from .._rules.shapes import replaced
from .jobs import Aggregate, Attention, Gather, IndexAdd, Job, Permute, Scatter, Select

Shape = tuple[int, ...]
NODES, EDGES = 169_343, 1_166_243  # the size of the ogbn-arxiv graph


class Data:
    """Seeded arrays. `shrink` divides every leading dim and every count of entries."""

    def __init__(self, shrink: int) -> None:
        self.shrink = shrink
        self.rng = np.random.default_rng(0)

    def values(self, shape: Shape, dtype: Any = np.float32) -> Array:
        if dtype == np.uint8:
            return self.rng.integers(256, size=shape, dtype=np.uint8)
        return self.rng.random(shape, np.float32).astype(dtype, copy=False)

    def table(self, shape: Shape, dtype: Any = np.float32) -> Array:
        return self.values((shape[0] // self.shrink, *shape[1:]), dtype)

    def index(self, limit: int, count: int) -> Array:
        return self.rng.integers(limit, size=count // self.shrink)

    def permute(self, shape: Shape, order: Shape, dtype: Any = np.float32) -> Job:
        return Permute(self.table(shape, dtype), order)

    def gather(self, shape: Shape, dim: int, indices: int | None = None) -> Job:
        input = self.table(shape)
        size = input.shape if indices is None else indices // self.shrink
        return Gather(input, dim, self.rng.integers(input.shape[dim], size=size))

    def select(self, shape: Shape, dim: int, indices: int) -> Job:
        input = self.table(shape)
        return Select(input, dim, self.index(input.shape[dim], indices))

    def index_add(
        self,
        shape: Shape,
        entries: int,
        dim: int = 0,
        dtype: Any = np.float32,
        index_type: Any = np.int64,
        alpha: float = 1,
        zipf: bool = False,
    ) -> Job:
        input = self.table(shape, dtype)
        slots = input.shape[dim]
        index = self.index(slots, entries).astype(index_type)
        if zipf:  # the slot of rank k is drawn in proportion to 1 / k
            odds = self.rng.permutation(1 / np.arange(1, slots + 1))
            index = self.rng.choice(slots, len(index), p=odds / odds.sum())
        source = self.values(replaced(input.shape, dim, len(index)), dtype)
        return IndexAdd(input, dim, index, source, alpha=alpha)

    def scatter(self, shape: Shape, dim: int, reduce: str) -> Job:
        input = self.table(shape)
        index = self.rng.integers(input.shape[dim], size=input.shape)
        return Scatter(input, dim, index, self.table(shape), reduce)

    def edges(self, nodes: int = NODES, count: int = EDGES) -> tuple[Array, Array]:
        """Distinct edges in random order, since building a CSR matrix would merge repeats."""
        nodes //= self.shrink
        groups, take = np.divmod(self.rng.choice(nodes**2, count // self.shrink, False), nodes)
        return groups, take

    def aggregate(self, reduce: str, weighted: bool, reused: bool) -> Job:
        weight = self.table((EDGES,)) if weighted else None
        return Aggregate(self.table((NODES, 64)), *self.edges(), reduce, weight, reused)

    def attention(self) -> Job:
        return Attention(self.table((NODES, 8, 8)), *self.edges(), weight=self.table((EDGES, 8)))


def large_cases(shrink: int) -> Iterator[tuple[str, str, Callable[[], Job]]]:
    """Each case's family, its name, and a function that makes its data."""

    def cases(family: str, make: Callable[..., Job], **table: tuple[Any, ...]) -> Iterator[Any]:
        for name, arguments in table.items():
            yield family, name, partial(make, Data(shrink), *arguments)

    heads, f32 = ((16, 512, 16, 64), (0, 2, 1, 3)), np.float32
    bfloat16 = extended_float("bfloat16")
    to_last, to_first = (0, 2, 3, 1), (0, 3, 1, 2)
    copies = {
        "4096x4096 transposed": ((4096, 4096), (1, 0)),
        "3000x5000 float64 transposed": ((3000, 5000), (1, 0), np.float64),
        "[32,64,56,56] to NHWC": ((32, 64, 56, 56), to_last),
        "[32,56,56,64] to NCHW": ((32, 56, 56, 64), to_first),
        "uint8 [16,720,1280,3] to NCHW": ((16, 720, 1280, 3), to_first, np.uint8),
        "uint8 [16,3,720,1280] to NHWC": ((16, 3, 720, 1280), to_last, np.uint8),
        "[16,512,16,64] heads swapped": heads,
        "[16,512,16,64] heads swapped, bfloat16": (*heads, bfloat16),
        "[48,56,64,72] reversed": ((48, 56, 64, 72), (3, 2, 1, 0)),
    }
    gathers = {
        "[2048,4096] along dim 1": ((2048, 4096), 1),
        "[2048,4096] along dim 0": ((2048, 4096), 0),
        "4M picks from 16M": ((16_000_000,), 0, 4_000_000),
    }
    selections = {
        "1.17M rows of [169343,64]": ((NODES, 64), 0, EDGES),
        "2M rows of [100000,3]": ((100_000, 3), 0, 2_000_000),
        "16,384 rows of [32000,768]": ((32_000, 768), 0, 16_384),
        "2,048 columns of [4096,4096]": ((4096, 4096), 1, 2048),
        "256 along dim 1 of [64,512,128]": ((64, 512, 128), 1, 256),
    }
    graph, embedding = ((NODES, 64), EDGES), ((32_000, 768), 16_384)
    additions = {
        "1.17M rows into [169343,64]": graph,
        "1.17M rows into [169343,64], Zipf": (*graph, 0, f32, np.int64, 1, True),
        "1.17M rows into [169343,64], int32, alpha": (*graph, 0, f32, np.int32, 0.5),
        "2M rows into [100000,3]": ((100_000, 3), 2_000_000),
        "1M rows into [256,32]": ((256, 32), 1_000_000),
        "16,384 rows into [32000,768]": embedding,
        "16,384 rows into [32000,768], bfloat16": (*embedding, 0, bfloat16),
        "8M into 1,000 slots": ((1000,), 8_000_000),
        "8M into 4M float64 slots": ((4_000_000,), 8_000_000, 0, np.float64),
        "4,096 along dim 1 into [32,1024,64]": ((32, 1024, 64), 4096, 1),
    }
    scatters = {
        f"[2048,4096] {reduce} along dim {dim}": ((2048, 4096), dim, reduce)
        for reduce in ("sum", "amax")
        for dim in (0, 1)
    }
    aggregates = {
        f"{name}, {'Groups' if reused else 'raw index'}": (name.split()[-1], " " in name, reused)
        for reused in (False, True)
        for name in ("sum", "mean", "max", "weighted sum")
    }
    yield from cases("copy", Data.permute, **copies)
    yield from cases("gather", Data.gather, **gathers)
    yield from cases("gather", Data.select, **selections)
    yield from cases("scatter", Data.index_add, **additions)
    yield from cases("scatter", Data.scatter, **scatters)
    yield from cases("aggregate", Data.aggregate, **aggregates)
    yield "aggregate", "softmax, then a sum by head (GAT)", Data(shrink).attention

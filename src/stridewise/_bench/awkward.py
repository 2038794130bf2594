"""`--family awkward`: the kinds of call on which a peer comes closest, or has been ahead."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from .. import _api as ops
from .._errors import StridewiseError
from .._native.reuse import keeping_nothing
from .._rules.dtypes import Array
from .._rules.shapes import Shape, replaced
from ..compat import numpy as compat
from .jobs import Aggregate, Call, Job
from .sweep import time_call
from .sweep.recipes import Layout, Recipe
from .timing import OURS, Cases, Outcome, measure, medians
from .workloads import Data

FAMILY = "awkward"


def _neighbours(data: Data, nodes: int, edges: int, width: int, weighted: bool) -> Job:
    src, weight = data.table((nodes, width)), data.table((edges,)) if weighted else None
    return Aggregate(src, *data.edges(nodes, edges), weight=weight, reused=True)


def _jobs(data: Data) -> Iterator[tuple[str, Callable[[], Job]]]:
    for shape, dim in [((40, 700, 200), 1), ((64, 512, 128), 1), ((6000, 900), 1)]:
        yield f"gather along dim {dim} of {list(shape)}", partial(data.gather, shape, dim)
    for nodes, edges, width in [(12_000, 10**6, 48), (30_000, 600_000, 128), (200_000, 10**6, 96)]:
        for weighted in (False, True):
            name = f"{'weighted ' * weighted}sum, Groups, {edges:,} edges of [{nodes},{width}]"
            yield name, partial(_neighbours, data, nodes, edges, width, weighted)


def _scatters(shrink: int) -> Iterator[Recipe]:
    def recipe(op: str, dtype: str, shape: Shape, dim: int, entries: int, **rest: Any) -> Recipe:
        if entries > max(shape):
            entries //= shrink
        else:
            longest = shape.index(max(shape))
            shape = replaced(shape, longest, shape[longest] // shrink)
        packed = Layout("packed", tuple(range(len(shape))))
        usual = Recipe(0, op, dtype, shape, packed, False, dim, entries, source_layout=packed)
        return replace(replace(usual, reduce="sum" if "add" in op else None), **rest)

    yield recipe("index_add", "float16", (2, 185_319), 1, 9000)
    yield recipe("index_add", "float16", (2, 185_319), 1, 400_000)
    yield recipe("scatter_add", "float16", (900_000,), 0, 60_000, in_place=True)
    yield recipe("scatter_add", "float16", (500,), 0, 600_000, in_place=True)
    stepped, transposed = Layout("stepped", (0, 1)), Layout("permuted", (1, 0))
    yield recipe("scatter_add", "float16", (300, 3000), 1, 400, source_layout=stepped)
    for dim in (0, 1):
        yield recipe("scatter", "float32", (700, 2000), dim, 300, in_place=True, layout=transposed)
    yield recipe("scatter_add", "float32", (400_000, 2), 1, 2)
    yield recipe("scatter_reduce", "float32", (2, 400_000), 0, 2, reduce="amax")
    yield recipe("scatter_reduce", "float32", (8,), 0, 2 * 10**6, reduce="amax", pattern="constant")
    yield recipe("index_add", "float64", (58, 1024), 0, 3000, in_place=True, pattern="sorted")
    yield recipe("index_add", "float32", (300, 48), 0, 600_000, in_place=True)


def _scatter(name: str, recipe: Recipe, rounds: int) -> Outcome:
    timed = time_call(recipe, True, rounds)
    return Outcome(FAMILY, name, timed.seconds, timed.peers)


# Our call, its least traffic, and the peers' calls by name.
Contest = tuple[Call, int, dict[str, Call]]


def _by_group(
    data: Data, shape: Shape, dim: int, size: int, reduce: str, stored: type, dtype: type
) -> Contest:
    """Several columns, with no `take`."""
    import numbagg
    import torch

    longest = shape.index(max(shape))
    src = data.values(replaced(shape, longest, shape[longest] // data.shrink), stored)
    groups = data.rng.permutation(np.arange(src.shape[dim]) % size)
    x, index = torch.from_numpy(src), torch.from_numpy(groups)
    zeros = torch.from_numpy(np.zeros(replaced(src.shape, dim, size), dtype))

    def by_torch() -> Any:
        if reduce == "mean":
            return zeros.index_reduce(dim, index, x, "mean", include_self=False)
        return torch.zeros_like(zeros).index_add_(dim, index, x.to(zeros.dtype))

    def by_numbagg() -> Any:
        statistic = getattr(numbagg, f"group_nan{reduce}")
        return np.moveaxis(statistic(src, groups, axis=dim, num_labels=size), -1, dim)

    peers = {"torch": by_torch} | ({"numbagg": by_numbagg} if stored is dtype != np.uint8 else {})
    ours = partial(ops.aggregate, src, groups, reduce, dim=dim, size=size, dtype=dtype)
    return ours, src.nbytes + zeros.nbytes, peers


def _regions(data: Data) -> Contest:
    """The mean of each square of a label image, whose labels come in long runs."""
    from numpy_groupies.aggregate_numba import aggregate

    image = data.table((2048, 2048), np.float64)
    rows, columns = np.indices(image.shape) // 64
    pixels, labels = image.ravel(), (rows * (columns.max() + 1) + columns).ravel()
    size = int(labels.max()) + 1
    ours = partial(ops.aggregate, pixels, labels, "mean", size=size)
    theirs = partial(aggregate, labels, pixels, "mean", size)
    return ours, pixels.nbytes + labels.nbytes, {"numpy_groupies": theirs}


def _take_of_rows(data: Data) -> Contest:
    table = data.table((2048, 2048))
    rows = data.rng.integers(len(table), size=len(table))
    return partial(compat.take, table, rows, 0), 0, {"numpy": partial(np.take, table, rows, 0)}


def _tight_loop(data: Data) -> Contest:
    table, rows = data.values((1000, 256)), data.index(1000, 8192)

    def loop() -> Array:
        for _ in range(20):
            ops.index_select(table, 0, rows)
        return ops.index_select(table, 0, rows)

    return loop, 0, {"no reuse": keeping_nothing()(loop)}


def _contests(data: Data) -> dict[str, Callable[[], Contest]]:
    f32, f64, by_group = np.float32, np.float64, partial(_by_group, data)
    return {
        "sum of [104,15365] into 26": partial(by_group, (104, 15365), 0, 26, "sum", f32, f32),
        "sum along dim 1 of uint8 [8,539,512] into 40": partial(
            by_group, (8, 539, 512), 1, 40, "sum", np.uint8, np.uint8
        ),
        "mean along dim 1 of [8000,730] into 12": partial(
            by_group, (8000, 730), 1, 12, "mean", f32, f32
        ),
        "float64 sum of float32 [730,16000] into 12": partial(
            by_group, (730, 16000), 0, 12, "sum", f32, f64
        ),
        "mean of the regions of a label image": partial(_regions, data),
        "compat take of the rows of [2048,2048]": partial(_take_of_rows, data),
        "an 8 MB result in a tight loop": partial(_tight_loop, data),
    }


def _contest(case: str, make: Callable[[], Contest], rounds: int) -> Outcome:
    ours, traffic, peers = make()
    for name, call in peers.items():  # which also has Numba compile
        if not np.allclose(ours(), call(), rtol=1e-4):
            raise StridewiseError(f"{case}: {name} and stridewise give different results")
    times = medians({OURS: ours, **peers}, 3 * rounds)
    return Outcome(FAMILY, case, times.pop(OURS), times, traffic)


def awkward_cases(shrink: int, peers: dict[str, ModuleType]) -> Cases:
    data = Data(shrink)
    for name, job in _jobs(data):
        yield FAMILY, name, partial(measure, FAMILY, name, job, peers)
    for full, recipe in zip(_scatters(1), _scatters(shrink), strict=True):
        name = full.name.removeprefix("#0 ").removesuffix(", arrays")
        yield FAMILY, name, partial(_scatter, name, recipe)
    for name, contest in _contests(data).items():
        yield FAMILY, name, partial(_contest, name, contest)

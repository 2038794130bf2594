"""Indexing as NumPy's users write it: `at`, padding, and `compat.numpy` beside NumPy itself."""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from .. import _api as ops
from .._errors import StridewiseError
from .._rules.dtypes import Array
from ..compat import numpy as compat
from .jobs import Call
from .timing import OURS, Cases, Outcome, medians
from .workloads import EDGES, NODES, Data, Shape

POINTS, GATHERS = 4_000_000, 1_000_000
PADDING, SHARE_PADDED = -100, 0.1
# Numbers of elements, on both sides of each size from which `compat.numpy` uses our kernels.
COMPAT_SIZES = (10, 10_000, 20_000, 500_000, 600_000, 1_100_000, 4_000_000)
# A short call is repeated until it has handled about this many elements.
_ELEMENTS_A_TURN = 200_000

# Our call, the peer's name, and its call.
Duel = tuple[Call, str, Call]


def _histogram(data: Data, shape: Shape) -> Duel:
    cells = tuple(data.index(size, POINTS) for size in shape)

    def by_bincount() -> Array:
        flat = np.ravel_multi_index(cells, shape)
        return np.bincount(flat, minlength=math.prod(shape)).reshape(shape)

    return lambda: ops.at(np.zeros(shape, np.int64))[cells].add_(1), "numpy bincount", by_bincount


def _picks(data: Data, shape: Shape) -> Duel:
    table = data.table(shape)
    key = tuple(data.index(size, GATHERS) for size in table.shape)
    return lambda: ops.at(table)[key].get(), "numpy indexing", lambda: table[key]


def _padded(data: Data, op: str, shape: Shape, count: int) -> Duel:
    """The same entries but for the padding, which takes the place of a share of them."""
    table = data.table(shape)
    index = data.index(len(table), count)
    padded = np.where(data.rng.random(len(index)) < SHARE_PADDED, PADDING, index)
    source = data.values((len(index), *shape[1:]))
    call: Callable[..., Array] = {
        "index_select": partial(ops.index_select, table, 0),
        "index_add": partial(ops.index_add, table, 0, source=source),
        "aggregate": partial(ops.aggregate, table, size=len(table), take=index[::-1].copy()),
    }[op]
    return partial(call, padded, ignore_index=PADDING), "with no padding", partial(call, index)


def _numpy_calls(data: Data, size: int) -> dict[str, Callable[[ModuleType], Array]]:
    """Each handles about `size` elements, by the functions of the module that it is given."""
    side = math.isqrt(size)
    line, square = data.values((size,)), data.values((side, side))
    index, cells = data.rng.integers(size, size=size), data.rng.integers(side, size=(side, side))
    rows, flat = cells[0], cells.reshape(-1)

    def updated(update: Callable[[Array], None]) -> Array:
        update(target := square.copy())
        return target

    return {
        "take": lambda np: np.take(line, index),
        "take of rows": lambda np: np.take(square, rows, 0),
        "take_along_axis": lambda np: np.take_along_axis(square, cells, 1),
        "put_along_axis": lambda np: updated(lambda x: np.put_along_axis(x, cells, square, 1)),
        "bincount": lambda np: np.bincount(flat),
        "ascontiguousarray": lambda np: np.ascontiguousarray(square.T),
        "add.at of rows": lambda np: updated(lambda x: np.add.at(x, rows, square)),
        "add.at by a pair": lambda np: updated(lambda x: np.add.at(x, (cells, cells.T), square)),
        "maximum.at of rows": lambda np: updated(lambda x: np.maximum.at(x, rows, square)),
    }


def _drop_in(data: Data, name: str, size: int) -> Duel:
    call = _numpy_calls(data, size)[name]
    return partial(call, compat), "numpy", partial(call, np)


def _timed(case: str, make: Callable[[], Duel], repeats: int, rounds: int) -> Outcome:
    ours, peer, theirs = make()
    if peer.startswith("numpy") and not np.array_equal(ours(), theirs()):
        raise StridewiseError(f"{case}: {peer} and stridewise give different results")
    times = medians({OURS: ours, peer: theirs}, 3 * rounds, repeats)
    return Outcome("indexing", case, times.pop(OURS), times)


def indexing_cases(shrink: int) -> Cases:
    data = Data(shrink)
    large: dict[str, Callable[[], Duel]] = {
        "histogram of 4M into [512,512]": partial(_histogram, data, (512, 512)),
        "histogram of 4M into [64,64,64]": partial(_histogram, data, (64, 64, 64)),
        "get of 1M by [index] from 16M": partial(_picks, data, (16_000_000,)),
        "get of 1M by [rows, cols] from [4096,4096]": partial(_picks, data, (4096, 4096)),
    }
    for op, shape, count in [
        ("index_select", (NODES, 64), EDGES),
        ("index_select", (16_000_000,), POINTS),
        ("index_add", (NODES, 64), EDGES),
        ("index_add", (1000,), POINTS),
        ("aggregate", (NODES, 64), EDGES),
    ]:
        name = f"{op}, {count:,} entries, {list(shape)}, a tenth padding"
        large[name] = partial(_padded, data, op, shape, count)
    for case, make in large.items():
        yield "indexing", case, partial(_timed, case, make, 1)
    for name in _numpy_calls(data, 1):
        for size in COMPAT_SIZES if shrink == 1 else COMPAT_SIZES[::5]:
            case, repeats = f"compat {name}, {size:,}", 1 + _ELEMENTS_A_TURN // (size + 1000)
            make = partial(_drop_in, data, name, size)
            yield "indexing", case, partial(_timed, case, make, repeats)

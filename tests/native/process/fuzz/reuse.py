"""Results that are large enough for their memory to be reused, made and freed in any order.

Each is spoiled before it is freed, so that a later result shows any cell left unwritten.
The least size that is kept is compiled in, so the loops run on a few columns, which are repeated.
"""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import stridewise as sw
from stridewise import _native as native
from stridewise._native.reuse import SMALLEST_KEPT
from tests import reference
from tests.api.aggregate.loops import NAMES, Call
from tests.arrays import pick, rngs
from tests.machines import BUILDS, THREADS, machine

MOST_LIVE, SPOILED = 5, 99
ROWS, ENTRIES, COLUMNS = 8, 6, 2
KINDS = ["numpy", "stridewise", *["torch"] * bool(find_spec("torch"))]
LIMITS = [0, 3 * SMALLEST_KEPT, 16 * SMALLEST_KEPT, 16 * SMALLEST_KEPT]
# Swapping the build would free one build's memory under the other.
(BUILD,) = (name for name, module in BUILDS.items() if module is native.module)
HOLDERS = [lambda x: x[:], np.asarray, sw.from_dlpack]
# Older NumPys take every DLPack array in as read-only, which could not be spoiled.
HOLDERS += [np.from_dlpack] * np.from_dlpack(np.ones(1)).flags.writeable


def values_of(array):
    """Torch never keeps memory that `numpy()` has lent, so this goes by DLPack."""
    return array if isinstance(array, np.ndarray) else sw.from_dlpack(array).numpy()


@dataclass
class Live:
    array: object
    expected: np.ndarray


class Reuse(RuleBasedStateMachine):
    reuses = 0  # over all runs

    def __init__(self):
        super().__init__()
        self.live, self.usual_limit = [], native.module.set_keep_limit(LIMITS[-1])

    def teardown(self):
        while self.live:
            self.free(0)
        native.module.set_keep_limit(self.usual_limit)

    def free(self, place):
        values_of(self.live.pop(place).array)[...] = SPOILED

    def operands(self, rng, rows):
        """A small table, and what widens a table to the size of a large result."""
        dtype, kind = np.dtype(pick(rng, ["f4", "f8"])), pick(rng, KINDS)
        nbytes = int(SMALLEST_KEPT * pick(rng, [1, 1, 1, 1.1, 1.5]))
        repeats = nbytes // (ROWS * COLUMNS * dtype.itemsize)
        lent = np.asarray if kind == "numpy" else import_module(kind).from_numpy

        def wide(table, lent=lent):
            return lent(table.repeat(repeats, 1))

        return rng.integers(1, 9, (rows, COLUMNS)).astype(dtype), wide

    def keep(self, rng, function, wide, *expected):
        idle = native.module.idle_bytes()
        with machine(BUILD, pick(rng, THREADS)):
            results = function()
        Reuse.reuses += native.module.idle_bytes() < idle
        results = results if isinstance(results, tuple) else [results]
        for result, small in zip(results, expected, strict=True):
            ends = values_of(result)[:, [0, -1]]  # one copy of each of the two columns
            np.testing.assert_allclose(ends, small, rtol=1e-5)
            self.live.append(Live(result, wide(ends, np.asarray)))
        while len(self.live) > MOST_LIVE:
            self.free(rng.integers(len(self.live)))

    @rule(rng=rngs, keyed=st.booleans())
    def gather(self, rng, keyed):
        (table, wide), index = self.operands(rng, 3), rng.integers(-1, 3, ROWS)
        expected, x = np.where(index[:, None] < 0, 0, table[index]), wide(table)

        def function():
            if keyed:
                return sw.at(x)[index].get(ignore_index=-1)
            return sw.index_select(x, 0, index, ignore_index=-1)

        self.keep(rng, function, wide, expected)

    @rule(rng=rngs, reduce=st.sampled_from(["sum", "mean", "amax"]), include_self=st.booleans())
    def scatter(self, rng, reduce, include_self):
        (table, wide), index = self.operands(rng, ROWS), rng.integers(ROWS, size=ENTRIES)
        expected = reference.index_scatter(table, 0, index, table[:ENTRIES], reduce, include_self)
        x, options = wide(table), {"reduce": reduce, "include_self": include_self}
        self.keep(rng, lambda: sw.index_reduce(x, 0, index, x[:ENTRIES], **options), wide, expected)

    @rule(rng=rngs, sort=st.booleans(), skipna=st.booleans())
    def aggregate(self, rng, sort, skipna):
        (table, wide), groups = self.operands(rng, ENTRIES), rng.integers(ROWS, size=ENTRIES)
        table[rng.random(table.shape) < 0.3 * skipna] = np.nan
        names, fill = tuple(map(str, rng.choice(NAMES, pick(rng, [1, 2])))), pick(rng, [0, 0, 1])
        call = Call(table, groups, names, 0, ROWS, None, None, fill, None, skipna, 0, None)
        options = call.options() | {"src": wide(table)}
        options |= {"groups": sw.Groups(groups, ROWS)} if sort else {}
        reduce = names if len(names) > 1 else names[0]
        expected = map(call.expected, names)
        self.keep(rng, lambda: sw.aggregate(reduce=reduce, **options), wide, *expected)

    @rule(rng=rngs)
    def softmax(self, rng):
        (table, wide), groups = self.operands(rng, ROWS), rng.integers(-1, 3, ROWS)
        expected = reference.group_softmax(table, groups, 0) * (groups[:, None] >= 0)
        x = wide(table)
        self.keep(rng, lambda: sw.group_softmax(x, groups, ignore_index=-1), wide, expected)

    @rule(rng=rngs)
    def fail(self, rng):
        table, wide = self.operands(rng, 3)
        with pytest.raises(sw.IndexRangeError):
            sw.index_select(wide(table), 0, [*[0] * (ROWS - 1), 3])

    @precondition(lambda self: self.live)
    @rule(rng=rngs)
    def drop(self, rng):
        self.free(rng.integers(len(self.live)))

    @precondition(lambda self: self.live)
    @rule(rng=rngs, hold=st.sampled_from(HOLDERS))
    def hold_through_another_array(self, rng, hold):
        live = pick(rng, self.live)
        live.array = hold(live.array)

    @rule(limit=st.sampled_from(LIMITS))
    def give_back(self, limit):
        sw.empty_cache()
        assert native.module.idle_bytes() == 0
        native.module.set_keep_limit(limit)

    @invariant()
    def no_live_result_has_changed(self):
        for live in self.live:
            assert np.array_equal(values_of(live.array), live.expected)

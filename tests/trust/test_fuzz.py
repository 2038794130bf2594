"""A stateful run of views, `resize_`, exports and every op, over buffers that alias one another.

Every storage has a plain NumPy twin, changed only by the reference loops. Borrowed storages lie
between guard cells. `make fuzz` runs this for FUZZ_SECONDS, on fresh seeds, under sanitizers.
"""

import os
import time
from contextlib import suppress

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import stridewise as sw
from tests import reference
from tests.arrays import REDUCTIONS, assert_same, pick, random_shape, rngs
from tests.machines import small_machines

GUARD, MARGIN = 77, 64
HOSTILE = [-1, -2, 0, 64, 65, 2**31, 2**32 + 1, 2**62, 2**63 - 1, 2**63, -(2**63), 2**64, 10**30]
numbers = st.integers(0, 6) | st.integers(-1, 40) | st.sampled_from(HOSTILE)
lists = st.lists(numbers, max_size=4)
VIEWS = {
    "view": st.tuples(lists),
    "reshape": st.tuples(lists),
    "expand": st.tuples(lists),
    "permute": st.tuples(lists),
    "transpose": st.tuples(numbers, numbers),
    "unsqueeze": st.tuples(numbers),
    "squeeze": st.tuples(),
    "narrow": st.tuples(numbers, numbers, numbers),
    "select": st.tuples(numbers, numbers),
    "unfold": st.tuples(numbers, numbers, numbers),
    "as_strided": st.tuples(lists, lists, numbers),
    "__getitem__": st.tuples(st.builds(slice, numbers, numbers, numbers) | numbers),
}
views = st.sampled_from(list(VIEWS)).flatmap(lambda name: st.tuples(st.just(name), VIEWS[name]))


def positions(shape, strides, offset):
    grids = np.indices(shape, sparse=True)
    steps = (grid * step for grid, step, n in zip(grids, strides, shape, strict=True) if n > 1)
    return np.broadcast_to(offset + sum(steps), shape)


def resized(shape, dim, size):
    return (*shape[:dim], size, *shape[dim + 1 :])


class Memory:
    """One storage, the tensors and exports over it, and what it ought to hold."""

    def __init__(self, values, borrowed):
        self.twin, self.exports = values.copy(), []
        self.guarded = np.pad(values, MARGIN, constant_values=GUARD) if borrowed else None
        whole = sw.from_numpy(self.guarded[MARGIN:-MARGIN]) if borrowed else sw.tensor(values)
        self.storage, self.tensors = whole.storage(), [whole]
        self.anchor = whole[:]

    def flat(self):
        return self.anchor.as_strided((self.storage.size(),), (1,), 0)


class Operand:
    """Any strides over a memory, as a Tensor or, where they are negative, as a NumPy array."""

    def __init__(self, rng, memory, shape):
        size = len(memory.twin)
        for reach in (True, True, True, False):
            strides, step = [0] * len(shape), 1
            for d in rng.permutation(len(shape)) if reach else ():
                strides[d] = step * pick(rng, [1] * 6 + [2, -1, -1, 0])
                step = max(1, abs(strides[d]) * shape[d] - (rng.random() < 0.05))
            spots = positions(shape, strides, 0)
            low, high = int(spots.min(initial=0)), int(spots.max(initial=0))
            if high - low < size:
                break
        offset = int(rng.integers(size - high + low)) - low
        self.memory, self.spots = memory, spots + offset
        self.values = np.asarray(memory.twin[self.spots])
        if min(strides, default=0) >= 0 and rng.random() < 0.5:
            self.array = memory.flat().as_strided(shape, strides, offset)
        else:
            start = memory.flat().numpy()[offset:]
            steps = [step * start.itemsize for step in strides]
            self.array = np.lib.stride_tricks.as_strided(start, shape, steps)

    def overlaps_itself(self):
        return len(np.unique(self.spots)) < self.spots.size


class Machine(RuleBasedStateMachine):
    @initialize(rng=rngs)
    def allocate(self, rng):
        self.dtype = np.dtype(pick(rng, ["i8", "i8", "i4", "f4", "f2", "u1", "c16"]))
        self.memories = [
            Memory(rng.integers(4, size=rng.integers(1, 3000)).astype(dtype), borrowed)
            for dtype in (self.dtype, np.int64)
            for borrowed in (False, True)
        ]

    def operand(self, rng, shape, dtype=None):
        fitting = [m for m in self.memories if m.twin.dtype == (dtype or self.dtype)]
        return Operand(rng, pick(rng, fitting), tuple(shape))

    def index(self, rng, shape, limit):
        """Mostly valid; sometimes with one hostile value; sometimes aliasing the other operands."""
        index = self.operand(rng, shape, np.int64)
        if rng.random() < 0.8:
            index.values = np.asarray(rng.integers(max(limit, 1), size=shape))
            if index.values.size and rng.random() < 0.1:
                index.values.flat[rng.integers(index.values.size)] = pick(
                    rng, [limit, *HOSTILE[:9]]
                )
            index.array = index.values.copy()
        return index, bool(((index.values >= 0) & (index.values < limit)).all())

    @rule(rng=rngs, call=views)
    def view(self, rng, call):
        memory = pick(rng, self.memories)
        tensor = pick(rng, memory.tensors)
        if call[0] == "reshape" and tensor.numel() > 10**6:
            return
        with suppress(sw.StridewiseError):
            result = getattr(tensor, call[0])(*call[1])
            if result.storage() is memory.storage:
                memory.tensors = [*memory.tensors[-5:], result]

    @rule(rng=rngs, shape=lists)
    def resize(self, rng, shape):
        memory = pick(rng, self.memories)
        tensor = pick(rng, memory.tensors)
        if 10**5 < np.prod([float(n) for n in shape]) < 2**61:
            return  # legal, but too large to follow
        before = tensor.shape, tensor.stride()
        try:
            tensor.resize_(shape)
        except (sw.StridewiseError, MemoryError):
            assert (tensor.shape, tensor.stride()) == before
            return
        growth = memory.storage.size() - len(memory.twin)
        assert growth == 0 or (memory.guarded is None and not memory.exports)
        memory.twin = np.pad(memory.twin, (0, growth))

    @rule(rng=rngs, how=st.sampled_from([np.asarray, np.from_dlpack, None]))
    def export(self, rng, how):
        memory = pick(rng, self.memories)
        memory.exports = [*memory.exports[-2:], how(memory.flat())] if how else []

    def call(self, rng, function, arguments, valid, loops, shape, in_place=None):
        """Run an op into a new result, an `out`, or its input, and update the twin."""
        target = pick(rng, [None, self.operand(rng, shape), in_place])
        options = {} if target is None or target is in_place else {"out": target.array}
        if target is not None and target is in_place:
            function = getattr(sw, function.__name__ + "_")
        refused = not valid or (target is not None and target.overlaps_itself())
        with pick(rng, list(small_machines(rng))):
            try:
                result = function(*arguments, **options)
            except (sw.IndexRangeError, sw.StorageError):
                assert refused
                return
        assert not refused
        expected = loops()
        assert_same(np.asarray(result), expected)
        if target is not None:
            target.memory.twin[target.spots] = expected

    def input(self, rng):
        shape = random_shape(rng, rng.integers(1, 4), budget=200)
        dim = int(rng.integers(len(shape)))
        return self.operand(rng, shape), shape, dim, resized(shape, dim, int(rng.integers(15)))

    @rule(rng=rngs)
    def contiguous(self, rng):
        x, shape, _, _ = self.input(rng)
        self.call(rng, sw.contiguous, [x.array], True, x.values.copy, shape)

    @rule(rng=rngs, name=st.sampled_from(["gather", "index_select"]))
    def gather(self, rng, name):
        x, shape, dim, picked = self.input(rng)
        index, valid = self.index(rng, picked if name == "gather" else (picked[dim],), shape[dim])

        def loops():
            return getattr(reference, name)(x.values, dim, index.values)

        self.call(rng, getattr(sw, name), [x.array, dim, index.array], valid, loops, picked)

    def reduction(self, rng):
        return pick(rng, REDUCTIONS[:3] if self.dtype.kind == "c" else REDUCTIONS)

    @rule(rng=rngs, by_row=st.booleans(), form=st.integers(0, 2))
    def scatter(self, rng, by_row, form):
        x, shape, dim, entries = self.input(rng)
        index, valid = self.index(rng, (entries[dim],) if by_row else entries, shape[dim])
        source, reduce = self.operand(rng, entries), [None, "sum", self.reduction(rng)][form]
        rows, cells = (
            [sw.index_copy, sw.index_add, sw.index_reduce],
            [sw.scatter, sw.scatter_add, sw.scatter_reduce],
        )
        arguments = [x.array, dim, index.array, source.array, *[reduce] * (form == 2)]

        def loops():
            scatter = reference.index_scatter if by_row else reference.scatter
            return scatter(x.values, dim, index.values, source.values, reduce)

        self.call(rng, (rows if by_row else cells)[form], arguments, valid, loops, shape, x)

    @rule(rng=rngs, size=st.integers(0, 9), count=st.integers(0, 30), sort=st.booleans())
    def aggregate(self, rng, size, count, sort):
        x, shape, dim, _ = self.input(rng)
        groups, valid_groups = self.index(rng, (count,), size)
        take, valid_take = self.index(rng, (count,), shape[dim])
        result, reduce = resized(shape, dim, size), self.reduction(rng)
        weight = self.operand(rng, (count, *shape[dim + 1 : dim + rng.integers(1, 4)]))
        fill = self.operand(rng, result)

        def function(**out):
            given = sw.Groups(groups.array, size) if sort else groups.array
            options = {"take": take.array, "weight": weight.array, "fill": fill.array, **out}
            return sw.aggregate(x.array, given, reduce, dim=dim, size=size, **options)

        def loops():
            operands = take.values, weight.values, fill.values
            return reference.aggregate(x.values, groups.values, reduce, dim, size, *operands)[0]

        self.call(rng, function, [], valid_groups and valid_take, loops, result)

    @rule(rng=rngs)
    def softmax(self, rng):
        x, shape, dim, _ = self.input(rng)
        groups, valid = self.index(rng, (shape[dim],), 5)
        try:
            result = sw.group_softmax(x.array, groups.array, dim=dim, size=5)
        except (sw.DTypeError, sw.IndexRangeError):
            assert self.dtype.kind != "f" or not valid
            return
        if np.isfinite(x.values).all():
            expected = reference.group_softmax(x.values, groups.values, dim)
            np.testing.assert_allclose(np.asarray(result), expected, atol=1e-3)

    @invariant()
    def every_memory_matches_its_twin(self):
        for memory in self.memories:
            for seen in (memory.flat().numpy(), *memory.exports):
                assert np.array_equal(seen, memory.twin, equal_nan=True)
            if memory.guarded is not None:
                assert (memory.guarded[np.r_[:MARGIN, -MARGIN:0]] == GUARD).all()
            for tensor in memory.tensors:
                if 0 < tensor.numel() < 5000:
                    spots = positions(tensor.shape, tensor.stride(), tensor.storage_offset())
                    assert np.array_equal(
                        tensor.clone().numpy(), memory.twin[spots], equal_nan=True
                    )


def test_fuzz():
    seconds = float(os.environ.get("FUZZ_SECONDS", 0))
    chosen = settings(max_examples=100, stateful_step_count=30, derandomize=not seconds)
    deadline = time.monotonic() + seconds
    run_state_machine_as_test(Machine, settings=chosen)
    while time.monotonic() < deadline:
        run_state_machine_as_test(Machine, settings=chosen)

"""Views, `resize_`, exports and every op, over buffers that alias one another.

Every storage has a plain NumPy twin, changed only by the reference loops. Borrowed storages lie
between guard cells.
"""

from contextlib import suppress
from functools import partial

import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import stridewise as sw
from tests import reference
from tests.api.aggregate.loops import NAMES, OF_FLOATS
from tests.arrays import REDUCTIONS, assert_same, pick, random_shape, rngs
from tests.keys import random_key, random_slice, random_table_shape, random_values_shape
from tests.machines import small_machines
from tests.native.process.fuzz.operands import (
    BAD_INDICES,
    GUARD,
    MARGIN,
    Memory,
    Operand,
    Stray,
    native,
    positions,
)
from tests.padding import to_spare, with_spare, without_spare

HOSTILE = [*BAD_INDICES, 2**63, 2**64, 10**30]
AT_REDUCTIONS = {"set": None, "add": "sum", "multiply": "prod", "min": "amin", "max": "amax"}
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


def resized(shape, dim, size):
    return (*shape[:dim], size, *shape[dim + 1 :])


def padding(rng):
    """A value for `ignore_index`, which may well be in range."""
    return pick(rng, [None, None, None, -1, -100, 0, 2])


def spared(index, ignored, limit):
    return to_spare(index.values.astype(np.int64), ignored, limit)


class Aliasing(RuleBasedStateMachine):
    @initialize(rng=rngs)
    def allocate(self, rng):
        self.dtype = np.dtype(pick(rng, ["i8", "i8", "i4", "f4", "f2", "u1", "c16"]))
        self.strays = []
        self.memories = [
            Memory(rng.integers(4, size=rng.integers(1, 3000)).astype(dtype), borrowed)
            for dtype in (self.dtype, np.int64)
            for borrowed in (False, True)
        ]

    def operand(self, rng, shape, dtype=None):
        fitting = [m for m in self.memories if m.twin.dtype == (dtype or self.dtype)]
        operand = Operand(rng, pick(rng, fitting), tuple(shape))
        return self.stray(rng, operand.values) if rng.random() < 0.2 else operand

    def stray(self, rng, values):
        self.strays.append(Stray(rng, values))
        return self.strays[-1]

    def index(self, rng, shape, limit, ignored=None, wraps=False):
        """Mostly valid; sometimes with one hostile value; sometimes aliasing the other operands."""
        index, lowest = self.operand(rng, shape, np.int64), -limit * wraps
        if rng.random() < 0.8:
            values = np.asarray(rng.integers(lowest, max(limit, 1), size=shape))
            if ignored is not None:
                values[rng.random(shape) < pick(rng, [0.1, 0.5, 1])] = ignored
            if values.size and rng.random() < 0.1:
                values.flat[rng.integers(values.size)] = pick(
                    rng, [limit, lowest - 1, *BAD_INDICES]
                )
            index = self.stray(rng, values.astype(pick(rng, ["i8", "i8", "i4", "i2", "u1", "u8"])))
        values = index.values
        return index, bool((((values >= lowest) & (values < limit)) | (values == ignored)).all())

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

    def call(self, rng, function, arguments, valid, loops, shape, in_place=None, **options):
        """Run an op into a new result, an `out`, or its input, and update the twin."""
        target = pick(rng, [None, self.operand(rng, shape), in_place])
        if target is not None and target is in_place:
            function = getattr(sw, function.__name__ + "_")
        elif target is not None:
            options["out"] = target.array
        self.run(rng, partial(function, *arguments, **options), valid, loops, target)

    def run(self, rng, function, valid, loops, target):
        refused = not valid or (target is not None and target.overlaps_itself())
        with pick(rng, list(small_machines(rng))):
            try:
                result = function()
            except (sw.IndexRangeError, sw.StorageError):
                assert refused
                return
        assert not refused
        expected = loops()
        assert_same(native(result), expected)
        if target is not None:
            target.accept(expected)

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
        ignored, fill, rows = padding(rng), int(rng.integers(9)), shape[dim]
        index, valid = self.index(
            rng, picked if name == "gather" else (picked[dim],), rows, ignored
        )

        def loops():
            spare = with_spare(x.values, dim, fill), dim, spared(index, ignored, rows)
            return getattr(reference, name)(*spare)

        arguments, options = [x.array, dim, index.array], {"ignore_index": ignored, "fill": fill}
        self.call(rng, getattr(sw, name), arguments, valid, loops, picked, **options)

    def reduction(self, rng):
        return pick(rng, REDUCTIONS[:3] if self.dtype.kind == "c" else REDUCTIONS)

    @rule(rng=rngs, by_row=st.booleans(), form=st.integers(0, 2))
    def scatter(self, rng, by_row, form):
        x, shape, dim, entries = self.input(rng)
        ignored = padding(rng)
        index, valid = self.index(rng, (entries[dim],) if by_row else entries, shape[dim], ignored)
        source, reduce = self.operand(rng, entries), [None, "sum", self.reduction(rng)][form]
        rows, cells = (
            [sw.index_copy, sw.index_add, sw.index_reduce],
            [sw.scatter, sw.scatter_add, sw.scatter_reduce],
        )
        arguments = [x.array, dim, index.array, source.array, *[reduce] * (form == 2)]

        def loops():
            scatter = reference.index_scatter if by_row else reference.scatter
            spare = with_spare(x.values, dim), dim, spared(index, ignored, shape[dim])
            return without_spare(scatter(*spare, source.values, reduce), dim)

        function = (rows if by_row else cells)[form]
        self.call(rng, function, arguments, valid, loops, shape, x, ignore_index=ignored)

    @rule(rng=rngs)
    def index_fill(self, rng):
        x, shape, dim, entries = self.input(rng)
        ignored, value = padding(rng), int(rng.integers(9))
        index, valid = self.index(rng, (entries[dim],), shape[dim], ignored)

        def loops():
            spare = with_spare(x.values, dim), dim, spared(index, ignored, shape[dim])
            source = np.full(entries, value, self.dtype)
            return without_spare(reference.index_scatter(*spare, source), dim)

        arguments = [x.array, dim, index.array, value]
        self.call(rng, sw.index_fill, arguments, valid, loops, shape, x, ignore_index=ignored)

    def key(self, rng, shape, ignored):
        """A key, whether it is valid, and the flat cell that each entry names, or one past them."""
        if ignored is None and rng.random() < 0.5:
            key = random_key(rng, shape)
            return key, True, np.asarray(np.arange(np.prod(shape, dtype=int)).reshape(shape)[key])
        cells = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        key, spare_key, valid, spare = [], [], True, cells.size
        common = tuple(rng.integers(1, 7, rng.integers(1, 3)))
        for dim, size in enumerate(shape):
            if rng.random() < 0.4:
                key.append(random_slice(rng, size))
                spare_key.append(key[-1])
                continue
            lying = random_values_shape(rng, common) or (1,)
            index, fits = self.index(rng, lying, size, ignored, wraps=True)
            cells, valid = with_spare(cells, dim, spare), valid and fits
            key.append(index.array)
            wrapped = index.values.astype(np.int64) % max(size, 1)
            spare_key.append(np.where(index.values == ignored, size, wrapped))
        return tuple(key), valid, np.asarray(cells[tuple(spare_key)])

    @rule(rng=rngs)
    def at_get(self, rng):
        shape, ignored, fill = random_table_shape(rng), padding(rng), int(rng.integers(9))
        x, (key, valid, cells) = self.operand(rng, shape), self.key(rng, shape, ignored)

        def loops():
            return np.asarray(with_spare(x.values.ravel(), 0, fill)[cells])

        self.run(rng, partial(sw.at(x.array)[key].get, ignored, fill), valid, loops, None)

    @rule(rng=rngs, in_place=st.booleans())
    def at_update(self, rng, in_place):
        shape, ignored = random_table_shape(rng), padding(rng)
        x, (key, valid, cells) = self.operand(rng, shape), self.key(rng, shape, ignored)
        name = pick(rng, list(AT_REDUCTIONS)[: 3 if self.dtype.kind == "c" else None])
        values = self.operand(rng, random_values_shape(rng, cells.shape))

        def loops():
            spare = with_spare(x.values.ravel(), 0), 0, cells.ravel()
            each = np.broadcast_to(values.values, cells.shape).ravel()
            return reference.scatter(*spare, each, AT_REDUCTIONS[name])[:-1].reshape(shape)

        method = getattr(sw.at(x.array)[key], name + "_" * in_place)
        function = partial(method, values.array, ignore_index=ignored)
        self.run(rng, function, valid, loops, x if in_place else None)

    @rule(rng=rngs, size=st.integers(0, 9), count=st.integers(0, 30), sort=st.booleans())
    def aggregate(self, rng, size, count, sort):
        x, shape, dim, _ = self.input(rng)
        ignored, result = padding(rng), resized(shape, dim, size)
        groups, valid_groups = self.index(rng, (count,), size, ignored)
        take, valid_take = self.index(rng, (count,), shape[dim], ignored)
        weight = self.operand(rng, (count, *shape[dim + 1 : dim + rng.integers(1, 4)]))
        fill, reduce, options = self.operand(rng, result), self.reduction(rng), {}
        if rng.random() < 0.5:
            unsuited = {"c": ["max", "min", "var", "std", "logsumexp"], "f": []}
            # These give another dtype than that of the fill and the target.
            others = ["count", "any", "all", *unsuited.get(self.dtype.kind, OF_FLOATS)]
            reduce = pick(rng, [name for name in NAMES if name not in others])
            options = {"skipna": rng.random() < 0.5, "dtype": self.dtype}

        def function(kind="array", sort=sort, **out):
            src, given = getattr(x, kind), getattr(groups, kind)
            given = sw.Groups(given, size, ignore_index=ignored) if sort else given
            named = {"take": take, "weight": weight, "fill": fill}
            out |= {name: getattr(operand, kind) for name, operand in named.items()}
            where = {"dim": dim, "size": size, "ignore_index": ignored}
            wrapping = {"dtype": reference.unwidened(self.dtype)}
            return sw.aggregate(src, given, reduce, **where, **wrapping | options, **out)

        def loops():
            if options:  # Here values can be too wild for the loops' tolerance.
                return function("values", sort=False)
            used = (groups.values != ignored) & (take.values != ignored)
            operands = take.values[used], weight.values[used], fill.values
            return reference.aggregate(x.values, groups.values[used], reduce, dim, size, *operands)[
                0
            ]

        self.call(rng, function, [], valid_groups and valid_take, loops, result)

    @rule(rng=rngs)
    def softmax(self, rng):
        x, shape, dim, _ = self.input(rng)
        ignored = padding(rng)
        groups, valid = self.index(rng, (shape[dim],), 5, ignored)
        try:
            with pick(rng, list(small_machines(rng))):
                options = {"dim": dim, "size": 5, "ignore_index": ignored}
                result = sw.group_softmax(x.array, groups.array, **options)
        except (sw.DTypeError, sw.IndexRangeError):
            assert self.dtype.kind != "f" or not valid
            return
        assert valid
        if np.isfinite(x.values).all():
            expected = reference.group_softmax(x.values, groups.values, dim)
            expected[reference.expanded(groups.values == ignored, dim, shape)] = 0
            np.testing.assert_allclose(np.asarray(result), expected, atol=1e-3)

    @invariant()
    def every_memory_matches_its_twin(self):
        while self.strays:
            self.strays.pop().check()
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

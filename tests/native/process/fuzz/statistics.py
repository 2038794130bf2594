"""Every reducer and option of `aggregate`, on operands that lie oddly, against plain loops."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import stridewise as sw
from tests.api.aggregate.loops import NAMES, OF_FLOATS, assert_close, random_call
from tests.arrays import FLOATS, INTEGERS, MOVABLE, NUMBERS, assert_same, pick, random_values, rngs
from tests.machines import small_machines
from tests.native.process.fuzz.operands import BAD_INDICES, Stray, native

NAT = np.iinfo(np.int64).min
OF_TIMES = {
    "count": len,
    "first": lambda ticks: ticks[0],
    "last": lambda ticks: ticks[-1],
    "min": min,
    "max": lambda ticks: NAT if NAT in ticks else max(ticks),
    "mean": lambda ticks: NAT if NAT in ticks else sum(ticks) // len(ticks),
    "sum": lambda ticks: NAT if NAT in ticks else sum(ticks),
}
OF_LARGE_GROUPS = {
    "mean": np.nanmean,
    "average": np.nanmean,
    "var": lambda terms, axis: np.nanvar(terms, axis, ddof=1),
    "std": lambda terms, axis: np.nanstd(terms, axis, ddof=1),
    "logsumexp": lambda terms, axis: np.log(np.nansum(np.exp(terms), axis)),
}


class Statistics(RuleBasedStateMachine):
    @initialize(rng=rngs)
    def seed(self, rng):
        """Once for all steps, since Hypothesis would give many of them the same seed."""
        self.rng, self.strays = rng, []

    def stray(self, rng, values):
        if np.ma.isMaskedArray(values):
            data, mask = (self.stray(rng, x) for x in (values.data, np.ma.getmaskarray(values)))
            return np.ma.array(data, mask=mask)
        self.strays.append(Stray(rng, values))
        return self.strays[-1].array

    def out(self, rng, like):
        self.stray(rng, np.zeros_like(like))
        return self.strays[-1]

    def restated(self, rng, call):
        """The call's options, with its padding and its indices spelled in any way that is alike."""
        options = call.options()
        ignored = call.ignore_index and pick(rng, [-1, -100, 30_000])
        masks = call.skipna and rng.random() < 0.3
        options["ignore_index"] = None if masks else ignored
        for role, size in [("groups", call.size), ("take", call.src.shape[call.dim])]:
            if (index := options.pop(role)) is None:
                continue
            if masks:
                index = np.ma.array(np.where(index < 0, 9999, index), mask=index < 0)
            elif ignored is not None:
                index = np.where(index < 0, ignored, index)
            index = self.stray(rng, index)
            sorts = not masks and rng.random() < 0.3
            options[role] = sw.Groups(index, size, ignore_index=ignored) if sorts else index
        for role in ("src", "weight", "fill"):
            if isinstance(options[role], np.ndarray):
                options[role] = self.stray(rng, options[role])
        return options

    def check(self, rng, options, expected):
        """All of the reducers at once, and then one of them into an `out`."""
        with pick(rng, list(small_machines(rng))):
            results = sw.aggregate(reduce=list(expected), **options)
        results = dict(zip(expected, map(native, results), strict=True))
        for name, result in results.items():
            (assert_close if name in OF_FLOATS else assert_same)(result, expected[name])
        name = pick(rng, list(results))
        out = self.out(rng, results[name])
        with pick(rng, list(small_machines(rng))):
            assert sw.aggregate(reduce=name, out=out.array, **options) is out.array
        out.accept(results[name])

    @rule()
    def numbers(self):
        """Several calls a step, since these have the most combinations of options."""
        rng = self.rng
        for dtypes in (NUMBERS, NUMBERS, FLOATS, FLOATS):
            call = random_call(rng, dtypes, budget=pick(rng, [20, 200]))
            names = call.names
            if dtypes is FLOATS and rng.random() < 0.5:
                # An array of floats cannot fill a result of bools.
                names = [x for x in NAMES if x not in ("any", "all") or not np.ndim(call.fill)]
            self.check(rng, self.restated(rng, call), {x: call.expected(x) for x in names})

    @rule()
    def integers_that_wrap(self):
        rng = self.rng
        call = random_call(rng, INTEGERS, masks=False)
        call.src = random_values(rng, call.src.shape, call.src.dtype)
        call.dtype = call.src.dtype if call.dtype is None else call.dtype
        names = ["sum", "prod", "max", "min", "first", "last"]
        if call.weight is None:
            names.append("mean")
        else:
            call.weight = random_values(rng, call.weight.shape, call.weight.dtype)
        self.check(rng, self.restated(rng, call), {x: call.expected(x) for x in names})

    @rule()
    def bad_index(self):
        rng = self.rng
        call = random_call(rng)
        if not call.groups.size:
            return
        role = "groups" if call.take is None else pick(rng, ["groups", "take"])
        limit = call.size if role == "groups" else call.src.shape[call.dim]
        index = getattr(call, role).astype(np.int64)
        bad = [x for x in (limit, *BAD_INDICES) if not 0 <= x < limit and x != call.ignore_index]
        index[rng.integers(index.size)] = pick(rng, bad)
        options = replace(call, **{role: index}).options(lambda x: self.stray(rng, x))
        name = call.names[0]
        out = {"reduce": name, "out": self.out(rng, call.expected(name)).array}
        with pick(rng, list(small_machines(rng))), pytest.raises(sw.IndexRangeError, match=role):
            sw.aggregate(**options, **pick(rng, [out, {"reduce": call.names}]))

    @rule()
    def winners(self):
        rng = self.rng
        call = random_call(rng, list(map(np.dtype, ["f4", "f8", "f2", "i4", "u1"])))
        name, entries = pick(rng, ["max", "min"]), np.arange(call.groups.size)
        with pick(rng, list(small_machines(rng))):
            best, arg = sw.aggregate(reduce=name, return_arg=True, **self.restated(rng, call))
        assert_same(native(best), call.expected(name))
        # With a group to itself, each entry shows its term and whether it is a missing.
        alone = replace(call, groups=entries, size=entries.size, fill=0)
        terms, counts = (np.moveaxis(alone.expected(x), call.dim, -1) for x in (name, "count"))
        best, arg = (np.moveaxis(x, call.dim, -1) for x in (best, arg))
        for *rest, group in np.ndindex(best.shape):
            row, value = terms[tuple(rest)], best[(*rest, group)]
            equal = (row == value) | ((row != row) & (value != value))
            won = entries[(call.groups == group) & (counts[tuple(rest)] > 0) & equal]
            assert arg[(*rest, group)] == (won[0] if won.size else -1)

    @rule()
    def ends_of_any_dtype(self):
        rng = self.rng
        call = random_call(rng, [np.dtype("i8")])
        dtype = pick(rng, [x for x in MOVABLE if x.kind in "SU" or x.names])
        table, numbers = random_values(rng, (9,), dtype), np.ma.getdata(call.src) + 4
        call = replace(call, src=numbers, dtype=None, weight=None, fill=0)
        expected = {name: table[call.expected(name)] for name in ("first", "last")}
        options = self.restated(rng, replace(call, src=table[numbers], fill=table[:1]))
        self.check(rng, options, expected | {"count": call.expected("count")})

    @rule()
    def times(self):
        rng = self.rng
        dtype, skipna = np.dtype(pick(rng, ["M8[ns]", "M8[D]", "m8[s]"])), rng.random() < 0.5
        shape, size = (rng.integers(40), pick(rng, [1, 3, 9])), int(rng.integers(1, 9))
        reach = 2**62 if dtype.kind == "M" else 2**40  # so that a mean's sum overflows
        ticks, groups = rng.integers(-reach, reach, shape), rng.integers(size, size=shape[0])
        ticks[rng.random(shape) < pick(rng, [0, 0.1, 0.7])] = NAT
        names = [name for name in OF_TIMES if name != "sum" or dtype.kind == "m"]
        expected = {}
        for name in map(str, rng.choice(names, pick(rng, [1, 3]))):
            result = np.full((size, shape[1]), 0 if name in ("count", "sum") else NAT)
            for group, column in np.ndindex(result.shape):
                landed = ticks[groups == group, column].tolist()
                if terms := [x for x in landed if not (skipna and x == NAT)]:
                    result[group, column] = OF_TIMES[name](terms)
            expected[name] = result if name == "count" else result.view(dtype)
        src, groups = self.stray(rng, ticks.view(dtype)), self.stray(rng, groups)
        self.check(rng, {"src": src, "groups": groups, "size": size, "skipna": skipna}, expected)

    @rule()
    def large_groups(self):
        """Past 4,096 entries, a float32 group is summed in another way."""
        rng = self.rng
        count, skipna = int(rng.integers(4000, 14_000)), rng.random() < 0.5
        src = rng.normal(50, 1, (count, pick(rng, [1, 2, 5]))).astype(np.float32)
        src[rng.random(src.shape) < 0.1 * skipna] = np.nan
        groups, name = (rng.random(count) < 0.05).astype(np.int32), pick(rng, list(OF_LARGE_GROUPS))
        expected = [OF_LARGE_GROUPS[name](src[groups == g].astype(float), 0) for g in range(2)]
        plain = sw.aggregate(src, groups, name, skipna=skipna)
        np.testing.assert_allclose(plain, expected, rtol=1e-4)
        groups, out = self.stray(rng, groups), self.out(rng, plain)
        with pick(rng, list(small_machines(rng))):
            given = pick(rng, [groups, sw.Groups(groups)])
            sw.aggregate(self.stray(rng, src), given, name, skipna=skipna, out=out.array)
        out.accept(plain)

    @invariant()
    def only_results_were_written(self):
        while self.strays:
            self.strays.pop().check()

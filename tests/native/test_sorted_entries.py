"""Entries sorted by slot, by a Groups or by the kernel, against the plain loops."""

import threading
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from tests import reference
from tests.arrays import (
    FLOATS,
    INTEGERS,
    REDUCTIONS,
    assert_same,
    pick,
    random_index,
    random_values,
    rngs,
)
from tests.machines import BUILDS, machine, small_machines, tally


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("build", BUILDS)
def test_rows_of_every_width_stay_in_registers(build, dtype):
    rng = np.random.default_rng(0)
    for width in [*range(1, 74), 127, 129, 135]:
        src, weight = random_values(rng, (5, width), dtype), random_values(rng, 9, dtype)
        groups, take = rng.integers(4, size=9), rng.integers(5, size=9)
        for reduce, scales in [("sum", None), ("mean", weight), ("amax", None), ("amin", None)]:
            expected, _ = reference.aggregate(src, groups, reduce, 0, 5, take, scales, 1)
            options = {"size": 5, "take": take, "weight": scales, "fill": 1}
            with machine(build, 1), tally() as seen:
                assert_same(sw.aggregate(src, sw.Groups(groups), reduce, **options), expected)
            assert "segments" in seen


@settings(max_examples=60)
@given(rngs)
def test_long_segments_of_wide_rows(rng):
    """Segments that span several stretches, and several parts of the kernel's own sort."""
    dtype, reduce = pick(rng, [*FLOATS, np.dtype("f4"), np.dtype("i4")]), pick(rng, REDUCTIONS)
    row, entries = pick(rng, [(1, 16), (2, 8), (3, 7), (9, 8)]), pick(rng, [40, 700, 1300])
    size = pick(rng, [2, 9, 200])
    groups, take = random_index(rng, entries, size), random_index(rng, entries, 30)
    groups = np.sort(groups) if rng.random() < 0.3 else groups
    take = take if rng.random() < 0.7 else None
    src = rng.integers(-9, 9, (entries if take is None else 30, *row)) / 7
    src = (src * 7 if dtype.kind == "i" else src).astype(dtype)
    weight = pick(rng, [None, *(random_values(rng, (entries, *row[:n]), dtype) for n in (0, 1))])
    fill = pick(rng, [0, 1, *(random_values(rng, s, dtype) for s in (row, (size, *row)))])
    expected, _ = reference.aggregate(src, groups, reduce, 0, size, take, weight, fill)
    options = {"size": size, "weight": weight, "fill": fill, "dtype": reference.unwidened(dtype)}
    pairs = [(groups, take), (sw.Groups(groups), take if take is None else sw.Groups(take))]
    for each in [*small_machines(rng), *(machine(build, 3, 64, 1 << 16) for build in BUILDS)]:
        with each:
            for by, taken in pairs:
                assert_same(sw.aggregate(src, by, reduce, take=taken, **options), expected)


# By reducer and size, the integers that go to the kernel for statistics instead.
WIDER = {("sum", 1), ("sum", 2), ("mean", 8)}


@given(rngs)
def test_segments_of_elements_that_lie_side_by_side(rng):
    dtype, reduce = pick(rng, [*FLOATS, pick(rng, INTEGERS)]), pick(rng, REDUCTIONS)
    offsets = np.cumsum([0, *rng.choice([0, 1, 5, 33, 150], 6), 1])
    src = random_values(rng, offsets[-1], dtype)
    if dtype in FLOATS and rng.random() < 0.4:  # the first zero wins, and keeps its sign
        src = rng.choice([0.0, -0.0, 1 if reduce == "amin" else -1], len(src)).astype(dtype)
    groups = sw.Groups.from_offsets(offsets)
    expected, _ = reference.aggregate(src, groups.index, reduce, 0, groups.size, None, None, 1)
    for each in small_machines(rng):
        with each, tally() as seen:
            result = sw.aggregate(src, groups, reduce, fill=1, dtype=reference.unwidened(dtype))
        assert_same(result, expected)
        needs_wider_sums = dtype in INTEGERS and (reduce, dtype.itemsize) in WIDER
        assert "side_by_side" in seen or reduce == "prod" or needs_wider_sums


def test_the_start_is_not_copied_first():
    groups = sw.Groups(np.arange(50) % 25 * 2, 300)
    with machine(list(BUILDS)[-1], 1), tally() as seen:
        result = sw.aggregate(np.ones((50, 16), np.float32), groups, "amax", fill=7)
    assert "fused_start" in seen
    assert (np.where(groups.counts, 1, 7) == result.T).all()


def test_remembered_weights_are_compared_in_full():
    rng = np.random.default_rng(0)
    groups, take = rng.integers(20, size=(2, 3000))
    src, weight = rng.normal(size=(20, 4)), rng.normal(size=3000)
    by, taken = sw.Groups(groups), sw.Groups(take)
    for changed in (None, None, None, 1, None, 2999, 0, None, None):
        if changed is not None:
            weight[changed] += 1
        expected = sw.index_add(np.zeros_like(src), 0, groups, src[take] * weight[:, None])
        assert_same(sw.aggregate(src, by, take=taken, weight=weight), expected)


@pytest.mark.parametrize("sharing", [2, 1 << 10], ids=["in buckets", "sorted first"])
@pytest.mark.parametrize("build", BUILDS)
def test_an_index_that_changes_while_it_is_sorted_stays_inside_the_buffers(build, sharing):
    guard = 1e9
    memory = np.full((2, 3, 500, 16), guard, np.float32)
    table, out = memory[:, 1]
    table[...], index = 1, np.arange(20_000) % 500
    states, done = [index.copy(), index[::-1].copy(), index * 0], threading.Event()

    def change():
        while not done.is_set():
            for state in states:
                sw.contiguous(state, out=index)

    changer = threading.Thread(target=change)
    with machine(build, 2, 1 << 12, 1 << 11, sharing):
        changer.start()
        try:
            for reduce in ("sum", "mean", "amax") * 20:
                with suppress(sw.IndexRangeError):
                    sw.aggregate(table, index, reduce, take=index, size=500, fill=0, out=out)
                    assert out.max() < guard
                out[...] = 0
        finally:
            done.set()
            changer.join()
    assert (memory[:, [0, 2]] == guard).all()

"""Many short lines, which run as strips, against the plain loops."""

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from tests import reference
from tests.arrays import (
    BFLOAT16,
    FLOATS,
    NUMBERS,
    REDUCTIONS,
    assert_same,
    pick,
    random_array,
    random_index,
    rngs,
    scrambled,
)
from tests.machines import small_machines, tally


@settings(max_examples=200)
@given(rngs)
def test_short_lines(rng):
    dtype = pick(rng, [pick(rng, FLOATS), pick(rng, NUMBERS)])
    reduce, include_self = (
        pick(rng, REDUCTIONS[: 3 if dtype.kind == "c" else 5]),
        rng.random() < 0.5,
    )
    shape = list(rng.permutation([pick(rng, [33, 70]), pick(rng, [1, 2, 3])]))
    dim, slots, entries = int(rng.integers(3)), int(rng.integers(1, 9)), pick(rng, [1, 3, 4, 9, 31])
    input = random_array(rng, (*shape[:dim], slots, *shape[dim:]), dtype)
    src = random_array(rng, (*shape[:dim], entries, *shape[dim:]), dtype)
    index = random_index(rng, src.shape, slots)
    expected = reference.scatter(input, dim, index, src, reduce, include_self)
    for machine in small_machines(rng):
        target = scrambled(rng, input, writable=True)
        with machine:
            result = sw.scatter_reduce(input, dim, index, src, reduce, include_self=include_self)
            sw.scatter_reduce_(target, dim, index, src, reduce, include_self=include_self)
        assert_same(result, expected)
        assert_same(target, expected)


@pytest.mark.usefixtures("each_machine")
@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16], ids=str)
def test_half_precision_slots_with_no_entries_keep_their_bits(dtype):
    bits = np.zeros((2**16 // 64 + 1, 64), np.uint16)
    bits[1:] = np.arange(2**16).reshape(-1, 64)
    index, src = np.zeros((200, 64), np.int64), np.ones((200, 64), dtype)
    with tally() as seen:
        result = sw.scatter_add(bits.view(dtype), 0, index, src)
    assert "strips" in seen
    assert (result[0] == 200).all()
    assert (result.view(np.uint16)[1:] == bits[1:]).all()

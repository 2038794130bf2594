"""The loops that serve an accelerated model: comparing indices, and dot products by head."""

import numpy as np
import pytest

from stridewise import _native as native


@pytest.mark.parametrize("narrow", [np.uint16, np.int32])
@pytest.mark.parametrize("wide", [np.int32, np.int64])
@pytest.mark.parametrize("step", [1, -2])
def test_any_change_to_an_index_is_seen(each_machine, narrow, wide, step):
    index = np.random.default_rng(0).integers(2**16, size=600_002).astype(wide)[::step]
    copy = index.astype(narrow)
    assert native.module.same_index(copy, index)
    for at in (0, len(index) // 2, -1):
        for bit in (0, 16, index.itemsize * 8 - 1):
            index[at] ^= wide(1) << bit
            assert not native.module.same_index(copy, index)
            index[at] ^= wide(1) << bit


@pytest.mark.parametrize(("heads", "width"), [(4, 8), (8, 8), (12, 24), (3, 8), (4, 12)])
def test_dot_products_have_the_same_bits_however_the_heads_lie(each_machine, heads, width):
    rng = np.random.default_rng(0)
    spaced = rng.standard_normal((2, 9, heads, 2 * width), np.float32)[..., ::2]
    lefts, rights = rng.integers(9, size=(2, 50))
    results = np.empty((2, 50, heads, 1), np.float32)
    for result, (left, right) in zip(results, (spaced, spaced.copy()), strict=True):
        native.module.row_dot(result, 0, left, lefts, right, rights)
    assert results[0].tobytes() == results[1].tobytes()
    expected = (spaced[0][lefts] * spaced[1][rights]).sum(-1, keepdims=True)
    np.testing.assert_allclose(results[1], expected, atol=1e-5)

"""Operands that know what their memory ought to hold: some alias one another, some lie oddly."""

import numpy as np

import stridewise as sw
from tests.arrays import assert_same, pick

GUARD, MARGIN = 77, 64
BAD_INDICES = [-1, -2, 0, 64, 65, 2**31, 2**32 + 1, 2**62, 2**63 - 1, -(2**63)]


def positions(shape, strides, offset):
    grids = np.indices(shape, sparse=True)
    steps = (grid * step for grid, step, n in zip(grids, strides, shape, strict=True) if n > 1)
    return np.broadcast_to(offset + sum(steps), shape)


def native(array):
    array = np.asarray(array)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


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

    def accept(self, values):
        self.memory.twin[self.spots] = values


class Stray:
    """In memory of its own: often unaligned or byte-swapped, with strides of any byte count."""

    def __init__(self, rng, values):
        self.values, dtype = np.array(values), values.dtype
        if dtype.kind in "iufcmMU" and rng.random() < 0.2:
            dtype = dtype.newbyteorder()
        shape, strides, start = self.values.shape, [0] * values.ndim, 0
        reach, is_plain = dtype.itemsize, rng.random() < 0.3
        for d in reversed(range(len(shape))) if is_plain else rng.permutation(len(shape)):
            step = reach + (0 if is_plain else pick(rng, [0, 0, 0, 1, 3, reach]))
            strides[d] = step if is_plain else pick(rng, [step, step, -step])
            span = step * max(shape[d] - 1, 0)
            start, reach = start + span * (strides[d] < 0), reach + span
        # With no margin, a sanitizer sees a read past either end.
        before, after = pick(rng, [0, 0, 1, MARGIN, MARGIN + 3]), pick(rng, [0, MARGIN])
        self.bytes = np.full(before + reach + after, GUARD, np.uint8)
        self.array = np.ndarray(shape, dtype, self.bytes, before + start, strides)
        self.array[...] = values
        self.twin = self.bytes.copy()
        self._twins_view = np.ndarray(shape, dtype, self.twin, before + start, strides)

    def overlaps_itself(self):
        return False

    def accept(self, values):
        assert_same(native(self.array), values)
        self._twins_view[...] = self.array

    def check(self):
        np.testing.assert_array_equal(self.bytes, self.twin)

"""Seeded arrays in awkward layouts, and a comparison that sees every bit."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype("f4"), np.dtype("f8"), np.dtype("f2"), BFLOAT16]
NUMBERS = [*FLOATS, *INTEGERS, np.dtype("?"), np.dtype("c8"), np.dtype("c16")]
MOVABLE = [*NUMBERS, *map(np.dtype, ["S3", "U3", "S7", "S24", "S40", "S70", "M8[s]", "i2,i8"])]
REDUCTIONS = ["sum", "prod", "mean", "amax", "amin"]

rngs = st.integers(0, 2**32).map(np.random.default_rng)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shape(rng, ndim, budget=400):
    """Mostly tiny dims, now and then an empty one, and one or two long enough to vectorise."""
    shape = [pick(rng, [1, 1, 2, 2, 3, 3, 4, 5]) if rng.random() > 0.03 else 0 for _ in range(ndim)]
    for d in rng.permutation(ndim)[: rng.integers(3)]:
        room = budget // max(1, int(np.prod(shape)) // max(1, shape[d]))
        shape[d] = int(rng.integers(1, max(2, min(room, 70))))
    return tuple(shape)


def random_values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "U":
        return np.asarray(rng.integers(1000, size=shape)).astype(dtype)
    if dtype in FLOATS or dtype.kind == "c":
        values = np.asarray(rng.normal(size=shape))
        if rng.random() < 0.3:  # ties, zeros and the values that break careless code
            special = rng.choice([0.0, -0.0, 1.0, 1.0, 2.0, np.inf, -np.inf, np.nan], shape)
            values = np.where(rng.random(shape) < 0.3, special, values)
        values = values.astype(dtype)
        if dtype.kind == "c":
            values.imag = rng.normal(size=shape)
        return values
    count = int(np.prod(shape)) * dtype.itemsize
    return np.frombuffer(bytearray(rng.bytes(count)), dtype).reshape(shape)


def scrambled(rng, array, writable=False):
    """The same values transposed, sliced, reversed or unaligned. An input may also be expanded,
    which changes its values."""
    if rng.random() < 0.4 or array.ndim == 0:
        return array.copy()
    order = rng.permutation(array.ndim) if rng.random() < 0.6 else np.arange(array.ndim)
    steps = [pick(rng, [1, 1, 1, 1, 2, -1, -2]) for _ in order]
    padded = [
        array.shape[d] * abs(step) + rng.integers(2) for d, step in zip(order, steps, strict=True)
    ]
    offset = int(rng.random() < 0.1)
    memory = np.zeros(int(np.prod(padded)) * array.itemsize + offset, np.uint8)[offset:]
    view = memory.view(array.dtype).reshape(padded)[tuple(slice(None, None, s) for s in steps)]
    view = view.transpose(np.argsort(order))[tuple(map(slice, array.shape))]
    view[...] = array
    if not writable and rng.random() < 0.2:
        repeats = tuple(slice(0, 1 if rng.random() < 0.5 else None) for _ in order)
        return np.broadcast_to(view[repeats], array.shape)
    return view


def random_array(rng, shape, dtype, writable=False):
    return scrambled(rng, random_values(rng, shape, dtype), writable)


def random_index(rng, shape, limit):
    """Uniform or skewed, of any integer dtype that can hold it."""
    values = np.asarray(rng.random(shape) ** pick(rng, [1, 1, 6]) * limit)
    fitting = [dtype for dtype in INTEGERS if np.iinfo(dtype).max >= limit]
    return scrambled(rng, values.astype(pick(rng, [np.int64, np.int32, pick(rng, fitting)])))


def assert_same(actual, expected):
    """The same shape, dtype and bits, except that any NaN is as good as another."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.dtype.kind == "c":
        assert_same(actual.real, expected.real)
        assert_same(actual.imag, expected.imag)
    elif actual.dtype in FLOATS:
        with np.errstate(invalid="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_array_equal(actual, expected)
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual)[numbers], np.signbit(expected)[numbers])
    else:
        assert actual.tobytes() == expected.tobytes(), f"{actual}\nis not\n{expected}"

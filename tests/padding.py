"""Indices with padding, and the same calls without: each ignored entry goes to a spare slice."""

import numpy as np

from tests.arrays import pick, scrambled


def padded(rng, index, limit):
    """With none, some or all of its values replaced by one, which may well be in range."""
    ignored = pick(rng, [-1, -1, -100, 0, limit // 2, limit])
    skipped = rng.random(index.shape) < pick(rng, [0, 0.1, 0.5, 0.5, 1])
    values = np.where(skipped, ignored, index.astype(np.int64))
    return scrambled(rng, values.astype(pick(rng, ["i8", "i4", "i2"]))), ignored


def to_spare(index, ignored, limit):
    return np.where(index == ignored, limit, index)


def with_spare(table, dim, fill=0):
    shape = [1 if d == dim else size for d, size in enumerate(table.shape)]
    return np.concatenate([table, np.full(shape, fill, table.dtype)], dim)


def without_spare(table, dim):
    return np.delete(table, -1, dim)

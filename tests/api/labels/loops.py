"""Quantiles, distinct values, top k and running sums, one group and one column at a time."""

import numpy as np


def _each(src, groups, size, skipna, mask):
    """Each group's and column's entries that take part, and their values. Entries are on dim 0."""
    skipped = np.broadcast_to(False if mask is None else mask, src.shape) | (skipna & (src != src))
    for group, *column in np.ndindex(size, *src.shape[1:]):
        entries = np.flatnonzero((groups == group) & ~skipped[:, *column])
        yield group, column, entries, src[entries, *column]


def quantile(src, groups, size, q, skipna=False, mask=None, fill=np.nan):
    result = np.full((*np.shape(q), size, *src.shape[1:]), fill, float)
    for group, column, _, values in _each(src, groups, size, skipna, mask):
        if len(values):
            result[..., group, *column] = np.quantile(values.astype(float), q)
    return result


def nunique(src, groups, size, skipna=False, mask=None):
    result = np.zeros((size, *src.shape[1:]), np.int64)
    for group, column, _, values in _each(src, groups, size, skipna, mask):
        result[group, *column] = len({x if x == x else None for x in values.tolist()})
    return result


def topk(src, groups, size, k, largest=True, skipna=False, mask=None, fill=np.nan):
    shape = (size, k, *src.shape[1:])
    best, places = np.full(shape, fill, src.dtype), np.full(shape, -1)
    for group, column, entries, values in _each(src, groups, size, skipna, mask):
        ranks = [(0, 0) if x != x else (1, -x if largest else x) for x in values.tolist()]
        for place, at in enumerate(sorted(range(len(ranks)), key=ranks.__getitem__)[:k]):
            best[group, place, *column], places[group, place, *column] = values[at], entries[at]
    return best, places


def cumsum(src, groups, size, skipna=False, mask=None, fill=np.nan):
    wide = {"b": np.int64, "i": np.int64, "u": np.uint64}.get(src.dtype.kind, np.float64)
    result = np.full(src.shape, fill, wide)
    for _, column, entries, values in _each(src, groups, size, skipna, mask):
        result[entries, *column] = 0 + np.cumsum(values.astype(wide))
    return result.astype(src.dtype) if wide is np.float64 else result

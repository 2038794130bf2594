from typing import Any

import numpy as np

from ..._rules.dtypes import Array
from ..jobs import Aggregate, Attention, Gather, IndexAdd, Job, Permute, Scatter, Select
from . import Spellings

to_numpy = np.asarray


def _at(ufunc: np.ufunc, start: Array, where: Any, values: Array) -> Array:
    result = start.copy()
    ufunc.at(result, where, values)
    return result


def _flat_scatter(job: Scatter) -> Array:
    """`ufunc.at` has a fast loop only for 1-D operands."""
    where: list[Array] = list(np.indices(job.index.shape, sparse=True))
    where[job.dim] = job.index
    steps = np.array(job.input.strides) // job.input.itemsize
    flat = np.ravel(sum(axis * step for axis, step in zip(where, steps, strict=True)))
    ufunc = np.add if job.reduce == "sum" else np.maximum
    return _at(ufunc, job.input.ravel(), flat, job.source.ravel()).reshape(job.input.shape)


def _aggregate(job: Aggregate) -> Array:
    terms = job.src[job.take]
    if job.weight is not None:
        terms *= job.weight[:, None]
    ufunc = np.maximum if job.reduce == "max" else np.add  # the data is never negative
    result = _at(ufunc, np.zeros_like(job.src), job.groups, terms)
    if job.reduce == "mean":
        result /= np.bincount(job.groups, minlength=len(result)).clip(1)[:, None]
    return result


def _attention(job: Attention) -> Array:
    assert job.weight is not None
    zeros = np.zeros(job.src.shape[:2], job.src.dtype)
    shares = np.exp(
        job.weight - _at(np.maximum, zeros - np.inf, job.groups, job.weight)[job.groups]
    )
    shares /= _at(np.add, zeros, job.groups, shares)[job.groups]
    return _at(np.add, np.zeros_like(job.src), job.groups, job.src[job.take] * shares[..., None])


def spellings(job: Job) -> Spellings:
    match job:
        case Permute(x, order):
            yield "ascontiguousarray", lambda: np.ascontiguousarray(x.transpose(order))
        case Select(x, dim, index):
            yield "take", lambda: x.take(index, dim)
        case Gather(x, dim, index):
            yield "take_along_axis", lambda: np.take_along_axis(x, index, dim)
            if x.ndim == 1:
                yield "take", lambda: x.take(index)
        case IndexAdd(x, dim, index, source, _, alpha):
            where = (*[slice(None)] * dim, index)
            yield "add.at", lambda: _at(np.add, x, where, source if alpha == 1 else alpha * source)
            if x.ndim == 1 and alpha == 1:
                yield "bincount", lambda: x + np.bincount(index, source, len(x))
        case Scatter():
            yield "ufunc.at", lambda: _flat_scatter(job)
        case Attention():
            yield "ufunc.at", lambda: _attention(job)
        case Aggregate():
            yield "ufunc.at", lambda: _aggregate(job)

"""NumPy's functions that gather, put, count and pack.

Each first asks, as cheaply as it can, whether the call is large and plain. An error of ours means
that nothing was changed, and the call is then NumPy's, to serve or to refuse.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy import ndarray

from ... import _api
from ..._errors import StridewiseError
from ..._rules.dtypes import Array
from ..._rules.shapes import lying_along, replaced, wrap_dim

# Our fixed costs are repaid from this many elements on, where NumPy runs at the cache's speed,
FEWEST_AGAINST_STREAMING = 1 << 20
# from this many where it has a tight loop over single elements,
FEWEST_AGAINST_TIGHT_LOOP = 1 << 19
# and from this many where it works out each element's place anew.
FEWEST_AGAINST_GENERAL_LOOP = 1 << 14
# An index is clipped or wrapped in a pass of its own, which only rows this long repay.
SHORTEST_CONFINED_ROW = 128  # bytes


def is_index(index: Any) -> bool:
    """uint64 is left to NumPy, which refuses it in some functions and wraps it in others."""
    return type(index) is ndarray and index.dtype.kind in "iu" and np.can_cast(index.dtype, np.intp)


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    """As `numpy.take`.

    >>> from stridewise.compat.numpy import take
    >>> take([10, 20, 30], [-1, 3], mode="wrap")
    array([30, 10])
    """
    if type(a) is not ndarray or type(indices) is not ndarray:
        return np.take(a, indices, axis, out, mode)
    row = 1 if axis is None else 0
    if type(axis) is int and a.size and -a.ndim <= axis < a.ndim:
        row = a.size // a.shape[axis]
    fewest = FEWEST_AGAINST_TIGHT_LOOP if row == 1 else FEWEST_AGAINST_STREAMING
    if a.size and indices.size * row >= fewest:
        with suppress(StridewiseError):
            if (taken := _take(a, indices, axis, row, out, mode)) is not None:
                return taken
    return a.take(indices, axis, out, mode)  # which is all that `np.take` does with an array


def _take(a: Array, indices: Array, axis: Any, row: int, out: Any, mode: Any) -> Array | None:
    if not (row and indices.ndim and is_index(indices)):
        return None
    if type(mode) is not str or not (out is None or type(out) is ndarray):
        return None
    if mode != "raise" and (
        mode not in ("clip", "wrap") or row * a.itemsize < SHORTEST_CONFINED_ROW
    ):
        return None
    if axis is None:
        a, axis = _api.contiguous(a).reshape(-1), 0
    if mode != "raise":
        wide, size = indices.astype(np.intp, copy=False), a.shape[axis]
        indices = wide.clip(0, size - 1) if mode == "clip" else wide % size
    if out is not None:  # which only a plain index can fill with no temporary
        return _api.index_select(a, axis, indices, out=out) if indices.ndim == 1 else None
    axis %= a.ndim
    with suppress(IndexError):  # this costs less than reading a key, but takes no negative index
        rows = _api.index_select(a, axis, indices.reshape(-1))
        if indices.ndim == 1:
            return rows
        return rows.reshape(*a.shape[:axis], *indices.shape, *a.shape[axis + 1 :])
    return _api.at(a)[(*[slice(None)] * axis, indices)].get()


def _along_axis(arr: Any, indices: Any, axis: Any) -> tuple[int, Array] | None:
    """For a large and plain call: the axis, and the indices broadcast over the other axes."""
    if not (type(arr) is ndarray and is_index(indices) and type(axis) is int):
        return None
    if arr.ndim != indices.ndim or not -arr.ndim <= axis < arr.ndim:
        return None
    axis = wrap_dim(axis, arr.ndim)
    shape = replaced(arr.shape, axis, indices.shape[axis])
    fits = all(size in (1, full) for size, full in zip(indices.shape, shape, strict=True))
    large = math.prod(shape) >= FEWEST_AGAINST_GENERAL_LOOP
    return (axis, np.broadcast_to(indices, shape)) if fits and large else None


def _is_large(indices: Any) -> bool:
    if type(indices) is not ndarray:
        return False
    fewest = FEWEST_AGAINST_TIGHT_LOOP if indices.ndim == 1 else FEWEST_AGAINST_GENERAL_LOOP
    return indices.size >= fewest


def _key_along(axis: int, indices: Array) -> tuple[Array, ...]:
    ndim = indices.ndim
    lines = [np.arange(n).reshape(lying_along(d, ndim, n)) for d, n in enumerate(indices.shape)]
    return replaced(lines, axis, indices)


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    """As `numpy.take_along_axis`.

    >>> from stridewise.compat.numpy import take_along_axis
    >>> take_along_axis(np.array([[1, 2], [3, 4]]), np.array([[-1], [0]]), 1)
    array([[2],
           [3]])
    """
    if _is_large(indices) and (plain := _along_axis(arr, indices, axis)):
        dim, index = plain
        with suppress(StridewiseError):
            if arr.ndim > 1 and indices.min() >= 0:
                return _api.gather(arr, dim, index)
            return _api.at(arr)[_key_along(dim, index) if arr.ndim > 1 else index].get()
    return np.take_along_axis(arr, indices, axis)


def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    """As `numpy.put_along_axis`.

    >>> from stridewise.compat.numpy import put_along_axis
    >>> put_along_axis(x := np.zeros((2, 2)), np.array([[-1], [0]]), 5, 1)
    >>> x
    array([[0., 5.],
           [5., 0.]])
    """
    # In one dim, NumPy's own loop is as fast as a check and a write of ours.
    if _is_large(indices) and indices.ndim > 1 and (plain := _along_axis(arr, indices, axis)):
        dim, index = plain
        alike = type(values) is ndarray and (values.dtype, values.shape) == (arr.dtype, index.shape)
        numbers = arr.dtype.kind in "biufc" and type(values) in (ndarray, int, float, bool)
        with suppress(StridewiseError):
            if alike and indices.min() >= 0:
                _api.scatter_(arr, dim, index, values)
                return
            if alike or numbers:
                _api.at(arr)[_key_along(dim, index)].set_(values)
                return
    np.put_along_axis(arr, indices, values, axis)


def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    """As `numpy.bincount`.

    >>> from stridewise.compat.numpy import bincount
    >>> bincount([0, 2, 2], minlength=4)
    array([1, 0, 2, 0])
    """
    large = type(x) is ndarray and x.size >= max(FEWEST_AGAINST_STREAMING, 1)
    if large and is_index(x) and type(minlength) is int and minlength >= 0:
        terms = np.broadcast_to(np.intp(1), x.shape) if weights is None else weights
        if type(terms) is ndarray and terms.shape == x.shape and np.can_cast(terms.dtype, float):
            terms = terms if weights is None else terms.astype(float, copy=False)
            with suppress(StridewiseError):
                size = max(int(x.max()) + 1, minlength)
                if weights is None:
                    return _api.aggregate(terms, x, size=size, dtype=terms.dtype)
                # A scatter adds in order, and so has NumPy's bits.
                return _api.index_add(np.broadcast_to(0.0, size), 0, x, terms)
    return np.bincount(x, weights, minlength)


def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """As `numpy.ascontiguousarray`.

    >>> from stridewise.compat.numpy import ascontiguousarray
    >>> ascontiguousarray(np.zeros((2, 3)).T).strides
    (16, 8)
    """
    large = type(a) is ndarray and a.size >= FEWEST_AGAINST_TIGHT_LOOP
    if large and not a.flags.c_contiguous and like is None and (dtype is None or a.dtype == dtype):
        with suppress(StridewiseError):
            return _api.contiguous(a)
    if like is None:
        return np.ascontiguousarray(a, dtype)
    return np.ascontiguousarray(a, dtype, like=like)

"""Proxies for the ufuncs whose `at` runs on our kernels. In all else each is NumPy's own."""

from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
from numpy import ndarray

from ... import _api
from ..._errors import StridewiseError
from ..._rules.dtypes import Array, DType
from . import _functions as limits

_NOT_GIVEN: Any = object()


class Ufunc:
    """NumPy's `ufunc` cannot be subclassed, so this passes for one."""

    def __init__(self, ufunc: np.ufunc, method: str) -> None:
        self._ufunc, self._method = ufunc, method
        self.__doc__ = ufunc.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._ufunc(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(self._ufunc, name)
        return value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._ufunc

    def __hash__(self) -> int:
        return hash(self._ufunc)

    def __repr__(self) -> str:
        return repr(self._ufunc)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as NumPy's own ufunc, so that the pickle loads without stridewise."""
        return itemgetter(0), ([self._ufunc],)

    def at(self, a: Any, indices: Any, b: Any = _NOT_GIVEN, /) -> None:
        """As NumPy's, except that an overflow gives no warning."""
        if b is _NOT_GIVEN:
            return self._ufunc.at(a, indices)
        if type(a) is ndarray and _gains(a, indices) and self._served(a, indices, b):
            return None
        return self._ufunc.at(a, indices, b)

    def _served(self, a: Array, indices: Any, b: Any) -> bool:
        values = _exactly_as(a.dtype, b)
        if values is None or not set(np.geterr().values()) <= {"ignore", "warn"}:
            return False
        if a.dtype.kind == "c" and self._method != "add_":  # NumPy may fuse a complex product
            return False
        # Unlike an assignment, `at` does not let the values have extra leading dims.
        if values.ndim and values.shape[0] == 1:
            return False
        if self._method in ("max_", "min_") and a.dtype.kind == "f":
            skips_nan = self._ufunc in (np.fmax, np.fmin)
            if not _are_ordered(a, values, skips_nan):
                return False
        if self._ufunc is np.subtract:
            values = np.negative(values)
        with suppress(StridewiseError):
            getattr(_api.at(a)[indices], self._method)(values)
            return True
        return False


def _gains(a: Array, indices: Any) -> bool:
    """Whether the key's largest array, with the rows that it names, is large enough."""
    if type(indices) is ndarray:
        elements = indices.size * (a.size // len(a) if a.ndim and a.size else 0)
        # In one dim, NumPy's own loop is as fast as a check and an update of ours.
        return a.ndim > 1 and elements >= limits.FEWEST_AGAINST_GENERAL_LOOP and _is_plain(indices)
    if type(indices) is not tuple or a.ndim < 2:
        return False
    for item in indices:
        if type(item) is ndarray and item.size >= limits.FEWEST_AGAINST_GENERAL_LOOP:
            return all(map(_is_plain, indices))
    return False


def _is_plain(item: Any) -> bool:
    return limits.is_index(item) or item is None or item is ... or type(item) in (int, slice)


def _exactly_as(dtype: DType, b: Any) -> Array | None:
    """`b` in the target's dtype, if computing in that gives what NumPy's wider loop would."""
    if not (type(b) in (ndarray, int, float) or isinstance(b, np.number)):
        return None
    values = np.asarray(b)
    if dtype.kind not in "iufc" or dtype.type in (np.float16, np.longdouble, np.clongdouble):
        return None
    if values.dtype.kind not in "biufc" or not dtype.isnative:
        return None
    common = np.result_type(dtype, values.dtype)
    if common == dtype:
        return values.astype(dtype, copy=False)
    # A number that the dtype holds exactly gives the same sum or product, rounded once or twice.
    if values.ndim or common.kind != dtype.kind or common.type in (np.longdouble, np.clongdouble):
        return None
    with np.errstate(all="ignore"):
        narrowed = values.astype(dtype)
    return narrowed if narrowed == values else None


def _are_ordered(a: Array, values: Array, skips_nan: bool) -> bool:
    """Whether no -0.0 meets a 0.0, where NumPy's choice depends on the processor, nor any NaN a
    function that skips it. Looking through a target that dwarfs the values would not pay."""
    if a.size > 16 * max(values.size, limits.FEWEST_AGAINST_GENERAL_LOOP):
        return False
    for array in (values, a):
        bits = array.view(f"i{array.itemsize}")
        if bits.min(initial=0) == np.iinfo(bits.dtype).min:
            return False
        if skips_nan and np.isnan(array.min(initial=0)):
            return False
    return True


add, subtract = Ufunc(np.add, "add_"), Ufunc(np.subtract, "add_")
multiply = Ufunc(np.multiply, "multiply_")
maximum, fmax = Ufunc(np.maximum, "max_"), Ufunc(np.fmax, "max_")
minimum, fmin = Ufunc(np.minimum, "min_"), Ufunc(np.fmin, "min_")

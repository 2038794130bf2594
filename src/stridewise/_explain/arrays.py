"""Looks into any kind of array without copying or changing it, and finds where its elements lie.

What these return may borrow the user's memory, so it must be dropped before their code goes on.
"""

import sys
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from .._errors import StridewiseError
from .._frameworks import NUMPY, borrow
from .._rules.dtypes import Array
from .._rules.layout import Layout
from .._rules.shapes import Shape

_READABLE = "builtins array datetime numpy ml_dtypes torch paddle jaxlib stridewise pandas polars"
_READABLE += " pyarrow xarray"


class Placement(NamedTuple):
    """A layout, and the storage that it lies on. The storage's size counts elements."""

    layout: Layout
    itemsize: int
    storage_size: int
    storage_id: int

    @property
    def nbytes(self) -> int:
        return self.layout.numel() * self.itemsize


def has_storage(array: Any) -> bool:
    """Whether this is a torch tensor or one of ours, which both know their storage."""
    return hasattr(type(array), "untyped_storage")


def is_paddle(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("paddle"), "Tensor", ()))


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or has_storage(value) or is_paddle(value)


def is_contiguous(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return array.flags.c_contiguous
    return bool(array.is_contiguous())


def storage_holder(array: Any) -> Any:
    """An object that lives as long as the array's memory does. For Paddle, as the array does."""
    if isinstance(array, np.ndarray):
        return _owner(array)
    return array.untyped_storage() if has_storage(array) else array


def shape_of(array: Any) -> Shape:
    if type(array) is np.ndarray:
        return tuple(array.shape)
    return tuple(map(int, array.shape if hasattr(array, "shape") else np.shape(array)))


def dtype_name(array: Any) -> str:
    """The same for every library's spelling."""
    dtype = array.dtype if hasattr(array, "dtype") else borrow(array).dtype
    return str(dtype).rpartition(".")[2]


def nbytes_of(array: Any) -> int:
    if hasattr(array, "element_size"):
        return int(prod(shape_of(array)) * array.element_size())
    return int(array.nbytes)


def numbers_of(array: Any) -> Array:
    """`borrow`, but an array with a unit is read too: a picture only shows where its numbers go."""
    return NUMPY.footprint(array) if isinstance(array, np.ndarray) else borrow(array)


def values_of(array: Any) -> Array | None:
    """None where they cannot be read: on another device, sparse, or not yet computed."""
    try:
        return numbers_of(array)
    except StridewiseError:
        return None


def is_missing(values: Array) -> Array:
    """Where `skipna` would leave a value out."""
    data = np.ma.getdata(values)
    missing: Array = np.ma.getmaskarray(values) | (data != data)
    return missing


def placement_of(array: Any) -> Placement | None:
    """None for what has no strides, or strides that are not whole elements."""
    if has_storage(array):
        try:
            storage, strides = array.untyped_storage(), tuple(array.stride())
        except RuntimeError:  # Sparse, nested, or wrapped by vmap.
            return None
        itemsize = array.element_size()
        size = storage.nbytes() // itemsize
        layout = Layout(shape_of(array), strides, array.storage_offset())
        return Placement(layout, itemsize, size, id(storage))
    values = values_of(array)
    if values is None or not values.itemsize or any(s % values.itemsize for s in values.strides):
        return None
    itemsize, first = values.itemsize, values.ctypes.data
    if is_paddle(array):
        start = first - array.offset
        stop = start + array._holder_size()
    else:
        start, stop = byte_bounds(_owner(values))
    offset = (first - start) // itemsize
    size = offset + (stop - first) // itemsize
    strides = tuple(stride // itemsize for stride in values.strides)
    return Placement(Layout(values.shape, strides, offset), itemsize, size, start)


def storage_of(array: Any, placement: Placement) -> Array | None:
    """All of the storage under `array`, as one row."""
    if has_storage(array):
        plain = detached(array)
        if values_of(plain) is None:
            return None
        return values_of(plain.as_strided((placement.storage_size,), (1,), 0))
    values = numbers_of(array)
    if not values.size:
        return None
    backwards = as_strided(values, (placement.layout.offset + 1,), (-placement.itemsize,))
    return as_strided(backwards[-1:], (placement.storage_size,), (placement.itemsize,))


def _owner(values: Array) -> Array:
    """The array at the bottom of a chain of NumPy views."""
    owner, base = values, values.base
    while base is not None:
        if isinstance(base, np.ndarray):
            owner = base
        base = getattr(base, "base", None)
    return owner


def copy_of(array: Any) -> Any:
    return array.copy("K") if isinstance(array, np.ndarray) else detached(array).clone()


def detached(value: Any) -> Any:
    """The same values, out of autograd's sight."""
    return value.detach() if is_array(value) and hasattr(value, "detach") else value


def unreadable_in(values: Sequence[Any]) -> type | None:
    """The class of an object that could be read only by running its code, as `__array__` is."""
    for kind in set[type](map(type, values)):
        if not _is_readable(kind):
            return kind
        for x in values if issubclass(kind, list | tuple | slice) else ():
            parts = (x.start, x.stop, x.step) if type(x) is slice else x
            if type(x) is kind and (found := unreadable_in(parts)):
                return found
    return None


@lru_cache(maxsize=256)
def _is_readable(kind: type) -> bool:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__[:-1] or [kind]}
    return not packages.isdisjoint(_READABLE.split())


def results_in(returned: Any) -> list[Any]:
    return [*returned] if isinstance(returned, tuple | list) else [returned]

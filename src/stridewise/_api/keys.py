"""Reading the key of `at(x)[key]`, whose index arrays may be of any kind."""

from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from .._dispatch import run
from .._errors import UnsupportedError
from .._frameworks import NUMPY, framework_of
from .._primitives.keyed import KEYED_SCATTER
from .._rules.alignment import ENTRY, Axes, check_aligned, is_labelled
from .._rules.dataframes import check_index
from .._rules.dtypes import Array
from .._rules.keys import Key, KeyTypeError, Mask, Positions, read_key
from .._rules.literals import as_array, as_index, converted, is_scalar
from .._rules.options import as_ignored
from .._rules.reducers import Reducer
from .._rules.rich_arrays import described_index, refuse_rich

T = TypeVar("T")


def _read_array(item: Any, ignoring: bool) -> Positions | Mask | bool | int:
    framework = framework_of(item)
    if framework is NUMPY:
        check_index("an index", item)
    if framework.lazy or framework.is_opaque(item):
        if str(item.dtype).rpartition(".")[2] != "bool":
            return Positions(item)  # the plan refuses it if it holds no integers
        if framework.lazy:
            raise UnsupportedError("a mask cannot be a Dask array; compute it first")
        return Mask(tuple(item.shape), item.nonzero(as_tuple=True)) if item.ndim else bool(item)
    if isinstance(item, list | tuple | range):
        item = converted("an index", item)
        item = as_index("an index", item.tolist()) if item.dtype == object else item
        return read_in_memory(item if item.size or item.dtype == bool else item.astype(np.int64))
    if framework is NUMPY and not hasattr(item, "__array__") and hasattr(item, "__index__"):
        return int(item.__index__())
    if framework is NUMPY and not hasattr(item, "__array__"):
        refuse_rich("an index", item)
        raise KeyTypeError(f"a {type(item).__name__} is not an index")
    array = converted("an index", item) if framework is NUMPY else framework.borrow(item)
    found = read_in_memory(array, item)
    if ignoring and type(found) is int and not is_scalar(item):  # a 0-D array may hold padding
        found = Positions(array)
    # A framework watches its own tensors for changes until the backward pass, which spares a copy.
    return Positions(item) if isinstance(found, Positions) and framework.has_autograd else found


def read_in_memory(array: Array, given: Any = None) -> Positions | Mask | bool | int:
    """Read a NumPy array in a key. `given` is what the user wrote, for the error message."""
    if array.dtype.kind not in "biu":
        found = described_index(array if given is None else given, array)
        raise KeyTypeError(f"an index must hold integers or bools, not {found}")
    if not array.ndim:
        item: bool | int = array.item()
        return item
    return Mask(array.shape, array.nonzero()) if array.dtype == bool else Positions(array)


def _check_labels(x: Any, key: Any, values: Any) -> None:
    """Index arrays are paired with each other and with the values, and a mask with `x`."""
    items = key if type(key) is tuple else (key,)
    if not any(map(is_labelled, items)):
        return
    operands, axes = {"x": x, "values": values}, dict[str, Axes]()
    for place, item in enumerate(items):
        if is_labelled(item):
            operands[name := f"key[{place}]"] = item
            if np.asarray(item).dtype != bool:
                axes[name] = tuple((ENTRY, dim) for dim in range(-item.ndim, 0))
            elif not place:
                axes["x"] = axes[name] = tuple(range(item.ndim))
    # Only a key that starts with its index arrays has its entries as the first dims of the values.
    if "x" not in axes and is_labelled(values) and (first := axes.get("key[0]")):
        rank = (
            len(first) + np.ndim(x) - sum(np.ndim(item) > 0 or type(item) is int for item in items)
        )
        axes["values"] = first if values.ndim == rank else ()
    check_aligned(operands, axes)


class KeyedArray(Generic[T]):
    """An array and a key, which is read only when it is used."""

    __slots__ = ("_key", "_x")

    def __init__(self, x: Any, key: Any) -> None:
        self._x, self._key = x, key

    def _read(self, ignored: int | None, values: Any = None) -> tuple[Key, list[Any]]:
        _check_labels(self._x, self._key, values)
        x, framework = self._x, framework_of(self._x)
        if framework is NUMPY:
            x = as_array("x", x)
        shape = (x if framework.lazy or framework.is_opaque(x) else framework.footprint(x)).shape
        if framework.lazy and np.isnan(shape).any():
            raise UnsupportedError("x has unknown chunk sizes; call compute_chunk_sizes() first")
        read_array = partial(_read_array, ignoring=ignored is not None)
        return read_key(self._key, tuple(shape), read_array, torch_rules=False)

    def _update(
        self, reducer: Reducer, values: Any, ignore_index: Any, in_place: bool = False
    ) -> T:
        ignored = as_ignored(ignore_index)
        key, indices = self._read(ignored, values)
        primitive = KEYED_SCATTER.along(
            0, key=key, ignored=ignored, reducer=reducer, in_place=in_place
        )
        result: T = run(primitive, (self._x, values, *indices))
        return result

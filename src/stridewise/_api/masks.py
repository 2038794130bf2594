"""Masked arrays as `aggregate` takes them with `skipna`: plain values, and which are missing."""

import sys
from typing import Any, NamedTuple

import numpy as np

from .._errors import DTypeError
from .._frameworks import NUMPY, framework_of
from .._primitives.entries import entry_dim, lined_up
from .._rules import dataframes
from .._rules.dtypes import check_integers
from .._rules.literals import as_array
from .._rules.options import as_integer
from .._rules.rich_arrays import is_masked_array

# Marks the masked entries of an index when no `ignore_index` does. No valid index has this value.
_MASKED = -(2**63)


class Unmasked(NamedTuple):
    src: Any
    mask: Any  # of `src`, or None
    groups: Any
    take: Any
    weight: Any
    ignored: int | None  # stands for the masked entries of the indices


def with_mask(src: Any, name: str = "src") -> Any:
    """A column with missing values as a masked array, so that its integers stay integers."""
    return dataframes.read(name, src, masked=True) if dataframes.is_dataframe(src) else src


def _apart(name: str, array: Any) -> tuple[Any, Any]:
    """The values and the mask, which is None if nothing is masked."""
    if framework_of(array).lazy and is_masked_array(array._meta):
        lazy = sys.modules["dask.array"].ma
        return lazy.getdata(array), lazy.getmaskarray(array)
    if not is_masked_array(array):
        return array, None
    if array.dtype.names:
        raise DTypeError(f"{name} has a mask for each field; pass one field at a time")
    return array.data, None if array.mask is np.ma.nomask else array.mask


def unmasked(
    src: Any, groups: Any, take: Any, weight: Any, ignored: int | None, dim: int
) -> Unmasked:
    indices = {}
    for name, index in [("groups", groups), ("take", take)]:
        values, mask = _apart(name, index)
        if mask is not None:
            check_integers(name, values.dtype)
            ignored = _MASKED if ignored is None else ignored
            values = np.where(mask, ignored, values.astype(np.int64))
        indices[name] = values
    src, src_mask = _apart("src", with_mask(src))
    weight, mask = _apart("weight", with_mask(weight, "weight"))
    if mask is not None and weight.dtype.kind in "fc":
        weight = np.where(mask, weight.dtype.type(np.nan), weight)
    elif mask is not None:  # there is no NaN to mark it with, so the terms are masked in src
        if take is not None or framework_of(src) is not NUMPY:
            raise DTypeError(
                f"here a weight with missing values must be floats, not {weight.dtype}"
            )
        src = as_array("src", src)
        shape = lined_up(mask.shape, src.shape, entry_dim(src.shape, as_integer("dim", dim)))
        mask = np.broadcast_to(mask.reshape(shape), src.shape)
        src_mask = mask if src_mask is None else mask | src_mask
    return Unmasked(src, src_mask, indices["groups"], indices["take"], weight, ignored)

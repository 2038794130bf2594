"""Pairs the entries of `src` with the labels that a `Groups` was made from."""

import math
from typing import Any

import numpy as np

from .._errors import ShapeError
from .._frameworks import NUMPY, framework_of
from .._primitives.entries import entry_dim
from .._rules.alignment import check_aligned, is_labelled
from .._rules.literals import as_array
from .._rules.options import as_integer
from .._rules.shapes import Shape
from .grouping import Grouping
from .masks import with_mask


def check_paired(name: str, array: Any, grouping: Grouping, dim: Any) -> None:
    """Refuse a pandas or xarray operand whose index or dims disagree with the labels'."""
    if grouping.labelling and is_labelled(array):
        first = entry_dim(array.shape, as_integer("dim", dim))
        own = tuple(range(first, first + len(grouping.label_shape)))
        axes = {name: tuple(range(array.ndim)), "labels": own}
        check_aligned({name: array, "labels": grouping.labelling}, axes)


def with_one_entry_dim(
    name: str, array: Any, grouping: Grouping, dim: Any, skipna: bool = False
) -> tuple[Any, int, Shape | None]:
    """The array with the dims that the labels cover merged into one; that dim; and the shape that
    the array had, if that has changed."""
    check_paired(name, array, grouping, dim)
    covered = grouping.label_shape
    if len(covered) == 1:
        return array, dim, None
    if framework_of(array) is NUMPY:
        array = with_mask(array, name) if skipna else array
        array = array if isinstance(array, np.ndarray) else as_array(name, array)
    shape = tuple(array.shape)
    first = entry_dim(shape, as_integer("dim", dim))
    if shape[first : first + len(covered)] != covered:
        raise ShapeError(
            f"the labels have shape {covered}, but {name} of shape {shape} has "
            f"{shape[first : first + len(covered)]} from dim {first}"
        )
    merged = (*shape[:first], math.prod(covered), *shape[first + len(covered) :])
    return array.reshape(merged), first, shape

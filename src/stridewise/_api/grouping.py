"""What a `Groups` that was made from labels knows beside its index."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import StorageError, UnsupportedError
from .._rules.alignment import Labelling
from .._rules.dtypes import Array
from .._rules.pickling import fields_of
from .._rules.shapes import Shape

PICKLE_FORMAT = 3


@dataclass(frozen=True, eq=False)
class Grouping:
    label_shape: Shape
    # One length for each label if the groups are every combination of keys, and otherwise one.
    shape: Shape
    # For each label, its keys along the grid, or else its key in each group. Torch's tracers drop
    # these, since they carry only tensors.
    levels: tuple[Array, ...] = ()
    labelling: Labelling | None = None  # the labels' pandas index or xarray dims

    @cached_property
    def keys(self) -> tuple[Array, ...]:
        """For each label, its key in each group."""
        keys = self._known_levels()
        if len(self.shape) > 1:
            keys = tuple(x.reshape(-1) for x in np.meshgrid(*keys, indexing="ij"))
        for each in keys:
            each.flags.writeable = False
        return keys

    def _known_levels(self) -> tuple[Array, ...]:
        if not self.levels:
            raise UnsupportedError(
                "the keys do not pass through torch's tracers and transforms; read them outside"
            )
        return self.levels

    def fields(self) -> dict[str, Any]:
        """For a pickle."""
        levels = [
            [x.dtype.str, x.tolist() if x.dtype.hasobject else x.tobytes()]
            for x in self._known_levels()
        ]
        return {"label_shape": list(self.label_shape), "shape": list(self.shape), "levels": levels}


def object_array(items: list[Any]) -> Array:
    """Unlike `np.array`, this keeps a tuple whole."""
    return np.fromiter(items, object, len(items))


def _level(dtype: str, data: bytes | list[Any]) -> Array:
    return object_array(data) if isinstance(data, list) else np.frombuffer(data, dtype)


def unpickled(state: Any, entries: int, size: int) -> Grouping:
    *shapes, stored = fields_of(state, PICKLE_FORMAT, label_shape=list, shape=list, levels=list)
    try:
        levels = tuple(_level(*level) for level in stored)
    except (TypeError, ValueError) as error:
        raise StorageError(f"'levels' cannot be read: {error}") from None
    label_shape, shape = map(tuple, shapes)
    lengths = tuple(map(len, levels))
    if not (
        all(type(length) is int and length >= 0 for length in (*label_shape, *shape))
        and label_shape
        and levels
        and (math.prod(label_shape), math.prod(shape)) == (entries, size)
        and lengths == (shape * len(levels) if len(shape) == 1 else shape)
    ):
        raise StorageError("its shapes, keys and index do not agree")
    return Grouping(label_shape, shape, levels)

"""Reading and writing a Tensor through brackets, and iterating over it."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

from .._api.keys import read_in_memory
from .._backends.cpu import copy_into
from .._dispatch import run
from .._errors import DTypeError
from .._listening import observed
from .._primitives.keyed import KEYED_GATHER, KEYED_SCATTER, trimmed
from .._rules.dtypes import Array
from .._rules.keys import Key, KeyTypeError, Mask, Positions, read_key
from .._rules.layout import checked_shape
from .._rules.shapes import Shape
from . import restriding
from .arguments import integer
from .copies import Copies, broadcast
from .promotion import int64
from .user_data import NESTED, read


class Brackets(Copies):
    __slots__ = ()

    @partial(observed, op="indexing")
    def __getitem__(self, key: Any) -> Self:
        """A view for ints, slices, None and `...`; a copy once there is an index array or a mask.

        >>> x = sw.arange(6).view(2, 3)
        >>> x[1, ::2], x[x > 3]
        (tensor([3, 5]), tensor([4, 5]))
        """
        layout = self._layout
        if type(key) is int and layout.shape:  # as in every step of an iteration
            return self._seen_as(restriding.selected(layout, 0, integer("index", key), 0))
        parts, indices = _read(key, layout.shape)
        if not indices:
            return self._seen_as(restriding.keyed(layout, parts))
        checked_shape(parts.around(parts.index_shape([index.shape for index in indices])))
        picked = run(KEYED_GATHER.along(0, key=parts), (self._seen_as(layout), *indices))
        return self._over(picked._storage, picked._layout)

    @partial(observed, op="assignment")
    def __setitem__(self, key: Any, value: Any) -> None:
        """Write `value`, broadcast, to what the same key would read. The last of a repeat wins.

        >>> x = sw.zeros(4)
        >>> x[[0, 2]] = 7
        >>> x
        tensor([7., 0., 7., 0.])
        """
        layout = self._layout
        parts, indices = _read(key, layout.shape)
        if not indices:
            target = self._seen_as(restriding.keyed(layout, parts))._borrow()
            values = read(value, self.dtype)
            values = values.reshape(trimmed(values.shape, target.ndim))
            return copy_into(target, broadcast(values, target.shape))
        is_array = getattr(value, "ndim", 0) > 0
        values = read(value, None if is_array else self.dtype)
        if values.dtype != self.dtype:
            raise DTypeError(
                f"through an index array, values of {values.dtype} are not cast to "
                f"{self.dtype}. Convert them with to()."
            )
        run(
            KEYED_SCATTER.along(0, key=parts, in_place=True),
            (self._seen_as(layout), values, *indices),
        )

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))


def _read(key: Any, shape: Shape) -> tuple[Key, list[Array]]:
    """A Tensor refuses any integer past 64 bits, here as elsewhere."""
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, int) and not isinstance(item, bool):
            integer("index", item)
        elif isinstance(item, slice) and isinstance(item.step, int):
            integer("a slice's step", item.step)
    return read_key(key, shape, _read_array, torch_rules=True)


def _read_array(item: Any) -> Positions | Mask | bool | int:
    if not isinstance(item, NESTED) and not hasattr(item, "__array__"):
        raise KeyTypeError(f"a {type(item).__name__} is not an index")
    array = read(item)
    return read_in_memory(
        array.astype(int64) if isinstance(item, NESTED) and not array.size else array
    )

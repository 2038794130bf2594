"""Reading and writing a Tensor through brackets, and iterating over it."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from .._backends.cpu import copy_into
from .._backends.cpu.overlap import check_target
from .._errors import DTypeError
from .._listening import observed
from .._rules.dtypes import Array
from .arguments import Ints
from .copies import Copies, broadcast
from .keys import picked_shape, split_key
from .user_data import read


class Brackets(Copies):
    __slots__ = ()

    @partial(observed, op="indexing")
    def __getitem__(self, key: Any) -> Self:
        """A view for ints, slices, None and `...`; a copy once there is an index array or a mask.

        >>> x = sw.arange(6).view(2, 3)
        >>> x[1, ::2], x[x > 3]
        (tensor([3, 5]), tensor([4, 5]))
        """
        layout, picks = split_key(self._layout, key)
        view = self._seen_as(layout)
        if picks is None:
            return view
        picked_shape(layout.shape, picks)
        picked = view._borrow()[picks]
        if picked.flags.c_contiguous:
            return self._wrap(picked)
        return self._copy_of(picked)

    @partial(observed, op="assignment")
    def __setitem__(self, key: Any, value: Any) -> None:
        """Write `value`, broadcast, to what the same key would read. The last of a repeat wins.

        >>> x = sw.zeros(4)
        >>> x[[0, 2]] = 7
        >>> x
        tensor([7., 0., 7., 0.])
        """
        layout, picks = split_key(self._layout, key)
        target = self._seen_as(layout)._borrow()
        if picks is None:
            copy_into(target, _filling(read(value, self.dtype), target.shape))
            return
        is_array = getattr(value, "ndim", 0) > 0
        values = read(value, None if is_array else self.dtype)
        if values.dtype != self.dtype:
            raise DTypeError(
                f"through an index array, values of {values.dtype} are not cast to "
                f"{self.dtype}. Convert them with to()."
            )
        check_target("the tensor", target)
        if np.may_share_memory(values, target):
            values = values.copy()
        target[picks] = _filling(values, picked_shape(layout.shape, picks))

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))


def _filling(values: Array, shape: Ints) -> Array:
    """Like `broadcast`, but an assignment may also drop leading dims of size 1."""
    while values.ndim > len(shape) and len(values) == 1:
        values = values[0, ...]
    return broadcast(values, shape)

"""Picked rows that are not written out, because a scatter will read them from where they lie."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from .._backends.sorted_index import SortedIndex
from .._dispatch import run
from .._primitives.aggregate import AGGREGATE
from .._rules.reducers import Reducer
from .._rules.shapes import Shape


@dataclass
class Messages:
    """Stands for `table.index_select(dim, take) * weight`, where `take` is known to be in range."""

    table: Tensor
    dim: int
    take: Tensor | None  # None for all of the table, in order
    shape: Shape
    dtype: torch.dtype
    sorted_take: SortedIndex | None = None
    weight: Tensor | None = None  # with the messages' rank
    # Whether that product rounds just as the program's own ops would, so that ties stay ties.
    exact: bool = True
    # Runs the program's own ops. The step that returns these messages sets it.
    compute: Callable[[], Tensor] = field(init=False)

    @cached_property
    def values(self) -> Tensor:
        return self.compute()

    @property
    def is_written_out(self) -> bool:
        return "values" in vars(self)

    def aggregate(
        self, reducer: Reducer, groups: Any, size: int, fill: Tensor | None = None
    ) -> Tensor:
        fill = self.table.new_zeros(()) if fill is None else fill
        weight = None if self.weight is None else self.weight.reshape(self.weight.shape[self.dim :])
        primitive = AGGREGATE.along(self.dim, reducer=reducer, size=size)
        return run(primitive, (self.table, groups, self.sorted_take or self.take, weight, fill))


def outline(value: Any) -> Any:
    """For an op that asks only for a shape, a dtype or a device."""
    if type(value) is not Messages:
        return value
    return torch.empty((), dtype=value.dtype, device="cpu").expand(value.shape)


def row_index(index: Tensor, dim: int, shape: Shape) -> Tensor | None:
    """The 1-D index that was laid along `dim` and expanded to `shape`, if `index` is one."""
    if index.shape != shape:
        return None
    strides = index.stride()
    if any(strides[d] and shape[d] > 1 for d in range(len(shape)) if d != dim):
        return None
    return index.as_strided((shape[dim],), (strides[dim],))

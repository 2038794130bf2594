"""torch_scatter's broadcasting index, restated as the 1-D groups that `aggregate` takes.

An index that varies along `dim` alone is that vector already. If it varies along other dims too,
those are folded into `dim`, and each of their rows gets its own range of groups.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ... import _api as ops
from ..._api.groups import counted
from ..._primitives.entries import checked_group_count
from ..._rules.shapes import corner, is_empty, replaced, wrap_dim
from .._restating import restated
from ._checks import check_expands, check_operands, checked_length, in_range


class Entries:
    """The checked arguments of one call.

    `src`, `start` (the values of `out`) and all that the methods take are folded, with entries or
    groups along `axis`. A table has one row a group.
    """

    def __init__(
        self, src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None
    ) -> None:
        check_operands(src, "index", index)
        dim = wrap_dim(dim, src.ndim)
        if out is not None:
            size = checked_length(out, src, dim)
        elif size is not None:
            size = checked_group_count(size)
        self.out, self.length = out, src.shape[dim]

        lying = _without_repeats(_lined_up(index, src, dim))
        batch = [d for d in range(src.ndim) if d != dim and lying.shape[d] != 1]
        self.folded = bool(batch)
        self._dims, self._batch_shape = (*batch, dim), [src.shape[d] for d in batch]
        rows = math.prod(self._batch_shape)
        if self.folded:
            index = index.long()
            size = count_up_to(index, 1) if size is None else size
            # Once folded, a value out of range would land in the next row's groups.
            lying = _lined_up(in_range(index, dim, size), src, dim)[corner(lying.shape)]
            self._total: int | None = checked_group_count(rows * size)
            firsts = torch.arange(rows, device=index.device)[:, None] * size
            by_row = self._fold(lying.long()).reshape(rows, lying.shape[dim])
            self.groups = (by_row + firsts).expand(rows, self.length).reshape(-1)
        else:
            self._total, self.groups = size, lying.reshape(-1).expand(self.length)
        self.size, self.axis = size, 0 if self.folded else dim
        self.src = self._fold(src)

    @property
    def start(self) -> Tensor | None:
        return None if self.out is None else self._fold(self.out)

    def run(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Call an op that may be the first to read the index."""
        with restated(name="index"):
            return function(*args, **options)

    def aggregate(self, values: Tensor, reduce: str, **options: Any) -> Any:
        """As in torch_scatter, the dtype stays, and an empty group gets 0 unless it is filled."""
        options = {"fill": 0} | options
        if not (values.is_floating_point() or values.is_complex() or reduce == "count"):
            options["dtype"] = values.dtype
        elif reduce in ("sum", "mean"):  # a scatter adds in order, and so has torch_scatter's bits
            size = counted("index", self.groups, self._total)[1]
            zeros = values.new_zeros(()).expand(replaced(values.shape, self.axis, size))
            operands = zeros, self.axis, self.groups, values, reduce
            return self.run(ops.index_reduce, *operands, include_self=reduce == "sum")
        return self.run(ops.aggregate, values, self.groups, reduce, **self._where(), **options)

    def softmax(self, log: bool) -> Tensor:
        return self.run(ops.group_softmax, self.src, self.groups, **self._where(), log=log)

    def totals(self, values: Tensor, start: Tensor | None) -> Tensor:
        """Each group's sum, added to `start` entry by entry."""
        if start is None:
            return self.aggregate(values, "sum")
        return self.run(ops.index_add, start, self.axis, self.groups, values)

    def spread(self, table: Tensor) -> Tensor:
        """Each entry's row of a table."""
        return ops.index_select(table, self.axis, self.groups)

    def counts(self) -> Tensor:
        """The size of each group, shaped to broadcast against a table."""
        shape = [self.groups.shape[0] if d == self.axis else 1 for d in range(self.src.ndim)]
        return self.aggregate(self.src.new_ones((), dtype=torch.int64).expand(shape), "count")

    def unfold(self, values: Tensor, length: int | None) -> Tensor:
        """`values` in the caller's layout again, with `length` along `dim`."""
        if not self.folded:
            return values
        values = values.unflatten(0, (*self._batch_shape, length))
        return values.movedim(tuple(range(len(self._dims))), self._dims).contiguous()

    def deliver(self, table: Tensor) -> Tensor:
        """A table as the call's result. It writes to `out`, so it must come last."""
        return written(self.unfold(table.to(self.src.dtype), self.size), self.out)

    def _where(self) -> dict[str, Any]:
        return {"dim": self.axis, "size": self._total}

    def _fold(self, values: Tensor) -> Tensor:
        if not self.folded:
            return values
        count = len(self._dims)
        return values.movedim(self._dims, tuple(range(count))).flatten(0, count - 1)


def count_up_to(values: Tensor, extra: int) -> Any:
    """The largest value plus `extra`, and at least 0. Under a tracer it is a symbol."""
    return 0 if is_empty(values.shape) else (values.max() + extra).clamp(min=0).item()


def _lined_up(index: Tensor, src: Tensor, dim: int) -> Tensor:
    """The index with as many dims as `src`."""
    leading = (1,) * dim if index.ndim == 1 else ()
    sizes = (*leading, *index.shape, *(1,) * (src.ndim - len(leading) - index.ndim))
    check_expands("index", index, sizes, src)
    return index.reshape(sizes)


def _without_repeats(lying: Tensor) -> Tensor:
    """A view with size 1 in each dim of stride 0."""
    return lying[tuple(slice(0, 1 if step == 0 else None) for step in lying.stride())]


def written(result: Tensor, out: Tensor | None) -> Tensor:
    return result if out is None else out.copy_(result)


def widened(values: Tensor) -> Tensor:
    """`values` in a dtype that is wide enough to sum in."""
    if values.is_floating_point() or values.is_complex():
        return values.to(torch.promote_types(values.dtype, torch.float32))
    return values.long()

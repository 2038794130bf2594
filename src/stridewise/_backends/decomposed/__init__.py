"""The primitives spelled in torch's own ops, for tensors that have no memory on the CPU.

Torch's rules on order and bad index values hold here. Nothing waits for the device, but for the
checks that an aggregate of integers has not overflowed, and has no empty group to fill.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._errors import UnsupportedError
from ..._frameworks import Framework, borrow
from ..._frameworks.torch import private
from ..._frameworks.torch.tensors import numpy_dtype, torch_dtype
from ..._primitives.aggregate import Aggregate
from ..._primitives.copy import Copy
from ..._primitives.cumsum import GroupCumsum
from ..._primitives.gather import Gather
from ..._primitives.keyed import KeyedGather, KeyedScatter
from ..._primitives.last_entry import LastEntry
from ..._primitives.nunique import GroupNunique
from ..._primitives.primitive import Plan, Primitive, Role, Spec
from ..._primitives.quantile import GroupQuantile
from ..._primitives.row_dot import RowDot
from ..._primitives.scatter import Scatter
from ..._primitives.softmax import GroupSoftmax
from ..._primitives.topk import GroupTopk
from ..._primitives.winners import Winners
from ..._rules.dtypes import Array, DType, native_order
from ..._rules.shapes import MAX_DIMS, too_many_dims
from ..backend import Backend, Execute
from ..sorted_index import SortedIndex
from . import by_group, by_index, by_key, grouped, statistics


class DecomposedBackend(Backend):
    def adopt(self, name: str, array: Any, first: Tensor) -> Tensor:
        if isinstance(array, Tensor):
            if array.ndim > MAX_DIMS:
                raise too_many_dims(array.ndim)
            return array.to(first.device)
        return _uploaded(borrow(array), first.device)

    def dtype_of(self, array: Any) -> DType:
        return numpy_dtype(array.dtype) if isinstance(array, Tensor) else super().dtype_of(array)

    def prepare(self, plan: Plan, framework: Framework, target: Spec | None) -> Execute:
        def execute(arrays: Sequence[Any], target: Tensor | None) -> tuple[Tensor, ...]:
            with torch.no_grad():  # the gradients are ours
                result, *others = _spelled(plan, arrays, target)
            # Autograd would refuse any later write to a new result that is a view of a temporary.
            is_new = target is None and not plan.primitive.in_place
            is_view = private.is_view(result)
            return result.detach() if is_new and is_view else result, *others

        return execute

    def uses_frameworks_ops(self, framework: Framework) -> bool:
        return framework.is_rewriting()

    def as_frameworks_ops(
        self, primitive: Primitive, framework: Framework, arrays: Sequence[Any], target: Any
    ) -> Any:
        """The plan is not cached, since a tracer's sizes may be symbols."""
        # A max or min finds its winners, so that the first of a tie still takes the gradient.
        variant = primitive.recorded if isinstance(primitive, Aggregate) else primitive
        plan, _ = self.plan(variant, arrays, target)
        results = _spelled(plan, arrays, target)
        return results[0] if len(results) == 1 else results

    def adopt_target(self, out: Any) -> Tensor:
        if not isinstance(out, Tensor):
            raise UnsupportedError("out must be a torch tensor, as the input is off the CPU")
        return out


DECOMPOSED = DecomposedBackend()


def _spelled(plan: Plan, arrays: Sequence[Any], target: Tensor | None) -> tuple[Tensor, ...]:
    primitive, device = plan.primitive, arrays[0].device
    operands = [
        _as_int64(x, device) if role is Role.INDEX and x is not None else x
        for role, x in zip(primitive.roles.values(), arrays, strict=True)
    ]
    if isinstance(primitive, Aggregate) and statistics.is_one_scatter(plan, arrays[1]):
        result, *others = by_group.aggregate(plan, *operands[:5])
    else:
        result, *others = _SPELLINGS[type(primitive)](plan, *operands)
    if primitive.in_place:
        return arrays[0], *others
    return result if target is None else target.copy_(result), *others


def _uploaded(array: Array, device: torch.device) -> Tensor:
    dtype = torch_dtype(array.dtype.newbyteorder("="))
    if not array.ndim:  # copying even one number from the CPU's memory would wait for the device
        return torch.full((), array.item(), dtype=dtype, device=device)
    # Torch reads neither the dtypes of ml_dtypes nor negative strides.
    readable = array.astype(np.float32) if array.dtype.kind == "V" else native_order(array).copy()
    return torch.tensor(readable, dtype=dtype, device=device)


def _as_int64(index: Tensor | SortedIndex, device: torch.device) -> Tensor:
    if not isinstance(index, SortedIndex):
        return index.long()
    if (upload := index.uploads.get(device)) is None:
        upload = _uploaded(index.index, device).long()
        if type(upload) is Tensor:  # a fake one is no use outside its own mode
            index.uploads[device] = upload
    return upload


_SPELLINGS: dict[type[Primitive], Callable[..., list[Tensor]]] = {
    Copy: by_index.copy,
    Gather: by_index.gather,
    Scatter: by_index.scatter,
    KeyedGather: by_key.gather,
    KeyedScatter: by_key.scatter,
    Aggregate: statistics.statistics,
    GroupSoftmax: by_group.group_softmax,
    GroupQuantile: grouped.quantile,
    GroupNunique: grouped.nunique,
    GroupTopk: grouped.topk,
    GroupCumsum: grouped.cumsum,
    RowDot: by_group.row_dot,
    Winners: by_group.winners,
    LastEntry: by_index.last_entry,
}

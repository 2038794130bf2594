"""What `vmap` does with our ops. Where it can, the batch becomes one more feature dim, the last."""

from typing import Any

import torch
from torch import Tensor

from ..._frameworks.framework import Operands
from ..._frameworks.torch.tensors import torch_dtype
from ..._primitives.aggregate import Aggregate
from ..._primitives.copy import Copy
from ..._primitives.entries import lined_up_weight
from ..._primitives.gather import Gather
from ..._primitives.keyed import Keyed
from ..._primitives.primitive import Plan, Role
from ..._primitives.scatter import Scatter
from ..._primitives.softmax import GroupSoftmax
from ..._rules.keys import whole
from .calls import REGISTERED, call_op
from .schemas import Schema


def batched(schema: Schema, info: Any, dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, int]:
    """The results, and the dim of them that the batch lies along."""
    count = info.batch_size

    def each(change: Any) -> tuple[Any, Operands]:
        """The call, with `change(tensor, its batch dim)` in place of each batched tensor."""

        def changed(value: Any, dim: Any) -> Any:
            if isinstance(value, list) and dim is not None:
                return list(map(changed, value, dim))
            return value if dim is None else change(value, dim)

        primitive, operands = schema.call(list(map(changed, arguments, dims)))
        return primitive, tuple(REGISTERED.read(primitive, operands))

    primitive, samples = each(_placeholder)
    plan, _ = REGISTERED.plan(primitive, samples, None)
    if not count:
        like = samples[0]
        empty = [like.new_empty((0, *x.shape), dtype=torch_dtype(x.dtype)) for x in plan.results]
        return tuple(empty) if len(empty) > 1 else empty[0], 0

    trailing = _with_batch_last(plan, samples, _batches(schema, arguments, dims, primitive), count)
    if trailing is not None:
        return call_op(*trailing), len(plan.results[0].shape)
    results = [call_op(*each(lambda x, dim, at=at: x.select(dim, at))) for at in range(count)]
    if len(plan.results) > 1:
        return tuple(map(torch.stack, zip(*results, strict=True))), 0
    return torch.stack(results), 0


def _placeholder(tensor: Tensor, dim: int) -> Tensor:
    """Something with the shape and dtype of one sample, even if the batch is empty."""
    return tensor.new_empty(()).expand(tensor.shape[:dim] + tensor.shape[dim + 1 :])


def _batches(
    schema: Schema, arguments: tuple[Any, ...], dims: tuple[Any, ...], primitive: Any
) -> dict[str, Tensor]:
    """The batched operands by name, each with the batch as its last dim."""
    named = list(zip(schema.names, arguments, dims, strict=False))
    for _, indices, own_dims in [item for item in named if item[0] == "indices" and item[2]]:
        named += zip(primitive.indices, indices, own_dims, strict=True)
    return {name: x.movedim(dim, -1) for name, x, dim in named if isinstance(dim, int)}


def _with_batch_last(
    plan: Plan, samples: Operands, batches: dict[str, Tensor], count: int
) -> tuple[Any, Operands] | None:
    """One call for the whole batch, if there is one."""
    primitive = plan.primitive
    by_element = isinstance(primitive, Gather | Scatter) and not primitive.rule.by_row
    if not isinstance(primitive, Copy | Gather | Scatter | Keyed | Aggregate | GroupSoftmax):
        return None
    operands = []
    for (name, role), sample in zip(primitive.roles.items(), samples, strict=True):
        is_number = name == "source" and primitive.scalar_source  # type: ignore[union-attr]
        is_number |= name == "fill" and not isinstance(primitive, Aggregate)
        if sample is None or role is Role.FACTOR or is_number:
            shared = True
        elif not sample.ndim and isinstance(primitive, Gather | Scatter):
            return None
        else:
            shared = role is Role.INDEX and not by_element
        if name in batches and shared:
            return None
        if name == "weight" and name in batches:  # it lines up from the left
            lined_up = lined_up_weight(plan)[primitive.dim :]
            operands.append(batches[name].reshape(*lined_up, count))
        elif name in batches:
            operands.append(batches[name])
        elif shared or name == "weight":
            operands.append(sample)
        else:
            operands.append(sample.unsqueeze(-1).expand(*sample.shape, count))
    if isinstance(primitive, Keyed):
        key = primitive.key._replace(view=(*primitive.key.view, whole(count)))
        primitive = primitive.along(0, key=key)
    return primitive, tuple(operands)

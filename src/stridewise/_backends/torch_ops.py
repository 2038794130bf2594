"""The primitives spelled in torch's own ops, for tensors that have no memory on the CPU.

Torch's rules on order, rounding and bad index values hold here. Nothing waits for the device.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._errors import UnsupportedError
from .._hosts import HOSTS, Host, borrow
from .._hosts.torch.autograd import widen
from .._hosts.torch.tensors import numpy_dtype, torch_dtype
from .._primitives.aggregate import Aggregate
from .._primitives.copy import Copy
from .._primitives.entries import lined_up_weight
from .._primitives.gather import Gather
from .._primitives.keyed import Keyed, KeyedGather, KeyedScatter, trimmed
from .._primitives.last_entry import LastEntry
from .._primitives.primitive import Plan, Primitive, Role, Spec
from .._primitives.row_dot import RowDot
from .._primitives.scatter import Scatter
from .._primitives.softmax import GroupSoftmax
from .._primitives.winners import Winners
from .._rules.dtypes import Array, DType, native_order
from .._rules.reducers import ASSIGN, MAX, MIN, SUM, Reducer
from .._rules.shapes import MAX_DIMS, Shape, corner, lying_along, replaced, too_many_dims
from .backend import Backend, Execute
from .sorted_index import SortedIndex


class TorchOpsBackend(Backend):
    def adopt(self, name: str, array: Any, first: Tensor) -> Tensor:
        if isinstance(array, Tensor):
            if array.ndim > MAX_DIMS:
                raise too_many_dims(array.ndim)
            return array.to(first.device)
        return _uploaded(borrow(array), first.device)

    def dtype_of(self, array: Any) -> DType:
        return numpy_dtype(array.dtype) if isinstance(array, Tensor) else super().dtype_of(array)

    def prepare(self, plan: Plan, host: Host, target: Spec | None) -> Execute:
        def execute(arrays: Sequence[Any], target: Tensor | None) -> tuple[Tensor, ...]:
            with torch.no_grad():  # the gradients are ours
                return _spelled(plan, arrays, target)

        return execute

    def unrecorded(
        self, primitive: Primitive, host: Host, arrays: Sequence[Any], target: Any
    ) -> Any:
        """Its plan is not cached, since a tracer's sizes may be symbols."""
        # A max or min finds its winners, so that the first of a tie still takes the gradient.
        variant = primitive.recorded if isinstance(primitive, Aggregate) else primitive
        plan, _ = self._plan(variant, arrays, target)
        results = _spelled(plan, arrays, target)
        return results[0] if len(results) == 1 else results

    def adopt_target(self, out: Any) -> Tensor:
        if not isinstance(out, Tensor):
            raise UnsupportedError("out must be a torch tensor, as the input is off the CPU")
        return out


TORCH_OPS = TorchOpsBackend()


def _spelled(plan: Plan, arrays: Sequence[Any], target: Tensor | None) -> tuple[Tensor, ...]:
    primitive, device = plan.primitive, arrays[0].device
    operands = [
        _as_int64(x, device) if role is Role.INDEX and x is not None else x
        for role, x in zip(primitive.roles.values(), arrays, strict=True)
    ]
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
        upload = _uploaded(index.index, device)
        if type(upload) is Tensor:  # a fake one is no use outside its own mode
            index.uploads[device] = upload
    return upload


def _expanded(index: Tensor, dim: int, shape: Shape) -> Tensor:
    """A 1-D index laid along `dim`, and repeated over the other dims."""
    return index.reshape(lying_along(dim, len(shape), shape[dim])).expand(shape)


def _reduced(start: Tensor, dim: int, groups: Tensor, terms: Tensor, reducer: Reducer) -> Tensor:
    """Each group's terms reduced. A group with none keeps its value from `start`."""
    index = _expanded(groups, dim, terms.shape)
    return start.scatter_reduce(dim, index, terms, reducer.spellings[0], include_self=False)


def _copy(plan: Plan, input: Tensor) -> list[Tensor]:
    return [input.clone(memory_format=torch.contiguous_format)]


def _gather(plan: Plan, input: Tensor, index: Tensor) -> list[Tensor]:
    op = plan.primitive
    return [(input.index_select if op.rule.by_row else input.gather)(op.dim, index)]


def _last_entry(plan: Plan, index: Tensor) -> list[Tensor]:
    return [_last_along(plan.primitive.dim, index)]


def _last_along(dim: int, index: Tensor) -> Tensor:
    lines = index.movedim(dim, -1).contiguous()
    slots, order = lines.sort(stable=True)
    return order.gather(-1, torch.searchsorted(slots, lines, right=True) - 1).movedim(-1, dim)


def _scatter(
    plan: Plan, input: Tensor, index: Tensor, source: Tensor, alpha: Array | None
) -> list[Tensor]:
    op: Scatter = plan.primitive
    if not index.numel():
        return [input] if op.in_place else _copy(plan, input)
    table, index = (x if x.ndim else x.unsqueeze(0) for x in (input, index))
    dim, by_row = op.dim, op.rule.by_row
    entries = op.rule.entries_shape(tuple(table.shape), dim, tuple(index.shape))
    if source.shape != entries:
        source = source[corner(entries)] if source.ndim else source.expand(entries)
    if op.in_order and not op.scalar_source:  # all that overwrite a slot bring the last one's value
        last = _last_along(0 if by_row else dim, index)
        source = (source.index_select if by_row else source.gather)(dim, last)

    def method(name: str) -> Callable[..., Tensor]:
        found: Callable[..., Tensor] = getattr(table, f"{name}_" if op.in_place else name)
        return found

    if op.reducer is ASSIGN:
        result = method("index_copy" if by_row else "scatter")(dim, index, source)
    elif op.reducer is SUM and by_row and op.include_self:
        result = method("index_add")(dim, index, source, alpha=1 if alpha is None else alpha.item())
    else:
        index = _expanded(index, dim, entries) if by_row else index
        reduce = op.reducer.spellings[0]
        result = method("scatter_reduce")(dim, index, source, reduce, include_self=op.include_self)
    if op.in_place:
        return [input]
    return [result.contiguous() if input.ndim else result.reshape(()).clone()]


def _keyed_view(op: Keyed, input: Tensor) -> tuple[Tensor, list[int]]:
    """The key's view with its picked dims side by side, and the dims of it that run backwards.
    Torch has no negative strides, so those are taken forwards."""
    forwards = [x[::-1] if isinstance(x, range) and x.step < 0 else x for x in op.key.view]
    view = input[op.key._replace(view=tuple(forwards)).basic()].permute(op.key.order)
    kept = [x for x in op.key.view if not isinstance(x, int)]
    slices = [kept[dim] for dim in op.key.order]
    return view, [dim for dim, x in enumerate(slices) if x is not None and x.step < 0]


def _keyed_gather(plan: Plan, input: Tensor, *indices: Tensor) -> list[Tensor]:
    op: Keyed = plan.primitive
    view, backwards = _keyed_view(op, input)
    shape, count = plan.results[0].shape, len(indices)
    if not plan.bounds and indices:
        return [input.new_empty(shape)]
    picked = view[(*[slice(None)] * op.key.place, *indices)]
    added = picked.ndim - view.ndim
    flipped = [dim if dim < op.key.place else dim + added for dim in backwards]
    result = picked.flip(flipped) if flipped or not count else picked  # a flip always copies
    return [result.contiguous()]


def _keyed_scatter(plan: Plan, input: Tensor, values: Tensor, *indices: Tensor) -> list[Tensor]:
    op: KeyedScatter = plan.primitive
    result = input if op.in_place else input.clone(memory_format=torch.contiguous_format)
    key, index_shape = op.key, op.index_shape(plan)
    if 0 in index_shape:
        return [result]
    (view, backwards), slots = _keyed_view(op, result), math.prod(key.picked_sizes)
    # Picking the slots' numbers has torch check each index array against its own dim.
    numbers = torch.arange(slots, device=input.device).view(key.picked_sizes)
    index = numbers[indices].reshape(-1)
    named, dim = key.around(index_shape), key.place
    source = values.reshape(trimmed(plan.shape("values"), len(named))).to(input.dtype, copy=True)
    source = source.expand(named).reshape(key.around((len(index),)))
    source = source.flip([d if d < dim else d + 1 - len(indices) for d in backwards])
    table = view.reshape(key.around((slots,))).clone()
    if op.reducer is ASSIGN:
        table.index_copy_(dim, index, source.index_select(dim, _last_along(0, index)))
    else:
        table.scatter_reduce_(
            dim, _expanded(index, dim, source.shape), source, op.reducer.spellings[0]
        )
    view.copy_(table.reshape(view.shape))
    return [result]


def _aggregate(
    plan: Plan, src: Tensor, groups: Tensor, take: Tensor | None, weight: Any, fill: Tensor
) -> list[Tensor]:
    op: Aggregate = plan.primitive
    shape = plan.results[0].shape
    terms = src if take is None else src.index_select(op.dim, take)
    if weight is not None:
        terms = terms * weight.reshape(lined_up_weight(plan))
    result = _reduced(fill.expand(shape), op.dim, groups, terms, op.reducer).contiguous()
    if not op.return_arg:
        return [result]

    count = groups.shape[0]
    wins = (terms == result.index_select(op.dim, groups)) | (terms != terms)
    # Apple's GPUs have no minimum of int64.
    dtype = torch.int32 if count < 2**31 else torch.int64
    numbers = _expanded(torch.arange(count, dtype=dtype, device=src.device), op.dim, terms.shape)
    nobody = numbers.new_full((), -1).expand(shape)
    arg = _reduced(nobody, op.dim, groups, numbers.where(wins, count), MIN)
    if count and HOSTS[Tensor].is_rewriting():  # torch would share its own gradient among ties
        result = terms.gather(op.dim, arg.clamp(min=0).long()).where(arg >= 0, fill)
    return [result, arg.to(torch_dtype(plan.results[1].dtype)).contiguous()]


def _group_softmax(plan: Plan, src: Tensor, groups: Tensor) -> list[Tensor]:
    op, scores = plan.primitive, widen(src)
    zeros = scores.new_zeros(()).expand(replaced(plan.shape("src"), op.dim, op.size))
    peaks = _reduced(zeros, op.dim, groups, scores.detach(), MAX)
    shifted = scores - peaks.where(peaks != -np.inf, 0).index_select(op.dim, groups)
    powers = shifted.exp()
    totals = _reduced(zeros, op.dim, groups, powers, SUM)
    totals = totals.where(totals != 0, 1).index_select(op.dim, groups)
    return [(shifted - totals.log() if op.log else powers / totals).to(src.dtype)]


def _row_dot(
    plan: Plan, left: Tensor, left_index: Tensor, right: Tensor, right_index: Tensor
) -> list[Tensor]:
    op: RowDot = plan.primitive
    lefts, rights = left.index_select(op.dim, left_index), right.index_select(op.dim, right_index)
    sums = (widen(lefts) * widen(rights)).sum_to_size(op.padded_shape(left.ndim))
    return [sums.reshape(op.shape).to(left.dtype, copy=True)]


def _winners(
    plan: Plan, arg: Tensor, take: Tensor | None, table: Any, src: Any, weight: Any
) -> list[Tensor]:
    op: Winners = plan.primitive
    result = arg.new_zeros(plan.results[0].shape, dtype=torch_dtype(plan.results[0].dtype))
    if not result.numel():
        return [result]
    entries = arg.clamp(min=0)
    rows = entries if take is None else take[entries]
    if op.weight_shape is not None:  # the flat number of the weight that each element meets
        numbers = torch.arange(math.prod(op.weight_shape), device=arg.device)
        by_entry = replaced(plan.shape("arg"), op.dim, op.weight_shape[op.dim])
        cells = numbers.view(op.weight_shape).expand(by_entry).gather(op.dim, entries)
    terms = 1 if table is None else widen(table)
    if src is not None:
        terms = terms * widen(src.gather(op.dim, rows))
    if weight is not None:
        terms = terms * widen(weight.reshape(-1)[cells])
    terms = torch.where(arg >= 0, terms, 0)
    if op.towards == "table":
        result.copy_(terms)
    elif op.towards == "src":
        result.scatter_add_(op.dim, rows, terms)
    else:
        result.view(-1).index_add_(0, cells.reshape(-1), terms.reshape(-1))
    return [result]


_SPELLINGS: dict[type[Primitive], Callable[..., list[Tensor]]] = {
    Copy: _copy,
    Gather: _gather,
    Scatter: _scatter,
    KeyedGather: _keyed_gather,
    KeyedScatter: _keyed_scatter,
    Aggregate: _aggregate,
    GroupSoftmax: _group_softmax,
    RowDot: _row_dot,
    Winners: _winners,
    LastEntry: _last_entry,
}

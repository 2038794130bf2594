"""The ops on groups, and the primitives that their gradients need."""

import math
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._frameworks import FRAMEWORKS
from ..._frameworks.torch.autograd import widen
from ..._frameworks.torch.tensors import torch_dtype
from ..._primitives.aggregate import Aggregate
from ..._primitives.entries import lined_up_weight
from ..._primitives.primitive import Plan
from ..._primitives.row_dot import RowDot
from ..._primitives.winners import Winners
from ..._rules.index_rule import BY_ROW
from ..._rules.reducers import MAX, MIN, SUM, Reducer
from ..._rules.shapes import replaced
from .indices import expanded, gathered, masked, to_spare, with_spare
from .reduce import scatter_reduced


def _reduced(
    start: Tensor, dim: int, groups: Tensor, terms: Tensor, reducer: Reducer, skipped: Tensor | None
) -> Tensor:
    """Each group's terms reduced. A group with none keeps its value from `start`."""
    size = start.shape[dim]
    if skipped is not None:
        start, groups = with_spare(start, dim), to_spare(groups, skipped, size)
    index = expanded(groups, dim, terms.shape)
    result = scatter_reduced(start, dim, index, terms, reducer.spellings[0], include_self=False)
    return result if skipped is None else result.narrow(dim, 0, size)


def skipped_entries(*indices: tuple[Tensor | None, int | None]) -> Tensor | None:
    """The entries at which any of the indices has its ignored value, if any has one."""
    masks = [index == value for index, value in indices if index is not None and value is not None]
    return reduce(torch.logical_or, masks) if masks else None


def in_double(terms: Tensor) -> Tensor:
    if terms.device.type == "mps":  # Apple's GPUs have no double precision
        return widen(terms)
    return terms.to(torch.promote_types(terms.dtype, torch.float64))


def aggregate(
    plan: Plan, src: Tensor, groups: Tensor, take: Tensor | None, weight: Any, fill: Any
) -> list[Tensor]:
    op: Aggregate = plan.primitive
    shape = plan.results[0].shape
    if fill is None:
        fill = src.new_full((), math.nan if op.reducer.identity is None else op.reducer.identity)
    skipped = skipped_entries((groups, op.ignored_group), (take, op.ignored_take))

    def used(values: Tensor) -> Tensor:
        """Zero the ignored entries: they may be NaN, which torch's gradients would spread."""
        return values if skipped is None else masked(values, op.dim, skipped, src.new_zeros(()))

    by_take = BY_ROW.ignoring(op.ignored_take)
    terms = used(src if take is None else gathered(src, op.dim, take, by_take, src.new_zeros(())))
    if weight is not None:
        terms, fill = widen(terms) * used(weight.reshape(lined_up_weight(plan))), widen(fill)
    result = _reduced(fill.expand(shape), op.dim, groups, terms, op.reducer, skipped).contiguous()
    if not op.return_arg:
        return [result.to(src.dtype)]

    count = groups.shape[0]
    best = gathered(result, op.dim, groups, BY_ROW.ignoring(op.ignored_group), src.new_zeros(()))
    wins = (terms == best) | (terms != terms)
    # Apple's GPUs have no minimum of int64.
    dtype = torch.int32 if count < 2**31 else torch.int64
    numbers = expanded(torch.arange(count, dtype=dtype, device=src.device), op.dim, terms.shape)
    nobody = numbers.new_full((), -1).expand(shape)
    arg = _reduced(nobody, op.dim, groups, numbers.where(wins, count), MIN, skipped)
    if count and FRAMEWORKS[Tensor].is_rewriting():  # torch would share its own gradient among ties
        result = terms.gather(op.dim, arg.clamp(min=0).long()).where(arg >= 0, fill)
    return [result.to(src.dtype), arg.to(torch_dtype(plan.results[1].dtype)).contiguous()]


def group_softmax(plan: Plan, src: Tensor, groups: Tensor) -> list[Tensor]:
    op, scores = plan.primitive, widen(src)
    rule, skipped = BY_ROW.ignoring(op.ignored), skipped_entries((groups, op.ignored))
    if skipped is not None:
        scores = masked(scores, op.dim, skipped, -np.inf)
    zeros = scores.new_zeros(()).expand(replaced(plan.shape("src"), op.dim, op.size))
    peaks = _reduced(zeros, op.dim, groups, scores.detach(), MAX, skipped)
    shifted = scores - gathered(peaks.where(peaks != -np.inf, 0), op.dim, groups, rule)
    powers = shifted.exp()
    wide = in_double(powers)
    totals = _reduced(zeros.to(wide.dtype), op.dim, groups, wide, SUM, skipped).to(powers.dtype)
    totals = gathered(totals.where(totals != 0, 1), op.dim, groups, rule, 1)
    return [(shifted - totals.log() if op.log else powers / totals).to(src.dtype)]


def row_dot(
    plan: Plan, left: Tensor, left_index: Tensor, right: Tensor, right_index: Tensor
) -> list[Tensor]:
    op: RowDot = plan.primitive
    lefts = gathered(left, op.dim, left_index, BY_ROW.ignoring(op.ignored_left))
    rights = gathered(right, op.dim, right_index, BY_ROW.ignoring(op.ignored_right))
    skipped = skipped_entries((left_index, op.ignored_left), (right_index, op.ignored_right))
    if skipped is not None:
        lefts, rights = masked(lefts, op.dim, skipped, 0), masked(rights, op.dim, skipped, 0)
    sums = (widen(lefts) * widen(rights)).sum_to_size(op.padded_shape(left.ndim))
    return [sums.reshape(op.shape).to(left.dtype, copy=True)]


def winners(
    plan: Plan, arg: Tensor, take: Tensor | None, table: Any, src: Any, weight: Any
) -> list[Tensor]:
    op: Winners = plan.primitive
    result = arg.new_zeros(plan.results[0].shape, dtype=torch_dtype(plan.results[0].dtype))
    if not result.numel():
        return [result]
    entries = arg.clamp(min=0)
    rows = entries if take is None else take[entries] * (arg >= 0)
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

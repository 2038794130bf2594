"""What a pick and a scale do at run time."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .. import _api as ops
from .. import _native as native
from .._hosts.torch.tensors import HOST
from .._rules.shapes import Shape, lying_along, replaced
from . import declining
from .declining import LAYOUT, NOT_PLAIN, SMALL, Declined, are_plain, plain_index
from .deferred import Messages, row_index
from .sorts import Recent, sort_of
from .spellings import PickCall

FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)


def pick(
    form: PickCall, defers: bool, table: Tensor, index: Any, recent: Recent
) -> Messages | Tensor | Declined:
    if form.dim is None:
        return _by_key(table, index)
    if not table.ndim or (form.by_row and index.ndim != 1):
        return SMALL
    dim = form.dim % table.ndim
    shape = replaced(table.shape, dim, index.shape[0]) if form.by_row else index.shape
    if declining.is_small(math.prod(shape), fused=defers):
        return SMALL
    index = plain_index(index)
    if not are_plain(table, index):
        return NOT_PLAIN
    take = index if form.by_row else _whole_rows(table, dim, index)
    if defers and take is not None and table.dtype in FLOATS:
        return _deferred(table, dim, take, tuple(shape), recent)
    if form.follows_layout and not table.is_contiguous():
        return LAYOUT
    return ops.gather(table, dim, index) if take is None else ops.index_select(table, dim, take)


def _whole_rows(table: Tensor, dim: int, index: Tensor) -> Tensor | None:
    if index.ndim != table.ndim:
        return None
    return row_index(index, dim, replaced(table.shape, dim, index.shape[dim]))


def _deferred(
    table: Tensor, dim: int, take: Tensor, shape: Shape, recent: Recent
) -> Messages | Declined:
    """The index is checked now, so that a bad one raises where the program would have it raise."""
    rows = table.shape[dim]
    sort = sort_of(take, rows, recent)
    if sort is None:
        try:
            with HOST.threads():
                native.module.check_index(HOST.borrow(take), rows, False, None)
        except IndexError:
            return declining.REFUSED
    return Messages(table, dim, take, shape, table.dtype, sort)


def key_size(table: Tensor, key: tuple[Any, ...]) -> int:
    """About how many elements a key names: its largest index, times the smallest possible row."""
    indices = [item for item in key if isinstance(item, Tensor)]
    used = sum(index.ndim if index.dtype is torch.bool else 1 for index in indices)
    row = math.prod(sorted(table.shape)[: table.ndim - used])
    return row * int(max(index.numel() for index in indices))


def _by_key(table: Tensor, key: tuple[Any, ...]) -> Tensor | Declined:
    if declining.is_small(key_size(table, key)):
        return SMALL
    key = tuple(map(plain_index, key))
    if not are_plain(table, *key):
        return NOT_PLAIN
    if not all(x.is_contiguous() for x in (table, *key) if isinstance(x, Tensor)):
        return LAYOUT
    return ops.at(table)[key].get()


def scale(divides: bool, dtype: torch.dtype, values: Any, factor: Any) -> Messages | Declined:
    """`dtype` is that of the result."""
    if type(values) is not Messages:
        return Declined("its pick was not fused")
    if not are_plain(factor):
        return NOT_PLAIN
    dim, shape = values.dim, values.shape
    if dtype not in FLOATS or not isinstance(factor, Tensor | int | float):
        return Declined("it is not on real floats")
    if not isinstance(factor, Tensor):
        lying = lying_along(dim, len(shape), shape[dim])
        weight, exact = torch.full(lying, factor, dtype=torch.float64, device="cpu"), False
    else:
        lined_up = (1,) * (len(shape) - factor.ndim) + tuple(factor.shape)
        if math.prod(lined_up[:dim]) != 1 or factor.layout != torch.strided:
            return Declined("its factor varies along an earlier dim than the index does")
        weight = factor.reshape(lined_up).expand(replaced(lined_up, dim, shape[dim]))
        exact = factor.dtype == dtype
    # In half precision, a number or a reciprocal could overflow where the product does not.
    if (divides or not exact) and dtype is torch.float16:
        return Declined("its factor may not fit in float16")
    if divides and HOST.tracked((weight,)):
        return Declined("the gradient of its divisor's reciprocal could overflow")
    weight = weight.to(dtype).reciprocal() if divides else weight.to(dtype)
    if values.weight is not None:
        weight, exact = values.weight * weight, False
    return replace(values, dtype=dtype, weight=weight, exact=exact and values.exact and not divides)

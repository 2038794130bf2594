"""The ops spelled with torch's own, for tensors that are not on the CPU.

Torch's rules on order, checks and rounding hold here, and torch differentiates them itself.
"""

import sys
from typing import Any

import numpy as np

from .._errors import DTypeError
from .._hosts import borrow, host_of
from .._kernels import LITERALS, SortedIndex, as_array, group_count, is_scalar, to_capsule, unsorted
from .._kernels.aggregation import check_entry_count, check_fill, check_has_arg, entry_dim
from .._kernels.checks import along, lying_along, native_order
from .._kernels.indices import integers
from .._kernels.shapes import check_vector, weight_shape

_TORCH_NAMES = {"max": "amax", "min": "amin"}


def _moved(like: Any, operand: Any) -> Any:
    if host_of(operand) is not host_of(like):
        array = native_order(borrow(operand)).copy()
        operand = sys.modules["torch"].from_dlpack(to_capsule(array))
    return operand.to(like.device)


def index_like(op: str, like: Any, index: Any) -> Any:
    """An index of any kind as int64 on a tensor's device."""
    if isinstance(index, LITERALS):
        index = integers(op, "index", index)
    index = _moved(like, unsorted(index))
    if index.is_floating_point() or index.is_complex() or str(index.dtype) == "torch.bool":
        raise DTypeError(f"{op}: index must hold integers, not {index.dtype}")
    return index.long()


def _values_like(op: str, name: str, like: Any, values: Any) -> Any:
    if isinstance(values, LITERALS):
        return like.new_tensor(as_array(op, name, values).tolist())
    values = _moved(like, values)
    if values.dtype != like.dtype:
        raise DTypeError(f"{op}: {name} has dtype {values.dtype}, not {like.dtype}")
    return values


def _expanded(index: Any, dim: int, like: Any) -> Any:
    """A 1-D index laid along `dim`, and repeated over the other dims of `like`."""
    return index.reshape(lying_along(dim % like.ndim, like.ndim, -1)).expand(like.shape)


def scatter(
    op: str,
    target: Any,
    dim: int,
    index: Any,
    source: Any,
    *,
    by_row: bool,
    reducer: str,
    include_self: bool,
    alpha: Any,
) -> Any:
    index = index_like(op, target, index)
    repeated = is_scalar(source) and not by_row
    source = _values_like(op, "source", target, source)
    if repeated:
        source = source.expand(index.shape)
    elif not by_row and source.ndim == index.ndim:  # torch cannot differentiate a larger src
        source = source[tuple(map(slice, index.shape))]
    if reducer == "assign":
        return (target.index_copy_ if by_row else target.scatter_)(dim, index, source)
    if by_row and reducer == "sum" and include_self:
        return target.index_add_(dim, index, source, alpha=np.asarray(alpha).item())
    if by_row and source.ndim:
        index = _expanded(index, dim, source)
    reduce = _TORCH_NAMES.get(reducer, reducer)
    return target.scatter_reduce_(dim, index, source, reduce, include_self=include_self)


def _groups_like(op: str, like: Any, groups: Any, size: Any) -> tuple[Any, int]:
    index = index_like(op, like, groups)
    check_vector(op, "groups", tuple(index.shape))
    if size is None and not isinstance(groups, SortedIndex):
        size = int(index.max()) + 1 if len(index) else 0
    return index, group_count(op, groups, size)


def _reduced(terms: Any, dim: int, index: Any, size: int, reducer: str, start: Any) -> Any:
    table = start.expand(along(tuple(terms.shape), dim, size))
    reduce = _TORCH_NAMES.get(reducer, reducer)
    return table.scatter_reduce(
        dim, _expanded(index, dim, terms), terms, reduce, include_self=False
    )


def aggregate(
    op: str, reducer: str, dim: int, size: Any, return_arg: bool, src: Any, *operands: Any
) -> Any:
    groups, take, weight, fill = operands
    dim = entry_dim(op, tuple(src.shape), dim)
    index, size = _groups_like(op, src, groups, size)
    if take is not None:
        take = index_like(op, src, take)
        check_vector(op, "take", tuple(take.shape))
    check_entry_count(op, len(index), None if take is None else len(take), tuple(src.shape), dim)
    terms = src if take is None else src.index_select(dim, take)
    if weight is not None:
        weight = _values_like(op, "weight", src, weight)
        terms = terms * weight.reshape(
            weight_shape(op, tuple(weight.shape), tuple(terms.shape), dim)
        )
    fill = _values_like(op, "fill", src, fill)
    check_fill(op, tuple(fill.shape), along(tuple(src.shape), dim, size))
    if return_arg:
        check_has_arg(op, reducer)
    if reducer not in _TORCH_NAMES:
        return _reduced(terms, dim, index, size, reducer, fill)

    # Torch would share the gradient among ties, so find the first winner and read it.
    best = _reduced(terms.detach(), dim, index, size, reducer, fill.detach())
    wins = (terms == best.index_select(dim, index)) | (terms != terms)
    numbers = _expanded(index.new_ones(len(index)).cumsum(0) - 1, dim, terms)
    arg = _reduced(numbers.where(wins, len(index)), dim, index, size, "min", index.new_tensor(-1))
    if len(index):
        result = terms.gather(dim, arg.clamp(min=0)).where(arg >= 0, fill)
    else:
        result = _reduced(terms, dim, index, size, "sum", fill)
    return (result, arg) if return_arg else result


def group_softmax(op: str, dim: int, size: Any, log: bool, src: Any, groups: Any) -> Any:
    dim = entry_dim(op, tuple(src.shape), dim)
    if not src.is_floating_point():
        raise DTypeError(f"{op}: src must hold floats, not {src.dtype}")
    index, size = _groups_like(op, src, groups, size)
    check_entry_count(op, len(index), None, tuple(src.shape), dim)
    scores = src.float() if src.element_size() < 4 else src
    zero = scores.new_zeros(())
    peaks = _reduced(scores.detach(), dim, index, size, "max", zero)
    shifted = scores - peaks.where(peaks != -np.inf, 0).index_select(dim, index)
    totals = _reduced(shifted.exp(), dim, index, size, "sum", zero)
    totals = totals.where(totals != 0, 1).index_select(dim, index)
    return (shifted - totals.log() if log else shifted.exp() / totals).to(src.dtype)

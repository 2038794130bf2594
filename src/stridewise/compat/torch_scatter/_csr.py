"""Segments named by offsets: segment `g` runs from `indptr[..., g]` to `indptr[..., g + 1]`.

The offsets become an index with two spare groups, for the entries before the first offset and for
those from the last one on. Each row of offsets may so cover its own part of `src`.
"""

import torch
from torch import Tensor

from ... import _api as ops
from ..._api.entry_points import entry_point
from ..._errors import IndexRangeError, ShapeError
from ..._rules.shapes import replaced
from ._checks import SEGMENT_REDUCERS, check_reduce, checked_length, first_true, segment_dim
from ._coo import gathered
from ._entries import Entries, count_up_to, written
from ._reductions import reduced, reduced_with_arg


def _segment_count(indptr: Tensor) -> int:
    count: int = max(indptr.shape[-1] - 1, 0)
    return count


def _padded_index(indptr: Tensor, length: int) -> Tensor:
    """For each of `length` entries, the number of offsets at or before it: its segment + 1."""
    indptr = indptr.long()
    falls = indptr < torch.cat([indptr[..., :1], indptr[..., :-1]], -1)
    for wrong, rule in [
        ((indptr < 0) | (indptr > length), "lie from 0 to {}, the number of entries"),
        (falls, "not decrease"),
    ]:
        if (at := first_true(wrong)) is not None:
            raise IndexRangeError(
                f"indptr must {rule.format(length)}, but indptr{list(at)} = {indptr[at]}"
            )
    # A traced graph has no values to check, so -1 makes the scatter refuse a decreasing offset.
    indptr = indptr.masked_fill(falls, -1)
    marks = indptr.new_zeros(*indptr.shape[:-1], length + 1)
    return ops.scatter_add(marks, -1, indptr, indptr.new_ones(indptr.shape)).cumsum(-1)[..., :-1]


def _entries(src: Tensor, indptr: Tensor, out: Tensor | None) -> Entries:
    dim = segment_dim(src, "indptr", indptr)
    count = _segment_count(indptr)
    if out is not None:
        checked_length(out, src, dim, count)
    return Entries(src, _padded_index(indptr, src.shape[dim]), dim, None, count + 2)


def _trimmed(table: Tensor, indptr: Tensor) -> Tensor:
    return table.narrow(indptr.ndim - 1, 1, _segment_count(indptr)).contiguous()


def _values(src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> Tensor:
    return written(_trimmed(reduced(_entries(src, indptr, out), reduce, "trunc"), indptr), out)


def _values_and_arg(
    src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str
) -> tuple[Tensor, Tensor]:
    table, arg = reduced_with_arg(_entries(src, indptr, out), reduce)
    return written(_trimmed(table, indptr), out), _trimmed(arg, indptr)


@entry_point("segment_csr")
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce the entries between each two offsets, along the last dim of `indptr`.

    `reduce` is sum, add, mean, min or max. Entries outside the offsets are left out, an empty
    segment gives 0, and `out` is overwritten.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_csr
    >>> segment_csr(torch.tensor([2, 5, 4]), torch.tensor([0, 2, 2, 3]), reduce="max")
    tensor([5, 0, 4])
    """
    check_reduce(reduce, SEGMENT_REDUCERS)
    return _values(src, indptr, out, reduce)


@entry_point("segment_sum_csr")
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Each segment's sum. `segment_sum_csr` and `segment_add_csr` are the same function.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_sum_csr
    >>> segment_sum_csr(torch.tensor([2, 5, 4]), torch.tensor([0, 2, 2, 3]))
    tensor([7, 0, 4])
    """
    return _values(src, indptr, out, "sum")


@entry_point("segment_mean_csr")
def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Each segment's mean, truncated for integers.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_mean_csr
    >>> segment_mean_csr(torch.tensor([2, 5, 4]), torch.tensor([0, 2, 2, 3]))
    tensor([3, 0, 4])
    """
    return _values(src, indptr, out, "mean")


@entry_point("segment_min_csr")
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's least value and its first position in `src`, as in `scatter_min`.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_min_csr
    >>> segment_min_csr(torch.tensor([2, 5, 4]), torch.tensor([0, 2, 2, 3]))
    (tensor([2, 0, 4]), tensor([0, 3, 2]))
    """
    return _values_and_arg(src, indptr, out, "min")


@entry_point("segment_max_csr")
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's greatest value and its first position in `src`, as in `scatter_max`.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_max_csr
    >>> segment_max_csr(torch.tensor([2, 5, 4]), torch.tensor([0, 2, 2, 3]))
    (tensor([5, 0, 4]), tensor([1, 3, 2]))
    """
    return _values_and_arg(src, indptr, out, "max")


@entry_point("gather_csr")
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeat each row of `src` over its segment.

    The result is as long as `out`, else it ends at the last offset. Entries outside the offsets
    keep `out`'s values, or are 0.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import gather_csr
    >>> gather_csr(torch.tensor([2, 5, 4]), torch.tensor([0, 2, 2, 3]))
    tensor([2, 2, 4])
    """
    dim, count = segment_dim(src, "indptr", indptr), _segment_count(indptr)
    if src.shape[dim] != count:
        raise ShapeError(
            f"indptr has {count} segments but src of shape {tuple(src.shape)} has "
            f"{src.shape[dim]} along dim {dim}"
        )
    length = count_up_to(indptr.long(), 0) if out is None else checked_length(out, src, dim)
    index = _padded_index(indptr, length)
    zeros = src.new_zeros(replaced(tuple(src.shape), dim, 1))
    result = gathered(torch.cat([zeros, src, zeros], dim), index)
    if out is None:
        return result
    covered = (index > 0) & (index <= count)
    return out.copy_(result.where(covered[(..., *(None,) * (src.ndim - index.ndim))], out))


segment_add_csr = segment_sum_csr

"""Segments named by a sorted index, along its last dim."""

from torch import Tensor

from ... import _api as ops
from ..._api.entry_points import entry_point
from ..._rules.shapes import replaced
from .._restating import restated
from ._checks import SEGMENT_REDUCERS, check_reduce, checked_length, segment_dim
from ._entries import Entries, written
from ._reductions import reduced, reduced_with_arg


def _entries(src: Tensor, index: Tensor, out: Tensor | None, size: int | None) -> Entries:
    return Entries(src, index, segment_dim(src, "index", index), out, size)


def gathered(src: Tensor, index: Tensor) -> Tensor:
    if index.ndim == 1:
        return ops.index_select(src, 0, index)
    dim = index.ndim - 1
    lying = index.reshape(*index.shape, *(1,) * (src.ndim - index.ndim))
    return ops.gather(src, dim, lying.expand(replaced(tuple(src.shape), dim, index.shape[dim])))


@entry_point("segment_coo", watched=False)
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter` along the last dim of a sorted index. An integer mean is truncated.

    `reduce` is sum, add, mean, min or max.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_coo
    >>> segment_coo(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]), reduce="max")
    tensor([5, 0, 4])
    """
    check_reduce(reduce, SEGMENT_REDUCERS)
    return reduced(_entries(src, index, out, dim_size), reduce, "trunc")


@entry_point("segment_sum_coo", watched=False)
def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Each segment's sum. `segment_sum_coo` and `segment_add_coo` are the same function.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_sum_coo
    >>> segment_sum_coo(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]))
    tensor([7, 0, 4])
    """
    return reduced(_entries(src, index, out, dim_size), "sum")


@entry_point("segment_mean_coo", watched=False)
def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Each segment's mean, truncated for integers.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_mean_coo
    >>> segment_mean_coo(torch.tensor([2.0, 5.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([3.5000, 0.0000, 4.0000])
    """
    return reduced(_entries(src, index, out, dim_size), "mean", "trunc")


@entry_point("segment_min_coo", watched=False)
def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's least value and its first position, as in `scatter_min`.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_min_coo
    >>> segment_min_coo(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]))
    (tensor([2, 0, 4]), tensor([0, 3, 2]))
    """
    return reduced_with_arg(_entries(src, index, out, dim_size), "min")


@entry_point("segment_max_coo", watched=False)
def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's greatest value and its first position, as in `scatter_max`.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import segment_max_coo
    >>> segment_max_coo(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]))
    (tensor([5, 0, 4]), tensor([1, 3, 2]))
    """
    return reduced_with_arg(_entries(src, index, out, dim_size), "max")


@entry_point("gather_coo", watched=False)
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Give each entry its segment's row of `src`.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import gather_coo
    >>> gather_coo(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]))
    tensor([2, 2, 4])
    """
    dim = segment_dim(src, "index", index)
    if out is not None:
        checked_length(out, src, dim, index.shape[dim])
    with restated():
        return written(gathered(src, index), out)


segment_add_coo = segment_sum_coo

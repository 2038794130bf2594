"""The `scatter` family: reductions by an index in any order."""

from torch import Tensor

from ..._api.entry_points import entry_point
from ._checks import check_reduce
from ._entries import Entries
from ._reductions import reduced, reduced_with_arg


@entry_point("scatter", watched=False)
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the entries of `src` along `dim` into the groups that `index` names.

    `reduce` is sum, add, mul, mean, min or max. A 1-D index lies along `dim`; any other gains
    trailing 1s and expands to `src`'s shape. The number of groups is `out`'s, else `dim_size`, else
    the largest index + 1. `out` gives the starting values, and is changed and returned.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter
    >>> scatter(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]), reduce="max")
    tensor([5, 0, 4])
    """
    check_reduce(reduce, ("sum", "add", "mul", "mean", "min", "max"))
    return reduced(Entries(src, index, dim, out, dim_size), reduce)


@entry_point("scatter_sum", watched=False)
def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Each group's sum, as by `scatter`. `scatter_sum` and `scatter_add` are the same function.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter_sum
    >>> scatter_sum(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]))
    tensor([7, 0, 4])
    """
    return reduced(Entries(src, index, dim, out, dim_size), "sum")


@entry_point("scatter_mul", watched=False)
def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Each group's product, or 1 if it is empty.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter_mul
    >>> scatter_mul(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]))
    tensor([10,  1,  4])
    """
    return reduced(Entries(src, index, dim, out, dim_size), "mul")


@entry_point("scatter_mean", watched=False)
def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Each group's mean, floored for integers. With `out`, it is `(out + sum) / count`.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter_mean
    >>> scatter_mean(torch.tensor([2.0, 5.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([3.5000, 0.0000, 4.0000])
    """
    return reduced(Entries(src, index, dim, out, dim_size), "mean")


@entry_point("scatter_min", watched=False)
def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each group's least value and its first position, or 0 and `src.size(dim)` if it is empty.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter_min
    >>> scatter_min(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]))
    (tensor([2, 0, 4]), tensor([0, 3, 2]))
    """
    return reduced_with_arg(Entries(src, index, dim, out, dim_size), "min")


@entry_point("scatter_max", watched=False)
def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each group's greatest value and its first position, or 0 and `src.size(dim)` if it is empty.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter_max
    >>> scatter_max(torch.tensor([2, 5, 4]), torch.tensor([0, 0, 2]))
    (tensor([5, 0, 4]), tensor([1, 3, 2]))
    """
    return reduced_with_arg(Entries(src, index, dim, out, dim_size), "max")


scatter_add = scatter_sum

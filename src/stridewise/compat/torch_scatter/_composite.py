"""The functions that take more than one reduction."""

import math

import torch
from torch import Tensor

from ..._api.entry_points import entry_point
from ._checks import check_floats, check_tensor
from ._entries import Entries, widened


@entry_point("scatter_softmax", watched=False)
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax of each group's entries, in `src`'s shape.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter_softmax
    >>> scatter_softmax(torch.tensor([1.0, 1.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([0.5000, 0.5000, 1.0000])
    """
    entries = Entries(src, index, dim, None, dim_size)
    check_floats(src)
    return entries.unfold(entries.softmax(log=False), entries.length)


@entry_point("scatter_log_softmax", watched=False)
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of `scatter_softmax`. `eps` is added to each sum of `exp(src - max)`.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter_log_softmax
    >>> scatter_log_softmax(torch.tensor([1.0, 1.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([-0.6931, -0.6931,  0.0000])
    """
    entries = Entries(src, index, dim, None, dim_size)
    check_floats(src)
    logs = entries.softmax(log=True)
    # The sum is at least 1, so a smaller eps would be rounded away.
    if eps > torch.finfo(src.dtype).eps / 2:
        inverse_sums = entries.aggregate(logs, "max").exp()
        logs = logs - entries.spread((eps * inverse_sums).log1p())
    return entries.unfold(logs, entries.length)


@entry_point("scatter_logsumexp", watched=False)
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """`log(sum(exp(src)))` of each group, or 0 if it is empty.

    `out` counts as one more entry of each group. `eps` is added to each sum of `exp(src - max)`.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter_logsumexp
    >>> scatter_logsumexp(torch.tensor([1.0, 1.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([1.6931, 0.0000, 4.0000])
    """
    entries = Entries(src, index, dim, out, dim_size)
    check_floats(src)
    values, start = widened(entries.src), entries.start
    logs = entries.aggregate(values, "logsumexp", fill=0 if start is None else -math.inf)
    if start is not None:
        start = start.clone()  # the gradient reads it, after `out` is overwritten
        # Beside an infinity the larger one is the answer, and logaddexp's gradients are NaN.
        finite = logs.isfinite() & start.isfinite()
        both = torch.logaddexp(logs.where(finite, 0), widened(start).where(finite, 0))
        logs = both.where(finite, torch.maximum(logs, start))
    # The sum is at least 1, so a smaller eps would be rounded away.
    if eps > torch.finfo(values.dtype).eps / 2:
        peaks = entries.aggregate(values, "max", fill=-math.inf)
        peaks = peaks if start is None else peaks.where(~(start >= peaks), start)
        logs = logs + (eps * (peaks - logs).where(peaks.isfinite(), -math.inf).exp()).log1p()
    return entries.deliver(logs)


@entry_point("scatter_std", watched=False)
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """Each group's standard deviation: `sqrt((out + sum of squared deviations) / (count + 1e-6))`.

    If `unbiased`, 1 is first taken from the count, which is never below 1.

    >>> import torch
    >>> from stridewise.compat.torch_scatter import scatter_std
    >>> scatter_std(torch.tensor([2.0, 5.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([2.1213, 0.0000, 0.0000])
    """
    check_tensor("src", src)
    src = src.to(torch.result_type(src, 1.0))
    entries = Entries(src, index, dim, out, dim_size)
    check_floats(src)
    values, start = widened(entries.src), entries.start
    counts = entries.counts()
    totals = entries.aggregate(values, "var", correction=0) * counts
    totals = totals if start is None else totals + start
    counts = (counts - int(unbiased)).clamp(min=1).to(totals.dtype)
    # The root's derivative at 0 is infinite, and would make the gradient of a group of one NaN.
    flat = totals == 0
    roots = (totals.masked_fill(flat, 1) / (counts + 1e-6)).sqrt()
    return entries.deliver(roots.masked_fill(flat, 0))

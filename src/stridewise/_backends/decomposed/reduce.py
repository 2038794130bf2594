"""Torch's `scatter_reduce`, for the dtypes that a GPU lacks or would accumulate too narrowly."""

import torch
from torch import Tensor

from ..._errors import UnsupportedError
from ..._frameworks.torch.autograd import widen

# A sum of bools is `or`. Their product and their floored mean are `and`.
_ON_BOOLS = {"sum": "amax", "prod": "amin", "mean": "amin"}


def _accumulator(values: Tensor, spelling: str) -> Tensor:
    """A GPU rounds after every term, so in bfloat16 a sum of ones would stall at 256."""
    if values.dtype is torch.bool:  # CUDA reduces none
        return values.to(torch.uint8)
    if spelling == "mean" and not values.is_floating_point() and values.element_size() < 8:
        return values.long()  # torch sums and counts in the table's own dtype
    return values if spelling in ("amax", "amin") else widen(values)


def scatter_reduced(
    table: Tensor,
    dim: int,
    index: Tensor,
    terms: Tensor,
    spelling: str,
    include_self: bool = True,
    in_place: bool = False,
) -> Tensor:
    dtype = table.dtype
    if dtype.is_complex and spelling == "prod" and table.is_cuda:
        raise UnsupportedError("torch has no product of complex numbers by index on CUDA")
    if dtype.is_complex and spelling == "mean":  # CUDA has none, but each part has its own mean
        parts = (
            scatter_reduced(part(table), dim, index, part(terms), spelling, include_self)
            for part in (torch.real, torch.imag)
        )
        result = torch.complex(*parts)
    else:
        work, terms = _accumulator(table, spelling), _accumulator(terms, spelling)
        spelling = _ON_BOOLS.get(spelling, spelling) if dtype is torch.bool else spelling
        if in_place and work is table:
            return table.scatter_reduce_(dim, index, terms, spelling, include_self=include_self)
        result = work.scatter_reduce(dim, index, terms, spelling, include_self=include_self)
    return table.copy_(result) if in_place else result.to(dtype)

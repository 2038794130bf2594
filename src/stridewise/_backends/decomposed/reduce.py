"""Torch's `scatter_reduce`, for the dtypes that a GPU lacks or would accumulate too narrowly."""

import torch
from torch import Tensor

from ..._errors import UnsupportedError
from ..._frameworks.torch.autograd import widen
from ..._rules.dtypes import INT64
from ..._rules.reducers import COUNTS, MEAN, Partial

# A sum of bools is `or`. Their product and their floored mean are `and`.
_ON_BOOLS = {"sum": "amax", "prod": "amin", "mean": "amin"}


def _accumulator(values: Tensor, spelling: str) -> Tensor:
    """A GPU rounds after every term, so in bfloat16 a sum of ones would stall at 256."""
    if values.dtype is torch.bool:  # CUDA reduces none
        return values.to(torch.uint8)
    if spelling == "mean" and not values.is_floating_point() and values.element_size() < 8:
        return values.long()  # torch sums and counts in the table's own dtype
    return values if spelling in ("amax", "amin") else widen(values)


def _mean_of_int64(
    table: Tensor, dim: int, index: Tensor, terms: Tensor, include_self: bool
) -> Tensor:
    """No wider integer could hold the sums, so the integers are summed in parts."""

    def found(partial: Partial) -> Tensor:
        of = partial.of or torch.ones_like
        start = of(table) if include_self else torch.zeros_like(table)
        return start.scatter_add(dim, index, of(terms))

    formula = MEAN.formula_for(INT64)
    partials = {partial: found(partial) for partial in formula.partials}
    means = formula.finalize(torch, 0, *partials.values())
    return torch.where(partials[COUNTS] > 0, means, table)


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
    elif dtype is torch.int64 and spelling == "mean":
        result = _mean_of_int64(table, dim, index, terms, include_self)
    else:
        work, terms = _accumulator(table, spelling), _accumulator(terms, spelling)
        spelling = _ON_BOOLS.get(spelling, spelling) if dtype is torch.bool else spelling
        if in_place and work is table:
            return table.scatter_reduce_(dim, index, terms, spelling, include_self=include_self)
        result = work.scatter_reduce(dim, index, terms, spelling, include_self=include_self)
    return table.copy_(result) if in_place else result.to(dtype)

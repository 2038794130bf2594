"""The strongest peer for a sum over edges: `embedding_bag`, with everything sorted beforehand."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class Bags:
    def __init__(
        self,
        take: Tensor,
        groups: Tensor,
        size: int,
        weight: Tensor | None,
        dtype: torch.dtype = torch.int32,
    ) -> None:
        order, counts = groups.argsort(stable=True), groups.bincount(minlength=size)
        self.rows, self.offsets = take[order].to(dtype), (counts.cumsum(0) - counts).to(dtype)
        self.weights = None if weight is None else weight[order]

    def __call__(self, x: Tensor) -> Tensor:
        return embedding_bag(
            self.rows, x, self.offsets, mode="sum", per_sample_weights=self.weights
        )

"""Running a model as it is while all of its indexing is small.

Entering a captured graph costs more than fusing a small call saves, and a model with many graph
breaks enters dozens a step.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import Tensor

from .._hosts.torch import private
from . import declining

# The elements that a model's largest indexing op must have for its graphs to pay.
LEAST_WORTHWHILE = 1_000_000
# Arguments are taken to be small until they are this much larger than some that were.
_MOST_GROWTH = 2.0


def unless_small(compiled: Callable[..., Any], model: Callable[..., Any]) -> Callable[..., Any]:
    owner = getattr(model, "__self__", model)
    # For each kind of call, the sizes of its tensors up to which it is small.
    limits: dict[Hashable, list[float]] = {}

    def call(*args: Any, **kwargs: Any) -> Any:
        # A checkpoint runs the model twice, and the two routes save different tensors.
        if private.has_saved_tensor_hooks():
            return compiled(*args, **kwargs)
        leaves = list(_leaves([args, kwargs]))
        # Any other object might hold tensors of any size.
        if not all(isinstance(x, Tensor | int | float | str | None) for x in leaves):
            return compiled(*args, **kwargs)
        sizes = [
            x.numel() if isinstance(x, Tensor) else x for x in leaves if isinstance(x, Tensor | int)
        ]
        kind = getattr(owner, "training", None), torch.is_grad_enabled(), *map(type, leaves)
        limit = limits.get(kind)
        if limit and all(size <= most for size, most in zip(sizes, limit, strict=True)):
            return model(*args, **kwargs)
        with declining.noting_sizes() as counts:
            result = compiled(*args, **kwargs)
        if (largest := max(counts, default=0)) < LEAST_WORTHWHILE:
            growth = min(_MOST_GROWTH, LEAST_WORTHWHILE / max(largest, 1))
            limits[kind] = [abs(size) * growth for size in sizes]
        return result

    return call


def _leaves(value: Any) -> Iterator[Any]:
    if not isinstance(value, list | tuple | dict):
        yield value
        return
    for item in value.values() if isinstance(value, dict) else value:
        yield from _leaves(item)

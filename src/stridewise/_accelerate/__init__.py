"""`accelerate`: a backend for `torch.compile` that hands a model's indexing to our kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._errors import DTypeError

Model = TypeVar("Model", bound=Callable[..., Any])


def accelerate(model: Model, *, report: bool = False) -> Model:
    """A torch module or function that means the same, with its gathers and scatters fused.

    `model` itself stays as it was. For a module, the result is a second handle on it: they share
    their parameters, `state_dict` and mode. With `report`, the first run of each part of the model
    prints what was done to which source line. Raises `DTypeError` if `model` cannot be called,
    and `UnsupportedError` if torch is too old.

    >>> import torch
    >>> def neighbour_sums(x, sources, targets):
    ...     return torch.zeros_like(x).index_add_(0, targets, x[sources])
    >>> fast = sw.accelerate(neighbour_sums)
    >>> fast(torch.tensor([1.0, 2.0]), torch.tensor([0, 1, 1]), torch.tensor([1, 1, 0]))
    tensor([2., 3.])
    """
    if not callable(model) or isinstance(model, type):
        what = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise DTypeError(f"takes a torch module or a function, not {what}", op="accelerate")
    from .handles import accelerated  # which imports torch

    return cast(Model, accelerated(model, report))


accelerate.__module__ = "stridewise"  # the name that a pickled model refers to

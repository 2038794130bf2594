"""`accelerate`: runs a torch program as it is written, with its large gathers and scatters fused.

docs/architecture.md describes the design, and what each file here does.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

if TYPE_CHECKING:
    from .handles import Block

Model = TypeVar("Model", bound=Callable[..., Any])


@overload
def accelerate(model: Model, *, report: bool = False) -> Model: ...
@overload
def accelerate(*, report: bool = False) -> "Block": ...
def accelerate(model: Any = ..., *, report: bool = False) -> Any:
    """A torch module, method or function that means the same, with its gathers and scatters fused.

    `model` itself stays as it was. For a module, the result is a second handle on it: they share
    their parameters, `state_dict` and mode. With no `model`, the result is a context manager that
    accelerates its block. With `report`, each indexing line is printed with what became of it.
    Raises `DTypeError` if `model` cannot be called, and `UnsupportedError` if torch is too old.

    >>> import torch
    >>> def neighbour_sums(x, sources, targets):
    ...     return torch.zeros_like(x).index_add_(0, targets, x[sources])
    >>> graph = torch.tensor([1.0, 2.0]), torch.tensor([0, 1, 1]), torch.tensor([1, 1, 0])
    >>> sw.accelerate(neighbour_sums)(*graph)
    tensor([2., 3.])
    >>> with sw.accelerate():
    ...     neighbour_sums(*graph)
    tensor([2., 3.])
    """
    from . import handles  # which imports torch

    handles.check_torch()
    return handles.Block(report) if model is ... else handles.accelerated(model, report)


accelerate.__module__ = "stridewise"  # the name that a pickled model refers to

"""The names of `torch_scatter.composite.logsumexp`."""

from .._composite import scatter_logsumexp

__all__ = ["scatter_logsumexp"]

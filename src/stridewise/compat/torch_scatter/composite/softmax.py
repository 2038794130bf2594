"""The names of `torch_scatter.composite.softmax`."""

from .._composite import scatter_log_softmax, scatter_softmax

__all__ = ["scatter_log_softmax", "scatter_softmax"]

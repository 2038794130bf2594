"""The names of `torch_scatter.composite.std`."""

from .._composite import scatter_std

__all__ = ["scatter_std"]

"""One host for each kind of array, and the look-up from an array to its host."""

import sys
from importlib import import_module
from typing import Any

from .._errors import UnsupportedError
from .._kernels import Array
from .host import Algebra, Differentiable, Host
from .numpy_host import NumpyHost

__all__ = ["NUMPY", "Algebra", "Differentiable", "Host", "borrow", "host_of", "register"]

NUMPY = NumpyHost()
_registered: dict[type, Host] = {}
_by_exact_type: dict[type, Host] = {}


def register(kind: type, host: Host) -> None:
    _registered[kind] = host
    _by_exact_type.clear()


def _find(kind: type) -> Host:
    for base, host in _registered.items():
        if issubclass(kind, base):
            return host
    # Only a framework that the user has imported can have made the array.
    for framework in ("torch", "paddle"):
        if issubclass(kind, getattr(sys.modules.get(framework), "Tensor", ())):
            found: Host = import_module(f".{framework}_host", __name__).HOST
            return found
    if kind.__module__.startswith("dask."):
        raise UnsupportedError(
            f"this has no lazy form for a Dask {kind.__name__}; compute it first"
        )
    return NUMPY


def host_of(array: Any) -> Host:
    try:
        return _by_exact_type[type(array)]
    except KeyError:
        host = _by_exact_type[type(array)] = _find(type(array))
        return host


def borrow(array: Any) -> Array:
    """A NumPy view of any kind of array, for the length of one call."""
    return host_of(array).borrow(array)

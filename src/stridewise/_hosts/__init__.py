"""One host for each kind of array, and the look-up from an array to its host."""

import sys
from importlib import import_module
from typing import Any

from .._errors import UnsupportedError
from .._rules.dtypes import Array
from .host import Host
from .numpy import NumpyHost
from .versions import OLDEST, require

__all__ = ["HOSTS", "NUMPY", "Host", "borrow", "host_of", "register"]


class _DaskHost(Host):
    name = "Dask"
    lazy = True

    def borrow(self, array: Any) -> Array:
        raise UnsupportedError("this has no lazy form; compute the Dask array first")


NUMPY, _DASK = NumpyHost(), _DaskHost()
_registered: dict[type, Host] = {}


def _find(kind: type) -> Host:
    for base, host in _registered.items():
        if issubclass(kind, base):
            return host
    # Only a library that the user has imported can have made the array.
    for framework, module in [("torch", ".torch.tensors"), ("paddle", ".paddle")]:
        if issubclass(kind, getattr(sys.modules.get(framework), "Tensor", ())):
            require(framework, OLDEST[framework])
            found: Host = import_module(module, __name__).HOST
            return found
    if issubclass(kind, getattr(sys.modules.get("dask.array"), "Array", ())):
        return _DASK
    if kind.__module__.startswith("dask."):
        raise UnsupportedError(
            f"this has no lazy form for a Dask {kind.__name__}; compute it first"
        )
    return NUMPY


class _HostsByType(dict[type, Host]):
    def __missing__(self, kind: type) -> Host:
        host = self[kind] = _find(kind)
        return host


HOSTS = _HostsByType()


def register(kind: type, host: Host) -> None:
    _registered[kind] = host
    HOSTS.clear()


def host_of(array: Any) -> Host:
    return HOSTS[type(array)]


def borrow(array: Any) -> Array:
    """A NumPy view of any kind of array, for the length of one call."""
    return HOSTS[type(array)].borrow(array)

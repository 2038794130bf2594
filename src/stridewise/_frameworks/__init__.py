"""One framework for each kind of array, and the look-up from an array to its framework."""

import sys
from importlib import import_module
from typing import Any

from .._errors import UnsupportedError
from .._rules.dtypes import Array
from .framework import Framework
from .numpy import NumpyFramework
from .versions import OLDEST, require

__all__ = ["FRAMEWORKS", "NUMPY", "Framework", "borrow", "framework_of", "register"]


class _DaskFramework(Framework):
    name = "Dask"
    lazy = True

    def borrow(self, array: Any) -> Array:
        raise UnsupportedError("this has no lazy form; compute the Dask array first")


NUMPY, _DASK = NumpyFramework(), _DaskFramework()
_registered: dict[type, Framework] = {}


def _find(kind: type) -> Framework:
    for base, framework in _registered.items():
        if issubclass(kind, base):
            return framework
    # Only a library that the user has imported can have made the array.
    for name, module in [("torch", ".torch.tensors"), ("paddle", ".paddle")]:
        if issubclass(kind, getattr(sys.modules.get(name), "Tensor", ())):
            require(name, OLDEST[name])
            found: Framework = import_module(module, __name__).FRAMEWORK
            return found
    if issubclass(kind, getattr(sys.modules.get("dask.array"), "Array", ())):
        return _DASK
    if kind.__module__.startswith("dask."):
        raise UnsupportedError(
            f"this has no lazy form for a Dask {kind.__name__}; compute it first"
        )
    return NUMPY


class _FrameworksByType(dict[type, Framework]):
    def __missing__(self, kind: type) -> Framework:
        framework = self[kind] = _find(kind)
        return framework


FRAMEWORKS = _FrameworksByType()


def register(kind: type, framework: Framework) -> None:
    _registered[kind] = framework
    FRAMEWORKS.clear()


def framework_of(array: Any) -> Framework:
    return FRAMEWORKS[type(array)]


def borrow(array: Any) -> Array:
    """A NumPy view of any kind of array, for the length of one call."""
    return FRAMEWORKS[type(array)].borrow(array)

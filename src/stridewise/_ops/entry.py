"""The door that every public op is called through, for `explain`, Dask and `torch.compile`."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from .._hosts.untraced import untraced
from .._kernels import Array
from .._listening import listeners, report

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

# Stands in for a call that has a Dask array among its arguments.
Deferrer = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]
_deferrers: list[Deferrer] = []


def defer_with(deferrer: Deferrer) -> None:
    _deferrers.append(deferrer)


def _route(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    lazy: Any = getattr(sys.modules.get("dask.array"), "Array", None)
    for argument in (*args, *kwargs.values()) if lazy else ():
        if isinstance(argument, lazy):
            return _deferrers[-1](function, args, kwargs)
    return report(function, args, kwargs) if listeners else function(*args, **kwargs)


def entry(function: F) -> F:
    modules = sys.modules

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in modules:
            return untraced(_route, (function, args, kwargs), {})
        if listeners or "dask.array" in modules:
            return _route(function, args, kwargs)
        return function(*args, **kwargs)

    return cast(F, call)


class _HasGradients(Protocol):
    def backward(self, *args: Any, **kwargs: Any) -> Any: ...


class _HasStorage(Protocol):
    def storage_offset(self) -> Any: ...


class _IsLazy(Protocol):
    def __dask_graph__(self) -> Any: ...


# The kinds of array that come back as themselves, known without importing any framework.
Kind = TypeVar("Kind", bound=Array | _HasGradients | _HasStorage | _IsLazy)


class Operation(Protocol[P]):
    """A function whose result is of its first argument's kind, or NumPy for a list or the like."""

    __name__: str

    @overload
    def __call__(self, input: Kind, *args: P.args, **kwargs: P.kwargs) -> Kind: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, input: object, *args: P.args, **kwargs: P.kwargs) -> Array: ...


def operation(function: Callable[Concatenate[Any, P], Any]) -> Operation[P]:
    return cast(Operation[P], entry(function))

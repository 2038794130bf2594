"""What type checkers see of the public functions."""

from typing import Any, ParamSpec, Protocol, TypeVar, overload

from .._rules.dtypes import Array

P = ParamSpec("P")


class _HasGradients(Protocol):
    def backward(self, *args: Any, **kwargs: Any) -> Any: ...


class _HasStorage(Protocol):
    def storage_offset(self) -> Any: ...


class _IsLazy(Protocol):
    def __dask_graph__(self) -> Any: ...


# The kinds of array that come back as themselves, known without importing any framework.
SameKind = TypeVar("SameKind", bound=Array | _HasGradients | _HasStorage | _IsLazy)


class Function(Protocol[P]):
    """A function whose result is of its first argument's kind, or NumPy for a list or the like."""

    __name__: str

    @overload
    def __call__(self, input: SameKind, *args: P.args, **kwargs: P.kwargs) -> SameKind: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, input: object, *args: P.args, **kwargs: P.kwargs) -> Array: ...

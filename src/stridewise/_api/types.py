"""What type checkers see of the public functions."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, ParamSpec, Protocol, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np
import numpy.typing as npt

from .._rules.dtypes import Array

P = ParamSpec("P")


class _HasGradients(Protocol):
    def backward(self, *args: Any, **kwargs: Any) -> Any: ...


class _HasStorage(Protocol):
    def storage_offset(self) -> Any: ...


class _IsLazy(Protocol):
    def __dask_graph__(self) -> Any: ...


class _TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


class _PaddleDType(Protocol):
    @property
    def name(self) -> str: ...


# The kinds of array that come back as themselves, known without importing any framework.
AnyArray: TypeAlias = Array | _HasGradients | _HasStorage | _IsLazy
SameKind = TypeVar("SameKind", bound=AnyArray)
Scalar: TypeAlias = complex | str | bytes | date | timedelta | np.generic
# Also all that NumPy can read: scalars, nested lists, buffers and objects with `__array__`.
ArrayLike: TypeAlias = AnyArray | Scalar | npt.ArrayLike | Sequence[object]
DTypeLike: TypeAlias = npt.DTypeLike | _TorchDType | _PaddleDType
# One of the sizes or dims that a function takes one by one, or all of them together.
Sizes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


class Function(Protocol[P]):
    """A function whose result is of its first argument's kind, or NumPy for a list or the like."""

    __name__: str

    @overload
    def __call__(self, input: SameKind, *args: P.args, **kwargs: P.kwargs) -> SameKind: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, input: ArrayLike, *args: P.args, **kwargs: P.kwargs) -> Array: ...

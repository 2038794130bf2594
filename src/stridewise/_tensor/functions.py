"""The Tensor methods that PyTorch also has as functions, and `equal`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._api.types import ArrayLike
from .._errors import DTypeError
from .._listening import named
from .elementwise import compute
from .tensor import Tensor
from .user_data import read


def require_tensor(input: Any) -> Tensor:
    if not isinstance(input, Tensor):
        kind = f"{type(input).__module__}.{type(input).__name__}"
        raise DTypeError(f"input must be a stridewise.Tensor, not {kind}. Use as_tensor().")
    return input


@named("equal")
def equal(input: ArrayLike, other: ArrayLike) -> bool:
    """Whether two arrays of any kind have the same shape and values. NaN equals nothing.

    >>> sw.equal(sw.arange(2), sw.tensor([0.0, 1.0])), sw.equal(sw.zeros(2), sw.zeros(1, 2))
    (True, False)
    """
    a, b = read(input), read(other)
    return a.shape == b.shape and bool(compute(np.equal, a, b).all())


@named("permute")
def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """`Tensor.permute` as a function.

    >>> sw.permute(sw.zeros(2, 3), (1, 0)).shape
    (3, 2)
    """
    return require_tensor(input).permute(dims)


@named("transpose")
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """`Tensor.transpose` as a function.

    >>> sw.transpose(sw.zeros(2, 3), 0, 1).shape
    (3, 2)
    """
    return require_tensor(input).transpose(dim0, dim1)


@named("t")
def t(input: Tensor) -> Tensor:
    """`Tensor.t` as a function.

    >>> sw.t(sw.zeros(2, 3)).shape
    (3, 2)
    """
    return require_tensor(input).t()


@named("squeeze")
def squeeze(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """`Tensor.squeeze` as a function.

    >>> sw.squeeze(sw.zeros(1, 3)).shape
    (3,)
    """
    return require_tensor(input).squeeze(dim=dim)


@named("unsqueeze")
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """`Tensor.unsqueeze` as a function.

    >>> sw.unsqueeze(sw.zeros(3), 0).shape
    (1, 3)
    """
    return require_tensor(input).unsqueeze(dim)


@named("narrow")
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`Tensor.narrow` as a function.

    >>> sw.narrow(sw.arange(5), 0, 1, 2)
    tensor([1, 2])
    """
    return require_tensor(input).narrow(dim, start, length)


@named("select")
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """`Tensor.select` as a function.

    >>> sw.select(sw.arange(5), 0, 3)
    tensor(3)
    """
    return require_tensor(input).select(dim, index)


@named("as_strided")
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """`Tensor.as_strided` as a function.

    >>> sw.as_strided(sw.arange(5), (2,), (2,), 1)
    tensor([1, 3])
    """
    return require_tensor(input).as_strided(size, stride, storage_offset)


@named("reshape")
def reshape(input: Tensor, shape: Sequence[int], *, copy: bool | None = None) -> Tensor:
    """`Tensor.reshape` as a function.

    >>> sw.reshape(sw.arange(6), (2, -1)).shape
    (2, 3)
    """
    return require_tensor(input).reshape(shape, copy=copy)


@named("flatten")
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """`Tensor.flatten` as a function.

    >>> sw.flatten(sw.zeros(2, 3)).shape
    (6,)
    """
    return require_tensor(input).flatten(start_dim, end_dim)


@named("clone")
def clone(input: Tensor) -> Tensor:
    """`Tensor.clone` as a function.

    >>> sw.clone(sw.arange(2))
    tensor([0, 1])
    """
    return require_tensor(input).clone()


@named("numel")
def numel(input: Tensor) -> int:
    """`Tensor.numel` as a function.

    >>> sw.numel(sw.zeros(2, 3))
    6
    """
    return require_tensor(input).numel()

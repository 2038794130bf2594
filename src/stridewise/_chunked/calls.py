"""From a public call with a Dask array in it to a graph: every check that needs no data."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np

from .. import _kernels
from .._errors import ArgumentError, UnsupportedError
from .._hosts import borrow, host_of
from .._kernels import LITERALS, as_array, group_count, is_scalar, reducer_named, wrap_dim
from .._kernels.checks import check_size
from .._kernels.dtypes import matching
from .._kernels.indices import integers
from .._kernels.sorting import entry_index
from .._ops import Groups
from .._ops.groups import unwrapped
from .._ops.indexing import _number, _src_or_value
from . import gathering, scattering
from .operands import is_lazy
from .partials import Reduction, accumulator
from .slots import Addressing, Shape

_ARRAYS = ("input", "index", "source", "src", "groups", "take", "weight", "fill")


class _Passed(Exception):
    """A kernel has made all of its checks, and asks for memory for its result."""


def _stop(op: str, shape: Shape, dtype: np.dtype[Any]) -> NoReturn:
    check_size(op, shape, dtype.itemsize)
    raise _Passed


def _stand_in(value: Any) -> Any:
    """For a Dask array, a NumPy array of its shape and dtype that takes no memory."""
    if not is_lazy(value):
        return value
    return np.broadcast_to(np.zeros((), value.dtype.newbyteorder("=")), value.shape)


def _rehearse(kernel: Callable[..., Any], op: str, *args: Any, **options: Any) -> None:
    """Let the kernel itself check shapes, dtypes and options, and stop it before it does more."""
    options = {name: _stand_in(value) for name, value in options.items()}
    with suppress(_Passed):
        kernel(op, partial(_stop, op), *map(_stand_in, args), **options)


def _operand(op: str, name: str, value: Any) -> Any:
    """A Dask array that can be served, or any other argument as the kernels take it."""
    if value is None or isinstance(value, (*LITERALS, Groups)):
        return value
    if not is_lazy(value):
        host = host_of(value)
        if host.tracks(value):
            raise UnsupportedError(
                f"{op}: {name} needs a gradient, which a Dask result would drop; detach it"
            )
        return host.borrow(value)
    if any(map(math.isnan, value.shape)):
        raise UnsupportedError(
            f"{op}: {name} has unknown chunk sizes (shape {value.shape}); call its "
            "compute_chunk_sizes() first"
        )
    if not isinstance(value._meta, np.ndarray):
        kind = type(value._meta)
        raise UnsupportedError(
            f"{op}: chunks of {name} must be NumPy arrays, not {kind.__module__}.{kind.__name__}"
        )
    borrow(value._meta)  # refuses masked arrays
    return value


def _first(op: str, value: Any) -> Any:
    return value if is_lazy(value) else as_array(op, "input", value)


def _index(op: str, index: Any) -> Any:
    return index if is_lazy(index) else integers(op, "index", index)


def _values(op: str, name: str, value: Any, like: Any) -> Any:
    return value if is_lazy(value) else matching(op, name, value, like.dtype, "input")


def _gather(op: str, input: Any, dim: Any, index: Any, *, by_row: bool) -> Any:
    input = _first(op, input)
    _rehearse(_kernels.index_select if by_row else _kernels.gather, op, input, dim, index)
    dim = wrap_dim(op, dim, input.ndim)
    return gathering.gather(op, input, dim, _index(op, index), by_row=by_row)


def _scatter(
    op: str,
    input: Any,
    dim: Any,
    index: Any,
    source: Any,
    *,
    by_row: bool,
    reducer: str,
    include_self: bool = True,
    alpha: Any = 1,
) -> Any:
    input = _first(op, input)
    _rehearse(
        _kernels.scatter, op, input, dim, index, source, by_row=by_row, reducer=reducer, alpha=alpha
    )
    dim, index = wrap_dim(op, dim, input.ndim), _index(op, index)
    repeated = not by_row and is_scalar(source)
    source = _values(op, "source", source, input)
    if repeated:
        source = np.broadcast_to(source, index.shape)
    if alpha != 1:
        alpha = _kernels.fit(op, "alpha", alpha, accumulator(input.dtype, reducer)).item()
    target = Addressing(op, "index", dim, (input.shape or (1,))[dim], by_row)
    how = Reduction(target, reducer, include_self, 1 if alpha == 1 else alpha)
    return scattering.scatter(how, input, index, source)


def _index_add(op: str, alpha: Any, **arguments: Any) -> Any:
    return _scatter(op, **arguments, by_row=True, reducer="sum", alpha=_number(op, alpha))


def _overwrite(op: str, src: Any, value: Any, **arguments: Any) -> Any:
    source = _operand(op, "value", _src_or_value(op, src, value))
    return _scatter(op, **arguments, source=source, by_row=False, reducer="assign")


def _index_reduce(op: str, reduce: Any, include_self: Any, by_row: bool = True, **rest: Any) -> Any:
    reducer = reducer_named(op, reduce)
    return _scatter(op, **rest, by_row=by_row, reducer=reducer, include_self=bool(include_self))


def _scatter_reduce(op: str, src: Any, **arguments: Any) -> Any:
    return _index_reduce(op, **arguments, source=src, by_row=False)


def _aggregate(
    op: str,
    src: Any,
    groups: Any,
    reduce: Any,
    dim: Any,
    size: Any,
    take: Any,
    weight: Any,
    fill: Any,
    return_arg: Any,
) -> Any:
    reducer, src = reducer_named(op, reduce), _first(op, src)
    groups, take = unwrapped(groups), unwrapped(take)
    if size is None and is_lazy(groups):
        raise ArgumentError(
            f"{op}: pass size= when groups is a Dask array; finding the largest group would "
            "compute it, as in size=int(groups.max().compute()) + 1"
        )
    _rehearse(
        *(_kernels.aggregate, op, src, groups, reducer),
        dim=dim,
        size=size,
        take=take,
        weight=weight,
        fill=fill,
        arg_destination=partial(_stop, op) if return_arg else None,
    )
    index, take = (
        x if x is None or is_lazy(x) else entry_index(op, "index", x) for x in (groups, take)
    )
    size = group_count(op, index if isinstance(groups, LITERALS) else groups, size)
    target = Addressing(op, "groups", wrap_dim(op, dim, src.ndim), size, by_row=True)
    how = Reduction(target, reducer, with_arg=bool(return_arg))
    weight = None if weight is None else _values(op, "weight", weight, src)
    return scattering.aggregate(how, src, index, take, weight, _values(op, "fill", fill, src))


_LAZY_FORMS: dict[str, Callable[..., Any]] = {
    "gather": partial(_gather, by_row=False),
    "index_select": partial(_gather, by_row=True),
    "index_add": _index_add,
    "index_copy": partial(_scatter, by_row=True, reducer="assign"),
    "index_reduce": _index_reduce,
    "scatter": _overwrite,
    "scatter_add": partial(_scatter_reduce, reduce="sum", include_self=True),
    "scatter_reduce": _scatter_reduce,
    "aggregate": _aggregate,
}


def defer(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    op = function.__name__
    if op.endswith("_"):
        raise UnsupportedError(
            f"{op}: an in-place op has no lazy form; use {op[:-1]}, which returns a new Dask array"
        )
    if op not in _LAZY_FORMS:
        raise UnsupportedError(f"{op}: this has no lazy form; compute the Dask array first")
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    arguments = bound.arguments
    if arguments.pop("out") is not None:
        raise UnsupportedError(
            f"{op}: out= has no lazy form; write the result with dask.array.store instead"
        )
    for name, value in arguments.items():
        if name in _ARRAYS:
            arguments[name] = _operand(op, name, value)
        elif is_lazy(value):
            raise UnsupportedError(f"{op}: {name} cannot be a Dask array; compute it first")
    return _LAZY_FORMS[op](op, **arguments)

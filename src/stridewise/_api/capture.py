"""How a call of ours becomes one node of the graph that `torch.compile` captures.

The compiler reads `captured` as bytecode, and is told not to look inside `in_graph`. It runs that
on fake tensors instead, where our code takes the route of the registered ops.
"""

import inspect
from typing import Any

import torch
from torch import SymBool, SymFloat, SymInt, Tensor

from .._frameworks.torch import private
from .._frameworks.torch.untraced import shield_entry_points, untraced
from .._listening import listening
from .groups import Groups, flattened, from_tensor, introduce_to_torch
from .keys import KeyedArray
from .registry import UNWRAPPED, run_by_key

# The arguments that may stay symbolic. Any other number is part of the op's choice of kernel.
_SIZES = ("size", "dim_size")
_PLAIN = (
    Tensor,
    torch.dtype,
    int,
    float,
    complex,
    bool,
    str,
    slice,
    range,
    type(None),
    type(Ellipsis),
)
_NUMBERS = {SymInt: int, SymFloat: float, SymBool: bool}

# These mark the tuples that stand for our objects, since a graph holds only tensors and literals.
_GROUPS, _SELECTION = "stridewise.Groups", "stridewise.at"


def captured(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    first = args[0] if args else kwargs.get("input", kwargs.get("src"))
    first = first._x if isinstance(first, KeyedArray) else first
    if isinstance(first, Tensor) and _fits_in_graph([*args, *kwargs.values()]):
        named = {name: _packed(value) for name, value in kwargs.items()}
        return in_graph(key, tuple(_packed(value) for value in args), named)
    return untraced(run_by_key, key, args, kwargs)


def _fits_in_graph(value: Any) -> bool:
    if isinstance(value, KeyedArray):
        return _fits_in_graph(value._key)
    if isinstance(value, (list, tuple)):  # an older compiler cannot read a union
        return all(_fits_in_graph(item) for item in value)
    if isinstance(value, dict):  # fills, by reducer
        return all(_fits_in_graph(item) for item in value.values())
    return isinstance(value, (*_PLAIN, Groups))


def _packed(value: Any) -> Any:
    if isinstance(value, Groups):
        tensors, options = flattened(value)
        return _GROUPS, *tensors, *options
    return (_SELECTION, value._x, value._key) if isinstance(value, KeyedArray) else value


def _unpacked(value: Any) -> Any:
    tag = value[0] if isinstance(value, tuple) and value and isinstance(value[0], str) else None
    if tag == _SELECTION:
        return KeyedArray(*value[1:])
    return from_tensor(*value[1:3], *map(_constant, value[3:])) if tag == _GROUPS else value


def _constant(value: Any) -> Any:
    """A symbol as the number that it is now. The graph is then valid for that number alone."""
    if isinstance(value, list):
        return list(map(_constant, value))
    return _NUMBERS[type(value)](value) if type(value) in _NUMBERS else value


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def in_graph(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args, kwargs = tuple(map(_unpacked, args)), {name: _unpacked(x) for name, x in kwargs.items()}
    if not private.is_faking() and not private.is_recording_graph():
        return run_by_key(key, args, kwargs)
    try:
        call = inspect.signature(UNWRAPPED[key].function).bind(*args, **kwargs)
        for parameter, value in call.arguments.items():
            call.arguments[parameter] = value if parameter in _SIZES else _constant(value)
        with listening(None):
            result = run_by_key(key, call.args, call.kwargs)
    except Exception as error:
        # On NotImplementedError the compiler makes the call outside the graph, where a mistake
        # raises its own error, and a size that depends on the data is no obstacle.
        raise NotImplementedError(str(error)) from error
    private.allow_unreturned_sizes()
    return result


introduce_to_torch()
shield_entry_points()

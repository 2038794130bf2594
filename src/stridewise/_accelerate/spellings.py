"""The many ways to write a pick, a scale and a scatter in torch, each read as one record.

The functions here have torch's signatures, and take a node's arguments.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .._rules.reducers import ASSIGN, SUM, Reducer, reducer_named
from .nodes import example, is_in_place, is_on_cpu, is_tensor, name_of, read, same_shape

_WHOLE = slice(None)


class PickCall(NamedTuple):
    table: Node
    dim: int | None
    index: Any  # a node; or, if `dim` is None, a whole key
    by_row: bool
    # `x[index]` lays its result out as `x` is, where the others always give C order.
    follows_layout: bool = False


class ScaleCall(NamedTuple):
    values: Node
    factor: Any
    divides: bool


class ScatterCall(NamedTuple):
    base: Node
    dim: int | None
    index: Any  # a node; or, if `dim` is None, a whole key
    source: Node
    by_row: bool
    reducer: Reducer
    include_self: bool = True
    alpha: Any = 1
    in_place: bool = False


def _is_index(node: Any, dtypes: tuple[Any, ...] = (torch.int64, torch.int32)) -> bool:
    return is_on_cpu(node) and example(node).dtype in dtypes and example(node).ndim > 0


def _is_index_or_mask(node: Any) -> bool:
    return _is_index(node) or _is_index(node, (torch.bool,))


def _keyed(table: Node, key: Any) -> tuple[Any, Any] | None:
    """The dim and the 1-D index that a key comes to, or else None and the key itself.

    Keys that mix integers with tensors are left out, since torch and `at` read them differently.
    """
    items = key if isinstance(key, tuple) else (key,)
    indices = [item for item in items if _is_index_or_mask(item)]
    others = [item for item in items if not _is_index_or_mask(item)]
    if not indices or not all(x is None or x is ... or isinstance(x, slice) for x in others):
        return None
    is_vector = len(indices) == 1 and _is_index(indices[0]) and example(indices[0]).ndim == 1
    if not is_vector or not all(x in (..., _WHOLE) for x in others):
        return None, items
    place = items.index(indices[0])
    return place - len(items) if ... in items[:place] else place, indices[0]


def _getitem(input: Node, key: Any) -> PickCall | None:
    found = _keyed(input, key) if is_tensor(input) else None
    return found and PickCall(input, *found, by_row=True, follows_layout=True)


def _gather(input: Node, dim: int, index: Node, *, sparse_grad: bool = False) -> PickCall | None:
    return None if sparse_grad else PickCall(input, dim, index, by_row=False)


_PICKS: dict[str, Callable[..., PickCall | None]] = {
    "index_select": lambda input, dim, index: PickCall(input, dim, index, by_row=True),
    "gather": _gather,
    "getitem": _getitem,
}


def _index_put(
    input: Node, indices: Any, values: Node, accumulate: bool = False
) -> ScatterCall | None:
    found = _keyed(input, tuple(indices)) if accumulate is True else None
    return found and ScatterCall(input, *found, values, True, SUM)


def _by_element(reducer: Reducer, input: Node, dim: int, index: Node, src: Node) -> ScatterCall:
    return ScatterCall(input, dim, index, src, False, reducer)


def _index_add(input: Node, dim: int, index: Node, source: Node, *, alpha: Any = 1) -> ScatterCall:
    return ScatterCall(input, dim, index, source, True, SUM, alpha=alpha)


def _index_copy(input: Node, dim: int, index: Node, source: Node) -> ScatterCall | None:
    is_long = _is_index(index, (torch.int64,))  # torch refuses any other, but not on fake tensors
    return ScatterCall(input, dim, index, source, True, ASSIGN) if is_long else None


def _scatter_reduce(
    input: Node, dim: int, index: Node, src: Node, reduce: str, *, include_self: bool = True
) -> ScatterCall | None:
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        return None
    return ScatterCall(input, dim, index, src, False, reducer_named(reduce), include_self)


def _index_reduce(
    input: Node, dim: int, index: Node, source: Node, reduce: str, *, include_self: bool = True
) -> ScatterCall | None:
    if reduce not in ("prod", "mean", "amax", "amin"):
        return None
    return ScatterCall(input, dim, index, source, True, reducer_named(reduce), include_self)


_SCATTERS: dict[str, Callable[..., ScatterCall | None]] = {
    "scatter": partial(_by_element, ASSIGN),
    "scatter_add": partial(_by_element, SUM),
    "scatter_reduce": _scatter_reduce,
    "index_add": _index_add,
    "index_copy": _index_copy,
    "index_reduce": _index_reduce,
    "index_put": _index_put,
}
_SCATTERS |= {f"{name}_": spelling for name, spelling in _SCATTERS.items()}

_SCALES = {
    name: lambda input, other, divides=divides: ScaleCall(input, other, divides)
    for divides, names in [
        (False, ["mul", "multiply", "mul_", "imul"]),
        (True, ["truediv", "div", "divide", "div_", "itruediv"]),
    ]
    for name in names
}


def _fits(dim: Any, index: Any, *tensors: Any) -> bool:
    is_key = dim is None and isinstance(index, tuple)
    return (is_key or (type(dim) is int and _is_index(index))) and all(map(is_on_cpu, tensors))


def pick_of(node: Any) -> PickCall | None:
    pick = read(node, _PICKS)
    return pick if pick and _fits(pick.dim, pick.index, pick.table) else None


def scatter_of(node: Any) -> ScatterCall | None:
    found = read(node, _SCATTERS)
    if not found or not _fits(found.dim, found.index, found.base, found.source):
        return None
    if name_of(node).endswith("_") and not is_in_place(node):  # its target is a keyword argument
        return None
    return found._replace(in_place=is_in_place(node))


def scale_of(node: Any) -> ScaleCall | None:
    """With the picked side of a product as its `values`, if it has one."""
    scale = read(node, _SCALES)
    if scale is None or not is_on_cpu(node):
        return None
    sides = [scale]
    if name_of(node) in ("mul", "multiply"):
        sides.append(ScaleCall(scale.factor, scale.values, False))
    return next((x for x in sides if same_shape(x.values, node) and _is_picked(x.values)), None)


def _is_picked(node: Node) -> bool:
    return bool(pick_of(node) or scale_of(node))

"""Getting a kernel's result where it must go, so that a call that fails changes nothing."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ... import _native as native
from ..._errors import IndexRangeError
from ..._hosts import Host
from ..._primitives.primitive import Plan, Spec
from ..._primitives.scatter import Scatter
from ..._rules.dtypes import Array
from ..backend import Execute
from ..index_values import READ_IN_PLACE, out_of_range, readable
from ..sorted_index import unsorted
from .overlap import check_target, copied, may_overlap

# Takes the array to fill, the operands, and then the array for any second result. Its indices are
# int32, int64 or sorted. If one is bad it raises IndexError, with the result partly written.
Kernel: TypeAlias = Callable[..., None]

_stands_apart = native.module.stands_apart


def _place_of(plan: Plan, operand: str) -> int:
    return list(plan.primitive.roles).index(operand)


def _bad_index(plan: Plan, arrays: Sequence[Any]) -> IndexRangeError:
    return out_of_range(
        (each, unsorted(arrays[_place_of(plan, each.name)])) for each in plan.bounds
    )


def _reading_any_index(plan: Plan, kernel: Kernel) -> Kernel:
    odd = [
        _place_of(plan, each.name)
        for each in plan.bounds
        if plan.operands[each.name].dtype not in READ_IN_PLACE
    ]

    def converting(result: Array, *arrays: Any) -> None:
        kernel(result, *[readable(x) if place in odd else x for place, x in enumerate(arrays)])

    return converting if odd else kernel


def into_new_arrays(plan: Plan, host: Host, kernel: Kernel) -> Execute:
    kernel = _reading_any_index(plan, kernel)
    allocate, *others = map(host.allocator, plan.results)

    def execute(arrays: Sequence[Any], target: None) -> Sequence[Any]:
        result, view = allocate()
        try:
            if not others:
                kernel(view, *arrays)
                return (result,)
            second, second_view = others[0]()
            kernel(view, *arrays, second_view)
            return result, second
        except IndexError:
            raise _bad_index(plan, arrays) from None

    return execute


def into_target(plan: Plan, host: Host, kernel: Kernel, spec: Spec) -> Execute:
    """The target is the user's, so every index is checked in a pass of its own before any write."""
    kernel, result = _reading_any_index(plan, kernel), plan.results[0]
    name = "input" if plan.primitive.in_place else "out"
    others = list(map(host.allocator, plan.results[1:]))
    # A scatter can update its input where it lies. Any other operand must stay as it is.
    can_update = isinstance(plan.primitive, Scatter)
    other_byte_order = spec.dtype != result.dtype
    checks = [
        (_place_of(plan, each.name), each.size, _is_plain(plan.operands[each.name]))
        for each in plan.bounds
    ]

    def execute(arrays: Sequence[Any], target: Array) -> Sequence[Any]:
        updates, operands, filled = can_update and target is arrays[0], arrays, target
        if other_byte_order or not _stands_apart(target, arrays, +updates):
            check_target(name, target)
            if updates:
                operands = [
                    target,
                    *(copied(x) if may_overlap(target, x) else x for x in arrays[1:]),
                ]
            elif other_byte_order or any(may_overlap(target, x) for x in arrays):
                filled = np.empty(result.shape, result.dtype)
        try:
            for place, size, plain in checks:
                index = operands[place]
                native.module.check_index(index if plain else readable(unsorted(index)), size)
            if not others:
                kernel(filled, *operands)
                results: Sequence[Any] = (target,)
            else:
                second, second_view = others[0]()
                kernel(filled, *operands, second_view)
                results = target, second
        except IndexError:
            raise _bad_index(plan, arrays) from None
        if other_byte_order:
            target[...] = filled
        elif filled is not target:
            native.module.copy(target, filled)
        return results

    return execute


def _is_plain(index: Spec) -> bool:
    return index.dtype in READ_IN_PLACE and not index.presorted

"""Runs a kernel into a new array or into the user's, which a failed call must leave unchanged."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ... import _native as native
from ..._errors import IndexRangeError
from ..._frameworks import Framework
from ..._native import reuse
from ..._primitives.primitive import Plan, Spec
from ..._rules.dtypes import Array, native_dtype
from ..backend import Execute
from ..index_values import READ_IN_PLACE, out_of_range, readable
from ..sorted_index import unsorted
from .overlap import check_target, copied, may_overlap

# Takes the array to fill, and the operands followed by the arrays for any other results. Each index
# is int32, int64 or a `SortedIndex`. A bad index raises IndexError, with the result partly written.
Kernel: TypeAlias = Callable[[Array, Sequence[Any]], object]
# Runs another primitive on NumPy arrays.
Compute: TypeAlias = Callable[..., Any]

# Backing up the target replaces the pass that checks the indices. That pays only if it spares
# reading this many bytes of index, and the backup fits the cache.
_LEAST_SPARED, _LARGEST_SAVED = 64 << 10, 4 << 20

_stands_apart = native.module.stands_apart


def _place_of(plan: Plan, operand: str) -> int:
    return list(plan.primitive.roles).index(operand)


def _bad_index(plan: Plan, arrays: Sequence[Any]) -> IndexRangeError:
    return out_of_range(
        (
            each._replace(name=plan.primitive.name_of(each.name)),
            unsorted(arrays[_place_of(plan, each.name)]),
        )
        for each in plan.bounds
    )


def _reading_any_index(plan: Plan, kernel: Kernel) -> Kernel:
    odd = [
        _place_of(plan, each.name)
        for each in plan.bounds
        if plan.operands[each.name].dtype not in READ_IN_PLACE
    ]

    def converting(result: Array, arrays: Sequence[Any]) -> None:
        kernel(result, [readable(x) if place in odd else x for place, x in enumerate(arrays)])

    return converting if odd else kernel


def into_new_arrays(plan: Plan, framework: Framework, kernel: Kernel) -> Execute:
    kernel, allocate = _reading_any_index(plan, kernel), framework.allocator(plan.results[0])

    def execute(arrays: Sequence[Any], target: None) -> tuple[Any, ...]:
        result, view = allocate()
        try:
            kernel(view, arrays)
        except IndexError:
            raise _bad_index(plan, arrays) from None
        return (result,)

    return _with_other_results(plan, framework, execute)


def into_target(plan: Plan, framework: Framework, kernel: Kernel, spec: Spec) -> Execute:
    """Run a kernel into the user's array. Every index is checked before the first write, unless it
    is cheaper to back up the target and restore it if the kernel fails."""
    kernel, result = _reading_any_index(plan, kernel), plan.results[0]
    # A scatter can update its input in place. No other operand may change.
    can_update = plan.primitive.updates
    other_byte_order = spec.dtype != result.dtype
    checks = [
        (
            _place_of(plan, each.name),
            each.size,
            each.wraps,
            each.ignored,
            _is_plain(plan.operands[each.name]),
        )
        for each in plan.bounds
    ]
    index_bytes = sum(plan.operands[each.name].nbytes for each in plan.bounds)
    saves = spec.nbytes <= _LARGEST_SAVED and index_bytes >= _LEAST_SPARED + 4 * spec.nbytes
    if saves:
        kernel, checks = _undoing_on_failure(kernel), []

    def execute(arrays: Sequence[Any], target: Array, safe: bool = False) -> tuple[Any, ...]:
        updates = can_update and target is arrays[0]
        if not safe and (other_byte_order or not _stands_apart(target, arrays, updates)):
            return handling_overlap(arrays, target, updates)
        try:
            for place, size, wraps, ignored, plain in checks:
                index = arrays[place]
                native.module.check_index(
                    index if plain else readable(unsorted(index)),
                    size,
                    wraps=wraps,
                    ignored=ignored,
                )
            kernel(target, arrays)
        except IndexError:
            raise _bad_index(plan, arrays) from None
        return (target,)

    def handling_overlap(arrays: Sequence[Any], target: Array, updates: bool) -> tuple[Any, ...]:
        check_target("input" if plan.primitive.in_place else plan.primitive.name_of("out"), target)
        if updates:
            others = [copied(x) if may_overlap(target, x) else x for x in arrays[1:]]
            return execute([target, *others], target, safe=True)
        if not other_byte_order and not any(may_overlap(target, x) for x in arrays):
            return execute(arrays, target, safe=True)
        (apart,) = execute(arrays, reuse.empty(result.shape, result.dtype), safe=True)
        native.module.copy(target, apart.astype(target.dtype, copy=False))
        return (target,)

    return _with_other_results(plan, framework, execute)


def written_last(kernel: Kernel) -> Kernel:
    """Run a kernel into a temporary, and then copy that to the target. This is for a kernel that
    may fail after its first write, or needs a contiguous result in native byte order."""

    def apart(target: Array, arrays: Sequence[Any]) -> None:
        work = reuse.empty(target.shape, native_dtype(target.dtype))
        kernel(work, arrays)
        native.module.copy(target, work.astype(target.dtype, copy=False))

    return apart


def _undoing_on_failure(kernel: Kernel) -> Kernel:
    def undoing(target: Array, arrays: Sequence[Any]) -> None:
        saved = reuse.empty(target.shape, target.dtype)
        native.module.copy(saved, target)
        try:
            kernel(target, arrays)
        except BaseException:
            native.module.copy(target, saved)
            raise

    return undoing


def _with_other_results(plan: Plan, framework: Framework, execute: Execute) -> Execute:
    if len(plan.results) == 1:
        return execute
    allocators = list(map(framework.allocator, plan.results[1:]))

    def with_all(arrays: Sequence[Any], target: Any) -> tuple[Any, ...]:
        others, views = zip(*[allocate() for allocate in allocators], strict=True)
        return *execute([*arrays, *views], target), *others

    return with_all


def _is_plain(index: Spec) -> bool:
    return index.dtype in READ_IN_PLACE and not index.presorted

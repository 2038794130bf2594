"""Finding arrays that share memory, by address."""

import numpy as np

from ..._errors import StorageError
from ..._rules.dtypes import Array
from ..._rules.shapes import distinct


def shares_memory(a: Array, b: Array) -> bool:
    return bool(np.shares_memory(a, b))


def may_overlap(target: Array, operand: object) -> bool:
    """True when in doubt: the exact answer can take exponential time, and a copy is harmless."""
    try:
        return isinstance(operand, np.ndarray) and np.shares_memory(target, operand, max_work=1000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def copied(operand: Array) -> Array:
    return np.broadcast_to(distinct(operand).copy(order="K"), operand.shape)


def _overlaps_itself(array: Array) -> bool:
    axes = sorted((abs(step), n) for n, step in zip(array.shape, array.strides, strict=True))
    reach, nested = array.itemsize, True
    for step, size in axes:
        nested &= size == 1 or step >= reach
        reach += step * (size - 1)
    if nested or reach < array.nbytes:
        return not nested
    # If any two elements overlap, then so do two that first differ, on some axis, by 0 and more.
    corners = (array[(0,) * axis] for axis in range(array.ndim))
    return any(shares_memory(corner[:1], corner[1:]) for corner in corners)


def check_target(name: str, target: Array) -> None:
    flags = target.flags
    if not flags.forc and _overlaps_itself(target) and flags.writeable:
        raise StorageError(
            f"elements of {name} share memory (shape {target.shape}, byte strides "
            f"{target.strides}), so it cannot be written to; copy it first"
        )
    if not flags.writeable:
        raise StorageError(f"{name} is read-only")

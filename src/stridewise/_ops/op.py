"""Running an op on any arrays: borrow them, call the kernel, hand back the caller's kind."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from .._errors import DTypeError, UnsupportedError
from .._hosts import Algebra, Host, borrow, host_of
from .._kernels import (
    LITERALS,
    Array,
    Destination,
    SortedIndex,
    as_array,
    check_out,
    check_target,
    copy_into,
    fit,
)

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]


# Whether a type of operand is no array, and reaches the kernels as it is.
_is_plain: Callable[[type], bool] = cache(
    lambda kind: issubclass(kind, (*LITERALS, SortedIndex, type(None)))
)


class Op:
    """One call of an op: its options, and three ways to serve it given its operands."""

    name: str
    # Each operand's shape. Set before `forward`, and only if gradients will be asked for.
    shapes: Sequence[tuple[int, ...]] = ()

    @property
    def reads_input(self) -> bool:
        """Whether the gradient reads the first operand, whose old values must then be kept."""
        return False

    def compute(self, destination: Destination, allocate: Allocate, *operands: Any) -> Any:
        """Call the kernel on borrowed operands. `allocate` makes a second result, if any."""
        raise NotImplementedError

    def on_device(self, *operands: Any, in_place: bool) -> Any:
        """The same by torch's own ops, when the first operand is a tensor off the CPU."""
        raise NotImplementedError

    def needs(self, operands: Sequence[Any], results: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        """Those of the operands and results that `gradients` reads, with None for the others."""
        return ()

    def gradients(
        self, xp: Algebra, grad: Any, wanted: Sequence[bool], *kept: Any
    ) -> Sequence[Any]:
        raise NotImplementedError

    def typed_like(self, tensor: Any, operand: Any) -> Any:
        """A list or scalar in the dtype that the kernel gave it."""
        literal = isinstance(operand, LITERALS)
        return fit(self.name, "an operand", operand, borrow(tensor).dtype) if literal else operand

    def keep(self, operands: Sequence[Any], results: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        """What `needs` lists. The framework cannot watch other kinds of array for changes before
        the backward pass, so those are copied."""
        host = host_of(operands[0])
        return [owned_by(host, self.name, item) for item in self.needs(operands, results, wanted)]

    def forward(self, operands: Sequence[Any], out: Any) -> Any:
        first, *others = operands
        host = host_of(first)
        made: list[Any] = []

        def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
            array, borrowed = host.allocate(shape, dtype)
            made.append(array)
            return borrowed

        target = None if out is None else host_of(out).borrow_to_write(self.name, out)
        if out is not None and first is out:
            input = target
        elif _is_plain(type(first)):
            input = _first_literal(self.name, first, target)
        else:
            input = host.borrow(first)
        for place, operand in enumerate(others):
            if not _is_plain(type(operand)):
                others[place] = host_of(operand).borrow(operand)
        self.compute(allocate if target is None else target, allocate, input, *others)
        if target is not None:
            host_of(out).wrote(out, target)
            made.append(out)
        # A kernel makes its main result last.
        return made[0] if len(made) == 1 else (made[1], made[0])


def _first_literal(op: str, value: Any, target: Array | None) -> Array:
    if not isinstance(value, LITERALS):
        raise DTypeError(f"{op}: the first argument must be an array, not {type(value).__name__}")
    return as_array(op, "input", value) if target is None else fit(op, "input", value, target.dtype)


def owned_by(host: Host, op: str, item: Any) -> Any:
    """An array of another kind as a copy of the host's kind."""
    if isinstance(item, SortedIndex | None) or host_of(item) is host:
        return item
    source = borrow(item)
    # Neither framework computes with every unsigned dtype. A list here is an index, even if empty.
    integral = source.dtype.kind in "iu" or isinstance(item, LITERALS)
    source = source.astype(np.int64 if integral else source.dtype.newbyteorder("="), copy=False)
    owned, borrowed = host.allocate(source.shape, source.dtype)
    copy_into(op, borrowed, source)
    return owned


def _shape_of(operand: Any) -> tuple[int, ...]:
    return () if _is_plain(type(operand)) else borrow(operand).shape


def _differentiate(op: Op, host: Host, operands: Sequence[Any], in_place: bool) -> Any:
    op.shapes = [_shape_of(operand) for operand in operands]
    target = operands[0]
    if in_place:
        check_target(op.name, "input", host.borrow_to_write(op.name, target))
    if in_place and op.reads_input:
        # Any operand may be a view of the target, and so be about to change.
        copies = [host.clone(x) if host_of(x) is host else x for x in operands]
        host.assign(op.name, target, host.record(op, copies, in_place=False))
        return target
    return host.record(op, operands, in_place)


def run_on_device(op: Op, operands: Sequence[Any], out: Any = None, in_place: bool = False) -> Any:
    results = op.on_device(*operands, in_place=in_place)
    if out is None or in_place:
        return results
    result, *rest = results if isinstance(results, tuple) else (results,)
    if host_of(out) is not host_of(result):
        raise UnsupportedError(
            f"{op.name}: out must be a torch tensor, as the input is off the CPU"
        )
    check_out(op.name, out, result.shape, result.dtype)
    out.copy_(result)
    return (out, *rest) if rest else out


def run(op: Op, operands: Sequence[Any], out: Any = None, in_place: bool = False) -> Any:
    """The op's result, of the first operand's kind. An in-place op has that operand as `out`."""
    host = host_of(operands[0])
    off_cpu = host.framework and host.off_cpu(operands[0])
    tracked = False
    for operand in operands if out is None else (*operands, out):
        owner = host_of(operand)
        if owner.framework and not (off_cpu and owner is host) and owner.tracks(operand):
            if owner is not host:
                raise UnsupportedError(
                    f"{op.name}: a {owner.name} operand needs a gradient, which a {host.name} "
                    f"result would drop; detach it, or make the first argument {owner.name} too"
                )
            tracked = True
    if off_cpu:
        return run_on_device(op, operands, out, in_place)
    if not tracked:
        return op.forward(operands, out)
    if out is not None and not in_place:
        raise UnsupportedError(f"{op.name}: out= has no gradient, but an argument needs one")
    return _differentiate(op, host, operands, in_place)

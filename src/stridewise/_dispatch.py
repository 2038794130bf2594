"""One call's path: describe the operands once, find the cached plan, execute it, record it."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from ._backends.backend import Backend, Program
from ._backends.cpu import CPU, copy_into
from ._backends.cpu.overlap import check_target
from ._errors import UnsupportedError
from ._hosts import HOSTS, Host
from ._hosts.host import Operands
from ._primitives.derivative import Derivative
from ._primitives.primitive import Primitive, Spec
from ._rules.dtypes import INT64, Array, native_dtype


def run(primitive: Primitive, operands: Operands, out: Any = None) -> Any:
    """The result, of the first operand's kind, or a tuple of it and an integer array."""
    host = HOSTS[type(operands[0])]
    backend: Backend = CPU
    # Nearly every call has only plain arrays of one kind, and those need no closer look.
    arrays = host.borrow_own(operands) if out is None else None
    target: Any = None
    if arrays is None:
        host, backend = _choose(primitive, host, operands, out)
        arrays, target = _read(primitive, backend, operands, out)
        if backend is not CPU:  # the framework differentiates any move to the device
            operands = tuple(arrays)
    if primitive.in_place:
        out, target = operands[0], arrays[0]
        host.check_writable(out)

    if host.framework and (tracked := host.tracked(operands)):
        return _recorded(primitive, host, backend, operands, arrays, tracked, out)
    results = backend.program(primitive, host, arrays, target).execute(arrays, target)
    if out is not None:
        if backend is CPU:
            HOSTS[type(out)].wrote(out, target)
        return out if len(results) == 1 else (out, results[1])
    return results[0] if len(results) == 1 else tuple(results)


def _choose(primitive: Primitive, host: Host, operands: Operands, out: Any) -> tuple[Host, Backend]:
    """The kind of the result, and who computes it."""
    named = dict(zip(primitive.roles, operands, strict=True), out=out)
    owners = {name: HOSTS[type(operand)] for name, operand in named.items()}
    host = next((owner for owner in owners.values() if owner.lazy), host)
    for name, owner in owners.items():
        if (
            owner.framework
            and (owner is not host or name == "out")
            and owner.tracked((named[name],))
        ):
            if owner is host:
                raise _no_gradient_through_out()
            raise UnsupportedError(
                f"{primitive.name_of(name)} needs a gradient, which a {host.name} result would "
                f"drop; detach it, or make the first argument {owner.name} too"
            )
    # Each of these imports its library, so it waits until that has been seen.
    if host.lazy:
        return host, import_module("._backends.dask.lazy_forms", __package__).DASK
    if host.off_cpu(operands[0]):
        return host, import_module("._backends.torch_ops", __package__).TORCH_OPS
    return host, CPU


def _no_gradient_through_out() -> UnsupportedError:
    return UnsupportedError("out= has no gradient, but an argument needs one")


def _read(
    primitive: Primitive, backend: Backend, operands: Operands, out: Any
) -> tuple[list[Any], Any]:
    """The operands and `out`, as the backend takes them."""
    if primitive.in_place:
        backend.check_updatable(primitive, operands[0])
    if out is None:
        return backend.read(primitive, operands), None
    target = backend.adopt_target(out)
    arrays = backend.read(primitive, operands, target)
    if out is operands[0]:
        arrays[0] = target
    return arrays, target


def _recorded(
    primitive: Primitive,
    host: Host,
    backend: Backend,
    operands: Operands,
    arrays: Sequence[Any],
    tracked: tuple[bool, ...],
    out: Any,
) -> Any:
    """The call as a node of the framework's autograd graph."""
    target = None if out is None else arrays[0]
    if out is not None and not primitive.in_place:
        raise _no_gradient_through_out()
    program = backend.program(primitive.recorded, host, arrays, target)
    derivative = program.derivatives.get(tracked) or _derivative(program, tracked)
    if out is not None:
        if backend is CPU:
            check_target("input", arrays[0])
        host.check_recordable(out)
        reads_target = any(place == 0 for _, place in derivative.saved)
        if reads_target or not host.records_in_place:
            return _through_a_copy(primitive, host, operands, reads_target)

    # What the gradient reads of the operands is settled before anything is written.
    values = list(operands)
    for _, place in derivative.saved:
        if place < len(operands) and HOSTS[type(operands[place])] is not host:
            values[place] = _owned_by(host, arrays[place])
    results = program.execute(arrays, target)
    if out is not None:
        if backend is CPU:
            host.wrote(out, arrays[0])
        results = (out,)
    values += results
    saved = [values[place] for _, place in derivative.saved]
    constants = {name: arrays[place] for name, place in derivative.constants}
    return host.record(derivative, operands, results, saved, constants)


def _derivative(program: Program, tracked: tuple[bool, ...]) -> Derivative:
    return program.derivatives.setdefault(tracked, Derivative(program.plan, tracked, run))


def _through_a_copy(primitive: Primitive, host: Host, operands: Operands, keep: bool) -> Any:
    """An in-place op as its other form and an assignment. With `keep`, the gradient reads the
    operands, any of which may be a view of the target, and so be about to change."""
    copies = tuple(host.clone(x) if keep and HOSTS[type(x)] is host else x for x in operands)
    host.assign(operands[0], run(primitive.along(primitive.dim, in_place=False), copies))
    return operands[0]


def _owned_by(host: Host, array: Array) -> Any:
    """A copy of the host's kind, since a framework cannot watch other arrays for changes."""
    # Neither framework computes with every unsigned dtype.
    dtype = INT64 if np.issubdtype(array.dtype, np.integer) else native_dtype(array.dtype)
    owned, borrowed = host.allocator(Spec(array.shape, dtype))()
    copy_into(borrowed, array.astype(dtype, copy=False))
    return owned

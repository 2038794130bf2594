"""Runs one call: reads the operands, chooses a backend, finds or makes the cached plan, executes
it, and records it for autograd."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from ._backends.backend import Backend, Program, signature
from ._backends.cpu import CPU, copy_into
from ._backends.cpu.overlap import check_target
from ._errors import StridewiseError, UnsupportedError
from ._frameworks import FRAMEWORKS, NUMPY, Framework
from ._frameworks.framework import Operands
from ._primitives.derivative import Derivative
from ._primitives.primitive import Primitive, Role, Spec
from ._rules.alignment import check_aligned, is_labelled
from ._rules.dataframes import refuse_categorical
from ._rules.dtypes import FLOAT64, INT64, Array, native_dtype
from ._rules.reducers import MAX, MIN, SUM


def run(primitive: Primitive, operands: Operands, out: Any = None) -> Any:
    """Run a primitive. Returns its result, or a tuple if it has several."""
    framework = FRAMEWORKS[type(operands[0])]
    backend: Backend = CPU
    target: Any = None
    # Fast path: nearly every call has only plain CPU arrays of one framework.
    arrays = own = framework.borrow_own(operands) if out is None else None
    if arrays is None:
        check_labels(primitive, operands)
        framework, backend = _choose(primitive, framework, operands, out)
        if out is None and not primitive.in_place:
            operands = framework.promoted(operands) or operands
        arrays, target = _read(primitive, backend, operands, out)
        if backend is CPU:
            for owner in {framework, FRAMEWORKS[type(out)]}:
                owner.check_result()
        elif backend.uses_frameworks_ops(framework):
            return backend.as_frameworks_ops(primitive, framework, arrays, target)
        else:  # the framework differentiates any move to the device
            operands = tuple(arrays)
    if primitive.in_place:
        out, target = operands[0], arrays[0]
        if framework.has_autograd or own is None:
            framework.check_writable(out)

    tracked = framework.has_autograd and framework.tracked(operands)
    if tracked:
        primitive = primitive.recorded
    key = signature(primitive, framework, arrays, target)
    program = backend.programs.get(key)
    if program is None:
        if own and out is None and (promoted := framework.promoted(operands)):
            return run(primitive, promoted)
        program = backend.add_program(key, primitive, framework, arrays, target)
    if own is None and (labelled := framework.labelled(primitive.name, program.execute)):
        program = replace(program, execute=labelled)
    if not tracked:
        if out is target:
            results = program.execute(arrays, target)
        else:  # `target` is a NumPy view of `out`
            results = (out, *_write(program, arrays, out, target)[1:])
        return results[0] if len(results) == 1 else results

    if out is not None and not primitive.in_place:
        raise _no_gradient_through_out()
    derivative = program.derivatives.get(tracked) or _derivative(program, tracked)
    if own is None:
        operands = _in_saved_form(derivative, framework, operands, arrays)
    if out is None:
        return framework.record(derivative, operands, program.execute(arrays, None))
    return _record_in_place(program, derivative, framework, backend, operands, arrays)


def check_labels(primitive: Primitive, operands: Operands) -> None:
    """Refuse pandas or xarray operands whose labels disagree, and a max or min of a categorical."""
    given = {name: x for name, x in zip(primitive.roles, operands, strict=True) if x is not None}
    if sum(map(is_labelled, operands)) > 1:
        axes = primitive.axes({name: getattr(x, "ndim", 1) for name, x in given.items()})
        names = {name: primitive.name_of(name) for name in given}
        check_aligned(
            {names[name]: x for name, x in given.items()},
            {names[name]: own for name, own in axes.items() if name in names},
        )
    reducers = getattr(primitive, "reducers", None) or [getattr(primitive, "reducer", SUM)]
    if MAX in reducers or MIN in reducers:
        for name, operand in given.items():
            if primitive.roles[name] is not Role.INDEX and FRAMEWORKS[type(operand)] is NUMPY:
                refuse_categorical(primitive.name_of(name), operand, is_index=False)


def _choose(
    primitive: Primitive, framework: Framework, operands: Operands, out: Any
) -> tuple[Framework, Backend]:
    """The framework that the result belongs to, and the backend that computes it."""
    named = dict(zip(primitive.roles, operands, strict=True), out=out)
    owners = {name: FRAMEWORKS[type(operand)] for name, operand in named.items()}
    framework = next((owner for owner in owners.values() if owner.lazy), framework)
    off_cpu = framework.off_cpu(operands[0])
    registered = framework.wants_registered_op(operands) and (
        out is None or owners["out"] is framework
    )
    for name, owner in owners.items():
        if owner is not framework or not (off_cpu or registered):
            owner.check_operand(named[name])
        if (
            owner.has_autograd
            and (owner is not framework or name == "out")
            and owner.tracked((named[name],))
        ):
            if owner is framework:
                raise _no_gradient_through_out()
            raise UnsupportedError(
                f"{primitive.name_of(name)} needs a gradient, which a {framework.name} result "
                f"would drop; detach it, or make the first argument {owner.name} too"
            )
    # These backends import Dask or torch, so each is loaded only when a call needs it.
    if framework.lazy:
        return framework, import_module("._backends.dask.lazy_forms", __package__).DASK
    if registered:
        return framework, import_module("._backends.registered", __package__).REGISTERED
    if off_cpu:
        return framework, import_module("._backends.decomposed", __package__).DECOMPOSED
    return framework, CPU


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


def _write(program: Program, arrays: Sequence[Any], out: Any, borrowed: Array) -> tuple[Any, ...]:
    wrote = FRAMEWORKS[type(out)].wrote
    try:
        results = program.execute(arrays, borrowed)
        wrote(out, borrowed)
    except (StridewiseError, MemoryError):  # these leave `out` unchanged
        raise
    except BaseException:  # Ctrl-C may come at any point, and torch must still hear of a write
        wrote(out, borrowed)
        raise
    return results


def _derivative(program: Program, tracked: tuple[bool, ...]) -> Derivative:
    return program.derivatives.setdefault(tracked, Derivative(program.plan, tracked, run))


def _in_saved_form(
    derivative: Derivative, framework: Framework, operands: Operands, arrays: Sequence[Any]
) -> Operands:
    """The operands, with those that the backward pass needs converted to a form it can keep."""
    kept = dict(zip(derivative.primitive.roles, operands, strict=True))
    for name, array in zip(derivative.primitive.roles, arrays, strict=True):
        if name in derivative.constants:
            kept[name] = array
        elif name in derivative.saved and FRAMEWORKS[type(kept[name])] is not framework:
            kept[name] = _owned_by(framework, array)
    return tuple(kept.values())


def _record_in_place(
    program: Program,
    derivative: Derivative,
    framework: Framework,
    backend: Backend,
    operands: Operands,
    arrays: Sequence[Any],
) -> Any:
    target, primitive = operands[0], derivative.primitive
    if backend is CPU:
        check_target("input", arrays[0])
    framework.check_recordable(target)
    if derivative.inputs[0] in derivative.saved:
        # The gradient reads the old values, and any operand may be a view of them.
        operands = tuple(
            framework.clone(x) if FRAMEWORKS[type(x)] is framework else x for x in operands
        )
    elif framework.records_in_place:
        if target is arrays[0]:
            program.execute(arrays, target)
        else:
            _write(program, arrays, target, arrays[0])
        return framework.record(derivative, operands, (target,))
    framework.assign(target, run(primitive.along(primitive.dim, in_place=False), operands))
    return target


def _owned_by(framework: Framework, array: Array) -> Any:
    """Copy a NumPy array to a tensor, since autograd detects changes only in its own tensors."""
    # Neither torch nor Paddle computes with every unsigned dtype.
    dtype = INT64 if np.issubdtype(array.dtype, np.integer) else native_dtype(array.dtype)
    if array.dtype.kind == "u" and array.max(initial=0) > np.iinfo(INT64).max:
        dtype = FLOAT64  # no valid index is so large, and other integers are read as floats
    owned, borrowed = framework.allocator(Spec(array.shape, dtype))()
    copy_into(borrowed, array.astype(dtype, copy=False))
    return owned

"""Every primitive as a `torch.library` op, for torch's tracers, transforms and dispatch modes.

Importing this registers them. A plain eager call never comes this way, which would triple its cost.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._errors import StridewiseError
from ..._frameworks.torch import private
from ..._frameworks.torch.tensors import FRAMEWORK, torch_dtype
from ..._listening import claim
from ..._primitives.aggregate import Aggregate
from ..._primitives.derivative import Derivative
from ..._primitives.primitive import Primitive
from ..backend import signature
from ..cpu import CPU
from ..decomposed import DECOMPOSED
from ..sorted_index import sorted_again
from .batching import batched
from .calls import REGISTERED, call_op, run
from .schemas import SCHEMAS, Schema

__all__ = ["REGISTERED"]


def _executed(schema: Schema, *arguments: Any) -> Any:
    primitive, operands = schema.call(arguments)
    backend = CPU if operands[0].is_cpu else DECOMPOSED
    try:
        arrays = backend.read(primitive, operands)
        if backend is CPU and isinstance(primitive, Aggregate):
            arrays[1:3] = map(sorted_again, arrays[1:3], _ignored_values(primitive))
        key = signature(primitive, FRAMEWORK, arrays, None)
        program = backend.programs.get(key) or backend.add_program(
            key, primitive, FRAMEWORK, arrays, None
        )
        return _returned([result.contiguous() for result in program.execute(arrays, None)])
    except StridewiseError as error:
        claim(error, primitive.name)
        raise


def _ignored_values(primitive: Aggregate) -> tuple[int | None, int | None]:
    return primitive.ignored_group, primitive.ignored_take


def _faked(schema: Schema, *arguments: Any) -> Any:
    primitive, operands = _read(schema, arguments)
    plan, _ = REGISTERED.plan(primitive, operands, None)
    return _returned(
        [operands[0].new_empty(x.shape, dtype=torch_dtype(x.dtype)) for x in plan.results]
    )


def _recorded(schema: Schema, *arguments: Any) -> Any:
    """An op's autograd kernel. Torch's `register_autograd` does not serve `torch.func`, and drops
    tangents silently."""
    primitive, operands = _read(schema, arguments)
    for operand in operands:
        if isinstance(operand, Tensor):
            FRAMEWORK.check_operand(operand)
    tracked = FRAMEWORK.tracked(operands)
    variant = primitive.recorded if tracked else primitive
    with private.below_autograd():
        results = call_op(variant, operands)
    if not tracked:
        return results
    derivative = Derivative(REGISTERED.plan(variant, operands, None)[0], tracked, run)
    with private.at_this_transforms_level():
        results = FRAMEWORK.record(derivative, operands, _as_tuple(results))
    return _as_tuple(results)[0] if schema.returns == "Tensor" else results


def _read(schema: Schema, arguments: tuple[Any, ...]) -> tuple[Primitive, tuple[Any, ...]]:
    primitive, operands = schema.call(arguments)
    return primitive, tuple(REGISTERED.read(primitive, operands))


def _returned(results: list[Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _as_tuple(results: Any) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


# The ops last only as long as this object does.
_LIBRARY = torch.library.Library("stridewise", "DEF")
for _schema in SCHEMAS:
    _name = f"stridewise::{_schema.name}"
    _LIBRARY.define(
        f"{_schema.name}({_schema.parameters}) -> {_schema.returns}",
        tags=(torch.Tag.pt2_compliant_tag,),
    )
    _LIBRARY.impl(_name, partial(_executed, _schema), "CompositeExplicitAutograd")
    _LIBRARY.impl(_name, partial(_recorded, _schema), "Autograd")
    torch.library.register_fake(_name, partial(_faked, _schema), lib=_LIBRARY)
    torch.library.register_vmap(_name, partial(batched, _schema), lib=_LIBRARY)

"""The kernels that only move elements, and so take any dtype in either byte order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _native as native
from ..._primitives.primitive import Plan
from ..._rules.dtypes import Array
from ..sorted_index import unsorted
from .results import Kernel


def copy(plan: Plan) -> Kernel:
    return lambda result, arrays: native.module.copy(result, arrays[0])


def gather_into(
    result: Array, table: Array, dim: int, index: Array, ignored: int | None, fill: Sequence[Array]
) -> None:
    """`fill` holds one array if there is an ignored value."""
    value = None if ignored is None else fill[0].astype(table.dtype)
    native.module.gather(result, table, dim, index, ignored=ignored, fill=value)


def gather(plan: Plan) -> Kernel:
    dim, ignored, spec = plan.primitive.dim, plan.primitive.rule.ignored, plan.operands["index"]

    def usual(result: Array, arrays: Sequence[Any]) -> None:
        input, index = arrays
        native.module.gather(result, input, dim, index)

    def general(result: Array, arrays: Sequence[Any]) -> None:
        input, index, *fill = arrays
        result, input, index = np.atleast_1d(result, input, unsorted(index))
        gather_into(result, input, dim, index, ignored, fill)

    if 0 in spec.shape:
        return lambda result, arrays: None
    plain = plan.shape("input") and spec.shape and not spec.presorted and ignored is None
    return usual if plain else general


def last_entry(plan: Plan) -> Kernel:
    dim, size, ignored = plan.primitive.dim, plan.primitive.size, plan.primitive.ignored
    return lambda result, arrays: native.module.last_entry(
        result, arrays[0], dim, slots=size, ignored=ignored
    )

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


def gather(plan: Plan) -> Kernel:
    dim, spec = plan.primitive.dim, plan.operands["index"]

    def usual(result: Array, arrays: Sequence[Any]) -> None:
        input, index = arrays
        native.module.gather(result, input, dim, index)

    def any_ranks(result: Array, arrays: Sequence[Any]) -> None:
        input, index = arrays
        usual(np.atleast_1d(result), np.atleast_1d(input, unsorted(index)))

    if 0 in spec.shape:
        return lambda result, arrays: None
    return usual if plan.shape("input") and spec.shape and not spec.presorted else any_ranks


def last_entry(plan: Plan) -> Kernel:
    dim, size = plan.primitive.dim, plan.primitive.size
    return lambda result, arrays: native.module.last_entry(result, arrays[0], dim, size)

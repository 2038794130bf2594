"""The kernels that only move elements, and so take any dtype in either byte order."""

import numpy as np

from ... import _native as native
from ..._primitives.primitive import Plan
from ..._rules.dtypes import Array
from ..sorted_index import SortedIndex, unsorted
from .results import Kernel


def copy(plan: Plan) -> Kernel:
    return lambda result, input: native.module.copy(result, input)


def gather(plan: Plan) -> Kernel:
    dim, index = plan.primitive.dim, plan.operands["index"]

    def usual(result: Array, input: Array, index: Array) -> None:
        native.module.gather(result, input, dim, index)

    def any_ranks(result: Array, input: Array, index: Array | SortedIndex) -> None:
        usual(*np.atleast_1d(result, input, unsorted(index)))

    if 0 in index.shape:
        return lambda result, input, index: None
    return usual if plan.shape("input") and index.shape and not index.presorted else any_ranks


def last_entry(plan: Plan) -> Kernel:
    dim, size = plan.primitive.dim, plan.primitive.size
    return lambda result, index: native.module.last_entry(result, index, dim, size)

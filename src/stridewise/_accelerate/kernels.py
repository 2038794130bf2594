"""Our kernels on torch tensors, for use below autograd: they record nothing, and bump no version.

A bad index or mismatched operands raise a `StridewiseError`, and change nothing.
"""

from typing import Any

import torch
from torch import Tensor

from .. import _native as native
from .._api.keys import read_in_memory
from .._backends.cpu import CPU
from .._backends.cpu.reductions import reducer_code
from .._backends.sorted_index import SortedIndex, unsorted
from .._frameworks.torch.tensors import FRAMEWORK, numpy_dtype
from .._primitives.copy import COPY
from .._primitives.gather import GATHER
from .._primitives.keyed import KEYED_GATHER, KEYED_SCATTER
from .._primitives.primitive import Primitive, Spec
from .._primitives.row_dot import ROW_DOT
from .._primitives.scatter import SCATTER
from .._rules.dtypes import Array
from .._rules.index_rule import BY_ELEMENT, BY_ROW
from .._rules.keys import read_key
from .._rules.reducers import SUM, Reducer
from .._rules.shapes import Shape

# A smaller tensor comes from the allocator's heap, and gains nothing from our reuse of memory.
LEAST_FRESH = 16 << 20


def borrowed(operand: Any) -> Any:
    """A NumPy view of a tensor. Anything else stays as it is."""
    if not isinstance(operand, Tensor):
        return operand
    views = FRAMEWORK.borrow_own((operand,))  # which is quicker, but serves only the usual case
    return FRAMEWORK.borrow(operand) if views is None else views[0]


def _run(primitive: Primitive, *operands: Any) -> Tensor:
    arrays = [borrowed(x) for x in operands]
    if not primitive.in_place:
        return CPU.compute(primitive, *arrays, framework=FRAMEWORK)
    CPU.compute(primitive, *arrays, out=arrays[0], framework=FRAMEWORK)
    return operands[0]


def empty(shape: Shape, dtype: torch.dtype) -> Tensor:
    """Over reused memory if it is large, which spares the page faults."""
    return FRAMEWORK.allocator(Spec(shape, numpy_dtype(dtype)))()[0]


def copy(tensor: Tensor) -> Tensor:
    """In C order."""
    if tensor.nbytes < LEAST_FRESH and tensor.is_contiguous():
        return tensor.clone(memory_format=torch.contiguous_format)
    return _run(COPY, tensor)


def is_all_ones(vector: Tensor) -> bool:
    values = borrowed(vector)
    if values[0] != 1 or not values.flags.c_contiguous:
        return False
    with FRAMEWORK.threads():
        return native.module.same_bytes(values[1:], values[:-1])


def index_select(table: Tensor, dim: int, index: Any) -> Tensor:
    return _run(GATHER.along(dim, rule=BY_ROW), table, index)


def gather(table: Tensor, dim: int, index: Tensor) -> Tensor:
    return _run(GATHER.along(dim, rule=BY_ELEMENT), table, index)


def scatter(base: Tensor, dim: int, index: Any, source: Tensor, **options: Any) -> Tensor:
    """By row if the index is 1-D, and otherwise by element. The options are those of `Scatter`."""
    rule = BY_ROW if index.ndim == 1 else BY_ELEMENT
    return _run(SCATTER.along(dim, rule=rule, **options), base, index, source, None)


def reduce(
    target: Tensor,
    start: Tensor | None,
    dim: int,
    groups: Array | SortedIndex,
    reducer: Reducer,
    table: Tensor,
    take: Array | SortedIndex | None = None,
    weight: Tensor | None = None,
) -> None:
    """Scatter `table[take] * weight` by row, in one pass. The target starts from `start`, or with
    none from its own values. The indices must be known to be in range."""
    result, source, first, scales = map(borrowed, (target, table, start, weight))
    with FRAMEWORK.threads():
        sort = groups.kernel_options(take, scales) if isinstance(groups, SortedIndex) else {}
        code, index = reducer_code(reducer, source.dtype), unsorted(groups)
        native.module.reduce(
            result,
            dim,
            index,
            source,
            reducer=code,
            start=first,
            weight=scales,
            take=unsorted(take),
            **sort,
        )


def row_dot(
    left: Tensor, left_index: Any, right: Tensor, right_index: Any, dim: int, shape: Shape
) -> Tensor:
    """The product of two gathers, summed to `shape`, which starts at `dim`."""
    return _run(ROW_DOT.along(dim, shape=shape), left, left_index, right, right_index)


def _key(table: Tensor, indices: list[Tensor | None]) -> tuple[Any, list[Any]]:
    """ATen lists None for a whole dim."""
    key = tuple(slice(None) if index is None else borrowed(index) for index in indices)
    return read_key(key, tuple(table.shape), read_in_memory, torch_rules=False)


def index(table: Tensor, indices: list[Tensor | None]) -> Tensor:
    key, arrays = _key(table, indices)
    return _run(KEYED_GATHER.along(0, key=key), table, *arrays)


def index_accumulate(
    base: Tensor, indices: list[Tensor | None], values: Tensor, in_place: bool
) -> Tensor:
    key, arrays = _key(base, indices)
    primitive = KEYED_SCATTER.along(0, key=key, reducer=SUM, in_place=in_place)
    return _run(primitive, base, values, *arrays)

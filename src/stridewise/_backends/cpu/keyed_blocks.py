"""A gather or a scatter by a whole key, as the plain kernel on one block of entries at a time.

A block's index arrays are combined into one flat index, which is short enough to stay in cache.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ... import _native as native
from ..._primitives.keyed import Keyed, KeyedScatter, trimmed
from ..._primitives.primitive import Plan
from ..._rules.dtypes import Array, in_unit, native_dtype
from ..._rules.index_rule import nowhere_if
from ..._rules.keys import Key
from ..._rules.shapes import Shape
from .moves import gather_into
from .reductions import named_slots, reducer_code
from .results import Kernel

BLOCK_ENTRIES = 1 << 17
# Values that must be cast, or that broadcast unevenly, are written out this many bytes at a time.
BLOCK_BYTES = 1 << 21

Box = tuple[slice, ...]


def _part(array: Array, dim: int, items: Sequence[Any]) -> Array:
    """`array[:, ..., *items]`, with the items from `dim` on."""
    key: Any = (*[slice(None)] * dim, *items, ...)
    part: Array = array[key]
    return part


def _boxes(shape: Shape, most: int) -> Iterator[Box]:
    """Parts of at most `most` entries that cover a shape, each the next stretch in C order."""
    inner = math.prod(shape[1:])
    if math.prod(shape) <= most:
        yield (slice(None),) * len(shape)
    elif inner <= most:
        for start in range(0, shape[0], most // inner):
            yield slice(start, start + most // inner), *[slice(None)] * (len(shape) - 1)
    else:
        for start in range(shape[0]):
            yield from ((slice(start, start + 1), *box) for box in _boxes(shape[1:], most))


def _merged_stride(array: Array, first: int, count: int) -> int | None:
    """The stride of `count` dims from `first` on, if they can be viewed as one."""
    dims = zip(array.shape[first : first + count], array.strides[first:], strict=False)
    stride, length = 0, 1
    for size, step in reversed([dim for dim in dims if dim[0] != 1]):
        if length > 1 and step != stride * length:
            return None
        stride, length = step if length == 1 else stride, length * size
    return stride


def _as_one_dim(array: Array, first: int, count: int) -> Array:
    """A view if the dims can merge, and otherwise a copy."""
    shape = array.shape
    return array.reshape(
        *shape[:first], math.prod(shape[first : first + count]), *shape[first + count :]
    )


class _Entries:
    """The index arrays of one call, and the flat index that they make."""

    def __init__(self, op: Keyed, shape: Shape, indices: Sequence[Array]) -> None:
        self.sizes, self.shape, self.ignored = op.key.indexed_sizes, shape, op.ignored_each
        self.indices = [x if x.shape == shape else np.broadcast_to(x, shape) for x in indices]
        self.steps = [math.prod(self.sizes[k + 1 :]) for k in range(len(self.sizes))]
        self.first_slot = 0

    def is_flat(self) -> bool:
        """Whether there is one index, which a plain kernel can take unless a value is negative."""
        return (
            len(self.indices) == 1
            and self.steps == [1]
            and _merged_stride(self.indices[0], 0, len(self.shape)) is not None
        )

    def flat(self, box: Box) -> Array:
        parts = [_part(index, 0, box) for index in self.indices]
        slots = np.empty(parts[0].shape if parts else (), np.int64)
        native.module.flatten_indices(
            slots,
            parts,
            sizes=self.sizes,
            steps=self.steps,
            ignored=self.ignored,
            first=self.first_slot,
        )
        return slots.reshape(-1)


def _lined_up(key: Key, array: Array) -> Array:
    """The key's view of an array, with the indexed dims side by side."""
    return _part(array, 0, key.basic()[:-1]).transpose(key.order)


def _with_gaps(view: Array, key: Key, entries: _Entries) -> Array:
    """View indexed dims that do not merge as one dim, which covers all their addresses and the gaps
    between, and so must only be read. Sets the steps of `entries` to match."""
    first, end = key.place, key.place + len(key.indexed)
    strides = [
        step if size > 1 else 0
        for size, step in zip(entries.sizes, view.strides[first:end], strict=True)
    ]
    unit = math.gcd(*strides) or 1
    entries.steps = [stride // unit for stride in strides]
    reaches = [(size - 1) * step for size, step in zip(entries.sizes, entries.steps, strict=True)]
    entries.first_slot = -sum(reach for reach in reaches if reach < 0)
    lowest = _part(view, first, [-1 if step < 0 else 0 for step in strides])
    shape = key.around((sum(map(abs, reaches)) + 1,))
    return as_strided(lowest, shape, (*view.strides[:first], unit, *view.strides[end:]))


def gather(plan: Plan) -> Kernel:
    op: Keyed = plan.primitive
    key, shape = op.key, op.index_shape(plan)
    dim, count, nowhere = key.place, len(key.indexed), nowhere_if(op.ignored)

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        if 0 in shape:
            return
        view, entries = _lined_up(key, arrays[0]), _Entries(op, shape, arrays[1 : 1 + count])
        fill = arrays[1 + count :]
        if view.size == 0 or _merged_stride(view, dim, count) is not None:
            table = _as_one_dim(view, dim, count)
        else:
            table = _with_gaps(view, key, entries)
        if entries.is_flat():
            with suppress(IndexError):  # a negative index raises here, but is valid below
                index = entries.indices[0].reshape(-1)
                whole = _as_one_dim(result, dim, len(shape))
                return gather_into(whole, table, dim, index, entries.ignored[0], fill)
        for box in _boxes(shape, BLOCK_ENTRIES):
            part = _as_one_dim(_part(result, dim, box), dim, len(shape))
            gather_into(part, table, dim, entries.flat(box), nowhere, fill)

    return kernel


def scatter(plan: Plan) -> Kernel:
    op: KeyedScatter = plan.primitive
    key, shape, given_dtype = op.key, op.index_shape(plan), plan.results[0].dtype
    dim, count, dtype = key.place, len(key.indexed), native_dtype(given_dtype)
    code, named = reducer_code(op.reducer, dtype), key.around(shape)
    values_shape = trimmed(plan.shape("values"), len(named))
    row_bytes = max(math.prod(key.around(())) * dtype.itemsize, 1)
    # A sum in half precision is rounded once, so all its entries must come in one block.
    in_one_block = op.reducer.accumulator(dtype) != dtype

    nowhere = nowhere_if(op.ignored)

    def reduce(table: Array, index: Array, values: Array, ignored: int | None = nowhere) -> None:
        source = _as_one_dim(values, dim, len(shape)).astype(dtype, copy=False)
        native.module.reduce(table, dim, index, source, reducer=code, ignored=ignored)

    def reduce_by_blocks(table: Array, entries: _Entries, values: Array) -> None:
        as_they_lie = values.dtype == dtype and _merged_stride(values, dim, len(shape)) is not None
        if as_they_lie and entries.is_flat() and _none_negative(entries):
            return reduce(table, entries.indices[0].reshape(-1), values, entries.ignored[0])
        most = BLOCK_ENTRIES if as_they_lie else min(BLOCK_ENTRIES, BLOCK_BYTES // row_bytes + 1)
        for box in _boxes(shape, math.prod(shape) if in_one_block else most):
            reduce(table, entries.flat(box), _part(values, dim, box))

    def kernel(result: Array, arrays: Sequence[Any]) -> None:
        input, values, *indices = arrays
        if values.dtype.kind in "mM":
            values = in_unit("values", values, dtype)
        if input is not result:
            native.module.copy(result, input)
        if 0 in shape:
            return
        view, entries = _lined_up(key, result), _Entries(op, shape, indices)
        values = values.reshape(values_shape)
        if values.nbytes < BLOCK_BYTES:  # so that a row that is repeated is cast once
            values = values.astype(dtype, copy=False)
        values = np.broadcast_to(values, named)
        if given_dtype == dtype and _merged_stride(view, dim, count) is not None:
            reduce_by_blocks(_as_one_dim(view, dim, count), entries, values)
        elif math.prod(shape) < math.prod(entries.sizes):  # work on a copy of the named slots
            slots, places = named_slots(entries.flat((slice(None),) * len(shape)), nowhere)
            where: Any = (*[slice(None)] * dim, *np.unravel_index(slots, entries.sizes))
            table = view[where].astype(dtype, copy=False)
            reduce(table, places, values)
            view[where] = table
        else:  # or of all the slots, which are fewer than the entries
            table = view.astype(dtype, order="C")
            reduce_by_blocks(_as_one_dim(table, dim, count), entries, values)
            view[...] = table

    return kernel


def _none_negative(entries: _Entries) -> bool:
    try:
        native.module.check_index(entries.indices[0], entries.sizes[0], ignored=entries.ignored[0])
    except IndexError:
        return False
    return True

"""Collects one call's tasks, and makes Dask arrays of them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import parse_bytes

from ..._errors import DTypeError, ShapeError
from ..._frameworks import borrow
from ..._native.reuse import keeping_nothing
from ..._native.threads import single_threaded
from ..._rules.dtypes import Array, native_order, same_dtype
from ..._rules.shapes import Shape
from .chunks import Box, Operand, Span, is_lazy, shape_of

# A value that exists once the graph runs: a reference to a task, or a task to run inside another.
Node: TypeAlias = Any


# Stands in a shape for a length that is not known until the chunk is there.
_ANY = -1


def _alone(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` on one thread and with no memory reuse. Dask already runs one task for each
    core, and counts on freed memory being free."""
    with single_threaded(), keeping_nothing():
        return function(*args)


def inline(function: Callable[..., Any], *args: Any) -> Node:
    """A step that runs inside each task that uses it."""
    return Task(None, _alone, function, *args)


def _as_declared(op: str, what: str, chunk: Any, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Check a chunk against the shape and dtype that its Dask array declares. Dask does not."""
    array = borrow(chunk)
    if array.ndim != len(shape) or any(
        n not in (_ANY, m) for n, m in zip(shape, array.shape, strict=True)
    ):
        raise ShapeError(
            f"{what} has shape {array.shape}, but its Dask array declares {shape}", op=op
        )
    if not same_dtype(array.dtype, dtype):
        raise DTypeError(
            f"{what} has dtype {array.dtype}, but its Dask array declares {dtype}", op=op
        )
    return array


def _cut(chunk: Array, part: tuple[slice, ...]) -> Array:
    """A copy, since a view would keep the whole chunk in memory without Dask's knowing."""
    return chunk[part].copy()


def _padded(piece: Array, own_shape: Shape, shape: Shape) -> Array:
    return np.broadcast_to(native_order(piece), own_shape).reshape(shape)


def _with_rank(piece: Array, lead: int, rank: int) -> Array:
    return native_order(piece).reshape(
        (1,) * lead + piece.shape + (1,) * (rank - lead - piece.ndim)
    )


def _as_result(block: Array, dtype: np.dtype[Any], scalar: bool) -> Array:
    return (block.reshape(()) if scalar else block).astype(dtype, copy=False)


class Graph:
    """One call's tasks. Their names hash all that decides them, so equal calls share their work."""

    def __init__(self, op: str, options: object, operands: Sequence[Operand]) -> None:
        self.op = op
        self._lazy = [operand.array for operand in operands if is_lazy(operand.array)]
        preferred = parse_bytes(dask.config.get("array.chunk-size"))
        self.given_chunk_bytes = max(operand.chunk_bytes for operand in operands)
        self._chunk_bytes: int = max(preferred, self.given_chunk_bytes)
        self._token = tokenize(op, repr(options), self._chunk_bytes, [x.token for x in operands])
        self._tasks: dict[Any, Any] = {}
        self._counts: Counter[str] = Counter()
        self._pieces: dict[tuple[str, Box], Node] = {}

    def slices_per_chunk(self, width: int, itemsize: int) -> int:
        """How long along `dim` a chunk of our making may be. Each slice also has an int64 slot."""
        return max(1, self._chunk_bytes // max(width * itemsize, 8))

    def _key(self, role: str) -> tuple[str, int]:
        self._counts[role] += 1
        return f"{self.op}-{role}-{self._token}", self._counts[role] - 1

    def add(self, role: str, function: Callable[..., Any], *args: Any) -> Node:
        key = self._key(role)
        self._tasks[key] = Task(key, _alone, function, *args)
        return TaskRef(key)

    def read(self, operand: Operand, box: Box) -> Node:
        """A box that lies within one chunk, in native byte order. Dims of size 1 stay so."""
        box = tuple((0, 1) if n == 1 else span for n, span in zip(operand.shape, box, strict=True))
        if (operand.name, box) not in self._pieces:
            own = box[operand.own_dims]
            cut = self._from_chunk if is_lazy(operand.array) else self._from_memory
            if operand.unknown_dim is None:
                piece = inline(_padded, cut(operand, own), shape_of(own), shape_of(box))
            else:
                piece = inline(_with_rank, cut(operand, own), operand.own_dims.start, len(box))
            self._pieces[operand.name, box] = piece
        return self._pieces[operand.name, box]

    def _from_memory(self, operand: Operand, box: Box) -> Node:
        sizes = operand.array.shape  # an expanded dim is kept as one element
        part = (slice(None) if n == 1 else slice(*span) for n, span in zip(sizes, box, strict=True))
        key = self._key(operand.name)
        self._tasks[key] = DataNode(key, operand.array[(*part, ...)])
        return TaskRef(key)

    def _from_chunk(self, operand: Operand, box: Box) -> Node:
        number, sizes, part = [], [], []
        for edges, (start, stop) in zip(operand.edges[operand.own_dims], box, strict=True):
            k = bisect_right(edges, start, hi=len(edges) - 1) - 1
            number.append(k)
            sizes.append(edges[k + 1] - edges[k])
            part.append(slice(start - edges[k], stop - edges[k]))
        what = f"chunk {tuple(number)} of {operand.name}"
        key = (operand.array.name, *number)
        whole = tuple(sizes) == shape_of(box)
        if operand.unknown_dim is not None:
            sizes[operand.unknown_dim], part[operand.unknown_dim] = _ANY, slice(None)
        chunk = inline(_as_declared, self.op, what, TaskRef(key), tuple(sizes), operand.dtype)
        if whole:
            return chunk
        # A task of its own runs where the chunk lies, so that only the part travels.
        return self.add("cut", _cut, chunk, tuple(part))

    def array(
        self,
        blocks: Mapping[Box, Node],
        grid: Sequence[Sequence[Span]],
        dtype: np.dtype[Any],
        *,
        scalar: bool = False,
        suffix: str = "",
    ) -> Any:
        """The Dask array of these blocks. Call it once all the tasks have been added."""
        name, work = f"{self.op}{suffix}-{self._token}", f"{self.op}-work-{self._token}"
        numbers = product(*(range(len(parts)) for parts in grid))
        outputs = {}
        for number, box in zip(numbers, product(*grid), strict=True):
            key = (name,) if scalar else (name, *number)
            outputs[key] = Task(key, _as_result, blocks[box], dtype, scalar)
        inner = HighLevelGraph.from_collections(work, self._tasks, self._lazy)
        graph = HighLevelGraph(
            {**inner.layers, name: outputs},
            {**inner.dependencies, name: {work, *inner.dependencies[work]}},
        )
        chunks = () if scalar else tuple(shape_of(tuple(parts)) for parts in grid)
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))

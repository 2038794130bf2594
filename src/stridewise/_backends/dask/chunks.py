"""An op's arrays, lazy or not, and the places where they are cut into chunks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from ..._errors import ShapeError
from ..._rules.shapes import distinct

# A chunk's start and stop: on one dim, and on all of them.
Span = tuple[int, int]
Box = tuple[Span, ...]

# The most chunks that we may add along one dim. With more, the scheduler would seem to hang.
MAX_CHUNKS = 10_000


def is_lazy(value: Any) -> bool:
    return isinstance(value, da.Array)


class Unmeasured(da.Array):  # type: ignore[misc]
    """A Dask array that declares a length of 1 for each chunk along a dim where it knows none."""

    unknown_dim: int


class Operand:
    """An array whose shape is padded with 1s, `lead` of them in front, to the op's rank.

    A dim of size 1 broadcasts. An array in memory counts as one chunk, and is copied, as
    `dask.array.from_array` would: its owner may change or free it before the graph runs.
    """

    def __init__(self, name: str, array: Any, rank: int, lead: int = 0) -> None:
        self.name, self.dtype, self.ndim = name, array.dtype, array.ndim
        self.own_dims = slice(lead, lead + array.ndim)
        self.unknown_dim = array.unknown_dim if isinstance(array, Unmeasured) else None
        if is_lazy(array):
            self.array, chunks = array, array.chunks
            self.chunk_bytes = math.prod(array.chunksize) * array.itemsize
            content = array.name
        else:
            read_only_file = isinstance(array.base, np.memmap) and array.base.mode == "r"
            self.array = distinct(array) if read_only_file else distinct(array).copy()
            chunks, self.chunk_bytes = [(size,) for size in array.shape], 0
            # Dask hashes an array in memory order, so a transpose differs only by its strides.
            content = (np.atleast_1d(self.array), self.array.strides)
        padded = [*[(1,)] * lead, *chunks, *[(1,)] * (rank - lead - array.ndim)]
        self.edges = [list(accumulate(sizes, initial=0)) for sizes in padded]
        self.shape = tuple(edges[-1] for edges in self.edges)
        self.token = tokenize(name, content, str(self.dtype), self.ndim, self.edges)


def spans(size: int, dim: int, operands: Iterable[Operand], also: int = 0) -> list[Span]:
    """The range up to `size`, cut wherever any operand is, so that each part lies within one chunk
    of each. Chunks are only ever split, since joining them could add up to a whole array."""
    cuts = {also}.union(*(operand.edges[dim][:-1] for operand in operands))
    return list(pairwise([0, *sorted(cut for cut in cuts if 0 < cut < size), size]))


def cut_also_into(parts: Sequence[Span], lengths: Sequence[int]) -> list[Span]:
    cuts = {0, *(stop for _, stop in parts), *accumulate(lengths)}
    return list(pairwise(sorted(cuts))) or list(parts)


def shortened(parts: Sequence[Span], longest: int) -> list[Span]:
    """Split each span evenly into the fewest parts that are no longer than `longest`."""
    counts = [max(1, -((start - stop) // longest)) for start, stop in parts]
    if sum(counts) - len(parts) > MAX_CHUNKS:
        raise ShapeError(
            f"a dim of size {parts[-1][1]} would need {sum(counts)} chunks, but the limit is "
            f"{MAX_CHUNKS} more than it has. If that size is meant, raise Dask's array.chunk-size"
        )
    return [
        span
        for (start, stop), count in zip(parts, counts, strict=True)
        for span in pairwise(start + (stop - start) * k // count for k in range(count + 1))
    ]


def longest_of(parts: Sequence[Span]) -> int:
    return max(stop - start for start, stop in parts)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(stop - start for start, stop in box)


class Columns:
    """Where the dims other than `dim` are cut. A column is a box that is 1 long on `dim`."""

    def __init__(self, dim: int, grid: Sequence[Sequence[Span]]) -> None:
        self.dim = dim
        self.grid = [[(0, 1)] if d == dim else parts for d, parts in enumerate(grid)]
        # The elements in one slice of the widest column.
        self.width = math.prod(map(longest_of, self.grid))

    def __iter__(self) -> Iterator[Box]:
        return product(*self.grid)

    def box(self, column: Box, span: Span) -> Box:
        return (*column[: self.dim], span, *column[self.dim + 1 :])

    def grid_with(self, parts: Sequence[Span]) -> list[Sequence[Span]]:
        return [*self.grid[: self.dim], parts, *self.grid[self.dim + 1 :]]

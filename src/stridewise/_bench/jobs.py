"""The kinds of work that are timed, and how stridewise does each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import _api as ops
from .._rules.dtypes import Array

# One way to do a job, ready to be timed.
Call = Callable[[], Any]


class Job:
    def ours(self) -> Call:
        raise NotImplementedError

    def traffic(self, result: Array) -> int:
        """The bytes that must come from memory or go to it, if a cache spares all repeats."""
        raise NotImplementedError


@dataclass
class Permute(Job):
    input: Array
    order: tuple[int, ...]

    def ours(self) -> Call:
        return lambda: ops.contiguous(self.input.transpose(self.order))

    def traffic(self, result: Array) -> int:
        return 2 * result.nbytes


@dataclass
class Gather(Job):
    input: Array
    dim: int
    index: Array

    def ours(self) -> Call:
        return lambda: ops.gather(self.input, self.dim, self.index)

    def traffic(self, result: Array) -> int:
        return self.index.nbytes + min(self.input.nbytes, result.nbytes) + result.nbytes


class Select(Gather):
    def ours(self) -> Call:
        return lambda: ops.index_select(self.input, self.dim, self.index)


@dataclass
class Scatter(Job):
    input: Array
    dim: int
    index: Array
    source: Array
    reduce: str = "sum"

    def ours(self) -> Call:
        return lambda: ops.scatter_reduce(
            self.input, self.dim, self.index, self.source, self.reduce
        )

    def traffic(self, result: Array) -> int:
        return self.index.nbytes + self.source.nbytes + 2 * result.nbytes


@dataclass
class IndexAdd(Scatter):
    alpha: float = 1

    def ours(self) -> Call:
        return lambda: ops.index_add(
            self.input, self.dim, self.index, self.source, alpha=self.alpha
        )


@dataclass
class Aggregate(Job):
    """Edge e carries row take[e] to row groups[e]. With `reused`, both come sorted."""

    src: Array
    groups: Array
    take: Array
    reduce: str = "sum"
    weight: Array | None = None
    reused: bool = False

    def ours(self) -> Call:
        size = len(self.src)
        groups, take = (ops.Groups(x, size) if self.reused else x for x in (self.groups, self.take))
        return lambda: ops.aggregate(
            self.src, groups, self.reduce, size=size, take=take, weight=self.weight, fill=0
        )

    def traffic(self, result: Array) -> int:
        # Sorted, an edge needs only the number of its row, in 32 bits.
        edges = 4 * len(self.take) if self.reused else self.groups.nbytes + self.take.nbytes
        weights = 0 if self.weight is None else self.weight.nbytes
        return edges + weights + self.src.nbytes + result.nbytes


class Attention(Aggregate):
    """A sum weighted, head by head, by the softmax of `weight` in each group."""

    def ours(self) -> Call:
        def call() -> Any:
            size = len(self.src)
            assert self.weight is not None
            shares = ops.group_softmax(self.weight, self.groups, size=size)
            return ops.aggregate(self.src, self.groups, size=size, take=self.take, weight=shares)

        return call

"""Calls on torch tensors as a program makes them: straight after a matmul, or after idling."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import _api as ops
from .._errors import StridewiseError
from .._rules.dtypes import Array
from .bags import Bags
from .jobs import Call
from .timing import OURS, Cases, Outcome, medians
from .workloads import EDGES, NODES

WIDTH = 64
# Calls that follow a matmul are short and erratic, so they get this many times the rounds.
MORE_ROUNDS = 3
IDLE_SECONDS, QUICK_IDLE_SECONDS, IDLE_ROUNDS = 3, 0.1, 3

# Our call, and torch's spellings of it by name.
Contestants = tuple[Call, dict[str, Call]]


def _random(*shape: int) -> Any:
    """In torch's own memory, which is aligned as a model's tensors are, and NumPy's is not."""
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


class Layer:
    """A graph layer's operands. Each undirected edge carries a row both ways."""

    def __init__(self, edges: Array) -> None:
        ends = torch.tensor(edges.T, dtype=torch.int64)
        self.take, self.groups = ends.flatten(), ends.flip(0).flatten()
        self.size = int(edges.max()) + 1
        self.features, self.matrix = _random(self.size, WIDTH), _random(WIDTH, WIDTH)
        self.hidden = self.features @ self.matrix

    def matmul(self) -> None:
        """Leaves torch's workers spinning, and `hidden` in their caches."""
        torch.mm(self.features, self.matrix, out=self.hidden)

    def _prebuilt_bags(self, weight: Any) -> dict[str, Call]:
        bags = partial(Bags, self.take, self.groups, self.size, weight)
        return {
            "embedding_bag": partial(bags(torch.int64), self.hidden),
            "embedding_bag, int32": partial(bags(torch.int32), self.hidden),
        }

    def aggregate(self, weighted: bool, reused: bool) -> Contestants:
        weight = _random(len(self.take)) if weighted else None
        groups, take = (ops.Groups(x, self.size) if reused else x for x in (self.groups, self.take))
        ours = partial(ops.aggregate, self.hidden, groups, size=self.size, take=take, weight=weight)
        return ours, self._prebuilt_bags(weight)

    def index_select(self) -> Contestants:
        return _selections(self.hidden, self.take)

    def index_add(self) -> Contestants:
        table, messages = self.hidden, _random(len(self.groups), WIDTH)
        expanded = self.groups[:, None].expand_as(messages)
        return partial(ops.index_add, table, 0, self.groups, messages), {
            "index_add": partial(table.index_add, 0, self.groups, messages),
            "scatter_add": partial(table.scatter_add, 0, expanded, messages),
        }


def _selections(table: Any, index: Any) -> Contestants:
    ours = partial(ops.index_select, table, 0, index)
    return ours, {"index_select": partial(table.index_select, 0, index)}


def _race(case: str, contestants: Contestants, before: Call, rounds: int) -> Outcome:
    ours, spellings = contestants
    theirs = {f"torch {name}": call for name, call in spellings.items()}
    for name, call in theirs.items():
        if not torch.allclose(ours(), call(), rtol=1e-3):  # torch may add in another order
            raise StridewiseError(f"{case}: {name} and stridewise give different results")
    times = medians({OURS: ours, **theirs}, rounds, before=before)
    return Outcome("steps", case, times.pop(OURS), times)


def _after_matmul(case: str, layer: Layer, make: Callable[[], Contestants], rounds: int) -> Outcome:
    return _race(case, make(), layer.matmul, MORE_ROUNDS * rounds)


def _after_idling(case: str, shrink: int, seconds: float, rounds: int) -> Outcome:
    table = _random(NODES // shrink, WIDTH)
    index = torch.randint(len(table), [EDGES // shrink], generator=torch.Generator().manual_seed(0))
    idle = partial(time.sleep, seconds)
    return _race(case, _selections(table, index), idle, min(rounds, IDLE_ROUNDS))


def step_cases(edges: Array, shrink: int) -> Cases:
    layer = Layer(edges)
    calls: dict[str, Callable[[], Contestants]] = {
        "sum, Groups": partial(layer.aggregate, weighted=False, reused=True),
        "weighted sum, Groups": partial(layer.aggregate, weighted=True, reused=True),
        "sum, raw index": partial(layer.aggregate, weighted=False, reused=False),
        "index_select": layer.index_select,
        "index_add": layer.index_add,
    }
    for call, make in calls.items():
        case = f"{call}, after a matmul"
        yield "steps", case, partial(_after_matmul, case, layer, make)
    seconds = IDLE_SECONDS if shrink == 1 else QUICK_IDLE_SECONDS
    case = f"1.17M rows of [169343,64], after {seconds} s idle"
    yield "steps", case, partial(_after_idling, case, shrink, seconds)

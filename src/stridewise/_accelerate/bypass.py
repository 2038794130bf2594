"""Running a model with no mode while all of its indexing is small.

The mode costs every op a microsecond or two, which a small model would feel. Autograd saves the
same tensors with it and without, so a wrong guess costs only time, even under `checkpoint`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .._frameworks.torch import private

# The elements that a model's largest indexing op must have for the mode to pay.
LEAST_WORTHWHILE = 1_000_000
# A call is taken to be small until its tensors are this much larger than those of one that was.
_MOST_GROWTH = 2.0
# A model may get a large index from anywhere, so one call in this many is watched all the same.
MOST_UNWATCHED_CALLS = 63
# Of the objects that are looked into, as a `Batch` is, for the tensors of one call.
_MOST_OBJECTS = 64
_READERS: list[tuple[type, Callable[[Any], Iterable[Any]]]] = [
    (dict, dict.values),
    (list, list.__iter__),
    (tuple, tuple.__iter__),
]
_NOT_DATA = (type, ModuleType, torch.nn.Module)


@dataclass
class _Small:
    """What is known of the calls that were small."""

    limits: tuple[float, ...] = (-1, -1, -1)
    # The dicts and names under which the model keeps indices of its own.
    kept: list[tuple[dict[str, Any], str]] = field(default_factory=list)
    calls_left: int = 0


class Bypass:
    def __init__(self, model: Any) -> None:
        self._owner = getattr(model, "__self__", model)
        self._small: dict[tuple[Any, bool], _Small] = {}

    def _kind(self) -> tuple[Any, bool]:
        return getattr(self._owner, "training", None) is True, torch.is_grad_enabled()

    def is_small(self, args: Any, kwargs: Any) -> bool:
        small = self._small.get(self._kind())
        if small is None or small.calls_left <= 0:
            return False
        small.calls_left -= 1
        return _within(_sizes(args, kwargs, small.kept), small.limits)

    def learn(self, args: Any, kwargs: Any, largest: int) -> None:
        """From a watched call, whose largest indexing op had this many elements."""
        small = self._small.setdefault(self._kind(), _Small())
        small.kept = _kept_indices(self._owner)
        sizes = _sizes(args, kwargs, small.kept)
        if largest < LEAST_WORTHWHILE:
            growth = min(_MOST_GROWTH, LEAST_WORTHWHILE / max(largest, 1))
            small.limits = tuple(map(max, small.limits, (size * growth for size in sizes)))
            small.calls_left = MOST_UNWATCHED_CALLS
        elif _within(sizes, small.limits):  # the guess would have been wrong
            small.limits = _Small().limits


def _within(sizes: Iterable[int], limits: Iterable[float]) -> bool:
    return all(size <= limit for size, limit in zip(sizes, limits, strict=True))


def _kept_indices(owner: Any) -> list[tuple[dict[str, Any], str]]:
    modules = owner.modules() if isinstance(owner, torch.nn.Module) else ()
    return [
        (attributes, name)
        for module in modules
        for attributes in (vars(module), private.buffers_of(module))
        for name, value in attributes.items()
        if isinstance(value, Tensor) and value.ndim and not value.is_floating_point()
    ]


def _sizes(args: Any, kwargs: Any, kept: list[tuple[dict[str, Any], str]]) -> tuple[int, int, int]:
    """The largest float tensor, the largest other tensor, and the largest integer."""
    floats = indices = integers = 0
    values = [*args, *kwargs.values(), *(attributes.get(name) for attributes, name in kept)]
    objects = 0
    for value in values:  # which grows as containers are opened
        if isinstance(value, Tensor):
            if value.is_floating_point():
                floats = max(floats, value.numel())
            else:
                indices = max(indices, value.numel())
        elif type(value) is int:
            integers = max(integers, value)
        elif objects < _MOST_OBJECTS and (contents := _contents(value)):
            objects += 1
            values += islice(contents, _MOST_OBJECTS)
    return floats, indices, integers


def _contents(value: Any) -> Iterable[Any]:
    """Read without running any of the object's own code."""
    for kind, read in _READERS:
        if isinstance(value, kind):
            return read(value)
    if isinstance(value, _NOT_DATA) or not type(value).__dictoffset__:
        return ()
    return object.__getattribute__(value, "__dict__").values()

"""The public functions by name, for the code that finds one without importing it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._listening import named, report
from .._primitives.primitive import Primitive


class Operation(NamedTuple):
    function: Callable[..., Any]
    primitive: Primitive | None  # with the options that the name fixes, and defaults for the rest


# `Tensor` has each of these as a method, and `explain` draws those whose primitive it knows.
OPERATIONS: dict[str, Operation] = {}


class Unwrapped(NamedTuple):
    """A public function and its name, before it is wrapped."""

    function: Callable[..., Any]
    name: str
    watched: bool

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.watched:
            return report(self.function, self.name, args, kwargs)
        return named(self.name)(self.function)(*args, **kwargs)


# By qualified name, since a compiled graph can hold only tensors and literals.
UNWRAPPED: dict[str, Unwrapped] = {}


def run_by_key(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return UNWRAPPED[key].run(args, kwargs)

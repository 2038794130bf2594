"""The table from each public op's name to its primitive, and the door that all calls pass."""

import sys
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from .._errors import StridewiseError
from .._hosts.untraced import COMPILER, DOORS, may_be_traced, untraced
from .._listening import claim, listeners, report
from .._native.reuse import empty_cache
from .._primitives.primitive import Primitive
from .result_types import Function

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])


class Operation(NamedTuple):
    function: Callable[..., Any]
    primitive: Primitive | None  # with the options that the name fixes, and defaults for the rest


# `Tensor` has each of these as a method, and `explain` draws those whose primitive it knows.
OPERATIONS: dict[str, Operation] = {}


def door(name: str) -> Callable[[F], F]:
    """A function's errors get this name, a listener sees it, and `torch.compile` stays out."""
    modules = sys.modules

    def decorate(function: F) -> F:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if listeners or (COMPILER in modules and may_be_traced()):
                return untraced(report, function, name, args, kwargs)
            try:
                return function(*args, **kwargs) if kwargs else function(*args)
            except StridewiseError as error:
                claim(error, name)
                raise
            except MemoryError:
                empty_cache()
                raise

        DOORS.add(cast(FunctionType, call).__code__)
        return cast(F, call)

    return decorate


def entry(primitive: Primitive | None) -> Callable[[F], F]:
    """Put a function behind a door, and enter it in the table."""

    def decorate(function: F) -> F:
        public = door(function.__name__)(function)
        OPERATIONS[function.__name__] = Operation(public, primitive)
        return public

    return decorate


def operation(primitive: Primitive) -> Callable[[Callable[Concatenate[Any, P], Any]], Function[P]]:
    """`entry`, for a function whose result is of its first argument's kind."""
    return cast(Any, entry(primitive))  # type: ignore[no-any-return]

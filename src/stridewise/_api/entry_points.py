"""The wrapper around each public function, which handles error names, `explain` and compiling."""

import sys
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from .._errors import StridewiseError
from .._frameworks.torch.untraced import (
    COMPILER,
    ENTRY_POINTS,
    is_being_traced,
    may_be_traced,
    untraced,
)
from .._listening import claim, listeners
from .._native.reuse import empty_cache
from .._primitives.primitive import Primitive
from .registry import OPERATIONS, UNWRAPPED, Operation, Unwrapped, run_by_key
from .types import Function

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])


def entry_point(name: str, *, watched: bool = True) -> Callable[[F], F]:
    """Wrap a function so that its errors start with `name` and `torch.compile` captures it whole.
    If `watched`, `explain` sees the call itself; otherwise it sees the calls made inside."""

    def decorate(function: F) -> F:
        key = f"{function.__module__}.{function.__qualname__}"
        UNWRAPPED[key] = Unwrapped(function, name, watched)

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if listeners or (COMPILER in sys.modules and may_be_traced()):
                if COMPILER in sys.modules and is_being_traced():
                    # The compiler runs imports while it traces, and this one registers our ops.
                    from .capture import captured

                    return captured(key, args, kwargs)
                return untraced(run_by_key, key, args, kwargs)
            try:
                return function(*args, **kwargs) if kwargs else function(*args)
            except StridewiseError as error:
                claim(error, name)
                raise
            except MemoryError:
                empty_cache()
                raise

        ENTRY_POINTS.add(cast(FunctionType, call).__code__)
        return cast(F, call)

    return decorate


def public_op(primitive: Primitive | None) -> Callable[[F], F]:
    """Wrap a function with `entry_point`, and list it in `OPERATIONS`."""

    def decorate(function: F) -> F:
        public = entry_point(function.__name__)(function)
        OPERATIONS[function.__name__] = Operation(public, primitive)
        return public

    return decorate


def operation(primitive: Primitive) -> Callable[[Callable[Concatenate[Any, P], Any]], Function[P]]:
    """`public_op`, typed as returning the same kind of array as the first argument."""
    return cast(Any, public_op(primitive))  # type: ignore[no-any-return]

"""What every public call passes through: its errors get its name, and `explain` can watch it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ._errors import StridewiseError

P = ParamSpec("P")
R = TypeVar("R")

# Replaces the call: it must run `function(*args, **kwargs)` and return the result.
Listener = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

# By thread id. Empty unless someone is recording, so that one truth test is the whole cost.
listeners: dict[int, Listener] = {}


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send this thread's observed calls to `listener`, or to nobody."""
    thread = threading.get_ident()
    previous = listeners.pop(thread, None)
    if listener is not None:
        listeners[thread] = listener
    try:
        yield
    finally:
        listeners.pop(thread, None)
        if previous is not None:
            listeners[thread] = previous


def report(function: Callable[..., R], op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
    """Make a call through this thread's listener. The calls inside it are not reported."""
    listener = listeners.get(threading.get_ident())
    try:
        if listener is None:
            return function(*args, **kwargs)
        with listening(None):
            result: R = listener(function, args, kwargs)
        return result
    except StridewiseError as error:
        claim(error, op)
        raise


def named(op: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Start the message of each of our errors with `op`, unless an inner call has named it."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return function(*args, **kwargs)
            except StridewiseError as error:
                claim(error, op)
                raise

        return call

    return decorate


def claim(error: StridewiseError, op: str) -> None:
    if error.op is None:
        error.restate(op)


def observed(function: Callable[P, R], op: str | None = None) -> Callable[P, R]:
    """Like `named`, by default with the function's own name, and a listener sees its calls."""
    name = op or function.__name__

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if listeners:
            return report(function, name, args, kwargs)
        try:
            return function(*args, **kwargs)
        except StridewiseError as error:
            claim(error, name)
            raise

    return call

"""Lets `explain` watch the calls of one thread, without the layers below knowing of it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

# Stands in for the call: it must run `function(*args, **kwargs)` and return the result.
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


def report(function: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
    """Make a call through this thread's listener. The calls inside it are not reported."""
    listener = listeners.get(threading.get_ident())
    if listener is None:
        return function(*args, **kwargs)
    with listening(None):
        result: R = listener(function, args, kwargs)
    return result


def observed(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a public function or method as one whose calls a listener sees."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if listeners:
            return report(function, args, kwargs)
        return function(*args, **kwargs)

    return call

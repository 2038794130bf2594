"""Puts an op's error for a bad index in the terms of the function that the user called."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import IndexRangeError


@contextmanager
def reworded(op: str, phrases: dict[str, str]) -> Iterator[None]:
    """The error stays the same object, which is how `explain` knows it for a step's failure."""
    try:
        yield
    except IndexRangeError as error:
        message = str(error).partition(": ")[2]
        for ours, theirs in phrases.items():
            message = message.replace(ours, theirs)
        error.args = (f"{op}: {message}",)
        raise

"""Puts an op's error for a bad index in the terms of the function that the user called."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from .._errors import IndexRangeError, OutOfRange


@contextmanager
def restated(**fields: Any) -> Iterator[None]:
    """Change these fields, and leave the error for the outer function to name. It stays the same
    object, which is how `explain` knows it for a step's failure."""
    try:
        yield
    except IndexRangeError as error:
        problem = error.problem
        error.restate(None, replace(problem, **fields) if isinstance(problem, OutOfRange) else None)
        raise

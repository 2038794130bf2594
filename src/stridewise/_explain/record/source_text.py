"""The source of running code, wherever Python keeps it."""

import ast
import linecache
import warnings
from types import CodeType
from typing import Any


def lines_of(code: CodeType, namespace: dict[str, Any]) -> list[str]:
    """Empty if there is no source."""
    lines = linecache.getlines(code.co_filename, namespace)
    # From Python 3.13.3, what was typed at the prompt or after -c is kept by code and not by name.
    by_code = getattr(linecache, "_getlines_from_code", None)
    return lines if lines or by_code is None else list(by_code(code))


def parsed(source: str) -> ast.Module:
    """Empty if the file was edited since, or is a notebook's magic."""
    try:
        # Python has already warned about this source once.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])

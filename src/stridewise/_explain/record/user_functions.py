"""Instruments functions that already exist, for as long as a recording lasts.

A function gets code that is compiled anew from its source, and keeps its globals and its closure.
"""

import __future__

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import lru_cache
from types import CodeType, FrameType

from . import proxies
from .instrumenting import HOOKS, compiled, instrument, obstacle_in, unseen_note, watched_nodes
from .reach import Reach, is_numpy_or_paddle, names_in, nested_code
from .source_text import lines_of, parsed

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@contextmanager
def instrumented(reach: Reach, note: Callable[[str], None]) -> Iterator[None]:
    originals = {}
    try:
        for function in reach.functions:
            code = function.__code__
            if HOOKS in names_in(code):
                continue
            source = "".join(lines_of(code, function.__globals__))
            found = _twin(code, code.co_filename, source)
            if isinstance(found, str):
                # A dataclass's methods, say, have no source and do no indexing.
                if reach.has_arrays and (source or not code.co_name.startswith("__")):
                    note(unseen_note(f"in {code.co_qualname}", found))
            elif HOOKS in names_in(found):
                function.__globals__.setdefault(HOOKS, proxies)
                originals[function], function.__code__ = code, found
        yield
    finally:
        for function, code in originals.items():
            function.__code__ = code


@lru_cache(maxsize=4096)
def _twin(code: CodeType, file: str, source: str) -> CodeType | str:
    """The instrumented code, or why there is none."""
    if not source:
        return "its source cannot be had"
    tree, imports, obstacle = _module(source)
    if obstacle:
        return obstacle
    flags = code.co_flags & __future__.annotations.compiler_flag
    for statement in tree.body:
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
        if not first <= code.co_firstlineno <= (statement.end_lineno or 0):
            continue
        # Python compiles a call on a name otherwise if it knows that to be imported. A notebook
        # compiles each statement alone.
        for before in (imports, ()):
            with suppress(SyntaxError, RecursionError, ValueError):
                pairs = _compiled_both_ways(before, statement, file, flags)
                if code in pairs:
                    return pairs[code]
    return "its code is not what its source compiles to, as after an edit or under pytest's asserts"


@lru_cache(maxsize=32)
def _module(source: str) -> tuple[ast.Module, tuple[ast.stmt, ...], str]:
    """Its tree, its imports outside functions, and what keeps it from being instrumented."""
    tree = parsed(source)
    imports, waiting = [], list[ast.AST](tree.body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            if getattr(node, "module", "") != "__future__":
                imports.append(node)
        elif not isinstance(node, (*_DEFINITIONS, ast.expr)):
            waiting += ast.iter_child_nodes(node)
    return tree, tuple(imports), obstacle_in(tree)


@lru_cache(maxsize=256)
def _compiled_both_ways(
    before: tuple[ast.stmt, ...], statement: ast.stmt, file: str, flags: int
) -> dict[CodeType, CodeType]:
    """From each function's code within a statement to its instrumented twin."""
    plain = ast.Module([*before, statement], [])
    rewritten = ast.Module([*before, deepcopy(statement)], [])
    instrument(rewritten)
    old, new = (nested_code(compiled(tree, file, flags)) for tree in (plain, rewritten))
    return dict(zip(old, new, strict=True))


def unseen_in_block(frame: FrameType, line: int) -> bool:
    """Whether a `with` block in running code has ops of NumPy's or Paddle's own.

    That code cannot be changed, unless it was instrumented before it began.
    """
    if HOOKS in frame.f_code.co_names:
        return False
    tree = _module("".join(lines_of(frame.f_code, frame.f_globals)))[0]
    blocks = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.With)
        and node.lineno <= line <= (node.items[-1].context_expr.end_lineno or 0)
    ]
    names = [_root_name(node) for block in blocks for node in watched_nodes(block)]
    values = frame.f_globals | dict(frame.f_locals)
    return any(is_numpy_or_paddle(values.get(name)) for name in (names if blocks else values))


def _root_name(node: ast.expr) -> str:
    while isinstance(node, ast.Call | ast.Subscript | ast.Attribute):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")

"""Rewrites the user's syntax tree so that NumPy's and Paddle's ops go through `proxies`.

Only a call is put around an expression that was already there, at that expression's position. So
the order of evaluation, the line numbers and the carets in a traceback all stay as they were.
"""

import ast
import builtins
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.machinery import ModuleSpec, SourceFileLoader
from os.path import basename
from types import CodeType, ModuleType
from typing import Any

from . import proxies
from .callers import is_users, parsed
from .proxies import WATCHED_ATTRIBUTES, WATCHED_CALLS, library_of_module

# The global under which instrumented code finds `proxies`.
HOOKS = "__explain__"

Watched = ast.Subscript | ast.Attribute | ast.Call


def unseen_note(where: str, reason: str) -> str:
    return f"NumPy's and Paddle's own ops {where} are not seen: {reason}."


def obstacle_in(tree: ast.Module) -> str:
    """Why this source must be left as it is, if it must."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [getattr(node, "module", None) or alias.name for alias in node.names]
            if any(name.partition(".")[0] == "numba" for name in names):
                return "it imports Numba, which would compile the recording too"
    return ""


def watched_nodes(tree: ast.AST) -> list[Watched]:
    nodes = [*_evaluated_nodes(tree)]
    names = set(WATCHED_CALLS) - vars(builtins).keys()
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and library_of_module(node.module or ""):
            names |= {alias.asname or "" for alias in node.names if alias.name in WATCHED_CALLS}
    found: list[Watched] = []
    for node in nodes:
        match node:
            case ast.Subscript(ctx=ast.Load() | ast.Store()):
                found.append(node)
            case ast.Attribute(ctx=ast.Load(), attr=name) if name in WATCHED_ATTRIBUTES:
                found.append(node)
            case ast.Call(func=ast.Attribute(attr=name)) if name in WATCHED_CALLS:
                found.append(node)
            case ast.Call(func=ast.Name(id=name)) if name in names:
                found.append(node)
    return found


def _evaluated_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """All but annotations, whose text may be kept, and patterns, which can hold no call."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        skipped = [getattr(node, field, None) for field in ("annotation", "returns", "pattern")]
        waiting += (child for child in ast.iter_child_nodes(node) if child not in skipped)


def instrument(tree: ast.AST) -> None:
    for node in watched_nodes(tree):
        if not isinstance(node, ast.Call):
            node.value = _through("array", node.value)
            continue
        callee = node.func
        if isinstance(callee, ast.Attribute) and callee.end_lineno not in (None, node.lineno):
            # As Python does for a method on a later line of a chain: the call starts at its name.
            node.lineno = callee.end_lineno or 0
            node.col_offset = max((callee.end_col_offset or 0) - len(callee.attr), 0)
        node.func = _through("function", callee)


def _through(hook: str, value: ast.expr) -> ast.expr:
    hooks = ast.copy_location(ast.Name(HOOKS, ast.Load()), value)
    function = ast.Attribute(
        hooks, hook, ast.Load(), lineno=value.lineno, col_offset=value.col_offset
    )
    return ast.copy_location(ast.Call(function, [value], []), value)


def compiled(tree: ast.Module, file: str, flags: int = 0) -> CodeType:
    # Python has already warned about this source once.
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(tree, file, "exec", flags, dont_inherit=True)
    return code


def instrumented_module(plain: CodeType, source: str, note: Callable[[str], None]) -> CodeType:
    """Code that imports its own hooks, to run in place of `plain`. Or that, with a note."""
    tree, where = parsed(source), f"in {basename(plain.co_filename)}"
    if obstacle := obstacle_in(tree):
        note(unseen_note(where, obstacle))
    if obstacle or not watched_nodes(tree):
        return plain
    instrument(tree)
    # A docstring and imports from __future__ must stay first.
    place = int(ast.get_docstring(tree, clean=False) is not None)
    while place < len(tree.body) and getattr(tree.body[place], "module", "") == "__future__":
        place += 1
    package, _, name = proxies.__name__.rpartition(".")
    importing = ast.ImportFrom(package, [ast.alias(name, HOOKS)], 0)
    tree.body.insert(place, ast.fix_missing_locations(importing))
    try:
        return compiled(tree, plain.co_filename)
    except RecursionError:
        note(unseen_note(where, "an expression in it is too deeply nested"))
        return plain


class _Finder:
    def __init__(self, wants: Callable[[str], bool], adjust: Callable[[ModuleSpec], None]) -> None:
        self._wants, self._adjust, self._thread = wants, adjust, threading.get_ident()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if threading.get_ident() != self._thread or not self._wants(name):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (one.find_spec(name, path, target) for one in later if hasattr(one, "find_spec"))
        if spec := next(filter(None, found), None):
            self._adjust(spec)
        return spec


@contextmanager
def _finding(finder: _Finder) -> Iterator[None]:
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)


def once_imported(name: str, then: Callable[[Any], None]) -> AbstractContextManager[None]:
    """Give the module to `then`: now if it is loaded, or else when this thread imports it."""
    if (loaded := sys.modules.get(name)) is not None:
        then(loaded)
        return nullcontext()

    def adjust(spec: ModuleSpec) -> None:
        loader: Any = spec.loader

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            if finder in sys.meta_path:
                then(module)

        if loader is not None:
            loader.exec_module = exec_module

    finder = _Finder(name.__eq__, adjust)
    return _finding(finder)


def instrumenting_imports(note: Callable[[str], None]) -> AbstractContextManager[None]:
    """Instrument each module of the user's that this thread imports. No such code is cached."""

    def adjust(spec: ModuleSpec) -> None:
        if type(spec.loader) is SourceFileLoader and is_users(spec.loader.path):
            spec.loader = _Loader(spec.name, spec.loader.path, note)

    return _finding(_Finder(bool, adjust))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, note: Callable[[str], None]) -> None:
        super().__init__(name, path)
        self._note: Callable[[str], None] | None = note

    def get_code(self, fullname: str) -> CodeType | None:
        # The module keeps its loader, which must not keep the recorder.
        plain, note, self._note = super().get_code(fullname), self._note, None
        if plain is None or note is None:
            return plain
        return instrumented_module(plain, self.get_source(fullname) or "", note)

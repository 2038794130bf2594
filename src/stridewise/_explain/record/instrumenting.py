"""Rewrites the user's syntax tree so that NumPy's and Paddle's ops go through `proxies`.

Only a call is put around an expression that was already there, at that expression's position. So
the order of evaluation, the line numbers and the carets in a traceback all stay as they were.
"""

import ast
import builtins
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from ..ops.advice import ignoring_warnings
from .callers import is_users, sides_of
from .proxies import OPERATORS, WATCHED_ATTRIBUTES, WATCHED_CALLS, library_of_module

# The global under which instrumented code finds `proxies`.
HOOKS = "__explain__"

Rewriter = Callable[[CodeType, str], CodeType]  # From a module's plain code and its source.
Watched = ast.Subscript | ast.Attribute | ast.Call | ast.BinOp | ast.Compare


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
            case ast.BinOp(op=op) | ast.Compare(ops=[op]) if _may_broadcast(node, op):
                found.append(node)
    return found


def _may_broadcast(node: ast.AST, op: ast.AST) -> bool:
    """A constant needs no picture, and Python may fold it while it compiles."""
    sides = sides_of(node)
    return bool(sides) and type(op) in OPERATORS and not any(map(_is_constant, sides[::-1]))


def _is_constant(node: ast.expr) -> bool:
    while isinstance(node, ast.BinOp) and _is_constant(node.right):
        node = node.left
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _evaluated_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """All but annotations, whose text may be kept, and patterns, which can hold no call."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        skipped = [getattr(node, field, None) for field in ("annotation", "returns", "pattern")]
        waiting += (child for child in ast.iter_child_nodes(node) if child not in skipped)


def instrument(tree: ast.AST) -> None:
    for node in watched_nodes(tree):
        if isinstance(node, ast.BinOp | ast.Compare):
            node.left = _through("array", node.left)
            continue
        if not isinstance(node, ast.Call):
            node.value = _through("array", node.value)
            continue
        callee = node.func
        if isinstance(callee, ast.Attribute) and callee.end_lineno not in (None, node.lineno):
            # As Python does for a method on a later line of a chain: the call starts at its name.
            node.lineno = callee.end_lineno or 0
            node.col_offset = max((callee.end_col_offset or 0) - len(callee.attr), 0)
        node.func = _through("function", callee)
    for parent in [*ast.walk(tree)]:
        for block in (getattr(parent, field, None) for field in ("body", "orelse", "finalbody")):
            if isinstance(block, list):
                block[:] = map(_watching_update, block)


def _watching_update(node: ast.stmt) -> ast.stmt:
    """`x -= y` becomes `if array(x) is x: x -= y`, and else `x = array(x).__isub__(y)`."""
    if not isinstance(node, ast.AugAssign) or not _may_broadcast(node, node.op):
        return node
    if any(isinstance(part, ast.Lambda | ast.comprehension) for part in ast.walk(node)):
        return node  # Its code would be compiled twice, and have no one plain twin.
    name, op = ast.unparse(node.target), OPERATORS[type(node.op)]
    proxy = f"{HOOKS}.array({name})"
    branch: Any = ast.parse(f"if {proxy} is {name}: pass\nelse: {name} = {proxy}.__i{op}__()").body[
        0
    ]
    for part in ast.walk(branch):
        ast.copy_location(part, node.target if isinstance(part, ast.Name) else node)
    branch.body[0], branch.orelse[0].value.args = node, [node.value]
    return branch  # type: ignore[no-any-return]


def _through(hook: str, value: ast.expr) -> ast.expr:
    hooks = ast.copy_location(ast.Name(HOOKS, ast.Load()), value)
    function = ast.Attribute(
        hooks, hook, ast.Load(), lineno=value.lineno, col_offset=value.col_offset
    )
    return ast.copy_location(ast.Call(function, [value], []), value)


def compiled(tree: ast.Module, file: str, flags: int = 0) -> CodeType:
    # Python has already warned about this source once.
    with ignoring_warnings():
        code: CodeType = compile(tree, file, "exec", flags, dont_inherit=True)
    return code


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


def instrumenting_imports(rewrite: Rewriter) -> AbstractContextManager[None]:
    """Instrument each module of the user's that this thread imports. No such code is cached."""

    def adjust(spec: ModuleSpec) -> None:
        if type(spec.loader) is SourceFileLoader and is_users(spec.loader.path):
            spec.loader = _Loader(spec.name, spec.loader.path, rewrite)

    return _finding(_Finder(bool, adjust))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, rewrite: Rewriter) -> None:
        super().__init__(name, path)
        self._rewrite: Rewriter | None = rewrite

    def get_code(self, fullname: str) -> CodeType | None:
        # The module keeps its loader, which must not keep the recorder.
        plain, rewrite, self._rewrite = super().get_code(fullname), self._rewrite, None
        if plain is None or rewrite is None:
            return plain
        return rewrite(plain, self.get_source(fullname) or "")

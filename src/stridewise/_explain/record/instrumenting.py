"""Rewrites the user's syntax tree so that NumPy's and Paddle's ops go through `proxies`.

Only a call is put around an expression that was already there, at that expression's position. So
the order of evaluation, the line numbers and the carets in a traceback all stay as they were. A
function that a call may run gets code compiled anew from its source, and keeps its closure.
"""

import __future__

import ast
import builtins
import gc
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from copy import deepcopy
from functools import lru_cache, partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from itertools import islice
from os.path import basename
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from ..ops.advice import ignoring_warnings
from . import proxies
from .callers import is_users, lines_of, parsed, sides_of
from .proxies import OPERATORS, WATCHED_CALLS, library_of_module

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
            case ast.Attribute(ctx=ast.Load(), attr=name) if name in proxies.WATCHED_ATTRIBUTES:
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
    template = f"if {proxy} is {name}: pass\nelse: {name} = {proxy}.__i{op}__()"
    branch: Any = ast.parse(template).body[0]
    for part in ast.walk(branch):
        ast.copy_location(part, node.target if isinstance(part, ast.Name) else node)
    branch.body[0], branch.orelse[0].value.args = node, [node.value]
    return branch  # type: ignore[no-any-return]


def _through(hook: str, value: ast.expr) -> ast.expr:
    hooks = ast.copy_location(ast.Name(HOOKS, ast.Load()), value)
    function = ast.Attribute(hooks, hook, ast.Load())
    function.lineno, function.col_offset = value.lineno, value.col_offset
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

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *failure: object) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)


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
    return finder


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


MOST_ITEMS = 100  # Of one list or dict that are looked through for functions.
MOST_OBJECTS = 100_000
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def is_numpy_or_paddle(value: object) -> bool:
    """Whether it is one of their arrays, modules or functions."""
    if type(value) is ModuleType:
        return library_of_module(vars(value).get("__name__", "")) is not None
    return proxies.library_of_array(value) is not None or proxies.identified(value) is not None


class Reach:
    """The user's functions that some objects lead to by name, or hold."""

    def __init__(self, roots: Iterable[object], names: Iterable[str] = ()) -> None:
        self.functions: list[FunctionType] = []
        self.has_arrays = False  # Whether NumPy or Paddle is within reach too.
        self._names = set(names)
        self._modules: list[ModuleType] = []
        seen: dict[int, object] = {}
        waiting = list(roots)
        while waiting and len(seen) < MOST_OBJECTS:
            if id(value := waiting.pop()) not in seen:
                seen[id(value)] = value
                waiting += self._parts(value)
            if not waiting:  # By now more names are known, which a module may have.
                members = (vars(one).get(name) for one in self._modules for name in self._names)
                waiting = [member for member in members if id(member) not in seen]

    def _parts(self, value: Any) -> Iterable[object]:
        """It runs none of the user's code: no property, and no `__getattr__`."""
        kind = type(value)
        if is_numpy_or_paddle(value):
            self.has_arrays = True
        elif kind is FunctionType:
            return self._function_parts(value)
        elif kind is ModuleType:
            if is_users(vars(value).get("__file__") or "<frozen>"):
                self._modules.append(value)
        elif kind in (list, tuple, dict) or kind.__module__ == "collections":
            return _items(value)
        elif kind in (MethodType, classmethod, staticmethod):
            return value.__func__, getattr(value, "__self__", None)
        elif kind is property:
            return value.fget, value.fset
        elif kind is partial:
            return value.func, value.args, value.keywords
        elif issubclass(kind, type):
            return [*vars(value).values(), *value.__bases__] if _is_users_class(value) else ()
        # A library's object matters if it is called, as a container of layers or a decorator is.
        elif (callable(value) or _is_users_class(kind)) and kind.__dictoffset__:
            return [kind, *object.__getattribute__(value, "__dict__").values()]
        elif _is_users_class(kind):
            return [kind]
        return ()

    def _function_parts(self, function: FunctionType) -> Iterator[object]:
        yield vars(function).get("__wrapped__")
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # Its variable has no value yet.
                yield cell.cell_contents
        if is_users(function.__code__.co_filename, function.__globals__.get("__name__") or ""):
            self.functions.append(function)
            names = names_in(function.__code__)
            self._names |= names
            yield function.__defaults__
            yield from map(function.__globals__.get, names)


def _items(container: Any) -> Iterable[object]:
    for kind in (dict, list, tuple):
        if issubclass(type(container), kind):
            items = dict.values(container) if kind is dict else kind.__iter__(container)
            return [*islice(items, MOST_ITEMS)]
    return ()


def _is_users_class(kind: type) -> bool:
    """A class that was typed at a prompt has a module with no file."""
    name = vars(kind).get("__module__")
    if type(name) is not str or name in sys.builtin_module_names:
        return False
    return is_users(getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or "<prompt>")


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that it and the functions within it name."""
    return {name for inner in nested_code(code) for name in inner.co_names}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from nested_code(constant)


class Instrumenter:
    """Instruments the user's code, and knows the plain code behind it, to put that back."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        # By twin, and by its file, which is no part of ==.
        self._plain: dict[tuple[CodeType, str], CodeType] = {}
        self._functions: list[FunctionType] = []
        self._defines_functions = False  # Then any object may hold instrumented code.

    def pair(self, plain: CodeType, twin: CodeType) -> None:
        for old, new in zip(nested_code(plain), nested_code(twin), strict=True):
            if HOOKS in names_in(new):
                self._plain[new, new.co_filename] = old
                self._defines_functions |= new is not twin and not new.co_name.endswith("comp>")

    def module(self, plain: CodeType, source: str) -> CodeType:
        """Code that imports its own hooks, to run in place of `plain`. Or that, with a note."""
        tree, where = parsed(source), f"in {basename(plain.co_filename)}"
        if obstacle := obstacle_in(tree):
            self._note(unseen_note(where, obstacle))
            return plain
        # A docstring and imports from __future__ must stay first.
        place = int(ast.get_docstring(tree, clean=False) is not None)
        while place < len(tree.body) and getattr(tree.body[place], "module", "") == "__future__":
            place += 1
        package, _, name = proxies.__name__.rpartition(".")
        importing = ast.ImportFrom(package, [ast.alias(name, HOOKS)], 0)
        try:
            instrument(tree)
            if HOOKS not in (getattr(node, "id", "") for node in ast.walk(tree)):
                return plain
            tree.body.insert(place, ast.fix_missing_locations(importing))
            self.pair(plain, twin := compiled(tree, plain.co_filename))
        except (RecursionError, ValueError):
            self._note(unseen_note(where, "an expression in it could not be rewritten"))
            return plain
        return twin

    @contextmanager
    def instrumenting(self, reach: Reach) -> Iterator[None]:
        """Of the functions within reach, and the modules that are imported meanwhile."""
        with ExitStack() as stack:
            stack.callback(self._restore)
            for function in reach.functions:
                self._instrument(function, reach.has_arrays)
            hide = partial(self._hide_from_numba, stack)
            stack.enter_context(once_imported("numba.core.event", hide))
            stack.enter_context(_Finder(bool, self._adjust_import))
            yield

    def _adjust_import(self, spec: ModuleSpec) -> None:
        """No instrumented code is cached."""
        if type(spec.loader) is SourceFileLoader and is_users(spec.loader.path):
            spec.loader = _Loader(spec.name, spec.loader.path, self.module)

    def _instrument(self, function: FunctionType, has_arrays: bool) -> None:
        code = function.__code__
        if HOOKS in names_in(code):
            return
        source = "".join(lines_of(code, function.__globals__))
        found = _twin(code, code.co_filename, source)
        if isinstance(found, str):
            # A dataclass's methods, say, have no source and do no indexing.
            if has_arrays and (source or not code.co_name.startswith("__")):
                self._note(unseen_note(f"in {code.co_qualname}", found))
        elif HOOKS in names_in(found):
            function.__globals__.setdefault(HOOKS, proxies)
            self.pair(code, found)
            self._functions.append(function)
            function.__code__ = found

    def _restore(self) -> dict[FunctionType, CodeType]:
        """Returns the instrumented code that each function had."""
        taken, files = dict[FunctionType, CodeType](), {file for _, file in self._plain}
        for one in gc.get_objects() if self._defines_functions else self._functions:
            if type(one) is FunctionType and (file := one.__code__.co_filename) in files:
                taken.setdefault(one, one.__code__)
                one.__code__ = self._plain.get((one.__code__, file), one.__code__)
        return taken

    def _hide_from_numba(self, stack: ExitStack, events: Any) -> None:
        """Numba reads bytecode, and only while it holds its lock. Then it finds the plain code."""
        restore, taken = self._restore, list[dict[FunctionType, CodeType]]()

        class Listener(events.Listener):  # type: ignore[misc]
            def on_start(self, event: Any) -> None:
                taken.append({} if taken else restore())  # The lock is re-entrant.

            def on_end(self, event: Any) -> None:
                for function, code in (taken.pop() if taken else {}).items():
                    function.__code__ = code

        stack.enter_context(events.install_listener("numba:compiler_lock", Listener()))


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


def _root_name(node: ast.AST) -> str:
    while isinstance(node, Watched):
        node = next(ast.iter_child_nodes(node))
    return getattr(node, "id", "")

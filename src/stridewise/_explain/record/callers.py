"""Finds the user's line behind a call, and reads their names for its arguments from the syntax.

A frame's `f_locals` would keep its arrays alive.
"""

import ast
import dis
import linecache
import sys
import sysconfig
from collections.abc import Callable, Sequence
from functools import lru_cache
from os.path import dirname
from pathlib import PurePath
from textwrap import dedent
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from ..._api.by_key import Selection
from ..ops.advice import ignoring_warnings
from ..step import Site, SourceLine

REMEMBERED_CODE = 1000
FORWARDER = "<explain>"
LONGEST_ARGUMENT = 40
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), dirname(dirname(dirname(__file__))))
LONGEST_NAME = 24
MOST_CODE_LINES = 4

# Every call to us passes through these on its way to the listener.
_OUR_WRAPPERS = (
    "stridewise._listening",
    "stridewise._api.registry",
    "stridewise._api.entry_points",
    "stridewise._frameworks.torch.untraced",
)
# PyTorch's own ways to a function mode, which are part of the op that was called.
_TORCH_WRAPPERS = tuple(
    f"torch.{name}"
    for name in ("overrides", "_tensor", "utils._device", "functional", "nn.functional")
)


@lru_cache(maxsize=4096)
def is_users(file: str, module: str = "") -> bool:
    """Whether this code is the user's own, and not Python's or an installed package's."""
    if module == "__main__":
        return True
    # A library may write code into a file elsewhere, as PyG does for each layer.
    package = getattr(sys.modules.get(module.partition(".")[0]), "__dict__", {}).get("__file__")
    return not any(map(_is_installed, filter(None, [file, package])))


def _is_installed(file: str) -> bool:
    path = PurePath(file)
    if file.startswith("<frozen") or not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return True
    return any(map(path.is_relative_to, _LIBRARY_FOLDERS))


class Span(NamedTuple):
    """The text of one expression, from a line and column to a line and column."""

    file: str
    start: tuple[int, int]
    end: tuple[int, int]

    def holds(self, other: "Span") -> bool:
        return self.file == other.file and self.start <= other.start and other.end <= self.end


# By the code's id, since hashing code is slow. Holding the code keeps that id its own.
_positions: dict[int, tuple[CodeType, list[Any]]] = {}


def running_span(frame: FrameType) -> Span:
    """`frame.f_lineno` scans the code each time, which makes a long script quadratic."""
    code = frame.f_code
    if (found := _positions.get(id(code))) is None:
        if len(_positions) >= REMEMBERED_CODE:
            _positions.clear()
        found = _positions[id(code)] = code, [*code.co_positions()]
    line, end_line, column, end_column = found[1][frame.f_lasti // 2]
    return Span(code.co_filename, (line or 0, column or 0), (end_line or 0, end_column or 0))


def operator_at(frame: FrameType) -> str:
    """Such as "+=", if the running write ends such a statement. It needs no source."""
    code = frame.f_code.co_code
    before = (at for at in range(frame.f_lasti - 2, -1, -2) if code[at] not in _BETWEEN)
    offset = next(before, 0)
    return _IN_PLACE.get(code[offset : offset + 2], "")


def forwarder_for(frame: FrameType) -> Callable[..., Any]:
    """A function `(f, args, kwargs)` that calls `f` from a frame with this one's file and line.

    A warning names the frame that made the call, and is shown once for each such place.
    """
    span = running_span(frame)
    return FunctionType(_forwarding_code(span.file, span.start[0]), frame.f_globals)


@lru_cache(maxsize=4096)
def _forwarding_code(file: str, line: int) -> CodeType:
    code = (lambda function, args, kwargs: function(*args, **kwargs)).__code__
    return code.replace(co_filename=file, co_firstlineno=line, co_name=FORWARDER)


class Caller(NamedTuple):
    frame: FrameType  # The nearest that is the user's.
    direct: bool = True  # False if `explain` or a library made the call.
    ours: FrameType | None = None  # The outermost of our own functions that led to the op.
    library: str = ""  # The package that the user's line called, if that ran the op.
    inner: FrameType | None = None  # Where in a library the op was called.
    loading: bool = False  # One of torch's own datasets or loaders made the call.

    @classmethod
    def above(cls, frame: FrameType, outside: FrameType, runner: CodeType) -> "Caller":
        """Walk up from `frame`. Past `runner`, the nearest user code is `outside`."""
        ours = inner = None
        library, loading = "", False
        while frame.f_code is not runner and frame.f_back is not None and frame is not outside:
            module = frame.f_globals.get("__name__") or ""
            package = module.partition(".")[0]
            if package == "stridewise":
                ours = frame if inner is None and module not in _OUR_WRAPPERS else ours
            elif is_users(frame.f_code.co_filename, module):
                break
            elif module not in _TORCH_WRAPPERS:
                # Every layer is called through torch's `Module`, whichever package it is from.
                if module != "torch.nn.modules.module" or not library:
                    library = package
                inner = inner or frame
                loading |= module.startswith("torch.utils.data.")
            frame = frame.f_back
        if frame.f_code is runner:
            return cls(outside, False, ours, library, inner, loading)
        return cls(frame, inner is None, ours, library, inner, loading)

    @property
    def line(self) -> SourceLine:
        return SourceLine(self.frame.f_code.co_filename, running_span(self.frame).start[0])

    @property
    def through_compat(self) -> bool:
        return bool(self.ours and self.ours.f_globals["__name__"].startswith("stridewise.compat."))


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
        with ignoring_warnings():
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


# The bytecode of each operator such as +=, and the instructions between that and its write.
_IN_PLACE = {
    bytes([one.opcode, one.arg or 0]): one.argrepr
    for one in dis.Bytecode("x += y; x -= y; x *= y; x /= y; x //= y; x %= y; x **= y")
    if one.opname == "BINARY_OP"
}
_BETWEEN = (dis.opmap["SWAP"], dis.opmap["CACHE"])


class _Expression(NamedTuple):
    node: Any  # A call, brackets, an attribute, or an operator with its two sides.
    other_side: ast.expr | None = None  # What it is assigned to, or what is assigned to it.
    term: ast.expr | None = None  # What += or its like brings to it.


def line_text(frame: FrameType) -> str:
    number = running_span(frame).start[0]
    return "".join(lines_of(frame.f_code, frame.f_globals)[number - 1 : number]).strip()


def site_of(
    caller: Caller, op: str, args: Sequence[Any], kwargs: dict[str, Any], roles: dict[str, Any]
) -> tuple[Site, dict[str, str]]:
    """Also, for a fix to quote, the source of each argument that has a short one."""
    frame = caller.frame
    lines = lines_of(frame.f_code, frame.f_globals)
    expression = _running(frame, "".join(lines)) if caller.direct else None
    if expression is None:
        return Site(caller.line, tuple(filter(None, [line_text(frame)]))), {}
    (node, other, term), nodes = expression, dict[str, ast.expr | None]()
    code = [line.rstrip("\n") for line in lines[node.lineno - 1 : node.end_lineno]]
    if len(code) > MOST_CODE_LINES:
        code = [line_text(frame)]
    if sides_of(node) or op.rpartition(".")[2] in _called(node):
        if caller.ours is not None:
            args, kwargs = _arguments_of(caller.ours, node)
        by_id = {id(value): text for value, text in _written(expression, args, kwargs)}
        nodes = {role: by_id.get(id(value)) for role, value in roles.items()}
        nodes |= {"out": None if op == "__setitem__" else other, "term": term}
    names = {role: name for role, one in nodes.items() if (name := _name(one))}
    sources = {role: _source(role, one) for role, one in nodes.items() if one}
    written = {role: text for role, text in sources.items() if len(text) <= LONGEST_ARGUMENT}
    text = dedent("\n".join(code)).rstrip()
    return Site(caller.line, tuple(text.split("\n")), names, is_update=bool(term)), written


def _source(role: str, node: ast.expr) -> str:
    """In a form that brackets or a method can follow. A key is as it stands in its brackets."""
    if role == "key":
        return ast.unparse(ast.Subscript(ast.Name(""), node))[1:-1]
    return ast.unparse(ast.Subscript(node, ast.Name("")))[:-2]


def sides_of(node: ast.AST) -> list[ast.expr]:
    """The two operands of an operator. For any other node, none."""
    match node:
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
            return [left, right]
        case ast.AugAssign(ast.Name() as left, _, right):
            return [left, right]
    return []


def _running(frame: FrameType, source: str) -> _Expression | None:
    span, expressions = running_span(frame), _expressions(source)
    # By its end: in a chain of methods over several lines, Python moves the start inwards.
    found = expressions.get((*span.start, *span.end)) or expressions.get(span.end)
    # What starts earlier only ends with it, as a `for` statement does with its body.
    if found is None or span.start < (found.node.lineno, found.node.col_offset):
        return None
    return found


@lru_cache(maxsize=32)
def _expressions(source: str) -> dict[tuple[int | None, ...], _Expression]:
    """By where they end. An operator shares that with its right side, so it is by its start too."""
    other_sides: dict[ast.AST | None, ast.expr | None] = {}
    terms, found = dict[ast.AST, ast.expr](), dict[tuple[int | None, ...], _Expression]()
    node: Any
    for node in ast.walk(parsed(source)):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            other_sides |= {node.value: target, target: node.value}
        elif sides_of(node):
            place = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
            found[place] = _Expression(node, other_sides.get(node))
        elif isinstance(node, ast.AugAssign):
            terms[node.target] = node.value
        elif isinstance(node, ast.Call | ast.Subscript | ast.Attribute):
            expression = _Expression(node, other_sides.get(node), terms.get(node))
            found[node.end_lineno, node.end_col_offset] = expression
    return found


def _called(node: ast.expr) -> tuple[str, ...]:
    if isinstance(node, ast.Subscript):
        return "__getitem__", "__setitem__"
    callee = node.func if isinstance(node, ast.Call) else node
    return (getattr(callee, "attr", None) or getattr(callee, "id", ""),)


def _arguments_of(frame: FrameType, node: ast.expr) -> tuple[Sequence[Any], dict[str, Any]]:
    """What one of our wrappers was given, which may be in another order than it passes on."""
    code, values = frame.f_code, frame.f_locals
    count = min(code.co_argcount, len(getattr(node, "args", ())))
    return [values.get(name) for name in code.co_varnames[:count]], dict(values)


def _written(
    expression: _Expression, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[tuple[Any, ast.expr | None]]:
    """Each argument, with how the user wrote it."""
    node, pairs = expression.node, list[tuple[Any, ast.expr | None]]()
    if isinstance(node, ast.Attribute):
        return [(args[0], node.value)]
    if sides := sides_of(node):
        return [*zip(args, sides, strict=False)]
    if isinstance(node, ast.Subscript):
        pairs += zip(args, [node.value, node.slice, expression.other_side], strict=False)
    else:
        pairs += zip(args, _positional(node, args), strict=False)
        pairs += [(kwargs[word.arg], word.value) for word in node.keywords if word.arg in kwargs]
    for value, written in pairs:  # It grows, so that the parts of a key are named too.
        if isinstance(written, ast.Tuple | ast.List) and isinstance(value, tuple | list):
            pairs += zip(value, written.elts, strict=False)
        elif isinstance(written, ast.Subscript) and isinstance(value, Selection):
            pairs += zip([value._x], getattr(written.value, "args", ()), strict=False)
            pairs.append((value._key, written.slice))
    return pairs


def _positional(node: ast.Call, args: Sequence[Any]) -> list[ast.expr]:
    plain = [arg for arg in node.args if not isinstance(arg, ast.Starred)]
    starred = len(plain) < len(node.args)
    if isinstance(node.func, ast.Attribute):
        if not starred and len(args) == len(plain) + 1:
            return [node.func.value, *plain]
        # With a star the count says nothing, but what is starred is a method's shape or dims.
        if starred and not plain and all(isinstance(arg, int) for arg in args[1:]):
            return [node.func.value]
    return [] if starred else plain


def _name(node: ast.expr | None) -> str | None:
    """Only what reads as a name: `x`, `self.w`, `x[0]` or `x.t()`, and not `zeros(3)`."""
    bare_call = isinstance(node, ast.Call) and not node.args and not node.keywords
    is_name = bare_call or isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
    return text if node and is_name and len(text := ast.unparse(node)) <= LONGEST_NAME else None

"""Finds the user's line behind a call, and reads their names for its arguments from the syntax.

A frame's `f_locals` would keep its arrays alive.
"""

import ast
import linecache
import sys
import sysconfig
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from os.path import dirname
from pathlib import PurePath
from textwrap import dedent
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..._api.by_key import Selection
from ..step import Site, SourceLine

REMEMBERED_SPANS = 10_000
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
_TORCH_WRAPPERS = ("torch.overrides", "torch._tensor", "torch.utils._device", "torch.nn.functional")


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
_spans: dict[tuple[int, int], tuple[CodeType, Span]] = {}


def running_span(frame: FrameType) -> Span:
    code = frame.f_code
    found = _spans.get((id(code), frame.f_lasti))
    if found is None:
        if len(_spans) >= REMEMBERED_SPANS:
            _spans.clear()
        position = next(islice(code.co_positions(), frame.f_lasti // 2, None))
        line, end_line, column, end_column = (number or 0 for number in position)
        span = Span(code.co_filename, (line, column), (end_line, end_column))
        found = _spans[id(code), frame.f_lasti] = code, span
    return found[1]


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
        return SourceLine(self.frame.f_code.co_filename, self.frame.f_lineno or 0)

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
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


_OPERATORS = {ast.Add: "+=", ast.Sub: "-=", ast.Mult: "*=", ast.Div: "/="}


@dataclass(frozen=True)
class _Expression:
    node: ast.Call | ast.Subscript | ast.Attribute
    other_side: ast.expr | None  # What it is assigned to, or what is assigned to it.
    operator: str


def line_text(frame: FrameType) -> str:
    number = frame.f_lineno or 0
    return "".join(lines_of(frame.f_code, frame.f_globals)[number - 1 : number]).strip()


def site_of(
    caller: Caller, op: str, args: Sequence[Any], kwargs: dict[str, Any], roles: dict[str, Any]
) -> Site:
    frame = caller.frame
    lines = lines_of(frame.f_code, frame.f_globals)
    expression = _running(frame, "".join(lines)) if caller.direct else None
    if expression is None:
        return Site(caller.line, tuple(filter(None, [line_text(frame)])))
    node, names = expression.node, {}
    code = [line.rstrip("\n") for line in lines[node.lineno - 1 : node.end_lineno]]
    if len(code) > MOST_CODE_LINES:
        code = [line_text(frame)]
    if op.rpartition(".")[2] in _called(node):
        if caller.ours is not None:
            args, kwargs = _arguments_of(caller.ours, node)
        written = {id(value): _name(text) for value, text in _written(expression, args, kwargs)}
        names = {role: name for role, value in roles.items() if (name := written.get(id(value)))}
        other = expression.other_side
        if op != "__setitem__" and not expression.operator and other and (target := _name(other)):
            names["out"] = target
    text = dedent("\n".join(code)).rstrip()
    return Site(caller.line, tuple(text.split("\n")), names, expression.operator)


def _running(frame: FrameType, source: str) -> _Expression | None:
    span = running_span(frame)
    # By its end: in a chain of methods over several lines, Python moves the start inwards.
    found = _expressions(source).get(span.end)
    # What starts earlier only ends with it, as a `for` statement does with its body.
    if found is None or span.start < (found.node.lineno, found.node.col_offset):
        return None
    return found


@lru_cache(maxsize=32)
def _expressions(source: str) -> dict[tuple[int | None, int | None], _Expression]:
    other_sides: dict[ast.AST | None, ast.expr | None] = {}
    operators: dict[ast.AST, str] = {}
    found = {}
    for node in ast.walk(parsed(source)):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            other_sides |= {node.value: target, target: node.value}
        elif isinstance(node, ast.AugAssign):
            operators[node.target] = _OPERATORS.get(type(node.op), "op=")
        elif isinstance(node, ast.Call | ast.Subscript | ast.Attribute):
            expression = _Expression(node, other_sides.get(node), operators.get(node, ""))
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
    if isinstance(node, ast.Subscript):
        pairs += zip(args, [node.value, node.slice, expression.other_side], strict=False)
    else:
        pairs += zip(args, _positional(node, args), strict=False)
        pairs += [(kwargs[word.arg], word.value) for word in node.keywords if word.arg in kwargs]
    for value, written in pairs:  # It grows, so that the parts of a key are named too.
        if isinstance(written, ast.Tuple) and isinstance(value, tuple):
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
    if node is None or not (
        bare_call or isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
    ):
        return None
    text = ast.unparse(node)
    return text if len(text) <= LONGEST_NAME else None

"""Finds the user's line behind a call, and their names for its arguments."""

import ast
import linecache
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from textwrap import dedent
from types import CodeType, FrameType
from typing import Any

from ..steps.site import Site, SourceLine

LONGEST_NAME = 24
MOST_CODE_LINES = 4

# Every call to us passes through these on its way to the listener.
_DOORS = ("stridewise._listening", "stridewise._api.table", "stridewise._hosts.untraced")


@dataclass(frozen=True)
class Caller:
    frame: FrameType  # The nearest that is neither ours nor torch's.
    ours: FrameType | None  # The outermost of our own functions on the way there.
    direct: bool  # False if `explain` itself made the call.
    loading: bool = False  # One of torch's own datasets or loaders made it.

    @classmethod
    def above(cls, frame: FrameType, top: CodeType, outside: FrameType) -> "Caller":
        """Walk up from `frame`. Past `top`, the nearest user code is `outside`."""
        ours, loading = None, False
        while frame.f_code is not top and frame.f_back is not None:
            module = frame.f_globals.get("__name__") or ""
            package = module.partition(".")[0]
            if package not in ("stridewise", "torch"):
                return cls(frame, ours, direct=True, loading=loading)
            loading |= module.startswith("torch.utils.data.")
            if package == "stridewise" and module not in _DOORS:
                ours = frame
            frame = frame.f_back
        return cls(outside, ours, direct=False, loading=loading)

    @property
    def line(self) -> SourceLine:
        return SourceLine(self.frame.f_code.co_filename, self.frame.f_lineno or 0)

    @property
    def through_compat(self) -> bool:
        return bool(self.ours and self.ours.f_globals["__name__"].startswith("stridewise.compat."))

    def text(self) -> str:
        return linecache.getline(self.line.file, self.line.number, self.frame.f_globals).strip()


@dataclass(frozen=True)
class _Expression:
    node: ast.Call | ast.Subscript | ast.Attribute
    target: ast.expr | None  # What it is assigned to.


class Sources:
    """Reads names from the syntax alone: a frame's `f_locals` would keep its arrays alive."""

    def __init__(self) -> None:
        self._files: dict[str, dict[tuple[int | None, int | None], _Expression]] = {}

    def site(
        self,
        caller: Caller,
        op: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        roles: dict[str, Any],
    ) -> Site:
        expression = self._running(caller.frame) if caller.direct else None
        if expression is None:
            return Site(caller.line, tuple(filter(None, [caller.text()])))
        node = expression.node
        code = linecache.getlines(caller.line.file)[node.lineno - 1 : node.end_lineno]
        if len(code) > MOST_CODE_LINES:
            code = [caller.text()]
        names = {}
        if _called(node) == op:
            if caller.ours is not None:
                args, kwargs = _arguments_of(caller.ours, node)
            written = {id(value): text for value, text in _written(node, args, kwargs) if text}
            names = {
                role: written[id(value)] for role, value in roles.items() if id(value) in written
            }
            if expression.target is not None and (target := _name(expression.target)):
                names["out"] = target
        return Site(caller.line, tuple(dedent("".join(code)).rstrip().split("\n")), names)

    def _running(self, frame: FrameType) -> _Expression | None:
        file = frame.f_code.co_filename
        if file not in self._files:
            self._files[file] = _expressions("".join(linecache.getlines(file, frame.f_globals)))
        positions = frame.f_code.co_positions()
        line, end_line, column, end_column = next(islice(positions, frame.f_lasti // 2, None))
        # By its end: in a chain of methods over several lines, Python moves the start inwards.
        found = self._files[file].get((end_line, end_column))
        # What starts earlier only ends with it, as a `for` statement does with its body.
        if found is None or (line or 0, column or 0) < (found.node.lineno, found.node.col_offset):
            return None
        return found


def _expressions(source: str) -> dict[tuple[int | None, int | None], _Expression]:
    try:
        # Python has already warned about this file once.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):  # The file was edited since, or is a notebook's magic.
        return {}
    targets: dict[ast.AST | None, ast.expr] = {}
    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            targets[node.value] = node.targets[0]
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr):
            targets[node.value] = node.target
        elif isinstance(node, ast.Call | ast.Subscript | ast.Attribute):
            found[node.end_lineno, node.end_col_offset] = _Expression(node, targets.get(node))
    return found


def _called(node: ast.expr) -> str | None:
    if isinstance(node, ast.Subscript):
        return "__getitem__"
    callee = node.func if isinstance(node, ast.Call) else node
    return getattr(callee, "attr", None) or getattr(callee, "id", None)


def _arguments_of(frame: FrameType, node: ast.expr) -> tuple[Sequence[Any], dict[str, Any]]:
    """What one of our wrappers was given, which may be in another order than it passes on."""
    code, values = frame.f_code, frame.f_locals
    count = min(code.co_argcount, len(getattr(node, "args", ())))
    return [values.get(name) for name in code.co_varnames[:count]], dict(values)


def _written(
    node: ast.Call | ast.Subscript | ast.Attribute, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[tuple[Any, str | None]]:
    """Each argument, with how the user wrote it."""
    if not isinstance(node, ast.Call):
        return [(args[0], _name(node.value))]
    plain = [arg for arg in node.args if not isinstance(arg, ast.Starred)]
    nodes = list(node.args)
    # With a star the count says nothing, but what is starred is a method's shape or dims.
    starred_shape = len(plain) < len(nodes) and not plain
    if isinstance(node.func, ast.Attribute) and (len(args) == len(nodes) + 1 or starred_shape):
        if starred_shape and not all(isinstance(arg, int) for arg in args[1:]):
            return []
        nodes.insert(0, node.func.value)
    elif len(plain) < len(nodes):
        nodes = []
    pairs = [*zip(args, nodes, strict=False)]
    pairs += [(kwargs[word.arg], word.value) for word in node.keywords if word.arg in kwargs]
    return [(value, _name(written)) for value, written in pairs]


def _name(node: ast.expr) -> str | None:
    """Only what reads as a name: `x`, `self.w`, `x[0]` or `x.t()`, and not `zeros(3)`."""
    bare_call = isinstance(node, ast.Call) and not node.args and not node.keywords
    if not bare_call and not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        return None
    text = ast.unparse(node)
    return text if len(text) <= LONGEST_NAME else None

"""Reads the user's names for a call's arguments from the syntax.

A frame's `f_locals` would keep its arrays alive.
"""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from textwrap import dedent
from types import FrameType
from typing import Any

from ..._api.by_key import Selection
from ..steps.site import Site
from .callers import Caller, running_span
from .source_text import lines_of, parsed

LONGEST_NAME = 24
MOST_CODE_LINES = 4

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

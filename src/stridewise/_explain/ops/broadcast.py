"""Arithmetic on arrays of different shapes, and matrix products whose shapes do not fit."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..._rules.dtypes import float_limits
from ..._rules.shapes import Shape, broadcast_shape
from ..arrays import is_array, numbers_of, shape_of, unreadable_in, values_of
from ..positions import Position, Source, broadcast_position
from ..render.scene import Drawing, Look, Paint
from ..render.words import letters, operand, ref
from ..snapshot import same_value, value_at
from ..step import Disagreement
from .advice import Advice, Fix
from .call import Call, Invocation
from .linked import Link, Linked
from .signatures import Library

REMEMBERED_COLUMNS = 64

# These leave a last dim of size 1 that the user did not ask for, unlike unsqueeze or keepdim.
_LEAVING_COLUMNS = re.compile("gather|take_along_.*|index_sample|linear|_*matmul_*|mm|dot")


def broadcasts(made: Invocation) -> bool:
    if len(made.args) != 2 or made.kwargs:
        return False
    if not all(is_array(x) or (type(x) is list and not unreadable_in(x)) for x in made.args):
        return False
    left, right = map(shape_of, made.args)
    return bool(left and right) and left != right


class StrayColumns:
    """The latest results whose last dim of size 1 was left by an op, and what was made of them.

    `p[:, None] - p` and `q.gather(1, a) - target` have the same shapes. Only this tells them apart.
    """

    def __init__(self) -> None:
        # By id, with a value to tell a later array of that id. A weak reference to a NumPy array
        # would keep it from being resized.
        self._firsts: dict[int, str] = {}

    def holds(self, x: Any) -> bool:
        return id(x) in self._firsts and is_array(x) and self._firsts[id(x)] == _signature(x)

    def note(self, made: Invocation, result: Any) -> None:
        if not is_array(result) or result.ndim < 2 or result.shape[-1] != 1:
            return
        passes_on = any(self.holds(x) and x.shape == result.shape for x in made.args)
        if self._firsts.pop(id(result), None) and made.args and made.args[0] is result:
            passes_on = True  # It was changed in place.
        if passes_on or _LEAVING_COLUMNS.fullmatch(made.op):
            self._firsts[id(result)] = _signature(result)
        if len(self._firsts) > REMEMBERED_COLUMNS:
            del self._firsts[next(iter(self._firsts))]


def _signature(x: Any) -> str:
    values = values_of(x)
    return f"{shape_of(x)} {values is not None and values.flat[:1].tolist()}"


def crossed_column(call: Call) -> Advice | None:
    shapes = {role: shape_of(call.arguments[role]) for role in ("input", "other")}
    flat, column = sorted(shapes, key=lambda role: len(shapes[role]))
    if not call.has_stray_column or shapes[column] != (*shapes[flat], 1) or prod(shapes[flat]) < 2:
        return None
    out = broadcast_shape([*shapes.values()])
    return Advice(
        f"Shapes {shapes['input']} and {shapes['other']} broadcast to {out}: every value of one "
        "meets every value of the other, and not only its own.",
        [Fix({column: f"{{{column}}}.squeeze(-1)"}, f"{{}}, for a result of shape {shapes[flat]}")],
    )


def trace_broadcast(call: Call, returned: Any, focus: Position | None) -> Linked:
    out, symbol = numbers_of(returned), call.arguments["symbol"]
    given = {role: numbers_of(call.arguments[role]) for role in ("input", "other")}
    stretched = {role: np.broadcast_to(one, out.shape) for role, one in given.items()}
    find = partial(_sources, {role: one.shape for role, one in given.items()})

    def link(role: str, at: Position) -> Link:
        terms = [one[(*at, None)] for one in stretched.values()]
        expected, real = getattr(np, call.like)(*terms).astype(out.dtype), out[(*at, None)]
        slack = float(float_limits(out.dtype).eps) ** 0.5 if out.dtype.kind in "fcV" else 0
        if not same_value(expected[0], real[0]) and not abs(expected - real) <= slack * abs(real):
            raise Disagreement
        sides = [ref(*source) for source in find(at)], [operand(value_at(one, 0)) for one in terms]
        formula = " = ".join(f" {symbol} ".join(side) for side in sides)
        return Link(0, [(name, at) for name in given], formula)

    axes = letters(out.ndim)
    sides = []
    for role, one in given.items():
        lined_up = zip(axes[-one.ndim :], one.shape, out.shape[-one.ndim :], strict=True)
        sides.append(ref(role, [axis if own == size else 0 for axis, own, size in lined_up]))
    words = Drawing(
        "Shapes line up from the right. A dim of size 1, or a missing one, is repeated to fit.",
        rule=f"{ref('out', axes)} = {f' {symbol} '.join(sides)}",
    )
    facts = Linked.trace(stretched, {"out": out}, link, words, focus)
    paints, captions = {}, {}
    for tone, (role, one) in enumerate(given.items(), 1):
        for at in facts.arrays[role].values:
            is_own = sum(at) == sum(broadcast_position(at, one.shape))
            paints[role, at] = Paint(Look.LIT if is_own else Look.HIDDEN, tone)
        if one.shape != out.shape:
            captions[role] = f"{one.shape}, as {out.shape}"
    meanings = {Look.HIDDEN: "repeated, with no copy"}
    return replace(facts, find=find, meanings=meanings, paints=paints, captions=captions)


def _sources(shapes: Mapping[str, Shape], at: Position) -> list[Source]:
    return [(role, broadcast_position(at, shape)) for role, shape in shapes.items()]


def unequal_sizes(call: Call) -> Advice | None:
    shapes = {role: shape_of(call.arguments[role]) for role in ("input", "other")}
    left, right = shapes.values()
    if (out := broadcast_shape([left, right])) is not None:
        why = f"The result has shape {out}, and cannot be written into input, of shape {left}."
        return Advice(why) if call.in_place and out != left else None
    pairs = enumerate(zip(left[::-1], right[::-1], strict=False), 1)
    dim, (a, b) = next((-n, pair) for n, pair in pairs if 1 not in pair and pair[0] != pair[1])
    small, large = sorted(shapes, key=lambda role: (len(shapes[role]), role == "input"))
    shape, full = shapes[small], shapes[large]
    changes = {f"[:{', None' * n}]": (*shape, *(1,) * n) for n in range(1, len(full))}
    if len(shape) > 1:
        changes = {"[..., None]": (*shape, 1), "[:, None]": (shape[0], 1, *shape[1:])}
        changes |= {".T": shape[::-1]} if len(shape) == 2 else {}
    return Advice(
        f"Lined up from the right, {left} and {right} have the sizes {a} and {b} in dim {dim}. "
        "Sizes must be equal, or one of them 1.",
        [
            Fix({small: f"{{{small}}}{text}"}, f"{{}}, of shape {changed}")
            for text, changed in changes.items()
            if broadcast_shape([changed, full]) == full
        ],
    )


def unequal_inner_sizes(call: Call) -> Advice | None:
    left = call.table_shape
    if call.op == "linear":
        outputs, inputs = shape_of(call.arguments["weight"])
        why = f"The layer takes {inputs:,} features, and the last dim of {left} has {left[-1]:,}."
        layer = f"a layer that takes {left[-1]:,}, as in Linear({left[-1]}, {outputs})"
        fix = Fix({"weight": f"{{weight}}.new_zeros({outputs}, {left[-1]})"}, layer)
        fix = Fix({"input": "{input}.flatten(1)"}) if prod(left[1:]) == inputs else fix
        return None if inputs == left[-1] else Advice(why, [fix])
    right = shape_of(call.arguments["other"])
    if call.library is Library.PADDLE and len(call.places) + len(call.rest) > 2:
        return None  # Its options transpose the operands.
    if left[-1] != (rows := right[-2:][0]):
        turn = ".mT" if max(len(left), len(right)) > 2 else ".T"
        says = {"other": "{input} @ {}", "input": "{} @ {other}"}
        return Advice(
            f"Each row of {left} has {left[-1]:,} values and each column of {right} has {rows:,}. "
            "A matrix product pairs them up, so they must be as many.",
            [Fix({role: f"{{{role}}}{turn}"}, text) for role, text in says.items()],
        )
    why = f"The batch dims, {left[:-2]} and {right[:-2]}, do not broadcast."
    return None if broadcast_shape([left[:-2], right[:-2]]) is not None else Advice(why)

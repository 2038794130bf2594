"""The ops that only move data: cat, stack, split, tile, where and their like.

None has a rule of its own here. The op is run again with each operand's cells numbered, and the
numbers that come out say where each result cell is from.
"""

import sys
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from ..._rules.dtypes import Array
from ..._rules.shapes import Shape, replaced
from ..arrays import is_array, numbers_of, results_in, shape_of
from ..positions import Position, Source, broadcast_position, unravel
from ..render.scene import Drawing
from ..render.words import ref
from ..snapshot import KEPT_INDEX
from ..step import Facts, Undrawn
from .advice import WHOLE_CALL, Advice, Fix, ignoring_warnings, roles_of
from .call import Call
from .linked import Link, Linked, check
from .signatures import Library

MOST_NUMBERED = 2**20  # Cells, in the operands or in the results.
MOST_PIECES = 6

_CHOOSERS = ("condition", "mask")
_SENTENCES = {
    "cat concat concatenate vstack hstack dstack column_stack": "The inputs are laid end to end.",
    "stack": "Each input becomes one slice along a new dim.",
    "split chunk tensor_split array_split hsplit vsplit": "The input is cut into pieces, in order.",
    "unbind unstack": "Each slice of the input becomes a result, without that dim.",
    "tile repeat": "The whole input is repeated, as tiles are laid.",
    "expand expand_as broadcast_to": "The input is repeated along each dim of size 1.",
    "roll": "The cells shift, and those that fall off one end come back at the other.",
    "flip": "The order of the cells is reversed.",
    "where": "A cell is input's where the condition is True, and other's where it is False.",
    "masked_fill masked_fill_": "A cell is value where the mask is True, and else stays input's.",
    "unfold": "Each window of the image is copied into one column.",
}


def _operands(call: Call) -> dict[str, Any]:
    roles = roles_of(call).items()
    return {role: x for role, x in roles if role.startswith("input") or role in ("other", "value")}


def _numbered_results(call: Call, operands: Mapping[str, Array], starts: list[int]) -> list[Array]:
    """Numbers start at 1, so that 0 is padding. They are floats, which every such op takes."""
    numbered = {}
    for (role, values), start in zip(operands.items(), starts, strict=False):
        numbers: Any = np.arange(start, start + values.size, dtype=float).reshape(values.shape)
        if not values.ndim and not is_array(call.arguments.get(role)):
            numbers = numbers.item()
        elif call.library is not Library.NUMPY:
            numbers = sys.modules[call.library.value].as_tensor(numbers)
        numbered[role] = numbers
    if "inputs" in call.arguments:
        numbered = {"inputs": [*numbered.values()]}
    with ignoring_warnings():
        returned = call.changed(numbered).made.run()
    return [numbers_of(one).astype(np.int64) for one in results_in(returned)]


def _source(shapes: Mapping[str, Shape], starts: list[int], number: int) -> list[Source]:
    place = bisect_right(starts, number) - 1
    role = [*shapes][place]
    return [(role, unravel(number - starts[place], shapes[role]))] if number else []


def trace_rearranging(call: Call, returned: Any, focus: Position | None) -> Facts:
    if not isinstance(call.arguments.get("inputs", ()), list | tuple):
        return Undrawn("its inputs are one array, and not a list of them")
    operands = {role: numbers_of(given) for role, given in _operands(call).items()}
    pieces, shapes = results_in(returned), {role: x.shape for role, x in operands.items()}
    starts = [*accumulate(map(prod, shapes.values()), initial=1)]
    if max(starts[-1], sum(prod(shape_of(one)) for one in pieces)) > MOST_NUMBERED:
        return Undrawn(f"it moves more than {MOST_NUMBERED:,} cells")
    roles = ["out"] if pieces[0] is returned else [f"out{n}" for n in range(MOST_PIECES)]
    results = dict(zip(roles, map(numbers_of, pieces), strict=False))
    numbers = dict(zip(roles, _numbered_results(call, operands, starts), strict=False))
    choosers = {r: numbers_of(call.arguments[r]) for r in _CHOOSERS if r in call.arguments}
    # A colour is a piece if there are several, else an operand, else a place in the only one.
    unit = "piece" if len(pieces) > 1 else "operand" if len(operands) > 1 else "cell of input"
    if unit == "cell of input" and starts[-1] > 9 and operands["input"].ndim > 1:
        unit = "row of input"

    def link(role: str, at: Position) -> Link:
        if not (found := _source(shapes, starts, numbers[role].item(at))):
            return Link(None, [], ", which is padding")
        name, place = found[0]
        check(results[role][(*at, None)], operands[name][(*place, None)])
        groups = {"piece": role, "operand": [*shapes].index(name), "row of input": place[:-1]}
        found += [(r, broadcast_position(at, one.shape)) for r, one in choosers.items()]
        return Link(groups.get(unit, place), found, ref(name, place))

    first = numbers[roles[0]]
    # The window on a large result shows where the second operand begins.
    seam = [unravel(int((first >= starts[1]).argmax()), first.shape)] if first.size else []
    sentence = next(text for names, text in _SENTENCES.items() if call.op in names.split())
    if len(pieces) > MOST_PIECES:
        sentence += f" These are the first {MOST_PIECES} of {len(pieces):,}."
    words = Drawing(sentence, f"A colour is one {unit}.")
    dim = call.arguments.get("dim", 0 if call.op in ("cat", "concat", "concatenate") else None)
    rank = len(next(iter(shapes.values())))
    dims = [] if dim is None or call.op == "stack" else [int(dim) % rank]
    facts = Linked.trace(choosers | operands, results, link, words, focus, dims, wanted=seam)
    window = {at: first.item(at) for at in facts.arrays[roles[0]].values}
    number_at = first.item if first.size <= KEPT_INDEX else window.get

    def find(at: Position) -> list[Source] | None:
        return None if (number := number_at(at)) is None else _source(shapes, starts, number)

    return replace(facts, find=find)


def unequal_inputs(call: Call) -> Advice | None:
    shapes = {role: shape_of(one) for role, one in _operands(call).items()}
    if call.op == "vstack":  # It takes an array of one dim as a row.
        shapes = {role: (1,) * (2 - len(shape)) + shape for role, shape in shapes.items()}
    (_, first), *others = shapes.items()
    if "inputs" not in call.arguments or call.op in ("dstack", "column_stack"):
        return None
    dim = int(call.arguments.get("dim", call.op == "hstack" and len(first) > 1))
    if not -len(first) <= dim < len(first) and call.op != "stack":
        inputs = ", ".join(f"{{{role}}}" for role in shapes)
        stacked = f"{call.library.value}.stack([{inputs}], {dim})"
        why = f"input0 has shape {first}, so there is no dim {dim} to join along."
        return Advice(why, [Fix({WHOLE_CALL: stacked}, "{}, which adds that dim")])
    for role, shape in others:
        why = f"input0 has shape {first} and {role} {shape}, but {call.op} needs "
        if call.op == "stack" and shape != first:
            return Advice(f"{why}equal shapes.")
        if len(shape) != len(first):
            short = role if len(shape) < len(first) else "input0"
            keys = f"[{':, ' * (dim % max(len(shape), len(first)))}None]", "[None]", "[..., None]"
            fixes = [Fix({short: f"{{{short}}}{key}"}) for key in dict.fromkeys(keys)]
            return Advice(f"{why}the same number of dims.", fixes)
        if call.op != "stack" and replaced(shape, dim % len(first), first[dim]) != first:
            name = "axis" if call.library is not Library.TORCH else "dim"
            fixes = [Fix({"dim": str(other)}, name + "={}") for other in range(len(first))]
            fixes.append(Fix({role: f"{{{role}}}.T"}))
            return Advice(f"{why}equal sizes in every dim but {dim}.", fixes)
    return None

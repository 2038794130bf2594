"""The ops that work on each line along a dim (sum, max, argmax, argsort), and one_hot."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, product
from typing import Any

import numpy as np

from ..._frameworks import borrow
from ..._rules.dtypes import Array
from ..._rules.reducers import ALL, ANY, MAX, MEAN, MIN, PROD, SUM, Vjp
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import Shape, replaced
from ..arrays import numbers_of, results_in
from ..positions import Position, Source, unravel
from ..render.scene import Drawing, Look
from ..render.words import dims_named, folded, number, operand, ref, sample, slice_noun
from ..snapshot import WHOLE_CELLS, WINDOW_ROW, Window, same_value, value_at
from ..step import Disagreement
from .advice import Advice, Fix, keyword_fix
from .call import Call
from .indices import TORCH_PADDING, Bounds, as_integers, range_fixes
from .linked import Link, Linked, check
from .signatures import Family, Library, integers_in

_REDUCERS = {"sum": SUM, "mean": MEAN, "prod": PROD, "any": ANY, "all": ALL}
_REDUCERS |= {f"{prefix}{one.name}": one for one in (MAX, MIN) for prefix in ("", "a", "arg")}


def has_dims(call: Call) -> bool:
    """Without one the result is a single number, and `max(a, b)` is another op."""
    dims, shape = results_in(call.arguments.get("dim")), call.table_shape
    is_plain = bool(shape) and 0 not in shape and not is_masked_array(call.arguments["input"])
    return is_plain and integers_in(tuple(dims)) > 0


def _line(shape: Shape, dims: Sequence[int], at: Position) -> Window:
    """The input's coordinates under a result cell, whether or not the result kept the dims."""
    kept = iter(at if len(at) < len(shape) else [c for d, c in enumerate(at) if d not in dims])
    return tuple(tuple(range(n)) if d in dims else (next(kept),) for d, n in enumerate(shape))


def trace_reduction(call: Call, returned: Any, focus: Position | None) -> Linked:
    values, op = numbers_of(call.arguments["input"]), call.op
    shape, dims = values.shape, sorted(d % values.ndim for d in results_in(call.arguments["dim"]))
    if op == "argsort":
        return _trace_argsort(values, numbers_of(returned), dims[0], focus)
    results = dict(zip(("out", "indices"), map(numbers_of, results_in(returned)), strict=False))
    reducer = _REDUCERS[op]

    def link(role: str, at: Position) -> Link:
        line, real = _line(shape, dims, at), value_at(results[role], at)
        where = tuple(slice(None) if d in dims else line[d][0] for d in range(len(shape)))
        terms, sizes = values[where].reshape(-1), values[where].shape
        gives_place = role == "indices" or op.startswith("arg")
        check(terms[[real]] if gives_place else results[role][(*at, None)], terms, reducer)
        cells = [("input", cell) for cell in islice(product(*line), WHOLE_CELLS)]
        shown = [operand(value_at(terms, n)) for n in sample(terms.size)]
        whole = ref("input", [":" if isinstance(c, slice) else c for c in where])
        group = tuple(c for c in where if not isinstance(c, slice))
        if reducer.vjp is not Vjp.WINNER:
            return Link(group, cells, f"{op}({whole}) = {folded(reducer, shown, terms.size)}")
        best = real if gives_place else (np.argmax if reducer is MAX else np.argmin)(terms)
        place = iter(unravel(int(best), sizes))
        winner = tuple(next(place) if isinstance(c, slice) else c for c in where)
        formula = f"{reducer.name}({whole}) = {ref('input', winner)}"
        if gives_place:
            formula = f", the place in {whole} of its {reducer.name}, which is "
            formula += number(value_at(values, winner))
        return Link(group, [("input", winner)], formula, cells)

    noun = slice_noun([d for d in range(len(shape)) if d not in dims], len(shape))
    subject = "The input" if len(dims) == len(shape) else f"Each {noun}"
    outcome = f"the place of its {reducer.name}" if op.startswith("arg") else f"its {op}"
    fates = ("stays with size 1", "stay with size 1"), ("goes away", "go away")
    fate = fates[results["out"].ndim < len(shape)][len(dims) > 1]
    sentence = f"{subject} gives {outcome}, and {dims_named(dims)} {fate}."
    words = Drawing(sentence, f"A colour is one {noun} of input." if len(dims) < len(shape) else "")
    upright = dims == [len(shape) - 1] != [0]
    facts = Linked.trace({"input": values}, results, link, words, focus, dims, upright)
    return replace(facts, find=partial(_under, shape, dims), meanings={Look.HIDDEN: "passed over"})


def _under(shape: Shape, dims: Sequence[int], at: Position) -> list[Source]:
    return [("input", cell) for cell in product(*_line(shape, dims, at))]


def _trace_argsort(values: Array, order: Array, dim: int, focus: Position | None) -> Linked:
    def link(role: str, at: Position) -> Link:
        line, place = replaced(at, dim, slice(None)), replaced(at, dim, order.item(at))
        ranked = np.sort(values[line])
        if not any(same_value(values[place], ranked[n]) for n in (at[dim], -1 - at[dim])):
            raise Disagreement
        formula = f", the place of the value {number(value_at(values, place))}"
        return Link(at[dim], [("input", place)], formula)

    noun = "the input" if values.ndim == 1 else f"each line along dim {dim}"
    sentence = f"out lists the places that would put {noun} in order."
    words = Drawing(sentence, "A colour is a place in that order.")
    facts = Linked.trace({"input": values}, {"out": order}, link, words, focus, [dim])
    return replace(facts, find=partial(_under, values.shape, [dim]))


def trace_one_hot(call: Call, returned: Any, focus: Position | None) -> Linked:
    labels, out = numbers_of(call.arguments["input"]), numbers_of(returned)

    def link(role: str, at: Position) -> Link:
        label, source = labels.item(at[:-1]), ("input", at[:-1])
        if out.item(at) != (label == at[-1]):
            raise Disagreement
        return Link(label if label == at[-1] else None, [source], f", as {ref(*source)} is {label}")

    sentence = "Each label becomes a row of zeros, with a 1 in the column that it names."
    words = Drawing(sentence, "A colour is a label.")
    ones = [(*at, labels.item(at)) for at in islice(np.ndindex(labels.shape), WINDOW_ROW)]
    facts = Linked.trace({"input": labels}, {"out": out}, link, words, focus, (), True, ones)
    return replace(facts, find=lambda at: [("input", at[:-1])], meanings={})


def wrong_labels(call: Call) -> Advice | None:
    """Of one_hot, or of a loss that takes each sample's class."""
    role = "target" if call.family is Family.LOSS else "input"
    given, classes = call.arguments[role], call.arguments.get("num_classes", -1)
    labels, fixes = borrow(given), [Fix({role: as_integers(role, given)})]
    if call.family is Family.LOSS:
        scores = call.table_shape
        dim = 1 if call.library is Library.TORCH and len(scores) > 1 else len(scores) - 1
        classes, needed = scores[dim], scores[:dim] + scores[dim + 1 :]
        if labels.shape not in (needed, (*needed, 1) if call.library is Library.PADDLE else needed):
            return Advice(
                f"input has shape {scores}, with the classes along dim {dim}, so target must hold "
                f"one class for each of {needed}. It has shape {labels.shape}.",
                _class_shape_fixes(scores, labels.shape),
            )
    if labels.dtype != np.int64:
        why = f"{role} holds {labels.dtype} values, and classes are int64."
        return Advice(why, fixes if (labels == labels.astype(int)).all() else [])
    bounds = Bounds(classes, ignored=call.arguments.get("ignore_index", TORCH_PADDING))
    if classes < 0 or not (refused := labels[bounds.refuses(labels)]).size:
        return None
    why = f"There are {classes:,} classes, from 0 to {classes - 1}, and {role} holds {refused[0]}."
    wider = [keyword_fix("num_classes", int(labels.max()) + 1)] if role == "input" else []
    return Advice(why, chain(wider, range_fixes(call, role, labels, bounds)))


def _class_shape_fixes(scores: Shape, target: Shape) -> Iterator[Fix]:
    if target == scores[:-1] and len(scores) == 3:
        yield Fix({"input": "{input}.transpose(1, 2)"}, "{}, which puts the classes along dim 1")
    for dim in (dim for dim, size in enumerate(target) if size == 1):
        yield Fix({"target": f"{{target}}.squeeze({dim})"})
    if target == scores:
        yield Fix({"target": "{target}.argmax(1)"}, "{}, if it is one-hot")

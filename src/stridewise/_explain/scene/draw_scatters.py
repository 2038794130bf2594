"""The scatter family and aggregate. A colour is a destination: all that lands there has it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._rules.reducers import ASSIGN, AVERAGE, COUNT, STD, Reducer, Vjp
from ..._rules.shapes import replaced
from ..steps.positions import Position
from ..steps.scatter_trace import DimRule, KeyRule, Landing, Rule, Scattered, Term
from ..steps.snapshot import MASKED
from .grids import (
    DIM,
    PLAIN,
    Names,
    chosen_formulas,
    grid,
    key,
    legend_for,
    line_of,
    looks_in,
    settled,
    tones_of,
)
from .key_words import choice_sentence, element_sentence, lookup_text
from .model import Drawing, Grid, Look, Note, Paint
from .words import MOST_TERMS, abridged, at, letters, listed, number, operand, slice_noun

MOST_NAMED_MISSING = 2


def draw(facts: Scattered, names: Names, operator: str) -> Drawing:
    """`operator` is such as "+=", if the step is the write with which that ends."""
    rule, landings, rank = facts.rule, facts.landings, len(facts.out.shape)
    tones = tones_of(line_of(p, rule.dims) for p, landing in landings.items() if landing.count)
    out = {position: _result_paint(facts, position, tones) for position in landings}
    # Collisions are what there is to learn, so they come first.
    ranked = sorted(landings, key=lambda position: -min(landings[position].count, 2))
    touched = {p: out[p] for p in ranked if _is_reached(landings[p]) or p == facts.focus}
    has_missing = any(one.missing for one in landings.values())
    along = range(rank) if _by_element(rule) or has_missing else rule.dims
    formulas, worked = chosen_formulas(touched, along, facts.focus)
    if worked is not None:
        out[worked] = replace(out[worked], focus=True)
    claims = _claims(facts, out)
    complete = facts.out.whole and all(len(one.terms) == one.count for one in landings.values())

    def paint(role: str, position: Position) -> Paint:
        is_missing = rule.skipna and _is_missing(facts.operands[role].values[position])
        is_idle = is_missing or (complete and role != "indptr")
        return settled(claims[role, position]) or (DIM if is_idle else PLAIN)

    upright = rule.dims == (rank - 2,)
    grids = [grid(r, names, kept, partial(paint, r), upright) for r, kept in facts.operands.items()]
    grids.append(grid("out", names, facts.out, out.__getitem__, marked=rule.dims))
    untouched = "untouched" if "input" in facts.operands else "empty group, or not read"
    if "input" in facts.operands and _has_idle_entries(facts, grids):
        untouched = "untouched, or ignored"
    if rule.skipna:
        untouched = "skipped, empty group, or not read"
    lost = "overwritten" if "input" in facts.operands else "passed over"
    sentence = _sentence(facts)
    if operator:
        sentence = f"{operator} computes value from the old cells, and then writes it over them."
    colours = f"A colour is one {slice_noun(rule.dims, rank)} of out."
    if not rule.dims:
        colours = "The coloured cells are written."
    return Drawing(
        sentence=sentence,
        colours=colours,
        rule=_rule(facts),
        grids=grids,
        legend=legend_for(grids, {Look.DIM: untouched, Look.HIDDEN: lost}),
        formulas=formulas,
        notes=[*_notes(rule)],
    )


def _is_reached(landing: Landing) -> bool:
    return bool(landing.count or landing.missing)


def _is_missing(value: Any) -> bool:
    return value is MASKED or (isinstance(value, float | complex | np.generic) and value != value)


def _has_idle_entries(facts: Scattered, grids: Sequence[Grid]) -> bool:
    indices = (one for one in grids if one.title in facts.index_roles and "mask" not in one.title)
    return Look.DIM in looks_in(indices)


def _by_element(rule: Rule) -> bool:
    """False if whole slices move alike."""
    if isinstance(rule, KeyRule):
        return len(rule.addressing.sizes) > len(rule.dims) or not rule.dims
    return isinstance(rule, DimRule) and rule.by_element


def _uses_input(facts: Scattered, landing: Landing) -> bool:
    return "input" in facts.operands and (facts.rule.include_self or not landing.count)


def _result_paint(facts: Scattered, position: Position, tones: dict[Position, int]) -> Paint:
    rule, landing = facts.rule, facts.landings[position]
    terms = rule.chosen(landing.terms)
    sources = [key("input", position)] * _uses_input(facts, landing)
    sources += [key(*place) for term in terms for place in _places(rule, term)]
    paint = Paint(Look.LIT, tones[line_of(position, rule.dims)]) if landing.count else DIM
    formula = (
        f"{at('out', position)} = {_formula(facts, position, landing)}{_skipping(rule, landing)}"
    )
    return replace(paint, sources=tuple(sources), formula=formula)


def _claims(
    facts: Scattered, out: dict[Position, Paint]
) -> dict[tuple[str, Position], list[Paint]]:
    """For each operand's cells, how each result cell that they feed would paint them."""
    rule, claims = facts.rule, defaultdict(list)
    for position, landing in facts.landings.items():
        live = replace(out[position], sources=(), formula="")
        overwritten = Paint(Look.HIDDEN, live.tone)
        claims["input", position].append(live if _uses_input(facts, landing) else overwritten)
        turns = range(len(landing.terms))
        for turn, term in enumerate(landing.terms):
            lost = turn not in rule.chosen(turns)
            for role, place in _places(rule, term):
                claims[role, place].append(
                    overwritten if lost and role in (rule.source_role, "weight") else live
                )
    return claims


def _places(rule: Rule, term: Term) -> list[tuple[str, Position]]:
    places = [*term.chosen_by, (rule.source_role, term.source_at)]
    return places if term.weight_at is None else [*places, ("weight", term.weight_at)]


def _sentence(facts: Scattered) -> str:
    rule, rank = facts.rule, len(facts.out.shape)
    if isinstance(rule, KeyRule):
        if rule.reducer is ASSIGN:
            return choice_sentence(rule.addressing, "writes")
        sentence = choice_sentence(rule.addressing, "updates")
        repeats = not all(chooser.is_mask for chooser in rule.addressing.choosers)
        return f"{sentence.removesuffix('.')}, and every repeat counts." if repeats else sentence
    assert isinstance(rule, DimRule)
    noun = slice_noun(rule.dims, rank)
    if rule.index_role == "indptr":
        return f"Each {noun} of out takes the {rule.reducer.name} of src between two offsets."
    if rule.by_element:
        return element_sentence("Where a value lands, the index", rule.dim, rank, "picks")
    if "take" in facts.operands:
        return f"For each entry, take picks a {noun} of src, and groups says where it lands."
    if rule.source_role in rule.scalars:
        return f"Each index value names a {noun} to fill."
    return f"{rule.index_role} says where each {noun} of {rule.source_role} lands."


def _formula(facts: Scattered, position: Position, landing: Landing) -> str:
    rule, result = facts.rule, number(facts.out.values[position])
    if not landing.count:
        start = at("input", position) if "input" in facts.operands else "fill"
        value = result if rule.reducer is COUNT else f"{start} = {result}"
        return f"{value}, as nothing {'is left' if landing.missing else 'lands'} here"
    terms = [_term(rule, term) for term in landing.terms]
    if rule.reducer is ASSIGN:
        text = f"{terms[-1][0]} = {result}"
        if landing.count == 1 or not landing.terms[0].source_at:
            return text
        lost = terms[0][0] if landing.count == 2 else f"{landing.count - 1:,} earlier values"
        return f"{text}, written over {lost}"
    if rule.include_self:
        terms.insert(0, (at("input", position), operand(facts.operands["input"].values[position])))
    count = landing.count + rule.include_self
    symbols, values = (_folded(rule.reducer, side, count) for side in zip(*terms, strict=True))
    if rule.reducer is AVERAGE and "weight" in facts.operands:
        weights = [
            (at("weight", one.weight_at or ()), operand(one.weight)) for one in landing.terms
        ]
        symbols, values = (
            f"({' + '.join(abridged(above, count))}) / ({' + '.join(abridged(below, count))})"
            for above, below in zip(
                zip(*terms, strict=True), zip(*weights, strict=True), strict=True
            )
        )
    stages = dict.fromkeys([symbols, result if values == f"({result})" else values, result])
    return " = ".join(stages) + (f" ({count:,} terms)" if count > MOST_TERMS else "")


def _skipping(rule: Rule, landing: Landing) -> str:
    if not landing.missing:
        return ""
    if landing.missing_count > MOST_NAMED_MISSING:
        return f", skipping {landing.missing_count:,} entries"
    return f", skipping {listed([_term(rule, term)[0] for term in landing.missing])}"


def _term(rule: Rule, term: Term) -> tuple[str, str]:
    symbol, value = at(rule.source_role, term.source_at), operand(term.value)
    if term.weight_at is not None and rule.reducer.vjp is Vjp.SPREAD:
        return f"{symbol} by {at('weight', term.weight_at)}", f"{value} by {operand(term.weight)}"
    if term.weight_at is not None:
        return f"{at('weight', term.weight_at)}*{symbol}", f"{operand(term.weight)}*{value}"
    if rule.alpha != 1:
        return f"{operand(rule.alpha)}*{symbol}", f"{operand(rule.alpha)}*{value}"
    return symbol, value


def _folded(reducer: Reducer, terms: Sequence[str], count: int) -> str:
    terms = abridged(terms, count)
    if count == 1 and reducer.vjp not in (Vjp.SPREAD, Vjp.NONE):
        return terms[0]
    if not reducer.symbol:
        bare = (t[1:-1] if t.startswith("(") and not {"*", " "} & set(t) else t for t in terms)
        return f"{reducer.name}({', '.join(bare)})"
    joined = f" {reducer.symbol} ".join(terms)
    return f"({joined}) / {count}" if reducer.averages else joined


def _sides(facts: Scattered) -> tuple[str, str]:
    """Where an entry lands, and what it brings. The first is empty if it has no formula."""
    rule = facts.rule
    if isinstance(rule, KeyRule):
        axes = letters(len(rule.addressing.shape))
        lined_up = zip(
            axes[::-1], rule.source_shape[::-1], rule.addressing.shape[::-1], strict=False
        )
        subscript = [axis if own == size else "0" for axis, own, size in lined_up][::-1]
        return lookup_text(rule.addressing, "out", axes), at("value", subscript)
    assert isinstance(rule, DimRule)
    axes = letters(len(facts.out.shape))
    entry = axes[rule.dim]
    chooser = at(rule.index_role, axes if rule.by_element else [entry])
    target = at("out", replaced(axes, rule.dim, chooser), ", ")
    value = at(rule.source_role, () if rule.source_role in rule.scalars else axes)
    if "take" in facts.operands:
        value = at("src", replaced(axes, rule.dim, at("take", entry)), ", ")
    if rule.weight_shape is not None:
        weight = at("weight", axes[rule.dim :][: len(rule.weight_shape)])
        is_spread = rule.reducer.vjp is Vjp.SPREAD
        value = f"{value}, weighted by {weight}," if is_spread else f"{weight} * {value}"
    return "" if rule.index_role == "indptr" else target, value


def _rule(facts: Scattered) -> str:
    rule, (target, value) = facts.rule, _sides(facts)
    if not target:
        return ""
    if rule.alpha != 1:
        value = f"{operand(rule.alpha)} * {value}"
    if rule.reducer is ASSIGN:
        return f"{target} = {value}"
    if rule.include_self and rule.reducer.symbol and not rule.reducer.averages:
        return f"{target} {rule.reducer.symbol}= {value}"
    start = "input and " if rule.include_self else ""
    if rule.reducer is AVERAGE and "weight" in facts.operands:
        return f"{target} = sum of each {value} that lands there, over the sum of their weights"
    return f"{target} = {rule.reducer.name} of {start}each {value} that lands there"


def _notes(rule: Rule) -> Iterator[Note]:
    if rule.reducer.vjp is Vjp.SPREAD:
        divisor = f"(count - {operand(rule.correction)})" if rule.correction else "the count"
        text = f"The var is the sum of the squared distances from the mean, over {divisor}."
        yield Note("note", f"{text} The std is its root." if rule.reducer is STD else text)

"""The scatter family and aggregate. A colour is a destination: all that lands there has it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from ..._rules.reducers import ASSIGN, Reducer
from ..._rules.shapes import replaced
from ..steps.positions import Position
from ..steps.scatter_trace import Landing, Rule, Scattered, Term
from .grids import DIM, PLAIN, Names, chosen_formulas, grid, key, legend_for, tones_of
from .model import Drawing, Look, Paint
from .words import at, letters, number, operand

MOST_TERMS = 6


def draw(facts: Scattered, names: Names) -> Drawing:
    rule, landings = facts.rule, facts.landings
    tones = tones_of(position[rule.dim] for position, landing in landings.items() if landing.count)
    claims: dict[tuple[str, Position], list[Paint]] = defaultdict(list)
    out = {}
    for position, landing in landings.items():
        focus = position == facts.focus
        look, tone = (Look.LIT, tones[position[rule.dim]]) if landing.count else (Look.DIM, 0)
        sources = []
        if "input" in facts.operands:
            used = rule.include_self or not landing.count
            claims["input", position].append(
                Paint(look if used else Look.HIDDEN, tone, focus=focus)
            )
            sources += [key("input", position)] * used
        for term in landing.terms:
            lost = rule.reducer is ASSIGN and term is not landing.terms[-1]
            for role, place in _places(rule, term):
                dropped = lost and role == rule.source_role
                claims[role, place].append(
                    Paint(Look.HIDDEN if dropped else look, tone, focus=focus)
                )
                sources += [key(role, place)] * (not lost)
        formula = f"{at('out', position)} = {_formula(facts, position, landing)}"
        out[position] = Paint(look, tone, tuple(sources), formula, focus)

    complete = facts.out.whole and all(len(one.terms) == one.count for one in landings.values())

    def paint(role: str, position: Position) -> Paint:
        return _settle(claims[role, position]) or (DIM if complete else PLAIN)

    upright = rule.dim == len(facts.out.shape) - 2
    grids = [grid(r, names, kept, partial(paint, r), upright) for r, kept in facts.operands.items()]
    grids.append(grid("out", names, facts.out, out.__getitem__))
    untouched = "untouched" if "input" in facts.operands else "empty group, or not read"
    meanings = {Look.DIM: untouched, Look.HIDDEN: "overwritten"}
    # Collisions are what there is to learn, so they come first.
    ranked = sorted(landings, key=lambda position: -min(landings[position].count, 2))
    touched = {p: out[p] for p in ranked if landings[p].count or p == facts.focus}
    return Drawing(
        rule=_rule(facts),
        grids=grids,
        legend=legend_for(grids, meanings),
        formulas=chosen_formulas(touched, rule.dim, rule.by_element, facts.focus),
    )


def _places(rule: Rule, term: Term) -> list[tuple[str, Position]]:
    places = [(rule.index_role, term.index_at), (rule.source_role, term.source_at)]
    if rule.index_role == "groups":
        places.append(("take", term.index_at))
    return places if term.weight_at is None else [*places, ("weight", term.weight_at)]


def _settle(claims: list[Paint]) -> Paint | None:
    """A cell that feeds several destinations has no one colour."""
    if not claims:
        return None
    focus = any(claim.focus for claim in claims)
    live = [claim for claim in claims if claim.look is not Look.HIDDEN] or claims[:1]
    if len({claim.tone for claim in live}) > 1:
        return Paint(focus=focus)
    return Paint(live[0].look, live[0].tone, focus=focus)


def _formula(facts: Scattered, position: Position, landing: Landing) -> str:
    rule, result = facts.rule, number(facts.out.values[position])
    if not landing.count:
        start = at("input", position) if "input" in facts.operands else "fill"
        return f"{start} = {result}, as nothing lands here"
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
    stages = dict.fromkeys([symbols, result if values == f"({result})" else values, result])
    return " = ".join(stages) + (f" ({count:,} terms)" if count > MOST_TERMS else "")


def _term(rule: Rule, term: Term) -> tuple[str, str]:
    symbol, value = at(rule.source_role, term.source_at), operand(term.value)
    if term.weight_at is not None:
        return f"{at('weight', term.weight_at)}*{symbol}", f"{operand(term.weight)}*{value}"
    if rule.alpha != 1:
        return f"{operand(rule.alpha)}*{symbol}", f"{operand(rule.alpha)}*{value}"
    return symbol, value


def _folded(reducer: Reducer, terms: Sequence[str], count: int) -> str:
    if count > MOST_TERMS:
        terms = [*terms[:3], "...", terms[-1]]
    if count == 1:
        return terms[0]
    if not reducer.symbol:
        bare = (t[1:-1] if t.startswith("(") and "*" not in t else t for t in terms)
        return f"{reducer.name}({', '.join(bare)})"
    joined = f" {reducer.symbol} ".join(terms)
    return f"({joined}) / {count}" if reducer.averages else joined


def _rule(facts: Scattered) -> str:
    rule, axes = facts.rule, letters(len(facts.out.shape))
    entry = axes[rule.dim]
    chooser = at(rule.index_role, axes if rule.by_element else [entry])
    target = at("out", replaced(axes, rule.dim, chooser), ", ")
    value = at(rule.source_role, () if rule.source_role in rule.scalars else axes)
    if "take" in facts.operands:
        value = at("src", replaced(axes, rule.dim, at("take", entry)), ", ")
    if rule.weight_shape is not None:
        value = f"{at('weight', axes[rule.dim :][: len(rule.weight_shape)])} * {value}"
    if rule.alpha != 1:
        value = f"{operand(rule.alpha)} * {value}"
    if rule.reducer is ASSIGN:
        return f"{target} = {value}"
    if rule.include_self and rule.reducer.symbol and not rule.reducer.averages:
        return f"{target} {rule.reducer.symbol}= {value}"
    start = "input and " if rule.include_self else ""
    return f"{target} = {rule.reducer.name} of {start}each {value} that lands there"

"""The backward pass of a gather or a scatter: what each cell of an operand gets from out's.

A colour links a cell's gradient to the cells of out's that it sums.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._rules.dtypes import Array, float_limits
from ..._rules.reducers import MIN, STD, SUM, Vjp
from ..render.grids import (
    DIM,
    PLAIN,
    chosen_formulas,
    grid,
    key,
    legend_for,
    line_of,
    settled,
    tones_of,
)
from ..render.scene import Drawing, Look, Paint
from ..render.words import abridged, number, operand, ref, slice_noun, visible
from ..snapshot import WHOLE_ROW, Position, Snapshot, Source
from ..step import Disagreement, Facts, Site, draw
from .gather import Gathered
from .landing import KeyRoute
from .scatter import Landing, Scattered


class Share(NamedTuple):
    """The part of an operand cell's gradient that comes through one cell of the result."""

    out_at: Position
    factor: Any
    chosen_by: tuple[Source, ...] = ()


class Inflow(NamedTuple):
    shares: tuple[Share, ...]  # The first few, where there are very many.
    share_count: int
    total: Any


@dataclass(frozen=True)
class Gradient(Facts):
    forward: Gathered | Scattered
    role: str  # The operand whose gradient this is.
    upstream: Snapshot  # The result's gradient.
    indices: dict[str, Snapshot]
    values: Snapshot
    inflows: dict[Position, Inflow]  # For the cells whose every share is known.


def gradient_of(
    facts: Gathered | Scattered, role: str, upstream: Array, real: Array | None
) -> Gradient | None:
    """`real` is the framework's own gradient, where one node of its graph gives that.

    None if the step kept too little to tell.
    """
    wide = np.complex128 if upstream.dtype.kind == "c" else np.float64
    if isinstance(facts, Gathered):
        operand, indices = facts.table, facts.choosers
        inflows = _of_gather(facts, upstream, wide)
    else:
        operand = facts.operands[role]
        indices = {name: facts.operands[name] for name in facts.index_roles}
        inflows = _of_scatter(facts, role, upstream, real)
    if not inflows:
        return None
    values = Snapshot(operand.shape, operand.window, dict.fromkeys(operand.values))
    if real is not None:
        values = Snapshot.of(real.reshape(operand.shape), operand.window)
    # With dtype=, the operand may be coarser than the result.
    eps = max(float(float_limits(x.dtype).eps) for x in (upstream, real) if x is not None)
    # These derivatives hold a difference, whose error does not shrink as it does.
    cancels = isinstance(facts, Scattered) and facts.rule.reducer.gives_floats
    for at, inflow in inflows.items():
        if real is None:
            values.values[at] = inflow.total
            continue
        scale = sum(abs(one.factor * upstream.item(one.out_at)) for one in inflow.shares)
        slack = (inflow.share_count + 2) * eps * (scale + abs(inflow.total))
        if cancels:
            slack += eps**0.5 * (scale + sum(abs(upstream.item(s.out_at)) for s in inflow.shares))
        found = values.values[at]
        if abs(found - inflow.total) > slack or np.isfinite(found) != np.isfinite(inflow.total):
            raise Disagreement
    wanted = [share.out_at for inflow in inflows.values() for share in inflow.shares]
    return Gradient(facts, role, Snapshot.near(upstream, wanted), indices, values, inflows)


def _of_gather(facts: Gathered, upstream: Array, wide: type) -> dict[Position, Inflow]:
    """The reverse of a gather is a sum: a cell gets the gradient of each of its copies."""
    if facts.kept is None:
        return {}
    lookup = facts.kept if facts.padding is None else replace(facts.kept, ignored=facts.padding)
    route, addressing, inflows = KeyRoute(lookup), facts.addressing, {}
    for at, arrivals in route.arrivals(facts.table.window).items():
        entries = arrivals.entries.astype(np.int64)
        shares = tuple(
            Share(addressing.result_position(at, entry), 1, route.choosing(at, entry))
            for entry in entries[:WHOLE_ROW].tolist()
        )
        parts = upstream[addressing.result_position(at, entries)] if shares else 0
        inflows[at] = Inflow(shares, entries.size, np.sum(parts, dtype=wide).item())
    return inflows


def _of_scatter(
    facts: Scattered, role: str, upstream: Array, real: Array | None
) -> dict[Position, Inflow]:
    operand, shares = facts.operands[role], defaultdict(list)
    listed = {at: one for at, one in facts.landings.items() if len(one.terms) == one.count}
    for at, landing in listed.items():
        for name, place, share in _shares(facts, at, landing):
            if name == role:
                shares[place].append(share)
    if facts.out.whole and len(listed) == len(facts.landings):
        known = list(operand.values)
    elif role == "input" or facts.reads_each_once:
        known = [place for place in shares if place in operand.values]
    else:
        return {}
    if facts.rule.reducer.vjp is Vjp.LAST and role != "input":
        overwritten = [p for p in known if any(not share.factor for share in shares[p])]
        if real is None:
            known = [place for place in known if place not in overwritten]
        elif any(real.item(p) != _total(shares[p], upstream) for p in overwritten):
            # PyTorch's own ops give an overwritten value the gradient of the one that won.
            shares |= {p: [share._replace(factor=1) for share in shares[p]] for p in overwritten}
    return {p: Inflow(tuple(shares[p]), len(shares[p]), _total(shares[p], upstream)) for p in known}


def _total(shares: list[Share], upstream: Array) -> Any:
    return sum(share.factor * upstream.item(share.out_at) for share in shares)


def _shares(
    facts: Scattered, at: Position, landing: Landing
) -> Iterator[tuple[str, Position, Share]]:
    """For one result cell: each operand cell under it, and how much the result follows that."""
    rule, terms = facts.rule, landing.terms
    if rule.reducer.vjp is Vjp.SPREAD and terms and terms[0].weight_at is not None:
        yield from _shares_of_weighted_variance(facts, at, landing)
        return
    scales = [rule.alpha * (1 if term.weight_at is None else term.weight) for term in terms]
    values = [term.value * scale for term, scale in zip(terms, scales, strict=True)]
    if not terms:
        own, derivatives = 1, []
    elif rule.include_self:
        own, *derivatives = _derivatives(
            facts, at, [facts.operands["input"].values[at], *values], scales
        )
    else:
        own, derivatives = 0, _derivatives(facts, at, values, scales)
    # An average's weight is in the divisor too.
    level = facts.out.values[at] if rule.reducer.vjp is Vjp.WEIGHTED else 0
    yield "input", at, Share(at, own)
    for term, derivative, scale in zip(terms, derivatives, scales, strict=True):
        yield rule.source_role, term.source_at, Share(at, derivative * scale, term.chosen_by)
        if term.weight_at is not None:
            yield (
                "weight",
                term.weight_at,
                Share(at, derivative * (term.value - level), term.chosen_by),
            )


def _shares_of_weighted_variance(
    facts: Scattered, at: Position, landing: Landing
) -> Iterator[tuple[str, Position, Share]]:
    rule, result, terms = facts.rule, facts.out.values[at], landing.terms
    values, weights = np.array([(term.value, term.weight) for term in terms], float).T
    total, correction, is_root = weights.sum(), rule.correction, rule.reducer is STD
    with np.errstate(all="ignore"):
        deviations, overlap = values - values @ weights / total, weights @ weights / total
        divisor = (total - correction * overlap) * (2 * result if is_root else 1)
        by_value = 2 * weights * deviations / divisor
        freedoms = 1 + correction * (overlap - 2 * weights) / total
        by_weight = (deviations**2 - result ** (1 + is_root) * freedoms) / divisor
    for term, *derivatives in zip(terms, by_value, by_weight, strict=True):
        places = [(rule.source_role, term.source_at), ("weight", term.weight_at or ())]
        for (role, place), derivative in zip(places, derivatives, strict=True):
            yield role, place, Share(at, float(derivative) if result > 0 else 0, term.chosen_by)


@np.errstate(all="ignore")
def _derivatives(
    facts: Scattered, at: Position, values: list[Any], weights: list[Any]
) -> list[Any]:
    rule, result, places = facts.rule, facts.out.values[at], range(len(values))
    reducer = rule.reducer
    match reducer.vjp:
        case Vjp.LAST | Vjp.END:
            return [int(place in rule.chosen(places)) for place in places]
        case Vjp.LINEAR:
            return [1 / len(values) if reducer.averages else 1 for _ in places]
        case Vjp.PRODUCT:
            return [prod(values[:place] + values[place + 1 :]) for place in places]
        case Vjp.WINNER:
            best = values[(np.argmin if reducer is MIN else np.argmax)(values)]  # A NaN wins.
            if not rule.shares_ties:
                return [int(place == values.index(best)) for place in places]
            return [(value is best or value == best) / values.count(best) for value in values]
        case Vjp.WEIGHTED:
            return [np.divide(1, sum(weights)).item() for _ in places]
        case Vjp.SPREAD:
            freedom = len(values) - rule.correction
            if freedom <= 0 or result == 0:
                return [0 for _ in places]
            divisor = freedom * result if reducer is STD else freedom / 2
            return list(map(float, (np.array(values) - np.mean(values)) / divisor))
        case Vjp.SOFTMAX:
            log = np.logaddexp.reduce(values)
            return [0 if value == -np.inf else float(np.exp(value - log)) for value in values]
        case Vjp.MIDDLE:
            ranked = np.argsort(values, kind="stable")
            middle = [ranked[(len(values) - 1) // 2], ranked[len(values) // 2]]
            return [middle.count(place) / 2 for place in places]
        case Vjp.NONE:
            return [0 for _ in places]


_SENTENCES = {
    Vjp.LAST: "A value gets the gradient of the cell that it was written to.",
    Vjp.LINEAR: "A value gets the gradient of the cell that it landed on, times its part there.",
    Vjp.PRODUCT: "A factor gets its cell's gradient, times the product of the other factors.",
    Vjp.WINNER: "Only the value that won gets its cell's gradient. Ties share it.",
    Vjp.END: "Only the value that was chosen gets its cell's gradient.",
    Vjp.WEIGHTED: "A value gets its cell's gradient, times its share of the weights there.",
    Vjp.SPREAD: "A value gets its cell's gradient, scaled by its distance from the mean there.",
    Vjp.SOFTMAX: "A value gets its cell's gradient, times its share of the exponentials there.",
}


@draw.register
def _draw(gradient: Gradient, site: Site) -> Drawing:
    forward, names = gradient.forward, site.names
    if isinstance(forward, Gathered):
        dims, owner = forward.addressing.chosen_dims, gradient.role
        noun = slice_noun(dims, len(gradient.values.shape))
        sentence = "A cell gets the sum of the gradients of all its copies, or 0 if it has none."
        # Where whole slices were read, one line of cells tells all.
        by_cell = len(forward.addressing.sizes) == len(gradient.values.shape)
        along = list(range(len(gradient.values.shape)) if by_cell else dims)
    else:
        dims, owner = forward.rule.dims, "out"
        noun = slice_noun(dims, len(gradient.upstream.shape))
        sentence = _scatter_sentence(forward, gradient.role)
        along = list(range(len(gradient.values.shape)))

    def place(position: Position, share: Share) -> Position:
        return line_of(share.out_at if owner == "out" else position, dims)

    flows = {p: [s for s in inflow.shares if s.factor] for p, inflow in gradient.inflows.items()}
    tones = tones_of(place(p, share) for p, shares in flows.items() for share in shares)
    own, upstream = (f"{visible(names.get(role, role))}.grad" for role in (gradient.role, "out"))
    cells = {}
    for position, shares in flows.items():
        paints = [Paint(Look.LIT, tones[place(position, share)]) for share in shares]
        formula = _formula(gradient, position, own, upstream)
        sources = tuple(key(*source) for share in shares for source in _cells_of(share))
        cells[position] = replace(settled(paints) or DIM, sources=sources, formula=formula)
    # Sums are what there is to learn, so they come first.
    ranked = sorted(cells, key=lambda position: -min(len(flows[position]), 2))
    formulas, worked = chosen_formulas({p: cells[p] for p in ranked}, along, None)
    if worked is not None:
        cells[worked] = replace(cells[worked], focus=True)

    claims: dict[tuple[str, Position], list[Paint]] = defaultdict(list)
    for position, shares in flows.items():
        for share in shares:
            for source in _cells_of(share):
                tone = tones[place(position, share)]
                claims[source].append(Paint(Look.LIT, tone, focus=position == worked))

    def paint(role: str, position: Position) -> Paint:
        return settled(claims[role, position]) or PLAIN

    upright = len(gradient.upstream.shape) == 2 and dims == (0,)
    # The dim is marked where the index points: in the table of a gather, or the out of a scatter.
    own_dims, out_dims = ((), dims) if owner == "out" else (dims, ())
    given = grid("grad", {}, gradient.upstream, partial(paint, "grad"), marked=out_dims)
    result = grid("out", {}, gradient.values, lambda p: cells.get(p, PLAIN), marked=own_dims)
    grids = [
        replace(given, title=upstream),
        *(grid(r, names, kept, partial(paint, r), upright) for r, kept in gradient.indices.items()),
        replace(result, title=own),
    ]
    return Drawing(
        sentence=sentence,
        colours=f"A colour is one {noun} of {visible(names.get(owner, owner))}.",
        grids=grids,
        legend=legend_for(grids, {Look.DIM: "gets no gradient"}),
        formulas=formulas,
    )


def _scatter_sentence(forward: Scattered, role: str) -> str:
    rule = forward.rule
    if role == "weight":
        return "A weight gets the gradient of each cell that it fed, times its part there."
    if role == "input" and (rule.reducer.vjp is Vjp.LAST or not rule.include_self):
        return "A cell keeps out's gradient, unless it was overwritten."
    if rule.reducer is SUM and role == "input":
        return "Each cell is still part of out, so it gets out's gradient unchanged."
    if rule.reducer is SUM and rule.alpha == 1 and "weight" not in forward.operands:
        return "A value gets the gradient of the cell that it landed on."
    if rule.reducer.vjp is Vjp.WINNER and not rule.shares_ties:
        return "Only the value that won gets its cell's gradient. Of ties, the first wins."
    return _SENTENCES[rule.reducer.vjp]


def _cells_of(share: Share) -> list[tuple[str, Position]]:
    return [("grad", share.out_at), *share.chosen_by]


def _formula(gradient: Gradient, position: Position, own: str, upstream: str) -> str:
    inflow: Inflow = gradient.inflows[position]
    shares = [share for share in inflow.shares if share.factor]
    value, known = number(gradient.values.values[position]), gradient.upstream.values
    if not shares:
        return f"{ref(own, position)} = {value}, as nothing flows back to it"
    count = len(shares) + inflow.share_count - len(inflow.shares)

    def total(terms: list[str]) -> str:
        scaled = [
            term if share.factor == 1 else f"{operand(share.factor)}*{term}"
            for share, term in zip(shares, terms, strict=True)
        ]
        return " + ".join(abridged(scaled, count))

    stages = [ref(own, position), total([ref(upstream, share.out_at) for share in shares])]
    if all(share.out_at in known for share in shares):
        stages.append(total([operand(known[share.out_at]) for share in shares]))
    return " = ".join([*(stage for stage in stages if stage.strip("()") != value), value])

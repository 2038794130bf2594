"""The backward pass of a gather or a scatter: what each cell of an operand gets from out's.

A colour links a cell's gradient to the cells of out's that it sums.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._rules.dtypes import Array, double, float_limits
from ..._rules.reducers import MIN, STD, SUM, Vjp
from ..positions import Position, Source
from ..render.scene import Drawing, Look, line_of
from ..render.words import abridged, number, operand, ref, slice_noun, visible
from ..snapshot import WHOLE_ROW, Snapshot
from ..step import Disagreement, Facts, Site, draw
from .gather import Gathered
from .linked import UNCOLOURED, Link, Linked
from .scatter import Rule, Scattered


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
    upstream = upstream.reshape(facts.out.shape)
    if isinstance(facts, Gathered):
        operand, indices = facts.table, facts.choosers
        inflows = _of_gather(facts, upstream)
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


def _of_gather(facts: Gathered, upstream: Array) -> dict[Position, Inflow]:
    """The reverse of a gather is a sum: a cell gets the gradient of each of its copies."""
    if facts.kept is None:
        return {}
    lookup = facts.kept if facts.padding is None else replace(facts.kept, ignored=facts.padding)
    addressing, inflows = facts.addressing, {}
    for at, entries in lookup.arrivals(facts.table.window).items():
        copies = (addressing.result_position(at, entry) for entry in entries[:WHOLE_ROW].tolist())
        shares = tuple(Share(p, 1, lookup.choosing(p[addressing.entry_dims])) for p in copies)
        parts = upstream[addressing.result_position(at, entries)] if shares else 0
        inflows[at] = Inflow(
            shares, entries.size, np.sum(parts, dtype=double(upstream.dtype)).item()
        )
    return inflows


def _of_scatter(
    facts: Scattered, role: str, upstream: Array, real: Array | None
) -> dict[Position, Inflow]:
    operand, shares = facts.operands[role], defaultdict(list)
    listed = [at for at, one in facts.landings.items() if len(one.terms) == one.count]
    for at in listed:
        for name, place, share in _shares(facts, at):
            if name == role:
                shares[place].append(share)
    # Otherwise a cell of the source or of the weight may go to several places.
    reads_once = not facts.rule.takes and "weight" not in facts.operands
    reads_once &= prod(facts.rule.source_shape) >= prod(facts.rule.addressing.shape)
    if facts.out.whole and len(listed) == len(facts.landings):
        known = list(operand.values)
    elif role == "input" or reads_once:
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


def _shares(facts: Scattered, at: Position) -> Iterator[tuple[str, Position, Share]]:
    """For one result cell: each operand cell under it, and how much the result follows that."""
    rule, terms = facts.rule, facts.landings[at].terms
    if not terms:
        yield "input", at, Share(at, 1)
        return
    own = [(facts.operands["input"].values[at], 1)] if rule.include_self else []
    pairs = own + [(term.value, term.weight if term.weight_at else rule.alpha) for term in terms]
    values, weights = np.array(pairs).T * 1.0
    derivatives = _derivatives(rule, facts.out.values[at], values, weights)
    by_value, by_weight = (one.tolist() for one in derivatives)
    yield "input", at, Share(at, by_value[0] if own else 0)
    for n, term in enumerate(terms, len(own)):
        yield rule.source_role, term.source_at, Share(at, by_value[n], term.chosen_by)
        if term.weight_at:
            yield "weight", term.weight_at, Share(at, by_weight[n], term.chosen_by)


def _derivatives(rule: Rule, result: Any, values: Array, weights: Array) -> tuple[Array, Array]:
    """Of one result cell, by each value and by each weight."""
    reducer, places = rule.reducer, range(values.size)
    terms, total = values * weights, weights.sum()
    by_term: Any = np.zeros(values.size)
    match reducer.vjp:
        case Vjp.WEIGHTED:
            return weights / total, (values - result) / total
        case Vjp.SPREAD if result > 0:
            deviations, overlap = values - terms.sum() / total, weights @ weights / total
            divisor = (total - rule.correction * overlap) * (2 * result if reducer is STD else 1)
            freedoms = 1 + rule.correction * (overlap - 2 * weights) / total
            by_weight = deviations**2 - result ** (2 if reducer is STD else 1) * freedoms
            return 2 * weights * deviations / divisor, by_weight / divisor
        case Vjp.LAST | Vjp.END:
            by_term[rule.chosen(places)] = 1
        case Vjp.LINEAR:
            by_term += 1 / values.size if reducer.averages else 1
        case Vjp.PRODUCT:
            by_term = np.array([np.delete(terms, place).prod() for place in places])
        case Vjp.WINNER:
            by_term[best := (np.argmin if reducer is MIN else np.argmax)(terms)] = 1  # A NaN wins.
            if rule.fill_shape is None:  # In an aggregate, the first of a tie takes it all.
                by_term[terms == terms[best]] = 1
            by_term /= by_term.sum()
        case Vjp.SOFTMAX:
            by_term = np.where(terms == -np.inf, 0, np.exp(terms - np.logaddexp.reduce(terms)))
        case Vjp.MIDDLE:
            ranked = np.argsort(terms, kind="stable")
            np.add.at(by_term, ranked[[(terms.size - 1) // 2, terms.size // 2]], 0.5)
    return by_term * weights, by_term * values


_SENTENCES = {
    Vjp.LAST: "A value gets the gradient of the cell that it was written to.",
    Vjp.LINEAR: "A value gets the gradient of the cell that it landed on, times its part there.",
    Vjp.PRODUCT: "A factor gets its cell's gradient, times the product of the other factors.",
    Vjp.WINNER: "Only the value that won gets its cell's gradient. Ties share it.",
    Vjp.END: "Only the value that was chosen gets its cell's gradient.",
    Vjp.WEIGHTED: "A value gets its cell's gradient, times its share of the weights there.",
    Vjp.SPREAD: "A value gets its cell's gradient, scaled by its distance from the mean there.",
    Vjp.SOFTMAX: "A value gets its cell's gradient, times its share of the exponentials there.",
    Vjp.MIDDLE: "Only the middle value gets its cell's gradient. Two middle values share it.",
}


@draw.register
def _draw(gradient: Gradient, site: Site) -> Drawing:
    forward, rank, alike = gradient.forward, len(gradient.values.shape), list[int]()
    if isinstance(forward, Gathered):
        dims, owner, marked = forward.addressing.chosen_dims, gradient.role, "out"
        sentence = "A cell gets the sum of the gradients of all its copies, or 0 if it has none."
        if len(forward.addressing.sizes) < rank:  # Whole slices were read.
            alike = [dim for dim in range(rank) if dim not in dims]
    else:
        dims, owner, marked, rank = forward.rule.dims, "out", "grad", len(forward.out.shape)
        sentence = _scatter_sentence(forward, gradient.role)
    own, upstream, owner = (visible(site.names.get(r, r)) for r in (gradient.role, "out", owner))
    links = {}
    for at, inflow in gradient.inflows.items():
        shares = [share for share in inflow.shares if share.factor]
        flows = [
            (source, line_of(at if marked == "out" else share.out_at, dims))
            for share in shares
            for source in (("grad", share.out_at), *share.chosen_by)
        ]
        sources, groups = [source for source, _ in flows], [group for _, group in flows]
        group = UNCOLOURED if len({*groups}) > 1 else next(iter(groups), None)
        formula = _formula(gradient, at, f"{own}.grad", f"{upstream}.grad")
        # Sums are what there is to learn, so they come first.
        links["out", at] = Link(group, sources, formula, (), -min(len(shares), 2), "", groups)
    words = Drawing(sentence, f"A colour is one {slice_noun(dims, rank)} of {owner}.")
    arrays = {"grad": gradient.upstream, **gradient.indices, "out": gradient.values}
    upright = len(gradient.upstream.shape) == 2 and dims == (0,)
    meanings = {Look.DIM: "gets no gradient"}
    picture = Linked(arrays, links, words, None, dims, upright, marked, (), meanings, alike)
    drawing = draw(picture, site)
    for place, name in (0, upstream), (-1, own):
        drawing.grids[place] = replace(drawing.grids[place], title=f"{name}.grad", name="")
    return drawing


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
    if rule.reducer.vjp is Vjp.WINNER and rule.fill_shape is not None:
        return "Only the value that won gets its cell's gradient. Of ties, the first wins."
    return _SENTENCES[rule.reducer.vjp]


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

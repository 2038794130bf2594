"""A step's backward pass. A colour links a cell's gradient to the cells of out's that it sums."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from ..._rules.reducers import SUM, Vjp
from ..steps.gather_trace import Gathered
from ..steps.gradient_trace import Gradient, Inflow, Share
from ..steps.positions import Position
from ..steps.scatter_trace import Scattered
from .grids import (
    DIM,
    PLAIN,
    Names,
    chosen_formulas,
    grid,
    key,
    legend_for,
    line_of,
    settled,
    tones_of,
)
from .model import Drawing, Look, Paint
from .words import abridged, at, number, operand, slice_noun, visible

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


def draw(gradient: Gradient, forward: Gathered | Scattered, names: Names) -> Drawing:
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
        return f"{at(own, position)} = {value}, as nothing flows back to it"
    count = len(shares) + inflow.share_count - len(inflow.shares)

    def total(terms: list[str]) -> str:
        scaled = [
            term if share.factor == 1 else f"{operand(share.factor)}*{term}"
            for share, term in zip(shares, terms, strict=True)
        ]
        return " + ".join(abridged(scaled, count))

    stages = [at(own, position), total([at(upstream, share.out_at) for share in shares])]
    if all(share.out_at in known for share in shares):
        stages.append(total([operand(known[share.out_at]) for share in shares]))
    return " = ".join([*(stage for stage in stages if stage.strip("()") != value), value])

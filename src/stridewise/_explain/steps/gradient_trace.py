"""The backward pass of a gather or a scatter: what each cell of an operand gets from out's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._rules.dtypes import Array, float_limits
from ..._rules.reducers import MIN, STD, Vjp
from .call import Disagreement, Source
from .gather_trace import Gathered
from .positions import Position
from .routes import KeyRoute
from .scatter_trace import Landing, Scattered
from .snapshot import WHOLE_ROW, Snapshot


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
class Gradient:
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
    return Gradient(role, Snapshot.near(upstream, wanted), indices, values, inflows)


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

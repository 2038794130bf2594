"""Every kind of scatter: each result cell reduces the entries that land on it.

A colour is a destination: all that lands there has it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, TypeVar

import numpy as np

from ..._frameworks import borrow
from ..._rules.dtypes import Array, DType, double, is_number, widened
from ..._rules.reducers import (
    ASSIGN,
    AVERAGE,
    COUNT,
    FIRST,
    LAST,
    MAX,
    MEAN,
    MIN,
    PROD,
    STD,
    Reducer,
    Vjp,
)
from ..._rules.shapes import Shape, corner, distinct, lying_along, replaced
from ..arrays import dtype_name, shape_of
from ..render.grids import (
    DIM,
    PLAIN,
    chosen_formulas,
    grid,
    key,
    legend_for,
    line_of,
    looks_in,
    settled,
    tones_of,
)
from ..render.scene import Drawing, Grid, Look, Note, Paint
from ..render.words import (
    MOST_TERMS,
    abridged,
    folded,
    letters,
    listed,
    number,
    operand,
    ref,
    slice_noun,
)
from ..snapshot import (
    MASKED,
    WHOLE_ROW,
    Position,
    Snapshot,
    Source,
    Window,
    broadcast_position,
    focus_in,
    unravel,
    value_at,
    window_around,
    window_on,
)
from ..step import Disagreement, Facts, Site, draw
from .advice import WHOLE_CALL, Advice, Fix, keyword_fix, spelled
from .call import (
    NOWHERE,
    Call,
    borrow_index,
    borrow_row,
    dim_of,
    is_basic,
    landing_index,
    scalar_roles,
)
from .landing import NOTHING, Arrivals, Check, DimRoute, KeyRoute, Route, check_for
from .lookup import Addressing, choice_sentence, element_sentence, key_items, lookup_of, lookup_text
from .signatures import Library

MOST_NAMED_MISSING = 2

T = TypeVar("T")


@dataclass(frozen=True)
class Term:
    """One entry's part in a result cell."""

    chosen_by: tuple[Source, ...]
    source_at: Position
    value: Any
    weight_at: Position | None = None
    weight: Any = None


@dataclass(frozen=True)
class Landing:
    arrivals: Arrivals
    terms: tuple[Term, ...]  # The first few and the last, where there are very many.
    check: Check
    missing: tuple[Term, ...] = ()  # The entries that `skipna` left out, abridged as the terms are.
    missing_count: int = 0

    @property
    def count(self) -> int:
        return self.arrivals.entries.size


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How one call combines what lands."""

    reducer: Reducer
    include_self: bool
    source_role: str
    scalars: frozenset[str] = frozenset()
    alpha: Any = 1
    fill_shape: Shape | None = None  # Set where there is no input, as for aggregate.
    skipna: bool = False
    correction: float = 1

    @property
    def dims(self) -> tuple[int, ...]:
        """The result's dims along which the index chooses."""
        raise NotImplementedError

    @property
    def shares_ties(self) -> bool:
        """Whether equal winners share a gradient. In an aggregate, the first takes it all."""
        return self.fill_shape is None

    def source_position(self, at: Position, read: Any) -> Position:
        """`read` is one of an `Arrivals`' reads, or the array of them all."""
        raise NotImplementedError

    def weight_position(self, at: Position, entry: Any) -> Position | None:
        return None

    def chosen(self, landed: Sequence[T]) -> Sequence[T]:
        """Those that a cell is made from. Some reducers keep one by its place alone."""
        if self.reducer is FIRST:
            return landed[:1]
        return landed[-1:] if self.reducer in (ASSIGN, LAST) else landed

    def sources(self, at: Position, arrivals: Arrivals) -> list[Source]:
        pairs = list(zip(arrivals.entries.tolist(), arrivals.reads.tolist(), strict=True))
        found: list[Source] = []
        if self.fill_shape is None and (self.include_self or not pairs):
            found.append(("input", () if "input" in self.scalars else at))
        elif self.fill_shape and not pairs:
            found.append(("fill", broadcast_position(at, self.fill_shape)))
        for entry, read in self.chosen(pairs):
            found.append((self.source_role, self.source_position(at, read)))
            if weight_at := self.weight_position(at, entry):
                found.append(("weight", weight_at))
        return found


@dataclass(frozen=True, kw_only=True)
class DimRule(Rule):
    dim: int
    by_element: bool
    index_role: str
    weight_shape: Shape | None = None

    @property
    def dims(self) -> tuple[int, ...]:
        return (self.dim,)

    def source_position(self, at: Position, read: Any) -> Position:
        return () if self.source_role in self.scalars else replaced(at, self.dim, read)

    def weight_position(self, at: Position, entry: Any) -> Position | None:
        if self.weight_shape is None:
            return None
        columns = self.weight_shape[1:]
        return (entry, *broadcast_position(at[self.dim + 1 :][: len(columns)], columns))


@dataclass(frozen=True, kw_only=True)
class KeyRule(Rule):
    addressing: Addressing
    source_shape: Shape

    @property
    def dims(self) -> tuple[int, ...]:
        return self.addressing.chosen_dims

    def source_position(self, at: Position, read: Any) -> Position:
        entry = read.astype(np.int64) if isinstance(read, np.ndarray) else read
        return broadcast_position(self.addressing.result_position(at, entry), self.source_shape)


@dataclass(frozen=True)
class ScatterOperands:
    """The borrowed arrays of one call."""

    rule: Rule
    route: Route
    start: Array  # What a cell holds if nothing lands on it.
    source: Array
    indices: dict[str, Array]  # As the user gave them, by role.
    weight: Array | None = None
    term_dtype: DType | None = None  # What an aggregate reads its source and weight as.

    def land(self, at: Position, arrivals: Arrivals) -> Landing:
        rule, start, skipped = self.rule, self.start[(*at, None)], NOTHING
        if rule.skipna and arrivals.entries.size:
            missing = self._missing(at, arrivals)
            arrivals, skipped = arrivals.where(~missing), arrivals.where(missing)
        if arrivals.entries.size:
            values, weights = self._values(at, arrivals)
            if rule.include_self:
                values = np.concatenate([start, values.astype(start.dtype)])
            check = check_for(values, rule.reducer, start.dtype, weights, rule.correction)
        else:
            check = check_for(start, ASSIGN, start.dtype)
        terms = self._terms(at, arrivals)
        return Landing(arrivals, terms, check, self._terms(at, skipped), skipped.entries.size)

    def _factors(self, at: Position, arrivals: Arrivals) -> list[Array]:
        """Each entry's value, and its weight if it has one, as they were given."""
        cells: Any = (*self.rule.source_position(at, arrivals.reads), ...)
        if self.weight is None:
            return [self.source[cells]]
        return [self.source[cells], self.weight[self.rule.weight_position(at, arrivals.entries)]]

    def _values(self, at: Position, arrivals: Arrivals) -> tuple[Array, Array | None]:
        """The terms that are reduced, and the weights within them."""
        reducer, alpha = self.rule.reducer, self.rule.alpha
        factors = [np.broadcast_to(x, arrivals.entries.shape) for x in self._factors(at, arrivals)]
        if (term := self.term_dtype) is not None:
            wide = widened(self.start.dtype) if reducer.gives_floats else reducer.accumulator(term)
            wide = wide if reducer.dtype is None or not is_number(term) else double(term)
            factors = [x.astype(term, copy=False).astype(wide, copy=False) for x in factors]
        values = factors[0]
        if self.weight is not None:  # a variance weights the deviations, and not the values
            return values if reducer.vjp is Vjp.SPREAD else values * factors[1], factors[1]
        return values if alpha == 1 else values * np.asarray(alpha).astype(values.dtype), None

    def _missing(self, at: Position, arrivals: Arrivals) -> Array:
        values, weights = self._values(at, arrivals)
        missing: Array = np.any(
            [np.ma.getmaskarray(x) for x in self._factors(at, arrivals)], axis=0
        )
        can_be_nan = is_number(values.dtype) or values.dtype.kind in "mM"
        values = values if weights is None else values * weights
        return missing | np.isnan(values) if can_be_nan else missing

    def _terms(self, at: Position, arrivals: Arrivals) -> tuple[Term, ...]:
        count = arrivals.entries.size
        shown = sorted({*range(min(count, WHOLE_ROW)), count - 1}) if count else []
        entries, reads = arrivals.entries[shown].tolist(), arrivals.reads[shown].tolist()
        return tuple(map(partial(self._term, at), entries, reads))

    def _term(self, at: Position, entry: int, read: int) -> Term:
        source_at = self.rule.source_position(at, read)
        weight_at = self.rule.weight_position(at, entry)
        weight = None if self.weight is None or not weight_at else value_at(self.weight, weight_at)
        value = value_at(self.source, source_at)
        return Term(self.route.choosing(at, entry), source_at, value, weight_at, weight)

    def snapshots(self, window: Window, terms: Sequence[Term]) -> dict[str, Snapshot]:
        rule = self.rule
        source = Snapshot.near(self.source, [term.source_at for term in terms])
        kept = {"input": Snapshot.of(self.start, window)} if rule.fill_shape is None else {}
        for role, index in self.indices.items():
            wanted = [at for term in terms for name, at in term.chosen_by if name == role]
            entries = window_on(index.shape, wanted)
            # An index with one cell for each slice of the source is kept where the source is.
            by_row = isinstance(rule, DimRule) and not rule.by_element and role != "indptr"
            if by_row and source.shape and "take" not in self.indices:
                entries = (source.window[rule.dims[0]],)
            kept[role] = Snapshot.of(index, entries)
        if self.weight is not None:
            wanted = [term.weight_at for term in terms if term.weight_at]
            columns = window_on(self.weight.shape, wanted)[1:]
            kept["weight"] = Snapshot.of(self.weight, kept["groups"].window + columns)
        return {**kept, rule.source_role: source}


@dataclass(frozen=True)
class Scattered(Facts):
    rule: Rule
    operands: dict[str, Snapshot]  # By parameter name, in the order of drawing.
    out: Snapshot
    landings: dict[Position, Landing]
    focus: Position | None
    kept_route: Route | None

    @classmethod
    def trace(cls, arrays: ScatterOperands, focus: Position | None) -> "Scattered":
        """Runs before the op, which may write into any of its operands."""
        route, shape = arrays.route, arrays.start.shape
        focus = focus_in(shape, focus)
        # Without a focus, show a place where something lands.
        window = window_around(shape, route.first_target(len(shape)) if focus is None else focus)
        with np.errstate(all="ignore"):
            landings = {at: arrays.land(at, hits) for at, hits in route.arrivals(window).items()}
        cells = sorted(landings, key=lambda at: at != focus)
        terms = [term for at in cells for term in (*landings[at].terms, *landings[at].missing)]
        operands = arrays.snapshots(window, terms)
        out = Snapshot(shape, window, {})
        # An index alone does not tell which are missing.
        kept_route = None if arrays.rule.skipna else route.kept()
        return cls(arrays.rule, operands, out, landings, focus, kept_route)

    @property
    def index_roles(self) -> list[str]:
        return [r for r in self.operands if r not in ("input", "weight", self.rule.source_role)]

    @property
    def reads_each_once(self) -> bool:
        """Whether no cell of the source or of the weight goes to more than one place."""
        rule, source = self.rule, self.operands[self.rule.source_role].shape
        if isinstance(rule, KeyRule):
            return source == rule.addressing.shape
        return bool(source) and not {"take", "weight"} & self.operands.keys()

    def checked(self, result: Any) -> "Scattered":
        real = self.out.retaken(borrow(result))
        with np.errstate(all="ignore"):
            if real is None or not all(
                landing.check(real.values[at]) for at, landing in self.landings.items()
            ):
                raise Disagreement
        return replace(self, out=real)

    def sources(self, at: Position) -> list[Source] | None:
        at = at or (0,) * len(self.out.shape)
        if at in self.landings:
            return self.rule.sources(at, self.landings[at].arrivals)
        if self.kept_route is None:
            return None
        return self.rule.sources(at, self.kept_route.arrivals(tuple((c,) for c in at))[at])

    @property
    def along(self) -> int | None:
        return self.rule.dim if isinstance(self.rule, DimRule) else None

    @property
    def is_trivial(self) -> bool:
        return isinstance(self.rule, KeyRule) and not self.index_roles

    @property
    def is_whole(self) -> bool:
        return self.out.whole


def _combining(call: Call) -> dict[str, Any]:
    """The part of a `Rule` that is the same for every op with an input."""
    reducer = call.reducer
    return {
        "reducer": reducer,
        "include_self": reducer is not ASSIGN and bool(call.arguments.get("include_self", True)),
        "source_role": call.source_role,
        "scalars": scalar_roles(call),
        "alpha": borrow(call.arguments.get("alpha", 1)).item(),
    }


def read_scatter(call: Call) -> ScatterOperands:
    target, by_element = borrow_row(call.arguments["input"]), call.by_element
    dim = dim_of(call, target.ndim)
    rule = DimRule(dim=dim, by_element=by_element, index_role="index", **_combining(call))
    route = DimRoute(dim, landing_index(call, "index", target.shape[dim]), by_element)
    source = _as_stored(call.arguments[call.source_role], target)
    return ScatterOperands(
        rule, route, target, source, {"index": borrow_index(call.arguments["index"])}
    )


def read_put(call: Call) -> ScatterOperands:
    target = borrow(call.arguments["input"])
    lookup, source = lookup_of(call, target.shape), _as_stored(call.arguments["value"], target)
    rule = KeyRule(addressing=lookup.addressing, source_shape=source.shape, **_combining(call))
    return ScatterOperands(rule, KeyRoute(lookup), target, source, lookup.given)


def _as_stored(operand: Any, target: Array) -> Array:
    """A list or a scalar takes the target's dtype, unless the picture would then hide a loss."""
    values: Array = borrow(operand)
    if target.dtype.kind in "iu" and _has_fractions(values):
        return values
    if values.dtype.kind == "c" and target.dtype.kind != "c":  # The op itself will warn or raise.
        values = values.real
    with np.errstate(all="ignore"):
        return values.astype(target.dtype, copy=False)


def _a_loss(targets: Array, values: Array | None) -> int | None:
    """A target that two entries write different values to. With no `values`, any repeated one.

    The entries lie along dim 0 of both, and `targets` broadcasts to `values`.
    """
    order = np.argsort(targets, 0)
    ordered = np.take_along_axis(targets, order, 0)
    lost = (ordered[1:] == ordered[:-1]) & (ordered[1:] != NOWHERE)
    if values is not None and lost.any():
        values = np.take_along_axis(values, order, 0)
        is_nan = values != values
        lost = lost & (values[1:] != values[:-1]) & ~(is_nan[1:] & is_nan[:-1])
    return int(np.broadcast_to(ordered[1:], lost.shape).flat[lost.argmax()]) if lost.any() else None


def repeated_targets(call: Call) -> Advice | None:
    if call.reducer is not ASSIGN or not shape_of(source := call.arguments[call.source_role]):
        return None
    index, values = landing_index(call, "index"), borrow(source)
    dim = dim_of(call, values.ndim)
    if call.by_element:
        values, held = values[corner(index.shape)], distinct(index)
        # An expand along `dim` is itself a repeat, so that one is put back.
        index = np.broadcast_to(held, replaced(held.shape, dim, index.shape[dim]))
    else:
        index = index.reshape(lying_along(dim, values.ndim, -1))
    if (target := _a_loss(index.swapaxes(dim, 0), values.swapaxes(dim, 0))) is None:
        return None
    adder = ("scatter_add" if call.by_element else "index_add") + "_" * call.in_place
    operands = f"{dim}, {{index}}, {{{call.source_role}}})"
    code = f"sw.{adder}({{input}}, {operands}"
    code = code if call.library is Library.OURS else f"{{input}}.{adder}({operands}"
    return Advice(
        f"index has repeated targets, such as {target}: the last write wins and the others are "
        "lost. On a GPU, which one wins is not defined.",
        [Fix({WHOLE_CALL: code}, "{}, which sums them")],
    )


def repeats_in_key(call: Call) -> Advice | None:
    if call.reducer is not ASSIGN or prod(shape_of(call.arguments["value"])) <= 1:
        return None
    if call.like == "key" and is_basic(call.arguments["key"], call.library):
        return None
    lookup, values = lookup_of(call, call.table_shape), borrow(call.arguments["value"])
    addressing, slots = lookup.addressing, lookup.slots[:, None]
    if all(chooser.is_mask for chooser in addressing.choosers) or _a_loss(slots, None) is None:
        return None
    shape, dims = addressing.shape, range(len(addressing.shape))[addressing.entry_dims]
    values = np.broadcast_to(values.reshape(values.shape[-len(shape) :]), shape)
    values = np.moveaxis(values, dims, range(len(dims))).reshape(len(slots), -1)
    # Equal writes lose nothing, unless each was meant to add to the one before.
    counts = call.operator in ("+=", "-=")
    if (slot := _a_loss(slots, None if counts else values)) is None:
        return None
    held = unravel(slot, addressing.sizes)
    why = f"The index repeats {held[0] if len(held) == 1 else held}, and a repeat is lost: each "
    why += f"write replaces the one before{f', even with {call.operator}' * counts}."
    return Advice(why, _accumulating(call))


def _accumulating(call: Call) -> Iterator[Fix]:
    """After += the call's value is the finished sum, so the user's own term is only named."""
    term = call.written.get("term", "term") if call.operator else "{value}"
    term = f"-{term}" if call.operator == "-=" else term
    code = "sw.at({input})[{key}].add_({value})"
    if call.library is Library.NUMPY:
        has_slice = any(isinstance(item, slice) for item in key_items(call))
        key = "np.s_[{key}]" if has_slice else "({key})" if len(key_items(call)) > 1 else "{key}"
        code = f"np.add.at({{input}}, {key}, {{value}})"
    elif call.library is Library.TORCH and len(key_items(call)) == 1 and not call.operator:
        code = "{input}.index_put_(({key},), {value}, accumulate=True)"
    if call.operator in ("", "+=", "-="):
        yield Fix({WHOLE_CALL: code}, code.replace("{value}", term) + ", which adds them all")


def dropped_fractions(call: Call) -> Advice | None:
    if call.reducer is not ASSIGN or "int" not in (dtype := dtype_name(call.arguments["input"])):
        return None
    values = borrow(call.arguments[call.source_role])
    if not _has_fractions(values):
        return None
    first = values.flat[(values != np.trunc(values)).argmax()].item()
    floats = spelled(call.arguments["input"], "{input}.float()", "{input}.astype(float)")
    why = f"input holds {dtype}, so fractions are dropped, as that of {number(first)} is."
    return Advice(why, [Fix({"input": floats}, "to write into floats, such as {}")])


def _has_fractions(values: Array) -> bool:
    return values.dtype.kind == "f" and bool((values != np.trunc(values)).any())


def zero_target(call: Call) -> Advice | None:
    # PyTorch's deprecated `scatter(reduce=)` has no include_self to suggest.
    if call.primitive.reducer is ASSIGN or not call.arguments.get("include_self", True):
        return None
    harm = {
        MAX: "no maximum can be below 0",
        MIN: "no minimum can be above 0",
        MEAN: "each mean counts one extra 0",
        PROD: "every product is 0",
    }.get(call.reducer)
    if harm and (target := borrow_row(call.arguments["input"])).size and not distinct(target).any():
        why = f"input is all zeros and takes part in the {call.reducer.name}, so {harm}."
        return Advice(why, [keyword_fix("include_self", False)])
    return None


@draw.register
def _draw(facts: Scattered, site: Site) -> Drawing:
    names, operator = site.names, site.operator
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
        f"{ref('out', position)} = {_formula(facts, position, landing)}{_skipping(rule, landing)}"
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
        start = ref("input", position) if "input" in facts.operands else "fill"
        value = result if rule.reducer is COUNT else f"{start} = {result}"
        return f"{value}, as nothing {'is left' if landing.missing else 'lands'} here"
    terms = [_term(rule, term) for term in landing.terms]
    if rule.reducer is ASSIGN:
        text, given = f"{terms[-1][0]} = {result}", number(landing.terms[-1].value)
        if given != result:
            text = f"{terms[-1][0]} = {given}, stored as {result}"
        if landing.count == 1 or not landing.terms[0].source_at:
            return text
        lost = terms[0][0] if landing.count == 2 else f"{landing.count - 1:,} earlier values"
        return f"{text}, written over {lost}"
    if rule.include_self:
        terms.insert(0, (ref("input", position), operand(facts.operands["input"].values[position])))
    count = landing.count + rule.include_self
    symbols, values = (folded(rule.reducer, side, count) for side in zip(*terms, strict=True))
    if rule.reducer is AVERAGE and "weight" in facts.operands:
        weights = [
            (ref("weight", one.weight_at or ()), operand(one.weight)) for one in landing.terms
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
    symbol, value = ref(rule.source_role, term.source_at), operand(term.value)
    if term.weight_at is not None and rule.reducer.vjp is Vjp.SPREAD:
        return f"{symbol} by {ref('weight', term.weight_at)}", f"{value} by {operand(term.weight)}"
    if term.weight_at is not None:
        return f"{ref('weight', term.weight_at)}*{symbol}", f"{operand(term.weight)}*{value}"
    if rule.alpha != 1:
        return f"{operand(rule.alpha)}*{symbol}", f"{operand(rule.alpha)}*{value}"
    return symbol, value


def _sides(facts: Scattered) -> tuple[str, str]:
    """Where an entry lands, and what it brings. The first is empty if it has no formula."""
    rule = facts.rule
    if isinstance(rule, KeyRule):
        axes = letters(len(rule.addressing.shape))
        lined_up = zip(
            axes[::-1], rule.source_shape[::-1], rule.addressing.shape[::-1], strict=False
        )
        subscript = [axis if own == size else "0" for axis, own, size in lined_up][::-1]
        return lookup_text(rule.addressing, "out", axes), ref("value", subscript)
    assert isinstance(rule, DimRule)
    axes = letters(len(facts.out.shape))
    entry = axes[rule.dim]
    chooser = ref(rule.index_role, axes if rule.by_element else [entry])
    target = ref("out", replaced(axes, rule.dim, chooser), ", ")
    value = ref(rule.source_role, () if rule.source_role in rule.scalars else axes)
    if "take" in facts.operands:
        value = ref("src", replaced(axes, rule.dim, ref("take", entry)), ", ")
    if rule.weight_shape is not None:
        weight = ref("weight", axes[rule.dim :][: len(rule.weight_shape)])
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

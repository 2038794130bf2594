"""Every kind of scatter: each result cell reduces the entries that land on it.

A colour is a destination: all that lands there has it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from operator import mul
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._frameworks import borrow
from ..._rules.dtypes import Array
from ..._rules.reducers import ASSIGN, AVERAGE, COUNT, FIRST, LAST, NUNIQUE, STD, SUM, Reducer, Vjp
from ..._rules.shapes import Shape, corner, distinct, lying_along, replaced
from ..arrays import dtype_name, is_missing, shape_of
from ..positions import Position, Source, broadcast_position, focus_in, unravel
from ..render.scene import DIM, Drawing, Look, Note, line_of
from ..render.words import MOST_TERMS, folded, letters, listed, number, operand, ref, slice_noun
from ..snapshot import MASKED, WHOLE_ROW, Snapshot, Window, value_at, window_on
from ..step import Facts, Site, draw
from .advice import WHOLE_CALL, Advice, Fix, keyword_fix, spelled
from .call import NOWHERE, Call, borrow_row, dim_of, landing_index
from .linked import Link, Linked, check
from .lookup import Addressing, Lookup, element_sentence, key_items, lookup_of
from .signatures import Family, Library, is_basic

MOST_NAMED_MISSING = 2

T = TypeVar("T")


class Term(NamedTuple):
    """One entry's part in a result cell."""

    chosen_by: tuple[Source, ...]
    source_at: Position
    value: Any
    weight_at: Position | None = None
    weight: Any = None


@dataclass(frozen=True)
class Landing:
    """The entries that land on one cell, in order."""

    entries: Array
    reads: Array  # What `take` holds for each. Without one, the entries again.
    terms: tuple[Term, ...]  # The first few and the last, where there are very many.
    missing: tuple[Term, ...]  # Those that `skipna` left out, abridged as the terms are.
    missing_count: int

    @property
    def count(self) -> int:
        return self.entries.size


class Rule(NamedTuple):
    """How one call combines what lands."""

    addressing: Addressing
    reducer: Reducer
    sentence: str
    source_shape: Shape
    dim: int | None  # None for a key.
    source_role: str = "src"
    include_self: bool = False
    scalar_input: bool = False
    alpha: Any = 1
    fill_shape: Shape | None = None  # Set where there is no input, as for aggregate.
    weight_shape: Shape | None = None
    ignored: int | None = None
    takes: bool = False
    skipna: bool = False
    correction: float = 1

    @property
    def dims(self) -> tuple[int, ...]:
        """The result's dims along which the index chooses."""
        return self.addressing.chosen_dims if self.dim is None else (self.dim,)

    def source_position(self, at: Position, read: Any) -> Position:
        """`read` is one of a `Landing`'s reads, or the array of them all."""
        if self.takes:
            return replaced(at, self.dims[0], read)
        return broadcast_position(self.addressing.result_position(at, read), self.source_shape)

    def weight_position(self, at: Position, entry: Any) -> Position | None:
        if self.weight_shape is None:
            return None
        own = unravel(entry, self.addressing.entries)
        columns = self.weight_shape[len(own) :]
        return (*own, *broadcast_position(at[self.dims[0] + 1 :][: len(columns)], columns))

    def chosen(self, landed: Sequence[T]) -> Sequence[T]:
        """Those that a cell is made from. Some reducers keep one by its place alone."""
        if self.reducer is FIRST:
            return landed[:1]
        return landed[-1:] if self.reducer in (ASSIGN, LAST) else landed


def _reads(lookup: Lookup, entries: Array) -> Array:
    return np.asarray(lookup.given["take"]).flat[entries] if "take" in lookup.given else entries


class ScatterOperands(NamedTuple):
    """The borrowed arrays of one call."""

    rule: Rule
    lookup: Lookup
    source: Array
    start: Array | None  # The input or the fill, which a cell holds if nothing lands on it.
    weight: Array | None = None

    def land(self, at: Position, entries: Array) -> tuple[Landing, Callable[[Array], None]]:
        """Also returns the check of the real cell, which holds copies of its terms."""
        rule, missing = self.rule, np.zeros(entries.size, bool)
        factors = self._factors(at, entries)
        if rule.skipna:
            missing = is_missing(reduce(mul, factors))
        values, *weight = (np.ma.getdata(x)[~missing] for x in factors)
        start = None if self.start is None else self.start[(*at, None)].copy()
        reducer = rule.reducer
        if start is not None and not values.size:
            reducer, values = ASSIGN, start
        elif start is not None and rule.fill_shape is None:
            values = values.astype(start.dtype)
            if rule.alpha != 1:
                values *= np.asarray(rule.alpha).astype(start.dtype)
            values = np.concatenate([start, values]) if rule.include_self else values
        entries, skipped = entries[~missing], entries[missing]
        terms = self._terms(at, entries), self._terms(at, skipped)
        landing = Landing(entries, _reads(self.lookup, entries), *terms, skipped.size)
        correction = rule.correction
        return landing, lambda real: check(real, values, reducer, *weight, correction=correction)

    def _factors(self, at: Position, entries: Array) -> list[Array]:
        """Each entry's value, and its weight if it has one."""
        if not entries.size:
            return [np.empty(0, self.source.dtype)]
        cells: Any = (*self.rule.source_position(at, _reads(self.lookup, entries)), ...)
        values = self.source[cells]
        factors = [values if values.shape == entries.shape else np.repeat(values, entries.size)]
        if self.weight is not None:
            factors.append(self.weight[self.rule.weight_position(at, entries)])
        return factors

    def _terms(self, at: Position, entries: Array) -> tuple[Term, ...]:
        rule, lookup, terms = self.rule, self.lookup, []
        shown = np.concatenate([entries[:-1][:WHOLE_ROW], entries[-1:]])
        for entry, read in zip(shown.tolist(), _reads(lookup, shown).tolist(), strict=True):
            source_at, weight_at = rule.source_position(at, read), rule.weight_position(at, entry)
            weight = weight_at and self.weight is not None and value_at(self.weight, weight_at)
            chosen_by = lookup.choosing(unravel(entry, rule.addressing.entries))
            value = value_at(self.source, source_at)
            terms.append(Term(chosen_by, source_at, value, weight_at, weight))
        return tuple(terms)

    def snapshots(self, window: Window, terms: Sequence[Term]) -> dict[str, Snapshot]:
        rule, kept = self.rule, {}
        source = Snapshot.near(self.source, [term.source_at for term in terms])
        if self.start is not None and rule.fill_shape is None:
            kept["input"] = Snapshot.of(self.start, window)
        for role, index in self.lookup.given.items():
            wanted = [at for term in terms for name, at in term.chosen_by if name == role]
            entries = window_on(index.shape, wanted)
            # An index with one cell for each slice of the source is kept where the source is.
            by_slice = rule.dim is not None and source.shape and role != "indptr" and not rule.takes
            if by_slice and index.shape == source.shape[rule.addressing.entry_dims]:
                entries = source.window[rule.addressing.entry_dims]
            kept[role] = Snapshot.of(index, entries)
        if self.weight is not None:
            wanted = [term.weight_at for term in terms if term.weight_at]
            columns = window_on(self.weight.shape, wanted)[len(rule.addressing.entries) :]
            kept["weight"] = Snapshot.of(self.weight, kept["groups"].window + columns)
        return {**kept, rule.source_role: source}


@dataclass(frozen=True)
class Scattered(Facts):
    rule: Rule
    operands: dict[str, Snapshot]  # By parameter name, in the order of drawing.
    out: Snapshot
    landings: dict[Position, Landing]
    checks: dict[Position, Callable[[Array], None]]  # Until the op has run.
    focus: Position | None
    kept: Lookup | None

    @classmethod
    def trace(cls, arrays: ScatterOperands, focus: Position | None) -> "Scattered":
        """Runs before the op, which may write into any of its operands."""
        lookup = arrays.lookup
        shape, selected = lookup.addressing.table, lookup.addressing.shape
        focus = focus_in(shape, focus)
        # Without a focus, show a place where something lands.
        first = None if 0 in selected else lookup.cell((0,) * len(selected))
        window, landings, checks = window_on(shape, [first if focus is None else focus]), {}, {}
        for at, entries in lookup.arrivals(window).items():
            landings[at], checks[at] = arrays.land(at, entries)
        cells = sorted(landings, key=lambda at: at != focus)
        terms = [term for at in cells for term in (*landings[at].terms, *landings[at].missing)]
        operands, out = arrays.snapshots(window, terms), Snapshot(shape, window, {})
        kept = None if arrays.rule.skipna else lookup.kept()  # It cannot tell which are missing.
        facts = cls(arrays.rule, operands, out, landings, checks, focus, kept, is_whole=out.whole)
        return replace(facts, along=arrays.rule.dim, is_trivial=not facts.index_roles)

    @property
    def index_roles(self) -> list[str]:
        return [chooser.role for chooser in self.rule.addressing.choosers]

    def checked(self, result: Any) -> "Scattered":
        values = borrow(result).reshape(self.out.shape)
        for at, check_cell in self.checks.items():
            check_cell(values[(*at, None)])
        return replace(self, out=Snapshot.of(values, self.out.window), checks={})

    def sources(self, at: Position) -> list[Source] | None:
        rule, at, found = self.rule, at or (0,) * len(self.out.shape), list[Source]()
        if at in self.landings:
            entries, reads = self.landings[at].entries, self.landings[at].reads
        elif self.kept is None:
            return None
        else:
            entries = self.kept.arrivals(tuple((c,) for c in at))[at]
            reads = _reads(self.kept, entries)
        if rule.fill_shape is None and (rule.include_self or not entries.size):
            found.append(("input", () if rule.scalar_input else at))
        elif rule.fill_shape and not entries.size:
            found.append(("fill", broadcast_position(at, rule.fill_shape)))
        for entry, read in rule.chosen([*zip(entries.tolist(), reads.tolist(), strict=True)]):
            found.append((rule.source_role, rule.source_position(at, read)))
            if weight_at := rule.weight_position(at, entry):
                found.append(("weight", weight_at))
        return found


def read_scatter(call: Call) -> ScatterOperands:
    """Of any op that has an input to write into, along a dim or through a key."""
    given, role, reducer = call.arguments, call.source_role, call.reducer
    target = (borrow if call.family is Family.PUT else borrow_row)(given["input"])
    lookup, source = lookup_of(call, target.shape), _as_stored(given[role], target)
    if call.family is Family.PUT:
        verb = "writes" if reducer is ASSIGN else "updates"
        dim, sentence = None, lookup.addressing.sentence(verb)
        if reducer is not ASSIGN and not all(one.is_mask for one in lookup.addressing.choosers):
            sentence = f"{sentence.removesuffix('.')}, and every repeat counts."
    else:
        noun = slice_noun([dim := dim_of(call, target.ndim)], target.ndim)
        sentence = f"index says where each {noun} of {role} lands."
        if call.by_element:
            sentence = element_sentence("Where a value lands, the index", dim, target.ndim, "picks")
        elif not source.ndim:
            sentence = f"Each index value names a {noun} to fill."
    rule = Rule(
        addressing=lookup.addressing,
        reducer=reducer,
        sentence=sentence,
        source_shape=source.shape,
        dim=dim,
        source_role=role,
        include_self=reducer is not ASSIGN and bool(given.get("include_self", True)),
        ignored=lookup.ignored,
        scalar_input=not call.table_shape,
        alpha=borrow(given.get("alpha", 1)).item(),
    )
    return ScatterOperands(rule, lookup, source, target)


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
    addressing, slots = lookup.addressing, lookup.slots()[:, None]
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
        "max": "no maximum can be below 0",
        "min": "no minimum can be above 0",
        "mean": "each mean counts one extra 0",
        "prod": "every product is 0",
    }.get(call.reducer.name)
    if harm and (target := borrow_row(call.arguments["input"])).size and not distinct(target).any():
        why = f"input is all zeros and takes part in the {call.reducer.name}, so {harm}."
        return Advice(why, [keyword_fix("include_self", False)])
    return None


WARNINGS = repeated_targets, zero_target, dropped_fractions


@draw.register
def _draw(facts: Scattered, site: Site) -> Drawing:
    rule, landings, operands, axes = facts.rule, facts.landings, facts.operands, facts.out.shape
    links = {("out", at): _link(facts, at, landing) for at, landing in landings.items()}
    sentence, noun = rule.sentence, slice_noun(rule.dims, len(axes))
    if site.operator:
        sentence = f"{site.operator} computes value from the old cells, and writes it over them."
    colours = f"A colour is one {noun} of out." if rule.dims else "The coloured cells are written."
    words = Drawing(sentence, colours, _rule(rule), notes=[*_notes(rule)])
    meanings = {Look.DIM: "empty group, or not read", Look.HIDDEN: "passed over"}
    if "input" in operands:
        indices = (operands[role].values.values() for role in facts.index_roles)
        ignores = rule.ignored is not None and any(rule.ignored in one for one in indices)
        meanings = {Look.DIM: "untouched" + ", or ignored" * ignores, Look.HIDDEN: "overwritten"}
    meanings[Look.DIM] = "skipped, " * rule.skipna + meanings[Look.DIM]
    is_complete = facts.out.whole and all(len(one.terms) == one.count for one in landings.values())
    complete = operands.keys() - {"indptr"} if is_complete else ()
    by_element = len(rule.addressing.sizes) > len(rule.dims) or not rule.dims
    differ = by_element or any(one.missing for one in landings.values())
    alike = [dim for dim in range(len(axes)) if dim not in rule.dims and not differ]
    cells = ((role, at, x) for role, kept in operands.items() for at, x in kept.values.items())
    paints = {(role, at): DIM for role, at, x in cells if rule.skipna and (x is MASKED or x != x)}
    arrays, upright = operands | {"out": facts.out}, rule.dims == (len(axes) - 2,)
    picture = Linked(
        arrays, links, words, facts.focus, rule.dims, upright, "out", complete, meanings, alike
    )
    return draw(replace(picture, paints=paints), site)


def _link(facts: Scattered, at: Position, landing: Landing) -> Link:
    rule, sources, passed = facts.rule, list[Source](), list[Source]()
    if "input" in facts.operands:
        (sources if rule.include_self or not landing.count else passed).append(("input", at))
    turns = range(len(landing.terms))
    for turn, term in enumerate(landing.terms):
        values = [(rule.source_role, term.source_at)]
        values += [("weight", term.weight_at)] if term.weight_at else []
        sources += term.chosen_by
        (sources if turn in rule.chosen(turns) else passed).extend(values)
    formula = f"{ref('out', at)} = {_formula(facts, at, landing)}{_skipping(rule, landing)}"
    # Collisions are what there is to learn, so they come first.
    rank = -min(landing.count, 2) if landing.count or landing.missing else None
    return Link(line_of(at, rule.dims) if landing.count else None, sources, formula, passed, rank)


def _formula(facts: Scattered, position: Position, landing: Landing) -> str:
    rule, result = facts.rule, number(facts.out.values[position])
    if not landing.count:
        start = ref("input", position) if "input" in facts.operands else "fill"
        value = result if rule.reducer in (COUNT, NUNIQUE) else f"{start} = {result}"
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
        below = [(ref("weight", t.weight_at or ()), operand(t.weight)) for t in landing.terms]
        sides = zip(zip(*terms, strict=True), zip(*below, strict=True), strict=True)
        symbols, values = (" / ".join(f"({folded(SUM, x, count)})" for x in side) for side in sides)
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


def _rule(rule: Rule) -> str:
    """The formula for every entry. Empty where a mask or offsets choose."""
    axes, selected = letters(len(rule.addressing.shape)), rule.addressing.shape
    if not (target := rule.addressing.formula("out", axes)):
        return ""
    lined_up = zip(axes[::-1], rule.source_shape[::-1], selected[::-1], strict=False)
    value = ref(rule.source_role, ["0" if n == 1 != size else a for a, n, size in lined_up][::-1])
    if rule.takes:
        own = rule.addressing.entry_dims
        value = ref("src", [*axes[: own.start], ref("take", axes[own]), *axes[own.stop :]], ", ")
    if rule.weight_shape is not None:
        weight = ref("weight", axes[rule.dim :][: len(rule.weight_shape)])
        is_spread = rule.reducer.vjp is Vjp.SPREAD
        value = f"{value}, weighted by {weight}," if is_spread else f"{weight} * {value}"
    if rule.alpha != 1:
        value = f"{operand(rule.alpha)} * {value}"
    if rule.reducer is ASSIGN:
        return f"{target} = {value}"
    if rule.include_self and rule.reducer.symbol and not rule.reducer.averages:
        return f"{target} {rule.reducer.symbol}= {value}"
    start = "input and " if rule.include_self else ""
    if rule.reducer is AVERAGE and rule.weight_shape is not None:
        return f"{target} = sum of each {value} that lands there, over the sum of their weights"
    return f"{target} = {rule.reducer.name} of {start}each {value} that lands there"


def _notes(rule: Rule) -> Iterator[Note]:
    if rule.reducer.vjp is Vjp.SPREAD:
        divisor = f"(count - {operand(rule.correction)})" if rule.correction else "the count"
        text = f"The var is the sum of the squared distances from the mean, over {divisor}."
        yield Note("note", f"{text} The std is its root." if rule.reducer is STD else text)

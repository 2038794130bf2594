"""Mistakes in an index or a key, which gathers, scatters and aggregates share."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._errors import IndexRangeError, StridewiseError
from ..._frameworks import borrow
from ..._rules.dtypes import Array
from ..._rules.keys import KeyShapeError
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import Shape, broadcast_shape, distinct, lying_along, replaced
from ..arrays import dtype_name, has_storage, is_paddle, numbers_of, shape_of
from ..render.grids import PLAIN, grid
from ..render.scene import Drawing, Keyed, Look, Note, Paint
from ..render.words import counted, ref
from ..snapshot import MASKED, Position, Snapshot
from ..step import Facts, Site, draw
from .advice import Advice
from .call import Call, borrow_row, borrow_with_mask, dim_of, group_count, short_dims
from .lookup import key_arrays, key_items, lookup_of
from .signatures import LAYOUT_FAMILIES, Family, Library

MOST_HINTS = 2
_STEP_BACKWARDS = (Library.NUMPY, Library.PADDLE)  # Their slices may have a negative step.

TORCH_PADDING = -100  # The label that PyTorch's losses ignore.


class Bounds(NamedTuple):
    """The values that one index may hold."""

    size: int
    wraps: bool = False
    ignored: int | None = None

    @property
    def lowest(self) -> int:
        return -self.size if self.wraps else 0

    def refuses(self, values: Array) -> Array:
        refused: Array = (values < self.lowest) | (values >= self.size)
        return refused if self.ignored is None else refused & (values != self.ignored)


@dataclass(frozen=True)
class BadIndex(Facts):
    role: str
    index: Snapshot
    first: Position
    value_count: int  # How many are out of range.
    dim: int | None  # None if it points into the table as one row.
    bounds: Bounds
    indexed_role: str
    indexed: Snapshot | None
    fix: str


def find_bad_index(call: Call) -> BadIndex | None:
    for role, index, dim, bounds in _indices(call):
        masked = is_masked_array(index)
        held = np.ma.compressed(index) if masked else distinct(index)
        if index.dtype.kind not in "iu" or not held.size:
            continue
        if int(held.min()) >= bounds.lowest and int(held.max()) < bounds.size:
            continue
        if not (bad := bounds.refuses(held)).any():
            continue
        if masked:
            bad = np.ma.filled(bounds.refuses(index), False)
        first = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        found = Snapshot.near(index, [first]), first, int(bad.sum()) * (index.size // bad.size)
        fix = _fix(call, role, held, bounds)
        if role == "groups":
            return BadIndex(role, *found, dim, bounds, "out", None, fix)
        table = Snapshot.near(borrow_with_mask(call, call.table_role, borrow_row))
        return BadIndex(role, *found, dim, bounds, call.table_role, table, fix)
    return None


def _fix(call: Call, role: str, index: Array, bounds: Bounds) -> str:
    if call.by_element and (hints := index_hints(call)):
        return hints
    refused = np.unique(index[bounds.refuses(index)]).tolist()
    if refused == [bounds.size] and index.min() > 0:
        return f"Positions count from 0. Did you mean {role} - 1?"
    if len(refused) == 1 and refused[0] < 0 and (not bounds.wraps or refused[0] == TORCH_PADDING):
        if call.library is Library.OURS and bounds.ignored is None and call.like != "key":
            return f"If {refused[0]} is padding, give sw.{call.op} ignore_index={refused[0]}."
        return f"If {refused[0]} is padding, clamp {role} to 0 and mask those entries."
    limits = f"from {bounds.lowest} to {bounds.size - 1}" if bounds.size else "empty"
    return f"Keep {role} {limits}, and check that it was made for this array and dim."


def _indices(call: Call) -> Iterator[tuple[str, Array, int | None, Bounds]]:
    """Each index of a call, with its role, the dim that it points into and its bounds."""
    if call.family in (Family.RANK, Family.SEGMENT):
        return
    read = numbers_of if call.like == "key" else borrow_row
    table = borrow_with_mask(call, call.table_role, read).shape
    if call.family in (Family.GATHER, Family.PUT) and not call.by_element:
        lookup = lookup_of(call, table)
        addressing = lookup.addressing
        for role, _, (array, *_), by_place in addressing.choosers:
            if not by_place:
                named = None if addressing.flat else addressing.key.indexed[array].named_dim
                bounds = Bounds(addressing.sizes[array], call.wraps, lookup.ignored)
                yield role, lookup.indices[array], named, bounds
        return
    dim = dim_of(call, len(table))
    for role in ("index", "take", "groups"):
        if call.arguments.get(role) is not None:
            size = group_count(call) if role == "groups" else table[dim]
            bounds = Bounds(size, call.wraps, call.ignored(role))
            yield role, borrow_with_mask(call, role), dim, bounds


@draw.register
def _draw_bad_index(facts: BadIndex, site: Site) -> Drawing:
    names = site.names
    index, bounds = facts.index, facts.bounds
    valid = f"valid values are {bounds.lowest} to {bounds.size - 1}"

    def paint(position: Position) -> Paint:
        value = index.values[position]
        if value in (MASKED, bounds.ignored) or bounds.lowest <= value < bounds.size:
            return PLAIN
        but = valid if bounds.size else "no value is valid"
        return Paint(Look.BAD, formula=f"{ref(facts.role, position)} = {value}, but {but}")

    why = f"Dim {facts.dim} of {facts.indexed_role} has size {bounds.size}."
    if facts.dim is None:
        why = f"{facts.indexed_role} has {counted(bounds.size, 'element')}."
    if facts.value_count > 1:
        why += f" {counted(facts.value_count, 'value')} in {facts.role} are out of range."
    if index.values[facts.first] < 0 and not bounds.wraps:
        why += " A negative index does not count from the end here."
    grids = [grid(facts.role, names, index, paint)]
    if facts.indexed is not None:
        marked = [] if facts.dim is None else [facts.dim]
        grids.insert(0, grid(facts.indexed_role, names, facts.indexed, marked=marked))
    return Drawing(
        sentence=f"A value of {facts.role} names a position that {facts.indexed_role} lacks.",
        grids=grids,
        legend=[Keyed("out of range", Paint(Look.BAD))],
        formulas=[Keyed(paint(facts.first).formula, paint(facts.first))],
        notes=[Note("why", why), Note("fix", facts.fix)],
    )


def small_index(call: Call) -> Iterator[str]:
    if not call.by_element:
        return
    index = shape_of(call.arguments["index"])
    for role in ("input", "src") if call.family is Family.SCATTER else ("input",):
        shape = shape_of(call.arguments[role])
        if shape in ((), index) or len(shape) != len(index) or 0 in index:
            continue
        if short := short_dims(index, shape, dim_of(call, len(shape))):
            yield (
                f"index {index} is smaller than {role} {shape} in dim {short[0]}, so only the "
                f"first {index[short[0]]} of {shape[short[0]]} there take part: "
                f"{call.op} does not broadcast. {index_hints(call)}"
            ).rstrip()
            return


class Spelling(NamedTuple):
    """How each repair is written for one kind of array. {0} is the index and {1} the argument."""

    as_integers: str
    unsqueeze: str
    reshape: str
    expand: str


_TORCH = Spelling("{0}.long()", "{0}.unsqueeze({1})", "{0}.reshape{1}", "{0}.expand{1}")
_PADDLE = Spelling(
    "{0}.astype('int64')", "{0}.unsqueeze({1})", "{0}.reshape({1})", "{0}.expand({1})"
)
_NUMPY = Spelling(
    "np.asarray({0}, int)",
    "np.expand_dims({0}, {1})",
    "np.reshape({0}, {1})",
    "np.broadcast_to({0}, {1})",
)


def spelling_for(array: Any) -> Spelling:
    if has_storage(array):
        return _TORCH
    return _PADDLE if is_paddle(array) else _NUMPY


@dataclass(frozen=True)
class _Fit:
    """What an index must fit."""

    table: Shape
    source: Shape  # () if there is none, or if it is a scalar.
    values: Array  # The index's values that take part, in any shape.
    wraps: bool

    def runs(self, index: Shape, dim: int) -> bool:
        """Whether a call with an index of this shape would run, and cover all of the table."""
        size = self.table[dim]
        if len(index) != len(self.table) or replaced(index, dim, size) != self.table:
            return False
        if self.source and len(self.source) != len(index):
            return False
        if any(needed > held for needed, held in zip(index, self.source, strict=False)):
            return False
        lowest = -size if self.wraps else 0
        return not self.values.size or lowest <= self.values.min() <= self.values.max() < size


def index_hints(call: Call) -> str:
    """A sentence or two with the likeliest repairs, or nothing."""
    given = call.arguments["index"]
    index, spelling, name = borrow(given), spelling_for(given), "index"
    values, source = distinct(index), None
    if index.dtype.kind not in "iu":
        if not holds_whole_numbers(index):
            return ""
        name = spelling.as_integers.format(name)
    if (ignored := call.ignored()) is not None:
        values = values[values != ignored]
    table = call.arguments["input"]
    if call.family is Family.SCATTER:
        source = call.arguments[call.source_role]
        if getattr(source, "dtype", table.dtype) != table.dtype:
            return ""
    fit = _Fit(shape_of(table), shape_of(source), values, call.wraps)
    repairs = [*_repairs(fit, index.shape, dim_of(call, len(fit.table)), name, spelling)]
    openings = ("Did you mean", "Or")
    return " ".join(f"{a} {b}?" for a, b in zip(openings, repairs[:MOST_HINTS], strict=False))


def holds_whole_numbers(index: Array) -> bool:
    return index.dtype.kind == "f" and bool((index == np.floor(index)).all())


def _repairs(fit: _Fit, index: Shape, dim: int, name: str, spelling: Spelling) -> Iterator[str]:
    rank = len(fit.table)
    if fit.runs(index, dim):
        if name != "index":  # Only its dtype was wrong.
            yield name
        return
    for other in range(rank):
        if fit.runs(index, other):
            unit = "row" if (rank, other) == (2, 1) else "line"
            changed = "" if name == "index" else f" with {name}"
            yield f"dim={other}{changed}, as index has one {unit} for each of input's"
    reshapings = dict(_reshapings(index, rank, dim, name, spelling))
    fitting = {shape: text for shape, text in reshapings.items() if fit.runs(shape, dim)}
    for shape, text in fitting.items():
        yield text if str(shape) in text else f"{text}, of shape {shape}"
    if fitting:  # To expand as well would run, and would keep the mistake.
        return
    for shape, text in {index: name, **reshapings}.items():
        if len(shape) != rank:
            continue
        wide = replaced(fit.table, dim, shape[dim])
        expands = all(size in (1, full) for size, full in zip(shape, wide, strict=True))
        if expands and fit.runs(wide, dim):
            yield spelling.expand.format(text, wide)
            return


def _reshapings(
    index: Shape, rank: int, dim: int, name: str, spelling: Spelling
) -> Iterator[tuple[Shape, str]]:
    """The same values in other shapes that have the table's rank."""
    long = [size for size in index if size != 1]
    if len(index) == rank - 1:
        for place in sorted(range(rank), key=lambda place: place == dim):
            yield (*index[:place], 1, *index[place:]), spelling.unsqueeze.format(name, place)
    elif len(long) == 1:
        for shape in (lying_along(along, rank, long[0]) for along in range(rank)):
            if shape != index:
                yield shape, spelling.reshape.format(name, shape)


def _wrong_key(call: Call) -> Advice | None:
    if call.op == "__getitem__" and call.family in LAYOUT_FAMILIES:
        call = call.as_gather()
    if call.like != "key":
        return None
    for role, array in key_arrays(call).values():
        if array.dtype.kind not in "biu":
            given = next(item for item in key_items(call) if shape_of(item) == array.shape)
            return _not_integers(role, given)
    table = call.table_shape
    try:
        shape = lookup_of(call, table).addressing.shape
    except StridewiseError as error:
        fix = "Use integers, slices, None, ..., masks and arrays of integers."
        if isinstance(error, KeyShapeError):
            fix = (
                "Give a mask the sizes of the dims that it covers. Index arrays pair up cell by "
                "cell: for every combination, give them shapes such as (n, 1) and (m,)."
            )
        elif isinstance(error, IndexRangeError):
            fix = f"Give at most one index for each dim of {table}, each below that dim's size."
        return Advice(f"In this key, {error.problem}.", fix)
    values = shape_of(call.arguments.get("value"))
    if broadcast_shape([values, shape]) not in (shape, (1,) * (len(values) - len(shape)) + shape):
        why = f"The key selects shape {shape}, and value has shape {values}."
        return Advice(why, f"Give value a shape that broadcasts to {shape}.")
    return None


def _not_integers(role: str, given: Any) -> Advice:
    why = f"{role} holds {dtype_name(given)} values, and positions are integers."
    if holds_whole_numbers(borrow(given)):
        return Advice(why, f"Convert it: {spelling_for(given).as_integers.format(role)}.")
    return Advice(why, "Pass positions, such as argmax gives, and not the values themselves.")


def _wrong_index_dtype(call: Call) -> Advice | None:
    for role in ("index", "groups", "take"):
        given = call.arguments.get(role)
        if given is not None and borrow_with_mask(call, role).dtype.kind not in "iu":
            advice = _not_integers(role, given)
            hints = index_hints(call) if call.by_element else ""
            return Advice(advice.why, hints or advice.fix)
    return None


def _wrong_index_shape(call: Call) -> Advice | None:
    table, index = call.table_shape, shape_of(call.arguments["index"])
    if not call.by_element and call.like != "take_along_axis":
        if len(index) <= 1 or not call.like.startswith("index_"):
            return None
        why = f"index has shape {index}, but {call.op} takes one value for each whole slice."
        return Advice(why, "Flatten the index. To name single cells, use gather or scatter.")
    dim = dim_of(call, len(table))
    if len(index) != len(table):
        why = f"index has shape {index} and input {table}: they need the same number of dims."
    elif any(a > b for a, b in zip(replaced(index, dim, 0), table, strict=True)):
        why = f"index {index} is larger than input {table} in a dim other than {dim}."
    else:
        return None
    rule = f"Give index input's sizes in every dim but {dim}."
    return Advice(why, (call.family is not Family.PUT and index_hints(call)) or rule)


def _wrong_source_shape(call: Call) -> Advice | None:
    if call.family in (Family.AGGREGATE, Family.SOFTMAX):
        table, take = call.table_shape, call.arguments.get("take")
        rows = table[dim_of(call, len(table))]
        entries = rows if take is None else borrow_with_mask(call, "take").size
        groups = borrow_with_mask(call, "groups").shape
        why = f"There are {entries:,} entries, and groups has shape {groups}."
        return None if groups == (entries,) else Advice(why, f"Give groups shape ({entries},).")
    role = call.source_role
    table, index, source = (shape_of(call.arguments[name]) for name in ("input", "index", role))
    if call.family is not Family.SCATTER or not source:
        return None
    if call.by_element:
        fits = len(source) == len(index) and all(np.less_equal(index, source))
        why = f"Each cell of index {index} needs its own cell of {role}, which has shape {source}."
        return None if fits else Advice(why, f"Give {role} the shape of index, {index}.")
    needed = replaced(table, dim_of(call, len(table)), prod(index))
    why = f"{role} has shape {source}, but needs one of input's slices for each index value."
    return None if source == needed else Advice(why, f"Give {role} shape {needed}.")


def _backward_slice(call: Call) -> Advice | None:
    if call.op not in ("__getitem__", "__setitem__") or call.library in _STEP_BACKWARDS:
        return None
    items = key_items(call.as_gather() if call.rest else call)
    if not any(isinstance(item, slice) and (item.step or 1) < 0 for item in items):
        return None
    why = "A tensor's strides cannot be negative, so no view steps backwards."
    return Advice(why, "Index with the positions in falling order, which copies, as flip does.")


def _wrong_mask(call: Call) -> Advice | None:
    mask, table = call.arguments["mask"], call.table_shape
    if dtype_name(mask) != "bool":
        return Advice(f"mask holds {dtype_name(mask)} values.", "Pass booleans, such as mask != 0.")
    why = f"mask has shape {shape_of(mask)} and input {table}, which do not broadcast."
    fits = broadcast_shape([shape_of(mask), table]) is not None
    return None if fits else Advice(why, f"Give mask a shape that broadcasts to {table}.")


def _wrong_repeats(call: Call) -> Advice | None:
    repeats, dim = borrow(call.arguments["repeats"]), call.arguments.get("dim")
    size = prod(call.table_shape) if dim is None else call.table_shape[dim]
    if repeats.size not in (1, size):
        why = f"There are {size:,} to repeat, and repeats has shape {repeats.shape}."
    elif repeats.dtype.kind not in "iu" or repeats.min() < 0:
        why = "A count is an integer, and is not negative."
    else:
        return None
    return Advice(why, f"Give one count of 0 or more, or {size:,} of them.")


INDEX_MISTAKES = (
    _backward_slice,
    _wrong_key,
    _wrong_mask,
    _wrong_repeats,
    _wrong_index_dtype,
    _wrong_index_shape,
    _wrong_source_shape,
)

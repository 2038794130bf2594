"""Mistakes in an index or a key, which gathers, scatters and aggregates share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._api.groups import Groups
from ..._errors import StridewiseError
from ..._frameworks import borrow
from ..._rules.dtypes import Array
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import Shape, broadcast_shape, distinct, replaced
from ..arrays import dtype_name, numbers_of, shape_of
from ..positions import Position
from ..render.scene import PLAIN, Drawing, Keyed, Look, Paint, grid
from ..render.words import counted, ref
from ..snapshot import MASKED, Snapshot
from ..step import Facts, Site, draw
from .advice import WHOLE_CALL, Advice, Fix, keyword_fix, roles_of, spelled
from .call import Call, borrow_index, borrow_row, borrow_with_mask, dim_of, group_count
from .lookup import key_items, lookup_of
from .signatures import LAYOUT_FAMILIES, Family, Library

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
    dim: int | None  # None if it points into the table as one row.
    bounds: Bounds
    indexed_role: str
    indexed: Snapshot | None


def find_bad_index(call: Call) -> tuple[BadIndex, Advice] | None:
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
        owner, table = "out", None
        if role != "groups":
            owner = call.table_role
            table = Snapshot.near(borrow_with_mask(call, owner, borrow_row))
        why = f"Dim {dim} of {owner} has size {bounds.size}."
        if dim is None:
            why = f"{owner} has {counted(bounds.size, 'element')}."
        elif call.family is Family.WITHIN_GROUPS:  # Its result need not have a dim for them.
            owner, why = "the grouping", f"The grouping has {counted(bounds.size, 'group')}."
        if (count := int(bad.sum()) * (index.size // bad.size)) > 1:
            why += f" {count:,} values in {role} are out of range."
        if index[first] < 0 and not bounds.wraps:
            why += " A negative index does not count from the end here."
        facts = BadIndex(role, Snapshot.near(index, [first]), first, dim, bounds, owner, table)
        return facts, Advice(why, range_fixes(call, role, held, bounds))
    return None


def _indices(call: Call) -> Iterator[tuple[str, Array, int | None, Bounds]]:
    """Each index of a call, with its role, the dim that it points into and its bounds."""
    if call.family in (Family.RANK, Family.SEGMENT, *LAYOUT_FAMILIES) or call.family.is_minor:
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
    names, index, bounds = site.names, facts.index, facts.bounds
    valid = f"valid values are {bounds.lowest} to {bounds.size - 1}"

    def paint(position: Position) -> Paint:
        value = index.values[position]
        if value in (MASKED, bounds.ignored) or bounds.lowest <= value < bounds.size:
            return PLAIN
        but = valid if bounds.size else "no value is valid"
        return Paint(Look.BAD, formula=f"{ref(facts.role, position)} = {value}, but {but}")

    grids = [grid(facts.role, names, index, paint)]
    if facts.indexed is not None:
        marked = [] if facts.dim is None else [facts.dim]
        grids.insert(0, grid(facts.indexed_role, names, facts.indexed, marked=marked))
    return Drawing(
        sentence=f"A value of {facts.role} names a position that {facts.indexed_role} lacks.",
        grids=grids,
        legend=[Keyed("out of range", Paint(Look.BAD))],
        formulas=[Keyed(paint(facts.first).formula, paint(facts.first))],
    )


def range_fixes(call: Call, role: str, index: Array, bounds: Bounds) -> Iterator[Fix]:
    refused = np.unique(index[bounds.refuses(index)]).tolist()
    if call.like == "embedding" and refused[0] > 0:
        shape = refused[-1] + 1, call.table_shape[1]
        table = f"{call.library.value}.zeros({shape})"
        yield Fix({"weight": table}, f"a table of {shape[0]:,} rows, as in Embedding{shape}")
    if call.by_element:
        yield from _element_index_fixes(call)
    if refused == [bounds.size] and index.min() > 0:
        yield Fix({role: f"{{{role}}} - 1"}, "{}, as positions count from 0")
    if len(refused) == 1 and refused[0] < 0 and (not bounds.wraps or refused[0] == TORCH_PADDING):
        padding = f"if {refused[0]} is padding"
        if call.library is Library.OURS:
            yield Fix({"ignore_index": str(refused[0])}, f"ignore_index={{}}, {padding}")
        else:
            yield Fix({role: f"{{{role}}}.clip(0)"}, f"{{}}, {padding} and is masked later")


def _element_index_fixes(call: Call) -> Iterator[Fix]:
    """Other dims, and other shapes of the index, with which it covers the whole input."""
    given, table = call.arguments["index"], call.table_shape
    index, dim, rank = shape_of(given), dim_of(call, len(table)), len(table)
    code = "{index}" if borrow(given).dtype.kind in "iu" else as_integers("index", given)

    def covers(shape: Shape, along: int = dim) -> bool:
        return len(shape) == rank and replaced(shape, along, table[along]) == table

    if code != "{index}" and covers(index):
        yield Fix({"index": code})
        return
    for other in (other for other in range(rank) if other != dim and covers(index, other)):
        unit = "row" if (rank, other) == (2, 1) else "line"
        says = f"dim={other}" + " with {}" * (code != "{index}")
        changes = {"index": code, "dim": str(other)}
        yield Fix(changes, f"{says}, as index has one {unit} for each of input's")
    shapes = dict(_with_unit_dims(call, code, index, rank, dim))
    # Where a dim of size 1 was only misplaced, an expand would run too, and keep the mistake.
    if fitting := [fix for shape, fix in shapes.items() if covers(shape)]:
        yield from fitting
        return
    for shape, fix in {index: Fix({"index": code}), **shapes}.items():
        wide = replaced(table, dim, shape[dim]) if len(shape) == rank else None
        if wide and wide != shape and broadcast_shape([shape, wide]) == wide:
            expand = spelled(given, "{}.expand{}", "np.broadcast_to({}, {})")
            yield Fix({"index": expand.format(fix.changes["index"], wide)})
            return


def _with_unit_dims(
    call: Call, code: str, index: Shape, rank: int, dim: int
) -> Iterator[tuple[Shape, Fix]]:
    """The index's values in the same order, in other shapes that have the input's rank."""
    given, long = call.arguments["index"], [size for size in index if size != 1]
    if len(index) == rank - 1:
        for place in sorted(range(rank), key=lambda place: place == dim):
            shape = (*index[:place], 1, *index[place:])
            text = spelled(given, "{}.unsqueeze({})", "np.expand_dims({}, {})").format(code, place)
            yield shape, Fix({"index": text}, f"{{}}, of shape {shape}")
        return
    # If the user's own expression added the dim, the fix is to add it elsewhere.
    written = call.written.get("index", "") if code == "{index}" else ""
    added = re.fullmatch(r"(.+)(?:\[([:., ]*None[:., ]*)\]|\.unsqueeze(\(-?\d\)))", written)
    for places in combinations(range(rank), len(long)):
        shape = tuple(long[places.index(d)] if d in places else 1 for d in range(rank))
        reshape = spelled(given, "{}.reshape{}", "np.reshape({}, {})")
        fix = Fix({"index": reshape.format(code, shape)})
        if added and len(index) == rank == len(long) + 1:
            undo = f"[{added[2].replace('None', '0')}]" if added[2] else f".squeeze{added[3]}"
            redo = "[..., None]" if shape[-1] == 1 else f"[{':, ' * shape.index(1)}None]"
            fix = Fix({"index": code + undo + redo}, f"{added[1]}{redo}, of shape {shape}")
        if shape != index:
            yield shape, fix


def as_integers(role: str, given: Any) -> str:
    for_tensors = "{}.long()" if hasattr(given, "long") else "{}.to(sw.int64)"
    return spelled(given, for_tensors, "np.asarray({}, int)").format(f"{{{role}}}")


def small_index(call: Call) -> Advice | None:
    index = shape_of(call.arguments["index"]) if call.by_element else (0,)
    for role in ("input", "src") if call.family is Family.SCATTER else ("input",):
        if 0 in index or len(shape := shape_of(call.arguments[role])) != len(index):
            continue
        for dim, (covered, size) in enumerate(zip(index, shape, strict=True)):
            if covered < size and dim != dim_of(call, len(shape)):
                return Advice(
                    f"index {index} is smaller than {role} {shape} in dim {dim}, so only the first "
                    f"{covered} of {size} there take part: {call.op} does not broadcast.",
                    _element_index_fixes(call),
                )
    return None


def crossed_indices(call: Call) -> Advice | None:
    """For `q[arange(n), a]` with a column `a`. A grid that is meant has its column first."""
    if call.like != "key" or type(key := call.arguments["key"]) is not tuple or len(key) != 2:
        return None
    rows = call.table_shape[0]
    if rows < 2 or [shape_of(item) for item in key] != [(rows,), (rows, 1)]:
        return None
    if not np.array_equal(borrow(key[0]), np.arange(rows)):
        return None
    return Advice(
        f"The index arrays, of shapes ({rows},) and ({rows}, 1), broadcast to ({rows}, {rows}): "
        "every row meets every value of the second, and not only its own.",
        [Fix({"index1": "{index1}[:, 0]"}, "{}, for one cell of each row")],
    )


def integer_mask(call: Call) -> Advice | None:
    for role, index, _, bounds in _indices(call) if call.like == "key" else ():
        fits = index.shape == (bounds.size,) and index.size > 2
        if fits and (index.min(), index.max()) == (0, 1):
            why = f"{role} holds only 0s and 1s, which are read as positions. A mask must be bool."
            return Advice(why, [Fix({role: f"{{{role}}} == 1"})])
    return None


def _wrong_key(call: Call) -> Advice | None:
    if call.like != "key":
        return None
    items = key_items(call)
    slices = [item for item in items if isinstance(item, slice)]
    for part in (*items, *(part for one in slices for part in (one.start, one.stop, one.step))):
        if isinstance(part, float | np.floating):
            why = f"The key holds the float {part}, and positions are integers."
            return Advice(why, _floor_division(call))
    if call.library not in _STEP_BACKWARDS and any((one.step or 1) < 0 for one in slices):
        why = "A tensor's strides cannot be negative, so no view steps backwards."
        flips = call.op == "__getitem__" and items[-1] == slice(None, None, -1)
        flips = flips and all(item == slice(None) for item in items[:-1])
        return Advice(why, [Fix({WHOLE_CALL: f"{{input}}.flip({len(items) - 1})"})] * flips)
    try:
        shape = lookup_of(call, call.table_shape).addressing.shape
    except StridewiseError as error:
        crossed = Fix({"index0": "{index0}[:, None]"}, "{}, for every combination of the two")
        return Advice(f"In this key, {error.problem}.", [crossed])
    values = shape_of(call.arguments.get("value"))
    if broadcast_shape([values, shape]) in (shape, (1,) * (len(values) - len(shape)) + shape):
        return None
    why = f"The key selects shape {shape}, and value {values} does not broadcast to that."
    return Advice(why, [Fix({"value": "{value}[:, None]"})])


def _floor_division(call: Call) -> Iterator[Fix]:
    key, count = re.subn("(?<!/)/(?!/)", "//", call.written.get("key", ""))
    if count and not re.search(r"(?<!\blen)(?<=[\w\])])\(|:=", key):  # It must call nothing.
        yield Fix({"key": f"np.s_[{key}]"}, f"{{input}}[{key}], as / always gives a float")


def _not_integers(call: Call) -> Advice | None:
    for role, given in roles_of(call).items():
        if not role.startswith(("index", "groups", "take")) or given is None:
            continue
        values = borrow_with_mask(call, role) if role in call.arguments else borrow_index(given)
        if values.dtype.kind in "iu":
            continue
        why = f"{role} holds {dtype_name(given)} values, and positions are integers."
        if values.dtype.kind != "f" or (values != np.floor(values)).any():
            return Advice(why)
        converted = Fix({role: as_integers(role, given)})
        return Advice(why, _element_index_fixes(call) if call.by_element else [converted])
    return None


def _wrong_index_shape(call: Call) -> Advice | None:
    table, index = call.table_shape, shape_of(call.arguments["index"])
    if not call.by_element and call.like != "take_along_axis":
        why = f"index has shape {index}, but {call.op} takes one value for each whole slice."
        is_wrong = len(index) > 1 and call.like.startswith("index_")
        return Advice(why, [Fix({"index": "{index}.flatten()"})]) if is_wrong else None
    dim = dim_of(call, len(table))
    if len(index) != len(table):
        why = f"index has shape {index} and input {table}: they need the same number of dims."
    elif any(a > b for a, b in zip(replaced(index, dim, 0), table, strict=True)):
        why = f"index {index} is larger than input {table} in a dim other than {dim}."
    else:
        return None
    return Advice(why, _element_index_fixes(call))


def _wrong_source_shape(call: Call) -> Advice | None:
    if call.family in (Family.AGGREGATE, Family.WITHIN_GROUPS):
        table, take = call.table_shape, call.arguments.get("take")
        groups = borrow_with_mask(call, "groups").shape
        covered = len(groups) if isinstance(call.arguments["groups"], Groups) else 1
        entries = table[dim_of(call, len(table)) :][:covered]
        if take is not None:
            entries, groups = borrow_with_mask(call, "take").shape, (prod(groups),)
        why = f"The entries have shape {entries}, each with a group, and groups has shape {groups}."
        fixes = [keyword_fix("dim", dim) for dim in range(len(table))]
        return None if groups == entries else Advice(why, fixes)
    role = call.source_role
    table, index, source = (shape_of(call.arguments[name]) for name in ("input", "index", role))
    if call.family is not Family.SCATTER or not source:
        return None
    if call.by_element:
        fits = len(source) == len(index) and all(np.less_equal(index, source))
        why = f"Each cell of index {index} needs its own cell of {role}, which has shape {source}."
        return None if fits else Advice(why)
    needed = replaced(table, dim_of(call, len(table)), prod(index))
    why = f"{role} has shape {source}, but one of input's slices for each index value is {needed}."
    return None if source == needed else Advice(why)


def wrong_mask(call: Call) -> Advice | None:
    role = "condition" if "condition" in call.arguments else "mask"
    mask, table = call.arguments[role], call.table_shape
    if dtype_name(mask) != "bool" and call.library is not Library.NUMPY:
        why = f"{role} holds {dtype_name(mask)} values, and must hold bools."
        return Advice(why, [Fix({role: f"{{{role}}} != 0"})])
    why = f"{role} has shape {shape_of(mask)} and input {table}, which do not broadcast."
    fits = broadcast_shape([shape_of(mask), table]) is not None
    return None if fits else Advice(why, [Fix({role: f"{{{role}}}[..., None]"})])


def _wrong_repeats(call: Call) -> Advice | None:
    repeats, dim = borrow(call.arguments["repeats"]), call.arguments.get("dim")
    size = prod(call.table_shape) if dim is None else call.table_shape[dim]
    if repeats.size not in (1, size):
        return Advice(f"There are {size:,} to repeat, and repeats has shape {repeats.shape}.")
    is_wrong = repeats.dtype.kind not in "iu" or repeats.min() < 0
    return Advice("A count is an integer, and is not negative.") if is_wrong else None


def narrow_index(call: Call) -> Advice | None:
    dtype = dtype_name(call.arguments["index"])
    needs_int64 = call.like.startswith(("take", "index_copy", "index_fill"))
    accepted = ("int64",) if needs_int64 else ("int64", "int32")
    if call.library is not Library.TORCH or dtype in accepted:
        return None
    why = f"index holds {dtype} values, which PyTorch's {call.op} does not take."
    return Advice(why, [Fix({"index": "{index}.long()"})])


WARNINGS = small_index, crossed_indices
INDEX_MISTAKES = (
    _not_integers, _wrong_key, wrong_mask, _wrong_repeats, _wrong_index_shape, _wrong_source_shape,
)  # fmt: skip

"""Layout ops: a result that lies on its input's storage, or on a copy.

The grids are drawn above their storage. A colour is a row, followed down into the storage.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, islice, pairwise, permutations
from math import prod
from operator import index as as_integer
from operator import mul
from typing import Any

from ..._rules.dtypes import Array
from ..._rules.layout import Layout
from ..._rules.shapes import Shape, replaced
from ..arrays import (
    Placement,
    has_storage,
    placement_of,
    position_at,
    seam_against,
    shape_of,
    storage_of,
    values_of,
)
from ..render.grids import DIM, PLAIN, Names, grid, key, legend_for, with_gaps
from ..render.scene import Cell, Drawing, Grid, Keyed, Look, Note, Paint, Slot, Strip
from ..render.words import counted, letters, number, op_name, operand, ref, size_in_bytes
from ..snapshot import (
    WHOLE_CELLS,
    Position,
    Snapshot,
    Source,
    Window,
    focus_in,
    positions,
    ravel,
    same_value,
    unravel,
    value_at,
    window_around,
    window_on,
)
from ..step import Disagreement, Facts, Origin, Site, draw
from .advice import WHOLE_CALL, Advice, Fix, spelled
from .call import Call
from .signatures import Library

# Of a storage too long to draw whole.
STRIP_CELLS = 12
_RESHAPES = ("view", "view_as", "reshape", "reshape_as")


@dataclass(frozen=True)
class Stretch:
    """The kept cells of a storage, by address."""

    size: int
    values: dict[int, Any]

    @classmethod
    def of(cls, storage: Array | None, size: int, wanted: list[int]) -> "Stretch":
        kept = range(size) if size <= WHOLE_CELLS else list(dict.fromkeys(wanted))[:STRIP_CELLS]
        return cls(
            size, {at: None if storage is None else value_at(storage, at) for at in sorted(kept)}
        )


@dataclass(frozen=True)
class Laid:
    """One array on its storage."""

    placement: Placement
    grid: Snapshot
    stretch: Stretch

    @property
    def layout(self) -> Layout:
        return self.placement.layout

    @classmethod
    def of(cls, array: Any, placement: Placement, window: Window, first: list[Position]) -> "Laid":
        """Read through the storage, since `array` may have taken another layout in place."""
        layout, storage = placement.layout, storage_of(array, placement)
        values = {
            at: None if storage is None else value_at(storage, layout.address(at))
            for at in positions(window)
        }
        wanted = [layout.address(at) for at in first or values]
        stretch = Stretch.of(storage, placement.storage_size, wanted)
        return cls(placement, Snapshot(layout.shape, window, values), stretch)

    @classmethod
    def around(cls, array: Any, placement: Placement, focus: Position | None) -> "Laid":
        """The array as it is now, checked against its own values."""
        window = window_around(placement.layout.shape, focus)
        laid = cls.of(array, placement, window, reading_from(window, focus))
        real = values_of(array)
        if real is not None and not all(
            same_value(value_at(real, at), value) for at, value in laid.grid.values.items()
        ):
            raise Disagreement
        return laid


def reading_from(window: Window, focus: Position | None) -> list[Position]:
    """The window's cells in reading order, starting at the focus's row."""
    cells = list(positions(window))
    start = next((n for n, at in enumerate(cells) if focus and at[:-1] == focus[:-1]), 0)
    return cells[start:] + cells[:start]


@dataclass(frozen=True)
class Shown(Facts):
    """An array that was handed to `explain` by itself."""

    out: Laid
    focus: Position | None

    def sources(self, at: Position) -> list[Source]:
        return [("storage", (self.out.layout.address(at),))]


def trace_back(at: Position, old: Layout, new: Layout, in_order: bool) -> Source:
    if in_order:
        return "input", unravel(ravel(at, new.shape), old.shape)
    address = new.address(at)
    found = position_at(old, address)
    # as_strided and resize_ can reach elements that the input does not show.
    return ("storage", (address,)) if found is None else ("input", found)


@dataclass(frozen=True)
class Viewed(Facts):
    input: Laid
    out: Laid
    in_order: bool  # Cells keep their row-major order, not (or not only) their addresses.
    focus: Position | None

    @classmethod
    def trace(
        cls,
        array: Any,
        old: Placement,
        result: Any,
        new: Placement,
        in_order: bool,
        focus: Position | None,
    ) -> "Viewed":
        focus = focus_in(new.layout.shape, focus)
        out = Laid.around(result, new, focus)
        cells = reading_from(out.grid.window, focus)
        traced = {at: trace_back(at, old.layout, new.layout, in_order) for at in cells}
        read = {at: position for at, (role, position) in traced.items() if role == "input"}
        storage = storage_of(array, old)
        if storage is not None and not all(
            same_value(value_at(storage, old.layout.address(position)), out.grid.values[at])
            for at, position in read.items()
        ):
            raise Disagreement
        wanted = list(read.values())
        first = [read[focus]] if focus in read else []
        source = Laid.of(array, old, window_on(old.layout.shape, first + wanted), wanted)
        return cls(source, out, in_order, focus)

    @property
    def copied(self) -> bool:
        return self.input.placement.storage_id != self.out.placement.storage_id

    def sources(self, at: Position) -> list[Source]:
        return [trace_back(at, self.input.layout, self.out.layout, self.in_order)]

    @property
    def is_whole(self) -> bool:
        return self.out.grid.whole

    @property
    def is_trivial(self) -> bool:
        old, new = self.input.layout, self.out.layout
        if self.copied:  # A plain clone.
            return old == new
        long_dims = [
            [(size, step) for size, step in zip(one.shape, one.strides, strict=True) if size != 1]
            for one in (old, new)
        ]
        sets_up = self.in_order and len(old.shape) == 1 and old.is_contiguous()
        return sets_up or not new.shape or long_dims[0] == long_dims[1]


def laid_grid(role: str, names: Names, laid: Laid, paint: Callable[[Position], Paint]) -> Grid:
    layout = laid.layout
    plain = grid(role, names, laid.grid, paint)
    shape = f"shape {layout.shape}" if laid.grid.whole else plain.captions[0]
    order = "contiguous" if layout.is_contiguous() else "not contiguous"
    return replace(
        plain, captions=(shape, f"strides {layout.strides}", f"offset {layout.offset}, {order}")
    )


def strip(
    role: str,
    title: str,
    stretch: Stretch,
    paint: Callable[[int], Paint],
    layout: Layout | None = None,
    order: Mapping[int, str] | None = None,
) -> Strip:
    """With a `layout`, its strides are marked as hops from its first element."""
    slots = tuple(
        None
        if address is None
        else Slot(
            address,
            Cell(key(role, (address,)), number(stretch.values[address]), paint(address)),
            (order or {}).get(address, ""),
        )
        for address in with_gaps(stretch.values, stretch.size)
    )
    hops = set()
    if layout is not None and layout.numel():
        steps = zip(layout.shape, layout.strides, strict=True)
        hops = {(layout.offset, layout.offset + step) for size, step in steps if size > 1 and step}
    caption = counted(stretch.size, "element")
    if len(stretch.values) < stretch.size:
        caption = f"window on {caption}"
    return Strip(title, caption, slots, tuple(sorted(hops, key=lambda h: (abs(h[1] - h[0]), h))))


def draw_array(role: str, laid: Laid, marked: Sequence[Position], names: Names) -> Drawing:
    layout = laid.layout
    addresses = {position: layout.address(position) for position in laid.grid.values}
    tones = _tones(addresses, {position: position[:-1] for position in addresses})
    cells = {
        position: Paint(
            Look.LIT,
            tones[address],
            (key("storage", (address,)),),
            _addressed(role, position, laid),
            position in marked,
        )
        for position, address in addresses.items()
    }
    stored = _Stored(tones, [layout.address(position) for position in marked], laid.grid.whole)
    order = _reading_order(addresses, layout)
    worked = next((p for p in marked if p in cells), None) or _worth_working(laid, {})
    if worked is not None:
        cells[worked] = replace(cells[worked], focus=True)
    return Drawing(
        sentence="The strides say how far a step along each dim moves in the storage.",
        colours=_colours(role, layout),
        rule=_rule(role, layout),
        grids=[laid_grid(role, names, laid, cells.__getitem__)],
        strips=[strip("storage", "storage", laid.stretch, stored.paint, layout, order)],
        formulas=[] if worked is None else [Keyed(cells[worked].formula, cells[worked])],
    )


@draw.register
def _draw_shown(facts: Shown, site: Site) -> Drawing:
    return draw_array("array", facts.out, [] if facts.focus is None else [facts.focus], site.names)


@draw.register
def _draw_view(facts: Viewed, site: Site) -> Drawing:
    names, origins = site.names, site.origins
    old, new = facts.input.layout, facts.out.layout
    traced = {position: facts.sources(position)[0] for position in facts.out.grid.values}
    addresses = {
        position: old.address(place) if role == "input" else place[0]
        for position, (role, place) in traced.items()
    }
    # A flat result has one row, so there the input's rows tell more.
    rows = {p: p[:-1] if len(p) > 1 else place[:-1] for p, (_, place) in traced.items()}
    tones = _tones(addresses, rows)
    places = {position: place for position, (_, place) in traced.items()}
    worked = _worth_working(facts.out, places) if facts.focus is None else facts.focus
    out = {}
    for position, (role, place) in traced.items():
        sources = [key(role, place), key("storage", (addresses[position],))]
        formula = _addressed(
            "out", position, facts.out, ref(role, place) if role == "input" else ""
        )
        if facts.copied:
            sources.append(key("copy", (new.address(position),)))
            value = number(facts.out.grid.values[position])
            origin = f"{ref(role, place)} = {ref('storage', [addresses[position]])}"
            formula = f"{ref('out', position)} = {origin} = {value}"
            formula += f", copied to address {new.address(position)}"
        tone = tones[addresses[position]]
        out[position] = Paint(Look.LIT, tone, tuple(sources), formula, position == worked)

    stored = _Stored(
        tones, [] if facts.focus is None else [addresses[facts.focus]], facts.out.grid.whole
    )

    def given(position: Position) -> Paint:
        is_worked = worked is not None and traced[worked] == ("input", position)
        return replace(stored.paint(old.address(position)), focus=is_worked)

    grids = [
        laid_grid("input", names, facts.input, given),
        laid_grid("out", names, facts.out, out.__getitem__),
    ]
    drawing = Drawing(
        sentence=_sentence(facts),
        colours=_colours("out", new) if len(new.shape) > 1 else _colours("input", old),
        grids=grids,
        legend=legend_for(grids, {Look.DIM: "not in the result"}),
        formulas=[] if worked is None else [Keyed(out[worked].formula, out[worked])],
    )
    order, stretch = _reading_order(addresses, new), facts.input.stretch
    if not facts.copied:
        drawing.rule = _rule("out", new)
        drawing.strips = [
            strip("storage", "shared storage", facts.out.stretch, stored.paint, new, order)
        ]
        return drawing
    copies = {new.address(p): replace(paint, sources=(), formula="") for p, paint in out.items()}
    drawing.strips = [
        strip("storage", "input's storage", stretch, stored.paint, old, order),
        strip("copy", "out's new storage", facts.out.stretch, lambda a: copies.get(a, PLAIN), new),
    ]
    drawing.notes = _why_copied(old, new, origins)
    return drawing


def _sentence(facts: Viewed) -> str:
    old, new = facts.input.layout, facts.out.layout
    if facts.copied:
        return "The elements are copied into a new storage, and keep their reading order."
    if old == new:
        return "Nothing changes: out has the input's storage, shape and strides."
    if facts.in_order:
        return "No data moves: the same elements, in the same order, are cut into a new shape."
    if any(size > 1 and not step for size, step in zip(new.shape, new.strides, strict=True)):
        return "No data moves: a stride of 0 shows the same elements again and again."
    if new.numel() < old.numel():
        return "No data moves: out is a window on part of the same storage."
    return "No data moves: out reads the same storage with other strides."


def _colours(role: str, layout: Layout) -> str:
    if len(layout.shape) < 2:
        return "The coloured cells are those that are shown."
    first, end = layout.span()
    shared = ". A cell that rows share has the first one's" * (layout.numel() > end - first)
    return f"A colour is one row of {role}{shared}."


class _Stored:
    """Paints a storage address by the row that reads it."""

    def __init__(self, tones: Mapping[int, int], marked: list[int], complete: bool) -> None:
        self._tones, self._marked = tones, marked
        self._unread = DIM if complete else PLAIN

    def paint(self, address: int) -> Paint:
        if address not in self._tones:
            return self._unread
        return Paint(Look.LIT, self._tones[address], focus=address in self._marked)


def _tones(addresses: Mapping[Position, int], rows: Mapping[Position, Position]) -> dict[int, int]:
    """By address. Where rows overlap, as after expand, the first to read a cell colours it."""
    of_row: dict[Position, int] = {}
    tones: dict[int, int] = {}
    for position, address in addresses.items():
        if address not in tones:
            tones[address] = of_row.setdefault(rows[position], len(of_row))
    return tones


def _reading_order(addresses: Mapping[Position, int], layout: Layout) -> dict[int, str]:
    reads: dict[int, list[int]] = {}
    for position, address in addresses.items():
        reads.setdefault(address, []).append(ravel(position, layout.shape))
    return {
        address: ",".join(map(str, turns[:3])) + (",.." if len(turns) > 3 else "")
        for address, turns in reads.items()
    }


def _sum(layout: Layout, coordinates: Iterable[int | str]) -> str:
    steps = (f"{c}*{operand(step)}" for c, step in zip(coordinates, layout.strides, strict=True))
    return " + ".join([str(layout.offset), *steps])


def _rule(role: str, layout: Layout) -> str:
    axes = letters(len(layout.shape))
    return f"{ref(role, axes)} = storage[{_sum(layout, axes)}]"


def _addressed(role: str, position: Position, laid: Laid, also: str = "") -> str:
    value = laid.grid.values[position]
    stages = [
        ref(role, position),
        f"storage[{_sum(laid.layout, position)}]",
        ref("storage", [laid.layout.address(position)]),
        also,
        "" if value is None else number(value),
    ]
    return " = ".join(dict.fromkeys(filter(None, stages)))


def _worth_working(laid: Laid, came_from: Mapping[Position, Position]) -> Position | None:
    """A cell to work through: one that moves, and in which every stride plays a part."""

    def dullness(position: Position) -> tuple[bool, int, int]:
        return came_from.get(position) == position, position.count(0), -len(set(position))

    on_strip = (p for p in laid.grid.values if laid.layout.address(p) in laid.stretch.values)
    return min(on_strip, key=dullness, default=None)


def seam_text(layout: Layout, seam: tuple[int, int]) -> str:
    outer, inner = seam
    size, stride = layout.shape[inner], layout.strides[inner]
    return (
        f"dims {outer} and {inner} cannot merge. One stride can walk both only if "
        f"stride[{outer}] = size[{inner}] * stride[{inner}] = {size} * {stride} = {size * stride}, "
        f"but it is {layout.strides[outer]}."
    )


def _why_copied(old: Layout, new: Layout, origins: tuple[Origin, ...]) -> list[Note]:
    if seam := seam_against(old, new.shape):
        why = f"No view has this shape: the input's {seam_text(old, seam)}"
    elif old.shape == new.shape and not old.is_contiguous():
        why = "The input is not contiguous: reading it row by row jumps about in its storage."
    else:
        return []
    return [Note("why", why), *_causes(origins)]


def moved_dim(call: Call) -> Advice | None:
    if (new := _wanted_shape(call)) is None or prod(new) != prod(old := call.table_shape):
        return None
    if new[-1:] not in [(size,) for size in old[1:]] and (advice := _changed_batch(call)):
        return advice
    # A number of rows that was left to -1 matches another size only by chance.
    if (size := _moved_size(old, new)) is None or (
        size == new[0] and -1 in (asked_sizes(call) or ())[:1]
    ):
        return None
    return Advice(
        f"Size {size} changed place from {old} to {new} with no permute. {call.op} keeps the "
        "elements in their order, so the new dim of that size is not the old one.",
        islice(_with_permute(call, old, new), 1),
    )


def _with_permute(call: Call, old: Shape, new: Shape) -> Iterator[Fix]:
    """Ways from `old` to `new` that move one dim, and otherwise only split or only merge dims."""
    swap = "transpose" if has_storage(call.arguments["input"]) else "swapaxes"
    splits = len(new) > len(old)
    fine, coarse = (new, old) if splits else (old, new)
    for start, end in sorted(permutations(range(len(fine)), 2), key=lambda p: abs(p[0] - p[1])):
        order = [dim for dim in range(len(fine)) if dim != start]
        order.insert(end, start)
        between = tuple(fine[dim] for dim in order)
        if not set(accumulate(coarse, mul)) <= set(accumulate(between, mul)):
            continue
        order = sorted(range(len(order)), key=order.index) if splits else order
        move = f".{swap}({min(start, end)}, {max(start, end)})"
        if abs(start - end) > 1:
            move = f".{spelled(call.arguments['input'], 'permute', 'transpose')}{tuple(order)}"
        if splits:
            yield Fix({WHOLE_CALL: _reshaped(call, between) + move})
        else:
            yield Fix({WHOLE_CALL: "{input}" + move + f".reshape{new}" * (between != new)})


def _reshaped(call: Call, shape: Shape) -> str:
    """As a view if the user asked for one and the strides allow it."""
    placement = placement_of(call.arguments["input"])
    views = call.op.startswith("view") and placement and not seam_against(placement.layout, shape)
    return f"{{input}}.{'view' if views else 'reshape'}({', '.join(map(str, shape))})"


def _changed_batch(call: Call) -> Advice | None:
    """For `view(-1, 400)` of feature maps, where 400 is not what one sample holds."""
    old, sizes = call.table_shape, asked_sizes(call) or ()
    if len(old) < 3 or len(sizes) != 2 or sizes[1] <= 0 or not prod(old):
        return None
    sample, width = prod(old[1:]), sizes[1]
    rows, spare = divmod(prod(old), width)
    why = f"Each sample of {old} has {sample:,} elements, not {width:,}, so the batch size "
    if spare or sizes[0] not in (-1, rows):
        why += f"would change, and shape {sizes} does not hold {prod(old):,} elements."
        if sample == width:
            why = f"The batch size of {old} is {old[0]}, not {sizes[0]}."
        is_wrong = len(old) > 3
    else:
        why += f"changes from {old[0]:,} to {rows:,}."
        merges = width in accumulate(old[::-1], mul) or old[-1] % width == 0
        is_wrong = sizes[0] == -1 and not merges and (len(old) > 3 or sample % width > 0)
    code = spelled(
        call.arguments["input"], "{input}.flatten(1)", "{input}.reshape(len({input}), -1)"
    )
    fix = Fix({WHOLE_CALL: code}, f"{{}}, of shape {old[0], sample}")
    return Advice(why, [fix]) if is_wrong else None


@lru_cache(maxsize=1024)
def _moved_size(old: Shape, new: Shape) -> int | None:
    """A size that both shapes have, at places that no splitting and merging of dims explains.

    A *cut* is the product of the sizes before a boundary between dims. The cuts that both shapes
    have divide them into blocks, and each block is reshaped by itself.
    """
    if not prod(old):
        return None
    old_cuts, new_cuts = ({1, *accumulate(shape, mul)} for shape in (old, new))
    for start, end in pairwise(sorted(old_cuts & new_cuts)):
        before = sorted(cut for cut in old_cuts if start < cut < end)
        after = sorted(cut for cut in new_cuts if start < cut < end)
        if not before or not after:  # A plain split or merge.
            continue
        # As from (batch, heads * width) to (batch * heads, width).
        if after[0] % before[-1] == 0 or before[0] % after[-1] == 0:
            continue
        old_sizes, new_sizes = (
            {b // a for a, b in pairwise([start, *cuts, end])} for cuts in (before, after)
        )
        if shared := old_sizes & new_sizes:
            return min(shared)
    return None


@dataclass(frozen=True)
class BadView(Facts):
    """A view that the strides do not allow."""

    input: Laid
    seam: tuple[int, int]
    jump: tuple[Position, Position]  # Two cells that are read one after the other, across the seam.


def bad_view(call: Call, placement: Placement) -> tuple[BadView, Advice] | None:
    layout, shape = placement.layout, _wanted_shape(call)
    if shape is None or not (seam := seam_against(layout, shape)):
        return None
    last = tuple(size - 1 if dim > seam[0] else 0 for dim, size in enumerate(layout.shape))
    jump = last, replaced((0,) * len(last), seam[0], 1)
    window = window_on(layout.shape, jump)
    laid = Laid.of(call.arguments["input"], placement, window, [*jump, *positions(window)])
    copy = f"{{}}, which copies {size_in_bytes(placement.nbytes)}"
    fixes = (
        doubt.fixes
        if (doubt := moved_dim(call))
        else [Fix({WHOLE_CALL: _reshaped(call, shape)}, copy)]
    )
    return BadView(laid, seam, jump), Advice(f"For shape {shape}, {seam_text(layout, seam)}", fixes)


def _wanted_shape(call: Call) -> Shape | None:
    shape = asked_sizes(call) if call.op in _RESHAPES else None
    if shape is None:
        return None
    known = prod(size for size in shape if size != -1)
    if shape.count(-1) == 1 and known > 0:
        shape = tuple(prod(call.table_shape) // known if size == -1 else size for size in shape)
    return shape if all(size >= 0 for size in shape) else None


@draw.register
def _draw_bad_view(facts: BadView, site: Site) -> Drawing:
    layout = facts.input.layout
    drawing = draw_array("input", facts.input, facts.jump, site.names)
    drawing.sentence = "A view must reach the elements in order, with one stride for each dim."
    (last, following), (start, end) = facts.jump, map(layout.address, facts.jump)
    jump = (
        f"{ref('input', last)} to {ref('input', following)} is address {start} to {end}, "
        f"a step of {end - start:+}, not {layout.strides[facts.seam[1]]:+}"
    )
    drawing.formulas = [Keyed(jump, Paint(focus=True))]
    drawing.notes = _causes(site.origins)
    return drawing


def asked_sizes(call: Call) -> tuple[int, ...] | None:
    """The shape or the dims that a layout op was given, however they were passed."""
    names = ("size", "shape", "dims", "axes", "perm", "other", "the_template")
    sizes: Any = call.rest or [call.arguments[name] for name in names if name in call.arguments]
    if call.op.rstrip("_").endswith("_as"):
        return shape_of(sizes[0])
    if sizes and isinstance(sizes[0], tuple | list):
        sizes = sizes[0]
    try:
        return tuple(map(as_integer, sizes))
    except TypeError:  # Such as a dtype.
        return None


def missing_dim(call: Call) -> Advice | None:
    shape, dims = call.table_shape, [call.arguments.get("dim")]
    if call.op.rstrip("_") in ("transpose", "swapaxes", "permute", "squeeze", "flatten"):
        dims += asked_sizes(call) or ()
    rank = max(len(shape), 1) + call.op.startswith(("unsqueeze", "expand_dims"))
    if call.op.startswith(("unsqueeze", "expand_dims", "select", "narrow", "unfold", "unflatten")):
        dims += call.rest[:1]
    for dim in dims:
        if dim is not None and not -rank <= dim < rank:
            why = f"{call.table_role} has shape {shape}, so there is no dim {dim}."
            return Advice(f"{why} Dims count from 0, and here run from {-rank} to {rank - 1}.")
    return None


def _wrong_count(call: Call) -> Advice | None:
    if call.op not in _RESHAPES or not (sizes := asked_sizes(call)):
        return None
    old = call.table_shape
    count, known = prod(old), prod(size for size in sizes if size != -1)
    if sizes.count(-1) > 1 or min(sizes) < -1:
        return Advice(f"{sizes} is no shape: sizes are 0 or more, and only one may be -1.")
    if known == count or (-1 in sizes and (not known or count % known == 0)):
        return None
    if advice := _changed_batch(call):
        return advice
    if -1 in sizes:
        return Advice(f"input has {count:,} elements, which is no multiple of {known:,}.")
    shape = (*sizes[:-1], count // max(prod(sizes[:-1]), 1))
    # Of a batch, another number of rows would run, and mix up the samples.
    is_plain = _moved_size(old, shape) is None and (len(old) < 3 or shape[0] == old[0])
    why = f"input has {count:,} elements, and shape {sizes} holds {known:,}."
    return Advice(why, [Fix({WHOLE_CALL: _reshaped(call, shape)})] if is_plain else [])


def _wrong_order(call: Call) -> Advice | None:
    rank = len(call.table_shape)
    if call.op in ("t", "t_") and rank > 2:
        why = f"t swaps the dims of a matrix, and input has {rank}."
        return Advice(why, [Fix({WHOLE_CALL: "{input}.transpose(-2, -1)"})])
    # NumPy's and Paddle's transpose is PyTorch's permute.
    permutes = call.op == "transpose" and call.library in (Library.NUMPY, Library.PADDLE)
    dims = asked_sizes(call) if permutes or call.op == "permute" else None
    if dims is None or sorted(dim % rank for dim in dims) == [*range(rank)]:
        return None
    why = f"input has the dims {tuple(range(rank))}, and {dims} does not name each of them once."
    swaps = permutes and len(set(dims)) == 2
    return Advice(why, [Fix({WHOLE_CALL: f"{{input}}.swapaxes{dims}"})] if swaps else [])


def _wrong_size(call: Call) -> Advice | None:
    shape = call.table_shape
    if call.op in ("expand", "expand_as", "broadcast_to"):
        sizes = asked_sizes(call)
        why = f"Lined up from the right with {sizes}, only a size of 1 in {shape} can grow."
        return Advice(why, [Fix({"input": "{input}[..., None]"})])
    dim = next(
        iter([call.arguments[r] for r in ("dim", "axis") if r in call.arguments] or call.rest)
    )
    size = shape[dim]
    if call.op == "topk" and 0 <= call.arguments["k"] <= size:
        return None
    demands = {
        "squeeze": "only a dim of size 1 can go",  # NumPy refuses another, and PyTorch leaves it.
        "select": f"an index runs from {-size} to {size - 1}",
        "narrow": f"a start and a length add up to at most {size}",
        "unflatten": f"the product of the new sizes must be {size}",
        "unfold": f"a window, which steps by 1 or more, holds at most {size}",
        "split": "the pieces must add up to that, and a count of equal ones must divide it",
        "topk": f"k runs from 0 to {size}",
    }
    return Advice(f"Dim {dim} of {shape} has size {size}, and {demands[call.op]}.")


LAYOUT_MISTAKES = (missing_dim, _wrong_count, _wrong_order, _wrong_size)


def _causes(origins: Sequence[Origin]) -> list[Note]:
    steps = ", then ".join(f"{op_name(origin.op)} at {origin.line}" for origin in origins)
    return [Note("cause", f"Its strides come from {steps}.")] if origins else []

"""Layout ops: a result that lies on its input's storage, or on a copy, and resize_.

The grids are drawn above their storage. A colour is a row, followed down into the storage.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate, islice, pairwise, permutations, product
from math import prod
from operator import index as as_integer
from operator import mul
from typing import Any

from ..._rules.dtypes import Array
from ..._rules.layout import Layout
from ..._rules.shapes import Shape, replaced
from ..arrays import Placement, has_storage, placement_of, shape_of, storage_of, values_of
from ..positions import Position, Source, focus_in, position_at, ravel, seam_against, unravel
from ..render import scene
from ..render.scene import DIM, PLAIN, Drawing, Grid, Keyed, Look, Names, Note, Paint
from ..render.words import counted, letters, number, op_name, operand, ref, size_in_bytes
from ..snapshot import WHOLE_CELLS, Snapshot, Window, value_at, window_on
from ..step import Disagreement, Facts, Origin, Site, draw
from .advice import WHOLE_CALL, Advice, Fix, spelled
from .call import Call
from .signatures import Library

# Of a storage too long to draw whole.
STRIP_CELLS = 12
_RESHAPES = ("view", "view_as", "reshape", "reshape_as")


def _stretch(storage: Array | None, size: int, wanted: list[int]) -> Snapshot:
    """The cells of a storage that are kept."""
    kept = sorted(range(size) if size <= WHOLE_CELLS else [*dict.fromkeys(wanted)][:STRIP_CELLS])
    values = (((at,), None if storage is None else value_at(storage, at)) for at in kept)
    return Snapshot((size,), (tuple(kept),), dict(values))


@dataclass(frozen=True)
class Laid:
    """One array on its storage."""

    placement: Placement
    grid: Snapshot
    stretch: Snapshot

    @property
    def layout(self) -> Layout:
        return self.placement.layout

    @classmethod
    def of(cls, array: Any, placement: Placement, window: Window, first: list[Position]) -> "Laid":
        """Read through the storage, since `array` may have taken another layout in place."""
        layout, storage = placement.layout, storage_of(array, placement)
        values = {
            at: None if storage is None else value_at(storage, layout.address(at))
            for at in product(*window)
        }
        wanted = [layout.address(at) for at in first or values]
        stretch = _stretch(storage, placement.storage_size, wanted)
        return cls(placement, Snapshot(layout.shape, window, values), stretch)

    @classmethod
    def around(cls, array: Any, placement: Placement, focus: Position | None) -> "Laid":
        """The array as it is now, checked against its own values."""
        window = window_on(placement.layout.shape, [focus])
        laid = cls.of(array, placement, window, reading_from(window, focus))
        real = values_of(array)
        if real is not None and not laid.grid.agrees(partial(value_at, real)):
            raise Disagreement
        return laid


def reading_from(window: Window, focus: Position | None) -> list[Position]:
    """The window's cells in reading order, starting at the focus's row."""
    cells = list(product(*window))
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
        cls, array: Any, old: Placement, result: Any, in_order: bool, focus: Position | None
    ) -> "Viewed":
        if (new := placement_of(result)) is None:
            raise Disagreement
        focus = focus_in(new.layout.shape, focus)
        out = Laid.around(result, new, focus)
        cells = reading_from(out.grid.window, focus)
        traced = {at: trace_back(at, old.layout, new.layout, in_order) for at in cells}
        read = {at: position for at, (role, position) in traced.items() if role == "input"}
        storage = storage_of(array, old)
        copied = replace(out.grid, values={at: out.grid.values[at] for at in read})
        address = old.layout.address
        if storage is not None and not copied.agrees(lambda p: value_at(storage, address(read[p]))):
            raise Disagreement
        wanted = list(read.values())
        first = [read[focus]] if focus in read else []
        source = Laid.of(array, old, window_on(old.layout.shape, first + wanted), wanted)
        is_trivial = _changes_little(old, new, in_order)
        return cls(source, out, in_order, focus, is_trivial=is_trivial, is_whole=out.grid.whole)

    @property
    def copied(self) -> bool:
        return self.input.placement.storage_id != self.out.placement.storage_id

    def sources(self, at: Position) -> list[Source]:
        return [trace_back(at, self.input.layout, self.out.layout, self.in_order)]


def _changes_little(before: Placement, after: Placement, in_order: bool) -> bool:
    old, new = before.layout, after.layout
    if before.storage_id != after.storage_id:  # A plain clone.
        return old == new
    long_dims = [[d for d in zip(x.shape, x.strides, strict=True) if d[0] != 1] for x in (old, new)]
    sets_up = in_order and len(old.shape) == 1 and old.is_contiguous()
    return sets_up or not new.shape or long_dims[0] == long_dims[1]


def laid_grid(role: str, names: Names, laid: Laid, paint: Callable[[Position], Paint]) -> Grid:
    layout = laid.layout
    plain = scene.grid(role, names, laid.grid, paint)
    shape = f"shape {layout.shape}" if laid.grid.whole else plain.captions[0]
    order = "contiguous" if layout.is_contiguous() else "not contiguous"
    captions = shape, f"strides {layout.strides}", f"offset {layout.offset}, {order}"
    return replace(plain, captions=captions)


class _Reading:
    """Paints the cells of a result, and the addresses that they were read from."""

    def __init__(
        self, role: str, out: Laid, marked: Sequence[Position], view: Viewed | None = None
    ) -> None:
        self._role, self._out, self._marked = role, out, marked
        self._copied = view is not None and view.copied
        traced = {at: view.sources(at)[0] for at in out.grid.values} if view else {}
        self.read = {at: place for at, (name, place) in traced.items() if name == "input"}
        self.addresses = {at: out.layout.address(at) for at in out.grid.values}
        if view is not None:
            self.addresses |= {at: view.input.layout.address(p) for at, p in self.read.items()}
        self.worked = marked[0] if marked else _worth_working(out, self.read)
        # By address. Where rows overlap, as after expand, the first to read a cell colours it.
        self._tones: dict[int, int] = {}
        rows: dict[Position, int] = {}
        for at, address in self.addresses.items():
            # A flat result has one row, so there the input's rows tell more.
            row = (at if len(at) > 1 else self.read.get(at, at))[:-1]
            if address not in self._tones:
                self._tones[address] = rows.setdefault(row, len(rows))

    def stored(self, address: int) -> Paint:
        if address not in self._tones:
            return DIM if self._out.grid.whole else PLAIN
        is_marked = address in map(self.addresses.get, self._marked)
        return Paint(Look.LIT, self._tones[address], focus=is_marked)

    def shown(self, at: Position) -> Paint:
        layout, value, address = self._out.layout, self._out.grid.values[at], self.addresses[at]
        sources = [
            ("storage", (address,)),
            *([("input", self.read[at])] if at in self.read else []),
        ]
        stages = [f"storage[{_sum(layout, at)}]", *(ref(*source) for source in sources)]
        stages = stages[:0:-1] if self._copied else stages
        stages += [] if value is None else [number(value)]
        formula = " = ".join(dict.fromkeys([ref(self._role, at), *stages]))
        if self._copied:
            formula += f", copied to address {layout.address(at)}"
            sources.append(("copy", (layout.address(at),)))
        keys, focus = (
            tuple(scene.key(*source) for source in sources),
            at in (self.worked, *self._marked),
        )
        return Paint(Look.LIT, self._tones[address], keys, formula, focus)

    def drawing(self, names: Names, title: str, under: Laid) -> Drawing:
        """The result, above the storage of `under`."""
        role, layout, axes = self._role, self._out.layout, letters(len(self._out.layout.shape))
        turns: dict[int, list[int]] = {}
        for at, address in self.addresses.items():
            turns.setdefault(address, []).append(ravel(at, layout.shape))
        order = {a: ",".join(map(str, t[:3])) + ",.." * (len(t) > 3) for a, t in turns.items()}
        worked = [] if self.worked is None else [self.shown(self.worked)]
        return Drawing(
            "The strides say how far a step along each dim moves in the storage.",
            _colours(role, layout),
            "" if self._copied else f"{ref(role, axes)} = storage[{_sum(layout, axes)}]",
            [laid_grid(role, names, self._out, self.shown)],
            [scene.strip("storage", title, under.stretch, self.stored, under.layout, order)],
            formulas=[Keyed(paint.formula, paint) for paint in worked],
        )


@draw.register
def _draw_shown(facts: Shown, site: Site) -> Drawing:
    reading = _Reading("array", facts.out, [] if facts.focus is None else [facts.focus])
    return reading.drawing(site.names, "storage", facts.out)


@draw.register
def _draw_view(facts: Viewed, site: Site) -> Drawing:
    old, new = facts.input.layout, facts.out.layout
    reading = _Reading("out", facts.out, [] if facts.focus is None else [facts.focus], facts)
    if facts.copied:
        drawing = reading.drawing(site.names, "input's storage", facts.input)
        tones = {new.address(at): reading.shown(at) for at in reading.addresses}
        copies = {at: replace(paint, sources=(), formula="") for at, paint in tones.items()}
        title, stretch = "out's new storage", facts.out.stretch
        drawing.strips.append(
            scene.strip("copy", title, stretch, lambda a: copies.get(a, PLAIN), new)
        )
        drawing.notes = _why_copied(old, new, site.origins)
    else:
        drawing = reading.drawing(site.names, "shared storage", facts.out)

    def given(at: Position) -> Paint:
        is_worked = (reading.worked, at) in reading.read.items()
        return replace(reading.stored(old.address(at)), focus=is_worked)

    drawing.grids.insert(0, laid_grid("input", site.names, facts.input, given))
    drawing.legend = scene.legend_for(drawing.grids, {Look.DIM: "not in the result"})
    colours = drawing.colours if len(new.shape) > 1 else _colours("input", old)
    return replace(drawing, sentence=_sentence(facts), colours=colours)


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


def _sum(layout: Layout, coordinates: Iterable[int | str]) -> str:
    steps = (f"{c}*{operand(step)}" for c, step in zip(coordinates, layout.strides, strict=True))
    return " + ".join([str(layout.offset), *steps])


def _worth_working(laid: Laid, came_from: Mapping[Position, Position]) -> Position | None:
    """A cell to work through: one that moves, and in which every stride plays a part."""

    def dullness(position: Position) -> tuple[bool, int, int]:
        return came_from.get(position) == position, position.count(0), -len(set(position))

    on_strip = (p for p in laid.grid.values if laid.layout.address(p) in laid.stretch.window[0])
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
    size = _moved_size(old, new)
    if size is None or (size == new[0] and -1 in (asked_sizes(call) or ())[:1]):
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
    code = spelled(call.arguments["input"], "flatten(1)", "reshape(len({input}), -1)")
    fix = Fix({WHOLE_CALL: "{input}." + code}, f"{{}}, of shape {old[0], sample}")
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
    laid = Laid.of(call.arguments["input"], placement, window, [*jump, *product(*window)])
    copy = f"{{}}, which copies {size_in_bytes(placement.nbytes)}"
    doubt = moved_dim(call)
    fixes = doubt.fixes if doubt else [Fix({WHOLE_CALL: _reshaped(call, shape)}, copy)]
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
    drawing = _Reading("input", facts.input, facts.jump).drawing(site.names, "storage", facts.input)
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
    named = [call.arguments[role] for role in ("dim", "axis") if role in call.arguments]
    dim = (named or call.rest)[0]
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


@dataclass(frozen=True)
class Resized(Facts):
    input: Laid
    out: Laid
    zeroed: bool  # We clear new elements; PyTorch leaves whatever the memory held.
    focus: Position | None

    @classmethod
    def trace(
        cls, before: Laid, array: Any, new: Placement, zeroed: bool, focus: Position | None
    ) -> "Resized":
        focus = focus_in(new.layout.shape, focus)
        out = Laid.around(array, new, focus)
        old, storage = before.stretch, storage_of(array, new)
        if storage is not None and not old.agrees(partial(value_at, storage)):
            raise Disagreement
        if new.storage_size > WHOLE_CELLS:
            # The places worth seeing on a long storage: where the array and the old storage end.
            ends = {new.layout.offset + new.layout.numel(), old.shape[0]}
            wanted = [at for end in ends for at in range(end - 2, end + 2)]
            wanted += [new.layout.address(at) for at in reading_from(out.grid.window, focus)]
            wanted = [at for at in wanted if 0 <= at < new.storage_size]
            out = replace(out, stretch=_stretch(storage, new.storage_size, wanted))
        return cls(before, out, zeroed, focus, is_whole=out.grid.whole)

    @property
    def moved(self) -> bool:
        return self.out.placement.storage_size > self.input.placement.storage_size

    def sources(self, at: Position) -> list[Source]:
        if self.out.layout.address(at) >= self.input.placement.storage_size:
            return []
        return [trace_back(at, self.input.layout, self.out.layout, in_order=False)]


def ignored_strides(call: Call) -> Advice | None:
    placement, sizes = placement_of(call.arguments["input"]), asked_sizes(call)
    if placement is None or (old := placement.layout).is_contiguous() or old.shape == sizes:
        return None
    return Advice(
        f"resize_ of a non-contiguous tensor ignores its strides {old.strides}: it reads the "
        f"storage in order from offset {old.offset}, not the elements that the tensor showed."
    )


_MEANINGS = {
    Look.LIT: "kept",
    Look.HIDDEN: "hidden, still in storage",
    Look.BACK: "hidden before, shown now",
    Look.NEW: "new",
}


@draw.register
def _draw_resize(facts: Resized, site: Site) -> Drawing:
    old, new = facts.input.layout, facts.out.layout
    old_size = facts.input.placement.storage_size
    after = facts.out if facts.zeroed else _unknown_past(facts.out, old_size)
    focused = None if facts.focus is None else new.address(facts.focus)

    def stored(address: int) -> Paint:
        was, now = position_at(old, address) is not None, position_at(new, address) is not None
        look = (Look.LIT if was else Look.BACK) if now else Look.HIDDEN
        return Paint(Look.NEW if address >= old_size else look, focus=address == focused)

    def shown(position: Position) -> Paint:
        address = new.address(position)
        sources = [("storage", (address,)), *facts.sources(position)]
        stages = dict.fromkeys(ref(*source) for source in [("out", position), *sources])
        formula = " = ".join([*stages, number(after.grid.values[position])])
        keys = tuple(scene.key(*source) for source in sources)
        return replace(stored(address), sources=keys, formula=formula)

    names = {**site.names, "out": site.names.get("input", "")}
    before = laid_grid("input", names, facts.input, lambda p: stored(old.address(p)))
    grids = {"before": before, "after": laid_grid("out", names, after, shown)}
    sentence = "The new shape is laid over the storage in order, whatever the old one showed."
    drawing = Drawing(sentence, notes=[Note("note", _storage_note(facts))])
    drawing.grids = [replace(one, title=title) for title, one in grids.items()]
    title = "new storage" if facts.moved else "same storage"
    drawing.strips.append(scene.strip("storage", title, after.stretch, stored))
    looks = {stored(address).look for address in after.stretch.window[0]}
    drawing.legend = [Keyed(text, Paint(look)) for look, text in _MEANINGS.items() if look in looks]
    if facts.focus is not None:
        drawing.formulas = [Keyed(shown(facts.focus).formula, shown(facts.focus))]
    return drawing


def _unknown_past(laid: Laid, size: int) -> Laid:
    """Uninitialised memory differs from run to run, and its values mean nothing."""
    cells = {p: "?" if laid.layout.address(p) >= size else v for p, v in laid.grid.values.items()}
    stored = {p: "?" if p[0] >= size else v for p, v in laid.stretch.values.items()}
    grid, stretch = replace(laid.grid, values=cells), replace(laid.stretch, values=stored)
    return Laid(laid.placement, grid, stretch)


def _storage_note(facts: Resized) -> str:
    old, new = facts.input.placement.storage_size, facts.out.placement.storage_size
    if not facts.moved:
        return f"The storage did not move, and still holds {counted(new, 'element')}."
    fresh = "zero" if facts.zeroed else "uninitialised (?)"
    return (
        f"The storage moved: it grew from {old:,} to {counted(new, 'element')}, and every view of "
        f"it follows. New elements are {fresh}."
    )

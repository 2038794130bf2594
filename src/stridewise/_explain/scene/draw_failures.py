"""A step that raised: what was wrong, where it came from, and what to do."""

from ..._errors import ImpossibleView
from ..steps.bad_index import BadIndex
from ..steps.diagnosis import BadCall, BadView
from ..steps.positions import Position
from ..steps.site import Origin
from ..steps.snapshot import MASKED
from .draw_views import draw_array, seam_text
from .grids import PLAIN, Names, grid
from .model import Drawing, Keyed, Look, Note, Paint
from .words import at, counted, history, size_in_bytes

LONGEST_MESSAGE = 400


def error_note(error: Exception, diagnosed: bool) -> Note:
    problem = getattr(error, "problem", None)
    # The reason and the fix have notes of their own.
    said = problem.what if diagnosed and isinstance(problem, ImpossibleView) else error
    message = " ".join(str(said).split())
    if len(message) > LONGEST_MESSAGE:
        message = message[:LONGEST_MESSAGE] + " ..."
    return Note("error", f"{type(error).__name__}: {message}")


def draw_bad_view(facts: BadView, names: Names, origins: tuple[Origin, ...]) -> Drawing:
    layout = facts.input.layout
    drawing = draw_array("input", facts.input, facts.jump, names)
    drawing.sentence = "A view must reach the elements in order, with one stride for each dim."
    (last, following), (start, end) = facts.jump, map(layout.address, facts.jump)
    jump = (
        f"{at('input', last)} to {at('input', following)} is address {start} to {end}, "
        f"a step of {end - start:+}, not {layout.strides[facts.seam[1]]:+}"
    )
    drawing.formulas = [Keyed(jump, Paint(focus=True))]
    drawing.notes.append(Note("why", f"For shape {facts.shape}, {seam_text(layout, facts.seam)}"))
    if origins:
        drawing.notes.append(Note("cause", history(origins)))
    shape = ", ".join(map(str, facts.shape))
    fix = f"Use reshape({shape}), which copies {size_in_bytes(facts.input.placement.nbytes)}."
    if facts.has_contiguous:
        fix += f" contiguous().view({shape}) makes the same copy."
    drawing.notes.append(Note("fix", fix))
    return drawing


def draw_bad_index(facts: BadIndex, names: Names) -> Drawing:
    index, bounds = facts.index, facts.bounds
    valid = f"valid values are {bounds.lowest} to {bounds.size - 1}"

    def paint(position: Position) -> Paint:
        value = index.values[position]
        if value in (MASKED, bounds.ignored) or bounds.lowest <= value < bounds.size:
            return PLAIN
        but = valid if bounds.size else "no value is valid"
        return Paint(Look.BAD, formula=f"{at(facts.role, position)} = {value}, but {but}")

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


def draw_bad_call(facts: BadCall, names: Names) -> Drawing:
    return Drawing(
        sentence="These are the arrays that it was given." if facts.operands else "",
        grids=[grid(role, names, kept) for role, kept in facts.operands.items()],
        notes=[Note("why", facts.advice.why), Note("fix", facts.advice.fix)],
    )

"""A step that raised: what was wrong, where it came from, and what to do."""

from ..._errors import ImpossibleView
from ..steps.diagnosis import BadCall, BadView
from ..steps.index_reading import BadIndex
from ..steps.positions import Position
from ..steps.site import Origin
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
    fix = (
        f"Use reshape({shape}), which copies {size_in_bytes(facts.input.placement.nbytes)}. "
        f"contiguous().view({shape}) makes the same copy."
    )
    drawing.notes.append(Note("fix", fix))
    return drawing


def draw_bad_index(facts: BadIndex, names: Names) -> Drawing:
    index, limit = facts.index, facts.limit
    valid = f"valid values are 0 to {limit - 1}" if limit else "no value is valid"

    def paint(position: Position) -> Paint:
        value = index.values[position]
        if 0 <= value < limit:
            return PLAIN
        return Paint(Look.BAD, formula=f"{at(facts.role, position)} = {value}, but {valid}")

    why = f"Dim {facts.dim} of {facts.indexed_role} has size {limit}."
    if facts.count > 1:
        why += f" {counted(facts.count, 'value')} in {facts.role} are out of range."
    if index.values[facts.first] < 0:
        why += " A negative index does not count from the end here: if it is padding, mask it out."
    grids = [] if facts.indexed is None else [grid(facts.indexed_role, names, facts.indexed)]
    return Drawing(
        grids=[*grids, grid(facts.role, names, index, paint)],
        formulas=[Keyed(paint(facts.first).formula, paint(facts.first))],
        notes=[Note("why", why)],
    )


def draw_bad_call(facts: BadCall, names: Names) -> Drawing:
    return Drawing(grids=[grid(role, names, kept) for role, kept in facts.operands.items()])

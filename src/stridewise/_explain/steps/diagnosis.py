"""What can be shown of a call that raised."""

from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

from ..._errors import StridewiseError
from ..._rules.dtypes import Array
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import Shape, replaced
from .advice import Advice
from .bad_index import BadIndex
from .call import Call
from .inspection import values_of
from .layout_mistakes import asked_sizes
from .lookup_reading import key_arrays
from .mistakes import advice_for
from .placement import Placement, seam_against
from .positions import Position
from .snapshot import Snapshot, positions, window_on
from .view_trace import Laid

_ARRAY_ROLES = ("input", "index", "groups", "take", "weight", "mask", "source", "src", "value")


@dataclass(frozen=True)
class BadView:
    """A view that the strides do not allow."""

    input: Laid
    shape: Shape
    seam: tuple[int, int]
    jump: tuple[Position, Position]  # Two cells that are read one after the other, across the seam.
    has_contiguous: bool  # A NumPy array has no such method.


@dataclass(frozen=True)
class BadCall:
    """Any other failure: the operands, beside the op's own message."""

    operands: dict[str, Snapshot]
    advice: Advice


Failure = BadIndex | BadView | BadCall


def diagnose(call: Call, placement: Placement | None) -> BadView | BadCall:
    if placement is not None and (bad_view := _bad_view(call, placement)):
        return bad_view
    return BadCall(_operands(call), advice_for(call))


def _values(operand: Any) -> Array | None:
    is_shown_masked = is_masked_array(operand) and not operand.dtype.names
    return operand if is_shown_masked else values_of(operand)


def _operands(call: Call) -> dict[str, Snapshot]:
    given = (role for role in _ARRAY_ROLES if call.arguments.get(role) is not None)
    operands = {role: _values(call.arguments[role]) for role in given}
    if call.like == "key":
        with suppress(StridewiseError):
            operands |= dict(key_arrays(call).values())
    return {
        role: Snapshot.near(values)
        for role, values in operands.items()
        if values is not None and not values.dtype.hasobject
    }


def _bad_view(call: Call, placement: Placement) -> BadView | None:
    layout = placement.layout
    shape = _wanted_shape(call, layout.numel())
    if shape is None or not (seam := seam_against(layout, shape)):
        return None
    last = tuple(size - 1 if dim > seam[0] else 0 for dim, size in enumerate(layout.shape))
    jump = last, replaced((0,) * len(last), seam[0], 1)
    window = window_on(layout.shape, jump)
    laid = Laid.of(call.arguments["input"], placement, window, [*jump, *positions(window)])
    return BadView(laid, shape, seam, jump, hasattr(call.arguments["input"], "contiguous"))


def _wanted_shape(call: Call, numel: int) -> Shape | None:
    shape = asked_sizes(call) if call.op in ("view", "view_as", "reshape") else None
    if shape is None:
        return None
    known = prod(size for size in shape if size != -1)
    if shape.count(-1) == 1 and known > 0:
        shape = tuple(numel // known if size == -1 else size for size in shape)
    return shape if all(size >= 0 for size in shape) else None

"""What a step needs to know of earlier ops, drawn or not. It keeps no array alive."""

import re
import weakref
from collections.abc import Iterable
from typing import Any

from ..steps.inspection import has_storage, placement_of
from ..steps.placement import Placement
from ..steps.site import Origin, SourceLine
from ..steps.step import Step
from ..steps.suspicions import lost_write_warning

REMEMBERED_LAYOUTS = 4096
LONGEST_CHAIN = 3

_WRITING_OPERATOR = re.compile(
    "__(setitem|i(add|sub|mul|div|truediv|floordiv|mod|pow|and|or|xor|lshift|rshift))__"
)
# These end in an underscore and leave the elements alone.
_NOT_A_WRITE = re.compile(
    "(requires_grad|detach|share_memory|t|transpose|swapaxes|swapdims|squeeze|unsqueeze"
    "|as_strided|resize|resize_as|rename|set)_"
)


def strided_placements(values: Iterable[Any]) -> list[Placement]:
    """The placements of those that are non-contiguous tensors."""
    found = []
    for value in filter(has_storage, values):
        try:
            if not value.is_contiguous() and (placement := placement_of(value)):
                found.append(placement)
        except RuntimeError:  # Some sparse tensors refuse the question.
            continue
    return found


class History:
    def __init__(self) -> None:
        self._origins: dict[Placement, tuple[Origin, ...]] = {}
        self._copies: dict[int, tuple[weakref.ref[Any], Step]] = {}

    def origins(self, placement: Placement | None) -> tuple[Origin, ...]:
        return () if placement is None else self._origins.get(placement, ())

    def note_layouts(self, origin: Origin, given: list[Placement], made: list[Placement]) -> None:
        inherited = next(filter(None, map(self.origins, given)), ())
        chain = (*inherited, origin)
        if len(chain) > LONGEST_CHAIN:
            chain = chain[:1] + chain[1 - LONGEST_CHAIN :]
        for placement in made:
            if placement not in given:
                self._origins.pop(placement, None)
                self._origins[placement] = chain
        while len(self._origins) > REMEMBERED_LAYOUTS:
            del self._origins[next(iter(self._origins))]

    def note_copy(self, result: Any, step: Step) -> None:
        storage = result.untyped_storage()
        # An id alone would be mistaken for a later storage at the same address.
        self._copies[id(storage)] = weakref.ref(storage), step

    def written_copy(self, op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step | None:
        """The reshape whose copy this call wrote into. Each is reported once."""
        if not self._copies:
            return None
        target = kwargs.get("out")
        in_place = op.endswith("_") and not op.endswith("__") and not _NOT_A_WRITE.fullmatch(op)
        if in_place or _WRITING_OPERATOR.fullmatch(op):
            target = args[0] if args else kwargs.get("input")
        placement = placement_of(target) if has_storage(target) else None
        if placement is None or placement.storage_id not in self._copies:
            return None
        storage, step = self._copies.pop(placement.storage_id)
        return None if storage() is None else step


def warn_of_lost_write(step: Step, op: str, line: SourceLine) -> None:
    writer = "The assignment" if _WRITING_OPERATOR.fullmatch(op) else op
    step.warnings.append(lost_write_warning(step.op, writer, str(line)))

"""Which ops, drawn or not, gave each non-contiguous layout its strides. It keeps no array alive."""

from collections.abc import Iterable
from typing import Any

from ..steps.inspection import is_array, is_contiguous, placement_of
from ..steps.placement import Placement
from ..steps.site import Origin

REMEMBERED_LAYOUTS = 4096
LONGEST_CHAIN = 3


def strided_placements(values: Iterable[Any]) -> list[Placement]:
    """The placements of those that are non-contiguous arrays."""
    found = []
    for value in filter(is_array, values):
        try:
            if not is_contiguous(value) and (placement := placement_of(value)):
                found.append(placement)
        except RuntimeError:  # Some sparse tensors refuse the question.
            continue
    return found


class History:
    def __init__(self) -> None:
        self._origins: dict[Placement, tuple[Origin, ...]] = {}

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

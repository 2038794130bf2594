"""Follows one drawn op from just before it runs to its outcome."""

from typing import Any

from ..._errors import UnsupportedError
from ..._rules.literals import LITERALS
from ..steps.call import LAYOUT_FAMILIES, Call, Disagreement, Family
from ..steps.diagnosis import BadCall, Failure, diagnose
from ..steps.gather_trace import Gathered
from ..steps.index_reading import BadIndex, find_bad_index
from ..steps.inspection import nbytes_of, placement_of
from ..steps.placement import Placement
from ..steps.positions import Position
from ..steps.scatter_trace import Scattered
from ..steps.step import Traced, Undrawn
from ..steps.suspicions import index_warnings, resize_warnings
from ..steps.view_trace import Laid, Resized, Viewed


class Watch:
    """Nothing here may raise into the user's code: what cannot be traced is left undrawn."""

    def __init__(self, call: Call, focus: Position | None, detailed: bool) -> None:
        self.call = call
        self.warnings: list[str] = []
        self.placement: Placement | None = None
        self._focus = focus
        self._before: Gathered | Scattered | Laid | BadIndex | Undrawn | None = None
        try:
            # A list has no layout, and that of a temporary array could pass for the result's.
            if call.family in LAYOUT_FAMILIES and not isinstance(call.arguments["input"], LITERALS):
                self.placement = placement_of(call.arguments["input"])
            if detailed:
                self._before = self._look_before()
        except Exception as error:
            # Most often the arguments are wrong, and the op is about to say so better.
            self._before = _undrawn(error)

    def _look_before(self) -> Gathered | Scattered | Laid | BadIndex | None:
        call = self.call
        if call.family is Family.RESIZE and self.placement is not None:
            return Laid.around(call.arguments["input"], self.placement, None)
        if call.family in LAYOUT_FAMILIES:
            return None
        if bad := find_bad_index(call):
            return bad
        self.warnings = index_warnings(call)
        return (Gathered if call.family is Family.GATHER else Scattered).trace(call, self._focus)

    def cost(self, result: Any) -> tuple[str, int] | None:
        """What kind of work it was, and the bytes copied. None if it is not a step after all."""
        call, old = self.call, self.placement
        if call.family not in LAYOUT_FAMILIES:
            return ("in place", 0) if call.primitive.in_place else ("copy", nbytes_of(result))
        new = None if old is None else placement_of(result)
        if old is None or new is None:
            return None
        if call.family is Family.RESIZE:
            if new.storage_size > old.storage_size:
                return "storage moved", old.storage_size * old.itemsize
            return "same storage", 0
        if new.storage_id == old.storage_id and call.arguments.get("out") is None:
            return "view", 0
        # Indexing by arrays or masks is not a layout op.
        return None if call.op == "__getitem__" else ("copy", new.nbytes)

    def facts(self, result: Any) -> Traced | Undrawn:
        try:
            return self._look_after(result)
        except Exception as error:
            return _undrawn(error)

    def _look_after(self, result: Any) -> Traced | Undrawn:
        before, old = self._before, self.placement
        if isinstance(before, Undrawn):
            return before
        if isinstance(before, Gathered | Scattered):
            return before.checked(result)
        new, array = placement_of(result), self.call.arguments.get("input")
        if old is None or new is None or array is None:
            raise Disagreement
        if isinstance(before, Laid):
            self.warnings = resize_warnings(old.layout, new.layout)
            zeroed = type(result).__module__.startswith("stridewise")
            return Resized.trace(before, result, new, zeroed, self._focus)
        if getattr(array, "dtype", result.dtype) != result.dtype:
            return Undrawn(f"it reads the same bytes as {result.dtype}")
        return Viewed.trace(
            array, old, result, new, self.call.family is Family.REORDER, self._focus
        )

    def failure(self) -> Failure:
        try:
            if self._before is None and self.call.family not in LAYOUT_FAMILIES:
                self._before = find_bad_index(self.call)
            if isinstance(self._before, BadIndex):
                return self._before
            return diagnose(self.call, self.placement)
        except Exception:
            return BadCall({})


def _undrawn(error: Exception) -> Undrawn:
    if isinstance(error, Disagreement):
        return Undrawn("its result is not what a plain loop over its arguments gives")
    if isinstance(error, UnsupportedError):
        return Undrawn("its values are not in a dense array on the CPU")
    return Undrawn(f"its arguments could not be read ({type(error).__name__}: {error})")

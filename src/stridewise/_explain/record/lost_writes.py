"""Notices a write that goes into a copy, where the original was surely meant."""

import re
import weakref
from functools import cache
from typing import Any, NamedTuple

from ..steps.inspection import is_array, storage_holder
from ..steps.site import SourceLine
from ..steps.step import Step
from .callers import Span

_WRITING_OPERATOR = re.compile(
    "__(setitem|i(add|sub|mul|div|truediv|floordiv|mod|pow|and|or|xor|lshift|rshift))__"
)
# These end in an underscore and leave the elements alone.
_NOT_A_WRITE = re.compile(
    "(requires_grad|detach|share_memory|t|transpose|swapaxes|swapdims|squeeze|unsqueeze"
    "|as_strided|resize|resize_as|rename|set)_"
)


@cache
def writes_in_place(op: str) -> bool:
    if op.endswith("__"):
        return bool(_WRITING_OPERATOR.fullmatch(op))
    by_numpy = op in ("fill", "put", "put_along_axis") or op.endswith(".at")
    return by_numpy or (op.endswith("_") and not _NOT_A_WRITE.fullmatch(op))


class _Copy(NamedTuple):
    memory: weakref.ref[Any]
    original: weakref.ref[Any]
    step: Step
    gathered_at: Span | None  # Set for a gather, which is known to copy. A reshape may surprise.


class LostWrites:
    """It keeps no array alive."""

    def __init__(self) -> None:
        self.copies: dict[int, _Copy] = {}  # By the id of what holds their memory.
        self.just_copied = False  # The op before made a copy, so the next write matters.
        self._suspect: tuple[_Copy, str] | None = None

    def note_copy(self, original: Any, result: Any, step: Step, gathered_at: Span | None) -> None:
        holder, copies = storage_holder(result), self.copies
        key, self.just_copied = id(holder), True
        memory = weakref.ref(holder, lambda _: copies.pop(key, None))
        copies[key] = _Copy(memory, weakref.ref(storage_holder(original)), step, gathered_at)

    def note_write(self, target: Any, op: str, line: SourceLine, span: Span) -> None:
        copy = self.copies.get(id(storage_holder(target))) if is_array(target) else None
        if copy is None or copy.original() is None:
            return
        writer = f"{'The assignment' if op.endswith('__') else op} at {line} writes into the copy"
        if copy.gathered_at is None:
            del self.copies[id(copy.memory())]
            made = f"that this {copy.step.op} made, so the original does not change"
            self._warn(copy.step, f"{writer} {made}. view() never copies: it would have raised.")
        elif span.holds(copy.gathered_at):
            self._suspect = (
                copy,
                f"{writer} that this step made, and the copy is then dropped, so the original "
                "does not change. Write through one pair of brackets: x[key] = value.",
            )

    def settle(self) -> None:
        """Called before each op. A write into a gather's result is lost if nothing can read it."""
        self.just_copied = False
        if self._suspect is not None:
            (copy, warning), self._suspect = self._suspect, None
            if copy.memory() is None:
                self._warn(copy.step, warning)

    def _warn(self, step: Step, warning: str) -> None:
        if warning not in step.warnings:
            step.warnings.append(warning)

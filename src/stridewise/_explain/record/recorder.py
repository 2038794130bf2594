"""Runs the user's code, standing in for each of its calls to us and to PyTorch."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ..._hosts import host_of
from ..._listening import listening
from ..steps.call import LAYOUT_FAMILIES, OPS, Call
from ..steps.inspection import shape_of
from ..steps.placement import Placement
from ..steps.positions import Position
from ..steps.site import Origin, Site
from ..steps.step import Record, Step
from .callers import Caller, Sources
from .history import History, strided_placements, warn_of_lost_write
from .tally import LineTotal, Tally
from .torch_calls import probing, watching_torch
from .watch import Watch

MOST_STEPS = 100

_MAYBE_COPIES = ("reshape", "reshape_as", "flatten", "ravel")

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


@dataclass(frozen=True)
class _Seen:
    """A call that is about to run."""

    op: str
    as_called: str  # The name of our wrapper, if the user called one.
    args: Arguments
    kwargs: Keywords
    caller: Caller
    given: list[Placement]
    watch: Watch | None  # None for an op that is passed over.


class Recorder:
    def __init__(self, focus: Position | None, outside: FrameType) -> None:
        self.steps: list[Step] = []
        self.tally = Tally()
        self._focus = focus
        self._outside = outside
        self._history = History()
        self._sources = Sources()
        self._busy = False
        self._late_failure: Step | None = None

    def run(self, function: Callable[..., Any], args: Arguments) -> Any:
        try:
            with watching_torch(self._on_torch_call), listening(self._on_our_call):
                return function(*args)
        except Exception as error:
            # The failure that ends the run is worth drawing, however late it comes.
            if self._late_failure is not None and self._late_failure.error is error:
                self.steps.append(self._late_failure)
                self.tally.dropped -= 1
            raise

    def _on_torch_call(
        self, function: Callable[..., Any], args: Arguments, kwargs: Keywords
    ) -> Any:
        if self._busy:
            return function(*args, **kwargs)
        with self._deaf():
            return self._observe(function, args, kwargs, sys._getframe(2), is_ours=False)

    def _on_our_call(self, function: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
        with self._deaf():
            return self._observe(function, args, kwargs, sys._getframe(1), is_ours=True)

    @contextmanager
    def _deaf(self) -> Iterator[None]:
        """Calls inside a call are not steps: an op's, a backward pass's, or our own."""
        self._busy = True
        try:
            with listening(None):
                yield
        finally:
            self._busy = False

    def _observe(
        self,
        function: Callable[..., Any],
        args: Arguments,
        kwargs: Keywords,
        frame: FrameType,
        is_ours: bool,
    ) -> Any:
        seen = None
        with probing():
            caller = Caller.above(frame, Recorder.run.__code__, self._outside)
            seen = self._before(_name_of(function), args, kwargs, caller, is_ours)
        if seen is None:
            return function(*args, **kwargs)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            with probing():
                self._failed(seen, error)
            raise
        with probing():
            self._returned(seen, result)
        return result

    def _before(
        self, op: str, args: Arguments, kwargs: Keywords, caller: Caller, is_ours: bool
    ) -> _Seen:
        # A loader indexes each sample, which would use up all the steps before the model ran.
        drawn = op in OPS and not caller.loading
        # A call on Dask arrays only builds a graph.
        if drawn and is_ours and any(host_of(x).lazy for x in (*args, *kwargs.values())):
            drawn = False
        call = Call.bind(op, args, kwargs) if drawn else None
        as_called = op if caller.ours is None else caller.ours.f_code.co_name
        if call is not None and caller.ours is not None:
            # Within our own code, only the op that a wrapper stands for is the user's.
            stands_for = as_called == op or (
                caller.through_compat and call.family not in LAYOUT_FAMILIES
            )
            call = call if is_ours and stands_for else None
        watch = None if call is None else Watch(call, self._focus, self._has_room)
        given = strided_placements([*args, *kwargs.values()])
        return _Seen(op, as_called, args, kwargs, caller, given, watch)

    @property
    def _has_room(self) -> bool:
        return len(self.steps) < MOST_STEPS

    def _failed(self, seen: _Seen, error: Exception) -> None:
        if (watch := seen.watch) is None:
            return
        origins = self._history.origins(watch.placement)
        record = Record(self._site(seen, watch), watch.failure(), "failed", None, origins)
        step = Step(seen.as_called, record, error=error)
        self._count(seen.as_called, seen.caller, 0)
        if self._has_room:
            self.steps.append(step)
        else:
            self._late_failure = step

    def _returned(self, seen: _Seen, result: Any) -> None:
        several = isinstance(result, tuple | list) and seen.op != "tolist"
        results = result if several else [result]
        if seen.watch is not None:
            # With return_arg, aggregate's values come first.
            self._add_step(seen, seen.watch, results[0])
        if made := strided_placements(results):
            self._history.note_layouts(Origin(seen.as_called, seen.caller.line), seen.given, made)
        if reshape := self._history.written_copy(seen.op, seen.args, seen.kwargs):
            warn_of_lost_write(reshape, seen.as_called, seen.caller.line)

    def _add_step(self, seen: _Seen, watch: Watch, result: Any) -> None:
        if (cost := watch.cost(result)) is None:
            return
        effect, bytes_copied = cost
        self._count(seen.as_called, seen.caller, bytes_copied)
        if not self._has_room:
            return
        facts, origins = watch.facts(result), self._history.origins(watch.placement)
        site, via = self._site(seen, watch), "" if seen.op == seen.as_called else seen.op
        if via:  # The wrapper may go on to make something else of this result.
            site.names.pop("out", None)
        record = Record(site, facts, effect, shape_of(result), origins, via)
        self.steps.append(Step(seen.as_called, record, bytes_copied, watch.warnings))
        if seen.op in _MAYBE_COPIES and bytes_copied and not seen.kwargs.get("copy"):
            self._history.note_copy(result, self.steps[-1])

    def _site(self, seen: _Seen, watch: Watch) -> Site:
        roles = watch.call.arguments
        return self._sources.site(seen.caller, seen.as_called, seen.args, seen.kwargs, roles)

    def _count(self, op: str, caller: Caller, bytes_copied: int) -> None:
        self.tally.steps += 1
        self.tally.dropped += not self._has_room
        if not bytes_copied:
            return
        if caller.line not in self.tally.lines:
            self.tally.lines[caller.line] = LineTotal(caller.text())
        total = self.tally.lines[caller.line]
        total.calls += 1
        total.bytes_copied += bytes_copied
        total.ops[op] = None


def _name_of(function: Any) -> str:
    name: str = getattr(function, "__name__", "")
    # PyTorch reports a property, such as T, as its descriptor's __get__.
    return getattr(function.__self__, "__name__", name) if name == "__get__" else name

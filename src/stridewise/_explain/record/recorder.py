"""Stands in for each call of the user's code to us, PyTorch, NumPy and Paddle."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

from ..._frameworks import framework_of
from ..._listening import listening
from ..arrays import is_array, is_contiguous, shape_of
from ..ops.call import Call
from ..ops.signatures import LAYOUT_FAMILIES, SIGNATURES, Family, Library
from ..snapshot import Position
from ..step import Origin, Record, Spot, Step, trouble_of
from . import proxies
from .callers import Caller, line_text, running_span, site_of
from .copies import (
    COMPOSITES,
    COPYING_OPS,
    LostWrites,
    bytes_assigned,
    bytes_in_copy,
    copy_counter,
    may_hide_copies,
    writes_in_place,
)
from .instrumenting import instrumenting_imports, once_imported
from .ledger import History, Ledger, strided_placements
from .proxies import drop_recorder_frames
from .torch_calls import probing, watching_torch
from .watch import Edge, Watch, await_gradients, tracked_operands

_MAYBE_COPIES = ("reshape", "reshape_as", "flatten", "ravel")

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


@dataclass(slots=True)
class _Seen:
    """A call that is about to run, and will be a step."""

    name: str  # As called: that of our wrapper, if the user called one.
    args: Arguments
    kwargs: Keywords
    caller: Caller
    spot: Spot
    watch: Watch
    edges: dict[str, Edge]


class Recorder:
    def __init__(self, focus: Position | None) -> None:
        self.ledger = Ledger()
        self._focus = focus
        self._history = History()
        self._lost_writes = LostWrites()
        self._hooks = ExitStack()
        self._busy = False
        self._late_failure: Step | None = None

    @contextmanager
    def recording(self, outside: FrameType) -> Iterator[None]:
        """`outside` is the user's frame that asked for this."""
        self._outside = outside
        try:
            with (
                self._hooks,
                watching_torch(self.observe, self._count_module),
                listening(self._on_our_call),
                proxies.watching_arrays(proxies.Watcher(self.observe, self._skips_cells)),
                once_imported(proxies.PADDLES_DYGRAPH, proxies.hide_from_paddles_compiler),
                instrumenting_imports(self.note),
            ):
                yield
        except Exception as error:
            # The failure that ends the run is worth drawing, however late it comes.
            if self._late_failure is not None and self._late_failure.error is error:
                self.ledger.keep(self._late_failure, "")
            raise
        finally:
            self._lost_writes.settle()
            del self._outside

    def run(self, function: Callable[..., Any], args: Arguments, outside: FrameType) -> Any:
        with self.recording(outside):
            return proxies.function(function)(*args)

    def note(self, text: str) -> None:
        self.ledger.tally.notes[text] = None

    def _skips_cells(self) -> bool:
        return self.ledger.is_full and not self._lost_writes.just_copied

    def _on_our_call(self, function: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
        is_keyed = function.__qualname__.startswith("Selection.")
        op = f"at.{function.__name__}" if is_keyed else function.__name__
        try:
            return self.observe(Library.OURS, op, function, args, kwargs, sys._getframe(1))
        except BaseException as error:
            drop_recorder_frames(error)
            raise

    def observe(
        self,
        library: Library,
        op: str,
        function: Callable[..., Any],
        args: Arguments,
        kwargs: Keywords,
        frame: FrameType,
    ) -> Any:
        """Make the call that `frame` asked for. The calls inside it are not recorded."""
        if self._busy:
            return function(*args, **kwargs)
        self._busy = True
        try:
            self._lost_writes.settle()
            seen, counter = None, None
            if op in SIGNATURES[library]:
                with probing():
                    seen = self._before(library, op, args, kwargs, self._caller(frame))
            elif library is Library.TORCH and op in COMPOSITES:
                with probing():
                    if may_hide_copies(sys.modules["torch"], op, args):
                        counter = copy_counter()()
            try:
                if counter is None:
                    result = function(*args, **kwargs)
                else:
                    with counter:
                        result = function(*args, **kwargs)
                    self.ledger.count_copy(
                        f"inside {op}", self._caller(frame), counter.bytes_copied
                    )
            except Exception as error:
                if seen is not None:
                    with probing():
                        self._failed(seen, error)
                raise
            with probing():
                if seen is None or not self._returned(seen, result):
                    self._passed(library, op, args, kwargs, result, frame)
                if self._lost_writes.copies and (writes_in_place(op) or "out" in kwargs):
                    self._wrote(op, args, kwargs, self._caller(frame))
            return result
        finally:
            self._busy = False

    def _caller(self, frame: FrameType) -> Caller:
        return Caller.above(frame, self._outside, Recorder.run.__code__)

    def _before(
        self, library: Library, op: str, args: Arguments, kwargs: Keywords, caller: Caller
    ) -> _Seen | None:
        # A loader indexes each sample, which says nothing about the user's code.
        if caller.loading:
            return None
        call, name = Call.bind(library, op, args, kwargs), op
        is_ours = library is Library.OURS
        # A call on Dask arrays only builds a graph.
        if is_ours and any(framework_of(x).lazy for x in call.arguments.values()):
            return None
        if caller.ours is not None:
            # Within our own code, only the op that a wrapper stands for is the user's.
            name = caller.ours.f_code.co_name
            in_compat = caller.through_compat and call.family not in LAYOUT_FAMILIES
            if not is_ours or not (name == op or in_compat):
                return None
        spot, watch, edges = self.ledger.spot(caller, name), Watch(call, self._focus), {}
        if call.family not in LAYOUT_FAMILIES and self.ledger.wants(
            spot, watch.index_effect, trouble_of(watch.warnings)
        ):
            watch.look_before()
            edges = tracked_operands(call)
        return _Seen(name, args, kwargs, caller, spot, watch, edges)

    def _failed(self, seen: _Seen, error: Exception) -> None:
        self.ledger.count_step(seen.spot, "failed")
        step = Step(seen.name, self._record(seen, seen.watch.failure(), "failed"), error=error)
        if self.ledger.wants(seen.spot, "failed", trouble := trouble_of((), error)):
            self.ledger.keep(step, trouble)
        else:
            self._late_failure = step

    def _returned(self, seen: _Seen, returned: Any) -> bool:
        """False if it was not a step after all."""
        ledger, watch, call = self.ledger, seen.watch, seen.watch.call
        if seen.caller.through_compat and is_bookkeeping(seen.name, call):
            return False
        result = watch.result_among(returned)
        if call.family is Family.RESTRIDE and ledger.has_enough_views(seen.spot):
            ledger.count_step(seen.spot, "view")
            self._note_layouts(seen.name, seen.caller, seen.args[:1], [result])
            return True
        if (cost := watch.cost(returned)) is None:
            return False
        effect, bytes_copied = cost
        moved = bytes_copied or watch.bytes_assigned()
        ledger.count_step(seen.spot, effect, moved)
        ledger.count_copy(seen.name, seen.caller, moved)
        if ledger.wants(seen.spot, effect, trouble := trouble_of(watch.warnings)):
            record = self._record(seen, watch.facts(returned), effect, shape_of(result))
            ledger.keep(Step(seen.name, record, bytes_copied, watch.warnings), trouble)
            await_gradients(record, result, seen.edges, self._hooks)
        if watch.made is not None and not is_contiguous(result):
            given = [] if watch.placement is None else [watch.placement]
            self._history.note_layouts(Origin(seen.name, seen.caller.line), given, [watch.made])
        elif watch.made is None and not watch.in_place:
            self._note_layouts(seen.name, seen.caller, seen.args, [result])
        gathers = call.family is Family.GATHER and call.arguments.get("out") is None
        reshapes = call.op in _MAYBE_COPIES and not seen.kwargs.get("copy")
        original = call.arguments.get(call.table_role)
        if bytes_copied and (gathers or reshapes) and is_array(original) and is_array(result):
            # NumPy's flatten, like a gather, is known to copy.
            known = gathers or (call.op == "flatten" and call.library is Library.NUMPY)
            if step := ledger.latest(seen.spot, effect):
                gathered_at = running_span(seen.caller.frame) if known else None
                self._lost_writes.note_copy(original, result, step, gathered_at)
        return True

    def _record(
        self, seen: _Seen, facts: Any, effect: str, shape: tuple[int, ...] | None = None
    ) -> Record:
        watch = seen.watch
        site = site_of(seen.caller, seen.name, seen.args, seen.kwargs, watch.roles())
        via = "" if watch.call.op == seen.name else watch.call.op
        if via:  # The wrapper may go on to make something else of this result.
            site.names.pop("out", None)
        elif effect != "failed" and watch.call.several and "out" in site.names:
            site.names["out"] += "[0]"
        notes = (*watch.notes, *(sequel_of(seen.name) if effect != "failed" else ()))
        site = replace(site, origins=self._history.origins(watch.placement))
        return Record(site, facts, effect, shape, via, seen.spot, notes)

    def _passed(
        self,
        library: Library,
        op: str,
        args: Arguments,
        kwargs: Keywords,
        result: Any,
        frame: FrameType,
    ) -> None:
        """An op that is no step may still copy, or be the cause of a layout."""
        if library is Library.TORCH and op == "storage":
            return self._note_storage_ids(self._caller(frame))
        results = result if isinstance(result, tuple) else (result,)
        if not results or not is_array(results[0]):
            return
        self.ledger.tally.undrawn[op] += 1
        if op in COPYING_OPS or (op in SIGNATURES[library] and not writes_in_place(op)):
            self.ledger.count_copy(op, self._caller(frame), bytes_in_copy(args, kwargs, results[0]))
        elif op == "copy_":
            self.ledger.count_copy(op, self._caller(frame), bytes_assigned(*args[:2]))
        if strided_placements(results):
            self._note_layouts(op, self._caller(frame), (*args, *kwargs.values()), results)

    def _note_layouts(self, op: str, caller: Caller, given: Arguments, results: Any) -> None:
        if made := strided_placements(results):
            name = op if caller.ours is None else caller.ours.f_code.co_name
            self._history.note_layouts(Origin(name, caller.line), strided_placements(given), made)

    def _wrote(self, op: str, args: Arguments, kwargs: Keywords, caller: Caller) -> None:
        target = kwargs.get("out")
        if writes_in_place(op):
            target = args[0] if args else kwargs.get("input")
        target = target._x if op.startswith("at.") and target is not None else target
        if not caller.library:  # A library knows what it has copied.
            self._lost_writes.note_write(target, op, caller.line, running_span(caller.frame))

    def _count_module(self, name: str, bytes_copied: int) -> None:
        caller = self._caller(sys._getframe(1))
        self.ledger.tally.undrawn[name] += 1
        self.ledger.count_copy(f"inside {name}", caller, bytes_copied)

    def _note_storage_ids(self, caller: Caller) -> None:
        text = line_text(caller.frame)
        if caller.direct and "id" in caller.frame.f_code.co_names and (not text or "id(" in text):
            self.note(
                f"At {caller.line}, the id() of a storage means nothing: storage() makes a new "
                "object on each call, so two ids can be equal for a copy and differ for a view, "
                "and explain can change which. Compare untyped_storage().data_ptr() instead."
            )


# The reducer that is drawn, and what the function then does with its result.
_MAIN_STEPS = {
    "scatter_std": ("var", "scale this var by the counts, and take the root"),
    "scatter_logsumexp": ("logsumexp", "add in its eps, and its own out if it has one"),
}


def is_bookkeeping(function: str, call: Call) -> bool:
    """Such as a count of an array of ones, which would pass for the user's own src."""
    reduce = call.arguments.get("reduce")
    if function in _MAIN_STEPS:
        return bool(reduce != _MAIN_STEPS[function][0])
    return bool(reduce == "count")


def sequel_of(function: str) -> list[str]:
    return [f"{function} goes on to {_MAIN_STEPS[function][1]}."] if function in _MAIN_STEPS else []

"""Stands in for each call of the user's code to us, PyTorch, NumPy and Paddle."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

from ..._frameworks import framework_of
from ..._listening import listening
from ..._rules.shapes import Shape
from ..arrays import is_array, is_contiguous, results_in, shape_of
from ..ops.advice import roles_of, suggestion
from ..ops.broadcast import StrayColumns, broadcasts
from ..ops.call import Call, Invocation
from ..ops.families import is_still_wrong
from ..ops.reductions import has_dims
from ..ops.signatures import FAILING_FAMILIES, LAYOUT_FAMILIES, SIGNATURES, Family, Library
from ..positions import Position
from ..render.scene import Note
from ..render.words import listed
from ..step import Facts, Origin, Record, Spot, Step, trouble_of
from . import copies, proxies
from .callers import Caller, line_text, operator_at, running_span, site_of
from .instrumenting import Instrumenter, Reach, once_imported
from .ledger import History, Ledger, strided_placements
from .proxies import drop_recorder_frames
from .torch_calls import probing, watching_torch
from .watch import Edge, Watch, await_gradients, tracked_operands

_NO_COUNTER: Any = nullcontext()
_MAYBE_COPIES = ("reshape", "reshape_as", "flatten", "ravel")


class _Seen(NamedTuple):
    """A call that is about to run, and will be a step."""

    name: str  # As called: that of our wrapper, if the user called one.
    made: Invocation
    caller: Caller
    spot: Spot
    watch: Watch
    edges: dict[str, Edge]


class Recorder:
    def __init__(self, focus: Position | None) -> None:
        self.ledger = Ledger()
        notes = self.ledger.tally.notes
        self.instrumenter = Instrumenter(lambda text: notes.update({text: text}))
        self._focus = focus
        self._history, self._columns = History(), StrayColumns()
        self._lost_writes, self._swaps = copies.LostWrites(), copies.Swaps()
        self._hooks = ExitStack()
        self._busy = False
        self._late_failure: Step | None = None
        self._storage_ids: dict[str, None] = {}  # The lines that take one.

    @contextmanager
    def recording(self, outside: FrameType, reach: Reach) -> Iterator[None]:
        """`outside` is the user's frame that asked for this."""
        self._outside = outside
        self._watcher = proxies.Watcher(self.observe, self._lost_writes.copies.clear)
        try:
            with (
                self._hooks,
                self.instrumenter.instrumenting(reach),
                watching_torch(self.observe, self._count_module),
                listening(self._on_our_call),
                proxies.watching_arrays(self._watcher),
                once_imported(proxies.PADDLES_DYGRAPH, proxies.hide_from_paddles_compiler),
            ):
                yield
        except Exception as error:
            # The failure that ends the run is worth drawing, however late it comes.
            if self._late_failure is not None and self._late_failure.error is error:
                self.ledger.keep(self._late_failure, "")
            raise
        finally:
            self._lost_writes.settle()
            self._lost_writes.copies.clear()
            del self._outside, self._watcher

    def run(self, function: Callable[..., Any], args: tuple[Any, ...], outside: FrameType) -> Any:
        with self.recording(outside, Reach([function, args])):
            return proxies.function(function)(*args)

    def note(self, text: str, subject: str = "") -> None:
        self.ledger.tally.notes[subject or text] = text

    def _on_our_call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_keyed = function.__qualname__.startswith("Selection.")
        op = f"at.{function.__name__}" if is_keyed else function.__name__
        try:
            made = Invocation(Library.OURS, op, function, args, kwargs)
            return self.observe(made, sys._getframe(1), partial(function, *args, **kwargs))
        except BaseException as error:
            drop_recorder_frames(error)
            raise

    def observe(self, made: Invocation, frame: FrameType, run: Callable[[], Any]) -> Any:
        """Make the call that `frame` asked for, by `run`. The calls inside it are not recorded."""
        if self._busy:
            return run()
        self._busy, lost_writes = True, self._lost_writes
        try:
            lost_writes.settle()
            op, seen, counting = made.op, None, _NO_COUNTER
            signature = SIGNATURES[made.library].get(op)
            with probing():
                if signature and signature.family not in FAILING_FAMILIES:
                    seen = self._before(made, signature.family, frame)
                if made.library is Library.TORCH and copies.may_hide_copies(op, made.args):
                    counting = copies.copy_counter()()
            try:
                with counting as counter:
                    result = run()
            except Exception as error:
                with probing():
                    if seen is None and signature:
                        seen = self._before(made, signature.family, frame, failed=True)
                    if seen is not None:
                        self._failed(seen, error)
                raise
            with probing():
                if counter:
                    self._count_inside(op, frame, counter.bytes_copied)
                if seen is None or not self._returned(seen, result):
                    self._passed(made, result, frame)
                self._columns.note(made, result)
                has_copies = lost_writes.copies or lost_writes.gathers
                if has_copies and (copies.writes_in_place(op) or "out" in made.kwargs):
                    self._wrote(made, result, self._caller(frame))
            return result
        finally:
            self._busy = False
            self._watcher.skips_integers = self.ledger.is_full and not lost_writes.just_copied

    def _caller(self, frame: FrameType) -> Caller:
        return Caller.above(frame, self._outside, Recorder.run.__code__)

    def _before(
        self, made: Invocation, family: Family, frame: FrameType, failed: bool = False
    ) -> _Seen | None:
        """None if the call is no step."""
        if family is Family.BROADCAST and not broadcasts(made):
            return None
        caller, call, name = self._caller(frame), Call.bind(made), made.op
        is_ours, is_minor = made.library is Library.OURS, call.family.is_minor
        # A loader indexes each sample, which says nothing about the user's code.
        if caller.loading or (is_minor and caller.library and not failed):
            return None
        only_finds = name == "where" and len(call.places) < 3
        if only_finds or (family is Family.REDUCE and not has_dims(call)):
            return None
        # A call on Dask arrays only builds a graph.
        if is_ours and any(framework_of(x).lazy for x in call.arguments.values()):
            return None
        if caller.ours is not None:
            # Within our own code, only the op that a wrapper stands for is the user's.
            name = caller.ours.f_code.co_name
            in_compat = caller.through_compat and call.family not in LAYOUT_FAMILIES
            if not is_ours or not (name == made.op or in_compat):
                return None
        if family is Family.BROADCAST:
            name, call.has_stray_column = "broadcast", any(map(self._columns.holds, made.args))
        elif name == "__setitem__":
            call.operator = operator_at(caller.inner or caller.frame)
        spot, watch, edges = self.ledger.spot(caller, name, is_minor), Watch(call, self._focus), {}
        if not watch.unreadable and (swap := self._swaps.check(call, running_span(caller.frame))):
            watch.doubts.append(swap)
        trouble = trouble_of(advice.why for advice in watch.doubts)
        if call.family not in LAYOUT_FAMILIES and self.ledger.wants(spot, watch.effect, trouble):
            watch.look_before()
            edges = tracked_operands(call)
        return _Seen(name, made, caller, spot, watch, edges)

    def _failed(self, seen: _Seen, error: Exception) -> None:
        self.ledger.count_step(seen.spot, "failed")
        (facts, advice), frame = seen.watch.failure(), seen.caller.frame
        record = self._record(seen, facts, "failed")
        # A fix to the user's own expression needs its variables. Only plain ones are safe to use.
        divides = "/" in "".join(record.site.code)
        variables = frame.f_globals | dict(frame.f_locals) if divides else {}
        plain = {k: x for k, x in variables.items() if is_array(x) or type(x) in (int, float, list)}
        fix = suggestion(seen.watch.call, advice.fixes, is_still_wrong, plain)
        notes = tuple(note for note in (Note("why", advice.why), Note("fix", fix)) if note.text)
        step = Step(seen.name, replace(record, notes=notes), error=error)
        if self.ledger.wants(seen.spot, "failed", trouble := trouble_of((), error)):
            self.ledger.keep(step, trouble)
        else:
            self._late_failure = step

    def _returned(self, seen: _Seen, returned: Any) -> bool:
        """False if it was not a step after all."""
        ledger, (name, made, caller, spot, watch, edges), call = self.ledger, seen, seen.watch.call
        if caller.through_compat and _is_bookkeeping(name, call):
            return False
        result = watch.result_among(returned)
        if call.family is Family.RESTRIDE and ledger.has_enough_views(spot):
            ledger.count_step(spot, "view")
            self._note_layouts(name, caller, made.args[:1], [result])
            return True
        if (cost := watch.cost(returned)) is None:
            return False
        effect, bytes_copied = cost
        moved = bytes_copied or watch.bytes_assigned()
        ledger.count_step(spot, effect, moved)
        ledger.count_copy(name, caller, moved)
        if ledger.wants(spot, effect, trouble := trouble_of(one.why for one in watch.doubts)):
            record = self._record(seen, watch.facts(returned), effect, shape_of(result))
            record = replace(record, notes=(*watch.notes(), *_sequel_of(name)))
            ledger.keep(Step(name, record, bytes_copied, map(watch.worded, watch.doubts)), trouble)
            await_gradients(record, result, edges, self._hooks)
        if watch.made is not None and not is_contiguous(result):
            given = [] if watch.placement is None else [watch.placement]
            self._history.note_layouts(Origin(name, caller.line), given, [watch.made])
        elif watch.made is None and not call.in_place:
            self._note_layouts(name, caller, made.args, results_in(returned))
        original, step = call.arguments.get(call.table_role), ledger.latest.get((spot, effect))
        if bytes_copied and step and is_array(original) and is_array(result):
            gathers = call.family is Family.GATHER and call.arguments.get("out") is None
            # NumPy's flatten, like a gather, is known to copy.
            if gathers or (call.op == "flatten" and call.library is Library.NUMPY):
                self._lost_writes.note_gather(result, step, running_span(caller.frame))
            elif call.op in _MAYBE_COPIES and not made.kwargs.get("copy"):
                self._lost_writes.note_reshape(original, result, step)
        return True

    def _record(self, seen: _Seen, facts: Facts, effect: str, shape: Shape | None = None) -> Record:
        watch, call = seen.watch, seen.watch.call
        roles = call.arguments if watch.unreadable else roles_of(call)
        op = seen.name if seen.caller.ours else call.op
        site, call.written = site_of(seen.caller, op, *seen.made[3:], roles)
        if op != call.op:  # The wrapper may go on to make something else of this result.
            site.names.pop("out", None)
        elif effect != "failed" and call.several and "out" in site.names:
            site.names["out"] += "[0]"
        site = replace(site, operator=call.operator, origins=self._history.origins(watch.placement))
        via = call.like if call.family is Family.BROADCAST else call.op * (op != call.op)
        return Record(site, facts, effect, shape, via, seen.spot)

    def _passed(self, made: Invocation, result: Any, frame: FrameType) -> None:
        """An op that is no step may still copy, or be the cause of a layout."""
        library, op, _, args, kwargs = made
        if library is Library.TORCH and op == "storage":
            return self._note_storage_ids(self._caller(frame))
        results = result if isinstance(result, tuple) else (result,)
        if not results or not is_array(results[0]):
            return
        self.ledger.tally.undrawn[op] += 1
        signature = SIGNATURES[library].get(op)
        moves = signature and not signature.family.is_minor and not copies.writes_in_place(op)
        if op in copies.COPYING_OPS or moves:
            self.ledger.count_copy(
                op, self._caller(frame), copies.bytes_in_copy(args, kwargs, results[0])
            )
        elif op == "copy_":
            self.ledger.count_copy(op, self._caller(frame), copies.bytes_assigned(*args[:2]))
        if strided_placements(results):
            self._note_layouts(op, self._caller(frame), (*args, *kwargs.values()), results)

    def _note_layouts(self, op: str, caller: Caller, given: Sequence[Any], results: Any) -> None:
        if made := strided_placements(results):
            name = op if caller.ours is None else caller.ours.f_code.co_name
            self._history.note_layouts(Origin(name, caller.line), strided_placements(given), made)

    def _wrote(self, made: Invocation, result: Any, caller: Caller) -> None:
        _, op, _, args, kwargs = made
        target = kwargs.get("out")
        if copies.writes_in_place(op):
            target = args[0] if args else kwargs.get("input")
        target = target._x if op.startswith("at.") and target is not None else target
        if not caller.library:  # A library knows what it has copied.
            self._lost_writes.note_write(target, op, result, caller)

    def _count_module(self, name: str, bytes_copied: int) -> None:
        self.ledger.tally.undrawn[name] += 1
        self._count_inside(name, sys._getframe(1), bytes_copied)

    def _count_inside(self, name: str, frame: FrameType, bytes_copied: int) -> None:
        self.ledger.count_copy(f"inside {name}", self._caller(frame), bytes_copied)

    def _note_storage_ids(self, caller: Caller) -> None:
        text = line_text(caller.frame)
        if caller.direct and "id" in caller.frame.f_code.co_names and (not text or "id(" in text):
            self._storage_ids[str(caller.line)] = None
            self.note(
                f"At {listed([*self._storage_ids])}, the id() of a storage means nothing: "
                "storage() makes a new object on each call, so two ids can be equal for a copy and "
                "differ for a view, and explain can change which. A storage's address is "
                "untyped_storage().data_ptr().",
                subject="storage ids",
            )


# The reducer that is drawn, and what the function then does with its result.
_MAIN_STEPS = {
    "scatter_std": ("var", "scale this var by the counts, and take the root"),
    "scatter_logsumexp": ("logsumexp", "add in its eps, and its own out if it has one"),
}


def _is_bookkeeping(function: str, call: Call) -> bool:
    """Such as a count of an array of ones, which would pass for the user's own src."""
    reduce = call.arguments.get("reduce")
    if function in _MAIN_STEPS:
        return bool(reduce != _MAIN_STEPS[function][0])
    return bool(reduce == "count")


def _sequel_of(function: str) -> list[Note]:
    sequels = _MAIN_STEPS.get(function, ())[1:]
    return [Note("note", f"{function} goes on to {sequel}.") for sequel in sequels]

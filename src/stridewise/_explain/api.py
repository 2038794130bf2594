"""`explain`: for a function, an array, or a `with` block."""

import inspect
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any, overload

from .._errors import ArgumentError, DTypeError, IndexRangeError, UnsupportedError
from .._rules.options import as_flag
from .explanation import Explanation, check_focus
from .record.callers import Caller
from .record.instrumenting import unseen_note
from .record.naming import site_of
from .record.reach import Reach, names_in
from .record.recorder import Recorder
from .record.tally import Tally
from .record.user_functions import instrumented, unseen_in_block
from .scene.selection import Filter
from .steps.inspection import dtype_name, has_storage, is_paddle, placement_of, values_of
from .steps.snapshot import focus_in
from .steps.step import Record, Step, as_position
from .steps.view_trace import Laid, Shown

_BLOCK = object()


def _or_a_block(function: Callable[..., Explanation]) -> Callable[..., Explanation]:
    """Lets `fn` be left out, while the signature stays as it was released."""

    @wraps(function)
    def call(*args: Any, **options: Any) -> Explanation:
        return (
            function(*args, **options) if args or "fn" in options else function(_BLOCK, **options)
        )

    return call


@overload
def explain(
    *,
    focus: int | Iterable[int] | None = None,
    only: str | Collection[str] | None = None,
    everything: bool = False,
) -> Explanation: ...
@overload
def explain(
    fn: Any,
    *args: Any,
    focus: int | Iterable[int] | None = None,
    only: str | Collection[str] | None = None,
    everything: bool = False,
) -> Explanation: ...
@_or_a_block
def explain(
    fn: Any,
    *args: Any,
    focus: int | Iterable[int] | None = None,
    only: str | Collection[str] | None = None,
    everything: bool = False,
) -> Explanation:
    """Run `fn(*args)` and record each layout and index op: ours, PyTorch's, NumPy's or Paddle's.

    Given an array in place of a function, draw it over its storage. Given neither, record a `with`
    block. An op that fails is recorded as a step and its exception is not raised. Any other is.

    `focus` is a position in the last step's result: it is marked, and a large result is drawn
    around it. `only` names the op or ops to draw. `everything` draws every step, in libraries too.
    Those two choose what is shown, and leave `steps` as it is.

    >>> print(sw.explain(sw.gather, [[1, 2], [3, 4]], 0, [[1, 0]]))
    -- gather along dim 0: copy, 16 bytes ---...
         out[0,0] = input[index[0,0], 0] = input[1,0] = 3
         out[0,1] = input[index[0,1], 1] = input[0,1] = 2
    >>> with sw.explain() as explanation:
    ...     rows = sw.arange(6).view(3, 2)[[2, 0]]
    >>> [step.op for step in explanation.steps]
    ['view', '__getitem__']
    """
    at = None if focus is None else as_position(focus, "explain: focus")
    if at is not None and any(coordinate < 0 for coordinate in at):
        raise IndexRangeError(f"explain: focus {at} has a negative coordinate")
    wanted = Filter(_names(only), everything=as_flag("explain: everything", everything), focus=at)
    frame = sys._getframe(2)
    if fn is _BLOCK:
        return Explanation([], Tally(), wanted, block=_block)
    if callable(fn):
        explanation = _run(fn, args, wanted, frame)
    elif args:
        raise ArgumentError(f"explain: got arguments, but a {type(fn).__name__} cannot be called")
    else:
        explanation = _show(fn, wanted, frame)
    check_focus(explanation)
    return explanation


def _names(only: Any) -> frozenset[str] | None:
    if only is None:
        return None
    names = [*only] if isinstance(only, Iterable) and not isinstance(only, str) else [only]
    if not all(isinstance(name, str) for name in names):
        raise DTypeError(f"explain: only must be an op's name or several names, not {only!r}")
    return frozenset(names)


@contextmanager
def _sparing_failed_steps(recorder: Recorder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not any(step.error is error for step in recorder.ledger.steps):
            raise


def _run(
    fn: Callable[..., Any], args: tuple[Any, ...], wanted: Filter, frame: FrameType
) -> Explanation:
    recorder, result = Recorder(wanted.focus), None
    with _sparing_failed_steps(recorder), instrumented(Reach([fn, args]), recorder.note):
        result = recorder.run(fn, args, frame)
    if inspect.isgenerator(result) or inspect.iscoroutine(result) or inspect.isasyncgen(result):
        recorder.note(
            f"The body of {result.__name__} did not run: the call only made a "
            f"{type(result).__name__.replace('_', ' ')}. Pass a function that runs it to its end, "
            "as list() does for a generator."
        )
    return Explanation(recorder.ledger.steps, recorder.ledger.tally, wanted, result)


@contextmanager
def _block(explanation: Explanation, frame: FrameType) -> Iterator[None]:
    recorder, line = Recorder(explanation._wanted.focus), frame.f_lineno
    explanation.steps, explanation._tally = recorder.ledger.steps, recorder.ledger.tally
    names = names_in(frame.f_code)
    reach = Reach([*map(frame.f_globals.get, names), *_locals_of(frame)], names)
    with (
        _sparing_failed_steps(recorder),
        instrumented(reach, recorder.note),
        recorder.recording(frame),
    ):
        yield
    if unseen_in_block(frame, line):
        reason = "it was already running. Move them to a function, or use %%explain or the command"
        recorder.note(unseen_note("in the with block itself", reason))
    check_focus(explanation)


def _locals_of(frame: FrameType) -> list[object]:
    return [] if frame.f_locals is frame.f_globals else [*frame.f_locals.values()]


def _show(array: Any, wanted: Filter, frame: FrameType) -> Explanation:
    if isinstance(array, str | os.PathLike):
        raise UnsupportedError(
            "explain: needs a function, or a dense array. For a script or a string of code, "
            "use the command `stridewise explain`."
        )
    # A list becomes an array once, so that its layout and its values are of the same one.
    held: Any = array if has_storage(array) or is_paddle(array) else values_of(array)
    placement = None if held is None or dtype_name(held) == "object" else placement_of(held)
    if placement is None:
        raise UnsupportedError(
            f"explain: needs a function, or a dense array whose strides are whole elements; "
            f"this {type(array).__name__} is neither"
        )
    layout = placement.layout
    focus = focus_in(layout.shape, wanted.focus)
    site = site_of(Caller(frame), "explain", [array], {}, {"array": array})
    effect = f"{layout.numel():,} x {dtype_name(held)}"
    record = Record(site, Shown(Laid.around(held, placement, focus), focus), effect, layout.shape)
    return Explanation([Step("array", record)], Tally(steps=1), wanted, array)

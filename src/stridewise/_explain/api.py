"""`explain`, for a function, an array or a `with` block, and the object that it returns."""

import inspect
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Self, overload

from .._errors import ArgumentError, DTypeError, IndexRangeError, UnsupportedError
from .._rules.options import as_flag
from .arrays import dtype_name, has_storage, is_paddle, placement_of, values_of
from .ops.views import Laid, Shown
from .positions import focus_in, inside
from .record.callers import Caller, site_of
from .record.instrumenting import Reach, names_in, unseen_in_block, unseen_note
from .record.recorder import Recorder
from .render import html, svg, terminal
from .render.scene import Scene
from .report import Filter, compose
from .step import Record, Step, Tally, as_position

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions
    from rich.segment import Segment

_FORMATS: dict[str, Callable[[Scene], str]] = {
    ".svg": svg.render,
    ".html": html.page,
    ".txt": lambda scene: terminal.plain_text(scene) + "\n",
}


class Explanation:
    """What `explain` recorded. It draws itself: in colour at a prompt and through `rich.print`, as
    HTML in Jupyter, and as plain text through `str`.

    >>> explanation = sw.explain(lambda x: x.t().reshape(-1), sw.arange(6).view(2, 3))
    >>> [(step.op, step.bytes_copied) for step in explanation.steps]
    [('t', 0), ('reshape', 48)]
    >>> explanation.result
    tensor([0, 3, 1, 4, 2, 5])

    Attributes:
        steps: A `Step` for each recorded op, in order.
        result: What the function returned, or None if a step's failure ended it.
    """

    __module__ = "stridewise"

    def __init__(
        self,
        steps: list[Step],
        tally: Tally,
        wanted: Filter,
        result: Any = None,
        block: Callable[["Explanation", FrameType], AbstractContextManager[None]] | None = None,
    ) -> None:
        self.steps = steps
        self.result = result
        self._tally = tally
        self._wanted = wanted
        self._block = block  # Records a `with` block into this object, once.

    def __enter__(self) -> Self:
        if self._block is None:
            raise ArgumentError(
                "explain: each with block needs its own explain(), with no function"
            )
        self._recording, self._block = self._block(self, sys._getframe(1)), None
        self._recording.__enter__()
        return self

    def __exit__(self, *failure: Any) -> bool | None:
        return self._recording.__exit__(*failure)

    def summary(self) -> str:
        """The warnings, the failures and the bytes copied by each line, with no pictures.

        >>> print(sw.explain(lambda x: x.t().contiguous(), sw.ones(2, 3)).summary())
        -- Bytes copied, by line ---...
          2 steps copied 24 bytes.
        """
        return terminal.plain_text(compose(self.steps, self._tally, Filter(summary=True)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture as .svg, .html or .txt, whichever the name ends in.

        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "picture.svg")
        ...     sw.explain(np.eye(2)).save(path)
        ...     path.read_text(encoding="utf-8")[:4]
        '<svg'
        """
        picture = renderer_for(Path(path))(self._scene())
        Path(path).write_text(picture, encoding="utf-8", newline="\n")

    def _scene(self) -> Scene:
        return compose(self.steps, self._tally, self._wanted)

    def __str__(self) -> str:
        return terminal.plain_text(self._scene())

    def __repr__(self) -> str:
        if sys.stdout is None or not sys.stdout.isatty():
            return str(self)
        from rich.console import Console

        console = Console()
        with console.capture() as captured:
            console.print(self)
        return captured.get().removesuffix("\n")

    def __rich_console__(
        self, console: "Console", options: "ConsoleOptions"
    ) -> Iterator["Segment"]:
        return terminal.segments(self._scene(), console, options.max_width)

    def _repr_html_(self) -> str:
        return html.fragment(self._scene())


def renderer_for(path: Path) -> Callable[[Scene], str]:
    if path.suffix.lower() not in _FORMATS:
        raise ArgumentError(
            f"cannot save as {path.name!r}: the name must end in .svg, .html or .txt"
        )
    return _FORMATS[path.suffix.lower()]


def check_focus(explanation: Explanation) -> None:
    steps, focus = explanation.steps, explanation._wanted.focus
    if focus is None or not steps or explanation._tally.dropped:
        return
    shape = steps[-1]._record.shape
    if shape is not None and not inside(focus, shape):
        raise IndexRangeError(
            f"explain: focus {focus} is not a position in the last result: "
            f"{steps[-1].op} gave shape {shape}"
        )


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
    """Run `fn(*args)` and record each op that it draws: ours, PyTorch's, NumPy's or Paddle's.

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
    with _sparing_failed_steps(recorder):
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
    with _sparing_failed_steps(recorder), recorder.recording(frame, reach):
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
    site, _ = site_of(Caller(frame), "explain", [array], {}, {"array": array})
    effect = f"{layout.numel():,} x {dtype_name(held)}"
    record = Record(site, Shown(Laid.around(held, placement, focus), focus), effect, layout.shape)
    return Explanation([Step("array", record)], Tally(steps=1), wanted, array)

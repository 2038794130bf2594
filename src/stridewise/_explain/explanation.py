"""`explain`, and the object that it returns."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

from .._errors import ArgumentError, IndexRangeError, UnsupportedError
from . import html, svg, terminal
from .record.callers import Caller
from .record.naming import site_of
from .record.recorder import Recorder
from .record.tally import Tally
from .scene.compose import compose
from .scene.model import Scene
from .scene.selection import Filter
from .steps.inspection import has_storage, placement_of, values_of
from .steps.positions import Position, inside
from .steps.snapshot import focus_in
from .steps.step import Record, Step, as_position
from .steps.view_trace import Laid, Shown

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions
    from rich.segment import Segment

_FORMATS: dict[str, Callable[[Scene], str]] = {
    ".svg": svg.render,
    ".html": html.page,
    ".txt": lambda scene: terminal.plain_text(scene) + "\n",
}


class Explanation:
    """What `explain` recorded. It draws itself at a prompt, in Jupyter and through `str`.

    >>> explanation = sw.explain(lambda x: x.t().reshape(-1), sw.arange(6).view(2, 3))
    >>> [(step.op, step.bytes_copied) for step in explanation.steps]
    [('t', 0), ('reshape', 48)]
    >>> explanation.result
    tensor([0, 3, 1, 4, 2, 5])

    Attributes:
        steps: The recorded `Step`s, in order.
        result: What the function returned, or None if a step's failure ended it.
    """

    __module__ = "stridewise"

    def __init__(self, steps: list[Step], tally: Tally, wanted: Filter, result: Any = None) -> None:
        self.steps = steps
        self.result = result
        self._tally = tally
        self._wanted = wanted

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


def explain(fn: Any, *args: Any, focus: int | Iterable[int] | None = None) -> Explanation:
    """Run `fn(*args)` and record each layout and index op in it, ours or PyTorch's.

    Given an array in place of a function, draw it over its storage. `focus` is a position in the
    last step's result: it is marked, and a large result is drawn around it. An op that fails is
    recorded as a step and its exception is not raised. Any other exception is.

    >>> print(sw.explain(sw.gather, [[1, 2], [3, 4]], 0, [[1, 0]]))
    -- gather along dim 0: copy, 16 bytes ---...
         out[0,0] = input[index[0,0], 0] = input[1,0] = 3
         out[0,1] = input[index[0,1], 1] = input[0,1] = 2
    """
    at = None if focus is None else as_position(focus, "explain: focus")
    if at is not None and any(coordinate < 0 for coordinate in at):
        raise IndexRangeError(f"explain: focus {at} has a negative coordinate")
    if callable(fn):
        explanation = _run(fn, args, at, sys._getframe(1))
    elif args:
        raise ArgumentError(f"explain: got arguments, but a {type(fn).__name__} cannot be called")
    else:
        explanation = _show(fn, at, sys._getframe(1))
    check_focus(explanation, at)
    return explanation


def check_focus(explanation: Explanation, focus: Position | None) -> None:
    steps = explanation.steps
    if focus is None or not steps or explanation._tally.dropped:
        return
    shape = steps[-1]._record.shape
    if shape is not None and not inside(focus, shape):
        raise IndexRangeError(
            f"explain: focus {focus} is not a position in the last result: "
            f"{steps[-1].op} gave shape {shape}"
        )


def _run(
    fn: Callable[..., Any], args: tuple[Any, ...], focus: Position | None, frame: FrameType
) -> Explanation:
    recorder, result = Recorder(focus), None
    try:
        result = recorder.run(fn, args, frame)
    except Exception as error:
        if not any(step.error is error for step in recorder.ledger.steps):
            raise
    return Explanation(
        recorder.ledger.steps, recorder.ledger.tally, Filter(focused=focus is not None), result
    )


def _show(array: Any, focus: Position | None, frame: FrameType) -> Explanation:
    if isinstance(array, str | os.PathLike):
        raise UnsupportedError(
            "explain: needs a function, or a dense array. For a script or a string of code, "
            "use the command `stridewise explain`."
        )
    # A list becomes an array once, so that its layout and its values are of the same one.
    held: Any = array if has_storage(array) else values_of(array)
    placement = None if held is None or held.dtype == object else placement_of(held)
    if placement is None:
        raise UnsupportedError(
            f"explain: needs a function, or a dense array whose strides are whole elements; "
            f"this {type(array).__name__} is neither"
        )
    layout = placement.layout
    focus = focus_in(layout.shape, focus)
    site = site_of(Caller(frame), "explain", [array], {}, {"array": array})
    effect = f"{layout.numel():,} x {str(held.dtype).rpartition('.')[2]}"
    record = Record(site, Shown(Laid.around(held, placement, focus), focus), effect, layout.shape)
    return Explanation([Step("array", record)], Tally(steps=1), Filter(), array)

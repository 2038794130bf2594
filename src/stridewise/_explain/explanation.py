"""The object that `explain` returns."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Self

from .._errors import ArgumentError, IndexRangeError
from .record.tally import Tally
from .render import html, svg, terminal
from .scene.compose import compose
from .scene.model import Scene
from .scene.selection import Filter
from .steps.positions import inside
from .steps.step import Step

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

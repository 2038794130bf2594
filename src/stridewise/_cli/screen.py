"""Standard output, for pictures."""

import io
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def open_console() -> "Console":
    """Bound to the stream as it is now, whatever a script later does to `sys.stdout`."""
    from rich.console import Console

    return Console(file=sys.stdout, markup=False, highlight=False, emoji=False)


def show(console: "Console", picture: object) -> None:
    if isinstance(console.file, io.TextIOWrapper):
        # The user's comments may hold characters that the stream's encoding lacks.
        console.file.reconfigure(errors="backslashreplace")
    console.print(picture)

"""`stridewise explain`: runs a script unmodified, then draws its steps."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from .._errors import ArgumentError
from . import programs

INTERRUPTED = 130


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [-o FILE] [--focus I,J,...] (SCRIPT | -c CODE) [ARGS ...]"
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        help="save as .svg, .html or .txt, and print nothing",
    )
    parser.add_argument(
        "--focus",
        metavar="I,J,...",
        type=_position,
        help="a position in the last result to draw around",
    )
    parser.add_argument("-c", metavar="CODE", dest="code", help="code to run in place of a script")
    parser.add_argument(
        "words",
        metavar="SCRIPT [ARGS ...]",
        nargs=argparse.REMAINDER,
        help="as you would give them to python",
    )


def _position(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.strip("()[], ").split(",")]
    if not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not a position such as 0,2,1")
    return tuple(map(int, parts))


def run(args: argparse.Namespace) -> int:
    from .._explain.explanation import Explanation, check_focus
    from .._explain.record.recorder import Recorder
    from .._explain.scene.selection import Filter

    output = None if args.output is None else _checked_output(args.output)
    words = args.words[1:] if args.words[:1] == ["--"] else args.words
    if args.code is None and not words:
        raise ArgumentError("give a SCRIPT, or -c CODE")
    try:
        if args.code is None:
            program = programs.from_file(words[0], words[1:])
        else:
            program = programs.from_text(args.code, words)
    except (SyntaxError, ValueError) as error:  # The latter is for a null byte.
        programs.print_traceback(error)
        return 1

    deliver = _printer() if output is None else partial(Explanation.save, path=output)
    recorder, ending = Recorder(args.focus), None
    try:
        recorder.run(program, (), sys._getframe())
    except BaseException as error:
        ending = error
    explanation = Explanation(
        recorder.ledger.steps, recorder.ledger.tally, Filter(focused=args.focus is not None)
    )
    try:
        deliver(explanation)
    finally:
        if ending is not None and not isinstance(ending, SystemExit):
            programs.print_traceback(ending)
    if isinstance(ending, SystemExit) and ending.code not in (0, None):
        raise ending
    if ending is None or isinstance(ending, SystemExit):
        check_focus(explanation, args.focus)
        return 0
    return INTERRUPTED if isinstance(ending, KeyboardInterrupt) else 1


def _printer() -> Callable[[Any], None]:
    """Prints to standard output as it is now: a script may wrap, redirect or close `sys.stdout`."""
    from rich.console import Console

    descriptor, encoding = os.dup(sys.stdout.fileno()), sys.stdout.encoding

    def show(picture: Any) -> None:
        with suppress(ValueError, AttributeError):
            sys.stdout.flush()
        # The user's comments may hold characters that the encoding lacks.
        with open(descriptor, "w", encoding=encoding, errors="backslashreplace") as stream:
            Console(file=stream).print(picture)

    return show


def _checked_output(path: Path) -> Path:
    """Refuse a bad name before the script runs, which may take long, and may change directory."""
    from .._explain.explanation import renderer_for

    renderer_for(path)
    if not path.parent.is_dir():
        raise ArgumentError(
            f"cannot save as {str(path)!r}: there is no folder {str(path.parent)!r}"
        )
    if path.is_dir():
        raise ArgumentError(f"cannot save as {str(path)!r}: it is a folder")
    return path.absolute()

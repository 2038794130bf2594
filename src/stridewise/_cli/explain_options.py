"""The options that `stridewise explain` and `%%explain` share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import ArgumentError

if TYPE_CHECKING:
    from .._explain.report import Filter


def add_options(parser: argparse.ArgumentParser) -> None:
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
    parser.add_argument(
        "--summary", action="store_true", help="only warnings, failures and copies by line"
    )
    parser.add_argument(
        "--only", metavar="OP", action="append", help="draw only this op; may be repeated"
    )
    parser.add_argument("--line", metavar="N", type=_line, help="draw only the steps of line N")
    parser.add_argument(
        "--everything", action="store_true", help="draw every step, in libraries too"
    )


def _position(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.strip("()[], ").split(",")]
    if not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not a position such as 0,2,1")
    return tuple(map(int, parts))


def _line(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a line number")
    return int(text)


def filter_from(args: argparse.Namespace) -> "Filter":
    from .._explain.report import Filter

    only = args.only and frozenset(",".join(args.only).split(","))
    return Filter(only, args.line, args.everything, args.summary, args.focus)


def checked_output(path: Path) -> Path:
    """Refuse a bad name before the script runs, which may take long, and may change directory."""
    from .._explain.api import renderer_for

    renderer_for(path)
    if not path.parent.is_dir():
        raise ArgumentError(
            f"cannot save as {str(path)!r}: there is no folder {str(path.parent)!r}"
        )
    if path.is_dir():
        raise ArgumentError(f"cannot save as {str(path)!r}: it is a folder")
    return path.absolute()

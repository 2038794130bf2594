"""`stridewise explain`: runs a script unmodified, then draws its steps."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .._errors import ArgumentError
from . import programs
from .explain_options import add_options, checked_output, filter_from

INTERRUPTED = 130


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] (SCRIPT | -c CODE | -m MODULE) [ARGS ...]"
    add_options(parser)
    parser.add_argument("-c", metavar="CODE", dest="code", help="code to run in place of a script")
    parser.add_argument(
        "-m",
        dest="module",
        nargs=argparse.REMAINDER,
        help="a module to run in place of a script, and its arguments",
    )
    parser.add_argument(
        "words",
        metavar="SCRIPT [ARGS ...]",
        nargs=argparse.REMAINDER,
        help="as you would give them to python",
    )


def run(args: argparse.Namespace) -> int:
    from .._explain.api import Explanation, check_focus
    from .._explain.record.recorder import Recorder

    output = None if args.output is None else checked_output(args.output)
    recorder, ending, process = Recorder(args.focus), None, os.getpid()
    try:
        program = _program(args, recorder.instrumenter.module)
    except ArgumentError:
        raise
    except (SyntaxError, ValueError) as error:  # The latter is for a null byte.
        programs.print_traceback(error)
        return 1

    deliver = _printer() if output is None else partial(Explanation.save, path=output)
    try:
        recorder.run(program, (), sys._getframe())
    except BaseException as error:
        ending = error
    explanation = Explanation(recorder.ledger.steps, recorder.ledger.tally, filter_from(args))
    try:
        if os.getpid() == process:  # A child of `os.fork` ends here too.
            deliver(explanation)
    finally:
        if ending is not None and not isinstance(ending, SystemExit):
            programs.print_traceback(ending)
    if isinstance(ending, SystemExit) and ending.code not in (0, None):
        raise ending
    if ending is None or isinstance(ending, SystemExit):
        if os.getpid() == process:
            check_focus(explanation)
        return 0
    return INTERRUPTED if isinstance(ending, KeyboardInterrupt) else 1


def _program(args: argparse.Namespace, rewrite: programs.Rewriter) -> programs.Program:
    if args.module is not None:
        if args.code is not None or not args.module:
            raise ArgumentError("give -m one MODULE, and no -c")
        return programs.from_module(args.module[0], [*args.module[1:], *args.words])
    words = args.words[1:] if args.words[:1] == ["--"] else args.words
    if args.code is not None:
        return programs.from_text(args.code, words, rewrite)
    if not words:
        raise ArgumentError("give a SCRIPT, or -c CODE, or -m MODULE")
    return programs.from_file(words[0], words[1:], rewrite)


def _printer() -> Callable[[Any], None]:
    """Prints to standard output as it is now: a script may wrap, redirect or close `sys.stdout`."""
    from rich.console import Console

    descriptor, encoding = os.dup(sys.stdout.fileno()), sys.stdout.encoding

    def show(picture: Any) -> None:
        with suppress(ValueError, AttributeError):
            sys.stdout.flush()
        # Rich can colour an older Windows console only through descriptor 1.
        target = 1 if os.isatty(descriptor) and os.isatty(1) else descriptor
        # The user's comments may hold characters that the encoding lacks.
        with open(
            target, "w", encoding=encoding, errors="backslashreplace", closefd=target != 1
        ) as stream:
            Console(file=stream, legacy_windows=None if target == 1 else False).print(picture)

    return show

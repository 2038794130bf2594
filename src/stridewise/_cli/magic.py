"""`%%explain`, the cell magic that `%load_ext stridewise` adds."""

import argparse
import ast
import shlex
import sys
from functools import partial
from itertools import count
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

from .._errors import ArgumentError
from .._explain.api import Explanation, check_focus
from .._explain.record import proxies
from .._explain.record.callers import parsed
from .._explain.record.instrumenting import HOOKS, compiled, instrument, obstacle_in, unseen_note
from .._explain.record.recorder import Recorder
from .._explain.record.user_functions import Reach, instrumented, names_in
from .explain_options import add_options, checked_output, filter_from
from .programs import compile_text

_numbers = count(1)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"%%explain: {message}")


def load_ipython_extension(shell: Any) -> None:
    def explain(line: str, cell: str) -> Any:
        """Run the cell, and draw what each layout and index op in it did.

        The options are the command's: -o FILE, --focus I,J,..., --summary, --only OP, --line N and
        --everything.
        """
        return _explain_cell(shell, line, cell)

    shell.register_magic_function(explain, "cell")


def _explain_cell(shell: Any, line: str, cell: str) -> Any:
    parser = _Parser(prog="%%explain", add_help=False)
    add_options(parser)
    try:
        args = parser.parse_args(shlex.split(line))
        output = args.output and checked_output(args.output)
    except (ArgumentError, ValueError) as error:  # The latter is for an unclosed quote.
        parser.error(str(error))
    # The magic's own line is line 1, and IPython drops the blank lines after it.
    skipped = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source, file = "\n" * (1 + skipped) + shell.transform_cell(cell), f"<cell {next(_numbers)}>"
    recorder, namespace = Recorder(args.focus), shell.user_ns
    names = names_in(compile_text(source, file))
    tree = parsed(source)
    if obstacle := obstacle_in(tree):
        recorder.note(unseen_note("in this cell", obstacle))
    else:
        instrument(tree)
        namespace[HOOKS] = proxies
    explanation = Explanation(recorder.ledger.steps, recorder.ledger.tally, filter_from(args))
    try:
        with instrumented(Reach(map(namespace.get, names), names), recorder.note):
            value = recorder.run(partial(_run, tree, file, namespace), (), sys._getframe())
    finally:
        if output:
            explanation.save(output)
        else:
            display(explanation)
    check_focus(explanation)
    return value


def _run(tree: ast.Module, file: str, namespace: dict[str, Any]) -> Any:
    """Returns the value of a last line that is an expression, as a cell does."""
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compiled(tree, file), namespace)
    if not isinstance(last, ast.Expr):
        return None
    return eval(compile(ast.Expression(last.value), file, "eval", dont_inherit=True), namespace)

"""`%%explain`, the cell magic that `%load_ext stridewise` adds.

IPython runs the cell itself, so that `await`, tracebacks and the last value are a plain cell's. The
magic's line only becomes a string, and the statements after that are put in a `with` block.
"""

import argparse
import ast
import shlex
import sys
from contextlib import ExitStack
from copy import deepcopy
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

from .._errors import ArgumentError
from .._explain.api import Explanation, check_focus
from .._explain.record import proxies
from .._explain.record.instrumenting import (
    HOOKS,
    Reach,
    compiled,
    instrument,
    names_in,
    obstacle_in,
    unseen_note,
)
from .._explain.record.recorder import Recorder
from .._system import SHELL_ESCAPE
from .explain_options import add_options, checked_output, filter_from
from .programs import hide_our_frames

MAGIC = "%%explain "
CELL = "__explain_cell__"  # The global that holds a cell's `_Cell` while it runs.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"%%explain: {message}")


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = SHELL_ESCAPE
    return [*lexer]


def load_ipython_extension(shell: Any) -> None:
    def explain(line: str, cell: str) -> None:
        """Run the cell, and draw what each op in it did.

        The options are the command's: -o FILE, --focus I,J,..., --summary, --only OP, --line N and
        --everything.
        """
        shell.run_cell(f"{MAGIC}{line}\n{cell}").raise_error()

    def as_plain_cell(lines: list[str]) -> list[str]:
        if len(lines) != 1 or not lines[0].startswith("get_ipython().run_cell_magic('explain', "):
            return lines
        _, line, cell = ast.literal_eval(lines[0].removeprefix("get_ipython().run_cell_magic"))
        # IPython drops the blank lines at the start, which must count.
        blank = cell[: len(cell) - len(cell.lstrip())].count("\n")
        return [
            f"{MAGIC + line!r}\n",
            *["\n"] * blank,
            *shell.transform_cell(cell).splitlines(True),
        ]

    if "explain" not in shell.magics_manager.magics["cell"]:
        shell.input_transformers_post.append(as_plain_cell)
        shell.ast_transformers.append(_Wrapper(shell))
    shell.register_magic_function(explain, "cell")


class _Wrapper:
    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def visit(self, tree: ast.Module) -> ast.Module:
        match tree.body:
            case [ast.Expr(ast.Constant(str(line))), *body] if line.startswith(MAGIC):
                pass
            case _:
                return tree
        futures = [node for node in body if getattr(node, "module", "") == "__future__"]
        body = [node for node in body if node not in futures]
        template: Any = ast.parse(f"with {CELL}: {CELL}.value = None\n{CELL}.take_value()")
        block, value = template.body
        if body and isinstance(last := body[-1], ast.Expr):
            body[-1] = ast.copy_location(ast.Assign(block.body[0].targets, last.value), last)
        block.body = body or block.body
        plain, obstacle = deepcopy(block), obstacle_in(tree)
        if not obstacle:
            instrument(block)
        cell = _Cell(self._shell, line.removeprefix(MAGIC), plain, block, obstacle)
        self._shell.user_ns.update({HOOKS: proxies, CELL: cell})
        return ast.Module([*futures, block, value], [])


class _Cell:
    """Records one run of a cell, and draws it at the end."""

    def __init__(
        self, shell: Any, line: str, plain: ast.stmt, twin: ast.stmt, obstacle: str
    ) -> None:
        self.value: Any = None  # Of a last line that is an expression.
        self._shell, self._line, self._obstacle = shell, line, obstacle
        self._blocks, self._stack = (plain, twin), ExitStack()

    def take_value(self) -> Any:
        return self._shell.user_ns.pop(CELL, self).value

    def __enter__(self) -> None:
        parser = _Parser(prog="%%explain", add_help=False)
        add_options(parser)
        try:
            args = parser.parse_args(_words(self._line))
            self._output = args.output and checked_output(args.output)
        except (ArgumentError, ValueError) as error:  # The latter is for an unclosed quote.
            parser.error(str(error))
        recorder, frame, shell = Recorder(args.focus), sys._getframe(1), self._shell
        file, flags = frame.f_code.co_filename, shell.compile.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        if self._obstacle:
            recorder.note(unseen_note("in this cell", self._obstacle))
        # The functions that the cell defines outlive it, and get their plain code back.
        plain, twin = (compiled(ast.Module([one], []), file, flags) for one in self._blocks)
        recorder.instrumenter.pair(plain, twin)
        names, ledger = names_in(plain) - {CELL}, recorder.ledger
        self._explanation = Explanation(ledger.steps, ledger.tally, filter_from(args))
        reach = Reach(map(shell.user_ns.get, names), names)
        self._stack.enter_context(recorder.recording(frame, reach))

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._stack.__exit__(kind, error, traceback)
        if self._output:
            self._explanation.save(self._output)
        else:
            display(self._explanation)
        if error is None:
            check_focus(self._explanation)
        else:
            hide_our_frames(error)

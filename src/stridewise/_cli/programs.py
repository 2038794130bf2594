"""Runs source code as the main module, as `python` itself would."""

import linecache
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType, TracebackType

Program = Callable[[], None]


def from_file(path: str, arguments: list[str]) -> Program:
    file = os.path.abspath(path)
    # From bytes, so that Python itself honours a BOM and a coding line.
    code = compile(Path(path).read_bytes(), file, "exec", dont_inherit=True)
    linecache.getlines(file)  # Now, in case the script changes or removes its own file.
    return partial(
        _run_as_main, code, [path, *arguments], os.path.dirname(os.path.realpath(file)), file
    )


def from_text(source: str, arguments: list[str]) -> Program:
    return partial(_run_as_main, compile_text(source, "<command>"), ["-c", *arguments], "", None)


def compile_text(source: str, name: str) -> CodeType:
    """Compile code that has no file, in such a way that its lines can still be shown."""
    code = compile(source, name, "exec", dont_inherit=True)
    linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)
    return code


def _run_as_main(code: CodeType, argv: list[str], folder: str, file: str | None) -> None:
    module = ModuleType("__main__")
    if file is not None:
        module.__file__ = file
    sys.modules["__main__"], sys.argv = module, argv
    if not sys.flags.safe_path:
        sys.path[0] = folder
    exec(code, module.__dict__)


def print_traceback(error: BaseException) -> None:
    """Without the frames that ran the script and those that recorded it."""
    kept = []
    entry = error.__traceback__
    while entry is not None:
        module = entry.tb_frame.f_globals.get("__name__") or ""
        if not module.startswith(
            ("stridewise._cli", "stridewise._explain", "stridewise._listening")
        ):
            kept.append(entry)
        entry = entry.tb_next
    for one in reversed(kept):
        entry = TracebackType(entry, one.tb_frame, one.tb_lasti, one.tb_lineno)
    sys.excepthook(type(error), error.with_traceback(entry), entry)

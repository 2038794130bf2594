"""Runs source code as the main module, as `python` itself would."""

import builtins
import linecache
import os
import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import BuiltinImporter, SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, ModuleType, TracebackType
from typing import Any

Program = Callable[[], None]
Note = Callable[[str], None]  # Is told of anything that keeps a part of the code from being seen.


def from_file(path: str, arguments: list[str], note: Note) -> Program:
    file, source = os.path.abspath(path), Path(path).read_bytes()
    # From bytes, so that Python itself honours a BOM and a coding line.
    plain = compile(source, file, "exec", dont_inherit=True)
    linecache.getlines(file)  # Now, in case the script changes or removes its own file.
    code = _instrumented(plain, decode_source(source), note)
    names = {"__file__": file, "__cached__": None, "__loader__": SourceFileLoader("__main__", file)}
    return partial(_run, code, [path, *arguments], os.path.dirname(os.path.realpath(file)), names)


def from_text(source: str, arguments: list[str], note: Note) -> Program:
    code = _instrumented(compile_text(source, "<command>"), source, note)
    return partial(_run, code, ["-c", *arguments], "", {"__loader__": BuiltinImporter})


def from_module(name: str, arguments: list[str]) -> Program:
    def run() -> None:
        _become_main(["-m", *arguments], os.getcwd(), {})
        # What `python -m` calls. The public `run_module` takes the module away again as it ends.
        runpy._run_module_as_main(name)  # type: ignore[attr-defined]

    return run


def compile_text(source: str, name: str) -> CodeType:
    """Compile code that has no file, in such a way that its lines can still be shown."""
    code = compile(source, name, "exec", dont_inherit=True)
    linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)
    return code


def _instrumented(plain: CodeType, source: str, note: Note) -> CodeType:
    from .._explain.record.instrumenting import instrumented_module

    return instrumented_module(plain, source, note)


def _become_main(argv: list[str], folder: str, names: dict[str, Any]) -> ModuleType:
    module = ModuleType("__main__")
    vars(module).update(names, __builtins__=builtins)
    sys.modules["__main__"], sys.argv = module, argv
    if not sys.flags.safe_path:
        sys.path[0] = folder
    return module


def _run(code: CodeType, argv: list[str], folder: str, names: dict[str, Any]) -> None:
    exec(code, vars(_become_main(argv, folder, names)))


def print_traceback(error: BaseException) -> None:
    """Print a traceback without our own frames, which ran and recorded the script."""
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

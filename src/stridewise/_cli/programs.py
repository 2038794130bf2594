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

_OUR_MODULES = ("stridewise._cli", "stridewise._explain", "stridewise._listening")

Program = Callable[[], None]
Rewriter = Callable[[CodeType, str], CodeType]  # From plain code and its source to recorded code.


def from_file(path: str, arguments: list[str], rewrite: Rewriter) -> Program:
    file, source = os.path.abspath(path), Path(path).read_bytes()
    # From bytes, so that Python itself honours a BOM and a coding line.
    plain = compile(source, file, "exec", dont_inherit=True)
    linecache.getlines(file)  # Now, in case the script changes or removes its own file.
    code = rewrite(plain, decode_source(source))
    names = {"__file__": file, "__cached__": None, "__loader__": SourceFileLoader("__main__", file)}
    return partial(_run, code, [path, *arguments], os.path.dirname(os.path.realpath(file)), names)


def from_text(source: str, arguments: list[str], rewrite: Rewriter) -> Program:
    code = rewrite(compile_text(source, "<command>"), source)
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
    hide_our_frames(error)
    sys.excepthook(type(error), error, error.__traceback__)


def hide_our_frames(error: BaseException) -> None:
    """Leave in a traceback only the frames that it would have had with no recording."""
    kept, entry = list[TracebackType](), error.__traceback__
    while entry is not None:
        module = entry.tb_frame.f_globals.get("__name__") or ""
        if (module, entry.tb_frame.f_code.co_name) == ("torch.overrides", "handle_torch_function"):
            kept.pop()  # PyTorch's function handed itself to the recorder, and was called anew.
        elif not module.startswith(_OUR_MODULES):
            kept.append(entry)
        entry = entry.tb_next
    for one in reversed(kept):
        one.tb_next, entry = entry, one
    error.__traceback__ = entry

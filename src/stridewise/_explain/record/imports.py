"""Acts on the modules that the recorded code imports. The other finders do the finding."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from .callers import is_users
from .instrumenting import instrumented_module


class _Finder:
    def __init__(self, wants: Callable[[str], bool], adjust: Callable[[ModuleSpec], None]) -> None:
        self._wants, self._adjust, self._thread = wants, adjust, threading.get_ident()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if threading.get_ident() != self._thread or not self._wants(name):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (one.find_spec(name, path, target) for one in later if hasattr(one, "find_spec"))
        if spec := next(filter(None, found), None):
            self._adjust(spec)
        return spec


@contextmanager
def _finding(finder: _Finder) -> Iterator[None]:
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)


def once_imported(name: str, then: Callable[[Any], None]) -> AbstractContextManager[None]:
    """Give the module to `then`: now if it is loaded, or else when this thread imports it."""
    if (loaded := sys.modules.get(name)) is not None:
        then(loaded)
        return nullcontext()

    def adjust(spec: ModuleSpec) -> None:
        loader: Any = spec.loader

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            if finder in sys.meta_path:
                then(module)

        if loader is not None:
            loader.exec_module = exec_module

    finder = _Finder(name.__eq__, adjust)
    return _finding(finder)


def instrumenting_imports(note: Callable[[str], None]) -> AbstractContextManager[None]:
    """Instrument each module of the user's that this thread imports. No such code is cached."""

    def adjust(spec: ModuleSpec) -> None:
        if type(spec.loader) is SourceFileLoader and is_users(spec.loader.path):
            spec.loader = _Loader(spec.name, spec.loader.path, note)

    return _finding(_Finder(bool, adjust))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, note: Callable[[str], None]) -> None:
        super().__init__(name, path)
        self._note: Callable[[str], None] | None = note

    def get_code(self, fullname: str) -> CodeType | None:
        # The module keeps its loader, which must not keep the recorder.
        plain, note, self._note = super().get_code(fullname), self._note, None
        if plain is None or note is None:
            return plain
        return instrumented_module(plain, self.get_source(fullname) or "", note)

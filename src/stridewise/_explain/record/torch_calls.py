"""Routes this thread's PyTorch calls to a listener, from the moment that torch is imported."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from ..steps.signatures import Library
from .fused_modules import off_in_fused_modules
from .tracebacks import drop_recorder_frames

# Stands in for a call that a frame makes: it must run the function and return the result.
Observer = Callable[
    [Library, str, Callable[..., Any], tuple[Any, ...], dict[str, Any], FrameType], Any
]


@contextmanager
def watching_torch(observe: Observer, count_module: Callable[[str, int], None]) -> Iterator[None]:
    """`count_module` is told the bytes copied by each module that was not looked into."""
    with ExitStack() as stack:

        def start() -> None:
            torch = sys.modules["torch"]
            mode = stack.enter_context(_mode(torch, observe))
            stack.enter_context(off_in_fused_modules(torch, mode, count_module))

        if sys.modules.get("torch") is not None:
            start()
        else:
            finder = _AfterImport(start)
            sys.meta_path.insert(0, finder)
            stack.callback(finder.retire)
        yield


def _mode(torch: Any, observe: Observer) -> Any:
    class Recording(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self,
            function: Callable[..., Any],
            types: Any,
            args: tuple[Any, ...] = (),
            kwargs: dict[str, Any] | None = None,
        ) -> Any:
            # A tracer must see the user's calls and none of ours.
            if torch.compiler.is_compiling() or torch.jit.is_tracing():
                return function(*args, **(kwargs or {}))
            try:
                op, frame = _name_of(function), sys._getframe(1)
                return observe(Library.TORCH, op, function, args, kwargs or {}, frame)
            except BaseException as error:
                drop_recorder_frames(error)
                raise

    return Recording()


def _name_of(function: Any) -> str:
    name: str = getattr(function, "__name__", "")
    # PyTorch reports a property, such as T, as its descriptor's __get__.
    return getattr(function.__self__, "__name__", name) if name == "__get__" else name


class _AfterImport:
    """Calls `then` once this thread has imported torch. The other finders do the finding."""

    def __init__(self, then: Callable[[], None]) -> None:
        self._then = then
        self._thread: int | None = threading.get_ident()

    def retire(self) -> None:
        self._thread = None
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or threading.get_ident() != self._thread:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        loader: Any = spec and spec.loader
        if loader is None:
            return spec

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            if threading.get_ident() == self._thread:
                self._then()

        loader.exec_module = exec_module
        return spec

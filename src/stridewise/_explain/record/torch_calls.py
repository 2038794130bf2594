"""Routes this thread's PyTorch calls to a listener, from the moment that torch is imported."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ..._listening import Listener
from .fused_modules import off_in_fused_modules


@contextmanager
def watching_torch(listener: Listener) -> Iterator[None]:
    with ExitStack() as stack:

        def start() -> None:
            torch = sys.modules["torch"]
            mode = stack.enter_context(_mode(torch, listener))
            stack.enter_context(off_in_fused_modules(torch, mode))

        if sys.modules.get("torch") is not None:
            start()
        else:
            finder = _AfterImport(start)
            sys.meta_path.insert(0, finder)
            stack.callback(finder.retire)
        yield


@contextmanager
def probing() -> Iterator[None]:
    """Look at the user's arrays unseen by their subclasses and modes, and never raise at them."""
    native = sys.modules.get("torch._C")
    with suppress(Exception), getattr(native, "DisableTorchFunction", nullcontext)():
        yield


def _mode(torch: Any, listener: Listener) -> Any:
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
            return listener(function, args, kwargs or {})

    return Recording()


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

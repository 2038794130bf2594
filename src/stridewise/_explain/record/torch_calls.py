"""Routes this thread's PyTorch calls to a listener, from the moment that torch is imported."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..steps.signatures import Library
from .fused_modules import off_in_fused_modules
from .imports import once_imported
from .observer import Observer
from .proxies import hide_from_torchs_compiler
from .tracebacks import drop_recorder_frames


@contextmanager
def watching_torch(observe: Observer, count_module: Callable[[str, int], None]) -> Iterator[None]:
    """`count_module` is told the bytes copied by each module that was not looked into."""
    with ExitStack() as stack:

        def start(torch: Any) -> None:
            hide_from_torchs_compiler(torch)
            mode = stack.enter_context(_mode(torch, observe))
            stack.enter_context(off_in_fused_modules(torch, mode, count_module))

        stack.enter_context(once_imported("torch", start))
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

"""Routes this thread's PyTorch calls to a listener, from the moment that torch is imported."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from ..ops.advice import ignoring_warnings
from ..ops.call import Invocation
from ..ops.signatures import Library
from .callers import forwarder_for
from .copies import copy_counter
from .instrumenting import once_imported
from .proxies import Observer, drop_recorder_frames, hide_from_torchs_compiler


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
    handing_over = torch.overrides.handle_torch_function.__code__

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
                made = Invocation(Library.TORCH, _name_of(function), function, args, kwargs or {})
                frame = caller = sys._getframe(1)
                if frame.f_code is handing_over:  # The function is Python, and is called anew.
                    caller = frame.f_back.f_back  # type: ignore[union-attr, assignment]
                return observe(made, frame, partial(forwarder_for(caller), *made[2:]))
            except BaseException as error:
                drop_recorder_frames(error)
                raise

    return Recording()


def _name_of(function: Any) -> str:
    name: str = getattr(function, "__name__", "")
    # PyTorch reports a property, such as T, as its descriptor's __get__.
    return getattr(function.__self__, "__name__", name) if name == "__get__" else name


@contextmanager
def off_in_fused_modules(
    torch: Any, mode: Any, count_module: Callable[[str, int], None]
) -> Iterator[None]:
    """For inference, PyTorch's attention modules take a fused path, unless any function mode is
    on. The ordinary path rounds differently, and does not zero the padded positions."""
    from ..._frameworks.torch import private  # which imports torch

    nn, thread = torch.nn, threading.get_ident()
    fused = (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
    forwards = [kind.forward for kind in fused]
    running: list[Any] = []  # The module for which the mode is off, and its copy counter.
    counting = ExitStack()

    def before(module: Any, args: Any) -> None:
        if torch.compiler.is_compiling() or not isinstance(module, fused):
            return
        if module.training or type(module).forward not in forwards:
            return
        if private.current_function_mode() is not mode:
            return
        if not torch.is_grad_enabled() or not any(p.requires_grad for p in module.parameters()):
            mode.__exit__(None, None, None)
            running.extend([module, counting.enter_context(copy_counter()())])

    def resume() -> None:
        module, counter = running
        running.clear()
        counting.close()
        mode.__enter__()
        count_module(type(module).__name__, counter.bytes_copied)

    def after(module: Any, args: Any, output: Any) -> None:
        is_running = not torch.compiler.is_compiling() and running and running[0] is module
        if is_running and threading.get_ident() == thread:
            resume()

    hooks = nn.modules.module
    try:
        with (
            ignoring_warnings(".*when there are global hooks on modules"),  # They are ours.
            hooks.register_module_forward_pre_hook(before),
            hooks.register_module_forward_hook(after, always_call=True),
        ):
            yield
    finally:
        if running:  # An interrupt skips the hook.
            resume()


@cache
def _disabler() -> Any:
    from ..._frameworks.torch.private import without_torch_function

    return without_torch_function or (lambda: None)


class probing:
    """Look at the user's arrays unseen by their subclasses and modes, and never raise at them.

    It is a class because it runs around every op, and `contextmanager` costs three times as much.
    """

    __slots__ = ("_guard",)

    def __enter__(self) -> None:
        self._guard = _disabler()() if sys.modules.get("torch") else None
        if self._guard:
            self._guard.__enter__()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        if self._guard:
            self._guard.__exit__(None, None, None)
        return kind is not None and issubclass(kind, Exception)

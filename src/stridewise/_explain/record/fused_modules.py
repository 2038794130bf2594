"""Steps aside for PyTorch's fused attention, so that recording does not change its results.

For inference these modules take a fused path, unless any `TorchFunctionMode` is on. The ordinary
path rounds differently, and does not zero the padded positions.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .hidden_copies import copy_counter


@contextmanager
def off_in_fused_modules(
    torch: Any, mode: Any, count_module: Callable[[str, int], None]
) -> Iterator[None]:
    from ..._frameworks.torch import private  # which imports torch

    nn, thread = torch.nn, threading.get_ident()
    fused = (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
    forwards = [kind.forward for kind in fused]
    running: list[Any] = []  # The module for which the mode is off, and its copy counter.

    def before(module: Any, args: Any) -> None:
        if torch.compiler.is_compiling() or not isinstance(module, fused):
            return
        if module.training or type(module).forward not in forwards:
            return
        if private.current_function_mode() is not mode:
            return
        if not torch.is_grad_enabled() or not any(p.requires_grad for p in module.parameters()):
            mode.__exit__(None, None, None)
            running.extend([module, copy_counter()().__enter__()])

    def resume() -> None:
        module, counter = running
        running.clear()
        counter.__exit__(None, None, None)
        mode.__enter__()
        count_module(type(module).__name__, counter.bytes_copied)

    def after(module: Any, args: Any, output: Any) -> None:
        if torch.compiler.is_compiling():
            return
        if running and running[0] is module and threading.get_ident() == thread:
            resume()

    hooks = nn.modules.module
    try:
        with (
            hooks.register_module_forward_pre_hook(before),
            hooks.register_module_forward_hook(after, always_call=True),
        ):
            yield
    finally:
        if running:  # An interrupt skips the hook.
            resume()

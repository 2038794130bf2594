"""Steps aside for PyTorch's fused attention, so that recording does not change its results.

For inference these modules take a fused path, unless any `TorchFunctionMode` is on. The ordinary
path rounds differently, and does not zero the padded positions.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def off_in_fused_modules(torch: Any, mode: Any) -> Iterator[None]:
    nn, thread = torch.nn, threading.get_ident()
    fused = (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
    forwards = [kind.forward for kind in fused]
    running: list[Any] = []  # The module for which the mode is off, if any.

    def before(module: Any, args: Any) -> None:
        if torch.compiler.is_compiling() or not isinstance(module, fused):
            return
        if module.training or type(module).forward not in forwards:
            return
        if torch.overrides._get_current_function_mode() is not mode:
            return
        if not torch.is_grad_enabled() or not any(p.requires_grad for p in module.parameters()):
            mode.__exit__(None, None, None)
            running.append(module)

    def after(module: Any, args: Any, output: Any) -> None:
        if torch.compiler.is_compiling():
            return
        if running and running[0] is module and threading.get_ident() == thread:
            running.clear()
            mode.__enter__()

    hooks = nn.modules.module
    try:
        with (
            hooks.register_module_forward_pre_hook(before),
            hooks.register_module_forward_hook(after, always_call=True),
        ):
            yield
    finally:
        if running:  # An interrupt skips the hook.
            mode.__enter__()
